//! The databases that mutations start from. The fuzzer uses them too.

use std::fs;
use std::path::Path;

use sqlite_rescue_testkit::{Choices, Encoding, Ending, Files, Script, Settings, Truth, Vacuum};

/// Each gives a file of a few dozen pages. `n` counts to 40.
const SCHEMAS: [&str; 6] = [
    "CREATE TABLE messages(id INTEGER PRIMARY KEY AUTOINCREMENT, tag TEXT UNIQUE, body TEXT NOT NULL);
     INSERT INTO messages SELECT i, 'tag ' || i, printf('%.*c', i * i * i / 60, 'x') FROM n;",
    "CREATE TABLE messages(id INT, tag TEXT COLLATE NOCASE, body, PRIMARY KEY(tag DESC, id)) WITHOUT ROWID;
     CREATE INDEX by_body ON messages(length(body), id) WHERE id > 4;
     INSERT INTO messages SELECT i, printf('Tag %.*c', i * 3, 'k'), zeroblob(i) FROM n;",
    "CREATE TABLE messages(id INTEGER PRIMARY KEY, body TEXT);
     CREATE VIRTUAL TABLE search USING fts5(body, content = messages, content_rowid = id);
     CREATE TRIGGER added AFTER INSERT ON messages BEGIN INSERT INTO search(rowid, body) VALUES(new.id, new.body); END;
     CREATE TRIGGER removed AFTER DELETE ON messages
     BEGIN INSERT INTO search(search, rowid, body) VALUES('delete', old.id, old.body); END;
     INSERT INTO messages SELECT i, 'some words, and then word' || i FROM n;",
    "CREATE TABLE sessions(id INTEGER PRIMARY KEY, title TEXT NOT NULL DEFAULT 'none');
     CREATE TABLE messages(id INT CHECK(id > 0), session INT REFERENCES sessions, cost REAL, twice INT AS (id * 2)) STRICT;
     CREATE INDEX by_session ON messages(session, cost);
     CREATE VIEW costs AS SELECT sum(cost) FROM messages;
     INSERT INTO sessions SELECT i, printf('session %.20c', '-') FROM n;
     INSERT INTO messages SELECT a.i, b.i, a.i / 7.0 FROM n a, n b WHERE b.i < 4;
     ALTER TABLE sessions ADD COLUMN state DEFAULT 'open'; ANALYZE;",
    "CREATE TABLE messages(id INTEGER PRIMARY KEY, body BLOB);
     CREATE VIRTUAL TABLE places USING rtree(id, west, east);
     INSERT INTO places SELECT i, i, i + 2 FROM n;
     INSERT INTO messages SELECT (i - 20) * 400000000000000000, zeroblob(i * 2) FROM n;",
    "CREATE TABLE messages(id INTEGER PRIMARY KEY, body TEXT);
     CREATE TABLE dropped(a, b, c); CREATE VIRTUAL TABLE search USING fts4(body);
     INSERT INTO messages SELECT i, printf('message %.40c', '.') FROM n;
     INSERT INTO search SELECT 'word' || i FROM n WHERE i < 9;
     INSERT INTO dropped SELECT i, printf('%.50c', 'd'), i + 0.5 FROM n; DROP TABLE dropped;",
];

/// The cases in the repository's `corpus/`.
pub fn stored(repository: &Path) -> Vec<Files> {
    let mut folders: Vec<_> = fs::read_dir(repository.join("corpus")).unwrap().map(|it| it.unwrap().path()).collect();
    folders.sort();
    folders.iter().filter(|path| path.is_dir()).map(|folder| Files::read(folder)).collect()
}

/// Small databases with every kind of table, setting and log between them.
pub fn small() -> Vec<Files> {
    let mut choices = Choices::seeded(0);
    let counter =
        "CREATE TEMP VIEW n AS WITH c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c LIMIT 40) SELECT i FROM c;";
    let mut build = |schema, ending| {
        let script = Script {
            settings: Settings {
                encoding: choices.among(&[Encoding::Utf8, Encoding::Utf8, Encoding::Utf16le, Encoding::Utf16be]),
                vacuum: choices.among(&[Vacuum::None, Vacuum::None, Vacuum::Incremental]),
                reserved: choices.among(&[0, 0, 8]),
                ..Settings::with_page_size(512)
            },
            past: vec![format!("{counter}{schema}")],
            recent: ["id BETWEEN 8 AND 22", "id % 7 = 0"].map(|it| format!("DELETE FROM messages WHERE {it};")).into(),
            unfinished: "DELETE FROM messages WHERE id > 3;".into(),
        };
        Truth::build(&script, ending).files
    };
    SCHEMAS.into_iter().flat_map(|schema| Ending::ALL.map(|ending| build(schema, ending))).collect()
}
