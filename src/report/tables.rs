//! What comes back of each table.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::finding::Code;

/// How much of a table comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TableStatus {
    /// Every row, exactly.
    Complete,
    /// Some rows are lost or noted, or nothing proves otherwise.
    Partial,
    /// No row.
    Lost,
}

impl TableStatus {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Partial => "partial",
            Self::Lost => "lost",
        }
    }
}

/// Where a row came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// A page of the table, attached to its tree or not.
    Table,
    /// Wholly or partly from the table's indexes.
    Index,
    /// Wholly or partly from a full-text table; for such a table, from the table that it mirrors.
    Search,
    /// An earlier image of a lost page, in the WAL or journal.
    Log,
    /// An old copy on a free page, or in the unused space of one of the table's own.
    FreePage,
    /// A backup.
    Backup,
    /// Made up, on request, as the parent of surviving rows.
    Placeholder,
    /// The other file of a merge.
    Other,
}

impl Origin {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::Index => "index",
            Self::Search => "search",
            Self::Log => "log",
            Self::FreePage => "free_page",
            Self::Backup => "backup",
            Self::Placeholder => "placeholder",
            Self::Other => "other",
        }
    }
}

/// What shows that a table is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evidence {
    /// Every pointer from its root leads to a sound page that has the right keys.
    Pointers,
    /// Pointers are lost, but every page of the file is accounted for, so none of its leaves can be missing.
    PageAccounting,
    /// A whole index lists exactly its rows.
    Index,
    /// Where a pointer is lost, the rowids leave no room for another row.
    ConsecutiveRowids,
    /// Its AUTOINCREMENT counter leaves no room for a later row.
    Counter,
    /// Its rows lie in other tables that are complete, or were made again from them.
    OtherTables,
}

/// What comes back of one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TableReport {
    /// How much of it comes back.
    pub status: TableStatus,
    /// Why it is complete; empty if it is not. In JSON it is then left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
    /// Rows in the output.
    pub rows: u64,
    /// Rows in the source before the damage; null unless something proves it.
    pub expected_rows: Option<u64>,
    /// Rows in the output that have a note.
    pub noted_rows: u64,
    /// Of those, the rows of which a value is lost, wholly or in part. In JSON it is left out if 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub partial_rows: u64,
    /// Rows that went to `lost_and_found` instead.
    pub rejected_rows: u64,
    /// The rows in the output, by where they came from.
    pub origins: BTreeMap<Origin, u64>,
    /// Every lost row lies in one of these, and no row that came back without a note does.
    pub skipped_ranges: Vec<SkippedRange>,
    /// SQLite or a virtual table keeps this table for itself.
    pub internal: bool,
    /// It can be rebuilt from other tables, so damage to it is no loss.
    pub derived: bool,
    /// Its rows were left out on request.
    pub excluded: bool,
    /// The first rows of a `recovered_N` table, as text, to help in naming it.
    pub sample_rows: Vec<Vec<String>>,
}

pub(crate) fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl TableReport {
    pub(crate) fn empty() -> Self {
        Self {
            status: TableStatus::Complete,
            evidence: Vec::new(),
            rows: 0,
            expected_rows: None,
            noted_rows: 0,
            partial_rows: 0,
            rejected_rows: 0,
            origins: BTreeMap::new(),
            skipped_ranges: Vec::new(),
            internal: false,
            derived: false,
            excluded: false,
            sample_rows: Vec::new(),
        }
    }

    /// Takes back the claim that it is complete.
    pub(crate) fn withdraw_proof(&mut self) {
        self.status = if self.rows == 0 { TableStatus::Lost } else { TableStatus::Partial };
        self.evidence.clear();
    }

    /// How many rows did not come back in any form, if that is known.
    pub fn rows_lost(&self) -> Option<u64> {
        let real = self.rows.saturating_sub(self.origins.get(&Origin::Placeholder).copied().unwrap_or(0));
        if self.status == TableStatus::Complete {
            Some(0)
        } else {
            self.expected_rows.map(|all| all.saturating_sub(real))
        }
    }

    /// Puts the ranges of rowids in order, and drops those that lie inside another.
    pub(crate) fn merge_ranges(&mut self) {
        self.skipped_ranges.sort_by_key(|range| (range.first, std::cmp::Reverse(range.last.unwrap_or(i64::MAX))));
        self.skipped_ranges
            .dedup_by(|range, before| range.last.is_some() && before.last.is_none_or(|end| range.last <= Some(end)));
    }
}

/// Keys between which rows are or may be lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SkippedRange {
    /// The lowest rowid; null for an open end, and in a WITHOUT ROWID table.
    pub first: Option<i64>,
    /// The highest rowid; null for an open end, and in a WITHOUT ROWID table.
    pub last: Option<i64>,
    /// In a WITHOUT ROWID table, the surviving key before the range, as SQL literals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_key: Option<Vec<String>>,
    /// In a WITHOUT ROWID table, the surviving key after the range, as SQL literals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_key: Option<Vec<String>>,
    /// The damaged pages that held the range, where known.
    pub pages: Vec<u32>,
    /// The finding that explains it.
    pub reason: Code,
    /// What an index still knows of the first rows lost here: column names and SQL literals.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_keys: Vec<BTreeMap<String, String>>,
}

impl SkippedRange {
    /// Its rowids in words, unless it has none.
    pub(crate) fn rowids_text(&self) -> Option<String> {
        Some(match (self.first, self.last) {
            (Some(first), Some(last)) if first == last => format!("rowid {first}"),
            (Some(first), Some(last)) => format!("rowids {first} to {last}"),
            (Some(first), None) => format!("rowids from {first}"),
            (None, last) => format!("rowids up to {}", last?),
        })
    }

    /// The range of one rowid; without one, of every key.
    pub(crate) fn of_row(rowid: Option<i64>, reason: Code) -> Self {
        Self {
            first: rowid,
            last: rowid,
            first_key: None,
            last_key: None,
            pages: Vec::new(),
            reason,
            lost_keys: Vec::new(),
        }
    }
}

/// Where the table cells that were seen went: `seen` is the sum of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CellCounts {
    /// Cells on the pages of tables and on pages without an owner. Pages on a sound freelist do not count.
    pub seen: u64,
    /// Written without a note.
    pub written: u64,
    /// Written with a note.
    pub noted: u64,
    /// Sent to `lost_and_found`.
    pub lost_and_found: u64,
    /// Left out as deleted rows, older versions or second copies.
    pub stale: u64,
    /// Left out with an excluded table, or because their table is rebuilt.
    pub skipped: u64,
}
