//! Where leaves that still wait for an owner begin and end.
//!
//! That a leaf fits beside a table's page shows nothing if another leaf breaks at the same rowid. Like tables do that
//! now and then by chance, and at every page if their rows have one size.

use foldhash::HashSet;

use super::{Case, Claim, Evidence};
use crate::format::{PageNo, limits};
use crate::schema::ObjectId;
use crate::survey::{Pages, Survey, Use};

#[derive(Clone, Copy)]
pub enum End {
    First,
    Last,
}

impl End {
    fn of(self, pages: &Pages, leaf: PageNo) -> i64 {
        match self {
            Self::First => pages.summary(leaf).first,
            Self::Last => pages.summary(leaf).last,
        }
    }
}

pub struct PageBreaks<'a> {
    pages: &'a Pages,
    /// The leaves in the order of their first rowids, and of their last.
    sorted: [Vec<Case>; 2],
    decided: HashSet<PageNo>,
}

impl<'a> PageBreaks<'a> {
    pub fn new(pages: &'a Pages, open: &[Case]) -> Self {
        let is_leaf =
            |it: &&Case| pages.summary(it.top).has_rowids() && pages.kind(it.top).is_some_and(|it| it.is_leaf());
        let sorted = |end: End| {
            let mut leaves: Vec<_> = open.iter().filter(is_leaf).cloned().collect();
            leaves.sort_unstable_by_key(|it| (end.of(pages, it.top), it.top));
            leaves
        };
        Self { pages, sorted: [End::First, End::Last].map(sorted), decided: HashSet::default() }
    }

    pub fn remove(&mut self, leaf: PageNo) {
        self.decided.insert(leaf);
    }

    /// Whether another leaf that `tree` could own ends as `leaf` does.
    pub fn is_shared(&self, leaf: PageNo, end: End, tree: ObjectId) -> bool {
        self.claims_at(end, end.of(self.pages, leaf)).any(|(other, claim)| other != leaf && claim.tree == tree)
    }

    /// Whether a leaf that could belong with this one meets it at this end.
    pub fn has_neighbour(&self, leaf: &Case, end: End) -> bool {
        let (rowid, facing) = match end {
            End::First => (end.of(self.pages, leaf.top).checked_sub(1), End::Last),
            End::Last => (end.of(self.pages, leaf.top).checked_add(1), End::First),
        };
        let mut claims = rowid.into_iter().flat_map(|rowid| self.claims_at(facing, rowid));
        claims.any(|(_, claim)| leaf.claims.iter().any(|own| own.tree == claim.tree && is_possible(own)))
    }

    fn claims_at(&self, end: End, rowid: i64) -> impl Iterator<Item = (PageNo, &Claim)> {
        let (sorted, at) = (&self.sorted[end as usize], move |it: &Case| end.of(self.pages, it.top));
        let leaves = sorted[sorted.partition_point(|it| at(it) < rowid)..].iter().take_while(move |it| at(it) == rowid);
        let open = leaves.take(limits::RIVALS).filter(|it| !self.decided.contains(&it.top));
        open.flat_map(|it| it.claims.iter().filter(|claim| is_possible(claim)).map(|claim| (it.top, claim)))
    }
}

fn is_possible(claim: &Claim) -> bool {
    !claim.is_refuted() && !claim.has(Evidence::Copy)
}

/// Whether a leaf's rows differ in size by no more than a longer rowid does. So a leaf with one row counts too.
pub fn has_rows_of_one_size(pages: &Pages, leaf: PageNo) -> bool {
    let sizes = pages.with_btree(leaf, |page| {
        let sizes = || page.cells().filter(|_| page.kind.is_leaf()).map(|cell| cell.end - cell.start);
        sizes().min().zip(sizes().max())
    });
    sizes.is_some_and(|(least, most)| most - least <= 1)
}

/// Whether some page is unreadable that nothing names, so that a table's own leaf need not be among the open ones.
pub fn may_lack_leaves(survey: &Survey) -> bool {
    let (pages, named) = (&survey.pages, survey.trees.named_pages().collect::<HashSet<_>>());
    let is_unread =
        |page| pages.usage(page) == Use::Unowned && pages.summary(page).is_opaque() && !named.contains(&page);
    pages.stated_count.is_none_or(|stated| stated > pages.count()) || pages.all().any(is_unread)
}
