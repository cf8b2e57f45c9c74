//! The values that stand in for lost ones.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use jiff::civil::Date;

use crate::format::{Encoding, Value};
use crate::schema::{Affinity, Column};
use crate::survey::Key;

/// Numbered dates count from 1970, and stay within years of four digits.
const MOST_DAYS: u64 = 2_900_000;
/// Shorter runs of hexadecimal digits may as well be words or numbers.
const SHORTEST_UUID: usize = 32;

/// How the filler for one column is made. All but `Fixed` differ from row to row, as a unique key needs.
#[derive(Clone, Debug, PartialEq)]
pub enum Filler {
    Fixed(Value<'static>),
    Counted {
        from: i64,
        step: i64,
    },
    /// This text, with the row's number in place of each `{n}`.
    Labelled(String),
    /// This text, with the row's number in place of its last letters and digits.
    Patterned(String),
    /// The row's number as a day since 1970, and this text after it.
    Dated(String),
    /// The row's number in a blob of this length.
    Bytes(usize),
}

/// The fillers of one table, by field.
#[derive(Clone, Debug, Default)]
pub struct TableFillers {
    pub columns: BTreeMap<usize, Filler>,
    /// The fields whose filler the user chose. They get it even if they may be NULL.
    pub given: BTreeSet<usize>,
    /// The form of each field's surviving text, as [`blanked`] gives it.
    pub patterns: BTreeMap<usize, String>,
    /// Values for single rows, in which a column's filler or the rest of a cut value would break a constraint.
    pub rows: BTreeMap<Key, Vec<(usize, Value<'static>)>>,
}

impl Filler {
    pub const NUMBER: &str = "{n}";

    pub fn text(text: &str, encoding: Encoding) -> Self {
        Self::Fixed(Value::Text(encoding.encode(text).into()))
    }

    /// Zero or nothing, in the column's type.
    pub fn neutral(column: &Column, encoding: Encoding) -> Self {
        match column.affinity {
            Affinity::Text => Self::text("", encoding),
            Affinity::Blob => Self::Fixed(Value::Blob(Vec::new().into())),
            Affinity::Numeric | Affinity::Integer | Affinity::Real => Self::Fixed(Value::Integer(0)),
        }
    }

    /// One that the application can parse as it does `texts`, if they are all JSON, dates, times or UUIDs.
    pub fn like(texts: &[String], is_unique: bool, encoding: Encoding) -> Option<Self> {
        let first = texts.first()?;
        let all = |has_form: &dyn Fn(&str) -> bool| texts.iter().all(|text| has_form(text.trim()));
        let is_uuid = |text: &str| {
            text.len() == first.len()
                && text.len() >= SHORTEST_UUID
                && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        };
        let zeroed = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
        let is_array = |text: &str| text.starts_with('[') && text.ends_with(']');
        let (fixed, numbered) = if all(&is_array) {
            ("[]".to_owned(), Self::Labelled(r#"["lost-{n}"]"#.into()))
        } else if all(&|text| is_array(text) || (text.starts_with('{') && text.ends_with('}'))) {
            ("{}".to_owned(), Self::Labelled(r#"{"lost":{n}}"#.into()))
        } else if all(&|text| is_time(text, "0000-00-00")) {
            let time = zeroed(first.trim().get(10..)?);
            (format!("1970-01-01{time}"), Self::Dated(time))
        } else if all(&|text| is_time(text, "00:00")) {
            (zeroed(first), Self::Labelled("00:00:00.{n}".into()))
        } else if all(&is_uuid) {
            let nil = first.replace(|c| c != '-', "0");
            (nil.clone(), Self::Patterned(nil))
        } else {
            return None;
        };
        Some(if is_unique { numbered } else { Self::text(&fixed, encoding) })
    }

    pub fn value(&self, key: &Key, encoding: Encoding) -> Value<'static> {
        let number = match key {
            Key::Rowid(rowid) => rowid.unsigned_abs(),
            Key::Record(bytes) => FixedState::with_seed(0).hash_one(bytes) >> 24,
        };
        let text = match self {
            Self::Fixed(value) => return value.clone(),
            Self::Counted { from, step } => {
                return Value::Integer(from.wrapping_add(step.wrapping_mul(number as i64)));
            }
            Self::Bytes(len) => {
                let mut bytes = vec![0; *len];
                bytes.iter_mut().rev().zip(number.to_le_bytes()).for_each(|(slot, byte)| *slot = byte);
                return Value::Blob(bytes.into());
            }
            Self::Labelled(text) => text.replace(Self::NUMBER, &number.to_string()),
            Self::Patterned(text) => with_number(text, number),
            Self::Dated(time) => {
                let days = jiff::SignedDuration::from_hours(24 * (number % MOST_DAYS) as i64);
                format!("{}{time}", Date::constant(1970, 1, 1).saturating_add(days))
            }
        };
        Value::Text(encoding.encode(&text).into())
    }
}

/// Whether `text` starts with digits where `model` has zeros, and goes on as a time does.
fn is_time(text: &str, model: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| if wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
    text.len() >= model.len()
        && text.bytes().zip(model.bytes()).all(fits)
        && text.bytes().all(|byte| byte.is_ascii_digit() || b"-+:. TZUC".contains(&byte))
}

/// The form of a text without its content: `AB-123` gives `AA-000`.
pub fn blanked(text: &str) -> String {
    let blank = |c: char| match c {
        _ if c.is_numeric() => '0',
        _ if c.is_uppercase() => 'A',
        _ if c.is_alphabetic() => 'a',
        _ => c,
    };
    text.chars().map(blank).collect()
}

/// Counts up from `pattern` by `number`, as a number plate does: digits stay digits, and letters stay letters.
fn with_number(pattern: &str, mut number: u64) -> String {
    let mut next = |first: u8, count: u64| {
        let digit = (number % count) as u8;
        number /= count;
        char::from(first + digit)
    };
    let counted = pattern.chars().rev().map(|c| match c {
        '0' => next(b'0', 10),
        'a' => next(b'a', 26),
        'A' => next(b'A', 26),
        _ => c,
    });
    counted.collect::<Vec<_>>().into_iter().rev().collect()
}
