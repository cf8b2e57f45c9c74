//! What every page is and whose it is. It keeps a few bytes for each page, and never a row.
//!
//! There are two passes: [`catalog`] reads the schema from a [`View`], and [`assign`] gives out the pages. Both may
//! guess, because `audit` does not take their word.

mod assign;
mod blob_columns;
mod catalog;
mod chains;
mod claims;
mod damaged;
mod damaged_definitions;
mod entries;
mod free;
mod header;
mod hints;
mod index_values;
mod key;
mod leaf_samples;
mod leftovers;
mod nocase;
mod older_rows;
mod pages;
mod pointer_fit;
mod records;
mod roots;
mod schema_rows;
mod shape;
mod spare_end;
mod tree;
mod trunk_search;
mod unit;
mod walk;
mod zero_runs;

use std::sync::Arc;

use foldhash::HashMap;

pub use assign::{Pins, assign};
pub use catalog::{Catalog, catalog};
pub use claims::{Fragment, Weighings, find_copies};
pub use entries::{IndexView, Lookups, Mix, Sample, Slot, default_of, look_up, mix, samples};
pub use free::{Freelist, trunk_at};
pub use header::header_findings;
pub use hints::Hints;
pub use index_values::IndexValues;
pub use key::{Ascent, Bounds, Key, KeyOrder, KeyRanges, encode_value};
pub use leftovers::Leftovers;
pub use older_rows::{Likeness, is_telling, same_value};
pub use pages::{Pages, SCHEMA_TREE, UNPLACED_TREE, Use, View};
pub use records::{Payload, Record, Scratch, recycle, whole_record};
pub use shape::{ExpectedShape, Fit, Shape};
pub use spare_end::{SpareEnd, may_be_of_chunks};
pub use tree::{Gap, Tree, Trees};
pub use unit::{Placement, Unit};

use crate::format::{PageNo, Value};
pub use crate::layout::Look;
use crate::schema::{ObjectId, Role, Schema};

/// The owner of every page, under one reading of the logs.
pub struct Survey {
    pub catalog: Arc<Catalog>,
    /// The catalog's, and the tables that were made up for records without a definition.
    pub schema: Arc<Schema>,
    pub pins: Pins,
    pub pages: Pages,
    pub trees: Trees,
    pub freelist: Freelist,
    pub weighings: Weighings,
    pub leftovers: Leftovers,
}

impl Survey {
    /// A tree's name; `None` for records that have no table.
    pub fn name(&self, tree: ObjectId) -> Option<&str> {
        match tree {
            SCHEMA_TREE => Some("sqlite_schema"),
            UNPLACED_TREE => None,
            _ => Some(self.schema.name(tree)),
        }
    }

    /// Whether this is a table whose rows exist nowhere else.
    pub fn holds_data(&self, tree: ObjectId) -> bool {
        let table = self.trees.get(tree).and_then(|_| self.schema.table(tree));
        table.is_some_and(|table| !matches!(table.role, Role::Derived(_) | Role::Statistics))
    }

    /// The schema's tree, and those of its tables and indexes.
    pub fn all_trees(&self) -> impl Iterator<Item = &Tree> {
        [&self.catalog.tree].into_iter().chain(self.trees.iter())
    }

    /// The counter of each AUTOINCREMENT table, from these pages of `sqlite_sequence`.
    pub fn counters(&self, units: &[Unit]) -> HashMap<ObjectId, i64> {
        let counter = |row: Sample| {
            let [Value::Text(name), Value::Integer(counter)] = &row.values[..] else { return None };
            let id = self.schema.find(&self.catalog.settings.geometry.encoding.decode(name))?;
            self.schema.table(id)?.autoincrement.then_some((id, *counter))
        };
        units.iter().flat_map(|unit| Sample::spread(&self.pages, unit.page, usize::MAX)).filter_map(counter).collect()
    }

    pub fn is_free_or_a_copy(&self, page: PageNo) -> bool {
        self.pages.ownership(page).listed_free || self.weighings.copies.contains_key(&page)
    }

    /// Whether everything says that this page is in use, although nothing points to it.
    pub fn should_be_live(&self, page: PageNo) -> bool {
        let is_new = self.pages.stated_count.is_some_and(|stated| page.get() > stated);
        !self.is_free_or_a_copy(page) && if is_new { self.pages.spare_end.is_none() } else { self.freelist.whole }
    }

    /// Whether the gap is a tree's root, and all that came back to it may be free. The root may then have been a leaf.
    pub fn may_have_only_freed_pages(&self, tree: &Tree, gap: &Gap) -> bool {
        gap.parent.is_none()
            && !self.freelist.whole
            && tree.units.len() <= self.freelist.most_unknown(&self.pages.header)
    }

    /// How the records at and below `top` compare with the rows of a borrowed table in the copy that defines it.
    pub fn likeness(&self, tree: &Tree, top: PageNo) -> Option<Likeness> {
        let is_wanted = tree.borrowed && tree.is_table;
        is_wanted.then(|| self.catalog.rows_of_copies.compare(self.schema.name(tree.id), &self.pages, top))?
    }

    /// Whether this is a borrowed table whose records seem to be among those without a definition.
    pub fn fits_no_records(&self, tree: &Tree) -> bool {
        let is_empty = tree.units.is_empty() && !tree.is_whole();
        tree.borrowed && tree.is_table && is_empty && !self.leftovers.unnamed.is_empty()
    }
}
