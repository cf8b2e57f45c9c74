//! CSV in which no cell can be taken for a formula.

use std::io::{self, Write};

use super::{PROVENANCE, provenance};
use crate::carve::{Carving, FORMAT_VERSION, Value};
use crate::format::printable;

pub fn write(carving: &Carving, out: impl Write) -> io::Result<()> {
    let (mut csv, widest) = (csv::Writer::from_writer(out), carving.widest());
    // The writer's own conversion would hide a closed pipe or a full disk.
    let mut row = |cells: Vec<String>| {
        csv.write_record(cells).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    let titles = ["version"].into_iter().chain(PROVENANCE).map(str::to_owned);
    row(titles.chain((0..widest).map(|at| format!("c{at}"))).collect())?;
    for record in carving.records() {
        let mut cells = vec![FORMAT_VERSION.to_string()];
        cells.extend(provenance(&record).iter().chain(&record.values).map(cell));
        cells.resize(1 + PROVENANCE.len() + widest, String::new());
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
