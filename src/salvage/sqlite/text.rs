//! Text on its way into SQL and out of it.

use rusqlite::Row;
use rusqlite::types::ValueRef;

use crate::format::{Encoding, Value};

/// Text as an SQL literal.
pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Our own text as a value of a database in `encoding`.
pub fn text_value(text: &str, encoding: Encoding) -> Value<'static> {
    Value::Text(encoding.encode(text).into())
}

/// A text column that need not be valid UTF-8.
pub fn lossy_text(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<String>> {
    Ok(match row.get_ref(column)? {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        _ => None,
    })
}

/// `each` of `items`, with commas between.
pub fn list<T>(items: impl IntoIterator<Item = T>, each: impl FnMut(T) -> String) -> String {
    items.into_iter().map(each).collect::<Vec<_>>().join(", ")
}

/// A value as an SQL literal, in full.
pub fn exact_literal(value: &Value<'_>, encoding: Encoding) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) if number.is_infinite() => format!("{}e999", 9.0_f64.copysign(*number)),
        Value::Real(number) => format!("{number:?}"),
        Value::Text(bytes) => quote_text(&encoding.decode(bytes)),
        Value::Blob(bytes) => format!("X'{}'", hex::encode_upper(bytes)),
    }
}
