//! One table's rows with edits applied.

use std::collections::{BTreeMap, BTreeSet};

use super::edits::{AsideRow, NewRow, TableEdits, key_order};
use super::{Contents, Note, NoteKind, Plan, Row, TableState};
use crate::error::Result;
use crate::format::Value;
use crate::report::{Evidence, Origin, TableReport};
use crate::rows::bytes_of;
use crate::schema::{Index, KeySource, ObjectId, Role, Table};
use crate::survey::{Key, KeyOrder, default_of};

pub struct EditedTable {
    /// The source's table whose rows it starts with.
    pub source: Option<ObjectId>,
    pub state: TableState,
    pub aside: Vec<AsideRow>,
    pub shortfall: Option<String>,
    table: Table,
    order: Option<KeyOrder>,
    /// The source has another number of fields.
    is_resized: bool,
    /// The source's rows that are left out, with the rows that take their places.
    gone: BTreeMap<Key, GoneRow>,
    /// The rows whose key the source lacks.
    added: BTreeMap<Key, NewRow>,
}

struct GoneRow {
    origin: Origin,
    note: Option<NoteKind>,
    replacement: Option<NewRow>,
}

impl EditedTable {
    pub fn new(plan: &Plan, name: &str, table: &Table, edits: TableEdits) -> Self {
        let TableEdits { renamed_from, drops_source_rows, removed, rows, aside, shortfall } = edits;
        let old = plan.schema().find(renamed_from.as_deref().unwrap_or(name)).filter(|_| !drops_source_rows);
        let old = old.and_then(|id| Some((id, plan.schema().table(id)?)));
        let mut edited = Self {
            source: old.map(|(id, _)| id),
            state: old.map_or(TableState::NEW, |(id, _)| plan.table_state(id)),
            aside,
            shortfall,
            table: table.clone(),
            order: key_order(table, &plan.settings()),
            is_resized: old.is_some_and(|(_, old)| old.fields.len() != table.fields.len()),
            gone: BTreeMap::new(),
            added: BTreeMap::new(),
        };
        if edited.state.selected {
            rows.into_iter().for_each(|row| edited.add(row));
            edited.find_gone_rows(plan, &removed);
        }
        let new_rows = edited.new_rows().count() as u64;
        edited.state.rows = (edited.state.rows + new_rows).saturating_sub(edited.gone.len() as u64);
        edited.state.exact &= !edited.is_changed() && edited.shortfall.is_none();
        if !edited.added.is_empty() && edited.state.rows > 1 && edited.order.as_ref().is_some_and(|it| !it.known) {
            let reason = "its key sorts by a collation of the application's, which must run REINDEX on it";
            edited.shortfall.get_or_insert(reason.to_owned());
        }
        edited
    }

    fn add(&mut self, row: NewRow) {
        let size = row.values.iter().filter_map(bytes_of).map(<[u8]>::len).sum();
        self.state.largest_record = self.state.largest_record.max(size);
        let refused = match self.key(row.rowid, &row.values) {
            Some(key) => self.added.insert(key, row),
            None => Some(row),
        };
        if let Some(NewRow { rowid, values, .. }) = refused {
            self.aside.push(AsideRow { rowid, values, reason: "it has no key of its own".to_owned() });
            self.shortfall.get_or_insert("a row without a key of its own went to lost_and_found".to_owned());
        }
    }

    fn find_gone_rows(&mut self, plan: &Plan, removed: &BTreeSet<Key>) {
        let old = self.source.and_then(|id| plan.selected(id));
        let Some(old) = old.filter(|_| !removed.is_empty() || !self.added.is_empty()) else { return };
        plan.each_row(old, |row| {
            let Some(key) = self.key(row.rowid, row.values) else { return };
            let replacement = self.added.remove(&key);
            if replacement.is_some() || removed.contains(&key) {
                self.gone.insert(key, GoneRow { origin: row.origin, note: row.note.map(|it| it.kind), replacement });
            }
        });
    }

    /// Sets aside the earlier version that was to replace a row of the source, and notes that row. False if there is none.
    pub fn keep_source_row(&mut self, plan: &Plan, key: &Key) -> bool {
        let Some(values) = self.source.and_then(|source| plan.row(source, key)) else { return false };
        let values = self.resized(&values).into_iter().map(Value::into_owned).collect();
        let Some(gone) = self.gone.get_mut(key) else { return false };
        let Some(earlier) = gone.replacement.take_if(|row| row.origin == Origin::Log && gone.origin != Origin::Log)
        else {
            return false;
        };
        let detail = "left as it is today, as a constraint refuses its earlier version or another row's".to_owned();
        let note = Some(Note { kind: NoteKind::Suspect, columns: Vec::new(), detail });
        gone.replacement = Some(NewRow { rowid: earlier.rowid, values, origin: gone.origin, note });
        let reason = "it is an earlier version, for which a constraint leaves no room now".to_owned();
        self.aside.push(AsideRow { rowid: earlier.rowid, values: earlier.values, reason });
        self.shortfall.get_or_insert_with(|| "the undo conflicts with later changes".to_owned());
        true
    }

    /// [`Self::keep_source_row`] for every row. Returns how many that is.
    pub fn keep_source_rows(&mut self, plan: &Plan) -> u64 {
        let keys: Vec<_> = self.gone.keys().cloned().collect();
        keys.iter().filter(|key| self.keep_source_row(plan, key)).count() as u64
    }

    fn key(&self, rowid: Option<i64>, values: &[Value<'_>]) -> Option<Key> {
        self.order.as_ref().map_or(rowid.map(Key::Rowid), |order| order.key(values))
    }

    fn new_rows(&self) -> impl Iterator<Item = &NewRow> {
        self.added.values().chain(self.gone.values().filter_map(|gone| gone.replacement.as_ref()))
    }

    pub fn has_new_rows(&self) -> bool {
        self.new_rows().next().is_some()
    }

    pub fn new_rowids(&self) -> Vec<i64> {
        self.new_rows().filter_map(|row| row.rowid).collect()
    }

    pub fn is_changed(&self) -> bool {
        self.source.is_none() || self.is_resized || !self.gone.is_empty() || !self.added.is_empty()
    }

    /// Whether an entry of one of the source's indexes is that of a row which is gone.
    pub fn outdates(&self, index: &Index, entry: &[Value<'_>]) -> bool {
        let key = || match &self.table.key {
            None => entry.last()?.whole_number().map(Key::Rowid),
            Some(parts) => {
                let value =
                    |source: &KeySource| entry.get(index.parts.iter().rposition(|part| part.source == *source)?);
                let values: Option<Vec<_>> =
                    parts.iter().map(|part| value(&part.source).map(Value::borrowed)).collect();
                self.key(None, &values?)
            }
        };
        key().is_some_and(|key| self.gone.contains_key(&key))
    }

    pub fn rows(&self, plan: &Plan, sink: &mut dyn FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        let mut added = self.added.iter().peekable();
        if let Some(source) = self.source {
            plan.rows(source, &mut |row| {
                let key = self.key(row.rowid, row.values);
                while let Some((_, new)) = added.next_if(|(next, _)| Some(*next) < key.as_ref()) {
                    sink(new.as_row())?;
                }
                match key.and_then(|key| self.gone.get(&key)) {
                    Some(gone) => gone.replacement.as_ref().map_or(Ok(()), |new| sink(new.as_row())),
                    None if self.is_resized => sink(Row { values: &self.resized(row.values), ..row }),
                    None => sink(row),
                }
            })?;
        }
        added.try_for_each(|(_, new)| sink(new.as_row()))
    }

    fn resized<'a>(&'a self, values: &'a [Value<'_>]) -> Vec<Value<'a>> {
        let value = |field| values.get(field).map(Value::borrowed).or_else(|| default_of(&self.table, field));
        (0..self.table.fields.len()).map(|field| value(field).unwrap_or_default()).collect()
    }

    /// The report on it, given those on the source's tables.
    pub fn report(&self, plan: &Plan, of_source: &BTreeMap<String, TableReport>) -> TableReport {
        let fresh = || TableReport {
            evidence: vec![Evidence::OtherTables],
            expected_rows: Some(0),
            internal: self.table.role != Role::User,
            derived: matches!(self.table.role, Role::Derived(_) | Role::Statistics),
            ..TableReport::empty()
        };
        let old = self.source.and_then(|id| of_source.get(plan.schema().name(id)));
        let mut report = old.cloned().unwrap_or_else(fresh);
        let gone = self.gone.values().map(|row| (-1, row.origin, row.note));
        let new = self.new_rows().map(|row| (1, row.origin, row.note.as_ref().map(|note| note.kind)));
        for (step, origin, note) in gone.chain(new) {
            let change = |count: &mut u64| *count = count.saturating_add_signed(step);
            change(&mut report.rows);
            change(report.origins.entry(origin).or_default());
            report.expected_rows.iter_mut().for_each(change);
            note.is_some().then_some(&mut report.noted_rows).into_iter().for_each(change);
            (note == Some(NoteKind::Partial)).then_some(&mut report.partial_rows).into_iter().for_each(change);
        }
        report.origins.retain(|_, count| *count > 0);
        report.rejected_rows += self.aside.len() as u64;
        if self.shortfall.is_some() {
            report.expected_rows = None;
        }
        if self.shortfall.is_some() || report.evidence.is_empty() {
            report.withdraw_proof();
        }
        report
    }
}

impl NewRow {
    fn as_row(&self) -> Row<'_> {
        Row { rowid: self.rowid, values: &self.values, page: None, origin: self.origin, note: self.note.as_ref() }
    }
}
