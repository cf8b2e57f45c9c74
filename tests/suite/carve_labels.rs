//! What `carve` says became of each row, against a known history. `RESCUE_SEEDS` and `RESCUE_FIRST_SEED` run others.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use rusqlite::Connection;
use serde_json::{Value as Json, json};
use sqlite_rescue::carve::{self, Options, Record, Status, Value};
use sqlite_rescue_testkit::{Choices, Files, open};

use crate::common::{Scene, keep, setting};
use crate::workdir::Workdir;

/// A table of messages. Each body starts with a number of its own, which tells whose version it is.
struct Messages {
    connection: Connection,
    choices: Choices,
    /// The row of each body.
    rows: Vec<usize>,
    /// The current body of each live row.
    live: BTreeMap<usize, usize>,
}

impl Messages {
    fn run(&self, sql: &str) {
        self.connection.execute_batch(sql).unwrap();
    }

    fn body(&mut self, row: usize) -> String {
        self.live.insert(row, self.rows.len());
        self.rows.push(row);
        format!("#{}# {}", self.rows.len() - 1, "text ".repeat(self.choices.within(1..=30)))
    }

    fn insert(&mut self) {
        let row = self.rows.len();
        let (body, guid) = (self.body(row), row * 7919 + 100_003);
        let sent = 1_700_000_000 + 17 * row;
        self.run(&format!("INSERT INTO m(guid, sent, body, seen) VALUES ('g-{guid:x}', {sent}, '{body}', 0)"));
    }

    fn change(&mut self) {
        let newest = self.live.iter().next_back().filter(|_| self.choices.one_in(4));
        let row = newest.or_else(|| self.choices.pick(&self.live)).map(|(&row, &body)| (row, body));
        let Some((row, body)) = row else { return self.insert() };
        let filter = format!("WHERE body GLOB '#{body}#*'");
        let sql = match self.choices.below(6) {
            0 | 1 => return self.insert(),
            2 => format!("UPDATE m SET body = '{}' {filter}", self.body(row)),
            3 => format!("UPDATE m SET seen = seen + 1000 {filter}"),
            _ => {
                self.live.remove(&row);
                format!("DELETE FROM m {filter}")
            }
        };
        self.run(&sql);
    }

    /// `None` if its body is lost.
    fn lives_on(&self, record: &Record) -> Option<bool> {
        let body = record.values.iter().find_map(|value| match value {
            Value::Text(text) => text.strip_prefix('#')?.split('#').next()?.parse::<usize>().ok(),
            _ => None,
        });
        Some(self.live.contains_key(self.rows.get(body?)?))
    }
}

fn history(seed: u64) -> (Messages, Files) {
    let (folder, mut choices) = (tempfile::tempdir().unwrap(), Choices::seeded(seed));
    let (id, guid, tail) = choices.among(&[
        ("id INTEGER PRIMARY KEY,", "UNIQUE", ""),
        ("id INTEGER PRIMARY KEY,", "", ""),
        ("id INTEGER PRIMARY KEY AUTOINCREMENT,", "", ""),
        ("", "UNIQUE", ""),
        ("", "", ""),
        ("", "PRIMARY KEY", "WITHOUT ROWID"),
    ]);
    let (mode, size) = (choices.among(&["DELETE", "PERSIST", "WAL"]), choices.among(&[1024, 4096]));
    let connection = open(&Files::main_path(folder.path())).unwrap();
    let mut messages = Messages { connection, choices, rows: Vec::new(), live: BTreeMap::new() };
    messages.run(&format!(
        "PRAGMA page_size = {size}; PRAGMA journal_mode = {mode}; PRAGMA secure_delete = OFF;
         CREATE TABLE m({id} guid TEXT {guid}, sent INT, spare DEFAULT 'to be dropped', body TEXT, seen INT) {tail}"
    ));
    (0..messages.choices.within(20..=150)).for_each(|_| messages.insert());
    if messages.choices.one_in(2) {
        messages.run("PRAGMA wal_checkpoint(TRUNCATE)");
    }
    (0..messages.choices.within(10..=80)).for_each(|_| messages.change());
    if messages.choices.one_in(4) {
        messages.run("ALTER TABLE m DROP spare");
    }
    let files = Files::read(folder.path());
    (messages, files)
}

#[test]
fn no_label_goes_against_the_history() {
    let first = setting("RESCUE_FIRST_SEED").unwrap_or(0);
    let (mut labels, mut wrong) = (BTreeMap::<_, usize>::new(), 0);
    for seed in first..first + setting("RESCUE_SEEDS").unwrap_or(40) {
        let (messages, files) = history(seed);
        let judge = |record: Record| {
            let Some(lives_on) = messages.lives_on(&record) else { return ControlFlow::Continue(()) };
            *labels.entry((lives_on, record.status.name())).or_default() += 1;
            if record.status == if lives_on { Status::Deleted } else { Status::Superseded } {
                eprintln!("seed {seed}, kept in {:?}: {:.400}", keep(seed, &files), format!("{record:?}"));
                wrong += 1;
            }
            ControlFlow::Continue(())
        };
        carve::records(&Scene::new(&files).source, &Options::default(), &(), judge).unwrap();
    }
    println!("by whether the row lives on: {labels:?}");
    assert_eq!(wrong, 0);
    let count = |lives_on, label| labels.get(&(lives_on, label)).copied().unwrap_or(0);
    assert!(count(false, "deleted") > 2 * count(false, "undetermined"));
    assert!(count(true, "superseded") > 2 * count(true, "undetermined"));
}

const SERIES: &str = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300)";

fn carved(dir: &Workdir, arguments: &str) -> Vec<Json> {
    let out = dir.run(&format!("carve state.db --json {arguments}")).exits(0).out;
    out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn an_emptied_table_keeps_its_rows_beside_a_like_one() {
    let dir = Workdir::new();
    dir.sql(
        "state.db",
        &format!(
            "PRAGMA page_size = 1024; CREATE TABLE a(n INT, s TEXT); CREATE TABLE b(n INT, s TEXT);
             {SERIES} INSERT INTO a SELECT iif(i = 200, 'odd', i), 'the first table, row ' || i FROM n;
             {SERIES} INSERT INTO b SELECT i, 'the second table, row ' || i FROM n; DELETE FROM a"
        ),
    );
    let records = carved(&dir, "");
    assert!(records.len() > 290 && records.iter().all(|it| it["table"] == "a" && it["status"] == "deleted"));
    assert!(records.iter().any(|it| it["values"] == json!(["odd", "the first table, row 200"])));
}

#[test]
fn what_survives_outside_a_row_is_told_as_what_it_is() {
    let dir = Workdir::new();
    dir.sql(
        "state.db",
        &format!(
            "CREATE TABLE t(id INTEGER PRIMARY KEY, mail TEXT, long TEXT); CREATE INDEX by_mail ON t(mail);
             CREATE VIRTUAL TABLE notes USING fts5(body, content = '');
             {SERIES} INSERT INTO t SELECT i, 'user' || i || '@example.org', NULL FROM n;
             INSERT INTO notes(rowid, body) VALUES (7, 'meet at the harbour'), (8, 'nothing much');
             INSERT INTO notes(notes, rowid, body) VALUES ('delete', 7, 'meet at the harbour');
             INSERT INTO t VALUES (400, 'secret@example.org', printf('%.*c', 20000, 'z'));
             DELETE FROM t WHERE id = 400"
        ),
    );
    // Only the row's own cell is wiped.
    let mut bytes = dir.read("state.db");
    let cell = memchr::memmem::find(&bytes, b"secret@example.orgzz").unwrap();
    bytes[cell - 12..cell + 18].fill(0);
    dir.write("state.db", bytes);
    let [entry] = &carved(&dir, "--kind index-entry")[..] else { panic!("one entry was deleted") };
    assert_eq!((&entry["table"], &entry["values"]), (&Json::Null, &json!(["secret@example.org", 400])));
    assert_eq!(entry["trace"], json!({"table": "t", "indexes": ["by_mail"], "rowid": 400}));
    let [words] = &carved(&dir, "--kind search-words")[..] else { panic!("one text was deleted") };
    assert_eq!((&words["values"], &words["trace"]["rowid"]), (&json!(["meet at the harbour"]), &json!(7)));
    let chains = carved(&dir, "--kind overflow");
    assert!(chains.iter().any(|it| it["values"][0].as_str().is_some_and(|text| text.contains(&"z".repeat(9000)))));
    dir.run("carve state.db").exits(0).says("Unexplained").says("--kind index-entry");
}

#[test]
fn an_examiner_gets_the_commit_the_places_the_hashes_and_the_blobs() {
    let dir = Workdir::new();
    dir.sql("state.db", "PRAGMA journal_mode = WAL; CREATE TABLE t(id INTEGER PRIMARY KEY, picture BLOB)");
    let mut application = dir.start_application("state.db");
    for sql in ["INSERT INTO t VALUES (1, x'89504e470d0a1a0a0102')", "INSERT INTO t VALUES (2, 2)", "DELETE FROM t"] {
        assert_eq!(application.ask(sql), "ok");
    }
    drop(application);
    let record = carved(&dir, "--blobs blobs").into_iter().find(|it| it["rowid"] == 1).unwrap();
    assert_eq!((&record["deleted_by"], record["places"].as_array().unwrap().len()), (&json!(3), 3));
    assert_eq!(record["tool_version"], env!("CARGO_PKG_VERSION"));
    assert!(dir.paste("sha256sum state.db-wal").out.starts_with(record["sha256"]["wal"].as_str().unwrap()));
    let name = record["blob_files"][0]["name"].as_str().unwrap();
    assert_eq!(dir.read(format!("blobs/{name}")), b"\x89PNG\r\n\x1a\n\x01\x02");
}
