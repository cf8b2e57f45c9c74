//! What keeps an operator from giving up rows unawares, and a partial result from stopping its application.

use serde_json::json;

use crate::workdir::{Workdir, more_messages};

const SERIES: &str = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300)";

fn without_first_page(dir: &Workdir, name: &str) {
    let mut bytes = dir.read(name);
    bytes[..1024].fill(0);
    dir.write(name, bytes);
}

#[test]
fn a_backup_fetched_just_now_does_not_outrank_its_descendant() {
    let dir = Workdir::new();
    dir.store("backup.db", 100);
    dir.write("state.db", dir.read("backup.db"));
    dir.sql("state.db", &more_messages(50));
    dir.age("state.db", 5);
    let ranking = dir.run("rank backup.db state.db --json").exits(0).json();
    assert_eq!((&ranking["choice"], &ranking["merge"]), (&json!("state.db"), &json!(null)));
    assert_eq!(ranking["candidates"][1]["age"]["origin"], "content");
}

#[test]
fn copies_that_have_parted_get_a_merge_and_an_install_says_what_it_gives_up() {
    let dir = Workdir::new();
    dir.store("state.db", 100);
    dir.write("newer.db", dir.read("state.db"));
    dir.sql("newer.db", &more_messages(50));
    dir.age("newer.db", 5);
    dir.sql("state.db", &more_messages(3).replace("message %d", "since the restore %d"));
    dir.run("salvage newer.db -o alone.db").exits(0);
    let plan = dir.run("install alone.db --over state.db --dry-run --json").exits(0).json();
    assert_eq!(plan["given_up"], json!([{"table": "messages", "rows": 3, "changed": 0}]));
    dir.run("salvage state.db --backup newer.db -o filled.db")
        .exits(0)
        .says("gave no rows")
        .says("merge state.db newer.db");

    let ranked = dir.run("rank state.db newer.db").exits(0).says("after they parted");
    dir.paste(dir.paste(ranked.suggestion()).exits(0).suggestion()).exits(0);
    assert_eq!(dir.messages("state.db"), 153);
}

#[test]
fn a_fresh_database_is_offered_as_the_schema() {
    let dir = Workdir::new();
    dir.store("old.db", 200);
    dir.store("fresh.db", 0);
    without_first_page(&dir, "old.db");
    let alone = dir.run("salvage old.db --allow-partial -o out.db").exits(3).says("--schema");
    assert!(!alone.out.contains("--over"));
    let installed = dir.run("install out.db --over fresh.db --allow-partial --dry-run").exits(0);
    assert!(installed.out.starts_with("The result has none of an application's tables"), "{}", installed.out);
    let ranking = dir.run("rank old.db fresh.db --json").json();
    assert_eq!(ranking["recommendation"]["source"], "old.db");
    assert_eq!(ranking["recommendation"]["schema"], "fresh.db");
}

#[test]
fn on_a_terminal_a_result_without_common_tables_needs_a_yes() {
    let dir = Workdir::new();
    dir.store("state.db", 10);
    dir.sql("foreign.db", "CREATE TABLE x(a)");
    dir.run("salvage foreign.db -o out.db").exits(0);
    let install =
        format!("script -qec '{} install out.db --over state.db' /dev/null", env!("CARGO_BIN_EXE_sqlite-rescue"));
    dir.paste(&format!("echo n | {install}")).exits(1).says("no table in common");
    assert_eq!(dir.messages("state.db"), 10);
    dir.paste(&format!("echo y | {install}")).exits(0);
    assert_eq!(dir.ask("state.db", "SELECT name FROM sqlite_schema"), "x");
}

#[test]
fn a_snapshot_saves_a_deleted_wal_unasked() {
    let dir = Workdir::new();
    dir.store("state.db", 10);
    let mut application = dir.start_application("state.db");
    assert_eq!(application.ask(&more_messages(5)), "ok");
    std::fs::remove_file(dir.path("state.db-wal")).unwrap();
    let snapshot = dir.run("snapshot state.db --dest kept").exits(0).says("saved too");
    drop(application);
    dir.paste(snapshot.suggestion()).exits(0);
    assert_eq!(dir.messages("recovered.db"), 15);
}

#[test]
fn snapshots_at_one_moment_each_get_a_folder() {
    let dir = Workdir::new();
    dir.store("state.db", 1);
    let runs: Vec<_> = (0..6)
        .map(|_| {
            dir.command("snapshot state.db --dest kept --json").stdout(std::process::Stdio::null()).spawn().unwrap()
        })
        .collect();
    assert!(runs.into_iter().all(|mut run| run.wait().unwrap().success()));
    assert_eq!(std::fs::read_dir(dir.path("kept")).unwrap().count(), 6);
}

/// A shop that has lost a leaf of its products. Returns how many products that is.
fn shop(dir: &Workdir) -> u64 {
    dir.sql(
        "state.db",
        &format!(
            "PRAGMA page_size = 1024; CREATE TABLE maker(id INTEGER PRIMARY KEY, name TEXT NOT NULL);
             CREATE TABLE product(id INTEGER PRIMARY KEY, maker INT NOT NULL REFERENCES maker, name TEXT NOT NULL,
                 meta TEXT NOT NULL CHECK (json_valid(meta)), price INT NOT NULL CHECK (price BETWEEN 5 AND 999));
             CREATE TABLE line(id INTEGER PRIMARY KEY, product INT NOT NULL REFERENCES product);
             CREATE TABLE remark(line INT REFERENCES line); INSERT INTO maker VALUES (1, 'one');
             {SERIES} INSERT INTO product SELECT i, 1, 'product ' || i, json_object('n', i), 5 + i FROM n;
             {SERIES} INSERT INTO line SELECT i, i FROM n; INSERT INTO remark SELECT id FROM line;"
        ),
    );
    dir.zero_page("state.db", "name = 'product' AND pagetype = 'leaf' LIMIT 1 OFFSET 2")
}

#[test]
fn placeholders_meet_their_constraints_and_leave_no_orphan() {
    let dir = Workdir::new();
    let lost = shop(&dir);
    dir.run("salvage state.db -o out.db --allow-partial --placeholders --fill product.name=gone-{n}").exits(3);
    assert_eq!(dir.ask("out.db", "PRAGMA foreign_key_check"), "");
    let sql = "SELECT count(*), count(DISTINCT name), min(meta), min(price) >= 5 FROM product WHERE name GLOB 'gone-*'";
    assert_eq!(dir.ask("out.db", sql), format!("{lost} {lost} {{}} 1"));
    dir.run("salvage state.db -o unused.db --allow-partial --fill line.product=1").exits(3).says("not needed");
    dir.run("salvage state.db --fill product.colour=red").exits(2).says("no such column");
}

#[test]
fn orphans_go_aside_only_on_request_and_take_their_children() {
    let dir = Workdir::new();
    let lost = shop(&dir);
    dir.run("salvage state.db -o kept.db --allow-partial").exits(3).says("no parent in product");
    dir.run("salvage state.db -o out.db --allow-partial --orphans aside").exits(3);
    assert_eq!(dir.ask("out.db", "PRAGMA foreign_key_check"), "");
    let sql = "SELECT count(*), (SELECT count(*) FROM lost_and_found) FROM remark";
    assert_eq!(dir.ask("out.db", sql), format!("{} {}", 300 - lost, 2 * lost));
}

#[test]
fn a_script_says_what_had_no_effect() {
    let dir = Workdir::new();
    dir.sql("state.db", "CREATE TABLE t(a); INSERT INTO t VALUES (1)");
    let after = |script: &str| {
        dir.write("x.sql", script);
        dir.run("salvage state.db -o out.db --overwrite --after x.sql").exits(0)
    };
    after("-- nothing but this\n").says("ran nothing");
    after("PRAGMA page_size = 512; PRAGMA foreign_keys = ON;\nPRAGMA user_verison = 3")
        .says("no effect in line 1: PRAGMA page_size")
        .says("no effect in line 1: PRAGMA foreign_keys")
        .says("no effect in line 2");
    assert!(
        !after("-- mend\rUPDATE t SET a = 2;\rPRAGMA journal_mode = WAL; PRAGMA user_version(4)")
            .out
            .contains("no effect")
    );
    assert_eq!(dir.ask("out.db", "SELECT * FROM t, pragma_journal_mode, pragma_user_version"), "2 wal 4");
}

#[test]
fn a_statement_of_a_schema_that_cannot_be_read_is_named() {
    let dir = Workdir::new();
    dir.store("state.db", 50);
    without_first_page(&dir, "state.db");
    let sessions = "CREATE TABLE sessions(id INTEGER PRIMARY KEY, title TEXT, opened REAL, tokens INT);";
    dir.write(
        "s.sql",
        format!("{sessions}\nCREATE\u{a0}TABLE\u{a0}messages(id, session, body);\nCREATE TABLE x AS SELECT 1;"),
    );
    let run = dir.run("inspect state.db --schema s.sql").exits(3);
    run.says("s.sql, line 2: it has no-break spaces").says("s.sql, line 3: only SQLite");
}

#[test]
fn many_tables_in_doubt_for_one_reason_share_a_line() {
    let dir = Workdir::new();
    let tables: String = (0..12).map(|n| format!("CREATE TABLE t{n}(a); INSERT INTO t{n} VALUES (1);")).collect();
    dir.sql("state.db", &tables);
    dir.paste("gzip state.db && truncate -s -4 state.db.gz").exits(0);
    let run = dir.run("salvage state.db.gz --allow-partial").exits(3).says("12 tables with 12 rows may lack some");
    let last: Vec<_> = run.out.lines().rev().take(3).collect();
    assert!(last[0].contains(" install ") && last[2].starts_with("Partial:"), "{}", run.out);
}
