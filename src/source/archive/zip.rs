//! Listing a zip archive: by its directory, and by the members' own headers where that fails.

use std::ops::Range;

use byteorder::{ByteOrder, LittleEndian};
use foldhash::HashSet;
use zip::ZipArchive;
use zip::read::{ArchiveOffset, Config};

use super::member::Listing;
use super::zip_data::Totals;
use super::zip_header::{DESCRIPTOR_LEN, Entry, FIXED_LEN, dos_time};
use crate::format::ByteSource;
use crate::source::content::ZIP_MARK;
use crate::source::window::Window;

/// Where a directory record has its flags, and after them its method.
const FLAGS_AT: u64 = 8;
/// The record that ends an archive. Its last two bytes give the length of the comment that follows.
const END_MARK: &[u8] = b"PK\x05\x06";
const END_LEN: u64 = 22;
const LONGEST_END: u64 = END_LEN + u16::MAX as u64;

/// Where the first member's header is, in a file that ends as a zip does.
pub fn start(file: &dyn ByteSource) -> Option<u64> {
    Some(read_directory(file, LONGEST_END)?.0.first()?.data.start)
}

pub fn list(file: &dyn ByteSource) -> Listing {
    let mut listing = Listing::default();
    let Some((entries, directory_start)) = read_directory(file, u64::MAX) else {
        listing.note(|| "is cut off, or its directory is damaged".into());
        search(file, 0..file.size(), &HashSet::default(), &mut listing);
        return listing;
    };
    let names = entries.iter().map(|entry| entry.name.clone()).collect();
    let header_offsets: Vec<_> = entries.iter().map(|entry| entry.data.start).chain([directory_start]).collect();
    let mut covered = 0;
    for (entry, offsets) in entries.into_iter().zip(header_offsets.windows(2)) {
        // Members that share their bytes could make a small archive unpack without end.
        if offsets[0] < covered {
            listing.note_damage(offsets[0]);
            continue;
        }
        search(file, covered..offsets[0], &names, &mut listing);
        let entry = locate(file, entry, offsets[1], &mut listing);
        covered = entry.data.end;
        entry.into_member().into_iter().for_each(|member| listing.push(member));
    }
    search(file, covered..directory_start, &names, &mut listing);
    listing
}

/// Where the archive ends, if only zeros follow, and no more than `padding` of them.
fn end(file: &dyn ByteSource, padding: u64) -> Option<u64> {
    let used = Window::new(file, &(file.size().saturating_sub(padding)..u64::MAX)).end_of_content()?;
    let marks = Window::new(file, &(used.saturating_sub(LONGEST_END)..used)).find(END_MARK);
    let ends = marks.filter_map(|at| {
        let comment_len = u16::from_le_bytes(*file.read(at + END_LEN - 2, 2).first_chunk()?);
        Some(at + END_LEN + u64::from(comment_len))
    });
    ends.filter(|end| (used..=file.size()).contains(end)).last()
}

/// The entries in the order of their members, and where the directory starts. Each `data` starts at its header for now.
fn read_directory(file: &dyn ByteSource, padding: u64) -> Option<(Vec<Entry>, u64)> {
    // With a fixed start, the directory of a zip that is stored inside a cut-off one is not taken for its own.
    let has_prefix = *file.read(0, ZIP_MARK.len()) != *ZIP_MARK;
    let config = Config { archive_offset: if has_prefix { ArchiveOffset::Detect } else { ArchiveOffset::Known(0) } };
    let archive = ZipArchive::with_config(config, Window::new(file, &(0..end(file, padding)?)).reader()).ok()?;
    let entry = |index| {
        let record = archive.by_index_data(index).ok()?;
        let numbers = file.read(record.central_header_start().checked_add(FLAGS_AT)?, 4);
        let (flags, method) = numbers.get(..4)?.split_at(2);
        Some(Entry {
            name: record.name_raw().into(),
            flags: LittleEndian::read_u16(flags),
            method: LittleEndian::read_u16(method),
            modified: record.last_modified().and_then(|time| dos_time(time.datepart(), time.timepart())),
            totals: Some(Totals { size: record.size(), crc: record.crc32() }),
            data: record.header_start()..record.header_start().checked_add(record.compressed_size())?,
        })
    };
    let mut entries: Vec<_> = (0..archive.len()).map(entry).collect::<Option<_>>()?;
    entries.sort_by_key(|entry| entry.data.start);
    let start = archive.central_directory_start();
    (start <= file.size() && entries.iter().all(|entry| entry.data.end <= start)).then_some((entries, start))
}

/// Finds the data of a member that the directory lists, and holds the two records of it against each other.
fn locate(file: &dyn ByteSource, listed: Entry, next_header: u64, listing: &mut Listing) -> Entry {
    let (offset, len) = (listed.data.start, listed.data.end - listed.data.start);
    let fits = |own: &Entry| own.data.start + len <= next_header;
    let Some(own) = Entry::read(file, offset).filter(fits) else {
        listing.note_damage(offset);
        let end = next_header.saturating_sub(if listed.has_descriptor() { DESCRIPTOR_LEN } else { 0 });
        let start = end.saturating_sub(len).max(offset + FIXED_LEN);
        return Entry { data: start..start + len, ..listed };
    };
    // A WAL under a damaged name would be missed in silence. Programs differ in how they spell other characters.
    let letters = |entry: &Entry| entry.name.iter().copied().filter(u8::is_ascii_alphanumeric).collect::<Vec<_>>();
    if (own.name.is_ascii() || listed.name.is_ascii()) && letters(&own) != letters(&listed) {
        listing.note_damage(offset);
    }
    Entry { data: own.data.start..own.data.start + len, modified: own.modified.or(listed.modified), ..listed }
}

/// Adds the members in a range that no directory accounts for. Of several with one of the `listed` names, the crate
/// keeps only the last, so the others are no sign of damage.
fn search(file: &dyn ByteSource, mut range: Range<u64>, listed: &HashSet<Vec<u8>>, listing: &mut Listing) {
    while !listing.is_overfull() {
        let mut marks = Window::new(file, &range).find(ZIP_MARK);
        let Some((offset, mut entry)) = marks.find_map(|offset| Some((offset, Entry::read(file, offset)?))) else {
            return;
        };
        if !listed.contains(&entry.name) {
            listing.note_damage(offset);
        }
        if entry.has_descriptor() {
            entry.find_descriptor(file, range.end);
        }
        range.start = entry.data.end;
        entry.into_member().into_iter().for_each(|member| listing.push(member));
    }
}
