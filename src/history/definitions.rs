//! The schema from commit to commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::rows::RowChange;
use super::states::States;
use crate::format::{Encoding, PageNo, Value};
use crate::rows::bytes_of;
use crate::schema::{Entry, Schema, Table};

/// One row of the schema, as it was at some time.
pub struct Definition {
    pub entry: Entry,
    /// What its SQL says, if it is an ordinary table. Its role and indexes are not filled in.
    pub table: Option<Table>,
    rowid: i64,
}

/// An object that was created, altered, renamed or dropped. Automatic indexes are not listed.
#[derive(Clone)]
pub struct SchemaChange {
    pub before: Option<Arc<Definition>>,
    pub after: Option<Arc<Definition>>,
}

#[derive(Default)]
pub(super) struct Definitions {
    by_rowid: BTreeMap<i64, Arc<Definition>>,
    tables_by_root: BTreeMap<PageNo, Arc<Definition>>,
    /// The rows that cannot be read, or whose table's SQL is not understood.
    unread: HashSet<i64>,
}

impl Definition {
    fn new(rowid: i64, values: &[Value<'_>], encoding: Encoding) -> Option<Self> {
        let [kind, name, table_name, root, sql] = values else { return None };
        let text = |value| bytes_of(value).map(|bytes| encoding.decode(bytes).into_owned());
        let stored = [name, table_name, sql].map(|value| bytes_of(value).unwrap_or_default().to_vec());
        let is_lossless = stored.iter().all(|bytes| encoding.encode(&encoding.decode(bytes)) == *bytes);
        let entry = Entry {
            root: root.whole_number().and_then(|root| PageNo::new(u32::try_from(root).ok()?)),
            raw: (!is_lossless).then_some(stored),
            ..Entry::new(&text(kind)?, &text(name)?, &text(table_name)?, text(sql))
        };
        let mut definition = Self { entry, table: None, rowid };
        if definition.has_rows() {
            let (schema, _) = Schema::build(vec![definition.entry.clone()], encoding);
            let id = schema.find(&definition.entry.name).filter(|&id| !schema.object(id).entry.damaged)?;
            (definition.entry, definition.table) = (schema.object(id).entry.clone(), Some(schema.table(id)?.clone()));
        }
        Some(definition)
    }

    /// Whether a table was copied to become this one. `auto_vacuum` moves roots, but leaves each in its row of the schema.
    pub fn is_copy_of(&self, earlier: &Self, has_pointer_maps: bool) -> bool {
        self.rowid != earlier.rowid || (self.entry.root != earlier.entry.root && !has_pointer_maps)
    }

    fn has_rows(&self) -> bool {
        self.entry.kind == "table" && self.entry.root.is_some()
    }

    /// What tells it from the other objects: triggers have names of their own.
    fn identity(&self) -> (String, String) {
        (self.entry.kind.clone(), self.entry.name.to_ascii_lowercase())
    }

    /// Whether this one has the row, the root and the quotes that RENAME TO would have given `earlier`.
    fn may_be_renamed_from(&self, earlier: &Self) -> bool {
        let is_quoted = |sql: &String| sql.starts_with("CREATE TABLE \"") || sql.starts_with("CREATE VIRTUAL TABLE \"");
        [self, earlier].iter().all(|it| it.entry.kind == "table")
            && (self.rowid, self.entry.root) == (earlier.rowid, earlier.entry.root)
            && self.entry.sql.as_ref().is_some_and(is_quoted)
    }

    /// Whether it is more like `earlier` than a new table would be, although the same commit may have altered it.
    fn continues(&self, earlier: &Self, is_empty: impl Fn(PageNo) -> bool) -> bool {
        let columns =
            |it: &Self| it.table.iter().flat_map(|it| &it.columns).map(|it| it.name.clone()).collect::<Vec<_>>();
        let is_altered = earlier.table.as_ref().zip(self.table.as_ref()).is_some_and(|(old, new)| is_alike(old, new));
        columns(self) == columns(earlier) || (is_altered && !self.entry.root.is_some_and(is_empty))
    }
}

/// Whether `new` has the kind of key that `old` has, and most of its columns with their types.
fn is_alike(old: &Table, new: &Table) -> bool {
    let key = |it: &Table| (it.key.is_some(), it.rowid_alias.is_some(), it.autoincrement);
    let columns: HashSet<_> = new.columns.iter().map(|it| (&it.name, &it.declared_type)).collect();
    let kept = old.columns.iter().filter(|it| columns.contains(&(&it.name, &it.declared_type))).count();
    key(old) == key(new) && 2 * kept > old.columns.len()
}

impl SchemaChange {
    /// The object after the commit, or before it if it was dropped.
    pub fn object(&self) -> Option<&Definition> {
        self.after.as_deref().or(self.before.as_deref())
    }

    /// False if the object has only moved to another root page or row.
    pub(super) fn changes_sql(&self) -> bool {
        let [before, after] = [&self.before, &self.after].map(|it| it.as_ref().and_then(|it| it.entry.sql.as_ref()));
        before != after
    }
}

impl Definitions {
    pub fn has_gaps(&self) -> bool {
        !self.unread.is_empty()
    }

    pub fn table_at(&self, root: PageNo) -> Option<&Arc<Definition>> {
        self.tables_by_root.get(&root)
    }

    /// Takes in the changed rows of `sqlite_schema`, and says which object each became.
    pub fn update(&mut self, states: &States, commit: u32, rows: &[RowChange]) -> Vec<SchemaChange> {
        let mut old: BTreeMap<_, _> = rows.iter().filter_map(|row| self.remove(row.rowid?)).collect();
        let last_kept = self.by_rowid.keys().next_back().copied();
        let new: Vec<_> = rows.iter().filter_map(|row| self.add(states, row)).collect();

        let old_names: HashSet<_> = old.values().map(|it| it.identity()).collect();
        let written = states.commits.pages(commit);
        // A new table can get the row and the root of a dropped one too. It writes that root, though, and its row comes
        // after all that stay.
        let is_renamed = |before: &Definition, after: &Definition| {
            let is_in_place = after.entry.root.is_some_and(|root| written.binary_search(&root).is_err());
            let is_no_new_table = || {
                last_kept > Some(after.rowid) || after.continues(before, |root| states.cell_count(root, commit) == 0)
            };
            after.may_be_renamed_from(before)
                && (is_in_place || (!old_names.contains(&after.identity()) && is_no_new_table()))
        };
        let pair_by_row = |after: Arc<Definition>| {
            let is_renamed = old.get(&after.rowid).is_some_and(|before| is_renamed(before, &after));
            SchemaChange { before: is_renamed.then(|| old.remove(&after.rowid)).flatten(), after: Some(after) }
        };
        let changes = new.into_iter().map(pair_by_row).collect();
        pair_by_name(old, changes)
    }

    fn remove(&mut self, rowid: i64) -> Option<(i64, Arc<Definition>)> {
        self.unread.remove(&rowid);
        let definition = self.by_rowid.remove(&rowid)?;
        definition.entry.root.and_then(|root| self.tables_by_root.remove(&root));
        Some((rowid, definition))
    }

    /// The definition that the row has after its change, if it is still there and can be read.
    fn add(&mut self, states: &States, row: &RowChange) -> Option<Arc<Definition>> {
        let (rowid, stored) = row.rowid.zip(row.after)?;
        let read = states.values(stored).and_then(|it| Definition::new(rowid, &it, states.settings.geometry.encoding));
        let Some(definition) = read.map(Arc::new) else {
            self.unread.insert(rowid);
            return None;
        };
        let root = definition.entry.root.filter(|_| definition.has_rows());
        self.tables_by_root.extend(root.map(|root| (root, definition.clone())));
        self.by_rowid.insert(rowid, definition.clone());
        Some(definition)
    }
}

/// Gives each change that has no earlier definition the old one of its name. Those that are left over were dropped.
fn pair_by_name(mut old: BTreeMap<i64, Arc<Definition>>, mut changes: Vec<SchemaChange>) -> Vec<SchemaChange> {
    let mut rowids: HashMap<_, _> = old.iter().map(|(&rowid, it)| (it.identity(), rowid)).collect();
    for change in changes.iter_mut().filter(|change| change.before.is_none()) {
        change.before = change.after.as_ref().and_then(|after| old.remove(&rowids.remove(&after.identity())?));
    }
    let dropped = old.into_values().map(|before| SchemaChange { before: Some(before), after: None });
    dropped.chain(changes).collect()
}
