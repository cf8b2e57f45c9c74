//! Inserts one table's records, each with as many fields as it had.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::tree::{Loader, Trees};
use crate::plan::Row;
use crate::salvage::sqlite::Outcome;
use crate::schema::Table;

pub struct TableLoader<'a> {
    trees: &'a Trees<'a>,
    table: &'a Table,
    root: u32,
    /// For records that have every field.
    pub full: Loader<'a>,
    /// For records from before an ADD COLUMN, by their number of fields.
    short: BTreeMap<usize, Loader<'a>>,
    /// Insert each record by itself, to learn which of them repeats a key.
    singly: bool,
}

impl<'a> TableLoader<'a> {
    pub fn new(trees: &'a Trees<'a>, table: &'a Table, root: u32, singly: bool) -> Outcome<Self> {
        let full = trees.loader(root, table.fields.len(), table.key.as_deref())?;
        Ok(Self { trees, table, root, full, short: BTreeMap::new(), singly })
    }

    /// False if the row is known not to be stored, because an earlier one has its key.
    #[inline]
    pub fn push(&mut self, row: &Row<'_>) -> Outcome<bool> {
        if (self.table.min_fields..self.table.fields.len()).contains(&row.values.len()) {
            self.push_short(row)
        } else if self.singly {
            self.full.push_now(row.rowid, row.values)
        } else {
            self.full.push(row.rowid, row.values).map(|()| true)
        }
    }

    fn push_short(&mut self, row: &Row<'_>) -> Outcome<bool> {
        // Under a collation of the application's, the order of insertion is the order of the tree.
        self.full.flush()?;
        let fields = row.values.len();
        let loader = match self.short.entry(fields) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.trees.loader(self.root, fields, self.table.key.as_deref())?),
        };
        loader.push_now(row.rowid, row.values)
    }

    pub fn has_short_records(&self) -> bool {
        !self.short.is_empty()
    }

    /// Returns how many records the tree took.
    pub fn finish(self) -> Outcome<u64> {
        self.short.into_values().chain([self.full]).map(Loader::finish).sum()
    }
}
