use std::path::PathBuf;

use crate::source::ReadOptions;

/// Which rows are wanted, and what may supply them. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RecoveryOptions {
    /// How the source is read.
    pub read: ReadOptions,
    /// Older copies that fill in what is lost, newest first.
    pub backups: Vec<PathBuf>,
    /// If not empty, only these tables get their rows.
    pub tables: Vec<String>,
    /// These tables are left empty.
    pub exclude_tables: Vec<String>,
    /// Make up noted parents for rows whose parent is lost.
    pub placeholders: bool,
    /// What stands in for a column's lost values: its name as `table.column`, and an SQL literal or plain text.
    /// In text, `{n}` becomes a number that differs from row to row.
    pub fillers: Vec<(String, String)>,
    /// Another copy, which is asked only if the source has lost definitions.
    pub(crate) relative: Option<PathBuf>,
}

impl RecoveryOptions {
    /// The other files that are read.
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.backups.iter().chain(self.read.files())
    }
}
