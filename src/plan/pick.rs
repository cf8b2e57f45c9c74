//! A single row that the plan holds: one from a page with trouble, or from elsewhere.

use super::{Note, NoteKind};
use crate::btree::{Class, Field};
use crate::format::{Encoding, PageNo, Value};
use crate::report::Origin;
use crate::schema::{Affinity, Column, Table};
use crate::survey::{Key, mix};

/// Where a row's values are.
#[derive(Clone, Debug)]
pub enum Data {
    /// In a whole record at this offset of the pick's page, to be read when needed.
    Cell(u16),
    /// In this backup, under the same key.
    Backup(u16),
    Values(Vec<Value<'static>>),
}

/// A field whose value is not known. The row holds what there is of it, or NULL.
#[derive(Clone, Copy, Debug)]
pub struct Unknown {
    pub field: usize,
    /// Its type and size, if the record's header survives.
    pub stored: Option<Field>,
    /// How many bytes at its start are right.
    pub trusted: usize,
}

impl Unknown {
    pub fn entirely(field: usize) -> Self {
        Self { field, stored: None, trusted: 0 }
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

pub fn same_value(a: &Value<'_>, b: &Value<'_>) -> bool {
    mix(0, a) == mix(0, b)
}

#[derive(Clone, Debug)]
pub struct Pick {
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
    /// It was made from an exact row of another table, as its trigger would, and so needs no note.
    pub is_derived: bool,
    /// Set when the plan is sealed.
    pub note: Option<Note>,
}

impl Pick {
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
            is_derived: false,
            note: None,
        }
    }

    pub fn is_exact(&self) -> bool {
        self.origin == Origin::Table && self.unknown.is_empty() && self.doubt.is_none()
    }

    /// Fills each unknown field for which `offer` has a value that could be the lost one.
    pub fn complete<'a>(&mut self, origin: Origin, offer: impl Fn(usize) -> Option<Value<'a>>) {
        let Data::Values(values) = &mut self.data else { return };
        self.unknown.retain(|unknown| {
            let Some((slot, value)) = values.get_mut(unknown.field).zip(offer(unknown.field)) else { return true };
            let fits = unknown.could_be(slot, &value);
            if fits {
                *slot = value.into_owned();
                self.restored.push(unknown.field);
                // An older copy is the weaker source, and the one that the note must name.
                self.origin = self.origin.max(origin);
            }
            !fits
        });
    }

    /// Whether another version of the row agrees with every field that is known of this one.
    pub fn agrees_with(&self, other: &[Value<'_>]) -> bool {
        let Data::Values(values) = &self.data else { return false };
        let remains = |field: usize| self.unknown.iter().find(|unknown| unknown.field == field);
        values.iter().zip(other).enumerate().all(|(field, (own, other))| match remains(field) {
            Some(unknown) => unknown.could_be(own, other),
            None => same_value(own, other),
        })
    }

    /// Puts fillers where a value must be, and words the note.
    pub fn seal(&mut self, key: &Key, table: &Table, encoding: Encoding) {
        let column =
            |field: usize| table.fields.get(field).and_then(|&column| Some((column, table.columns.get(column)?)));
        let mut fillers = Vec::new();
        if let Data::Values(values) = &mut self.data {
            for unknown in &self.unknown {
                let Some(((at, column), value)) = column(unknown.field).zip(values.get_mut(unknown.field)) else {
                    continue;
                };
                let is_cut_choice = !column.choices.is_empty() && !value.is_null() && !column.choices.contains(value);
                if (value.is_null() && column.not_null) || is_cut_choice {
                    *value = filler(column, table.primary_key.contains(&at).then_some(key), encoding);
                    fillers.push(format!("{} = {}", column.name, value.literal(encoding)));
                }
            }
        }
        let (kind, source) = match self.origin {
            _ if self.is_exact() || self.is_derived => return,
            Origin::Table => (NoteKind::Suspect, None),
            Origin::Index => (NoteKind::Rebuilt, Some("rebuilt from the table's indexes")),
            Origin::Search => (NoteKind::Rebuilt, Some("restored through the full-text table's triggers")),
            Origin::Log => {
                (NoteKind::Suspect, Some("taken from an earlier image of its page, so it may be out of date"))
            }
            Origin::FreePage => {
                (NoteKind::Suspect, Some("taken from a stale copy on a free page, so it may be out of date"))
            }
            Origin::Backup => {
                (NoteKind::Backup, Some("taken from a backup, so it may be out of date or deleted since"))
            }
            Origin::Placeholder => (NoteKind::Placeholder, Some("made up, as the parent of surviving rows")),
        };
        let holds_junk = |unknown: &Unknown| match &self.data {
            Data::Values(values) => {
                values.get(unknown.field).and_then(bytes_of).is_some_and(|bytes| bytes.len() > unknown.trusted)
            }
            _ => false,
        };
        let kind = match kind {
            NoteKind::Placeholder | NoteKind::Backup => kind,
            _ if self.unknown.is_empty() => {
                if self.doubt.is_some() {
                    NoteKind::Suspect
                } else {
                    kind
                }
            }
            _ if self.unknown.iter().all(holds_junk) => NoteKind::Suspect,
            _ => NoteKind::Partial,
        };
        let affected =
            self.unknown.iter().map(|unknown| unknown.field).chain(self.restored.iter().copied().filter(|_| self.seen));
        let mut columns: Vec<_> = affected.filter_map(|field| Some(column(field)?.0)).collect();
        columns.sort_unstable();
        columns.dedup();
        let names: Vec<_> =
            self.unknown.iter().filter_map(|unknown| Some(column(unknown.field)?.1.name.as_str())).collect();
        let lost = (!names.is_empty() && kind != NoteKind::Placeholder)
            .then(|| format!("not known in full: {}", names.join(", ")));
        let fillers = (!fillers.is_empty()).then(|| format!("fillers: {}", fillers.join(", ")));
        let parts: Vec<_> = [self.doubt, source, lost.as_deref(), fillers.as_deref()].into_iter().flatten().collect();
        self.note = Some(Note { kind, columns, detail: parts.join("; ") });
    }
}

/// A neutral value that the column accepts. In a key it names the row, so that two fillers do not collide.
fn filler(column: &Column, distinct_for: Option<&Key>, encoding: Encoding) -> Value<'static> {
    let default = column.default.iter().find(|default| !default.is_null() && distinct_for.is_none());
    let label = distinct_for.and_then(Key::rowid).map(|rowid| format!("lost-{rowid}")).unwrap_or_default();
    default.or(column.choices.first()).cloned().unwrap_or_else(|| match column.affinity {
        Affinity::Text => Value::Text(encoding.encode(&label).into()),
        Affinity::Blob => Value::Blob(label.into_bytes().into()),
        Affinity::Numeric | Affinity::Integer | Affinity::Real => Value::Integer(0),
    })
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
