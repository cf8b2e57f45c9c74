//! One table of the output, while commits are being reversed. It holds only the rows that were asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::columns::{Conversion, PartRow};
use crate::error::Result;
use crate::format::Value;
use crate::plan::{AsideRow, Contents, NewRow, Note, NoteKind, Plan, Row, TableEdits, key_of};
use crate::schema::{Collation, ObjectId, Role, Table};
use crate::survey::{Key, default_of};
use crate::undo::children::Displaced;

pub struct Draft<'a> {
    plan: &'a Plan,
    pub name: String,
    pub table: Table,
    /// Today's table, as long as the rows that are not in `slots` are its rows.
    pub source: Option<ObjectId>,
    /// Its role in today's schema.
    pub role: Role,
    /// It is left out of the output.
    pub is_dropped: bool,
    /// Every row of the source is in `slots`.
    is_loaded: bool,
    pub(super) slots: BTreeMap<Key, Slot>,
    /// The keys of rows that later commits, which stay, have inserted. Known only if a definition is to be reversed.
    pub inserted_since: BTreeSet<Key>,
    /// Rows that get a new rowid in the end.
    homeless: Vec<NewRow>,
    aside: Vec<AsideRow>,
    pub displaced: Vec<Displaced>,
    /// How many rows could not be made what they should be.
    pub conflicts: u64,
    pub shortfall: Option<String>,
}

#[derive(Default)]
pub(super) struct Slot {
    pub today: Option<Rc<NewRow>>,
    pub now: Option<Rc<NewRow>>,
}

impl Slot {
    pub fn is_changed(&self) -> bool {
        self.today.as_ref().map(Rc::as_ptr) != self.now.as_ref().map(Rc::as_ptr)
    }
}

impl<'a> Draft<'a> {
    pub fn new(plan: &'a Plan, name: &str, table: &Table, source: Option<ObjectId>) -> Self {
        Self {
            plan,
            name: name.to_owned(),
            table: table.clone(),
            source,
            role: table.role,
            is_dropped: false,
            is_loaded: false,
            slots: BTreeMap::new(),
            inserted_since: BTreeSet::new(),
            homeless: Vec::new(),
            aside: Vec::new(),
            displaced: Vec::new(),
            conflicts: 0,
            shortfall: None,
        }
    }

    pub fn key(&self, rowid: Option<i64>, values: &[Value<'_>]) -> Option<Key> {
        key_of(&self.table, &self.plan.settings(), rowid, values)
    }

    fn owned(&self, row: Row<'_>) -> NewRow {
        let value = |field| row.values.get(field).map(Value::borrowed).or_else(|| default_of(&self.table, field));
        let values = (0..self.table.fields.len()).map(|field| value(field).unwrap_or_default().into_owned()).collect();
        NewRow { rowid: row.rowid, values, origin: row.origin, note: row.note.cloned() }
    }

    /// Visits the source's rows that are not in `slots`.
    fn each_unloaded(&self, mut visit: impl FnMut(Key, NewRow)) -> Result<()> {
        let Some(source) = self.source.filter(|_| !self.is_loaded) else { return Ok(()) };
        self.plan.rows(source, &mut |row| {
            let key = self.key(row.rowid, row.values).filter(|key| !self.slots.contains_key(key));
            key.into_iter().for_each(|key| visit(key, self.owned(row)));
            Ok(())
        })
    }

    /// Visits every row that has a key, in no order.
    pub fn each_row(&self, mut visit: impl FnMut(&Key, &NewRow)) -> Result<()> {
        self.slots.iter().for_each(|(key, slot)| slot.now.iter().for_each(|row| visit(key, row)));
        self.each_unloaded(|key, row| visit(&key, &row))
    }

    fn load(&mut self) -> Result<()> {
        let mut rows = Vec::new();
        self.each_unloaded(|key, row| rows.push((key, Some(Rc::new(row)))))?;
        self.slots.extend(rows.into_iter().map(|(key, row)| (key, Slot { today: row.clone(), now: row })));
        self.is_loaded = true;
        Ok(())
    }

    pub fn get(&mut self, key: &Key) -> Result<Option<Rc<NewRow>>> {
        if let Some(source) = self.source.filter(|_| !self.is_loaded && !self.slots.contains_key(key)) {
            // Only a sound tree, in an order that we know, can be searched.
            let is_custom = self.table.key.iter().flatten().any(|part| matches!(part.collation, Collation::Custom(_)));
            if is_custom || !self.plan.table_state(source).exact {
                self.load()?;
            } else if let Some(values) = self.plan.row(source, key) {
                let (rowid, origin) = (key.rowid(), crate::report::Origin::Table);
                let row = Some(Rc::new(self.owned(Row { rowid, values: &values, page: None, origin, note: None })));
                self.slots.insert(key.clone(), Slot { today: row.clone(), now: row });
            }
        }
        Ok(self.slots.get(key).and_then(|slot| slot.now.clone()))
    }

    /// The key must have been asked for with [`Self::get`].
    pub fn set(&mut self, key: Key, row: Option<NewRow>) {
        self.slots.entry(key).or_default().now = row.map(Rc::new);
    }

    /// Adds a row if its key is free. False if it is not, or if the table has that very row.
    pub fn add(&mut self, mut row: NewRow, commit: u32) -> Result<bool> {
        let key = self.key(row.rowid, &row.values);
        let holder = key.as_ref().map(|key| self.get(key)).transpose()?.flatten();
        let has_plain_rowid = self.table.key.is_none() && self.table.rowid_alias.is_none();
        match (key, holder) {
            (Some(key), None) => {
                self.conflicts += u64::from(row.note.as_ref().is_some_and(|note| note.kind == NoteKind::Partial));
                self.set(key, Some(row));
                return Ok(true);
            }
            (_, Some(holder)) if self.is_same(&holder, &row) => {}
            // Such a rowid is no column, and the application cannot count on it: VACUUM changes it too.
            _ if has_plain_rowid => {
                let was =
                    row.rowid.map_or("it had no rowid".to_owned(), |it| format!("its rowid {it} is now another row's"));
                self.annotate(&mut row, format!("put back from before commit {commit} under a new rowid, as {was}"));
                self.homeless.push(row);
                return Ok(true);
            }
            (key, _) => {
                let detail = format!("it has the key of a row that commit {commit} deleted");
                key.into_iter().for_each(|key| self.note(&key, &detail));
                self.displaced.push(Displaced { rowid: row.rowid, values: row.values.clone(), is_sure: true });
                self.set_aside(row, format!("commit {commit} deleted it, and another row has its key now"));
            }
        }
        Ok(false)
    }

    pub fn is_same(&self, a: &NewRow, b: &NewRow) -> bool {
        PartRow::of(a).agrees_with(&self.table, |field| b.values.get(field))
    }

    /// Statistics and counters may be out of date, so their conflicts are not told.
    fn is_quiet(&self) -> bool {
        matches!(self.role, Role::Sequence | Role::Statistics)
    }

    fn annotate(&self, row: &mut NewRow, detail: String) {
        match &mut row.note {
            _ if self.is_quiet() => {}
            Some(note) => note.detail += &format!("; {detail}"),
            note => *note = Some(Note { kind: NoteKind::Suspect, columns: Vec::new(), detail }),
        }
    }

    /// Notes a row that stays as it is, because of a conflict.
    pub fn note(&mut self, key: &Key, detail: &str) {
        let Some(mut row) = self.slots.get(key).and_then(|slot| slot.now.as_deref()).cloned() else { return };
        self.annotate(&mut row, format!("left as it is today, as {detail}"));
        self.set(key.clone(), Some(row));
    }

    /// Counts a conflict, and keeps the row that lost it.
    pub fn set_aside(&mut self, row: NewRow, reason: String) {
        self.conflicts += 1;
        if !self.is_quiet() {
            self.aside.push(AsideRow { rowid: row.rowid, values: row.values, reason });
        }
    }

    /// Gives the table another definition. `conversion` leads there from the present one.
    pub fn redefine(&mut self, table: &Table, conversion: &Conversion<'_>, commit: u32) -> Result<()> {
        if conversion.only_cuts() {
            let rows = self.slots.values_mut().flat_map(|slot| slot.today.iter_mut().chain(&mut slot.now));
            for row in rows.filter(|row| row.values.len() > table.fields.len()) {
                Rc::make_mut(row).values.truncate(table.fields.len());
            }
            self.homeless.iter_mut().for_each(|row| row.values.truncate(table.fields.len()));
            self.table = table.clone();
            return Ok(());
        }
        self.load()?;
        let (slots, homeless) = (std::mem::take(&mut self.slots), std::mem::take(&mut self.homeless));
        (self.table, self.source) = (table.clone(), None);
        let keyed = slots.into_values().filter_map(|slot| slot.now).map(Rc::unwrap_or_clone);
        for old in keyed.chain(homeless) {
            let mut row = conversion.apply(&old).completed(table, old.origin);
            row.note = row.note.or(old.note.map(|note| Note { columns: Vec::new(), ..note }));
            self.add(row, commit)?;
        }
        Ok(())
    }

    /// Gives the rows that need one a rowid above all others.
    pub fn house_rows(&mut self) -> Result<()> {
        let mut last = Some(0);
        if !self.homeless.is_empty() {
            self.each_row(|key, _| last = last.max(key.rowid()))?;
        }
        // A rowid that is free only in the output would put the row in the place of today's.
        last = last.max(self.slots.keys().next_back().and_then(Key::rowid));
        for row in std::mem::take(&mut self.homeless) {
            last = last.and_then(|last| last.checked_add(1));
            match last {
                Some(rowid) => {
                    self.conflicts += 1;
                    self.set(Key::Rowid(rowid), Some(NewRow { rowid: last, ..row }));
                }
                None => self.set_aside(row, "its rowid is now another row's, and none is left".to_owned()),
            }
        }
        Ok(())
    }

    /// How many conflicts the user must be told of.
    pub fn told_conflicts(&self) -> u64 {
        if self.is_quiet() { 0 } else { self.conflicts }
    }

    pub fn into_edits(self) -> TableEdits {
        let mut edits = TableEdits {
            renamed_from: self.source.map(|id| self.plan.schema().name(id).to_owned()),
            drops_source_rows: self.source.is_none(),
            aside: self.aside,
            shortfall: self.shortfall,
            ..TableEdits::default()
        };
        for (key, slot) in self.slots.into_iter().filter(|(_, slot)| slot.is_changed()) {
            match slot.now {
                Some(row) => edits.rows.push(Rc::unwrap_or_clone(row)),
                None => drop(edits.removed.insert(key)),
            }
        }
        edits
    }
}
