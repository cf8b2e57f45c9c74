//! A plan read from a healthy database through SQLite, which tests then spoil by hand.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;
use tempfile::TempDir;

use crate::codec::Storage;
use crate::error::Result;
use crate::finding::Code;
use crate::format::{AutoVacuum, FileSettings, Geometry, PageNo, Value, quote_identifier};
use crate::plan::{Contents, IndexState, Note, NoteKind, Row, Stray, TableState};
use crate::report::Origin;
use crate::salvage::sqlite::{Db, Target, TimeSpent, header, list, lossy_text};
use crate::salvage::verify::Verification;
use crate::salvage::writer::{WriteOptions, Written, write};
use crate::schema::{Affinity, Definition, Entry, ObjectId, Schema};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub rowid: Option<i64>,
    pub values: Vec<Value<'static>>,
    pub note: Option<Note>,
}

pub struct Plan {
    pub settings: FileSettings,
    pub entries: Vec<Entry>,
    pub schema: Schema,
    /// The records of each table and index, by name.
    pub trees: BTreeMap<String, Vec<Record>>,
    pub inexact: BTreeSet<String>,
    pub unselected: BTreeSet<String>,
    pub strays: Vec<Record>,
    pub chunk_size: Option<u64>,
    /// Row counts to give in place of the true ones.
    pub miscounted: BTreeMap<String, u64>,
}

/// A connection with a collation and a function that only "the application" has.
pub fn application(path: &Path) -> Connection {
    let db = Connection::open(path).unwrap();
    db.create_collation("backwards", |a, b| b.cmp(a)).unwrap();
    db.create_collation("folded", |a, b| a.to_lowercase().cmp(&b.to_lowercase())).unwrap();
    let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    db.create_scalar_function("twice", 1, flags, |call| Ok(call.get::<i64>(0)? * 2)).unwrap();
    db.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA synchronous = OFF").unwrap();
    db
}

/// A prefix for a statement that selects from `n(i)`, the numbers 1 to `count`.
pub fn series(count: u32) -> String {
    format!("WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {count})")
}

impl Plan {
    pub fn of(sql: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("source.db");
        application(&path).execute_batch(sql).unwrap();
        Self::read(&path)
    }

    pub fn read(path: &Path) -> Self {
        let header = header::read(Target::new(path, path, path, &TimeSpent::default())).unwrap();
        let mut geometry = Geometry::new(header.page_size().unwrap(), header.reserved()).unwrap();
        geometry.encoding = header.encoding().unwrap_or_default();
        let settings = FileSettings {
            geometry,
            auto_vacuum: match (header.largest_root(), header.incremental_vacuum()) {
                (0, _) => AutoVacuum::None,
                (_, false) => AutoVacuum::Full,
                (_, true) => AutoVacuum::Incremental,
            },
            user_version: header.user_version(),
            application_id: header.application_id(),
            default_cache_size: header.default_cache_size(),
            wal_mode: header.wal_mode(),
            sqlite_version: 0,
            ignores_desc: header.schema_format() < 4,
        };
        let db = Db::draft(Target::new(path, path, path.parent().unwrap(), &TimeSpent::default())).unwrap();
        db.stub_collations().unwrap();
        let mut entries = Vec::new();
        db.each("SELECT type, name, tbl_name, sql, rootpage FROM sqlite_schema", |row| {
            let text = |column| lossy_text(row, column).unwrap();
            let entry = Entry::new(&text(0).unwrap(), &text(1).unwrap(), &text(2).unwrap(), text(3));
            entries.push(Entry { root: row.get::<_, Option<u32>>(4)?.and_then(PageNo::new), ..entry });
            Ok(())
        })
        .unwrap();
        let schema = Schema::build(entries.clone(), geometry.encoding).0;
        let trees = schema
            .objects()
            .filter_map(|(id, _)| Some((schema.name(id).to_owned(), records(&db, &schema, id)?)))
            .collect();
        let (inexact, unselected, miscounted) = Default::default();
        Self { settings, entries, schema, trees, inexact, unselected, miscounted, strays: Vec::new(), chunk_size: None }
    }

    /// Spoils a table or index. A table's indexes then count as damaged too.
    pub fn edit(&mut self, name: &str) -> &mut Vec<Record> {
        self.inexact.insert(name.to_owned());
        self.trees.get_mut(name).unwrap()
    }

    pub fn lose(&mut self, name: &str, rowids: impl std::ops::RangeBounds<i64>) {
        self.edit(name).retain(|record| !rowids.contains(&record.rowid.unwrap_or(0)));
    }

    /// Changes one value of a row, and notes the row.
    pub fn change(&mut self, name: &str, position: usize, field: usize, text: &str, kind: NoteKind) {
        let value = Value::Text(self.settings.geometry.encoding.encode(text).into());
        let record = &mut self.edit(name)[position];
        record.values[field] = value;
        record.note = Some(Note { kind, columns: vec![field], detail: "changed".to_owned() });
    }

    /// Replaces text in the schema's SQL.
    pub fn redefine(&mut self, from: &str, to: &str) {
        self.entries.iter_mut().flat_map(|entry| &mut entry.sql).for_each(|sql| *sql = sql.replace(from, to));
        self.schema = Schema::build(self.entries.clone(), self.settings.geometry.encoding).0;
    }

    pub fn try_write(&self, path: &Path) -> Result<Written> {
        let options = WriteOptions {
            shown_as: path,
            chunk_size: self.chunk_size,
            work_dir: path.parent().unwrap(),
            threads: 2,
            extensions: &[],
            orphans_aside: false,
        };
        write(self, path, &options, &())
    }

    /// Writes an output, which must pass.
    pub fn salvage(&self) -> Output {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("output.db");
        std::fs::write(&path, []).unwrap();
        let written = self.try_write(&path).unwrap();
        let verification = written.verify(&path, &self.schema, 2, &()).unwrap();
        assert!(verification.passed, "{verification:?}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1, "files were left beside the output");
        Output { _folder: folder, path, written, verification }
    }

    /// Writes an output, which must hold exactly what the plan does.
    pub fn copy(&self) -> Output {
        let output = self.salvage();
        let copy = Self::read(&output.path);
        let rootless =
            |plan: &Self| plan.entries.iter().map(|entry| Entry { root: None, ..entry.clone() }).collect::<Vec<_>>();
        assert_eq!(rootless(&copy), rootless(self));
        assert_eq!(FileSettings { ignores_desc: self.settings.ignores_desc, ..copy.settings }, self.settings);
        for (name, records) in &self.trees {
            assert!(copy.trees[name] == *records, "{name} differs");
        }
        assert_eq!((output.codes(), &output.written.warnings), (Vec::new(), &Vec::new()));
        output
    }
}

fn records(db: &Db, schema: &Schema, id: ObjectId) -> Option<Vec<Record>> {
    let object = schema.object(id);
    let (width, table) = match &object.definition {
        Definition::Table(table) => (table.fields.len(), Some(table).filter(|table| table.key.is_none())),
        Definition::Index(index) => (index.parts.len(), None),
        _ => return None,
    };
    let (imposter, mut columns): (_, Vec<_>) =
        (format!("fixture_{}", id.0), (0..width).map(|at| format!("c{at}")).collect());
    let all = columns.join(", ");
    let shape = if table.is_some() { format!("({all})") } else { format!("({all}, PRIMARY KEY({all})) WITHOUT ROWID") };
    db.create_imposter(object.entry.root?.get(), &format!("CREATE TABLE {imposter}{shape}")).unwrap();
    let mut from = imposter;
    // Only the real table knows what a record that is too short reads as.
    if let Some(table) = table.filter(|table| table.columns.iter().all(|column| column.name != "_rowid_")) {
        let name = |&at: &usize| {
            if table.rowid_alias == Some(at) { "NULL".into() } else { quote_identifier(&table.columns[at].name) }
        };
        (from, columns) =
            (format!("{} NOT INDEXED", quote_identifier(&object.entry.name)), table.fields.iter().map(name).collect());
    }
    let values = list(&columns, |c| format!("typeof({c}) = 'text', iif(typeof({c}) = 'text', CAST({c} AS BLOB), {c})"));
    let is_real = |at: usize| table.is_some_and(|table| table.columns[table.fields[at]].affinity == Affinity::Real);
    let mut records = Vec::new();
    db.each(&format!("SELECT {}, {values} FROM {from}", if table.is_some() { "_rowid_" } else { "NULL" }), |row| {
        let value = |at| match row.get_ref_unwrap(2 * at + 2) {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            // A REAL column stores 3.0 as 3.
            ValueRef::Real(number) if is_real(at) && number == f64::from(number as i32) => {
                Value::Integer(number as i64)
            }
            ValueRef::Real(number) => Value::Real(number),
            ValueRef::Blob(bytes) if !row.get_unwrap::<_, bool>(2 * at + 1) => Value::Blob(bytes.to_vec().into()),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Text(bytes.to_vec().into()),
        };
        records.push(Record { rowid: row.get(0)?, values: (0..width).map(value).collect(), note: None });
        Ok(())
    })
    .unwrap();
    Some(records)
}

impl Plan {
    fn tree(&self, id: ObjectId) -> &[Record] {
        self.trees.get(self.schema.name(id)).map_or(&[], Vec::as_slice)
    }
}

impl Contents for Plan {
    fn settings(&self) -> FileSettings {
        self.settings
    }

    fn storage(&self) -> Result<Storage> {
        Ok(Storage { reserved: self.settings.geometry.reserved(), codec: None })
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn table_state(&self, table: ObjectId) -> TableState {
        let name = self.schema.name(table);
        TableState {
            rows_with_unknown_values: 0,
            largest_record: 0,
            rows: self.miscounted.get(name).copied().unwrap_or(self.tree(table).len() as u64),
            exact: !self.inexact.contains(name),
            selected: !self.unselected.contains(name),
        }
    }

    fn rows(&self, table: ObjectId, sink: &mut dyn FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        self.tree(table).iter().try_for_each(|Record { rowid, values, note }| {
            sink(Row { rowid: *rowid, values, page: Some(7), origin: Origin::Table, note: note.as_ref() })
        })
    }

    fn index_state(&self, index: ObjectId) -> IndexState {
        let entry = &self.schema.object(index).entry;
        match [&entry.name, &entry.table_name].map(|name| self.inexact.contains(name)) {
            [true, _] => IndexState::Damaged,
            [false, true] => IndexState::Sound,
            [false, false] => IndexState::InStep,
        }
    }

    fn index_entries(&self, index: ObjectId, sink: &mut dyn FnMut(&[Value<'_>]) -> Result<()>) -> Result<()> {
        self.tree(index).iter().try_for_each(|record| sink(&record.values))
    }

    fn strays(&self, sink: &mut dyn FnMut(Stray<'_>) -> Result<()>) -> Result<()> {
        self.strays.iter().try_for_each(|Record { rowid, values, .. }| {
            sink(Stray { root: 8, page: 9, rowid: *rowid, values, rejected: None })
        })
    }
}

pub struct Output {
    _folder: TempDir,
    pub path: PathBuf,
    pub written: Written,
    pub verification: Verification,
}

impl Output {
    /// The application's answer to a query, as in `1|a 2|b`.
    pub fn ask(&self, query: &str) -> String {
        let db = application(&self.path);
        let mut statement = db.prepare(query).unwrap();
        let width = statement.column_count();
        let show = |value: ValueRef<'_>| match value {
            ValueRef::Null => "NULL".to_owned(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        };
        let rows = statement
            .query_map([], |row| Ok((0..width).map(|at| show(row.get_ref_unwrap(at))).collect::<Vec<_>>().join("|")));
        rows.unwrap().map(|row| row.unwrap()).collect::<Vec<_>>().join(" ")
    }

    pub fn codes(&self) -> Vec<Code> {
        self.written.findings.iter().map(|finding| finding.code).collect()
    }
}
