//! What a table's values are like, learned from records that are beyond doubt.

use crate::btree::{Class, Field};
use crate::format::{Encoding, Value};

/// How many bits a number's size may lie outside what was seen, and still be typical.
const INTEGER_SLACK: u32 = 8;
const EXPONENT_SLACK: u16 = 16;
/// Biased exponents from about 1e-30 to 1e30. Bytes read out of place nearly always lie outside.
const ORDINARY_EXPONENTS: std::ops::RangeInclusive<u16> = 923..=1123;

/// What is odd about a text, the least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TextFlaw {
    #[default]
    None,
    /// Control characters other than white space and escape.
    Controls,
    /// A NUL, or bytes that are not valid in the encoding.
    Garbled,
}

impl TextFlaw {
    /// `cut` excuses an unfinished last character.
    pub fn of(text: &[u8], encoding: Encoding, cut: bool) -> Self {
        let of_unit = |unit: u32| match unit {
            0 => Self::Garbled,
            1..=8 | 11 | 14..=26 | 28..=31 | 127 => Self::Controls,
            _ => Self::None,
        };
        if encoding == Encoding::Utf8 {
            return match std::str::from_utf8(text) {
                Err(error) if !cut || error.error_len().is_some() => Self::Garbled,
                _ => text.iter().map(|&byte| of_unit(byte.into())).max().unwrap_or_default(),
            };
        }
        if text.len() % 2 == 1 && !cut {
            return Self::Garbled;
        }
        // Latin text that is read a byte out of place. U+3000 is no sign of that, being a common space.
        let is_shifted = |unit: u16| unit & 0xff == 0 && (0x20..0x7f).contains(&(unit >> 8)) && unit != 0x3000;
        if encoding
            .utf16_units(text)
            .try_fold(0, |run, unit| (run < 4).then(|| if is_shifted(unit) { run + 1 } else { 0 }))
            .is_none()
        {
            return Self::Garbled;
        }
        let mut chars = char::decode_utf16(encoding.utf16_units(text)).peekable();
        let mut worst = Self::None;
        while let Some(decoded) = chars.next() {
            let excused = cut && chars.peek().is_none();
            worst = worst.max(decoded.map_or(if excused { Self::None } else { Self::Garbled }, |c| of_unit(c.into())));
        }
        worst
    }
}

/// How a number or NULL differs from all that were seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Deviation {
    Null,
    Negative,
    Size,
}

/// What was seen in one field.
#[derive(Clone, Debug, Default)]
pub struct ValueProfile {
    classes: u8,
    /// A bit for each serial type of a number.
    numbers: u16,
    integer_bits: u32,
    has_negatives: bool,
    exponents: Option<(u16, u16)>,
    lengths: Option<(usize, usize)>,
    pub flaw: TextFlaw,
}

fn exponent(real: f64) -> u16 {
    (real.to_bits() >> 52) as u16 & 0x7ff
}

fn bits(integer: i64) -> u32 {
    u64::BITS - (if integer < 0 { !integer } else { integer }).leading_zeros()
}

fn is_negative(value: &Value<'_>) -> bool {
    matches!(*value, Value::Integer(..0)) || matches!(*value, Value::Real(number) if number < 0.0)
}

fn widen<T: Ord + Copy>(range: &mut Option<(T, T)>, seen: T) {
    *range = Some(range.map_or((seen, seen), |(low, high)| (low.min(seen), high.max(seen))));
}

impl ValueProfile {
    pub fn learn(&mut self, field: &Field, value: Option<Value<'_>>, encoding: Encoding) {
        self.classes |= field.class() as u8;
        if field.serial < 12 {
            self.numbers |= 1 << field.serial
        } else {
            widen(&mut self.lengths, field.len)
        }
        self.has_negatives |= value.as_ref().is_some_and(is_negative);
        match value {
            Some(Value::Integer(number)) => self.integer_bits = self.integer_bits.max(bits(number)),
            Some(Value::Real(number)) if number != 0.0 => widen(&mut self.exponents, exponent(number)),
            Some(Value::Text(text)) => self.flaw = self.flaw.max(TextFlaw::of(&text, encoding, false)),
            _ => {}
        }
    }

    pub fn has_class(&self, class: Class) -> bool {
        self.classes & class as u8 != 0
    }

    /// Whether a value of this type and size would be no surprise.
    pub fn has_serial(&self, field: &Field) -> bool {
        match self.lengths {
            _ if field.serial < 12 => self.numbers & 1 << field.serial != 0,
            // Where lengths vary, a sample does not show how far.
            Some((low, high)) => self.has_class(field.class()) && (low < high || field.len == low),
            None => false,
        }
    }

    /// Whether SQLite could have written this value, and a person would take it for one.
    pub fn is_sane(&self, field: &Field, value: &Value<'_>, encoding: Encoding) -> bool {
        match value {
            Value::Null => field.serial == 0,
            // SQLite stores an integer in the fewest bytes that hold it.
            Value::Integer(number) => bits(*number) >= [0, 0, 8, 16, 24, 32, 48, 0, 0, 0][field.serial as usize % 10],
            Value::Real(number) => {
                *number == 0.0 || ORDINARY_EXPONENTS.contains(&exponent(*number)) || self.is_typical(value)
            }
            Value::Text(text) => TextFlaw::of(text, encoding, false) <= self.flaw,
            Value::Blob(_) => true,
        }
    }

    pub fn deviation(&self, value: &Value<'_>) -> Option<Deviation> {
        match *value {
            Value::Null => (!self.has_class(Class::Null)).then_some(Deviation::Null),
            _ if is_negative(value) && !self.has_negatives => Some(Deviation::Negative),
            Value::Integer(number) if !self.has_class(Class::Integer) => self.deviation(&Value::Real(number as f64)),
            _ => (!self.is_typical(value)).then_some(Deviation::Size),
        }
    }

    /// Whether a value is like those that were seen.
    pub fn is_typical(&self, value: &Value<'_>) -> bool {
        match *value {
            Value::Null => true,
            Value::Integer(number) if self.has_class(Class::Integer) => {
                bits(number) <= self.integer_bits + INTEGER_SLACK
            }
            // A column of floats stores those without a fraction as integers.
            Value::Integer(_) => self.has_class(Class::Real),
            Value::Real(number) => self.exponents.is_some_and(|(low, high)| {
                number == 0.0
                    || (low.saturating_sub(EXPONENT_SLACK)..=high + EXPONENT_SLACK).contains(&exponent(number))
            }),
            _ => self.has_class(Class::of(value)),
        }
    }
}
