//! Records for people: a heading for each table, and two lines for each record.

use std::io::{self, Write};

use super::file_name;
use crate::carve::{Carving, Record, Value};
use crate::format::printable;

/// Characters of a text, or hex digits of a blob, that are shown.
const SHOWN: usize = 200;

pub fn write(carving: &Carving, out: &mut impl Write) -> io::Result<()> {
    let mut current = String::new();
    for record in carving.records() {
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
    }
    Ok(())
}

fn heading(record: &Record) -> String {
    let name = match &record.table {
        Some(name) => name.clone(),
        None if record.candidates.is_empty() => "Unknown table".to_owned(),
        None => record.candidates.join(" or "),
    };
    let columns = if record.columns.is_empty() { String::new() } else { format!(" ({})", record.columns.join(", ")) };
    format!("{name}{columns}{}", if record.table_dropped { ", dropped or altered" } else { "" })
}

fn origin(record: &Record) -> String {
    let mut parts = vec![record.status.name().to_owned()];
    parts.extend(record.rowid.map(|rowid| format!("rowid {rowid}")));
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
