//! The swap, as steps between any two of which SQLite finds either the whole old database or the new one.
//!
//! A database and its log cannot be renamed together. Moving the log first would leave the old file without its
//! commits; replacing the file first would let SQLite apply the old log to the new file. But SQLite looks for a log
//! beside the file that a link leads to. So the old files get their second names, the target becomes a link to
//! those, and only then do the old sidecars' first names go.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::format::ByteSource;
use crate::platform::{self, PendingFile, SIDECAR_SUFFIXES, folder_of, same_file, with_suffix};
use crate::report::FileRole;
use crate::runbook::{files, json_path};
use crate::source::ReadOptions;

const KEPT: &str = ".corrupt";

/// One change to the target's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
#[non_exhaustive]
pub enum InstallStep {
    /// Gives an old file a second name, under which it stays.
    #[non_exhaustive]
    Keep {
        /// The old file.
        #[serde(serialize_with = "json_path::one")]
        path: PathBuf,
        /// Its second name.
        #[serde(serialize_with = "json_path::one")]
        to: PathBuf,
    },
    /// Makes the target a link to the kept database for the moment.
    #[non_exhaustive]
    Redirect {
        /// The kept database.
        #[serde(serialize_with = "json_path::one")]
        to: PathBuf,
    },
    /// Takes the first name from a sidecar that has been kept.
    #[non_exhaustive]
    Detach {
        /// That name.
        #[serde(serialize_with = "json_path::one")]
        path: PathBuf,
    },
    /// Gives the copy of the recovered file the target's name.
    Replace,
}

/// Follows the user's links to the file itself, but not the link that an interrupted run left.
pub fn real_target(target: &Path) -> PathBuf {
    let real = platform::resolve(target);
    let name = real.file_name().unwrap_or_default().as_encoded_bytes();
    let original = memchr::memmem::rfind(name, KEPT.as_bytes()).map(|at| platform::name_from_bytes(&name[..at]));
    match original.map(|name| real.with_file_name(name)) {
        _ if !target.is_symlink() => target.to_owned(),
        Some(original) if original.is_symlink() && same_file(&original, &real) => original,
        _ => real,
    }
}

/// The steps, and the name under which the old database stays, if there is one.
pub fn plan(target: &Path) -> (Vec<InstallStep>, Option<PathBuf>) {
    let suffixes = || SIDECAR_SUFFIXES.into_iter().chain([""]);
    let taken = |name: &Path| suffixes().any(|suffix| files::is_taken(&with_suffix(name, suffix)));
    let fresh = files::dated_name(&with_suffix(target, KEPT), Timestamp::now(), taken);
    let resumed = target.is_symlink().then(|| platform::resolve(target));

    let mut steps = Vec::new();
    for suffix in suffixes() {
        let path = with_suffix(target, suffix);
        let kept_before = resumed.as_ref().is_some_and(|kept| same_file(&path, &with_suffix(kept, suffix)));
        if path.exists() && !kept_before {
            steps.push(InstallStep::Keep { path, to: with_suffix(&fresh, suffix) });
        }
    }
    let kept = resumed.clone().or_else(|| (!steps.is_empty()).then(|| fresh.clone()));
    let sidecars = SIDECAR_SUFFIXES.map(|suffix| with_suffix(target, suffix));
    let detach: Vec<_> = sidecars.into_iter().filter(|path| files::is_taken(path)).collect();
    if resumed.is_none() && target.exists() && !detach.is_empty() {
        steps.push(InstallStep::Redirect { to: fresh });
    }
    steps.extend(detach.into_iter().map(|path| InstallStep::Detach { path }));
    steps.push(InstallStep::Replace);
    (steps, kept)
}

/// Each step is on disk before the next begins.
pub fn run(steps: &[InstallStep], target: &Path, staged: PendingFile) -> Result<()> {
    for step in steps {
        match step {
            InstallStep::Keep { path, to } => keep(path, to)?,
            InstallStep::Redirect { to } => redirect(target, to)?,
            InstallStep::Detach { path } => fs::remove_file(path).map_err(|error| Error::io(path, "move it", error))?,
            InstallStep::Replace => return staged.publish(true),
        }
        platform::sync_folder(folder_of(target)).map_err(|error| Error::io(target, "sync its folder", error))?;
    }
    Ok(())
}

fn keep(path: &Path, to: &Path) -> Result<()> {
    if fs::hard_link(platform::resolve(path), to).is_ok() {
        return Ok(());
    }
    // The volume has no hard links.
    let old = files::open(path, FileRole::Main, &ReadOptions::default())?;
    platform::require_space(folder_of(to), old.size())?;
    let copy = PendingFile::create(to, Some(path))?;
    files::copy(&old, copy.path(), &())?;
    if !old.unreadable().is_empty() {
        return Err(Error::io(path, "keep a whole copy of it", io::Error::other("parts of it cannot be read")));
    }
    if let Some(metadata) = old.metadata() {
        platform::copy_access(path, metadata, copy.path()).map_err(|error| Error::io(to, "set its mode", error))?;
    }
    copy.publish(false)
}

/// Where the volume has no symbolic links, the old file is without its log until the new one replaces it.
fn redirect(target: &Path, kept: &Path) -> Result<()> {
    let link = PendingFile::create(target, None)?;
    let name = Path::new(kept.file_name().unwrap_or_default());
    if fs::remove_file(link.path()).and_then(|()| platform::symlink(name, link.path())).is_ok() {
        fs::rename(link.path(), target).map_err(|error| Error::io(target, "replace it", error))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes of the main file and of the WAL that SQLite would open.
    fn seen(target: &Path) -> (String, Option<String>) {
        let real = platform::resolve(target);
        (fs::read_to_string(&real).unwrap(), fs::read_to_string(with_suffix(&real, "-wal")).ok())
    }

    fn run_first(count: usize, named: &Path) -> (usize, Option<PathBuf>) {
        let target = real_target(named);
        let (steps, kept) = plan(&target);
        let staged = PendingFile::create(&target, None).unwrap();
        fs::write(staged.path(), "new").unwrap();
        run(&steps[..count.min(steps.len())], &target, staged).unwrap();
        (steps.len(), kept)
    }

    #[test]
    fn stopped_after_any_step_it_leaves_the_old_database_and_can_be_finished() {
        let old = ("old".to_owned(), Some("old-wal".to_owned()));
        for (done, through_link) in (0..7).flat_map(|done| [(done, false), (done, true)]) {
            let folder = tempfile::tempdir().unwrap();
            let (target, link) = (folder.path().join("state.db"), folder.path().join("link"));
            for suffix in ["", "-wal", "-shm"] {
                fs::write(with_suffix(&target, suffix), format!("old{suffix}")).unwrap();
            }
            if platform::symlink(&target, &link).is_err() {
                return;
            }
            let named = if through_link { &link } else { &target };
            assert_eq!(run_first(done, named).0, 7);
            assert_eq!(seen(named), old, "after {done} steps");

            let kept = run_first(usize::MAX, named).1.unwrap();
            assert_eq!((seen(named), seen(&kept)), (("new".to_owned(), None), old.clone()), "after {done} steps");
            assert!(!target.is_symlink() && link.is_symlink() && !with_suffix(&target, "-shm").exists());
        }
    }
}
