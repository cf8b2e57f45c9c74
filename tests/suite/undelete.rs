//! `undo --table`: deleted rows go back when no log is left.

use std::collections::BTreeMap;

use sqlite_rescue::undo::{UndoOptions, undo};
use sqlite_rescue_testkit::{Choices, Contents, Files, open};

use crate::common::{Scene, contents, keep, setting};
use crate::workdir::Workdir;

/// The files after `mistake`, and the contents before it.
fn after_mistake(seed: u64, mistake: &str) -> (Files, Contents) {
    let (folder, mut choices) = (tempfile::tempdir().unwrap(), Choices::seeded(seed));
    let (key, tail) = choices.among(&[
        ("INTEGER PRIMARY KEY", ""),
        ("INTEGER PRIMARY KEY AUTOINCREMENT", ""),
        ("INT", ""),
        ("INT PRIMARY KEY", "WITHOUT ROWID"),
    ]);
    let (size, rows) = (choices.among(&[1024, 4096, 8192]), choices.within(800..=2500));
    let (unique, longest) = (choices.among(&["", "UNIQUE"]), choices.among(&[20, 200, 600]));
    let index = choices.among(&["", "CREATE INDEX by_time ON t(sent);"]);
    let connection = open(&Files::main_path(folder.path())).unwrap();
    let sql = format!(
        "PRAGMA page_size = {size}; PRAGMA secure_delete = OFF; CREATE TABLE other(name TEXT);
         CREATE TABLE t(id {key}, guid TEXT {unique}, sent REAL, body TEXT) {tail}; {index}
         WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows})
         INSERT INTO t SELECT i, printf('g%x', i * 7919), 1e9 + i / 7.0, printf('%d %.*c', i, i * 31 % {longest}, 'x') FROM n;
         UPDATE t SET body = 'changed ' || body WHERE id % 50 = 7; DELETE FROM t WHERE id % 97 = 1;"
    );
    connection.execute_batch(&sql).unwrap();
    let before = Contents::read(&connection).unwrap();
    connection.execute_batch(mistake).unwrap();
    (Files::read(folder.path()), before)
}

#[test]
fn nearly_all_rows_of_an_emptied_or_dropped_table_return() {
    let first = setting("RESCUE_FIRST_SEED").unwrap_or(0);
    for mistake in ["DELETE FROM t", "DROP TABLE t"] {
        let (mut all, mut back, mut older) = (0, 0, 0);
        for seed in first..first + setting("RESCUE_SEEDS").unwrap_or(6) {
            let (files, before) = after_mistake(seed, mistake);
            let (scene, mut options) = (Scene::new(&files), UndoOptions::default());
            (options.salvage, options.tables) = (scene.options(), vec!["t".to_owned()]);
            let report = undo(&scene.source, &options, &()).unwrap();
            let (found, told) = (contents(&scene.output()), &report.assessment.tables["t"]);
            assert!(report.verified && !report.complete && told.noted_rows == told.rows, "seed {seed}");
            let truth: BTreeMap<_, _> = before.tables["t"].rows.iter().map(|row| (&row.key, row)).collect();
            let rows = &found.tables["t"].rows;
            let exact = rows.iter().filter(|row| truth.get(&row.key) == Some(row)).count();
            let differing = rows.iter().filter(|row| truth.get(&row.key).is_some_and(|last| last != row)).count();
            older += differing.saturating_sub(told.partial_rows as usize);
            assert!(
                exact * 100 >= truth.len() * 95,
                "seed {seed}: {exact} of {} {:?}",
                truth.len(),
                keep(seed, &files)
            );
            (all, back) = (all + truth.len(), back + exact);
        }
        println!("{mistake}: {back} of {all} are back, and {older} in an older version");
        assert!(older * 1000 <= all);
    }
}

#[test]
fn a_parent_gets_its_rowid_back_so_that_its_children_rejoin() {
    let dir = Workdir::new();
    dir.store("state.db", 100);
    dir.sql("state.db", "PRAGMA foreign_keys = OFF; DELETE FROM sessions WHERE id = 7");
    let withheld = dir.run("undo state.db --table sessions -o out.db").exits(4).says("1 deleted row went back");
    dir.paste(withheld.suggestion()).exits(3);
    assert_eq!(dir.ask("out.db", "SELECT count(*) FROM messages JOIN sessions ON sessions.id = session"), "100");
    assert_eq!(dir.ask("out.db", "SELECT row_id || kind FROM salvage_notes"), "7carved");
}

#[test]
fn an_old_version_of_a_live_row_stays_out() {
    let dir = Workdir::new();
    dir.sql(
        "state.db",
        "CREATE TABLE t(id INTEGER PRIMARY KEY, guid TEXT UNIQUE, body TEXT);
         WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20) INSERT INTO t SELECT i, 'guid-' || i, 'first text ' || i FROM n;
         UPDATE t SET body = 'a second text, which is longer' WHERE id = 5; DELETE FROM t WHERE id = 12",
    );
    dir.run("undo state.db --table t -o out.db --allow-partial").exits(3).says("earlier version of a live row");
    assert_eq!(dir.ask("out.db", "SELECT count(*) FROM t"), "20");
    assert_eq!(
        dir.ask("out.db", "SELECT body FROM t WHERE id IN (5, 12)"),
        "a second text, which is longer first text 12"
    );
}

#[test]
fn a_backup_supplies_the_rows_and_the_definition_that_were_wiped() {
    let dir = Workdir::new();
    dir.store("old.db", 100);
    dir.write("state.db", dir.read("old.db"));
    dir.sql("state.db", "PRAGMA secure_delete = ON; DROP TABLE messages");
    dir.run("undo state.db --table messages -o out.db --allow-partial").exits(2).says("--backup");
    dir.run("undo state.db --table messages --backup old.db -o out.db --allow-partial").exits(3).says("by_session");
    assert_eq!(dir.messages("out.db"), 100);
    assert_eq!(dir.ask("out.db", "SELECT DISTINCT kind FROM salvage_notes"), "backup");
}
