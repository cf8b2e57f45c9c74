//! Rows and values from a table's indexes.

use crate::audit::{TableRows, Taken};
use crate::plan::stream::indexed_row;
use crate::report::Origin;
use crate::rows::RowReader;

/// Fills the unknown fields of surviving rows.
pub fn complete_rows(reader: &RowReader<'_>, table: &mut TableRows) {
    for (key, row) in table.singles.iter_mut().filter(|(_, row)| !row.unknown.is_empty()) {
        if let Some(indexed) = table.entries.values(reader, key).filter(|indexed| !indexed.is_split) {
            row.complete(reader, Origin::Index, |field| indexed.value(field));
        }
    }
}

/// Adds the missing rows that the indexes know: those that they know `wholly`, or else all the others. A row that may
/// yet get more values is held; any other is only marked among the entries.
pub fn add_rows(reader: &RowReader<'_>, table: &mut TableRows, wholly: bool, may_get_more: bool) {
    let is_indexed = |field| reader.views.iter().any(|view| view.repeats(field));
    // Among pages of two moments an entry may be a deleted row's.
    if reader.survey.pins.mixes_moments() || (wholly && !reader.fields().all(is_indexed)) {
        return;
    }
    for hole in table.holes.clone() {
        let keys: Vec<_> =
            table.entries.keys_in(&hole).filter(|key| table.lacks(reader.survey, key)).cloned().collect();
        for key in keys {
            match indexed_row(reader, table, &key) {
                Some(row) if row.unknown.is_empty() => {
                    table.entries.take(&key, Some(if row.doubt.is_some() { Taken::InDoubt } else { Taken::Whole }));
                }
                Some(row) if !wholly && may_get_more => _ = table.singles.insert(key, row),
                Some(_) if !wholly => table.entries.take(&key, Some(Taken::Partial)),
                _ => {}
            }
        }
    }
}
