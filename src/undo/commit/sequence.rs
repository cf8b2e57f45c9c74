//! Reversing a commit in `sqlite_sequence`, whose rows go by their table's name and never conflict.
//!
//! The writer raises each counter to its table's highest rowid.

use super::draft::Draft;
use super::rows::Reversal;
use crate::error::Result;
use crate::format::Value;
use crate::plan::NewRow;
use crate::survey::Key;

fn counter(row: &NewRow) -> Option<i64> {
    row.values.get(1)?.whole_number()
}

/// `has_table` says whether the output has a table of this name, now that the commit's schema changes are settled.
pub fn reverse(draft: &mut Draft<'_>, reversal: &Reversal, has_table: impl Fn(&Value<'_>) -> bool) -> Result<()> {
    let mut rows: Vec<(Key, NewRow)> = Vec::new();
    draft.each_row(|key, row| rows.push((key.clone(), row.clone())))?;
    let is_wanted = |row: &NewRow| row.values.first().is_some_and(&has_table);
    let mut returning = Vec::new();
    for change in reversal.changes() {
        let mut before = change.before.clone().filter(is_wanted);
        let name = change.after.as_ref().or(change.before.as_ref()).and_then(|row| row.values.first());
        if let Some((key, today)) = rows.iter().find(|(_, row)| row.values.first() == name) {
            let is_unchanged = change.after.as_ref().is_some_and(|after| counter(after) == counter(today));
            let is_replaced = before.as_ref().is_some_and(|before| before.values.first() == name) || !is_wanted(today);
            if is_replaced || (is_unchanged && change.before.is_none()) {
                draft.get(key)?;
                draft.set(key.clone(), None);
            }
            // A counter that has gone on since must not fall.
            if let Some(before) =
                before.as_mut().filter(|it| is_replaced && !is_unchanged && counter(it) < counter(today))
            {
                before.values.splice(1.., today.values.iter().skip(1).cloned());
            }
        }
        returning.extend(before);
    }
    returning.into_iter().try_for_each(|row| draft.add(row, reversal.commit).map(drop))
}
