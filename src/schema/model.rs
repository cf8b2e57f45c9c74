//! What the schema says, as far as reading rows needs it.

use crate::format::{PageNo, Value};

/// One row of `sqlite_schema`, decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// `table`, `index`, `view` or `trigger`, as found.
    pub kind: String,
    pub name: String,
    pub table_name: String,
    pub root: Option<PageNo>,
    pub sql: Option<String>,
    /// The stored bytes of `name`, `table_name` and `sql`, where decoding them loses something.
    pub raw: Option<[Vec<u8>; 3]>,
    /// The text was cut short or lay in damaged bytes.
    pub damaged: bool,
    /// It came from `--schema` or a backup, not from the source, so its root is only a hint.
    pub borrowed: bool,
}

impl Entry {
    /// A sound row that has no root page.
    pub fn new(kind: &str, name: &str, table_name: &str, sql: Option<String>) -> Self {
        let [kind, name, table_name] = [kind, name, table_name].map(str::to_owned);
        Self { kind, name, table_name, root: None, sql, raw: None, damaged: false, borrowed: false }
    }
}

/// An object's position in its [`Schema`](super::Schema).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub u32);

/// A schema row fit to be written, and what its SQL means.
#[derive(Clone, Debug)]
pub struct Object {
    pub entry: Entry,
    pub definition: Definition,
}

#[derive(Clone, Debug)]
pub enum Definition {
    Table(Table),
    Index(Index),
    VirtualTable(VirtualTable),
    View,
    Trigger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    Blob,
    Text,
    Numeric,
    Integer,
    Real,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Collation {
    Binary,
    NoCase,
    RTrim,
    /// One that only the application has.
    Custom(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generated {
    No,
    Virtual,
    Stored,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub declared_type: String,
    pub affinity: Affinity,
    pub collation: Collation,
    /// Declared, or implied by the key of a WITHOUT ROWID or STRICT table.
    pub not_null: bool,
    pub generated: Generated,
    /// What a generated column is computed from, as SQL text.
    pub expression: Option<String>,
    /// What a record too short to hold this column reads as, with affinity applied and text in the database's
    /// encoding. `None` if the default is not a constant.
    pub default: Option<Value<'static>>,
    /// The column may have been added later, with a default that versions of SQLite read differently.
    pub default_varies: bool,
    /// The values that a `CHECK (column IN (…))` admits; empty if there is no such check.
    pub choices: Vec<Value<'static>>,
}

/// One field of an index entry or of a WITHOUT ROWID key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPart {
    pub source: KeySource,
    pub collation: Collation,
    pub descending: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    /// A position in [`Table::columns`].
    Column(usize),
    Rowid,
    /// An expression, as SQL text.
    Expression(String),
}

#[derive(Clone, Debug)]
pub struct ForeignKey {
    /// Positions in the child's columns.
    pub columns: Vec<usize>,
    pub parent: String,
    /// Empty for the parent's primary key.
    pub parent_columns: Vec<String>,
}

/// What a table is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An ordinary table, or one that serves a module we do not know.
    User,
    /// `sqlite_sequence`.
    Sequence,
    /// `sqlite_stat1` and its kin.
    Statistics,
    /// A table in which a known module keeps data that exists nowhere else.
    Shadow(ObjectId),
    /// A table that its virtual table can rebuild from other tables.
    Derived(ObjectId),
}

#[derive(Clone, Debug)]
pub struct Table {
    /// In declared order.
    pub columns: Vec<Column>,
    /// The column in each field of a record. Virtual columns have none; a key column may have two.
    pub fields: Vec<usize>,
    pub rowid_alias: Option<usize>,
    /// For a WITHOUT ROWID table, the key that leads each record.
    pub key: Option<Vec<KeyPart>>,
    /// The columns of the declared primary key.
    pub primary_key: Vec<usize>,
    /// The fewest fields a record can have: later columns could have come from ADD COLUMN.
    pub min_fields: usize,
    pub strict: bool,
    pub autoincrement: bool,
    /// Each CHECK expression, as SQL text.
    pub checks: Vec<String>,
    pub foreign_keys: Vec<ForeignKey>,
    /// Automatic indexes too.
    pub indexes: Vec<ObjectId>,
    pub role: Role,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub table: ObjectId,
    /// Every field of an entry: the declared key, then the rowid or the rest of the table's key.
    pub parts: Vec<KeyPart>,
    /// How many of `parts` were declared.
    pub key_len: usize,
    pub unique: bool,
    /// A partial index's WHERE expression, as SQL text.
    pub filter: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Module {
    Fts3,
    Fts4,
    Fts5,
    RTree,
    RTreeI32,
    Geopoly,
    Other(String),
}

/// Where a full-text table keeps its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// In its own `_content` table. Modules without text count as this too.
    Own,
    External {
        table: String,
        rowid: String,
    },
    None,
}

#[derive(Clone, Debug)]
pub struct VirtualTable {
    pub module: Module,
    /// The module's arguments as written.
    pub arguments: Vec<String>,
    /// The declared columns of a known module, without its options.
    pub columns: Vec<String>,
    pub content: Content,
    /// Its shadow tables by suffix (`content`, `data`, `node`, …).
    pub shadows: Vec<(String, ObjectId)>,
    /// How triggers fill it from an ordinary table, if they plainly do.
    pub mirror: Option<Mirror>,
    /// The ways in which triggers give an external-content table other text than its content has.
    pub feeds: Vec<Feed>,
    /// An UPDATE trigger can take a row out of it for good, as when rows are marked deleted.
    pub drops_rows: bool,
}

/// A trigger's INSERT into a full-text table.
#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    Row(FeedRow),
    /// It reads more than the trigger's own row.
    Query,
}

/// An INSERT of expressions, as SQL text, on the row `new` of `table`.
#[derive(Clone, Debug, PartialEq)]
pub struct FeedRow {
    pub table: ObjectId,
    pub rowid: String,
    /// One for each of [`VirtualTable::columns`].
    pub values: Vec<String>,
}

/// A full-text table that triggers keep in step with a table, row for row by rowid.
#[derive(Clone, Debug, PartialEq)]
pub struct Mirror {
    pub table: ObjectId,
    /// For each of [`VirtualTable::columns`], the pieces joined into it; `None` if the expression is not understood.
    pub columns: Vec<Option<Vec<Piece>>>,
    /// The insert trigger has a WHEN or WHERE, so not every row is mirrored.
    pub conditional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Literal(String),
    /// A position in the mirrored table's columns, and the text that stands in for NULL, if any does.
    Column {
        column: usize,
        if_null: Option<String>,
    },
}
