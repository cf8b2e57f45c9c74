//! A database of tables without types or constraints, for rows that are only to be looked at.

use std::path::Path;

use foldhash::HashSet;

use super::sqlite::{self, Db, Failure, Target, TimeSpent};
use crate::codec::Storage;
use crate::error::Result;
use crate::format::{Encoding, Value, quote_identifier};

pub struct PlainTables {
    db: Db,
    names: HashSet<String>,
}

/// One of its tables.
pub struct PlainTable {
    insert: String,
}

impl PlainTables {
    pub const MAX_COLUMNS: usize = sqlite::MAX_COLUMNS;

    /// Starts a database in the empty file at `path`, with `version` as its `user_version`.
    pub fn create(path: &Path, shown_as: &Path, work_dir: &Path, version: u32, storage: &Storage) -> Result<Self> {
        let (time_spent, codec) = (TimeSpent::default(), storage.codec.as_ref());
        let db = Db::open(Target::new(path, shown_as, work_dir, &time_spent).stored_by(codec))
            .map_err(Failure::into_error)?;
        if let Some(size) = codec.map(|codec| codec.page_size().get()) {
            let sized = db.reserve(storage.reserved).and_then(|()| db.run(&format!("PRAGMA page_size = {size}")));
            sized.map_err(Failure::into_error)?;
        }
        db.run(&format!("PRAGMA user_version = {version}; BEGIN")).map_err(Failure::into_error)?;
        Ok(Self { db, names: HashSet::default() })
    }

    /// Names that SQLite would refuse, as repeated or reserved, are changed as little as will do.
    pub fn add_table(&mut self, name: &str, columns: impl Iterator<Item = String>) -> Result<PlainTable> {
        let reserved = name.to_ascii_lowercase().starts_with("sqlite_");
        let name = fresh(&format!("{}{name}", if reserved { "_" } else { "" }), &mut self.names);
        let mut taken = HashSet::default();
        let columns: Vec<_> = columns.map(|column| fresh(&column, &mut taken)).collect();
        self.db.execute(format!("CREATE TABLE {name} ({})", columns.join(", "))).map_err(Failure::into_error)?;
        Ok(PlainTable { insert: format!("INSERT INTO {name} VALUES ({})", vec!["?"; columns.len()].join(", ")) })
    }

    /// Text is UTF-8.
    pub fn insert<'v, Row>(&self, table: &PlainTable, mut rows: impl Iterator<Item = Row>) -> Result<()>
    where
        Row: Iterator<Item = Value<'v>>,
    {
        let mut statement = self.db.prepare(&table.insert, Encoding::Utf8).map_err(Failure::into_error)?;
        rows.try_for_each(|row| statement.execute_from(row).map(drop)).map_err(Failure::into_error)
    }

    pub fn finish(self) -> Result<()> {
        self.db.run("COMMIT").map_err(Failure::into_error)
    }
}

/// `name`, quoted, with a number after it if it is taken.
fn fresh(name: &str, taken: &mut HashSet<String>) -> String {
    let name = name.replace('\0', "_");
    let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
    quote_identifier(&names.find(|name| taken.insert(name.to_ascii_lowercase())).unwrap_or_default())
}
