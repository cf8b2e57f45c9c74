//! A database with a table for each source table.

use std::path::Path;

use foldhash::HashMap;

use super::{PROVENANCE, provenance};
use crate::carve::{Carving, FORMAT_VERSION, Value};
use crate::error::Result;
use crate::format;
use crate::salvage::PlainTables;

/// Takes the records whose table is not known.
const UNATTRIBUTED: &str = "unattributed";

pub fn write(carving: &Carving, path: &Path, shown_as: &Path, work_dir: &Path) -> Result<()> {
    let mut output = PlainTables::create(path, shown_as, work_dir, FORMAT_VERSION)?;
    let (mut tables, widest) = (HashMap::default(), carving.widest());
    let mut records = carving.records().peekable();
    while let Some(first) = records.peek() {
        let key = (first.table.clone(), first.columns.clone());
        let is_named = first.table.is_some() && !first.columns.is_empty();
        let (name, columns) = match &first.table {
            Some(name) if is_named => (name.clone(), first.columns.clone()),
            _ => (UNATTRIBUTED.to_owned(), (0..widest).map(|at| format!("c{at}")).collect()),
        };
        // Provenance is kept whole; values beyond SQLite's limit on columns are left out.
        let width = columns.len().min(PlainTables::MAX_COLUMNS - PROVENANCE.len());
        let table = match tables.entry(is_named.then(|| key.clone())) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(new) => {
                let extra = PROVENANCE.map(|title| format!("carved_{title}"));
                new.insert(output.add_table(&name, columns.into_iter().take(width).chain(extra))?)
            }
        };
        let run = std::iter::from_fn(|| records.next_if(|next| next.table == key.0 && next.columns == key.1));
        let rows = run.map(|mut record| {
            let extra = provenance(&record);
            record.values.resize(width, Value::Null);
            record.values.into_iter().chain(extra).map(stored)
        });
        output.insert(table, rows)?;
    }
    output.finish()
}

fn stored(value: Value) -> format::Value<'static> {
    match value {
        Value::Null | Value::Unknown => format::Value::Null,
        Value::Integer(number) => format::Value::Integer(number),
        Value::Real(number) => format::Value::Real(number),
        Value::Text(text) => format::Value::Text(text.into_bytes().into()),
        Value::Blob(bytes) | Value::InvalidText(bytes) => format::Value::Blob(bytes.into()),
    }
}
