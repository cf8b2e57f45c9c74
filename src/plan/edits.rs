//! How an output is to differ from the rows that survive in its source.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::finding::Findings;
use crate::format::{FileSettings, Value};
use crate::report::{MergedTable, Origin};
use crate::rows::Note;
use crate::schema::{Entry, Table};
use crate::source::Source;
use crate::survey::{Key, KeyOrder};

/// Changes on top of a [`Plan`](super::Plan). With none, the output is a salvage.
///
/// Indexes, AUTOINCREMENT counters and the index of a full-text or R-tree table follow by themselves, so leave tables
/// whose role is `Derived` alone. The `_content` of a full-text table that triggers fill from another table follows
/// too, unless it has edits of its own.
#[derive(Default)]
pub struct Edits {
    /// All of the output's schema rows, if they differ from the source's. A table keeps the source's rows of its name.
    pub schema: Option<Vec<Entry>>,
    /// The output's settings, such as its `user_version`, if they differ from the source's.
    pub settings: Option<FileSettings>,
    /// By their names in the output.
    pub tables: BTreeMap<String, TableEdits>,
    /// One whose severity is `loss` makes the result partial.
    pub findings: Findings,
    pub warnings: Vec<String>,
    /// For the report of a merge.
    pub merged: BTreeMap<String, MergedTable>,
    /// The other files that were read. They are listed in the report, and no output may replace them.
    pub sources: Vec<Arc<Source>>,
}

/// The changes to one table.
#[derive(Default)]
pub struct TableEdits {
    /// The name of the source's table whose rows it starts with, if that is another.
    pub renamed_from: Option<String>,
    /// It starts empty. Otherwise the source's rows are cut, or filled with defaults, to its number of fields.
    pub drops_source_rows: bool,
    /// The keys of source rows to leave out; see [`key_of`].
    pub removed: BTreeSet<Key>,
    /// Each is added, or takes the place of the row with its key. NOT NULL, affinity and STRICT types must hold.
    pub rows: Vec<NewRow>,
    pub aside: Vec<AsideRow>,
    /// Why the table cannot be called complete. A note on a row does not do that by itself.
    pub shortfall: Option<String>,
}

/// A row for a table, as [`Row`](super::Row) describes it.
#[derive(Clone, Debug)]
pub struct NewRow {
    pub rowid: Option<i64>,
    pub values: Vec<Value<'static>>,
    pub origin: Origin,
    pub note: Option<Note>,
}

/// A row for `lost_and_found`.
#[derive(Clone, Debug)]
pub struct AsideRow {
    pub rowid: Option<i64>,
    pub values: Vec<Value<'static>>,
    /// Completes "Row 7 of t was left out of that table: …".
    pub reason: String,
}

impl Edits {
    pub fn table(&mut self, name: &str) -> &mut TableEdits {
        self.tables.entry(name.to_owned()).or_default()
    }
}

impl TableEdits {
    pub(super) fn changes_rows(&self) -> bool {
        self.drops_source_rows || !self.removed.is_empty() || !self.rows.is_empty()
    }
}

/// How the rows of a WITHOUT ROWID table sort.
pub(super) fn key_order(table: &Table, settings: &FileSettings) -> Option<KeyOrder> {
    Some(KeyOrder::new(table.key.as_ref()?, settings.geometry.encoding, settings.ignores_desc))
}

/// The key of a row of `table`. `None` if it lacks its rowid, or has too few values.
pub fn key_of(table: &Table, settings: &FileSettings, rowid: Option<i64>, values: &[Value<'_>]) -> Option<Key> {
    key_order(table, settings).map_or(rowid.map(Key::Rowid), |order| order.key(values))
}
