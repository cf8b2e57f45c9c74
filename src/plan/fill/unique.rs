//! Keeping a noted row from taking the unique key of a surer one.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::finding::Code;
use crate::format::Value;
use crate::plan::Plan;
use crate::plan::pick::Reject;
use crate::plan::table::{Rules, TablePlan};
use crate::survey::{Key, KeyOrder, Slot};

/// Sends to `lost_and_found` each noted row whose unique key another row has with better right.
pub fn reject_clashes(plan: &Plan, rules: &Rules<'_>, table: &mut TablePlan) {
    let schema = &rules.survey.schema;
    for view in rules.views.iter().filter(|view| view.is_total) {
        let Some(index) = schema.index(view.id).filter(|index| index.unique) else { continue };
        let fields = view.slots.iter().filter(|(at, _)| *at < index.key_len);
        let fields: Vec<_> =
            fields.filter_map(|&(_, slot)| if let Slot::Field(field) = slot { Some(field) } else { None }).collect();
        if fields.len() < index.key_len || table.picks.values().all(|pick| pick.note.is_none()) {
            continue;
        }
        let order = KeyOrder::new(&index.parts[..index.key_len], rules.encoding, false);
        let unique_key = |row: &[Value<'_>]| {
            let value = |&field: &usize| row.get(field).filter(|it| !it.is_null()).map(Value::borrowed);
            order.key(&fields.iter().map(value).collect::<Option<Vec<_>>>()?)
        };

        // Of equally doubtful rows the later one stays.
        let mut noted: Vec<_> =
            table.picks.iter().filter_map(|(key, pick)| Some((pick.note.as_ref()?.kind, Reverse(key), pick))).collect();
        noted.sort_by_key(|&(kind, key, _)| (kind, key));
        let (mut holders, mut losers) = (HashMap::<Key, Key>::default(), Vec::new());
        for (_, Reverse(key), pick) in noted {
            if let Some(unique) = unique_key(&plan.pick_values(rules, key, pick)) {
                losers.extend((holders.entry(unique).or_insert_with(|| key.clone()) != key).then(|| key.clone()));
            }
        }
        plan.each_row(table, |row| {
            losers.extend(row.note.is_none().then(|| holders.remove(&unique_key(row.values)?)).flatten())
        });

        for (key, pick) in losers.into_iter().filter_map(|key| table.picks.remove_entry(&key)).collect::<Vec<_>>() {
            let (values, reason) =
                (plan.pick_values(rules, &key, &pick), format!("a surer row has its key in {}", schema.name(view.id)));
            table.rejects.push(Reject { page: pick.page, rowid: rules.rowid(&key), values, reason, seen: pick.seen });
            table.lose(key, Code::RowsRejected);
        }
    }
}
