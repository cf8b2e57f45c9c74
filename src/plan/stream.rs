//! Reading the planned rows, in key order or by key.

use std::convert::Infallible;

use super::pick::{Data, Pick};
use super::table::{Hole, Rules, TablePlan, stored_values, whole_record};
use super::{Contents, IndexState, Plan, Row, Stray, TableState};
use crate::error::Result;
use crate::format::{FileSettings, PageNo, Value};
use crate::report::Origin;
use crate::schema::{ObjectId, Schema};
use crate::survey::{Key, Scratch, Tree, recycle};

impl Plan {
    pub(super) fn rules(&self, table: ObjectId) -> Option<Rules<'_>> {
        Rules::new(&self.survey, self.survey.trees.get(table)?)
    }

    pub(super) fn pick_values(&self, rules: &Rules<'_>, key: &Key, pick: &Pick) -> Vec<Value<'static>> {
        match pick.data {
            Data::Backup(number) => {
                self.backups.get(usize::from(number)).and_then(|backup| backup.row(rules, key)).unwrap_or_default()
            }
            _ => rules.values_of(pick),
        }
    }

    /// The planned row with this key.
    pub(super) fn row(&self, table: ObjectId, key: &Key) -> Option<Vec<Value<'static>>> {
        let (rules, table) = (self.rules(table)?, self.tables.get(&table)?);
        match table.picks.get(key) {
            Some(pick) => Some(self.pick_values(&rules, key, pick)),
            None => {
                table.settled.find(&self.survey.pages, key).and_then(|(page, cell)| rules.values_at(page, cell.start))
            }
        }
    }

    /// The keys of a table's planned rows that lie in another table's hole.
    pub(super) fn keys_in(&self, table: &TablePlan, hole: &Hole) -> Vec<Key> {
        let (pages, tree) = (&self.survey.pages, &table.settled);
        let from = hole.after.as_ref().map_or(0, |after| tree.units_up_to(pages, after).saturating_sub(1));
        let until = hole.before.as_ref().map_or(tree.units.len(), |before| tree.units_up_to(pages, before));
        let mut keys: Vec<_> = table.picks.range(hole.range()).map(|(key, _)| key.clone()).collect();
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
    pub(super) fn neighbours(&self, table: &TablePlan, hole: &Hole) -> [Option<Key>; 2] {
        let (pages, tree) = (&self.survey.pages, &table.settled);
        let span = |at: usize| tree.span(pages, tree.units.get(at).filter(|_| tree.is_ordered())?);
        let before = hole.after.as_ref().and_then(|after| {
            let settled = tree.units_up_to(pages, after).checked_sub(1).and_then(span).map(|(_, last)| last);
            settled.max(table.picks.range(..=after).next_back().map(|(key, _)| key.clone()))
        });
        let after = hole.before.as_ref().and_then(|before| {
            let settled = span(tree.units_up_to(pages, &before.clone().just_below())).map(|(first, _)| first);
            settled.into_iter().chain(table.picks.range(before..).next().map(|(key, _)| key.clone())).min()
        });
        [before, after]
    }

    pub(super) fn each_row(&self, table: &TablePlan, mut visit: impl FnMut(Row<'_>)) {
        let Ok(()) = self.try_each_row::<Infallible>(table, &mut |row| {
            visit(row);
            Ok(())
        });
    }

    pub(super) fn try_each_row<E>(
        &self,
        table: &TablePlan,
        sink: &mut dyn FnMut(Row<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(rules) = self.rules(table.id()) else { return Ok(()) };
        let emit = |sink: &mut dyn FnMut(Row<'_>) -> Result<(), E>, (key, pick): (&Key, &Pick)| {
            let (values, page) = (self.pick_values(&rules, key, pick), pick.page.map(PageNo::get));
            sink(Row { rowid: rules.rowid(key), values: &values, page, origin: pick.origin, note: pick.note.as_ref() })
        };
        let (mut picks, mut scratch, mut spare) = (table.picks.iter().peekable(), Scratch::default(), Vec::new());
        for unit in &table.settled.units {
            let last = picks.peek().and_then(|_| table.settled.span(&self.survey.pages, unit)).map(|(_, last)| last);
            let has_picks = picks.peek().is_some_and(|(key, _)| Some(*key) < last.as_ref());
            self.survey.pages.each_record(unit, &mut scratch, whole_record, |record| {
                let mut values = recycle(std::mem::take(&mut spare));
                record.read_into(&mut values);
                rules.pad(&mut values);
                let key = has_picks.then(|| rules.key(record.cell.rowid, &values)).flatten();
                while let Some(pick) = picks.next_if(|(next, _)| Some(*next) < key.as_ref()) {
                    emit(sink, pick)?;
                }
                sink(Row {
                    rowid: record.cell.rowid,
                    values: &values,
                    page: Some(unit.page.get()),
                    origin: Origin::Table,
                    note: None,
                })?;
                spare = recycle(values);
                Ok(())
            })?;
        }
        picks.try_for_each(|pick| emit(sink, pick))?;

        let mut rowid = 0;
        self.survey.unnamed.get(&table.id()).into_iter().flatten().try_for_each(|piece| {
            self.each_stored(piece, |page, _, mut values| {
                rowid += 1;
                values.resize(rules.table.fields.len(), Value::Null);
                sink(Row {
                    rowid: Some(rowid),
                    values: &values,
                    page: Some(page.get()),
                    origin: Origin::Table,
                    note: None,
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
    pub(super) fn selected(&self, table: ObjectId) -> Option<&TablePlan> {
        self.tables.get(&table).filter(|_| !self.excluded.contains(&table))
    }
}

impl Contents for Plan {
    fn settings(&self) -> FileSettings {
        self.survey.settings
    }

    fn schema(&self) -> &Schema {
        &self.survey.schema
    }

    fn table_state(&self, table: ObjectId) -> TableState {
        let (plan, selected) = (self.selected(table), !self.excluded.contains(&table));
        let (rows, largest_record) = plan.map_or((0, 0), |plan| (plan.rows(), plan.largest_record));
        TableState { rows, exact: plan.is_some_and(TablePlan::is_exact), selected, largest_record }
    }

    fn rows(&self, table: ObjectId, sink: &mut dyn FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        self.selected(table).map_or(Ok(()), |table| self.try_each_row(table, sink))
    }

    fn index_state(&self, index: ObjectId) -> IndexState {
        let table = self.survey.schema.index(index).and_then(|index| self.selected(index.table));
        let in_step = table.is_some_and(|table| table.indexes.iter().any(|audit| audit.id == index && audit.in_step));
        if in_step { IndexState::InStep } else { IndexState::Damaged }
    }

    fn index_entries(&self, index: ObjectId, sink: &mut dyn FnMut(&[Value<'_>]) -> Result<()>) -> Result<()> {
        let width = self.survey.schema.index(index).map_or(0, |index| index.parts.len());
        let (mut scratch, mut spare) = (Scratch::default(), Vec::new());
        self.survey.trees.get(index).iter().flat_map(|tree| &tree.units).try_for_each(|unit| {
            self.survey.pages.each_record(unit, &mut scratch, whole_record, |record| {
                let mut values = recycle(std::mem::take(&mut spare));
                record.read_into(&mut values);
                if record.intact && values.len() == width {
                    sink(&values)?;
                }
                spare = recycle(values);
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
        self.survey.strays.iter().try_for_each(|tree| {
            self.each_stored(tree, |page, rowid, values| {
                let root = tree.root.unwrap_or(page).get();
                sink(Stray { root, page: page.get(), rowid, values: &values, rejected: None })
            })
        })
    }
}
