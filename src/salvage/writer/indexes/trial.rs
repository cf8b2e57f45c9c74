//! Holds the surviving entries of an index against what each dialect computes from the rows.

use std::collections::BTreeSet;

use super::definition::IndexSql;
use super::difference::{CaseDifference, Substitutions, is_rounding, is_same_time};
use crate::format::{Encoding, Value};
use crate::salvage::sqlite::{Db, Dialect, Outcome, Streams, list};
use crate::salvage::verify::{IndexException, ROW_STEPS_PER_BYTE};
use crate::salvage::writer::Attempt;
use crate::salvage::writer::tree::Trees;

/// The survivors that stay, with their position as the rowid, and the entries computed for the rows that have none.
/// Both have the columns `c0`, `c1`, ….
pub const KEPT: &str = "temp.salvage_old";
pub const COMPUTED: &str = "temp.salvage_new";

/// The dialect that the survivors bear out best.
pub struct Best {
    /// Its connection, which has the tables [`KEPT`] and [`COMPUTED`].
    pub db: Db,
    pub dialect: Dialect,
    /// Other dialects that fit the survivors as well, yet give other entries.
    pub rivals: Vec<Dialect>,
    /// The fewest entries that the index lacks by any of those. Their filters may want other rows.
    pub fewest_missing: Option<u64>,
    /// Survivors that stay, and those of them that are not quite what the dialect gives.
    pub kept: u64,
    pub inexact: u64,
    /// Survivors whose row is gone or has other values, and those of them whose computed value is what differs.
    pub dropped: u64,
    pub contradicted: u64,
    /// Rows that need an entry, and those of them for which no DEFAULT explains that they have none.
    pub missing: u64,
    pub missing_unexplained: u64,
}

impl Best {
    pub fn exception(&self) -> Option<IndexException> {
        match self.inexact {
            0 => (self.dialect != Dialect::default()).then_some(IndexException::Dialect(self.dialect)),
            _ => Some(IndexException::Kept),
        }
    }
}

/// One dialect's results. Survivors are named by their position.
struct Trial {
    db: Db,
    dialect: Dialect,
    /// They differ as versions and overridden functions do.
    close: BTreeSet<i64>,
    different: BTreeSet<i64>,
    /// How badly the dialect fits.
    misfits: u64,
    /// Rows that it wants an entry for, and that have none.
    missing: u64,
}

/// Tries every dialect that matters on a connection from `open`. If the index `is_whole`, a row without an entry
/// counts against a dialect too.
pub fn best(
    attempt: &Attempt<'_>,
    sql: &IndexSql<'_>,
    open: &dyn Fn(Dialect) -> Outcome<Db>,
    is_whole: bool,
) -> Outcome<Best> {
    let (dialects, mut fingerprints) = (sql.dialects(), BTreeSet::new());
    let mut run = |dialect| {
        let db = open(dialect)?;
        db.stub_collations()?;
        db.budget(ROW_STEPS_PER_BYTE)?;
        let is_new = dialects.len() == 1 || fingerprints.insert(db.fingerprint(&sql.entries())?);
        is_new.then(|| Trial::run(attempt, sql, db, dialect, is_whole)).transpose()
    };
    let mut trials = Vec::new();
    for &dialect in &dialects {
        match run(dialect) {
            Ok(trial) => trials.extend(trial),
            Err(failure) if trials.is_empty() => return Err(failure),
            // A dialect in which a row has no value is not the one that made the index.
            Err(failure) => drop(failure.survive()?),
        }
    }

    // Versions may have taken turns at writing, so an entry is out of date only if no dialect gives it.
    let is_outdated = |position: &&i64| trials.iter().all(|trial| trial.different.contains(position));
    let outdated: Vec<_> = trials[0].different.iter().filter(is_outdated).copied().collect();
    let least = trials.iter().map(|trial| trial.misfits).min().unwrap_or(0);
    trials.retain(|trial| trial.misfits == least);
    // Where the survivors cannot tell, the application has no overrides, and the SQLite that the header names.
    let likeliest = trials[0].dialect.union(Dialect::of_version(attempt.contents.settings().sqlite_version));
    let chosen = trials.remove(trials.iter().position(|trial| trial.dialect == likeliest).unwrap_or(0));
    chosen.finish(sql, &outdated, &trials)
}

/// A condition on `old` and `new`: the entry is that of the row.
fn same_row(sql: &IndexSql<'_>) -> String {
    sql.stored.iter().map(|at| format!("old.c{at} IS new.c{at}")).collect::<Vec<_>>().join(" AND ")
}

impl Trial {
    fn run(attempt: &Attempt<'_>, sql: &IndexSql<'_>, db: Db, dialect: Dialect, is_whole: bool) -> Outcome<Self> {
        let (all, stored) = (list(0..sql.parts.len(), |at| format!("c{at}")), list(&sql.stored, |at| format!("c{at}")));
        db.budget(ROW_STEPS_PER_BYTE)?;
        db.run(&format!("CREATE TABLE {KEPT}({all}); CREATE TABLE {COMPUTED}({all}, wanted, on_default)"))?;
        let trees = Trees::new(&db, &attempt.contents.settings(), None);
        let (mut loader, mut position) = (trees.loader_of(KEPT, sql.parts.len(), true), 0);
        attempt.contents.each_entry(sql.id, |entry| {
            position += 1;
            loader.push(Some(position), entry)
        })?;
        loader.finish()?;
        db.execute(format!("INSERT INTO {COMPUTED} {}", sql.entries()))?;
        db.run(&format!(
            "CREATE INDEX {KEPT}_row ON salvage_old({stored}); CREATE INDEX {COMPUTED}_row ON salvage_new({stored})"
        ))?;

        let mut trial =
            Self { db, dialect, close: BTreeSet::new(), different: BTreeSet::new(), misfits: 0, missing: 0 };
        let pairs = format!("FROM {KEPT} AS old CROSS JOIN {COMPUTED} AS new ON {}", same_row(sql));
        if sql.index.filter.is_some() {
            trial.db.each(&format!("SELECT old.rowid, on_default {pairs} WHERE NOT wanted"), |row| {
                if row.get(1)? { &mut trial.close } else { &mut trial.different }.insert(row.get(0)?);
                Ok(())
            })?;
        }
        sql.computed.iter().try_for_each(|&at| trial.compare(sql, &pairs, at))?;
        trial.missing = trial.db.count(&format!("SELECT count(*) {}", unlisted(sql)))?;
        trial.misfits = trial.close.union(&trial.different).count() as u64 + if is_whole { trial.missing } else { 0 };
        Ok(trial)
    }

    /// Sorts the survivors whose field `at` is not what was computed.
    fn compare(&mut self, sql: &IndexSql<'_>, pairs: &str, at: usize) -> Outcome<()> {
        let seconds = match sql.computes_times() {
            true => format!("abs(julianday(old.c{at}) - julianday(new.c{at})) * 86400"),
            false => "NULL".to_owned(),
        };
        let query = |test: &str| {
            format!(
                "SELECT old.rowid, on_default, old.c{at}, new.c{at}, {seconds} {pairs}
                 WHERE wanted AND old.c{at} {test} new.c{at}"
            )
        };
        let (mut substitutions, mut substituted) = (Substitutions::default(), Vec::new());
        let (changes_case, computes_times) = (sql.changes_case(), sql.computes_times());
        self.db.each_values(&query("IS NOT"), |row| {
            let &[Value::Integer(position), Value::Integer(on_default), ref entry, ref ours, ref seconds] = row else {
                return;
            };
            if on_default != 0 || is_rounding(entry, ours) || computes_times && is_same_time(entry, ours, seconds) {
                self.close.insert(position);
                return;
            }
            match if changes_case { substitutions.add(entry, ours) } else { CaseDifference::Other } {
                CaseDifference::OnlyCase => drop(self.close.insert(position)),
                CaseDifference::Substituted => substituted.push(position),
                CaseDifference::Other => drop(self.different.insert(position)),
            }
        })?;
        if !substituted.is_empty() {
            self.db.each_values(&query("IS"), |row| {
                substitutions.add(&row[2], &row[3]);
            })?;
        }
        if substitutions.are_consistent() { &mut self.close } else { &mut self.different }.extend(substituted);
        Ok(())
    }

    /// Leaves one entry for each row in the two tables together.
    fn finish(self, sql: &IndexSql<'_>, outdated: &[i64], rivals: &[Self]) -> Outcome<Best> {
        let Self { db, dialect, close, different, .. } = self;
        db.budget(ROW_STEPS_PER_BYTE)?;
        let mut delete = db.prepare(&format!("DELETE FROM {KEPT} WHERE rowid = ?"), Encoding::Utf8)?;
        outdated.iter().try_for_each(|&position| delete.execute(&[Value::Integer(position)]).map(drop))?;
        drop(delete);
        let surplus = db.execute(format!(
            "DELETE FROM {KEPT} WHERE rowid NOT IN (
                 SELECT min(old.rowid) FROM {COMPUTED} AS new CROSS JOIN {KEPT} AS old ON {} GROUP BY new.rowid)",
            same_row(sql)
        ))?;
        db.run(&format!("DELETE FROM {COMPUTED} WHERE rowid NOT IN (SELECT new.rowid {})", unlisted(sql)))?;
        let contradicted = outdated.len() as u64;
        Ok(Best {
            dialect,
            rivals: rivals.iter().map(|rival| rival.dialect).collect(),
            fewest_missing: rivals.iter().map(|rival| rival.missing).min(),
            kept: db.count(&format!("SELECT count(*) FROM {KEPT}"))?,
            inexact: close.union(&different).count() as u64 - contradicted,
            dropped: surplus + contradicted,
            contradicted,
            missing: db.count(&format!("SELECT count(*) FROM {COMPUTED}"))?,
            missing_unexplained: db.count(&format!("SELECT count(*) FROM {COMPUTED} WHERE NOT on_default"))?,
            db,
        })
    }
}

/// The end of a query for the rows that want an entry and have none.
fn unlisted(sql: &IndexSql<'_>) -> String {
    format!("FROM {COMPUTED} AS new WHERE wanted AND NOT EXISTS (SELECT 1 FROM {KEPT} AS old WHERE {})", same_row(sql))
}
