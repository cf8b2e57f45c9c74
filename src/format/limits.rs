//! Bounds on what a file can make us do. Each lies at or above what SQLite itself accepts.

/// Levels of a b-tree. SQLite gives up at 20.
pub const TREE_DEPTH: usize = 32;
/// Fields of a record: SQLite's hard limit on columns, and a rowid.
pub const FIELDS: usize = 32_768;
/// Bytes of one record.
pub const RECORD_BYTES: u64 = i32::MAX as u64;
/// Rows of the schema.
pub const SCHEMA_OBJECTS: usize = 200_000;
/// Bytes of SQL in the whole schema.
pub const SCHEMA_BYTES: usize = 256 << 20;
/// Findings kept for each code. The rest are only counted.
pub const FINDINGS_PER_CODE: usize = 1_000;
