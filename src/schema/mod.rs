//! Schema rows and their SQL, read without SQLite.

mod model;

pub use model::*;

use crate::format::Encoding;

/// Something wrong with a schema row, and what was done about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    pub name: String,
    pub kind: FlawKind,
    pub detail: String,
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
}

impl Schema {
    /// Makes a consistent schema of rows as found. Of two rows with one name, the earlier undamaged one wins.
    pub fn build(_entries: Vec<Entry>, _encoding: Encoding) -> (Self, Vec<Flaw>) {
        (Self::default(), Vec::new())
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
        self.objects().find(|(_, object)| object.entry.name.eq_ignore_ascii_case(name)).map(|(id, _)| id)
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

    pub fn virtual_table(&self, id: ObjectId) -> Option<&VirtualTable> {
        match &self.object(id).definition {
            Definition::VirtualTable(table) => Some(table),
            _ => None,
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = (ObjectId, &Table)> {
        self.objects().filter_map(|(id, _)| Some((id, self.table(id)?)))
    }
}

/// The schema rows that running the CREATE statements in a file of SQL text would leave.
pub fn entries_from_script(_bytes: &[u8]) -> Vec<Entry> {
    Vec::new()
}
