//! Blocks of another database, of a log or of noise in the place of the file's own, as a damaged file system leaves them.

use sqlite_rescue::{Code, Report, TableStatus};
use sqlite_rescue_testkit::{Ending, Files, PageKind, Settings, Truth, Vacuum};

use crate::redundancy::{SERIES, ask, build, salvage};
use crate::verdict::{ROWS, assert_loss_is_named, has, names, with_history};

const MORE_NAMES: &str = "INSERT INTO t SELECT name || ' again' FROM t; INSERT INTO t SELECT name FROM t";

/// The image of `truth`, in which the root of each named tree is that of the same name in `other`.
fn with_roots_of(truth: &Truth, other: &Truth, trees: &[&str]) -> Files {
    let mut image = truth.image.clone();
    for &tree in trees {
        let root = &other.image[other.layout.span(other.layout.roots[tree])];
        image[truth.layout.span(truth.layout.roots[tree])].copy_from_slice(root);
    }
    Files::single(&image)
}

fn causes(report: &Report) -> Vec<&str> {
    report.assessment.incidents.iter().map(|incident| incident.cause.as_str()).collect()
}

#[test]
fn foreign_roots_of_a_table_and_its_index_do_not_shut_out_its_rows() {
    let twin = format!(
        "CREATE TABLE u(a TEXT, b INT NOT NULL, c); CREATE INDEX j ON u(a); {SERIES} INSERT INTO u SELECT -i, i, i FROM n"
    );
    let truth = build(&names(&format!("CREATE INDEX i ON t(name); {twin}")));
    let other = build(&format!(
        "CREATE TABLE t(a, b); CREATE INDEX i ON t(a); CREATE TABLE j(x); INSERT INTO j VALUES (1);
         {SERIES} INSERT INTO t(rowid, a, b) SELECT 1000 + i, 'other ' || i, i FROM n LIMIT 20"
    ));
    let (report, output) = salvage(&with_roots_of(&truth, &other, &["t", "i", "j"]), |_, _| {});
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 0);
}

#[test]
fn index_entries_in_the_place_of_a_root_are_not_taken_for_short_rows() {
    let table = "CREATE TABLE t(key TEXT PRIMARY KEY, name TEXT, size INT) WITHOUT ROWID";
    let rows = format!("{SERIES} INSERT INTO t SELECT 'key ' || i, 'name ' || i, i FROM n");
    let settings = Settings { vacuum: Vacuum::Full, ..Settings::with_page_size(1024) };
    let truth = Truth::from_sql(settings, &format!("{table}; CREATE INDEX i ON t(name); {rows}"));
    let other = build(
        "CREATE TABLE t(a TEXT PRIMARY KEY, b) WITHOUT ROWID; INSERT INTO t VALUES ('name 1', 'key 1'), ('name 2', 'key 2');
         CREATE TABLE i(x); INSERT INTO i VALUES (1)",
    );
    let (_, output) = salvage(&with_roots_of(&truth, &other, &["t", "i"]), |_, _| {});
    let is_noted = "EXISTS (SELECT 1 FROM salvage_notes WHERE instr(row_key, quote(key)))";
    assert_eq!(ask(&output, &format!("SELECT key FROM t WHERE size IS NULL AND NOT {is_noted}")), [""; 0]);
    let on_leaves = 300 - truth.layout.page(truth.layout.roots["t"]).cells;
    assert!(ask(&output, "SELECT key FROM t WHERE size NOT NULL").len() >= on_leaves);
}

#[test]
fn a_piece_of_a_log_is_a_stray_write_and_no_shift() {
    let (truth, change) = (build(&names(MORE_NAMES)), "UPDATE t SET name = 'an earlier ' || name");
    let [with_wal, with_journal] =
        [Ending::PendingWal, Ending::HotJournal].map(|end| with_history("", change, end).files);
    for log in [with_wal.wal, with_journal.journal].map(Option::unwrap) {
        for leaf in &truth.layout.pages_of("t", PageKind::TableLeaf)[..8] {
            let (mut image, start) = (truth.image.clone(), truth.layout.span(*leaf).start);
            image[start..start + 5 * 1024].copy_from_slice(&log[3 * 1024..8 * 1024]);
            let (report, output) = salvage(&Files::single(&image), |_, _| {});
            assert!(assert_loss_is_named(&truth, &report, &output) > 0);
            assert!(!has(&report, Code::BytesShifted), "page {leaf}");
            assert_eq!(causes(&report), ["stray-write"], "page {leaf}");
        }
    }
}

#[test]
fn noise_amid_the_rows_of_a_damaged_page_gets_notes() {
    let truth = build(&names("UPDATE t SET name = name || ', which is a good deal longer than the noise'"));
    let (mut image, leaf) = (truth.image.clone(), truth.layout.pages_of("t", PageKind::TableLeaf)[2]);
    let blocks = image[truth.layout.span(leaf)].chunks_exact_mut(100);
    blocks.for_each(|block| block[..6].copy_from_slice(b"\xb9\xf8\x8cG\xf1\x02"));
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    let unnoted = "SELECT hex(name) FROM t WHERE rowid NOT IN (SELECT row_id FROM salvage_notes WHERE row_id NOT NULL)";
    let ever = ask(&truth.image, "SELECT hex(name) FROM t");
    assert_eq!(ask(&output, unnoted).iter().find(|name| !ever.contains(name)), None);
    assert!(report.assessment.tables["t"].rows > 290);
}

#[test]
fn every_page_behind_a_long_removal_comes_back() {
    let truth = build(&names(MORE_NAMES));
    let (start, rows) = (5 * 1024 + 300, ask(&truth.image, ROWS));
    for end in (15 * 1024 + 1..16 * 1024).step_by(53) {
        let (_, output) = salvage(&Files::single(&[&truth.image[..start], &truth.image[end..]].concat()), |_, _| {});
        let behind = truth.layout.rows["t"].iter().position(|row| truth.layout.span(row.page).start >= end).unwrap();
        assert!(ask(&output, ROWS).ends_with(&rows[behind..]), "removed up to {end}");
    }
}

#[test]
fn rows_that_are_too_wide_for_a_damaged_definition_are_kept() {
    let truth = build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size INT); {SERIES} INSERT INTO t SELECT 2 * i, 'name ' || i, i FROM n;
         DELETE FROM t WHERE id % 20 = 0"
    ));
    let mut image = truth.image.clone();
    let columns = image.windows(11).position(|bytes| bytes == b", name TEXT").unwrap();
    image[columns..columns + 22].fill(0xfe);
    image[..100].fill(0xfe);
    let leaf = truth.layout.pages_of("t", PageKind::TableLeaf)[2];
    for page in [truth.layout.roots["t"], leaf] {
        image[truth.layout.span(page)].fill(0xfe);
    }
    let surviving = 270 - truth.layout.page(leaf).cells as u64;
    let cells = salvage(&Files::single(&image), |_, _| {}).0.assessment.cells;
    assert_eq!((cells.stale, cells.written + cells.noted + cells.lost_and_found), (0, surviving));
}

/// Tables of one leaf each: `a` and `b` are alike, `narrow` has their first column, and `numbers` none of theirs.
fn small_tables(more: &str) -> Truth {
    let fill = |table: &str, values: &str| format!("{SERIES} INSERT INTO {table} SELECT {values} FROM n LIMIT 9;");
    build(&format!(
        "CREATE TABLE a(name TEXT, size INT); CREATE TABLE b(name TEXT, size INT); CREATE TABLE narrow(name TEXT);
         CREATE TABLE numbers(x REAL, y TEXT, z INT); {} {} {} {} {more}",
        fill("a", "'a row of the first ' || i, i"),
        fill("b", "'a row of the second ' || i, i"),
        fill("narrow", "'a narrow row ' || i"),
        fill("numbers", "i + 0.5, 'a row of numbers', i"),
    ))
}

/// The report for a file in which each page is written over another.
fn report_after_copying(truth: &Truth, moves: &[(u32, u32)]) -> Report {
    let mut image = truth.image.clone();
    for &(from, to) in moves {
        image[truth.layout.span(to)].copy_from_slice(&truth.image[truth.layout.span(from)]);
    }
    salvage(&Files::single(&image), |_, _| {}).0
}

fn is_complete(report: &Report, table: &str) -> bool {
    report.assessment.tables[table].status == TableStatus::Complete
}

#[test]
fn beside_a_misdirected_write_identical_leaves_are_no_copied_table() {
    let truth = small_tables("");
    let roots = &truth.layout.roots;
    assert!(report_after_copying(&truth, &[(roots["a"], roots["b"])]).complete, "as CREATE TABLE AS leaves them");
    let report = report_after_copying(&truth, &[(roots["a"], roots["b"]), (roots["numbers"], roots["narrow"])]);
    assert!(!is_complete(&report, "b"));
}

#[test]
fn beside_a_foreign_root_one_that_suits_another_table_better_is_not_complete() {
    let truth = small_tables("");
    let [a, narrow, numbers] = ["a", "narrow", "numbers"].map(|table| truth.layout.roots[table]);
    let report = report_after_copying(&truth, &[(narrow, a), (numbers, narrow), (a, numbers)]);
    // Only `numbers` can be seen to have changed places, and gets its root back.
    assert_eq!(["a", "b", "narrow", "numbers"].map(|table| is_complete(&report, table)), [false, true, false, true]);
}

#[test]
fn a_leaf_is_not_taken_for_a_copy_of_the_root_that_it_was_written_over() {
    let truth = small_tables(&format!(
        "CREATE TABLE t(name TEXT, b, c, d); {SERIES} INSERT INTO t SELECT 'name ' || i, i, i, i FROM n LIMIT 70"
    ));
    let [first, second] = truth.layout.pages_of("t", PageKind::TableLeaf)[..] else { panic!("t has two leaves") };
    let report =
        report_after_copying(&truth, &[(first, truth.layout.roots["t"]), (second, truth.layout.roots["narrow"])]);
    assert_eq!((report.assessment.tables["t"].rows, report.assessment.tables["narrow"].rows), (70, 0));
}

#[test]
fn a_misdirected_write_that_costs_no_row_casts_no_doubt_on_a_copied_table() {
    let truth = small_tables("DELETE FROM b; INSERT INTO b SELECT * FROM a; CREATE INDEX i ON narrow(name); VACUUM");
    for table in ["a", "numbers"] {
        assert!(
            report_after_copying(&truth, &[(truth.layout.roots[table], truth.layout.roots["i"])]).complete,
            "{table}"
        );
    }
}

#[test]
fn a_log_that_follows_the_database_is_not_passed_over() {
    let truth = with_history("", "INSERT INTO t SELECT 'a later ' || name FROM t", Ending::PendingWal);
    let (main, wal) = (truth.files.main.as_ref().unwrap(), truth.files.wal.as_ref().unwrap());
    let (report, output) = salvage(&Files::single(&[main, &wal[32..]].concat()), |_, _| {});
    assert!(!report.complete || ask(&output, ROWS) == ask(&truth.image, ROWS));
}

#[test]
fn latin_1_on_the_only_page_of_a_table_is_not_taken_for_noise() {
    let text = "CAST(x'6772F6DF65' AS TEXT) || i";
    let truth = build(&format!("CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT {text} FROM n LIMIT 30"));
    let mut image = truth.image.clone();
    image[truth.layout.span(truth.layout.roots["t"]).start] ^= 0x80;
    let table = &salvage(&Files::single(&image), |_, _| {}).0.assessment.tables["t"];
    assert_eq!((table.rows, table.noted_rows), (30, 0));
}

#[test]
fn the_row_of_a_replaced_root_is_lost_even_if_all_pages_below_it_come_back() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT PRIMARY KEY) WITHOUT ROWID; {SERIES} INSERT INTO t SELECT printf('%0150d', i) FROM n;
         CREATE TABLE u(a INT, b INT, c INT, PRIMARY KEY(a, b)) WITHOUT ROWID; INSERT INTO u VALUES (1, 2, 3), (4, 5, 6)"
    ));
    let [root, stray] = ["t", "u"].map(|name| truth.layout.span(truth.layout.roots[name]));
    let mut image = truth.image.clone();
    image.copy_within(stray.clone(), root.start);
    image[stray].fill(0);
    let (report, _) = salvage(&Files::single(&image), |_, _| {});
    let table = &report.assessment.tables["t"];
    assert_eq!(table.rows, 300 - truth.layout.page(truth.layout.roots["t"]).cells as u64);
    assert_eq!((table.status, table.skipped_ranges.is_empty()), (TableStatus::Partial, false));
}

#[test]
fn entries_of_an_index_in_the_place_of_a_table_get_notes() {
    let truth = build(&format!(
        "CREATE TABLE t(a INT, b INT, PRIMARY KEY(a, b)) WITHOUT ROWID; INSERT INTO t VALUES (1, 2), (3, 4);
         CREATE TABLE u(time INT); CREATE INDEX i ON u(time / 2); {SERIES} INSERT INTO u SELECT i * 1001 FROM n"
    ));
    let other = build("CREATE TABLE u(url TEXT); CREATE INDEX i ON u(url); INSERT INTO u VALUES ('here'), ('there')");
    let root = truth.layout.span(truth.layout.roots["t"]);
    let mut with_root = truth.image.clone();
    with_root.copy_within(truth.layout.span(truth.layout.roots["i"]), root.start);
    let mut with_leaf = truth.image.clone();
    with_leaf[root].fill(0);
    with_leaf[truth.layout.span(truth.layout.pages_of("u", PageKind::TableLeaf)[0])]
        .copy_from_slice(&other.image[other.layout.span(other.layout.roots["i"])]);
    for image in [with_root, with_leaf] {
        let (report, _) = salvage(&Files::single(&image), |_, _| {});
        let table = &report.assessment.tables["t"];
        assert_eq!(table.noted_rows, table.rows);
    }
}

#[test]
fn a_small_tables_page_in_the_place_of_a_first_leaf_is_told_from_a_copy_that_has_grown() {
    let small =
        |size| format!("CREATE TABLE u(name TEXT); INSERT INTO u VALUES (printf('%.*c', {size}, 'u')), ('another');");
    let truth = build(&names(&small(40)));
    let mut image = truth.image.clone();
    let first = truth.layout.span(truth.layout.pages_of("t", PageKind::TableLeaf)[0]);
    image.copy_within(truth.layout.span(truth.layout.roots["u"]), first.start);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert!(assert_loss_is_named(&truth, &report, &output) > 0 && !report.complete);

    let grown =
        "CREATE TABLE t(name TEXT); INSERT INTO t SELECT * FROM u; INSERT INTO t VALUES (printf('%.*c', 800, 't'))";
    let healthy = build(&format!("{} {grown}", small(300)));
    assert!(salvage(&Files::single(&healthy.image), |_, _| {}).0.complete);
}
