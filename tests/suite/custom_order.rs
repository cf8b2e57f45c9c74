//! Tables without rowids whose keys sort by a collation that only the application has.

use std::cmp::Ordering;
use std::ops::Range;

use rusqlite::Connection;
use sqlite_rescue::{Report, TableStatus};
use sqlite_rescue_testkit::Files;

use crate::common::Scene;
use crate::redundancy::SERIES;

const PAGE: usize = 1024;
const ROOT: u32 = 2;
type Order = fn(&str, &str) -> Ordering;

fn open(path: &std::path::Path, order: Order) -> Connection {
    let connection = Connection::open(path).unwrap();
    connection.create_collation("own", order).unwrap();
    connection
}

fn keys(connection: &Connection) -> Vec<String> {
    let mut query = connection.prepare("SELECT name FROM t NOT INDEXED").unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Where the number of the child stands that a cell of an interior page has.
fn pointer(image: &[u8], page: u32, cell: usize) -> Range<usize> {
    let page = (page as usize - 1) * PAGE;
    let start = page + usize::from(u16::from_be_bytes([image[page + 12 + 2 * cell], image[page + 13 + 2 * cell]]));
    start..start + 4
}

fn without_pointers(order: Order, cells: &[usize]) -> (Report, bool) {
    damaged(order, 3, |image| {
        for pointer in cells.iter().map(|&cell| pointer(image, ROOT, cell)).collect::<Vec<_>>() {
            image[pointer].fill(0);
        }
    })
}

/// Salvages a table whose keys have so many digits, all of whose rows must come back. Says whether they are in order.
fn damaged(order: Order, digits: usize, damage: impl FnOnce(&mut Vec<u8>)) -> (Report, bool) {
    let folder = tempfile::tempdir().unwrap();
    let truth = open(&folder.path().join("truth.db"), order);
    let sql = format!(
        "PRAGMA page_size = {PAGE}; CREATE TABLE t(name TEXT COLLATE own PRIMARY KEY, size INT) WITHOUT ROWID;
         {SERIES} INSERT INTO t SELECT printf('the name of number %0{digits}d', i), i FROM n"
    );
    truth.execute_batch(&sql).unwrap();
    let mut image = std::fs::read(truth.path().unwrap()).unwrap();
    damage(&mut image);
    let scene = Scene::new(&Files::single(&image));
    let report = scene.salvage(&scene.options()).unwrap();
    let (mut expected, mut found) = (keys(&truth), keys(&open(&scene.output(), order)));
    let is_in_order = found == expected;
    [&mut expected, &mut found].into_iter().for_each(|keys| keys.sort_unstable());
    assert_eq!(found, expected);
    (report, is_in_order)
}

const BY_BYTES: Order = |a, b| a.cmp(b);
const BACKWARDS: Order = |a, b| b.cmp(a);

fn warns_of_a_guess(report: &Report) -> bool {
    report.warnings.iter().any(|it| it.contains("order of its returned pages is a guess"))
}

#[test]
fn a_single_leaf_that_was_cut_off_goes_back_to_its_place() {
    for (order, cell) in [(BY_BYTES, 1), (BACKWARDS, 0), (BACKWARDS, 3)] {
        let (report, is_in_order) = without_pointers(order, &[cell]);
        assert!(report.complete && is_in_order && !warns_of_a_guess(&report), "cell {cell}");
    }
}

#[test]
fn several_leaves_follow_the_order_of_the_bytes_if_the_others_do() {
    let (report, is_in_order) = without_pointers(BY_BYTES, &[1, 3]);
    assert!(report.complete && is_in_order && warns_of_a_guess(&report));
}

#[test]
fn a_table_whose_order_is_lost_is_not_complete() {
    let (report, _) = without_pointers(BACKWARDS, &[1, 3]);
    assert!(!report.complete && warns_of_a_guess(&report));
    assert_eq!(report.assessment.tables["t"].status, TableStatus::Partial);
}

#[test]
fn a_leaf_that_two_pointers_name_leaves_the_order_open() {
    for (from, to) in [(1, 3), (3, 1)] {
        let (report, is_in_order) = damaged(BACKWARDS, 3, |image| {
            let (from, to) = (pointer(image, ROOT, from), pointer(image, ROOT, to));
            image.copy_within(from, to.start);
        });
        assert!(is_in_order || !report.complete);
        assert!(warns_of_a_guess(&report));
    }
}

#[test]
fn a_pointer_to_a_grandchild_costs_no_row() {
    // Three levels, and four.
    for digits in [50, 100] {
        let (report, is_in_order) = damaged(BACKWARDS, digits, |image| {
            let own = pointer(image, ROOT, 0);
            let child = u32::from_be_bytes(image[own.clone()].try_into().unwrap());
            let grandchild = pointer(image, child, 0);
            image.copy_within(grandchild, own.start);
        });
        assert!(is_in_order || !report.complete, "{digits} digits");
    }
}
