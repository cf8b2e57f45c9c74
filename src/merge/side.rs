//! What is kept of each row of a file in order to match it: some tens of bytes, whatever its size.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::digest::{Digest, KeyValue, encode_exactly};
use super::model::{Model, Shape, Tuple};
use super::read::{ReadRow, Reader};
use crate::error::Result;
use crate::format::{Encoding, Value};
use crate::plan::{Contents, Plan};
use crate::progress::Progress;
use crate::salvage::{Calculator, Formula, Workplace};
use crate::survey::encode_value;

/// One of the files.
pub struct Side {
    /// One for each table of the model.
    pub tables: Vec<Rows>,
    /// For each parent key that is no counter, the row that has each value.
    owners: Vec<HashMap<KeyValue, u32>>,
}

#[derive(Default)]
pub struct Rows {
    /// The file has the table.
    pub exists: bool,
    /// Each row's counter, or else its rowid.
    numbers: Vec<Option<i64>>,
    /// The rows that have a number, in its order.
    by_number: Vec<u32>,
    /// Of each row's compared columns.
    pub contents: Vec<Digest>,
    /// For each key column, its value in each row.
    pub keys: Vec<Vec<KeyValue>>,
    /// For each tuple, the digest of its columns and expressions in each row. Empty if it has neither.
    tuples: Vec<Vec<Option<Digest>>>,
    /// For each compared column, a hash of its value in each row. Empty unless rows may have to be compared in part.
    pub fields: Vec<Vec<u32>>,
    /// The rows that may be inexact, each with the columns that are in doubt.
    pub noted: HashMap<usize, Vec<usize>>,
    /// The rows that the output's table cannot hold.
    pub unfit: HashSet<usize>,
    pub highest_rowid: i64,
}

/// How the files are read.
pub struct Scanner<'a> {
    pub model: &'a Model,
    pub current: &'a Plan,
    pub workplace: Workplace<'a>,
    /// For each table, whether [`Rows::fields`] is needed.
    pub keeps_fields: Vec<bool>,
    pub progress: &'a dyn Progress,
}

impl Scanner<'_> {
    pub fn scan(&self, plan: &Plan) -> Result<Side> {
        let tables = (0..self.model.tables.len()).into_par_iter().map(|table| self.rows(plan, table));
        let tables: Vec<_> = tables.collect::<Result<_>>()?;
        let owners = self.model.parent_keys.iter().enumerate().map(|(key, parent)| {
            let values = if self.model.is_counter(key) { &[][..] } else { &tables[parent.table].keys[parent.at] };
            values.iter().copied().zip(0..).filter(|(value, _)| *value != KeyValue::Null).collect()
        });
        Ok(Side { owners: owners.collect(), tables })
    }

    fn rows(&self, plan: &Plan, table: usize) -> Result<Rows> {
        let shape = &self.model.tables[table];
        let mut rows = Rows {
            keys: vec![Vec::new(); shape.key_columns.len()],
            tuples: vec![Vec::new(); shape.tuples.len()],
            fields: vec![Vec::new(); if self.keeps_fields[table] { shape.compared.len() } else { 0 }],
            ..Rows::default()
        };
        if let Some(reader) = Reader::new(plan, self.current, &shape.layout) {
            let computes = shape.tuples.iter().any(|tuple| !tuple.expressions.is_empty());
            let calculator = computes.then(|| Calculator::new(self.workplace)).transpose()?;
            let formula = |tuple: &Tuple| {
                let expressions: Vec<_> = tuple.expressions.iter().map(|(sql, _)| sql.clone()).collect();
                let calculator = calculator.as_ref().filter(|_| !expressions.is_empty())?;
                calculator.formula(&shape.layout.table, &expressions)
            };
            let (formulas, encoding) = (shape.tuples.iter().map(formula).collect(), self.current.schema().encoding());
            let mut digester = Digester { model: self.model, shape, formulas, encoding, bytes: Vec::new() };
            reader.each(|row| digester.add(row, &mut rows))?;
            rows.exists = true;
        }
        rows.by_number = (0..).zip(&rows.numbers).filter_map(|(row, number)| number.and(Some(row))).collect();
        rows.by_number.sort_by_key(|&row| rows.numbers[row as usize]);
        self.progress.advance(1);
        Ok(rows)
    }
}

struct Digester<'a> {
    model: &'a Model,
    shape: &'a Shape,
    /// For each tuple. One that needs a function of the application's has none, and equals nothing.
    formulas: Vec<Option<Formula<'a>>>,
    encoding: Encoding,
    bytes: Vec<u8>,
}

impl Digester<'_> {
    fn add(&mut self, row: ReadRow<'_>, rows: &mut Rows) {
        let shape = self.shape;
        let number = shape.counter.map_or(row.rowid, |column| row.values[column].whole_number());
        rows.numbers.push(number);
        rows.highest_rowid = rows.highest_rowid.max(row.rowid.unwrap_or(0));
        // A number from a counter says nothing of its row. Anything else in that column does.
        let value = |column: usize| match shape.counter == Some(column) && number.is_some() {
            true => &Value::Null,
            false => &row.values[column],
        };
        self.bytes.clear();
        for (at, &column) in shape.compared.iter().enumerate() {
            let start = self.bytes.len();
            encode_exactly(value(column), &mut self.bytes);
            if let Some(hashes) = rows.fields.get_mut(at) {
                hashes.push(FixedState::with_seed(0).hash_one(&self.bytes[start..]) as u32);
            }
        }
        rows.contents.push(Digest::of_bytes(&self.bytes));
        for (values, column) in rows.keys.iter_mut().zip(&shape.key_columns) {
            let parent = &self.model.parent_keys[column.key];
            let parent = &self.model.tables[parent.table].layout.table.columns[parent.column];
            values.push(KeyValue::of(&row.values[column.column], parent, self.encoding));
        }
        for ((digests, tuple), formula) in rows.tuples.iter_mut().zip(&shape.tuples).zip(&mut self.formulas) {
            if tuple.columns.is_empty() && tuple.expressions.is_empty() {
                continue;
            }
            let computed = formula.as_mut().and_then(|formula| formula.evaluate(row.values)).unwrap_or_default();
            let stored = tuple.columns.iter().map(|(column, collation)| (value(*column), collation));
            let mut parts = stored.chain(computed.iter().zip(tuple.expressions.iter().map(|(_, collation)| collation)));
            self.bytes.clear();
            let is_whole = computed.len() == tuple.expressions.len()
                && parts.all(|(value, collation)| {
                    encode_value(value, collation, self.encoding, &mut self.bytes);
                    !value.is_null()
                });
            digests.push(is_whole.then(|| Digest::of_bytes(&self.bytes)));
        }
        let lacking = row.lacking.iter().copied().filter(|column| shape.compared.contains(column));
        let doubted: Vec<_> = lacking.chain(row.note.iter().flat_map(|note| note.columns.iter().copied())).collect();
        if row.note.is_some() || !doubted.is_empty() {
            rows.noted.insert(row.at, doubted);
        }
        rows.unfit.extend(row.is_unfit.then_some(row.at));
    }
}

impl Side {
    /// The row of a parent key's table that has this value.
    pub fn owner(&self, model: &Model, key: usize, value: KeyValue) -> Option<usize> {
        match model.is_counter(key) {
            true => self.tables[model.parent_keys[key].table].find(value.number()?),
            false => self.owners[key].get(&value).map(|&row| row as usize),
        }
    }

    /// For each table, the numbers to which rows refer and which it lacks.
    pub fn missing_parents(&self, model: &Model) -> Vec<HashSet<i64>> {
        let mut missing = vec![HashSet::default(); model.tables.len()];
        for (shape, rows) in model.tables.iter().zip(&self.tables) {
            for (column, values) in shape.key_columns.iter().zip(&rows.keys).filter(|it| model.is_counter(it.0.key)) {
                let parent = model.parent_keys[column.key].table;
                let numbers = values.iter().filter_map(|value| value.number());
                missing[parent].extend(numbers.filter(|&number| self.tables[parent].find(number).is_none()));
            }
        }
        missing
    }
}

impl Rows {
    pub fn len(&self) -> usize {
        self.contents.len()
    }

    pub fn number(&self, row: usize) -> Option<i64> {
        self.numbers[row]
    }

    pub fn find(&self, number: i64) -> Option<usize> {
        let at = self.by_number.binary_search_by_key(&Some(number), |&row| self.numbers[row as usize]).ok()?;
        Some(self.by_number[at] as usize)
    }

    /// Each number and its row, in ascending order.
    pub fn numbered(&self) -> impl DoubleEndedIterator<Item = (i64, usize)> {
        self.by_number.iter().filter_map(|&row| Some((self.numbers[row as usize]?, row as usize)))
    }

    /// The digest of one of a row's tuples, given the value of each key column.
    pub fn tuple(&self, shape: &Shape, tuple: usize, row: usize, key: impl Fn(usize) -> KeyValue) -> Option<Digest> {
        let Tuple { keys, nullable_keys, .. } = &shape.tuples[tuple];
        let digest = self.tuples[tuple].get(row).copied().unwrap_or(Some(Digest::EMPTY))?;
        let has_all = keys.iter().all(|&at| key(at) != KeyValue::Null);
        has_all.then(|| digest.with(keys.iter().chain(nullable_keys).map(|&at| key(at))))
    }

    /// As [`Self::tuple`], with the keys as the file has them.
    pub fn own_tuple(&self, shape: &Shape, tuple: usize, row: usize) -> Option<Digest> {
        self.tuple(shape, tuple, row, |at| self.keys[at][row])
    }
}
