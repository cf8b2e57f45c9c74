//! Storage that has lost several writes at once, of tables and of their indexes.

use std::ops::Range;

use sqlite_rescue::{Code, TableStatus};
use sqlite_rescue_testkit::{Files, PageKind, Settings, Truth, Vacuum};

use crate::common::Scene;
use crate::redundancy::{SERIES, ask, build, salvage};
use crate::verdict::{assert_loss_is_named, has, names};

/// `newer`, with these pages as `older` has them.
fn with_old_pages(newer: &Truth, older: &Truth, pages: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let mut image = newer.image.clone();
    for span in pages.into_iter().map(|page| newer.layout.span(page)) {
        match older.image.get(span.clone()) {
            Some(old) => image[span].copy_from_slice(old),
            None => image[span].fill(0),
        }
    }
    image
}

fn more_names(count: usize) -> String {
    format!("INSERT INTO t SELECT 'yet another ' || name FROM t LIMIT {count};")
}

#[test]
fn an_index_that_is_out_of_order_still_speaks_for_rows_at_the_end_of_a_leaf() {
    let index = "CREATE INDEX i ON t(name);";
    let newer = build(&names(index));
    let leaf = newer.layout.pages_of("t", PageKind::TableLeaf)[2];
    let last = 1 + newer.layout.rows["t"].iter().rposition(|row| row.page == leaf).unwrap();
    let older = build(&names(&format!("{index} DELETE FROM t WHERE rowid BETWEEN {last} - 4 AND {last}")));
    let mut image = with_old_pages(&newer, &older, [leaf]);
    // The first two cell pointers of an index leaf change places.
    let start = newer.layout.span(newer.layout.pages_of("i", PageKind::IndexLeaf)[0]).start;
    image[start + 8..start + 12].rotate_left(2);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(assert_loss_is_named(&newer, &report, &output), 5);
    assert!(!report.complete);
}

#[test]
fn a_lost_leaf_that_only_the_pointer_map_remembers_costs_the_verdict() {
    let build = |more: &str| {
        let settings = Settings { vacuum: Vacuum::Full, ..Settings::with_page_size(1024) };
        Truth::from_sql(settings, &names(more))
    };
    let (older, newer) = (build(""), build(&more_names(100)));
    let new_pages = (older.image.len() / 1024 + 1..=newer.image.len() / 1024).map(|page| page as u32);
    let image = with_old_pages(&newer, &older, new_pages.chain([newer.layout.roots["t"]]));
    assert!(!salvage(&Files::single(&image), |_, _| {}).0.complete);
}

#[test]
fn pages_past_an_old_header_come_back_if_an_index_differs_whatever_their_number() {
    let index = "CREATE INDEX i ON t(name);";
    let older = build(&names(index));
    for count in (40..200).step_by(10) {
        let newer = build(&names(&format!("{index} {}", more_names(count))));
        let of_index = [PageKind::IndexLeaf, PageKind::IndexInterior].map(|kind| older.layout.pages_of("i", kind));
        let lost = of_index.concat().into_iter().chain([1, older.layout.roots["t"]]);
        let (report, output) = salvage(&Files::single(&with_old_pages(&newer, &older, lost)), |_, _| {});
        assert!(!report.complete || assert_loss_is_named(&newer, &report, &output) == 0, "{count} more rows");
    }
}

#[test]
fn a_leaf_that_still_has_a_row_of_its_parent_costs_the_verdict() {
    let rows = format!(
        "CREATE TABLE t(k PRIMARY KEY, v) WITHOUT ROWID; {SERIES} INSERT INTO t SELECT 10 * i, zeroblob(90) FROM n"
    );
    let truth = build(&rows);
    let (leaf, mut image) = (truth.layout.pages_of("t", PageKind::IndexLeaf)[0], truth.image.clone());
    let last = truth.layout.rows["t"].iter().take_while(|row| row.page == leaf).count() as u8;
    // The leaf's last key, one byte long, becomes the next one.
    let page = &mut image[truth.layout.span(leaf)];
    let pointer = 8 + 2 * (usize::from(last) - 1);
    let cell = usize::from(u16::from_be_bytes([page[pointer], page[pointer + 1]]));
    assert_eq!(page[cell + 5], 10 * last);
    page[cell + 5] += 10;
    assert!(!salvage(&Files::single(&image), |_, _| {}).0.complete);
}

/// A table of one leaf after `change`, with the bytes in `lost` as they were before it.
fn with_old_sector(change: &str, lost: Range<usize>) -> (Truth, Files) {
    let rows = format!("CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT printf('%.60c', 'a') FROM n LIMIT 40");
    let build = |change| Truth::from_sql(Settings::with_page_size(4096), &format!("{rows}; {change}"));
    let (older, newer) = (build(""), build(change));
    let (mut image, lost) = (newer.image.clone(), 4096 + lost.start..4096 + lost.end);
    image[lost.clone()].copy_from_slice(&older.image[lost]);
    (newer, Files::single(&image))
}

#[test]
fn a_cell_that_its_header_gives_as_free_space_has_a_note() {
    let (truth, files) = with_old_sector("UPDATE t SET name = 'short' WHERE rowid = 4", 3584..4096);
    let (report, output) = salvage(&files, |_, _| {});
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 1);
    assert!(!report.complete);
}

#[test]
fn pointers_that_list_a_freed_cell_do_not_vouch_for_their_leaf() {
    let change = "DELETE FROM t WHERE rowid = 4; INSERT INTO t VALUES ('short'), (printf('%.60c', 'b'))";
    let (truth, files) = with_old_sector(change, 0..512);
    let (report, output) = salvage(&files, |_, _| {});
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 1);
    assert!(!report.complete);
}

#[test]
fn an_rtree_whose_nodes_have_missed_a_deletion_is_not_complete() {
    let boxes = format!("CREATE VIRTUAL TABLE r USING rtree(id, a, b); {SERIES} INSERT INTO r SELECT i, i, i FROM n;");
    let scene = Scene::new(&Files::single(&build(&format!("{boxes} DELETE FROM r_rowid WHERE rowid = 25")).image));
    let report = scene.salvage(&scene.options()).unwrap();
    let tables = &report.assessment.tables;
    assert_eq!((report.complete, tables["r"].status, tables["r"].rows), (false, TableStatus::Partial, 300));
    assert!(tables.values().all(|table| table.expected_rows.is_none_or(|rows| rows == table.rows)));
}

#[test]
fn a_root_whose_children_are_all_old_pages_of_another_table_is_still_its_own() {
    let long_rows = format!("CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT printf('%.900c', 'x') FROM n");
    let truth = build(&format!("{long_rows} LIMIT 200; CREATE TABLE u(a, b)"));
    let other = build("CREATE TABLE u(a, b); INSERT INTO u(rowid, a, b) VALUES (1e9, 1, 2)");
    let (mut image, root) = (truth.image.clone(), truth.layout.roots["t"]);
    for page in truth.layout.pages_of("t", PageKind::TableInterior).into_iter().filter(|&page| page != root) {
        image[truth.layout.span(page)].copy_from_slice(&other.image[other.layout.span(other.layout.roots["u"])]);
    }
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 0);
    assert!(!report.assessment.findings.iter().any(|it| it.code == Code::PageMisplaced && it.page == Some(root)));
}

#[test]
fn beside_a_stale_index_no_other_is_trusted_to_know_the_end_of_a_lost_last_leaf() {
    let tables = format!(
        "CREATE TABLE u(name TEXT); CREATE INDEX j ON u(name); INSERT INTO u VALUES ('first');
         CREATE TABLE t(name TEXT); CREATE INDEX i ON t(name); {SERIES} INSERT INTO t SELECT 'name ' || i FROM n LIMIT 9;"
    );
    let older = build(&tables);
    let newer = build(&format!("{tables} {} INSERT INTO u VALUES ('second')", more_names(3)));
    let mut image = with_old_pages(&newer, &older, ["i", "j"].map(|index| newer.layout.roots[index]));
    image[newer.layout.span(newer.layout.roots["t"])].fill(0);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(assert_loss_is_named(&newer, &report, &output), 3);
    assert_eq!(report.assessment.tables["t"].expected_rows, None);
}

#[test]
fn a_damaged_index_still_speaks_against_an_old_row_amid_one_of_its_leaves() {
    let index = "CREATE INDEX i ON t(name);";
    let older = build(&names(index));
    let newer = build(&names(&format!("{index} DELETE FROM t WHERE rowid = 105; {}", more_names(100))));
    let leaf_of = |rowid: usize| older.layout.rows["t"][rowid - 1].page;
    // The old root lacks the new leaves, which shows two moments.
    let mut image = with_old_pages(&newer, &older, [leaf_of(105), newer.layout.roots["t"]]);
    image[newer.layout.span(*newer.layout.pages_of("i", PageKind::IndexLeaf).last().unwrap())].fill(0);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(assert_loss_is_named(&newer, &report, &output), 0);
    assert_eq!(ask(&output, "SELECT kind FROM salvage_notes WHERE row_id = 105"), ["suspect"]);
}

#[test]
fn a_stray_version_of_a_destroyed_leaf_gets_notes_even_without_a_like_table() {
    let other = "CREATE TABLE u(a INT, b INT, c BLOB); INSERT INTO u VALUES (1, 2, zeroblob(3000));";
    let (older, newer) = (build(&names(other)), build(&names(&format!("{other} UPDATE t SET name = upper(name)"))));
    let leaf = newer.layout.pages_of("t", PageKind::TableLeaf)[1];
    let stray = newer.layout.pages_of("u", PageKind::Overflow)[0];
    let mut image = newer.image.clone();
    image[newer.layout.span(stray)].copy_from_slice(&older.image[older.layout.span(leaf)]);
    image[newer.layout.span(leaf)].fill(0);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(assert_loss_is_named(&newer, &report, &output), newer.layout.page(leaf).cells);
}

#[test]
fn an_outdated_index_casts_no_doubt_on_a_text_that_was_always_invalid() {
    let start = "UPDATE t SET name = CAST(x'6e61ff6d65' AS TEXT) WHERE rowid = 7;
                 CREATE TABLE u(word TEXT); CREATE INDEX i ON u(word); INSERT INTO u VALUES ('quince');";
    let (older, newer) = (build(&names(start)), build(&names(&format!("{start} INSERT INTO u VALUES ('medlar')"))));
    let (report, _) = salvage(&Files::single(&with_old_pages(&newer, &older, [newer.layout.roots["i"]])), |_, _| {});
    assert!(report.complete && has(&report, Code::IndexDisagrees));
}
