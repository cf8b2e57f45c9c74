//! Telling whether a record that has lost its rowid is a version of another deleted row.

use foldhash::{HashMap, HashSet};

use super::candidate::Candidate;
use crate::carve::stored_size;
use crate::format::Value;
use crate::survey::mix;

/// How many rows are looked at to learn which columns repeat their values.
const SAMPLED_ROWS: usize = 4096;
/// A column tells rows apart if no more than one value in so many is a repeat.
const RARE_REPEAT: usize = 10;
/// Values of fewer bytes are shared by chance.
const TELLING_BYTES: usize = 4;

pub struct SeenValues {
    /// For each field, the values of rows that are known to be different ones, and how many there were.
    samples: Vec<(HashSet<u64>, usize)>,
    /// How many deleted rows, or records without a rowid, have a value in a field.
    holders: HashMap<u64, usize>,
}

impl SeenValues {
    pub fn new(fields: usize) -> Self {
        Self { samples: vec![Default::default(); fields], holders: HashMap::default() }
    }

    /// Learns from a row that is none of those that were sampled before.
    pub fn sample<'v>(&mut self, value: impl Fn(usize) -> Option<Value<'v>>) {
        for (field, (distinct, count)) in self.samples.iter_mut().enumerate().filter(|(_, it)| it.1 < SAMPLED_ROWS) {
            if let Some(value) = value(field).filter(|value| !value.is_null()) {
                distinct.insert(mix(0, &value));
                *count += 1;
            }
        }
    }

    pub fn add(&mut self, row: &Candidate) {
        long_values(row).for_each(|(_, hash)| *self.holders.entry(hash).or_default() += 1);
    }

    /// Whether another row that was added has one of this one's values, in a column that hardly ever repeats one.
    pub fn has_twin(&self, row: &Candidate) -> bool {
        long_values(row).any(|(field, hash)| {
            let (distinct, count) = &self.samples[field];
            (count - distinct.len()) * RARE_REPEAT <= *count && self.holders.get(&hash).is_some_and(|&rows| rows > 1)
        })
    }
}

fn long_values(row: &Candidate) -> impl Iterator<Item = (usize, u64)> {
    let values = (0..row.values.len()).filter_map(|field| Some((field, row.value(field)?)));
    values
        .filter(|(_, value)| stored_size(value) >= TELLING_BYTES)
        .map(|(field, value)| (field, mix(field as u64, &value)))
}
