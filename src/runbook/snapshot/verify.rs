//! Checking that a snapshot is still what was taken.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Manifest, SNAPSHOT_VERSION, sums};
use crate::error::{Error, ErrorKind, Result};
use crate::format::ByteSource;
use crate::progress::{Progress, Stage};
use crate::report::FileRole;
use crate::runbook::files;
use crate::source::{CHECKSUMS, MANIFEST, ReadOptions, SnapshotFolder, file_named, names, read_json};

/// Far above the few lines that a snapshot's checksums take.
const CHECKSUMS_BYTES: usize = 1 << 16;

/// The result of checking a snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SnapshotCheck {
    /// The version of this format.
    pub snapshot_version: u32,
    /// Every file is as it was when the snapshot was taken.
    pub intact: bool,
    /// By name.
    pub files: Vec<FileCheck>,
}

/// The result of checking one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileCheck {
    /// Its name in the snapshot.
    pub name: String,
    /// What was found.
    pub status: CheckStatus,
}

/// What the check of one file found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckStatus {
    /// It is as it was.
    Intact,
    /// Its content differs.
    Changed,
    /// It is gone.
    Missing,
    /// It, or a part of it, cannot be read.
    Unreadable,
    /// A log that was not there before, and would be read with the database.
    Unexpected,
}

/// Hashes the files of the snapshot in `folder` again, and compares them with its manifest and its checksums.
pub fn verify_snapshot(folder: &Path, progress: &dyn Progress) -> Result<SnapshotCheck> {
    let (manifest_path, sums_path) = (folder.join(MANIFEST), folder.join(CHECKSUMS));
    if !manifest_path.exists() && !sums_path.exists() {
        let cause = format!("this is not a snapshot: it has neither {MANIFEST} nor {CHECKSUMS}");
        return Err(Error::new(ErrorKind::Io, folder, cause, "Name the dated folder that `snapshot` made."));
    }
    let listed = read_sums(folder);
    let manifest = read_json::<Manifest>(&manifest_path).ok();
    let recorded: BTreeMap<_, _> = (manifest.iter().flat_map(|manifest| &manifest.files))
        .filter_map(|file| Some((file_named(folder, &file.name)?, file.sha256.clone()?)))
        .collect();

    let mut found = BTreeMap::new();
    let mut paths: Vec<_> = listed.keys().chain(recorded.keys()).collect();
    paths.sort();
    paths.dedup();
    progress.begin(Stage::Copy, paths.iter().filter_map(|path| path.metadata().ok()).map(|it| it.len()).sum());
    // Of two records that disagree, the one that the file bears out is the right one.
    let mut sums_sound = listed.contains_key(&manifest_path) && recorded.keys().all(|path| listed.contains_key(path));
    for path in paths {
        let status = match hash(path, progress) {
            Ok(sha256) if listed.get(path) == Some(&sha256) => CheckStatus::Intact,
            Ok(sha256) if recorded.get(path) == Some(&sha256) => {
                sums_sound = false;
                CheckStatus::Intact
            }
            Ok(_) => CheckStatus::Changed,
            Err(status) => status,
        };
        found.insert(path.clone(), status);
    }
    for (path, sound) in [(manifest_path, manifest.is_some()), (sums_path, sums_sound)] {
        if !sound {
            let status = if path.exists() { CheckStatus::Changed } else { CheckStatus::Missing };
            found.insert(path, status);
        }
    }
    if let Some(main) = SnapshotFolder::read(folder).and_then(|snapshot| snapshot.main(folder)) {
        for log in names::LOGS.into_iter().filter_map(|role| names::find(&main, role)) {
            found.entry(log).or_insert(CheckStatus::Unexpected);
        }
    }
    let name = |path: PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let files: Vec<_> = found.into_iter().map(|(path, status)| FileCheck { name: name(path), status }).collect();
    let intact = files.iter().all(|file| file.status == CheckStatus::Intact);
    Ok(SnapshotCheck { snapshot_version: SNAPSHOT_VERSION, intact, files })
}

/// The hashes on the lines that can be read and that name a file of this folder.
fn read_sums(folder: &Path) -> BTreeMap<PathBuf, String> {
    let Ok(file) = files::open(&folder.join(CHECKSUMS), FileRole::Backup, &ReadOptions::default()) else {
        return BTreeMap::new();
    };
    let text = file.read(0, CHECKSUMS_BYTES);
    let lines = text.split(|&byte| byte == b'\n').filter_map(sums::parse);
    let inside = lines.filter(|(_, name)| Path::new(name).file_name() == Some(name));
    inside.map(|(sha256, name)| (folder.join(name), sha256)).collect()
}

fn hash(path: &Path, progress: &dyn Progress) -> Result<String, CheckStatus> {
    let failure = if path.exists() { CheckStatus::Unreadable } else { CheckStatus::Missing };
    let file = files::open(path, FileRole::Backup, &ReadOptions::default()).map_err(|_| failure)?;
    files::stream(&file, &mut io::sink(), progress).ok().filter(|_| file.unreadable().is_empty()).ok_or(failure)
}
