//! What the report and the notes say about one table.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, Result};
use serde_json::Value as Json;

use super::Case;
use crate::sqlite::{identifier, literal, query};
use crate::{Key, Table, Value};

/// The keys that have a note.
pub(super) fn noted_keys(case: &Case, table: &str) -> Result<BTreeSet<Key>> {
    let Some(notes) = case.report["notes_table"].as_str() else { return Ok(BTreeSet::new()) };
    let sql = format!("SELECT row_id, row_key FROM {} WHERE table_name = {}", identifier(notes), literal(table));
    let notes: Vec<(Option<i64>, Option<String>)> = query(case.connection, &sql, |row| Ok((row.get(0)?, row.get(1)?)))?;
    let keys = notes
        .into_iter()
        .flat_map(|(rowid, key)| [rowid.map(Key::Rowid), key.and_then(|key| evaluate(case.connection, &key))]);
    Ok(keys.flatten().collect())
}

/// The key that a list of SQL literals spells.
fn evaluate(connection: &Connection, literals: &str) -> Option<Key> {
    let values = |row: &rusqlite::Row| {
        Ok((0..row.as_ref().column_count()).map(|index| Value::from(row.get_ref_unwrap(index))).collect())
    };
    connection.query_row(&format!("SELECT {literals}"), [], values).ok().map(Key::Columns)
}

/// A table's skipped ranges, over rowids or else over the positions of the true rows.
pub(super) struct Ranges<'a> {
    positions: BTreeMap<&'a Key, i64>,
    ranges: Vec<Range>,
}

struct Range {
    first: i64,
    last: i64,
    /// False if it names a key that the true table does not have, so that one end is unknown.
    located: bool,
}

impl<'a> Ranges<'a> {
    pub fn new(case: &Case, reported: &Json, table: &'a Table) -> Self {
        let positions: BTreeMap<_, _> = table.rows.iter().map(|row| &row.key).zip(0..).collect();
        let range = |range: &Json| {
            if !table.without_rowid {
                let (first, last) =
                    (range["first"].as_i64().unwrap_or(i64::MIN), range["last"].as_i64().unwrap_or(i64::MAX));
                return Range { first, last, located: true };
            }
            // These keys are the surviving neighbours, so they lie outside the range.
            let [before, after] = ["first_key", "last_key"].map(|end| {
                let literals: Vec<_> = range[end].as_array()?.iter().filter_map(Json::as_str).collect();
                Some(evaluate(case.connection, &literals.join(", ")).and_then(|key| positions.get(&key).copied()))
            });
            Range {
                first: before.flatten().map_or(i64::MIN, |position| position + 1),
                last: after.flatten().map_or(i64::MAX, |position| position - 1),
                located: before != Some(None) && after != Some(None),
            }
        };
        let ranges = reported["skipped_ranges"].as_array().into_iter().flatten().map(range).collect();
        Self { positions, ranges }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn may_hold(&self, key: &Key) -> bool {
        self.around(key).next().is_some()
    }

    pub fn surely_hold(&self, key: &Key) -> bool {
        self.around(key).any(|range| range.located)
    }

    fn around(&self, key: &Key) -> impl Iterator<Item = &Range> {
        let place = if let Key::Rowid(rowid) = key { Some(*rowid) } else { self.positions.get(key).copied() };
        self.ranges.iter().filter(move |range| place.is_some_and(|place| (range.first..=range.last).contains(&place)))
    }
}
