//! Changes that the records call for: more columns in a repaired table, and tables that no SQL describes.

use foldhash::HashSet;

use super::Schema;
use super::model::{
    Affinity, Collation, Column, Definition, Entry, Generated, KeySource, Object, ObjectId, Piece, Role, Table,
};
use super::names::{placeholder_name, with_suffix};
use super::sql::cursor::Cursor;
use super::sql::expression::type_name;
use super::sql::lexer::tokens;
use super::sql::statement::Create;
use super::sql::table::TableSyntax;
use super::table::parse_table;
use crate::format::{PageNo, Value, limits, quote_identifier};

impl Schema {
    pub fn set_root(&mut self, id: ObjectId, root: Option<PageNo>) {
        self.objects[id.0 as usize].entry.root = root;
    }

    /// Adds untyped columns to a table whose damaged SQL hid some, until its records may have `fields` fields.
    /// They go at the end, unless the SQL has its end and a hole further up: then later columns move.
    pub fn widen(&mut self, table: ObjectId, fields: usize) {
        let Some(old) = self.table(table) else { return };
        let room = (limits::FIELDS - 1).saturating_sub(old.columns.len());
        let count = fields.saturating_sub(old.fields.len()).min(room);
        if count == 0 {
            return;
        }
        let at = self.gaps.get(&table).copied().unwrap_or(old.columns.len());
        let Some(sql) = self.object(table).entry.sql.as_deref().and_then(|sql| with_columns(sql, old, at, count))
        else {
            return;
        };
        let Some(mut new) = parse_table(&sql, self.encoding) else { return };
        // Rows from before such a column was added have its default, which nothing states.
        new.columns.iter_mut().skip(at).take(count).for_each(|column| column.default = None);
        let moved = at < old.columns.len();
        let definition = Definition::Table(Table { indexes: old.indexes.clone(), role: old.role, ..new });
        let object = &mut self.objects[table.0 as usize];
        object.definition = definition;
        object.entry.sql = Some(sql);
        object.entry.raw = None;
        object.entry.damaged = true;
        if moved {
            self.gaps.insert(table, at + count);
            self.shift_columns(table, at, count);
        }
    }

    /// A damaged definition may have lost any DEFAULT, so a column without one has no known value in older rows.
    pub fn doubt_damaged_defaults(&mut self) {
        for object in self.objects.iter_mut().filter(|it| it.entry.damaged && !it.entry.borrowed) {
            if let Definition::Table(table) = &mut object.definition {
                table.columns.iter_mut().for_each(|column| _ = column.default.take_if(|value| value.is_null()));
            }
        }
    }

    /// For a damaged table whose first field is always NULL. If it has no key, that column may have been the rowid, and
    /// is made so again if its name suits one.
    pub fn restore_rowid_key(&mut self, table: ObjectId) -> Option<()> {
        let old = self.table(table).filter(|it| it.primary_key.is_empty())?;
        let is_first_damaged = self.gaps.get(&table).copied().unwrap_or(old.columns.len()) == 1;
        let sql = with_rowid_key(self.object(table).entry.sql.as_deref()?, is_first_damaged)?;
        self.guessed_keys.insert(table);
        let old = self.table(table)?;
        // Other columns can be NULL throughout as well.
        ["id", "_id", "z_pk"].contains(&&*old.columns.first()?.name.to_ascii_lowercase()).then_some(())?;
        let new = Table { indexes: old.indexes.clone(), role: old.role, ..parse_table(&sql, self.encoding)? };
        let object = &mut self.objects[table.0 as usize];
        (object.definition, object.entry.sql, object.entry.raw) = (Definition::Table(new), Some(sql), None);
        Some(())
    }

    /// Whether it is a guess that this table's first column is its rowid, or that it is not.
    pub fn has_guessed_key(&self, table: ObjectId) -> bool {
        self.guessed_keys.contains(&table)
    }

    /// Keeps indexes and mirrors pointing at the columns that moved.
    fn shift_columns(&mut self, table: ObjectId, from: usize, by: usize) {
        let shift = |column: &mut usize| *column += if *column >= from { by } else { 0 };
        for object in &mut self.objects {
            match &mut object.definition {
                Definition::Index(index) if index.table == table => {
                    for part in &mut index.parts {
                        if let KeySource::Column(column) = &mut part.source {
                            shift(column);
                        }
                    }
                }
                Definition::VirtualTable(target) => {
                    let mirror = target.mirror.iter_mut().filter(|mirror| mirror.table == table);
                    for piece in mirror.flat_map(|mirror| &mut mirror.columns).flatten().flatten() {
                        if let Piece::Column { column, .. } = piece {
                            shift(column);
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// Adds a rowid table of columns with these names and declared types. A name that is taken gets a suffix.
    pub fn add_table(&mut self, name: &str, columns: &[(String, &str)], root: Option<PageNo>) -> ObjectId {
        let name = self.unused_name(&name.replace('\0', ""));
        let lone_column = [("c0".to_owned(), "")];
        let mut taken = HashSet::default();
        let columns = if columns.is_empty() { &lone_column } else { columns }.iter().map(|(name, declared)| {
            let name = with_suffix(&name.replace('\0', ""), |name| taken.insert(name.to_ascii_lowercase()));
            (name, if is_definition_tail(declared) { *declared } else { "" })
        });
        let columns: Vec<_> = columns.collect();
        let text: Vec<_> = columns
            .iter()
            .map(|(name, declared)| format!("{} {declared}", quote_identifier(name)).trim_end().to_owned())
            .collect();
        let sql = format!("CREATE TABLE {}({})", quote_identifier(&name), text.join(", "));
        let table = parse_table(&sql, self.encoding).unwrap_or_else(|| plain_table(columns));
        let entry = Entry { root, ..Entry::new("table", &name, &name, Some(sql)) };
        self.push(Object { entry, definition: Definition::Table(table) })
    }

    /// Makes NOCASE a collation of the application's, for a file whose keys show that it has replaced SQLite's.
    pub fn override_nocase(&mut self) {
        self.overrides_nocase = true;
        let replace = |collation: &mut Collation| {
            if *collation == Collation::NoCase {
                *collation = Collation::Custom(collation.name().to_owned());
            }
        };
        for object in &mut self.objects {
            match &mut object.definition {
                Definition::Table(table) => {
                    table.columns.iter_mut().for_each(|column| replace(&mut column.collation));
                    table.key.iter_mut().flatten().for_each(|part| replace(&mut part.collation));
                }
                Definition::Index(index) => index.parts.iter_mut().for_each(|part| replace(&mut part.collation)),
                _ => {}
            }
        }
    }

    /// `wanted`, or else the first of `wanted_2`, `wanted_3`, … that no table, index or view has.
    pub fn unused_name(&self, wanted: &str) -> String {
        with_suffix(wanted, |name| self.find(name).is_none())
    }
}

/// Whether text is a type, alone or as a primary key.
fn is_definition_tail(text: &str) -> bool {
    let tokens: Vec<_> = tokens(text).collect();
    let mut cursor = Cursor::new(&tokens);
    let is_type = type_name(&mut cursor).is_some();
    cursor.eat("PRIMARY KEY");
    is_type && cursor.is_done() && tokens.last().map_or(0, |last| last.end()) == text.len()
}

/// A table that SQLite could not hold, such as one of too many columns. Its records can still be read.
fn plain_table(columns: Vec<(String, &str)>) -> Table {
    let column = |(name, declared): (String, &str)| Column {
        name,
        declared_type: declared.to_owned(),
        affinity: Affinity::of_type(declared),
        collation: Collation::Binary,
        not_null: false,
        generated: Generated::No,
        expression: None,
        default: Some(Value::Null),
        default_varies: false,
        choices: Vec::new(),
    };
    Table { fields: (0..columns.len()).collect(), columns: columns.into_iter().map(column).collect(), ..Table::empty() }
}

impl Table {
    pub(super) fn empty() -> Self {
        Self {
            columns: Vec::new(),
            fields: Vec::new(),
            rowid_alias: None,
            key: None,
            primary_key: Vec::new(),
            min_fields: 1,
            strict: false,
            autoincrement: false,
            checks: Vec::new(),
            foreign_keys: Vec::new(),
            indexes: Vec::new(),
            role: Role::User,
        }
    }
}

/// A table's SQL with its first column as the rowid, unless that column has a sound type of another kind.
fn with_rowid_key(sql: &str, is_damaged: bool) -> Option<String> {
    let tokens: Vec<_> = tokens(sql).collect();
    let syntax = TableSyntax::parse(Create::parse(&tokens)?.body)?;
    let first = syntax.columns.first()?;
    let (start, end) = (first.name.end(), first.tokens.last()?.end());
    let declared = sql[start..end].trim().to_ascii_uppercase();
    let may_be_key = declared.is_empty() || declared.starts_with(if is_damaged { "I" } else { "INTEGER" });
    may_be_key.then(|| format!("{} INTEGER PRIMARY KEY{}", &sql[..start], &sql[end..]))
}

/// A table's SQL with `count` more columns from position `at`, which is not 0.
fn with_columns(sql: &str, table: &Table, at: usize, count: usize) -> Option<String> {
    let tokens: Vec<_> = tokens(sql).collect();
    let syntax = TableSyntax::parse(Create::parse(&tokens)?.body)?;
    let offset = syntax.columns.get(at.checked_sub(1)?)?.tokens.last()?.end();
    let mut taken = table.columns.iter().map(|column| column.name.to_ascii_lowercase()).collect();
    let declared = if table.strict { " ANY" } else { "" };
    let added: String =
        (at..at + count).map(|at| format!(", {}{declared}", placeholder_name(at, &mut taken))).collect();
    Some(format!("{}{added}{}", &sql[..offset], &sql[offset..]))
}
