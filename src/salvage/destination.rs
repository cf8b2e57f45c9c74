//! Where the output and the report go, and what may be replaced there.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::SalvageOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::platform::{PendingFile, SIDECAR_SUFFIXES, folder_of, holders, resolve, same_file, with_suffix};
use crate::report::Report;
use crate::source::{Source, read_json};

pub struct Destination {
    pub output: PathBuf,
    pub report: PathBuf,
    pub work_dir: PathBuf,
    overwrite: bool,
}

impl Destination {
    /// Refuses, before any work is done, a place where writing would do harm or fail.
    pub fn new(source: &Path, options: &SalvageOptions) -> Result<Self> {
        let (output, report) = (options.output_path(source), options.report_path(source));
        let work_dir = options.recovery.read.work_dir.clone().unwrap_or_else(|| folder_of(&output).to_owned());
        for folder in [folder_of(&output), folder_of(&report), &work_dir] {
            if !folder.is_dir() {
                return Err(Error::new(
                    ErrorKind::Io,
                    folder,
                    "there is no such folder",
                    "Create it, or choose another place.",
                ));
            }
        }
        let destination = Self { output, report, work_dir, overwrite: options.overwrite };
        if destination.with_sidecars().any(|path| resolve(&path) == resolve(&destination.report)) {
            return Err(refusal(
                &destination.report,
                "the report would take the place of the output",
                "Give --report another path.",
            ));
        }
        Ok(destination)
    }

    /// SQLite would take files with these names for the output's own.
    fn with_sidecars(&self) -> impl Iterator<Item = PathBuf> {
        [""].into_iter().chain(SIDECAR_SUFFIXES).map(|suffix| with_suffix(&self.output, suffix))
    }

    /// Refuses to write over any input, or over anything else without leave.
    pub fn check<'a>(&self, sources: impl Iterator<Item = &'a Source> + Clone, options: &SalvageOptions) -> Result<()> {
        let others = || options.recovery.backups.iter().chain(&options.recovery.read.schema).chain(&options.after);
        for path in self.with_sidecars().chain([self.report.clone()]) {
            if sources.clone().any(|source| source.protects(&path)) || others().any(|input| same_file(input, &path)) {
                return Err(refusal(
                    &path,
                    "this is an input or one of its sidecars, which is never written",
                    "Give --output and --report other paths.",
                ));
            }
            let Ok(existing) = fs::symlink_metadata(&path) else { continue };
            if path.is_dir() || !(existing.is_file() || existing.is_symlink()) {
                return Err(refusal(
                    &path,
                    "this is not an ordinary file",
                    "Give --output and --report the paths of files.",
                ));
            } else if !(self.overwrite || (path == self.report && self.is_report_alone())) {
                return Err(refusal(
                    &path,
                    "it already exists",
                    "Choose another --output, or add --overwrite to replace it.",
                ));
            }
        }
        match holders(&self.output, &[]).0.first().filter(|_| self.output.exists()) {
            Some(holder) => Err(refusal(
                &self.output,
                format!("process {} has it open", holder.pid),
                "Stop that process, or choose another --output.",
            )),
            None => Ok(()),
        }
    }

    /// Whether the report is one of ours that stands for no output: left by a run that was not complete, or was killed.
    fn is_report_alone(&self) -> bool {
        read_json::<Report>(&self.report)
            .is_ok_and(|old| old.output.is_none_or(|output| !Path::new(&output.path).exists() && !self.output.exists()))
    }

    /// Puts the report in place, and then the output, so that an output never stands without its report.
    pub fn publish(&self, report: &Report, output: Option<PendingFile>, like: &Path) -> Result<()> {
        let pending = PendingFile::create(&self.report, Some(like))?;
        let write = || {
            let mut file = BufWriter::new(fs::File::options().write(true).open(pending.path())?);
            serde_json::to_writer_pretty(&mut file, report)?;
            file.write_all(b"\n").and_then(|()| file.flush())
        };
        write().map_err(|error| Error::io(&self.report, "write", error))?;
        let Some(output) = output else { return pending.publish(self.overwrite || self.is_report_alone()) };
        // An old output's log would be replayed into the new one.
        for old in self.with_sidecars().filter(|path| self.overwrite && path.symlink_metadata().is_ok()) {
            fs::remove_file(&old).map_err(|error| Error::io(&old, "remove", error))?;
        }
        pending.publish(self.overwrite || self.is_report_alone())?;
        output.publish(false).inspect_err(|_| drop(fs::remove_file(&self.report)))
    }
}

fn refusal(path: &Path, cause: impl Into<String>, next_step: &str) -> Error {
    Error::new(ErrorKind::Refused, path, cause, next_step)
}
