//! A row that is held by itself: one from a page with trouble, or from elsewhere.

use std::ops::Range;

use super::{Reading, RowReader};
use crate::btree::{Class, Field};
use crate::format::{PageNo, Value};
use crate::report::Origin;
use crate::survey::same_value;

/// Where a row's values are. They are read when they are needed, so that memory does not grow with them.
#[derive(Clone, Debug)]
pub enum Data {
    /// In the cell at this offset of the row's page.
    Cell {
        offset: u16,
        near_damage: bool,
    },
    /// In this backup, under the same key.
    Backup(u16),
    Values(Vec<Value<'static>>),
}

/// A field whose value is not known. The row holds what there is of it, or NULL.
#[derive(Clone, Debug)]
pub struct Unknown {
    pub field: usize,
    /// Its type and size, if the record's header survives.
    pub stored: Option<Field>,
    /// How many bytes at its start are right.
    pub trusted: usize,
    /// The lost bytes of a value that goes on behind them. A blob has zeros there, and a text U+FFFD.
    pub holes: Box<[Range<usize>]>,
    /// It is all there, but the rest looks overwritten.
    pub is_junk: bool,
}

impl Unknown {
    pub fn entirely(field: usize) -> Self {
        Self { field, stored: None, trusted: 0, holes: Box::default(), is_junk: false }
    }

    /// Whether `value` could be the one that was lost, of which `remains` is left.
    pub fn could_be(&self, remains: &Value<'_>, value: &Value<'_>) -> bool {
        let Some(stored) = self.stored else { return true };
        match (value, bytes_of(value)) {
            (_, Some(bytes)) => {
                let start = bytes_of(remains).and_then(|remains| remains.get(..self.trusted)).unwrap_or_default();
                Class::of(value) == stored.class() && bytes.len() == stored.len && bytes.starts_with(start)
            }
            (value, None) => !value.is_null() && matches!(stored.class(), Class::Integer | Class::Real),
        }
    }
}

pub fn bytes_of<'a>(value: &'a Value<'_>) -> Option<&'a [u8]> {
    match value {
        Value::Text(bytes) | Value::Blob(bytes) => Some(bytes),
        _ => None,
    }
}

#[derive(Clone, Debug)]
pub struct SingleRow {
    pub data: Data,
    pub page: Option<PageNo>,
    pub origin: Origin,
    /// Its cell was on one of the table's pages.
    pub seen: bool,
    pub unknown: Vec<Unknown>,
    /// Fields that came from the origin, in a row that is otherwise its page's.
    pub restored: Vec<usize>,
    /// Why the row may be wrong, or may have been deleted.
    pub doubt: Option<&'static str>,
    /// The doubt is whether it is a row of the table at all, and not only about its values.
    pub may_be_stale: bool,
    /// It was made from an exact row of another table, as its trigger would, and so needs no note.
    pub is_derived: bool,
}

impl SingleRow {
    pub fn new(data: Data, page: Option<PageNo>, origin: Origin) -> Self {
        let seen = origin == Origin::Table;
        Self {
            data,
            page,
            origin,
            seen,
            unknown: Vec::new(),
            restored: Vec::new(),
            doubt: None,
            may_be_stale: false,
            is_derived: false,
        }
    }

    pub fn of(reading: Reading, page: Option<PageNo>, origin: Origin) -> Self {
        let Reading { values, unknown, doubt, .. } = reading;
        Self { unknown, doubt, ..Self::new(Data::Values(values), page, origin) }
    }

    pub fn is_exact(&self) -> bool {
        self.origin == Origin::Table && self.unknown.is_empty() && self.doubt.is_none()
    }

    pub fn is_noted(&self) -> bool {
        !self.is_exact() && !self.is_derived
    }

    /// Fills each unknown field for which `offer` has a value that could be the lost one.
    pub fn complete<'a>(&mut self, reader: &RowReader<'_>, origin: Origin, offer: impl Fn(usize) -> Option<Value<'a>>) {
        if matches!(self.data, Data::Backup(_)) || self.unknown.iter().all(|unknown| offer(unknown.field).is_none()) {
            return;
        }
        let (mut values, before) = (reader.values_of(self), self.unknown.len());
        self.unknown.retain(|unknown| {
            let Some((slot, value)) = values.get_mut(unknown.field).zip(offer(unknown.field)) else { return true };
            let fits = unknown.could_be(slot, &value);
            if fits {
                *slot = value.into_owned();
                self.restored.push(unknown.field);
            }
            !fits
        });
        if self.unknown.len() < before {
            // An older copy is the weaker source, and the one that the note must name.
            (self.data, self.origin) = (Data::Values(values), self.origin.max(origin));
        }
    }

    /// Whether another version of the row agrees with every field that is known of this one.
    pub fn agrees_with(&self, reader: &RowReader<'_>, other: &[Value<'_>]) -> bool {
        let remains = |field: usize| self.unknown.iter().find(|unknown| unknown.field == field);
        reader.values_of(self).iter().zip(other).enumerate().all(|(field, (own, other))| match remains(field) {
            Some(unknown) => unknown.could_be(own, other),
            None => same_value(own, other),
        })
    }
}

/// A record that goes to `lost_and_found` although its table is known.
#[derive(Clone, Debug)]
pub struct Reject {
    pub page: Option<PageNo>,
    pub rowid: Option<i64>,
    pub values: Vec<Value<'static>>,
    pub reason: String,
    pub seen: bool,
}
