//! Which of a table's pages may be a like table's.

use foldhash::HashSet;

use crate::audit::PageAudit;
use crate::format::PageNo;
use crate::survey::{Bounds, Fit, Fragment, Gap, KeyRanges, Look, Placement, Survey, Tree, Unit};
use crate::thresholds::{MOST_EXAMINED, SAMPLED_RECORDS};

pub struct OtherTables<'a> {
    survey: &'a Survey,
    audit: &'a PageAudit,
    tree: &'a Tree,
    in_gaps: KeyRanges,
    /// Its root's number is in doubt, and its rows suit another table too.
    has_doubtful_root: bool,
    /// The tables that may hold its root by mistake. They then have no gap for their own pages, which end up here.
    misrooted: Vec<&'a Tree>,
    /// The page that its last pointer names, if leaves that nothing names fit that pointer as well.
    rivalled_last_leaf: Option<PageNo>,
    /// Beside a table without definition, the tops of the cut-off pieces of which some keys are on another page too.
    clashing_pieces: HashSet<PageNo>,
    /// How well its leaves fit its definition, if a page may be from before the table had it, or out of place.
    usual_fit: Option<Fit>,
    has_no_leaf: bool,
}

impl<'a> OtherTables<'a> {
    pub fn new(survey: &'a Survey, audit: &'a PageAudit, tree: &'a Tree, overlapping: &HashSet<usize>) -> Self {
        let gaps = audit.gaps(tree.id);
        let is_misrooted = |tree: &Tree| {
            tree.root.is_some_and(|root| audit.removed.doubts_roots || !survey.pages.pager.is_numbered_surely(root))
        };
        let misrooted = tables_beside(survey, tree).filter(|other| !gaps.is_empty() && is_misrooted(other));
        let is_rivalled = |pair: &&[Unit]| {
            (pair[0].placement, pair[1].placement) == (Placement::Adopted, Placement::Attached)
                && survey.pins.questioned.contains(&pair[1].page)
                && survey.pages.is_last_child(&pair[1])
        };
        let clashing =
            overlapping.iter().filter(|_| survey.catalog.lacks_a_table()).filter_map(|&at| tree.units.get(at));
        let clashing_pieces = clashing.map(|unit| survey.pages.top_above(unit.page));
        let fit = |unit: &Unit| Some(Fragment::at(&survey.pages, unit.page)?.fit(&survey.pages, tree));
        let spread = tree.units.iter().step_by(tree.units.len().div_ceil(SAMPLED_RECORDS).max(1));
        let may_have_old_pages = audit.shows_two_moments || audit.has_lost_a_frame;
        let usual_fit = match tree.is_lone_leaf() {
            true => (may_have_old_pages || audit.has_foreign_root).then_some(Fit::Good),
            // The only page that a lost root has left was not its child, unless others are lost too.
            false if tree.units.len() == 1 && tree.units[0].placement != Placement::Attached => Some(Fit::Good),
            false => may_have_old_pages.then(|| spread.filter_map(fit).max()).flatten(),
        };
        Self {
            usual_fit,
            has_no_leaf: tree.units.iter().all(|unit| unit.cell().is_some()),
            clashing_pieces: clashing_pieces.filter(|&top| Some(top) != tree.root).collect(),
            survey,
            audit,
            tree,
            in_gaps: KeyRanges::new(gaps.iter().map(|it| it.gap.bounds.clone()).collect()),
            has_doubtful_root: is_misrooted(tree)
                && tree.units.first().is_some_and(|unit| suits_another(survey, tree, unit)),
            misrooted: misrooted.take(MOST_EXAMINED).collect(),
            rivalled_last_leaf: tree.units.windows(2).find(is_rivalled).map(|pair| pair[1].page),
        }
    }

    pub fn may_own(&self, unit: &Unit) -> bool {
        match unit.placement {
            _ if self.is_contested(unit) || self.is_in_clashing_piece(unit) => true,
            _ if self.has_only_foreign_children(unit) || self.audit.may_be_exchanged.contains_key(&self.tree.id) => {
                true
            }
            _ if self.may_end_as_another(unit) || self.is_unlike_the_others(unit) => true,
            Placement::Attached => {
                self.has_doubtful_root
                    || (self.audit.removed.doubts_roots && suits_another(self.survey, self.tree, unit))
                    || self.may_have_slid_from_another(unit)
                    || self.may_be_anothers_old_leaf(unit)
            }
            Placement::Guessed => true,
            _ if self.survey.pins.is_overwritten => true,
            Placement::Adopted if self.rivalled_last_leaf.is_some() || self.has_lost_its_gap(unit) => true,
            _ => self.misrooted.iter().any(|other| other.suits(&self.survey.pages, unit.page)),
        }
    }

    /// Whether another tree has the same bytes or points to the page, or another page fits its pointer.
    fn is_contested(&self, unit: &Unit) -> bool {
        let pins = &self.survey.pins;
        self.audit.twins.contains_key(&unit.page)
            || self.rivalled_last_leaf == Some(unit.page)
            || self.audit.rivals.as_ref().is_some_and(|it| it.wanted_twice.contains(&unit.page))
            // Two writers can each give a page to another table, and then both point to it.
            || (pins.mixes_moments()
                && pins.questioned.contains(&unit.page)
                && suits_another(self.survey, self.tree, unit))
    }

    fn is_in_clashing_piece(&self, unit: &Unit) -> bool {
        !self.clashing_pieces.is_empty() && self.clashing_pieces.contains(&self.survey.pages.top_above(unit.page))
    }

    /// Whether it is a row on an interior page that leads only to sound pages of other trees, and no leaf has come back.
    fn has_only_foreign_children(&self, unit: &Unit) -> bool {
        let pages = &self.survey.pages;
        let is_foreign = |&child: &PageNo| {
            pages.summary(child).sound_kind().is_some() && pages.ownership(child).owner() != Some(self.tree.id)
        };
        let children = if self.has_no_leaf { pages.children(unit.page) } else { vec![] };
        !children.is_empty() && children.iter().all(is_foreign)
    }

    /// Whether its records fit worse than the table's others. If a pointer leads to them, or they are merely short, they
    /// must also fit another tree better.
    fn is_unlike_the_others(&self, unit: &Unit) -> bool {
        let pages = &self.survey.pages;
        let records = self.usual_fit.filter(|_| unit.cell().is_none()).and_then(|_| Fragment::at(pages, unit.page));
        records.is_some_and(|records| {
            let own = match self.audit.has_foreign_root && self.tree.is_lone_leaf() {
                true => self.tree.expected.fit_shape(&records.shape),
                false => records.fit(pages, self.tree),
            };
            let fits_better = |other: &Tree| other.expected.fit_shape(&records.shape) > own;
            let is_odd_and_cut_off = own == Fit::OddTypes && unit.placement != Placement::Attached;
            Some(own) < self.usual_fit && (is_odd_and_cut_off || self.survey.trees.iter().any(fits_better))
        })
    }

    /// Whether bytes may be gone from a damaged page, and the records that end it suit another table better.
    fn may_end_as_another(&self, unit: &Unit) -> bool {
        let pages = &self.survey.pages;
        let has_its_end = || pages.pager.page(unit.page).is_some_and(|image| image.present == image.bytes.len());
        let is_suspect = self.audit.removed.may_lack_bytes(unit.page)
            && pages.damaged.get(&unit.page).is_some_and(|found| !found.whole)
            && has_its_end();
        is_suspect.then(|| Fragment::at(pages, unit.page)).flatten().is_some_and(|fragment| {
            let fit = |tree: &Tree| tree.expected.fit_shape(&fragment.shape);
            tables_beside(self.survey, self.tree).any(|other| fit(other) > fit(self.tree))
        })
    }

    /// Whether its number is in doubt, and a table that it suits lacks a page with its keys.
    fn may_have_slid_from_another(&self, unit: &Unit) -> bool {
        let pages = &self.survey.pages;
        let lacks_it = |other: &Tree| {
            let span = other.page_span(pages, unit.page).filter(|_| other.is_ordered());
            let has_room = |keys: &Bounds| span.as_ref().is_none_or(|(a, b)| keys.contains(a) && keys.contains(b));
            other.gaps.iter().take(MOST_EXAMINED).any(|gap| has_room(&gap.bounds)) && other.suits(pages, unit.page)
        };
        !pages.pager.is_numbered_surely(unit.page) && tables_beside(self.survey, self.tree).any(lacks_it)
    }

    /// Whether it lies behind removed pages, among them a like table's leaf with some of its keys, in a file that is
    /// short even so. Half a checkpoint looks the same, if that table's old leaves end at the same keys as this one's.
    fn may_be_anothers_old_leaf(&self, unit: &Unit) -> bool {
        let pages = &self.survey.pages;
        let is_behind = pages.pager.grid.first_large_shift().is_some_and(|shift| shift <= unit.page);
        let span = self.tree.span(pages, unit).filter(|_| is_behind && pages.stated_count > Some(pages.count()));
        span.is_some_and(|(first, last)| {
            let is_removed = |page: PageNo| page < unit.page && pages.summary(page).look == Look::Missing;
            let has_its_keys = |gap: &Gap| gap.target.is_some_and(is_removed) && gap.bounds.overlaps(&first, &last);
            let mut others = tables_beside(self.survey, self.tree);
            others.any(|other| other.gaps.iter().take(MOST_EXAMINED).any(has_its_keys) && other.suits(pages, unit.page))
        })
    }

    /// Whether the gap that it was taken for has since been closed by its own page.
    fn has_lost_its_gap(&self, unit: &Unit) -> bool {
        let has_gaps_to_go_by = self.tree.is_ordered() && !self.survey.pins.mixes_moments();
        let span = self.tree.span(&self.survey.pages, unit).filter(|_| has_gaps_to_go_by);
        span.is_some_and(|(first, last)| self.in_gaps.overlapping(&first, &last).is_none())
            && suits_another(self.survey, self.tree, unit)
    }
}

/// The other tables with the same kind of tree.
fn tables_beside<'a>(survey: &'a Survey, tree: &'a Tree) -> impl Iterator<Item = &'a Tree> {
    survey.trees.iter().filter(|it| it.id != tree.id && it.is_table && it.kind() == tree.kind())
}

fn suits_another(survey: &Survey, tree: &Tree, unit: &Unit) -> bool {
    tables_beside(survey, tree).any(|other| other.suits(&survey.pages, unit.page))
}
