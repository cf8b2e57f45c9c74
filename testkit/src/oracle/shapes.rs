//! How the records of each table and index are laid out and ordered, according to SQLite.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use rusqlite::{Connection, Result};

use super::cells::Cell;
use crate::layout::SCHEMA;
use crate::sqlite::{literal, query};
use crate::{Encoding, Key, Row, Table, Truth, Value};

#[derive(Clone, Default)]
pub(super) struct Shape {
    /// The table that this tree is, or indexes.
    pub table: String,
    pub is_index: bool,
    pub is_partial: bool,
    /// How many leading fields no two entries share.
    pub unique: Option<usize>,
    /// The table has rowids.
    pub has_rowids: bool,
    fields: Vec<Field>,
    /// The fields that hold the key of the row. None in a rowid table.
    key_fields: Vec<usize>,
    encoding: Encoding,
}

#[derive(Clone, Default)]
struct Field {
    /// Its place in [`Row::values`]. `None` for an expression or a rowid.
    column: Option<usize>,
    class: Class,
    descending: bool,
    collation: String,
}

/// What a column's declared type leads one to expect in it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Class {
    /// An INTEGER PRIMARY KEY, which is stored as NULL.
    Alias,
    Integer,
    Real,
    Text,
    Blob,
    #[default]
    Any,
}

impl Class {
    fn of(declared: &str) -> Self {
        let words = [
            ("INT", Self::Integer),
            ("CHAR", Self::Text),
            ("TEXT", Self::Text),
            ("BLOB", Self::Blob),
            ("REAL", Self::Real),
        ];
        words.into_iter().find(|(word, _)| declared.to_uppercase().contains(word)).map_or(Self::Any, |(_, it)| it)
    }

    fn admits(self, value: &Value) -> bool {
        matches!(
            (self, value),
            (Self::Any, _)
                | (_, Value::Null)
                | (Self::Integer | Self::Real, Value::Integer(_))
                | (Self::Real, Value::Real(_))
                | (Self::Text, Value::Text(_))
                | (Self::Blob, Value::Blob(_))
        )
    }
}

/// The shape of every tree, by name.
pub(super) fn read(db: &Connection, truth: &Truth) -> Result<BTreeMap<String, Shape>> {
    let classes = [Class::Text, Class::Text, Class::Text, Class::Integer, Class::Text];
    let fields = classes.map(|class| Field { class, ..Field::default() }).to_vec();
    let schema = Shape { table: SCHEMA.to_owned(), has_rowids: true, fields, ..Shape::default() };
    let mut shapes = BTreeMap::from([(SCHEMA.to_owned(), schema)]);
    for (name, table) in truth.contents.tables.iter().filter(|(name, _)| truth.layout.roots.contains_key(*name)) {
        let listed = format!("SELECT name, \"unique\", partial, origin FROM pragma_index_list({})", literal(name));
        let indexes: Vec<(String, bool, bool, String)> = query(db, &listed, |row| row.try_into())?;
        let shape = Shape { encoding: truth.settings.encoding, ..Shape::default() };
        let shape = table_shape(db, name, table, indexes.iter().any(|index| index.3 == "pk"), shape)?;
        for (index, unique, is_partial, _) in indexes.into_iter().filter(|it| truth.layout.roots.contains_key(&it.0)) {
            let (fields, keys) = index_fields(db, &index, table)?;
            let place = |&key: &usize| fields.iter().position(|field| field.column == shape.fields[key].column);
            let key_fields = if shape.has_rowids {
                vec![fields.len() - 1]
            } else {
                shape.key_fields.iter().filter_map(place).collect()
            };
            let unique = unique.then_some(keys);
            shapes.insert(index, Shape { is_index: true, is_partial, unique, fields, key_fields, ..shape.clone() });
        }
        shapes.insert(name.clone(), shape);
    }
    Ok(shapes)
}

fn table_shape(db: &Connection, name: &str, table: &Table, key_has_index: bool, base: Shape) -> Result<Shape> {
    let described = format!("SELECT type, pk > 0 FROM pragma_table_xinfo({}) WHERE hidden IN (0, 3)", literal(name));
    let class = |(declared, is_key): (String, bool)| {
        if is_key && !key_has_index && !table.without_rowid { Class::Alias } else { Class::of(&declared) }
    };
    let classes = query(db, &described, |row| row.try_into().map(class))?;
    let (mut fields, keys) = if table.without_rowid {
        index_fields(db, name, table)?
    } else {
        ((0..classes.len()).map(|column| Field { column: Some(column), ..Field::default() }).collect(), 0)
    };
    fields.iter_mut().for_each(|field| field.class = field.column.map_or(Class::Any, |column| classes[column]));
    Ok(Shape {
        table: name.to_owned(),
        has_rowids: !table.without_rowid,
        fields,
        key_fields: (0..keys).collect(),
        ..base
    })
}

/// The fields, and how many of them are the key.
fn index_fields(db: &Connection, index: &str, table: &Table) -> Result<(Vec<Field>, usize)> {
    let sql = format!("SELECT name, desc, coll, key FROM pragma_index_xinfo({})", literal(index));
    let listed: Vec<(Option<String>, bool, String, bool)> = query(db, &sql, |row| row.try_into())?;
    let keys = listed.iter().filter(|field| field.3).count();
    let fields = listed.into_iter().map(|(name, descending, collation, _)| {
        let column = table.columns.iter().position(|column| Some(column) == name.as_ref());
        Field { column, class: Class::Any, descending, collation: collation.to_uppercase() }
    });
    Ok((fields.collect(), keys))
}

impl Shape {
    pub fn is_rowid_tree(&self) -> bool {
        self.has_rowids && !self.is_index
    }

    /// Whether an entry of this index has the row's value in each field that is a column.
    pub fn has_columns_of(&self, entry: &Cell, row: &Row) -> bool {
        let value = |field: &Field| row.values.get(field.column?);
        self.fields
            .iter()
            .zip(&entry.fields)
            .all(|(field, stored)| value(field).is_none_or(|value| same(stored, value)))
    }

    /// The key of the row that a cell holds, or is an entry for.
    pub fn key(&self, cell: &Cell) -> Option<Key> {
        let values: Vec<_> = self.key_fields.iter().map(|&at| cell.fields.get(at).cloned()).collect::<Option<_>>()?;
        match values[..] {
            [] => cell.rowid.map(Key::Rowid),
            [Value::Integer(rowid)] if self.has_rowids => Some(Key::Rowid(rowid)),
            _ => Some(Key::Columns(values)),
        }
    }

    /// What the tree is sorted by.
    pub fn sort_key(&self, cell: &Cell) -> Option<Vec<Value>> {
        if self.is_index {
            cell.intact.then(|| cell.fields.clone())
        } else {
            self.key(cell).map(|key| key_values(&key))
        }
    }

    /// `None` under a collation of the application's.
    pub fn compare(&self, a: &[Value], b: &[Value]) -> Option<Ordering> {
        for ((a, b), field) in a.iter().zip(b).zip(&self.fields) {
            let order = match (a, b, field.collation.as_str()) {
                (Value::Text(a), Value::Text(b), "NOCASE") => a.to_ascii_lowercase().cmp(&b.to_ascii_lowercase()),
                (Value::Text(a), Value::Text(b), "BINARY") => {
                    let [a, b] = [a, b].map(|text| self.encoding.encode(&String::from_utf8_lossy(text)));
                    a.cmp(&b)
                }
                (Value::Text(_), Value::Text(_), _) => return None,
                _ => compare_values(a, b),
            };
            if order.is_ne() {
                return Some(if field.descending { order.reverse() } else { order });
            }
        }
        Some(Ordering::Equal)
    }

    /// Whether the record is one that this table might well have, perhaps from before columns were added.
    pub fn admits(&self, cell: &Cell) -> bool {
        cell.rowid.is_some() == self.is_rowid_tree()
            && cell.fields.len() <= self.fields.len()
            && self.fields.iter().zip(&cell.fields).all(|(field, value)| field.class.admits(value))
    }

    /// Whether one table could be a copy of the other, perhaps with columns added.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.has_rowids, self.is_index) == (other.has_rowids, other.is_index)
            && self.fields.iter().zip(&other.fields).all(|(a, b)| a.class == b.class)
    }

    /// Whether a table's cell is this row. Columns that were added later are not compared.
    pub fn holds(&self, cell: &Cell, row: &Row) -> bool {
        let agrees = |(field, stored): (&Field, &Value)| {
            let value = field.column.and_then(|column| row.values.get(column));
            field.class == Class::Alias || value.is_some_and(|value| same(stored, value))
        };
        cell.intact
            && self.key(cell).as_ref() == Some(&row.key)
            && cell.fields.len() <= self.fields.len()
            && self.fields.iter().zip(&cell.fields).all(agrees)
    }

    /// Whether an entry of this index has the values of a cell of `table`. Expressions are not compared.
    pub fn agrees(&self, entry: &Cell, table: &Self, cell: &Cell) -> bool {
        self.fields.iter().zip(&entry.fields).filter(|(field, _)| field.column.is_some()).all(|(field, value)| {
            let mut stored = table.fields.iter().zip(&cell.fields);
            let found = stored.find(|(other, _)| other.column == field.column && other.class != Class::Alias);
            found.is_none_or(|(_, stored)| same(stored, value))
        })
    }
}

pub(super) fn key_values(key: &Key) -> Vec<Value> {
    match key {
        Key::Rowid(rowid) => vec![Value::Integer(*rowid)],
        Key::Columns(values) => values.clone(),
    }
}

/// Equality, given that a whole REAL may be stored as an integer.
pub(super) fn same(a: &Value, b: &Value) -> bool {
    compare_values(a, b).is_eq()
}

pub(super) fn all_same(a: &[Value], b: &[Value]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
}

fn compare_values(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Real(a), Value::Real(b)) => f64::from_bits(*a).total_cmp(&f64::from_bits(*b)),
        (Value::Integer(a), Value::Real(b)) => (*a as f64).total_cmp(&f64::from_bits(*b)),
        (Value::Real(_), Value::Integer(_)) => compare_values(b, a).reverse(),
        _ => a.cmp(b),
    }
}
