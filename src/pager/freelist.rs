//! Freelist trunk pages.

use nom::combinator::verify;
use nom::multi::length_count;
use nom::number::complete::be_u32;
use nom::{IResult, Parser};

use crate::format::{Geometry, PageNo};

/// The link to the next trunk, and the number of leaves.
const HEADER_LEN: usize = 8;
const ENTRY_LEN: usize = 4;
/// SQLite leaves the last entries empty, since versions before 3.6.0 took a fuller trunk for a damaged one.
const UNUSED_ENTRIES: usize = 6;

/// A page that lists free pages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trunk {
    pub next: Option<PageNo>,
    pub leaves: Vec<PageNo>,
}

fn trunk(input: &[u8], most_leaves: usize, last_page: u32) -> IResult<&[u8], Trunk, ()> {
    // Page 1 is never free.
    let can_be_free = move |page: &u32| (2..=last_page).contains(page);
    let next = verify(be_u32, move |next| *next == 0 || can_be_free(next)).map(PageNo::new);
    let count = verify(be_u32, |&count| count as usize <= most_leaves);
    let leaf = verify(be_u32, can_be_free).map_opt(PageNo::new);
    (next, length_count(count, leaf)).map(|(next, leaves)| Trunk { next, leaves }).parse(input)
}

impl Trunk {
    /// Reads a page as a trunk, if it has a trunk's shape: distinct page numbers, none above `last_page`.
    pub fn parse(bytes: &[u8], geometry: &Geometry, last_page: u32) -> Option<Self> {
        let (_, trunk) = trunk(bytes, (geometry.usable() - HEADER_LEN) / ENTRY_LEN, last_page).ok()?;
        let mut sorted = trunk.leaves.clone();
        sorted.sort_unstable();
        sorted.windows(2).all(|pair| pair[0] != pair[1]).then_some(trunk)
    }

    /// Whether SQLite would start another trunk rather than add a leaf to this one.
    pub fn is_full(&self, geometry: &Geometry) -> bool {
        self.used_len() + UNUSED_ENTRIES * ENTRY_LEN >= geometry.usable() / ENTRY_LEN * ENTRY_LEN
    }

    /// Any page that starts with zeros reads as such a trunk.
    pub fn is_blank(&self) -> bool {
        self.next.is_none() && self.leaves.is_empty()
    }

    /// The bytes that being a trunk overwrote. Old cells may lie behind them.
    pub fn used_len(&self) -> usize {
        HEADER_LEN + ENTRY_LEN * self.leaves.len()
    }
}
