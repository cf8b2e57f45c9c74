//! What a merge did to each table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What became of one table's rows. Each row of the other file is in exactly one of the first six counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MergedTable {
    /// Rows that the current file has too.
    pub shared: u64,
    /// Rows that only the other file had.
    pub added: u64,
    /// Rows that replace the current file's version: only the other file changed them, or has them whole.
    pub updated: u64,
    /// Rows that only the current file has changed since the base.
    pub outdated: u64,
    /// Rows that the current file has deleted since the base.
    pub deleted: u64,
    /// Rows that are in `lost_and_found`, from this merge or an earlier one.
    pub set_aside: u64,
    /// Of the added rows, those that got a new key.
    pub renumbered: u64,
    /// Rows of the current file that went, because the other file has deleted them since the base.
    pub removed: u64,
    /// The other file's integer keys that are different in the output.
    pub new_keys: Vec<KeyRun>,
}

/// Consecutive keys that were moved together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeyRun {
    /// The first of them in the other file.
    pub from: i64,
    /// The first of them in the output.
    pub to: i64,
    /// How many they are.
    pub count: i64,
}
