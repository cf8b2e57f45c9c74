//! The user's own SQL.

use super::fixture::{Output, Plan};
use crate::error::Result;
use crate::salvage::after;

fn plan() -> Plan {
    Plan::of(
        "PRAGMA journal_mode = WAL; CREATE TABLE t(x UNIQUE); CREATE TABLE log(x); INSERT INTO t VALUES (1);
         CREATE TRIGGER logged AFTER INSERT ON t BEGIN INSERT INTO log VALUES (new.x); END",
    )
}

fn run(output: &Output, script: &str) -> Result<Vec<String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    after::run(&output.path, file.path(), &output.written)
}

#[test]
fn a_script_may_have_its_own_transactions() {
    let plan = plan();
    let output = plan.salvage();
    let script = "\u{feff}-- a; comment\r\nBEGIN;\r\nINSERT INTO t VALUES (2), (';');\r\nCOMMIT;\r\nBEGIN; \
     DELETE FROM t; ROLLBACK;;\r\n\
                  UPDATE t SET x = 0 WHERE x = 1 /* end";
    let log = run(&output, script).unwrap();
    assert_eq!(log[0], "ran line 3: INSERT INTO t VALUES (2), (';') (2 rows changed)");
    let verification = output.written.verify(&output.path, &plan.schema, 2, &()).unwrap();
    assert_eq!((verification.passed, verification.rows["t"], verification.rows["log"]), (true, 3, 2));
    assert_eq!(output.ask("SELECT x FROM t"), "0 2 ;");
    assert_eq!(output.ask("PRAGMA journal_mode"), "wal");
}

#[test]
fn a_failure_names_its_statement_and_changes_nothing() {
    let output = plan().salvage();
    let before = std::fs::read(&output.path).unwrap();
    for (script, cause) in [
        (
            "PRAGMA journal_mode = OFF; INSERT INTO log VALUES (zeroblob(9000000)); oops",
            "line 1: `oops` failed: near \"oops\": syntax error",
        ),
        ("BEGIN; DELETE FROM t; COMMIT;\n\nSELEC 1;", "line 3: `SELEC 1` failed: near \"SELEC\": syntax error"),
        (
            "INSERT INTO t VALUES (5);\nINSERT INTO t\n VALUES (1);",
            "line 2: `INSERT INTO t VALUES (1)` failed: UNIQUE constraint failed: t.x",
        ),
    ] {
        assert_eq!(run(&output, script).unwrap_err().cause(), cause);
        assert!(std::fs::read(&output.path).unwrap() == before);
    }
}
