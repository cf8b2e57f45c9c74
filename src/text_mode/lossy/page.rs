//! One page of the original, written again from the cells that were found for it.

use std::cell::Cell as Counter;
use std::cmp::{Ordering, Reverse};

use super::byte::{Byte, Number, guesses};
use super::cell::{Cells, Rules};
use super::head::Head;
use super::marks::Text;
use super::tiling::{self, Found};
use super::window::{Point, Window};
use crate::btree::{BtreePage, Cell, Datum, PageKind, header_offset, parse_fields};
use crate::format::{Geometry, PageNo, TreeKind};

/// Steps of the search for each byte of a page. Ordinary pages take under five, and those full of blobs some hundreds.
const STEPS_PER_BYTE: usize = 1000;
/// A rowid that is known but for multiples of 128 is taken to follow another if it can be this near.
const NEAR_ROWIDS: u64 = 16;

#[derive(Clone)]
pub struct Page {
    pub bytes: Vec<Byte>,
    /// `None` unless it was solved as a b-tree page.
    pub kind: Option<PageKind>,
    /// The pointers left no doubt about the order of the cells.
    pub is_ordered: bool,
}

impl Page {
    pub fn unsolved(bytes: Vec<Byte>) -> Self {
        Self { bytes, kind: None, is_ordered: false }
    }

    /// The b-tree page in a window, with the bytes before its header.
    pub fn solve(text: &Text, window: &Window<'_>, number: PageNo, rules: &Rules) -> Option<Self> {
        let (geometry, budget) = (&rules.geometry, Counter::new(STEPS_PER_BYTE * rules.geometry.usable()));
        let starts = window.skip(window.start, header_offset(number));
        starts.into_iter().flat_map(|start| Head::read(window, start, geometry.usable())).find_map(|head| {
            let mut guesses =
                head.fragments.values().flat_map(|fragments| head.kinds().map(move |kind| (fragments, kind)));
            let (kind, mut found) = guesses.find_map(|(fragments, kind)| {
                let solve = |assumes_likely_rowids| {
                    tiling::solve(
                        &Cells { window, rules, kind, assumes_likely_rowids, budget: &budget },
                        &head,
                        fragments.into(),
                    )
                };
                // A page of a table that has too many readings is tried again with only the likely ones.
                Some((kind, solve(false).or_else(|| (kind.tree() == TreeKind::Table).then(|| solve(true))?)?))
            })?;
            for cell in found.iter_mut().filter(|cell| !cell.is_sure) {
                doubt_key(&mut cell.bytes, kind);
            }
            let (order, is_ordered) = in_key_order(&head, &found, kind, geometry)?;
            let cells: Vec<_> = order.into_iter().map(|at| std::mem::take(&mut found[at].bytes)).collect();
            let write = |cells| written(window.bytes(window.start, head.start), &head, kind, cells, geometry);
            let as_saved = super::replaced::as_saved(text, &cells, kind, geometry);
            let bytes = as_saved.as_deref().and_then(write).or_else(|| write(&cells))?;
            Some(Self { bytes, kind: Some(kind), is_ordered })
        })
    }

    /// This page, given that `other` may be in its place.
    pub fn or(mut self, other: &Self) -> Self {
        self.bytes.iter_mut().zip(&other.bytes).for_each(|(own, &other)| *own = own.or(other));
        self
    }

    /// Its cells in key order.
    pub fn cells(&self, number: PageNo, geometry: &Geometry) -> Vec<Cell> {
        let bytes = guesses(&self.bytes);
        let page = self.kind.and_then(|kind| BtreePage::parse_as(kind, &bytes, header_offset(number), geometry));
        page.map(|page| page.cells().collect()).unwrap_or_default()
    }
}

/// Makes a cell's row count as one whose key or place is a guess.
pub fn doubt_key(cell: &mut [Byte], kind: PageKind) {
    if let Some(size) = cell.get_mut(kind.header_len() - 8).filter(|_| kind.has_records()) {
        *size = size.doubted();
    }
}

/// Where a table's cell has its rowid.
pub fn rowid_bytes(cell: &Cell) -> std::ops::Range<usize> {
    let before = if cell.left_child.is_some() { 4 } else { crate::format::varint_len(cell.payload_len as u64) };
    (cell.start + before).min(cell.local_start)..cell.local_start
}

/// SQLite fills a page from its end, so of cells that a pointer can mean, the highest is first unless the keys say
/// otherwise.
fn in_key_order(head: &Head, found: &[Found], kind: PageKind, geometry: &Geometry) -> Option<(Vec<usize>, bool)> {
    let starts: Vec<_> = found.iter().map(|cell| cell.start).collect();
    let plain: Vec<_> = found.iter().map(|cell| guesses(&cell.bytes)).collect();
    let cells: Vec<_> = plain.iter().map(|bytes| Cell::parse(bytes, 0, kind, geometry)).collect::<Option<_>>()?;
    let rowid = |at: usize| Number::varint(&found[at].bytes[rowid_bytes(&cells[at])]);
    tiling::order(&head.pointers, &starts, |before, options| {
        let options = options.iter().copied().rev();
        if kind.tree() == TreeKind::Index {
            return options.min_by(|&a, &b| compare(&plain[a], &cells[a], &plain[b], &cells[b])).unwrap_or(0);
        }
        let floor = before.filter(|_| kind.is_leaf()).map(|before| rowid(before).least());
        let distance =
            |rowid: Number| match floor.and_then(|floor| Some(rowid.at_least(floor.checked_add(1)?)? - floor)) {
                _ if rowid.is_roughly_known() => floor.and_then(|floor| rowid.at_least(floor)).unwrap_or(rowid.least()),
                Some(distance) if distance <= NEAR_ROWIDS => distance,
                _ => NEAR_ROWIDS + 1,
            };
        options.min_by_key(|&at| (rowid(at).len(), distance(rowid(at)), Reverse(at))).unwrap_or(0)
    })
}

/// The order of two index entries, if they ascend and their collation is BINARY.
fn compare(a_bytes: &[u8], a: &Cell, b_bytes: &[u8], b: &Cell) -> Ordering {
    fn keys<'a>(bytes: &'a [u8], cell: &Cell) -> impl Iterator<Item = (u8, f64, &'a [u8])> + use<'a> {
        let (record, mut fields) = (cell.local(bytes), Vec::new());
        parse_fields(record, cell.payload_len, &mut fields);
        fields.into_iter().map_while(move |field| match field.datum(record)? {
            Datum::Null => Some((0, 0.0, &[][..])),
            Datum::Integer(number) => Some((1, number as f64, &[])),
            Datum::Real(number) => Some((1, number, &[])),
            Datum::Text(text) => Some((2, 0.0, text)),
            Datum::Blob(blob) => Some((3, 0.0, blob)),
        })
    }
    keys(a_bytes, a).partial_cmp(keys(b_bytes, b)).unwrap_or(Ordering::Equal)
}

/// A page with these cells and no free space between them. `None` if they do not fit.
fn written(
    mut bytes: Vec<Byte>,
    head: &Head,
    kind: PageKind,
    cells: &[Vec<Byte>],
    geometry: &Geometry,
) -> Option<Vec<Byte>> {
    let two_bytes = |number: usize| (number as u16).to_be_bytes().map(Byte::known);
    let content = geometry.usable().checked_sub(cells.iter().map(Vec::len).sum())?;
    let kind_byte = head.kind.values().find(|&byte| PageKind::from_byte(byte) == Some(kind))?;
    // Only its tree can tell what kind of leaf an empty page is.
    bytes.push(if cells.is_empty() { head.kind } else { Byte::known(kind_byte) });
    bytes.extend([0, cells.len(), content].into_iter().flat_map(two_bytes).chain([Byte::ZERO]));
    bytes.extend(&head.right_child);
    let mut offset = geometry.usable();
    for cell in cells {
        offset -= cell.len();
        bytes.extend(two_bytes(offset));
    }
    (bytes.len() <= content).then_some(())?;
    bytes.resize(content, Byte::ZERO);
    bytes.extend(cells.iter().rev().flatten());
    bytes.resize(geometry.page_size.bytes(), Byte::ZERO);
    Some(bytes)
}

/// The window of the page from `start` to `end`.
pub fn window(text: &Text, start: Point, end: Option<Point>, size: usize) -> Window<'_> {
    Window::new(text, start, size, end.map(|end| end.at(size)))
}
