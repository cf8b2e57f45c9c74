//! Records: a header of serial types, then the values.

use std::borrow::Cow;
use std::ops::Range;

use crate::format::{Value, limits, varint};

/// A storage class. The discriminants are bits, so that a set of classes is a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Class {
    Null = 1,
    Integer = 2,
    Real = 4,
    Text = 8,
    Blob = 16,
}

impl Class {
    pub fn of(value: &Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Integer(_) => Self::Integer,
            Value::Real(_) => Self::Real,
            Value::Text(_) => Self::Text,
            Value::Blob(_) => Self::Blob,
        }
    }
}

/// One value's type, and where it lies in its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub serial: u64,
    pub start: usize,
    pub len: usize,
}

/// The bytes that a value of this serial type takes; `None` for the two types that no file holds.
#[inline(always)]
pub fn serial_len(serial: u64) -> Option<usize> {
    match serial {
        10 | 11 => None,
        0..=9 => Some([0, 1, 2, 3, 4, 6, 8, 8, 0, 0][serial as usize]),
        _ => usize::try_from((serial - 12) / 2).ok(),
    }
}

impl Field {
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    #[inline]
    pub fn class(&self) -> Class {
        match self.serial {
            0 => Class::Null,
            7 => Class::Real,
            1..=11 => Class::Integer,
            serial if serial % 2 == 0 => Class::Blob,
            _ => Class::Text,
        }
    }

    /// The value, if `record` reaches that far.
    #[inline(always)]
    pub fn value<'a>(&self, record: &'a [u8]) -> Option<Value<'a>> {
        if self.len == 0 { Some(self.decode(&[])) } else { record.get(self.range()).map(|bytes| self.decode(bytes)) }
    }

    /// Reads `bytes` as a value of this type. Text and blobs may be given only their start.
    #[inline(always)]
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Value<'a> {
        let integer = || {
            let sign = bytes.first().map_or(0, |&byte| i64::from(byte as i8) >> 8);
            bytes.iter().fold(sign, |number, &byte| number << 8 | i64::from(byte))
        };
        match self.serial {
            0 => Value::Null,
            // SQLite reads a stored NaN as NULL.
            7 => Some(f64::from_bits(integer() as u64)).filter(|real| !real.is_nan()).map_or(Value::Null, Value::Real),
            8 | 9 => Value::Integer(self.serial as i64 - 8),
            1..=11 => Value::Integer(integer()),
            serial if serial % 2 == 0 => Value::Blob(Cow::Borrowed(bytes)),
            _ => Value::Text(Cow::Borrowed(bytes)),
        }
    }
}

/// Reads the header from the `start` of a record of `total` bytes into `fields`.
///
/// True if the header is all there and its sizes add up to `total` exactly. Otherwise `fields` holds what came
/// before the fault.
#[inline(always)]
pub fn parse_fields(start: &[u8], total: usize, fields: &mut Vec<Field>) -> bool {
    fields.clear();
    let Some((header_len, mut at)) = varint(start) else { return false };
    let Some(header) = usize::try_from(header_len).ok().and_then(|len| start.get(..len)) else { return false };
    let mut body = header.len();
    while at < header.len() {
        let Some((serial, width)) = varint(&header[at..]) else { return false };
        let Some(len) = serial_len(serial).filter(|&len| len <= total.saturating_sub(body)) else { return false };
        if fields.len() == limits::FIELDS {
            return false;
        }
        fields.push(Field { serial, start: body, len });
        body += len;
        at += width;
    }
    body == total && !fields.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_class_is_decoded() {
        let record = [8, 0, 1, 3, 7, 9, 17, 14, 0xff, 0x80, 0, 1, 0x40, 4, 0, 0, 0, 0, 0, 0, b'h', b'i', 7];
        let mut fields = Vec::new();
        assert!(parse_fields(&record, record.len(), &mut fields));
        let values: Vec<_> = fields.iter().map(|field| field.value(&record).unwrap()).collect();
        let (text, blob) = (Value::Text(b"hi".into()), Value::Blob(vec![7].into()));
        let numbers = [Value::Integer(-1), Value::Integer(-8_388_607), Value::Real(2.5), Value::Integer(1)];
        assert_eq!(values, [&[Value::Null][..], &numbers, &[text, blob]].concat());
    }

    #[test]
    fn sizes_must_add_up() {
        let mut fields = Vec::new();
        assert!(!parse_fields(&[2, 1, 5, 5], 4, &mut fields));
        assert!(!parse_fields(&[2, 10], 2, &mut fields));
        assert!(!parse_fields(&[10, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff], 10, &mut fields));
    }
}
