//! A database with a table for each source table.

use std::path::Path;

use foldhash::HashMap;

use super::provenance::{DETAILS, PROVENANCE, details, provenance};
use crate::carve::carving::Carving;
use crate::carve::record::{FORMAT_VERSION, Kind, Record, Summary, Value, file_name};
use crate::error::Result;
use crate::format;
use crate::salvage::PlainTables;

/// Takes the records whose table is not known.
const UNATTRIBUTED: &str = "unattributed";
/// Takes the records that are no rows.
const TRACES: &str = "carved_traces";
/// Lists the files that were read.
const SOURCE: &str = "carved_source";

pub fn write(
    carving: &Carving,
    records: impl Iterator<Item = Record>,
    path: &Path,
    shown_as: &Path,
    work_dir: &Path,
) -> Result<()> {
    let pager = &carving.evidence.survey.pages.pager;
    let storage = pager.is_secret().then(|| pager.output_storage()).transpose()?.unwrap_or_default();
    let mut output = PlainTables::create(path, shown_as, work_dir, FORMAT_VERSION, &storage)?;
    let (mut tables, widest) = (HashMap::default(), carving.widest());
    let mut records = records.peekable();
    while let Some(first) = records.peek() {
        let key = (first.table.clone(), first.columns.clone(), first.kind.name());
        let is_named = first.table.is_some() && !first.columns.is_empty();
        let numbered = || (0..widest).map(|at| format!("c{at}")).collect();
        let (name, columns) = match &first.table {
            Some(name) if is_named => (name.clone(), first.columns.clone()),
            _ if first.kind == Kind::Row => (UNATTRIBUTED.to_owned(), numbered()),
            _ => (TRACES.to_owned(), numbered()),
        };
        // Provenance is kept whole; values beyond SQLite's limit on columns are left out.
        let width = columns.len().min(PlainTables::MAX_COLUMNS - PROVENANCE.len() - DETAILS.len());
        let table = match tables.entry((is_named.then(|| key.clone()), first.kind == Kind::Row)) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(new) => {
                let extra = PROVENANCE.into_iter().chain(DETAILS).map(|title| format!("carved_{title}"));
                new.insert(output.add_table(&name, columns.into_iter().take(width).chain(extra))?)
            }
        };
        let run = std::iter::from_fn(|| {
            records.next_if(|next| next.table == key.0 && next.columns == key.1 && next.kind.name() == key.2)
        });
        let rows = run.map(|mut record| {
            let extra = provenance(&record).into_iter().chain(details(&record));
            record.values.resize(width, Value::Null);
            record.values.into_iter().chain(extra).map(stored)
        });
        output.insert(table, rows)?;
    }
    write_source(&carving.summary, &mut output)?;
    output.finish()
}

fn write_source(summary: &Summary, output: &mut PlainTables) -> Result<()> {
    let table =
        output.add_table(SOURCE, ["file", "path", "bytes", "sha256", "tool_version"].map(str::to_owned).into_iter())?;
    let text = |text: &str| stored(Value::Text(text.to_owned()));
    let rows = summary.files.iter().map(|file| {
        let bytes = format::Value::Integer(file.bytes as i64);
        [text(file_name(file.role)), text(&file.path), bytes, text(&file.sha256), text(&summary.tool_version)]
            .into_iter()
    });
    output.insert(&table, rows)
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
