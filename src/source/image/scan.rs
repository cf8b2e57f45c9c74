//! The passes over all of an image. Each thread holds one piece at a time.

use std::ops::Range;

use memchr::memmem;
use rayon::prelude::*;

use super::pages::{Database, size_of_page};
use crate::format::{ByteSource, MAGIC, PageSize, SECTOR, limits};
use crate::source::file::SourceFile;
use crate::wal::{JOURNAL_MAGIC, WAL_HEADER_LEN, Wal};

const PIECE: u64 = 1 << 20;
const LARGEST_PAGE: usize = 1 << 16;
/// A WAL's magic number, less the byte that gives its byte order.
const WAL_MARK: &[u8] = b"\x37\x7f\x06";

/// The start of each piece of `range`, and its bytes with `overlap` more.
fn pieces(file: &SourceFile, range: Range<u64>, overlap: usize) -> impl IndexedParallelIterator<Item = (u64, Vec<u8>)> {
    let count = range.end.saturating_sub(range.start).div_ceil(PIECE) as usize;
    (0..count).into_par_iter().map(move |index| {
        let start = range.start + index as u64 * PIECE;
        (start, file.read_once(start, (range.end - start).min(PIECE + overlap as u64) as usize))
    })
}

/// The offsets at which `mark` starts in a piece, without those in its overlap.
fn marks<'a>((start, piece): &'a (u64, Vec<u8>), mark: &'a [u8]) -> impl Iterator<Item = u64> {
    memmem::find_iter(piece, mark).map(|at| at as u64).take_while(|&at| at < PIECE).map(move |at| start + at)
}

/// Where files start in an image, each kind in order.
#[derive(Default)]
pub struct Headers {
    pub databases: Vec<Database>,
    pub wals: Vec<(u64, PageSize)>,
    /// Every segment of a journal has one.
    pub journals: Vec<u64>,
}

impl Headers {
    /// Those from `start` on. `None` if there are too many to keep.
    pub fn of(file: &SourceFile, start: u64) -> Option<Self> {
        let wal_at = |offset| {
            let wal = Wal::parse(&file.read(offset, WAL_HEADER_LEN).into_owned(), None)?;
            wal.header_sound.then_some((offset, wal.page_size))
        };
        let found = pieces(file, start..file.size(), MAGIC.len()).map(|piece| {
            Some(Self {
                databases: marks(&piece, MAGIC).filter_map(|offset| Database::at(file, offset)).collect(),
                wals: marks(&piece, WAL_MARK).filter_map(wal_at).collect(),
                journals: marks(&piece, &JOURNAL_MAGIC).filter(|offset| offset % SECTOR as u64 == 0).collect(),
            })
        });
        found.try_reduce(Self::default, |mut all, more| {
            all.databases.extend(more.databases);
            all.wals.extend(more.wals);
            all.journals.extend(more.journals);
            (all.databases.len() + all.wals.len() + all.journals.len() <= limits::MEMBERS).then_some(all)
        })
    }
}

/// The size of the first b-tree page that starts at a sector in `range`.
pub fn first_page(file: &SourceFile, range: Range<u64>) -> Option<PageSize> {
    let (start, end) = (range.start.next_multiple_of(SECTOR as u64), range.end);
    if start >= end {
        return None;
    }
    let with_last_page = start..end.saturating_add(LARGEST_PAGE as u64).min(file.size());
    pieces(file, with_last_page, LARGEST_PAGE).find_map_first(|(start, piece)| {
        let mut sectors = (0..end.saturating_sub(start).min(PIECE) as usize).step_by(SECTOR);
        sectors.find_map(|at| size_of_page(piece.get(at..)?))
    })
}

/// Whether `mark` lies anywhere that `is_wanted` accepts.
pub fn has_mark(file: &SourceFile, mark: &[u8], is_wanted: impl Fn(u64) -> bool + Sync) -> bool {
    pieces(file, 0..file.size(), mark.len()).any(|piece| marks(&piece, mark).any(&is_wanted))
}
