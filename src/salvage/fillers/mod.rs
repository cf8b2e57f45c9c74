//! Holds fillers against their tables' CHECKs and index expressions, which only SQLite can evaluate, and finds
//! others where they fail.

mod candidates;

use std::collections::BTreeSet;

use super::calculator::bare_column;
use super::expressions::bracket;
use super::sqlite::{Db, Outcome, Statement, Target, lift_heap_cap, list};
use crate::finding::{Code, Finding};
use crate::format::{Encoding, Value, quote_identifier};
use crate::plan::{FilledRow, Plan, is_unique};
use crate::rows::Filler;
use crate::schema::{KeySource, ObjectId, Schema, Table, conjuncts, mentions};

/// Sets of values that are tried for one condition of one row.
const MOST_TRIES: usize = 4_000;
/// After so many rows for which nothing meets a condition, it is given up.
const MOST_FAILURES: usize = 20;

/// A row for which nothing is found keeps its fillers, and the writer then sets it aside.
pub fn meet_constraints(plan: &mut Plan, target: Target<'_>) -> Outcome<()> {
    let schema = plan.survey.schema.clone();
    for id in plan.tables_with_fillers() {
        let Some(table) = schema.table(id) else { continue };
        let broken_if = conditions(&schema, table);
        if broken_if.is_empty() {
            continue;
        }
        let db = Db::scratch(target)?;
        let mut trial = match Trial::new(&db, &schema, id, table, &broken_if) {
            Ok(trial) => trial,
            Err(failure) => {
                failure.survive()?;
                continue;
            }
        };
        plan.revise_fillers(id, |row| trial.mend(row).is_ok());
        for &field in &trial.overruled {
            let name = format!("{}.{}", schema.name(id), table.columns[table.fields[field]].name);
            let message = format!("--fill {name} breaks a constraint of its table, so another filler took its place.");
            plan.findings.push(Finding::new(Code::InputUnused, message));
        }
    }
    lift_heap_cap();
    Ok(())
}

/// SQL that is true, or fails, for a row that the table cannot take.
fn conditions(schema: &Schema, table: &Table) -> Vec<String> {
    let checks = table.checks.iter().flat_map(|check| conjuncts(check)).map(|sql| format!("NOT {}", bracket(sql)));
    let indexes = table.indexes.iter().filter_map(|&id| schema.index(id));
    let expressions = indexes.flat_map(|index| {
        let parts = index.parts.iter().filter_map(|part| match &part.source {
            KeySource::Expression(sql) => Some(sql),
            _ => None,
        });
        parts.chain(&index.filter)
    });
    checks.chain(expressions.map(|sql| format!("typeof({}) = ''", bracket(sql)))).collect()
}

struct Condition<'a> {
    sql: &'a str,
    test: Statement<'a>,
    /// The fields that it names.
    fields: Vec<usize>,
    /// What met it last, for each field that was open. The next row is likely to need the same.
    last_found: Vec<(usize, Filler)>,
    failures: usize,
}

/// A table of one row, with the columns of a real one and none of its constraints.
struct Trial<'a> {
    db: &'a Db,
    schema: &'a Schema,
    table: &'a Table,
    store: Statement<'a>,
    conditions: Vec<Condition<'a>>,
    /// The fields in which the user's filler had to go.
    overruled: BTreeSet<usize>,
}

impl<'a> Trial<'a> {
    fn new(db: &'a Db, schema: &'a Schema, id: ObjectId, table: &'a Table, broken_if: &'a [String]) -> Outcome<Self> {
        let (name, encoding) = (quote_identifier(schema.name(id)), schema.encoding());
        let columns = list(&table.fields, |&at| bare_column(&table.columns[at]));
        db.run(&format!("CREATE TABLE {name}({columns}); INSERT INTO {name} DEFAULT VALUES"))?;
        let name_of = |column: usize| table.columns[column].name.as_str();
        let assignments = list(table.fields.iter().zip(1..), |(&at, number)| {
            format!("{} = ?{number}", quote_identifier(name_of(at)))
        });
        let store = db.prepare(&format!("UPDATE {name} SET {assignments}"), encoding)?;
        db.budget(0)?;
        let condition = |sql: &'a String| {
            let named: Vec<_> = (0..table.columns.len()).filter(|&at| mentions(sql, name_of(at))).collect();
            let fields = named.iter().map(|at| table.fields.iter().position(|stored| stored == at));
            // One that needs a virtual column, or a function of the application's, cannot be tried.
            let fields = fields.collect::<Option<_>>()?;
            let test = db.prepare(&format!("SELECT iif({sql}, 1, 0) FROM {name}"), Encoding::Utf8).ok()?;
            Some(Condition { sql, test, fields, last_found: Vec::new(), failures: 0 })
        };
        let conditions = broken_if.iter().filter_map(condition).collect();
        Ok(Self { db, schema, table, store, conditions, overruled: BTreeSet::new() })
    }

    fn mend(&mut self, row: &mut FilledRow<'_>) -> Outcome<()> {
        let is_open = |at: &usize| {
            let condition = &self.conditions[*at];
            condition.failures < MOST_FAILURES && condition.fields.iter().any(|field| row.open.contains(field))
        };
        let wanted: Vec<_> = (0..self.conditions.len()).filter(is_open).collect();
        self.db.budget(0)?;
        // Each is mended in such a way that those before it still hold.
        let mut met = Vec::new();
        for at in wanted {
            met.push(at);
            if !self.holds(&[at], row.rowid, &row.values)? && !self.search(at, &met, row)? {
                self.conditions[at].failures += 1;
                met.pop();
            }
        }
        Ok(())
    }

    /// Tries values for the open fields of one condition, until all that are `wanted` hold.
    fn search(&mut self, at: usize, wanted: &[usize], row: &mut FilledRow<'_>) -> Outcome<bool> {
        let (table, encoding) = (self.table, self.schema.encoding());
        let fields: Vec<_> = self.conditions[at].fields.iter().copied().filter(|it| row.open.contains(it)).collect();
        let options = |&field: &usize| {
            let naming = self.conditions.iter().filter(|it| it.fields.contains(&field));
            let peers = self.conditions[at].fields.iter().filter(|peer| **peer != field);
            let hints = candidates::Hints {
                column: &table.columns[table.fields[field]],
                is_unique: is_unique(self.schema, table, table.fields[field]),
                usual: row.fillers.columns.get(&field),
                pattern: row.fillers.patterns.get(&field),
                conditions: naming.map(|it| it.sql).collect(),
                peers: peers.map(|&peer| &row.values[peer]).collect(),
                encoding,
            };
            let last = self.conditions[at].last_found.iter().filter(|(found, _)| *found == field);
            // What it has comes first, so that no more is replaced than must be.
            let present = Filler::Fixed(row.values[field].clone());
            [present].into_iter().chain(last.map(|(_, it)| it.clone())).chain(hints.candidates()).collect()
        };
        let options: Vec<Vec<Filler>> = fields.iter().map(options).collect();
        let combinations = options.iter().fold(1, |product: usize, it| product.saturating_mul(it.len()));
        let mut values = row.values.clone();
        for mut number in 1..combinations.min(MOST_TRIES) {
            let mut tried = Vec::new();
            for (&field, options) in fields.iter().zip(&options) {
                let (choice, affinity) = (number % options.len(), table.columns[table.fields[field]].affinity);
                values[field] = affinity.apply(options[choice].value(row.key, encoding), encoding);
                tried.extend((choice > 0).then(|| (field, options[choice].clone())));
                number /= options.len();
            }
            if self.holds(wanted, row.rowid, &values)? {
                let was_given = |field: &usize| {
                    let given = row.fillers.columns.get(field).filter(|_| row.fillers.given.contains(field));
                    given.is_some_and(|it| it.value(row.key, encoding) == row.values[*field])
                };
                self.overruled.extend(tried.iter().map(|(field, _)| *field).filter(was_given));
                // A row's neighbouring values are no filler for another row.
                tried.retain(|(_, it)| !matches!(it, Filler::Fixed(value) if row.values.contains(value)));
                (self.conditions[at].last_found, row.values) = (tried, values);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn holds(&mut self, wanted: &[usize], rowid: Option<i64>, values: &[Value<'_>]) -> Outcome<bool> {
        let stored = self.table.fields.iter().zip(values).map(|(&column, value)| match rowid {
            Some(rowid) if self.table.rowid_alias == Some(column) => Value::Integer(rowid),
            _ => value.borrowed(),
        });
        self.store.execute_from(stored)?;
        for &at in wanted.iter().rev() {
            match self.conditions[at].test.execute(&[]) {
                Ok(Some(0)) => {}
                Err(failure) if failure.is_over_budget() => return Err(failure),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}
