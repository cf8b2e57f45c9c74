//! The pieces in which a tree's records are held, and how each came to be there.

use crate::btree::Cell;
use crate::format::PageNo;

/// How a page came to be in its tree, the surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    /// Pointers lead to it from the root.
    Attached,
    /// It was cut off with its parent, which points to it.
    Grafted,
    /// It was cut off alone, and fills a gap.
    Adopted,
    /// Several tables could own it; it resembles this one most.
    Guessed,
    /// It fills no gap in a file that mixes moments, or a freelist that is wrong elsewhere lists it.
    Displaced,
    /// It is on the freelist, but the file mixes moments, so the freelist may be the stale one.
    Freed,
}

/// A page of records, or one record of an interior page of an index-like tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    pub page: PageNo,
    cell: u16,
    pub placement: Placement,
}

impl Unit {
    const WHOLE: u16 = u16::MAX;

    pub fn page(page: PageNo, placement: Placement) -> Self {
        Self { page, cell: Self::WHOLE, placement }
    }

    pub fn divider(page: PageNo, cell: usize, placement: Placement) -> Self {
        Self { page, cell: cell as u16, placement }
    }

    /// Its share of its page's cells.
    pub fn among<'a>(&self, cells: &'a [Cell]) -> &'a [Cell] {
        self.cell().map_or(cells, |at| cells.get(at..=at).unwrap_or_default())
    }

    /// The one cell, unless the unit is the whole page.
    #[inline]
    pub fn cell(&self) -> Option<usize> {
        (self.cell != Self::WHOLE).then_some(self.cell.into())
    }
}
