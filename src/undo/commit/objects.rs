//! The output's schema, while commits are being reversed.

use foldhash::HashSet;

use crate::history::{Definition, SchemaChange};
use crate::schema::{self, Entry, Schema};

pub struct Objects {
    pub entries: Vec<Entry>,
    pub is_changed: bool,
    /// The objects that the commits which stay have created or altered, so far as those have been passed.
    later: HashSet<(bool, String)>,
    /// The tables, views and columns that those commits have dropped or renamed.
    gone: Vec<Name>,
}

/// A table or view, or one of its columns.
struct Name {
    table: String,
    column: Option<String>,
}

/// Triggers have names of their own.
fn identity(entry: &Entry) -> (bool, String) {
    (entry.kind == "trigger", entry.name.to_ascii_lowercase())
}

pub fn describe(entry: &Entry) -> String {
    format!("{} {}", entry.kind, entry.name)
}

fn mentions(entry: &Entry, name: &str) -> bool {
    schema::mentions(entry.sql.as_deref().unwrap_or_default(), name)
}

impl Name {
    /// The names that `from` has and `to` lacks.
    fn lost(from: Option<&Definition>, to: Option<&Definition>) -> Vec<Self> {
        let Some(from) = from.filter(|it| matches!(it.entry.kind.as_str(), "table" | "view")) else {
            return Vec::new();
        };
        let table = &from.entry.name;
        let Some(to) = to.filter(|to| to.entry.name.eq_ignore_ascii_case(table)) else {
            return vec![Self { table: table.clone(), column: None }];
        };
        let columns = |it: &Definition| it.table.iter().flat_map(|it| &it.columns).map(|it| it.name.clone()).collect();
        let (old, new): (Vec<String>, Vec<String>) = (columns(from), columns(to));
        let lost = old.into_iter().filter(|old| !new.iter().any(|new| new.eq_ignore_ascii_case(old)));
        lost.map(|column| Self { table: table.clone(), column: Some(column) }).collect()
    }

    /// A word in SQL may mean something else, so this errs on the side of a conflict.
    fn is_used_by(&self, entry: &Entry) -> bool {
        mentions(entry, &self.table) && self.column.as_ref().is_none_or(|column| mentions(entry, column))
    }
}

impl Objects {
    pub fn new(schema: &Schema) -> Self {
        let entries = schema.objects().map(|(_, object)| object.entry.clone()).collect();
        Self { entries, is_changed: false, later: HashSet::default(), gone: Vec::new() }
    }

    fn position(&self, like: &Entry) -> Option<usize> {
        let is_trigger = like.kind == "trigger";
        self.entries
            .iter()
            .position(|it| it.name.eq_ignore_ascii_case(&like.name) && (it.kind == "trigger") == is_trigger)
    }

    /// The object that has the name of `like`.
    pub fn namesake(&self, like: &Entry) -> Option<&Entry> {
        self.entries.get(self.position(like)?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|it| it.kind != "trigger" && it.name.eq_ignore_ascii_case(name))
    }

    pub fn uses_autoincrement(&self) -> bool {
        self.entries.iter().any(|entry| entry.kind == "table" && mentions(entry, "AUTOINCREMENT"))
    }

    /// Takes note of a change that stays.
    pub fn pass(&mut self, change: &SchemaChange) {
        self.later.extend(change.after.as_ref().map(|after| identity(&after.entry)));
        self.gone.extend(Name::lost(change.before.as_deref(), change.after.as_deref()));
    }

    /// Why an object that a commit created or altered cannot be made what it was. `all` are that commit's changes.
    pub fn obstacle(&self, change: &SchemaChange, all: &[SchemaChange]) -> Option<String> {
        let after = &change.after.as_ref()?.entry;
        let is_as_left =
            self.namesake(after).map(|today| today.sql == after.sql && !self.later.contains(&identity(after)));
        if is_as_left == Some(false) || (is_as_left.is_none() && change.before.is_some()) {
            return Some(format!("{} has changed again since", describe(after)));
        }
        let is_freed =
            |entry: &&Entry| all.iter().flat_map(|it| &it.after).any(|it| identity(&it.entry) == identity(entry));
        if let Some(holder) = change.before.as_ref().and_then(|it| self.namesake(&it.entry)).filter(|it| !is_freed(it))
        {
            return Some(format!("{} has taken the old name of {}", describe(holder), describe(after)));
        }
        let lost = Name::lost(change.after.as_deref(), change.before.as_deref());
        let mut later = self.entries.iter().filter(|entry| !lost.is_empty() && self.later.contains(&identity(entry)));
        let user = later.find(|entry| lost.iter().any(|name| name.is_used_by(entry)));
        user.map(|user| format!("the later {} builds on {}", describe(user), describe(after)))
    }

    /// Why a dropped index, view or trigger would not work any more.
    pub fn lacks_for(&self, entry: &Entry) -> Option<String> {
        if !self.has(&entry.table_name) && entry.table_name != entry.name {
            return Some(format!("table {} is gone", entry.table_name));
        }
        let is_gone = |name: &&Name| name.column.is_some() || !self.has(&name.table);
        let lost = self.gone.iter().filter(is_gone).find(|name| name.table != entry.name && name.is_used_by(entry))?;
        Some(format!("{} was dropped or renamed since", lost.column.as_ref().unwrap_or(&lost.table)))
    }

    /// Puts each object that a commit created or altered back as it was. It is done at once, as names may change hands.
    pub fn revert(&mut self, changes: &[&SchemaChange]) {
        let place =
            |change: &&SchemaChange| Some((self.position(&change.after.as_ref()?.entry)?, change.before.clone()));
        let mut places: Vec<_> = changes.iter().filter_map(place).collect();
        places.sort_by_key(|&(at, _)| std::cmp::Reverse(at));
        let mut tables = Vec::new();
        for (at, before) in places {
            let old = match before {
                Some(before) => std::mem::replace(&mut self.entries[at], Entry { root: None, ..before.entry.clone() }),
                None => self.entries.remove(at),
            };
            tables.extend((old.kind == "table").then_some(old.name));
            self.is_changed = true;
        }
        // The automatic indexes are made anew from the tables' SQL.
        self.entries.retain(|entry| entry.sql.is_some() || !tables.contains(&entry.table_name));
    }

    pub fn add(&mut self, entry: &Entry) {
        self.entries.push(Entry { root: None, ..entry.clone() });
        self.is_changed = true;
    }
}
