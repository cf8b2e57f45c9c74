//! A run of zeros that starts inside a value leaves that value's page looking sound.

use sqlite_rescue_testkit::{Files, PageKind, Settings, Truth};

use crate::redundancy::{SERIES, ask, build, salvage, zeroed};

const PAGE: usize = 1024;

#[test]
fn a_blob_in_which_the_zeros_start_gets_a_note() {
    const UNNOTED: &str = "SELECT hex(data) FROM t WHERE rowid NOT IN (SELECT row_id FROM salvage_notes)";
    for len in [900, 2500] {
        let blob = format!("CAST(printf('%.{len}c', char(64 + i)) AS BLOB)");
        let truth =
            build(&format!("CREATE TABLE t(data BLOB); {SERIES} INSERT INTO t SELECT {blob} FROM n WHERE i <= 9"));
        let true_rows = ask(&truth.image, "SELECT hex(data) FROM t");
        let row = &truth.layout.rows["t"][0];
        let last = truth.layout.span(*row.overflow.last().unwrap_or(&row.page));
        for from in [last.start + 700, last.start - 100].into_iter().take(1 + row.overflow.len()) {
            let mut image = truth.image.clone();
            image[from..last.end + 2 * PAGE].fill(0);
            let (_, output) = salvage(&Files::single(&image), |_, _| {});
            let unnoted = ask(&output, UNNOTED);
            assert!(unnoted.len() >= 5 && unnoted.iter().all(|row| true_rows.contains(row)), "{len} from {from}");
        }
    }
}

#[test]
fn blobs_of_zeros_beside_wiped_free_pages_are_complete() {
    let truth = build(&format!(
        "PRAGMA secure_delete = ON; CREATE TABLE t(data BLOB);
         {SERIES} INSERT INTO t SELECT zeroblob(300 * i) FROM n WHERE i <= 20; DELETE FROM t WHERE rowid % 3 = 0"
    ));
    assert!(salvage(&Files::single(&truth.image), |_, _| {}).0.complete);
}

#[test]
fn zeros_in_a_text_do_not_make_a_file_without_its_first_page_utf16() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT printf('%.*c', iif(i = 1, 1900, 9), 'a') FROM n"
    ));
    let (_, output) = salvage(&zeroed(&truth, &[1, truth.layout.rows["t"][0].overflow[0]]), |_, _| {});
    assert_eq!(ask(&output, "SELECT count(*) || '' FROM recovered_1 WHERE c0 = 'aaaaaaaaa'"), ["299"]);
}

#[test]
fn a_damaged_page_of_a_table_without_rowids_or_a_definition_gives_noted_rows() {
    let truth = build(&format!(
        "CREATE TABLE t(k TEXT PRIMARY KEY, v TEXT) WITHOUT ROWID;
         {SERIES} INSERT INTO t SELECT printf('%03d', i), printf('%.90c', 'v') FROM n WHERE i <= 60"
    ));
    let mut files = zeroed(&truth, &[1]);
    let leaf = truth.layout.span(truth.layout.pages_of("t", PageKind::IndexLeaf)[1]);
    files.main.as_mut().unwrap()[leaf][512..].fill(0);
    let (report, output) = salvage(&files, |_, _| {});
    let unnoted = "SELECT DISTINCT c1 FROM recovered_1 WHERE rowid NOT IN (SELECT row_id FROM salvage_notes)";
    assert_eq!(ask(&output, unnoted), ["v".repeat(90)]);
    assert!((1..10).contains(&report.assessment.tables["recovered_1"].noted_rows));
}

#[test]
fn padded_blobs_before_a_destroyed_index_page_are_complete() {
    let truth = build(&format!(
        "CREATE TABLE t(n INT, data BLOB); {SERIES} INSERT INTO t SELECT i, zeroblob(2500) FROM n WHERE i <= 8;
         CREATE INDEX i ON t(n)"
    ));
    let root = truth.layout.roots["i"];
    assert_eq!(truth.layout.page(root - 1).kind, PageKind::Overflow);
    assert!(salvage(&zeroed(&truth, &[root]), |_, _| {}).0.complete);
}

#[test]
fn an_overwritten_sector_is_seen_among_texts_with_a_final_nul_or_a_latin_1_letter() {
    for ending in ["char(0)", "iif(i % 10, '', CAST(x'e9' AS TEXT))"] {
        let truth = build(&format!(
            "CREATE TABLE t(name TEXT);
             {SERIES} INSERT INTO t SELECT printf('%d %.*c', i, iif(i = 7, 5000, 20), 'x') || {ending} FROM n"
        ));
        assert!(salvage(&zeroed(&truth, &[]), |_, _| {}).0.complete);
        let noise = (0..512u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
        for sector in [vec![0; 512], noise] {
            let mut image = truth.image.clone();
            image[truth.layout.span(truth.layout.pages_of("t", PageKind::Overflow)[1])][512..].copy_from_slice(&sector);
            let (report, output) = salvage(&Files::single(&image), |_, _| {});
            assert!(!report.complete, "{ending}");
            assert_eq!(ask(&output, "SELECT row_id || ' ' || kind FROM salvage_notes"), ["7 suspect"]);
        }
    }
}

#[test]
fn a_healthy_column_of_padded_texts_is_complete_wherever_its_zeros_start() {
    for (width, share) in [(160, 1), (256, 1), (512, 1), (512, 20)] {
        for shift in 0..12 {
            let sql = format!(
                "CREATE TABLE t(name TEXT, body TEXT);
                 {SERIES} INSERT INTO t SELECT printf('%.*c', {shift} * 5 + i % 7, 'n') || char(0),
                   'the text of number ' || i || iif(i % {share}, '', CAST(zeroblob({width} - 21) AS TEXT)) FROM n WHERE i <= 40"
            );
            let truth = Truth::from_sql(Settings::with_page_size(4096), &sql);
            assert!(salvage(&zeroed(&truth, &[]), |_, _| {}).0.complete, "width {width}, shift {shift}");
        }
    }
}

#[test]
fn zeros_amid_a_text_are_seen_beside_the_only_texts_that_end_in_a_nul() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT);
         {SERIES} INSERT INTO t SELECT printf('%d %.*c', i, 200, 'x') || iif(i IN (1, 3), char(0), '') FROM n"
    ));
    let (mut image, leaf) =
        (truth.image.clone(), truth.layout.span(truth.layout.pages_of("t", PageKind::TableLeaf)[0]));
    image[leaf.end - 380..leaf.end - 280].fill(0);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, "SELECT row_id || ' ' || kind FROM salvage_notes"), ["2 suspect"]);
}
