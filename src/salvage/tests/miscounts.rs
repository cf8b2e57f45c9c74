//! A plan that contradicts itself costs the verdict, and never the output.

use super::fixture::{Plan, series};
use crate::finding::Code;
use crate::format::Value;

#[test]
fn a_wrong_count_keeps_every_row_and_takes_the_verdict() {
    for (rows, planned) in [(50, 49), (50, 51), (20_001, 20_002)] {
        let mut plan = Plan::of(&format!(
            "CREATE TABLE t(x); CREATE INDEX i ON t(x); {} INSERT INTO t SELECT i FROM n",
            series(rows)
        ));
        plan.miscounted.insert("t".to_owned(), planned);
        let output = plan.salvage();
        assert_eq!(output.ask("SELECT count(x) FROM t INDEXED BY i"), rows.to_string());
        assert_eq!((output.codes(), output.written.unproven.len()), (vec![Code::RowsLost], 1));
        assert!(output.written.warnings[0].contains(&format!("but {rows} came when it was read")));
    }
}

#[test]
fn a_row_that_repeats_a_key_goes_to_lost_and_found() {
    for (shape, rows) in [("(k INTEGER PRIMARY KEY, v)", 20_001), ("(k PRIMARY KEY, v) WITHOUT ROWID", 9)] {
        let mut plan = Plan::of(&format!(
            "CREATE TABLE t{shape}; CREATE INDEX i ON t(v); {} INSERT INTO t SELECT i, i FROM n",
            series(rows)
        ));
        let records = plan.trees.get_mut("t").unwrap();
        let mut second = records[2].clone();
        second.values[1] = Value::Integer(-3);
        records.insert(7, second);
        let output = plan.salvage();
        assert_eq!(output.ask("SELECT count(*), min(v) FROM t"), format!("{rows}|1"));
        assert_eq!(output.ask("SELECT c1 FROM lost_and_found"), "-3");
        assert!(output.ask("SELECT detail FROM salvage_notes").ends_with("another row has the same key"));
        assert_eq!(output.codes(), [Code::RowsRejected]);
    }
}

#[test]
fn a_content_table_that_is_made_afresh_is_a_loss() {
    let mut plan = Plan::of("CREATE VIRTUAL TABLE f USING fts5(body); INSERT INTO f VALUES ('gone')");
    plan.entries.retain(|entry| entry.name == "f");
    plan.redefine("", "");
    plan.trees.clear();
    plan.inexact.extend(["f_data", "f_config"].map(str::to_owned));
    let output = plan.salvage();
    assert_eq!(output.codes(), [Code::RowsLost]);
    assert!(output.written.unproven.contains(&plan.schema.find("f").unwrap()));
}

#[test]
fn a_value_too_large_for_sqlite_costs_only_its_row() {
    let mut plan =
        Plan::of("CREATE TABLE t(name, data); CREATE INDEX i ON t(name); INSERT INTO t VALUES ('a', 1), ('b', 2)");
    // Zeroed memory takes no room until it is touched.
    plan.trees.get_mut("t").unwrap()[0].values[1] = Value::Blob(vec![0; 1_000_000_001].into());
    let output = plan.salvage();
    assert_eq!(output.ask("SELECT name FROM t"), "b");
    assert_eq!(output.ask("SELECT id, c0, length(c1) FROM lost_and_found"), "1|a|65536");
    assert_eq!(output.codes(), [Code::RowsRejected, Code::LimitReached]);
}
