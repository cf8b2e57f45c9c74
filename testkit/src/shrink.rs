//! Makes a failing scenario smaller.
//!
//! It edits the SQL rather than the random choices, since one changed choice would alter every later one.

use crate::{Choices, Scenario, Script, Truth, Wreck};

/// A smaller database has other pages, so the damage gets this many further tries at hitting the one that matters.
const OTHER_AIMS: u64 = 3;
/// What lies between two rows of an INSERT.
const BETWEEN_ROWS: &str = "), (";

impl Scenario {
    /// Drops damage, tables, steps, statements and rows for as long as `fails` holds, asking it at most `budget` times.
    ///
    /// The script must have no semicolon inside a statement.
    pub fn shrink(self, budget: usize, fails: impl FnMut(&Truth, &Wreck) -> bool) -> Self {
        let mut search = Search { best: self, budget, fails };
        let edits: [fn(&Self) -> Vec<Self>; 5] = [less_damage, fewer_tables, fewer_steps, fewer_statements, fewer_rows];
        while edits.iter().filter(|edit| search.repeat(**edit)).count() > 0 {}
        search.best
    }
}

struct Search<F> {
    best: Scenario,
    budget: usize,
    fails: F,
}

impl<F: FnMut(&Truth, &Wreck) -> bool> Search<F> {
    /// Tries each candidate of one edit, going on from the same place after one that fails. True if any did.
    fn repeat(&mut self, edit: fn(&Scenario) -> Vec<Scenario>) -> bool {
        let (mut candidates, mut at, mut shrank) = (edit(&self.best), 0, false);
        while let Some(candidate) = candidates.get(at).filter(|_| self.budget > 0) {
            match self.failing(candidate.clone()) {
                Some(smaller) => (candidates, self.best, shrank) = (edit(&smaller), smaller, true),
                None => at += 1,
            }
        }
        shrank
    }

    fn failing(&mut self, mut candidate: Scenario) -> Option<Scenario> {
        let truth = candidate.truth().filter(|truth| truth.contents.data_tables().next().is_some())?;
        for aim in [candidate.aim.clone()].into_iter().chain((0..OTHER_AIMS).map(Choices::seeded)) {
            self.budget = self.budget.checked_sub(1)?;
            candidate.aim = aim;
            if (self.fails)(&truth, &candidate.wreck(&truth)) {
                return Some(candidate);
            }
        }
        None
    }
}

fn less_damage(scenario: &Scenario) -> Vec<Scenario> {
    let without = |at| {
        let mut smaller = scenario.clone();
        smaller.damage.remove(at);
        smaller
    };
    (0..scenario.damage.len()).map(without).collect()
}

fn fewer_tables(scenario: &Scenario) -> Vec<Scenario> {
    let created = statements(&scenario.script).filter(|it| it.starts_with("CREATE")).filter_map(|statement| {
        let rest = statement.split_once(" TABLE ")?.1;
        Some(rest.split_once(" USING ").or(rest.split_once(" ("))?.0)
    });
    created.map(|name| edited(scenario, |_, _, it| if it.contains(name) { String::new() } else { it.into() })).collect()
}

fn fewer_steps(scenario: &Scenario) -> Vec<Scenario> {
    let later = steps(&scenario.script).enumerate().skip(1).filter(|(_, step)| !step.is_empty());
    later.map(|(at, _)| edited(scenario, |step, _, it| if step == at { String::new() } else { it.into() })).collect()
}

/// Runs of statements go first, as a step can have dozens.
fn fewer_statements(scenario: &Scenario) -> Vec<Scenario> {
    let count = statements(&scenario.script).count();
    let runs = [8, 1].into_iter().flat_map(|len| (0..count).step_by(len).rev().map(move |first| first..first + len));
    runs.map(|run| edited(scenario, |_, at, it| if run.contains(&at) { String::new() } else { it.into() })).collect()
}

fn fewer_rows(scenario: &Scenario) -> Vec<Scenario> {
    let halved = |statement: &str| {
        let rows: Vec<_> = statement.split(BETWEEN_ROWS).collect();
        rows[..rows.len() / 2].join(BETWEEN_ROWS) + ");"
    };
    let inserts = statements(&scenario.script).enumerate().filter(|(_, it)| it.contains(BETWEEN_ROWS));
    inserts.map(|(insert, _)| edited(scenario, |_, at, it| if at == insert { halved(it) } else { it.into() })).collect()
}

fn steps(script: &Script) -> impl Iterator<Item = &String> {
    script.past.iter().chain(&script.recent).chain([&script.unfinished])
}

fn statements(script: &Script) -> impl Iterator<Item = &str> {
    steps(script).flat_map(|step| step.split_inclusive(';')).map(str::trim)
}

/// Rewrites each statement, given the numbers of its step and of itself.
fn edited(scenario: &Scenario, edit: impl Fn(usize, usize, &str) -> String) -> Scenario {
    let (mut smaller, mut numbers) = (scenario.clone(), 0..);
    let Script { past, recent, unfinished, .. } = &mut smaller.script;
    for (at, step) in past.iter_mut().chain(recent.iter_mut()).chain([unfinished]).enumerate() {
        *step = step.split_inclusive(';').zip(&mut numbers).map(|(it, number)| edit(at, number, it.trim())).collect();
    }
    past.retain(|step| !step.is_empty());
    recent.retain(|step| !step.is_empty());
    smaller
}
