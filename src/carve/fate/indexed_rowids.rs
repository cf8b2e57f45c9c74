//! Lost rowids, from the stale index entries that have a record's values.

use foldhash::HashMap;

use crate::carve::cell_layout::{EntryHit, Hit};
use crate::carve::evidence::Evidence;
use crate::format::Value;
use crate::schema::ObjectId;
use crate::survey::{IndexView, Sample, Slot, mix};

/// How many pages of an index are read to see whether it repeats keys, and how many entries of each.
const SAMPLED: (usize, usize) = (32, 256);
/// An index that is not unique must show this many keys, none of them twice.
const ENOUGH_KEYS: usize = 8;

/// The indexes whose keys each name one row, by their tables.
pub struct IndexedRowids(HashMap<ObjectId, Vec<KeyedRowids>>);

struct KeyedRowids {
    view: IndexView,
    /// By the hash of a key. `None` if several rows have had it.
    rowids: HashMap<u64, Option<i64>>,
}

impl IndexedRowids {
    pub fn of(evidence: &Evidence, entries: &[EntryHit]) -> Self {
        let (schema, pages) = (&evidence.survey.schema, &evidence.survey.pages);
        let mut indexes: HashMap<ObjectId, Option<KeyedRowids>> = HashMap::default();
        for entry in entries {
            evidence.with_entry(entry, |values| {
                for &id in &entry.indexes {
                    let new = || {
                        let view = IndexView::new(schema, id).filter(IndexView::repeats_a_column)?;
                        schema
                            .table(view.table)?
                            .key
                            .is_none()
                            .then(|| KeyedRowids { view, rowids: HashMap::default() })
                    };
                    indexes.entry(id).or_insert_with(new).iter_mut().for_each(|index| index.add(&values));
                }
            });
        }
        let mut tables: HashMap<_, Vec<_>> = HashMap::default();
        for mut keyed in indexes.into_values().flatten() {
            let units = evidence.survey.trees.get(keyed.view.id).map_or(&[][..], |tree| &tree.units);
            let leaves: Vec<_> = units.iter().filter(|unit| unit.cell().is_none()).collect();
            let sampled = leaves.iter().step_by(leaves.len().div_ceil(SAMPLED.0).max(1));
            sampled.flat_map(|unit| Sample::spread(pages, unit.page, SAMPLED.1)).for_each(|it| keyed.add(&it.values));
            let is_unique =
                keyed.view.slots.len() == keyed.view.width && schema.index(keyed.view.id).is_some_and(|it| it.unique);
            if is_unique || (keyed.rowids.len() >= ENOUGH_KEYS && keyed.rowids.values().all(Option::is_some)) {
                tables.entry(keyed.view.table).or_default().push(keyed);
            }
        }
        Self(tables)
    }

    /// The rowid of a record, if every index that knows its key gives the same.
    pub fn find(&self, evidence: &Evidence, hit: &Hit) -> Option<i64> {
        let model = evidence.models.get(hit.sole_model()?);
        let indexes = self.0.get(&model.tree?)?;
        evidence.with_stored(hit, |stored| {
            let mut found = indexes.iter().filter_map(|index| {
                index.rowids.get(&index.hash(|_, field| stored.value_in(&model.table, field))?).copied()
            });
            let first = found.next()?;
            first.filter(|&rowid| hit.has_room_for(rowid) && found.all(|other| other == first))
        })
    }
}

impl KeyedRowids {
    /// `value` takes a position in the entry and the field of the row that it repeats. NULL is no key.
    fn hash<'v>(&self, value: impl Fn(usize, usize) -> Option<Value<'v>>) -> Option<u64> {
        self.view.slots.iter().try_fold(0, |hash, &(at, slot)| match slot {
            Slot::Field(field) => Some(mix(hash, &value(at, field).filter(|value| !value.is_null())?)),
            Slot::Rowid => Some(hash),
        })
    }

    fn add(&mut self, entry: &[Value<'_>]) {
        let rowid = entry.get(self.view.width - 1).and_then(Value::whole_number);
        if let Some((key, rowid)) = self.hash(|at, _| entry.get(at).map(Value::borrowed)).zip(rowid) {
            self.rowids.entry(key).and_modify(|known| *known = known.filter(|&it| it == rowid)).or_insert(Some(rowid));
        }
    }
}
