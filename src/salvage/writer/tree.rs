//! Fills b-trees through imposter tables. These are SQLite's way to give an existing tree another definition: here one
//! without types or constraints, which stores records exactly as given.

use std::cell::Cell;

use super::batch::Batch;
use crate::format::{AutoVacuum, Encoding, FileSettings, TreeKind, Value, quote_identifier};
use crate::salvage::sqlite::{Db, FIRST, LAST, Outcome, Statement, collation_of, list};
use crate::schema::{Collation, KeyPart, TextOrder};

/// Values in one INSERT. More rows at once save little, and take longer to compile.
const BATCH_VALUES: usize = 512;
/// A row with more bytes than this is bound where it lies, since a copy would cost more than its own INSERT.
const LARGE_ROW: usize = 2048;

/// The output while its trees are being filled. It has no schema yet.
pub struct Trees<'db> {
    pub db: &'db Db,
    pub encoding: Encoding,
    ignores_desc: bool,
    chunk_size: Option<u64>,
    uncommitted: Cell<u64>,
    names: Cell<u64>,
}

impl<'db> Trees<'db> {
    pub fn new(db: &'db Db, settings: &FileSettings, chunk_size: Option<u64>) -> Self {
        let (encoding, ignores_desc) = (settings.geometry.encoding, settings.ignores_desc);
        Self { db, encoding, ignores_desc, chunk_size, uncommitted: Cell::new(0), names: Cell::new(0) }
    }

    /// Gives an empty file its settings. SQLite ignores some of them in any other order.
    pub fn begin(&self, settings: &FileSettings, reserved: u8) -> Outcome<()> {
        let auto_vacuum = match settings.auto_vacuum {
            AutoVacuum::None => 0,
            AutoVacuum::Full => 1,
            AutoVacuum::Incremental => 2,
        };
        self.db.reserve(reserved)?;
        self.db.run(&format!(
            "PRAGMA page_size = {}; PRAGMA encoding = '{}'; PRAGMA auto_vacuum = {auto_vacuum};
             PRAGMA writable_schema = ON; BEGIN;
             PRAGMA user_version = {}; PRAGMA application_id = {}",
            settings.geometry.page_size.get(),
            self.encoding.name(),
            settings.user_version,
            settings.application_id,
        ))
    }

    fn new_name(&self) -> String {
        format!("salvage_imposter_{}", self.names.replace(self.names.get() + 1))
    }

    /// Makes an empty tree and returns its root. Its schema row goes at once, so that the next one costs no more.
    pub fn create(&self, kind: TreeKind) -> Outcome<u32> {
        let shape = if kind == TreeKind::Table { "(c)" } else { "(c PRIMARY KEY) WITHOUT ROWID" };
        self.db.run(&format!("CREATE TABLE {}{shape}", self.new_name()))?;
        let root = self.db.value("SELECT rootpage FROM sqlite_schema")?;
        self.db.run("DELETE FROM sqlite_schema")?;
        Ok(root)
    }

    /// Ends the life of every imposter and loader so far. Their trees stay.
    pub fn forget_imposters(&self) -> Outcome<()> {
        self.db.run("PRAGMA writable_schema = RESET; PRAGMA writable_schema = ON")
    }

    /// Names an imposter of the tree at `root`, with columns `c0`, `c1`, … of which `key` leads, if it has no rowids.
    pub fn imposter(&self, root: u32, fields: usize, key: Option<&[KeyPart]>, sorting: Sorting) -> Outcome<String> {
        let (name, columns) = (self.new_name(), list(0..fields, |at| format!("c{at}")));
        let shape = match key {
            None => format!("({columns})"),
            Some(key) => {
                // Nothing has checked the order of such a key, so its NOCASE may be the application's too.
                let is_unchecked = matches!(sorting, Sorting::AsInserted)
                    && key.iter().any(|part| matches!(part.collation, Collation::Custom(_)));
                let key = list(key.iter().enumerate(), |(at, part)| {
                    let mut part = part.clone();
                    if is_unchecked && part.collation == Collation::NoCase {
                        part.collation = Collation::Custom(part.collation.name().to_owned());
                    }
                    format!("c{at} {}", self.order(&part, sorting))
                });
                format!("({columns}, PRIMARY KEY({key})) WITHOUT ROWID")
            }
        };
        self.db.create_imposter(root, &format!("CREATE TABLE {name}{shape}"))?;
        Ok(name)
    }

    /// The COLLATE and DESC of a key part.
    pub fn order(&self, part: &KeyPart, sorting: Sorting) -> String {
        let descending = part.descending && !self.ignores_desc;
        let collation = match (&part.collation, sorting) {
            (Collation::Custom(_), Sorting::Likely(order)) => collation_of(order),
            (Collation::Custom(_), Sorting::AsInserted) => if descending { FIRST } else { LAST }.to_owned(),
            (declared, _) => quote_identifier(declared.name()),
        };
        format!("COLLATE {collation}{}", if descending { " DESC" } else { "" })
    }

    /// A loader for the tree at `root`.
    pub fn loader(&self, root: u32, fields: usize, key: Option<&[KeyPart]>) -> Outcome<Loader<'_>> {
        Ok(self.loader_of(&self.imposter(root, fields, key, Sorting::AsInserted)?, fields, key.is_none()))
    }

    /// A loader for a table with columns `c0`, `c1`, …
    pub fn loader_of(&self, table: &str, fields: usize, with_rowid: bool) -> Loader<'_> {
        let columns = list(0..fields, |at| format!("c{at}"));
        let width = fields + usize::from(with_rowid);
        Loader {
            trees: self,
            // Without a journal no statement may fail halfway, so a repeated key shows in the count instead.
            insert: format!(
                "INSERT OR IGNORE INTO {table}({}{columns}) VALUES ",
                if with_rowid { "rowid, " } else { "" }
            ),
            width,
            statement_rows: self.chunk_size.map_or(usize::MAX, |rows| rows as usize).min(BATCH_VALUES / width).max(1),
            single: None,
            multiple: None,
            waiting: Batch::new(width),
            stored: 0,
        }
    }

    fn count(&self, rows: u64) -> Outcome<()> {
        self.uncommitted.set(self.uncommitted.get() + rows);
        if self.chunk_size.is_some_and(|chunk| self.uncommitted.get() >= chunk) {
            self.uncommitted.set(0);
            self.db.run("COMMIT; BEGIN")?;
        }
        Ok(())
    }
}

/// How an imposter sorts text under a collation of the application's.
#[derive(Clone, Copy)]
pub enum Sorting {
    AsInserted,
    Likely(TextOrder),
    /// An extension supplies the collation itself.
    Declared,
}

/// Inserts records in the order given, many to a statement.
pub struct Loader<'a> {
    trees: &'a Trees<'a>,
    insert: String,
    /// Parameters for each row.
    width: usize,
    pub statement_rows: usize,
    single: Option<Statement<'a>>,
    multiple: Option<Statement<'a>>,
    waiting: Batch,
    stored: u64,
}

impl<'a> Loader<'a> {
    /// Adds a record, cut or padded with NULL to the imposter's width. `rowid` is given if the imposter has one.
    #[inline]
    pub fn push(&mut self, rowid: Option<i64>, values: &[Value<'_>]) -> Outcome<()> {
        let size =
            |value: &Value<'_>| if let Value::Text(bytes) | Value::Blob(bytes) = value { bytes.len() } else { 0 };
        let values = values.get(..self.width - usize::from(rowid.is_some())).unwrap_or(values);
        if values.iter().map(size).sum::<usize>() > LARGE_ROW {
            self.flush()?;
            let row = rowid.map(Value::Integer).into_iter().chain(values.iter().map(Value::borrowed));
            Self::statement(self.trees, &mut self.single, &self.insert, self.width, 1)?.execute_from(row)?;
            return self.count(1);
        }
        self.waiting.push(rowid, values);
        if self.waiting.rows() == self.statement_rows { self.flush() } else { Ok(()) }
    }

    /// Adds a record without waiting for more, and says whether the tree took it. It refuses a key that it has.
    pub fn push_now(&mut self, rowid: Option<i64>, values: &[Value<'_>]) -> Outcome<bool> {
        self.flush()?;
        let before = self.stored;
        self.push(rowid, values)?;
        self.flush().map(|()| self.stored > before)
    }

    /// Returns how many records the tree took.
    pub fn finish(mut self) -> Outcome<u64> {
        self.flush()?;
        Ok(self.stored)
    }

    pub fn new_batch(&self) -> Batch {
        Batch::new(self.width)
    }

    /// Inserts records at once, ahead of any that were pushed and still wait.
    pub fn insert(&mut self, batch: &Batch) -> Outcome<()> {
        let mut done = 0;
        while done < batch.rows() {
            let rows = if batch.rows() - done >= self.statement_rows { self.statement_rows } else { 1 };
            let cached = if rows == 1 { &mut self.single } else { &mut self.multiple };
            let statement = Self::statement(self.trees, cached, &self.insert, self.width, rows)?;
            statement.execute_from(batch.values(done..done + rows))?;
            self.count(rows as u64)?;
            done += rows;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Outcome<()> {
        let waiting = std::mem::replace(&mut self.waiting, Batch::new(self.width));
        self.insert(&waiting)?;
        self.waiting = waiting;
        self.waiting.clear();
        Ok(())
    }

    fn count(&mut self, rows: u64) -> Outcome<()> {
        self.stored += self.trees.db.changes();
        self.trees.count(rows)
    }

    fn statement<'s>(
        trees: &'a Trees<'a>,
        cached: &'s mut Option<Statement<'a>>,
        insert: &str,
        width: usize,
        rows: usize,
    ) -> Outcome<&'s mut Statement<'a>> {
        match cached {
            Some(statement) => Ok(statement),
            None => {
                let row = list(0..width, |_| "?".to_owned());
                let sql = format!("{insert}{}", list(0..rows, |_| format!("({row})")));
                Ok(cached.insert(trees.db.prepare(&sql, trees.encoding)?))
            }
        }
    }
}
