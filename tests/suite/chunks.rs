//! A file that grows in chunks keeps old pages past its end. They are no rows of today, whatever else is damaged.

use sqlite_rescue::Code;
use sqlite_rescue_testkit::{Files, PageKind, Truth};

use crate::file_builder::wal;
use crate::redundancy::{ask, build, salvage};
use crate::verdict::{ROWS, has, names};

const PAGE: usize = 1024;

#[test]
fn the_old_pages_that_a_file_of_chunks_keeps_past_its_end_are_no_newer_moment() {
    let large = build(&names("CREATE INDEX i ON t(name)"));
    for kept in [0, 40, 150] {
        let small = build(&names(&format!(
            "CREATE INDEX i ON t(name); DELETE FROM t WHERE rowid > {kept}; UPDATE t SET name = upper(name); VACUUM"
        )));
        let mut image = [&small.image[..], &large.image[small.image.len()..]].concat();
        image.resize(image.len().next_multiple_of(8 * PAGE), 0);
        let (report, output) = salvage(&Files::single(&image), |_, _| {});
        assert_eq!(ask(&output, ROWS), ask(&small.image, ROWS));
        assert!(report.complete, "{kept} rows: {:?}", report.assessment.findings);
        // A slow copy can look the same.
        assert!(matches!(&report.warnings[..], [only] if only.contains("grows in chunks")));
    }
}

#[test]
fn a_wal_whose_commits_count_the_old_pages_of_a_chunk_is_applied() {
    let large = build(&names(""));
    let small = |name| build(&names(&format!("DELETE FROM t WHERE rowid > 9; UPDATE t SET name = '{name}'; VACUUM")));
    let (before, after) = (small("old"), small("new"));
    let image = [&before.image[..], &large.image[2 * PAGE..8 * PAGE]].concat();
    let files = Files { wal: Some(wal(PAGE, &[(2, 8, &after.image[PAGE..])])), ..Files::single(&image) };
    let (report, output) = salvage(&files, |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&after.image, ROWS));
    assert!(report.complete, "{:?}", report.assessment.findings);
}

/// A database of which half the rows were deleted, and its file of `len` bytes with the pages that held them.
fn shrunk(len: usize) -> (Truth, Vec<u8>) {
    let widened = "UPDATE t SET name = name || printf('%.40c', '.');";
    let (large, small) =
        (build(&names(widened)), build(&names(&format!("{widened} DELETE FROM t WHERE rowid > 150; VACUUM"))));
    let mut image = [&small.image[..], &large.image[small.image.len()..]].concat();
    assert!(image.len() <= len);
    let end_of_a_chain = [&[0; 4][..], &[b'x'; PAGE - 4]].concat();
    image.extend(end_of_a_chain.into_iter().cycle().take(len - image.len()));
    (small, image)
}

#[test]
fn a_healthy_file_of_chunks_is_complete_if_their_size_is_round_or_it_ends_in_zeros() {
    for (len, zeros) in [(100_000, 0), (28 * PAGE, 0), (28 * PAGE, PAGE)] {
        let (truth, mut image) = shrunk(len);
        image.resize(len + zeros, 0);
        let (report, output) = salvage(&Files::single(&image), |_, _| {});
        assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
        assert!(report.complete, "{len} bytes: {:?}", report.assessment.findings);
    }
}

#[test]
fn a_lost_root_brings_no_row_back_from_past_the_end() {
    let (truth, mut image) = shrunk(32 * PAGE);
    image[truth.layout.span(truth.layout.roots["t"])].fill(0);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
    // A slow copy can have that length too.
    assert!(!report.complete && !has(&report, Code::MixedAges));
}

#[test]
fn rows_from_past_the_end_have_a_note_if_the_length_leaves_it_open() {
    let more = "INSERT INTO u SELECT 'another ' || name FROM t;".repeat(3);
    let large = names(&format!("CREATE TABLE u(name TEXT); {more}"));
    let (small, large) = (build(&format!("{large} DELETE FROM u WHERE rowid < 600; VACUUM")), build(&large));
    let mut image = [&small.image[..], &large.image[small.image.len()..36 * PAGE]].concat();
    image[small.layout.span(small.layout.roots["t"])].fill(0);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    let unnoted = "SELECT name FROM t WHERE rowid > 300
        AND rowid NOT IN (SELECT row_id FROM salvage_notes WHERE row_id NOT NULL)";
    assert_eq!(ask(&output, unnoted), [""; 0]);
}

#[test]
fn a_wal_with_the_pages_of_a_rolled_back_savepoint_is_applied() {
    let (before, image) = shrunk(32 * PAGE);
    let after = build(&names(
        "UPDATE t SET name = upper(name) || printf('%.40c', '.'); DELETE FROM t WHERE rowid > 150; VACUUM",
    ));
    let (leaf, last) = (before.layout.pages_of("t", PageKind::TableLeaf)[0], &image[31 * PAGE..]);
    let new_leaf = &after.image[after.layout.span(leaf)];
    let frames = [(20, 0, last), (1, 0, &image[..PAGE]), (leaf, 32, new_leaf)];
    let (report, output) = salvage(&Files { wal: Some(wal(PAGE, &frames)), ..Files::single(&image) }, |_, _| {});
    let mut committed = before.image.clone();
    committed[before.layout.span(leaf)].copy_from_slice(new_leaf);
    assert_eq!(ask(&output, ROWS), ask(&committed, ROWS));
    assert!(report.complete, "{:?}", report.assessment.findings);
}

#[test]
fn leaves_that_an_index_lists_come_back_from_past_a_count_that_is_too_low() {
    let truth =
        build(&names("CREATE INDEX i ON t(name); ALTER TABLE t ADD more; UPDATE t SET more = name WHERE rowid > 280"));
    let mut image = truth.image.clone();
    let count = (image.len() / PAGE) as u32;
    image[28..32].copy_from_slice(&(count - 1).to_be_bytes());
    image[truth.layout.span(truth.layout.roots["t"])].fill(0);
    image.resize(image.len().next_multiple_of(8 * PAGE), 0);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    let rows = "SELECT name || ifnull(more, '') FROM t";
    assert_eq!(ask(&output, rows), ask(&truth.image, rows));
}
