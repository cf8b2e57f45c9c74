//! Large seeded databases, each with a table `t`.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::Value;
use sqlite_rescue_testkit::Choices;

use crate::Result;

const PAGE: usize = 4096;

pub struct Shape {
    pub name: &'static str,
    rows: u64,
    schema: &'static str,
    /// The values after the rowid.
    row: fn(u64, &mut Choices) -> Vec<Value>,
    /// What makes its search index work, which `.recover` leaves to the user.
    pub reindex: &'static str,
}

pub const TIMED: [Shape; 3] = [
    Shape {
        name: "Narrow rows, two indexes",
        rows: 1_500_000,
        schema: "CREATE TABLE t(id INTEGER PRIMARY KEY, sensor INTEGER, taken REAL, reading TEXT);
                 CREATE INDEX t_sensor ON t(sensor, taken); CREATE INDEX t_taken ON t(taken)",
        row: |id, choices| {
            let reading = format!("{}.{}", choices.below(2000), choices.below(100));
            vec![(choices.below(1000) as i64).into(), (1.7e9 + id as f64 / 3.1).into(), reading.into()]
        },
        reindex: "",
    },
    Shape {
        name: "Text with FTS5",
        rows: 100_000,
        schema: "CREATE TABLE t(id INTEGER PRIMARY KEY, thread TEXT, body TEXT); CREATE INDEX t_thread ON t(thread);
                 CREATE VIRTUAL TABLE words USING fts5(body, content=t, content_rowid=id)",
        row: |id, choices| {
            let mut word = |_| {
                let among = choices.within(1..=40_000);
                format!("w{:x} ", choices.below(among) * 7919)
            };
            vec![format!("thread-{:06}", id / 40).into(), (0..64).map(&mut word).collect::<String>().into()]
        },
        reindex: "INSERT INTO words(words) VALUES ('rebuild');",
    },
    Shape {
        name: "Blobs",
        rows: 8_000,
        schema: "CREATE TABLE t(id INTEGER PRIMARY KEY, content BLOB)",
        row: |_, choices| {
            let len = choices.below(80_000);
            vec![choices.noise(len).into()]
        },
        reindex: "",
    },
];

/// 10 GB. The empty twin means that no page can be given to `t` for its shape alone.
pub const WIDE: Shape = Shape {
    name: "Rows of 1 KB, one index",
    rows: 9_700_000,
    schema: "CREATE TABLE t(id INTEGER PRIMARY KEY, account INTEGER, body TEXT); CREATE INDEX t_account ON t(account);
             CREATE TABLE twin(id INTEGER PRIMARY KEY, account INTEGER, body TEXT)",
    row: |id, choices| vec![(choices.below(100) as i64).into(), format!("entry {id:09} ").repeat(61).into()],
    reindex: "",
};

/// 1 GB of short rows, with an index that still lists each one that is lost.
pub const INDEXED: Shape = Shape {
    name: "Rows of 100 bytes, one index",
    rows: 8_400_000,
    schema: "CREATE TABLE t(id INTEGER PRIMARY KEY, account INTEGER, body TEXT); CREATE INDEX t_account ON t(account)",
    row: |id, choices| vec![(choices.below(100) as i64).into(), format!("entry {id:09} ").repeat(6).into()],
    reindex: "",
};

/// 1 GB in two tables that nothing but their pointers tells apart.
pub const LIKE_TABLES: Shape = Shape {
    name: "Two like tables, no index",
    rows: 4_700_000,
    schema: "CREATE TABLE t(id INTEGER PRIMARY KEY, account INTEGER, body TEXT);
             CREATE TABLE twin(id INTEGER PRIMARY KEY, account INTEGER, body TEXT);
             CREATE TRIGGER fill AFTER INSERT ON t BEGIN
                 INSERT INTO twin VALUES (new.id, new.account + 100, upper(new.body));
             END",
    ..INDEXED
};

impl Shape {
    /// Returns the number of rows.
    pub fn build(&self, path: &Path, scale: f64) -> Result<u64> {
        let db = Connection::open(path)?;
        db.execute_batch("PRAGMA journal_mode = OFF")?;
        self.fill(&db, scale)
    }

    /// Commits every few thousand rows.
    pub fn fill(&self, db: &Connection, scale: f64) -> Result<u64> {
        let (rows, mut choices) = ((self.rows as f64 * scale) as u64, Choices::seeded(1));
        db.execute_batch(&format!("PRAGMA synchronous = OFF; PRAGMA cache_size = -200000; BEGIN; {}", self.schema))?;
        let marks = ", ?".repeat((self.row)(0, &mut choices).len());
        let mut insert = db.prepare(&format!("INSERT INTO t VALUES (NULL{marks})"))?;
        for id in 1..=rows {
            insert.execute(rusqlite::params_from_iter((self.row)(id, &mut choices)))?;
            if id % 8192 == 0 {
                db.execute_batch("COMMIT; BEGIN")?;
            }
        }
        db.execute_batch(&format!("{} COMMIT", self.reindex))?;
        Ok(rows)
    }
}

/// Pages, and the rows of `t` that they hold.
pub struct Victims {
    pub pages: Vec<u32>,
    pub rows: u64,
}

impl Victims {
    /// A leaf of `t`, well away from its start.
    pub fn one_leaf(path: &Path) -> Result<Self> {
        let sql = "SELECT pageno, ncell FROM (SELECT * FROM dbstat WHERE name = 't' AND pagetype = 'leaf' LIMIT 2000)
                   ORDER BY pageno DESC LIMIT 1";
        let (page, rows): (u32, u32) = Connection::open(path)?.query_row(sql, [], |row| row.try_into())?;
        Ok(Self { pages: vec![page], rows: rows.into() })
    }

    /// Those of the tables and of the indexes.
    pub fn interior_pages(path: &Path) -> Result<Self> {
        let db = Connection::open(path)?;
        let mut query = db.prepare("SELECT pageno FROM dbstat WHERE pagetype = 'internal' AND pageno > 1")?;
        let pages = query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
        Ok(Self { pages, rows: 0 })
    }

    /// A random half of all pages but the first.
    pub fn half_of_all(path: &Path, from: u32) -> Result<Self> {
        let (count, mut choices) = ((path.metadata()?.len() / PAGE as u64) as u32, Choices::seeded(1));
        Ok(Self { pages: (from..=count).filter(|_| choices.one_in(2)).collect(), rows: 0 })
    }

    /// Also syncs the file, so that no run pays for writing it.
    pub fn zero(&self, path: &Path) -> Result<()> {
        let mut file = File::options().write(true).open(path)?;
        for page in &self.pages {
            file.seek(SeekFrom::Start(u64::from(page - 1) * PAGE as u64))?;
            file.write_all(&[0; PAGE])?;
        }
        Ok(file.sync_all()?)
    }
}

/// Zeroes a leaf of a table of `rows` rows, and says how many survive.
pub fn wreck(path: &Path, rows: u64) -> Result<u64> {
    let leaf = Victims::one_leaf(path)?;
    leaf.zero(path).map(|()| rows - leaf.rows)
}

pub fn size(path: &Path) -> Result<String> {
    Ok(format!("{} MiB", path.metadata()?.len() >> 20))
}
