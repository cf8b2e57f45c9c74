//! What is known about a record, as columns.

use crate::carve::record::{Record, Value, file_name};

/// The columns that `csv` and `sqlite` put beside a record's values.
pub const PROVENANCE: [&str; 16] = [
    "table",
    "candidates",
    "table_dropped",
    "rowid",
    "status",
    "confidence",
    "unknown",
    "fragments",
    "file",
    "page",
    "offset",
    "region",
    "wal_frame",
    "wal_generation",
    "wal_commit",
    "copies",
];

pub fn provenance(record: &Record) -> [Value; PROVENANCE.len()] {
    let number = |number: Option<u32>| number.map_or(Value::Null, |number| Value::Integer(number.into()));
    let unknown: Vec<_> = (0..record.values.len()).filter(|&at| record.values[at] == Value::Unknown).collect();
    [
        record.table.as_deref().map_or(Value::Null, text),
        list(&record.candidates),
        Value::Integer(record.table_dropped.into()),
        record.rowid.map_or(Value::Null, Value::Integer),
        text(record.status.name()),
        text(record.confidence.name()),
        list(&unknown),
        list(&record.fragments),
        text(file_name(record.file)),
        number(record.page),
        Value::Integer(record.offset as i64),
        text(record.region.name()),
        number(record.wal.map(|wal| wal.frame)),
        number(record.wal.map(|wal| wal.generation)),
        number(record.wal.and_then(|wal| wal.commit)),
        number(Some(record.copies)),
    ]
}

/// The further columns that `sqlite` always has, and `csv` on request.
pub const DETAILS: [&str; 9] = [
    "kind",
    "trace",
    "found_rowid",
    "found_rowid_from",
    "deleted_by",
    "places",
    "blob_files",
    "tool_version",
    "sha256",
];

pub fn details(record: &Record) -> [Value; DETAILS.len()] {
    [
        text(record.kind.name()),
        record.trace.as_ref().map_or(Value::Null, json),
        record.found_rowid.map_or(Value::Null, |found| Value::Integer(found.rowid)),
        record.found_rowid.map_or(Value::Null, |found| text(found.from.name())),
        record.deleted_by.map_or(Value::Null, |commit| Value::Integer(commit.into())),
        list(&record.places),
        list(&record.blob_files),
        text(&record.tool_version),
        json(&record.sha256),
    ]
}

fn text(text: &str) -> Value {
    Value::Text(text.to_owned())
}

fn json(item: &impl serde::Serialize) -> Value {
    serde_json::to_string(item).map_or(Value::Null, Value::Text)
}

fn list<T: serde::Serialize>(items: &[T]) -> Value {
    if items.is_empty() { Value::Null } else { json(&items) }
}
