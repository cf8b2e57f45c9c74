//! Putting a verified result in the place of the damaged database.

mod checks;
mod given_up;
mod steps;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use given_up::GivenUp;
pub use steps::InstallStep;

use self::checks::refusal;
use super::{files, json_path};
use crate::codec::{CipherSettings, Key};
use crate::error::{Error, Result};
use crate::format::ByteSource;
use crate::platform::{self, PendingFile, folder_of};
use crate::progress::{Progress, Stage};
use crate::report::{FileRole, Report};
use crate::source::{ReadOptions, SourceFile};

/// The version of the installation's format.
pub const INSTALL_VERSION: u32 = 1;

/// How a result is installed. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InstallOptions {
    /// The salvage's report; by default `<recovered>.recovery.json`.
    pub report: Option<PathBuf>,
    /// Accept a verified result that has loss, foreign-key violations or indexes for the application to rebuild.
    pub allow_partial: bool,
    /// Check and plan, but change nothing.
    pub dry_run: bool,
    /// The key of encrypted files. It is only needed to say which rows would be given up.
    pub key: Option<Key>,
    /// Their settings.
    pub cipher: CipherSettings,
}

/// What an installation did, or would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Installation {
    /// The version of this format.
    pub install_version: u32,
    /// Nothing was changed, on request.
    pub dry_run: bool,
    /// The file that is replaced, after any links.
    #[serde(serialize_with = "json_path::one")]
    pub target: PathBuf,
    /// Where the old database stays, with its sidecars beside it; null if there was none.
    #[serde(serialize_with = "json_path::optional")]
    pub kept: Option<PathBuf>,
    /// In order. None if the target already was this very file.
    pub steps: Vec<InstallStep>,
    /// The loss and the violations that `allow_partial` accepted.
    pub accepted: Vec<String>,
    /// What else the operator should know.
    pub warnings: Vec<String>,
    /// Statements for the application's own SQLite to run before it uses the file, as the report lists them.
    #[serde(default)]
    pub reindex: Vec<String>,
    /// For each table, the rows that the target has and the result lacks.
    #[serde(default)]
    pub given_up: Vec<GivenUp>,
    /// Why the result is probably not what the application needs: it has no tables, or none of the target's.
    #[serde(default)]
    pub alarm: Option<String>,
}

/// Puts a copy of `recovered` in the place of `target`, and keeps the old files as `<target>.corrupt-<time>`.
///
/// It refuses unless the report vouches for this very file and no other process has the target open; the caller
/// must have closed its own connections. If it is interrupted, the old or the new database is in place, and it can
/// be run again.
pub fn install(
    recovered: &Path,
    target: &Path,
    options: &InstallOptions,
    progress: &dyn Progress,
) -> Result<Installation> {
    checks::require_written(recovered, options)?;
    let recovered = files::open(recovered, FileRole::Main, &ReadOptions::default())?;
    let target = steps::real_target(target);
    checks::require_replaceable(recovered.path(), &target)?;
    let report = checks::vouching_report(&recovered, options)?;
    let _only_install = lock_folder(&target)?;
    let holders_checked = checks::require_no_holders(&target)?;

    let state = checks::target_state(&target);
    let hashes = checks::target_hashes(&target);
    let in_place = !target.is_symlink() && hashes == [recovered.describe().sha256];
    let (steps, kept) = if in_place { (Vec::new(), None) } else { steps::plan(&target) };
    let mut warnings = if in_place { Vec::new() } else { warnings(&report, &hashes, holders_checked) };
    let mut comparison = given_up::Comparison::default();
    if !in_place {
        checks::require_no_newer_rows(&report, &target, &hashes, options)?;
        platform::require_space(folder_of(&target), recovered.size())?;
        let read = ReadOptions { key: options.key.clone(), cipher: options.cipher.clone(), ..ReadOptions::default() };
        comparison = given_up::compare(recovered.path(), &target, read, progress);
        let uncompared = "The result is encrypted. Without its key, its rows were not compared with the target's.";
        warnings.extend(comparison.lacks_key.then(|| uncompared.to_owned()));
        warnings.splice(..0, comparison.alarm.clone());
    }
    if !in_place && !options.dry_run {
        let staged = stage(&recovered, &target, progress)?;
        // The copying took time, in which a supervisor may have restarted the application.
        checks::require_no_holders(&target)?;
        if checks::target_state(&target) != state {
            return Err(refusal(&target, "it was written to just now", "Stop whatever uses it, then run this again."));
        }
        steps::run(&steps, &target, staged)?;
    }
    let accepted = checks::flaws(&report);
    Ok(Installation {
        install_version: INSTALL_VERSION,
        dry_run: options.dry_run,
        target,
        kept,
        steps,
        accepted,
        warnings,
        reindex: report.reindex,
        given_up: comparison.given_up,
        alarm: comparison.alarm,
    })
}

/// Keeps two installations out of each other's way, where the system can lock a folder.
fn lock_folder(target: &Path) -> Result<Option<File>> {
    let folder = File::open(folder_of(target)).ok();
    if let Some(Err(TryLockError::WouldBlock)) = folder.as_ref().map(File::try_lock) {
        return Err(refusal(target, "another installation is at work in its folder", "Wait for it to end."));
    }
    Ok(folder)
}

fn warnings(report: &Report, target_hashes: &[String], holders_checked: bool) -> Vec<String> {
    let mut warnings = report.warnings.clone();
    let salvaged = |sha256: &String| report.assessment.source.files.iter().any(|file| file.sha256 == *sha256);
    if !target_hashes.iter().all(salvaged) {
        let warning = "The target is not the file that was salvaged, or has changed since. \
            Rows that only it has stay in the kept copy.";
        warnings.push(warning.into());
    }
    if target_hashes.is_empty() {
        warnings.push(
            "There was no database at the target. Check that this is the path which the application uses.".into(),
        );
    }
    if !holders_checked {
        warnings.push("Not every process could be checked for having the target open; none has it locked.".into());
    }
    warnings
}

/// A checked copy of `recovered` beside the target, with the target's owner and mode.
fn stage(recovered: &SourceFile, target: &Path, progress: &dyn Progress) -> Result<PendingFile> {
    let old = fs::metadata(target).ok();
    let staged = PendingFile::create(target, Some(if old.is_some() { target } else { recovered.path() }))?;
    progress.begin(Stage::Copy, recovered.size());
    if files::copy(recovered, staged.path(), progress)? != recovered.describe().sha256 {
        return Err(refusal(recovered.path(), "it changed while it was being copied", "Run the salvage again."));
    }
    let finish = || {
        // Backup tools that go by the time must see that the database has changed.
        File::options().write(true).open(staged.path())?.set_modified(SystemTime::now())?;
        old.map_or(Ok(true), |old| platform::copy_access(target, &old, staged.path()))
    };
    if !finish().map_err(|error| Error::io(target, "give the new file its mode", error))? {
        return Err(refusal(
            target,
            "the new file cannot be given its owner and group",
            "Run this as its owner or as root.",
        ));
    }
    Ok(staged)
}
