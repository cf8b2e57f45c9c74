//! SQL text gives the rows that running it would.

use super::meaning::{AWKWARD, MODULES};
use super::*;

fn texts(rows: Vec<Entry>) -> Vec<[String; 4]> {
    let text = |entry: Entry| [entry.name, entry.kind, entry.table_name, entry.sql.unwrap_or_default()];
    let mut rows: Vec<_> = rows.into_iter().filter(|entry| !entry.name.starts_with("sqlite_stat")).map(text).collect();
    rows.sort();
    rows
}

fn assert_same(saved: &[u8], script: &str) {
    let (schema, flaws) = build(read_script(&crate::source::script_text(saved)).entries);
    assert_eq!(flaws, []);
    assert!(kept(&schema).iter().all(|entry| entry.borrowed && entry.root.is_none()));
    let (ours, expected) = (texts(kept(&schema)), texts(entries(&database(script))));
    ours.iter().zip(&expected).for_each(|(ours, expected)| assert_eq!(ours, expected));
    assert_eq!(ours.len(), expected.len());
}

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let script = format!("{AWKWARD}{MODULES}").replace(" -- why\n", "");
    for encoding in Encoding::ALL {
        // UTF-16 is known by its byte order mark.
        let marks: &[&str] = if encoding == Encoding::Utf8 { &["", "\u{feff}"] } else { &["\u{feff}"] };
        for mark in marks {
            for line_end in ["\n", "\r\n", "\r"] {
                assert_same(&encoding.encode(&format!("{mark}{}", script.replace('\n', line_end))), &script);
            }
        }
    }
}

#[test]
fn migrations_are_applied() {
    let script = "create  table if not exists main.t (a, b, UNIQUE(a)); CREATE TABLE IF NOT EXISTS t(other);
        CREATE TEMP TABLE scratch(a); CREATE INDEX on_scratch ON scratch(a); CREATE TABLE temp.more(a);
        CREATE TABLE old(a); CREATE INDEX on_old ON old(a); DROP TABLE old; DROP VIEW IF EXISTS none;
        CREATE TABLE new(x, y, z); CREATE INDEX on_old ON NEW(x); ALTER TABLE new RENAME TO old;
        ALTER TABLE old DROP COLUMN y; ALTER TABLE old RENAME COLUMN x TO w; ALTER TABLE old DROP z;
        INSERT INTO t VALUES ('CREATE TABLE no(a);', 2); ALTER TABLE t ADD c TEXT DEFAULT ';'";
    assert_same(script.as_bytes(), script);
}

#[test]
fn the_shells_listings_are_understood() {
    let script = "CREATE VIRTUAL TABLE f USING fts5(a, tokenize='porter'); CREATE VIEW v AS SELECT 1 AS x";
    let dump = ".open it's.db\nPRAGMA writable_schema=ON;\nBEGIN TRANSACTION;
        INSERT INTO sqlite_schema(type,name,tbl_name,rootpage,sql)VALUES('table','f','f',0,
        'CREATE VIRTUAL TABLE f USING fts5(a, tokenize=''porter'')');
        CREATE TABLE IF NOT EXISTS 'f_data'(id INTEGER PRIMARY KEY, block BLOB);
        INSERT INTO f_data VALUES(1,X'');\nCREATE VIEW v AS SELECT 1 AS x;\nCOMMIT;\n";
    let listing = "sqlite> .schema\nCREATE VIRTUAL TABLE f USING fts5(a, tokenize='porter')\n/* f(a) */;
        CREATE VIEW v AS SELECT 1 AS x\n/* v(x) */;\nsqlite> ";
    for saved in [dump, listing, &script.replace(';', "\n"), &format!("```sql\n{script};\n```\n")] {
        assert_same(saved.as_bytes(), script);
    }
}
