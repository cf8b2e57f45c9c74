//! Whether a wreck is itself a sound database.

use crate::sqlite::query;
use crate::{Contents, Role, Truth, Wreck};

/// Whether SQLite finds nothing wrong with the wreck, and `output` has the schema and rows that it reads.
pub(super) fn is_what_sqlite_reads(truth: &Truth, wreck: &Wreck, output: &Contents) -> bool {
    let is_unbroken = |written: &Option<Vec<u8>>, found: &Option<Vec<u8>>| match (written, found) {
        (Some(written), Some(found)) => written.starts_with(found),
        _ => true,
    };
    if !is_unbroken(&truth.files.wal, &wreck.files.wal) || !is_unbroken(&truth.files.journal, &wreck.files.journal) {
        return false;
    }
    let (read, _) = wreck.files.with_sqlite(|connection| {
        // This also runs the checks of full-text and R-tree tables.
        let complaints: Vec<String> = query(connection, "PRAGMA integrity_check", |row| row.get(0)).ok()?;
        Contents::read(connection).ok().filter(|_| complaints == ["ok"])
    });
    read.is_some_and(|read| {
        let mut compared = read.tables.iter().filter(|(_, it)| matches!(it.role, Role::Data | Role::Virtual));
        read.data_tables().any(|(name, _)| truth.contents.tables.contains_key(name))
            && read.schema.iter().all(|object| output.schema.contains(object))
            && compared.all(|(name, table)| output.tables.get(name) == Some(table))
    })
}
