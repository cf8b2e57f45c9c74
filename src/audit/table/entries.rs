//! What a table's indexes know of the rows that are not settled. Only the place of each entry is kept.

use std::convert::Infallible;

use rayon::prelude::*;

use super::indexes::{IndexAudit, entry_hash, is_current};
use super::totals::{BATCH, HashSum};
use super::{Hole, TableRows};
use crate::audit::PageAudit;
use crate::btree::{Cell, Certainty};
use crate::format::{PageNo, Value, limits};
use crate::rows::{RowReader, same_value};
use crate::schema::ObjectId;
use crate::survey::{Bounds, IndexView, Key, KeyRanges, Sample, Scratch, Slot, Survey, Tree, Unit, whole_record};

struct Entry {
    key: Key,
    page: PageNo,
    offset: u16,
    /// Its page is another version of part of the index.
    is_older: bool,
    /// A row is made of the entries with this key. Only the first of them is marked.
    taken: Option<Taken>,
}

/// How much the indexes know of a row that is made from them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taken {
    Whole,
    /// They know every value, but disagree on one.
    InDoubt,
    Partial,
}

#[derive(Default)]
pub struct Entries {
    sorted: Vec<Entry>,
    taken: u64,
    /// A key that has no entry belongs to no row.
    pub is_exhaustive: bool,
    /// The keys for which entries were collected.
    pub asked: KeyRanges,
    /// The indexes that have all their pages and list every row, if they are up to date.
    whole: Vec<ObjectId>,
    /// There were too many to keep.
    pub overflowed: bool,
}

/// The values that indexes have for one row, by field.
#[derive(Default)]
pub struct IndexedValues {
    pub values: Vec<(usize, Value<'static>)>,
    /// Two entries disagree.
    pub is_split: bool,
}

impl IndexedValues {
    pub fn value(&self, field: usize) -> Option<Value<'_>> {
        self.values.iter().find(|(at, _)| *at == field).map(|(_, value)| value.borrowed())
    }

    /// Whether it has the same values as a row, in each field for which `value` has one.
    pub fn matches<'a>(&self, value: impl Fn(usize) -> Option<Value<'a>>) -> bool {
        self.values.iter().all(|(field, own)| value(*field).is_none_or(|value| same_value(own, &value)))
    }
}

impl Entries {
    /// Collects the entries for keys in `unsettled`, and discredits each whole index whose other entries do not match
    /// the settled rows.
    pub(super) fn collect(
        reader: &RowReader<'_>,
        audit: &PageAudit,
        table: &TableRows,
        indexes: &mut [IndexAudit],
        unsettled: &KeyRanges,
    ) -> Self {
        let mut entries = Self::default();
        for (at, (index, view)) in indexes.iter_mut().zip(&reader.views).enumerate() {
            let (mut all, first) = (table.totals.of_index(at), entries.sorted.len());
            let most = first + limits::INDEXED_ROWS;
            let tree = reader.survey.trees.get(view.id).filter(|_| !unsettled.is_empty());
            for units in tree.map_or(&[][..], |tree| &tree.units).chunks(BATCH * BATCH) {
                let search = |units| search(reader.survey, audit, &table.settled, view, units, unsettled);
                for (hashes, found) in units.par_chunks(BATCH).map(search).collect::<Vec<_>>() {
                    all.add(hashes);
                    entries.sorted.extend(found);
                }
                entries.overflowed |= entries.sorted.len() > most;
                entries.sorted.truncate(most);
            }
            index.is_discredited |=
                index.is_whole && index.is_total && table.settled.is_ordered() && all != index.totals;
            if index.knows_every_row() && table.settled.is_ordered() && !entries.overflowed {
                let own = &mut entries.sorted[first..];
                own.par_sort_unstable_by(|a, b| a.key.cmp(&b.key));
                let lists_some = |bounds: &Bounds| {
                    let next = own.get(own.partition_point(|entry| Some(&entry.key) <= bounds.low.as_ref()));
                    next.is_some_and(|entry| bounds.contains(&entry.key))
                };
                // An index that knows no row of a lost page is older than that page.
                index.is_whole = audit.lost_pages(table.id()).all(|lost| lists_some(&lost.gap.bounds));
                index.is_pristine &= index.is_whole;
            }
        }
        Self { is_exhaustive: table.settled.is_ordered() && !entries.overflowed, asked: unsettled.clone(), ..entries }
    }

    /// Those of the indexes that are not discredited. Among pages of two moments every index is partly out of date, and
    /// what it lists was a row at one of them.
    pub(super) fn of_credible(mut self, survey: &Survey, indexes: &[IndexAudit]) -> Self {
        let mixes_moments = survey.pins.mixes_moments();
        for index in indexes.iter().filter(|index| index.is_discredited && !mixes_moments) {
            self.sorted.retain(|entry| survey.pages.ownership(entry.page).owner() != Some(index.id));
        }
        let is_whole = |index: &&IndexAudit| index.is_total && index.is_whole && !self.overflowed;
        self.whole = indexes.iter().filter(is_whole).map(|index| index.id).collect();
        self.sorted.shrink_to_fit();
        self.sorted.par_sort_unstable_by(|a, b| (&a.key, a.page, a.offset).cmp(&(&b.key, b.page, b.offset)));
        self.is_exhaustive &= !mixes_moments && indexes.iter().any(IndexAudit::knows_every_row);
        self
    }

    fn position(&self, key: &Key) -> Option<usize> {
        Some(self.sorted.partition_point(|entry| entry.key < *key))
            .filter(|&at| self.sorted.get(at).is_some_and(|entry| entry.key == *key))
    }

    pub fn has(&self, key: &Key) -> bool {
        self.position(key).is_some()
    }

    /// Whether every whole index has an entry for this key.
    pub fn all_list(&self, reader: &RowReader<'_>, key: &Key) -> bool {
        let from = self.position(key).unwrap_or(self.sorted.len());
        let own = self.sorted[from..].iter().take_while(|entry| entry.key == *key).filter(|entry| !entry.is_older);
        let lists = |id| own.clone().any(|entry| reader.survey.pages.ownership(entry.page).owner() == Some(id));
        !self.asked.contains(key) || self.whole.iter().copied().all(lists)
    }

    /// Whether the indexes prove that no row has this key.
    pub fn rule_out(&self, key: &Key) -> bool {
        self.is_exhaustive && !self.has(key)
    }

    /// The keys in a hole, each once and in order.
    pub fn keys_in(&self, hole: &Hole) -> impl DoubleEndedIterator<Item = &Key> + use<'_> {
        let later = &self.sorted[self.sorted.partition_point(|entry| Some(&entry.key) <= hole.after.as_ref())..];
        later[..later.partition_point(|entry| hole.contains(&entry.key))]
            .chunk_by(|a, b| a.key == b.key)
            .map(|run| &run[0].key)
    }

    pub fn values(&self, reader: &RowReader<'_>, key: &Key) -> Option<IndexedValues> {
        let (pages, mut found) = (&reader.survey.pages, IndexedValues::default());
        for entry in self.sorted[self.position(key)?..].iter().take_while(|entry| entry.key == *key) {
            let view = reader.views.iter().find(|view| pages.ownership(entry.page).owner() == Some(view.id))?;
            let (image, geometry) = (pages.pager.page(entry.page)?, &pages.pager.geometry);
            let cell =
                Cell::parse(&image.bytes[..geometry.usable()], entry.offset.into(), pages.kind(entry.page)?, geometry)?;
            let sample = Sample::of(pages, &image.bytes, &cell)?;
            for &(at, slot) in &view.slots {
                let (Slot::Field(field), Some(value)) = (slot, sample.values.get(at)) else { continue };
                match found.value(field).map(|own| same_value(&own, value)) {
                    Some(is_same) => found.is_split |= !is_same,
                    None => found.values.push((field, value.clone())),
                }
            }
        }
        Some(found)
    }

    /// Marks a key as that of a row which is made from its entries whenever it is needed, or takes the mark off.
    pub fn take(&mut self, key: &Key, taken: Option<Taken>) {
        if let Some(entry) = self.position(key).map(|at| &mut self.sorted[at]) {
            self.taken = self.taken + u64::from(taken.is_some()) - u64::from(entry.taken.is_some());
            entry.taken = taken;
        }
    }

    pub fn taken_as(&self, key: &Key) -> Option<Taken> {
        self.sorted[(self.taken > 0).then(|| self.position(key))??].taken
    }

    pub fn taken(&self) -> impl DoubleEndedIterator<Item = (&Key, Taken)> {
        let entries = if self.taken > 0 { &self.sorted[..] } else { &[] };
        entries.iter().filter_map(|entry| Some((&entry.key, entry.taken?)))
    }

    pub fn rows_taken(&self) -> u64 {
        self.taken
    }
}

/// The entries of some units for keys in `unsettled`.
fn search(
    survey: &Survey,
    audit: &PageAudit,
    table: &Tree,
    view: &IndexView,
    units: &[Unit],
    unsettled: &KeyRanges,
) -> (HashSum, Vec<Entry>) {
    let (pages, mut scratch, mut hashes, mut entries) =
        (&survey.pages, Scratch::default(), HashSum::default(), Vec::new());
    for unit in units.iter().filter(|unit| is_current(survey, audit, unit)) {
        let is_older = audit.is_older_index_page(survey, unit.page);
        let mut keep = |key: Option<Key>, cell: &Cell, hash: &dyn Fn() -> Option<u64>| {
            if let Some(key) = key.filter(|key| unsettled.contains(key))
                && let Some(sum) = hash()
            {
                hashes.add(HashSum { count: 1, sum });
                entries.push(Entry { key, page: unit.page, offset: cell.start as u16, is_older, taken: None });
            }
        };
        if let Some((found, image)) =
            pages.damaged.get(&unit.page).and_then(|it| Some((it, pages.pager.page(unit.page)?)))
        {
            let sure = found.cells.iter().filter(|it| it.certainty != Certainty::Loose && !it.near_damage);
            for cell in sure.map(|it| &it.cell).filter(|cell| cell.overflow.is_none()) {
                let entry = Sample::of(pages, &image.bytes, cell);
                keep(entry.and_then(|entry| view.row_key(table, |field| entry.value(field))), cell, &|| Some(0));
            }
        } else if pages.pager.is_certain(unit.page) {
            let Ok(()) = pages.each_record::<Infallible>(unit, &mut scratch, whole_record, |record| {
                let key = view.row_key(table, |field| record.fields.get(field)?.value(record.bytes));
                keep(key, record.cell, &|| entry_hash(view, &record));
                Ok(())
            });
        }
    }
    (hashes, entries)
}
