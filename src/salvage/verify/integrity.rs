//! `PRAGMA integrity_check`, also on files that need collations and functions of their application's.
//!
//! Stand-ins let the check run. What it then says of anything that depends on one is disregarded, and the rest counts.

use std::collections::HashSet;

use super::{Checks, ROW_STEPS_PER_BYTE};
use crate::format::{Encoding, quote_identifier};
use crate::salvage::sqlite::{Db, Outcome, Site, bracket, lossy_text};
use crate::schema::{Collation, Generated, KeySource, ObjectId, Schema, Table};

const PRAGMA: &str = "PRAGMA main.integrity_check(2000000000)";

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
struct Blind<'a> {
    topics: HashSet<Topic<'a>>,
    columns: HashSet<String>,
}

pub fn check(site: Site<'_>, schema: &Schema) -> Outcome<Checks> {
    let (mut checks, mut blind) = (Checks::default(), Blind::default());
    let open = || {
        let db = Db::draft(site)?;
        db.drop_modules()?;
        db.budget(ROW_STEPS_PER_BYTE).map(|()| db)
    };
    let mut db = open()?;
    if db.lacks(PRAGMA).is_some() {
        schema.tables().try_for_each(|(id, table)| blind.survey(&db, schema, id, table, &mut checks))?;
        db = open()?;
        stub_all(&db)?;
    }

    let outcome = db.each(PRAGMA, |row| {
        let line = lossy_text(row, 0)?.unwrap_or_default();
        let topic = Topic::of(&line);
        if line != "ok" && !blind.hides(topic) {
            blame(schema, topic, &mut checks);
            checks.complain(line);
        }
        Ok(())
    });
    if let Err(failure) = outcome {
        checks.complain(format!("integrity_check stopped: {}", failure.survive()?.message));
        let suspects = schema.tables().filter(|(_, table)| has_expressions(schema, table));
        checks.suspects.extend(suspects.map(|(id, _)| schema.name(id).to_owned()));
    }
    Ok(checks)
}

fn stub_all(db: &Db) -> Outcome<()> {
    db.stub_collations()?;
    let mut stubbed = HashSet::new();
    while let Err(failure) = db.prepare(PRAGMA, Encoding::Utf8) {
        match failure.unknown_function() {
            Some(name) if stubbed.insert(name.to_owned()) && db.stub_function(name).is_ok() => {}
            _ => break,
        }
    }
    Ok(())
}

impl<'a> Blind<'a> {
    /// Finds what a table needs that `plain`, a connection without stand-ins, lacks. Of a table with a CHECK that
    /// cannot be evaluated, it runs the others itself.
    fn survey(
        &mut self,
        plain: &Db,
        schema: &'a Schema,
        id: ObjectId,
        table: &Table,
        checks: &mut Checks,
    ) -> Outcome<()> {
        let name = schema.name(id);
        let from = format!("FROM main.{} NOT INDEXED", quote_identifier(name));
        for &index in &table.indexes {
            let index_name = schema.name(index);
            if let Some(lack) = plain.lacks(&format!("REINDEX main.{}", quote_identifier(index_name))) {
                checks.unchecked.push(format!("entries of index {index_name}: {lack}"));
                self.topics.extend([Topic::Entries(index_name), Topic::Uniqueness(index_name)]);
                self.topics.extend(
                    schema.index(index).and_then(|index| index.filter.as_ref()).map(|_| Topic::Count(index_name)),
                );
            }
        }
        if let Some(Collation::Custom(collation)) = table
            .key
            .iter()
            .flatten()
            .map(|part| &part.collation)
            .find(|collation| matches!(collation, Collation::Custom(_)))
        {
            checks.unchecked.push(format!("key order of {name}: no such collation sequence: {collation}"));
            self.topics.insert(Topic::KeyOrder(name));
        }
        for column in table.columns.iter().filter(|column| column.generated == Generated::Virtual) {
            if let Some(lack) = plain.lacks(&format!("SELECT {} {from}", quote_identifier(&column.name))) {
                checks.unchecked.push(format!("generated column {name}.{}: {lack}", column.name));
                self.columns.insert(format!("{name}.{}", column.name));
            }
        }

        let breach = |check: &String| format!("SELECT EXISTS (SELECT 1 {from} WHERE NOT {})", bracket(check));
        let Some(lack) = table.checks.iter().find_map(|check| plain.lacks(&breach(check))) else { return Ok(()) };
        checks.unchecked.push(format!("a CHECK constraint of {name}: {lack}"));
        self.topics.insert(Topic::Checks(name));
        for query in table.checks.iter().map(breach).filter(|query| plain.lacks(query).is_none()) {
            if plain.count(&query).or_else(|failure| failure.survive().map(|_| 1))? > 0 {
                checks.complain(format!("CHECK constraint failed in {name}"));
                checks.suspects.insert(name.to_owned());
            }
        }
        Ok(())
    }

    fn hides(&self, topic: Topic<'_>) -> bool {
        let topics: &HashSet<Topic<'_>> = &self.topics;
        topics.contains(&topic) || matches!(topic, Topic::Column(column) if self.columns.contains(column))
    }
}

fn blame(schema: &Schema, topic: Topic<'_>, checks: &mut Checks) {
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
        || indexes.any(|index| {
            index.filter.is_some() || index.parts.iter().any(|part| matches!(part.source, KeySource::Expression(_)))
        })
}
