//! A dead record's values: as stored, or as a row of a table.

use super::cell_layout::Hit;
use super::record::{Fragment, Value};
use super::table_models::TableModel;
use crate::btree::{Class, Field};
use crate::format::{self, Encoding};
use crate::schema::{Affinity, Generated, Table};
use crate::survey::default_of;

/// The shortest start of a value that is worth returning, and the shortest value that is worth it alone.
const MEANINGFUL_BYTES: usize = 8;

/// A record's fields, and as many of its bytes as are believed.
pub struct Stored<'a> {
    pub hit: &'a Hit,
    pub fields: &'a [Field],
    pub record: &'a [u8],
    pub encoding: Encoding,
}

pub struct Row {
    pub columns: Vec<String>,
    pub values: Vec<Value>,
    pub fragments: Vec<Fragment>,
    pub partial: bool,
}

impl Stored<'_> {
    pub fn value(&self, field: usize) -> Option<format::Value<'_>> {
        self.fields.get(field).filter(|_| field > 0 || !self.hit.layout.first_unknown)?.value(self.record)
    }

    /// As [`Self::value`], but a column that was added after the record was written has its default.
    pub fn value_in<'v>(&'v self, table: &'v Table, field: usize) -> Option<format::Value<'v>> {
        if field < self.fields.len() { self.value(field) } else { default_of(table, field) }
    }

    /// Whether enough is left of it to mean something. `has_alias` says that its rowid is a value too.
    pub fn is_meaningful(&self, has_alias: bool) -> bool {
        let (cell, known) = (&self.hit.layout.cell, self.hit.known(self.fields, self.record.len()));
        let values = || self.fields[known.clone()].iter().filter(|field| field.serial != 0);
        let count = values().count() + usize::from(has_alias && cell.rowid.is_some());
        let long = values().any(|field| field.len >= MEANINGFUL_BYTES);
        match known.end == self.fields.len() {
            true if cell.rowid.is_some() => count > 0,
            true => count > 1 || (long && known.start == 0),
            false => count > 1 || (count > 0 && has_alias && cell.overflow.is_some()),
        }
    }

    fn converted(&self, field: usize) -> Value {
        self.value(field).map_or(Value::Unknown, |value| convert(value, self.encoding))
    }

    /// The start of the value in which the believed bytes end. `column` places a field in the row.
    fn fragments(&self, column: impl Fn(usize) -> Option<usize>) -> Vec<Fragment> {
        let at = self.hit.known(self.fields, self.record.len()).end;
        let fragment = || {
            let field = self.fields.get(at).filter(|field| field.serial >= 12)?;
            let bytes = self.record.get(field.start..).filter(|bytes| bytes.len() >= MEANINGFUL_BYTES)?;
            let start = match field.class() {
                Class::Text => Value::Text(self.encoding.decode(bytes).trim_end_matches('\u{fffd}').to_owned()),
                _ => Value::Blob(bytes.to_vec()),
            };
            Some(Fragment { column: column(at)?, start })
        };
        fragment().into_iter().collect()
    }

    pub fn as_fields(&self) -> Row {
        let values: Vec<_> = (0..self.fields.len()).map(|field| self.converted(field)).collect();
        Row { columns: Vec::new(), partial: values.contains(&Value::Unknown), values, fragments: self.fragments(Some) }
    }

    pub fn as_row(&self, model: &TableModel) -> Row {
        let table = &model.table;
        let mut values = vec![Value::Unknown; table.columns.len()];
        for (field, &at) in table.fields.iter().enumerate() {
            let Some(column) = table.columns.get(at) else { continue };
            let value = match &column.default {
                _ if table.rowid_alias == Some(at) => self.hit.layout.cell.rowid.map_or(Value::Unknown, Value::Integer),
                Some(default) if field >= self.fields.len() => convert(default.borrowed(), self.encoding),
                _ => self.converted(field),
            };
            values[at] = match value {
                Value::Integer(number) if column.affinity == Affinity::Real => Value::Real(number as f64),
                value => value,
            };
        }
        let mut stored = table.columns.iter().zip(&values).filter(|(column, _)| column.generated != Generated::Virtual);
        Row {
            partial: stored.any(|(_, value)| *value == Value::Unknown),
            columns: table.columns.iter().map(|column| column.name.clone()).collect(),
            fragments: self.fragments(|field| table.fields.get(field).copied()),
            values,
        }
    }
}

impl Row {
    /// What two tables' readings of one record have in common; `None` if not even the number of columns.
    pub fn agreed_with(mut self, mut other: Self, fields: usize) -> Option<Self> {
        // Columns that only one of them had added since hold nothing of the record.
        let common = self.values.len().min(other.values.len());
        if common >= fields && self.columns.iter().zip(&other.columns).all(|(a, b)| a == b) {
            for row in [&mut self, &mut other] {
                row.values.truncate(common);
                row.columns.truncate(common);
            }
        }
        for (own, theirs) in self.values.iter_mut().zip(&other.values).filter(|(own, theirs)| own != theirs) {
            *own = match (&*own, theirs) {
                // Whether a whole number is a float depends on the column. It is returned as it is stored.
                (Value::Real(real), Value::Integer(whole)) | (Value::Integer(whole), Value::Real(real))
                    if *whole as f64 == *real =>
                {
                    Value::Integer(*whole)
                }
                _ => {
                    self.partial = true;
                    Value::Unknown
                }
            };
        }
        self.fragments.retain(|fragment| other.fragments.contains(fragment));
        if self.columns != other.columns {
            self.columns.clear();
        }
        (self.values.len() == other.values.len()).then_some(self)
    }
}

pub fn convert(value: format::Value<'_>, encoding: Encoding) -> Value {
    match value {
        format::Value::Null => Value::Null,
        format::Value::Integer(number) => Value::Integer(number),
        format::Value::Real(number) => Value::Real(number),
        format::Value::Blob(bytes) => Value::Blob(bytes.into_owned()),
        format::Value::Text(bytes) => {
            let text = encoding.decode(&bytes);
            let lossless = !text.contains('\u{fffd}') && (encoding == Encoding::Utf8 || bytes.len() % 2 == 0);
            if lossless || encoding.encode(&text) == *bytes {
                Value::Text(text.into_owned())
            } else {
                Value::InvalidText(bytes.into_owned())
            }
        }
    }
}
