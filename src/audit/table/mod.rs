//! One table's rows: the pages that can be taken whole, the rows that are held singly, and the keys in doubt.

mod ages;
mod best_version;
mod cells;
mod compare;
mod entries;
mod indexes;
mod listed_leaves;
mod live_leaves;
mod open_page;
mod other_tables;
mod quick;
mod ranges;
mod rivals;
mod scan;
mod totals;
mod trust;
mod versions;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

pub use self::entries::Taken;
pub use self::ranges::{DoubtfulKeys, Hole, find_holes};

use self::cells::PageRows;
use self::compare::Disputes;
use self::entries::Entries;
use self::indexes::IndexAudit;
use self::open_page::{OpenPage, Trust};
use self::scan::RowScan;
use self::totals::Totals;
use super::{PageAudit, Proof};
use crate::finding::{Code, Finding, Findings};
use crate::format::PageNo;
use crate::rows::{Reject, RowReader, SingleRow, TextRules};
use crate::schema::ObjectId;
use crate::survey::{Key, KeyRanges, Survey, Tree, Unit};
use crate::words::counted;

pub struct TableRows {
    /// The table's tree, with only the units whose rows all come back as they are. They are in order and do not overlap.
    pub settled: Tree,
    /// Overflow pages may be of another moment than their cells, which nothing on them would show.
    doubts_overflow: bool,
    /// Those of its pages whose rows all get a note, and why.
    pub doubts: HashMap<PageNo, &'static str>,
    /// The rows of the settled units, and their hashes for each index.
    pub totals: Totals,
    pub singles: BTreeMap<Key, SingleRow>,
    pub rejects: Vec<Reject>,
    /// Those of the rows on its own sound pages that it cannot take.
    pub rejected_rowids: HashSet<i64>,
    /// Cells that were left out as deleted, outdated or repeated.
    pub stale: u64,
    /// Where rows are or may be missing, in order.
    pub holes: Vec<Hole>,
    pub indexes: Vec<IndexAudit>,
    /// What the indexes know of the rows that are not settled.
    pub entries: Entries,
    pub texts: TextRules,
    pub findings: Findings,
    pub warnings: Vec<String>,
    /// The size of the largest record that overflows.
    pub largest_record: usize,
    /// How many rows there were, if something proves it.
    pub expected_rows: Option<u64>,
    pub proof: Option<Proof>,
}

impl TableRows {
    pub fn id(&self) -> ObjectId {
        self.settled.id
    }

    pub fn rows(&self) -> u64 {
        self.totals.rows + self.singles.len() as u64 + self.entries.rows_taken()
    }

    pub fn reader<'a>(&self, survey: &'a Survey) -> Option<RowReader<'a>> {
        RowReader::new(survey, survey.trees.get(self.id())?, self.texts.clone())
    }

    pub fn has_row(&self, survey: &Survey, key: &Key) -> bool {
        self.singles.contains_key(key)
            || self.entries.taken_as(key).is_some()
            || self.settled.find(&survey.pages, key).is_some()
    }

    /// The highest key of a row.
    pub fn last_key(&self, survey: &Survey) -> Option<Key> {
        let settled = self.settled.units.last().and_then(|unit| self.settled.span(&survey.pages, unit));
        let single = self.singles.keys().next_back().max(self.entries.taken().next_back().map(|(key, _)| key));
        settled.map(|(_, last)| last).max(single.cloned())
    }

    /// How many rows a sound index lists that the table lacks, although nothing of it is lost around them.
    fn listed_but_absent(&self, survey: &Survey, doubtful: &[DoubtfulKeys]) -> usize {
        let lost = KeyRanges::new(doubtful.iter().map(|keys| keys.bounds.clone()).collect());
        let everything = Hole::everything(Code::IndexDisagrees);
        let listed = self.entries.keys_in(&everything).filter(|_| self.entries.is_exhaustive);
        listed.filter(|key| !lost.contains(key) && !self.has_row(survey, key)).count()
    }

    /// Adds whole pages to the settled ones.
    pub(super) fn settle(&mut self, survey: &Survey, units: Vec<Unit>) {
        if let Some(reader) = self.reader(survey).filter(|_| !units.is_empty()) {
            self.totals.include(&RowScan::of(&reader, &units).totals);
            self.settled.units.extend(units);
            self.settled.sort_units(&survey.pages);
        }
    }

    /// Holds the rows of each doubted page that has one of these keys singly, so that some can be left out.
    pub fn hold_singly(&mut self, reader: &RowReader<'_>, keys: &[Key]) {
        let pages = keys.iter().filter_map(|key| self.settled.find(&reader.survey.pages, key));
        let doubts: HashMap<_, _> = pages.filter_map(|(page, _)| self.doubts.remove_entry(&page)).collect();
        let is_wanted = |unit: &Unit| doubts.contains_key(&unit.page);
        for page in self
            .open(reader, |_, unit| is_wanted(&unit).then_some(OpenPage { unit, trust: Trust::Own, is_plain: true }))
        {
            let doubt = doubts.get(&page.unit.page).copied();
            let rows = PageRows::read(reader, self, page, 0).candidates.into_iter();
            self.singles.extend(rows.map(|it| (it.key, SingleRow { doubt, may_be_stale: true, ..it.row })));
        }
    }

    /// Takes units out of the settled ones.
    fn open(&mut self, reader: &RowReader<'_>, choose: impl Fn(usize, Unit) -> Option<OpenPage>) -> Vec<OpenPage> {
        let (mut opened, mut position) = (Vec::new(), 0..);
        self.settled.units.retain(|&unit| {
            let page = position.next().and_then(|at| choose(at, unit));
            page.map(|page| opened.push(page)).is_none()
        });
        let units: Vec<_> = opened.iter().map(|page| page.unit).collect();
        self.totals.exclude(&RowScan::of(reader, &units).totals);
        opened
    }
}

/// A table that has been read, before its doubts are drawn together.
pub struct Checked {
    pub table: TableRows,
    /// Whole pages that are not yet among the settled ones, as they vouch for no range of keys.
    pub doubted: Vec<(Unit, &'static str)>,
    pub doubtful: Vec<DoubtfulKeys>,
    /// Ranges of keys in which pages that are not settled show that nothing is missing.
    pub covered: Vec<(Key, Key)>,
    /// Rows that a sound index names and that the table lacks, in order.
    pub absent: Vec<Key>,
    /// A whole index lists exactly the rows of its pages.
    pub index_agrees: bool,
    /// The rows on which it and an index differ, unless a changed byte or a stale index explains them.
    pub rows_of_another_moment: usize,
    /// How many of its indexes hold other rows than it does.
    pub contradictions: usize,
    /// One of them differs by more than a changed byte can bring about.
    pub shows_lost_write: bool,
}

impl Checked {
    pub fn new(survey: &Survey, pages: &PageAudit, tree: &Tree) -> Option<Self> {
        let (mut reader, name) = (RowReader::new(survey, tree, TextRules::default())?, survey.schema.name(tree.id));
        let (tree, mut warnings) = trust::in_order(survey, pages, tree);
        let (scan, mut indexes) =
            rayon::join(|| RowScan::of(&reader, &tree.units), || IndexAudit::of_table(&reader, pages));
        reader.texts = scan.texts.rules(scan.totals.rows, pages.shows_damage);
        for (field, count) in scan.texts.rarely_invalid(scan.totals.rows).filter(|_| !pages.shows_damage) {
            let (column, texts) = (&reader.table.columns[reader.table.fields[field]].name, counted(count, "text"));
            warnings.push(format!(
                "Column {column} of table {name} has {texts} that cannot be decoded, unlike its others. The bytes are \
                 kept as they are; if the application did not write them, they are damaged."
            ));
        }

        let overlapping = trust::overlapping(survey, &tree);
        let is_plain = overlapping.is_empty() && scan.troubled.is_empty() && pages.lost_pages(tree.id).next().is_none();
        let agrees =
            |at: &usize| is_plain && indexes[*at].knows_every_row() && indexes[*at].totals == scan.totals.of_index(*at);
        let agreeing: Vec<_> = (0..indexes.len()).filter(agrees).map(|at| &reader.views[at]).collect();
        let index_agrees = !agreeing.is_empty() && !survey.pins.mixes_moments();
        let trust =
            trust::doubtful_pages(survey, pages, &tree, &overlapping, if index_agrees { &agreeing } else { &[] });
        let doubts_overflow = pages.rivals.is_some();
        let mut troubled = scan.needs_care(&reader.texts);
        let spills = |at: &usize| survey.pages.may_spill(tree.units[*at].page);
        troubled.extend((0..tree.units.len()).filter(|_| doubts_overflow).filter(spills));
        // Without an order, single rows have no place among whole pages.
        let is_untroubled = trust.is_empty() && troubled.is_empty();
        let opens_all = !(tree.is_ordered() || is_untroubled);

        let mut table = TableRows {
            settled: tree,
            doubts_overflow,
            doubts: HashMap::default(),
            totals: scan.totals,
            singles: BTreeMap::new(),
            rejects: Vec::new(),
            rejected_rowids: HashSet::default(),
            stale: 0,
            holes: Vec::new(),
            indexes: Vec::new(),
            entries: Entries::default(),
            texts: reader.texts.clone(),
            findings: Findings::default(),
            warnings,
            largest_record: scan.largest_record,
            expected_rows: None,
            proof: None,
        };
        let mut open = table.open(&reader, |at, unit| {
            let is_plain = !opens_all && !troubled.contains(&at);
            let is_wanted = !is_plain || overlapping.contains(&at) || trust.contains_key(&at);
            is_wanted.then(|| OpenPage { unit, trust: trust.get(&at).copied().unwrap_or(Trust::Own), is_plain })
        });
        let gaps = pages.open_gaps(table.id()).filter(|_| !index_agrees);
        let mut doubtful: Vec<_> = gaps.map(DoubtfulKeys::of_gap).collect();
        doubtful.extend(trust::keys_of_replaced_pages(survey, pages, &mut table, &open));
        doubtful.extend(trust::keys_beside_doubtful_root(survey, pages, reader.tree).filter(|_| !index_agrees));
        doubtful.extend(trust::keys_of_unnamed_twin(survey, reader.tree));
        doubtful.extend(trust::keys_behind_removed_leaves(survey, pages, reader.tree));
        doubtful.extend(trust::keys_below_shifted_parents(survey, pages, reader.tree));

        let unsettled = ranges::unsettled(survey, &table.settled, &doubtful, open.iter().map(|page| &page.unit));
        let entries = Entries::collect(&reader, pages, &table, &mut indexes, &unsettled);
        let mut disputes = compare::disputes(&reader, pages, &table, &mut indexes, &unsettled);
        for (unit, key) in rivals::rivalled_rows(survey, pages, &table.settled) {
            disputes.units.extend(unit);
            disputes.rows.entry(key).or_insert(rivals::RIVALLED);
        }
        table.entries = entries.of_credible(survey, &indexes);
        table.indexes = indexes;
        listed_leaves::trust_listed(&reader, &table.entries, overlapping.len(), &mut open);
        table.findings.extend(disputes.findings);
        if table.entries.overflowed {
            let message = "too many rows are lost for the indexes to be asked about each";
            table.findings.push(Finding::new(Code::LimitReached, message).owner(name));
        }
        let is_disputed = |at| disputes.units.contains(&at);
        open.extend(table.open(&reader, |at, unit| {
            is_disputed(at).then_some(OpenPage { unit, trust: Trust::Own, is_plain: false })
        }));

        let chosen = versions::choose(&reader, &table, open, &doubtful, &disputes.rows);
        doubtful.extend(chosen.dropped);
        let is_own = |reject: &&Reject| reject.page.is_some_and(|page| reader.tree.suits(&survey.pages, page));
        table.rejected_rowids = chosen.rejects.iter().filter(is_own).filter_map(|reject| reject.rowid).collect();
        table.rejects = chosen.rejects;
        for (key, row) in chosen.singles {
            // Pages whose keys are out of order can share one, although their spans do not meet.
            if let Some(other) = table.singles.insert(key.clone(), row) {
                table.rejects.push(versions::reject(&reader, &key, &other, "another row has the same key"));
            }
        }
        table.stale = chosen.stale;
        table.findings.merge(chosen.findings);
        table.settle(survey, chosen.whole);
        // A made-up table that has no rowids of its own keeps its records in their pieces.
        let pieces = survey.leftovers.unnamed.get(&table.id()).into_iter().flatten();
        table.totals.rows += pieces.flat_map(|it| &it.units).map(|unit| survey.pages.records_in(unit)).sum::<u64>();

        let Disputes { absent, rows_of_another_moment, differing: contradictions, shows_lost_write, .. } = disputes;
        // One such row can be a changed rowid.
        let unexplained = if chosen.doubted.is_empty() { table.listed_but_absent(survey, &doubtful) } else { 0 };
        let unexplained = unexplained.saturating_sub(1);
        Some(Self {
            table,
            doubted: chosen.doubted,
            doubtful,
            covered: chosen.covered,
            absent,
            index_agrees,
            rows_of_another_moment: rows_of_another_moment + unexplained,
            contradictions,
            shows_lost_write,
        })
    }

    /// Whether an index lists rows that did not come back with the table's others, although no leaf is destroyed.
    pub fn lacks_leaves(&self, survey: &Survey, pages: &PageAudit) -> bool {
        let (table, everything) = (&self.table, Hole::everything(Code::RowsLost));
        let has_only_cut_off_leaves =
            table.rows() > 0 && self.doubted.is_empty() && pages.gaps(self.id()).iter().all(|it| !it.gap.was_leaf);
        has_only_cut_off_leaves && table.entries.keys_in(&everything).any(|key| !table.has_row(survey, key))
    }

    pub fn id(&self) -> ObjectId {
        self.table.id()
    }
}
