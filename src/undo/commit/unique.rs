//! Rows that cannot go back because a unique key of theirs is now another row's.
//!
//! The writer would find these too, but only by writing the output again and again. It is left with the partial indexes
//! and those on expressions, which only SQLite can evaluate.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::draft::Draft;
use crate::error::Result;
use crate::format::{Encoding, Value};
use crate::plan::NewRow;
use crate::report::Origin;
use crate::schema::{Index, KeySource, Table};
use crate::survey::{Key, KeyOrder};

struct UniqueKey<'a> {
    name: &'a str,
    fields: Vec<usize>,
    order: KeyOrder,
}

impl<'a> UniqueKey<'a> {
    /// `None` also if the key includes the rowid, which makes it unique by itself.
    fn of(name: &'a str, index: &Index, table: &Table, encoding: Encoding) -> Option<Self> {
        let parts = index.parts.get(..index.key_len).filter(|_| index.unique && index.filter.is_none())?;
        let field = |source: &KeySource| match *source {
            KeySource::Column(column) if table.rowid_alias != Some(column) => {
                table.fields.iter().position(|&stored| stored == column)
            }
            _ => None,
        };
        let fields = parts.iter().map(|part| field(&part.source)).collect::<Option<_>>()?;
        Some(Self { name, fields, order: KeyOrder::new(parts, encoding, true) })
    }

    fn of_row(&self, row: &NewRow) -> Option<Key> {
        let value = |&field: &usize| row.values.get(field).filter(|value| !value.is_null()).map(Value::borrowed);
        self.order.key(&self.fields.iter().map(value).collect::<Option<Vec<_>>>()?)
    }
}

pub fn settle<'a>(
    draft: &mut Draft<'_>,
    indexes: impl Iterator<Item = (&'a str, &'a Index)>,
    encoding: Encoding,
) -> Result<()> {
    let uniques: Vec<_> =
        indexes.filter_map(|(name, index)| UniqueKey::of(name, index, &draft.table, encoding)).collect();
    let entries = |row: &NewRow| -> Vec<_> {
        uniques.iter().enumerate().filter_map(|(at, unique)| Some((at, unique.of_row(row)?))).collect()
    };
    let is_restored = |row: &&Rc<NewRow>| row.origin == Origin::Log;
    let changed = draft.slots.iter().filter(|(_, slot)| slot.is_changed());
    let mut restored: BTreeMap<_, _> =
        changed.filter_map(|(key, slot)| Some((key.clone(), slot.now.as_ref().filter(is_restored)?.clone()))).collect();
    let mut claims: HashMap<_, Vec<Key>> = HashMap::default();
    for (key, row) in &restored {
        entries(row).into_iter().for_each(|entry| claims.entry(entry).or_default().push(key.clone()));
    }
    if claims.is_empty() {
        return Ok(());
    }

    // Each is a row that must give way, the index, and the row that it gives way to.
    let rivals = |holder: &NewRow| -> Vec<_> {
        let claimed = entries(holder).into_iter().filter_map(|entry| Some((entry.0, claims.get(&entry)?)));
        claimed.flat_map(|(at, keys)| keys.iter().map(move |key| (key.clone(), at, holder.clone()))).collect()
    };
    let mut losers = Vec::new();
    draft.each_row(|key, row| losers.extend(if restored.contains_key(key) { Vec::new() } else { rivals(row) }))?;
    // Rows from before different commits can also want one key. The first in the table gets it.
    let (mut unsettled, mut winners) = (restored.clone().into_iter(), HashMap::default());
    loop {
        let mut next_to_yield = || {
            unsettled.by_ref().filter(|(key, _)| restored.contains_key(key)).find_map(|(key, row)| {
                let (own, holds) = (entries(&row), |key: &Key| restored.get(key));
                let holder = own.iter().find_map(|entry| Some((entry.0, holds(winners.get(entry)?)?)));
                if holder.is_none() {
                    winners.extend(own.into_iter().map(|entry| (entry, key.clone())));
                }
                holder.map(|(at, holder)| (key, at, NewRow::clone(holder)))
            })
        };
        let Some((key, at, holder)) = losers.pop().or_else(&mut next_to_yield) else { return Ok(()) };
        let (Some(row), Some(slot)) = (restored.remove(&key), draft.slots.get_mut(&key)) else { continue };
        slot.now = slot.today.clone();
        let today = slot.today.clone();
        // Today's version of the row keeps its own keys, which others may have counted on.
        losers.extend(today.iter().flat_map(|today| rivals(today)));
        if today.is_some() || draft.table.rowid_alias.is_some() || !draft.is_same(&row, &holder) {
            let name = uniques[at].name;
            draft.note(&key, &format!("its earlier key in the unique index {name} is now another row's"));
            draft
                .set_aside(Rc::unwrap_or_clone(row), format!("another row now has its key in the unique index {name}"));
        }
    }
}
