//! Damage to the first bytes of a page, or to one sector, that leaves every pointer whole.

use sqlite_rescue_testkit::{Encoding, Files, PageKind, Settings, Truth};

use crate::redundancy::{SERIES, ask, build, salvage};

fn with_zeros(truth: &Truth, pages: &[u32], bytes: std::ops::Range<usize>) -> Files {
    let mut image = truth.image.clone();
    pages.iter().for_each(|&page| image[truth.layout.span(page)][bytes.clone()].fill(0));
    Files::single(&image)
}

#[test]
fn a_few_zeros_in_the_last_overflow_page_of_a_text_get_a_note() {
    let truth = build(&format!(
        "CREATE TABLE t(id INT PRIMARY KEY, body TEXT) WITHOUT ROWID;
         {SERIES} INSERT INTO t SELECT i, printf('%.630c', 'x') FROM n LIMIT 40"
    ));
    let pages = &truth.layout.pages_of("t", PageKind::Overflow)[..10];
    for bytes in [0..8, 0..64, 0..512, 512..1024] {
        let (report, output) = salvage(&with_zeros(&truth, pages, bytes.clone()), |_, _| {});
        assert!(!report.complete, "{bytes:?}");
        assert_eq!(ask(&output, "SELECT count(*) || '' FROM salvage_notes"), ["10"], "{bytes:?}");
    }
}

#[test]
fn a_deleted_cell_of_an_interior_page_does_not_replace_its_row() {
    let truth = build(&format!(
        "CREATE TABLE t(id INT PRIMARY KEY, name TEXT) WITHOUT ROWID;
         {SERIES} INSERT INTO t SELECT i, 'the name of ' || i FROM n;
         UPDATE t SET name = name || '!!!!' WHERE id % 5 = 0 AND id < 150"
    ));
    let (_, output) = salvage(&with_zeros(&truth, &[truth.layout.roots["t"]], 0..12), |_, _| {});
    let true_rows = ask(&truth.image, "SELECT id || name FROM t");
    let unnoted = ask(
        &output,
        "SELECT id || name FROM t WHERE id NOT IN (SELECT row_key FROM salvage_notes WHERE row_key NOT NULL)",
    );
    assert!(unnoted.len() > 280 && unnoted.iter().all(|row| true_rows.contains(row)));
}

#[test]
fn texts_that_the_application_pads_or_divides_with_zeros_stay_as_they_are() {
    let parts = "replace(printf('%.60c', 'x'), 'x', printf('%.*c', i % 40 + 1, 'a') || char(0, 0, 0, 0))";
    let padded = (495..520).map(|len| format!("VALUES (printf('%.{len}c', 'x')), ('abc' || char(0, 0, 0, 0))"));
    for rows in padded.chain([format!("{SERIES} SELECT {parts} FROM n")]) {
        for encoding in [Encoding::Utf8, Encoding::Utf16le] {
            let settings = Settings { encoding, ..Settings::with_page_size(1024) };
            let truth = Truth::from_sql(settings, &format!("CREATE TABLE t(body TEXT); INSERT INTO t {rows}"));
            assert!(salvage(&truth.files, |_, _| {}).0.complete, "{encoding:?}: {rows}");
        }
    }
}

/// The rows without a note, and all rows, of a leaf that has lost its header. Its unused space holds `old` rows, then
/// the header of a freeblock that once reached `enclosed` cells far into where the live ones now lie.
fn salvage_beside_old_cells(old: &str, enclosed: usize) -> [String; 2] {
    const CELL: usize = 25;
    const UNUSED: usize = 100;
    let fill = |rows| {
        let table = "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT)";
        build(&format!("{table}; {SERIES} INSERT INTO t SELECT i, printf('%020d', i) FROM n WHERE {rows}"))
    };
    let (older, truth) = (fill(old), fill("i <= 4 OR i BETWEEN 9 AND 12"));
    let (mut files, end) = (with_zeros(&truth, &[2], 0..64), truth.layout.span(2).end);
    let (image, freeblock) = (files.main.as_mut().unwrap(), end - 8 * CELL - UNUSED);
    image[freeblock - 5 * CELL..freeblock].copy_from_slice(&older.image[end - 5 * CELL..end]);
    image[freeblock + 2..freeblock + 4].copy_from_slice(&((UNUSED + enclosed * CELL) as u16).to_be_bytes());
    let (_, output) = salvage(&files, |_, _| {});
    let unnoted = "id NOT IN (SELECT row_id FROM salvage_notes WHERE row_id NOT NULL)";
    [unnoted, "true"].map(|rows| ask(&output, &format!("SELECT id || '' FROM t WHERE {rows}")).join(" "))
}

#[test]
fn old_cells_that_an_old_freeblock_joins_to_the_live_ones_have_a_note() {
    for old in ["i BETWEEN 5 AND 9", "i BETWEEN 20 AND 24"] {
        assert_eq!(salvage_beside_old_cells(old, 0)[0], "1 2 3 4 9 10 11", "{old}");
    }
}

#[test]
fn live_cells_inside_an_old_freeblock_come_back() {
    assert_eq!(salvage_beside_old_cells("i BETWEEN 90 AND 94", 8), ["", "1 2 3 4 9 10 11 12 90 91 92 93 94"]);
    // With rowids this near, they could as well have been deleted.
    assert_eq!(salvage_beside_old_cells("i BETWEEN 20 AND 24", 8)[0], "");
}

#[test]
fn deleted_cells_inside_a_freeblock_stay_out_whatever_the_step_of_the_rowids() {
    for step in [1, 2, 4] {
        let deletions = (10..20).rev().map(|row| format!("DELETE FROM t WHERE id = {};", row * step));
        let truth = build(&format!(
            "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT);
             {SERIES} INSERT INTO t SELECT i * {step}, printf('%020d', i) FROM n WHERE i <= 30; {}",
            deletions.collect::<String>()
        ));
        let (report, output) = salvage(&with_zeros(&truth, &[2], 0..8), |_, _| {});
        assert_eq!(ask(&output, "SELECT name FROM t"), ask(&truth.image, "SELECT name FROM t"), "{step}");
        assert!(report.assessment.tables["t"].noted_rows <= 1, "{step}");
    }
}

#[test]
fn old_cells_with_other_keys_do_not_keep_an_unowned_leaf_from_its_gap() {
    let truth = build(&format!(
        "CREATE TABLE t(id INT PRIMARY KEY, name TEXT) WITHOUT ROWID;
         {SERIES} INSERT INTO t SELECT i * 7 % 307, 'the name of ' || i FROM n"
    ));
    let (rows, root) = ("SELECT id || name FROM t", truth.layout.page(truth.layout.roots["t"]));
    for (&leaf, &pointer) in truth.layout.pages_of("t", PageKind::IndexLeaf).iter().zip(&root.child_pointers) {
        let mut files = with_zeros(&truth, &[leaf], 0..12);
        files.main.as_mut().unwrap()[pointer..][..4].fill(0xff);
        let found = ask(&salvage(&files, |_, _| {}).1, rows);
        assert_eq!(ask(&truth.image, rows).iter().find(|row| !found.contains(row)), None, "page {leaf}");
    }
}

#[test]
fn a_cell_that_may_be_deleted_stays_out_if_it_alone_lacks_its_parent() {
    for (parents, kept, set_aside) in [("id = 10", "9", 1), ("id IN (3, 10)", "10", 0)] {
        let truth = build(&format!(
            "PRAGMA foreign_keys = OFF; CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, parent REFERENCES p);
             CREATE TABLE p(id INTEGER PRIMARY KEY); {SERIES} INSERT INTO p SELECT i FROM n WHERE i <= 10;
             INSERT INTO t SELECT id, 'the child of parent ' || id, id FROM p;
             DELETE FROM t WHERE id = 10; DELETE FROM p WHERE {parents}"
        ));
        let (report, output) = salvage(&with_zeros(&truth, &[2], 0..64), |_, _| {});
        assert_eq!(ask(&output, "SELECT max(id) || '' FROM t"), [kept]);
        assert_eq!(report.assessment.tables["t"].rejected_rows, set_aside);
    }
}

#[test]
fn what_is_left_of_a_freeblock_that_was_filled_again_casts_no_doubt() {
    let truth = build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT);
         {SERIES} INSERT INTO t SELECT i, printf('%030d', i) FROM n WHERE i <= 20;
         DELETE FROM t WHERE id = 5; INSERT INTO t VALUES (21, printf('%020d', 21))"
    ));
    let (report, output) = salvage(&with_zeros(&truth, &[2], 0..64), |_, _| {});
    assert_eq!(ask(&output, "SELECT name FROM t"), ask(&truth.image, "SELECT name FROM t"));
    assert_eq!(report.assessment.tables["t"].noted_rows, 1);
}

/// The rows that are not true ones, and have no note.
fn wrong_rows(truth: &Truth, files: &Files) -> Vec<String> {
    let all = "SELECT id || ' ' || name FROM t";
    let unnoted = format!("{all} WHERE id NOT IN (SELECT row_id FROM salvage_notes WHERE row_id NOT NULL)");
    let (mut rows, true_rows) = (ask(&salvage(files, |_, _| {}).1, &unnoted), ask(&truth.image, all));
    rows.retain(|row| !true_rows.contains(row));
    rows
}

#[test]
fn whole_pointers_show_the_cells_of_a_freeblock_whose_header_is_destroyed_to_be_deleted() {
    let truth = build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT);
         {SERIES} INSERT INTO t SELECT i, printf('%030d', i) FROM n WHERE i <= 20;
         DELETE FROM t WHERE id IN (6, 7, 8)"
    ));
    // Rows 9 to 11 go, with the first cell of the freeblock behind them.
    let start = |row: usize| truth.layout.rows["t"][row].spans[0].start - 1024;
    let mut files = with_zeros(&truth, &[2], start(7)..start(5) + 45);
    // SQLite leaves such cells whole if it frees them together.
    for (id, at) in [(7, start(4) - 70), (6, start(4) - 35)] {
        files.main.as_mut().unwrap()[1024 + at..][..4].copy_from_slice(&[33, id, 3, 0]);
    }
    assert_eq!(wrong_rows(&truth, &files), [""; 0]);
}

#[test]
fn an_index_does_not_vouch_for_an_old_version_of_a_row_on_a_page_that_has_lost_cells() {
    let fill = format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size INT); CREATE INDEX i ON t(size);
         {SERIES} INSERT INTO t SELECT iif(i = 2, 20, i), printf('%030d', i), 50 + i FROM n WHERE i <= 12;"
    );
    let (truth, updated) =
        (build(&fill), build(&format!("{fill} UPDATE t SET name = name || ' and more' WHERE id = 6")));
    // All is gone up to the old cell of row 6, which is still whole inside a freeblock.
    let old = truth.layout.rows["t"][4].spans[0].clone();
    let mut files = with_zeros(&updated, &[2], 0..old.start - 1024);
    files.main.as_mut().unwrap()[old.clone()].copy_from_slice(&truth.image[old]);
    assert_eq!(wrong_rows(&updated, &files), [""; 0]);
}
