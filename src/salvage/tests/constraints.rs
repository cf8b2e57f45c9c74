//! Rows and definitions that SQLite will not have.

use super::fixture::{Plan, series};
use crate::finding::{Code, Severity};
use crate::format::Value;
use crate::plan::NoteKind;

#[test]
fn the_more_doubtful_or_else_the_earlier_row_loses_a_conflict() {
    let mut plan = Plan::of(
        "CREATE TABLE t(name TEXT UNIQUE ON CONFLICT REPLACE COLLATE NOCASE);
         INSERT INTO t VALUES ('a'), ('b'), ('c'), ('d'), (NULL), (NULL)",
    );
    plan.change("t", 1, 0, "A", NoteKind::Backup);
    plan.edit("t")[3].values[0] = Value::Text(b"c".to_vec().into());
    let output = plan.salvage();
    assert_eq!(output.ask("SELECT rowid, name FROM t ORDER BY 1"), "1|a 4|c 5|NULL 6|NULL");
    assert_eq!(output.ask("SELECT id, c0 FROM lost_and_found"), "2|A 3|c");
    assert_eq!(
        output.ask("SELECT table_name, row_id, kind FROM salvage_notes"),
        "lost_and_found|1|rejected lost_and_found|2|rejected"
    );
    let rejected: Vec<_> = output.written.rejected.iter().map(|row| (row.rowid, row.note.is_some())).collect();
    assert_eq!(rejected, [(Some(2), true), (Some(3), false)]);
    assert_eq!(output.codes(), [Code::RowsRejected]);
}

#[test]
fn a_row_that_breaks_a_check_or_an_expression_goes_alone() {
    let mut plan = Plan::of(
        "CREATE TABLE t(role CHECK (role IN ('x', 'y') -- two\n), doc, n AS (doc ->> 'n') NOT NULL);
         CREATE TABLE w(k PRIMARY KEY, doc, u UNIQUE) WITHOUT ROWID; CREATE INDEX i ON w(doc ->> 'n');
         INSERT INTO t VALUES ('x', '{\"n\":1}'), ('x', '{\"n\":2}'), ('y', '{\"n\":3}'), ('y', '{\"n\":4}');
         INSERT INTO w VALUES ('a', '{}', 'p'), ('b', '{}', 'q'), ('c', '{}', 'r')",
    );
    plan.change("t", 0, 0, "z", NoteKind::Suspect);
    plan.change("t", 1, 1, "{\"n", NoteKind::Partial);
    plan.change("t", 2, 1, "{}", NoteKind::Partial);
    plan.change("w", 1, 1, "{", NoteKind::Partial);
    // It would win against the row before it, which has to go anyway.
    plan.change("w", 2, 2, "q", NoteKind::Backup);
    let output = plan.salvage();
    assert_eq!(output.ask("SELECT n FROM t UNION ALL SELECT k || doc FROM w"), "4 a{} c{}");
    let details = output.ask("SELECT detail FROM salvage_notes");
    assert!(details.contains("Row 1 of t was left out of that table: it breaks CHECK (role IN"), "{details}");
    assert!(details.contains("it cannot be entered in i: malformed JSON"), "{details}");
}

#[test]
fn a_copied_index_that_fails_its_check_is_rebuilt() {
    let mut plan =
        Plan::of("CREATE TABLE t(x); CREATE INDEX i ON t(-x) WHERE x > 1; INSERT INTO t VALUES (1), (2), (3)");
    plan.trees.get_mut("i").unwrap().pop();
    let output = plan.salvage();
    assert_eq!(output.ask("SELECT x FROM t INDEXED BY i WHERE x > 1"), "3 2");
    assert_eq!(output.codes(), [Code::IndexDisagrees]);
}

#[test]
fn a_refused_definition_costs_no_row() {
    let mut plan = Plan::of(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, x UNIQUE CHECK (abs(x) > 0)); CREATE INDEX kept ON t(x);
         CREATE TABLE u(y); CREATE INDEX gone ON u(abs(y)); INSERT INTO t VALUES (4, 5); INSERT INTO u VALUES (6)",
    );
    plan.redefine("abs(x)", "abs(x, x)");
    plan.redefine("abs(y)", "abs(y, y)");
    let output = plan.salvage();
    assert_eq!(output.ask("SELECT id, x, y FROM t, u"), "4|5|6");
    assert_eq!(output.ask("SELECT name FROM sqlite_schema"), "t kept u");
    assert_eq!(output.codes(), [Code::SchemaRowDropped; 2]);
    assert_eq!(output.written.findings.worst(), Some(Severity::Loss));
}

#[test]
fn broken_foreign_keys_are_reported_and_decide_nothing() {
    let mut plan = Plan::of(
        "CREATE TABLE p(id INTEGER PRIMARY KEY); CREATE TABLE c(p REFERENCES p ON DELETE CASCADE);
         INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1), (2), (2)",
    );
    plan.lose("p", 2..);
    let violations = plan.salvage().verification.foreign_key_check;
    let found: Vec<_> =
        violations.iter().map(|v| (v.table.as_str(), v.parent.as_str(), v.rows, v.rowids.as_slice())).collect();
    assert_eq!(found, [("c", "p", 2, &[2, 3][..])]);
}

#[test]
fn equal_keys_conflict_under_any_collation() {
    let mut plan = Plan::of(
        "CREATE TABLE w(k PRIMARY KEY, name COLLATE backwards UNIQUE, n UNIQUE) WITHOUT ROWID;
         INSERT INTO w VALUES (1, 'a', 'x'), (2, 'b', 'y'), (3, 'c', 'z')",
    );
    plan.change("w", 1, 1, "a", NoteKind::Backup);
    plan.change("w", 2, 2, "x", NoteKind::Backup);
    let output = plan.salvage();
    assert_eq!(output.ask("SELECT c0 FROM lost_and_found"), "2 3");
    assert_eq!(output.ask("PRAGMA integrity_check"), "ok");
    assert_eq!(output.verification.unchecked.len(), 1);
}

#[test]
fn each_index_of_a_large_table_is_checked() {
    for spoiled in ["first", "second", "third"] {
        let mut plan = Plan::of(&format!(
            "CREATE TABLE t(x); CREATE INDEX first ON t(x); CREATE INDEX second ON t(-x); CREATE INDEX third ON \
             t(x) WHERE x > 9;
             {} INSERT INTO t SELECT i FROM n",
            series(20_001)
        ));
        plan.trees.get_mut(spoiled).unwrap()[5].values[0] = Value::Integer(0);
        let output = plan.salvage();
        let owners: Vec<_> = output.written.findings.iter().map(|finding| finding.owner.as_deref()).collect();
        assert_eq!((owners, output.ask("PRAGMA integrity_check").as_str()), (vec![Some(spoiled)], "ok"));
    }
}

#[test]
fn rows_of_the_schema_may_be_found_in_any_order() {
    let mut plan = Plan::of(
        "CREATE TABLE t(x UNIQUE); CREATE INDEX i ON t(x); CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT 1; END;
         INSERT INTO t VALUES (1)",
    );
    plan.entries.reverse();
    plan.redefine("", "");
    let output = plan.salvage();
    assert_eq!((output.ask("SELECT count(*) FROM sqlite_schema").as_str(), output.codes()), ("4", vec![]));
}
