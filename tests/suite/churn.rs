//! Databases whose pages have been freed and reused many times, so that old cells and old trunks lie everywhere.

use std::collections::BTreeSet;

use sqlite_rescue::{Code, Report};
use sqlite_rescue_testkit::{Ending, Files, PageKind, Script, Settings, Truth};

use crate::redundancy::{SERIES, ask, build, salvage, zeroed};
use crate::verdict::{assert_loss_is_named, has, names};

const SECTOR: usize = 512;
const WITH_ROWIDS: &str = "CREATE TABLE t(id INTEGER PRIMARY KEY, round INT, name TEXT)";
const WITHOUT_ROWIDS: &str = "CREATE TABLE t(id INT PRIMARY KEY, round INT, name TEXT) WITHOUT ROWID";
const ROWS: &str = "SELECT id || ' ' || ifnull(round, '') || ' ' || ifnull(name, '') FROM t";

/// Each round adds rows, rewrites some and deletes most, in a pattern that depends on the seed.
fn rounds(seed: usize) -> impl Iterator<Item = String> {
    (1..=6).map(move |round| {
        let (count, kept) = (60 + (seed * 37 + round * 91) % 240, 2 + (seed + round) % 5);
        let name = format!("printf('%.*c', 20 + (i * 53 + {seed}) % 150 + (i % 29 = 0) * 900, 'a')");
        format!(
            "{SERIES} INSERT OR REPLACE INTO t SELECT (i * 7 + {round} * 400) % 2003, {round}, {name} FROM n LIMIT {count};
             UPDATE t SET name = name || ' and more', round = {round} WHERE id % 11 = {round};
             DELETE FROM t WHERE (id / 60 + {round}) % {kept} > 0"
        )
    })
}

fn churned(definition: &str, seed: usize, last: &str) -> Truth {
    let past = [definition.to_owned()].into_iter().chain(rounds(seed)).chain([last.to_owned()]).collect();
    Truth::build(&Script { settings: Settings::with_page_size(2048), past, ..Script::default() }, Ending::Closed)
}

fn without_first_sectors(truth: &Truth, pages: impl IntoIterator<Item = u32>) -> Files {
    let mut image = truth.image.clone();
    pages.into_iter().for_each(|page| image[truth.layout.span(page)][..SECTOR].fill(0));
    Files::single(&image)
}

fn root_and_trunks(truth: &Truth) -> Vec<u32> {
    [truth.layout.pages_of_kind(PageKind::FreelistTrunk), vec![truth.layout.roots["t"]]].concat()
}

/// The rows of the output that the database did not have.
fn wrong_rows(truth: &Truth, output: &[u8], query: &str) -> usize {
    let true_rows = ask(&truth.image, ROWS);
    ask(output, query).iter().filter(|row| !true_rows.contains(row)).count()
}

fn wrong_rows_without_a_note(truth: &Truth, report: &Report, output: &[u8]) -> usize {
    let noted = " WHERE id NOT IN (SELECT ifnull(row_id, row_key) + 0 FROM salvage_notes WHERE table_name = 't')";
    let has_notes = report.assessment.tables["t"].noted_rows > 0;
    wrong_rows(truth, output, &format!("{ROWS}{}", if has_notes { noted } else { "" }))
}

/// The rows that lie wholly outside the first sector of the root, and whose keys the output lacks.
fn missed_rows(truth: &Truth, output: &[u8]) -> usize {
    const KEYS: &str = "SELECT id || '' FROM t ORDER BY id";
    let (lost, found) = (truth.layout.span(truth.layout.roots["t"]).start, BTreeSet::from_iter(ask(output, KEYS)));
    let rows = truth.layout.rows["t"].iter().zip(ask(&truth.image, KEYS));
    let surviving = rows.filter(|(place, _)| place.spans.iter().all(|it| !(lost..lost + SECTOR).contains(&it.start)));
    surviving.filter(|(_, key)| !found.contains(key)).count()
}

#[test]
fn an_interior_page_without_its_header_gives_its_own_rows_and_no_old_ones() {
    for seed in 0..30 {
        let truth = churned(WITHOUT_ROWIDS, seed, "");
        let (report, output) = salvage(&without_first_sectors(&truth, [truth.layout.roots["t"]]), |_, _| {});
        assert!(!has(&report, Code::MixedAges), "seed {seed}");
        assert_eq!(wrong_rows_without_a_note(&truth, &report, &output), 0, "seed {seed}");
        assert_eq!(missed_rows(&truth, &output), 0, "seed {seed}");
    }
}

#[test]
fn damage_that_ends_in_a_childs_number_spares_the_row() {
    let truth = churned(WITHOUT_ROWIDS, 3, "");
    let (root, mut image) = (truth.layout.roots["t"], truth.image.clone());
    let (start, rows) = (truth.layout.span(root).start, truth.layout.rows["t"].iter());
    let first_cell = start + usize::from(u16::from_be_bytes([image[start + 5], image[start + 6]]));
    assert!(rows.filter(|row| row.page == root).count() > 1);
    image[start..first_cell + 4].fill(0xaa);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!((ask(&output, ROWS).len(), wrong_rows(&truth, &output, ROWS)), (truth.layout.rows["t"].len(), 0));
}

#[test]
fn an_interior_page_whose_type_is_zeroed_is_no_overflow_page() {
    let truth = build(&format!("{WITHOUT_ROWIDS}; {SERIES} INSERT INTO t SELECT i, 1, printf('%50c', 'a') FROM n"));
    let mut image = truth.image.clone();
    image[truth.layout.span(truth.layout.roots["t"]).start] = 0;
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!((report.complete, ask(&output, ROWS)), (true, ask(&truth.image, ROWS)));
}

#[test]
fn a_lost_trunk_casts_no_doubt_on_a_long_text_with_a_nul() {
    let truth = churned(WITH_ROWIDS, 1, "INSERT INTO t VALUES (5000, 7, printf('%3000c', 'a') || char(0) || 'end')");
    let trunks = truth.layout.pages_of_kind(PageKind::FreelistTrunk);
    let (report, _) = salvage(&zeroed(&truth, &trunks), |_, _| {});
    assert!(report.complete && has(&report, Code::FreelistDamaged));
}

#[test]
fn a_changed_count_in_a_trunk_is_no_sign_of_another_moment() {
    for seed in 0..10 {
        let truth = churned(WITH_ROWIDS, seed, "DELETE FROM t WHERE id % 500 > 100");
        let mut files = zeroed(&truth, &[truth.layout.roots["t"]]);
        let count = truth.layout.span(truth.layout.pages_of_kind(PageKind::FreelistTrunk)[0]).start + 7;
        files.main.as_mut().unwrap()[count] /= 2;
        assert!(!has(&salvage(&files, |_, _| {}).0, Code::MixedAges), "seed {seed}");
    }
}

/// These rows take every free page, the trunk last. Most are freed again before they are written.
fn refill(kept: usize) -> String {
    format!(
        "BEGIN; {SERIES} INSERT INTO t SELECT 3000 + i, 7, printf('%500c', 'b') FROM n;
         DELETE FROM t WHERE id > 3000 + {kept}; COMMIT"
    )
}

#[test]
fn without_the_header_a_former_trunk_neither_costs_a_row_nor_brings_one_back_in_silence() {
    for seed in 0..30 {
        let truth = churned(WITH_ROWIDS, seed, &refill(5 + seed));
        let mut files = zeroed(&truth, &[truth.layout.roots["t"]]);
        files.main.as_mut().unwrap()[..100].fill(0);
        let (report, output) = salvage(&files, |_, _| {});
        let faults = (missed_rows(&truth, &output), wrong_rows_without_a_note(&truth, &report, &output));
        assert_eq!(faults, (0, 0), "seed {seed}");
    }
}

#[test]
fn a_former_trunk_frees_no_live_page() {
    let mut former_trunks = 0;
    for seed in 0..30 {
        let truth = churned(WITH_ROWIDS, seed, &refill(5 + seed));
        let lists_pages = |page: &&u32| truth.image[truth.layout.span(**page)][..7] == [0; 7];
        former_trunks += truth.layout.pages_of_kind(PageKind::FreelistLeaf).iter().filter(lists_pages).count();
        let (_, output) = salvage(&without_first_sectors(&truth, root_and_trunks(&truth)), |_, _| {});
        assert_eq!(missed_rows(&truth, &output), 0, "seed {seed}");
    }
    assert!(former_trunks > 0);
}

#[test]
fn freed_leaves_do_not_show_that_a_root_had_children() {
    let shrink = "DELETE FROM t; INSERT INTO t VALUES (5001, 7, 'one'), (5002, 7, 'two'), (5003, 7, 'three')";
    for seed in 0..10 {
        let truth = churned(WITH_ROWIDS, seed, shrink);
        let (report, output) = salvage(&without_first_sectors(&truth, root_and_trunks(&truth)), |_, _| {});
        assert_eq!((missed_rows(&truth, &output), report.complete), (0, false), "seed {seed}");
    }
}

#[test]
fn the_rows_of_a_lost_root_lie_in_a_range_although_freed_leaves_take_its_place() {
    let past = [names(""), "DELETE FROM t; INSERT INTO t(rowid, name) VALUES (900, 'the last')".into()];
    let script = Script { settings: Settings::with_page_size(1024), past: past.into(), ..Script::default() };
    let truth = Truth::build(&script, Ending::Closed);
    let (report, output) = salvage(&zeroed(&truth, &root_and_trunks(&truth)), |_, _| {});
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 1);
}

#[test]
fn what_is_left_of_a_root_tells_the_leaves_of_like_tables_apart() {
    let truth = build(&format!(
        "CREATE TABLE a(v); CREATE TABLE b(v);
         CREATE TRIGGER both AFTER INSERT ON a BEGIN INSERT INTO b VALUES (printf('%030d', 3 * new.v)); END;
         {SERIES} INSERT INTO a SELECT printf('%030d', i * 7919 % 1009) FROM n"
    ));
    let roots = ["a", "b"].map(|name| truth.layout.roots[name]);
    let (_, output) = salvage(&without_first_sectors(&truth, roots), |_, _| {});
    for name in ["a", "b"] {
        // Only the header names a root's last leaf.
        let last_leaf = truth.layout.rows[name].last().unwrap().page;
        let named = truth.layout.rows[name].iter().filter(|row| row.page != last_leaf).count();
        let rows = format!("SELECT v FROM {name} WHERE rowid <= {named}");
        assert_eq!(ask(&output, &rows), ask(&truth.image, &rows));
    }
}

#[test]
fn a_header_that_is_older_than_its_trunk_costs_the_verdict_if_new_leaves_are_left_over() {
    let emptied = [names(""), "DELETE FROM t WHERE rowid > 100".to_owned()];
    let build = |more: &str| {
        let past = emptied.iter().cloned().chain([more.to_owned()]).collect();
        Truth::build(&Script { settings: Settings::with_page_size(1024), past, ..Script::default() }, Ending::Closed)
    };
    let (older, newer) = (build(""), build("INSERT INTO t SELECT 'another ' || name FROM t LIMIT 60"));
    let copied_first = newer.layout.span(newer.layout.roots["t"]).end;
    let image = [&older.image[..copied_first], &newer.image[copied_first..]].concat();
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert!(!report.complete);
    assert_eq!(ask(&output, "SELECT count(*) || '' FROM t WHERE name LIKE 'another %'"), ["60"]);
}
