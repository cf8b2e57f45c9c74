//! Going through the open pages, and keeping one version of each live row.
//!
//! Only pages whose keys overlap are held in memory together. One whose rows are all judged alike stays a page number.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::best_version::{self, Version};
use super::cells::PageRows;
use super::live_rows::{Group, Judge};
use super::open_page::{OpenPage, Trust};
use super::{DoubtfulKeys, TableRows};
use crate::finding::Findings;
use crate::format::PageNo;
use crate::rows::{Reject, RowReader, SingleRow};
use crate::survey::{Bounds, Key, KeyRanges, Placement, Unit};
use crate::thresholds::OLD_ROWIDS;

const AMONG_RIVALS: &str =
    "its page and another have different rows under the same keys, so its page may not belong here";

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
            // Records that do not fit show a page to be freed, unless their own table's definition may be lost or cut.
            let knows_every_table = survey.catalog.is_whole && !survey.schema.object(self.table.id()).entry.damaged;
            if matches!(read.page.trust, Trust::MayBeFreed { .. }) && !self.mixes_moments && knows_every_table {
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
