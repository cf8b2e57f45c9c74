//! Whether a wreck is itself a sound database.

use crate::sqlite::query;
use crate::{Contents, Role, Table, Truth, Wreck};

/// Whether SQLite finds nothing wrong with the wreck, and `output` has the schema and rows that it reads.
///
/// An output that is not called `complete` may have added tables as well.
pub(super) fn is_what_sqlite_reads(truth: &Truth, wreck: &Wreck, output: &Contents, complete: bool) -> bool {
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
        let mut compared =
            read.tables.iter().filter(|(_, it)| matches!(it.role, Role::Data | Role::Virtual | Role::Sequence));
        read.data_tables().any(|(name, _)| truth.contents.tables.contains_key(name))
            && read.schema.iter().all(|object| output.schema.contains(object))
            && (!complete || read.schema.len() == output.schema.len())
            && compared.all(|(name, table)| {
                let found = output.tables.get(name);
                if table.role == Role::Data {
                    found == Some(table)
                } else {
                    found.map(Table::values) == Some(table.values())
                }
            })
    })
}
