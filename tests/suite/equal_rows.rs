//! Rows of one size. The leaves of like tables then end at the same rowids, and one page's header fits another's cells.

use sqlite_rescue_testkit::{PageKind, Truth};

use crate::redundancy::{SERIES, build, zeroed};
use crate::short_files::{assert_is_honest, without};

const PAGE: usize = 1024;

fn fill(table: &str, rows: usize, width: usize) -> String {
    format!("{SERIES} INSERT INTO {table} SELECT printf('%.{width}c', '{table}') FROM n WHERE i <= {rows};")
}

/// Tables whose leaves end at the same rowids. Those of `t` come last.
fn equal_leaves(rows: usize) -> Truth {
    build(&format!(
        "CREATE TABLE t(name TEXT, more TEXT); CREATE TABLE u(name TEXT); CREATE INDEX i ON u(name);
         {SERIES} INSERT INTO u SELECT printf('%c %090d', char(97 + i % 9), i) FROM n WHERE i <= 60;
         {SERIES} INSERT INTO t SELECT printf('%090d', i), 1 FROM n WHERE i <= {rows}"
    ))
}

#[test]
fn one_key_does_not_prove_that_pages_were_removed_before_a_like_tables_leaf() {
    let truth = equal_leaves(60);
    let lost = [truth.layout.pages_of("i", PageKind::IndexLeaf), vec![truth.layout.roots["u"]]].concat();
    let end = truth.layout.span(truth.layout.rows["t"][0].page).start;
    assert_eq!(assert_is_honest(&truth, &zeroed(&truth, &lost).main.unwrap()[..end]), 60);
}

#[test]
fn a_row_that_a_hole_has_spoilt_does_not_set_an_index_against_its_page() {
    let truth = equal_leaves(15);
    let (entries, row) = (truth.layout.pages_of("i", PageKind::IndexLeaf), &truth.layout.rows["u"][23]);
    let (leaf, cell) = (truth.layout.span(row.page), &row.spans[0]);
    for hole in [leaf.start + 512..leaf.end, cell.start + 20..cell.end - 20] {
        for kept in &entries {
            let mut lost = [truth.layout.pages_of("t", PageKind::TableLeaf), vec![truth.layout.roots["u"]]].concat();
            lost.extend(entries.iter().filter(|&page| page != kept));
            let mut image = zeroed(&truth, &lost).main.unwrap();
            image[hole.clone()].fill(0);
            assert_eq!(assert_is_honest(&truth, &image), 15);
        }
    }
}

#[test]
fn the_rows_that_a_short_leafs_header_hides_on_the_next_page_are_named() {
    let tables = "CREATE TABLE t(name TEXT); CREATE TABLE u(name TEXT); CREATE TABLE v(name TEXT);";
    let truth =
        build(&[tables, &fill("u", 5, 500), &fill("v", 30, 500), "DELETE FROM u;", &fill("t", 12, 100)].concat());
    let (layout, mut image) = (&truth.layout, truth.image.clone());
    // The leaves change places, as they can when free pages are used again.
    let [full, short] = layout.pages_of("t", PageKind::TableLeaf)[..] else { panic!("t has two leaves") };
    for (&pointer, (from, to)) in
        layout.page(layout.roots["t"]).child_pointers.iter().zip([(full, short), (short, full)])
    {
        image[layout.span(to)].copy_from_slice(&truth.image[layout.span(from)]);
        image[pointer..][..4].copy_from_slice(&to.to_be_bytes());
    }
    assert_eq!(assert_is_honest(&truth, &without(&image, layout.span(full).start + 100, PAGE)), 9);
}

#[test]
fn a_leaf_that_a_copy_replaced_is_not_sought_among_a_like_tables() {
    let truth = build(
        &["CREATE TABLE t(name TEXT); CREATE TABLE u(name TEXT);", &fill("u", 33, 100), &fill("t", 20, 100)].concat(),
    );
    let (leaves, mut image) =
        (truth.layout.pages_of("t", PageKind::TableLeaf), zeroed(&truth, &[truth.layout.roots["u"]]).main.unwrap());
    image.copy_within(truth.layout.span(leaves[2]), truth.layout.span(leaves[0]).start);
    assert_eq!(assert_is_honest(&truth, &image), 9);
}
