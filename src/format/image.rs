//! A page's bytes, and how far they can be believed.

use std::borrow::Cow;
use std::ops::Range;

/// One page's bytes, always a whole page long.
#[derive(Clone, Debug)]
pub struct Image<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// Bytes that may not be what SQLite wrote. Usually empty.
    pub doubt: Range<usize>,
    /// Bytes that are known to be only guesses, in order. Unlike a doubt, they say nothing against their neighbours.
    pub unknown: &'a [Range<usize>],
    /// How many bytes are really there; the rest is padding.
    pub present: usize,
}

impl Image<'_> {
    pub fn is_certain(&self) -> bool {
        self.doubt.is_empty() && self.unknown.is_empty() && self.present == self.bytes.len()
    }

    /// Whether any of these bytes may be wrong, for either reason.
    pub fn doubts(&self, range: &Range<usize>) -> bool {
        self.is_damaged_at(range) || self.unknown_in(range.clone()).next().is_some()
    }

    /// Whether `doubt` reaches into these bytes.
    pub fn is_damaged_at(&self, range: &Range<usize>) -> bool {
        !self.doubt.is_empty() && range.start < self.doubt.end && self.doubt.start < range.end
    }

    /// The parts of `range` that are only guesses, counted from its start.
    pub fn unknown_in(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        parts_within(self.unknown, range)
    }
}

/// The parts of `range` that lie in `spans`, counted from its start. The spans are in order and do not overlap.
pub fn parts_within(spans: &[Range<usize>], range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let Range { start, end } = range;
    let later = spans[spans.partition_point(|span| span.end <= start)..].iter();
    later
        .map(move |span| span.start.max(start) - start..span.end.min(end).saturating_sub(start))
        .take_while(|part| !part.is_empty())
}
