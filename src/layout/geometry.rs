//! Inferring the page size and the reserved bytes from the pages themselves.
//!
//! A b-tree page tiles under its own usable size and hardly any other, so each one that is found casts a vote.

use std::collections::BTreeMap;

use super::anchors::{could_start_page, find_offsets};
use crate::btree::{BtreePage, header_offset};
use crate::format::{ByteSource, FRAGMENT, Geometry, HEADER_LEN, Header, PageNo, PageSize};
use crate::pager::Logs;
use crate::source::Source;
use crate::wal::Wal;

/// Pages that are tried at each size, spread over the file: enough to meet sound ones in a file that is mostly junk.
const SAMPLES: u64 = 128;
/// The first pages are all tried too, as the roots lie there.
const LEADING_SAMPLES: u64 = 32;
/// So many pages do not tile in their places by chance, so no search at other offsets is needed.
const DECISIVE_VOTES: u64 = 8;
/// The slow search at every offset stops here, as more votes would not change the winner.
const ENOUGH_VOTES: u64 = 32;
/// Pages found at any offset outvote those in their places only if they are so many times more.
const SHIFTED_MAJORITY: u64 = 2;
/// Pages on which every possible number of reserved bytes is tried. Each try makes a chance fit likelier.
const EXHAUSTIVE_TRIES: usize = 4;

#[derive(Default)]
struct Votes {
    bytes: BTreeMap<(PageSize, u8), u64>,
    count: u64,
    /// On how many more pages of each size every number of reserved bytes is tried. It makes chance fits likely.
    exhaustive_tries: BTreeMap<PageSize, usize>,
}

impl Votes {
    /// Lets the page that starts `bytes` vote, for `weight` pages.
    fn cast(&mut self, bytes: &[u8], header_at: usize, size: PageSize, likely_reserved: u8, weight: u64) {
        let plain = Geometry::plain(size);
        let Some(page) = BtreePage::parse(bytes, header_at, &plain).filter(could_start_page) else { return };
        let tiles_under = |it: &Geometry| BtreePage::parse(bytes, header_at, it).is_some_and(|page| page.tiles(|_| ()));
        let tiles = |&reserved: &u8| Geometry::new(size, reserved).is_some_and(|it| tiles_under(&it));
        let ends = page.cells().map(|cell| cell.end).chain(page.freeblocks().map(|block| block.end));
        let unused = ends.max().and_then(|end| u8::try_from(size.bytes() - end).ok());
        // A last cell that overflows into one page ends 8 bytes short of a page twice as large, and so on.
        let tiles_if_smaller = || {
            let smaller = PageSize::all().filter(|&other| other < size);
            smaller.filter_map(|other| Geometry::new(other, likely_reserved)).any(|it| tiles_under(&it))
        };
        // Up to three loose bytes can lie behind the last cell.
        let unused = unused.filter(|_| !tiles_if_smaller()).into_iter();
        let unused = unused.flat_map(|it| (it.saturating_sub(FRAGMENT as u8)..=it).rev());
        // The size of a cell that overflows depends on the very number that is sought, which other pages may have shown.
        let shown = self.bytes.range((size, 0)..=(size, u8::MAX)).max_by_key(|&(_, bytes)| bytes);
        let shown = shown.map(|(&(_, reserved), _)| reserved);
        let mut reserved = [likely_reserved].into_iter().chain(unused).chain(shown).find(tiles);
        let tries = self.exhaustive_tries.entry(size).or_default();
        if reserved.is_none() && *tries > 0 && page.cells().any(|cell| cell.overflow.is_some()) {
            *tries -= 1;
            reserved = (0..=u8::MAX).find(tiles);
        }
        if let Some(reserved) = reserved {
            *self.bytes.entry((size, reserved)).or_default() += weight * u64::from(size.get());
            self.count += 1;
        }
    }

    fn winner(&self) -> Option<Geometry> {
        let (&(size, reserved), _) = self.bytes.iter().max_by_key(|&(_, bytes)| bytes)?;
        Geometry::new(size, reserved)
    }
}

fn sizes(forced: Option<PageSize>) -> impl Iterator<Item = PageSize> {
    PageSize::all().filter(move |&size| forced.is_none_or(|forced| forced == size))
}

fn sample_aligned(main: &dyn ByteSource, reserved: u8, forced: Option<PageSize>, tries: usize) -> Votes {
    let mut votes = Votes { exhaustive_tries: sizes(forced).map(|size| (size, tries)).collect(), ..Votes::default() };
    for size in sizes(forced) {
        let pages = main.size() / u64::from(size.get());
        // With an even stride, every sample of a size that is too small would be the start of a real page.
        let stride = (pages / SAMPLES) | 1;
        let (start, spread) = (0..pages.min(LEADING_SAMPLES), (LEADING_SAMPLES..pages).step_by(stride as usize));
        for (index, weight) in start.map(|index| (index, 1)).chain(spread.map(|index| (index, stride))) {
            let bytes = main.read(index * u64::from(size.get()), size.bytes());
            votes.cast(&bytes, header_offset(PageNo::from_index(index as usize)), size, reserved, weight);
        }
    }
    votes
}

fn sample_anywhere(main: &dyn ByteSource, forced: Option<PageSize>, reserved: u8, enough: u64) -> Votes {
    let mut votes = Votes::default();
    find_offsets(main, 0..main.size(), |offset| {
        for (start, header_at) in [(Some(offset), 0), (offset.checked_sub(HEADER_LEN as u64), HEADER_LEN)] {
            let bytes = start.map(|start| main.read(start, 65536)).unwrap_or_default();
            sizes(forced).for_each(|size| votes.cast(&bytes, header_at, size, reserved, 1));
        }
        (votes.count < enough).then_some(offset + 1)
    });
    votes
}

/// Whether pages lie in their places. One is not enough, as SQLCipher can leave all of page 1 unencrypted.
pub fn shows_pages(main: &dyn ByteSource) -> bool {
    sample_aligned(main, Header::new(&main.read(0, HEADER_LEN)).reserved(), None, 0).count > 1
}

/// How many sound pages lie in these bytes, at any offset.
pub fn sound_pages(bytes: &dyn ByteSource, forced: Option<PageSize>) -> u64 {
    sample_anywhere(bytes, forced, Header::new(&bytes.read(0, HEADER_LEN)).reserved(), u64::MAX).count
}

/// The geometry that the main file's pages show, wherever they lie.
pub fn from_main(main: &dyn ByteSource, header: &Header, forced: Option<PageSize>) -> Option<Geometry> {
    let aligned = sample_aligned(main, header.reserved(), forced, 0);
    let stated = from_header(header, forced);
    if aligned.count >= DECISIVE_VOTES || (aligned.count > 0 && aligned.winner() == stated) {
        return aligned.winner();
    }
    // A page that has lost bytes can tile by chance, as if they were reserved, so a few votes are not enough.
    let anywhere = sample_anywhere(main, forced, header.reserved(), ENOUGH_VOTES);
    let supported = |it: &Geometry| {
        [&aligned, &anywhere].iter().any(|votes| votes.bytes.contains_key(&(it.page_size, it.reserved())))
    };
    let shown = if anywhere.count > SHIFTED_MAJORITY * aligned.count { anywhere.winner() } else { aligned.winner() };
    stated
        .filter(supported)
        .or(shown)
        .or_else(|| sample_aligned(main, header.reserved(), forced, EXHAUSTIVE_TRIES).winner())
}

/// Whether `other` differs from `shown`, and at least as many of the main file's pages tile under it. A lone page can
/// tile by chance under a larger size.
pub fn fits_as_well(main: &dyn ByteSource, shown: Geometry, other: Geometry) -> bool {
    let votes = |it: Geometry| {
        let votes = sample_anywhere(main, Some(it.page_size), it.reserved(), ENOUGH_VOTES);
        votes.bytes.get(&(it.page_size, it.reserved())).map_or(0, |bytes| bytes / u64::from(it.page_size.get()))
    };
    shown != other && votes(other) >= votes(shown).max(1)
}

/// The geometry that a log's pages show, given by number and offset.
fn from_log(
    file: &dyn ByteSource,
    size: PageSize,
    pages: impl Iterator<Item = (Option<PageNo>, u64)>,
) -> Option<Geometry> {
    let mut votes = Votes::default();
    for (page, offset) in pages {
        if let Some(page) = page.filter(|_| votes.count < ENOUGH_VOTES) {
            votes.cast(&file.read(offset, size.bytes()), header_offset(page), size, 0, 1);
        }
    }
    votes.winner()
}

/// The geometry that the frames in one file of a WAL show.
pub fn from_wal(file: &dyn ByteSource, wal: &Wal) -> Option<Geometry> {
    from_log(file, wal.page_size, wal.frames.iter().map(|frame| (frame.page, frame.data_offset)))
}

/// The geometry that the pages in the logs show.
pub fn from_logs(source: &Source, logs: &Logs) -> Option<Geometry> {
    let of_wal = |in_wal2| {
        let (file, wal) = source.wal_file(in_wal2).zip(logs.wal.as_ref())?;
        let frames = wal.frames.iter().filter(|frame| frame.in_wal2 == in_wal2);
        from_log(file, wal.page_size, frames.map(|frame| (frame.page, frame.data_offset)))
    };
    of_wal(false).or_else(|| of_wal(true)).or_else(|| {
        let (file, journal) = source.journal.as_ref().zip(logs.journal.as_ref())?;
        from_log(file, journal.page_size, journal.records.iter().map(|record| (record.page, record.data_offset)))
    })
}

/// What the header says, for a file in which no page holds a cell.
pub fn from_header(header: &Header, forced: Option<PageSize>) -> Option<Geometry> {
    Geometry::new(forced.or(header.page_size())?, header.reserved()).filter(|_| header.has_sound_layout())
}
