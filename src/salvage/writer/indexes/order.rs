//! Tests the likely meanings of a collation against the order of an index's entries.

use std::collections::BTreeSet;

use super::definition::IndexSql;
use crate::format::{Encoding, Value, quote_identifier};
use crate::plan::IndexState;
use crate::salvage::sqlite::{Db, Outcome, Streams, list};
use crate::salvage::writer::Attempt;
use crate::salvage::writer::tree::{Sorting, Trees};
use crate::schema::{Collation, KeyPart, TextOrder, step};

/// Neighbours that must bear an order out before it is believed: as many as the index has, within these bounds. A wrong
/// order passes about half of all pairs.
const LEAST_PAIRS: (u64, u64) = (5, 16);

/// What runs of entries show of the collations that only the application has.
#[derive(Default)]
pub struct Evidence {
    /// Neighbours whose order such a collation decides.
    pairs: u64,
    /// The same, of the one other tree that has the most. Several may well hold the same texts.
    pairs_elsewhere: u64,
    /// Some language's alphabet would decide a pair differently.
    depends_on_language: bool,
    /// For each of [`TextOrder::ALL`], those that it would put the other way round.
    contradictions: [u64; TextOrder::ALL.len()],
    /// The characters that decide, other than between ASCII letters and digits. `None` stands for case alone.
    characters: BTreeSet<Option<char>>,
}

fn is_custom(collation: &Collation) -> bool {
    matches!(collation, Collation::Custom(_))
}

impl Evidence {
    /// Of the entries that a query gives.
    pub fn of(db: &Db, query: &str, parts: &[KeyPart], ignores_desc: bool) -> Outcome<Self> {
        let (mut evidence, mut before) = (Self::default(), Vec::new());
        db.each_values(query, |entry| evidence.add(parts, &mut before, entry, (Encoding::Utf8, ignores_desc)))?;
        Ok(evidence)
    }

    /// Adds what the file's other sound trees show, if they and this index have one and the same such collation.
    pub fn add_other_trees(&mut self, attempt: &Attempt<'_>, sql: &IndexSql<'_>) -> Outcome<()> {
        let customs = |parts: &[KeyPart]| {
            let mut found: Vec<_> = parts.iter().map(|part| part.collation.clone()).filter(is_custom).collect();
            found.dedup();
            found
        };
        let (schema, contents, own) = (attempt.schema(), attempt.contents, customs(&sql.index.parts));
        let format = (contents.settings().geometry.encoding, contents.settings().ignores_desc);
        for (id, _) in schema.objects().filter(|(id, _)| *id != sql.id && own.len() == 1) {
            let own_pairs = std::mem::take(&mut self.pairs);
            let (key, mut before) = (schema.table(id).and_then(|table| table.key.as_deref()), Vec::new());
            if let Some(key) = key.filter(|key| customs(key) == own && contents.table_state(id).exact) {
                contents.each_row(id, |row| {
                    self.add(key, &mut before, &row.values[..key.len().min(row.values.len())], format);
                    Ok(())
                })?;
            } else if let Some(index) = schema.index(id).filter(|index| customs(&index.parts) == own)
                && contents.index_state(id) != IndexState::Damaged
            {
                contents.each_entry(id, |entry| {
                    self.add(&index.parts, &mut before, entry, format);
                    Ok(())
                })?;
            }
            self.pairs_elsewhere = self.pairs_elsewhere.max(std::mem::replace(&mut self.pairs, own_pairs));
        }
        Ok(())
    }

    fn add(
        &mut self,
        parts: &[KeyPart],
        before: &mut Vec<Value<'static>>,
        entry: &[Value<'_>],
        format: (Encoding, bool),
    ) {
        if let Some(step) = step(parts, (before, entry), &TextOrder::ALL, is_custom, format) {
            self.pairs += 1;
            self.depends_on_language |= step.depends_on_language();
            self.contradictions.iter_mut().zip(&step.agrees).for_each(|(count, it)| *count += u64::from(!it));
            match step.deciding_characters() {
                [None, None] => drop(self.characters.insert(None)),
                _ if step.adds_a_word() => {}
                pair => {
                    self.characters.extend(pair.into_iter().filter(|c| c.is_some_and(|c| !c.is_ascii_alphanumeric())))
                }
            }
        }
        *before = owned(entry);
    }

    /// The order with the fewest contradictions, and whether it has none.
    pub fn likeliest(&self) -> (TextOrder, bool) {
        let orders = TextOrder::ALL.into_iter().zip(self.contradictions);
        orders
            .min_by_key(|&(_, count)| count)
            .map_or((TextOrder::CodePoints, false), |(order, count)| (order, count == 0))
    }

    /// Whether these survivors vouch for the order of the `whole` index: there are enough of them, they have shown
    /// how each character that matters sorts, and every order that they bear out gives that same index.
    pub fn vouches_for(&self, whole: &Self) -> bool {
        let is_unanimous = self.contradictions.iter().zip(whole.contradictions).all(|(&own, all)| own > 0 || all == 0);
        let pairs = if whole.depends_on_language { self.pairs } else { self.pairs.max(self.pairs_elsewhere) };
        let is_enough = pairs >= whole.pairs.clamp(LEAST_PAIRS.0, LEAST_PAIRS.1) && 2 * pairs >= whole.pairs;
        whole.pairs == 0 || is_enough && is_unanimous && whole.characters.is_subset(&self.characters)
    }
}

/// Whether a rebuilt index would be in another order had the application replaced NOCASE with a collation for
/// Unicode, while no entry that survives in the file shows that it has not.
pub fn nocase_is_in_doubt(attempt: &Attempt<'_>, db: &Db, sql: &IndexSql<'_>) -> Outcome<bool> {
    let (schema, parts, settings) = (attempt.schema(), &sql.index.parts, attempt.contents.settings());
    let has_nocase = |parts: &[KeyPart]| parts.iter().any(|part| part.collation == Collation::NoCase);
    // Any other NOCASE would have come with the application's extensions.
    let is_known = !has_nocase(parts) || !attempt.target.application.extensions.is_empty();
    let (Some(fields), false) = (sql.parts.iter().cloned().collect::<Option<Vec<_>>>(), is_known) else {
        return Ok(false);
    };
    let survivors_show_it = |id, parts| {
        let mut search = AsciiOrder::new(parts, settings.geometry.encoding, settings.ignores_desc);
        attempt.contents.each_entry(id, |entry| {
            search.add(entry);
            Ok(())
        })?;
        Outcome::Ok(search.is_found)
    };
    if survivors_show_it(sql.id, parts)? {
        return Ok(false);
    }

    let trees = Trees::new(db, &settings, None);
    let order = list((1..).zip(parts), |(at, part)| format!("{at} {}", trees.order(part, Sorting::Declared)));
    let (filter, fields) = (sql.filter.as_deref().unwrap_or("1"), fields.join(", "));
    let [table, index] = [sql.index.table, sql.id].map(|id| quote_identifier(schema.name(id)));
    let query = format!("SELECT {fields} FROM main.{table} INDEXED BY {index} WHERE {filter} ORDER BY {order}");
    let mut rebuilt = AsciiOrder::new(parts, Encoding::Utf8, settings.ignores_desc);
    db.each_values(&query, |entry| rebuilt.add(entry)).or_else(|failure| failure.survive().map(drop))?;
    if !rebuilt.is_found {
        return Ok(false);
    }
    let indexes = schema.objects().filter_map(|(id, _)| Some((id, schema.index(id)?)));
    for (id, other) in indexes.filter(|(id, other)| *id != sql.id && has_nocase(&other.parts)) {
        if survivors_show_it(id, &other.parts)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Looks for two neighbouring entries that only SQLite's own NOCASE puts as they stand.
struct AsciiOrder<'a> {
    parts: &'a [KeyPart],
    format: (Encoding, bool),
    before: Vec<Value<'static>>,
    is_found: bool,
}

impl<'a> AsciiOrder<'a> {
    fn new(parts: &'a [KeyPart], encoding: Encoding, ignores_desc: bool) -> Self {
        Self { parts, format: (encoding, ignores_desc), before: Vec::new(), is_found: false }
    }

    fn add(&mut self, entry: &[Value<'_>]) {
        if self.is_found {
            return;
        }
        let is_ascii = |value: &Value<'_>| !matches!(value, Value::Text(text) if !text.is_ascii());
        if self.format.0 != Encoding::Utf8 || !self.before.iter().all(is_ascii) || !entry.iter().all(is_ascii) {
            let orders = [TextOrder::AsciiLower, TextOrder::Lower];
            let found = step(self.parts, (&self.before, entry), &orders, |it| *it == Collation::NoCase, self.format);
            self.is_found = found.is_some_and(|step| step.agrees == [true, false]);
        }
        self.before = owned(entry);
    }
}

fn owned(entry: &[Value<'_>]) -> Vec<Value<'static>> {
    entry.iter().map(|value| value.borrowed().into_owned()).collect()
}
