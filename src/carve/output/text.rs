//! Records for people: a heading for each table, and two lines for each record.

use std::io::{self, Write};

use crate::carve::record::{Kind, Record, Summary, Value, file_name};
use crate::format::printable;

/// Characters of a text, or hex digits of a blob, that are shown.
const SHOWN: usize = 200;

pub fn write(summary: &Summary, records: impl Iterator<Item = Record>, out: &mut impl Write) -> io::Result<()> {
    let mut current = String::new();
    for record in records {
        let title = heading(&record);
        if title != current {
            writeln!(out, "{}{}", if current.is_empty() { "" } else { "\n" }, printable(&title))?;
            current = title;
        }
        let value = |(at, value)| match record.fragments.iter().find(|fragment| fragment.column == at) {
            Some(fragment) => format!("? (starts {})", literal(&fragment.start)),
            None => literal(value),
        };
        let values: Vec<_> = record.values.iter().enumerate().map(value).collect();
        writeln!(out, "  {}\n    {}", origin(&record), printable(&values.join(", ")))?;
        for file in &record.blob_files {
            writeln!(out, "    value {} is in {}", file.column + 1, file.name)?;
        }
    }
    if !current.is_empty() {
        writeln!(out, "\n{}", summary.origin_lines().join("\n"))?;
    }
    Ok(())
}

fn heading(record: &Record) -> String {
    let trace = record.trace.clone().unwrap_or_default();
    let of = trace.table.map(|table| format!(" of {table}")).unwrap_or_default();
    let name = match &record.table {
        _ if record.kind == Kind::IndexEntry => format!("Entries of index {}{of}", trace.indexes.join(" or ")),
        _ if record.kind == Kind::SearchWords => format!("Words in the full-text index{of}"),
        _ if record.kind == Kind::Overflow => "Freed overflow pages without their cell".to_owned(),
        Some(name) => name.clone(),
        None if record.candidates.is_empty() => "Unknown table".to_owned(),
        None => record.candidates.join(" or "),
    };
    let columns = if record.columns.is_empty() { String::new() } else { format!(" ({})", record.columns.join(", ")) };
    format!("{name}{columns}{}", if record.table_dropped { ", dropped or altered" } else { "" })
}

fn origin(record: &Record) -> String {
    let mut parts = vec![record.status.name().to_owned()];
    parts.extend(record.deleted_by.map(|commit| format!("by commit {commit}")));
    parts.extend(record.rowid.or(record.trace.as_ref().and_then(|it| it.rowid)).map(|rowid| format!("rowid {rowid}")));
    parts.extend(record.found_rowid.map(|found| format!("rowid {} (from {})", found.rowid, found.from.name())));
    parts.push(format!("{} confidence", record.confidence.name()));
    parts.push(record.region.name().replace('_', " "));
    parts.extend(record.page.map(|page| format!("page {page}")));
    parts.push(format!("{} offset {}", file_name(record.file), record.offset));
    parts.extend(record.wal.and_then(|wal| wal.commit).map(|commit| format!("commit {commit}")));
    parts.extend((record.copies > 1).then(|| format!("{} copies", record.copies)));
    parts.join(", ")
}

pub fn literal(value: &Value) -> String {
    let quoted = |mark: &str, text: &str, bytes: usize| match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{mark}'{}'… ({bytes} bytes)", text[..end].replace('\'', "''")),
        None => format!("{mark}'{}'", text.replace('\'', "''")),
    };
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Unknown => "?".to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => format!("{number:?}"),
        Value::Text(text) => quoted("", text, text.len()),
        Value::Blob(bytes) | Value::InvalidText(bytes) => {
            quoted("x", &hex::encode(&bytes[..bytes.len().min(SHOWN)]), bytes.len())
        }
    }
}
