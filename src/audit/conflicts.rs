//! Where sound pages contradict each other, and what the next survey must therefore allow for.

use std::collections::BTreeSet;

use super::account::{Account, Gaps};
use super::misfits::Misfits;
use super::{JudgedGap, last_checkpoint, moments, rivalled_leaves, roots};
use crate::finding::{Code, Finding};
use crate::format::PageNo;
use crate::pager::MapEntry;
use crate::survey::{Pins, SCHEMA_TREE, SpareEnd, Survey, Tree};
use crate::thresholds::{GAPS_IN_CONFLICT, MOST_EXAMINED};

pub struct Conflicts {
    /// The gaps at which sound pages contradict each other.
    pub misplaced: usize,
    /// The parent of each gap in a table that leads to some other sound page, while its own is gone.
    parents: Vec<PageNo>,
    open_gaps: usize,
    /// A lost page that only the pointer map gives to a table.
    dropped_child: Option<PageNo>,
    pub unlike_checkpoint: BTreeSet<PageNo>,
}

impl Conflicts {
    pub fn find(survey: &Survey, account: &Account, gaps: &Gaps) -> Self {
        let (parents, open_gaps) = open_conflicts(survey, gaps);
        let mut lost = account.unreadable.iter().copied().rev().take(MOST_EXAMINED);
        Self {
            misplaced: gaps.values().flatten().filter(|gap| gap.is_contradiction(survey)).count(),
            parents,
            open_gaps,
            dropped_child: lost.find(|&page| account.freelist.is_none() && is_mapped_below_a_table(survey, page)),
            unlike_checkpoint: last_checkpoint::unlike_leaves(survey),
        }
    }

    fn first_parent(&self) -> Option<PageNo> {
        self.parents.iter().min().copied()
    }

    /// The first of the parents, if they are too many to be put down to the file's other damage.
    fn unsettled_parent(&self) -> Option<PageNo> {
        self.first_parent().filter(|_| GAPS_IN_CONFLICT.is_reached(self.parents.len(), self.open_gaps))
    }

    /// Whether other pages, or a log, may have other versions of the rows.
    pub fn may_have_rivals(&self, survey: &Survey) -> bool {
        let replay = survey.pages.pager.replay();
        survey.pins.mixes_moments() || self.unsettled_parent().is_some() || replay.doubts_journal || replay.doubts_wal
    }

    /// The clearest sign that the pages are of several moments.
    pub fn finding(&self, survey: &Survey) -> Option<Finding> {
        let signs = [
            (
                survey.pins.of_another_moment,
                Code::MixedAges,
                "this page and the pointers or index entries for its rows were not written at one moment",
            ),
            (
                self.unlike_checkpoint.first().copied(),
                Code::MixedAges,
                "the WAL shows that a checkpoint was to leave other rows on this page; the two files were copied at different moments, or a write was lost",
            ),
            (
                self.unsettled_parent(),
                Code::Unsettled,
                "a pointer here leads to a page that does not fit, and no other page does, so any table may have missed writes",
            ),
            (
                self.dropped_child,
                Code::Unsettled,
                "the pointer map gives this lost page to a table that does not point to it, so writes were lost",
            ),
        ];
        let (page, code, message) = signs.into_iter().find(|(page, ..)| page.is_some())?;
        Some(Finding::new(code, message).page(page).offset(survey.pages.pager.offset(page?)))
    }

    pub fn pins(&self, survey: &Survey, account: &Account, misfits: Misfits) -> Pins {
        if survey.pages.spare_end == Some(SpareEnd::Assumed) && (misfits.any() || self.misplaced > 0) {
            return Pins { doubts_spare_end: true, ..survey.pins.clone() };
        }
        // Half a checkpoint leaves a file short as well, and a cut alone misleads no pointer. Other damage can mislead one.
        let may_be_half_a_checkpoint =
            account.is_cut() && survey.pages.pager.grid.is_regular() && self.parents.len() > 1;
        next_pins(survey, self.first_parent().filter(|_| misfits.if_several().is_some() || may_be_half_a_checkpoint))
    }
}

/// Each kind of conflict can make the later ones appear, so only the first that has news is pinned.
///
/// `conflict` is a page whose pointer has lost its own page to a sound one, in a file with other misfits.
fn next_pins(survey: &Survey, conflict: Option<PageNo>) -> Pins {
    let mut pins = survey.pins.clone();
    pins.questioned.extend(&survey.weighings.contested);
    if !pins.mixes_moments() {
        pins.questioned.extend(rivalled_leaves::below_garbled_pointers(survey));
        pins.questioned.extend(roots::rivalled_free_roots(survey));
    }
    if pins == survey.pins && !pins.mixes_moments() {
        pins.of_another_moment = moments::page_of_another_moment(survey);
    }
    if pins == survey.pins && !pins.mixes_moments() {
        pins.questioned.extend(rivalled_leaves::last_leaves(survey));
    }
    if pins == survey.pins {
        pins = roots::check_against_indexes(survey);
    }
    if pins == survey.pins {
        pins.of_another_moment = pins.of_another_moment.or(conflict);
    }
    pins
}

/// The parent of each gap in a table that leads to some other sound page, and how many gaps are open in all.
/// A pointer that is merely damaged leaves its page behind, and that page closes the gap.
fn open_conflicts(survey: &Survey, gaps: &Gaps) -> (Vec<PageNo>, usize) {
    let of_tables =
        gaps.iter().filter(|(id, _)| **id == SCHEMA_TREE || survey.holds_data(**id)).flat_map(|(_, gaps)| gaps);
    let open: Vec<_> = of_tables.filter(|gap| gap.is_open).collect();
    let is_conflict = |gap: &&&JudgedGap| gap.suggests_other_moment(survey);
    let is_empty = |gap: &&&JudgedGap| gap.pages_returned == 0;
    (open.iter().filter(is_conflict).filter(is_empty).filter_map(|gap| gap.gap.parent).collect(), open.len())
}

/// Whether a page that nothing names is, by the pointer map, a new child in a table that seems whole without it. One
/// that lies among the table's pages is more likely to have been freed.
fn is_mapped_below_a_table(survey: &Survey, page: PageNo) -> bool {
    let Some(MapEntry::Child(parent)) = survey.pages.pager.map_entry(page) else { return false };
    let owner = survey.pages.ownership(parent).owner().filter(|&tree| survey.holds_data(tree));
    let is_past = |tree: &Tree| tree.units.iter().all(|unit| unit.page < page);
    owner.and_then(|tree| survey.trees.get(tree)).is_some_and(|tree| tree.is_whole() && is_past(tree))
}
