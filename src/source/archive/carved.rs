//! Members that have no name but their offset: those of an image, and those whose header in a tar is lost.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::member::{Listing, Member, Packing};
use super::tar;
use crate::format::ByteSource;
use crate::platform::with_suffix;
use crate::report::FileRole;
use crate::source::file::SourceFile;
use crate::source::image::{self, Doubt, Image};
use crate::source::names;

fn at_offset(range: &Range<u64>) -> Member {
    Member::new(format!("@{}", range.start).as_bytes(), range.clone(), Packing::Plain, None)
}

/// The WAL in `range`, named as the log of `main`.
fn wal_of(main: &Member, range: &Range<u64>) -> Member {
    Member { name: with_suffix(&main.name, names::suffix(FileRole::Wal)), ..at_offset(range) }
}

/// The kind of log that is in doubt, and words for that.
fn explain(doubt: Doubt, image: &Path) -> (FileRole, String) {
    let role = if let Doubt::HotJournal(_) = doubt { FileRole::Journal } else { FileRole::Wal };
    let message = match doubt {
        Doubt::Unpaired(offset) => {
            let wal = image.join(format!("@{offset}"));
            let wal = wal.display();
            format!(
                "A WAL may belong to this database, but nothing proves it. Apply it with --wal {wal}, or pass --no-wal."
            )
        }
        Doubt::HotJournal(offset) => {
            let journal = image.join(format!("@{offset}-"));
            let choice = format!("Roll it back with --journal {}, or pass --no-journal.", journal.display());
            format!("A journal of an unfinished transaction may belong to this database. {choice}")
        }
        Doubt::InPieces => "The WAL lies in several pieces in the image, and only the first was read.".into(),
    };
    (role, message)
}

/// The members of the image at `path`.
pub fn list(image: &Image, path: &Path) -> Listing {
    let mut listing = Listing::default();
    for found in &image.databases {
        let main = Member { doubt: found.doubt.map(|doubt| explain(doubt, path)), ..at_offset(&found.range) };
        let wal = found.wal.as_ref().map(|wal| wal_of(&main, wal));
        [main].into_iter().chain(wal).for_each(|member| listing.push(member));
    }
    image.other_wals.iter().for_each(|wal| listing.push(at_offset(wal)));
    listing
}

/// All of an image as one database, which the WAL at this offset may belong to.
pub fn list_as_one(image: &SourceFile, wal: u64) -> Listing {
    let (mut listing, doubt) = (Listing::default(), Some(explain(Doubt::Unpaired(wal), image.path())));
    listing.push(Member { doubt, ..Member::new(b"@0-", 0..image.size(), Packing::Plain, None) });
    listing
}

/// Adds what lies in the gaps of a damaged archive. A database and its WAL give each other their names.
pub fn fill_gaps(listing: &mut Listing, image: &Image, file: &SourceFile) {
    let named: HashMap<_, _> = listing.members.iter().map(|member| (member.range.start, member)).collect();
    let is_lost = |range: &Range<u64>| {
        let gap = listing.gaps.get(listing.gaps.partition_point(|gap| gap.end <= range.start));
        !named.contains_key(&range.start) && gap.is_some_and(|gap| gap.start < range.end)
    };
    let mut more = Vec::new();
    for found in image.databases.iter().filter(|found| found.stands_alone) {
        let mut main = named.get(&found.range.start).copied().cloned();
        if is_lost(&found.range) {
            let wal = found.wal.as_ref().and_then(|wal| named.get(&wal.start));
            let name = wal.and_then(|wal| names::main_among(&wal.name, &|_| false)).map(|(_, name)| name);
            let carved = at_offset(&found.range);
            main = Some(Member { name: name.unwrap_or(carved.name), ..carved });
            more.extend(main.clone());
        }
        more.extend(main.zip(found.wal.as_ref().filter(|wal| is_lost(wal))).map(|(main, wal)| wal_of(&main, wal)));
    }
    more.extend(image.other_wals.iter().filter(|wal| is_lost(wal)).map(at_offset));
    more.into_iter().for_each(|member| listing.push(member));
    restore_headless(listing, file);
}

/// Gives a WAL that has no database the only gap with pages. Damage to a member's header often reaches its first page.
fn restore_headless(listing: &mut Listing, file: &SourceFile) -> Option<()> {
    let (named, starts): (HashSet<&Path>, BTreeSet<_>) =
        listing.members.iter().map(|member| (&*member.name, member.range.start)).unzip();
    let has = |name: &Path| named.contains(name);
    let mut mains = listing.members.iter().filter_map(|member| names::main_among(&member.name, &has));
    let (_, name) = mains.find(|(role, name)| *role == FileRole::Wal && !has(name))?;
    let is_vacant = |gap: &&Range<u64>| starts.range(gap.start..).next().is_none_or(|&start| start >= gap.end);
    let mut gaps = listing.gaps.iter().filter(is_vacant).filter(|&gap| image::has_page(file, gap.clone()));
    let gap = gaps.next().filter(|_| gaps.next().is_none())?;
    listing.push(Member { name, ..at_offset(&(gap.start + tar::BLOCK..gap.end)) });
    Some(())
}

/// The bytes that a name such as `@4096-8192` or `@4096-` stands for.
pub fn range_named(name: &Path) -> Option<Member> {
    let text = name.to_str()?;
    let (start, end) = text.strip_prefix('@')?.split_once('-')?;
    let range = start.parse().ok()?..if end.is_empty() { u64::MAX } else { end.parse().ok()? };
    Some(Member::new(text.as_bytes(), range, Packing::Plain, None))
}
