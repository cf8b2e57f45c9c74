//! The page size and the reserved bytes of a file whose header is lost.

use rusqlite::Connection;
use sqlite_rescue_testkit::{Files, Settings, Truth};

use crate::redundancy::salvage;
use crate::workdir::Workdir;

#[test]
fn reserved_bytes_and_a_lost_header_do_not_hide_the_page_size_of_a_file_of_blobs() {
    for rows in (240..272).step_by(4) {
        let truth = Truth::from_sql(
            Settings { reserved: 16, ..Settings::with_page_size(2048) },
            &format!(
                "CREATE TABLE t(id INTEGER PRIMARY KEY, data BLOB);
                 WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
                 INSERT INTO t SELECT i + 200, CAST(printf('%.*c', iif(i % 9, 30060, 1900), 'x') AS BLOB) FROM n"
            ),
        );
        let mut image = truth.image.clone();
        image[..100].fill(0);
        let (report, _) = salvage(&Files::single(&image), |_, _| {});
        assert!(report.complete, "{rows} rows: {:?}", report.assessment.findings.first());
    }
}

#[test]
fn a_wal_whose_vacuum_reserves_more_bytes_is_applied() {
    let dir = Workdir::new();
    dir.store("live.db", 200);
    let connection = Connection::open(dir.path("live.db")).unwrap();
    Settings { reserved: 32, ..Settings::with_page_size(1024) }.reserve_bytes(&connection);
    connection.execute_batch("VACUUM; DELETE FROM messages WHERE id > 150").unwrap();
    dir.write("a.db", dir.read("live.db"));
    dir.write("a.db-wal", dir.read("live.db-wal"));
    dir.run("salvage a.db -o out.db").exits(0);
    assert_eq!((dir.read("a.db")[20], dir.read("out.db")[20], dir.messages("out.db")), (0, 32, 150));
    dir.run("salvage a.db -o before.db --as-of 0").exits(0);
    assert_eq!((dir.read("before.db")[20], dir.messages("before.db")), (0, 200));
}

#[test]
fn a_vacuum_that_reserves_more_bytes_changes_no_row_in_the_history() {
    let dir = Workdir::new();
    dir.store("live.db", 200);
    let connection = Connection::open(dir.path("live.db")).unwrap();
    connection.execute_batch("DELETE FROM messages WHERE id > 190").unwrap();
    Settings { reserved: 32, ..Settings::with_page_size(1024) }.reserve_bytes(&connection);
    connection.execute_batch("VACUUM; DELETE FROM messages WHERE id > 150").unwrap();
    dir.write("a.db", dir.read("live.db"));
    dir.write("a.db-wal", dir.read("live.db-wal"));
    for (commit, rows) in [(1, 160), (3, 190)] {
        dir.run(&format!("undo a.db --commit {commit} -o undone{commit}.db")).exits(0);
        assert_eq!(dir.messages(format!("undone{commit}.db")), rows);
    }
    let listing = dir.run("history a.db --json").exits(0);
    let vacuum: serde_json::Value = serde_json::from_str(listing.out.lines().nth(1).unwrap()).unwrap();
    assert_eq!(format!("{} {} {}", vacuum["vacuum"], vacuum["complete"], vacuum["tables"]), "true true {}");
}

#[test]
fn a_wal_settles_the_page_size_of_a_lone_leaf_without_a_header() {
    for len in (1400..1700).step_by(37) {
        let dir = Workdir::new();
        let connection = Connection::open(dir.path("live.db")).unwrap();
        connection.execute_batch("PRAGMA page_size = 512").unwrap();
        Settings { reserved: 31, ..Settings::with_page_size(512) }.reserve_bytes(&connection);
        let fill = format!("CREATE TABLE t(name TEXT); INSERT INTO t VALUES (printf('%.{len}c', 'x')), ('a');");
        connection.execute_batch(&format!("{fill} PRAGMA journal_mode = WAL; CREATE TABLE u(x)")).unwrap();
        dir.write("a.db", [&[0xff; 512][..], &dir.read("live.db")[512..]].concat());
        dir.write("a.db-wal", dir.read("live.db-wal"));
        dir.run("salvage a.db -o out.db --allow-partial");
        assert_eq!(dir.read("out.db")[16..18], 512u16.to_be_bytes(), "{len} bytes");
    }
}
