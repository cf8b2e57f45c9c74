//! Fillers that are worth trying against a constraint, the plainest first. None is a copy of another row's value.

use crate::format::{Encoding, Value};
use crate::rows::Filler;
use crate::schema::{Affinity, Column, constants};

/// A number in a constraint up to this may be a length.
const LONGEST_PADDING: i64 = 1_024;

/// What is known of a column.
pub struct Hints<'a> {
    pub column: &'a Column,
    pub is_unique: bool,
    /// Its filler in other rows.
    pub usual: Option<&'a Filler>,
    /// The form of its surviving text.
    pub pattern: Option<&'a String>,
    /// The SQL of the constraints that name it.
    pub conditions: Vec<&'a str>,
    /// The row's values in the other columns that the broken constraint names.
    pub peers: Vec<&'a Value<'static>>,
    pub encoding: Encoding,
}

impl Hints<'_> {
    pub fn candidates(&self) -> Vec<Filler> {
        let (mut numbers, mut texts) = (vec![0, 1], Vec::new());
        let constants: Vec<_> = self.conditions.iter().flat_map(|sql| constants(sql)).collect();
        for constant in &constants {
            match constant {
                Value::Text(text) => texts.push(String::from_utf8_lossy(text).into_owned()),
                number => numbers.extend(around(number)),
            }
        }
        let lengths: Vec<_> =
            numbers.iter().filter(|length| (1..=LONGEST_PADDING).contains(*length)).map(|&it| it as usize).collect();
        numbers.extend(self.peers.iter().flat_map(|peer| around(peer)));

        let mut all = Vec::from_iter((!self.column.not_null).then_some(Filler::Fixed(Value::Null)));
        all.extend(self.usual.cloned());
        let numbers = numbers.into_iter().map(|from| match self.is_unique {
            true => Filler::Counted { from, step: 1 },
            false => Filler::Fixed(Value::Integer(from)),
        });
        let fractions = constants.iter().chain([&Value::Real(0.5)]).filter(|it| matches!(it, Value::Real(_)));
        let numbers = numbers.chain(fractions.filter(|_| !self.is_unique).cloned().map(Filler::Fixed));
        let (texts, blobs) = (self.texts(&texts, &lengths), lengths.iter().map(|&length| Filler::Bytes(length)));
        // Only the column's own type is tried where it has one, as a STRICT table admits no other.
        match self.column.affinity {
            Affinity::Text => all.extend(texts),
            Affinity::Integer => all.extend(numbers.filter(|it| !matches!(it, Filler::Fixed(Value::Real(_))))),
            Affinity::Real => all.extend(numbers),
            Affinity::Blob if self.column.declared_type.eq_ignore_ascii_case("BLOB") && self.pattern.is_none() => {
                // The last is an empty object in JSONB.
                all.extend(blobs.chain([Filler::Fixed(Value::Blob(vec![0x0c].into()))]))
            }
            Affinity::Numeric | Affinity::Blob if self.pattern.is_some() => {
                all.extend(texts.into_iter().chain(numbers))
            }
            Affinity::Numeric | Affinity::Blob => all.extend(numbers.chain(texts).chain(blobs)),
        }
        let is_of_class = |peer: &&&Value<'_>| matches!(peer, Value::Text(_)) == self.pattern.is_some();
        let peers = self.peers.iter().filter(|peer| !self.is_unique && !peer.is_null()).filter(is_of_class);
        let is_typed = matches!(self.column.affinity, Affinity::Integer | Affinity::Blob);
        all.extend(peers.filter(|_| !is_typed).map(|&peer| Filler::Fixed(peer.clone())));
        let mut distinct = Vec::new();
        for filler in all {
            if !distinct.contains(&filler) {
                distinct.push(filler);
            }
        }
        distinct
    }

    fn texts(&self, constants: &[String], lengths: &[usize]) -> Vec<Filler> {
        let label = if self.is_unique { "lost-{n}" } else { "lost" };
        let labelled = |text: String| match self.is_unique {
            true => text.contains(Filler::NUMBER).then_some(Filler::Labelled(text)),
            false => Some(Filler::text(&text, self.encoding)),
        };
        let patterned = |text: String| match self.is_unique {
            true => Filler::Patterned(text),
            false => Filler::text(&text, self.encoding),
        };
        let forms = ["{}", "[]", "1970-01-01 00:00:00", "1970-01-01", "9999-12-31 00:00:00", "9999-12-31"];
        let forms = forms.map(|form| match self.is_unique {
            true => Filler::like(&[form.to_owned()], true, self.encoding),
            false => Some(Filler::text(form, self.encoding)),
        });
        let [object, array, dates @ ..] = forms;
        let is_dated = self.pattern.is_none_or(|pattern| pattern.starts_with("0000-"));
        // A path such as `$.kind` may be one that the constraint asks to be there.
        let members = constants.iter().filter_map(|path| path.strip_prefix("$."));
        let members: Vec<_> = members.map(|name| format!("{name:?}:\"{label}\"")).collect();
        let with_members = (!members.is_empty()).then(|| format!("{{{}}}", members.join(",")));

        let mut all = Vec::from_iter(dates.into_iter().flatten().filter(|_| is_dated && self.pattern.is_some()));
        all.extend(
            [label.to_owned(), label.to_uppercase().replace("{N}", Filler::NUMBER)].into_iter().filter_map(labelled),
        );
        all.extend([object, array, with_members.and_then(labelled)].into_iter().flatten());
        all.extend(constants.iter().filter(|it| !it.is_empty()).map(|it| matching(it, label)).filter_map(labelled));
        all.extend(self.pattern.cloned().map(patterned));
        all.extend(lengths.iter().flat_map(|&length| ["0", "a", "A"].map(|digit| patterned(digit.repeat(length)))));
        all.extend(["1970-01-01 00:00:00", "1970-01-01"].map(str::to_owned).into_iter().filter_map(labelled));
        all
    }
}

/// The whole numbers at and beside a number, and beside its negative, since a constant has no sign.
fn around(value: &Value<'_>) -> Vec<i64> {
    let number = match *value {
        Value::Integer(number) => number,
        Value::Real(number) => number as i64,
        _ => return Vec::new(),
    };
    vec![number, number.saturating_add(1), number.saturating_sub(1), number.saturating_neg().saturating_sub(1)]
}

/// A text that a LIKE or GLOB pattern matches, with `label` for its first wildcard. Any other text stays as it is.
fn matching(pattern: &str, label: &str) -> String {
    let (mut text, mut label, mut rest) = (String::new(), Some(label), pattern.chars());
    let is_pattern = pattern.contains(['%', '*', '?', '[']);
    while let Some(next) = rest.next() {
        match next {
            '%' | '*' => text += label.take().unwrap_or_default(),
            '_' | '?' if is_pattern => text.push('x'),
            '[' => {
                let class: String = rest.by_ref().take_while(|&it| it != ']').collect();
                text.extend(class.chars().next().map(|first| if first == '^' { '~' } else { first }));
            }
            other => text.push(other),
        }
    }
    text
}
