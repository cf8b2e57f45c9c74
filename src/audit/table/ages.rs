//! Which of a table's pages may be older than the state that the rest of the file is in.

use foldhash::HashSet;

use crate::audit::PageAudit;
use crate::btree::{BtreePage, header_offset};
use crate::format::PageNo;
use crate::pager::Place;
use crate::survey::{KeyRanges, Placement, Survey, Tree, Unit, may_be_of_chunks};

pub struct Ages<'a> {
    survey: &'a Survey,
    audit: &'a PageAudit,
    tree: &'a Tree,
    /// The pages that its gaps name.
    named: HashSet<PageNo>,
    /// Those of them whose keys are out of their pointer's range, where no other page fits that range. Either the page
    /// or the key beside its pointer is wrong, and only an index can say which.
    out_of_bounds: HashSet<PageNo>,
    below_lost_parents: KeyRanges,
    /// Nothing ties a WAL to its file, so in one that it does not fit it may be the older part.
    wal_may_be_older: bool,
    /// Its root has changed places with another, so its pointers vouch for nothing.
    has_moved: bool,
    index_agrees: bool,
}

impl<'a> Ages<'a> {
    pub fn new(survey: &'a Survey, audit: &'a PageAudit, tree: &'a Tree, index_agrees: bool) -> Self {
        let (pages, pins, gaps) = (&survey.pages, &survey.pins, audit.gaps(tree.id));
        let out_of_bounds = audit.open_gaps(tree.id).filter(|it| it.gap.out_of_order && !index_agrees);
        // Below a lost root there is room for any page that was ever freed.
        let lost_parents =
            gaps.iter().filter(|it| !it.gap.was_leaf && (it.gap.parent.is_some() || audit.knows_free_pages));
        let is_anothers_root =
            |top| tree.root.is_some_and(|root| root != top) && survey.trees.iter().any(|other| other.root == Some(top));
        Self {
            survey,
            audit,
            tree,
            index_agrees,
            named: gaps.iter().filter_map(|it| it.gap.target).collect(),
            out_of_bounds: out_of_bounds.filter_map(|it| it.gap.target).collect(),
            below_lost_parents: KeyRanges::new(lost_parents.map(|it| it.gap.bounds.clone()).collect()),
            wal_may_be_older: pins.mixes_moments() && !pages.pager.replay().insists_on_wal && !pins.is_overwritten,
            has_moved: survey.catalog.moved_roots.contains(&tree.id) || tree.top(pages).is_some_and(is_anothers_root),
        }
    }

    pub fn may_be_older(&self, unit: &Unit) -> bool {
        let has_a_place = || self.is_reached(unit) || self.is_newer(unit) || self.has_lost_its_parent(unit);
        (self.audit.shows_two_moments && (self.has_moved || !has_a_place()))
            || self.may_be_of_spare_end(unit)
            || self.audit.freed_since.contains(&unit.page)
            || (self.wal_may_be_older && (self.is_from_wal(unit.page) || self.is_named_only_by_wal(unit)))
            || (self.out_of_bounds.contains(&unit.page) && !self.is_newer(unit))
    }

    /// Whether it may be an old page past the end of a file that grows in chunks.
    fn may_be_of_spare_end(&self, unit: &Unit) -> bool {
        let pages = &self.survey.pages;
        let is_past = |page: PageNo| pages.stated_count.is_some_and(|stated| page.get() > stated);
        is_past(unit.page)
            && !self.index_agrees
            && unit.placement != Placement::Attached
            && self.audit.newer_from.is_none()
            && may_be_of_chunks(pages, pages.count())
    }

    fn is_from_wal(&self, page: PageNo) -> bool {
        matches!(self.survey.pages.pager.place(page), Place::WalFrame(_))
    }

    /// Whether its parent is from the WAL, and that page of the main file does not name it.
    fn is_named_only_by_wal(&self, unit: &Unit) -> bool {
        let pager = &self.survey.pages.pager;
        let parent = self.survey.pages.ownership(unit.page).parent;
        parent.filter(|&parent| self.is_from_wal(parent)).is_some_and(|parent| {
            let image = pager.image(parent, Place::Main);
            let page =
                image.as_ref().and_then(|it| BtreePage::parse(&it.bytes, header_offset(parent), &pager.geometry));
            page.is_none_or(|page| page.children().all(|child| child != unit.page.get()))
        })
    }

    /// Whether a pointer leads to it from a page that is surely in use.
    fn is_reached(&self, unit: &Unit) -> bool {
        unit.placement == Placement::Attached
            && (self.audit.knows_free_pages || self.tree.root == Some(self.survey.pages.top_above(unit.page)))
    }

    /// Whether it was written after the pointers that lack it.
    fn is_newer(&self, unit: &Unit) -> bool {
        let has_doubtful_frames = self.wal_may_be_older && self.survey.pages.pager.replay().wal_frames > 0;
        !has_doubtful_frames && self.audit.newer_from.is_some_and(|start| start <= unit.page)
    }

    fn has_lost_its_parent(&self, unit: &Unit) -> bool {
        let is_free = self.survey.pages.ownership(unit.page).listed_free || unit.placement == Placement::Freed;
        let is_cut_off = !is_free && !self.named.contains(&unit.page) && unit.cell().is_none();
        self.tree.span(&self.survey.pages, unit).filter(|_| is_cut_off).is_some_and(|(first, last)| {
            let gap = self.below_lost_parents.overlapping(&first, &last);
            gap.is_some_and(|gap| gap.contains(&first) && gap.contains(&last))
        })
    }
}
