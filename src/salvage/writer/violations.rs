//! Finds the rows that a table cannot keep. This runs only after a check has failed.

use std::collections::BTreeMap;
use std::collections::hash_map::{self, HashMap};
use std::rc::Rc;

use super::Attempt;
use super::tree::collation_name;
use crate::format::{Value, quote_identifier};
use crate::plan::Row;
use crate::salvage::expressions::{bracket, can_evaluate, only_copies, part_sql, rowid_name};
use crate::salvage::sqlite::{Db, Outcome, Statement, Streams, list};
use crate::salvage::verify::ROW_STEPS_PER_BYTE;
use crate::schema::{Collation, Generated, Index, ObjectId, Table};

/// Why each row must go, by its position among the table's planned rows.
pub type Rejections = BTreeMap<u64, Rc<str>>;

/// Adds the rows that break a CHECK or UNIQUE constraint, or on which an expression fails, to `rejections`.
pub fn find(attempt: &Attempt<'_>, id: ObjectId, rejections: &mut Rejections) -> Outcome<()> {
    let schema = attempt.schema();
    let Some(table) = schema.table(id).filter(|_| attempt.catalog.has(id)) else { return Ok(()) };
    let Some(locate) = locator(table) else { return Ok(()) };
    let (db, plain) = (Db::draft(attempt.target)?, Db::draft(attempt.target)?);
    db.stub_collations()?;
    db.budget(ROW_STEPS_PER_BYTE)?;
    plain.budget(ROW_STEPS_PER_BYTE)?;
    let name = schema.name(id);
    let from = format!("FROM main.{} WHERE {locate}", quote_identifier(name));
    let mut tester =
        RowTester { attempt, db: &db, plain: &plain, id, table, from, rejections, reasons: HashMap::new() };
    let indexes = table.indexes.iter().filter(|&&index| attempt.catalog.has(index));
    let indexes: Vec<_> = indexes.filter_map(|&index| Some((schema.name(index), schema.index(index)?))).collect();

    let mut tests = Vec::new();
    for check in table.checks.iter().filter(|_| attempt.catalog.is_intact(id)) {
        tests.push((format!("NOT {}", bracket(check)), format!("it breaks CHECK ({})", check.trim())));
    }
    for column in table.columns.iter().filter(|column| column.generated == Generated::Virtual) {
        let refused = if column.not_null { "null" } else { "" };
        let sql = format!("typeof({}) = '{refused}'", quote_identifier(&column.name));
        tests.push((sql, format!("it has no value for the generated column {}", column.name)));
    }
    tests.retain(|(sql, _)| can_evaluate(&plain, name, sql));
    for (sql, reason) in tests {
        tester.test(&sql, &reason)?;
    }
    // An index's expressions are tried on every row before any row can win a conflict.
    for (name, index) in indexes.iter().filter(|(_, index)| !only_copies(table, index)) {
        if let Some((key, filter)) = tester.key_of(index) {
            let evaluate = key.iter().map(|sql| format!("typeof({sql})")).collect::<Vec<_>>().join(" || ");
            tester.test(&format!("iif({filter}, {evaluate} = '', 0)"), &format!("it cannot be entered in {name}"))?;
        }
    }
    indexes.iter().filter(|(_, index)| index.unique).try_for_each(|(name, index)| tester.conflicts(name, index))
}

/// A condition that finds one row, given its key as parameters.
fn locator(table: &Table) -> Option<String> {
    let Some(key) = &table.key else { return Some(format!("{} = ?1", rowid_name(table)?)) };
    let terms = (1..).zip(key).map(|(at, part)| match part.collation {
        Collation::Custom(_) => None,
        _ => Some(format!("{} = ?{at} COLLATE {}", part_sql(table, part)?, collation_name(&part.collation))),
    });
    Some(terms.collect::<Option<Vec<_>>>()?.join(" AND "))
}

struct RowTester<'a> {
    attempt: &'a Attempt<'a>,
    db: &'a Db,
    /// A connection without stand-ins.
    plain: &'a Db,
    id: ObjectId,
    table: &'a Table,
    /// The end of a query for one row.
    from: String,
    rejections: &'a mut Rejections,
    reasons: HashMap<String, Rc<str>>,
}

impl RowTester<'_> {
    fn key_len(&self) -> usize {
        self.table.key.as_ref().map_or(1, Vec::len)
    }

    /// The SQL of an index's declared key and of its filter, if this build can evaluate them.
    fn key_of(&self, index: &Index) -> Option<(Vec<String>, String)> {
        let key = index
            .parts
            .iter()
            .take(index.key_len)
            .map(|part| part_sql(self.table, part))
            .collect::<Option<Vec<_>>>()?;
        let filter = index.filter.as_deref().map_or("1".to_owned(), bracket);
        let (name, all) = (self.attempt.schema().name(self.id), format!("{}, {filter}", key.join(", ")));
        (only_copies(self.table, index) || can_evaluate(self.plain, name, &all)).then_some((key, filter))
    }

    fn reject(&mut self, position: u64, reason: String) {
        let reason = match self.reasons.entry(reason) {
            hash_map::Entry::Occupied(known) => known.get().clone(),
            hash_map::Entry::Vacant(new) => {
                let shared = Rc::from(new.key().as_str());
                new.insert(shared).clone()
            }
        };
        self.rejections.insert(position, reason);
    }

    /// Runs `statement` for each row that is still in, with its key and then `extra` as parameters.
    /// The row is rejected if the answer is true or an error.
    fn for_each(
        &mut self,
        mut statement: Statement<'_>,
        reason: &str,
        extra: impl Fn(u64, &Row<'_>) -> Vec<i64>,
    ) -> Outcome<()> {
        let (mut next, key_len, mut is_over_budget) = (0, self.key_len(), false);
        self.attempt.contents.each_row(self.id, |row| {
            let position = next;
            next += 1;
            if is_over_budget || self.rejections.contains_key(&position) {
                return Ok(());
            }
            let key =
                row.rowid.map(Value::Integer).into_iter().chain(row.values.iter().map(Value::borrowed)).take(key_len);
            match statement.execute_from(key.chain(extra(position, &row).into_iter().map(Value::Integer))) {
                Ok(None | Some(0)) => {}
                Ok(Some(_)) => self.reject(position, reason.to_owned()),
                // Running out of budget is no fault of this row's.
                Err(failure) if failure.is_over_budget() => is_over_budget = true,
                Err(failure) => self.reject(position, format!("{reason}: {}", failure.survive()?.message)),
            }
            Ok(())
        })
    }

    fn test(&mut self, broken: &str, reason: &str) -> Outcome<()> {
        let statement = self.db.prepare(&format!("SELECT {broken} {}", self.from), self.attempt.encoding())?;
        self.for_each(statement, reason, |_, _| Vec::new())
    }

    /// Of rows with one key, the least doubtful stays, and of equals the last.
    fn conflicts(&mut self, name: &str, index: &Index) -> Outcome<()> {
        let Some((key, filter)) = self.key_of(index) else { return Ok(()) };
        let (db, position) = (self.db, self.key_len() + 1);
        db.run(&format!(
            "CREATE TEMP TABLE salvage_keys(position, doubt, {})",
            list(0..key.len(), |at| format!("c{at}"))
        ))?;
        let insert = format!(
            "INSERT INTO temp.salvage_keys SELECT ?{position}, ?{}, {} {} AND {filter}",
            position + 1,
            key.join(", "),
            self.from
        );
        let reason = format!("another row has the same key in the unique index {name}");
        let doubt = |row: &Row<'_>| row.note.map_or(0, |note| note.kind as i64 + 1);
        self.for_each(db.prepare(&insert, self.attempt.encoding())?, &reason, |position, row| {
            vec![position as i64, doubt(row)]
        })?;

        // Equal bytes are equal under any collation, so BINARY stands in for an unknown one.
        let parts = index.parts.iter().take(key.len()).enumerate();
        let partition = list(parts, |(at, part)| format!("c{at} COLLATE {}", collation_name(&part.collation)));
        let present: String = (0..key.len()).map(|at| format!(" AND c{at} NOT NULL")).collect();
        let query = format!(
            "SELECT position FROM (
                 SELECT position, row_number() OVER (PARTITION BY {partition} ORDER BY doubt, position DESC) AS place
                 FROM temp.salvage_keys WHERE 1{present})
             WHERE place > 1"
        );
        db.each(&query, |row| row.get(0).map(|position: i64| self.reject(position.unsigned_abs(), reason.clone())))?;
        db.run("DROP TABLE temp.salvage_keys")
    }
}
