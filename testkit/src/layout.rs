//! Where everything lies in a healthy file. The reader trusts its input.

use std::collections::BTreeMap;
use std::ops::Range;

use rusqlite::Connection;

use crate::files::{Files, number_at};
use crate::sqlite::query;

pub(crate) const SCHEMA: &str = "sqlite_schema";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageKind {
    TableLeaf,
    TableInterior,
    IndexLeaf,
    IndexInterior,
    Overflow,
    FreelistTrunk,
    FreelistLeaf,
    PointerMap,
}

impl PageKind {
    /// As `dump --map` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::TableLeaf => "table_leaf",
            Self::TableInterior => "table_interior",
            Self::IndexLeaf => "index_leaf",
            Self::IndexInterior => "index_interior",
            Self::Overflow => "overflow",
            Self::FreelistTrunk => "freelist_trunk",
            Self::FreelistLeaf => "freelist_leaf",
            Self::PointerMap => "pointer_map",
        }
    }

    pub fn is_leaf(self) -> bool {
        matches!(self, Self::TableLeaf | Self::IndexLeaf)
    }
}

#[derive(Clone, Debug)]
pub struct Page {
    pub number: u32,
    pub kind: PageKind,
    /// The table or index, or `sqlite_schema`.
    pub owner: Option<String>,
    /// The page that points here; `None` for a root.
    pub parent: Option<u32>,
    pub cells: usize,
    /// The file offsets of its child pointers.
    pub child_pointers: Vec<usize>,
}

/// The bytes of one row or index entry.
#[derive(Clone, Debug)]
pub struct RowPlace {
    pub rowid: Option<i64>,
    pub page: u32,
    /// File offsets of the cell, then of the link and data on each overflow page.
    pub spans: Vec<Range<usize>>,
    /// File offsets of the part of the record that is in the cell.
    pub local: Range<usize>,
    pub overflow: Vec<u32>,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub page_size: usize,
    pub usable: usize,
    /// Every page, in order.
    pub pages: Vec<Page>,
    pub roots: BTreeMap<String, u32>,
    /// The entries of each tree in key order, which is the order of [`crate::Table::rows`].
    pub rows: BTreeMap<String, Vec<RowPlace>>,
}

impl Layout {
    /// The layout of a healthy database without sidecars, of less than 1 GiB.
    pub fn of(image: &[u8]) -> Self {
        Self::with_roots(image, Files::single(image).with_sqlite(roots).0)
    }

    pub(crate) fn with_roots(image: &[u8], roots: BTreeMap<String, u32>) -> Self {
        let page_size = Some(number_at(image, 16, 2)).filter(|&size| size != 1).unwrap_or(65536);
        // Whatever neither a tree nor the freelist claims is a pointer map.
        let unclaimed = |number| Page {
            number,
            kind: PageKind::PointerMap,
            owner: None,
            parent: None,
            cells: 0,
            child_pointers: Vec::new(),
        };
        let mut layout = Self {
            page_size,
            usable: page_size - usize::from(image[20]),
            pages: (1..=(image.len() / page_size) as u32).map(unclaimed).collect(),
            roots: roots.clone(),
            rows: BTreeMap::new(),
        };
        for (owner, root) in roots {
            let mut rows = Vec::new();
            layout.read_tree(image, &owner, root, None, &mut rows);
            layout.rows.insert(owner, rows);
        }
        layout.read_freelist(image);
        layout
    }

    pub fn page(&self, number: u32) -> &Page {
        &self.pages[number as usize - 1]
    }

    /// The file offsets of a page.
    pub fn span(&self, number: u32) -> Range<usize> {
        (number as usize - 1) * self.page_size..number as usize * self.page_size
    }

    /// The file offset of a page's b-tree header.
    pub fn header_offset(&self, number: u32) -> usize {
        if number == 1 { 100 } else { self.span(number).start }
    }

    pub fn pages_of(&self, owner: &str, kind: PageKind) -> Vec<u32> {
        let owned = self.pages.iter().filter(|page| page.kind == kind && page.owner.as_deref() == Some(owner));
        owned.map(|page| page.number).collect()
    }

    pub fn pages_of_kind(&self, kind: PageKind) -> Vec<u32> {
        self.pages.iter().filter(|page| page.kind == kind).map(|page| page.number).collect()
    }

    fn claim(&mut self, number: u32, kind: PageKind, owner: Option<&str>, parent: Option<u32>) -> &mut Page {
        let page = &mut self.pages[number as usize - 1];
        (page.kind, page.owner, page.parent) = (kind, owner.map(str::to_owned), parent);
        page
    }

    fn read_tree(&mut self, image: &[u8], owner: &str, number: u32, parent: Option<u32>, rows: &mut Vec<RowPlace>) {
        let (start, header) = (self.span(number).start, self.header_offset(number));
        let kind = match image[header] {
            13 => PageKind::TableLeaf,
            5 => PageKind::TableInterior,
            10 => PageKind::IndexLeaf,
            _ => PageKind::IndexInterior,
        };
        let cells = number_at(image, header + 3, 2);
        let array = header + if kind.is_leaf() { 8 } else { 12 };
        let offsets: Vec<_> = (0..cells).map(|index| start + number_at(image, array + 2 * index, 2)).collect();
        let pointers = if kind.is_leaf() { Vec::new() } else { [&offsets[..], &[header + 8]].concat() };
        for index in 0..=cells {
            if let Some(&pointer) = pointers.get(index) {
                self.read_tree(image, owner, number_at(image, pointer, 4) as u32, Some(number), rows);
            }
            if let Some(&cell) = offsets.get(index).filter(|_| kind != PageKind::TableInterior) {
                let cell = if kind.is_leaf() { cell } else { cell + 4 };
                rows.push(self.read_cell(image, owner, number, cell, kind == PageKind::TableLeaf));
            }
        }
        let page = self.claim(number, kind, Some(owner), parent);
        (page.cells, page.child_pointers) = (cells, pointers);
    }

    fn read_cell(&mut self, image: &[u8], owner: &str, page: u32, start: usize, has_rowid: bool) -> RowPlace {
        let mut at = start;
        let size = varint(image, &mut at) as usize;
        let rowid = has_rowid.then(|| varint(image, &mut at) as i64);
        let (room, kept) = (self.usable - 4, local_len(size, self.usable, has_rowid));
        let cell = start..at + kept + if kept < size { 4 } else { 0 };
        let mut row = RowPlace { rowid, page, spans: vec![cell], local: at..at + kept, overflow: Vec::new() };
        let (mut left, mut link) = (size - kept, at + kept);
        while left > 0 {
            let next = number_at(image, link, 4) as u32;
            self.claim(next, PageKind::Overflow, Some(owner), Some(*row.overflow.last().unwrap_or(&page)));
            link = self.span(next).start;
            row.spans.push(link..link + 4 + left.min(room));
            row.overflow.push(next);
            left = left.saturating_sub(room);
        }
        row
    }

    fn read_freelist(&mut self, image: &[u8]) {
        let (mut trunk, mut before) = (number_at(image, 32, 4) as u32, None);
        while trunk != 0 {
            let start = self.span(trunk).start;
            self.claim(trunk, PageKind::FreelistTrunk, None, before);
            for index in 0..number_at(image, start + 4, 4) {
                self.claim(
                    number_at(image, start + 8 + 4 * index, 4) as u32,
                    PageKind::FreelistLeaf,
                    None,
                    Some(trunk),
                );
            }
            (trunk, before) = (number_at(image, start, 4) as u32, Some(trunk));
        }
    }
}

/// How many bytes of a record of this size lie in its cell.
pub(crate) fn local_len(size: usize, usable: usize, has_rowid: bool) -> usize {
    let share = |parts| (usable - 12) * parts / 255 - 23;
    let (least, most) = (share(32), if has_rowid { usable - 35 } else { share(64) });
    if size <= most {
        return size;
    }
    Some(least + (size - least) % (usable - 4)).filter(|&kept| kept <= most).unwrap_or(least)
}

pub(crate) fn roots(connection: &Connection) -> BTreeMap<String, u32> {
    let sql = "SELECT name, rootpage FROM sqlite_schema WHERE rootpage > 0";
    let roots = query(connection, sql, |row| Ok((row.get(0)?, row.get(1)?))).expect("the schema is sound");
    roots.into_iter().chain([(SCHEMA.to_owned(), 1)]).collect()
}

/// Reads the varint at `at`, and moves `at` past it.
pub(crate) fn varint(bytes: &[u8], at: &mut usize) -> u64 {
    let mut number = 0;
    for _ in 0..8 {
        let byte = bytes[*at];
        *at += 1;
        number = number << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return number;
        }
    }
    *at += 1;
    number << 8 | u64::from(bytes[*at - 1])
}
