//! The output's schema rows. They are inserted as data, so no SQL from the source is ever run as a statement.

use std::collections::{BTreeMap, HashSet};

use crate::finding::{Code, Finding, Findings};
use crate::format::{Encoding, Value, quote_identifier};
use crate::salvage::sqlite::{Db, MAX_COLUMNS, Outcome, Target, list, text_value};
use crate::schema::{Collation, Definition, Entry, ObjectId, Schema, Table, tokens};

/// The schema rows that SQLite accepts. One that it refuses would make the whole database unreadable.
pub struct Catalog {
    /// In the source's order. An object that is missing here is left out.
    entries: BTreeMap<ObjectId, Entry>,
    /// Tables under a plain definition of ours, because SQLite refuses their own.
    replaced: HashSet<ObjectId>,
    pub findings: Findings,
    pub warnings: Vec<String>,
}

impl Catalog {
    /// Tries each row in a scratch database.
    pub fn try_rows(schema: &Schema, encoding: Encoding, target: Target<'_>) -> Outcome<Self> {
        let scratch = Db::scratch(target)?;
        // Root pages are checked against the size of the file, so give it three.
        scratch.run(&format!("PRAGMA encoding = '{}'; CREATE TABLE a(x); CREATE TABLE b(x)", encoding.name()))?;
        let refusal = |entries: &[&Entry]| {
            scratch.edit_schema(|| {
                scratch.run("DELETE FROM sqlite_schema")?;
                install(
                    &scratch,
                    encoding,
                    (2..).zip(entries).map(|(root, &entry)| (entry, if has_tree(entry) { root } else { 0 })),
                )
            })?;
            match scratch.run("SELECT 1 FROM sqlite_schema LIMIT 0") {
                Ok(()) => Ok(None),
                Err(failure) => failure.survive().map(|failure| Some(failure.message)),
            }
        };

        let quoted = |&id: &ObjectId| {
            let name = schema.name(id);
            format!("The SQL of {name} uses a name that SQLite has since reserved. The output has that name in quotes.")
        };
        let warnings = schema.with_quoted_keywords().iter().map(quoted).collect();
        let mut catalog =
            Self { entries: BTreeMap::new(), replaced: HashSet::new(), findings: Findings::default(), warnings };
        let is_dependent = |id| matches!(schema.object(id).definition, Definition::Index(_) | Definition::Trigger);
        let (dependents, owners): (Vec<_>, Vec<_>) = schema.objects().partition(|&(id, _)| is_dependent(id));
        for (id, object) in owners {
            let Some(reason) = refusal(&[&object.entry])? else {
                catalog.entries.insert(id, object.entry.clone());
                continue;
            };
            match schema.table(id).and_then(|table| plain_entry(&object.entry, table)) {
                Some(plain) if refusal(&[&plain])?.is_none() => {
                    catalog.entries.insert(id, plain);
                    catalog.replaced.insert(id);
                    catalog.refuse(&object.entry, &reason, "it has its rows, but no types or constraints");
                }
                _ => catalog.refuse(&object.entry, &reason, "it was left out"),
            }
        }
        for (id, object) in dependents {
            let owner = schema.index(id).map(|index| index.table).or_else(|| schema.find(&object.entry.table_name));
            let is_automatic = object.entry.sql.is_none();
            if is_automatic && owner.is_none_or(|owner| !catalog.is_intact(owner)) {
                continue;
            }
            let reason = match owner.and_then(|owner| catalog.entries.get(&owner)) {
                Some(owner) => refusal(&[owner, &object.entry])?,
                None => Some("its table is missing".to_owned()),
            };
            match reason {
                Some(reason) => catalog.refuse(&object.entry, &reason, "it was left out"),
                None => drop(catalog.entries.insert(id, object.entry.clone())),
            }
        }
        Ok(catalog)
    }

    fn refuse(&mut self, entry: &Entry, reason: &str, result: &str) {
        let message =
            format!("SQLite refuses the definition of {} {} ({reason}), so {result}.", entry.kind, entry.name);
        self.findings.push(Finding::new(Code::SchemaRowDropped, message).owner(&entry.name).loss_if(true));
    }

    pub fn has(&self, id: ObjectId) -> bool {
        self.entries.contains_key(&id)
    }

    /// The object is written with its own definition.
    pub fn is_intact(&self, id: ObjectId) -> bool {
        self.has(id) && !self.replaced.contains(&id)
    }

    pub fn entries(&self) -> impl Iterator<Item = (ObjectId, &Entry)> {
        self.entries.iter().map(|(&id, entry)| (id, entry))
    }
}

fn has_tree(entry: &Entry) -> bool {
    let is_virtual = entry.sql.as_deref().and_then(|sql| tokens(sql).nth(1)).is_some_and(|token| token.is("VIRTUAL"));
    matches!(entry.kind.as_str(), "table" | "index") && !is_virtual
}

/// Inserts schema rows, each with its root page. The schema must be writable.
pub fn install<'a>(db: &Db, encoding: Encoding, rows: impl Iterator<Item = (&'a Entry, u32)>) -> Outcome<()> {
    let mut insert = db.prepare("INSERT INTO sqlite_schema VALUES (?, ?, ?, ?, ?)", encoding)?;
    for (entry, root) in rows {
        let text = |at: usize, decoded: &str| match &entry.raw {
            Some(raw) => Value::Text(raw[at].as_slice().into()),
            None => text_value(decoded, encoding),
        };
        let sql = entry.sql.as_deref().map_or(Value::Null, |sql| text(2, sql));
        let kind = text_value(&entry.kind, encoding);
        insert.execute(&[kind, text(0, &entry.name), text(1, &entry.table_name), Value::Integer(root.into()), sql])?;
    }
    Ok(())
}

/// The schema row of a table that we define.
pub fn table_entry(name: &str, shape: &str) -> Entry {
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.contains('_')
        && !name.starts_with("current_")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let written = if plain { name.to_owned() } else { quote_identifier(name) };
    Entry::new("table", name, name, Some(format!("CREATE TABLE {written}{shape}")))
}

/// A definition with the table's stored fields and key, and nothing else.
fn plain_entry(entry: &Entry, table: &Table) -> Option<Entry> {
    if table.fields.len() > MAX_COLUMNS {
        return None;
    }
    let mut taken = HashSet::new();
    let mut free_name = |column: usize| {
        let mut name = table.columns[column].name.replace('\0', "");
        while !taken.insert(name.to_ascii_lowercase()) {
            name.push('_');
        }
        quote_identifier(&name)
    };
    let names: Vec<_> = table.fields.iter().map(|&column| free_name(column)).collect();
    let collate = |collation: &Collation| match collation {
        Collation::Binary => String::new(),
        Collation::Custom(name) => format!(" COLLATE {}", quote_identifier(name)),
        known => format!(" COLLATE {}", known.name()),
    };
    let columns = list(names.iter().zip(&table.fields), |(name, &column)| {
        let alias = if table.rowid_alias == Some(column) { " INTEGER PRIMARY KEY" } else { "" };
        format!("{name}{alias}{}", collate(&table.columns[column].collation))
    });
    let shape = match &table.key {
        None => format!("({columns})"),
        Some(key) => {
            let key = list(names.iter().zip(key), |(name, part)| {
                let collation = if part.collation == Collation::Binary {
                    " COLLATE BINARY".into()
                } else {
                    collate(&part.collation)
                };
                format!("{name}{collation}{}", if part.descending { " DESC" } else { "" })
            });
            format!("({columns}, PRIMARY KEY({key})) WITHOUT ROWID")
        }
    };
    Some(table_entry(&entry.name, &shape))
}
