use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use sqlite_rescue_testkit::Promise::*;
use sqlite_rescue_testkit::{Choices, Ending, Files, Promise, Script, Settings, Truth, Verdict, Wreck, judge};

const NOTES: &str = "CREATE TABLE salvage_notes(table_name, row_id, row_key, kind, columns, page, detail);";

fn truth() -> Truth {
    let past = "CREATE TABLE t(id INTEGER PRIMARY KEY, body); CREATE INDEX by_body ON t(body);
                INSERT INTO t VALUES (1, 'one'), (2, 'two'), (3, 'three'), (4, 'four');
                CREATE TABLE w(k PRIMARY KEY) WITHOUT ROWID; INSERT INTO w VALUES ('a'), ('b'), ('c');";
    let script =
        Script { recent: vec!["DELETE FROM t WHERE id = 4".into()], ..Script::from_sql(Settings::default(), past) };
    Truth::build(&script, Ending::Closed)
}

/// Judges the healthy database after `sql`, with a true report of it after `edit`.
fn verdict(sql: &str, edit: impl FnOnce(&mut Json)) -> Verdict {
    let truth = truth();
    let table = json!({"status": "complete", "rows": 3, "expected_rows": 3, "noted_rows": 0, "rejected_rows": 0, "skipped_ranges": []});
    let mut report =
        json!({"complete": true, "verified": true, "loss_detected": false, "tables": {"t": table, "w": table}});
    edit(&mut report);
    let folder = tempfile::tempdir().unwrap();
    let output = Files::single(&truth.image)
        .with_sqlite(|connection| connection.execute_batch(sql).unwrap())
        .1
        .write(folder.path());
    judge(&truth, &Wreck::new(&truth, &[], &mut Choices::seeded(0)), &output, &report)
}

fn broken(sql: &str, edit: impl FnOnce(&mut Json)) -> Vec<Promise> {
    let promises: BTreeSet<_> = verdict(sql, edit).broken.iter().map(|breach| breach.promise).collect();
    // Nothing is damaged here, so every row that is not back breaks that one too.
    promises.into_iter().filter(|&promise| promise != SurvivorsReturn).collect()
}

fn partial(table: &'static str, rows: usize, ranges: Json) -> impl FnOnce(&mut Json) {
    move |report| {
        (report["complete"], report["loss_detected"]) = (json!(false), json!(true));
        let table = &mut report["tables"][table];
        (table["status"], table["rows"], table["skipped_ranges"]) = (json!("partial"), json!(rows), ranges);
    }
}

#[test]
fn a_faithful_copy_passes() {
    let verdict = verdict("", |_| {});
    assert_eq!((verdict.broken.len(), verdict.excused.len(), verdict.missing_rows()), (0, 0, 0));
}

#[test]
fn wrong_and_resurrected_rows_need_a_note() {
    let change = "UPDATE t SET body = CAST(body AS BLOB) WHERE id = 2;";
    assert_eq!(broken(change, |_| {}), [NoWrongRow, TrueVerdict]);
    assert_eq!(broken("INSERT INTO t VALUES (4, 'four')", partial("t", 4, json!([]))), [NoResurrectedRow]);
    let noted =
        verdict(&format!("{change} {NOTES} INSERT INTO salvage_notes(table_name, row_id) VALUES ('t', 2)"), |report| {
            partial("t", 3, json!([]))(report);
            (report["notes_table"], report["tables"]["t"]["noted_rows"]) = (json!("salvage_notes"), json!(1));
        });
    let promises: Vec<_> = noted.broken.iter().map(|breach| breach.promise).collect();
    assert_eq!((promises, noted.missing_rows()), (vec![SurvivorsReturn], 1));
}

#[test]
fn needless_notes_are_counted() {
    let noted = verdict(&format!("{NOTES} INSERT INTO salvage_notes(table_name, row_id) VALUES ('t', 2)"), |report| {
        partial("t", 3, json!([]))(report);
        (report["notes_table"], report["tables"]["t"]["noted_rows"]) = (json!("salvage_notes"), json!(1));
    });
    assert_eq!((noted.broken.len(), noted.recall["t"].untouched, noted.recall["t"].untouched_with_notes), (0, 3, 1));
}

#[test]
fn ranges_hold_the_lost_rows_and_no_others() {
    let lose = |ranges| broken("DELETE FROM t WHERE id = 2", partial("t", 2, ranges));
    assert_eq!(lose(json!([{"first": 2, "last": 2}])), []);
    assert_eq!(lose(json!([])), [LossIsNamed]);
    assert_eq!(lose(json!([{"first": 2, "last": null}])), [RangesHoldOnlyLoss]);
    let lose = |ranges| broken("DELETE FROM w WHERE k = 'b'", partial("w", 2, ranges));
    assert_eq!(lose(json!([{"first_key": ["'a'"], "last_key": ["'c'"]}])), []);
    assert_eq!(lose(json!([{"first_key": ["'c'"]}])), [LossIsNamed]);
    assert_eq!(lose(json!([{"last_key": ["'c'"]}])), [RangesHoldOnlyLoss]);
}

#[test]
fn schema_settings_soundness_and_counts_are_checked() {
    assert_eq!(broken("DROP INDEX by_body", |_| {}), [SameSchema]);
    assert_eq!(broken(NOTES, |_| {}), [SameSchema]);
    assert_eq!(broken("PRAGMA user_version = 9", |_| {}), [SameSettings]);
    assert_eq!(broken("PRAGMA journal_mode = WAL", |_| {}), [SameSettings]);
    let misindexed = "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, '(body)', '(id)')";
    assert_eq!(broken(misindexed, |_| {}), [SoundOutput, SameSchema]);
    for field in ["rows", "noted_rows", "expected_rows"] {
        assert_eq!(broken("", |report| report["tables"]["t"][field] = json!(7)), [TrueCounts]);
    }
    assert_eq!(broken("", |report| report["loss_detected"] = json!(true)), [TrueCounts]);
}
