//! Writes that never reached the file. A checkpoint that is cut off leaves new pages at its start and old ones behind.

use sqlite_rescue::Code;
use sqlite_rescue_testkit::{Ending, Files, Script, Settings, Truth, Vacuum};

use crate::redundancy::{SERIES, ask, salvage, zeroed};
use crate::verdict::{ROWS, has, names};

const PAGE: usize = 1024;

fn history(past: String, recent: String, vacuum: Vacuum) -> Truth {
    let settings = Settings { vacuum, ..Settings::with_page_size(PAGE) };
    Truth::build(&Script { settings, past: vec![past], recent: vec![recent], ..Script::default() }, Ending::Closed)
}

fn written_up_to(truth: &Truth, pages: usize) -> Files {
    Files::single(&[&truth.image[..pages * PAGE], &truth.older[pages * PAGE..]].concat())
}

fn fill(table: &str, rows: usize, width: usize) -> String {
    format!("{SERIES} INSERT INTO {table} SELECT printf('%.{width}c', 'x') FROM n WHERE i <= {rows};")
}

#[test]
fn a_file_that_is_shorter_than_its_new_header_has_lost_no_pages_in_between() {
    // The last table is written again further on, so that its new pointers would fit its old leaves after a shift.
    let tables = "CREATE TABLE t(name TEXT); CREATE TABLE u(name TEXT); CREATE TABLE v(name TEXT);";
    let past = [tables, &fill("t", 300, 200), &fill("u", 20, 200)].concat();
    let recent = ["DELETE FROM u; DELETE FROM t;", &fill("t", 300, 300), &fill("u", 20, 200), &fill("v", 50, 200)];
    let truth = history(past, recent.concat(), Vacuum::None);
    for pages in [5, 20, 45, 70] {
        let (report, _) = salvage(&written_up_to(&truth, pages), |_, _| {});
        assert!(!has(&report, Code::BytesShifted) && !report.complete, "{pages} pages");
    }
}

#[test]
fn a_row_that_has_moved_to_an_earlier_page_comes_back_in_its_new_version() {
    let recent = format!("UPDATE t SET name = upper(name); DELETE FROM t WHERE rowid % 3 > 0; {}", fill("u", 100, 200));
    let truth = history(names("CREATE TABLE u(name INT)"), recent, Vacuum::None);
    let (_, output) = salvage(&written_up_to(&truth, 9), |_, _| {});
    assert_eq!(ask(&output, "SELECT rowid || ' ' || name FROM t WHERE rowid % 3 = 0"), ask(&truth.image, ROWS));
}

#[test]
fn an_old_leaf_gets_notes_for_the_rows_that_a_newer_one_lacks() {
    let truth = history(names(""), "DELETE FROM t WHERE rowid % 3 > 0".into(), Vacuum::None);
    let first = truth.layout.rows["t"][0].page;
    let last_on_it = 3 * truth.layout.page(first).cells;
    let (mut image, span) = (truth.older.clone(), truth.layout.span(first));
    image[span.clone()].copy_from_slice(&truth.image[span]);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    let unnoted = format!(
        "SELECT name FROM t WHERE rowid % 3 > 0 AND rowid < {last_on_it}
         AND rowid NOT IN (SELECT row_id FROM salvage_notes WHERE row_id NOT NULL)"
    );
    assert_eq!(ask(&output, &unnoted), [""; 0]);
}

#[test]
fn a_freed_leaf_that_the_pointer_map_still_has_gives_the_rows_that_no_other_page_has() {
    let past = format!(
        "CREATE TABLE t(name TEXT, size INT UNIQUE);
         {SERIES} INSERT INTO t SELECT printf('%03d %.200c', i, 'x'), i FROM n WHERE i < 60"
    );
    let truth = history(past, "DELETE FROM t WHERE rowid % 5 < 3".into(), Vacuum::Incremental);
    let mut image = zeroed(&truth, &[truth.layout.roots["sqlite_autoindex_t_1"]]).main.unwrap();
    let (pointer_map, leaves) = ([2], [8, 13, 18]);
    for span in pointer_map.into_iter().chain(leaves).map(|page| truth.layout.span(page)) {
        image[span.clone()].copy_from_slice(&truth.older[span]);
    }
    let found = ask(&salvage(&Files::single(&image), |_, _| {}).1, ROWS);
    assert_eq!(ask(&truth.image, ROWS).into_iter().find(|row| !found.contains(row)), None);
}

#[test]
fn rows_that_only_a_free_page_has_are_set_aside_as_they_were_stored() {
    let past = format!(
        "CREATE TABLE t(size INT UNIQUE, name TEXT);
         {SERIES} INSERT INTO t SELECT i, printf('%.200c', 'x') FROM n WHERE i <= 80;
         ALTER TABLE t ADD COLUMN more DEFAULT 7"
    );
    let recent = "DELETE FROM t WHERE rowid BETWEEN 10 AND 40; DELETE FROM t WHERE rowid IN (78, 79)";
    let truth = history(past, recent.into(), Vacuum::None);
    let (mut image, last) = (truth.image.clone(), truth.layout.span(truth.layout.rows["t"].last().unwrap().page));
    image[last.clone()].copy_from_slice(&truth.older[last]);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, "SELECT name FROM t WHERE rowid BETWEEN 10 AND 40"), [""; 0]);
    let set_aside = "SELECT DISTINCT nfield || ' ' || (c0 = id) FROM lost_and_found WHERE id BETWEEN 10 AND 40";
    assert_eq!(ask(&output, set_aside), ["2 1"]);
}

/// Two small tables, of which each gets a write.
fn two_writes(vacuum: Vacuum) -> Truth {
    let past = "CREATE TABLE u(name TEXT); CREATE TABLE t(name TEXT); INSERT INTO u VALUES ('old')";
    history(past.to_owned(), format!("UPDATE u SET name = 'new'; {}", fill("t", 30, 200)), vacuum)
}

#[test]
fn a_pointer_map_bears_out_a_header_of_another_moment_than_the_tables() {
    let truth = two_writes(Vacuum::Incremental);
    let slow_copy = Files::single(&[&truth.older[..3 * PAGE], &truth.image[3 * PAGE..]].concat());
    let (report, _) = salvage(&slow_copy, |_, _| {});
    assert!(has(&report, Code::MixedAges) && !report.complete);
}

#[test]
fn an_old_leaf_in_the_place_of_the_only_trunk_is_a_sign_of_two_moments() {
    let past = names("CREATE TABLE u(name TEXT); INSERT INTO u VALUES ('old')");
    let truth = history(past, "DELETE FROM t; UPDATE u SET name = 'new'".to_owned(), Vacuum::None);
    let (report, _) = salvage(&written_up_to(&truth, 2), |_, _| {});
    assert!(has(&report, Code::MixedAges) && !report.complete);
}

#[test]
fn the_old_leaves_of_a_like_table_with_the_same_keys_pass_for_no_others() {
    let fill = |table: &str, rows| fill(table, rows, 100).replace("'x'", &format!("'{table}'"));
    let past = ["CREATE TABLE t(name TEXT); CREATE TABLE u(name TEXT);", &fill("t", 3), &fill("u", 100)];
    for rows in [60, 200] {
        let recent = ["UPDATE u SET name = name || printf('%020d', 0);", &fill("t", rows), &fill("u", 20)];
        let truth = history(past.concat(), recent.concat(), Vacuum::None);
        for pages in [3, 8, 13] {
            let (_, output) = salvage(&written_up_to(&truth, pages), |_, _| {});
            let unnoted = "SELECT name FROM t WHERE name LIKE 'u%'
                AND rowid NOT IN (SELECT row_id FROM salvage_notes WHERE table_name = 't')";
            assert_eq!(ask(&output, unnoted), [""; 0], "{rows} rows, {pages} pages");
        }
    }
}

#[test]
fn a_page_count_that_alone_does_not_fit_gets_a_warning() {
    let truth = two_writes(Vacuum::None);
    let slow_copy = Files::single(&[&truth.older[..2 * PAGE], &truth.image[2 * PAGE..]].concat());
    let healthy = Files::single(&truth.image);
    for (files, warns) in [(written_up_to(&truth, 2), true), (slow_copy, true), (healthy, false)] {
        let (report, _) = salvage(&files, |_, _| {});
        assert_eq!(report.warnings.iter().any(|it| it.contains("mix older rows with newer")), warns);
    }
}

#[test]
fn a_new_root_over_old_pages_casts_no_doubt_on_like_tables() {
    let tables = "CREATE TABLE t(n INT, m INT); CREATE TABLE u(name TEXT); CREATE TABLE v(name TEXT);";
    let past = [tables, "CREATE TABLE w(name TEXT);", &fill("w", 20, 200), &fill("u", 200, 200), &fill("v", 9, 200)];
    let numbers = format!("{SERIES} INSERT INTO t SELECT i * 1000000, i * 1000000 FROM n;");
    let recent = ["DELETE FROM w;", &numbers, &fill("w", 40, 200)];
    let truth = history("PRAGMA secure_delete = 0;".to_owned() + &past.concat(), recent.concat(), Vacuum::None);
    let (report, _) = salvage(&written_up_to(&truth, 2), |_, _| {});
    assert!(!report.complete);
    // Only their last leaves, whose keys no pointer bounds.
    assert_eq!(["u", "v"].map(|it| report.assessment.tables[it].noted_rows), [4, 1]);
}
