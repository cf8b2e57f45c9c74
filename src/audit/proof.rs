//! Drawing a table's doubts together: into holes, or into a proof that it has none.

use foldhash::HashMap;

use super::table::{Checked, DoubtfulKeys, Hole, UnitOrder, find_holes};
use super::{PageAudit, TableRows, page_notes};
use crate::finding::Code;
use crate::format::PageNo;
use crate::report::Evidence;
use crate::schema::{ObjectId, Role};
use crate::survey::{Bounds, Key, Survey};

/// The evidence that a table's rows are all there, each as it was written. Only this module can make one.
#[derive(Clone, Debug)]
pub struct Proof(Vec<Evidence>);

impl Proof {
    pub fn evidence(&self) -> &[Evidence] {
        &self.0
    }

    /// The proof for a table that was made again, row for row, from the one that this proof is for.
    pub fn for_its_copy(&self) -> Self {
        Self(vec![Evidence::OtherTables])
    }
}

/// A reason to think that the file is not the database's last state.
#[derive(Clone, Copy)]
pub struct Reservation {
    pub reason: Code,
    /// Its pages are not even of one state, so rows may be missing between any two of them.
    pub is_torn: bool,
}

pub fn conclude(
    survey: &Survey,
    pages: &PageAudit,
    checked: Checked,
    reservation: Option<Reservation>,
    first_garbled: Option<PageNo>,
    counters: &HashMap<ObjectId, i64>,
    has_stale_index: bool,
) -> TableRows {
    let Checked { mut table, doubted, mut doubtful, covered, mut absent, index_agrees, order, .. } = checked;
    let (id, mut evidence) = (table.id(), Vec::new());
    let reservation = reservation.filter(|_| survey.schema.table(id).is_some_and(|it| it.role != Role::Statistics));
    if let Some(Reservation { reason, is_torn }) = reservation {
        let low = table.last_key(survey).filter(|_| !is_torn || index_agrees);
        doubtful
            .push(DoubtfulKeys { is_unindexed: true, ..DoubtfulKeys::new(Bounds { low, high: None }, None, reason) });
    }
    table.holes = find_holes(survey, &table.settled, &doubtful, &covered);
    let open_end = table.holes.last().filter(|hole| has_stale_index && hole.before.is_none()).cloned();
    table.narrow_holes();
    let has_lost_its_end = open_end.is_some_and(|end| keep_end_open(&mut table, end));
    // A lost page had rows, so a counter that leaves no room for them is out of date.
    let has_room = |&&counter: &&i64| pages.lost_pages(id).all(|it| it.gap.bounds.low < Some(Key::Rowid(counter)));
    let counter = counters.get(&id).filter(|_| reservation.is_none()).filter(has_room);
    let is_bounded = counter.is_some_and(|&counter| end_at_counter(survey, &mut table, counter));
    table.doubts = doubted.iter().map(|&(unit, doubt)| (unit.page, doubt)).collect();
    table.settle(survey, doubted.into_iter().map(|(unit, _)| unit).collect());
    page_notes::add(survey, &mut table, first_garbled);
    let everything = Hole::everything(Code::IndexDisagrees);
    let is_unnamed = |key: &&Key| Hole::around(&table.holes, key).is_none() && !table.has_row(survey, key);
    absent.extend(table.entries.keys_in(&everything).filter(is_unnamed).cloned());
    absent.sort_unstable();
    table.add_holes(
        absent.into_iter().map(|key| Hole { is_unindexed: true, ..Hole::of_key(key, Code::IndexDisagrees) }),
    );

    let (gaps, index) = (pages.gaps(id), table.indexes.iter().find(|index| index.knows_every_row()));
    evidence.extend(gaps.is_empty().then_some(Evidence::Pointers));
    evidence.extend(gaps.iter().any(|gap| !gap.is_open).then_some(Evidence::PageAccounting));
    evidence.extend(index.map(|_| Evidence::Index));
    evidence.extend((gaps.iter().any(|gap| gap.is_open) && index.is_none()).then_some(Evidence::ConsecutiveRowids));
    evidence.extend(is_bounded.then_some(Evidence::Counter));

    let is_countable = reservation.is_none() && !has_lost_its_end && !survey.leftovers.unnamed.contains_key(&id);
    let all_are_there = table.holes.is_empty() && table.doubts.is_empty() && table.rejects.is_empty();
    let all_are_live = all_are_there && table.singles.values().all(|row| !row.may_be_stale);
    let (listed, present) = (index.map(|index| index.totals.count), all_are_live.then(|| table.rows()));
    table.expected_rows = listed.or(present).filter(|_| is_countable && !table.is_disputed());
    let is_exact = all_are_live && order != UnitOrder::Unknown && table.singles.values().all(|row| row.is_exact());
    table.proof = (is_exact && table.expected_rows == Some(table.rows())).then_some(Proof(evidence));
    table
}

/// Where one index has missed writes, another may lack the newest rows of a lost last leaf. True if `end` has lost rows.
fn keep_end_open(table: &mut TableRows, end: Hole) -> bool {
    let last = table.holes.last_mut().filter(|last| last.after >= end.after);
    last.map(|last| (last.before, last.is_unindexed) = (None, true)).is_some()
}

/// No rowid of an AUTOINCREMENT table is above its counter. True if that ends a hole.
fn end_at_counter(survey: &Survey, table: &mut TableRows, counter: i64) -> bool {
    let highest =
        table.last_key(survey).max(table.entries.keys_in(&Hole::everything(Code::RowsLost)).next_back().cloned());
    // An application can set the counter back, and then it proves nothing.
    let last = table.holes.last_mut().filter(|last| last.before.is_none() && last.after <= Some(Key::Rowid(counter)));
    let Some(last) = last.filter(|_| highest <= Some(Key::Rowid(counter))) else { return false };
    last.before = Key::Rowid(counter).just_above();
    table.holes.retain(|hole| !hole.is_empty());
    true
}

/// The counter of each AUTOINCREMENT table, if `sqlite_sequence` is beyond doubt.
pub fn counters(survey: &Survey, tables: &[Checked]) -> HashMap<ObjectId, i64> {
    let is_sequence = |it: &&Checked| survey.schema.table(it.id()).is_some_and(|table| table.role == Role::Sequence);
    let sequence = tables.iter().find(is_sequence).filter(|it| it.doubtful.is_empty());
    let mut counters = sequence.map(|it| survey.counters(&it.table.settled.units)).unwrap_or_default();
    counters.retain(|table, _| !survey.weighings.past_counter.contains(table));
    counters
}
