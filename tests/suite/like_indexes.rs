//! Indexes and tables without rowids have pages of one kind, and their records often have one shape.

use sqlite_rescue::{Code, Report, TableStatus};
use sqlite_rescue_testkit::{Files, PageKind, Truth};

use crate::redundancy::{SERIES, ask, build, salvage, zeroed};
use crate::verdict::{assert_loss_is_named, has};

const KEY: &str = "printf('%08x-item', i * 2654435761 % 4294967296)";

fn without_roots(truth: &Truth, names: &[&str]) -> (Report, Vec<u8>) {
    let roots: Vec<_> = names.iter().map(|name| truth.layout.roots[*name]).collect();
    salvage(&zeroed(truth, &roots), |_, _| {})
}

/// How many of a table's rows the output has, none of which may be wrong.
fn true_rows(truth: &Truth, output: &[u8], query: &str) -> usize {
    let (expected, found) = (ask(&truth.image, query), ask(output, query));
    assert_eq!(found.iter().find(|row| !expected.contains(row)), None);
    found.len()
}

#[test]
fn an_index_on_an_expression_does_not_take_a_table_that_refers_to_its_keys() {
    let truth = build(&format!(
        "CREATE TABLE item(id TEXT PRIMARY KEY, data TEXT) WITHOUT ROWID; CREATE INDEX by_length ON item(length(data));
         CREATE TABLE mark(mark INT, item TEXT, PRIMARY KEY(mark, item)) WITHOUT ROWID; CREATE INDEX by_item ON mark(item);
         {SERIES} INSERT INTO item SELECT {KEY}, printf('%.*c', i % 40, 'x') FROM n;
         {SERIES} INSERT INTO mark SELECT i % 7, {KEY} FROM n"
    ));
    let (report, output) = without_roots(&truth, &["by_length", "mark"]);
    let on_the_root = truth.layout.page(truth.layout.roots["mark"]).cells as u64;
    assert_eq!(true_rows(&truth, &output, "SELECT mark || item FROM mark"), 300);
    assert_eq!(report.assessment.tables["mark"].noted_rows, on_the_root);
    assert_eq!(report.assessment.tables["item"].status, TableStatus::Complete);
}

#[test]
fn a_table_is_told_from_its_index_by_a_key_that_would_repeat() {
    let truth = build(&format!(
        "CREATE TABLE t(album INT, photo INT, rating INT, PRIMARY KEY(album, photo)) WITHOUT ROWID;
         CREATE INDEX by_rating ON t(album, rating);
         {SERIES} INSERT INTO t SELECT 1000 + i % 3, 70000 + i * 37, 1000 + i % 5 FROM n"
    ));
    let (_, output) = without_roots(&truth, &["t", "by_rating"]);
    let on_the_root = truth.layout.page(truth.layout.roots["t"]).cells;
    let rows = "SELECT album || ' ' || photo || ' ' || rating FROM t";
    assert!(true_rows(&truth, &output, rows) >= 300 - on_the_root);
}

#[test]
fn pages_without_rowids_that_nobody_can_place_cost_a_table_with_rowids_nothing() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n;
         CREATE TABLE link(a INT, b INT, PRIMARY KEY(a, b)) WITHOUT ROWID; CREATE INDEX back ON link(b, a);
         {SERIES} INSERT INTO link SELECT 1000 + i, 1000 + i * 7 % 300 FROM n"
    ));
    let (report, output) = without_roots(&truth, &["t", "link", "back"]);
    assert_eq!(report.assessment.tables["t"].status, TableStatus::Complete);
    assert_eq!(true_rows(&truth, &output, "SELECT a || ' ' || b FROM link"), 0);
    assert!(has(&report, Code::RowsUnplaced));
}

#[test]
fn an_index_that_took_pages_of_a_like_one_says_nothing_against_its_table() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); CREATE INDEX plain ON t(name); CREATE INDEX folded ON t(lower(name));
         {SERIES} INSERT INTO t SELECT printf('%03d ', i) || iif(i % 9, 'name', 'NAME') || ' of some length' FROM n"
    ));
    let (report, output) = without_roots(&truth, &["plain", "folded"]);
    assert_eq!(true_rows(&truth, &output, "SELECT name FROM t"), 300);
    assert!(report.complete, "{:?}", report.assessment.findings);
}

#[test]
fn an_index_on_an_expression_is_not_blamed_for_a_value_that_is_lost() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT, size INT); CREATE INDEX folded ON t(lower(name)); CREATE INDEX by_size ON t(size);
         {SERIES} INSERT INTO t SELECT 'The name of number ' || i, i FROM n"
    ));
    let leaves = truth.layout.pages_of("t", PageKind::TableLeaf);
    let (report, _) = salvage(&zeroed(&truth, &leaves[1..leaves.len() - 1]), |_, _| {});
    assert!(report.assessment.tables["t"].partial_rows > 150);
    assert!(!has(&report, Code::IndexDisagrees) && !has(&report, Code::IndexUnproven));
}

#[test]
fn a_small_table_and_its_index_bear_each_other_out_in_a_cut_file() {
    let truth = build(&format!(
        "CREATE TABLE big(name TEXT); {SERIES} INSERT INTO big SELECT 'the name of number ' || i FROM n;
         CREATE TABLE t(name TEXT UNIQUE); {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n LIMIT 30;
         {SERIES} INSERT INTO big SELECT 'a later name of number ' || i FROM n"
    ));
    let end = truth.layout.span(truth.layout.roots["sqlite_autoindex_t_1"]).end;
    let (report, _) = salvage(&Files::single(&truth.image[..end]), |_, _| {});
    assert_eq!(report.assessment.tables["t"].status, TableStatus::Complete);
    assert_eq!(report.assessment.tables["big"].status, TableStatus::Partial);
}

#[test]
fn like_indexes_without_their_roots_still_show_that_their_table_lacks_rows() {
    let table = |rows: usize| {
        build(&format!(
            "CREATE TABLE t(name TEXT, a INT, b INT); CREATE INDEX by_a ON t(a); CREATE INDEX by_b ON t(b);
             {SERIES} INSERT INTO t SELECT 'name ' || i, iif(i % 9, NULL, i), iif(i % 7, NULL, i) FROM n LIMIT {rows}"
        ))
    };
    let (older, newer) = (table(297), table(300));
    let last = newer.layout.span(newer.layout.rows["t"][299].page);
    let mut wreck = zeroed(&newer, &[newer.layout.roots["by_a"], newer.layout.roots["by_b"]]);
    wreck.main.as_mut().unwrap()[last.clone()].copy_from_slice(&older.image[last]);
    let (report, _) = salvage(&wreck, |_, _| {});
    assert_eq!(report.assessment.tables["t"].status, TableStatus::Partial);
}

#[test]
fn an_old_leaf_does_not_hide_behind_an_index_on_an_expression() {
    let tables = format!(
        "CREATE TABLE t(name TEXT); CREATE INDEX plain ON t(name); CREATE INDEX folded ON t(upper(name));
         {SERIES} INSERT INTO t SELECT {KEY} FROM n;"
    );
    let older = build(&tables);
    let newer = build(&format!("{tables} UPDATE t SET name = replace(name, 'item', 'itex') WHERE rowid IN (70, 71)"));
    let mut files = zeroed(&newer, &["plain", "folded"].map(|index| newer.layout.roots[index]));
    assert!(salvage(&files, |_, _| {}).0.complete);
    let leaf = newer.layout.span(newer.layout.rows["t"][69].page);
    files.main.as_mut().unwrap()[leaf.clone()].copy_from_slice(&older.image[leaf]);
    let (report, output) = salvage(&files, |_, _| {});
    assert!(!report.complete);
    assert_loss_is_named(&newer, &report, &output);
}

#[test]
fn the_only_row_of_a_root_stands_although_both_its_pointers_are_wrong() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT PRIMARY KEY) WITHOUT ROWID; CREATE TABLE u(a); CREATE TABLE v(a);
         INSERT INTO u VALUES (1); INSERT INTO v VALUES (2);
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n WHERE i <= 60"
    ));
    let (mut image, root) = (truth.image.clone(), truth.layout.span(truth.layout.roots["t"]).start);
    assert_eq!(truth.layout.page(truth.layout.roots["t"]).cells, 1);
    let cell = usize::from(u16::from_be_bytes([image[root + 12], image[root + 13]]));
    for (pointer, other) in [(8, "u"), (cell, "v")] {
        image[root + pointer..][..4].copy_from_slice(&truth.layout.roots[other].to_be_bytes());
    }
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!((true_rows(&truth, &output, "SELECT name FROM t"), report.complete), (60, true));
}
