//! Matching the rows of two states by their keys.

use super::states::{States, StoredRow};
use super::walk::{FoundRow, Side};
use crate::format::Value;
use crate::schema::{Affinity, Table};
use crate::survey::{Key, KeyOrder, default_of};

/// A row that was inserted, updated or deleted. [`History::values`](super::History::values) reads either version.
#[derive(Clone, Copy, Debug)]
pub struct RowChange {
    /// `None` in a WITHOUT ROWID table, whose key leads its values.
    pub rowid: Option<i64>,
    pub before: Option<StoredRow>,
    pub after: Option<StoredRow>,
}

/// Whether SQLite reads two stored values of a column as the same. It may store 3.0 as 3 in a REAL column.
pub fn is_same_value(a: &Value<'_>, b: &Value<'_>, affinity: Affinity) -> bool {
    match (a, b) {
        (Value::Real(a), Value::Real(b)) => a.to_bits() == b.to_bits(),
        (Value::Real(real), Value::Integer(whole)) | (Value::Integer(whole), Value::Real(real)) => {
            affinity == Affinity::Real && *whole as f64 == *real
        }
        _ => a == b,
    }
}

/// The rows that differ, and whether those are all. `tables` are the definitions, where the rows have one.
pub(super) fn changed_rows(states: &States, sides: [Side; 2], tables: [Option<&Table>; 2]) -> (Vec<RowChange>, bool) {
    let [before, after] = sides;
    let ((old, has_all_old), (new, has_all_new)) =
        (by_key(states, before, tables[0]), by_key(states, after, tables[1]));
    let (mut changes, mut is_whole) = (Vec::new(), has_all_old && has_all_new);
    let (mut old, mut new) = (old.into_iter().peekable(), new.into_iter().peekable());
    while let Some(key) = old.peek().into_iter().chain(new.peek()).map(|(key, _)| key).min().cloned() {
        let [before, after] = [&mut old, &mut new].map(|rows| rows.next_if(|row| row.0 == key).map(|row| row.1));
        let is_change = match (&before, &after) {
            (Some(before), Some(after)) => {
                let differs = differs(states, [before, after], tables);
                is_whole &= differs.is_some();
                differs == Some(true)
            }
            // Otherwise the row may only have come from, or moved to, a page that cannot be read.
            (Some(_), None) => has_all_new,
            (None, _) => has_all_old,
        };
        let [before, after] = [before, after].map(|row| row.map(|row| row.stored));
        changes.extend(is_change.then_some(RowChange { rowid: key.rowid(), before, after }));
    }
    (changes, is_whole)
}

fn by_key(states: &States, side: Side, table: Option<&Table>) -> (Vec<(Key, FoundRow)>, bool) {
    let parts = table.and_then(|table| table.key.as_ref());
    let order =
        parts.map(|parts| KeyOrder::new(parts, states.settings.geometry.encoding, states.settings.ignores_desc));
    let key = |row: &FoundRow| match &order {
        Some(order) => order.key(&states.values(row.stored)?),
        None => row.rowid.map(Key::Rowid),
    };
    let found = side.rows.len();
    let mut rows: Vec<_> = side.rows.into_iter().filter_map(|row| Some((key(&row)?, row))).collect();
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    rows.dedup_by(|a, b| a.0 == b.0);
    let has_all = !side.has_hole && rows.len() == found;
    (rows, has_all)
}

/// `None` if a version cannot be read.
fn differs(states: &States, rows: [&FoundRow; 2], tables: [Option<&Table>; 2]) -> Option<bool> {
    let ((old_page, old), (new_page, new)) = (states.cell(rows[0].stored)?, states.cell(rows[1].stored)?);
    let is_same_cell = (old.payload_len, old.overflow) == (new.payload_len, new.overflow)
        && old.local(&old_page.bytes) == new.local(&new_page.bytes);
    if is_same_cell && rows[1].shares_overflow {
        return Some(false);
    }
    let (old, new) = (states.values(rows[0].stored)?, states.values(rows[1].stored)?);
    let [Some(old_table), Some(new_table)] = tables else { return Some(old != new) };
    // An UPDATE that changes nothing still fills in the defaults of a short record.
    let is_same = |field: usize| {
        let old = old.get(field).map(Value::borrowed).or_else(|| default_of(old_table, field));
        let new = new.get(field).map(Value::borrowed).or_else(|| default_of(new_table, field));
        let affinity = new_table.fields.get(field).map_or(Affinity::Blob, |&at| new_table.columns[at].affinity);
        old.zip(new).is_some_and(|(old, new)| is_same_value(&old, &new, affinity))
    };
    Some(!(0..old.len().max(new.len())).all(is_same))
}
