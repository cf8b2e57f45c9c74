//! Writing carved records.

mod database;
mod spreadsheet;
mod text;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use super::{Carving, Options, Record, Summary, Value};
use crate::error::{Error, ErrorKind, Result};
use crate::format::printable;
use crate::platform::{PendingFile, SIDECAR_SUFFIXES, folder_of, holders, with_suffix};
use crate::progress::Progress;
use crate::report::FileRole;
use crate::source::Source;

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
    let refuse = |path: &Path, cause, next_step| Err(Error::new(ErrorKind::Refused, path, cause, next_step));
    let schema = options.read.schema.as_ref().and_then(|file| Source::open_backup(file, &options.read).ok());
    let mut logs = SIDECAR_SUFFIXES.into_iter().map(|suffix| with_suffix(path, suffix));
    if source.protects(path) || schema.is_some_and(|schema| schema.protects(path)) {
        refuse(path, "this is an input or its sidecar", "Choose another --output.")
    } else if !overwrite && path.symlink_metadata().is_ok() {
        refuse(path, "a file of this name exists", "Choose another --output, or add --overwrite.")
    } else if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        refuse(path, "this is not an ordinary file", "Choose another --output.")
    } else if path.exists() && !holders(path, &[]).0.is_empty() {
        refuse(path, "another process has it open", "Stop that process, or choose another --output.")
    } else if let Some(log) = logs.find(|log| format == Format::Sqlite && log.exists()) {
        refuse(&log, "SQLite would apply this log to the output", "Move it away, or choose another --output.")
    } else {
        Ok(())
    }
}

fn write(carving: &Carving, format: Format, stream: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, stream);
    match format {
        Format::Jsonl => carving.records().try_for_each(|record| write_json(&record, &mut out)),
        Format::Csv => spreadsheet::write(carving, &mut out),
        _ => text::write(carving, &mut out),
    }?;
    out.flush()
}

fn write_json(record: &Record, out: &mut impl Write) -> io::Result<()> {
    let json = serde_json::to_string(record)?;
    let mut from = 0;
    // JSON lets these through, but a terminal may act on them. They occur only inside strings.
    for (at, found) in json.match_indices(|c: char| c > '~' && printable(c.encode_utf8(&mut [0; 4])).starts_with('\\'))
    {
        write!(out, "{}\\u{:04x}", &json[from..at], found.chars().next().map_or(0, u32::from))?;
        from = at + found.len();
    }
    writeln!(out, "{}", &json[from..])
}

fn file_name(role: FileRole) -> &'static str {
    match role {
        FileRole::Wal => "wal",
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
