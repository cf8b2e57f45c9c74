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
        self.datum(record).map(Value::from)
    }

    /// As [`Self::value`], for loops over every row.
    #[inline(always)]
    pub fn datum<'a>(&self, record: &'a [u8]) -> Option<Datum<'a>> {
        Some(self.read(if self.len == 0 { &[] } else { record.get(self.range())? }))
    }

    /// Reads `bytes` as a value of this type. Text and blobs may be given only their start.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Value<'a> {
        self.read(bytes).into()
    }

    #[inline(always)]
    fn read<'a>(&self, bytes: &'a [u8]) -> Datum<'a> {
        match self.serial {
            0 => Datum::Null,
            7 => {
                let real = f64::from_bits(integer(bytes) as u64);
                // SQLite reads a stored NaN as NULL.
                if real.is_nan() { Datum::Null } else { Datum::Real(real) }
            }
            8 | 9 => Datum::Integer(self.serial as i64 - 8),
            1..=11 => Datum::Integer(integer(bytes)),
            serial if serial % 2 == 0 => Datum::Blob(bytes),
            _ => Datum::Text(bytes),
        }
    }
}

/// A [`Value`] that owns nothing. With nothing to drop it stays in registers, which makes a scan much faster.
#[derive(Clone, Copy)]
pub enum Datum<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'a [u8]),
    Blob(&'a [u8]),
}

impl Datum<'_> {
    #[inline(always)]
    pub fn class(&self) -> Class {
        match self {
            Self::Null => Class::Null,
            Self::Integer(_) => Class::Integer,
            Self::Real(_) => Class::Real,
            Self::Text(_) => Class::Text,
            Self::Blob(_) => Class::Blob,
        }
    }
}

impl<'a> From<Datum<'a>> for Value<'a> {
    #[inline(always)]
    fn from(datum: Datum<'a>) -> Self {
        match datum {
            Datum::Null => Self::Null,
            Datum::Integer(number) => Self::Integer(number),
            Datum::Real(number) => Self::Real(number),
            Datum::Text(bytes) => Self::Text(Cow::Borrowed(bytes)),
            Datum::Blob(bytes) => Self::Blob(Cow::Borrowed(bytes)),
        }
    }
}

impl<'a> From<&'a Value<'_>> for Datum<'a> {
    #[inline(always)]
    fn from(value: &'a Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Integer(number) => Self::Integer(*number),
            Value::Real(number) => Self::Real(*number),
            Value::Text(bytes) => Self::Text(bytes),
            Value::Blob(bytes) => Self::Blob(bytes),
        }
    }
}

#[inline(always)]
fn integer(bytes: &[u8]) -> i64 {
    match *bytes {
        [a, b, c, d, e, f, g, h] => i64::from_be_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c] => (i32::from_be_bytes([a, b, c, 0]) >> 8).into(),
        [a, b] => i16::from_be_bytes([a, b]).into(),
        [first, ref rest @ ..] => rest.iter().fold((first as i8).into(), |high, &byte| high << 8 | i64::from(byte)),
        [] => 0,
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

/// Decodes a whole record in one pass. `None` unless it is sound, has no NaN, and has as many values as `datums`.
#[inline(always)]
pub fn read_datums<'a>(record: &'a [u8], datums: &mut [Datum<'a>]) -> Option<()> {
    let (header_len, at) = varint(record)?;
    let (header, mut body) = record.split_at_checked(usize::try_from(header_len).ok()?)?;
    let mut types = header.get(at..)?;
    for datum in datums {
        let (serial, width) = varint(types)?;
        types = types.get(width..)?;
        let mut take = |len: usize| body.split_off(..len);
        *datum = match serial {
            0 => Datum::Null,
            1 => Datum::Integer(integer(take(1)?)),
            2 => Datum::Integer(integer(take(2)?)),
            3 => Datum::Integer(integer(take(3)?)),
            4 => Datum::Integer(integer(take(4)?)),
            5 => Datum::Integer(integer(take(6)?)),
            6 => Datum::Integer(integer(take(8)?)),
            7 => Datum::Real(Some(f64::from_bits(integer(take(8)?) as u64)).filter(|real| !real.is_nan())?),
            8 | 9 => Datum::Integer(serial as i64 - 8),
            _ if serial % 2 == 0 => Datum::Blob(take(serial_len(serial)?)?),
            _ => Datum::Text(take(serial_len(serial)?)?),
        };
    }
    (types.is_empty() && body.is_empty()).then_some(())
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
        let mut datums = [Datum::Null; 8];
        assert!(read_datums(&record, &mut datums).is_none() && read_datums(&record, &mut datums[..6]).is_none());
        assert!(read_datums(&record, &mut datums[..7]).is_some());
        assert_eq!(datums.map(Value::from)[..7], values);
    }

    #[test]
    fn sizes_must_add_up() {
        let mut fields = Vec::new();
        assert!(!parse_fields(&[2, 1, 5, 5], 4, &mut fields));
        assert!(!parse_fields(&[2, 10], 2, &mut fields));
        assert!(!parse_fields(&[10, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff], 10, &mut fields));
    }
}
