//! The plan for one table: its sound pages, its single rows, and the keys that are or may be lost.

mod audit;
mod candidates;
mod dispute;
mod holes;
mod indexes;
mod quick;
mod read;
mod sorting;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

pub use self::holes::Hole;
pub use self::indexes::{Testimony, Witnesses, whole_record};
pub use self::read::{Reading, Rules, records_in, stored_values};

use self::audit::{Audit, Totals};
use self::candidates::Footing;
use self::indexes::IndexAudit;
use super::junk;
use super::pick::{Pick, Reject};
use crate::finding::{Code, Finding, Findings};
use crate::format::Value;
use crate::schema::ObjectId;
use crate::survey::{Gap, Key, Survey, Tree, Unit};

pub struct TablePlan {
    /// The table's tree, with only the units whose rows all come back exactly. They are in order and do not overlap.
    pub settled: Tree,
    /// The rows of those units, and their fingerprints for each index.
    totals: Totals,
    pub picks: BTreeMap<Key, Pick>,
    pub rejects: Vec<Reject>,
    /// Those of the rows on its own sound pages that it cannot take.
    pub rejected_rowids: HashSet<i64>,
    /// Cells that were left out as deleted, outdated or repeated.
    pub stale: u64,
    /// Where rows are or may be missing, in order. Picks that fill them come later.
    pub holes: Vec<Hole>,
    pub indexes: Vec<IndexAudit>,
    /// What the indexes know of the rows that are not settled.
    pub witnesses: Witnesses,
    pub findings: Findings,
    /// Its key has the application's own collation, and pages had to be put in order without it.
    pub order_guessed: bool,
    /// No commit can be missing, so a sound index or tree tells how many rows there were.
    pub is_countable: bool,
    /// The size of the largest record that overflows.
    pub largest_record: usize,
}

impl TablePlan {
    pub fn new(survey: &Survey, tree: &Tree) -> Option<Self> {
        let mut rules = Rules::new(survey, tree)?;
        let (mut tree, order_guessed) = sorting::in_order(survey, tree);
        let (audit, mut indexes) = rayon::join(|| Audit::of(&rules, &tree.units), || IndexAudit::of_table(&rules));
        rules.junk_from = junk::threshold(audit.totals.rows, audit.oddities);

        let mut doubted = sorting::overlapping(survey, &tree);
        let is_vouched = doubted.is_empty()
            && audit.troubled.is_empty()
            && !survey.mixed_ages
            && indexes
                .iter()
                .enumerate()
                .any(|(at, index)| index.knows_every_row() && index.totals == audit.totals.of_index(at));
        if is_vouched {
            tree.gaps.iter_mut().for_each(|gap| gap.lossy = false);
        }
        let footing = |at| (at, Footing::Insecure { seamless: sorting::is_seamless(survey, &tree, at) });
        let insecure: HashMap<_, _> = sorting::insecure(survey, &tree, is_vouched).map(footing).collect();
        doubted.extend(insecure.keys());
        doubted.extend(
            audit
                .odd
                .iter()
                .filter(|(_, oddity)| rules.junk_from.is_some_and(|from| *oddity >= from))
                .map(|&(at, _)| at),
        );
        doubted.extend(&audit.troubled);
        if !tree.is_ordered() && !doubted.is_empty() {
            doubted.extend(0..tree.units.len());
        }

        let mut plan = Self {
            settled: tree,
            totals: audit.totals,
            picks: BTreeMap::new(),
            rejects: Vec::new(),
            rejected_rowids: HashSet::default(),
            stale: 0,
            holes: Vec::new(),
            indexes: Vec::new(),
            witnesses: Witnesses::default(),
            findings: Findings::default(),
            order_guessed,
            is_countable: true,
            largest_record: audit.largest_record,
        };
        let mut gaps: Vec<Gap> = plan.settled.gaps.iter().filter(|gap| gap.lossy).cloned().collect();
        let opened = plan
            .open(&rules, |at, _| doubted.contains(&at).then(|| insecure.get(&at).copied().unwrap_or(Footing::Secure)));
        let mut pages = candidates::read(&rules, &plan.settled, &opened);
        let unsettled = holes::unsettled(survey, &plan.settled, &gaps, &pages);
        plan.witnesses = Witnesses::hear(&rules, &plan.settled, &mut indexes, &unsettled, &plan.totals);
        plan.indexes = indexes;

        let disputed = dispute::settle(&rules, &mut plan, &unsettled, &mut gaps);
        let reopened = plan.open(&rules, |_, unit| disputed.pages.contains(&unit.page).then_some(Footing::Secure));
        pages.extend(candidates::read(&rules, &plan.settled, &reopened));
        gaps.extend(pages.iter().flat_map(|page| page.gaps(survey, &plan.settled)));
        let covered = candidates::choose(&rules, &mut plan, pages, &gaps, &disputed.keys);
        let is_own = |reject: &&Reject| reject.page.is_some_and(|page| rules.tree.suits(&survey.pages, page));
        plan.rejected_rowids = plan.rejects.iter().filter(is_own).filter_map(|reject| reject.rowid).collect();
        plan.holes = holes::find(survey, &plan.settled, &gaps, &covered);
        if rules.table.rowid_alias.is_none() && survey.unnamed.get(&plan.id()).is_some_and(|pieces| !pieces.is_empty())
        {
            plan.number_records(survey);
        }
        if plan.witnesses.overflowed {
            let finding =
                Finding::new(Code::LimitReached, "too many rows are lost for the indexes to be asked about each");
            plan.findings.push(finding.owner(survey.schema.name(plan.id())));
        }
        Some(plan)
    }

    pub fn id(&self) -> ObjectId {
        self.settled.id
    }

    /// The rows on the settled pages.
    pub fn settled_rows(&self) -> u64 {
        self.totals.rows
    }

    /// A fingerprint of the rowids on the settled pages.
    pub fn rowid_sum(&self) -> u64 {
        self.totals.rowids
    }

    pub fn rows(&self) -> u64 {
        self.totals.rows + self.picks.len() as u64
    }

    /// Whether an index contradicts itself or the table.
    pub fn is_disputed(&self) -> bool {
        self.indexes.iter().any(|index| index.is_discredited)
    }

    /// Names as lost a row that was planned and is given up.
    pub fn lose(&mut self, key: Key, reason: Code) {
        if Hole::around(&self.holes, &key).is_none() {
            let hole = Hole::of_key(key, reason);
            self.holes.insert(self.holes.partition_point(|other| other.after < hole.after), hole);
        }
    }

    /// Takes units out of the settled ones, each with its footing.
    fn open(&mut self, rules: &Rules<'_>, choose: impl Fn(usize, &Unit) -> Option<Footing>) -> Vec<(Unit, Footing)> {
        let (mut opened, mut at) = (Vec::new(), 0..);
        self.settled.units.retain(|unit| {
            let choice = at.next().and_then(|at| choose(at, unit));
            opened.extend(choice.map(|footing| (*unit, footing)));
            choice.is_none()
        });
        let units: Vec<_> = opened.iter().map(|&(unit, _)| unit).collect();
        self.totals.subtract(&Audit::of(rules, &units).totals);
        opened
    }

    /// Counts the records of a made-up table that has no rowids of its own.
    fn number_records(&mut self, survey: &Survey) {
        let units = survey.unnamed.get(&self.id()).into_iter().flatten().flat_map(|piece| &piece.units);
        self.totals.rows += units.map(|unit| read::records_in(survey, unit)).sum::<u64>();
    }

    /// Whether an index has an entry for each planned row and no other, given the values of the picks.
    pub fn compare_indexes(&mut self, rules: &Rules<'_>, values: impl Fn(&Key, &Pick) -> Vec<Value<'static>>) {
        let mut totals = self.totals.clone();
        for (key, pick) in self.picks.iter().filter(|_| !rules.views.is_empty()) {
            let values = values(key, pick);
            totals.add(rules, rules.rowid(key), |field| values.get(field).map(Value::borrowed));
        }
        let is_exact = self.is_exact();
        for (at, index) in self.indexes.iter_mut().enumerate() {
            index.in_step =
                index.is_pristine && if index.is_total { index.totals == totals.of_index(at) } else { is_exact };
        }
    }

    /// Whether these are all the source's rows, and each is exact.
    pub fn is_exact(&self) -> bool {
        self.holes.is_empty() && self.rejects.is_empty() && self.picks.values().all(|pick| pick.note.is_none())
    }
}
