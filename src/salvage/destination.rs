//! Where the output and the report go, and what may be replaced there.

use std::fs;
use std::path::{Path, PathBuf};

use super::SalvageOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::platform::{PendingFile, SIDECAR_SUFFIXES, folder_of, resolve, sync_file, sync_folder, with_suffix};
use crate::report::Report;
use crate::source::{Inputs, Source, read_json};
use crate::terminal::safe_json;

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
    pub fn check<'a>(&self, sources: impl IntoIterator<Item = &'a Source>, options: &SalvageOptions) -> Result<()> {
        let inputs = Inputs::of(sources, options.recovery.files().chain(&options.after).chain(&options.extensions));
        self.with_sidecars().try_for_each(|path| inputs.check_output(&path, "--output", self.overwrite))?;
        inputs.check_output(&self.report, "--report", self.overwrite || self.is_report_alone())
    }

    /// Whether the report is one of ours that stands for no output: left by a run that was not complete, or was killed.
    fn is_report_alone(&self) -> bool {
        read_json::<Report>(&self.report)
            .is_ok_and(|old| old.output.is_none_or(|output| !Path::new(&output.path).exists() && !self.output.exists()))
    }

    /// Puts the report in place, and then the output, so that an output never stands without its report.
    pub fn publish(&self, report: &Report, output: Option<PendingFile>, like: &Path) -> Result<()> {
        let pending = PendingFile::create(&self.report, Some(like))?;
        let write = || fs::write(pending.path(), safe_json(serde_json::to_string_pretty(report)?) + "\n");
        write().map_err(|error| Error::io(&self.report, "write", error))?;
        let Some(output) = output else { return pending.publish_new(self.overwrite || self.is_report_alone()) };
        // If the disk is failing, let that show while an earlier output is still there.
        let synced = sync_file(pending.path()).and_then(|()| sync_folder(folder_of(&self.output)));
        synced.map_err(|error| Error::io(&self.report, "write", error))?;
        // An old output's log would be replayed into the new one.
        for old in self
            .with_sidecars()
            .chain([self.report.clone()])
            .filter(|path| self.overwrite && path.symlink_metadata().is_ok())
        {
            fs::remove_file(&old).map_err(|error| Error::io(&old, "remove", error))?;
        }
        pending.publish_new(self.overwrite || self.is_report_alone())?;
        output.publish_new(false).inspect_err(|_| drop(fs::remove_file(&self.report)))
    }
}

fn refusal(path: &Path, cause: impl Into<String>, next_step: &str) -> Error {
    Error::new(ErrorKind::Refused, path, cause, next_step)
}
