//! The JSON documents that `salvage` and `inspect` produce.

mod checks;
mod merged;
mod tables;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use checks::{CheckMethod, Encryption, PageChecks};
pub use merged::{KeyRun, MergedTable};
pub(crate) use tables::is_zero;
pub use tables::{CellCounts, Evidence, Origin, SkippedRange, TableReport, TableStatus};

use crate::finding::Finding;

/// The version of the report's and the inspection's format.
pub const REPORT_VERSION: u32 = 1;

/// What a salvage did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub report_version: u32,
    /// The version of sqlite-rescue.
    pub tool_version: String,
    /// Verified, and no loss detected.
    pub complete: bool,
    /// The output passed every check, holds the rows planned, and the source did not change meanwhile.
    pub verified: bool,
    /// A fresh connection opened the output and read its schema.
    pub opens_cleanly: bool,
    /// What `integrity_check` and the full-text and R-tree checks said: `["ok"]`, or their complaints.
    pub integrity_check: Vec<String>,
    /// Rows whose parent is missing. Healthy files have these too, so they decide nothing.
    pub foreign_key_check: Vec<ForeignKeyViolation>,
    /// What could not be checked for want of the application's own SQLite, collations, functions, tokenizers or modules.
    pub unchecked: Vec<String>,
    /// What the operator should know before installing the output.
    pub warnings: Vec<String>,
    /// Statements for the application's own SQLite to run before it uses the output: one for each index that was
    /// rebuilt here and could not be shown to be right for it.
    #[serde(default)]
    pub reindex: Vec<String>,
    /// The database written; null if none was.
    pub output: Option<OutputFile>,
    /// The name of the table of notes, if the output has one.
    pub notes_table: Option<String>,
    /// The name of the table of unplaced and rejected records, if the output has one.
    pub lost_and_found_table: Option<String>,
    /// For a merge, what became of each table's rows. In JSON it is otherwise left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub merged: BTreeMap<String, MergedTable>,
    /// What was found in the source and what came back.
    #[serde(flatten)]
    pub assessment: Assessment,
}

/// What `inspect` found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Inspection {
    /// The version of this format.
    pub report_version: u32,
    /// The version of sqlite-rescue.
    pub tool_version: String,
    /// What was found, and what a salvage would return.
    #[serde(flatten)]
    pub assessment: Assessment,
}

/// The state of a source, and the rows that come back from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Assessment {
    /// Something is wrong with the source, whether or not it costs rows.
    pub damaged: bool,
    /// True unless the evidence shows that every row and schema object comes back.
    pub loss_detected: bool,
    /// The files read.
    pub source: SourceReport,
    /// Every table, under its exact name.
    pub tables: BTreeMap<String, TableReport>,
    /// Where each table cell that was seen went.
    pub cells: CellCounts,
    /// The findings folded into events, the gravest first.
    pub incidents: Vec<Incident>,
    /// The findings, the gravest first.
    pub findings: Vec<Finding>,
    /// How many further findings were only counted.
    pub findings_omitted: u64,
    /// Other processes that have the file or a sidecar open.
    pub holders: Vec<Holder>,
    /// False where this platform or user cannot see every process's files.
    pub holders_checked: bool,
    /// What each backup gave. In JSON it is left out if there was none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backups: Vec<BackupUse>,
}

/// What one backup gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BackupUse {
    /// As given.
    pub path: String,
    /// The rows that came from it, wholly or in part.
    pub rows_taken: u64,
    /// If it gave none, how many rows it has that the result lacks; else null.
    pub rows_left: Option<u64>,
}

/// The files that were read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SourceReport {
    /// The main file first.
    pub files: Vec<InputFile>,
    /// None of them changed during the run.
    pub unchanged: bool,
    /// Whether its pages have checksums or HMACs, and what those showed.
    #[serde(default)]
    pub page_checks: PageChecks,
    /// Null unless it is encrypted.
    #[serde(default)]
    pub encryption: Option<Encryption>,
}

/// What a file is to its database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileRole {
    /// The database file.
    Main,
    /// Its write-ahead log.
    Wal,
    /// Its rollback journal.
    Journal,
    /// Its WAL index, which holds no rows.
    Shm,
    /// An older copy, or one of that copy's sidecars.
    Backup,
    /// The second write-ahead log of a database in wal2 mode.
    Wal2,
}

/// A file that was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct InputFile {
    /// As given.
    pub path: String,
    /// What it is to the database.
    pub role: FileRole,
    /// Its size on disk, or for a member of an archive when taken out of it.
    pub bytes: u64,
    /// Of those bytes, in hexadecimal.
    pub sha256: String,
    /// The file on disk that it is a member of. In JSON it is left out if there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<InputArchive>,
}

/// An archive or image from which a file was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct InputArchive {
    /// As given.
    pub path: String,
    /// Its size on disk.
    pub bytes: u64,
    /// Of the bytes on disk, in hexadecimal.
    pub sha256: String,
}

/// The database that was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OutputFile {
    /// As given.
    pub path: String,
    /// Its size.
    pub bytes: u64,
    /// In hexadecimal.
    pub sha256: String,
    /// It is encrypted, with the source's key and settings.
    #[serde(default)]
    pub encrypted: bool,
}

/// The rows of one table that break one foreign key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ForeignKeyViolation {
    /// The child table.
    pub table: String,
    /// The table that lacks the parents.
    pub parent: String,
    /// How many rows lack their parent.
    pub rows: u64,
    /// The first few of their rowids.
    pub rowids: Vec<i64>,
}

/// A process that has a database's file open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Holder {
    /// The process.
    pub pid: u32,
    /// Its name.
    pub command: String,
    /// The file that it holds.
    pub path: String,
    /// The file has been deleted, and lives only as long as the process holds it.
    pub deleted: bool,
    /// A path through which the held file can be read, even if deleted.
    pub descriptor: Option<String>,
}

/// One event that explains a group of findings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Incident {
    /// A stable name for the kind of event, such as `truncation`.
    pub cause: String,
    /// What happened, in a sentence.
    pub summary: String,
    /// What usually causes that, worded no more surely than the evidence allows.
    pub likely_cause: String,
    /// The observations behind it.
    pub evidence: Vec<String>,
    /// The first few pages concerned.
    pub pages: Vec<u32>,
}
