//! Freelist trunk pages.

use crate::format::{Geometry, PageNo, u32_at};

/// A page that lists free pages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trunk {
    pub next: Option<PageNo>,
    pub leaves: Vec<PageNo>,
}

impl Trunk {
    /// Reads a page as a trunk, if it has a trunk's shape: distinct page numbers, none above `last_page`.
    pub fn parse(bytes: &[u8], geometry: &Geometry, last_page: u32) -> Option<Self> {
        let (next, count) = (u32_at(bytes, 0)?, u32_at(bytes, 4)? as usize);
        if next > last_page || next == 1 || count > geometry.usable() / 4 - 2 {
            return None;
        }
        let leaf = |index| u32_at(bytes, 8 + 4 * index).filter(|page| (2..=last_page).contains(page));
        let leaves: Vec<_> = (0..count).map(|index| PageNo::new(leaf(index)?)).collect::<Option<_>>()?;
        let mut sorted = leaves.clone();
        sorted.sort_unstable();
        sorted.windows(2).all(|pair| pair[0] != pair[1]).then_some(Self { next: PageNo::new(next), leaves })
    }

    /// The bytes that being a trunk overwrote. Old cells may lie behind them.
    pub fn used_len(&self) -> usize {
        8 + 4 * self.leaves.len()
    }
}
