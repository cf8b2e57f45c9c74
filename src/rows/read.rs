//! From a record to a row that its table can hold.

use std::ops::Range;

use super::guesses;
use super::junk::{self, Oddity, TextRules};
use super::{Data, SingleRow, Unknown, bytes_of};
use crate::btree::{Cell, Class, Field, parse_fields};
use crate::format::{Encoding, PageNo, Value};
use crate::pager::leading_values;
use crate::schema::{Affinity, Collation, Table};
use crate::survey::{IndexView, Key, Payload, Survey, Tree, default_of};

/// Longer text is not taken for a number.
const LONGEST_NUMBER: usize = 256;

/// What reading one table's records takes.
pub struct RowReader<'a> {
    pub survey: &'a Survey,
    pub table: &'a Table,
    pub tree: &'a Tree,
    pub views: Vec<IndexView>,
    pub encoding: Encoding,
    pub texts: TextRules,
    alias: Option<usize>,
    /// For each field, whether SQLite would have stored text that looks like a number as one.
    numeric: Vec<bool>,
}

/// A record as a row.
pub struct Reading {
    pub values: Vec<Value<'static>>,
    pub unknown: Vec<Unknown>,
    pub doubt: Option<&'static str>,
    /// Why the table cannot hold it.
    pub breach: Option<String>,
}

impl Reading {
    pub fn new(values: Vec<Value<'static>>, unknown: Vec<Unknown>) -> Self {
        Self { values, unknown, doubt: None, breach: None }
    }

    pub fn known(&self, field: usize) -> Option<Value<'_>> {
        self.values
            .get(field)
            .filter(|_| self.unknown.iter().all(|unknown| unknown.field != field))
            .map(Value::borrowed)
    }
}

impl<'a> RowReader<'a> {
    pub fn new(survey: &'a Survey, tree: &'a Tree, texts: TextRules) -> Option<Self> {
        let table = survey.schema.table(tree.id)?;
        let is_numeric = |&column: &usize| {
            matches!(table.columns[column].affinity, Affinity::Integer | Affinity::Real | Affinity::Numeric)
        };
        Some(Self {
            survey,
            table,
            tree,
            views: IndexView::of_table(&survey.schema, tree.id),
            encoding: survey.catalog.settings.geometry.encoding,
            texts,
            alias: table.fields.iter().position(|&column| Some(column) == table.rowid_alias),
            numeric: table.fields.iter().map(is_numeric).collect(),
        })
    }

    pub fn rowid(&self, key: &Key) -> Option<i64> {
        key.rowid().filter(|_| self.table.key.is_none())
    }

    /// The fields that hold values of their own: all but a rowid alias.
    pub fn fields(&self) -> impl Iterator<Item = usize> + Clone + use<'_> {
        (0..self.table.fields.len()).filter(|&field| Some(field) != self.alias)
    }

    pub fn key(&self, rowid: Option<i64>, values: &[Value<'_>]) -> Option<Key> {
        self.tree.order.as_ref().map_or(rowid.map(Key::Rowid), |order| order.key(values))
    }

    /// Whether a record of this many fields can be a row, with defaults for the rest.
    #[inline]
    pub fn takes_width(&self, width: usize) -> bool {
        let has_default = |field| {
            default_of(self.table, field).is_some_and(|value| self.takes(field, Class::of(&value)))
                || Some(field) == self.alias
        };
        width == self.table.fields.len()
            || (width < self.table.fields.len() && (width..self.table.fields.len()).all(has_default))
    }

    #[inline]
    pub fn takes(&self, field: usize, class: Class) -> bool {
        self.tree.expected.admits(field, class) || Some(field) == self.alias
    }

    /// The number that SQLite would have made of this text in this field.
    #[inline(always)]
    pub fn as_number(&self, field: usize, text: &[u8]) -> Option<Value<'static>> {
        if self.numeric.get(field) == Some(&true) && text.len() <= LONGEST_NUMBER {
            self.parse_number(text)
        } else {
            None
        }
    }

    fn parse_number(&self, text: &[u8]) -> Option<Value<'static>> {
        let text = self.encoding.decode(text);
        let text =
            Some(text.trim_ascii()).filter(|text| text.bytes().all(|byte| b"0123456789+-.eE".contains(&byte)))?;
        text.parse().map(Value::Integer).ok().or_else(|| text.parse().map(Value::Real).ok())
    }

    /// Makes a whole record's values a row: defaults for the fields that it lacks, and NULL for a rowid alias.
    #[inline]
    pub fn pad<'v>(&self, values: &mut Vec<Value<'v>>)
    where
        'a: 'v,
    {
        values.extend(
            (values.len()..self.table.fields.len()).map(|field| default_of(self.table, field).unwrap_or_default()),
        );
        self.alias.and_then(|alias| values.get_mut(alias)).into_iter().for_each(|alias| *alias = Value::Null);
    }

    /// What a field's affinity makes of a value, if it changes it.
    pub fn converted(&self, field: usize, value: &Value<'_>) -> Option<Value<'static>> {
        match value {
            Value::Text(text) => self.as_number(field, text),
            Value::Integer(_) | Value::Real(_)
                if self.table.columns[self.table.fields[field]].affinity == Affinity::Text =>
            {
                Some(Value::Text(self.encoding.encode(&value.literal(self.encoding)).into()))
            }
            _ => None,
        }
    }

    /// Judges a text that is not clean. `record` has the bytes before it.
    pub fn examine(&self, cell: &Cell, record: &[u8], field: &Field, text: &[u8]) -> (Oddity, usize) {
        let capacity = self.survey.catalog.settings.geometry.overflow_capacity();
        let in_page = |at: usize| {
            at.checked_sub(cell.local_len).map_or(cell.local_start + at, |it| junk::OVERFLOW_DATA + it % capacity)
        };
        match junk::ends_zeroed_sector(record.get(..field.start).unwrap_or_default(), text, in_page) {
            true => (Oddity::Sector, 0),
            false => junk::examine(text, self.encoding, |at| in_page(field.start + at)),
        }
    }

    /// The values of a row that is not a backup's, without fillers.
    pub fn values_of(&self, row: &SingleRow) -> Vec<Value<'static>> {
        match (&row.data, row.page) {
            (Data::Values(values), _) => values.clone(),
            (&Data::Cell { offset, near_damage }, Some(page)) => {
                self.values_at(page, offset.into(), near_damage).unwrap_or_default()
            }
            _ => Vec::new(),
        }
    }

    /// How many fields a row's record has, if the row is that record as it stands.
    pub fn stored_fields(&self, row: &SingleRow) -> Option<usize> {
        let (&Data::Cell { offset, .. }, Some(page)) = (&row.data, row.page) else { return None };
        let (pages, mut fields) = (&self.survey.pages, Vec::new());
        let (image, geometry) = (pages.pager.page(page)?, &pages.pager.geometry);
        let cell = Cell::parse(&image.bytes[..geometry.usable()], offset.into(), pages.kind(page)?, geometry)?;
        leading_values(&pages.pager, &image.bytes, &cell, 0, &mut fields).map(|_| fields.len())
    }

    pub fn values_at(&self, page: PageNo, offset: usize, near_damage: bool) -> Option<Vec<Value<'static>>> {
        let pages = &self.survey.pages;
        let (image, geometry) = (pages.pager.page(page)?, &pages.pager.geometry);
        let cell = Cell::parse(&image.bytes[..geometry.usable()], offset, pages.kind(page)?, geometry)?;
        Some(self.read(&cell, &pages.payload(page, &image, &cell), near_damage)?.values)
    }

    /// Adds what survives of one field to `reading`.
    fn read_field(&self, cell: &Cell, payload: &Payload, field: &Field, near_damage: bool, reading: &mut Reading) {
        let (at, bytes) = (reading.values.len(), payload.readable(field.range()));
        let mut value = field.decode(bytes);
        let mut unknown = Unknown { stored: Some(*field), trusted: bytes.len(), ..Unknown::entirely(at) };
        if bytes.len() < field.len {
            value = cut_short(value, self.encoding);
            unknown.trusted = bytes_of(&value).map_or(0, <[u8]>::len);
        }
        if let Value::Text(text) = &value
            && !junk::is_clean(text, self.encoding)
        {
            let (oddity, start) = self.examine(cell, &payload.bytes, field, text);
            if self.texts.is_damage(oddity) || (near_damage && self.texts.junk_from == Some(Oddity::Stretch)) {
                (unknown.trusted, unknown.is_junk) = (start, true);
                reading.doubt = Some("part of a text looks like zeros or noise written over it");
                // With nothing else against them, the bytes may be the application's own, and stay.
                if near_damage || oddity >= Oddity::Sector {
                    reading.doubt = Some("part of a text had turned into zeros or noise, which U+FFFD now marks");
                    value = Value::Text(junk::mark_junk(text, self.encoding).into());
                }
            } else if self.texts.is_invalid_by_damage(at, text, self.encoding) {
                (unknown.trusted, unknown.is_junk) = (start, true);
                reading.doubt = Some("a text is not valid, unlike the others in its column");
            } else if self.texts.must_lack_nuls(at)
                && field.range().end > cell.local_len
                && junk::is_valid(text, self.encoding)
            {
                reading.doubt =
                    Some("a text has a NUL, unlike the others in its column, so an overflow page may be another row's");
            }
        }
        let has_bytes = matches!(field.class(), Class::Text | Class::Blob);
        if let Some((whole, holes)) = payload.with_holes(field.range()).filter(|_| has_bytes) {
            value = match field.class() {
                Class::Text => Value::Text(with_marked_holes(whole, &holes, self.encoding).into()),
                // Offsets in a blob have a meaning, so it keeps its length.
                _ => Value::Blob(whole.into()),
            };
            unknown.holes = holes.into();
        }
        let column = self.table.fields.get(at).map(|&column| &self.table.columns[column]);
        let choices = column.filter(|it| it.collation == Collation::Binary).map_or(&[][..], |it| &it.choices);
        if near_damage && field.class() == Class::Text && !choices.is_empty() && !choices.contains(&value) {
            (value, unknown.trusted, unknown.is_junk) = (Value::Null, 0, false);
        }
        reading.unknown.extend((unknown.trusted < field.len).then_some(unknown));
        reading.values.push(value.into_owned());
    }

    /// Reads what survives of a record. `None` if not even its header does.
    /// In one that is `near_damage`, whatever is unusual for its table is taken for damage.
    pub fn read(&self, cell: &Cell, payload: &Payload, near_damage: bool) -> Option<Reading> {
        let (mut fields, mut reading) = (Vec::new(), Reading::new(Vec::new(), Vec::new()));
        parse_fields(payload.readable(0..cell.payload_len), cell.payload_len, &mut fields).then_some(())?;
        fields.iter().for_each(|field| self.read_field(cell, payload, field, near_damage, &mut reading));
        guesses::mark(payload, &fields, self.alias, &mut reading.values, &mut reading.unknown);
        reading.doubt = guesses::doubt(payload).or(reading.doubt);
        if fields.len() > self.table.fields.len() {
            reading.breach =
                Some(format!("its record has {} fields, and the table only {}", fields.len(), self.table.fields.len()));
            return Some(reading);
        }
        for field in fields.len()..self.table.fields.len() {
            let default = default_of(self.table, field);
            reading.unknown.extend(default.is_none().then(|| Unknown::entirely(field)));
            reading.values.push(default.unwrap_or_default().into_owned());
        }
        self.conform(&mut reading);
        Some(reading)
    }

    /// Gives each value the type that its column would have given it, or says why the table cannot hold the row.
    pub fn conform(&self, reading: &mut Reading) {
        for (field, value) in reading.values.iter_mut().enumerate() {
            let is_unknown = reading.unknown.iter().any(|unknown| unknown.field == field);
            let column = &self.table.columns[self.table.fields[field]];
            if Some(field) == self.alias || (is_unknown && value.is_null()) {
                *value = Value::Null;
                continue;
            }
            if let Some(converted) = self.converted(field, value) {
                (*value, reading.doubt) = (
                    converted,
                    reading.doubt.or(Some("a value had a type that its column cannot hold, and was converted")),
                );
            }
            if !self.takes(field, Class::of(value)) {
                let rule = if value.is_null() { "NOT NULL" } else { "its type" };
                reading.breach = Some(format!("column {} breaks {rule}", column.name));
            }
        }
    }
}

/// A text with U+FFFD in place of each hole, and of the half characters beside it.
fn with_marked_holes(text: &[u8], holes: &[Range<usize>], encoding: Encoding) -> Vec<u8> {
    let (mut marked, mut from) = (Vec::new(), 0);
    for hole in holes {
        let before = cut_short(Value::Text(text.get(from..hole.start).unwrap_or_default().into()), encoding);
        marked.extend_from_slice(bytes_of(&before).unwrap_or_default());
        marked.extend(encoding.encode("\u{fffd}"));
        from = next_character(text, hole.end, encoding);
    }
    marked.extend_from_slice(text.get(from..).unwrap_or_default());
    marked
}

/// The first offset from `at` on at which a character can start.
fn next_character(text: &[u8], at: usize, encoding: Encoding) -> usize {
    let rest = |at: usize| text.get(at..).unwrap_or_default();
    if encoding == Encoding::Utf8 {
        return at + rest(at).iter().take(3).take_while(|&&byte| byte >> 6 == 0b10).count();
    }
    let at = at.next_multiple_of(2);
    let is_second_half = encoding.utf16_units(rest(at)).next().is_some_and(|unit| unit >> 10 == 0x37);
    at + 2 * usize::from(is_second_half)
}

/// The readable start of a value. Half a number is nothing, and half a character is left off.
fn cut_short(value: Value<'_>, encoding: Encoding) -> Value<'_> {
    match value {
        Value::Text(text) if !text.is_empty() => {
            let ends_well = |len: &usize| match encoding {
                Encoding::Utf8 => text[..*len].utf8_chunks().last().is_none_or(|chunk| chunk.invalid().is_empty()),
                _ => {
                    len.is_multiple_of(2)
                        && encoding.utf16_units(&text[len.saturating_sub(2)..*len]).all(|unit| unit >> 10 != 0x36)
                }
            };
            let len = (text.len().saturating_sub(3)..=text.len()).rev().find(ends_well).unwrap_or(text.len());
            Value::Text(text[..len].to_vec().into())
        }
        Value::Blob(blob) if !blob.is_empty() => Value::Blob(blob),
        _ => Value::Null,
    }
}

/// What survives of a record, with no table in mind.
pub fn stored_values(cell: &Cell, payload: &Payload) -> Vec<Value<'static>> {
    let mut fields = Vec::new();
    parse_fields(payload.readable(0..cell.payload_len), cell.payload_len, &mut fields);
    let value = |field: &Field| match payload.readable(field.range()) {
        bytes if bytes.len() < field.len && field.serial < 12 => Value::Null,
        bytes => field.decode(bytes).into_owned(),
    };
    let mut values: Vec<_> = fields.iter().map(value).collect();
    guesses::mark(payload, &fields, None, &mut values, &mut Vec::new());
    values
}
