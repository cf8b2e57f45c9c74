//! What a plan hands to whoever writes it out.

use crate::codec::Storage;
use crate::error::Result;
use crate::format::{FileSettings, Value};
use crate::report::Origin;
use crate::rows::Note;
use crate::schema::{ObjectId, Schema};

/// A row for its own table.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// `None` in a WITHOUT ROWID table.
    pub rowid: Option<i64>,
    /// One value for each of the table's `fields`, as stored: a rowid alias is NULL here. From
    /// [`Contents::rows`], a short record stays short if it leaves out a DEFAULT that versions read differently.
    pub values: &'a [Value<'a>],
    pub page: Option<u32>,
    pub origin: Origin,
    pub note: Option<&'a Note>,
}

/// A record for `lost_and_found`.
#[derive(Clone, Copy, Debug)]
pub struct Stray<'a> {
    /// The top of the piece of tree that held it.
    pub root: u32,
    pub page: u32,
    pub rowid: Option<i64>,
    pub values: &'a [Value<'a>],
    /// The table that could not take it, and why; `None` if it has no provable table.
    pub rejected: Option<(ObjectId, &'a str)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableState {
    /// How many rows [`Contents::rows`] gives.
    pub rows: u64,
    /// They are all the source's rows, and none has a note.
    pub exact: bool,
    /// How many of them have lost a value or part of one.
    pub rows_with_unknown_values: u64,
    /// The user asked for this table's rows. If not, it is written empty.
    pub selected: bool,
    /// The size of the largest record on its pages.
    pub largest_record: usize,
}

impl TableState {
    /// Of a table that the source does not have.
    pub const NEW: Self =
        Self { rows: 0, exact: false, rows_with_unknown_values: 0, selected: true, largest_record: 0 };
}

/// How the entries that [`Contents::index_entries`] gives relate to the table's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexState {
    /// The tree is sound and in order, and has an entry for each row and no other. Of a partial index or an
    /// expression, only what can be checked without evaluating SQL has been checked.
    InStep,
    /// The tree is sound and in order, but its table has lost or gained rows.
    Sound,
    /// Only the entries that survive, as far as possible in order. Rows may lack one, and one may lack its row.
    Damaged,
}

/// Everything that goes into an output. Each stream can be run any number of times, from any thread.
pub trait Contents: Sync {
    fn settings(&self) -> FileSettings;

    /// The reserved bytes of each page, and any encryption or sums.
    fn storage(&self) -> Result<Storage>;

    fn schema(&self) -> &Schema;

    fn table_state(&self, table: ObjectId) -> TableState;

    /// A table's rows in key order, with no key twice. NOT NULL, affinity and STRICT types hold;
    /// CHECK and UNIQUE may not.
    fn rows(&self, table: ObjectId, sink: &mut dyn FnMut(Row<'_>) -> Result<()>) -> Result<()>;

    /// The rowids of the rows that edits have put into a table, which no index of the source knows.
    fn new_rowids(&self, _table: ObjectId) -> Vec<i64> {
        Vec::new()
    }

    fn index_state(&self, index: ObjectId) -> IndexState;

    /// An index's entries in the source's order, each with a value for every one of its `parts`.
    fn index_entries(&self, index: ObjectId, sink: &mut dyn FnMut(&[Value<'_>]) -> Result<()>) -> Result<()>;

    fn strays(&self, sink: &mut dyn FnMut(Stray<'_>) -> Result<()>) -> Result<()>;
}
