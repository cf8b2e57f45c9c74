//! Short stand-ins for values, so that rows can be compared without being held.

use std::num::NonZeroU128;

use sha2::{Digest as _, Sha256};

use crate::format::{Encoding, Value};
use crate::schema::{Affinity, Collation, Column};
use crate::survey::encode_value;

/// Half of a SHA-256. Two rows with one digest count as one row, so a fast hash would not do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(NonZeroU128);

impl Digest {
    pub const EMPTY: Self = Self(NonZeroU128::MIN);

    pub fn of_bytes(bytes: &[u8]) -> Self {
        let mut half = [0; 16];
        half.copy_from_slice(&Sha256::digest(bytes)[..16]);
        NonZeroU128::new(u128::from_le_bytes(half)).map_or(Self::EMPTY, Self)
    }

    /// Of a row as it is stored.
    pub fn of_record(rowid: Option<i64>, values: &[Value<'_>]) -> Self {
        let (rowid, mut bytes) = (rowid.map_or(Value::Null, Value::Integer), Vec::new());
        [&rowid].into_iter().chain(values).for_each(|value| encode_exactly(value, &mut bytes));
        Self::of_bytes(&bytes)
    }

    /// Of what this stands for, and these keys.
    pub fn with(self, keys: impl Iterator<Item = KeyValue>) -> Self {
        let mut bytes = Vec::new();
        for key in keys {
            let (kind, number) = match key {
                KeyValue::Null => (0, 0),
                KeyValue::Number(number) => (1, number),
                KeyValue::Hashed(hash) => (2, hash),
                KeyValue::Renumbered(number) => (3, number),
            };
            bytes.push(kind);
            bytes.extend(number.to_le_bytes());
        }
        if bytes.is_empty() {
            return self;
        }
        bytes.extend(self.0.get().to_le_bytes());
        Self::of_bytes(&bytes)
    }
}

/// Appends bytes that are the same for two values of one encoding only if SQLite calls them equal.
pub fn encode_exactly(value: &Value<'_>, out: &mut Vec<u8>) {
    encode_value(value, &Collation::Binary, Encoding::Utf8, out);
}

/// A value of a parent key, or a reference to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyValue {
    Null,
    Number(i64),
    Hashed(i64),
    /// The key that the row which had this number has yet to be given.
    Renumbered(i64),
}

impl KeyValue {
    /// A value as the `parent` column would compare it with its own.
    pub fn of(value: &Value<'_>, parent: &Column, encoding: Encoding) -> Self {
        let number = match value {
            Value::Null => return Self::Null,
            Value::Integer(number) if parent.affinity == Affinity::Text => {
                return Self::of(&Value::Text(encoding.encode(&number.to_string()).into()), parent, encoding);
            }
            Value::Text(_) if matches!(parent.affinity, Affinity::Text | Affinity::Blob) => None,
            value => number_in(value, encoding),
        };
        number.map(Self::Number).unwrap_or_else(|| {
            let mut bytes = Vec::new();
            encode_value(value, &parent.collation, encoding, &mut bytes);
            Self::Hashed(Digest::of_bytes(&bytes).0.get() as i64)
        })
    }

    pub fn number(self) -> Option<i64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

/// The whole number that a value is, or spells.
pub fn number_in(value: &Value<'_>, encoding: Encoding) -> Option<i64> {
    /// In UTF-16, with its sign.
    const LONGEST: usize = 40;
    match value {
        Value::Text(text) if text.len() <= LONGEST => encoding.decode(text).trim().parse().ok(),
        value => value.whole_number(),
    }
}
