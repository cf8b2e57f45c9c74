//! Indexes, CHECKs and search tables that depend on more than the bundled SQLite.

use super::fixture::{Plan, application, series};
use crate::finding::Code;
use crate::format::Value;
use crate::plan::NoteKind;

fn names(collation: &str, name: &str) -> Plan {
    Plan::of(&format!(
        "CREATE TABLE t(name); CREATE INDEX i ON t(name COLLATE {collation}); {} INSERT INTO t SELECT {name} FROM n",
        series(900)
    ))
}

#[test]
fn lost_entries_are_placed_by_the_collation_that_the_others_bear_out() {
    for collation in ["folded", "backwards"] {
        let mut plan = names(collation, "char(65 + i % 26 + i % 3 / 2 * 32) || char(1040 + i % 5 + i % 2 * 32) || i");
        plan.edit("i").drain(200..400);
        let output = plan.salvage();
        assert_eq!(output.ask("PRAGMA integrity_check"), "ok");
        assert_eq!((output.codes(), output.written.reindex), (vec![], vec![]), "{collation}");
    }
}

#[test]
fn an_order_that_no_survivor_shows_is_left_to_the_application() {
    // The last entries are the only ones with capitals, and with characters beyond ASCII.
    for (name, lost) in [
        ("'n' || i", 0..900),
        ("iif(i < 880, 'a', iif(i % 2, 'X', 'y')) || i", 870..900),
        ("iif(i < 880, 'a', char(200 + i % 60)) || i", 870..900),
    ] {
        let mut plan = names("folded", name);
        plan.edit("i").drain(lost);
        let output = plan.salvage();
        assert_eq!(output.ask("SELECT count(name) FROM t INDEXED BY i"), "900");
        assert_eq!(
            (output.codes(), output.written.reindex),
            (vec![Code::IndexUnproven], vec!["REINDEX \"i\";".to_owned()]),
            "{name}"
        );
    }
}

#[test]
fn entries_that_all_survive_prove_no_order_unless_their_tree_does() {
    let mut plan = names("folded", "'n' || i");
    plan.edit("i").rotate_left(300);
    assert_eq!(plan.salvage().codes(), [Code::IndexUnproven]);
}

#[test]
fn rows_that_an_update_trigger_takes_out_are_no_drift() {
    let hide = "CREATE TRIGGER hide AFTER UPDATE ON t WHEN new.id % 2 = 0
                BEGIN INSERT INTO f(f, rowid, body) VALUES ('delete', old.id, old.body); END";
    let mut plan = Plan::of(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT); CREATE VIRTUAL TABLE f USING fts5(body, content=t); {hide};
         CREATE TRIGGER fill AFTER INSERT ON t BEGIN INSERT INTO f(rowid, body) VALUES (new.id, new.body); END;
         {} INSERT INTO t(body) SELECT 'email' FROM n; UPDATE t SET body = body",
        series(60)
    ));
    assert_eq!(plan.copy().ask(HITS), "30");
    plan.edit("f_data").clear();
    assert_eq!(plan.salvage().ask(HITS), "30");
}

#[test]
fn a_table_without_rowid_is_not_read_through_its_empty_index() {
    let mut plan = Plan::of(&format!(
        "CREATE TABLE w(k PRIMARY KEY, v, padding) WITHOUT ROWID; CREATE INDEX i ON w(v, -k);
         {} INSERT INTO w SELECT i, i % 7, zeroblob(90) FROM n",
        series(300)
    ));
    plan.edit("i").truncate(100);
    assert_eq!(plan.salvage().ask("SELECT count(v) FROM w INDEXED BY i"), "300");
}

#[test]
fn a_changed_row_is_drift_whatever_the_expression() {
    for expression in ["lower(x)", "round(x, 2)", "x || ''", "date(x, 'unixepoch')"] {
        let sql = format!("CREATE TABLE t(x); CREATE INDEX i ON t({expression}); INSERT INTO t VALUES (1.14), (2.5)");
        let mut plan = Plan::of(&sql);
        plan.trees.get_mut("t").unwrap()[0].values[0] =
            Value::Real(if expression.starts_with('d') { 9e4 } else { 1.15 });
        let output = plan.salvage();
        assert_eq!(output.codes(), [Code::IndexDisagrees], "{expression}");
    }
}

#[test]
fn an_exact_row_stays_when_a_check_fails_and_a_noted_one_goes() {
    let mut plan = Plan::of(
        "CREATE TABLE t(a CHECK (a <> 'bad'), doc CHECK (doc ->> 'n')); CREATE TABLE u(b CHECK (b <> 'bad'));
         CREATE TABLE w(k COLLATE backwards PRIMARY KEY, CHECK (k <> 'bad')) WITHOUT ROWID;
         PRAGMA ignore_check_constraints = ON;
         INSERT INTO t VALUES ('ok', NULL), ('bad', NULL), ('ok', '{'), ('ok', NULL); INSERT INTO u VALUES ('ok'), ('ok');
         INSERT INTO w VALUES ('bad')",
    );
    let output = plan.salvage();
    assert_eq!((output.ask("SELECT count(*) FROM t, w").as_str(), output.codes()), ("4", vec![]));
    assert!(output.written.warnings[0].starts_with("CHECK (a <> 'bad') fails here for 1 row of t (rowid 2)"));
    assert!(output.written.warnings[1].contains("(rowid 3)"));

    plan.change("t", 3, 0, "bad", NoteKind::Suspect);
    plan.change("u", 1, 0, "bad", NoteKind::Suspect);
    let output = plan.salvage();
    assert_eq!(output.ask("SELECT rowid FROM t UNION ALL SELECT rowid FROM u"), "1 2 3 1");
    assert_eq!(output.codes(), [Code::RowsRejected; 2]);
}

/// Table `t` of 60 rows, whose trigger indexes `text` for each, once `before` has run.
fn fed(module: &str, text: &str, before: &str) -> Plan {
    let key = if module == "fts5" { "rowid" } else { "docid" };
    Plan::of(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT); CREATE VIRTUAL TABLE f USING {module}(body, content=t); {before};
         CREATE TRIGGER fill AFTER INSERT ON t BEGIN INSERT INTO f({key}, body) VALUES (new.id, {text}); END;
         {} INSERT INTO t(body) SELECT 'an e-mail w' || i FROM n",
        series(60)
    ))
}

const CLEANED: &str = "replace(new.body, '-', '')";
const HITS: &str = "SELECT count(*) FROM f WHERE f MATCH 'email'";

#[test]
fn the_text_that_a_trigger_indexes_is_checked_rebuilt_and_patched() {
    for module in ["fts5", "fts4"] {
        let mut plan = fed(module, CLEANED, "");
        assert_eq!(plan.copy().verification.unchecked, [""; 0]);

        plan.trees.get_mut("t").unwrap()[5].values[1] = Value::Text(b"fresh".to_vec().into());
        let output = plan.salvage();
        assert_eq!((output.ask(HITS).as_str(), output.codes()), ("59", vec![Code::SearchDrift]), "{module}");

        plan.change("t", 5, 1, "e-mail", NoteKind::Partial);
        plan.lose("t", 1..3);
        let output = plan.salvage();
        assert_eq!((output.ask(HITS).as_str(), output.codes()), ("58", vec![]), "{module}");
    }
}

#[test]
fn rows_from_before_the_trigger_are_no_drift() {
    for module in ["fts5", "fts4"] {
        let earlier = "INSERT INTO t(body) VALUES ('an old e-mail')";
        fed(module, "new.body", earlier).copy();
        let mut plan = fed(module, CLEANED, &format!("{earlier}; INSERT INTO f(f) VALUES ('rebuild')"));
        assert_eq!(plan.copy().ask(HITS), "60");
        plan.trees.get_mut("t").unwrap()[5].values[1] = Value::Text(b"fresh".to_vec().into());
        assert_eq!(plan.salvage().codes(), [Code::SearchDrift], "{module}");
    }
}

#[test]
fn text_that_only_the_application_can_compute_is_copied_or_left_to_it() {
    let mut plan = fed("fts5", "'n' || twice(new.id)", "");
    assert!(plan.copy().verification.unchecked[0].contains("cannot be computed again"));
    plan.edit("f_data").clear();
    let output = plan.salvage();
    assert_eq!(output.codes(), [Code::IndexUnproven]);
    application(&output.path).execute_batch(&output.written.reindex[0]).unwrap();
    assert_eq!(output.ask("SELECT rowid FROM f('n14')"), "7");
}

#[test]
fn drift_is_found_whatever_collation_another_index_has() {
    for module in ["fts5", "fts4"] {
        let mut plan = fed(module, "new.body", "CREATE INDEX sorted ON t(id COLLATE backwards)");
        plan.trees.get_mut("t").unwrap()[5].values[1] = Value::Text(b"fresh".to_vec().into());
        let output = plan.salvage();
        assert_eq!(output.ask("SELECT rowid FROM f WHERE f MATCH 'fresh'"), "6");
        assert_eq!(output.codes(), [Code::SearchDrift]);
    }
}

#[test]
fn a_geopoly_table_is_rebuilt_from_its_shapes() {
    // The bundled SQLite cannot make one, so this is the R-tree that it is stored as, with triangles in both byte orders.
    let triangle = |x: f32, is_little: bool| {
        let corners =
            [x, 0.0, x + 2.0, 1.0, x + 1.0, -3.0].map(if is_little { f32::to_le_bytes } else { f32::to_be_bytes });
        hex::encode([&[u8::from(is_little), 0, 0, 3], corners.as_flattened()].concat())
    };
    let row = |id: u16| {
        format!("INSERT INTO g VALUES ({id}, {id}, {id} + 2, -3, 1, x'{}', 'n{id}');", triangle(id.into(), id < 150))
    };
    let rtree = "rtree(id, x0, x1, y0, y1, +shape, +name)";
    let mut plan = Plan::of(&format!(
        "CREATE VIRTUAL TABLE g USING {rtree}; BEGIN; {} COMMIT",
        (1..300).map(row).collect::<String>()
    ));
    plan.redefine(rtree, "geopoly(name)");
    assert_eq!(plan.copy().verification.unchecked, [""; 0]);
    for lost in ["g_parent", "g_node"] {
        plan.edit(lost).clear();
        let output = plan.salvage();
        assert_eq!(
            output.ask("SELECT sql FROM sqlite_schema WHERE name = 'g'"),
            "CREATE VIRTUAL TABLE g USING geopoly(name)"
        );
        let as_rtree = format!(
            "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'geopoly(name)', '{rtree}')"
        );
        application(&output.path).execute_batch(&as_rtree).unwrap();
        let right =
            "SELECT count(*), rtreecheck('g') FROM g WHERE (x0, x1, y0, y1, name) = (id, id + 2, -3, 1, 'n' || id)";
        assert_eq!((output.ask(right).as_str(), output.codes()), ("299|ok", vec![]));
    }
}
