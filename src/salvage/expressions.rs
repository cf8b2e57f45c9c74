//! SQL for the parts of a table or index, and whether this build can evaluate it.

use super::sqlite::Db;
use crate::format::{Encoding, quote_identifier};
use crate::schema::{Collation, Generated, Index, KeyPart, KeySource, Table};

/// An expression from the schema as one operand, even if it ends in a comment.
pub fn bracket(expression: &str) -> String {
    format!("({expression}\n)")
}

/// A name by which SQL can reach a table's rowid. Its columns may have taken them all.
pub fn rowid_name(table: &Table) -> Option<String> {
    let is_free = |name: &&str| table.columns.iter().all(|column| !column.name.eq_ignore_ascii_case(name));
    let alias = table.rowid_alias.map(|column| quote_identifier(&table.columns[column].name));
    alias.or_else(|| ["rowid", "_rowid_", "oid"].into_iter().find(is_free).map(str::to_owned))
}

/// The SQL for one field of an index entry.
pub fn part_sql(table: &Table, part: &KeyPart) -> Option<String> {
    match &part.source {
        KeySource::Column(column) => Some(quote_identifier(&table.columns[*column].name)),
        KeySource::Rowid => rowid_name(table),
        KeySource::Expression(sql) => Some(bracket(sql)),
    }
}

/// The field is a copy of something that the row stores.
pub fn is_stored(table: &Table, part: &KeyPart) -> bool {
    match part.source {
        KeySource::Column(column) => table.columns[column].generated != Generated::Virtual,
        KeySource::Rowid => true,
        KeySource::Expression(_) => false,
    }
}

/// The index has an entry for every row, and evaluates nothing to make it.
pub fn only_copies(table: &Table, index: &Index) -> bool {
    index.filter.is_none() && index.parts.iter().all(|part| is_stored(table, part))
}

/// The index needs nothing of the application's. SQLite may still ask for a collation, since it opens a WITHOUT
/// ROWID table only if it has those of all its columns.
pub fn is_self_contained(table: &Table, index: &Index) -> bool {
    only_copies(table, index) && !index.parts.iter().any(|part| matches!(part.collation, Collation::Custom(_)))
}

/// Whether this build has all that `expression` needs. `plain` is a connection without stand-ins.
pub fn can_evaluate(plain: &Db, table_name: &str, expression: &str) -> bool {
    plain.prepare(&format!("SELECT {expression} FROM main.{}", quote_identifier(table_name)), Encoding::Utf8).is_ok()
}
