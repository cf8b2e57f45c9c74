//! Writing carved records.

mod blobs;
mod database;
mod provenance;
mod spreadsheet;
pub(super) mod text;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use self::blobs::BlobFolder;
use super::carving::{Carving, with_carving};
use super::options::Options;
use super::record::{Kind, Record, Summary};
use crate::error::{Error, ErrorKind, Result};
use crate::platform::{PendingFile, SIDECAR_SUFFIXES, folder_of, with_suffix};
use crate::progress::Progress;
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
    let mut options = options.clone();
    options.details |= !options.kinds.is_empty() || options.blobs.is_some();
    if format == Format::Csv && !options.details {
        // Nothing in its columns would tell another kind from a row.
        options.kinds = vec![Kind::Row];
    }
    let (path, overwrite) = match destination {
        Destination::NewFile(path) => (path, false),
        Destination::Overwrite(path) => (path, true),
        Destination::Stream(_) if format == Format::Sqlite => {
            let cause = "a database cannot be written to a stream";
            return Err(Error::new(ErrorKind::Usage, source, cause, "Name a file with --output."));
        }
        Destination::Stream(stream) => {
            return with_records(&opened, &options, progress, |carving, records| {
                let written = write(carving, records, format, options.details, stream);
                written.map_err(|error| Error::io(Path::new("the output"), "write", error))
            });
        }
    };
    check_destination(&opened, &options, path, overwrite, format)?;
    let file = PendingFile::create(path, Some(opened.main.path()))?;
    let summary = with_records(&opened, &options, progress, |carving, records| {
        if format == Format::Sqlite {
            let work_dir = options.read.work_dir.as_deref().unwrap_or(folder_of(path));
            return database::write(carving, records, file.path(), path, work_dir);
        }
        carving.evidence.survey.pages.pager.require_plain("a file in any format but sqlite")?;
        let written =
            File::create(file.path()).and_then(|mut out| write(carving, records, format, options.details, &mut out));
        written.map_err(|error| Error::io(path, "write", error))
    })?;
    file.publish(overwrite)?;
    Ok(summary)
}

/// Carves, and gives `write` the records. Their blobs are saved on the way, if that is asked for.
fn with_records(
    source: &Arc<Source>,
    options: &Options,
    progress: &dyn Progress,
    write: impl FnOnce(&Carving<'_>, &mut dyn Iterator<Item = Record>) -> Result<()>,
) -> Result<Summary> {
    let inputs = Inputs::of([&**source], &options.read.schema);
    let folder = options.blobs.as_deref().map(|path| BlobFolder::check(path, &inputs)).transpose()?;
    with_carving(source, options, progress, |carving| {
        let Some(folder) = folder else { return write(carving, &mut carving.records()) };
        carving.evidence.survey.pages.pager.require_plain("a folder of blobs")?;
        folder.create()?;
        let mut failure = None;
        let saved = |record| folder.save(record).map_err(|error| failure = Some(error)).ok();
        write(carving, &mut carving.records().map_while(saved).fuse())?;
        failure.map_or(Ok(()), Err)
    })
}

fn check_destination(source: &Source, options: &Options, path: &Path, overwrite: bool, format: Format) -> Result<()> {
    Inputs::of([source], options.read.files()).check_output(path, "--output", overwrite)?;
    let mut logs = SIDECAR_SUFFIXES.into_iter().map(|suffix| with_suffix(path, suffix));
    let Some(log) = logs.find(|log| format == Format::Sqlite && log.exists()) else { return Ok(()) };
    let next_step = "Move it away, or choose another --output.";
    Err(Error::new(ErrorKind::Refused, &log, "SQLite would apply this log to the output", next_step))
}

fn write(
    carving: &Carving,
    mut records: impl Iterator<Item = Record>,
    format: Format,
    details: bool,
    stream: &mut dyn Write,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, stream);
    match format {
        Format::Jsonl => records.try_for_each(|record| writeln!(out, "{}", safe_json(serde_json::to_string(&record)?))),
        Format::Csv => spreadsheet::write(records, carving.widest(), details, &mut out),
        _ => text::write(&carving.summary, records, &mut out),
    }?;
    out.flush()
}
