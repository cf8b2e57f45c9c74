//! What a snapshot says about itself.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::{FileRole, Holder};
use crate::runbook::Health;

/// The version of the manifest's format, and of the other documents about a snapshot.
pub const SNAPSHOT_VERSION: u32 = 1;

/// The content of `manifest.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of this format.
    pub snapshot_version: u32,
    /// The version of sqlite-rescue.
    pub tool_version: String,
    /// When the copying began, in UTC.
    pub created: String,
    /// The absolute path of the database that was copied.
    pub source: String,
    /// Neither the database nor a log changed or appeared during the copying.
    pub unchanged: bool,
    /// The main file first.
    pub files: Vec<SnapshotFile>,
    /// What an inspection of the copy found.
    pub health: Option<Health>,
    /// Other processes that had the database open.
    pub holders: Vec<Holder>,
    /// False where not every process could be looked at.
    pub holders_checked: bool,
}

impl Manifest {
    /// Every byte was read, and all files are of one moment.
    pub fn is_exact(&self) -> bool {
        self.unchanged && self.files.iter().all(|file| file.unreadable.is_empty())
    }
}

/// One file of a snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SnapshotFile {
    /// Its name in the snapshot.
    pub name: String,
    /// What it is to the database.
    pub role: FileRole,
    /// Where it was copied from.
    pub source: String,
    /// How the copying went.
    pub status: CopyStatus,
    /// The size of the copy.
    pub bytes: u64,
    /// Of the copy, in hexadecimal; null if the file was missing.
    pub sha256: Option<String>,
    /// When the original was last written, in UTC.
    pub modified: Option<String>,
    /// The original's permissions, in octal.
    pub mode: Option<String>,
    /// Ranges that could not be read and are zeros in the copy; `end` is exclusive.
    pub unreadable: Vec<Range<u64>>,
}

/// How the copying of one file went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CopyStatus {
    /// The copy is exact.
    Copied,
    /// Some ranges could not be read.
    ZeroFilled,
    /// The original was written to meanwhile.
    Changed,
    /// The main file was not there, only its log.
    Missing,
}
