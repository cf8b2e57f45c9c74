//! Tells the differences that another version of SQLite or an overridden function can make to a computed value from
//! those that mean that the row has changed.

use std::collections::BTreeMap;

use crate::format::Value;
use crate::schema::TextOrder;

/// Versions agree on the first 15 digits of a real, however they compute, parse or spell it.
const REAL_TOLERANCE: f64 = 1e-14;
/// Versions round a time to milliseconds in their own ways, and some carry into the seconds.
const SECONDS_TOLERANCE: f64 = 1.001;
/// The same rounding, of two times, in days.
const DAYS_TOLERANCE: f64 = 0.002 / 86_400.0;
/// A number from here on is taken for a Unix time, and a smaller one for a year, a day or the like.
const LEAST_UNIX_TIME: f64 = 1e8;

/// Whether two values are the same but for the last digits of reals, as numbers or within text.
pub fn is_rounding(entry: &Value<'_>, ours: &Value<'_>) -> bool {
    match (entry, ours) {
        (Value::Text(entry), Value::Text(ours)) => {
            let is_numeral = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
            let [entry, ours] =
                [entry, ours].map(|text| text.chunk_by(|a, b| is_numeral(a) == is_numeral(b)).collect::<Vec<_>>());
            let is_same = |(a, b): (&&[u8], &&[u8])| {
                a == b || (a.contains(&b'.') || b.contains(&b'.')) && parse(a).zip(parse(b)).is_some_and(is_close)
            };
            entry.len() == ours.len() && entry.iter().zip(&ours).all(is_same)
        }
        (&Value::Real(entry), &Value::Real(ours)) => is_close((entry, ours)),
        _ => false,
    }
}

/// Whether a text spells a real with more digits than old versions give it.
pub fn has_long_real(value: &Value<'_>) -> bool {
    const OLD_DIGITS: usize = 15;
    let Value::Text(text) = value else { return false };
    text.split(|byte| !byte.is_ascii_digit() && *byte != b'.').any(|numeral| {
        let digits = numeral.iter().filter(|byte| byte.is_ascii_digit()).skip_while(|&&digit| digit == b'0');
        numeral.contains(&b'.') && digits.count() > OLD_DIGITS
    })
}

/// Whether two results of the date and time functions are the same moment. `seconds` lie between them, if SQLite can
/// read both as times.
pub fn is_same_time(entry: &Value<'_>, ours: &Value<'_>, seconds: &Value<'_>) -> bool {
    let number = |value: &Value<'_>| match value {
        Value::Integer(number) => Some(*number as f64),
        Value::Real(number) => Some(*number),
        Value::Text(text) => parse(text),
        _ => None,
    };
    match number(entry).zip(number(ours)) {
        Some((a, b)) => (a - b).abs() <= if a.abs() >= LEAST_UNIX_TIME { SECONDS_TOLERANCE } else { DAYS_TOLERANCE },
        None => number(seconds).is_some_and(|seconds| seconds <= SECONDS_TOLERANCE),
    }
}

fn parse(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn is_close((a, b): (f64, f64)) -> bool {
    (a - b).abs() <= REAL_TOLERANCE * a.abs().max(b.abs())
}

/// What an application's own `lower` or `upper` seems to make of each character beyond ASCII, apart from its case.
/// One that takes accents off treats a character alike everywhere, as changes to rows do not.
#[derive(Default)]
pub struct Substitutions {
    characters: BTreeMap<char, char>,
    is_contradicted: bool,
}

/// How two texts relate under such a function.
pub enum CaseDifference {
    OnlyCase,
    /// It holds if the substitutions are consistent in the end.
    Substituted,
    Other,
}

impl Substitutions {
    pub fn add(&mut self, entry: &Value<'_>, ours: &Value<'_>) -> CaseDifference {
        let (Value::Text(entry), Value::Text(ours)) = (entry, ours) else { return CaseDifference::Other };
        // Text that is invalid, or in which junk was marked, is not what the entry was made from.
        if ours.is_ascii() || String::from_utf8_lossy(ours).contains(char::REPLACEMENT_CHARACTER) {
            return CaseDifference::Other;
        }
        let [entry, ours] =
            [entry, ours].map(|text| TextOrder::fold(&String::from_utf8_lossy(text)).collect::<Vec<_>>());
        let pairs = || ours.iter().copied().zip(entry.iter().copied());
        // Such a function can make any sign plain, but turns only a letter into another that is not ASCII.
        let is_other_form = |from: char, to: char| !from.is_ascii() && (from.is_alphabetic() || to.is_ascii());
        if entry.len() != ours.len() || pairs().any(|(from, to)| from != to && !is_other_form(from, to)) {
            return CaseDifference::Other;
        }
        for (from, to) in pairs().filter(|(from, _)| !from.is_ascii()) {
            self.is_contradicted |= *self.characters.entry(from).or_insert(to) != to;
        }
        if entry == ours { CaseDifference::OnlyCase } else { CaseDifference::Substituted }
    }

    pub fn are_consistent(&self) -> bool {
        !self.is_contradicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Value<'_> {
        Value::Text(text.as_bytes().into())
    }

    #[test]
    fn only_the_last_digits_of_a_real_may_differ() {
        assert!(is_rounding(&text("at 0.333333333333333,1.5"), &text("at 0.33333333333333331,1.5")));
        assert!(is_rounding(&Value::Real(0.3), &Value::Real(0.1 + 0.2)));
        assert!(!is_rounding(&text("1.14"), &text("1.15")));
        assert!(!is_rounding(&text("id 12345678901234567"), &text("id 12345678901234568")));
        assert!(!is_rounding(&text("at 1.5"), &text("to 1.5")));
    }

    #[test]
    fn a_second_is_no_other_time_but_a_year_is() {
        assert!(is_same_time(&text("1700000000"), &text("1700000001"), &Value::Null));
        assert!(is_same_time(&text("2023-02-31"), &text("2023-03-03"), &Value::Real(0.0)));
        assert!(!is_same_time(&text("2023"), &text("2024"), &Value::Real(86_400.0)));
        assert!(!is_same_time(&Value::Null, &text("2024-01-01"), &Value::Null));
    }

    #[test]
    fn a_function_treats_a_character_alike_everywhere() {
        let mut seen = Substitutions::default();
        assert!(matches!(seen.add(&text("strasse"), &text("straße")), CaseDifference::OnlyCase));
        assert!(matches!(seen.add(&text("cafe"), &text("cafÉ")), CaseDifference::Substituted));
        assert!(matches!(seen.add(&text("cave"), &text("café")), CaseDifference::Other));
        assert!(matches!(seen.add(&text("é 🙂"), &text("é 🙏")), CaseDifference::Other));
        assert!(matches!(seen.add(&text("it's"), &text("it’s")), CaseDifference::Substituted));
        assert!(seen.are_consistent());
        seen.add(&text("thé"), &text("thé"));
        assert!(!seen.are_consistent());
    }
}
