//! Schema rows and their SQL, read without SQLite.

mod build;
mod condition;
mod constant;
mod edit;
mod feed;
mod index;
mod mirror;
mod model;
mod module;
mod names;
mod old_keywords;
mod repair;
mod row;
mod script;
mod sql;
mod table;
#[cfg(test)]
mod tests;
mod text_order;

pub use condition::{columns_read_by, conjuncts, constants, mentions};
pub use mirror::copied_columns;
pub use model::*;
pub use row::mend_rowid_key;
pub use script::{Script, read_script};
pub use sql::lexer::{Token, tokens};
pub use table::parse_table;
pub use text_order::{TextOrder, step};

use foldhash::{HashMap, HashSet};

use crate::format::Encoding;

/// Something wrong with a schema row, and what was done about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    pub name: String,
    pub kind: FlawKind,
    pub detail: String,
}

impl Flaw {
    fn new(name: &str, kind: FlawKind, detail: &str) -> Self {
        Self { name: name.to_owned(), kind, detail: detail.to_owned() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlawKind {
    /// A second row with the same name was dropped.
    Duplicate,
    /// An index or trigger whose table is gone was dropped.
    Dangling,
    /// Something that the other rows imply was put back exactly: an automatic index, a shadow table, a name.
    Restored,
    /// Damaged SQL was mended, and may not be what was written.
    Repaired,
    /// The row was beyond repair and was dropped.
    Unreadable,
}

/// A consistent set of objects, in the source's order.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    objects: Vec<Object>,
    /// Everything but triggers, by lower-case name.
    names: HashMap<String, ObjectId>,
    /// For repaired tables, the column position at which damage may hide columns, if not at the end.
    gaps: HashMap<ObjectId, usize>,
    /// Objects whose schema row was missing, and was written again.
    restored: HashSet<ObjectId>,
    /// Objects in whose SQL a name that has become a keyword was put in quotes.
    quoted: Vec<ObjectId>,
    /// Repaired tables whose first column may have been the rowid.
    guessed_keys: HashSet<ObjectId>,
    overrides_nocase: bool,
    encoding: Encoding,
}

impl Schema {
    /// Makes a consistent schema of rows as found. Of two rows with one name, the earlier undamaged one wins.
    pub fn build(entries: Vec<Entry>, encoding: Encoding) -> (Self, Vec<Flaw>) {
        build::build(entries, encoding)
    }

    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub fn objects(&self) -> impl Iterator<Item = (ObjectId, &Object)> {
        (0..).map(ObjectId).zip(&self.objects)
    }

    pub fn object(&self, id: ObjectId) -> &Object {
        &self.objects[id.0 as usize]
    }

    pub fn name(&self, id: ObjectId) -> &str {
        &self.object(id).entry.name
    }

    /// Names compare without regard to ASCII case, as in SQLite. Triggers have names of their own and are not found.
    pub fn find(&self, name: &str) -> Option<ObjectId> {
        self.names.get(&name.to_ascii_lowercase()).copied()
    }

    pub fn table(&self, id: ObjectId) -> Option<&Table> {
        match &self.object(id).definition {
            Definition::Table(table) => Some(table),
            _ => None,
        }
    }

    pub fn index(&self, id: ObjectId) -> Option<&Index> {
        match &self.object(id).definition {
            Definition::Index(index) => Some(index),
            _ => None,
        }
    }

    /// The table that a foreign key refers to, and the positions of its columns there.
    pub fn parent_of(&self, key: &ForeignKey) -> Option<(ObjectId, Vec<usize>)> {
        let id = self.find(&key.parent)?;
        let parent = self.table(id)?;
        let position = |name: &String| parent.columns.iter().position(|it| it.name.eq_ignore_ascii_case(name));
        let named: Vec<_> = key.parent_columns.iter().map(position).collect::<Option<_>>()?;
        Some((id, if named.is_empty() { parent.primary_key.clone() } else { named }))
    }

    pub fn virtual_table(&self, id: ObjectId) -> Option<&VirtualTable> {
        match &self.object(id).definition {
            Definition::VirtualTable(table) => Some(table),
            _ => None,
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = (ObjectId, &Table)> {
        self.objects().filter_map(|(id, _)| Some((id, self.table(id)?)))
    }

    /// The object's schema row was missing, and was written again as SQLite writes it.
    pub fn was_restored(&self, id: ObjectId) -> bool {
        self.restored.contains(&id)
    }

    /// The objects in whose SQL a name that has become a keyword was put in quotes.
    pub fn with_quoted_keywords(&self) -> &[ObjectId] {
        &self.quoted
    }

    /// See [`Self::override_nocase`].
    pub fn overrides_nocase(&self) -> bool {
        self.overrides_nocase
    }

    fn next_id(&self) -> ObjectId {
        ObjectId(self.objects.len() as u32)
    }

    fn definition_mut(&mut self, id: ObjectId) -> &mut Definition {
        &mut self.objects[id.0 as usize].definition
    }

    fn push(&mut self, object: Object) -> ObjectId {
        let id = self.next_id();
        if !matches!(object.definition, Definition::Trigger) {
            self.names.entry(object.entry.name.to_ascii_lowercase()).or_insert(id);
        }
        if let Definition::Index(index) = &object.definition
            && let Definition::Table(table) = self.definition_mut(index.table)
        {
            table.indexes.push(id);
        }
        self.objects.push(object);
        id
    }
}
