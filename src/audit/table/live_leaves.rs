//! Telling live leaves from freed ones when no pointer leads to them and the freelist is not all known.

use std::ops::Range;

use foldhash::HashSet;

use super::open_page::Trust;
use crate::audit::PageAudit;
use crate::format::{ByteSource, PageNo};
use crate::survey::{Pages, Placement, Survey, Tree, Unit};
use crate::wal::JournalState;

pub struct Liveness<'a> {
    survey: &'a Survey,
    tree: &'a Tree,
    overlapping: &'a HashSet<usize>,
    index_agrees: bool,
    /// For each unit, whether it is shown to be live. Empty if every free page is known.
    shown_live: Vec<bool>,
    /// The positions from the first attached unit to the last.
    among_attached: Range<usize>,
    /// All that is left of the file is the journal of a transaction that committed.
    is_before_last_commit: bool,
}

impl<'a> Liveness<'a> {
    pub fn new(
        survey: &'a Survey,
        audit: &PageAudit,
        tree: &'a Tree,
        overlapping: &'a HashSet<usize>,
        index_agrees: bool,
    ) -> Self {
        let (pager, is_attached) = (&survey.pages.pager, |unit: &Unit| unit.placement == Placement::Attached);
        let is_cold = pager.logs.journal.as_ref().is_some_and(|journal| journal.state == JournalState::Cold);
        let [first, last] = [tree.units.iter().position(is_attached), tree.units.iter().rposition(is_attached)];
        Self {
            survey,
            tree,
            overlapping,
            index_agrees,
            shown_live: if audit.knows_free_pages { Vec::new() } else { shown_live(survey, audit, tree, overlapping) },
            among_attached: first.unwrap_or(0)..last.unwrap_or(0),
            is_before_last_commit: is_cold && pager.replay().journal && pager.main().size() == 0,
        }
    }

    /// `None` if the unit at this position is surely live.
    pub fn doubt(&self, at: usize, unit: &Unit) -> Option<Trust> {
        let (pages, tree) = (&self.survey.pages, self.tree);
        let is_of_one_moment = !self.survey.pins.mixes_moments() && !self.is_before_last_commit;
        self.may_be_freed(at, unit).then(|| Trust::MayBeFreed {
            seamless: meets(pages, tree, at) != Some(false) && meets(pages, tree, at + 1) != Some(false),
            continues: is_of_one_moment && continues(pages, tree, self.overlapping, at),
        })
    }

    fn may_be_freed(&self, at: usize, unit: &Unit) -> bool {
        let (pages, mixes_moments) = (&self.survey.pages, self.survey.pins.mixes_moments());
        let has_parent = pages.ownership(unit.page).parent.is_some() || unit.cell().is_some();
        match unit.placement {
            _ if self.is_before_last_commit => true,
            Placement::Attached if may_be_a_free_page_that_slid(self.survey, unit) => true,
            Placement::Attached if mixes_moments => pages.is_last_child(unit),
            Placement::Freed if mixes_moments => true,
            // A piece that lies among attached pages, and not beyond them, may have been freed whole.
            Placement::Displaced if mixes_moments && self.among_attached.contains(&at) => true,
            _ if mixes_moments => !has_parent || pages.is_last_child(unit),
            _ if self.index_agrees => false,
            Placement::Displaced | Placement::Freed if !has_parent => true,
            _ => self.shown_live.get(at) == Some(&false),
        }
    }
}

/// Whether the page in a leaf's place may be the free one that followed it, before that leaf was removed from the file.
pub fn may_be_a_free_page_that_slid(survey: &Survey, unit: &Unit) -> bool {
    let pages = &survey.pages;
    let next = PageNo::from_index(unit.page.index() + 1);
    let may_be_free = || {
        let mut listed = survey.freelist.trunks.iter().flat_map(|found| &found.trunk.leaves);
        listed.any(|&page| page == next) || (!survey.freelist.whole && pages.header.free_pages() > 0)
    };
    !pages.pager.is_numbered_surely(unit.page) && !pages.pager.grid.doubt(unit.page).is_empty() && may_be_free()
}

/// Whether a unit's first key follows the last of the unit before; `None` at either end of the tree.
fn meets(pages: &Pages, tree: &Tree, at: usize) -> Option<bool> {
    let span = |at: usize| tree.span(pages, tree.units.get(at)?);
    Some(span(at.checked_sub(1)?)?.1.abuts(&span(at)?.0))
}

/// Whether a unit meets the one before it, and neither has a rival for its keys or is in the tree by a guess.
fn continues(pages: &Pages, tree: &Tree, overlapping: &HashSet<usize>, at: usize) -> bool {
    let is_clear = |at| !overlapping.contains(&at) && tree.units[at].placement != Placement::Guessed;
    meets(pages, tree, at) == Some(true) && is_clear(at) && is_clear(at - 1)
}

/// For each unit, whether it is live although the freelist is not all known.
///
/// A leaf is freed after rows just before it were deleted, so one that continues the rowids of a live leaf is live. A
/// run of such leaves can hold no more freed ones than the header counts.
fn shown_live(survey: &Survey, audit: &PageAudit, tree: &Tree, overlapping: &HashSet<usize>) -> Vec<bool> {
    let pages = &survey.pages;
    // Both are what freed pages leave: an older version of a leaf, or a pointer to a page that has another use by now.
    let has_old_pages =
        !overlapping.is_empty() || audit.gaps(tree.id).iter().any(|gap| gap.suggests_other_moment(survey));
    let is_unchanged =
        !pages.header.has_sound_settings() && !has_old_pages && !tree.borrowed && shows_no_deletion(survey, tree);
    let doubts_parents = has_old_pages || may_have_freed_parent(pages, tree);
    let leaves = tree.units.iter().filter(|unit| tree.order.is_some() && unit.cell().is_none());
    let tops_of_leaves: HashSet<_> = leaves.map(|unit| pages.top_above(unit.page)).collect();
    let is_sure = |at: usize, unit: &Unit| match unit.placement {
        _ if pages.pager.is_mapped_as_child(unit.page) => true,
        Placement::Attached if tree.root == Some(pages.top_above(unit.page)) => true,
        // An interior page with rows of its own is shown to be live only by its children.
        Placement::Grafted if unit.cell().is_some() && !tops_of_leaves.contains(&pages.top_above(unit.page)) => false,
        Placement::Attached | Placement::Grafted => !doubts_parents,
        // A trunk without leaves looks like a leaf that has lost its first bytes.
        _ if pages.damaged.contains_key(&unit.page) => is_unchanged && meets(pages, tree, at + 1) == Some(true),
        _ => is_unchanged,
    };
    let most_freed = survey.freelist.most_unknown(&pages.header);
    let (mut live, mut run) = (Vec::with_capacity(tree.units.len()), 0);
    for (at, unit) in tree.units.iter().enumerate() {
        let continues = continues(pages, tree, overlapping, at);
        run = if continues { run + 1 } else { 0 };
        live.push(is_sure(at, unit) || (continues && (live[at - 1] || run >= most_freed)));
        // A run from the first rowid on is freed whole or not at all.
        if live[at] && run == at && pages.summary(tree.units[0].page).first == 1 && !live[0] {
            live.fill(true);
        }
    }
    live
}

/// Whether a page that was cut off with its children may have been freed with them, as many deleted rows leave one.
/// The rowids then break off between two pieces of the table.
fn may_have_freed_parent(pages: &Pages, tree: &Tree) -> bool {
    let breaks_off = |(at, pair): (usize, &[Unit])| {
        pages.top_above(pair[0].page) != pages.top_above(pair[1].page) && meets(pages, tree, at + 1) == Some(false)
    };
    // A lost root had two children, so a piece that has every row is the root of a table that was dropped.
    let ends = [tree.units.first(), tree.units.last()].map(|unit| unit.map(|unit| pages.top_above(unit.page)));
    let is_old_root = !tree.borrowed && tree.root.is_some() && ends[0] == ends[1] && ends[0] != tree.root;
    is_old_root || (tree.order.is_none() && tree.units.windows(2).enumerate().any(breaks_off))
}

/// Whether a table with rowids looks as if it had only ever grown.
fn shows_no_deletion(survey: &Survey, tree: &Tree) -> bool {
    let pages = &survey.pages;
    // Emptying a table leaves its leaves as they were, and its rowids may go on from those of the last, half-filled one.
    let has_its_start = tree.units.first().is_some_and(|unit| pages.summary(unit.page).first <= 1);
    let is_untouched = |(at, unit): (usize, &Unit)| {
        let next = tree.units.get(at + 1).map(|next| next.page);
        let next_cell = next.and_then(|next| pages.with_btree(next, |page| page.cell(0).map(|it| it.end - it.start)));
        let untouched = pages.with_btree(unit.page, |page| {
            let gap = &page.bytes[page.pointer_array().end..page.header.content_start];
            let largest = page.cells().map(|it| it.end - it.start).chain(next_cell).max().unwrap_or(0);
            let is_full = next.is_none() || gap.len() < largest + size_of::<u16>();
            let goes_on = meets(pages, tree, at + 1) != Some(false);
            let is_clean = || {
                (is_full || (has_its_start && gap.len() <= page.bytes.len() / 2)) && gap.iter().all(|&byte| byte == 0)
            };
            Some(page.header.first_freeblock == 0 && if goes_on { has_its_start || is_full } else { is_clean() })
        });
        // A leaf that lies before its root took the place of a freed page, or is a dropped table's.
        untouched.unwrap_or(true) && Some(unit.page) > tree.root
    };
    let is_defined = !survey.leftovers.unnamed.contains_key(&tree.id);
    let has_enough_leaves = has_its_start || tree.units.len() > 1;
    is_defined && has_enough_leaves && tree.order.is_none() && tree.units.iter().enumerate().all(is_untouched)
}
