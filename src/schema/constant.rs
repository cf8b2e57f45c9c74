//! Constant expressions, evaluated as SQLite does for a record that is too short to hold a column.

use super::model::Affinity;
use super::sql::cursor::{Cursor, Phrase, unwrapped};
use super::sql::expression::CLOCK_WORDS;
use super::sql::lexer::{Token, TokenKind};
use crate::format::{Encoding, Value};

/// Layers of signs, parentheses and casts. Anything deeper counts as not constant.
const DEPTH: usize = 64;

impl Affinity {
    /// The affinity of a declared type, outside STRICT tables.
    pub fn of_type(declared: &str) -> Self {
        let declared = declared.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        if has(&["INT"]) {
            Self::Integer
        } else if has(&["CHAR", "CLOB", "TEXT"]) {
            Self::Text
        } else if has(&["BLOB"]) || declared.is_empty() {
            Self::Blob
        } else if has(&["REAL", "FLOA", "DOUB"]) {
            Self::Real
        } else {
            Self::Numeric
        }
    }
}

#[derive(Clone, Copy)]
pub struct Evaluator {
    pub encoding: Encoding,
}

type Constant = Value<'static>;

impl Evaluator {
    /// The value of a DEFAULT clause, where a lone name stands for its own text.
    pub fn default_value(self, tokens: Phrase, affinity: Affinity) -> Option<Constant> {
        match tokens {
            [name] if name.is_name() && !name.is_any(&CLOCK_WORDS) && !name.is_any(&["TRUE", "FALSE"]) => {
                Some(as_read(self.apply(self.text(&name.unquoted()), affinity), affinity))
            }
            _ => self.value(tokens, affinity),
        }
    }

    /// The value of a constant in a column of this affinity.
    pub fn value(self, tokens: Phrase, affinity: Affinity) -> Option<Constant> {
        let mut cursor = Cursor::new(tokens);
        let value = self.operand(&mut cursor, affinity, DEPTH)?;
        cursor.finish(as_read(value, affinity))
    }

    fn operand(self, cursor: &mut Cursor, affinity: Affinity, depth: usize) -> Option<Constant> {
        let depth = depth.checked_sub(1)?;
        let token = cursor.take()?;
        let value = if token.is("+") {
            return self.operand(cursor, affinity, depth);
        } else if token.is("(") {
            let value = self.operand(cursor, affinity, depth)?;
            return cursor.expect(")").map(|()| value);
        } else if token.is("-") {
            match decimal_operand(cursor) {
                Some(number) => self.number(number, "-", affinity),
                None => match self.numerify(self.operand(cursor, affinity, depth)?) {
                    Value::Integer(number) => {
                        number.checked_neg().map_or(Value::Real(-(number as f64)), Value::Integer)
                    }
                    Value::Real(number) => Value::Real(-number),
                    other => other,
                },
            }
        } else if token.is("CAST") && cursor.eat("(") {
            let value = self.operand(cursor, Affinity::Blob, depth)?;
            cursor.expect("AS")?;
            let words: Vec<_> = cursor.until(&[")"]).iter().map(|word| word.text).collect();
            cursor.expect(")")?;
            self.cast(value, if words.is_empty() { Affinity::Numeric } else { Affinity::of_type(&words.join(" ")) })
        } else {
            match token.kind {
                TokenKind::Number => self.number(token, "", affinity),
                TokenKind::String => self.text(&token.unquoted()),
                TokenKind::Blob => Value::Blob(hex::decode(&token.text[2..token.text.len() - 1]).ok()?.into()),
                _ if token.is("NULL") => Value::Null,
                _ if token.is_any(&["TRUE", "FALSE"]) => Value::Integer(token.is("TRUE").into()),
                _ => return None,
            }
        };
        Some(self.apply(value, affinity))
    }

    fn text(self, text: &str) -> Constant {
        Value::Text(self.encoding.encode(text).into())
    }

    fn number(self, token: &Token, sign: &str, affinity: Affinity) -> Constant {
        let text = format!("{sign}{}", token.text.replace('_', ""));
        if is_hex(token) {
            return u64::from_str_radix(&text[2..], 16).map_or_else(|_| self.text(&text), |n| Value::Integer(n as i64));
        }
        // An integer too large for 64 bits keeps its digits as text.
        if affinity == Affinity::Text && !text.contains(['.', 'e', 'E']) && text.parse::<i64>().is_err() {
            return self.text(&text);
        }
        leading_number(&text).0
    }

    pub fn apply(self, value: Constant, affinity: Affinity) -> Constant {
        match (value, affinity) {
            (value, Affinity::Blob) => value,
            (Value::Integer(number), Affinity::Text) => self.text(&number.to_string()),
            (Value::Real(number), Affinity::Text) => self.text(&real_to_text(number)),
            (value, Affinity::Text) => value,
            (Value::Text(bytes), _) => match leading_number(&self.encoding.decode(&bytes)) {
                (number, true) => narrowed(number),
                _ => Value::Text(bytes),
            },
            (Value::Real(zero), _) if zero == 0.0 && zero.is_sign_negative() => Value::Real(zero),
            (value, _) => narrowed(value),
        }
    }

    fn numerify(self, value: Constant) -> Constant {
        match value {
            Value::Text(bytes) | Value::Blob(bytes) => narrowed(leading_number(&self.encoding.decode(&bytes)).0),
            other => other,
        }
    }

    fn cast(self, value: Constant, to: Affinity) -> Constant {
        match (to, value) {
            (Affinity::Text | Affinity::Blob, value) => match self.apply(value, Affinity::Text) {
                Value::Text(bytes) | Value::Blob(bytes) if to == Affinity::Text => Value::Text(bytes),
                Value::Text(bytes) => Value::Blob(bytes),
                other => other,
            },
            (Affinity::Integer, Value::Real(number)) => Value::Integer(number as i64),
            (Affinity::Integer, Value::Text(bytes) | Value::Blob(bytes)) => {
                let text = self.encoding.decode(&bytes);
                self.cast(leading_number(text.split(['.', 'e', 'E']).next().unwrap_or_default()).0, to)
            }
            (_, value) => as_read(self.numerify(value), to),
        }
    }
}

/// Whether every version of SQLite reads a DEFAULT clause as the same value. Up to 3.53 a number kept its spelling
/// in a TEXT column, so that `1.10` was not `'1.1'`; casts, large numbers and the affinity of TRUE have changed too.
pub fn reads_alike_in_every_version(default: Phrase, affinity: Affinity) -> bool {
    /// Digits that any version converts exactly: to a 32-bit integer, and to a real.
    const INTEGER_DIGITS: usize = 9;
    const REAL_DIGITS: usize = 15;
    let is_numeric = matches!(affinity, Affinity::Numeric | Affinity::Integer | Affinity::Real);
    let is_plain_number = |number: &Token| {
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        match number.text.split_once('.') {
            None => is_digits(number.text) && number.text.len() <= INTEGER_DIGITS,
            Some((whole, fraction)) => {
                is_numeric && is_digits(whole) && is_digits(fraction) && whole.len() + fraction.len() <= REAL_DIGITS
            }
        }
    };
    match unwrapped(default) {
        [number] if number.kind == TokenKind::Number => is_plain_number(number),
        [sign, number] if sign.is_any(&["+", "-"]) => number.kind == TokenKind::Number && is_plain_number(number),
        [truth] if truth.is_any(&["TRUE", "FALSE"]) => affinity != Affinity::Text,
        [_] => true,
        _ => false,
    }
}

/// Takes a decimal number, perhaps in parentheses. A minus sign before one is part of it.
fn decimal_operand<'a>(cursor: &mut Cursor<'a>) -> Option<&'a Token<'a>> {
    let mut ahead = *cursor;
    let layers = (0..DEPTH).take_while(|_| ahead.eat("(")).count();
    let number = ahead.take_if(|token| token.kind == TokenKind::Number && !is_hex(token))?;
    (0..layers).try_for_each(|_| ahead.expect(")"))?;
    *cursor = ahead;
    Some(number)
}

fn is_hex(token: &Token) -> bool {
    matches!(token.text.as_bytes(), [b'0', b'x' | b'X', ..])
}

/// A REAL column shows its integers as reals.
fn as_read(value: Constant, affinity: Affinity) -> Constant {
    match value {
        Value::Integer(number) if affinity == Affinity::Real => Value::Real(number as f64),
        other => other,
    }
}

fn narrowed(value: Constant) -> Constant {
    value.whole_number().filter(|&number| number != i64::MIN).map_or(value, Value::Integer)
}

/// The number that text begins with, or 0, and whether it is the whole text.
fn leading_number(text: &str) -> (Constant, bool) {
    let text = text.trim_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    let skip = |from: usize, most: usize, set: &[u8]| {
        from + text.bytes().skip(from).take(most).take_while(|byte| set.contains(byte)).count()
    };
    let digits = |from| skip(from, usize::MAX, b"0123456789");
    let mantissa = digits(skip(digits(skip(0, 1, b"+-")), 1, b"."));
    let exponent = digits(skip(skip(mantissa, 1, b"eE"), 1, b"+-"));
    let parse = |end: usize| {
        let number = &text[..end];
        let value = number.parse().map(Value::Integer).or_else(|_| number.parse().map(Value::Real)).ok()?;
        Some((value, end == text.len()))
    };
    parse(exponent).or_else(|| parse(mantissa)).unwrap_or((Value::Integer(0), false))
}

/// A real as SQLite spells it: always with a point, and with an exponent when very large or small.
fn real_to_text(number: f64) -> String {
    if number.is_infinite() {
        return if number < 0.0 { "-Inf" } else { "Inf" }.to_owned();
    }
    let number = number + 0.0;
    let with_point = |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..17).contains(&power) => format!("{}e{power:+03}", with_point(digits)),
        _ => with_point(&number.to_string()),
    }
}
