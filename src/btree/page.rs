//! A b-tree page: its header, cell pointers and freeblocks.

use std::ops::Range;

use nom::combinator::cond;
use nom::number::complete::{be_u8, be_u16, be_u32};
use nom::{IResult, Parser};

use super::Cell;
use crate::format::{Geometry, HEADER_LEN, PageNo, TreeKind, u16_at, varint};

const CACHE_LINE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PageKind {
    TableLeaf,
    TableInterior,
    IndexLeaf,
    IndexInterior,
}

impl PageKind {
    #[inline]
    pub fn from_byte(byte: u8) -> Option<Self> {
        match byte {
            0x0d => Some(Self::TableLeaf),
            0x05 => Some(Self::TableInterior),
            0x0a => Some(Self::IndexLeaf),
            0x02 => Some(Self::IndexInterior),
            _ => None,
        }
    }

    pub fn leaf_of(tree: TreeKind) -> Self {
        if tree == TreeKind::Table { Self::TableLeaf } else { Self::IndexLeaf }
    }

    #[inline]
    pub fn is_leaf(self) -> bool {
        matches!(self, Self::TableLeaf | Self::IndexLeaf)
    }

    #[inline]
    pub fn tree(self) -> TreeKind {
        if matches!(self, Self::TableLeaf | Self::TableInterior) { TreeKind::Table } else { TreeKind::Index }
    }

    /// Whether its cells hold records. Those of a table's interior pages hold only rowids.
    #[inline]
    pub fn has_records(self) -> bool {
        self != Self::TableInterior
    }

    pub fn header_len(self) -> usize {
        if self.is_leaf() { 8 } else { 12 }
    }
}

/// Where a page's b-tree header starts.
#[inline]
pub fn header_offset(page: PageNo) -> usize {
    if page == PageNo::FIRST { HEADER_LEN } else { 0 }
}

/// A page's header as found.
#[derive(Clone, Copy, Debug)]
pub struct PageHeader {
    pub first_freeblock: usize,
    pub cell_count: usize,
    pub content_start: usize,
    pub fragments: usize,
    pub right_child: Option<u32>,
}

fn page_header(input: &[u8], kind: PageKind) -> IResult<&[u8], PageHeader, ()> {
    (be_u8, be_u16, be_u16, be_u16, be_u8, cond(!kind.is_leaf(), be_u32))
        .map(|(_, first_freeblock, cell_count, content_start, fragments, right_child)| PageHeader {
            first_freeblock: first_freeblock.into(),
            cell_count: cell_count.into(),
            content_start: if content_start == 0 { 65536 } else { content_start.into() },
            fragments: fragments.into(),
            right_child,
        })
        .parse(input)
}

/// A run of free bytes among the cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Freeblock {
    pub start: usize,
    pub end: usize,
    /// The next one's offset, or 0.
    pub next: usize,
}

impl Freeblock {
    /// Reads four bytes as a freeblock's header, if they could be one.
    #[inline]
    pub fn parse(usable: &[u8], start: usize) -> Option<Self> {
        let (next, size) = (usize::from(u16_at(usable, start)?), usize::from(u16_at(usable, start + 2)?));
        let end = start + size;
        let next_fits = next == 0 || (next >= end && next + 4 <= usable.len());
        (size >= 4 && end <= usable.len() && next_fits).then_some(Self { start, end, next })
    }
}

/// A page whose header could be read. Nothing else about it is known to be right.
#[derive(Clone, Copy)]
pub struct BtreePage<'a> {
    /// The page without its reserved end.
    pub bytes: &'a [u8],
    pub kind: PageKind,
    pub header: PageHeader,
    geometry: &'a Geometry,
    header_at: usize,
}

impl<'a> BtreePage<'a> {
    /// Reads a page as the kind that its type byte names. `header_at` is from [`header_offset`].
    #[inline]
    pub fn parse(bytes: &'a [u8], header_at: usize, geometry: &'a Geometry) -> Option<Self> {
        Self::parse_as(PageKind::from_byte(*bytes.get(header_at)?)?, bytes, header_at, geometry)
    }

    /// Reads a page as `kind`, whatever its type byte says.
    #[inline]
    pub fn parse_as(kind: PageKind, bytes: &'a [u8], header_at: usize, geometry: &'a Geometry) -> Option<Self> {
        let bytes = bytes.get(..geometry.usable())?;
        let (_, header) = page_header(bytes.get(header_at..)?, kind).ok()?;
        let page = Self { bytes, kind, header, geometry, header_at };
        (page.pointer_array().end <= header.content_start && header.content_start <= bytes.len()).then_some(page)
    }

    /// Reads a page that tiles but for its header's start of the content, and takes that from the pointers.
    ///
    /// If the header names a cell or a freeblock, it may instead be the count that is wrong, and the pointers old ones.
    pub fn with_content_found(
        kind: PageKind,
        bytes: &'a [u8],
        header_at: usize,
        geometry: &'a Geometry,
    ) -> Option<Self> {
        let bytes = bytes.get(..geometry.usable())?;
        let (_, header) = page_header(bytes.get(header_at..)?, kind).ok()?;
        let mut page = Self { bytes, kind, header, geometry, header_at };
        bytes.get(page.pointer_array()).filter(|_| header.content_start != bytes.len())?;
        let starts = || page.pointers().chain(Some(header.first_freeblock).filter(|&start| start != 0));
        let lowest = starts().min().filter(|_| starts().all(|start| start != header.content_start))?;
        bytes.get(header.content_start..lowest).is_none_or(|gap| gap.iter().all(|&byte| byte == 0)).then_some(())?;
        page.header.content_start = lowest;
        ((page.pointer_array().end..bytes.len()).contains(&lowest) && page.tiles(|_| ())).then_some(page)
    }

    pub fn pointer_array(&self) -> Range<usize> {
        let start = self.header_at + self.kind.header_len();
        start..start + 2 * self.header.cell_count
    }

    /// Loads the cells into the processor's cache all at once. One by one, each would wait for memory.
    #[inline]
    pub fn warm(&self) {
        let lines = self.bytes[self.header.content_start..].chunks(CACHE_LINE).filter_map(<[u8]>::first);
        if self.header.cell_count * 2 * CACHE_LINE >= self.bytes.len() {
            std::hint::black_box(lines.fold(0, |all, byte| all | byte));
        }
    }

    /// Each cell's offset, in key order.
    #[inline]
    pub fn pointers(&self) -> impl ExactSizeIterator<Item = usize> + DoubleEndedIterator + use<'a> {
        self.bytes[self.pointer_array()].as_chunks::<2>().0.iter().map(|&pair| u16::from_be_bytes(pair).into())
    }

    /// The cell that a pointer leads to, if it lies in the content area.
    #[inline(always)]
    pub fn cell_at(&self, offset: usize) -> Option<Cell> {
        if offset < self.header.content_start {
            None
        } else {
            Cell::parse(self.bytes, offset, self.kind, self.geometry)
        }
    }

    /// The rowid and record of a cell on a leaf that is known to tile and to have no overflow.
    #[inline(always)]
    pub fn local_record(&self, offset: usize) -> Option<(Option<i64>, &'a [u8])> {
        let cell = self.bytes.get(offset..)?;
        let (len, at) = varint(cell)?;
        let (len, rest) = (usize::try_from(len).ok()?, cell.get(at..)?);
        match self.kind {
            PageKind::IndexLeaf => Some((None, rest.get(..len)?)),
            PageKind::TableLeaf => {
                let (rowid, at) = varint(rest)?;
                Some((Some(rowid as i64), rest.get(at..)?.get(..len)?))
            }
            _ => None,
        }
    }

    pub fn cell(&self, index: usize) -> Option<Cell> {
        self.cell_at(u16_at(&self.bytes[self.pointer_array()], index.checked_mul(2)?)?.into())
    }

    /// The cells that can be read, in key order.
    pub fn cells(&self) -> impl DoubleEndedIterator<Item = Cell> + use<'a> {
        let page = *self;
        self.pointers().filter_map(move |offset| page.cell_at(offset))
    }

    /// The chain of freeblocks, as far as it makes sense.
    pub fn freeblocks(&self) -> impl Iterator<Item = Freeblock> + use<'a> {
        let (bytes, floor) = (self.bytes, self.header.content_start);
        let at = move |offset| (offset >= floor).then(|| Freeblock::parse(bytes, offset))?;
        std::iter::successors(at(self.header.first_freeblock), move |block| at(block.next))
    }

    /// The page numbers that an interior page points to, in key order.
    pub fn children(&self) -> impl Iterator<Item = u32> + use<'a> {
        self.cells().filter_map(|cell| cell.left_child).chain(self.header.right_child)
    }

    /// Whether cells, freeblocks and fragments fill the content area exactly, and rowids ascend.
    /// Damage hardly ever leaves that so, and other data hardly ever looks so. `visit` sees each cell on the way.
    #[inline]
    pub fn tiles(&self, visit: impl FnMut(&Cell)) -> bool {
        // Nearly all cells are on leaves, and a loop that knows their kind has far fewer branches.
        match self.kind {
            PageKind::TableLeaf => self.tiles_as(PageKind::TableLeaf, visit),
            PageKind::IndexLeaf => self.tiles_as(PageKind::IndexLeaf, visit),
            kind => self.tiles_as(kind, visit),
        }
    }

    #[inline(always)]
    fn tiles_as(&self, kind: PageKind, mut visit: impl FnMut(&Cell)) -> bool {
        let geometry = *self.geometry;
        // Sums of squares catch an overlap that a hole of the same size would hide.
        let (mut length, mut squares, mut previous) = (0u64, 0u64, None);
        let mut cover = |start: usize, end: usize| {
            let (start, end) = (start as u64, end as u64);
            length += end - start;
            squares += end * end - start * start;
        };
        self.warm();
        for offset in self.pointers() {
            let Some(cell) = Cell::parse(self.bytes, offset, kind, &geometry) else { return false };
            if offset < self.header.content_start || (cell.rowid.is_some() && cell.rowid <= previous) {
                return false;
            }
            previous = cell.rowid;
            cover(cell.start, cell.end);
            visit(&cell);
        }
        let mut dangling = self.header.first_freeblock;
        for block in self.freeblocks() {
            cover(block.start, block.end);
            dangling = block.next;
        }
        let (start, end) = (self.header.content_start as u64, self.bytes.len() as u64);
        let exact = self.header.fragments != 0 || squares == end * end - start * start;
        dangling == 0 && length + self.header.fragments as u64 == end - start && exact
    }
}
