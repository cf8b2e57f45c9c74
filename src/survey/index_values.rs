//! How much it says that an index lists a row. A like table's row matches a flag, a status or a NULL by chance.

use foldhash::HashMap;

use super::entries::{IndexView, Sample, Slot, mix};
use super::{Pages, Tree};
use crate::thresholds::{COMPARED_RECORDS, MATCHING_BY_CHANCE, USUAL_IN_AN_INDEX};

/// How often each value is found in a sample of an index's entries. `None` stands for NULL in every column.
pub struct IndexValues {
    counts: HashMap<Option<u64>, usize>,
    entries: usize,
}

impl IndexValues {
    pub fn sample(pages: &Pages, view: &IndexView, index: &Tree) -> Self {
        let leaves: Vec<_> = index.units.iter().filter(|unit| unit.cell().is_none()).collect();
        let leaves = leaves.iter().step_by(leaves.len().div_ceil(COMPARED_RECORDS).max(1));
        let mut values = Self { counts: HashMap::default(), entries: 0 };
        for entry in leaves.flat_map(|unit| Sample::spread(pages, unit.page, COMPARED_RECORDS)) {
            *values.counts.entry(hash(view, &entry, |at, _| at)).or_default() += 1;
            values.entries += 1;
        }
        values
    }

    /// Whether some value is so common that a few matches prove nothing.
    pub fn has_usual_value(&self) -> bool {
        let is_usual = |(value, &count): (&Option<u64>, &usize)| {
            (count > 1 || value.is_none()) && USUAL_IN_AN_INDEX.is_passed(count, self.entries)
        };
        self.counts.iter().any(is_usual)
    }

    /// Whether the index says nothing but that there are rows with its keys.
    pub fn is_uniform(&self) -> bool {
        self.counts.len() == 1 && self.has_usual_value()
    }

    /// Whether another table's rows would hardly match as all these do. Neighbours with one value count once.
    pub fn is_unlikely(&self, view: &IndexView, rows: &[Sample]) -> bool {
        let mut values: Vec<_> = rows.iter().map(|row| hash(view, row, |_, field| field)).collect();
        values.dedup();
        let share = |value| self.counts.get(value).map_or(1.0, |&count| count as f64) / self.entries.max(1) as f64;
        values.iter().map(share).product::<f64>() < MATCHING_BY_CHANCE
    }
}

/// The hash of the indexed columns. `place` chooses between a column's position in an entry and that in a row.
fn hash(view: &IndexView, record: &Sample, place: impl Fn(usize, usize) -> usize) -> Option<u64> {
    let value = |&(at, slot): &(usize, Slot)| match slot {
        Slot::Field(field) => record.values.get(place(at, field)).filter(|value| !value.is_null()),
        Slot::Rowid => None,
    };
    view.columns().filter_map(value).fold(None, |hash, value| Some(mix(hash.unwrap_or(0), value)))
}
