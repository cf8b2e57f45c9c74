//! A plan with edits applied: what is written, and what the report says of it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::edited_table::EditedTable;
use super::edits::{Edits, TableEdits};
use super::fill::Mirrored;
use super::{Contents, IndexState, Plan, Row, Stray, TableState};
use crate::codec::Storage;
use crate::error::Result;
use crate::finding::{Code, Finding, Findings};
use crate::format::{FileSettings, Value};
use crate::report::{Evidence, MergedTable, TableReport};
use crate::schema::{Entry, ObjectId, Schema};
use crate::source::Source;
use crate::survey::Key;
use crate::words::counted;

pub struct Edited<'a> {
    pub plan: &'a Plan,
    /// The edits' own. They say nothing of damage to the source.
    pub findings: Findings,
    pub warnings: Vec<String>,
    pub merged: BTreeMap<String, MergedTable>,
    other_sources: Vec<Arc<Source>>,
    schema: Cow<'a, Schema>,
    settings: Option<FileSettings>,
    /// The tables that are not simply the source's.
    tables: BTreeMap<ObjectId, EditedTable>,
}

impl<'a> Edited<'a> {
    pub fn new(plan: &'a Plan, edits: Edits) -> Self {
        let Edits { schema, settings, tables: mut wanted, mut findings, warnings, merged, sources } = edits;
        let schema = schema.map_or(Cow::Borrowed(plan.schema()), |rows| Cow::Owned(build(plan, rows, &mut findings)));
        for mirror in Mirrored::of_schema(&schema) {
            let (table, content) = (schema.name(mirror.table), schema.name(mirror.content));
            let Some(edits) = wanted.get(table).filter(|it| it.changes_rows() && !wanted.contains_key(content)) else {
                continue;
            };
            wanted.insert(content.to_owned(), mirror.follow(edits));
        }
        let mut wanted: BTreeMap<_, _> =
            wanted.into_iter().filter_map(|(name, edits)| Some((schema.find(&name)?, edits))).collect();
        let mut tables = BTreeMap::new();
        for (id, table) in schema.tables() {
            let (name, edits) = (schema.name(id), wanted.remove(&id));
            let is_redefined = || same_object(&schema, id, plan.schema()).is_none();
            let Some(edits) = edits.or_else(|| is_redefined().then(TableEdits::default)) else { continue };
            let edited = EditedTable::new(plan, name, table, edits);
            findings.extend(edited.shortfall.as_ref().map(|reason| Finding::new(Code::RowsLost, reason).owner(name)));
            tables.insert(id, edited);
        }

        let warnings = [plan.warnings.clone(), warnings].concat();
        Self { plan, findings, warnings, merged, other_sources: sources, schema, settings, tables }
    }

    /// Every source that was read: the plan's, then the edits'.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.plan.sources().chain(self.other_sources.iter().map(|source| &**source))
    }

    /// Turns the reports on the source's tables into those on the output's.
    pub fn adjust(&self, reports: &mut BTreeMap<String, TableReport>) {
        let of_source = std::mem::take(reports);
        for (id, object) in self.schema.objects().filter(|(_, object)| object.entry.kind == "table") {
            let name = &object.entry.name;
            let report = match self.tables.get(&id) {
                Some(table) => Some(table.report(self.plan, &of_source)),
                None if self.in_source(id).is_some() => of_source.get(name).cloned(),
                None => Some(TableReport { evidence: vec![Evidence::OtherTables], ..TableReport::empty() }),
            };
            reports.extend(report.map(|report| (name.clone(), report)));
        }
    }

    /// Where one of these rows was an earlier version, the source's row stays instead. With `whole_tables` so do all
    /// of that table's, which ends any chain of refusals. Returns whether that changed anything.
    pub fn keep_source_rows<'k>(
        &mut self,
        refused: impl Iterator<Item = (ObjectId, &'k Key)>,
        whole_tables: bool,
    ) -> bool {
        let mut kept = BTreeMap::<_, u64>::new();
        for (id, key) in refused {
            let Some(table) = self.tables.get_mut(&id) else { continue };
            if table.keep_source_row(self.plan, key) {
                *kept.entry(id).or_default() += 1 + if whole_tables { table.keep_source_rows(self.plan) } else { 0 };
            }
        }
        for (&id, &rows) in &kept {
            let name = self.schema.name(id);
            let message =
                format!("{} of {name} could not be changed back, because of a constraint", counted(rows, "row"));
            self.findings.push(Finding::new(Code::UndoConflict, message).owner(name));
        }
        !kept.is_empty()
    }

    fn in_source(&self, id: ObjectId) -> Option<ObjectId> {
        same_object(&self.schema, id, self.plan.schema())
    }

    /// The source's index that has this one's entries for the rows that stay.
    fn source_index(&self, id: ObjectId) -> Option<ObjectId> {
        let table = self.schema.index(id)?.table;
        let keeps_rows = |edited: &EditedTable| edited.source.is_some() && edited.source == self.in_source(table);
        self.in_source(id).filter(|_| self.tables.get(&table).is_none_or(keeps_rows))
    }

    fn changed_table_of(&self, index: ObjectId) -> Option<&EditedTable> {
        self.tables.get(&self.schema.index(index)?.table).filter(|table| table.is_changed())
    }
}

/// The object of `source` that has the same name and SQL as `id` has in `schema`.
fn same_object(schema: &Schema, id: ObjectId, source: &Schema) -> Option<ObjectId> {
    if std::ptr::eq(schema, source) {
        return Some(id);
    }
    source.find(schema.name(id)).filter(|&old| source.object(old).entry.sql == schema.object(id).entry.sql)
}

fn build(plan: &Plan, rows: Vec<Entry>, findings: &mut Findings) -> Schema {
    let (mut schema, flaws) = Schema::build(rows, plan.schema().encoding());
    if plan.schema().overrides_nocase() {
        schema.override_nocase();
    }
    let dropped = flaws.into_iter().filter(|flaw| schema.objects().all(|(id, _)| schema.name(id) != flaw.name));
    findings.extend(dropped.map(|flaw| Finding::new(Code::SchemaRowDropped, flaw.detail).owner(&flaw.name)));
    schema
}

impl Contents for Edited<'_> {
    fn settings(&self) -> FileSettings {
        self.settings.unwrap_or_else(|| self.plan.settings())
    }

    fn storage(&self) -> Result<Storage> {
        self.plan.storage()
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn table_state(&self, table: ObjectId) -> TableState {
        match (self.tables.get(&table), self.in_source(table)) {
            (Some(edited), _) => edited.state,
            (None, Some(old)) => self.plan.table_state(old),
            (None, None) => TableState::NEW,
        }
    }

    fn rows(&self, table: ObjectId, sink: &mut dyn FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        match self.tables.get(&table) {
            Some(edited) => edited.rows(self.plan, sink),
            None => self.in_source(table).map_or(Ok(()), |old| self.plan.rows(old, sink)),
        }
    }

    fn new_rowids(&self, table: ObjectId) -> Vec<i64> {
        self.tables.get(&table).map(EditedTable::new_rowids).unwrap_or_default()
    }

    fn index_state(&self, index: ObjectId) -> IndexState {
        let state = self.source_index(index).map_or(IndexState::Damaged, |old| self.plan.index_state(old));
        match self.changed_table_of(index) {
            None => state,
            Some(table) if table.has_new_rows() || state == IndexState::Damaged => IndexState::Damaged,
            Some(_) => IndexState::Sound,
        }
    }

    fn index_entries(&self, index: ObjectId, sink: &mut dyn FnMut(&[Value<'_>]) -> Result<()>) -> Result<()> {
        let Some(old) = self.source_index(index) else { return Ok(()) };
        let Some((table, index)) = self.changed_table_of(index).zip(self.schema.index(index)) else {
            return self.plan.index_entries(old, sink);
        };
        self.plan.index_entries(old, &mut |entry| if table.outdates(index, entry) { Ok(()) } else { sink(entry) })
    }

    fn strays(&self, sink: &mut dyn FnMut(Stray<'_>) -> Result<()>) -> Result<()> {
        let in_output = |old| self.schema.find(self.plan.schema().name(old));
        self.plan.strays(&mut |stray| {
            let rejected = stray.rejected.and_then(|(old, reason)| Some((in_output(old)?, reason)));
            sink(Stray { rejected, ..stray })
        })?;
        for (&id, table) in &self.tables {
            for row in &table.aside {
                let rejected = Some((id, row.reason.as_str()));
                sink(Stray { root: 0, page: 0, rowid: row.rowid, values: &row.values, rejected })?;
            }
        }
        Ok(())
    }
}
