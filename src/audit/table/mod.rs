//! One table's rows: the pages that can be taken whole, the rows that are held singly, and the keys in doubt.

mod ages;
mod best_version;
mod cells;
mod checked;
mod compare;
mod entries;
mod indexes;
mod listed_leaves;
mod live_leaves;
mod live_rows;
mod open_page;
mod other_tables;
mod quick;
mod ranges;
mod rivals;
mod scan;
mod totals;
mod trust;
mod unit_order;
mod unlisted_rows;
mod versions;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

pub use self::checked::Checked;
pub use self::entries::Taken;
pub use self::ranges::{DoubtfulKeys, Hole, find_holes};
pub use self::unit_order::UnitOrder;

use self::cells::PageRows;
use self::entries::Entries;
use self::indexes::IndexAudit;
use self::open_page::{OpenPage, Trust};
use self::scan::RowScan;
use self::totals::Totals;
use super::Proof;
use crate::finding::{Code, Findings};
use crate::format::PageNo;
use crate::rows::{Reject, RowReader, SingleRow, TextRules};
use crate::schema::ObjectId;
use crate::survey::{Key, Survey, Tree, Unit};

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
    /// With every unit of `tree` settled.
    fn new(tree: Tree, scan: RowScan, texts: TextRules, doubts_overflow: bool, warnings: Vec<String>) -> Self {
        Self {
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
            texts,
            findings: Findings::default(),
            warnings,
            largest_record: scan.largest_record,
            expected_rows: None,
            proof: None,
        }
    }

    pub fn id(&self) -> ObjectId {
        self.settled.id
    }

    pub fn rows(&self) -> u64 {
        self.totals.rows + self.singles.len() as u64 + self.entries.rows_taken()
    }

    /// Unlike the report's `partial_rows`, these include the rows in which a text only looks overwritten.
    pub fn rows_with_unknown_values(&self) -> u64 {
        let indexed = self.entries.taken().filter(|(_, taken)| *taken == Taken::Partial).count();
        (indexed + self.singles.values().filter(|row| !row.unknown.is_empty()).count()) as u64
    }

    pub fn reader<'a>(&self, survey: &'a Survey) -> Option<RowReader<'a>> {
        RowReader::new(survey, survey.trees.get(self.id())?, self.texts.clone())
    }

    pub fn has_row(&self, survey: &Survey, key: &Key) -> bool {
        self.singles.contains_key(key)
            || self.entries.taken_as(key).is_some()
            || self.settled.find(&survey.pages, key).is_some()
    }

    /// Whether an index differs from it, and nothing shows that the index is at fault.
    pub(super) fn is_disputed(&self) -> bool {
        self.findings.iter().any(|it| it.code == Code::IndexDisagrees && it.is_loss())
    }

    /// The highest key of a row.
    pub fn last_key(&self, survey: &Survey) -> Option<Key> {
        let settled = self.settled.units.last().and_then(|unit| self.settled.span(&survey.pages, unit));
        let single = self.singles.keys().next_back().max(self.entries.taken().next_back().map(|(key, _)| key));
        settled.map(|(_, last)| last).max(single.cloned())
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
