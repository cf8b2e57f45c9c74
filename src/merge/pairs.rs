//! Which row of one file is which row of another, and what their keys then mean to each other.

use super::digest::{Digest, KeyValue};
use super::history::History;
use super::model::Model;
use super::side::Side;

/// A table of the model, and a row's place in it.
pub type RowOf = (usize, usize);

/// Rows of `theirs`, each paired with at most one of `ours`.
pub struct Pairs<'a> {
    pub model: &'a Model,
    pub ours: &'a Side,
    pub theirs: &'a Side,
    pub history: Vec<History>,
    /// For each of their rows, ours.
    partners: Vec<Vec<Option<u32>>>,
    /// For each of our rows, theirs.
    claims: Vec<Vec<Option<u32>>>,
}

impl<'a> Pairs<'a> {
    /// With no row paired yet.
    pub fn new(model: &'a Model, ours: &'a Side, theirs: &'a Side) -> Self {
        let unpaired = |side: &Side| side.tables.iter().map(|rows| vec![None; rows.len()]).collect();
        let history = History::of(model, ours, theirs);
        Self { model, ours, theirs, history, partners: unpaired(theirs), claims: unpaired(ours) }
    }

    /// Pairs their row with ours, unless either is paired already.
    pub fn pair(&mut self, (table, theirs): RowOf, ours: usize) {
        if self.partners[table][theirs].is_none() && self.claims[table][ours].is_none() {
            (self.partners[table][theirs], self.claims[table][ours]) = (Some(ours as u32), Some(theirs as u32));
        }
    }

    /// Our row for one of theirs.
    pub fn partner(&self, (table, theirs): RowOf) -> Option<usize> {
        self.partners[table][theirs].map(|row| row as usize)
    }

    /// Their row for one of ours.
    pub fn claimant(&self, (table, ours): RowOf) -> Option<usize> {
        self.claims[table][ours].map(|row| row as usize)
    }

    /// Our row that has the number of theirs.
    pub fn with_same_number(&self, (table, theirs): RowOf) -> Option<usize> {
        self.ours.tables[table].find(self.theirs.tables[table].number(theirs)?)
    }

    /// The row to which their row refers through the key column at `at`.
    pub fn parent(&self, (table, row): RowOf, at: usize) -> Option<RowOf> {
        let key = self.model.tables[table].key_columns[at].key;
        let parent = self.theirs.owner(self.model, key, self.theirs.tables[table].keys[at][row])?;
        Some((self.model.parent_keys[key].table, parent))
    }

    /// What the key column at `at` of their row would hold in our file.
    pub fn mapped(&self, (table, row): RowOf, at: usize) -> KeyValue {
        let (value, key) = (self.theirs.tables[table].keys[at][row], self.model.tables[table].key_columns[at].key);
        let Some(parent) = self.parent((table, row), at) else { return value };
        let ours = &self.ours.tables[parent.0];
        match (self.partner(parent).map(|own| ours.keys[self.model.parent_keys[key].at][own]), value) {
            (Some(own), _) if own != KeyValue::Null => own,
            (None, KeyValue::Number(number))
                if self.model.is_counter(key) && self.history[parent.0].is_taken(ours, number) =>
            {
                KeyValue::Renumbered(number)
            }
            _ => value,
        }
    }

    /// One of their row's tuples, as it would be in our file.
    pub fn mapped_tuple(&self, (table, row): RowOf, tuple: usize) -> Option<Digest> {
        self.theirs.tables[table].tuple(&self.model.tables[table], tuple, row, |at| self.mapped((table, row), at))
    }

    pub fn our_tuple(&self, (table, row): RowOf, tuple: usize) -> Option<Digest> {
        self.ours.tables[table].own_tuple(&self.model.tables[table], tuple, row)
    }

    /// Whether their row and ours have the same content and the same parents.
    pub fn are_equal(&self, (table, theirs): RowOf, ours: usize) -> bool {
        let own = &self.ours.tables[table];
        own.contents[ours] == self.theirs.tables[table].contents[theirs]
            && self.model.tables[table]
                .references()
                .all(|(at, _)| own.keys[at][ours] == self.mapped((table, theirs), at))
    }

    /// As [`Self::are_equal`], but for the columns that are in doubt in either row.
    pub fn agree(&self, (table, theirs): RowOf, ours: usize) -> bool {
        let (shape, own, other) = (&self.model.tables[table], &self.ours.tables[table], &self.theirs.tables[table]);
        let doubts = [own.noted.get(&ours), other.noted.get(&theirs)];
        if doubts == [None, None] || own.fields.len() < shape.compared.len() {
            return self.are_equal((table, theirs), ours);
        }
        let is_doubted = |column: &usize| doubts.iter().flatten().any(|columns| columns.contains(column));
        let mut compared = shape.compared.iter().enumerate();
        compared.all(|(at, column)| is_doubted(column) || own.fields[at][ours] == other.fields[at][theirs])
            && shape
                .references()
                .all(|(at, it)| is_doubted(&it.column) || own.keys[at][ours] == self.mapped((table, theirs), at))
    }
}
