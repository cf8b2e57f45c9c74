//! The leaves of FTS5 segments. A term's rows, and one row's positions, can run on from one leaf to the next.

use super::posting::{Posting, positions, take, take_term};
use crate::format::{u16_at, varint};

/// The row of the `_data` table that lists the segments.
pub const STRUCTURE_ROWID: i64 = 10;
/// Marks a structure in which each segment has more numbers.
const STRUCTURE_V2: [u8; 4] = [0xff, 0, 0, 1];
/// Starts each term of the main index. The prefix indexes have other marks.
const MAIN_INDEX: &[u8] = b"0";
const HEADER_LEN: usize = 4;

/// How much an index records of each occurrence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Position,
    Column,
    None,
}

/// The segment that a row of the `_data` table is a leaf of.
pub fn segment_of(rowid: i64) -> Option<u64> {
    // The page's number has 31 bits, and the six above them are set in other kinds of block.
    Some((rowid >> 37) as u64).filter(|segment| (1..=0xffff).contains(segment) && rowid >> 31 & 0x3f == 0)
}

/// The segments, the newest first.
pub fn segments(structure: &[u8]) -> Option<Vec<u64>> {
    let after_cookie = structure.get(4..)?;
    let (mut rest, numbers) = after_cookie.strip_prefix(&STRUCTURE_V2).map_or((after_cookie, 2), |rest| (rest, 7));
    let mut next = || take(&mut rest, varint);
    let (levels, _segments, _writes) = (next()?, next()?, next()?);
    let mut all = Vec::new();
    for _ in 0..levels {
        let (_merging, count, start) = (next()?, next()?, all.len());
        for _ in 0..count {
            all.push(next()?);
            (0..numbers).try_for_each(|_| next().map(drop))?;
        }
        all[start..].reverse();
    }
    Some(all)
}

pub struct LeafReader {
    detail: Detail,
    /// The rowid of the leaf that would continue the last one.
    expected: Option<i64>,
    term: Vec<u8>,
    /// A row whose positions go on: its rowid, their start, and their size.
    unfinished: Option<(i64, Vec<u8>, usize)>,
}

impl LeafReader {
    pub fn new(detail: Detail) -> Self {
        Self { detail, expected: None, term: Vec::new(), unfinished: None }
    }

    /// Reads a leaf as far as it makes sense. `id` is its rowid.
    pub fn read(&mut self, id: i64, leaf: &[u8], visit: &mut dyn FnMut(Posting<'_>)) {
        if self.expected != Some(id) {
            *self = Self::new(self.detail);
        }
        self.expected = self.read_terms(leaf, visit).and(id.checked_add(1));
    }

    fn read_terms(&mut self, leaf: &[u8], visit: &mut dyn FnMut(Posting<'_>)) -> Option<()> {
        let (first_rowid, end) = (usize::from(u16_at(leaf, 0)?), usize::from(u16_at(leaf, 2)?));
        let (body, mut footer) = leaf.split_at_checked(end)?;
        let mut starts = Vec::new();
        while !footer.is_empty() {
            let step = usize::try_from(take(&mut footer, varint)?).ok()?;
            starts.push(step.checked_add(starts.last().copied().unwrap_or(0))?);
        }
        starts.push(end);
        let rows_start = if first_rowid == 0 { starts[0] } else { first_rowid };
        if let Some((rowid, mut list, len)) = self.unfinished.take() {
            list.extend_from_slice(body.get(HEADER_LEN..rows_start)?);
            self.add_row(rowid, &list, len, visit);
        }
        self.read_rows(body.get(rows_start..starts[0])?, visit)?;
        for (at, bounds) in starts.windows(2).enumerate() {
            let mut rest = body.get(bounds[0]..bounds[1])?;
            take_term(&mut rest, &mut self.term, at == 0, varint)?;
            self.read_rows(rest, visit)?;
        }
        Some(())
    }

    fn read_rows(&mut self, mut rest: &[u8], visit: &mut dyn FnMut(Posting<'_>)) -> Option<()> {
        let mut rowid = 0i64;
        while !rest.is_empty() {
            rowid = rowid.wrapping_add(take(&mut rest, varint)? as i64);
            if self.detail == Detail::None {
                // One zero marks the term as deleted, and a second as added again.
                let zeros = rest.iter().take(2).take_while(|&&byte| byte == 0).count();
                rest = &rest[zeros..];
                self.visit(rowid, &mut [(0, 0)].into_iter().filter(|_| zeros != 1), visit);
            } else {
                let len = usize::try_from(take(&mut rest, varint)? / 2).ok()?;
                self.add_row(rowid, rest.split_off(..len.min(rest.len()))?, len, visit);
            }
        }
        Some(())
    }

    fn add_row(&mut self, rowid: i64, list: &[u8], len: usize, visit: &mut dyn FnMut(Posting<'_>)) {
        if list.len() < len {
            self.unfinished = Some((rowid, list.to_vec(), len));
        } else if self.detail == Detail::Column {
            self.visit(rowid, &mut positions(list, varint).map(|(_, column)| (column as usize, 0)), visit);
        } else {
            self.visit(rowid, &mut positions(list, varint), visit);
        }
    }

    fn visit(&self, rowid: i64, positions: &mut dyn Iterator<Item = (usize, u64)>, visit: &mut dyn FnMut(Posting<'_>)) {
        if let Some(term) = self.term.strip_prefix(MAIN_INDEX) {
            visit(Posting { term, rowid, positions });
        }
    }
}
