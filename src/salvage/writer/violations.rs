//! Finds the rows that a table cannot keep. This runs only after a check has failed.

use std::collections::BTreeMap;
use std::collections::hash_map::{self, HashMap};
use std::rc::Rc;

use super::Attempt;
use crate::format::{Value, quote_identifier};
use crate::plan::Row;
use crate::report::Origin;
use crate::salvage::expressions::{bracket, can_evaluate, only_copies, part_sql, rowid_name};
use crate::salvage::sqlite::{Db, Dialect, Outcome, Statement, Streams, list};
use crate::salvage::verify::{Exceptions, IndexException, ROW_STEPS_PER_BYTE};
use crate::schema::{Collation, Generated, Index, ObjectId, Table};
use crate::words::{counted, listed};

/// Why each row must go, by its position among the table's planned rows.
pub type Rejections = BTreeMap<u64, Rc<str>>;

/// Rowids that a warning names.
const NAMED_ROWS: usize = 5;

/// Adds to `rejections` the rows that break a UNIQUE constraint or on which an expression fails, and the noted rows
/// that break a CHECK.
pub fn find(attempt: &Attempt<'_>, id: ObjectId, exceptions: &Exceptions, rejections: &mut Rejections) -> Outcome<()> {
    let schema = attempt.schema();
    let Some(tester) = RowTester::new(attempt, id, Dialect::default())? else { return Ok(()) };
    let (table, mut rejected) = (tester.table, Rejected { rejections, reasons: HashMap::new() });
    for check in tester.checks() {
        let reason = format!("it breaks CHECK ({})", check.trim());
        tester.test(&format!("NOT {}", bracket(check)), &reason, must_meet_checks, &mut rejected)?;
    }
    for column in table.columns.iter().filter(|column| column.generated == Generated::Virtual) {
        let refused = if column.not_null { "null" } else { "" };
        let sql = format!("typeof({}) = '{refused}'", quote_identifier(&column.name));
        if can_evaluate(&tester.plain, schema.name(id), &sql) {
            let reason = format!("it has no value for the generated column {}", column.name);
            tester.test(&sql, &reason, |_| true, &mut rejected)?;
        }
    }

    let indexes = table.indexes.iter().filter(|&&index| attempt.catalog.has(index));
    let indexes: Vec<_> = indexes.filter_map(|&index| Some((schema.name(index), schema.index(index)?))).collect();
    // An index's expressions are tried on every row before any row can win a conflict.
    for (name, index) in indexes.iter().filter(|(_, index)| !only_copies(table, index)) {
        if let Some((key, filter)) = tester.key_of(index) {
            let evaluate = key.iter().map(|sql| format!("typeof({sql})")).collect::<Vec<_>>().join(" || ");
            let (sql, reason) =
                (format!("iif({filter}, {evaluate} = '', 0)"), format!("it cannot be entered in {name}"));
            tester.test(&sql, &reason, |_| true, &mut rejected)?;
        }
    }
    for &(name, index) in indexes.iter().filter(|(_, index)| index.unique) {
        let exception = exceptions.indexes.get(name).copied();
        let in_dialect = match exception {
            Some(IndexException::Dialect(dialect)) => RowTester::new(attempt, id, dialect)?,
            _ => None,
        };
        // Keys that are equal only as we compute them are no reason to take out a row that came back exactly.
        let spares_exact_rows = exception == Some(IndexException::Kept);
        in_dialect.as_ref().unwrap_or(&tester).conflicts(name, index, spares_exact_rows, &mut rejected)?;
    }
    Ok(())
}

/// Whether nothing shows that a row ever met its table's CHECKs: it is in doubt, or comes from another file's schema.
fn must_meet_checks(row: &Row<'_>) -> bool {
    row.note.is_some() || row.origin == Origin::Other
}

/// A warning for each CHECK that rows without a note break. Those stay: a CHECK holds only at the moment of a write,
/// and may depend on the time or on the application's settings. Empty while a noted row has yet to be taken out.
pub fn checks_broken_by_exact_rows(attempt: &Attempt<'_>, id: ObjectId) -> Outcome<Vec<String>> {
    let (name, mut warnings, mut is_premature) = (attempt.schema().name(id), Vec::new(), false);
    let Some(tester) = RowTester::new(attempt, id, Dialect::default())? else { return Ok(warnings) };
    let taken_out = attempt.corrections.rejections.get(&id);
    for check in tester.checks() {
        let (broken, mut count, mut rowids) = (format!("NOT {}", bracket(check)), 0, Vec::new());
        if tester.from.is_none() {
            let query = format!("SELECT count(*) FROM main.{} WHERE {broken}", quote_identifier(name));
            count = tester.db.count(&query).or_else(|failure| failure.survive().map(|_| 0))?;
        }
        tester.for_each(
            &broken,
            |position, _| taken_out.is_none_or(|it| !it.contains_key(&position)),
            |_, row, _| {
                is_premature |= must_meet_checks(row);
                count += 1;
                rowids.extend(row.rowid.filter(|_| rowids.len() < NAMED_ROWS));
            },
        )?;
        if count > 0 {
            let which = match rowids.len() as u64 {
                0 => String::new(),
                named => format!(" ({}rowid {})", if named < count { "among them " } else { "" }, listed(rowids)),
            };
            warnings.push(format!(
                "CHECK ({}) fails here for {} of {name}{which}. Such a row came back exactly as stored, so it stays: \
                 it may have been valid when it was written, or a changed byte may have damaged it.",
                check.trim(),
                counted(count, "row"),
            ));
        }
    }
    Ok(if is_premature { Vec::new() } else { warnings })
}

/// A condition that finds one row, given its key as parameters.
fn locator(plain: &Db, table: &Table) -> Option<String> {
    let Some(key) = &table.key else { return Some(format!("{} = ?1", rowid_name(table)?)) };
    let terms = (1..).zip(key).map(|(at, part)| match &part.collation {
        Collation::Custom(name) if plain.lacks_collation(name) => None,
        collation => Some(format!("{} = ?{at} COLLATE {}", part_sql(table, part)?, quote_identifier(collation.name()))),
    });
    Some(terms.collect::<Option<Vec<_>>>()?.join(" AND "))
}

/// The rows that must go. Those with the same reason share its text.
struct Rejected<'a> {
    rejections: &'a mut Rejections,
    reasons: HashMap<String, Rc<str>>,
}

impl Rejected<'_> {
    fn add(&mut self, position: u64, reason: String) {
        let reason = match self.reasons.entry(reason) {
            hash_map::Entry::Occupied(known) => known.get().clone(),
            hash_map::Entry::Vacant(new) => {
                let shared = Rc::from(new.key().as_str());
                new.insert(shared).clone()
            }
        };
        self.rejections.entry(position).or_insert(reason);
    }
}

/// Runs SQL on a table's rows one at a time, so that an error names its row.
struct RowTester<'a> {
    attempt: &'a Attempt<'a>,
    db: Db,
    /// A connection without stand-ins.
    plain: Db,
    id: ObjectId,
    table: &'a Table,
    /// The end of a query for one row; `None` if SQL cannot find one here.
    from: Option<String>,
}

impl<'a> RowTester<'a> {
    fn new(attempt: &'a Attempt<'a>, id: ObjectId, dialect: Dialect) -> Outcome<Option<Self>> {
        let (schema, target) = (attempt.schema(), attempt.target.in_dialect(dialect));
        let Some(table) = schema.table(id).filter(|_| attempt.catalog.has(id)) else { return Ok(None) };
        let (db, plain) = (Db::draft(target)?, Db::draft(target)?);
        db.stub_collations()?;
        db.budget(ROW_STEPS_PER_BYTE)?;
        plain.budget(ROW_STEPS_PER_BYTE)?;
        let from =
            locator(&plain, table).map(|it| format!("FROM main.{} WHERE {it}", quote_identifier(schema.name(id))));
        Ok(Some(Self { attempt, db, plain, id, table, from }))
    }

    /// The CHECKs that the output has, and that can be evaluated here.
    fn checks(&self) -> impl Iterator<Item = &'a String> {
        let (name, is_intact) = (self.attempt.schema().name(self.id), self.attempt.catalog.is_intact(self.id));
        self.table.checks.iter().filter(move |check| is_intact && can_evaluate(&self.plain, name, &bracket(check)))
    }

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
        (only_copies(self.table, index) || can_evaluate(&self.plain, name, &all)).then_some((key, filter))
    }

    /// Hands `failed` each `wanted` row for which `broken` is true or an error, with its position and any error.
    fn for_each(
        &self,
        broken: &str,
        wanted: impl Fn(u64, &Row<'_>) -> bool,
        failed: impl FnMut(u64, &Row<'_>, Option<String>),
    ) -> Outcome<()> {
        let Some(from) = &self.from else { return Ok(()) };
        let statement = self.db.prepare(&format!("SELECT iif({broken}, 1, 0) {from}"), self.attempt.encoding())?;
        self.run(statement, |position, row| wanted(position, row).then(Vec::new), failed)
    }

    /// Runs `statement` for each row that has `extra` parameters, which come after those of its key.
    fn run(
        &self,
        mut statement: Statement<'_>,
        extra: impl Fn(u64, &Row<'_>) -> Option<Vec<i64>>,
        mut failed: impl FnMut(u64, &Row<'_>, Option<String>),
    ) -> Outcome<()> {
        let (mut next, key_len, mut is_over_budget) = (0, self.key_len(), false);
        self.attempt.contents.each_row(self.id, |row| {
            let position = next;
            next += 1;
            let Some(extra) = extra(position, &row).filter(|_| !is_over_budget) else { return Ok(()) };
            let key =
                row.rowid.map(Value::Integer).into_iter().chain(row.values.iter().map(Value::borrowed)).take(key_len);
            match statement.execute_from(key.chain(extra.into_iter().map(Value::Integer))) {
                Ok(None | Some(0)) => {}
                Ok(Some(_)) => failed(position, &row, None),
                // Running out of budget is no fault of this row's.
                Err(failure) if failure.is_over_budget() => is_over_budget = true,
                Err(failure) => failed(position, &row, Some(failure.survive()?.message)),
            }
            Ok(())
        })
    }

    /// Rejects each `wanted` row for which `broken` is true or an error.
    fn test(
        &self,
        broken: &str,
        reason: &str,
        wanted: impl Fn(&Row<'_>) -> bool,
        rejected: &mut Rejected<'_>,
    ) -> Outcome<()> {
        self.for_each(
            broken,
            |_, row| wanted(row),
            |position, _, error| {
                rejected.add(position, error.map_or_else(|| reason.to_owned(), |error| format!("{reason}: {error}")))
            },
        )
    }

    /// Of rows with one key, the least doubtful stays, and of equals the last.
    fn conflicts(
        &self,
        name: &str,
        index: &Index,
        spares_exact_rows: bool,
        rejected: &mut Rejected<'_>,
    ) -> Outcome<()> {
        let (Some((key, filter)), Some(from)) = (self.key_of(index), &self.from) else { return Ok(()) };
        let (db, position) = (&self.db, self.key_len() + 1);
        db.run(&format!(
            "CREATE TEMP TABLE salvage_keys(position, doubt, {})",
            list(0..key.len(), |at| format!("c{at}"))
        ))?;
        let insert = format!(
            "INSERT INTO temp.salvage_keys SELECT ?{position}, ?{}, {} {from} AND {filter}",
            position + 1,
            key.join(", "),
        );
        let doubt = |row: &Row<'_>| match row.note {
            Some(note) => note.kind as i64 + 1,
            // An undo has put it back, so it gives way to any of today's rows.
            None if row.origin == Origin::Log => i64::MAX,
            None => 0,
        };
        let parameters = |position, row: &Row<'_>| {
            (!rejected.rejections.contains_key(&position)).then(|| vec![position as i64, doubt(row)])
        };
        // A row on which the key's expressions fail has been rejected already.
        self.run(db.prepare(&insert, self.attempt.encoding())?, parameters, |_, _, _| ())?;

        // Equal bytes are equal under any collation, so the stand-in for an unknown one will do.
        let parts = index.parts.iter().take(key.len()).enumerate();
        let partition = list(parts, |(at, part)| format!("c{at} COLLATE {}", quote_identifier(part.collation.name())));
        let present: String = (0..key.len()).map(|at| format!(" AND c{at} NOT NULL")).collect();
        let query = format!(
            "SELECT position FROM (
                 SELECT position, doubt,
                        row_number() OVER (PARTITION BY {partition} ORDER BY doubt, position DESC) AS place
                 FROM temp.salvage_keys WHERE 1{present})
             WHERE place > 1 AND doubt >= {}",
            u8::from(spares_exact_rows)
        );
        let reason = format!("another row has the same key in the unique index {name}");
        db.each(&query, |row| row.get(0).map(|position: i64| rejected.add(position.unsigned_abs(), reason.clone())))?;
        db.run("DROP TABLE temp.salvage_keys")
    }
}
