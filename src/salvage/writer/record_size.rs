//! Whether a record is within the size that the bundled SQLite can store. Applications may raise that limit.

use crate::format::Value;
use crate::salvage::sqlite::MAX_VALUE_BYTES;

/// What `lost_and_found` keeps of each value of a record that is too large: enough to tell what it was, and so little
/// that the most columns still fit.
pub const KEPT_BYTES: usize = 64 << 10;

#[inline]
pub fn fits(values: &[Value<'_>]) -> bool {
    // Neither a number nor a field's entry in the header takes more than a full varint.
    const MOST_OVERHEAD: u64 = 18;
    let content: u64 = values.iter().map(content_bytes).sum();
    content + MOST_OVERHEAD * (values.len() as u64 + 1) <= MAX_VALUE_BYTES || record_bytes(values) <= MAX_VALUE_BYTES
}

/// The start of a value.
pub fn cut<'a>(value: &'a Value<'_>) -> Value<'a> {
    match value {
        Value::Text(bytes) => Value::Text(bytes[..bytes.len().min(KEPT_BYTES)].into()),
        Value::Blob(bytes) => Value::Blob(bytes[..bytes.len().min(KEPT_BYTES)].into()),
        other => other.borrowed(),
    }
}

#[inline]
fn content_bytes(value: &Value<'_>) -> u64 {
    if let Value::Text(bytes) | Value::Blob(bytes) = value { bytes.len() as u64 } else { 0 }
}

#[cold]
fn record_bytes(values: &[Value<'_>]) -> u64 {
    let varint = |number: u64| u64::from(number.max(1).ilog2() / 7 + 1);
    let body = |value: &Value<'_>| match *value {
        Value::Integer(0 | 1) => 0,
        Value::Integer(number) => {
            let fits = |bytes: &u64| matches!(number >> (8 * bytes - 1), 0 | -1);
            [1, 2, 3, 4, 6].into_iter().find(fits).unwrap_or(8)
        }
        Value::Real(_) => 8,
        _ => content_bytes(value),
    };
    let types: u64 = values.iter().map(|value| varint(2 * content_bytes(value) + 13)).sum();
    varint(types + varint(types)) + types + values.iter().map(body).sum::<u64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_those_at_which_sqlite_draws_its_limit() {
        let db = rusqlite::Connection::open_in_memory().unwrap();
        db.execute_batch("CREATE TABLE t(a, b, c, d)").unwrap();
        let mut insert = db.prepare("INSERT INTO t VALUES (?, ?, 0.5, NULL)").unwrap();
        for (number, len) in [(1, 100), (-129, 8185), (1 << 40, 8186), (i64::MIN, 2_000_000)] {
            let blob = vec![7; len];
            let values = [Value::Integer(number), Value::Blob(blob.as_slice().into()), Value::Real(0.5), Value::Null];
            for (limit, is_stored) in [(record_bytes(&values), true), (record_bytes(&values) - 1, false)] {
                db.set_limit(rusqlite::limits::Limit::SQLITE_LIMIT_LENGTH, limit as i32).unwrap();
                assert_eq!(insert.execute((number, &blob)).is_ok(), is_stored, "{number}, {len}");
            }
        }
    }
}
