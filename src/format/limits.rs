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
/// How far past the main file's end a small log may place a page. Each page up to there costs memory.
pub const ABSENT_PAGES: u32 = 1 << 20;
/// Absent pages that are allowed for each page that is there, so that memory stays in proportion to the input.
pub const ABSENT_PER_PAGE: u32 = 64;
/// Pages that are read to compare a log's commits, for each page of the files. A real log needs fewer than ten.
pub const READS_PER_LOGGED_PAGE: u64 = 64;
/// Pages that may be read for that however small the files are.
pub const LOGGED_READS: u64 = 1 << 22;
/// Trees whose claims on one orphan are weighed against each other.
pub const RIVALS: usize = 64;
/// Bytes that are read of a `--schema` file of SQL text.
pub const SCRIPT_BYTES: usize = 1 << 31;
/// Layers of compression and archives around a database. A `.tar.gz` has two.
pub const NESTING: usize = 8;
/// Members of one archive, and the bytes of their names.
pub const MEMBERS: usize = 2_000_000;
pub const MEMBER_NAME_BYTES: usize = 256 << 20;
/// Databases in one raw image, and as many WALs.
pub const IMAGE_DATABASES: usize = 10_000;
/// Bytes that are unpacked from any one file, and how many more for each of its own. Real data stays far below that.
pub const UNPACKED_BYTES: u64 = 1 << 30;
pub const UNPACKED_RATIO: u64 = 200;
/// The same ratio for a database whose header states its size. zstd shrinks zeros by a third of this.
pub const UNPACKED_DATABASE_RATIO: u64 = 100_000;
/// Bytes that are unpacked from a source that exists only in memory.
pub const UNPACKED_IN_MEMORY: u64 = 16 << 20;
/// Columns of a table that is made up for records without a definition: SQLite's usual limit.
pub const COLUMNS: usize = 2_000;
/// Lost rows of one table about which an index is asked, and rows on which a table and an index are compared singly.
pub const INDEXED_ROWS: usize = 2_000_000;
/// Bytes of a file that a lossy conversion to text has changed. Solving it takes about six times as much memory.
pub const LOSSY_TEXT_BYTES: u64 = 512 << 20;
