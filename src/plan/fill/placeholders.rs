//! Minimal parents for rows whose parent is lost, so that the application shows them.

use std::collections::BTreeMap;

use crate::audit::TableRows;
use crate::format::Value;
use crate::plan::Plan;
use crate::report::Origin;
use crate::rows::{Reading, RowReader, SingleRow, Unknown};
use crate::schema::{ForeignKey, KeyPart, KeySource, ObjectId, Table};
use crate::survey::{Key, KeyOrder, default_of};

/// A placeholder can lack a parent of its own.
const GENERATIONS: usize = 8;

/// The values of a parent key that a child has and no parent does.
type Missing = BTreeMap<Key, Vec<Value<'static>>>;

impl Plan {
    pub(super) fn add_placeholders(&mut self) {
        let keys = self
            .survey
            .schema
            .tables()
            .flat_map(|(id, table)| table.foreign_keys.iter().map(move |key| (id, key.clone())));
        let keys: Vec<_> = keys.filter(|(child, _)| !self.excluded.contains(child)).collect();
        for _ in 0..GENERATIONS {
            let mut added = false;
            for (child, key) in &keys {
                // A parent that is missing from a whole table was missing before the damage.
                let has_loss =
                    |id: &ObjectId| self.selected(*id).is_some_and(|it| it.proof.is_none() && it.settled.is_ordered());
                let Some(parent) = self.survey.schema.find(&key.parent).filter(has_loss) else { continue };
                let Some((columns, missing)) = self.missing_parents(*child, key, parent) else { continue };
                self.with_table(parent, |_, reader, table| {
                    missing
                        .into_values()
                        .for_each(|values| added |= add_parent(reader, table, &columns, values).is_some());
                });
            }
            if !added {
                break;
            }
        }
    }

    /// The parent's key columns, and the values missing from them.
    fn missing_parents(&self, child: ObjectId, key: &ForeignKey, parent: ObjectId) -> Option<(Vec<usize>, Missing)> {
        let (reader, child_table) = (self.reader(parent)?, self.survey.schema.table(child)?);
        let position =
            |name: &String| reader.table.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
        let columns = if key.parent_columns.is_empty() {
            reader.table.primary_key.clone()
        } else {
            key.parent_columns.iter().map(position).collect::<Option<_>>()?
        };
        let part = |&column: &usize| KeyPart {
            source: KeySource::Column(column),
            collation: reader.table.columns[column].collation.clone(),
            descending: false,
        };
        let order = KeyOrder::new(&columns.iter().map(part).collect::<Vec<_>>(), reader.encoding, false);

        let mut missing = Missing::new();
        self.each_row(
            self.tables.get(&child).filter(|_| columns.len() == key.columns.len() && !columns.is_empty())?,
            |row| {
                let value = |(&own, &theirs): (&usize, &usize)| {
                    Some(reader.as_stored(theirs, column_value(child_table, row.rowid, row.values, own)?))
                };
                let values = key.columns.iter().zip(&columns).map(value).collect::<Option<Vec<_>>>();
                missing.extend(values.and_then(|values| Some((order.key(&values)?, values))));
            },
        );
        self.each_row(self.tables.get(&parent)?, |row| {
            let values = columns
                .iter()
                .map(|&column| column_value(reader.table, row.rowid, row.values, column))
                .collect::<Option<Vec<_>>>();
            values.and_then(|values| missing.remove(&order.key(&values)?));
        });
        Some((columns, missing))
    }
}

/// A row's value in a column, unless it is NULL or not stored.
fn column_value<'a>(table: &Table, rowid: Option<i64>, row: &'a [Value<'_>], column: usize) -> Option<Value<'a>> {
    if table.rowid_alias == Some(column) {
        return rowid.map(Value::Integer);
    }
    row.get(table.fields.iter().position(|&stored| stored == column)?)
        .filter(|value| !value.is_null())
        .map(Value::borrowed)
}

fn add_parent(
    reader: &RowReader<'_>,
    table: &mut TableRows,
    columns: &[usize],
    key_values: Vec<Value<'static>>,
) -> Option<()> {
    let given = |column: usize| Some(key_values[columns.iter().position(|&at| at == column)?].clone());
    let value = |(field, &column): (usize, &usize)| {
        given(column).or_else(|| default_of(reader.table, field).map(Value::into_owned)).unwrap_or_default()
    };
    let values = reader.table.fields.iter().enumerate().map(value).collect();
    let unknown =
        reader.fields().filter(|&field| given(reader.table.fields[field]).is_none()).map(Unknown::entirely).collect();
    let mut row = Reading::new(values, unknown);
    reader.conform(&mut row);

    let key = match (reader.table.rowid_alias.and_then(given), &reader.table.key) {
        (Some(rowid), _) => Key::Rowid(rowid.whole_number()?),
        (None, Some(key)) => {
            reader.key(None, &row.values).filter(|_| row.unknown.iter().all(|unknown| unknown.field >= key.len()))?
        }
        (None, None) => table.last_key(reader.survey).max(Some(Key::Rowid(0)))?.just_above()?,
    };
    let is_free = row.breach.is_none() && !table.has_row(reader.survey, &key);
    is_free.then(|| {
        _ = table.singles.insert(key, SingleRow { doubt: None, ..SingleRow::of(row, None, Origin::Placeholder) })
    })
}
