//! AUTOINCREMENT counters. No number that either file has given out is given out again.

use super::Files;
use super::model::Model;
use crate::carve::counter;
use crate::error::Result;
use crate::format::Value;
use crate::plan::{Contents, Edits, NewRow};
use crate::report::Origin;
use crate::schema::Schema;

const SEQUENCE: &str = "sqlite_sequence";

/// For each table of the model, the highest number that its counter has reached.
pub fn given_out(files: &Files<'_>, model: &Model) -> Vec<i64> {
    let highest = |name| [files.current, files.other].into_iter().filter_map(|plan| counter(&plan.survey, name)).max();
    model
        .tables
        .iter()
        .map(|it| it.layout.table.autoincrement.then(|| highest(&it.layout.name)).flatten().unwrap_or(0))
        .collect()
}

/// Raises each counter to the other file's. The writer raises it further, to the highest rowid.
pub fn raise(files: &Files<'_>, schema: &Schema, edits: &mut Edits) -> Result<()> {
    let mut rows = Vec::new();
    if let Some(id) = files.current.schema().find(SEQUENCE) {
        files.current.rows(id, &mut |row| {
            rows.extend(row.rowid.zip(row.values.first().map(|name| name.clone().into_owned())));
            Ok(())
        })?;
    }
    let mut free_rowids = rows.last().map_or(0, |&(last, _)| last).saturating_add(1)..i64::MAX;
    for name in schema.tables().filter(|(_, table)| table.autoincrement).map(|(id, _)| schema.name(id)) {
        let theirs = counter(&files.other.survey, name).filter(|&it| Some(it) > counter(&files.current.survey, name));
        let (stored, Some(theirs)) = (Value::Text(schema.encoding().encode(name).into()), theirs) else { continue };
        let rowid = rows.iter().find(|(_, own)| *own == stored).map(|&(rowid, _)| rowid).or_else(|| free_rowids.next());
        let values = vec![stored, Value::Integer(theirs)];
        edits.table(SEQUENCE).rows.push(NewRow { rowid, values, origin: Origin::Other, note: None });
    }
    Ok(())
}
