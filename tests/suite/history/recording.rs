//! Random histories, written by SQLite, with the contents after each commit.
//!
//! A table or column keeps the part of its name before any `_` for life, so a model can follow it through renames.

use std::path::Path;

use rusqlite::Connection;
use sqlite_rescue_testkit::{Choices, Contents, Files, Settings, open};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Log {
    Wal,
    /// Checkpoints run at random, while readers keep the WAL from starting afresh.
    CheckpointedWal,
    PersistentJournal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Rows,
    /// One statement that changes the definition of this table, or one of its indexes.
    Definition(String),
    /// Definitions and rows together.
    Migration,
    Vacuum,
}

pub struct Recording {
    pub files: Files,
    /// Before the first commit, and after each.
    pub states: Vec<Contents>,
    /// Of each commit, with its SQL.
    pub commits: Vec<(Kind, String)>,
    /// The last commit cut pages off the main file. A journal does not keep those.
    pub has_shrunk: bool,
    /// The last checkpoint was cut short.
    pub is_torn: bool,
}

pub fn identity(name: &str) -> String {
    name.split('_').next().unwrap().to_owned()
}

struct Author {
    choices: Choices,
    connection: Connection,
    names: usize,
    script: String,
}

impl Recording {
    pub fn new(seed: u64, log: Log) -> Self {
        let (folder, mut choices) = (tempfile::tempdir().unwrap(), Choices::seeded(seed));
        let (path, settings) = (Files::main_path(folder.path()), Settings::random(&mut choices));
        let mut author = Author { connection: open(&path).unwrap(), choices, names: 0, script: String::new() };
        settings.apply(&author.connection).unwrap();
        author.start(log);

        let (mut states, mut commits, mut reader) = (vec![author.contents()], Vec::new(), None);
        let (mut files, mut has_shrunk) = (Files::read(folder.path()), false);
        for _ in 0..author.choices.within(3..=12) {
            let kind = author.transaction();
            let now = Files::read(folder.path());
            let is_commit = match log {
                // A rollback can leave other bytes on free pages.
                Log::PersistentJournal => change_counter(&now) != change_counter(&files),
                _ => count_commits(&now, settings.page_size) > commits.len(),
            };
            if is_commit && log == Log::PersistentJournal {
                (states, commits) = (states.split_off(states.len() - 1), Vec::new());
            }
            if is_commit {
                states.push(author.contents());
                commits.push((kind, std::mem::take(&mut author.script)));
                has_shrunk = now.main.as_ref().map(Vec::len) < files.main.as_ref().map(Vec::len);
                files = now;
            }
            if log == Log::CheckpointedWal && is_commit {
                files = author.maybe_checkpoint(&path, &mut reader, settings.page_size);
                if files.main != Files::read(folder.path()).main {
                    break;
                }
            }
        }
        let is_torn = files.main != Files::read(folder.path()).main;
        Self { files, states, commits, has_shrunk, is_torn }
    }

    pub fn first_to_write_page_1(&self) -> Option<&Kind> {
        let wal = self.files.wal.as_ref()?;
        let size = u32::from_be_bytes(wal[8..12].try_into().unwrap()) as usize;
        let before = wal[32..].chunks_exact(24 + size).take_while(|frame| frame[..4] != [0, 0, 0, 1]);
        Some(&self.commits.get(before.filter(|frame| frame[4..8] != [0; 4]).count())?.0)
    }

    pub fn script(&self) -> String {
        (1..).zip(&self.commits).map(|(number, (_, sql))| format!("-- commit {number}\n{sql}")).collect()
    }
}

fn change_counter(files: &Files) -> Option<&[u8]> {
    files.main.as_ref()?.get(24..28)
}

fn count_commits(files: &Files, page_size: usize) -> usize {
    let frames = files.wal.as_ref().and_then(|wal| wal.get(32..)).unwrap_or_default();
    frames.chunks_exact(24 + page_size).filter(|frame| frame[4..8] != [0; 4]).count()
}

impl Author {
    fn run(&mut self, sql: String) {
        self.connection.execute_batch(&sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
        self.script += &format!("{sql};\n");
    }

    fn contents(&self) -> Contents {
        Contents::read(&self.connection).unwrap()
    }

    fn list(&self, sql: &str) -> Vec<String> {
        self.connection.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn start(&mut self, log: Log) {
        let (secure, cache) = (self.choices.one_in(4), self.choices.among(&[2, 2000]));
        self.run(format!("PRAGMA secure_delete = {secure}; PRAGMA cache_size = {cache}"));
        let mode = if log == Log::PersistentJournal { "PERSIST" } else { "WAL" };
        self.run(format!("PRAGMA journal_mode = {mode}"));
        for _ in 0..self.choices.among(&[0, 1, 2, 2, 3, 3, 4]) {
            let table = self.create_table();
            self.insert(&table, 200);
            self.change_rows();
        }
        self.run("PRAGMA wal_checkpoint(TRUNCATE)".into());
        self.script.clear();
    }

    /// Returns the files, sometimes as they would be had the checkpoint been cut short.
    fn maybe_checkpoint(&mut self, path: &Path, reader: &mut Option<Connection>, page_size: usize) -> Files {
        let read = || Files::read(path.parent().unwrap());
        let mut files = read();
        // A reader that began before a checkpoint keeps the WAL. One that began after a whole one would not.
        if reader.is_none() || self.choices.one_in(3) {
            let next = open(path).unwrap();
            next.execute_batch("BEGIN; SELECT count(*) FROM sqlite_schema").unwrap();
            *reader = Some(next);
        }
        if self.choices.one_in(3) {
            self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").unwrap();
            let (old, new) = (files.main.take().unwrap(), read().main.unwrap());
            let written = self.choices.below(new.len() / page_size) * page_size;
            let torn = [&new[..written], old.get(written..).unwrap_or_default()].concat();
            // One copied page alone looks like a page that a commit logged as it was.
            let copied = torn.chunks(page_size).zip(old.chunks(page_size)).filter(|(a, b)| a != b).count();
            files.main = Some(if self.choices.one_in(4) && copied != 1 { torn } else { new });
        }
        files
    }

    fn transaction(&mut self) -> Kind {
        match self.choices.below(20) {
            0 => {
                self.run("VACUUM".into());
                Kind::Vacuum
            }
            1 | 2 => {
                self.run("BEGIN".into());
                for _ in 0..self.choices.within(1..=3) {
                    self.change_definition();
                    self.change_rows();
                }
                self.run("COMMIT".into());
                Kind::Migration
            }
            3..=7 => Kind::Definition(identity(&self.change_definition())),
            _ if self.table().is_none() => Kind::Definition(self.create_table()),
            roll => {
                self.run("BEGIN".into());
                (0..self.choices.within(1..=3)).for_each(|_| self.change_rows());
                self.run(if roll == 8 { "ROLLBACK" } else { "COMMIT" }.into());
                Kind::Rows
            }
        }
    }

    fn table(&mut self) -> Option<String> {
        let tables = self.list("SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB 't*'");
        self.choices.pick(tables)
    }

    fn columns(&self, table: &str) -> Vec<String> {
        self.list(&format!("SELECT name FROM pragma_table_info('{table}') WHERE name GLOB 'c*'"))
    }

    /// Its default is its identity.
    fn column(&mut self) -> String {
        let name = self.name("c");
        format!("{name} {} DEFAULT '{name}'", self.choices.among(&["TEXT", "INT", "REAL", "BLOB", ""]))
    }

    fn create_table(&mut self) -> String {
        let (key, tail) = self.choices.among(&[
            ("k INTEGER PRIMARY KEY", ""),
            ("k INTEGER PRIMARY KEY AUTOINCREMENT", ""),
            ("k INT PRIMARY KEY DESC", " WITHOUT ROWID"),
            ("k TEXT PRIMARY KEY", " WITHOUT ROWID"),
            ("k INT", ""),
        ]);
        let columns: Vec<_> = (0..self.choices.within(1..=3)).map(|_| self.column()).collect();
        let name = self.name("t");
        self.run(format!("CREATE TABLE {name}({key}, u INT UNIQUE, {}){tail}", columns.join(", ")));
        name
    }

    /// Returns the table.
    fn change_definition(&mut self) -> String {
        let Some(table) = self.table().filter(|_| !self.choices.one_in(7)) else { return self.create_table() };
        let columns = self.columns(&table);
        let (column, suffix) = (self.choices.among(&columns), self.name("_"));
        let indexes = format!("SELECT name FROM sqlite_schema WHERE name GLOB 'i*' AND tbl_name = '{table}'");
        let index = self.list(&indexes).pop();
        let sql = match (self.choices.below(7), index) {
            (0, _) => format!("DROP TABLE {table}"),
            (1, _) => format!("ALTER TABLE {table} RENAME TO {}{suffix}", identity(&table)),
            (2, _) => format!("ALTER TABLE {table} RENAME {column} TO {}{suffix}", identity(&column)),
            (3 | 4, None) if columns.len() > 1 => format!("ALTER TABLE {table} DROP {column}"),
            (3..=5, Some(index)) => format!("DROP INDEX {index}"),
            (5, None) => format!("CREATE INDEX {} ON {table}({column})", self.name("i")),
            _ => format!("ALTER TABLE {table} ADD {}", self.column()),
        };
        self.run(sql);
        table
    }

    /// An expression of `k`. A few of its values overflow any page.
    fn value(&mut self) -> String {
        let salt = self.choices.below(1000);
        self.choices.among(&[
            "NULL".into(),
            format!("k * {salt}"),
            format!("k / 4.0 + {salt}"),
            format!("printf('é{salt} %d %.*c', k, 1 + k % 90, '.')"),
            format!("printf('%.*c {salt}', iif(k % 13 = 0, 5000, 9), 'x')"),
            format!("CAST(printf('%.*c{salt}', 1 + k * 7 % 300, 'b') AS BLOB)"),
        ])
    }

    fn insert(&mut self, table: &str, most: usize) {
        let values: Vec<_> = self.columns(table).iter().map(|_| self.value()).collect();
        let (first, count) = (self.choices.within(1..=150), self.choices.within(1..=most));
        let (shift, action) = (self.choices.among(&[0, 0, 5, 1000]), self.choices.among(&["IGNORE", "REPLACE"]));
        self.run(format!(
            "WITH n(k) AS (SELECT {first} UNION ALL SELECT k + 1 FROM n LIMIT {count}) \
             INSERT OR {action} INTO {table} SELECT k, nullif(k + {shift}, 77), {} FROM n",
            values.join(", ")
        ));
    }

    fn change_rows(&mut self) {
        let Some(table) = self.table() else { return };
        let (step, from) = (self.choices.within(2..=40), self.choices.below(250));
        let rows = self.choices.among(&[
            String::new(),
            format!("WHERE k % {step} = 1"),
            format!("WHERE k % {step} = 0"),
            format!("WHERE k + 0 BETWEEN {from} AND {}", from + step),
        ]);
        let (columns, value) = (self.columns(&table), self.value());
        let column = self.choices.among(&columns);
        match self.choices.below(10) {
            0..=2 => self.insert(&table, 60),
            3..=5 => self.run(format!("DELETE FROM {table} {rows}")),
            6 => self.run(format!("UPDATE OR IGNORE {table} SET u = u + {step} {rows}")),
            7 if step % 2 == 0 => self.run(format!("UPDATE OR IGNORE {table} SET k = k + {step} {rows}")),
            _ => self.run(format!("UPDATE {table} SET {column} = {value} {rows}")),
        }
    }
}
