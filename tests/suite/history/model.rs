//! What an undo should give, worked out from the contents that SQLite showed after each commit.

use std::collections::{BTreeMap, BTreeSet};

use sqlite_rescue_testkit::{Contents, Key, Value};

use super::recording::identity;

/// By the identities of the columns.
pub type Row = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: String,
    pub columns: Vec<String>,
    pub rows: BTreeMap<Key, Row>,
    /// Its rowid is no column, so a row can go back under another.
    has_plain_rowid: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The SQL of every object that the history made.
    pub schema: BTreeSet<String>,
    /// By their identities.
    pub tables: BTreeMap<String, Table>,
}

/// A database on its way back.
pub struct Undone {
    today: Model,
    pub model: Model,
    /// By table: the rows that go back under any new rowid.
    pub moved: BTreeMap<String, Vec<Row>>,
    pub has_conflict: bool,
    restored: BTreeSet<(String, Key)>,
}

impl Model {
    pub fn of(contents: &Contents) -> Self {
        let own = contents.schema.iter().filter(|(name, _)| name.starts_with(['t', 'i']));
        let schema: BTreeSet<_> = own.filter_map(|(_, sql)| sql.clone()).collect();
        let table = |(name, table): (&String, &sqlite_rescue_testkit::Table)| {
            let columns: Vec<_> = table.columns.iter().map(|name| identity(name)).collect();
            let row = |values: &[Value]| columns.iter().cloned().zip(values.iter().cloned()).collect();
            let rows = table.rows.iter().map(|it| (it.key.clone(), row(&it.values))).collect();
            let sql = contents.schema.iter().find(|it| it.0 == *name).unwrap().1.as_ref().unwrap();
            (identity(name), Table { name: name.clone(), columns, rows, has_plain_rowid: !sql.contains("PRIMARY") })
        };
        Self { schema, tables: contents.tables.iter().filter(|(name, _)| name.starts_with('t')).map(table).collect() }
    }

    /// The first thing in which two models differ.
    pub fn difference(&self, other: &Self) -> Option<String> {
        if self.schema != other.schema {
            return Some(format!("{:#?} against {:#?}", self.schema, other.schema));
        }
        self.tables.values().zip(other.tables.values()).find_map(|(a, b)| {
            let (key, before, after) = changes(Some(a), Some(b)).into_iter().next()?;
            Some(format!("{} {key:?}: {before:?} against {after:?}", a.name))
        })
    }
}

impl Table {
    /// A row of another time, in these columns.
    fn fit(&self, row: &Row) -> Row {
        let value = |column: &String| row.get(column).cloned().unwrap_or(Value::Text(column.clone().into()));
        self.columns.iter().map(|column| (column.clone(), value(column))).collect()
    }

    pub fn has_plain_rowid(&self) -> bool {
        self.has_plain_rowid
    }
}

/// The rows that differ, with their versions in each table.
pub fn changes<'a>(a: Option<&'a Table>, b: Option<&'a Table>) -> Vec<(&'a Key, Option<&'a Row>, Option<&'a Row>)> {
    let keys: BTreeSet<_> = a.into_iter().chain(b).flat_map(|table| table.rows.keys()).collect();
    let versions = keys.into_iter().map(|key| (key, a.and_then(|a| a.rows.get(key)), b.and_then(|b| b.rows.get(key))));
    versions.filter(|(_, a, b)| a != b).collect()
}

fn agree(a: &Row, b: &Row) -> bool {
    a.iter().all(|(column, value)| b.get(column).is_none_or(|other| other == value))
}

impl Undone {
    pub fn new(today: &Model) -> Self {
        let (today, model) = (today.clone(), today.clone());
        Self { today, model, moved: BTreeMap::new(), has_conflict: false, restored: BTreeSet::new() }
    }

    /// Reverses a commit that changed only rows.
    pub fn reverse_rows(&mut self, before: &Model, after: &Model) {
        for (id, old) in &before.tables {
            for (key, was, became) in changes(Some(old), after.tables.get(id)) {
                let Some(table) = self.model.tables.get_mut(id) else {
                    self.has_conflict |= was.is_some();
                    continue;
                };
                let restored = match (was, became, table.rows.get(key)) {
                    (None, _, None) => continue,
                    (None, Some(new), Some(now)) if table.fit(new) == *now => {
                        table.rows.remove(key);
                        continue;
                    }
                    (Some(old), Some(new), _) if table.fit(old) == table.fit(new) => continue,
                    (Some(old), Some(new), Some(now)) if agree(new, now) => {
                        table.fit(&now.clone().into_iter().chain(old.clone()).collect())
                    }
                    (Some(old), Some(_), Some(now)) if agree(old, now) => continue,
                    (Some(old), None, None) => table.fit(old),
                    (Some(old), None, Some(now)) if table.fit(old) == *now => continue,
                    (old, new, _) => {
                        let moves = old.filter(|_| new.is_none() && table.has_plain_rowid);
                        self.moved.entry(id.clone()).or_default().extend(moves.map(|row| table.fit(row)));
                        self.has_conflict = true;
                        continue;
                    }
                };
                table.rows.insert(key.clone(), restored);
                self.restored.insert((id.clone(), key.clone()));
            }
        }
    }

    /// Reverses a change to one table's definition, which no later commit has changed again. `since` are the states
    /// from the one after it.
    pub fn reverse_definition(&mut self, id: &str, before: &Model, since: &[Model]) {
        let (after, today) = (&since[0], self.today.tables.get(id));
        let table = match (before.tables.get(id), today) {
            (old, None) => old.cloned(),
            (None, Some(today)) => {
                self.has_conflict = !today.rows.is_empty();
                None
            }
            (Some(old), Some(today)) => {
                self.has_conflict = today.rows.values().any(|row| today.fit(&old.fit(row)) != *row);
                // A row that has taken a deleted one's key gets none of its values, unless it is the very same.
                let is_old = |key: &Key| {
                    since.iter().all(|state| state.tables[id].rows.contains_key(key))
                        || after.tables[id].rows.get(key) == today.rows.get(key)
                };
                let row = |(key, now): (&Key, &Row)| {
                    let was = old.rows.get(key).filter(|_| is_old(key)).cloned().unwrap_or_default();
                    (key.clone(), old.fit(&was.into_iter().chain(now.clone()).collect()))
                };
                Some(Table { rows: today.rows.iter().map(row).collect(), ..old.clone() })
            }
        };
        if !self.has_conflict {
            self.model.schema = &(&self.model.schema - &after.schema) | &(&before.schema - &after.schema);
            self.model.schema.extend(before.schema.intersection(&self.today.schema).cloned());
            self.model.tables.remove(id);
            self.model.tables.extend(table.map(|table| (id.to_owned(), table)));
        }
    }

    /// A row whose old `u` is taken stays as it is today. Of two rows that go back, the first in the table wins.
    pub fn settle_unique_keys(&mut self) {
        for (id, table) in &mut self.model.tables {
            let (today, moved) = (self.today.tables.get(id), self.moved.entry(id.clone()).or_default());
            // Keys that come after all others stand for the new rowids.
            let stand_in = |at: usize| Key::Rowid(1_000_000 + at as i64);
            let mut restored: Vec<_> = self.restored.iter().filter(|it| it.0 == *id).map(|it| it.1.clone()).collect();
            let name = format!("{}(k INT PRIMARY KEY DESC", table.name);
            if self.model.schema.iter().any(|sql| sql.replace('"', "").contains(&name)) {
                restored.reverse();
            }
            restored.extend((0..moved.len()).map(stand_in));
            restored.retain(|key| table.rows.contains_key(key) || *key >= stand_in(0) && table.has_plain_rowid);
            let count = moved.len();
            table.rows.extend(moved.drain(..).enumerate().map(|(at, row)| (stand_in(at), row)));
            while let Some((at, holder)) = loser(&table.rows, &restored) {
                let key = restored.remove(at);
                let (row, now) = (table.rows.remove(&key), today.and_then(|it| it.rows.get(&key)));
                // A row that was deleted and inserted again under another rowid is there already.
                self.has_conflict |= now.is_some() || row.as_ref() != table.rows.get(&holder);
                table.rows.extend(now.map(|now| (key, now.clone())));
            }
            moved.extend((0..count).filter_map(|at| table.rows.remove(&stand_in(at))));
        }
    }
}

/// The position in `restored` of a row that must give way, and the key of the row that it gives way to.
fn loser(rows: &BTreeMap<Key, Row>, restored: &[Key]) -> Option<(usize, Key)> {
    let is_restored: BTreeSet<_> = restored.iter().collect();
    let kept = rows.iter().filter(|(key, _)| !is_restored.contains(key));
    let mut holders: BTreeMap<_, _> = kept.map(|(key, row)| (&row["u"], key)).collect();
    let claims = || restored.iter().enumerate().map(|(at, key)| (at, key, &rows[key]["u"]));
    let claims = || claims().filter(|claim| *claim.2 != Value::Null);
    let to_kept = claims().find_map(|(at, _, value)| Some((at, (*holders.get(value)?).clone())));
    to_kept.or_else(|| claims().find_map(|(at, key, value)| Some((at, holders.insert(value, key)?.clone()))))
}
