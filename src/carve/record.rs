//! What carving returns. These types are also the JSON format.

use schemars::JsonSchema;
use serde::Serialize;

use crate::named::named;
use crate::report::FileRole;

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
    /// What became of a row.
    Status {
        /// No live row is known to be a later version of it.
        Deleted = "deleted",
        /// An earlier version of a live row.
        Superseded = "superseded",
        /// Written by a transaction that never committed.
        Uncommitted = "uncommitted",
        /// Its place in the table is damaged, so it may have been live.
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
    /// Free pages and freeblocks hold only zeros, as `secure_delete` leaves them.
    pub wiped: bool,
    /// What limits the result.
    pub warnings: Vec<String>,
}
