//! Reading the planned rows, in key order or by key.

use std::borrow::Cow;
use std::convert::Infallible;

use super::{Contents, IndexState, Plan, Row, Stray, TableState};
use crate::audit::{Hole, TableRows};
use crate::codec::Storage;
use crate::error::Result;
use crate::format::{FileSettings, PageNo, Value};
use crate::report::Origin;
use crate::rows::{Data, Note, NoteKind, Reading, RowReader, SingleRow, Unknown, stored_values};
use crate::schema::{ObjectId, Schema};
use crate::survey::{Key, Scratch, Tree, recycle, whole_record};

/// How many values a row has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Width {
    Full,
    /// A short record stays short if it leaves out a DEFAULT that versions of SQLite read differently.
    AsWritten,
}

/// The row that the entries with this key make, if they have a value and the table can take it.
pub(super) fn indexed_row(reader: &RowReader<'_>, table: &TableRows, key: &Key) -> Option<SingleRow> {
    let indexed = table.entries.values(reader, key).filter(|indexed| !indexed.values.is_empty())?;
    let unknown = reader.fields().filter(|&field| indexed.value(field).is_none()).map(Unknown::entirely).collect();
    let values =
        (0..reader.table.fields.len()).map(|field| indexed.value(field).map(Value::into_owned).unwrap_or_default());
    let doubt = indexed.is_split.then_some("its indexes disagree on a value");
    let mut row = Reading { doubt, ..Reading::new(values.collect(), unknown) };
    reader.conform(&mut row);
    row.breach.is_none().then(|| SingleRow::of(row, None, Origin::Index))
}

impl TableRows {
    /// The rows that are not on a settled page, in order. Those from indexes are made as they are reached.
    pub(super) fn each_single<'a>(
        &'a self,
        reader: &'a RowReader<'_>,
    ) -> impl Iterator<Item = (&'a Key, Cow<'a, SingleRow>)> {
        let (mut held, mut indexed) = (self.singles.iter().peekable(), self.entries.taken().peekable());
        std::iter::from_fn(move || match indexed.next_if(|(key, _)| held.peek().is_none_or(|(next, _)| key < next)) {
            Some((key, _)) => Some((key, Cow::Owned(indexed_row(reader, self, key)?))),
            None => held.next().map(|(key, row)| (key, Cow::Borrowed(row))),
        })
    }

    pub(super) fn single(&self, reader: &RowReader<'_>, key: &Key) -> Option<Cow<'_, SingleRow>> {
        let indexed = || self.entries.taken_as(key).and_then(|_| indexed_row(reader, self, key)).map(Cow::Owned);
        self.singles.get(key).map(Cow::Borrowed).or_else(indexed)
    }
}

impl Plan {
    pub fn reader(&self, table: ObjectId) -> Option<RowReader<'_>> {
        self.tables.get(&table)?.reader(&self.survey)
    }

    /// A single row's values as they are written, and its note.
    pub(super) fn finished(
        &self,
        reader: &RowReader<'_>,
        key: &Key,
        row: &SingleRow,
    ) -> (Vec<Value<'static>>, Option<Note>) {
        let mut values = match row.data {
            Data::Backup(number) => {
                self.backups.get(usize::from(number)).and_then(|it| it.row(reader, key)).unwrap_or_default()
            }
            _ => reader.values_of(row),
        };
        let note = row.finish(reader, key, &mut values, self.fillers.get(&reader.tree.id));
        (values, note)
    }

    /// The planned row with this key.
    pub fn row(&self, table: ObjectId, key: &Key) -> Option<Vec<Value<'static>>> {
        let (reader, table) = (self.reader(table)?, self.tables.get(&table)?);
        let settled = || {
            table
                .settled
                .find(&self.survey.pages, key)
                .and_then(|(page, cell)| reader.values_at(page, cell.start, false))
        };
        table.single(&reader, key).map(|row| self.finished(&reader, key, &row).0).or_else(settled)
    }

    /// The keys of a table's planned rows that lie in another table's hole.
    pub(super) fn keys_in(&self, table: &TableRows, hole: &Hole) -> Vec<Key> {
        let (pages, tree) = (&self.survey.pages, &table.settled);
        let from = hole.after.as_ref().map_or(0, |after| tree.units_up_to(pages, after).saturating_sub(1));
        let until = hole.before.as_ref().map_or(tree.units.len(), |before| tree.units_up_to(pages, before));
        let mut keys: Vec<_> = table.singles.range(hole.range()).map(|(key, _)| key.clone()).collect();
        keys.extend(table.entries.keys_in(hole).filter(|key| table.entries.taken_as(key).is_some()).cloned());
        for unit in tree.units.get(from..until).unwrap_or_default() {
            let Some((image, cells)) = pages.cells(unit.page) else { continue };
            keys.extend(
                unit.among(&cells)
                    .iter()
                    .filter_map(|cell| tree.cell_key(pages, &image.bytes, cell))
                    .filter(|key| hole.contains(key)),
            );
        }
        keys
    }

    /// The keys of the planned rows on both sides of a hole.
    pub(super) fn neighbours(&self, table: &TableRows, hole: &Hole) -> [Option<Key>; 2] {
        let (pages, tree) = (&self.survey.pages, &table.settled);
        let span = |at: usize| tree.span(pages, tree.units.get(at).filter(|_| tree.is_ordered())?);
        let before = hole.after.as_ref().and_then(|after| {
            let settled = tree.units_up_to(pages, after).checked_sub(1).and_then(span).map(|(_, last)| last);
            settled.max(table.singles.range(..=after).next_back().map(|(key, _)| key.clone()))
        });
        let after = hole.before.as_ref().and_then(|before| {
            let settled = span(tree.units_up_to(pages, &before.clone().just_below())).map(|(first, _)| first);
            settled.into_iter().chain(table.singles.range(before..).next().map(|(key, _)| key.clone())).min()
        });
        [before, after]
    }

    pub(super) fn each_row(&self, table: &TableRows, mut visit: impl FnMut(Row<'_>)) {
        let Ok(()) = self.try_each_row::<Infallible>(table, Width::Full, &mut |row| {
            visit(row);
            Ok(())
        });
    }

    pub(super) fn try_each_row<E>(
        &self,
        table: &TableRows,
        width: Width,
        sink: &mut dyn FnMut(Row<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(reader) = table.reader(&self.survey) else { return Ok(()) };
        let varies = |&column: &usize| width == Width::AsWritten && reader.table.columns[column].default_varies;
        let last_varying = reader.table.fields.iter().rposition(varies);
        let stays_short = |stored: &usize| last_varying.is_some_and(|last| *stored <= last);
        let emit = |sink: &mut dyn FnMut(Row<'_>) -> Result<(), E>, (key, row): (&Key, Cow<'_, SingleRow>)| {
            let ((mut values, note), page) = (self.finished(&reader, key, &row), row.page.map(PageNo::get));
            if let Some(stored) = last_varying.and_then(|_| reader.stored_fields(&row)).filter(stays_short) {
                values.truncate(stored);
            }
            sink(Row { rowid: reader.rowid(key), values: &values, page, origin: row.origin, note: note.as_ref() })
        };
        let note_on = |page: PageNo| {
            let doubt = table.doubts.get(&page);
            doubt.map(|&doubt| Note { kind: NoteKind::Suspect, columns: Vec::new(), detail: doubt.to_owned() })
        };
        let (mut singles, mut scratch, mut buffer) =
            (table.each_single(&reader).peekable(), Scratch::default(), Vec::new());
        for unit in &table.settled.units {
            let last = singles.peek().and_then(|_| table.settled.span(&self.survey.pages, unit)).map(|(_, last)| last);
            let has_singles = singles.peek().is_some_and(|(key, _)| Some(*key) < last.as_ref());
            let note = note_on(unit.page);
            self.survey.pages.each_record(unit, &mut scratch, whole_record, |record| {
                let mut values = recycle(std::mem::take(&mut buffer));
                record.read_into(&mut values);
                let stored = values.len();
                reader.pad(&mut values);
                if stays_short(&stored) {
                    values.truncate(stored);
                }
                let key = has_singles.then(|| reader.key(record.cell.rowid, &values)).flatten();
                while let Some(single) = singles.next_if(|(next, _)| Some(*next) < key.as_ref()) {
                    emit(sink, single)?;
                }
                let (rowid, page) = (record.cell.rowid, Some(unit.page.get()));
                sink(Row { rowid, values: &values, page, origin: Origin::Table, note: note.as_ref() })?;
                buffer = recycle(values);
                Ok(())
            })?;
        }
        singles.try_for_each(|single| emit(sink, single))?;
        let mut rowid = 0;
        self.survey.leftovers.unnamed.get(&table.id()).into_iter().flatten().try_for_each(|piece| {
            self.each_stored(piece, |page, _, mut values| {
                rowid += 1;
                values.resize(reader.table.fields.len(), Value::Null);
                sink(Row {
                    rowid: Some(rowid),
                    values: &values,
                    page: Some(page.get()),
                    origin: Origin::Table,
                    note: note_on(page).as_ref(),
                })
            })
        })
    }

    /// Visits what survives of every record in a tree, sound or not.
    fn each_stored<E>(
        &self,
        tree: &Tree,
        mut visit: impl FnMut(PageNo, Option<i64>, Vec<Value<'static>>) -> Result<(), E>,
    ) -> Result<(), E> {
        let pages = &self.survey.pages;
        for unit in &tree.units {
            let Some((image, cells)) = pages.cells(unit.page) else { continue };
            for cell in unit.among(&cells) {
                visit(unit.page, cell.rowid, stored_values(cell, &pages.payload(unit.page, &image, cell)))?;
            }
        }
        Ok(())
    }

    /// The plan of a table whose rows are wanted.
    pub(super) fn selected(&self, table: ObjectId) -> Option<&TableRows> {
        self.tables.get(&table).filter(|_| !self.excluded.contains(&table))
    }
}

impl Contents for Plan {
    fn settings(&self) -> FileSettings {
        self.survey.catalog.settings
    }

    fn storage(&self) -> Result<Storage> {
        let pager = &self.survey.pages.pager;
        self.backups.iter().try_for_each(|backup| pager.admit_values_of(&backup.plan.survey.pages.pager))?;
        pager.output_storage()
    }

    fn schema(&self) -> &Schema {
        &self.survey.schema
    }

    fn table_state(&self, table: ObjectId) -> TableState {
        let (plan, selected) = (self.selected(table), !self.excluded.contains(&table));
        let (rows, largest_record) = plan.map_or((0, 0), |plan| (plan.rows(), plan.largest_record));
        let rows_with_unknown_values = plan.map_or(0, |plan| plan.rows_with_unknown_values());
        TableState {
            rows,
            exact: plan.is_some_and(|it| it.proof.is_some()),
            rows_with_unknown_values,
            selected,
            largest_record,
        }
    }

    fn rows(&self, table: ObjectId, sink: &mut dyn FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        self.selected(table).map_or(Ok(()), |table| self.try_each_row(table, Width::AsWritten, sink))
    }

    fn index_state(&self, index: ObjectId) -> IndexState {
        let table = self.survey.schema.index(index).and_then(|index| self.selected(index.table));
        match table.and_then(|table| table.indexes.iter().find(|it| it.id == index)) {
            Some(_) if self.in_step.contains(&index) => IndexState::InStep,
            Some(found) if found.is_pristine && !found.is_discredited => IndexState::Sound,
            _ => IndexState::Damaged,
        }
    }

    fn index_entries(&self, index: ObjectId, sink: &mut dyn FnMut(&[Value<'_>]) -> Result<()>) -> Result<()> {
        let width = self.survey.schema.index(index).map_or(0, |index| index.parts.len());
        let (mut scratch, mut buffer) = (Scratch::default(), Vec::new());
        self.survey.trees.get(index).iter().flat_map(|tree| &tree.units).try_for_each(|unit| {
            self.survey.pages.each_record(unit, &mut scratch, whole_record, |record| {
                let mut values = recycle(std::mem::take(&mut buffer));
                record.read_into(&mut values);
                if record.intact && values.len() == width {
                    sink(&values)?;
                }
                buffer = recycle(values);
                Ok(())
            })
        })
    }

    fn strays(&self, sink: &mut dyn FnMut(Stray<'_>) -> Result<()>) -> Result<()> {
        for table in self.tables.keys().filter_map(|&id| self.selected(id)) {
            let root = table.settled.root.map_or(0, PageNo::get);
            for reject in &table.rejects {
                let (page, rejected) = (reject.page.map_or(0, PageNo::get), Some((table.id(), reject.reason.as_str())));
                sink(Stray { root, page, rowid: reject.rowid, values: &reject.values, rejected })?;
            }
        }
        self.survey.leftovers.unplaced.iter().try_for_each(|tree| {
            self.each_stored(tree, |page, rowid, values| {
                let root = tree.root.unwrap_or(page).get();
                sink(Stray { root, page: page.get(), rowid, values: &values, rejected: None })
            })
        })
    }
}
