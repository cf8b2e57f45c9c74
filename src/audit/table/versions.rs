//! Which of the rows on open pages are live.
//!
//! Only pages whose keys overlap are held in memory together. One whose rows are all judged alike stays a page number.
//!
//! In a file that mixes moments, a row is noted if an index contradicts it, another page has or lacks its key, or it
//! has overflow pages. So is a row on a page that no pointer leads to, unless that page is newer than the pointers or
//! has only lost its parent, and an index or its parent vouches for it.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::best_version::{self, MAY_BE_ANOTHERS, Version};
use super::cells::{Candidate, PageRows};
use super::compare::DISPUTED;
use super::open_page::{OpenPage, Trust};
use super::{DoubtfulKeys, TableRows};
use crate::btree::Certainty;
use crate::finding::Findings;
use crate::format::PageNo;
use crate::rows::{Reject, RowReader, SingleRow};
use crate::survey::{Bounds, Fit, Fragment, Key, KeyRanges, Placement, Unit};
use crate::thresholds::{DISPUTED_ON_AN_OUTDATED_PAGE, LISTED_ON_A_LIVE_PAGE, OLD_ROWIDS};

const MAY_BE_FREED: &str = "its page may have been freed, so the row may be deleted or out of date";
const MAY_BE_DELETED: &str = "no cell pointer leads to it, so it may be a deleted row";
const MISPLACED: &str = "the pointers have no place for its page, so the row may be deleted or out of date";
const AMONG_DISPUTED: &str = "most rows of its page may be out of date, and so may this one";
const AMONG_RIVALS: &str =
    "its page and another have different rows under the same keys, so its page may not belong here";
const LACKING: &str = "another page has the rows around it and not this one, so it may have been deleted";
const UNDECIDED: &str = "the journal's transaction changed its page, and nothing shows whether that committed";

#[derive(Default)]
pub struct Chosen {
    /// Pages whose rows are all exact, and pages whose rows all have one doubt.
    pub whole: Vec<Unit>,
    pub doubted: Vec<(Unit, &'static str)>,
    pub singles: Vec<(Key, SingleRow)>,
    pub rejects: Vec<Reject>,
    pub stale: u64,
    pub findings: Findings,
    /// Ranges of keys in which nothing can be missing.
    pub covered: Vec<(Key, Key)>,
    pub dropped: Vec<DoubtfulKeys>,
    /// In a file that mixes moments, the stale rows whose keys only free pages have.
    only_free: Vec<(Key, SingleRow)>,
}

impl Chosen {
    fn merge(mut self, other: Self) -> Self {
        self.whole.extend(other.whole);
        self.doubted.extend(other.doubted);
        self.singles.extend(other.singles);
        self.rejects.extend(other.rejects);
        self.stale += other.stale;
        self.findings.merge(other.findings);
        self.covered.extend(other.covered);
        self.dropped.extend(other.dropped);
        self.only_free.extend(other.only_free);
        self
    }

    /// Two writers give out the same rowids, so a page that one has freed may hold the other's newest rows. It may hold
    /// older ones that the other still had, but only in a file of the length that its header gives.
    fn set_aside_free_rows(&mut self, reader: &RowReader<'_>, last: Option<&Key>) {
        let pages = &reader.survey.pages;
        let has_one_writer = pages.stated_count != Some(pages.count());
        let is_new = |key: &Key| {
            key.rowid()
                .zip(last.and_then(Key::rowid))
                .is_some_and(|(it, last)| it > 0 && OLD_ROWIDS.is_passed(it, last.max(0)))
        };
        for (key, row) in std::mem::take(&mut self.only_free) {
            if !has_one_writer || is_new(&key) {
                self.stale -= 1;
                let reason = "it was deleted, unless a second writer had it or a write of it was lost";
                self.rejects.push(reject(reader, &key, &row, reason));
            }
        }
    }
}

struct Judge<'a> {
    reader: &'a RowReader<'a>,
    table: &'a TableRows,
    mixes_moments: bool,
    disputed: &'a HashMap<Key, &'static str>,
    /// The keys of which the pointers say nothing.
    in_gaps: KeyRanges,
    /// The highest key to which the pointers lead.
    highest: Option<Key>,
}

/// What pages with overlapping keys have between them.
struct Group {
    /// How many of them have each key, and whether one that is not on the freelist does.
    keys: HashMap<Key, (usize, bool)>,
    /// The keys for which a sound page answers.
    covered: KeyRanges,
    /// In a file that mixes moments, the keys that a page in use lacks between two of its rows.
    lacking: HashSet<Key>,
}

pub fn choose(
    reader: &RowReader<'_>,
    table: &TableRows,
    open: Vec<OpenPage>,
    doubtful: &[DoubtfulKeys],
    disputed: &HashMap<Key, &'static str>,
) -> Chosen {
    let (pages, tree) = (&reader.survey.pages, &table.settled);
    let span = |page: &OpenPage| tree.span(pages, &page.unit).filter(|_| tree.is_ordered());
    let mut open: Vec<_> = open.into_iter().enumerate().map(|(position, page)| (span(&page), position, page)).collect();
    open.sort_by(|a, b| a.0.cmp(&b.0));
    let mut groups: Vec<Vec<(usize, OpenPage)>> = Vec::new();
    let is_attached = |unit: &&Unit| unit.placement == Placement::Attached;
    let last_attached = reader.tree.units.iter().rfind(is_attached).and_then(|unit| tree.span(pages, unit));
    let (mut reached, mut last_unfreed) = (None, table.last_key(reader.survey));
    for (span, position, page) in open {
        let (first, last) = span.unzip();
        match groups.last_mut().filter(|_| first.is_some() && first <= reached) {
            Some(group) => group.push((position, page)),
            None => groups.push(vec![(position, page)]),
        }
        last_unfreed = last_unfreed.max(last.clone().filter(|_| page.unit.placement != Placement::Freed));
        reached = reached.max(last);
    }
    // A gap that is closed, because every page is explained, may be closed by just such a page.
    let gaps = reader.tree.gaps.iter().map(|gap| &gap.bounds);
    let in_gaps = KeyRanges::new(doubtful.iter().map(|keys| &keys.bounds).chain(gaps).cloned().collect());
    let highest = last_attached.map(|(_, last)| last).or(last_unfreed.clone());
    let judge = Judge { reader, table, mixes_moments: reader.survey.pins.mixes_moments(), disputed, in_gaps, highest };
    let mut chosen = groups.par_iter().map(|group| judge.group(group)).reduce(Chosen::default, Chosen::merge);
    chosen.set_aside_free_rows(reader, last_unfreed.as_ref());
    chosen
}

pub fn reject(reader: &RowReader<'_>, key: &Key, row: &SingleRow, reason: &str) -> Reject {
    // As stored, without the defaults of columns that were added later.
    let mut values = reader.values_of(row);
    values.truncate(reader.stored_fields(row).unwrap_or(values.len()));
    Reject { page: row.page, rowid: reader.rowid(key), values, reason: reason.into(), seen: true }
}

impl Judge<'_> {
    fn group(&self, open: &[(usize, OpenPage)]) -> Chosen {
        let (survey, mut chosen) = (self.reader.survey, Chosen::default());
        let pages: Vec<_> = open.iter().map(|&(at, page)| PageRows::read(self.reader, self.table, page, at)).collect();
        chosen.covered =
            pages.iter().filter(|read| self.answers_for_its_keys(read)).filter_map(PageRows::span).collect();
        let covered = chosen.covered.iter().cloned().map(|(low, high)| Bounds { low: Some(low), high: Some(high) });
        let lacking = if self.mixes_moments { self.keys_that_a_page_lacks(&pages) } else { HashSet::default() };
        let mut group = Group { keys: HashMap::default(), covered: KeyRanges::new(covered.collect()), lacking };
        for (read, candidate) in pages.iter().flat_map(|read| read.candidates.iter().map(move |it| (read, it))) {
            let (copies, is_unfreed) = group.keys.entry(candidate.key.clone()).or_default();
            (*copies, *is_unfreed) = (*copies + 1, *is_unfreed || read.page.unit.placement != Placement::Freed);
        }

        let mut versions: BTreeMap<Key, Vec<Version>> = BTreeMap::new();
        for mut read in pages {
            let is_own = read.page.trust == Trust::Own;
            let name = survey.schema.name(self.table.id());
            for finding in read.findings.drain(..).filter(|_| is_own) {
                let offset = finding.page.and_then(PageNo::new).and_then(|page| survey.pages.pager.offset(page));
                chosen.findings.push(finding.owner(name).offset(offset));
            }
            if is_own || read.page.unit.placement <= Placement::Adopted {
                chosen.dropped.extend(read.lost_keys(survey, &self.table.settled));
            }
            if matches!(read.page.trust, Trust::MayBeFreed { .. }) && !self.mixes_moments {
                chosen.stale += std::mem::take(&mut read.rejects).len() as u64;
            }
            chosen.rejects.append(&mut read.rejects);
            chosen.stale += read.unreadable + read.candidates.len() as u64;
            for version in self.live_rows(read, &group, &mut chosen.only_free) {
                chosen.stale -= 1;
                versions.entry(version.candidate.key.clone()).or_default().push(version);
            }
        }
        let mut rivalled: HashMap<_, usize> = HashMap::default();
        for versions in versions.into_values() {
            let count = versions.len();
            let (best, rivals) = best_version::choose(survey, versions);
            chosen.stale += (count - rivals.len() - usize::from(best.is_some())) as u64;
            for version in rivals.iter().chain(best.iter().filter(|_| !rivals.is_empty())) {
                *rivalled.entry(version.row.page).or_default() += 1;
            }
            let reason = "another version of this row was judged newer";
            chosen.rejects.extend(rivals.iter().map(|it| reject(self.reader, &it.key, &it.row, reason)));
            chosen.singles.extend(best.map(|it| (it.key, it.row)));
        }
        // At one moment no two live pages of a table share keys. One such row may be a changed rowid.
        let is_rivalled = |page| !self.mixes_moments && rivalled.get(&page).is_some_and(|&rows| rows > 1);
        let cut_off = open.iter().map(|(_, page)| page.unit).filter(|unit| unit.placement != Placement::Attached);
        let doubted: HashSet<_> = cut_off.map(|unit| Some(unit.page)).filter(|&page| is_rivalled(page)).collect();
        for (_, row) in chosen.singles.iter_mut().filter(|(_, row)| doubted.contains(&row.page)) {
            row.doubt = row.doubt.or(Some(AMONG_RIVALS));
        }
        if let [(_, page @ OpenPage { is_plain: true, .. })] = open {
            self.keep_whole(page.unit, &mut chosen);
        }
        chosen
    }

    /// A row that was there at every moment is on each page that spans its key.
    fn keys_that_a_page_lacks(&self, pages: &[PageRows]) -> HashSet<Key> {
        let is_witness = |read: &&PageRows| {
            let OpenPage { unit, trust, .. } = read.page;
            let is_free = self.reader.survey.pages.ownership(unit.page).listed_free;
            read.is_sound && read.dropped.is_empty() && trust != Trust::MayBeAnothers && !is_free
        };
        let witnesses = || pages.iter().filter(is_witness);
        let (mut firsts, mut lasts): (Vec<_>, Vec<_>) = witnesses().filter_map(PageRows::span).unzip();
        let mut held: Vec<_> = witnesses().flat_map(|read| &read.candidates).map(|it| it.key.clone()).collect();
        [&mut firsts, &mut lasts, &mut held].into_iter().for_each(|keys| keys.sort_unstable());
        let is_lacking = |key: &&Key| {
            let spanning = firsts.partition_point(|it| it <= key) - lasts.partition_point(|it| it < key);
            spanning > held.partition_point(|it| it <= key) - held.partition_point(|it| it < key)
        };
        pages.iter().flat_map(|read| &read.candidates).map(|it| &it.key).filter(is_lacking).cloned().collect()
    }

    /// Whether a key between two rows of a page is no row's.
    fn answers_for_its_keys(&self, read: &PageRows) -> bool {
        let is_trusted = match read.page.trust {
            Trust::Own => true,
            Trust::MayBeFreed { .. } => self.mixes_moments && read.page.unit.placement != Placement::Freed,
            Trust::MayBeAnothers | Trust::MayBeOlder | Trust::Undecided => false,
        };
        is_trusted && read.is_sound && read.dropped.is_empty()
    }

    /// The rows of a page that are not shown to be deleted or outdated, each with its doubt.
    fn live_rows(&self, read: PageRows, group: &Group, only_free: &mut Vec<(Key, SingleRow)>) -> Vec<Version> {
        let (survey, table, OpenPage { unit, trust, .. }) = (self.reader.survey, self.table, read.page);
        let (is_freed, is_own) = (unit.placement == Placement::Freed, trust == Trust::Own);
        let is_confirmed = |it: &Candidate| it.is_listed == Some(true);
        let only_on_free_pages = |it: &Candidate| !group.keys[&it.key].1;
        let has_new = |shown: &dyn Fn(&Candidate) -> bool| {
            read.candidates.iter().any(|it| only_on_free_pages(it) && (is_confirmed(it) || shown(it)))
        };
        // A page that only an older freelist calls free shows by its rows that it has been reused.
        let is_reused = self.reader.views.iter().all(|view| !view.is_total)
            || survey.pages.pager.is_mapped_as_child(unit.page)
            || has_new(&|it| Some(&it.key) > self.highest.as_ref());
        // Or it was freed when its rows moved, and the write of their new page was lost.
        let is_in_gap = |key: &Key| self.in_gaps.contains(key) && !group.covered.contains(key);
        let fills_a_gap =
            is_freed && !is_reused && has_new(&|it| is_in_gap(&it.key) && table.entries.all_list(self.reader, &it.key));
        let has_new_rows = has_new(&|it| !group.covered.contains(&it.key));
        let (listed, rows) = (read.candidates.iter().filter(|it| is_confirmed(it)).count(), read.candidates.len());
        let stands_alone = read.candidates.iter().all(|it| group.keys[&it.key].0 == 1);
        let has_odd_types = self.mixes_moments
            && !stands_alone
            && Fragment::at(&survey.pages, unit.page)
                .is_some_and(|it| table.settled.expected.fit_shape(&it.shape) <= Fit::OddTypes);
        let is_made_up = survey.leftovers.unnamed.contains_key(&table.id());

        // A run of cells with keys for which a sound page answers is what this page held before it was split.
        let is_cut_off = unit.placement != Placement::Attached && !read.is_sound && !self.mixes_moments;
        let is_unlisted = |it: &Candidate| is_cut_off && it.certainty == Certainty::Tiled;
        let has_old_cells = read.candidates.iter().any(|it| is_unlisted(it) && group.covered.contains(&it.key));

        let judge = |mut it: Candidate| {
            if has_old_cells && it.certainty == Certainty::Tiled {
                it.certainty = Certainty::Loose;
            }
            let is_sure = is_own && it.certainty != Certainty::Loose;
            let has_a_place = unit.placement <= Placement::Guessed || is_made_up || self.in_gaps.contains(&it.key);
            let is_outdated = match self.mixes_moments {
                true => is_freed && (!(is_reused || fills_a_gap) || (!has_new_rows && only_on_free_pages(&it))),
                false => !is_sure && (group.covered.contains(&it.key) || !has_a_place),
            };
            let is_settled = table.settled.is_ordered() && table.settled.find(&survey.pages, &it.key).is_some();
            let is_deleted = table.entries.asked.contains(&it.key)
                && table.entries.rule_out(&it.key)
                && trust != Trust::MayBeAnothers;
            let is_dropped = is_outdated && (!self.mixes_moments || only_on_free_pages(&it));
            if is_dropped || is_settled || (is_deleted && !(is_own && it.certainty == Certainty::Listed)) {
                only_free.extend((is_dropped && self.mixes_moments && !is_settled).then_some((it.key, it.row)));
                return None;
            }
            let is_vouched = match self.mixes_moments {
                true => LISTED_ON_A_LIVE_PAGE.is_reached(listed, rows) && is_confirmed(&it),
                false => {
                    let is_seamless = matches!(trust, Trust::MayBeFreed { seamless: true, .. });
                    let fits_exactly = listed == rows && stands_alone && is_seamless;
                    is_confirmed(&it) && (it.is_covered || fits_exactly)
                }
            };
            let is_unlisted = is_deleted || (self.mixes_moments && !table.entries.all_list(self.reader, &it.key));
            let dispute = (self.disputed.get(&it.key).copied().or(is_unlisted.then_some(DISPUTED)))
                .or((it.is_listed == Some(false)).then_some("an index has other values for it"))
                .or(group.lacking.contains(&it.key).then_some(LACKING));
            let doubt = dispute.or(match trust {
                Trust::MayBeAnothers => Some(MAY_BE_ANOTHERS),
                Trust::MayBeOlder => Some(MISPLACED),
                Trust::Undecided => Some(UNDECIDED),
                Trust::MayBeFreed { .. } if !is_vouched => Some(MAY_BE_FREED),
                _ if it.certainty == Certainty::Loose && (read.has_damage || !is_confirmed(&it)) => {
                    Some(MAY_BE_DELETED)
                }
                _ => None,
            });
            (it.row.doubt, it.row.may_be_stale) = (it.row.doubt.or(doubt), doubt.is_some());
            let is_disputed = dispute.is_some() || fills_a_gap;
            Some(Version { candidate: it, unit, is_sure, is_outdated, is_disputed, has_odd_types })
        };
        let mut versions: Vec<_> = read.candidates.into_iter().filter_map(judge).collect();
        let disputed = versions.iter().filter(|it| it.is_disputed).count();
        if self.mixes_moments
            && unit.placement != Placement::Attached
            && DISPUTED_ON_AN_OUTDATED_PAGE.is_passed(disputed, rows)
        {
            for row in versions.iter_mut().map(|it| &mut it.candidate.row) {
                (row.doubt, row.may_be_stale) = (row.doubt.or(Some(AMONG_DISPUTED)), true);
            }
        }
        versions
    }

    /// Holds a page in place of its rows, if they all come back as they are and have the same doubt or none.
    fn keep_whole(&self, unit: Unit, chosen: &mut Chosen) {
        let (survey, doubt) = (self.reader.survey, chosen.singles.first().and_then(|(_, row)| row.doubt));
        let are_alike = chosen.singles.iter().all(|(_, row)| row.doubt == doubt && row.unknown.is_empty());
        if !are_alike || chosen.singles.len() as u64 != survey.pages.records_in(&unit) {
            return;
        }
        match doubt {
            None => chosen.whole.push(unit),
            Some(doubt) if survey.holds_data(self.table.id()) && unit.cell().is_none() => {
                chosen.doubted.push((unit, doubt))
            }
            Some(_) => return,
        }
        chosen.singles = Vec::new();
    }
}
