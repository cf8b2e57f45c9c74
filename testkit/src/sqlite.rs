//! Real SQLite, set up as the application that owns the kit's databases.

use std::path::Path;

use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, Result, Row};

/// Opens a database with the collation `backwards` and the function `app_length`, which only this application has.
pub fn open(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.create_collation("backwards", |a, b| b.cmp(a))?;
    let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    connection.create_scalar_function("app_length", 1, flags, |call| {
        Ok(call.get_raw(0).as_bytes().map_or(0, |bytes| bytes.len() as i64))
    })?;
    Ok(connection)
}

pub(crate) fn query<T>(connection: &Connection, sql: &str, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    connection.prepare(sql)?.query_map([], read)?.collect()
}

pub(crate) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
