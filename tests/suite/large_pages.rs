//! Pages with thousands of rows, on which noise and zeros often look like a header, a pointer or a freeblock.

use std::collections::BTreeSet;
use std::ops::Range;

use sqlite_rescue_testkit::{Ending, Files, PageKind, Script, Settings, Truth};

use crate::redundancy::{ask, salvage};
use crate::verdict::{ROWS, assert_loss_is_named};

/// Rows that shrink a little leave fragments, and those that are deleted side by side stay whole in a freeblock.
fn well_used(secure_delete: bool) -> Truth {
    let past = [
        format!(
            "PRAGMA secure_delete = {secure_delete}; CREATE TABLE t(name TEXT, size INT, more TEXT);
             WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
             INSERT INTO t SELECT 'the name of number ' || i, i, printf('%.*c', 3 + i % 20, 'x') FROM n"
        ),
        "UPDATE t SET more = substr(more, 3) WHERE rowid % 37 = 0".to_owned(),
        "DELETE FROM t WHERE rowid % 50 BETWEEN 10 AND 25".to_owned(),
    ];
    let script = Script { settings: Settings::with_page_size(65_536), past: past.into(), ..Script::default() };
    Truth::build(&script, Ending::Closed)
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
    let truth = well_used(false);
    for seed in 0..8 {
        assert_eq!(missed_after(&truth, |page| add_noise(page, 0..512, seed)), 0, "seed {seed}");
    }
}

#[test]
fn noise_among_the_pointers_brings_no_deleted_row_back_in_silence() {
    let truth = well_used(false);
    for seed in 0..8 {
        assert_eq!(missed_after(&truth, |page| add_noise(page, 512..1536, seed)), 0, "seed {seed}");
    }
}

#[test]
fn a_zeroed_fragment_is_no_freeblock() {
    assert_eq!(missed_after(&well_used(true), |page| page[..512].fill(0)), 0);
}
