//! How well a page suits a number, going by the pointers to that number.
//!
//! An interior page names its children wherever it lies itself, so this needs no grid.

use std::borrow::Cow;

use foldhash::HashMap;

use super::anchors::{Anchor, usable_at};
use super::page_ends::{leading_cells, trailing_cells_start};
use crate::btree::{BtreePage, Cell, PageKind, parse_fields, probe_cell};
use crate::format::{ByteSource, Encoding, Geometry, HEADER_LEN, PageNo, TreeKind, Value, u32_at};
use crate::pager::starts_like_pointer_map;

/// Freed interior pages keep their pointers, so a number can have several. More than this are not kept.
const POINTERS_PER_PAGE: usize = 4;

/// The page has the very key, link or place that goes with the number. Chance hardly does that.
pub const MATCHES: i64 = 2;
/// A pointer leads to the number, and the page could be what it means.
pub const SUITS: i64 = 1;
/// A b-tree page is found for an overflow page, or the other way round. A freed page's pointer does that too.
const UNEXPECTED: i64 = -1;
/// The page cannot be what any pointer to the number means.
const CONTRADICTS: i64 = -2;

#[derive(Clone, Copy)]
enum Pointer {
    /// From the schema, which may not say what kind of tree it is.
    Root(Option<TreeKind>),
    /// From this position among an interior page's children.
    Child(Anchor, usize),
    /// From a cell to its first overflow page.
    Overflow,
}

/// A value in the order of the default collation.
#[derive(PartialEq, PartialOrd)]
enum Sorted<'a> {
    Null,
    Number(f64),
    Text(Cow<'a, [u8]>),
    Blob(Cow<'a, [u8]>),
}

pub struct Pointers<'a> {
    file: &'a dyn ByteSource,
    geometry: &'a Geometry,
    by_target: HashMap<u32, Vec<Pointer>>,
}

impl<'a> Pointers<'a> {
    pub fn collect(file: &'a dyn ByteSource, geometry: &'a Geometry, anchors: &[Anchor]) -> Self {
        let mut pointers = Self { file, geometry, by_target: HashMap::default() };
        for &anchor in anchors.iter().filter(|anchor| anchor.sound) {
            let bytes = pointers.read(anchor.offset);
            let Some(page) = BtreePage::parse(&bytes, anchor.header_at(), geometry) else { continue };
            if !page.kind.is_leaf() && leading_cells(&page, file, geometry).len() == page.header.cell_count {
                page.children().enumerate().for_each(|(at, child)| pointers.add(child, Pointer::Child(anchor, at)));
            }
            // Without page 1, any leaf with rows of the schema is the best there is.
            if page.kind == PageKind::TableLeaf && anchors.first().is_some_and(|it| !it.is_first) {
                let roots = page.cells().map_while(|cell| root_in(&bytes, &cell));
                roots.for_each(|(root, kind)| pointers.add(root, Pointer::Root(kind)));
            }
            if anchor.spills {
                page.cells().filter_map(|cell| cell.overflow).for_each(|first| pointers.add(first, Pointer::Overflow));
            }
        }
        if let Some(first) = anchors.first().filter(|anchor| anchor.is_first) {
            pointers.add_roots(first.offset);
        }
        pointers
    }

    fn read(&self, offset: u64) -> Cow<'a, [u8]> {
        self.file.read(offset, self.geometry.usable())
    }

    fn add(&mut self, target: u32, pointer: Pointer) {
        let known = self.by_target.entry(target).or_default();
        known.extend((known.len() < POINTERS_PER_PAGE).then_some(pointer));
    }

    /// From page 1 at `offset`, and from those of its children that are still in their places.
    fn add_roots(&mut self, offset: u64) {
        let (first, file, geometry) = (self.read(offset), self.file, self.geometry);
        let page = BtreePage::parse(&first, HEADER_LEN, geometry);
        let children = page.iter().flat_map(BtreePage::children).filter_map(PageNo::new);
        let children = children.map(|child| (offset + child.index() as u64 * u64::from(geometry.page_size.get()), 0));
        for (offset, header_at) in [(offset, HEADER_LEN)].into_iter().chain(children) {
            let bytes = self.read(offset);
            let leaf = BtreePage::parse(&bytes, header_at, geometry).filter(|page| page.kind == PageKind::TableLeaf);
            for (root, kind) in leaf
                .iter()
                .flat_map(|leaf| leading_cells(leaf, file, geometry))
                .filter_map(|cell| root_in(&bytes, &cell))
            {
                self.add(root, Pointer::Root(kind));
            }
        }
    }

    pub fn lead_to(&self, number: PageNo) -> bool {
        self.by_target.contains_key(&number.get())
    }

    /// Whether the bytes at `offset` start as no page does.
    pub fn is_junk(&self, offset: u64) -> bool {
        let (bytes, last_page) = (self.read(offset), self.file.size() / u64::from(self.geometry.page_size.get()));
        u32_at(&bytes, 0).is_some_and(|link| u64::from(link) > last_page)
            && BtreePage::parse(&bytes, 0, self.geometry).is_none()
            && !starts_like_pointer_map(&bytes)
    }

    pub fn is_btree_page(&self, offset: u64) -> bool {
        BtreePage::parse(&self.read(offset), 0, self.geometry).is_some()
    }

    /// How much speaks for the page at `offset` having `number`. It is 0 if nothing is known.
    pub fn score(&self, offset: u64, number: PageNo) -> i64 {
        let bytes = usable_at(self.file, self.geometry, offset);
        if self.geometry.pointer_map_for(number) == Some(number) && starts_like_pointer_map(&bytes) {
            return MATCHES;
        }
        let pointers = self.by_target.get(&number.get()).map_or(&[][..], Vec::as_slice);
        let last_page = self.file.size() / u64::from(self.geometry.page_size.get());
        if let Some(page) = BtreePage::parse(&bytes, 0, self.geometry) {
            let cells = leading_cells(&page, self.file, self.geometry);
            let score = |&pointer: &Pointer| {
                let score = self.score_by(pointer, page.kind.tree(), page.bytes, &cells);
                // A cut explains a pointer past the end, and a leaf without rowids lies within one bound by chance.
                let is_cut_off = u64::from(number.get()) > last_page && page.kind.tree() == TreeKind::Index;
                match (pointer, score) {
                    (Pointer::Child(parent, at), MATCHES)
                        if is_cut_off && page.kind.is_leaf() && !self.has_two_bounds(parent, at) =>
                    {
                        0
                    }
                    (Pointer::Child(..), SUITS) if is_cut_off && !cells.is_empty() => CONTRADICTS,
                    _ => score,
                }
            };
            return pointers.iter().map(score).max().unwrap_or(0);
        }
        match u32_at(&bytes, 0) {
            Some(link) if link.checked_sub(1) == Some(number.get()) => MATCHES,
            Some(link) if link == number.get() => CONTRADICTS,
            // Zeros and junk say nothing of the page that they replaced.
            Some(link) if u64::from(link) > last_page || bytes.iter().all(|&byte| byte == 0) => 0,
            _ if pointers.iter().any(|pointer| matches!(pointer, Pointer::Overflow)) => SUITS,
            _ if pointers.is_empty() => 0,
            _ => UNEXPECTED,
        }
    }

    fn has_two_bounds(&self, parent: Anchor, child: usize) -> bool {
        let bytes = self.read(parent.offset);
        BtreePage::parse(&bytes, parent.header_at(), self.geometry)
            .is_some_and(|it| (1..it.header.cell_count).contains(&child))
    }

    /// How much speaks for the end of the page at `offset` being that of the table leaf with `number`.
    pub fn score_end(&self, offset: u64, number: PageNo) -> i64 {
        let Some(pointers) = self.by_target.get(&number.get()) else { return 0 };
        let bytes = self.read(offset);
        let cell_at = |at| probe_cell(&bytes, at, PageKind::TableLeaf, self.geometry, &mut Vec::new());
        let first = trailing_cells_start(&bytes, 0, self.geometry).and_then(cell_at);
        let cells: Vec<_> = std::iter::successors(first, |cell| cell_at(cell.end)).collect();
        let scores = pointers.iter().map(|&pointer| self.score_by(pointer, TreeKind::Table, &bytes, &cells));
        scores.max().filter(|_| !cells.is_empty()).map_or(0, |score| score.max(0))
    }

    fn score_by(&self, pointer: Pointer, tree: TreeKind, page: &[u8], cells: &[Cell]) -> i64 {
        let (anchor, at) = match pointer {
            Pointer::Root(kind) => {
                return if kind.is_none_or(|it| it == tree) { SUITS } else { CONTRADICTS };
            }
            Pointer::Overflow => return UNEXPECTED,
            Pointer::Child(anchor, at) => (anchor, at),
        };
        let bytes = self.read(anchor.offset);
        let parent = BtreePage::parse(&bytes, anchor.header_at(), self.geometry);
        let Some(parent) = parent.filter(|parent| parent.kind.tree() == tree) else { return CONTRADICTS };
        let (low, high) = (at.checked_sub(1).and_then(|before| parent.cell(before)), parent.cell(at));
        if tree == TreeKind::Index {
            // Under another collation a child can seem to be out of bounds, so that is no contradiction.
            let [low, high] = [low, high].map(|cell| cell.map(|cell| sorted(parent.bytes, &cell)));
            let is_within = |key: Vec<_>| low.iter().all(|low| *low < key) && high.iter().all(|high| key < *high);
            let is_match = !cells.is_empty() && cells.iter().all(|cell| is_within(sorted(page, cell)));
            return if is_match { MATCHES } else { SUITS };
        }
        let [low, high] = [low, high].map(|cell| cell.and_then(|cell| cell.rowid));
        let rowids = || cells.iter().filter_map(|cell| cell.rowid);
        match rowids().min().zip(rowids().max()) {
            Some((first, last)) if Some(first) <= low || high.is_some_and(|high| last > high) => CONTRADICTS,
            Some((first, last)) if Some(last) == high || (low.is_some() && first.checked_sub(1) == low) => MATCHES,
            _ => SUITS,
        }
    }
}

/// The values that lie wholly in the cell.
fn local_values<'a>(page: &'a [u8], cell: &Cell) -> Vec<Value<'a>> {
    let (record, mut fields) = (cell.local(page), Vec::new());
    parse_fields(record, cell.payload_len, &mut fields);
    fields.iter().map_while(|field| field.value(record)).collect()
}

fn sorted<'a>(page: &'a [u8], cell: &Cell) -> Vec<Sorted<'a>> {
    let sorted = |value| match value {
        Value::Null => Sorted::Null,
        Value::Integer(number) => Sorted::Number(number as f64),
        Value::Real(number) => Sorted::Number(number),
        Value::Text(bytes) => Sorted::Text(bytes),
        Value::Blob(bytes) => Sorted::Blob(bytes),
    };
    local_values(page, cell).into_iter().map(sorted).collect()
}

/// The root page that a row of the schema names, and the kind of its tree if that is plain.
fn root_in(page: &[u8], cell: &Cell) -> Option<(u32, Option<TreeKind>)> {
    let values = local_values(page, cell);
    let [Value::Text(object), _, _, Value::Integer(root), rest @ ..] = &values[..] else { return None };
    let encoding_of = |word| Encoding::ALL.into_iter().find(|encoding| encoding.encode(word) == **object);
    let kind = match (encoding_of("table"), rest) {
        (None, _) => Some(encoding_of("index").map(|_| TreeKind::Index)?),
        (Some(encoding), [Value::Text(sql)]) => {
            (!encoding.decode(sql).to_ascii_lowercase().contains("without")).then_some(TreeKind::Table)
        }
        _ => None,
    };
    Some((u32::try_from(*root).ok()?, kind))
}
