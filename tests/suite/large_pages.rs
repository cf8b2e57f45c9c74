//! Pages with thousands of rows, on which noise and zeros often look like a header, a pointer or a freeblock.

use std::collections::BTreeSet;
use std::ops::Range;

use sqlite_rescue_testkit::{Ending, Files, PageKind, Script, Settings, Truth};

use crate::redundancy::{ask, salvage};
use crate::verdict::{ROWS, assert_loss_is_named};

fn after(secure_delete: bool, changes: &str) -> Truth {
    let fill = format!(
        "PRAGMA secure_delete = {secure_delete}; CREATE TABLE t(name TEXT, size INT, more TEXT);
         WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
         INSERT INTO t SELECT 'the name of number ' || i, i, printf('%.*c', 3 + i % 20, 'x') FROM n"
    );
    let past = vec![fill, changes.to_owned()];
    Truth::build(&Script { settings: Settings::with_page_size(65_536), past, ..Script::default() }, Ending::Closed)
}

/// Changes the start of the first leaf, and returns how many rows are not back. No wrong row lacks a note.
fn missed_after(truth: &Truth, change: impl FnOnce(&mut [u8])) -> usize {
    let mut image = truth.image.clone();
    change(&mut image[truth.layout.span(truth.layout.pages_of("t", PageKind::TableLeaf)[0])]);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    if !report.complete {
        assert_loss_is_named(truth, &report, &output);
    }
    let (expected, found) = (ask(&truth.image, ROWS), BTreeSet::from_iter(ask(&output, ROWS)));
    assert!(!report.complete || found.len() == expected.len());
    expected.iter().filter(|row| !found.contains(*row)).count()
}

fn add_noise(page: &mut [u8], place: Range<usize>, seed: u32) {
    let words = std::iter::successors(Some(seed), |it| Some(it.wrapping_mul(1_664_525).wrapping_add(1_013_904_223)));
    page[place].iter_mut().zip(words.skip(2)).for_each(|(byte, word)| *byte = word.to_be_bytes()[0]);
}

#[test]
fn noise_over_a_header_is_not_believed() {
    let truth = after(false, "DELETE FROM t WHERE rowid % 50 BETWEEN 10 AND 25");
    for seed in 0..8 {
        assert_eq!(missed_after(&truth, |page| add_noise(page, 0..512, seed)), 0, "seed {seed}");
    }
}

#[test]
fn a_pointer_amid_junk_brings_no_deleted_row_back_in_silence() {
    // Row 12 joins the freeblock of row 13, and stays whole.
    let truth = after(false, "DELETE FROM t WHERE rowid = 13; DELETE FROM t WHERE rowid = 12");
    let point_to_deleted_row = |page: &mut [u8]| {
        let name = b"the name of number 12\x0c";
        let cell = page.windows(name.len()).position(|it| it == name).unwrap() - 6;
        page[512..1024].fill(0);
        page[700..702].copy_from_slice(&u16::try_from(cell).unwrap().to_be_bytes());
    };
    assert_eq!(missed_after(&truth, point_to_deleted_row), 0);
}

#[test]
fn a_zeroed_fragment_is_no_freeblock() {
    for step in [34, 38, 40] {
        // A row that shrinks by two bytes leaves those behind.
        let changes = format!(
            "DELETE FROM t WHERE rowid BETWEEN 1000 AND 1900; UPDATE t SET more = substr(more, 3) WHERE rowid % {step} = 0"
        );
        assert_eq!(missed_after(&after(true, &changes), |page| page[..512].fill(0)), 0, "step {step}");
    }
}
