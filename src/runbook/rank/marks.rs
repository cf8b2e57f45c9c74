//! What shows that one copy has been used for longer than another.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::carve::counter;
use crate::plan::Plan;
use crate::thresholds::FEW_LAST_ROWS;

/// The numbers in a database that rise as it is used.
#[derive(Clone, Default)]
pub struct Marks {
    /// AUTOINCREMENT counters, which only a migration lowers.
    counters: BTreeMap<String, i64>,
    /// The highest rowids, which fall when the last rows are deleted.
    rowids: BTreeMap<String, i64>,
    /// The header's count of commits. It stands still in WAL mode, and a backup may start it afresh.
    commits: Option<u32>,
}

/// Whether each side is ahead in any table that both have.
fn leads(a: &BTreeMap<String, i64>, b: &BTreeMap<String, i64>) -> [bool; 2] {
    let any = |order| a.iter().any(|(table, own)| b.get(table).is_some_and(|theirs| own.cmp(theirs) == order));
    [any(Ordering::Greater), any(Ordering::Less)]
}

impl Marks {
    pub fn of(plan: &Plan) -> Self {
        let pages = &plan.survey.pages;
        let is_known = pages.pager.counts_commits() && pages.header.has_sound_layout();
        let commits = is_known.then(|| pages.header.change_counter());
        let mut marks = Self { commits, ..Self::default() };
        for (id, name) in plan.own_tables() {
            let last = plan.last_rowid(id);
            marks.rowids.extend(last.map(|last| (name.to_owned(), last)));
            let counts = plan.survey.schema.table(id).is_some_and(|table| table.autoincrement);
            let counter = counts.then(|| counter(&plan.survey, name).max(last)).flatten();
            marks.counters.extend(counter.map(|counter| (name.to_owned(), counter)));
        }
        marks
    }

    /// Whether each side has an AUTOINCREMENT counter that is ahead of the other's.
    pub fn counter_leads(&self, other: &Self) -> [bool; 2] {
        leads(&self.counters, &other.counters)
    }

    pub fn is_ahead_of(&self, other: &Self) -> bool {
        let may_be_later = match (self.commits, other.commits) {
            (Some(own), Some(theirs)) => own >= theirs,
            // The other copy may have deleted the last few rows of each table, but hardly many of most.
            (None, Some(_)) => {
                let is_higher = |(table, own): &(&String, &i64)| {
                    other.rowids.get(*table).is_some_and(|it| **own > it.saturating_add(FEW_LAST_ROWS))
                };
                2 * self.rowids.iter().filter(is_higher).count() > self.rowids.len()
            }
            (_, None) => true,
        };
        match self.counter_leads(other) {
            [false, false] => leads(&self.rowids, &other.rowids) == [true, false] && may_be_later,
            by_counters => by_counters == [true, false],
        }
    }
}
