//! What a database holds, according to SQLite.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result};
use sha2::{Digest, Sha256};

use crate::sqlite::{identifier, literal, query};

/// A value with its storage class. Equal means identical; the order is not SQLite's.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Null,
    Integer(i64),
    /// The bits of the float.
    Real(u64),
    /// As UTF-8, valid or not.
    Text(Vec<u8>),
    Blob(Vec<u8>),
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real(number.to_bits()),
            ValueRef::Text(bytes) => Self::Text(bytes.to_vec()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.to_vec()),
        }
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Null => write!(f, "NULL"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Real(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Text(bytes) if bytes.len() <= 40 => write!(f, "'{}'", bytes.escape_ascii()),
            Self::Text(bytes) => write!(f, "'{}…' ({} bytes)", bytes[..30].escape_ascii(), bytes.len()),
            Self::Blob(bytes) => write!(f, "x'{}' ({} bytes)", hex::encode(&bytes[..bytes.len().min(8)]), bytes.len()),
        }
    }
}

/// What identifies a row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Rowid(i64),
    /// The primary key of a WITHOUT ROWID table, in key order.
    Columns(Vec<Value>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Row {
    pub key: Key,
    /// In declared order, without virtual generated columns.
    pub values: Vec<Value>,
}

/// What a table is to its database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It holds data of its own: a user's table, or the content of a full-text table.
    Data,
    /// `sqlite_sequence`.
    Sequence,
    /// A virtual table, whose rows lie in other tables.
    Virtual,
    /// Part of a full-text index, which can be rebuilt.
    SearchIndex,
    /// Statistics, settings of a full-text table, or nodes of an R-tree: a sound copy may lay these out differently.
    Internal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub role: Role,
    pub columns: Vec<String>,
    pub without_rowid: bool,
    /// In the order of the table's tree.
    pub rows: Vec<Row>,
}

impl Table {
    /// SHA-256 over the keys, types and bytes of the rows.
    pub fn digest(&self) -> String {
        let mut hash = Sha256::new();
        for row in &self.rows {
            let rowid = if let Key::Rowid(rowid) = row.key { Value::Integer(rowid) } else { Value::Null };
            for value in [&rowid].into_iter().chain(&row.values) {
                let (class, number, bytes): (u8, u64, &[u8]) = match value {
                    Value::Null => (0, 0, &[]),
                    Value::Integer(number) => (1, *number as u64, &[]),
                    Value::Real(bits) => (2, *bits, &[]),
                    Value::Text(bytes) => (3, bytes.len() as u64, bytes),
                    Value::Blob(bytes) => (4, bytes.len() as u64, bytes),
                };
                hash.update([class]);
                hash.update(number.to_be_bytes());
                hash.update(bytes);
            }
        }
        hex::encode(hash.finalize())
    }

    /// The rows without their keys or order.
    pub(crate) fn values(&self) -> BTreeSet<&[Value]> {
        self.rows.iter().map(|row| &row.values[..]).collect()
    }

    fn read(connection: &Connection, name: &str, role: Role, without_rowid: bool) -> Result<Self> {
        let described = format!("SELECT name, hidden FROM pragma_table_xinfo({})", literal(name));
        let all: Vec<(String, i64)> = query(connection, &described, |row| Ok((row.get(0)?, row.get(1)?)))?;
        let columns: Vec<_> =
            all.iter().filter(|(_, hidden)| matches!(hidden, 0 | 3)).map(|(name, _)| name.clone()).collect();
        let keys: Vec<(String, String)> = if without_rowid {
            let sql = format!("SELECT name, coll, desc FROM pragma_index_xinfo({}) WHERE key", literal(name));
            query(connection, &sql, |row| {
                let direction = if row.get(2)? { "DESC" } else { "ASC" };
                let order = format!("COLLATE {} {direction}", identifier(&row.get::<_, String>(1)?));
                Ok((identifier(&row.get::<_, String>(0)?), order))
            })?
        } else {
            let is_free = |alias: &&str| !all.iter().any(|(name, _)| name.eq_ignore_ascii_case(alias));
            vec![(["rowid", "_rowid_", "oid"].into_iter().find(is_free).unwrap_or("rowid").into(), String::new())]
        };
        let selected: Vec<_> =
            keys.iter().map(|(key, _)| key.clone()).chain(columns.iter().map(|name| identifier(name))).collect();
        let order: Vec<_> = keys.iter().map(|(key, order)| format!("{key} {order}")).collect();
        let sql = format!("SELECT {} FROM {} ORDER BY {}", selected.join(", "), identifier(name), order.join(", "));
        let rows = query(connection, &sql, |row| {
            let values = |range: std::ops::Range<usize>| range.map(|index| row.get_ref_unwrap(index).into()).collect();
            let key = if without_rowid { Key::Columns(values(0..keys.len())) } else { Key::Rowid(row.get(0)?) };
            Ok(Row { key, values: values(keys.len()..selected.len()) })
        })?;
        Ok(Self { role, columns, without_rowid, rows })
    }
}

/// The schema and every row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    /// The name and SQL of each object, in the order of `sqlite_schema`. Automatic indexes have no SQL.
    pub schema: Vec<(String, Option<String>)>,
    pub tables: BTreeMap<String, Table>,
}

impl Contents {
    pub fn read(connection: &Connection) -> Result<Self> {
        let objects = "SELECT name, sql FROM sqlite_schema ORDER BY rowid";
        let schema = query(connection, objects, |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(Self { schema, tables: read_tables(connection, |_| true)? })
    }

    /// The tables that hold data of their own.
    pub fn data_tables(&self) -> impl Iterator<Item = (&str, &Table)> {
        self.tables.iter().filter(|(_, table)| table.role == Role::Data).map(|(name, table)| (name.as_str(), table))
    }

    /// The schema as a script, as `--schema` takes it.
    pub fn schema_sql(&self) -> String {
        self.schema.iter().filter_map(|(_, sql)| Some(format!("{};\n", sql.as_ref()?))).collect()
    }
}

pub(crate) fn read_tables(connection: &Connection, wanted: impl Fn(Role) -> bool) -> Result<BTreeMap<String, Table>> {
    let listed = "SELECT name, type, wr FROM pragma_table_list
                  WHERE schema = 'main' AND type != 'view' AND name != 'sqlite_schema'";
    let tables: Vec<(String, String, bool)> =
        query(connection, listed, |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
    let mut read = BTreeMap::new();
    for (name, kind, without_rowid) in tables {
        let role = match (kind.as_str(), name.rsplit('_').next().unwrap_or_default()) {
            ("virtual", _) => Role::Virtual,
            ("shadow", "content") => Role::Data,
            ("shadow", "data" | "idx" | "docsize" | "segdir" | "segments" | "stat") => Role::SearchIndex,
            _ if name == "sqlite_sequence" => Role::Sequence,
            _ if kind == "shadow" || name.starts_with("sqlite_") => Role::Internal,
            _ => Role::Data,
        };
        if wanted(role) {
            let table = Table::read(connection, &name, role, without_rowid)?;
            read.insert(name, table);
        }
    }
    Ok(read)
}
