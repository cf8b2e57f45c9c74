//! Foreign keys, with children and parents compared as SQLite compares them.

use super::Row;
use crate::format::{Encoding, Value};
use crate::schema::{ForeignKey, KeyPart, KeySource, ObjectId, Schema, Table};
use crate::survey::{Key, KeyOrder, default_of};

/// A foreign key whose parent exists.
pub struct Reference<'a> {
    pub child: ObjectId,
    pub parent: ObjectId,
    pub columns: &'a [usize],
    pub parent_columns: Vec<usize>,
    child_table: &'a Table,
    parent_table: &'a Table,
    order: KeyOrder,
    encoding: Encoding,
}

impl<'a> Reference<'a> {
    pub fn all(schema: &'a Schema) -> impl Iterator<Item = Self> {
        schema.tables().flat_map(|(id, _)| Self::of_table(schema, id))
    }

    pub fn of_table(schema: &'a Schema, child: ObjectId) -> impl Iterator<Item = Self> {
        let keys = schema.table(child).into_iter().flat_map(|table| &table.foreign_keys);
        keys.filter_map(move |key| Self::new(schema, child, key))
    }

    fn new(schema: &'a Schema, child: ObjectId, key: &'a ForeignKey) -> Option<Self> {
        let ((parent, parent_columns), encoding) = (schema.parent_of(key)?, schema.encoding());
        let (child_table, parent_table) = (schema.table(child)?, schema.table(parent)?);
        let part = |&column: &usize| KeyPart {
            source: KeySource::Column(column),
            collation: parent_table.columns[column].collation.clone(),
            descending: false,
        };
        let order = KeyOrder::new(&parent_columns.iter().map(part).collect::<Vec<_>>(), encoding, false);
        let is_stored = parent_columns.iter().all(|column| parent_table.fields.contains(column));
        let columns = key.columns.as_slice();
        (is_stored && !columns.is_empty() && columns.len() == parent_columns.len()).then_some(Self {
            child,
            parent,
            columns,
            parent_columns,
            child_table,
            parent_table,
            order,
            encoding,
        })
    }

    /// Whether it names its parent by the rowid.
    pub fn is_by_rowid(&self) -> bool {
        self.parent_table.rowid_alias.is_some_and(|alias| self.parent_columns == [alias])
    }

    /// Whether keys that differ here also differ for the application, which may have a collation of its own.
    pub fn is_decidable(&self) -> bool {
        self.order.known
    }

    /// The key that a child's parent must have, and its values as the parent stores them. `None` if one is NULL.
    pub fn wanted(&self, child: &Row<'_>) -> Option<(Key, Vec<Value<'static>>)> {
        let value = |(&own, &theirs): (&usize, &usize)| {
            let value = column_value(self.child_table, child, own)?.into_owned();
            Some(self.parent_table.columns[theirs].affinity.apply(value, self.encoding))
        };
        let values = self.columns.iter().zip(&self.parent_columns).map(value).collect::<Option<Vec<_>>>()?;
        Some((self.order.key(&values)?, values))
    }

    pub fn key_of(&self, parent: &Row<'_>) -> Option<Key> {
        let values = self.parent_columns.iter().map(|&column| column_value(self.parent_table, parent, column));
        self.order.key(&values.collect::<Option<Vec<_>>>()?)
    }
}

/// A row's value in a column, unless it is NULL or not stored.
pub fn column_value<'a>(table: &'a Table, row: &Row<'a>, column: usize) -> Option<Value<'a>> {
    if table.rowid_alias == Some(column) {
        return row.rowid.map(Value::Integer);
    }
    let field = table.fields.iter().position(|&stored| stored == column)?;
    row.values.get(field).map(Value::borrowed).or_else(|| default_of(table, field)).filter(|value| !value.is_null())
}
