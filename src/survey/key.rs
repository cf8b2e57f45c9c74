//! Keys that sort as their b-tree does, whether they are rowids or records.

use std::cmp::Ordering;

use super::records::Record;
use crate::btree::{Datum, Field};
use crate::format::{Encoding, Value};
use crate::schema::{Collation, KeyPart};

/// A row's or entry's place in its tree. Keys of one tree are all of one variant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Rowid(i64),
    /// The key's values, encoded so that bytes compare as the values do.
    Record(Box<[u8]>),
}

impl Key {
    pub fn rowid(&self) -> Option<i64> {
        match self {
            Self::Rowid(rowid) => Some(*rowid),
            Self::Record(_) => None,
        }
    }

    /// A bound with no key between it and this one. No record's key is the start of another's.
    pub fn just_below(self) -> Self {
        match self {
            Self::Rowid(rowid) => Self::Rowid(rowid.saturating_sub(1)),
            Self::Record(bytes) => Self::Record(bytes[..bytes.len().saturating_sub(1)].into()),
        }
    }

    /// Like [`just_below`](Self::just_below); `None` above the highest rowid.
    pub fn just_above(self) -> Option<Self> {
        match self {
            Self::Rowid(rowid) => rowid.checked_add(1).map(Self::Rowid),
            Self::Record(bytes) => Some(Self::Record([&bytes[..], &[0]].concat().into())),
        }
    }

    /// Whether no key can lie between this one and `next`.
    pub fn abuts(&self, next: &Self) -> bool {
        match (self, next) {
            (Self::Rowid(rowid), Self::Rowid(next)) => rowid.checked_add(1) == Some(*next),
            // Only a bound from `just_above` or `just_below` can start with a key, or be the start of one.
            (Self::Record(key), Self::Record(next)) => next.split_last().is_some_and(|(_, start)| *start == **key),
            _ => false,
        }
    }
}

/// The keys that a pointer covers: above `low`, up to and including `high`. `None` is an open end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub low: Option<Key>,
    pub high: Option<Key>,
}

impl Bounds {
    pub fn is_open(&self) -> bool {
        self.low.is_none() && self.high.is_none()
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.overlaps(key, key)
    }

    pub fn overlaps(&self, first: &Key, last: &Key) -> bool {
        self.low.as_ref().is_none_or(|low| low < last) && self.high.as_ref().is_none_or(|high| first <= high)
    }
}

/// Bounds in order, none touching another.
#[derive(Clone, Debug, Default)]
pub struct KeyRanges(Vec<Bounds>);

impl KeyRanges {
    pub fn new(mut all: Vec<Bounds>) -> Self {
        all.sort_by(|a, b| a.low.cmp(&b.low));
        let mut merged: Vec<Bounds> = Vec::new();
        for bounds in all {
            match merged.last_mut() {
                Some(last) if last.high.is_none() || bounds.low <= last.high => {
                    last.high = last.high.take().zip(bounds.high).map(|(a, b)| a.max(b));
                }
                _ => merged.push(bounds),
            }
        }
        Self(merged)
    }

    pub fn as_slice(&self) -> &[Bounds] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first range that has a key from `first` to `last`.
    #[inline]
    pub fn overlapping(&self, first: &Key, last: &Key) -> Option<&Bounds> {
        let at = self.0.partition_point(|bounds| bounds.high.as_ref().is_some_and(|high| high < first));
        self.0.get(at).filter(|bounds| bounds.overlaps(first, last))
    }

    #[inline]
    pub fn contains(&self, key: &Key) -> bool {
        self.overlapping(key, key).is_some()
    }
}

/// How the records of an index or a WITHOUT ROWID table sort.
#[derive(Clone, Debug)]
pub struct KeyOrder {
    parts: Vec<(Collation, bool)>,
    encoding: Encoding,
    /// False if a collation is the application's own: keys then tell rows apart, but say nothing of their order.
    pub known: bool,
}

impl KeyOrder {
    pub fn new(parts: &[KeyPart], encoding: Encoding, ignores_desc: bool) -> Self {
        let known = parts.iter().all(|part| !matches!(part.collation, Collation::Custom(_)));
        let parts = parts.iter().map(|part| (part.collation.clone(), part.descending && !ignores_desc)).collect();
        Self { parts, encoding, known }
    }

    pub fn unknown() -> Self {
        Self { parts: Vec::new(), encoding: Encoding::Utf8, known: false }
    }

    /// How many leading values make the key.
    pub fn width(&self) -> usize {
        self.parts.len()
    }

    pub fn key(&self, values: &[Value<'_>]) -> Option<Key> {
        let values = values.get(..self.width())?;
        let len = |value: &Value<'_>| match value {
            Value::Null => 1,
            Value::Integer(_) | Value::Real(_) => 11,
            Value::Text(bytes) | Value::Blob(bytes) => 3 + bytes.len(),
        };
        let mut bytes = Vec::with_capacity(values.iter().map(len).sum());
        self.encode(values.iter().map(Value::borrowed), &mut bytes);
        Some(Key::Record(bytes.into()))
    }

    /// Whether the record `b` sorts after `a`, or the order is unknown.
    #[inline(always)]
    pub fn ascends(&self, a: &[Datum<'_>], b: &[Datum<'_>]) -> bool {
        for (((collation, descending), a), b) in self.parts.iter().zip(a).zip(b) {
            let ordering = compare(*a, *b, collation, self.encoding);
            if ordering.is_ne() {
                return ordering.is_lt() != *descending || !self.known;
            }
        }
        !self.known
    }

    /// Appends the sortable form of the leading values.
    #[inline]
    pub fn encode<'a>(&self, values: impl Iterator<Item = Value<'a>>, out: &mut Vec<u8>) {
        for ((collation, descending), value) in self.parts.iter().zip(values) {
            let start = out.len();
            encode_value(&value, collation, self.encoding, out);
            if *descending {
                out[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
    }
}

/// Checks that the records of a page ascend.
#[derive(Default)]
pub struct Ascent {
    /// Of the record before; none at the start of a page.
    fields: Vec<Field>,
    /// Where that record starts in the page, unless it overflows.
    start: Option<usize>,
    overflowing: Vec<u8>,
}

impl Ascent {
    /// Call it for each page.
    pub fn restart(&mut self) {
        self.fields.clear();
    }

    /// Whether `record` sorts after the one before it, or the order is unknown.
    #[inline(always)]
    pub fn step(&mut self, order: &KeyOrder, record: &Record<'_>) -> bool {
        let before = self.start.map_or(&self.overflowing[..], |start| record.page.get(start..).unwrap_or_default());
        let mut ordering = self.fields.len().min(order.width()).cmp(&record.fields.len().min(order.width()));
        for (((collation, descending), a), b) in order.parts.iter().zip(&self.fields).zip(record.fields) {
            let (Some(a), Some(b)) = (a.datum(before), b.datum(record.bytes)) else { break };
            let found = compare(a, b, collation, order.encoding);
            if found.is_ne() {
                ordering = if *descending { found.reverse() } else { found };
                break;
            }
        }
        self.fields.clear();
        self.fields.extend_from_slice(record.fields);
        self.start = record.cell.overflow.is_none().then_some(record.cell.local_start);
        if self.start.is_none() {
            record.bytes.clone_into(&mut self.overflowing);
        }
        !order.known || ordering.is_lt()
    }
}

/// The order that [`encode_value`] gives, without encoding the usual pairs.
#[inline(always)]
fn compare(a: Datum<'_>, b: Datum<'_>, collation: &Collation, encoding: Encoding) -> Ordering {
    match (a, b) {
        (Datum::Null, Datum::Null) => Ordering::Equal,
        (Datum::Integer(a), Datum::Integer(b)) => a.cmp(&b),
        (Datum::Real(a), Datum::Real(b)) => a.partial_cmp(&b).unwrap_or(Ordering::Equal),
        (Datum::Blob(a), Datum::Blob(b)) => a.cmp(b),
        (Datum::Text(a), Datum::Text(b)) if matches!(collation, Collation::Binary) => a.cmp(b),
        _ => compare_encoded(a.into(), b.into(), collation, encoding),
    }
}

#[inline(never)]
fn compare_encoded(a: Value<'_>, b: Value<'_>, collation: &Collation, encoding: Encoding) -> Ordering {
    let mut both = Vec::with_capacity(128);
    encode_value(&a, collation, encoding, &mut both);
    let middle = both.len();
    encode_value(&b, collation, encoding, &mut both);
    both[..middle].cmp(&both[middle..])
}

/// Appends bytes that sort as SQLite sorts `value`.
#[inline]
pub fn encode_value(value: &Value<'_>, collation: &Collation, encoding: Encoding, out: &mut Vec<u8>) {
    let number = |out: &mut Vec<u8>, nearest: f64, excess: i16| {
        // Adding zero turns -0.0 into 0.0.
        let bits = (nearest + 0.0).to_bits();
        out.push(2);
        out.extend((if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }).to_be_bytes());
        out.extend((excess as u16 ^ 0x8000).to_be_bytes());
    };
    match value {
        Value::Null => out.push(1),
        &Value::Integer(integer) => {
            let exact = integer.unsigned_abs() < 1 << 53;
            number(out, integer as f64, if exact { 0 } else { (i128::from(integer) - integer as f64 as i128) as i16 });
        }
        &Value::Real(real) => number(out, real, 0),
        Value::Blob(bytes) => terminated(4, bytes, out),
        Value::Text(bytes) if matches!(collation, Collation::Binary | Collation::Custom(_)) => {
            terminated(3, bytes, out)
        }
        Value::Text(bytes) => {
            let mut text =
                if encoding == Encoding::Utf8 { bytes.to_vec() } else { encoding.decode(bytes).into_owned().into() };
            if *collation == Collation::NoCase {
                // NOCASE stops comparing at a NUL, after which only the length counts.
                text.make_ascii_lowercase();
                text.iter_mut().skip_while(|byte| **byte != 0).for_each(|byte| *byte = 0);
            } else {
                text.truncate(text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1));
            }
            terminated(3, &text, out);
        }
    }
}

fn terminated(class: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(class);
    let mut from = 0;
    for nul in memchr::memchr_iter(0, bytes) {
        out.extend_from_slice(&bytes[from..=nul]);
        out.push(0xff);
        from = nul + 1;
    }
    out.extend_from_slice(&bytes[from..]);
    out.extend([0, 0]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_sort_as_in_sqlite() {
        let text = |text: &'static [u8]| Value::Text(text.into());
        let ascending = [
            Value::Null,
            Value::Real(f64::NEG_INFINITY),
            Value::Integer(i64::MIN),
            Value::Real(-0.5),
            Value::Integer(0),
            Value::Integer(1 << 53),
            Value::Integer((1 << 53) + 1),
            Value::Integer(i64::MAX),
            Value::Real(9_223_372_036_854_775_808.0),
            text(b""),
            text(b"a"),
            text(b"a\0"),
            text(b"a\x01"),
            Value::Blob(Vec::new().into()),
        ];
        for ((at, a), (other, b)) in
            ascending.iter().enumerate().flat_map(|a| ascending.iter().enumerate().map(move |b| (a, b)))
        {
            assert_eq!(
                compare(a.into(), b.into(), &Collation::Binary, Encoding::Utf8),
                at.cmp(&other),
                "{a:?} and {b:?}"
            );
        }
        let keys = ascending.map(|value| {
            let mut bytes = Vec::new();
            encode_value(&value, &Collation::Binary, Encoding::Utf8, &mut bytes);
            bytes
        });
        assert!(keys.windows(2).all(|pair| pair[0] < pair[1]));
    }

    #[test]
    fn touching_ranges_merge() {
        let bounds =
            |low: Option<i64>, high: Option<i64>| Bounds { low: low.map(Key::Rowid), high: high.map(Key::Rowid) };
        let ranges = KeyRanges::new(vec![bounds(Some(20), None), bounds(Some(5), Some(9)), bounds(None, Some(5))]);
        assert_eq!(ranges.as_slice(), [bounds(None, Some(9)), bounds(Some(20), None)]);
        assert_eq!([9, 10, 20, 21].map(|rowid| ranges.contains(&Key::Rowid(rowid))), [true, false, false, true]);
    }
}
