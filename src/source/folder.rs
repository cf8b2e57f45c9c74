//! The part of a snapshot's manifest that is needed to read the snapshot as a source.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{SourceFile, read_json};
use crate::report::FileRole;

pub const MANIFEST: &str = "manifest.json";
pub const CHECKSUMS: &str = "SHA256SUMS.txt";

#[derive(Clone, Deserialize)]
pub struct SnapshotFolder {
    #[serde(rename = "snapshot_version")]
    _version: u32,
    /// Where the main file was copied from.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub source: Option<String>,
    /// False if the database was written to while the snapshot was taken.
    pub unchanged: Option<bool>,
    files: Vec<Entry>,
}

#[derive(Clone, Deserialize)]
struct Entry {
    name: String,
    role: FileRole,
    sha256: Option<String>,
    #[serde(default)]
    unreadable: Vec<Range<u64>>,
}

impl SnapshotFolder {
    /// `None` if `folder` is not a snapshot.
    pub fn read(folder: &Path) -> Option<Self> {
        read_json(&folder.join(MANIFEST)).ok()
    }

    /// Where the main file is, or would be.
    pub fn main(&self, folder: &Path) -> Option<PathBuf> {
        file_named(folder, &self.files.iter().find(|file| file.role == FileRole::Main)?.name)
    }

    /// The listed files that are gone, and those among the `opened` that no longer have their hash.
    pub fn tampered(&self, folder: &Path, opened: &[&SourceFile]) -> Vec<PathBuf> {
        let differs = |file: &Entry| {
            let (path, sha256) =
                file_named(folder, &file.name).zip(file.sha256.as_ref().filter(|_| file.role != FileRole::Shm))?;
            let changed =
                opened.iter().any(|it| it.path().file_name() == path.file_name() && it.describe().sha256 != *sha256);
            (changed || !path.exists()).then_some(path)
        };
        self.files.iter().filter_map(differs).collect()
    }

    /// What could not be read when the snapshot took the file at `path`.
    pub fn zero_filled(&self, path: &Path) -> impl Iterator<Item = Range<u64>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.files.iter().filter(move |file| file.name == name).flat_map(|file| file.unreadable.clone())
    }
}

/// The file that a manifest means by `name`, which JSON cannot hold exactly unless it is UTF-8.
/// `None` for a name that leads out of the folder.
pub fn file_named(folder: &Path, name: &str) -> Option<PathBuf> {
    let listed = fs::read_dir(folder).ok()?.flatten().find(|entry| entry.file_name().to_string_lossy() == name);
    listed.map(|entry| entry.path()).or_else(|| (Path::new(name).file_name()? == name).then(|| folder.join(name)))
}
