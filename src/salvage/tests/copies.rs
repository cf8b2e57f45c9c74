//! What is sound comes out the same, and what is added is laid out as promised.

use super::fixture::{Plan, Record, series};
use crate::finding::Code;
use crate::format::{Encoding, Geometry, Value};
use crate::plan::NoteKind;

fn varied(pragmas: &str) -> Plan {
    let n = series(700);
    Plan::of(&format!(
        "{pragmas};
         CREATE TABLE a(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE COLLATE NOCASE, price REAL, data,
                        half AS (price / 2), big AS (price > 9) STORED, CHECK (price > 0)) ;
         CREATE TABLE b(v, k1, k2 TEXT, PRIMARY KEY (k2 DESC, k1)) WITHOUT ROWID;
         CREATE TABLE c(rowid, oid, _rowid_, n INTEGER PRIMARY KEY DESC);
         CREATE TABLE log(line);
         CREATE INDEX a_price ON a(price DESC, data);
         CREATE INDEX a_part ON a(length(name)) WHERE price < 50;
         CREATE INDEX b_v ON b(v);
         CREATE VIEW v AS SELECT * FROM a;
         {n} INSERT INTO a(name, price, data) SELECT iif(i % 9, 'n' || i, NULL), i / 4.0, iif(i % 3, NULL, \
          zeroblob(i * 9)) FROM n;
         {n} INSERT INTO b SELECT iif(i % 5, i * 7 % 31, NULL), i, 'k' || (i % 40) FROM n;
         INSERT INTO c VALUES (5, 6, 7, 77), ('', x'', 1e300, -1);
         DELETE FROM a WHERE id > 690;
         CREATE TRIGGER t AFTER INSERT ON a BEGIN INSERT INTO log VALUES (new.id); END;
         ANALYZE"
    ))
}

#[test]
fn every_kind_of_table_and_setting_is_copied() {
    varied("PRAGMA page_size = 512; PRAGMA user_version = -1; PRAGMA application_id = 9; PRAGMA journal_mode = WAL")
        .copy();
    varied("PRAGMA page_size = 65536; PRAGMA encoding = 'UTF-16be'; PRAGMA auto_vacuum = 1").copy();
    let mut plan = varied("PRAGMA encoding = 'UTF-16le'; PRAGMA auto_vacuum = 2");
    let encoding = plan.settings.geometry.encoding;
    plan.settings.geometry = Geometry::new(plan.settings.geometry.page_size, 17).unwrap();
    plan.settings.geometry.encoding = encoding;
    plan.chunk_size = Some(7);
    assert_eq!(plan.copy().verification.rows["a"], 690);
}

#[test]
fn a_database_without_tables_keeps_its_settings() {
    Plan::of("PRAGMA encoding = 'UTF-16be'; PRAGMA user_version = 3; CREATE TABLE t(x); DROP TABLE t").copy();
}

#[test]
fn rebuilt_indexes_equal_the_originals() {
    let mut plan = varied("");
    plan.inexact.extend(["a", "b", "c"].map(str::to_owned));
    plan.copy();
}

#[test]
fn text_keeps_its_bytes_in_every_encoding() {
    for encoding in Encoding::ALL {
        let mut plan = Plan::of(&format!("PRAGMA encoding = '{}'; CREATE TABLE t(x TEXT)", encoding.name()));
        let long = [&[0xfe, 0xff][..], &[0xd8; 5000]].concat();
        let texts: [&[u8]; 6] = [b"\xff\xfea\0", b"\xfe\xff\0a", b"\0\xd8\xd8\0", b"\xef\xbb\xbfx", b"", &long];
        let record = |(rowid, text): (i64, &[u8])| Record {
            rowid: Some(rowid),
            values: vec![Value::Text(text.to_vec().into())],
            note: None,
        };
        plan.edit("t").extend((-2..).zip(texts).map(record));
        plan.copy();
    }
}

#[test]
fn sqlites_own_collations_get_no_stand_in_in_utf16() {
    let mut plan = Plan::of(
        "PRAGMA encoding = 'UTF-16le'; CREATE TABLE t(a COLLATE NOCASE UNIQUE, b COLLATE RTRIM); CREATE INDEX i ON t(b);
         INSERT INTO t VALUES ('B', 'x '), ('a', 'x'), ('C', 'x ')",
    );
    plan.copy();
    plan.edit("t");
    assert_eq!(plan.copy().ask("SELECT a FROM t WHERE a >= 'A' ORDER BY a"), "a B C");
}

#[test]
fn an_old_schema_format_keeps_ignoring_desc() {
    let mut plan = Plan::of("CREATE TABLE t(x); CREATE INDEX i ON t(x DESC); INSERT INTO t VALUES (1), (2), (3)");
    plan.trees.get_mut("i").unwrap().reverse();
    plan.settings.ignores_desc = true;
    assert_eq!(plan.copy().ask("SELECT x FROM t ORDER BY x DESC"), "3 2 1");
}

fn foreign() -> Plan {
    let n = series(900);
    Plan::of(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT UNIQUE COLLATE backwards, n, d AS (twice(n)) NOT NULL,
                        s AS (twice(n)) STORED, CHECK (twice(n) NOT NULL), CHECK (n <> 'bad'));
         CREATE TABLE w(k TEXT COLLATE backwards PRIMARY KEY, v) WITHOUT ROWID;
         CREATE INDEX down ON t(n, name DESC);
         CREATE INDEX doubled ON t(twice(n)) WHERE twice(id) > 20;
         CREATE INDEX known ON t(n);
         CREATE INDEX by_v ON w(v);
         {n} INSERT INTO t(name, n) SELECT 'n' || (i * 7919 % 1000), i % 7 FROM n;
         {n} INSERT INTO w SELECT 'k' || i, i % 3 FROM n"
    ))
}

#[test]
fn the_applications_collations_and_functions_cost_nothing() {
    let output = foreign().copy();
    assert_eq!(output.ask("PRAGMA integrity_check"), "ok");
    let unchecked = output.verification.unchecked.join("\n");
    assert!(unchecked.contains("index down: no such collation sequence: backwards"), "{unchecked}");
    assert!(unchecked.contains("index doubled") && !unchecked.contains("index known"), "{unchecked}");
}

#[test]
fn such_indexes_stay_exact_when_rows_are_lost() {
    let mut plan = foreign();
    plan.lose("t", 100..200);
    plan.edit("w").drain(5..50);
    let output = plan.salvage();
    assert_eq!(output.ask("PRAGMA integrity_check"), "ok");
    assert_eq!(output.ask("SELECT count(*) FROM t UNION ALL SELECT count(*) FROM w"), "800 855");
}

#[test]
fn the_rest_of_such_a_table_is_still_checked() {
    let mut plan = foreign();
    plan.change("t", 3, 2, "bad", NoteKind::Suspect);
    let output = plan.salvage();
    assert_eq!(output.ask("SELECT id FROM lost_and_found"), "4");
    assert_eq!(output.ask("PRAGMA integrity_check"), "ok");
}

#[test]
fn notes_and_strays_get_tables_with_free_names() {
    let mut plan = Plan::of(
        "CREATE TABLE lost_and_found(x); CREATE TABLE t(a, b); CREATE TABLE w(k, n, v, PRIMARY KEY (k, n)) \
         WITHOUT ROWID;
         INSERT INTO t VALUES (1, 2); INSERT INTO w VALUES ('it''s', 2, 3)",
    );
    plan.change("t", 0, 1, "cut", NoteKind::Partial);
    plan.change("w", 0, 2, "old", NoteKind::Backup);
    let stray = |rowid, fields| Record { rowid, values: vec![Value::Integer(4); fields], note: None };
    plan.strays = vec![stray(Some(5), 1), stray(None, 2500), stray(Some(5), 2)];
    let output = plan.salvage();
    assert_eq!(
        output.ask("SELECT * FROM salvage_notes"),
        "t|1|NULL|partial|b|7|changed w|NULL|'it''s', 2|backup|v|7|changed"
    );
    let strays = output.written.lost_and_found_table.as_ref().unwrap();
    let query = format!("SELECT rootpgno, pgno, nfield, id, c0, c1, c1995 FROM {strays}");
    assert_eq!(output.ask(&query), "8|9|1|5|4|NULL|NULL 8|9|2500|NULL|4|4|4 8|9|2|5|4|4|NULL");
    assert_eq!(output.codes(), [Code::LimitReached]);
}

#[test]
fn the_sequence_never_falls_behind_the_rows() {
    let mut plan = Plan::of(
        "CREATE TABLE a(id INTEGER PRIMARY KEY AUTOINCREMENT); CREATE TABLE b(id INTEGER PRIMARY KEY AUTOINCREMENT);
         CREATE TABLE c(id INTEGER PRIMARY KEY AUTOINCREMENT);
         INSERT INTO a VALUES (5), (9); INSERT INTO b VALUES (6); INSERT INTO c VALUES (7); DELETE FROM a WHERE id = 9",
    );
    plan.edit("sqlite_sequence")[1].values[1] = Value::Integer(2);
    plan.lose("sqlite_sequence", 3..);
    assert_eq!(plan.salvage().ask("SELECT * FROM sqlite_sequence"), "a|9 b|6 c|7");
}

#[test]
fn unselected_tables_and_damaged_statistics_are_empty() {
    let mut plan = varied("");
    plan.unselected.insert("a".to_owned());
    plan.lose("sqlite_stat1", 1..2);
    let rows = plan.salvage().verification.rows;
    assert_eq!([rows["a"], rows["b"], rows["sqlite_stat1"]], [0, 700, 0]);
}

#[test]
fn many_tables_keep_their_own_rows() {
    let tables: String =
        (0..150).map(|at| format!("CREATE TABLE t{at}(x UNIQUE); INSERT INTO t{at} VALUES ({at});")).collect();
    Plan::of(&format!(
        "PRAGMA page_size = 512; PRAGMA encoding = 'UTF-16le'; PRAGMA auto_vacuum = 1; BEGIN; {tables} COMMIT"
    ))
    .copy();
}
