//! `PRAGMA integrity_check`, also on files that need collations and functions of their application's.
//!
//! Stand-ins let the check run. What it then says of anything that depends on one is disregarded, and the rest counts.

use std::collections::HashSet;

use super::{Checks, Exceptions, MAX_COMPLAINTS, ROW_STEPS_PER_BYTE};
use crate::format::{Encoding, quote_identifier};
use crate::salvage::expressions::{bracket, is_self_contained, only_copies};
use crate::salvage::sqlite::{Db, Outcome, Target, lossy_text, quote_text};
use crate::schema::{Collation, Generated, ObjectId, Schema, Table};

const PRAGMA: &str = "PRAGMA main.integrity_check(2000000000)";
/// Rows from which it pays to read a table once more, for the sake of a second thread.
const LARGE_TABLE: u32 = 20_000;
/// Each such check reads its table again, so more of them cost more than threads can win back.
const MAX_APART: usize = 16;

/// What a line of the check's answer is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Topic<'a> {
    /// The order or values of an index's entries.
    Entries(&'a str),
    /// The number of an index's entries.
    Count(&'a str),
    Uniqueness(&'a str),
    Checks(&'a str),
    KeyOrder(&'a str),
    /// `table.column`.
    Column(&'a str),
    Other,
}

impl<'a> Topic<'a> {
    fn of(line: &'a str) -> Self {
        let of_row = || {
            let (_, rest) = line
                .strip_prefix("row ")
                .or(line.strip_prefix("rowid not at end-of-record for row "))?
                .split_once(" index ")?;
            Some(rest)
        };
        let imprecise = || Some(line.strip_prefix("index ")?.rsplit_once(" stores an imprecise")?.0);
        (line.strip_prefix("wrong # of entries in index ").map(Self::Count))
            .or_else(|| line.strip_prefix("non-unique entry in index ").map(Self::Uniqueness))
            .or_else(|| line.strip_prefix("CHECK constraint failed in ").map(Self::Checks))
            .or_else(|| line.strip_prefix("row not in PRIMARY KEY order for ").map(Self::KeyOrder))
            .or_else(|| of_row().or_else(imprecise).map(Self::Entries))
            .or_else(|| line.split_once(" value in ").map(|(_, column)| Self::Column(column)))
            .unwrap_or(Self::Other)
    }
}

/// What cannot be judged without the application.
#[derive(Default)]
struct Uncheckable<'a> {
    topics: HashSet<Topic<'a>>,
    columns: HashSet<String>,
}

/// The indexes that are worth a check of their own, beside that of the file: of each large table that has several,
/// all but the last. A table with an automatic index stays whole, as each check would repeat that one.
pub fn large_indexes(target: Target<'_>, schema: &Schema) -> Outcome<Vec<ObjectId>> {
    let (db, mut apart) = (open(target)?, Vec::new());
    let is_declared = |&index: &ObjectId| schema.object(index).entry.sql.is_some();
    for (id, table) in
        schema.tables().filter(|(_, table)| table.indexes.len() > 1 && table.indexes.iter().all(is_declared))
    {
        let name = quote_identifier(schema.name(id));
        let is_large = db
            .count(&format!("SELECT EXISTS (SELECT 1 FROM main.{name} LIMIT 1 OFFSET {LARGE_TABLE})"))
            .is_ok_and(|n| n > 0);
        if is_large && db.lacks(&table_pragma(schema, id)).is_none() {
            apart.extend(table.indexes.iter().take(table.indexes.len() - 1));
        }
    }
    apart.truncate(MAX_APART);
    Ok(apart)
}

fn table_pragma(schema: &Schema, table: ObjectId) -> String {
    format!("PRAGMA main.integrity_check({})", quote_identifier(schema.name(table)))
}

fn open(target: Target<'_>) -> Outcome<Db> {
    let db = Db::draft(target)?;
    db.drop_modules()?;
    db.budget(ROW_STEPS_PER_BYTE).map(|()| db)
}

/// Checks the whole file, but only the structure of the indexes that are set `apart`.
pub fn check(target: Target<'_>, schema: &Schema, apart: &[ObjectId], exceptions: &Exceptions) -> Outcome<Checks> {
    let (mut checks, mut uncheckable, mut db) = (Checks::default(), Uncheckable::default(), open(target)?);
    let lacks_something = db.lacks(PRAGMA).is_some();
    for (id, table) in schema.tables() {
        let name = schema.name(id);
        let lack = lacks_something.then(|| uncheckable.add_table(&db, schema, id, table, &mut checks)).flatten();
        checks.unchecked.extend(lack.iter().map(|lack| format!("a CHECK constraint of {name}: {lack}")));
        if exceptions.broken_checks.contains_key(name) {
            checks.unchecked.push(format!("a CHECK constraint of {name}: rows that came back exactly break it here"));
        } else if lack.is_some() || exceptions.runs_checks_as_queries {
            uncheckable.topics.insert(Topic::Checks(name));
            query_checks(&db, name, table, &mut checks)?;
        }
    }
    if lacks_something {
        db = open(target)?;
        stub_all(&db, PRAGMA)?;
    }
    if exceptions.runs_checks_as_queries {
        db.run("PRAGMA ignore_check_constraints = ON")?;
    }
    // On a table without rows an index costs no look-ups, yet its pages are still walked and accounted for.
    for &id in apart {
        uncheckable.topics.extend(index_topics(schema.name(id)));
        // Its table's SQL defines an automatic index, so that one stays where it is.
        if schema.object(id).entry.sql.is_none() {
            continue;
        }
        let (name, empty) = (schema.name(id), schema.unused_name(&format!("salvage_empty_{}", id.0)));
        let sql = format!("CREATE INDEX {} ON {empty}(c)", quote_identifier(name));
        db.run(&format!("CREATE TABLE {empty}(c)"))?;
        db.edit_schema(|| {
            db.run(&format!(
                "UPDATE sqlite_schema SET tbl_name = '{empty}', sql = {}, rowid = (SELECT max(rowid) + 1 FROM \
                 sqlite_schema)
                 WHERE type = 'index' AND name = {}",
                quote_text(&sql),
                quote_text(name)
            ))
        })?;
    }
    run_pragma(&db, PRAGMA, schema, |topic| !uncheckable.covers(topic), &mut checks)?;
    Ok(checks)
}

/// Checks one index against its table.
pub fn check_index(target: Target<'_>, schema: &Schema, id: ObjectId) -> Outcome<Checks> {
    let (mut checks, db) = (Checks::default(), open(target)?);
    let Some(index) = schema.index(id) else { return Ok(checks) };
    let name = quote_text(schema.name(id));
    db.edit_schema(|| {
        db.run(&format!("DELETE FROM sqlite_schema WHERE type = 'index' AND sql NOT NULL AND name <> {name}"))
    })?;
    db.run("PRAGMA ignore_check_constraints = ON")?;
    // Whatever else this finds, the check of the whole file finds too.
    let (own, pragma) = (index_topics(schema.name(id)), table_pragma(schema, index.table));
    stub_all(&db, &pragma)?;
    let is_own = |topic: Topic<'_>| own.contains(&topic);
    run_pragma(&db, &pragma, schema, is_own, &mut checks)?;
    Ok(checks)
}

fn index_topics(name: &str) -> [Topic<'_>; 3] {
    [Topic::Entries(name), Topic::Count(name), Topic::Uniqueness(name)]
}

/// A query for whether any row breaks a CHECK.
fn breach(table: &str, check: &str) -> String {
    format!("SELECT EXISTS (SELECT 1 FROM main.{} NOT INDEXED WHERE NOT {})", quote_identifier(table), bracket(check))
}

/// Runs those of a table's CHECKs that `plain`, a connection without stand-ins, can evaluate.
fn query_checks(plain: &Db, name: &str, table: &Table, checks: &mut Checks) -> Outcome<()> {
    for query in table.checks.iter().map(|check| breach(name, check)).filter(|query| plain.lacks(query).is_none()) {
        if plain.count(&query).or_else(|failure| failure.survive().map(|_| 1))? > 0 {
            checks.complain(format!("CHECK constraint failed in {name}"));
            checks.suspects.insert(name.to_owned());
        }
    }
    Ok(())
}

/// Runs a check, and records the complaints that `count`.
fn run_pragma(
    db: &Db,
    pragma: &str,
    schema: &Schema,
    count: impl Fn(Topic<'_>) -> bool,
    checks: &mut Checks,
) -> Outcome<()> {
    let is_computed = |name: &str| {
        let index = schema.find(name).and_then(|id| schema.index(id));
        index.is_some_and(|index| schema.table(index.table).is_some_and(|table| !only_copies(table, index)))
    };
    let mut computed_entries = 0;
    let outcome = db.each(pragma, |row| {
        let line = lossy_text(row, 0)?.unwrap_or_default();
        let topic = Topic::of(&line);
        if line != "ok" && count(topic) {
            record_fault(schema, topic, checks);
            computed_entries += usize::from(matches!(topic, Topic::Entries(index) if is_computed(index)));
            checks.complain(line);
        }
        // For each such entry SQLite may search the whole index for one that is nearly the same.
        checks.is_cut_short = computed_entries >= MAX_COMPLAINTS;
        if checks.is_cut_short { Err(rusqlite::Error::InvalidQuery) } else { Ok(()) }
    });
    if let Some(failure) = outcome.err().filter(|_| !checks.is_cut_short) {
        checks.check_uses_clock =
            failure.message.starts_with("non-deterministic use") && failure.message.contains("CHECK");
        checks.complain(format!("integrity_check stopped: {}", failure.survive()?.message));
        let suspects = schema.tables().filter(|(_, table)| has_expressions(schema, table));
        checks.suspects.extend(suspects.map(|(id, _)| schema.name(id).to_owned()));
    }
    Ok(())
}

fn stub_all(db: &Db, pragma: &str) -> Outcome<()> {
    db.stub_collations()?;
    let mut stubbed = HashSet::new();
    while let Err(failure) = db.prepare(pragma, Encoding::Utf8) {
        match failure.unknown_function() {
            Some(name) if stubbed.insert(name.to_owned()) && db.stub_function(name).is_ok() => {}
            _ => break,
        }
    }
    Ok(())
}

impl<'a> Uncheckable<'a> {
    /// Finds what a table needs that `plain`, a connection without stand-ins, lacks. Returns what the first CHECK
    /// that cannot be evaluated lacks.
    fn add_table(
        &mut self,
        plain: &Db,
        schema: &'a Schema,
        id: ObjectId,
        table: &Table,
        checks: &mut Checks,
    ) -> Option<String> {
        let name = schema.name(id);
        let from = format!("FROM main.{} NOT INDEXED", quote_identifier(name));
        for &index in
            table.indexes.iter().filter(|&&id| !schema.index(id).is_some_and(|index| is_self_contained(table, index)))
        {
            let index_name = schema.name(index);
            if let Some(lack) = plain.lacks(&format!("REINDEX main.{}", quote_identifier(index_name))) {
                checks.unchecked.push(format!("entries of index {index_name}: {lack}"));
                self.topics.extend([Topic::Entries(index_name), Topic::Uniqueness(index_name)]);
                self.topics.extend(
                    schema.index(index).and_then(|index| index.filter.as_ref()).map(|_| Topic::Count(index_name)),
                );
            }
        }
        let is_lacking = |it: &&Collation| matches!(it, Collation::Custom(name) if plain.lacks_collation(name));
        if let Some(collation) = table.key.iter().flatten().map(|part| &part.collation).find(is_lacking) {
            checks.unchecked.push(format!("key order of {name}: no such collation sequence: {}", collation.name()));
            self.topics.insert(Topic::KeyOrder(name));
        }
        // SQLite cannot check a WITHOUT ROWID table without every one of its collations, in the key or not.
        let collations = table.columns.iter().map(|column| &column.collation).filter(|_| table.key.is_some());
        for collation in collations.filter(is_lacking).map(Collation::name) {
            if !checks.unchecked.iter().any(|known| known.contains(collation)) {
                checks.unchecked.push(format!("{name}: the collation {collation} is the application's own"));
            }
        }
        for column in table.columns.iter().filter(|column| column.generated == Generated::Virtual) {
            if let Some(lack) = plain.lacks(&format!("SELECT {} {from}", quote_identifier(&column.name))) {
                checks.unchecked.push(format!("generated column {name}.{}: {lack}", column.name));
                self.columns.insert(format!("{name}.{}", column.name));
            }
        }
        table.checks.iter().find_map(|check| plain.lacks(&breach(name, check)))
    }

    fn covers(&self, topic: Topic<'_>) -> bool {
        let topics: &HashSet<Topic<'_>> = &self.topics;
        topics.contains(&topic) || matches!(topic, Topic::Column(column) if self.columns.contains(column))
    }
}

fn record_fault(schema: &Schema, topic: Topic<'_>, checks: &mut Checks) {
    let table_of = |index| Some(schema.name(schema.index(schema.find(index)?)?.table));
    let suspect = match topic {
        Topic::Entries(index) | Topic::Count(index) => {
            checks.disagreeing.insert(index.to_owned());
            None
        }
        Topic::Uniqueness(index) => table_of(index),
        Topic::Checks(table) => Some(table),
        // Either name may hold a dot.
        Topic::Column(column) => {
            column.match_indices('.').map(|(at, _)| &column[..at]).find(|table| schema.find(table).is_some())
        }
        Topic::KeyOrder(_) | Topic::Other => None,
    };
    checks.suspects.extend(suspect.map(str::to_owned));
}

fn has_expressions(schema: &Schema, table: &Table) -> bool {
    let mut indexes = table.indexes.iter().filter_map(|&index| schema.index(index));
    !table.checks.is_empty()
        || table.columns.iter().any(|column| column.generated == Generated::Virtual)
        || indexes.any(|index| !only_copies(table, index))
}
