use std::path::PathBuf;

use super::record::{Confidence, Kind};
use crate::source::ReadOptions;

/// Which records are wanted. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How the source is read.
    pub read: ReadOptions,
    /// If not empty, only records that are or could be from these tables. Dropped tables count.
    pub tables: Vec<String>,
    /// Records with less are counted, but not returned.
    pub min_confidence: Confidence,
    /// If not empty, only these kinds. Otherwise rows, and at low confidence without `tables` every kind.
    pub kinds: Vec<Kind>,
    /// For [`export`](super::export): a new or empty folder that gets each blob as a file.
    pub blobs: Option<PathBuf>,
    /// For [`export`](super::export): give a CSV file the columns from `kind` on, as `kinds` and `blobs` do too.
    pub details: bool,
}

impl Options {
    pub(super) fn wants(&self, kind: Kind) -> bool {
        match self.kinds.is_empty() {
            true => kind == Kind::Row || (self.min_confidence == Confidence::Low && self.tables.is_empty()),
            false => self.kinds.contains(&kind),
        }
    }
}
