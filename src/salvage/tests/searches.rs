//! Full-text and R-tree tables.

use super::fixture::{Output, Plan, series};
use crate::finding::{Code, Severity};
use crate::format::Value;
use crate::plan::NoteKind;

/// Table `t` of 200 rows, and a table `f` that a trigger fills from those that meet `when`.
fn mirrored(module: &str, when: &str) -> Plan {
    let key = if module.starts_with("fts5") { "rowid" } else { "docid" };
    Plan::of(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, body, title); CREATE VIEW odd AS SELECT * FROM t WHERE id % 2;
         CREATE VIRTUAL TABLE f USING {module};
         CREATE TRIGGER fill AFTER INSERT ON t {when} BEGIN INSERT INTO f({key}, body, title) VALUES (new.id, \
          new.body, new.title); END;
         {} INSERT INTO t SELECT i, 'Common wörd w' || i || ' running', iif(i % 3, 'x', NULL) FROM n",
        series(200)
    ))
}

fn found(output: &Output, word: &str) -> String {
    output.ask(&format!("SELECT count(*) FROM f WHERE f MATCH '{word}'"))
}

const OWN: [&str; 5] = [
    "fts5(body, title)",
    "fts5(body, title, tokenize='trigram')",
    "fts5(body, title, tokenize='porter', columnsize=0)",
    "fts4(body, title)",
    "fts3(body, title)",
];
const EXTERNAL: [&str; 4] = [
    "fts5(body, title, content='t', content_rowid='id', prefix='2')",
    "fts5(body, title, content=t, content_rowid=id, tokenize='trigram')",
    "fts5(body, title, content=t, content_rowid=id, columnsize=0)",
    "fts4(body, title, content=t)",
];
const ODD: &str = "WHEN (new.id % 2)";

fn empty_index(plan: &mut Plan) {
    for name in ["f_data", "f_idx", "f_docsize", "f_config", "f_segdir", "f_segments", "f_stat"] {
        if plan.trees.contains_key(name) {
            plan.edit(name).clear();
        }
    }
}

#[test]
fn sound_indexes_are_copied_and_damaged_ones_rebuilt() {
    for module in OWN.iter().chain(&EXTERNAL) {
        let mut plan = mirrored(module, "");
        let output = plan.copy();
        assert!(output.written.rebuilt.is_empty() && output.verification.unchecked.is_empty(), "{module}");
        empty_index(&mut plan);
        let output = plan.salvage();
        assert_eq!(
            (found(&output, "common").as_str(), output.codes(), output.written.rebuilt.len()),
            ("200", vec![], 1),
            "{module}"
        );
    }
}

#[test]
fn lost_and_changed_rows_leave_the_index() {
    for (modules, content) in [(&OWN[..], "f_content"), (&EXTERNAL[..], "t")] {
        for (module, lost) in modules.iter().flat_map(|module| [(module, 5), (module, 90)]) {
            let mut plan = mirrored(module, "");
            plan.change(content, 0, 1, "fresh", NoteKind::Partial);
            plan.lose(content, 10..10 + lost);
            let output = plan.salvage();
            assert_eq!(
                [found(&output, "common"), found(&output, "fresh")],
                [(199 - lost).to_string(), "1".into()],
                "{module}"
            );
            assert_eq!(output.codes(), [], "{module}");
        }
    }
}

#[test]
fn a_few_lost_rows_need_no_rebuild() {
    for (module, content) in [(OWN[0], "f_content"), (OWN[1], "f_content"), (EXTERNAL[0], "t"), (EXTERNAL[1], "t")] {
        let mut plan = mirrored(module, "");
        plan.lose(content, 10..13);
        let segment = plan.trees["f_data"].last().unwrap().clone();
        assert!(Plan::read(&plan.salvage().path).trees["f_data"].contains(&segment), "{module}");
    }
}

#[test]
fn a_partial_index_stays_partial() {
    let view = "fts5(body, title, content=odd, content_rowid=id)";
    for module in EXTERNAL.iter().chain([&view]) {
        let mut plan = mirrored(module, ODD);
        assert!(plan.copy().verification.unchecked.is_empty(), "{module}");
        plan.lose("t", 1..=4);
        assert_eq!(found(&plan.salvage(), "common"), "98", "{module}");
        empty_index(&mut plan);
        assert_eq!(found(&plan.salvage(), "common"), "98", "{module}");
    }
}

#[test]
fn without_a_trigger_the_index_itself_says_what_it_covered() {
    let mut plan = mirrored(EXTERNAL[0], ODD);
    plan.entries.retain(|entry| entry.kind != "trigger");
    plan.redefine("", "");
    plan.copy();
    plan.edit("f_docsize").clear();
    assert_eq!(found(&plan.salvage(), "common"), "100");
    empty_index(&mut plan);
    let output = plan.salvage();
    assert_eq!(found(&output, "common"), "200");
    assert!(output.written.warnings[0].contains("now covers every row of t"));
}

#[test]
fn drift_is_rebuilt_and_is_no_loss() {
    for module in EXTERNAL {
        let mut plan = mirrored(module, "");
        plan.trees.get_mut("t").unwrap()[5].values[1] = Value::Text(b"fresh".to_vec().into());
        let output = plan.salvage();
        assert_eq!((found(&output, "fresh").as_str(), output.codes()), ("1", vec![Code::SearchDrift]), "{module}");
        assert_eq!(output.written.findings.worst(), Some(Severity::Damage));
    }
}

#[test]
fn an_index_follows_its_table_when_that_is_left_out() {
    for module in OWN.iter().chain(&EXTERNAL) {
        let mut plan = mirrored(module, "");
        plan.unselected.insert("t".to_owned());
        assert_eq!(found(&plan.salvage(), "common"), "0", "{module}");
    }
}

#[test]
fn a_contentless_index_is_copied_or_else_given_up_as_a_loss() {
    mirrored("fts4(body, title, content='')", "").copy();
    for module in ["fts5(body, title, content='')", "fts5(body, title, content='', contentless_delete=1)"] {
        let mut plan = mirrored(module, "");
        plan.copy();
        plan.edit("f_config").clear();
        assert_eq!(found(&plan.salvage(), "common"), "200");
        plan.lose("f_data", 11..);
        let output = plan.salvage();
        assert_eq!((found(&output, "common").as_str(), output.written.findings.worst()), ("0", Some(Severity::Loss)));
        assert!(output.verification.rows["lost_and_found"] > 200);
        output.ask("INSERT INTO f(rowid, body) VALUES (1, 'common')");
        assert_eq!(found(&output, "common"), "1");
    }
}

#[test]
fn unknown_tokenizers_and_modules_cost_no_row() {
    for module in ["fts5(body, title, tokenize=ascii)", "fts4(body, title, tokenize=porter)"] {
        let mut plan = mirrored(module, "");
        plan.redefine("=ascii", "=private");
        plan.redefine("=porter", "=private");
        assert_eq!(plan.copy().verification.unchecked.len(), 1, "{module}");
        plan.lose("f_content", 1..2);
        assert!(plan.salvage().written.warnings[0].contains("may name rows that are lost"), "{module}");
        empty_index(&mut plan);
        let output = plan.salvage();
        assert!(output.written.warnings[0].contains("so it is empty"), "{module}");
        assert_eq!(output.verification.rows["f_content"], 199);
    }
    let mut plan = mirrored(OWN[0], "");
    plan.redefine("fts5", "vec0");
    assert_eq!(plan.copy().verification.unchecked, ["virtual table f: no such module: vec0"]);
}

#[test]
fn an_rtree_is_rebuilt_from_its_leaves() {
    let sum = "SELECT count(*), sum(id), sum(x0), sum(x1), count(label) FROM r";
    for module in ["rtree", "rtree_i32"] {
        let source = || {
            Plan::of(&format!(
                "CREATE VIRTUAL TABLE r USING {module}(id, x0, x1, +label); {} INSERT INTO r SELECT i, i * 7 % \
                 999, 1000 + i, i FROM n",
                series(4000)
            ))
        };
        let mut plan = source();
        let whole = plan.copy().ask(sum);
        plan.edit("r_parent").clear();
        assert_eq!(plan.salvage().ask(sum), whole);
        plan.lose("r_node", 1..2);
        let output = plan.salvage();
        assert_eq!((output.ask(sum), output.codes()), (whole, vec![]));

        let mut plan = source();
        let leaf = plan.trees["r_rowid"][0].values[1].clone();
        let lost = plan.trees["r_rowid"].iter().filter(|row| row.values[1] == leaf).count();
        plan.edit("r_node").retain(|node| node.rowid != leaf.whole_number());
        let output = plan.salvage();
        assert_eq!((output.verification.rows["r"], output.codes()), (4000 - lost as u64, vec![Code::RowsLost]));
    }
}

#[test]
fn rebuilding_a_large_rtree_is_not_taken_for_endless_work() {
    let mut plan = Plan::of(&format!(
        "PRAGMA page_size = 512; CREATE VIRTUAL TABLE r USING rtree(id, x0, x1);
         {} INSERT INTO r SELECT i, i, i FROM n",
        series(120_000)
    ));
    plan.edit("r_parent").clear();
    assert_eq!(plan.salvage().verification.rows["r"], 120_000);
}

#[test]
fn a_rowid_that_only_the_index_still_holds_is_not_given_out_again() {
    let mut plan = Plan::of(
        "CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, body); CREATE VIRTUAL TABLE f USING fts5(body);
         CREATE TRIGGER fill AFTER INSERT ON t BEGIN INSERT INTO f(rowid, body) VALUES (new.id, new.body); END;
         INSERT INTO t(body) VALUES ('a'), ('b'), ('c')",
    );
    plan.lose("t", 2..);
    plan.edit("sqlite_sequence").clear();
    assert_eq!(plan.salvage().ask("INSERT INTO t(body) VALUES ('d') RETURNING id"), "4");
}

#[test]
fn unnoticed_damage_to_any_shadow_table_ends_in_a_checked_index() {
    let rtree =
        format!("CREATE VIRTUAL TABLE f USING rtree(id, a, b); {} INSERT INTO f SELECT i, i, i FROM n", series(300));
    let mut seed = 7_u64;
    let mut below = |bound: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % bound
    };
    let modules = OWN.iter().chain(&EXTERNAL).chain(&["fts5(body, title, content='')"]);
    for mut plan in modules.map(|module| mirrored(module, "")).chain([Plan::of(&rtree)]) {
        let sound = plan.trees.clone();
        let shadows: Vec<_> = sound.keys().filter(|name| name.starts_with("f_") && !sound[*name].is_empty()).collect();
        for _ in 0..12 {
            plan.trees = sound.clone();
            let name = shadows[below(shadows.len())];
            let records = plan.trees.get_mut(name).unwrap();
            let at = below(records.len());
            match records[at].values.last_mut() {
                Some(Value::Blob(bytes)) if !bytes.is_empty() && below(4) > 0 => {
                    let reach = if below(2) == 0 { bytes.len().min(16) } else { bytes.len() };
                    bytes.to_mut()[below(reach)] = below(256) as u8;
                }
                _ => drop(records.remove(at)),
            }
            plan.inexact.insert("sqlite_autoindex_f_segdir_1".to_owned());
            assert_eq!(plan.salvage().verification.unchecked, [""; 0], "row {at} of {name}");
        }
    }
}

#[test]
fn a_changed_id_or_coordinate_in_an_rtree_is_a_loss() {
    // The high bytes of a leaf's first id and of its upper bound.
    for (offset, rows) in [(4, "299"), (16, "300")] {
        let mut plan = Plan::of(&format!(
            "CREATE VIRTUAL TABLE r USING rtree_i32(id, a, b); {} INSERT INTO r SELECT i, i, i FROM n",
            series(300)
        ));
        let Value::Blob(leaf) = &mut plan.trees.get_mut("r_node").unwrap()[1].values[1] else { panic!("not a node") };
        leaf.to_mut()[offset] = 1;
        let output = plan.salvage();
        assert_eq!(
            (output.ask("SELECT count(*) FROM r").as_str(), output.written.findings.worst()),
            (rows, Some(Severity::Loss))
        );
    }
}
