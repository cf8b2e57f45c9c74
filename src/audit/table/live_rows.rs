//! Which rows of one open page may be live, and what doubt each has.
//!
//! In a file that mixes moments, a row is noted if an index contradicts it, another page has or lacks its key, or it
//! has overflow pages. So is a row on a page that no pointer leads to, unless that page is newer than the pointers or
//! has only lost its parent, and an index or its parent vouches for it.

use foldhash::{HashMap, HashSet};

use super::TableRows;
use super::best_version::{MAY_BE_ANOTHERS, Version};
use super::cells::{Candidate, PageRows};
use super::compare::DISPUTED;
use super::open_page::{OpenPage, Trust};
use crate::btree::Certainty;
use crate::rows::{RowReader, SingleRow};
use crate::survey::{Fit, Fragment, Key, KeyRanges, Placement};
use crate::thresholds::{DISPUTED_ON_AN_OUTDATED_PAGE, LISTED_ON_A_LIVE_PAGE};

const MAY_BE_FREED: &str = "its page may have been freed, so the row may be deleted or out of date";
const MAY_BE_DELETED: &str = "no cell pointer leads to it, so it may be a deleted row";
const MISPLACED: &str = "the pointers have no place for its page, so the row may be deleted or out of date";
const AMONG_DISPUTED: &str = "most rows of its page may be out of date, and so may this one";
const LACKING: &str = "another page has the rows around it and not this one, so it may have been deleted";
const UNDECIDED: &str = "the journal or WAL has another version of its page, and nothing shows which is right";

pub struct Judge<'a> {
    pub reader: &'a RowReader<'a>,
    pub table: &'a TableRows,
    pub mixes_moments: bool,
    pub disputed: &'a HashMap<Key, &'static str>,
    /// The keys of which the pointers say nothing.
    pub in_gaps: KeyRanges,
    /// The highest key to which the pointers lead.
    pub highest: Option<Key>,
}

/// What pages with overlapping keys have between them.
pub struct Group {
    /// How many of them have each key, and whether one that is not on the freelist does.
    pub keys: HashMap<Key, (usize, bool)>,
    /// The keys for which a sound page answers.
    pub covered: KeyRanges,
    /// In a file that mixes moments, the keys that a page in use lacks between two of its rows.
    pub lacking: HashSet<Key>,
}

impl Group {
    fn is_only_on_free_pages(&self, row: &Candidate) -> bool {
        !self.keys[&row.key].1
    }
}

/// What the rows of a page show about it as a whole.
struct PageSigns {
    page: OpenPage,
    has_damage: bool,
    /// Only an older freelist can call it free.
    is_reused: bool,
    /// It was freed when its rows moved, and the write of their new page was lost.
    fills_a_gap: bool,
    /// Only free pages have some of its rows, and an index lists them or no sound page answers for their keys.
    has_new_rows: bool,
    /// The indexes list enough of its rows for it to be live.
    is_listed: bool,
    has_odd_types: bool,
    /// Its cells without a pointer are what it held before it was split.
    has_old_cells: bool,
}

fn is_confirmed(row: &Candidate) -> bool {
    row.is_listed == Some(true)
}

impl Judge<'_> {
    /// The rows of a page that are not shown to be deleted or outdated, each with its doubt.
    pub fn live_rows(&self, read: PageRows, group: &Group, only_free: &mut Vec<(Key, SingleRow)>) -> Vec<Version> {
        let (signs, rows) = (self.signs(&read, group), read.candidates.len());
        let mut versions: Vec<_> =
            read.candidates.into_iter().filter_map(|row| self.version(row, &signs, group, only_free)).collect();
        let disputed = versions.iter().filter(|it| it.is_disputed).count();
        if self.mixes_moments
            && signs.page.unit.placement != Placement::Attached
            && DISPUTED_ON_AN_OUTDATED_PAGE.is_passed(disputed, rows)
        {
            for row in versions.iter_mut().map(|it| &mut it.candidate.row) {
                (row.doubt, row.may_be_stale) = (row.doubt.or(Some(AMONG_DISPUTED)), true);
            }
        }
        versions
    }

    fn signs(&self, read: &PageRows, group: &Group) -> PageSigns {
        let (pages, rows, OpenPage { unit, trust, .. }) = (&self.reader.survey.pages, &read.candidates, read.page);
        let has_new = |shown: &dyn Fn(&Key) -> bool| {
            rows.iter().any(|it| group.is_only_on_free_pages(it) && (is_confirmed(it) || shown(&it.key)))
        };
        let is_reused = self.reader.views.iter().all(|view| !view.is_total)
            || pages.pager.is_mapped_as_child(unit.page)
            || has_new(&|key| Some(key) > self.highest.as_ref());
        let is_listed_in_gap = |key: &Key| {
            self.in_gaps.contains(key) && !group.covered.contains(key) && self.table.entries.all_list(self.reader, key)
        };
        let stands_alone = rows.iter().all(|it| group.keys[&it.key].0 == 1);
        let listed = rows.iter().filter(|it| is_confirmed(it)).count();
        let is_odd = |it: Fragment| self.table.settled.expected.fit_shape(&it.shape) <= Fit::OddTypes;
        let is_cut_off = unit.placement != Placement::Attached && !read.is_sound && !self.mixes_moments;
        let is_old = |it: &Candidate| it.certainty == Certainty::Tiled && group.covered.contains(&it.key);
        PageSigns {
            page: read.page,
            has_damage: read.has_damage,
            is_reused,
            fills_a_gap: unit.placement == Placement::Freed && !is_reused && has_new(&is_listed_in_gap),
            has_new_rows: has_new(&|key| !group.covered.contains(key)),
            is_listed: match self.mixes_moments {
                true => LISTED_ON_A_LIVE_PAGE.is_reached(listed, rows.len()),
                false => {
                    listed == rows.len() && stands_alone && matches!(trust, Trust::MayBeFreed { seamless: true, .. })
                }
            },
            has_odd_types: self.mixes_moments && !stands_alone && Fragment::at(pages, unit.page).is_some_and(is_odd),
            has_old_cells: is_cut_off && rows.iter().any(is_old),
        }
    }

    fn version(
        &self,
        mut it: Candidate,
        signs: &PageSigns,
        group: &Group,
        only_free: &mut Vec<(Key, SingleRow)>,
    ) -> Option<Version> {
        let (survey, table, OpenPage { unit, trust, .. }) = (self.reader.survey, self.table, signs.page);
        if table.settled.is_ordered() && table.settled.find(&survey.pages, &it.key).is_some() {
            return None;
        }
        if it.certainty != Certainty::Listed && !self.mixes_moments && table.settled.spans(&survey.pages, &it.key) {
            return None;
        }
        if signs.has_old_cells && it.certainty == Certainty::Tiled {
            it.certainty = Certainty::Loose;
        }
        let is_sure = trust == Trust::Own && it.certainty != Certainty::Loose;
        let is_outdated = self.is_outdated(&it, is_sure, signs, group);
        if is_outdated && (!self.mixes_moments || group.is_only_on_free_pages(&it)) {
            only_free.extend(self.mixes_moments.then_some((it.key, it.row)));
            return None;
        }
        let is_deleted =
            table.entries.asked.contains(&it.key) && table.entries.rule_out(&it.key) && trust != Trust::MayBeAnothers;
        if is_deleted && !(trust == Trust::Own && it.certainty == Certainty::Listed) {
            return None;
        }
        let is_unlisted = is_deleted || (self.mixes_moments && !table.entries.all_list(self.reader, &it.key));
        let dispute = (self.disputed.get(&it.key).copied().or(is_unlisted.then_some(DISPUTED)))
            .or((it.is_listed == Some(false)).then_some("an index has other values for it"))
            .or(group.lacking.contains(&it.key).then_some(LACKING));
        let doubt = dispute.or(self.doubt_of_its_place(&it, signs));
        (it.row.doubt, it.row.may_be_stale) = (it.row.doubt.or(doubt), doubt.is_some());
        let (is_disputed, has_odd_types) = (dispute.is_some() || signs.fills_a_gap, signs.has_odd_types);
        Some(Version { candidate: it, unit, is_sure, is_outdated, is_disputed, has_odd_types })
    }

    fn is_outdated(&self, row: &Candidate, is_sure: bool, signs: &PageSigns, group: &Group) -> bool {
        let placement = signs.page.unit.placement;
        if self.mixes_moments {
            let may_be_live = signs.is_reused || signs.fills_a_gap;
            return placement == Placement::Freed
                && (!may_be_live || (!signs.has_new_rows && group.is_only_on_free_pages(row)));
        }
        let is_made_up = || self.reader.survey.leftovers.unnamed.contains_key(&self.table.id());
        let has_a_place = || placement <= Placement::Guessed || is_made_up() || self.in_gaps.contains(&row.key);
        !is_sure && (group.covered.contains(&row.key) || !has_a_place())
    }

    /// What speaks against a row because of its page, or of where it lies there.
    fn doubt_of_its_place(&self, row: &Candidate, signs: &PageSigns) -> Option<&'static str> {
        let is_vouched = is_confirmed(row) && (signs.is_listed || (row.is_covered && !self.mixes_moments));
        let is_shown_live = is_confirmed(row) && !signs.has_damage && !self.mixes_moments;
        match signs.page.trust {
            Trust::MayBeAnothers => Some(MAY_BE_ANOTHERS),
            Trust::MayBeOlder => Some(MISPLACED),
            Trust::Undecided => Some(UNDECIDED),
            Trust::MayBeFreed { .. } if !is_vouched => Some(MAY_BE_FREED),
            _ if row.certainty == Certainty::Loose && !is_shown_live => Some(MAY_BE_DELETED),
            _ => None,
        }
    }
}
