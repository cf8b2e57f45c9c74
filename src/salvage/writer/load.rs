//! The first pass: every tree that can be copied, then the schema that names them.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::config::DbConfig;

use super::added_tables::{AddedTables, STRAY_FIELDS};
use super::catalog::install;
use super::table_loader::TableLoader;
use super::tree::{Loader, Trees};
use super::{Attempt, Rejected, Written};
use super::{pipeline, record_size};
use crate::finding::{Code, Finding};
use crate::format::{TreeKind, Value};
use crate::plan::{IndexState, Row, Stray};
use crate::progress::Stage;
use crate::report::Origin;
use crate::salvage::search::{RowAction, SearchPlans, entries_without_values};
use crate::salvage::sqlite::{Db, MAX_COLUMNS, Outcome, Streams, text_value};
use crate::schema::{Definition, Index, ObjectId, Role, Table};
use crate::words::{counted, size_text};

/// Rows between two reports of progress.
const PROGRESS_STEP: u64 = 4096;
/// Rows that are held for their notes while a table is loaded. With more, the table is read a second time.
const MOST_WAITING: usize = 1 << 16;
/// Each table that a connection knows makes the next one slower to create.
const TREES_PER_RESET: usize = 64;

const TOO_LARGE: &str = "it is larger than this SQLite can store";
const REPEATED_KEY: &str = "another row has the same key";

/// What the first pass leaves to the second.
#[derive(Default)]
pub struct Loaded {
    pub roots: BTreeMap<ObjectId, u32>,
    /// Indexes that are still empty.
    pub unfilled: Vec<ObjectId>,
    /// The rowids of noted rows, in tables that a full-text index covers.
    pub noted: BTreeMap<ObjectId, Vec<i64>>,
    /// Tables that have a row with a note.
    pub with_notes: BTreeSet<ObjectId>,
    /// Tables that have a record which leaves a value to its column's DEFAULT.
    pub with_short_records: BTreeSet<ObjectId>,
    /// Tables that took fewer rows than they were given, because keys were repeated.
    pub with_repeated_keys: BTreeSet<ObjectId>,
}

/// What went by while a table was loaded.
#[derive(Default)]
struct Seen {
    rows: u64,
    highest_rowid: Option<i64>,
}

impl Seen {
    #[inline]
    fn add(&mut self, row: &Row<'_>) {
        (self.rows, self.highest_rowid) = (self.rows + 1, self.highest_rowid.max(row.rowid));
    }
}

pub fn load(attempt: &Attempt<'_>, search_plans: &SearchPlans, written: &mut Written) -> Outcome<Loaded> {
    let (schema, settings) = (attempt.schema(), attempt.contents.settings());
    let db = Db::load(attempt.target)?;
    db.stub_collations()?;
    // An old schema format is kept where it decides the order of a key.
    db.configure(DbConfig::SQLITE_DBCONFIG_LEGACY_FILE_FORMAT, settings.ignores_desc && has_descending_key(attempt))?;
    let trees = Trees::new(&db, &settings, attempt.options.chunk_size);
    trees.begin(&settings, attempt.storage.reserved)?;

    let mut pass = Pass {
        attempt,
        search_plans,
        trees: &trees,
        added_tables: AddedTables::new(&trees, schema),
        written,
        loaded: Loaded::default(),
        highest: BTreeMap::new(),
    };
    pass.create_roots()?;
    pass.tables()?;
    pass.indexes()?;
    let Pass { mut added_tables, loaded, .. } = pass;
    attempt.contents.each_stray(|stray| added_tables.stray(&stray))?;
    let added_entries = added_tables.finish()?;
    if added_entries.has_cut_values {
        let kept = size_text(record_size::KEPT_BYTES as u64);
        let message =
            format!("Records too large for this SQLite are in lost_and_found, with each value cut to {kept}.");
        written.findings.push(Finding::new(Code::LimitReached, message));
    }
    if added_entries.has_cut_fields {
        let message = format!("Records in lost_and_found keep only their first {STRAY_FIELDS} fields.");
        written.findings.push(Finding::new(Code::LimitReached, message));
    }
    written.notes_table = added_entries.notes.as_ref().map(|(entry, _)| entry.name.clone());
    written.lost_and_found_table = added_entries.lost_and_found.as_ref().map(|(entry, _)| entry.name.clone());

    let own = attempt.catalog.entries().map(|(id, entry)| (entry, loaded.roots.get(&id).copied().unwrap_or(0)));
    let added = added_entries.lost_and_found.iter().chain(&added_entries.notes).map(|(entry, root)| (entry, *root));
    if loaded.roots.is_empty() {
        // SQLite records the encoding when it first creates something.
        db.run("CREATE VIEW salvage_first AS SELECT 1; DELETE FROM sqlite_schema")?;
    }
    install(&db, trees.encoding, own.chain(added))?;
    db.run("COMMIT")?;
    Ok(loaded)
}

fn has_descending_key(attempt: &Attempt<'_>) -> bool {
    attempt.schema().objects().any(|(_, object)| match &object.definition {
        Definition::Table(Table { key: Some(parts), .. }) | Definition::Index(Index { parts, .. }) => {
            parts.iter().any(|part| part.descending)
        }
        _ => false,
    })
}

struct Pass<'a, 'w> {
    attempt: &'a Attempt<'a>,
    search_plans: &'a SearchPlans,
    trees: &'a Trees<'a>,
    added_tables: AddedTables<'a>,
    written: &'w mut Written,
    loaded: Loaded,
    /// The highest rowid of each AUTOINCREMENT table.
    highest: BTreeMap<ObjectId, i64>,
}

impl Pass<'_, '_> {
    /// Roots come first, since an auto-vacuum file must move pages to make room for a late one.
    fn create_roots(&mut self) -> Outcome<()> {
        for (id, _) in self.attempt.catalog.entries() {
            let kind = match &self.attempt.schema().object(id).definition {
                Definition::Table(Table { key: None, .. }) => TreeKind::Table,
                Definition::Table(_) | Definition::Index(_) => TreeKind::Index,
                _ => continue,
            };
            self.loaded.roots.insert(id, self.trees.create(kind)?);
            if self.loaded.roots.len().is_multiple_of(TREES_PER_RESET) {
                self.trees.forget_imposters()?;
            }
        }
        Ok(())
    }

    fn row_action(&self, id: ObjectId, table: &Table) -> RowAction {
        let state = self.attempt.contents.table_state(id);
        match table.role {
            _ if !state.selected => RowAction::Skip,
            _ if !self.attempt.catalog.has(id) => RowAction::Reject("SQLite cannot create the table"),
            Role::Statistics if !state.exact => RowAction::Skip,
            _ => self.search_plans.row_action(id),
        }
    }

    fn tables(&mut self) -> Outcome<()> {
        let (attempt, schema) = (self.attempt, self.attempt.schema());
        let wanted = schema.tables().filter(|&(id, table)| self.row_action(id, table) != RowAction::Skip);
        attempt.progress.begin(Stage::Write, wanted.map(|(id, _)| attempt.contents.table_state(id).rows).sum());
        let (sequences, others): (Vec<_>, Vec<_>) =
            schema.tables().partition(|(_, table)| table.role == Role::Sequence);
        for (id, table) in others.into_iter().chain(sequences) {
            let rows = match self.row_action(id, table) {
                RowAction::Copy | RowAction::Skip
                    if table.role == Role::Sequence && table.fields.len() == 2 && attempt.catalog.has(id) =>
                {
                    self.sequence(id)?
                }
                RowAction::Skip => 0,
                RowAction::Copy => self.table(id, table, None)?,
                RowAction::Reject(reason) => self.table(id, table, Some(reason))?,
            };
            self.written.rows.insert(id, rows);
            self.doubt_if_made_afresh(id, table);
        }
        for (id, _) in self.search_plans.iter().filter(|(_, plan)| plan.is_rebuilt()) {
            if let Some(lost) = entries_without_values(attempt.contents, id)? {
                self.added_tables.note_lost_values(id, &lost)?;
                self.written.partial_entries.insert(id, lost.ids.len() as u64);
            }
        }
        Ok(())
    }

    /// A virtual table's own data whose schema row was put back, and for which no row was found, was not shown to be
    /// empty: its pages may be gone with that row.
    fn doubt_if_made_afresh(&mut self, id: ObjectId, table: &Table) {
        let (contents, schema) = (self.attempt.contents, self.attempt.schema());
        let (Role::Shadow(owner), state) = (table.role, contents.table_state(id)) else { return };
        let Some(search) = schema.virtual_table(owner) else { return };
        let is_settings = search.shadows.iter().any(|(suffix, shadow)| *shadow == id && suffix == "config");
        let mirrored = search.mirror.as_ref().map(|mirror| contents.table_state(mirror.table));
        let should_be_empty =
            mirrored.is_some_and(|mirrored| !mirrored.selected || mirrored.exact && mirrored.rows == 0);
        if schema.was_restored(id) && state.selected && state.rows == 0 && !is_settings && !should_be_empty {
            let reason = format!("its table {} is gone, and was made afresh without rows", schema.name(id));
            self.written.doubt(owner, schema.name(owner), &reason);
            self.written.unproven.insert(id);
        }
    }

    /// Copies a table's rows, or sends them all to `lost_and_found` for the reason `refused`.
    fn table(&mut self, id: ObjectId, table: &Table, refused: Option<&str>) -> Outcome<u64> {
        let (attempt, name) = (self.attempt, self.attempt.schema().name(id));
        let singly = attempt.corrections.loaded_singly.contains(&id);
        let root = self.loaded.roots.get(&id).filter(|_| refused.is_none());
        let mut loader = root.map(|&root| TableLoader::new(self.trees, table, root, singly)).transpose()?;
        let rejected_before = self.written.rejected.len();
        let piped = match &mut loader {
            Some(loader) if !singly => self.pipe_rows(id, table, &mut loader.full)?,
            _ => None,
        };
        let seen = piped.map_or_else(|| self.copy_rows(id, table, loader.as_mut(), refused), Ok)?;
        if let (Some(numbered), Some(rowid)) = (self.numbered_by(id, table), seen.highest_rowid) {
            self.highest.entry(numbered).and_modify(|known| *known = rowid.max(*known)).or_insert(rowid);
        }
        self.loaded
            .with_short_records
            .extend(loader.as_ref().is_some_and(TableLoader::has_short_records).then_some(id));

        let stored = loader.map_or(Ok(0), TableLoader::finish)?;
        let rejected = (self.written.rejected.len() - rejected_before) as u64;
        let planned = attempt.contents.table_state(id).rows;
        if stored + rejected < seen.rows {
            self.loaded.with_repeated_keys.insert(id);
        }
        if stored + rejected != planned || seen.rows != planned {
            let (planned, found) = (counted(planned, "row"), stored + rejected);
            self.written.warnings.push(format!(
                "{name} was counted as {planned}, but {found} came when it was read, so it may not be whole. \
                 Unless the source was in use, please report this as a bug."
            ));
            self.written.doubt(id, name, "its rows did not add up to the number that was planned");
        }
        if rejected > 0 {
            let rows = counted(rejected, "row");
            let message =
                format!("{name} could not take {rows}; see lost_and_found, and salvage_notes for the reason.");
            self.written.findings.push(Finding::new(Code::RowsRejected, message).owner(name));
        }
        Ok(stored)
    }

    fn copy_rows(
        &mut self,
        id: ObjectId,
        table: &Table,
        mut loader: Option<&mut TableLoader<'_>>,
        refused: Option<&str>,
    ) -> Outcome<Seen> {
        let (attempt, mut seen) = (self.attempt, Seen::default());
        let rejections = attempt.corrections.rejections.get(&id);
        attempt.contents.each_row(id, |row| {
            let reason = refused.or_else(|| rejections?.get(&seen.rows).map(|reason| &**reason));
            seen.add(&row);
            if seen.rows % PROGRESS_STEP == 0 {
                attempt.progress.advance(PROGRESS_STEP);
            }
            let (None, Some(loader)) = (reason, &mut loader) else {
                return self.reject(id, &row, reason.unwrap_or_default());
            };
            if !record_size::fits(row.values) {
                self.reject(id, &row, TOO_LARGE)
            } else if loader.push(&row)? {
                self.note(id, table, &row)
            } else {
                self.reject(id, &row, REPEATED_KEY)
            }
        })?;
        attempt.progress.advance(seen.rows % PROGRESS_STEP);
        Ok(seen)
    }

    /// As [`Self::copy_rows`], on two threads. `None` if the table is not one for that.
    fn pipe_rows(&mut self, id: ObjectId, table: &Table, loader: &mut Loader<'_>) -> Outcome<Option<Seen>> {
        let Attempt { contents, options, corrections, progress, .. } = *self.attempt;
        if corrections.rejections.contains_key(&id)
            || table.columns.iter().any(|column| column.default_varies)
            || !pipeline::is_worthwhile(contents.table_state(id), options.threads)
        {
            return Ok(None);
        }
        // Rows that need more than an INSERT wait until the threads are done. Of one that is noted the key will do.
        let (mut seen, mut waiting) = (Seen::default(), Vec::new());
        // The sizes of the table's own records are known to be small.
        let fits = |row: &Row<'_>| row.origin == Origin::Table || record_size::fits(row.values);
        let produce = |producer: &mut pipeline::Producer| {
            contents.rows(id, &mut |row| {
                seen.add(&row);
                let fits = fits(&row);
                if (row.note.is_some() || !fits) && waiting.len() < MOST_WAITING {
                    let needed = if fits { table.key.as_ref().map_or(0, Vec::len) } else { row.values.len() };
                    let values: Vec<_> = row.values.iter().take(needed).map(|it| it.borrowed().into_owned()).collect();
                    waiting.push((fits, row.rowid, values, row.page, row.origin, row.note.cloned()));
                }
                if fits {
                    producer.push(row.rowid, row.values);
                }
                Ok(())
            })
        };
        let piped = pipeline::run(loader, produce, |rows| progress.advance(rows))?;
        let mut finish =
            |fits, row: Row<'_>| if fits { self.note(id, table, &row) } else { self.reject(id, &row, TOO_LARGE) };
        if waiting.len() == MOST_WAITING {
            contents.each_row(id, |row| finish(fits(&row), row))?;
        } else {
            for (fits, rowid, values, page, origin, note) in waiting {
                finish(fits, Row { rowid, values: &values, page, origin, note: note.as_ref() })?;
            }
        }
        Ok(piped.map(|()| seen))
    }

    /// Writes a row's note, if it has one. Of its values only the key is needed.
    fn note(&mut self, id: ObjectId, table: &Table, row: &Row<'_>) -> Outcome<()> {
        let Some(note) = row.note else { return Ok(()) };
        self.loaded.with_notes.insert(id);
        if self.search_plans.follows(id) {
            self.loaded.noted.entry(id).or_default().extend(row.rowid);
        }
        self.added_tables.note(id, table, row, note)
    }

    /// The AUTOINCREMENT table that gave out this table's rowids. If one that a full-text table still holds were
    /// given out again, the trigger that fills that table would fail.
    fn numbered_by(&self, id: ObjectId, table: &Table) -> Option<ObjectId> {
        let schema = self.attempt.schema();
        let source = match table.role {
            Role::Shadow(owner) => schema.virtual_table(owner)?.mirror.as_ref()?.table,
            _ => id,
        };
        schema.table(source)?.autoincrement.then_some(source)
    }

    fn reject(&mut self, table: ObjectId, row: &Row<'_>, reason: &str) -> Outcome<()> {
        let (definition, settings) = (self.attempt.schema().table(table), self.attempt.contents.settings());
        self.written.rejected.push(Rejected {
            table,
            rowid: row.rowid,
            key: definition.and_then(|it| crate::plan::key_of(it, &settings, row.rowid, row.values)),
            origin: row.origin,
            note: row.note.map(|note| note.kind),
        });
        let reason = match row.note {
            Some(note) => format!("{reason}. It was also noted as {}: {}", note.kind.name(), note.detail),
            None => reason.to_owned(),
        };
        let root = self.attempt.schema().object(table).entry.root.map_or(0, |root| root.get());
        let (page, rejected) = (row.page.unwrap_or(0), Some((table, reason.as_str())));
        self.added_tables.stray(&Stray { root, page, rowid: row.rowid, values: row.values, rejected })
    }

    /// Copies `sqlite_sequence`, raised so that no rowid that came back is given out again.
    fn sequence(&mut self, id: ObjectId) -> Outcome<u64> {
        let (contents, schema, encoding) = (self.attempt.contents, self.attempt.schema(), self.trees.encoding);
        let state = contents.table_state(id);
        let is_exact = |table| state.selected && state.exact && contents.table_state(table).exact;
        let floors: BTreeMap<_, _> = self
            .highest
            .iter()
            .filter(|&(&table, _)| !is_exact(table))
            .map(|(&table, &rowid)| (schema.name(table), rowid))
            .collect();
        let mut absent: BTreeSet<_> = floors.keys().copied().collect();
        let mut loader = self.trees.loader(self.loaded.roots[&id], 2, None)?;
        let mut last = 0;
        if state.selected {
            contents.each_row(id, |row| {
                let mut values: Vec<_> = row.values.iter().map(Value::borrowed).collect();
                if let [Value::Text(name), old] = values.as_mut_slice()
                    && let Some((name, &floor)) = floors.get_key_value(&*encoding.decode(name))
                {
                    absent.remove(name);
                    *old = Value::Integer(old.whole_number().unwrap_or(0).max(floor));
                }
                if let (Some(note), Some(table)) = (row.note, schema.table(id)) {
                    self.added_tables.note(id, table, &row, note)?;
                }
                last = last.max(row.rowid.unwrap_or(0));
                loader.push(row.rowid, &values)
            })?;
            self.attempt.progress.advance(state.rows);
        }
        for name in absent {
            last = last.wrapping_add(1);
            loader.push(Some(last), &[text_value(name, encoding), Value::Integer(floors[name].max(0))])?;
        }
        loader.finish()
    }

    /// Copies each index that is in step with what was written. This needs no sort and no collation or function.
    fn indexes(&mut self) -> Outcome<()> {
        let (attempt, schema) = (self.attempt, self.attempt.schema());
        let indexes: Vec<_> = attempt.catalog.entries().filter_map(|(id, _)| Some((id, schema.index(id)?))).collect();
        attempt.progress.begin(Stage::Index, (indexes.len() + self.search_plans.len()) as u64);
        for (id, index) in indexes {
            let rows = self.written.rows.get(&index.table).copied().unwrap_or(0);
            let in_step = rows == attempt.contents.table_state(index.table).rows
                && !self.written.unproven.contains(&index.table)
                && index.parts.len() <= MAX_COLUMNS
                && !attempt.corrections.not_copied.contains(&id)
                && attempt.contents.index_state(id) == IndexState::InStep;
            if rows > 0 && !in_step {
                self.loaded.unfilled.push(id);
                continue;
            }
            if rows > 0 {
                let mut loader = self.trees.loader(self.loaded.roots[&id], index.parts.len(), Some(&index.parts))?;
                let contents = attempt.contents;
                let produce = |producer: &mut pipeline::Producer| {
                    contents.index_entries(id, &mut |entry| {
                        producer.push(None, entry);
                        Ok(())
                    })
                };
                let is_large = pipeline::is_worthwhile(contents.table_state(index.table), attempt.options.threads);
                if !is_large || pipeline::run(&mut loader, produce, |_| ())?.is_none() {
                    contents.each_entry(id, |entry| loader.push(None, entry))?;
                }
                loader.finish()?;
            }
            attempt.progress.advance(1);
        }
        Ok(())
    }
}
