//! `--load-extension`, with the extension in `tests/extension`.

use std::ffi::CString;
use std::process::Command;
use std::ptr;

use rusqlite::{Connection, ffi};
use serde_json::json;
use sqlite_rescue::{SalvageOptions, salvage};

use crate::workdir::{Run, Workdir};

/// A folder with the extension as `sample.so`.
fn with_extension() -> Workdir {
    let (workdir, source) = (Workdir::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/extension/sample.c"));
    Run::of(Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(workdir.path("sample.so"))).exits(0);
    workdir
}

fn application(workdir: &Workdir, name: &str) -> Connection {
    let db = Connection::open(workdir.path(name)).unwrap();
    let path = CString::new(workdir.path("sample.so").to_str().unwrap()).unwrap();
    // SAFETY: the connection is open, and the extension is our own.
    let status = unsafe {
        ffi::sqlite3_enable_load_extension(db.handle(), 1);
        ffi::sqlite3_load_extension(db.handle(), path.as_ptr(), ptr::null(), ptr::null_mut())
    };
    assert_eq!(status, ffi::SQLITE_OK);
    db
}

/// Makes `state.db`, in which everything that depends on the extension has lost all its pages.
fn damaged_database(workdir: &Workdir) {
    let db = application(workdir, "state.db");
    db.execute_batch(
        "CREATE TABLE t(name TEXT CHECK (checksum(name) > 0)); CREATE VIRTUAL TABLE numbers USING three;
         CREATE UNIQUE INDEX i_sorted ON t(name COLLATE from_the_end); CREATE INDEX i_sum ON t(checksum(name));
         CREATE INDEX i_some ON t(name) WHERE name LIKE 'a';
         CREATE VIRTUAL TABLE f USING fts5(name, tokenize=commas);
         WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
         INSERT INTO t SELECT char(97 + i % 3) || ',two words,' || i FROM n;
         INSERT INTO f SELECT name FROM t",
    )
    .unwrap();
    let mut query = db.prepare("SELECT pageno FROM dbstat WHERE name GLOB 'i_*' OR name = 'f_data'").unwrap();
    let pages: Vec<u32> = query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    let mut bytes = workdir.read("state.db");
    pages.into_iter().for_each(|page| bytes[(page as usize - 1) * 4096..][..4096].fill(0));
    workdir.write("state.db", bytes);
}

#[track_caller]
fn assert_usable(db: &Connection) {
    let ask = |sql| db.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap();
    assert_eq!(ask("PRAGMA integrity_check"), "ok");
    assert_eq!(ask("SELECT '' || count(*) FROM f('\"two words\"')"), "300");
    assert_eq!(ask("SELECT '' || count(*) FROM t INDEXED BY i_some WHERE name LIKE 'a'"), "100");
}

#[test]
fn what_depends_on_an_extension_is_rebuilt_and_verified() {
    let workdir = with_extension();
    damaged_database(&workdir);
    let report = workdir.run("salvage state.db -o new.db --load-extension sample.so --json").exits(0).json();
    assert_eq!([&report["unchecked"], &report["reindex"], &report["warnings"]], [&json!([]); 3]);
    assert_eq!(report["tables"]["numbers"]["rows"], 3);
    assert_usable(&application(&workdir, "new.db"));

    let mut options = SalvageOptions::default();
    (options.output, options.extensions) = (Some(workdir.path("library.db")), vec![workdir.path("sample.so")]);
    assert!(salvage(&workdir.path("state.db"), &options, &()).unwrap().complete);
    assert_usable(&application(&workdir, "library.db"));
}

#[test]
fn without_it_the_report_has_the_statements_that_finish_the_job() {
    let workdir = with_extension();
    damaged_database(&workdir);
    workdir.run("salvage state.db -o new.db").exits(4).says("3 indexes for the application to rebuild");
    let report = workdir.run("salvage state.db -o new.db --allow-partial --json").exits(3).json();
    let statements = ["REINDEX \"i_sorted\";", "REINDEX \"i_sum\";", "INSERT INTO \"f\"(\"f\") VALUES ('rebuild');"];
    assert_eq!((&report["verified"], &report["reindex"]), (&json!(true), &json!(statements)));
    let db = application(&workdir, "new.db");
    // Nothing in the file shows that LIKE is another.
    db.execute_batch(&(statements.concat() + "REINDEX i_some")).unwrap();
    assert_usable(&db);
}

#[test]
fn a_file_that_is_no_extension_is_refused_and_an_extension_is_never_overwritten() {
    let workdir = with_extension();
    workdir.store("state.db", 10);
    workdir.write("notes.txt", "no library");
    workdir
        .run("salvage state.db --load-extension notes.txt")
        .exits(2)
        .says("notes.txt: cannot load it as an extension");
    workdir.run("salvage state.db --load-extension sample.so -o sample.so --overwrite").exits(1);
    assert_eq!(workdir.names(), ["notes.txt", "sample.so", "state.db"]);
}

#[test]
fn sql_still_cannot_load_anything() {
    let workdir = with_extension();
    workdir.store("state.db", 10);
    workdir.write("after.sql", "SELECT load_extension('./sample.so')");
    workdir.run("salvage state.db --load-extension sample.so --after after.sql").exits(1).says("not authorized");
}
