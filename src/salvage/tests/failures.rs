//! Hostile schemas, and outputs that go wrong.

use std::path::Path;

use super::fixture::{Plan, series};
use crate::error::ErrorKind;
use crate::salvage::sqlite::{Db, Target, TimeSpent};

#[test]
fn sql_after_a_definition_is_never_run() {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("made.db");
    let mut plan = Plan::of("CREATE TABLE t(x); CREATE VIEW v AS SELECT 1; INSERT INTO t VALUES (1)");
    plan.redefine("(x)", &format!("(x); ATTACH '{}' AS a; CREATE TABLE a.t(x)", target.display()));
    plan.redefine("SELECT 1", &format!("SELECT 1; VACUUM INTO '{}'", target.display()));
    assert_eq!(plan.salvage().ask("SELECT x FROM t"), "1");
    assert!(!target.exists());
}

#[test]
fn a_view_that_never_ends_is_given_up() {
    let mut plan = Plan::of(
        "CREATE VIEW v AS WITH RECURSIVE n(id) AS (VALUES (1) UNION ALL SELECT id + 1 FROM n) SELECT id, 'a' AS \
         x FROM n;
         CREATE VIRTUAL TABLE f USING fts5(x, content=v, content_rowid=id)",
    );
    plan.lose("f_data", ..);
    let output = plan.salvage();
    assert!(output.verification.unchecked[0].contains("more work"), "{:?}", output.verification.unchecked);
    assert!(output.written.warnings[0].contains("so it is empty"));
}

#[test]
fn gated_functions_answer_as_the_real_ones() {
    let calls = "instr(a, b), replace(a, b, 'é'), a LIKE b, a LIKE b ESCAPE 'x', a GLOB b, trim(a, b), ltrim(a, b),
        rtrim(a, b), unhex(a, b), json_array(json_patch(json_object('k', hex(a)), '{\"l\": 1}')), jsonb_patch('{}', '[1]')";
    for encoding in ["UTF-8", "UTF-16le", "UTF-16be"] {
        let output = Plan::of(&format!(
            "PRAGMA encoding = '{encoding}'; CREATE TABLE t(a, b); CREATE INDEX i ON t({calls});
             WITH v(v) AS (VALUES (NULL), (12), (1.5), (''), ('1'), ('ä%'), ('Ärger ä1'), ('2a 1f'), (x'3100'), (x''))
             INSERT INTO t SELECT a.v, b.v FROM v AS a, v AS b"
        ))
        .salvage();
        // The entries were made by the real functions, and checked through the gates.
        assert!(output.verification.passed && output.written.findings.iter().next().is_none(), "{encoding}");
    }
}

#[test]
fn a_file_that_changed_is_checked_again_and_left_alone() {
    let plan = Plan::of(&format!(
        "PRAGMA journal_mode = WAL; CREATE TABLE t(x); {} INSERT INTO t SELECT i FROM n",
        series(3000)
    ));
    let output = plan.salvage();
    let mut bytes = std::fs::read(&output.path).unwrap();
    bytes[3 * 4096..4 * 4096].fill(0);
    bytes[27] ^= 1;
    std::fs::write(&output.path, &bytes).unwrap();
    let verification = output.written.verify(&output.path, &plan.schema, 1, &()).unwrap();
    assert!(verification.opens_cleanly && !verification.passed);
    assert!(verification.integrity_check[0].contains("page 4"), "{verification:?}");
    assert!(std::fs::read(&output.path).unwrap() == bytes);
    assert_eq!(output.path.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn a_full_database_is_a_lack_of_space() {
    let path = Path::new("out.db");
    let db = Db::scratch(Target::new(path, path, Path::new("."), &TimeSpent::default())).unwrap();
    let failure = db.run("PRAGMA max_page_count = 2; CREATE TABLE t AS SELECT zeroblob(99999)").unwrap_err();
    assert_eq!(failure.into_error().kind(), ErrorKind::NoSpace);
}

#[test]
fn temporary_files_go_to_the_work_folder() {
    let output = Plan::of("CREATE TABLE t(x)").salvage();
    let spill = |work_dir: &Path| {
        let db = Db::draft(Target::new(&output.path, &output.path, work_dir, &TimeSpent::default())).unwrap();
        db.run("PRAGMA cache_spill = ON; CREATE TEMP TABLE big AS SELECT zeroblob(9000000)")
    };
    let folder = output.path.parent().unwrap();
    assert!(spill(folder).is_ok());
    assert!(spill(&folder.join("missing")).is_err());
}
