//! Choosing what stands in for a lost value that a column must have: one that fits its keys and the form of its values.

use crate::audit::TableRows;
use crate::btree::Class;
use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding};
use crate::format::Value;
use crate::plan::Plan;
use crate::plan::references::{Reference, column_value};
use crate::plan::stream::Width;
use crate::rows::{Filler, RowReader, TableFillers, blanked};
use crate::schema::{Affinity, Column, KeySource, ObjectId, Schema, Table, mentions};
use crate::survey::Key;

/// The rows whose values show what form a column's have.
const SAMPLED_ROWS: usize = 200;
/// Longer texts have no form that a constraint would ask for.
const LONGEST_PATTERN: usize = 200;
const LONGEST_KEY_BLOB: usize = 64;

/// A row that lacks values, as it would be written.
pub struct FilledRow<'a> {
    pub key: &'a Key,
    pub rowid: Option<i64>,
    pub values: Vec<Value<'static>>,
    /// The fields whose value is lost and may be replaced. No foreign key or key of the table has them.
    pub open: Vec<usize>,
    pub fillers: &'a TableFillers,
}

/// Whether two rows with one value in this column could clash.
pub fn is_unique(schema: &Schema, table: &Table, column: usize) -> bool {
    let indexes = table.indexes.iter().filter_map(|&id| schema.index(id)).filter(|index| index.unique);
    let mut parts = indexes.flat_map(|index| index.parts.iter().take(index.key_len));
    table.primary_key.contains(&column)
        || parts.any(|part| match &part.source {
            KeySource::Column(at) => *at == column,
            KeySource::Expression(sql) => mentions(sql, &table.columns[column].name),
            KeySource::Rowid => false,
        })
}

pub fn refers(table: &Table, column: usize) -> bool {
    table.foreign_keys.iter().any(|key| key.columns.contains(&column))
}

impl TableRows {
    fn lacks_values(&self) -> bool {
        self.entries.rows_taken() > 0 || self.singles.values().any(|row| !row.unknown.is_empty())
    }
}

impl Plan {
    /// Takes the fillers that the user chose, each as `table.column` and its value.
    pub(in crate::plan) fn give_fillers(&mut self, given: &[(String, String)]) -> Result<()> {
        for (name, text) in given {
            let refusal = |cause: &str, next_step: &str| {
                let path = self.survey.pages.pager.source.main.path();
                Error::new(ErrorKind::Usage, path, format!("--fill {name}: {cause}"), next_step)
            };
            let (reader, field) = self.find_field(name).ok_or_else(|| {
                let next_step = "Name a column as table.column; a rowid or a virtual column takes no filler.";
                refusal("it has no such column", next_step)
            })?;
            let (id, column) = (reader.tree.id, &reader.table.columns[reader.table.fields[field]]);
            let value = column.affinity.typed_value(text, reader.encoding);
            if !reader.takes(field, Class::of(&value)) {
                return Err(refusal(&format!("the column cannot hold {text}"), "Choose another value."));
            }
            let filler = match &value {
                Value::Text(bytes) if text.contains(Filler::NUMBER) => {
                    Filler::Labelled(reader.encoding.decode(bytes).into_owned())
                }
                _ => Filler::Fixed(value),
            };
            drop(reader);
            let fillers = self.fillers.entry(id).or_default();
            fillers.given.insert(field);
            fillers.columns.insert(field, filler);
        }
        Ok(())
    }

    /// Both the table's and the column's name may have dots of their own.
    fn find_field(&self, name: &str) -> Option<(RowReader<'_>, usize)> {
        name.match_indices('.').find_map(|(dot, _)| {
            let reader = self.reader(self.survey.schema.find(&name[..dot])?)?;
            let is_named = |&field: &usize| {
                reader.table.columns[reader.table.fields[field]].name.eq_ignore_ascii_case(&name[dot + 1..])
            };
            let field = reader.fields().find(is_named)?;
            Some((reader, field))
        })
    }

    /// Says which of the user's fillers no row needed, and which would clash in a unique key.
    pub(in crate::plan) fn unused_fillers(&self, given: &[(String, String)]) -> Vec<Finding> {
        let unused = |(name, _): &(String, String)| {
            let (reader, field) = self.find_field(name)?;
            let lacks = |row: &crate::rows::SingleRow| {
                row.unknown.iter().any(|unknown| unknown.field == field && unknown.trusted == 0)
            };
            let rows = self.selected(reader.tree.id).into_iter().flat_map(|table| table.each_single(&reader));
            let fixed = match self.fillers.get(&reader.tree.id)?.columns.get(&field)? {
                Filler::Fixed(value) if !value.is_null() => Some(value),
                _ => None,
            };
            // Of the rows that clash, all but one have been set aside by now.
            let rejects = self.selected(reader.tree.id).into_iter().flat_map(|table| &table.rejects);
            let set_aside = rejects.filter(|it| fixed.is_some() && it.values.get(field) == fixed).count();
            let uses = rows.filter(|(_, row)| lacks(row)).take(2).count() + set_aside;
            let message = match uses {
                0 => "was not needed: no row has wholly lost that value",
                2.. if fixed.is_some() && is_unique(&self.survey.schema, reader.table, reader.table.fields[field]) => {
                    "gives several rows one value in a unique key, so some may be set aside. Put {n} in the value to number them"
                }
                _ => return None,
            };
            Some(Finding::new(Code::InputUnused, format!("--fill {name} {message}.")))
        };
        given.iter().filter_map(unused).collect()
    }

    pub(super) fn choose_all_fillers(&mut self) {
        let wanting: Vec<_> = self.tables.values().filter(|table| table.lacks_values()).map(TableRows::id).collect();
        wanting.into_iter().for_each(|id| self.choose_fillers(id));
    }

    /// Gives each column of a table its filler, unless it has one.
    pub(super) fn choose_fillers(&mut self, id: ObjectId) {
        self.fillers.insert(id, self.fillers_for(id));
    }

    /// The filler of each column that needs one.
    pub fn fillers_for(&self, id: ObjectId) -> TableFillers {
        let mut fillers = self.fillers.get(&id).cloned().unwrap_or_default();
        let (Some(reader), Some(table)) = (self.reader(id), self.tables.get(&id)) else { return fillers };
        let samples = self.sample_values(&reader, table);
        for field in reader.fields() {
            let texts = texts_of(&reader, &samples[field]);
            let pattern = texts.first().filter(|text| text.len() <= LONGEST_PATTERN).map(|text| blanked(text));
            fillers.patterns.extend(pattern.map(|pattern| (field, pattern)));
            let column = &reader.table.columns[reader.table.fields[field]];
            if column.not_null || !column.choices.is_empty() {
                fillers.columns.entry(field).or_insert_with(|| self.filler(&reader, field, &samples[field]));
            }
        }
        fillers
    }

    /// For each field, the values that the first rows have there, but for NULL and what is not known.
    fn sample_values(&self, reader: &RowReader<'_>, table: &TableRows) -> Vec<Vec<Value<'static>>> {
        let (mut samples, mut rows) = (vec![Vec::new(); reader.table.fields.len()], 0);
        let _enough = self.try_each_row(table, Width::Full, &mut |row| {
            for ((sample, value), column) in samples.iter_mut().zip(row.values).zip(&reader.table.fields) {
                if !value.is_null() && row.note.is_none_or(|note| !note.columns.contains(column)) {
                    sample.push(abridged(value));
                }
            }
            rows += 1;
            if rows < SAMPLED_ROWS { Ok(()) } else { Err(()) }
        });
        samples
    }

    fn filler(&self, reader: &RowReader<'_>, field: usize, samples: &[Value<'static>]) -> Filler {
        let (table, at, encoding) = (reader.table, reader.table.fields[field], reader.encoding);
        let (column, is_unique) = (&table.columns[at], is_unique(&self.survey.schema, table, at));
        let default = column.default.iter().find(|default| !default.is_null() && !is_unique);
        if let Some(value) = default.or(column.choices.first()) {
            return Filler::Fixed(value.clone());
        }
        let mut texts = texts_of(reader, samples);
        texts.extend(example_of_type(column).filter(|_| samples.is_empty()).map(str::to_owned));
        if let Some(filler) = Filler::like(&texts, is_unique, encoding) {
            return filler;
        }
        // The values that a column has say more than its declared type.
        let affinity = match samples.first() {
            Some(Value::Text(_)) => Affinity::Text,
            Some(Value::Blob(_)) => Affinity::Blob,
            Some(_) => Affinity::Integer,
            None => column.affinity,
        };
        let blob_len = match samples.first() {
            Some(Value::Blob(first)) if first.len() <= LONGEST_KEY_BLOB => Some(first.len()),
            _ => None,
        };
        match (affinity, is_unique, refers(table, at)) {
            (Affinity::Text, true, _) => Filler::Labelled("lost-{n}".into()),
            (Affinity::Text, false, true) => Filler::text("lost", encoding),
            (Affinity::Text, false, false) => Filler::text("", encoding),
            (Affinity::Blob, true, _) => Filler::Bytes(blob_len.unwrap_or(0).max(8)),
            (Affinity::Blob, false, true) => Filler::Fixed(Value::Blob(vec![0; blob_len.unwrap_or(0)].into())),
            (Affinity::Blob, false, false) => Filler::Fixed(Value::Blob(Vec::new().into())),
            // Below the parent's keys, so that no real row has it, and none that is added later gets it.
            (_, _, true) => {
                let below = self.lowest_parent(reader.tree.id, at).saturating_sub(1).min(0);
                if is_unique { Filler::Counted { from: below, step: -1 } } else { Filler::Fixed(Value::Integer(below)) }
            }
            (_, true, false) => {
                Filler::Counted { from: self.known_range(reader.tree.id, at).1.saturating_add(1), step: 1 }
            }
            (_, false, false) => Filler::Fixed(Value::Integer(0)),
        }
    }

    fn lowest_parent(&self, child: ObjectId, column: usize) -> i64 {
        let lowest = Reference::of_table(&self.survey.schema, child).filter_map(|reference| {
            let at = reference.columns.iter().position(|&own| own == column)?;
            Some(self.known_range(reference.parent, *reference.parent_columns.get(at)?).0)
        });
        lowest.min().unwrap_or(1)
    }

    /// The lowest and the highest whole number that a column is known to have; at least 1 to 0.
    fn known_range(&self, id: ObjectId, column: usize) -> (i64, i64) {
        let mut range = (1, 0);
        if let Some((rows, table)) = self.tables.get(&id).zip(self.survey.schema.table(id)) {
            self.each_row(rows, |row| {
                let is_known = row.note.is_none_or(|note| !note.columns.contains(&column));
                let number = column_value(table, &row, column).filter(|_| is_known).and_then(|it| it.whole_number());
                range = number.map_or(range, |number| (range.0.min(number), range.1.max(number)));
            });
        }
        range
    }

    /// The tables that have rows with lost values.
    pub fn tables_with_fillers(&self) -> Vec<ObjectId> {
        self.fillers.keys().copied().filter(|&id| self.selected(id).is_some_and(TableRows::lacks_values)).collect()
    }

    /// Lets `revise` put other values in the open fields of each row that has any. It returns whether to go on.
    pub fn revise_fillers(&mut self, id: ObjectId, mut revise: impl FnMut(&mut FilledRow<'_>) -> bool) {
        let (Some(reader), Some(table), Some(fillers)) = (self.reader(id), self.selected(id), self.fillers.get(&id))
        else {
            return;
        };
        let key_len = reader.table.key.as_ref().map_or(0, Vec::len);
        let mut revised = Vec::new();
        for (key, row) in table.each_single(&reader).filter(|(_, row)| !row.unknown.is_empty()) {
            let is_open = |&field: &usize| field >= key_len && !refers(reader.table, reader.table.fields[field]);
            let open = row.unknown.iter().map(|unknown| unknown.field).filter(is_open).collect();
            let before = self.finished(&reader, key, &row).0;
            let mut row = FilledRow { key, rowid: reader.rowid(key), values: before.clone(), open, fillers };
            if !revise(&mut row) {
                break;
            }
            let changed = row.values.into_iter().enumerate().filter(|(field, value)| *value != before[*field]);
            revised.extend(Some((key.clone(), changed.collect::<Vec<_>>())).filter(|(_, changed)| !changed.is_empty()));
        }
        let indexes = if revised.is_empty() { Vec::new() } else { reader.table.indexes.clone() };
        drop(reader);
        self.in_step.retain(|index| !indexes.contains(index));
        self.fillers.entry(id).or_default().rows.extend(revised);
    }
}

/// The samples as text, if all of them are.
fn texts_of(reader: &RowReader<'_>, samples: &[Value<'_>]) -> Vec<String> {
    let text = |value: &Value<'_>| match value {
        Value::Text(bytes) => Some(reader.encoding.decode(bytes).into_owned()),
        _ => None,
    };
    samples.iter().map(text).collect::<Option<_>>().unwrap_or_default()
}

/// Of a long value only the two ends, which are all that shows its form.
fn abridged(value: &Value<'_>) -> Value<'static> {
    let ends = |bytes: &[u8]| match bytes.len().checked_sub(LONGEST_PATTERN).filter(|&tail| tail > LONGEST_PATTERN) {
        Some(tail) => [&bytes[..LONGEST_PATTERN], &bytes[tail..]].concat().into(),
        None => bytes.to_vec().into(),
    };
    match value {
        Value::Text(bytes) => Value::Text(ends(bytes)),
        Value::Blob(bytes) => Value::Blob(ends(bytes)),
        other => other.clone().into_owned(),
    }
}

/// What a column of this declared type usually holds.
fn example_of_type(column: &Column) -> Option<&'static str> {
    let declared = column.declared_type.to_ascii_uppercase();
    let midnight = "1970-01-01 00:00:00";
    let examples = [
        ("JSON", "{}"),
        ("DATETIME", midnight),
        ("TIMESTAMP", midnight),
        ("DATE", "1970-01-01"),
        ("TIME", "00:00:00"),
        ("UUID", "00000000-0000-0000-0000-000000000000"),
    ];
    examples.into_iter().find(|(word, _)| declared.starts_with(word)).map(|(_, example)| example)
}
