//! Where in the main file each page lies.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::format::{PageNo, PageSize};

/// Consecutive pages that lie one after the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub first: PageNo,
    pub count: u32,
    pub offset: u64,
}

/// A page put together from both sides of a place where bytes were inserted or removed.
#[derive(Clone, Debug)]
pub struct Patch {
    pub bytes: Vec<u8>,
    pub doubt: Range<usize>,
}

/// One segment for an ordinary file; more where bytes have shifted.
#[derive(Clone, Debug)]
pub struct Grid {
    page_size: PageSize,
    segments: Vec<Segment>,
    patches: BTreeMap<PageNo, Patch>,
    /// Bytes of pages near a shift that may lie on its other side.
    doubts: BTreeMap<PageNo, Range<usize>>,
    /// Pages that may have another number, in order and without overlaps.
    unsure: Vec<Range<PageNo>>,
    /// For each page up to the last that has any, the bytes that are only guesses.
    unknown: Vec<Vec<Range<usize>>>,
}

/// The shortest range that covers both.
#[inline]
pub(super) fn covering(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b,
        (_, true) => a,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

impl Grid {
    /// Pages from the first byte to the last, a partial one included.
    pub fn regular(page_size: PageSize, file_size: u64) -> Self {
        let count = u32::try_from(file_size.div_ceil(page_size.get().into())).unwrap_or(u32::MAX);
        Self::new(page_size, vec![Segment { first: PageNo::FIRST, count, offset: 0 }], BTreeMap::new(), BTreeMap::new())
    }

    /// `segments` ascend by page and do not overlap.
    pub fn new(
        page_size: PageSize,
        segments: Vec<Segment>,
        patches: BTreeMap<PageNo, Patch>,
        doubts: BTreeMap<PageNo, Range<usize>>,
    ) -> Self {
        Self { page_size, segments, patches, doubts, unsure: Vec::new(), unknown: Vec::new() }
    }

    /// The same grid, on which these pages may have other numbers.
    pub fn with_unsure(mut self, pages: impl Iterator<Item = Range<PageNo>>) -> Self {
        self.unsure.extend(pages);
        self.unsure.sort_by_key(|pages| pages.start);
        self.unsure.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        self
    }

    /// The same grid, on which a shift may lie in each of these pages from the given offset on.
    pub fn doubting(&self, pages: Vec<(PageNo, usize)>) -> Self {
        let mut grid = self.clone();
        for (page, from) in pages {
            let doubt = grid.doubts.entry(page).or_default();
            *doubt = covering(doubt.clone(), from..self.page_size.bytes());
        }
        grid
    }

    /// The same grid, from which these pages are missing.
    pub fn without(&self, pages: &BTreeSet<PageNo>) -> Self {
        let mut grid = Self { segments: Vec::new(), ..self.clone() };
        for &(mut rest) in &self.segments {
            for page in pages.range(rest.first..) {
                let count = page.get() - rest.first.get();
                let Some(left) = rest.count.checked_sub(count + 1) else { break };
                grid.segments.push(Segment { count, ..rest });
                let offset = rest.offset + u64::from(count + 1) * u64::from(self.page_size.get());
                rest = Segment { first: PageNo::from_index(page.index() + 1), count: left, offset };
            }
            // Even an empty one keeps the count of pages.
            grid.segments.push(rest);
        }
        grid.patches.retain(|page, _| !pages.contains(page));
        grid
    }

    /// The same regular grid, on which these ranges of the file, which are in order, hold only guesses.
    pub fn with_unknown(mut self, ranges: &[Range<usize>]) -> Self {
        let size = self.page_size.bytes();
        self.unknown.resize(ranges.last().map_or(0, |last| last.end.div_ceil(size)), Vec::new());
        for range in ranges {
            for index in range.start / size..range.end.div_ceil(size) {
                let start = index * size;
                self.unknown[index].push(range.start.saturating_sub(start)..(range.end - start).min(size));
            }
        }
        self
    }

    /// The bytes of a page that are only guesses, in order.
    #[inline]
    pub fn unknown(&self, page: PageNo) -> &[Range<usize>] {
        self.unknown.get(page.index()).map_or(&[], Vec::as_slice)
    }

    pub fn is_numbered_surely(&self, page: PageNo) -> bool {
        self.unsure.get(self.unsure.partition_point(|pages| pages.end <= page)).is_none_or(|pages| pages.start > page)
    }

    /// The bytes of a page that a shift may have changed.
    #[inline]
    pub fn doubt(&self, page: PageNo) -> Range<usize> {
        let of_patch = self.patch(page).map_or(0..0, |patch| patch.doubt.clone());
        covering(of_patch, self.doubts.get(&page).cloned().unwrap_or(0..0))
    }

    pub fn is_regular(&self) -> bool {
        matches!(self.segments[..], [Segment { first: PageNo::FIRST, offset: 0, .. }]) && self.patches.is_empty()
    }

    /// The first page that lies nearer to another's place than to its own, so that it could be taken for that one.
    pub fn first_large_shift(&self) -> Option<PageNo> {
        let size = u64::from(self.page_size.get());
        let is_far = |it: &&Segment| it.offset.abs_diff(it.first.index() as u64 * size) >= size / 2;
        self.segments.iter().find(is_far).map(|it| it.first)
    }

    pub fn page_count(&self) -> u32 {
        let listed = self.segments.last().map_or(0, |last| (last.first.get() - 1).saturating_add(last.count));
        self.patches.keys().next_back().map_or(listed, |page| listed.max(page.get()))
    }

    #[inline]
    pub fn offset(&self, page: PageNo) -> Option<u64> {
        let segment = self.segments.get(self.segments.partition_point(|it| it.first <= page).checked_sub(1)?)?;
        let within = page.get() - segment.first.get();
        (within < segment.count).then(|| segment.offset + u64::from(within) * u64::from(self.page_size.get()))
    }

    #[inline]
    pub fn patch(&self, page: PageNo) -> Option<&Patch> {
        self.patches.get(&page)
    }
}
