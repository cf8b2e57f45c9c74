//! CSV in which no cell can be taken for a formula.

use std::io::{self, Write};

use super::provenance::{DETAILS, PROVENANCE, details, provenance};
use crate::carve::record::{FORMAT_VERSION, Record, Value};
use crate::format::printable;

pub fn write(
    records: impl Iterator<Item = Record>,
    widest: usize,
    has_details: bool,
    out: impl Write,
) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    // The writer's own conversion would hide a closed pipe or a full disk.
    let mut row = |cells: Vec<String>| {
        csv.write_record(cells).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    let titles = ["version"].into_iter().chain(PROVENANCE).chain(DETAILS.into_iter().filter(|_| has_details));
    let titles: Vec<_> = titles.map(str::to_owned).chain((0..widest).map(|at| format!("c{at}"))).collect();
    let width = titles.len();
    row(titles)?;
    for record in records {
        let (mut cells, details) = (vec![FORMAT_VERSION.to_string()], has_details.then(|| details(&record)));
        cells.extend(provenance(&record).iter().chain(details.iter().flatten()).chain(&record.values).map(cell));
        cells.resize(width, String::new());
        row(cells)?;
    }
    csv.flush()
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null | Value::Unknown => String::new(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) if number.is_finite() => format!("{number:?}"),
        Value::Real(number) => defused(&number.to_string()),
        Value::Text(text) => defused(text),
        Value::Blob(bytes) | Value::InvalidText(bytes) => format!("x'{}'", hex::encode(bytes)),
    }
}

/// A leading apostrophe makes a spreadsheet take the rest as text. Lines stay lines; other controls are escaped.
fn defused(text: &str) -> String {
    let piece = |text: &str| {
        let lines: Vec<_> = text.split('\n').map(printable).collect();
        let risky = text.trim_start().starts_with(['=', '+', '-', '@', '\'', '＝', '＋', '－', '＠']);
        format!("{}{}", if risky { "'" } else { "" }, lines.join("\n"))
    };
    // In many countries a spreadsheet starts a new cell at a semicolon.
    text.split(';').map(piece).collect::<Vec<_>>().join(";")
}
