//! The reasons not to install.

use std::path::{Path, PathBuf};

use super::InstallOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::platform::{self, SIDECAR_SUFFIXES, Stamp, folder_of, same_file, with_suffix};
use crate::report::{FileRole, REPORT_VERSION, Report, TableStatus};
use crate::runbook::files;
use crate::source::{Location, ReadOptions, SnapshotFolder, SourceFile, read_json};

pub fn refusal(path: &Path, cause: impl Into<String>, next_step: &str) -> Error {
    Error::new(ErrorKind::Refused, path, cause, next_step)
}

fn report_path(recovered: &Path, options: &InstallOptions) -> PathBuf {
    options.report.clone().unwrap_or_else(|| with_suffix(recovered, ".recovery.json"))
}

/// Fails if the salvage wrote only its report.
pub fn require_written(recovered: &Path, options: &InstallOptions) -> Result<()> {
    if !recovered.exists() && read_json::<Report>(&report_path(recovered, options)).is_ok_and(|it| it.output.is_none())
    {
        let next_step = "Read in its report what is lost. If you accept that, salvage again with --allow-partial.";
        return Err(Error::new(
            ErrorKind::Io,
            recovered,
            "the salvage was not complete, so it wrote no file",
            next_step,
        ));
    }
    Ok(())
}

/// The report, if it belongs to this very file and shows it fit to install.
pub fn vouching_report(recovered: &SourceFile, options: &InstallOptions) -> Result<Report> {
    let path = recovered.path();
    let report_path = report_path(path, options);
    let report: Report = read_json(&report_path).map_err(|error| {
        let next_step = "Only the output of `salvage` is installed; name its report with --report.";
        refusal(&report_path, format!("cannot read this as a salvage's report: {error}"), next_step)
    })?;
    if report.report_version > REPORT_VERSION {
        return Err(refusal(&report_path, "a later version wrote this report", "Install with that version."));
    }
    let again = "Run the salvage again, and install its output untouched.";
    if report.output.as_ref().is_none_or(|output| output.sha256 != recovered.describe().sha256) {
        let cause = format!("{} is not the report of this file, or the file has changed since", report_path.display());
        return Err(refusal(path, cause, again));
    }
    if ["-wal", "-wal2", "-journal"].iter().any(|log| with_suffix(path, log).metadata().is_ok_and(|log| log.len() > 0))
    {
        return Err(refusal(path, "it has a log, so it has been written to since it was verified", again));
    }
    if !report.verified {
        return Err(refusal(path, "its report says that it is not verified", "Read the report to see what failed."));
    }
    let flaws = flaws(&report);
    if !flaws.is_empty() && !options.allow_partial {
        let more = if flaws.len() > 5 { format!("; and {} more", flaws.len() - 5) } else { String::new() };
        let cause = format!("it is verified, but falls short ({}{more})", flaws[..flaws.len().min(5)].join("; "));
        return Err(refusal(path, cause, "If you accept that, add --allow-partial."));
    }
    Ok(report)
}

/// What only `allow_partial` accepts.
pub fn flaws(report: &Report) -> Vec<String> {
    let tables =
        report.assessment.tables.iter().filter(|(_, table)| !table.derived && (!report.complete || table.excluded));
    let mut flaws: Vec<_> = tables
        .filter(|(_, table)| table.status != TableStatus::Complete)
        .map(|(name, table)| {
            let partial = if table.partial_rows > 0 {
                format!(", and {} have lost values", table.partial_rows)
            } else {
                String::new()
            };
            let noted = format!("{} of them noted{partial}", table.noted_rows);
            match table.expected_rows {
                _ if table.excluded => format!("{name} was left empty on request"),
                Some(all) => format!("{name} has {} of {all} rows, {noted}", table.rows),
                None => format!("{name} has {} rows and may lack some, {noted}", table.rows),
            }
        })
        .collect();
    flaws.extend(report.reindex.iter().map(|sql| format!("the application must run {}", sql.trim_end_matches(';'))));
    if flaws.is_empty() && !report.complete {
        flaws.push("nothing proves that every row and schema object came back".into());
    }
    let violations = report.foreign_key_check.iter();
    flaws.extend(
        violations.map(|it| format!("{} of the rows of {} lack their parent in {}", it.rows, it.table, it.parent)),
    );
    flaws
}

/// Whether `target` is a place for a live database.
pub fn require_replaceable(recovered: &Path, target: &Path) -> Result<()> {
    let name_live = "Name the database file that the application uses.";
    let mut own_files = [""].into_iter().chain(SIDECAR_SUFFIXES).map(|suffix| with_suffix(target, suffix));
    if own_files.any(|file| same_file(&file, recovered)) {
        Err(refusal(target, "this is the recovered file itself", name_live))
    } else if target.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        Err(refusal(target, "this is not an ordinary file", name_live))
    } else if !folder_of(target).is_dir() {
        Err(refusal(target, "its folder does not exist", name_live))
    } else if SnapshotFolder::read(folder_of(target)).is_some() {
        Err(refusal(target, "this is part of a snapshot", name_live))
    } else if Location::of(target)?.main != target || is_named_as_sidecar(target) {
        Err(refusal(target, "this is a database's sidecar", name_live))
    } else {
        Ok(())
    }
}

/// Whether SQLite would take a new file at this path for the log of a database beside it.
fn is_named_as_sidecar(target: &Path) -> bool {
    let name = target.to_string_lossy();
    !target.exists()
        && SIDECAR_SUFFIXES.iter().any(|suffix| name.strip_suffix(suffix).is_some_and(|main| Path::new(main).is_file()))
}

/// Fails if the target is the very path that was salvaged, and has been written to since.
pub fn require_no_newer_rows(
    report: &Report,
    target: &Path,
    hashes: &[String],
    options: &InstallOptions,
) -> Result<()> {
    let files = &report.assessment.source.files;
    let was_salvaged = files.first().is_some_and(|main| same_file(Path::new(&main.path), target));
    if was_salvaged
        && !options.allow_partial
        && !hashes.iter().all(|hash| files.iter().any(|file| file.sha256 == *hash))
    {
        let next_step = "Salvage it again; or add --allow-partial to leave any newer rows in the kept copy.";
        return Err(refusal(target, "it has been written to since it was salvaged", next_step));
    }
    Ok(())
}

/// Fails while a process has the target open. Returns whether every process could be looked at.
pub fn require_no_holders(target: &Path) -> Result<bool> {
    let (mut holders, checked) = platform::holders(target, &[]);
    let next_step = if holders.iter().any(|holder| holder.deleted) {
        "A deleted file is among those held: run `sqlite-rescue inspect` on the database before you stop anything."
    } else {
        "Stop the application, and whatever restarts it, then run this again."
    };
    holders.dedup_by_key(|holder| holder.pid);
    let names: Vec<_> = holders.iter().map(|holder| format!("{} (pid {})", holder.command, holder.pid)).collect();
    if names.is_empty() {
        Ok(checked)
    } else {
        Err(refusal(target, format!("it is open in {}", names.join(", ")), next_step))
    }
}

/// What changes when the target or a sidecar is written, made or removed.
pub fn target_state(target: &Path) -> Vec<Option<Stamp>> {
    let paths = [""].into_iter().chain(SIDECAR_SUFFIXES).map(|suffix| with_suffix(target, suffix));
    paths.map(|path| path.metadata().ok().as_ref().map(Stamp::new)).collect()
}

/// The SHA-256 of the target and of each log that has content.
pub fn target_hashes(target: &Path) -> Vec<String> {
    let real = platform::resolve(target);
    let paths = ["", "-wal", "-wal2", "-journal"].map(|suffix| with_suffix(&real, suffix));
    let opened = paths.iter().filter_map(|path| files::open(path, FileRole::Main, &ReadOptions::default()).ok());
    opened.map(|file| file.describe()).filter(|file| file.bytes > 0).map(|file| file.sha256).collect()
}
