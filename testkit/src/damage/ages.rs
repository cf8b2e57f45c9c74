//! Pages from the older copy among the current ones.

use super::site::{Site, Splice};
use crate::{Layout, Page};

impl Site<'_> {
    /// Gives up to `count` wanted leaves the bytes that they had as leaves of the same tree in the older copy.
    pub fn revert(&mut self, count: usize, wanted: impl Fn(&Self, &Page) -> bool) -> Option<()> {
        let truth = self.truth;
        let before = Layout::of(&truth.older);
        let changed = |page: &Page| {
            let span = truth.layout.span(page.number);
            before
                .pages
                .get(page.number as usize - 1)
                .is_some_and(|old| (old.kind, &old.owner) == (page.kind, &page.owner))
                && truth.older[span.clone()] != truth.image[span]
        };
        let leaves = self.pages(|page| page.kind.is_leaf() && wanted(self, page) && changed(page));
        let spans = self.choices.several(count, leaves).into_iter().map(|page| truth.layout.span(page.number));
        spans.filter_map(|span| self.put(span.start, &truth.older[span])).last()
    }

    pub fn tear_copy(&mut self) -> Option<()> {
        let (older, size) = (&self.truth.older, self.truth.layout.page_size);
        let pages = older.len() / size;
        let copied = self.choices.within(pages / 4..=pages * 3 / 4);
        self.put(0, &older[..copied * size])
    }

    pub fn tear_tail(&mut self) -> Option<()> {
        let (older, size) = (&self.truth.older, self.truth.layout.page_size);
        let pages = older.len() / size;
        let start = self.choices.within((pages / 4).max(1)..=pages * 3 / 4) * size;
        self.put(start, older.get(start..)?)?;
        if older.len() < self.main.len() && self.choices.one_in(2) {
            self.splices.push(Splice { removed: older.len()..self.main.len(), inserted: Vec::new() });
        }
        Some(())
    }
}
