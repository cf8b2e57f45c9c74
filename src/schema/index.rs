//! What the entries of an index hold.

use foldhash::HashSet;

use super::model::{Collation, Index, KeyPart, KeySource, ObjectId};
use super::sql::cursor::span;
use super::sql::expression::SortTerm;
use super::sql::lexer::{TokenKind, tokens};
use super::sql::statement::{Create, IndexSyntax, Kind};
use super::table::Layout;
use crate::format::limits;

pub const AUTOMATIC_PREFIX: &str = "sqlite_autoindex_";

pub fn automatic_name(table: &str, number: usize) -> String {
    format!("{AUTOMATIC_PREFIX}{table}_{number}")
}

/// The table and number in the name of an automatic index.
pub fn split_automatic_name(name: &str) -> Option<(&str, usize)> {
    let (table, number) = name.strip_prefix(AUTOMATIC_PREFIX)?.rsplit_once('_')?;
    Some((table, number.parse().ok()?))
}

/// The index that has this SQL or, without SQL, this number among the table's automatic indexes.
pub fn of(sql: Option<&str>, number: Option<usize>, table: ObjectId, layout: &Layout) -> Option<Index> {
    if let Some(sql) = sql {
        return declared(sql, table, layout);
    }
    let at = layout.automatic.binary_search_by_key(&number?, |(number, _)| *number).ok()?;
    Some(automatic(layout.automatic[at].1.clone(), table, layout))
}

/// The index of a PRIMARY KEY or UNIQUE constraint.
fn automatic(key: Vec<KeyPart>, table: ObjectId, layout: &Layout) -> Index {
    let mut index = with_row_key(key, table, layout);
    // In these indexes alone, SQLite ignores the order of the table's key.
    index.parts[index.key_len..].iter_mut().for_each(|part| part.descending = false);
    index
}

/// The index of a CREATE INDEX statement, if the table has the columns that it names.
fn declared(sql: &str, table: ObjectId, layout: &Layout) -> Option<Index> {
    let tokens: Vec<_> = tokens(sql).collect();
    let create = Create::parse(&tokens)?;
    let syntax = IndexSyntax::parse(create.body).filter(|syntax| syntax.terms.len() < limits::FIELDS)?;
    let key = syntax.terms.iter().map(|term| layout.column_part(term).or_else(|| expression_part(term, sql, layout)));
    let mut index = with_row_key(key.collect::<Option<_>>()?, table, layout);
    index.unique = create.kind == Kind::UniqueIndex;
    if let Some(filter) = syntax.filter {
        index.filter = Some(layout.knows(&filter, true).then(|| sql[span(filter.tokens)].to_owned())?);
    }
    Some(index)
}

fn expression_part(term: &SortTerm, sql: &str, layout: &Layout) -> Option<KeyPart> {
    let names_lost_column = term.name().is_some_and(|name| name.kind == TokenKind::String);
    (!names_lost_column && layout.knows(&term.expression, false)).then(|| KeyPart {
        source: KeySource::Expression(sql[span(term.core)].to_owned()),
        collation: term.collation.map_or(Collation::Binary, Collation::named),
        descending: term.descending,
    })
}

fn with_row_key(mut parts: Vec<KeyPart>, table: ObjectId, layout: &Layout) -> Index {
    let key_len = parts.len();
    match &layout.table.key {
        Some(key) => {
            let present: HashSet<_> = parts.iter().map(KeyPart::identity).collect();
            parts.extend(key.iter().filter(|part| !present.contains(&part.identity())).cloned());
        }
        None => parts.push(KeyPart { source: KeySource::Rowid, collation: Collation::Binary, descending: false }),
    }
    Index { table, parts, key_len, unique: true, filter: None }
}
