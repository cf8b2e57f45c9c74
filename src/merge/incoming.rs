//! Turning the other file's rows into rows of the output, with their new keys.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::digest::{Digest, KeyValue};
use super::layout::{Layout, Storage};
use super::numbering::Numbers;
use super::outcomes::{Outcome, Outcomes};
use super::pairs::{Pairs, RowOf};
use super::read::{ReadRow, Reader};
use super::{Files, set_aside};
use crate::error::Result;
use crate::format::{Value, quote_identifier};
use crate::plan::{AsideRow, Contents, Edits, NewRow, Note, NoteKind, TableEdits, key_of};
use crate::report::Origin;
use crate::rows::{Filler, TableFillers};
use crate::salvage::{Calculator, Workplace, tables_of_boxes};
use crate::schema::{Generated, Schema};
use crate::survey::Key;
use crate::words::{counted, listed};

/// A row with a value for each column.
struct WideRow {
    rowid: Option<i64>,
    values: Vec<Value<'static>>,
    note: Option<Note>,
}

pub struct Incoming<'a> {
    files: &'a Files<'a>,
    schema: &'a Schema,
    pairs: &'a Pairs<'a>,
    outcomes: &'a Outcomes,
    numbers: &'a Numbers,
    calculator: Calculator,
    /// By parent key and their value: the current file's value, where one row has another key in each file.
    our_keys: HashMap<(usize, KeyValue), Value<'static>>,
    already_aside: HashSet<Digest>,
}

impl WideRow {
    fn of(row: &ReadRow<'_>) -> Self {
        Self {
            rowid: row.rowid,
            values: row.values.iter().map(|it| it.clone().into_owned()).collect(),
            note: row.note.clone(),
        }
    }

    fn doubt(&mut self, reason: &str) {
        match &mut self.note {
            Some(note) => note.detail = format!("{}; {reason}", note.detail),
            None => self.note = Some(Note { kind: NoteKind::Suspect, columns: Vec::new(), detail: reason.to_owned() }),
        }
    }

    fn into_stored(self, layout: &Layout, origin: Origin) -> NewRow {
        let field =
            |&at: &usize| if layout.table.rowid_alias == Some(at) { Value::Null } else { self.values[at].clone() };
        NewRow { rowid: self.rowid, values: layout.table.fields.iter().map(field).collect(), origin, note: self.note }
    }
}

impl<'a> Incoming<'a> {
    pub fn new(
        files: &'a Files<'a>,
        schema: &'a Schema,
        pairs: &'a Pairs<'a>,
        outcomes: &'a Outcomes,
        numbers: &'a Numbers,
        workplace: Workplace<'_>,
    ) -> Result<Self> {
        let (calculator, already_aside) = (Calculator::new(workplace)?, set_aside::known_records(files.current)?);
        let mut incoming =
            Self { files, schema, pairs, outcomes, numbers, calculator, our_keys: HashMap::default(), already_aside };
        for (key, parent) in pairs.model.parent_keys.iter().enumerate().filter(|&(key, _)| !pairs.model.is_counter(key))
        {
            let [ours, theirs] = [pairs.ours, pairs.theirs].map(|side| &side.tables[parent.table].keys[parent.at]);
            let their_key = |own| {
                let value = theirs[pairs.claimant((parent.table, own))?];
                Some(value).filter(|&value| ours[own] != value && ![value, ours[own]].contains(&KeyValue::Null))
            };
            for (own, mut row) in incoming.our_rows(parent.table, |own| their_key(own).is_some())? {
                incoming
                    .our_keys
                    .extend(their_key(own).map(|value| ((key, value), row.values.swap_remove(parent.column))));
            }
        }
        Ok(incoming)
    }

    fn our_rows(&self, table: usize, is_wanted: impl Fn(usize) -> bool) -> Result<BTreeMap<usize, WideRow>> {
        let (current, mut rows) = (self.files.current, BTreeMap::new());
        let reader = Reader::new(current, current, &self.pairs.model.tables[table].layout);
        if let Some(reader) = reader.filter(|_| (0..self.pairs.ours.tables[table].len()).any(&is_wanted)) {
            reader.each(|row| rows.extend(is_wanted(row.at).then(|| (row.at, WideRow::of(&row)))))?;
        }
        Ok(rows)
    }

    pub fn add_to(&self, edits: &mut Edits) -> Result<()> {
        for (table, shape) in self.pairs.model.tables.iter().enumerate() {
            let (layout, changes) = (&shape.layout, self.table_edits(table)?);
            let changes_rows = !changes.rows.is_empty() || !changes.removed.is_empty();
            match layout.storage {
                Storage::Tree(id) if changes_rows || !changes.aside.is_empty() => {
                    *edits.table(self.schema.name(id)) = changes
                }
                Storage::Tree(_) => {}
                Storage::Boxes => {
                    if changes_rows {
                        let ours = self
                            .our_rows(table, |_| true)?
                            .into_values()
                            .map(|row| row.into_stored(layout, Origin::Table));
                        let kept =
                            ours.filter(|row| row.rowid.is_none_or(|id| !changes.removed.contains(&Key::Rowid(id))));
                        let boxes: BTreeMap<_, _> = kept.chain(changes.rows).map(|row| (row.rowid, row)).collect();
                        edits.tables.extend(tables_of_boxes(
                            self.schema,
                            layout.id,
                            &Vec::from_iter(boxes.into_values()),
                        ));
                    }
                    if !changes.aside.is_empty() {
                        edits.table(self.schema.name(layout.tree(self.schema))).aside = changes.aside;
                    }
                }
            }
        }
        Ok(())
    }

    fn table_edits(&self, table: usize) -> Result<TableEdits> {
        let (pairs, outcomes, current) = (self.pairs, &self.outcomes.other[table], self.files.current);
        let (layout, mut edits) = (&pairs.model.tables[table].layout, TableEdits::default());
        let goes = |own| {
            self.outcomes.removed.contains(&(table, own))
                || pairs.claimant((table, own)).is_some_and(|row| outcomes[row].comes_in())
        };
        let mut replaced = self.our_rows(table, goes)?;
        for row in replaced.values() {
            let fields: Vec<_> = layout.table.fields.iter().map(|&at| row.values[at].borrowed()).collect();
            edits.removed.extend(key_of(&layout.table, &current.settings(), row.rowid, &fields));
        }
        let [our_doubts, their_doubts] = &self.outcomes.maybe_deleted;
        for (own, mut row) in self.our_rows(table, |own| our_doubts.contains_key(&(table, own)))? {
            row.doubt(our_doubts[&(table, own)]);
            edits.rows.push(row.into_stored(layout, Origin::Table));
        }
        let is_read = |outcome: &Outcome| outcome.comes_in() || matches!(outcome, Outcome::Aside(_));
        let Some(reader) = Reader::new(self.files.other, current, layout).filter(|_| outcomes.iter().any(is_read))
        else {
            return Ok(edits);
        };

        let columns = &layout.table.columns;
        let is_computed = |&at: &usize| columns[at].generated == Generated::Stored && columns[at].expression.is_some();
        let computed: Vec<_> = (0..columns.len()).filter(is_computed).collect();
        let names: Vec<_> = computed.iter().map(|&at| quote_identifier(&columns[at].name)).collect();
        let mut formula = (!names.is_empty()).then(|| self.calculator.formula(&layout.table, &names)).flatten();
        let fillers = reader.rules.as_ref().map(|rules| current.fillers_for(rules.tree.id)).unwrap_or_default();
        let highest = [pairs.ours, pairs.theirs].map(|side| side.tables[table].highest_rowid);
        let (mut free_rowids, mut filled) = (highest[0].max(highest[1]).saturating_add(1)..i64::MAX, 0);
        reader.each(|read| {
            let mut row = WideRow::of(&read);
            match outcomes[read.at] {
                Outcome::Aside(reason) => {
                    let NewRow { rowid, values, .. } = row.into_stored(layout, Origin::Other);
                    let is_new = !self.already_aside.contains(&Digest::of_record(rowid, &values));
                    return edits.aside.extend(is_new.then(|| AsideRow {
                        rowid,
                        values,
                        reason: reason.clause().to_owned(),
                    }));
                }
                outcome if !outcome.comes_in() => return,
                _ => self.map_keys((table, read.at), &mut row),
            }
            let is_rowid_a_key =
                layout.rowid.is_some_and(|at| !layout.is_hidden(at) || pairs.model.tables[table].counter == Some(at));
            if is_rowid_a_key {
                row.rowid = layout.rowid.and_then(|at| row.values[at].whole_number());
            }
            match pairs.partner((table, read.at)).and_then(|own| replaced.remove(&own)) {
                Some(own) => keep_own_values(&mut row, own, &reader, outcomes[read.at]),
                None => {
                    if !is_rowid_a_key
                        && row.rowid.is_some_and(|rowid| {
                            rowid <= highest[0] || free_rowids.start > highest[1].saturating_add(1)
                        })
                    {
                        row.rowid = free_rowids.next();
                    }
                    filled += u64::from(self.fill(layout, &mut row, &read.lacking, &fillers));
                }
            }
            their_doubts.get(&(table, read.at)).into_iter().for_each(|reason| row.doubt(reason));
            let results = formula.as_mut().and_then(|formula| formula.evaluate(&row.values));
            computed.iter().zip(results.unwrap_or_default()).for_each(|(&at, value)| row.values[at] = value);
            edits.rows.push(row.into_stored(layout, Origin::Other));
        })?;
        edits.shortfall = (filled > 0).then(|| {
            format!("{} of the other file got fillers, in columns that must have a value", counted(filled, "row"))
        });
        Ok(edits)
    }

    /// Gives a row of theirs its own new number, and those of its parents.
    fn map_keys(&self, (table, at): RowOf, row: &mut WideRow) {
        let (model, theirs) = (self.pairs.model, &self.pairs.theirs.tables[table]);
        let renumbered =
            |table: usize, number: Option<i64>| self.numbers[table].get(&number?).copied().map(Value::Integer);
        let keys = model.tables[table].key_columns.iter().zip(&theirs.keys).filter_map(|(column, values)| {
            let new = match model.is_counter(column.key) {
                true => renumbered(model.parent_keys[column.key].table, values[at].number()),
                false => self.our_keys.get(&(column.key, values[at])).cloned(),
            };
            Some((column.column, new?))
        });
        for (column, value) in keys.chain(model.tables[table].counter.zip(renumbered(table, theirs.number(at)))) {
            row.values[column] =
                model.tables[table].layout.table.columns[column].affinity.apply(value, self.schema.encoding());
        }
    }

    /// Puts fillers in the columns that lack a value, and notes the row. False if there are none.
    fn fill(&self, layout: &Layout, row: &mut WideRow, lacking: &[usize], fillers: &TableFillers) -> bool {
        let (table, encoding, key) = (&layout.table, self.schema.encoding(), Key::Rowid(row.rowid.unwrap_or(0)));
        let mut made_up = Vec::new();
        for (field, &at) in table.fields.iter().enumerate().filter(|(_, at)| lacking.contains(at)) {
            let (column, neutral) = (&table.columns[at], Filler::neutral(&table.columns[at], encoding));
            row.values[at] =
                column.affinity.apply(fillers.columns.get(&field).unwrap_or(&neutral).value(&key, encoding), encoding);
            made_up.extend((!fillers.given.contains(&field)).then_some(at));
        }
        if made_up.is_empty() {
            return false;
        }
        let detail = format!(
            "the other file has no value for {}, so it has a filler there",
            listed(made_up.iter().map(|&at| &table.columns[at].name))
        );
        let old =
            row.note.take().unwrap_or(Note { kind: NoteKind::Partial, columns: Vec::new(), detail: String::new() });
        let detail = if old.detail.is_empty() { detail } else { format!("{}; {detail}", old.detail) };
        row.note = Some(Note { kind: NoteKind::Partial, columns: [old.columns, made_up].concat(), detail });
        true
    }
}

/// A row that replaces one of ours keeps its rowid, and our values where the other file has none to give.
fn keep_own_values(row: &mut WideRow, own: WideRow, reader: &Reader<'_>, outcome: Outcome) {
    let doubted = own.note.iter().flat_map(|note| &note.columns).copied().collect::<Vec<_>>();
    for (at, value) in own.values.into_iter().enumerate() {
        let is_sure = outcome == Outcome::Completes && !doubted.contains(&at);
        if reader.columns[at].is_none() || is_sure {
            row.values[at] = value;
        }
    }
    row.rowid = own.rowid;
    if let Some(note) = own.note.filter(|_| outcome == Outcome::Completes) {
        let detail = format!("{}; those values were taken from the other file, and may be out of date", note.detail);
        row.note = Some(Note { kind: NoteKind::Backup, detail, ..note });
    }
}
