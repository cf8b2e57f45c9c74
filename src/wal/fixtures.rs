//! Logs written by real SQLite.

use rusqlite::Connection;
use tempfile::TempDir;

/// An open database with a table `t` of 300 rows.
pub struct Store {
    connection: Connection,
    folder: TempDir,
}

impl Store {
    pub fn new(page_size: u32, journal_mode: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Self { connection: Connection::open(folder.path().join("db")).unwrap(), folder };
        store.run(&format!(
            "PRAGMA page_size = {page_size};
             CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT);
             WITH RECURSIVE n(i) AS (VALUES(1) UNION ALL SELECT i + 1 FROM n WHERE i < 300)
             INSERT INTO t SELECT i, printf('%d %.*c', i, {page_size} / 8, 'a') FROM n;
             PRAGMA journal_mode = {journal_mode}; PRAGMA wal_autocheckpoint = 0;"
        ));
        store
    }

    pub fn run(&self, sql: &str) -> &Self {
        self.connection.execute_batch(sql).unwrap();
        self
    }

    /// The bytes of the database, or of the sidecar with this suffix.
    pub fn file(&self, suffix: &str) -> Vec<u8> {
        std::fs::read(self.folder.path().join(format!("db{suffix}"))).unwrap()
    }
}

/// Overwrites `bytes` with noise that is the same every time.
pub fn scramble(bytes: &mut [u8]) {
    let mut state = 0x9e37_79b9_u32;
    for byte in bytes {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        *byte = (state >> 24) as u8;
    }
}
