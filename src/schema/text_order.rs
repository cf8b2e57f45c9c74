//! The collations that applications most often define, and whether two neighbouring index entries agree with one.

use std::cmp::Ordering;

use super::model::{Collation, KeyPart};
use crate::format::{Encoding, Value};

/// A likely meaning of a collation that only the application has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextOrder {
    CodePoints,
    /// SQLite's own NOCASE.
    AsciiLower,
    /// Unicode's case folding, in which `ß` is `ss`.
    Folded,
    Lower,
    /// One capital for each character, as in .NET's `OrdinalIgnoreCase`.
    Upper,
    /// Runs of digits by their value.
    Natural,
    /// The same, without regard to case.
    NaturalLower,
    Reversed,
}

impl TextOrder {
    pub const ALL: [Self; 8] = [
        Self::CodePoints,
        Self::AsciiLower,
        Self::Folded,
        Self::Lower,
        Self::Upper,
        Self::Natural,
        Self::NaturalLower,
        Self::Reversed,
    ];

    pub fn compare(self, a: &str, b: &str) -> Ordering {
        match self {
            Self::CodePoints => a.cmp(b),
            Self::Reversed => b.cmp(a),
            Self::AsciiLower => by_ascii(a, b, u8::to_ascii_lowercase),
            Self::Folded | Self::Lower if a.is_ascii() && b.is_ascii() => by_ascii(a, b, u8::to_ascii_lowercase),
            Self::Upper if a.is_ascii() && b.is_ascii() => by_ascii(a, b, u8::to_ascii_uppercase),
            Self::Folded => Self::fold(a).cmp(Self::fold(b)),
            Self::Lower => a.to_lowercase().cmp(&b.to_lowercase()),
            Self::Upper => a.chars().map(capital).cmp(b.chars().map(capital)),
            Self::Natural => naturally(a, b),
            Self::NaturalLower => naturally(&a.to_lowercase(), &b.to_lowercase()),
        }
    }

    /// Text without its differences of case.
    pub fn fold(text: &str) -> impl Iterator<Item = char> {
        text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
    }
}

fn by_ascii(a: &str, b: &str, convert: fn(&u8) -> u8) -> Ordering {
    a.as_bytes().iter().map(convert).cmp(b.as_bytes().iter().map(convert))
}

fn capital(c: char) -> char {
    let mut upper = c.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(c) } else { c }
}

fn naturally(a: &str, b: &str) -> Ordering {
    /// A number sorts where its digits would, by its length and then by those digits.
    fn pieces(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|piece| match piece[0] {
            b'0'..=b'9' => {
                let digits = &piece[piece.iter().take_while(|&&digit| digit == b'0').count()..];
                (b'0', digits.len(), digits)
            }
            byte => (byte, 0, &[][..]),
        })
    }
    pieces(a).cmp(pieces(b))
}

/// How one entry of an index stands to the next.
pub struct Step {
    /// The first texts under the collation in question that differ. Only they can show how it sorts.
    pub texts: (String, String),
    /// For each of the orders that were tried, whether it puts the entries as they stand.
    pub agrees: Vec<bool>,
}

/// Holds two neighbouring entries against some `orders`, each in the place of the collations that are `in_question`.
/// `None` if those have no say in this pair. With `ignores_desc`, every part ascends.
pub fn step(
    parts: &[KeyPart],
    (a, b): (&[Value<'_>], &[Value<'_>]),
    orders: &[TextOrder],
    in_question: impl Fn(&Collation) -> bool,
    (encoding, ignores_desc): (Encoding, bool),
) -> Option<Step> {
    let compare = |order: TextOrder, part: &KeyPart, a: &Value<'_>, b: &Value<'_>| {
        let ordering = match (a, b) {
            (Value::Text(a), Value::Text(b)) if part.collation != Collation::Binary => {
                let (a, b) = (encoding.decode(a), encoding.decode(b));
                match &part.collation {
                    collation if in_question(collation) => order.compare(&a, &b),
                    Collation::RTrim => a.trim_end_matches(' ').cmp(b.trim_end_matches(' ')),
                    Collation::NoCase => TextOrder::AsciiLower.compare(&a, &b),
                    _ => a.cmp(&b),
                }
            }
            _ => without_collation(a, b),
        };
        if part.descending && !ignores_desc { ordering.reverse() } else { ordering }
    };
    let fields = || parts.iter().zip(a.iter().zip(b));
    let (part, first) = fields().find(|(part, (a, b))| match in_question(&part.collation) {
        true => without_collation(a, b).is_ne(),
        false => compare(TextOrder::CodePoints, part, a, b).is_ne(),
    })?;
    let ((Value::Text(left), Value::Text(right)), true) = (first, in_question(&part.collation)) else { return None };
    let ascends = |&order: &TextOrder| {
        fields().map(|(part, (a, b))| compare(order, part, a, b)).find(|it| it.is_ne()) != Some(Ordering::Greater)
    };
    let texts = (encoding.decode(left).into_owned(), encoding.decode(right).into_owned());
    Some(Step { texts, agrees: orders.iter().map(ascends).collect() })
}

/// ASCII letters that some alphabet moves, as Czech does with `ch`, Danish with `aa` and Lithuanian with `y`.
const MOVED_LETTERS: [&str; 8] = ["aa", "ch", "ng", "q", "w", "x", "y", "z"];
/// Pairs that some alphabet takes for one letter, which comes after all others that start as it does.
const DOUBLE_LETTERS: [&str; 19] =
    ["aa", "ch", "cs", "dd", "dz", "ff", "gy", "lj", "ll", "ly", "ng", "nj", "ny", "ph", "rh", "sz", "th", "ty", "zs"];

impl Step {
    /// Whether a language may sort the texts differently, even where ASCII decides: a digit against a letter, or one of
    /// the letters above.
    pub fn depends_on_language(&self) -> bool {
        let texts = [&self.texts.0, &self.texts.1].map(|text| text.to_ascii_lowercase().into_bytes());
        let at = texts[0].iter().zip(&texts[1]).take_while(|(a, b)| a == b).count();
        let has = |from: usize, letters: &[&str]| {
            texts.iter().any(|text| letters.iter().any(|it| text[from..].starts_with(it.as_bytes())))
        };
        let [a, b] = texts.each_ref().map(|text| text.get(at).map(u8::is_ascii_digit));
        a.zip(b).is_some_and(|(a, b)| a != b)
            || has(at, &MOVED_LETTERS)
            || at.checked_sub(1).is_some_and(|before| has(before, &DOUBLE_LETTERS))
    }

    /// Whether one text is the other with a further word behind it, so that no one character decides.
    pub fn adds_a_word(&self) -> bool {
        let (a, b) = (&self.texts.0, &self.texts.1);
        let rest = b.strip_prefix(a.as_str()).or_else(|| a.strip_prefix(b.as_str()));
        rest.is_some_and(|rest| rest.starts_with(' ') && rest.contains(|c: char| c.is_ascii_alphanumeric()))
    }

    /// The first characters in which the texts differ, apart from ASCII case. `None` stands for the end of a text,
    /// so two of them mean that case is all the difference.
    pub fn deciding_characters(&self) -> [Option<char>; 2] {
        let [mut a, mut b] = [&self.texts.0, &self.texts.1].map(|text| text.chars().map(|c| c.to_ascii_lowercase()));
        loop {
            let pair = [a.next(), b.next()];
            if pair[0] != pair[1] || pair[0].is_none() {
                return pair;
            }
        }
    }
}

fn without_collation(a: &Value<'_>, b: &Value<'_>) -> Ordering {
    let class = |value: &Value<'_>| match value {
        Value::Null => 0,
        Value::Integer(_) | Value::Real(_) => 1,
        Value::Text(_) => 2,
        Value::Blob(_) => 3,
    };
    let numbers = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(Ordering::Equal);
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => a.cmp(b),
        (&Value::Integer(a), &Value::Real(b)) => numbers(a as f64, b),
        (&Value::Real(a), &Value::Integer(b)) => numbers(a, b as f64),
        (&Value::Real(a), &Value::Real(b)) => numbers(a, b),
        (Value::Text(a), Value::Text(b)) | (Value::Blob(a), Value::Blob(b)) => a.cmp(b),
        _ => class(a).cmp(&class(b)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_order_sorts_in_its_own_way() {
        let sorted = |order: TextOrder| {
            let mut texts = ["ßa", "st", "Éb", "éa", "a10", "A9", "_", "a2"];
            texts.sort_by(|a, b| order.compare(a, b));
            texts.join(" ")
        };
        assert_eq!(
            TextOrder::ALL.map(sorted),
            [
                "A9 _ a10 a2 st Éb ßa éa",
                "_ a10 a2 A9 st Éb ßa éa",
                "_ a10 a2 A9 ßa st éa Éb",
                "_ a10 a2 A9 st ßa éa Éb",
                "a10 a2 A9 st _ éa Éb ßa",
                "A9 _ a2 a10 st Éb ßa éa",
                "_ a2 A9 a10 st ßa éa Éb",
                "éa ßa Éb st a2 a10 _ A9",
            ]
        );
    }
}
