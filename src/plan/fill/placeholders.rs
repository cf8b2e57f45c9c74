//! Minimal parents for rows whose parent is lost, so that the application shows them.

use std::collections::{BTreeMap, BTreeSet};

use super::fillers::{is_unique, refers};
use crate::audit::TableRows;
use crate::format::Value;
use crate::plan::references::Reference;
use crate::plan::{NoteKind, Plan, Row};
use crate::report::Origin;
use crate::rows::{Reading, RowReader, SingleRow, TableFillers, Unknown};
use crate::survey::{Key, default_of};

/// A placeholder can lack a parent of its own. A circle of unique keys would want new ones for ever.
const GENERATIONS: usize = 32;

/// The values of a parent key that a child has and no parent does.
type Missing = BTreeMap<Key, Vec<Value<'static>>>;

impl Plan {
    pub(super) fn add_placeholders(&mut self) {
        let schema = self.survey.schema.clone();
        let can_grow = |id| self.selected(id).is_some_and(|table| table.settled.is_ordered());
        let mut references: Vec<_> = Reference::all(&schema).filter(|it| can_grow(it.parent)).collect();
        // The other kind takes any free rowid, which must not be one that a child names.
        references.sort_by_key(|reference| !reference.is_by_rowid());
        let lossy: BTreeSet<_> = self.tables.values().filter(|it| it.proof.is_none()).map(TableRows::id).collect();
        let mut children: BTreeSet<_> = references.iter().map(|reference| reference.child).collect();
        for _ in 0..GENERATIONS {
            let mut grown = BTreeSet::new();
            for reference in references.iter().filter(|reference| children.contains(&reference.child)) {
                let missing = self.missing_parents(reference, lossy.contains(&reference.parent));
                if missing.is_empty() {
                    continue;
                }
                self.choose_fillers(reference.parent);
                self.with_table(reference.parent, |plan, reader, table| {
                    let Some(fillers) = plan.fillers.get(&reference.parent) else { return };
                    for values in missing.into_values() {
                        if add_parent(reader, table, fillers, &reference.parent_columns, &values).is_some() {
                            table.proof = None;
                            grown.insert(reference.parent);
                        }
                    }
                });
            }
            children = grown;
        }
    }

    /// A parent that is missing from a whole table was missing before the damage, unless a filler names it.
    fn missing_parents(&self, reference: &Reference<'_>, is_parent_lossy: bool) -> Missing {
        let mut missing = Missing::new();
        let is_made_up = |row: &Row<'_>| {
            row.note.is_some_and(|note| {
                note.kind == NoteKind::Placeholder || reference.columns.iter().any(|it| note.columns.contains(it))
            })
        };
        let may_want = |child: &&TableRows| is_parent_lossy || child.proof.is_none();
        if let Some(child) = self.selected(reference.child).filter(may_want) {
            self.each_row(child, |row| {
                if is_parent_lossy || is_made_up(&row) {
                    missing.extend(reference.wanted(&row));
                }
            });
        }
        if let Some(parent) = self.selected(reference.parent).filter(|_| !missing.is_empty()) {
            self.each_row(parent, |row| drop(reference.key_of(&row).and_then(|key| missing.remove(&key))));
        }
        missing
    }
}

fn add_parent(
    reader: &RowReader<'_>,
    table: &mut TableRows,
    fillers: &TableFillers,
    columns: &[usize],
    key_values: &[Value<'static>],
) -> Option<()> {
    let definition = reader.table;
    let given = |column: usize| key_values.get(columns.iter().position(|&at| at == column)?).cloned();
    let (key_len, number) = (definition.key.as_ref().map_or(0, Vec::len), Key::Rowid(table.rows() as i64));
    let value = |(field, &column): (usize, &usize)| {
        // Other fillers are put in when the row is written, but the key is needed now.
        let key_filler =
            || Some(fillers.columns.get(&field).filter(|_| field < key_len)?.value(&number, reader.encoding));
        let takes_default = !is_unique(&reader.survey.schema, definition, column)
            && !refers(definition, column)
            && !fillers.given.contains(&field);
        let default = || default_of(definition, field).filter(|_| takes_default).map(Value::into_owned);
        given(column).or_else(key_filler).or_else(default).unwrap_or_default()
    };
    let values = definition.fields.iter().enumerate().map(value).collect();
    let unknown = reader.fields().filter(|&field| given(definition.fields[field]).is_none()).map(Unknown::entirely);
    let mut row = Reading::new(values, unknown.collect());
    reader.conform(&mut row);

    let key = match (definition.rowid_alias.and_then(given), &definition.key) {
        (Some(rowid), _) => Key::Rowid(rowid.whole_number()?),
        (None, Some(_)) => reader.key(None, &row.values)?,
        (None, None) => table.last_key(reader.survey).max(Some(Key::Rowid(0)))?.just_above()?,
    };
    let is_free = row.breach.is_none() && !table.has_row(reader.survey, &key);
    is_free.then(|| {
        _ = table.singles.insert(key, SingleRow { doubt: None, ..SingleRow::of(row, None, Origin::Placeholder) })
    })
}
