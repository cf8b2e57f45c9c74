//! What carving returns. These types are also the JSON format.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::format::printable;
use crate::named::named;
use crate::report::{FileRole, InputFile};

/// The version of the `jsonl`, `csv` and `sqlite` formats.
pub const FORMAT_VERSION: u32 = 1;

/// A record that is in the files, but is not a live row.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Record {
    /// [`FORMAT_VERSION`].
    pub version: u32,
    /// Its table, if only one comes into question.
    pub table: Option<String>,
    /// The tables that it could be from, if there are several.
    pub candidates: Vec<String>,
    /// The table's definition was itself carved: the table was dropped or altered.
    pub table_dropped: bool,
    /// Null if it was overwritten, or the table has none.
    pub rowid: Option<i64>,
    /// The names that go with `values`; empty if they are not known.
    pub columns: Vec<String>,
    /// In declared order.
    pub values: Vec<Value>,
    /// A stored value is unknown.
    pub partial: bool,
    /// The surviving starts of unknown values.
    pub fragments: Vec<Fragment>,
    /// What became of the row.
    pub status: Status,
    /// How well the values are vouched for.
    pub confidence: Confidence,
    /// The file in which it lies.
    pub file: FileRole,
    /// Null in a log frame whose header is destroyed.
    pub page: Option<u32>,
    /// Of the cell's first byte, from the start of `file`.
    pub offset: u64,
    /// The kind of space in which it lies.
    pub region: Region,
    /// Where in the write-ahead log, if it is there.
    pub wal: Option<WalPosition>,
    /// How many copies were merged into this one, itself included.
    pub copies: u32,
    /// What it is. Unless it is a row, `table` and `rowid` are null, and `trace` says what it is a trace of.
    pub kind: Kind,
    /// Null for a row.
    pub trace: Option<Trace>,
    /// The rowid, if the cell has lost it and something else tells.
    pub found_rowid: Option<FoundRowid>,
    /// The commit that deleted the row, as `history` numbers them, if the log shows it.
    pub deleted_by: Option<u32>,
    /// Every place in which it lies, starting with the one given above.
    pub places: Vec<Location>,
    /// The files that its blobs were written to, if that was asked for.
    pub blob_files: Vec<BlobFile>,
    /// The version of sqlite-rescue that found it.
    pub tool_version: String,
    /// The hash of each file of the source, under the names that `file` has.
    pub sha256: BTreeMap<String, String>,
}

/// What a record that is no row was part of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Trace {
    /// The table or full-text table, if it is known.
    pub table: Option<String>,
    /// The index that held an entry, or several if their entries look alike.
    pub indexes: Vec<String>,
    /// The row that it stood for.
    pub rowid: Option<i64>,
}

/// A rowid that was not read from the record's own cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FoundRowid {
    /// The rowid.
    pub rowid: i64,
    /// What told it.
    pub from: RowidSource,
}

/// One place in which a record lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Location {
    /// The file.
    pub file: FileRole,
    /// Null in a log frame whose header is destroyed.
    pub page: Option<u32>,
    /// From the start of `file`.
    pub offset: u64,
    /// The kind of space.
    pub region: Region,
    /// Where in the write-ahead log, if it is there.
    pub wal: Option<WalPosition>,
}

/// A blob that was written as a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BlobFile {
    /// A position in [`Record::values`], from 0.
    pub column: usize,
    /// The file's name in the folder for blobs: its SHA-256 and an extension.
    pub name: String,
}

/// One column's value.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(into = "Json")]
#[schemars(with = "Json")]
#[non_exhaustive]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// An integer.
    Integer(i64),
    /// A float.
    Real(f64),
    /// Valid text.
    Text(String),
    /// The stored bytes of text that is not valid in the database's encoding.
    InvalidText(Vec<u8>),
    /// A blob.
    Blob(Vec<u8>),
    /// Overwritten, or never stored.
    Unknown,
}

/// A value: plain where JSON has the type, and otherwise an object with one key. Bytes are in hex.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Value")]
enum Json {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Infinite { real: String },
    InvalidText { invalid_text: String },
    Blob { blob: String },
    Unknown { unknown: bool },
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Integer(number) => Self::Integer(number),
            Value::Real(number) if number.is_finite() => Self::Real(number),
            Value::Real(number) => Self::Infinite { real: number.to_string() },
            Value::Text(text) => Self::Text(text),
            Value::InvalidText(bytes) => Self::InvalidText { invalid_text: hex::encode(bytes) },
            Value::Blob(bytes) => Self::Blob { blob: hex::encode(bytes) },
            Value::Unknown => Self::Unknown { unknown: true },
        }
    }
}

/// The start of a text or blob whose rest is lost.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Fragment {
    /// A position in [`Record::values`], from 0.
    pub column: usize,
    /// What survives.
    pub start: Value,
}

/// A frame of the write-ahead log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct WalPosition {
    /// From 1.
    pub frame: u32,
    /// 0 for the frames since the log was last reset, 1 for those before, and so on.
    pub generation: u32,
    /// The transaction, from 1 within its generation; null if it was never committed.
    pub commit: Option<u32>,
}

named! {
    /// What a record is.
    Kind {
        /// A table's row.
        Row = "row",
        /// An index's entry, whose row is neither live nor among the records.
        IndexEntry = "index_entry",
        /// The words that a full-text index still has of a text that is gone.
        SearchWords = "search_words",
        /// Freed overflow pages to which no cell leads: the rest of some long value.
        Overflow = "overflow",
    }
}

named! {
    /// What tells a lost rowid.
    RowidSource {
        /// A stale index entry that has the row's values.
        Index = "index",
        /// The cells on both sides, whose rowids leave room for exactly the records between them.
        Neighbours = "neighbours",
    }
}

named! {
    /// What became of a row.
    Status {
        /// The row was deleted, or its table dropped.
        Deleted = "deleted",
        /// An earlier version of a live row.
        Superseded = "superseded",
        /// Written by a transaction that never committed.
        Uncommitted = "uncommitted",
        /// Nothing decides whether the row was deleted or lives on.
        Undetermined = "undetermined",
    }
}

named! {
    /// How well a record's values are vouched for, the least first.
    #[derive(Default)]
    Confidence {
        /// The best of several readings, or one whose end nothing confirms. Its values may be wrong.
        Low = "low",
        /// The only reading of a cell that lost its start or its end, or that has a freed overflow chain.
        #[default]
        Medium = "medium",
        /// An untouched cell: a pointer leads to it, or it ends exactly where the next one starts.
        High = "high",
    }
}

named! {
    /// The kind of space in which a record lies.
    Region {
        /// Free space among the cells of a page.
        Freeblock = "freeblock",
        /// Between a page's cell pointers and its cells.
        Gap = "gap",
        /// A page that the freelist lists.
        FreelistLeaf = "freelist_leaf",
        /// Behind the list on a freelist trunk.
        FreelistTrunk = "freelist_trunk",
        /// A page that neither a tree nor the freelist reaches.
        DetachedPage = "detached_page",
        /// Among the surviving cells of a damaged page.
        DamagedPage = "damaged_page",
        /// A page beyond the database's size.
        PastEnd = "past_end",
        /// A page of the main file for which a log has the image that counts.
        ReplacedPage = "replaced_page",
        /// A frame that was superseded or never committed.
        WalFrame = "wal_frame",
        /// A page as it was before a transaction.
        JournalRecord = "journal_record",
        /// Behind a live value, on its last overflow page.
        OverflowTail = "overflow_tail",
        /// A cell that is in use. Only the words of a full-text index lie there.
        LiveCell = "live_cell",
    }
}

/// What a run found, beside the records.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Summary {
    /// The records that passed the filters.
    pub records: u64,
    /// Those left out only for their confidence.
    pub below_confidence: u64,
    /// Stale copies of live rows, which are never returned.
    pub live_copies: u64,
    /// Cells of the tables in which a search index keeps its workings. They are returned only if asked for by name.
    pub index_workings: u64,
    /// Nearly all free pages and freeblocks hold only zeros, as `secure_delete` leaves them.
    pub wiped: bool,
    /// What limits the result.
    pub warnings: Vec<String>,
    /// The index entries and freed overflow chains that were not asked for.
    pub other_traces: u64,
    /// There is a full-text index, and its words were not asked for.
    pub has_unread_words: bool,
    /// How much of the space that was searched is accounted for.
    pub free_space: FreeSpace,
    /// The version of sqlite-rescue.
    pub tool_version: String,
    /// The source's files.
    pub files: Vec<InputFile>,
}

impl Summary {
    /// Which version read which files, for people.
    pub(crate) fn origin_lines(&self) -> Vec<String> {
        let files = self.files.iter().map(|file| format!("  {}  {}", file.sha256, printable(&file.path)));
        [format!("Read by sqlite-rescue {} from (SHA-256):", self.tool_version)].into_iter().chain(files).collect()
    }
}

/// The bytes that are in no live cell, in the main file and in the logs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FreeSpace {
    /// All of them.
    pub bytes: u64,
    /// The zeros outside anything that was recognised.
    pub zeros: u64,
    /// Those that are neither zero nor part of anything that was recognised.
    pub unexplained: u64,
}

/// The name that the formats have for a file.
pub(super) fn file_name(role: FileRole) -> &'static str {
    match role {
        FileRole::Wal => "wal",
        FileRole::Wal2 => "wal2",
        FileRole::Journal => "journal",
        _ => "main",
    }
}
