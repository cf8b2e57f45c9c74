//! A table as its user sees it, whether its rows lie in a b-tree of its own or in a virtual table's.

use crate::format::quote_identifier;
use crate::schema::{
    Affinity, Collation, Column, Content, Generated, Module, ObjectId, Role, Schema, Table, VirtualTable, parse_table,
};

/// Where a table's rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In this table: its own, or the one in which a virtual table keeps them.
    Tree(ObjectId),
    /// In the nodes of an R-tree.
    Boxes,
}

pub struct Layout {
    pub id: ObjectId,
    pub name: String,
    pub storage: Storage,
    /// With the column names that its user knows. A rowid that has no column of its own is one more column.
    pub table: Table,
    /// The column that holds the rowid.
    pub rowid: Option<usize>,
    pub is_virtual: bool,
}

impl Layout {
    /// `None` for an object that has no rows of its own which can be read one by one.
    pub fn of(schema: &Schema, id: ObjectId) -> Option<Self> {
        let (storage, mut table) = match schema.virtual_table(id) {
            Some(search) => of_virtual_table(schema, search)?,
            None => (Storage::Tree(id), schema.table(id).filter(|table| table.role == Role::User)?.clone()),
        };
        let mut rowid = table.rowid_alias;
        if rowid.is_none() && table.key.is_none() {
            rowid = Some(table.columns.len());
            table.columns.push(rowid_column());
        }
        let (name, is_virtual) = (schema.name(id).to_owned(), schema.virtual_table(id).is_some());
        Some(Self { id, name, storage, table, rowid, is_virtual })
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        let is_rowid = ["rowid", "_rowid_", "oid", "docid"].iter().any(|it| it.eq_ignore_ascii_case(name));
        let named = self.table.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
        named.or(self.rowid.filter(|_| is_rowid))
    }

    /// The column is a rowid that the table does not declare, so VACUUM may change it.
    pub fn is_hidden(&self, column: usize) -> bool {
        self.rowid == Some(column) && self.table.rowid_alias.is_none()
    }

    /// What a foreign key refers to if it names no columns.
    pub fn default_key(&self) -> Vec<usize> {
        if self.table.primary_key.is_empty() { Vec::from_iter(self.rowid) } else { self.table.primary_key.clone() }
    }

    /// The table whose report says how many of these rows survive.
    pub fn tree(&self, schema: &Schema) -> ObjectId {
        match self.storage {
            Storage::Tree(id) => id,
            Storage::Boxes => schema.virtual_table(self.id).and_then(|it| shadow(it, "node")).unwrap_or(self.id),
        }
    }
}

pub fn shadow(search: &VirtualTable, suffix: &str) -> Option<ObjectId> {
    search.shadows.iter().find(|(found, _)| found == suffix).map(|&(_, id)| id)
}

fn of_virtual_table(schema: &Schema, search: &VirtualTable) -> Option<(Storage, Table)> {
    let (suffix, first_own) = match search.module {
        Module::Fts3 | Module::Fts4 | Module::Fts5 if search.content == Content::Own => ("content", 1),
        Module::Geopoly => ("rowid", 2),
        Module::RTree | Module::RTreeI32 => {
            let (key, rest) = search.columns.split_first()?;
            let rest: String = rest.iter().map(|name| format!(", {}", quote_identifier(name))).collect();
            let sql = format!("CREATE TABLE boxes({} INTEGER PRIMARY KEY{rest})", quote_identifier(key));
            return Some((Storage::Boxes, parse_table(&sql, schema.encoding())?));
        }
        _ => return None,
    };
    let id = shadow(search, suffix)?;
    let mut table = schema.table(id).filter(|table| table.rowid_alias == Some(0))?.clone();
    let (leading, own) = table.columns.split_at_mut_checked(first_own)?;
    "rowid".clone_into(&mut leading[0].name);
    // The number of a shape's node is the module's to compute.
    leading[1..].iter_mut().for_each(|column| column.generated = Generated::Stored);
    own.iter_mut().zip(&search.columns).for_each(|(column, name)| column.name.clone_from(name));
    Some((Storage::Tree(id), table))
}

fn rowid_column() -> Column {
    Column {
        name: "rowid".to_owned(),
        declared_type: String::new(),
        affinity: Affinity::Integer,
        collation: Collation::Binary,
        not_null: false,
        generated: Generated::No,
        expression: None,
        default: None,
        default_varies: false,
        choices: Vec::new(),
    }
}
