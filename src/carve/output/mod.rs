//! Writing carved records.

mod database;
mod spreadsheet;
pub(super) mod text;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use super::{Carving, Options, Record, Summary, Value};
use crate::error::{Error, ErrorKind, Result};
use crate::platform::{PendingFile, SIDECAR_SUFFIXES, folder_of, with_suffix};
use crate::progress::Progress;
use crate::report::FileRole;
use crate::source::{Inputs, Source};
use crate::terminal::safe_json;

/// How records are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For people.
    #[default]
    Text,
    /// One [`Record`] on each line.
    Jsonl,
    /// Safe to open in a spreadsheet.
    Csv,
    /// A database with a table for each source table. It needs a file.
    Sqlite,
}

/// Where records are written.
#[non_exhaustive]
pub enum Destination<'a> {
    /// A stream, such as standard output.
    Stream(&'a mut dyn Write),
    /// A file that must not exist yet. It appears whole or not at all.
    NewFile(&'a Path),
    /// A file that may exist, unless it is one of the inputs.
    Overwrite(&'a Path),
}

/// Writes the dead records of `source`.
pub fn export(
    source: &Path,
    options: &Options,
    format: Format,
    destination: Destination<'_>,
    progress: &dyn Progress,
) -> Result<Summary> {
    let opened = Arc::new(Source::open(source, &options.read)?);
    let (path, overwrite) = match destination {
        Destination::NewFile(path) => (path, false),
        Destination::Overwrite(path) => (path, true),
        Destination::Stream(_) if format == Format::Sqlite => {
            let cause = "a database cannot be written to a stream";
            return Err(Error::new(ErrorKind::Usage, source, cause, "Name a file with --output."));
        }
        Destination::Stream(stream) => {
            let carving = Carving::new(opened, options, progress)?;
            write(&carving, format, stream).map_err(|error| Error::io(Path::new("the output"), "write", error))?;
            return Ok(carving.finish());
        }
    };
    check_destination(&opened, options, path, overwrite, format)?;
    let file = PendingFile::create(path, Some(opened.main.path()))?;
    let carving = Carving::new(opened, options, progress)?;
    if format == Format::Sqlite {
        database::write(&carving, file.path(), path, options.read.work_dir.as_deref().unwrap_or(folder_of(path)))?;
    } else {
        let written = File::create(file.path()).and_then(|mut out| write(&carving, format, &mut out));
        written.map_err(|error| Error::io(path, "write", error))?;
    }
    file.publish(overwrite)?;
    Ok(carving.finish())
}

fn check_destination(source: &Source, options: &Options, path: &Path, overwrite: bool, format: Format) -> Result<()> {
    Inputs::of([source], &options.read.schema).check_output(path, "--output", overwrite)?;
    let mut logs = SIDECAR_SUFFIXES.into_iter().map(|suffix| with_suffix(path, suffix));
    let Some(log) = logs.find(|log| format == Format::Sqlite && log.exists()) else { return Ok(()) };
    let next_step = "Move it away, or choose another --output.";
    Err(Error::new(ErrorKind::Refused, &log, "SQLite would apply this log to the output", next_step))
}

fn write(carving: &Carving, format: Format, stream: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, stream);
    match format {
        Format::Jsonl => {
            carving.records().try_for_each(|record| writeln!(out, "{}", safe_json(serde_json::to_string(&record)?)))
        }
        Format::Csv => spreadsheet::write(carving, &mut out),
        _ => text::write(carving, &mut out),
    }?;
    out.flush()
}

fn file_name(role: FileRole) -> &'static str {
    match role {
        FileRole::Wal => "wal",
        FileRole::Wal2 => "wal2",
        FileRole::Journal => "journal",
        _ => "main",
    }
}

/// The columns that `csv` and `sqlite` put beside a record's values.
const PROVENANCE: [&str; 16] = [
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

fn provenance(record: &Record) -> [Value; PROVENANCE.len()] {
    fn list<T: serde::Serialize>(items: &[T]) -> Value {
        serde_json::to_string(items).ok().filter(|_| !items.is_empty()).map_or(Value::Null, Value::Text)
    }
    let text = |text: &str| Value::Text(text.to_owned());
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
