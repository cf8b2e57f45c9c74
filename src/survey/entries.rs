//! What indexes say of rows: a row and its index entry have the same hash.

use std::convert::Infallible;
use std::hash::{BuildHasher, Hash};

use foldhash::HashSet;
use foldhash::quality::FixedState;
use rayon::prelude::*;

use super::key::Key;
use super::leaf_samples::sample_leaves;
use super::pages::Pages;
use super::records::{Record, Scratch, whole_record};
use super::tree::Tree;
use super::unit::{Placement, Unit};
use crate::btree::{Cell, Datum, Field};
use crate::format::{Encoding, PageNo, Value};
use crate::layout::Look;
use crate::pager::leading_values;
use crate::schema::{KeySource, ObjectId, Schema, Table};
use crate::thresholds::SAMPLED_RECORDS;

/// Where a table keeps a value that an index repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Rowid,
    Field(usize),
}

/// How an index's entries relate to its table's rows.
#[derive(Clone, Debug)]
pub struct IndexView {
    pub id: ObjectId,
    pub table: ObjectId,
    /// The entry's fields that repeat a stored value; expressions are left out.
    pub slots: Vec<(usize, Slot)>,
    /// The entry's fields that make up the row's key.
    key_fields: Vec<usize>,
    /// Every row has an entry.
    pub is_total: bool,
    pub width: usize,
}

impl IndexView {
    pub fn new(schema: &Schema, id: ObjectId) -> Option<Self> {
        let index = schema.index(id)?;
        let table = schema.table(index.table)?;
        let slot = |source: &KeySource| match *source {
            // The entry of a short record has the DEFAULT as the application's SQLite reads it.
            KeySource::Column(column) if table.columns[column].default_varies => None,
            KeySource::Column(column) if table.rowid_alias != Some(column) => {
                table.fields.iter().position(|&stored| stored == column).map(Slot::Field)
            }
            KeySource::Column(_) | KeySource::Rowid => Some(Slot::Rowid),
            KeySource::Expression(_) => None,
        };
        let slots = index.parts.iter().enumerate().filter_map(|(at, part)| Some((at, slot(&part.source)?))).collect();
        let key_fields = match &table.key {
            None => vec![index.parts.len().checked_sub(1)?],
            Some(key) => key
                .iter()
                .map(|part| index.parts.iter().position(|it| it.source == part.source))
                .collect::<Option<_>>()?,
        };
        Some(Self {
            id,
            table: index.table,
            slots,
            key_fields,
            is_total: index.filter.is_none(),
            width: index.parts.len(),
        })
    }

    pub fn of_table(schema: &Schema, table: ObjectId) -> Vec<Self> {
        schema.table(table).iter().flat_map(|table| &table.indexes).filter_map(|&id| Self::new(schema, id)).collect()
    }

    pub fn repeats(&self, field: usize) -> bool {
        self.slots.iter().any(|(_, slot)| *slot == Slot::Field(field))
    }

    /// Whether a match says more than that some row has this key, as any column that refers to the table would.
    pub fn repeats_a_column(&self) -> bool {
        self.columns().next().is_some()
    }

    /// The slots but for the rowid, or for a key of one column.
    pub fn columns(&self) -> impl Iterator<Item = &(usize, Slot)> {
        self.slots.iter().filter(|&&(at, slot)| slot != Slot::Rowid && self.key_fields != [at])
    }

    pub fn has_expressions(&self) -> bool {
        self.slots.len() < self.width
    }

    pub fn has_only_nulls(&self, entry: &Sample) -> bool {
        self.columns().all(|&(at, _)| entry.values.get(at).is_none_or(Value::is_null))
    }

    /// The hash of a row, given a way to the value in each of its fields.
    #[inline(always)]
    pub fn row_hash<V: Mix>(&self, rowid: Option<i64>, value: impl Fn(usize) -> Option<V>) -> Option<u64> {
        let mut hash = 0;
        for (_, slot) in &self.slots {
            hash = match *slot {
                Slot::Rowid => Datum::Integer(rowid?).mix(hash),
                Slot::Field(field) => value(field)?.mix(hash),
            };
        }
        Some(hash)
    }

    /// The hash of an entry, given a way to the value in each of its fields.
    #[inline(always)]
    pub fn entry_hash<V: Mix>(&self, value: impl Fn(usize) -> Option<V>) -> Option<u64> {
        let mut hash = 0;
        for &(field, _) in &self.slots {
            hash = value(field)?.mix(hash);
        }
        Some(hash)
    }

    /// The key of the row that an entry stands for.
    #[inline(always)]
    pub fn row_key<'a>(&self, table: &Tree, value: impl Fn(usize) -> Option<Value<'a>>) -> Option<Key> {
        match &table.order {
            None => value(*self.key_fields.first()?)?.whole_number().map(Key::Rowid),
            Some(order) => order.key(&self.key_fields.iter().map(|&field| value(field)).collect::<Option<Vec<_>>>()?),
        }
    }

    /// Which of the `wanted` hashes the entries in these units have.
    pub fn listed(&self, pages: &Pages, units: &[Unit], wanted: &HashSet<u64>) -> HashSet<u64> {
        find_entries(pages, units, wanted, |record| self.entry_hash(|field| record.datum(field)))
    }

    /// Which of the `wanted` rowids the entries in these units have, for a table with rowids.
    pub fn listed_rowids(&self, pages: &Pages, units: &[Unit], wanted: &HashSet<i64>) -> HashSet<i64> {
        find_entries(pages, units, wanted, |record| match record.datum(*self.key_fields.first()?)? {
            Datum::Integer(rowid) => Some(rowid),
            _ => None,
        })
    }
}

/// Which of the `wanted` marks the records in these units have.
pub(super) fn find_entries<T: Copy + Eq + Hash + Send + Sync>(
    pages: &Pages,
    units: &[Unit],
    wanted: &HashSet<T>,
    mark: impl Fn(&Record<'_>) -> Option<T> + Sync,
) -> HashSet<T> {
    if wanted.is_empty() {
        return HashSet::default();
    }
    let search = |scratch: &mut Scratch, unit: &Unit| {
        let mut hits = Vec::new();
        let reach = |fields: &[Field]| fields.last().map_or(0, |last| last.range().end.min(1 << 17));
        let Ok(()) = pages.each_record::<Infallible>(unit, scratch, reach, |record| {
            hits.extend(mark(&record).filter(|mark| record.intact && wanted.contains(mark)));
            Ok(())
        });
        hits
    };
    units.par_iter().map_init(Scratch::default, search).flatten_iter().collect::<Vec<_>>().into_iter().collect()
}

/// Adds a value to a hash. Numbers that SQLite calls equal count the same.
pub fn mix(hash: u64, value: &Value<'_>) -> u64 {
    Datum::from(value).mix(hash)
}

/// Either form of a value, for [`mix`].
pub trait Mix {
    fn mix(&self, hash: u64) -> u64;
}

impl Mix for Value<'_> {
    fn mix(&self, hash: u64) -> u64 {
        mix(hash, self)
    }
}

impl Mix for Datum<'_> {
    #[inline(always)]
    fn mix(&self, hash: u64) -> u64 {
        let (class, bits) = match *self {
            Self::Null => (1, 0),
            Self::Integer(number) => (2, number as u64),
            Self::Real(number) if has_fraction(number) => (3, number.to_bits()),
            Self::Real(number) => Value::Real(number).whole_number().map_or((3, number.to_bits()), |it| (2, it as u64)),
            Self::Text(bytes) => (4, FixedState::with_seed(0).hash_one(bytes)),
            Self::Blob(bytes) => (5, FixedState::with_seed(0).hash_one(bytes)),
        };
        FixedState::with_seed(hash).hash_one((class as u8, bits))
    }
}

/// True for most numbers that have one, and quicker to tell than that a number is whole.
#[inline(always)]
fn has_fraction(number: f64) -> bool {
    let bits = number.to_bits();
    let exponent = (bits >> 52 & 0x7ff).wrapping_sub(1023);
    exponent < 52 && bits << (12 + exponent) != 0
}

/// What a record too short to hold `field` reads as there.
pub fn default_of(table: &Table, field: usize) -> Option<Value<'_>> {
    table.columns.get(*table.fields.get(field)?)?.default.as_ref().map(Value::borrowed)
}

/// A look at one record, for weighing.
pub struct Sample {
    pub rowid: Option<i64>,
    pub values: Vec<Value<'static>>,
    /// How many fields the record has; a look may not reach them all.
    width: usize,
}

impl Sample {
    pub fn of(pages: &Pages, page: &[u8], cell: &Cell) -> Option<Self> {
        let mut fields = Vec::new();
        let mut values = leading_values(&pages.pager, page, cell, usize::MAX, &mut fields)?;
        // What lies on or behind a destroyed overflow page would make an index speak against the row.
        let is_sound = |link: &PageNo| {
            let summary = pages.summary(*link);
            summary.look == Look::Other && summary.link <= pages.horizon()
        };
        let (capacity, end) = (pages.pager.geometry.overflow_capacity(), whole_record(&fields[..values.len()]));
        let sound = pages.links(cell).take(end.div_ceil(capacity)).take_while(is_sound).count();
        values.truncate(fields.partition_point(|field| field.range().end <= cell.local_len + sound * capacity));
        Some(Self { rowid: cell.rowid, values, width: fields.len() })
    }

    /// Up to `most` records, spread over a page.
    pub fn spread(pages: &Pages, page: PageNo, most: usize) -> Vec<Self> {
        let Some((image, mut cells)) = pages.cells(page) else { return Vec::new() };
        // A value that the file's end has cut short would speak against its own table.
        cells.retain(|cell| cell.end <= image.present);
        let (count, last) = (most.min(cells.len()), cells.len().saturating_sub(1));
        (0..count).filter_map(|at| Self::of(pages, &image.bytes, &cells[at * last / (count - 1).max(1)])).collect()
    }

    pub fn of_unit(pages: &Pages, unit: &Unit) -> Vec<Self> {
        let Some((image, cells)) = pages.cells(unit.page) else { return Vec::new() };
        unit.among(&cells).iter().filter_map(|cell| Self::of(pages, &image.bytes, cell)).collect()
    }

    pub fn value(&self, field: usize) -> Option<Value<'_>> {
        self.values.get(field).map(Value::borrowed)
    }

    /// Whether a text has zeros or noise in it.
    pub fn shows_a_hole(&self, encoding: Encoding) -> bool {
        let is_spoilt = |text: &[u8]| encoding.decode(text).contains(['\0', char::REPLACEMENT_CHARACTER]);
        self.values.iter().any(|value| matches!(value, Value::Text(text) if is_spoilt(text)))
    }

    pub fn key(&self, tree: &Tree) -> Option<Key> {
        tree.order.as_ref().map_or(self.rowid.map(Key::Rowid), |order| order.key(&self.values))
    }

    /// The hash that `view` would have for this record as a row of `table`.
    pub fn row_hash(&self, view: &IndexView, table: &Table) -> Option<u64> {
        view.row_hash(self.rowid, |field| self.value_or_default(table, field))
    }

    /// The values of that entry, for an index without expressions.
    pub fn entry<'a>(&'a self, view: &IndexView, table: &'a Table) -> Option<Vec<Value<'a>>> {
        let value = |&(_, slot): &(usize, Slot)| match slot {
            Slot::Rowid => self.rowid.map(Value::Integer),
            Slot::Field(field) => self.value_or_default(table, field),
        };
        view.slots.iter().map(value).collect()
    }

    fn value_or_default<'a>(&'a self, table: &'a Table, field: usize) -> Option<Value<'a>> {
        if field < self.width { self.value(field) } else { default_of(table, field) }
    }
}

/// What a table says of some entries.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lookups {
    pub confirmed: usize,
    /// Those of the confirmed that have only NULLs, which the entries of any index may have.
    pub by_nulls: usize,
    /// It has the row, with other values.
    pub different: usize,
    /// It has no such row, where nothing of it is lost.
    pub absent: usize,
}

/// Looks up the rows for which these records would be entries of `view`.
pub fn look_up(pages: &Pages, view: &IndexView, table: &Table, tree: &Tree, entries: &[Sample]) -> Lookups {
    let mut lookups = Lookups::default();
    for entry in entries.iter().filter(|_| tree.is_ordered()) {
        let Some(key) = view.row_key(tree, |field| entry.value(field)) else { continue };
        let row = tree
            .find(pages, &key)
            .map(|(page, cell)| Sample::of(pages, &pages.pager.page(page)?.bytes, &cell)?.row_hash(view, table));
        match row {
            Some(Some(hash)) if Some(hash) == view.entry_hash(|field| entry.value(field)) => {
                lookups.confirmed += 1;
                lookups.by_nulls += usize::from(view.has_only_nulls(entry));
            }
            Some(Some(_)) => lookups.different += 1,
            Some(None) => {}
            None => lookups.absent += usize::from(tree.is_whole() || is_amid_a_leaf(pages, tree, &key)),
        }
    }
    lookups
}

fn is_amid_a_leaf(pages: &Pages, tree: &Tree, key: &Key) -> bool {
    let unit = tree.units_up_to(pages, key).checked_sub(1).and_then(|at| tree.units.get(at));
    let is_sure =
        |unit: &&Unit| unit.placement == Placement::Attached && pages.summary(unit.page).sound_kind().is_some();
    unit.filter(is_sure).and_then(|unit| tree.span(pages, unit)).is_some_and(|(_, last)| *key < last)
}

/// Up to `each` records from each of a few pages at or below `top`.
pub fn samples(pages: &Pages, top: PageNo, each: usize) -> Vec<Sample> {
    sample_leaves(pages, top).into_iter().flat_map(|leaf| Sample::spread(pages, leaf, each)).collect()
}

impl Tree {
    /// The record with this key, in a table whose units are in order.
    pub fn sample(&self, pages: &Pages, key: &Key) -> Option<Sample> {
        let (page, cell) = self.find(pages, key)?;
        Sample::of(pages, &pages.pager.page(page)?.bytes, &cell)
    }

    /// Whether this table has one of the rows at or below `top`, which makes that its page from another moment.
    pub fn repeats_rows(&self, pages: &Pages, top: PageNo) -> bool {
        let is_repeated = |row: &Sample| {
            row.key(self).and_then(|key| self.sample(pages, &key)).is_some_and(|own| own.values == row.values)
        };
        self.is_table && self.is_ordered() && samples(pages, top, SAMPLED_RECORDS).iter().any(is_repeated)
    }
}
