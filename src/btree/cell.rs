//! One cell, as byte ranges in its page.

use std::ops::Range;

use nom::IResult;
use nom::number::complete::be_u32;

use super::PageKind;
use crate::format::{self, Geometry, TreeKind, limits};

/// A cell's parts. All offsets count from the start of its page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub start: usize,
    /// A cell takes up at least four bytes, even if it needs fewer.
    pub end: usize,
    pub left_child: Option<u32>,
    pub rowid: Option<i64>,
    /// The size of the whole record, overflow included.
    pub payload_len: usize,
    pub local_start: usize,
    pub local_len: usize,
    /// The first overflow page's number as found, if the record needs one.
    pub overflow: Option<u32>,
}

#[inline(always)]
fn varint(input: &[u8]) -> IResult<&[u8], u64, ()> {
    let (value, len) = format::varint(input).ok_or(nom::Err::Error(()))?;
    Ok((&input[len..], value))
}

/// Runs `parser` only if this kind of cell has the part.
#[inline(always)]
fn part<'a, T>(
    present: bool,
    input: &'a [u8],
    parser: impl FnOnce(&'a [u8]) -> IResult<&'a [u8], T, ()>,
) -> Option<(&'a [u8], Option<T>)> {
    if present { parser(input).ok().map(|(rest, value)| (rest, Some(value))) } else { Some((input, None)) }
}

impl Cell {
    /// Reads the cell at `start` of a page's usable bytes.
    #[inline(always)]
    pub fn parse(usable: &[u8], start: usize, kind: PageKind, geometry: &Geometry) -> Option<Self> {
        let (rest, left_child) = part(!kind.is_leaf(), usable.get(start..)?, be_u32)?;
        let (rest, payload_len) = part(kind.has_records(), rest, varint)?;
        let (rest, rowid) = part(kind.tree() == TreeKind::Table, rest, varint)?;
        let payload_len = Some(payload_len.unwrap_or(0)).filter(|&len| len <= limits::RECORD_BYTES)? as usize;
        let (local_start, local_len) = (usable.len() - rest.len(), geometry.local_len(kind.tree(), payload_len));
        let (rest, overflow) = part(local_len < payload_len, rest.get(local_len..)?, be_u32)?;
        let end = (usable.len() - rest.len()).max(start + 4);
        let rowid = rowid.map(|rowid| rowid as i64);
        (end <= usable.len()).then_some(Self {
            start,
            end,
            left_child,
            rowid,
            payload_len,
            local_start,
            local_len,
            overflow,
        })
    }

    pub fn span(&self) -> Range<usize> {
        self.start..self.end
    }

    /// The part of the record that lies in the page.
    #[inline]
    pub fn local<'a>(&self, page: &'a [u8]) -> &'a [u8] {
        page.get(self.local_start..self.local_start + self.local_len).unwrap_or_default()
    }

    /// How many overflow pages the record needs.
    pub fn overflow_pages(&self, geometry: &Geometry) -> usize {
        (self.payload_len - self.local_len).div_ceil(geometry.overflow_capacity())
    }
}
