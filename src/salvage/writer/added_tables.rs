//! The two tables that a salvage may add: `salvage_notes` and `lost_and_found`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;

use super::catalog::table_entry;
use super::record_size;
use super::tree::{Loader, Trees};
use crate::format::{TreeKind, Value};
use crate::plan::{Note, NoteKind, Row, Stray};
use crate::salvage::search::LostValues;
use crate::salvage::sqlite::{MAX_COLUMNS, Outcome, exact_literal, list, text_value};
use crate::schema::{Entry, ObjectId, Schema, Table};

const NOTE_COLUMNS: &str =
    "(table_name TEXT, row_id INTEGER, row_key TEXT, kind TEXT, columns TEXT, page INTEGER, detail TEXT)";
const NOTE_FIELDS: usize = 7;
/// The columns of `lost_and_found` that come before a record's own.
const LEADING: usize = 4;
/// The most fields of a record that `lost_and_found` can hold.
pub const STRAY_FIELDS: usize = MAX_COLUMNS - LEADING;

/// Writes notes and strays as they come. Each table is made when its first row does.
pub struct AddedTables<'a> {
    trees: &'a Trees<'a>,
    schema: &'a Schema,
    notes: Option<(u32, Loader<'a>)>,
    noted: i64,
    strays_name: String,
    strays_root: Option<u32>,
    /// One for each width, so that a few wide records do not pad all the others.
    stray_loaders: BTreeMap<usize, Loader<'a>>,
    strays: i64,
    widest: usize,
    has_cut_values: bool,
}

/// A table that was added, and its root page.
pub type Added = Option<(Entry, u32)>;

pub struct AddedEntries {
    pub notes: Added,
    pub lost_and_found: Added,
    /// A record had more fields than a table can have columns.
    pub has_cut_fields: bool,
    /// A record was larger than SQLite can store.
    pub has_cut_values: bool,
}

impl<'a> AddedTables<'a> {
    pub fn new(trees: &'a Trees<'a>, schema: &'a Schema) -> Self {
        Self {
            trees,
            schema,
            notes: None,
            noted: 0,
            strays_name: schema.unused_name("lost_and_found"),
            strays_root: None,
            stray_loaders: BTreeMap::new(),
            strays: 0,
            widest: 0,
            has_cut_values: false,
        }
    }

    /// Notes a row that is in its table.
    pub fn note(&mut self, id: ObjectId, table: &Table, row: &Row<'_>, note: &Note) -> Outcome<()> {
        let encoding = self.trees.encoding;
        let text = |text: &str| text_value(text, encoding);
        let key = table
            .key
            .as_ref()
            .map(|key| list(row.values.iter().take(key.len()), |value| exact_literal(value, encoding)));
        let columns = list(note.columns.iter().filter_map(|&at| table.columns.get(at)), |column| column.name.clone());
        self.push_note([
            text(self.schema.name(id)),
            row.rowid.map_or(Value::Null, Value::Integer),
            key.as_deref().map_or(Value::Null, text),
            text(note.kind.name()),
            if columns.is_empty() { Value::Null } else { text(&columns) },
            page_value(row.page.unwrap_or(0)),
            text(&note.detail),
        ])
    }

    /// Notes the entries of an R-tree that lack their auxiliary values.
    pub fn note_lost_values(&mut self, id: ObjectId, lost: &LostValues) -> Outcome<()> {
        let texts =
            [self.schema.name(id), NoteKind::Partial.name(), &lost.columns, "these values may be lost or wrong"];
        let [name, kind, columns, detail] = texts.map(|text| text_value(text, self.trees.encoding));
        lost.ids.iter().try_for_each(|&id| {
            let [name, kind, columns, detail] = [&name, &kind, &columns, &detail].map(Value::borrowed);
            self.push_note([name, Value::Integer(id), Value::Null, kind, columns, Value::Null, detail])
        })
    }

    fn push_note(&mut self, values: [Value<'_>; NOTE_FIELDS]) -> Outcome<()> {
        let (_, loader) = match &mut self.notes {
            Some(notes) => notes,
            none => {
                let root = self.trees.create(TreeKind::Table)?;
                none.insert((root, self.trees.loader(root, NOTE_FIELDS, None)?))
            }
        };
        self.noted += 1;
        loader.push(Some(self.noted), &values)
    }

    /// Adds a record to `lost_and_found`. The reason for a rejected one is noted under its rowid there,
    /// because its own table does not hold it.
    pub fn stray(&mut self, stray: &Stray<'_>) -> Outcome<()> {
        let root = match self.strays_root {
            Some(root) => root,
            None => *self.strays_root.insert(self.trees.create(TreeKind::Table)?),
        };
        self.strays += 1;
        self.widest = self.widest.max(stray.values.len());
        let width = LEADING + stray.values.len().min(STRAY_FIELDS);
        let loader = match self.stray_loaders.entry(width) {
            Slot::Occupied(slot) => slot.into_mut(),
            Slot::Vacant(slot) => slot.insert(self.trees.loader(root, width, None)?),
        };
        let (fields, rowid) =
            (Value::Integer(stray.values.len() as i64), stray.rowid.map_or(Value::Null, Value::Integer));
        let leading = [page_value(stray.root), page_value(stray.page), fields, rowid];
        let values: Vec<_> = leading.into_iter().chain(stray.values.iter().map(Value::borrowed)).collect();
        if record_size::fits(&values) {
            loader.push(Some(self.strays), &values)?;
        } else {
            self.has_cut_values = true;
            loader.push(Some(self.strays), &values.iter().map(record_size::cut).collect::<Vec<_>>())?;
        }

        let Some((table, reason)) = stray.rejected else { return Ok(()) };
        let text = |text: &str| text_value(text, self.trees.encoding);
        let row = stray.rowid.map_or("A row".to_owned(), |rowid| format!("Row {rowid}"));
        let detail = format!("{row} of {} was left out of that table: {reason}", self.schema.name(table));
        let (name, rowid) = (text(&self.strays_name), Value::Integer(self.strays));
        self.push_note([name, rowid, Value::Null, text("rejected"), Value::Null, page_value(stray.page), text(&detail)])
    }

    pub fn finish(self) -> Outcome<AddedEntries> {
        self.stray_loaders.into_values().try_for_each(|loader| loader.finish().map(drop))?;
        let notes = self.notes.map(|(root, loader)| loader.finish().map(|_| root)).transpose()?;
        let fields: String = (0..self.widest.min(STRAY_FIELDS)).map(|at| format!(", c{at}")).collect();
        let shape = format!("(rootpgno INTEGER, pgno INTEGER, nfield INTEGER, id INTEGER{fields})");
        Ok(AddedEntries {
            notes: notes.map(|root| (table_entry(&self.schema.unused_name("salvage_notes"), NOTE_COLUMNS), root)),
            lost_and_found: self.strays_root.map(|root| (table_entry(&self.strays_name, &shape), root)),
            has_cut_fields: self.widest > STRAY_FIELDS,
            has_cut_values: self.has_cut_values,
        })
    }
}

fn page_value(page: u32) -> Value<'static> {
    if page == 0 { Value::Null } else { Value::Integer(page.into()) }
}
