//! What a dead record has in common with the live rows of a table.
//!
//! A value *tells* a row from the others if its column hardly ever repeats one. A later version of a row keeps its
//! unique keys, and mostly some telling value.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::btree::{Cell, Field};
use crate::carve::live_rows::{self, each_in_unit};
use crate::format::Value;
use crate::rows::bytes_of;
use crate::schema::{KeySource, Schema, Table};
use crate::survey::{Key, KeyOrder, Scratch, Survey, Tree, Unit, default_of, mix};

/// How many pages are read to learn which columns repeat their values.
const SAMPLED_UNITS: usize = 32;
/// A column tells rows apart if no more than one value in so many is a repeat.
const RARE_REPEAT: usize = 10;
/// Values of fewer bytes are shared by chance.
const TELLING_BYTES: usize = 2;
/// A shared value of this size confirms a shared rowid, in a table of so many rows.
const CONFIRMING: (usize, usize) = (4, 4);
/// Shared values of this size, from columns without any repeat, identify a row by themselves among so many.
const IDENTIFYING: (usize, usize) = (8, 8);

/// The hashes by which a record is looked for among live rows.
#[derive(Default)]
pub struct Probe {
    /// Each with its field and its size.
    telling: Vec<(u64, usize, usize)>,
    unique: Vec<u64>,
}

/// How often a column repeats a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Repeats {
    Never,
    Rarely,
    Often,
}

enum Holder {
    None,
    One(i64),
    Several,
}

/// A live table that has rowids.
pub struct LiveTable<'a> {
    table: &'a Table,
    tree: &'a Tree,
    /// In order.
    pub rowids: Vec<i64>,
    /// For each field.
    repeats: Vec<Repeats>,
    /// The order and the fields of each unique key.
    unique: Vec<(KeyOrder, Vec<usize>)>,
    holders: HashMap<u64, Holder>,
}

/// The values that a record shares with one live row and no other.
struct Shared {
    rowid: i64,
    values: usize,
    longest: usize,
    /// In columns that never repeat a value.
    unrepeated_bytes: usize,
}

#[derive(Default)]
pub struct Likeness {
    /// The live rows that have one of its unique keys.
    pub key_holders: Vec<i64>,
    /// How many of its unique keys no live row has.
    pub free_keys: usize,
    /// How many of its telling values no live row has.
    pub free_values: usize,
    telling: usize,
    shared: Vec<Shared>,
    live_rows: usize,
}

impl Likeness {
    /// Whether the live row that has the record's rowid is shown to be the same row.
    pub fn confirms(&self, rowid: i64) -> bool {
        let is_confirming = |it: &Shared| it.rowid == rowid && it.longest >= CONFIRMING.0;
        self.key_holders.contains(&rowid)
            || (self.free_keys == 0 && self.live_rows >= CONFIRMING.1 && self.shared.iter().any(is_confirming))
    }

    /// The live row that it is a version of, going by values alone.
    pub fn identified(&self) -> Option<i64> {
        if let Some(&first) = self.key_holders.first() {
            return (self.free_keys == 0 && self.key_holders.iter().all(|&it| it == first)).then_some(first);
        }
        let [only] = &self.shared[..] else { return None };
        let is_enough = only.unrepeated_bytes >= IDENTIFYING.0 && 2 * only.values >= self.telling;
        (is_enough && self.free_keys == 0 && self.live_rows >= IDENTIFYING.1).then_some(only.rowid)
    }

    /// The live rows that it could be a version of.
    pub fn resembled(&self) -> impl Iterator<Item = i64> {
        let shared = self.shared.iter().filter(|it| it.longest >= CONFIRMING.0 || 2 * it.values >= self.telling);
        self.key_holders.iter().copied().chain(shared.map(|it| it.rowid))
    }
}

/// The fields of each index that makes a table's rows unique by their values, with its order.
pub fn unique_keys(schema: &Schema, table: &Table) -> Vec<(KeyOrder, Vec<usize>)> {
    let indexes = table.indexes.iter().filter_map(|&id| schema.index(id));
    let field = |source: &KeySource| match *source {
        KeySource::Column(column) if table.rowid_alias != Some(column) => {
            table.fields.iter().position(|&it| it == column)
        }
        _ => None,
    };
    let keys =
        indexes.filter(|index| index.unique && index.filter.is_none()).map(|index| &index.parts[..index.key_len]);
    keys.filter_map(|parts| {
        let fields = parts.iter().map(|part| field(&part.source)).collect::<Option<_>>()?;
        Some((KeyOrder::new(parts, schema.encoding(), false), fields))
    })
    .collect()
}

/// The bytes that a value takes at least.
pub fn stored_size(value: &Value<'_>) -> usize {
    match *value {
        Value::Integer(number) => (u64::BITS - number.unsigned_abs().leading_zeros()).div_ceil(8) as usize,
        Value::Real(number) => value.whole_number().map_or(size_of_val(&number), |it| stored_size(&Value::Integer(it))),
        _ => bytes_of(value).map_or(0, <[u8]>::len),
    }
}

impl<'a> LiveTable<'a> {
    pub fn of(survey: &'a Survey, table: &'a Table, tree: &'a Tree) -> Self {
        let mut seen = vec![(HashSet::default(), 0); table.fields.len()];
        let mut scratch = Scratch::default();
        for unit in tree.units.iter().step_by(tree.units.len().div_ceil(SAMPLED_UNITS).max(1)) {
            let learn = |fields: &[Field], record: &[u8], _: &Cell| {
                for (field, (distinct, count)) in fields.iter().zip(&mut seen) {
                    if let Some(value) = field.value(record).filter(|value| !value.is_null()) {
                        distinct.insert(mix(0, &value));
                        *count += 1;
                    }
                }
            };
            each_in_unit(&survey.pages, unit, &mut scratch, |_| true, learn);
        }
        let repeats = seen.iter().map(|(distinct, count): &(HashSet<u64>, usize)| match count - distinct.len() {
            0 if *count > 0 => Repeats::Never,
            repeats if repeats * RARE_REPEAT < *count => Repeats::Rarely,
            _ => Repeats::Often,
        });
        let (rowids, unique) = (live_rows::rowids(survey, tree.id), unique_keys(&survey.schema, table));
        Self { table, tree, rowids, repeats: repeats.collect(), unique, holders: HashMap::default() }
    }

    pub fn has_no_unique_key(&self) -> bool {
        self.unique.is_empty()
    }

    pub fn unique_fields(&self) -> impl Iterator<Item = usize> {
        self.unique.iter().flat_map(|(_, fields)| fields).copied()
    }

    pub fn has(&self, rowid: i64) -> bool {
        self.rowids.binary_search(&rowid).is_ok()
    }

    /// `value` gives each field of a row of this table, if it is known.
    pub fn probe<'v>(&self, value: impl Fn(usize) -> Option<Value<'v>>) -> Probe {
        let telling = self.repeats.iter().enumerate().filter(|(_, repeats)| **repeats != Repeats::Often);
        let telling = telling.filter_map(|(field, _)| {
            let value = value(field)?;
            Some((mix(field as u64, &value), field, stored_size(&value))).filter(|&(_, _, size)| size >= TELLING_BYTES)
        });
        let unique = self.unique.iter().zip(self.repeats.len() as u64..).filter_map(|((order, fields), number)| {
            let values = fields.iter().map(|&field| value(field).filter(|it| !it.is_null()));
            let Key::Record(key) = order.key(&values.collect::<Option<Vec<_>>>()?)? else { return None };
            Some(mix(number, &Value::Blob((*key).into())))
        });
        Probe { telling: telling.collect(), unique: unique.collect() }
    }

    /// Reads every live row, to find those that have something of these probes.
    pub fn look_up<'p>(&mut self, survey: &Survey, probes: impl Iterator<Item = &'p Probe>) {
        let mut holders: HashMap<_, _> = probes.flat_map(Probe::hashes).map(|hash| (hash, Holder::None)).collect();
        let search = |scratch: &mut Scratch, unit: &Unit| {
            let mut found = Vec::new();
            let compare = |fields: &[Field], record: &[u8], cell: &Cell| {
                let probe =
                    self.probe(|at| fields.get(at).map_or_else(|| default_of(self.table, at), |it| it.value(record)));
                found.extend(
                    probe.hashes().filter(|hash| holders.contains_key(hash)).zip(std::iter::repeat(cell.rowid)),
                );
            };
            each_in_unit(&survey.pages, unit, scratch, |_| true, compare);
            found
        };
        let units = if holders.is_empty() { &[][..] } else { &self.tree.units };
        for (hash, rowid) in units.par_iter().map_init(Scratch::default, search).flatten_iter().collect::<Vec<_>>() {
            holders.entry(hash).and_modify(|holder| {
                *holder = if let (Holder::None, Some(rowid)) = (&holder, rowid) {
                    Holder::One(rowid)
                } else {
                    Holder::Several
                };
            });
        }
        self.holders = holders;
    }

    /// For a probe that was looked up.
    pub fn compare(&self, probe: &Probe) -> Likeness {
        let mut likeness = Likeness { live_rows: self.rowids.len(), ..Likeness::default() };
        for hash in &probe.unique {
            match self.holders.get(hash) {
                Some(&Holder::One(rowid)) => likeness.key_holders.push(rowid),
                Some(Holder::None) => likeness.free_keys += 1,
                _ => {}
            }
        }
        for &(hash, field, size) in &probe.telling {
            match self.holders.get(&hash) {
                Some(&Holder::One(rowid)) => {
                    let at = likeness.shared.iter().position(|it| it.rowid == rowid).unwrap_or_else(|| {
                        likeness.shared.push(Shared { rowid, values: 0, longest: 0, unrepeated_bytes: 0 });
                        likeness.shared.len() - 1
                    });
                    let shared = &mut likeness.shared[at];
                    shared.values += 1;
                    shared.longest = shared.longest.max(size);
                    shared.unrepeated_bytes += if self.repeats[field] == Repeats::Never { size } else { 0 };
                }
                Some(Holder::None) => likeness.free_values += 1,
                _ => continue,
            }
            likeness.telling += 1;
        }
        likeness
    }
}

impl Probe {
    fn hashes(&self) -> impl Iterator<Item = u64> {
        self.telling.iter().map(|&(hash, ..)| hash).chain(self.unique.iter().copied())
    }
}
