//! Keeping a noted row from taking the unique key of a surer one.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::audit::{Hole, TableRows};
use crate::finding::Code;
use crate::format::Value;
use crate::plan::Plan;
use crate::rows::{Reject, RowReader, SingleRow};
use crate::survey::{Key, KeyOrder, Slot};

/// Sends to `lost_and_found` each noted row whose unique key another row has with better right.
pub fn reject_clashes(plan: &Plan, reader: &RowReader<'_>, table: &mut TableRows) {
    let schema = &reader.survey.schema;
    for view in reader.views.iter().filter(|view| view.is_total) {
        let Some(index) = schema.index(view.id).filter(|index| index.unique) else { continue };
        let field = |&(at, slot): &(usize, Slot)| match slot {
            Slot::Field(field) if at < index.key_len => Some(field),
            _ => None,
        };
        let fields: Vec<_> = view.slots.iter().filter_map(field).collect();
        let has_notes = table.entries.rows_taken() > 0 || table.singles.values().any(SingleRow::is_noted);
        if fields.len() < index.key_len || !has_notes {
            continue;
        }
        let order = KeyOrder::new(&index.parts[..index.key_len], reader.encoding, false);
        let unique_key = |row: &[Value<'_>]| {
            let value = |&field: &usize| row.get(field).filter(|it| !it.is_null()).map(Value::borrowed);
            Some(FixedState::with_seed(0).hash_one(order.key(&fields.iter().map(value).collect::<Option<Vec<_>>>()?)?))
        };
        // Of equally doubtful rows the later one stays.
        let noted = table.each_single(reader).filter_map(|(key, row)| {
            let kind = row.note_kind()?;
            Some((unique_key(&plan.finished(reader, key, &row).0)?, kind, Reverse(key)))
        });
        let mut noted: Vec<_> = noted.collect();
        noted.sort_unstable();
        let outranked = noted.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        let mut losers: Vec<Key> = outranked.map(|pair| pair[1].2.0.clone()).collect();
        plan.each_row(table, |row| {
            let Some(unique) = row.note.is_none().then(|| unique_key(row.values)).flatten() else { return };
            let first = noted.get(noted.partition_point(|other| other.0 < unique));
            losers.extend(first.filter(|other| other.0 == unique).map(|other| other.2.0.clone()));
        });
        losers.sort_unstable();
        losers.dedup();
        for key in &losers {
            let Some(row) = table.single(reader, key) else { continue };
            let (values, reason) =
                (plan.finished(reader, key, &row).0, format!("a surer row has its key in {}", schema.name(view.id)));
            let reject = Reject { page: row.page, rowid: reader.rowid(key), values, reason, seen: row.seen };
            table.rejects.push(reject);
            table.singles.remove(key);
            table.entries.take(key, None);
        }
        table.add_holes(losers.into_iter().map(|key| Hole::of_key(key, Code::RowsRejected)));
    }
}
