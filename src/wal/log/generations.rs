//! Sorts checked frames into generations and transactions.

use std::collections::{BTreeMap, BTreeSet};

use super::chain::Link;
use super::layout::Layout;
use super::{Frame, Integrity, Salts, WalHeader};
use crate::format::PageNo;
use crate::wal::ORDINARY_PAGES;

/// A reset adds 1 to the first salt, so an old frame's lies at most about this far below the current one.
const RESETS: u32 = 1 << 16;
/// What a file system writes, or fails to write, at once.
const DISK_BLOCK: u64 = 4096;

/// The frames, and the salts of each generation, the current one first.
pub(super) fn classify(links: &[Link], layout: Layout, header: &WalHeader, sound: bool) -> (Vec<Frame>, Vec<Salts>) {
    let mut salts = salts_by_chain(links, sound.then_some(header.salts));
    let current = match sound {
        true => salts_behind_an_old_header(links, layout, header).unwrap_or(header.salts),
        false => current_salts(links, &salts, header),
    };
    admit_unverified(links, &mut salts, current, header.is_wal2());
    let generations = order(&salts, current);
    let numbers: BTreeMap<Salts, u32> = generations.iter().copied().zip(0..).collect();
    let mut found: Vec<_> = salts.iter().map(|salts| numbers.get(salts.as_ref()?).copied()).collect();

    // An old frame amid newer ones is a lost write: what belongs in its place is gone.
    let mut newest = u32::MAX;
    for generation in found.iter_mut().rev() {
        *generation = generation.filter(|&generation| generation <= newest);
        newest = generation.unwrap_or(newest);
    }

    let mut frames = number(links, &found, layout);
    let mut committed = None;
    for frame in frames.iter_mut().rev() {
        if frame.is_good_commit() {
            committed = Some(frame.generation);
        }
        frame.committed = committed == Some(frame.generation);
    }
    (frames, generations)
}

/// Salts are not summed, so they can be damaged in a sound frame. Frames that chain share the salts most of them have.
fn salts_by_chain(links: &[Link], header: Option<Salts>) -> Vec<Option<Salts>> {
    let mut salts = Vec::with_capacity(links.len());
    for run in links.chunk_by(|_, next| next.verified) {
        let from_header = header.filter(|_| salts.is_empty() && run.first().is_some_and(|link| link.verified));
        let shared = from_header.or_else(|| commonest_salts(run));
        salts.extend(run.iter().map(|link| shared.filter(|&shared| link.verified || link.header.salts == shared)));
    }
    salts
}

fn commonest_salts(run: &[Link]) -> Option<Salts> {
    let mut votes = BTreeMap::<Salts, (usize, usize)>::new();
    for (index, link) in run.iter().enumerate().filter(|(_, link)| link.verified) {
        let (count, last) = votes.entry(link.header.salts).or_default();
        (*count, *last) = (*count + 1, index);
    }
    votes.into_iter().max_by_key(|&(_, votes)| votes).map(|(salts, _)| salts)
}

/// The salts of the next generation, if its frames start right behind the file's first block. The write of that block
/// was then lost. A slow copy that a writer overtakes gets further, and is better read as the older generation.
fn salts_behind_an_old_header(links: &[Link], layout: Layout, header: &WalHeader) -> Option<Salts> {
    let in_first_block = (0..).take_while(|&index| layout.offset(index) < DISK_BLOCK).count();
    let mut early = links.iter().take(in_first_block + 1).map(|link| link.header.salts);
    early.find(|it| it.0 == header.salts.0.wrapping_add(1) && it.1 != header.salts.1 && !header.is_wal2())
}

/// The earliest frames decide, as an old generation can outnumber the current one.
fn current_salts(links: &[Link], salts: &[Option<Salts>], header: &WalHeader) -> Salts {
    let Some(&earliest) = salts.iter().flatten().next() else { return header.salts };
    // Junk that runs from the header's salts into the first frame can make them look newer.
    let first_is_readable = links
        .iter()
        .zip(salts)
        .next()
        .is_some_and(|(link, salts)| salts.is_some() || link.header.salts == header.salts);
    let header_is_newer = first_is_readable && header.salts.follows(earliest) && header.salts.1 != earliest.1;
    let mut leading = links.iter().zip(salts).take_while(|(_, salts)| salts.is_none()).map(|(link, _)| link.header);
    let newer = leading.find(|frame| frame.page != 0 && frame.salts.follows(earliest) && frame.salts.1 != earliest.1);
    if header_is_newer { header.salts } else { newer.map_or(earliest, |frame| frame.salts) }
}

impl Salts {
    /// Whether these are of a later generation of the same log.
    pub fn follows(self, older: Self) -> bool {
        (1..=RESETS).contains(&self.0.wrapping_sub(older.0))
    }
}

/// Gives salts to the frames that no sum vouches for, where their headers fit, and takes them away where not.
fn admit_unverified(links: &[Link], salts: &mut [Option<Salts>], current: Salts, is_wal2: bool) {
    let known: BTreeSet<Salts> = salts.iter().flatten().copied().chain([current]).collect();
    let extent = |link: &Link| link.header.page.max(link.header.commit_size);
    let largest = links.iter().filter(|link| link.verified).map(extent).max().unwrap_or(0);
    // One transaction may have made the database larger, but hardly twice as large at this size.
    let limit = largest.saturating_mul(2).max(ORDINARY_PAGES);
    let mut before = current;
    for (link, salts) in links.iter().zip(salts) {
        let own = link.header.salts;
        if !link.verified {
            // In wal2 mode salts are checksums, so one generation's say nothing of the next's.
            let is_old = (current.follows(own) || (is_wal2 && own.0 != current.0)) && own.1 != current.1;
            let fitting =
                if link.awaits_its_sum() { Some(before) } else { (known.contains(&own) || is_old).then_some(own) };
            *salts = fitting.filter(|_| link.header.page != 0 && extent(link) <= limit);
        }
        before = salts.unwrap_or(before);
    }
}

/// Each generation overwrites the start of the one before, so the older ones end later.
fn order(salts: &[Option<Salts>], current: Salts) -> Vec<Salts> {
    let mut seen = BTreeSet::from([current]);
    let mut generations: Vec<_> = salts.iter().rev().flatten().copied().filter(|&salts| seen.insert(salts)).collect();
    generations.push(current);
    generations.reverse();
    generations
}

fn number(links: &[Link], found: &[Option<u32>], layout: Layout) -> Vec<Frame> {
    let (mut generation, mut transaction, mut seeded) = (0, 1, true);
    let mut frames = Vec::with_capacity(links.len());
    // Before version 3.50.2, SQLite could commit frames without sums after ROLLBACK TO. A later commit shows that it did.
    let is_summed_commit = |(link, found): (&Link, &Option<u32>)| {
        *found == Some(0) && link.header.commit_size != 0 && !link.awaits_its_sum()
    };
    let last_summed_commit = links.iter().zip(found).rposition(is_summed_commit).unwrap_or(0);
    for ((link, &found), index) in links.iter().zip(found).zip(0..) {
        if let Some(older) = found.filter(|&found| found != generation) {
            (generation, transaction, seeded) = (older, 1, false);
        }
        // One run of zeros cannot wipe the sums of two neighbours and spare their page numbers, so there a page of
        // zeros is one that `secure_delete` has freed.
        let neighbours = [(index as usize).wrapping_sub(1), index as usize + 1].map(|at| links.get(at));
        let may_be_wiped = link.starts_with_zeros && !neighbours.into_iter().flatten().any(Link::awaits_its_sum);
        let was_never_summed = link.awaits_its_sum() && !may_be_wiped && (index as usize) < last_summed_commit;
        let integrity = match found {
            None => Integrity::Destroyed,
            Some(_) if link.verified => Integrity::Verified,
            Some(_) if was_never_summed => Integrity::Unverifiable,
            Some(_) if seeded || link.awaits_its_sum() => Integrity::DataDamaged,
            Some(_) => Integrity::Unverifiable,
        };
        let commit_size = found.and(Some(link.header.commit_size)).filter(|&size| size != 0);
        frames.push(Frame {
            number: index + 1,
            in_wal2: false,
            data_offset: layout.data_offset(index),
            page: found.and(PageNo::new(link.header.page)),
            commit_size,
            generation,
            transaction,
            committed: false,
            abandoned: false,
            integrity,
            salts: link.header.salts,
            checksum: link.header.checksum,
        });
        transaction += u32::from(commit_size.is_some());
        seeded = found.is_some() && !was_never_summed;
    }
    frames
}
