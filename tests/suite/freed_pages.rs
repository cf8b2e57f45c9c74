//! Leaves that no pointer reaches, in files whose freelist is lost: live ones need no note, and freed ones get one.

use sqlite_rescue::Code;
use sqlite_rescue_testkit::{Ending, Files, PageKind, Script, Settings, Truth, Vacuum};

use crate::redundancy::{SERIES, ask, build, salvage, zeroed};

const THOUSANDS: &str = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 3000)";
const ROWS: &str = "SELECT id || name || size FROM t";
const UNNOTED: &str =
    "SELECT id || name || size FROM t WHERE id NOT IN (SELECT row_id FROM salvage_notes WHERE row_id NOT NULL)";

/// Deleting in a later transaction leaves whole leaves of deleted rows on the freelist.
fn purged(settings: Settings, fill: String, table: &str) -> Truth {
    let past = vec![fill, format!("DELETE FROM {table} WHERE id BETWEEN 1000 AND 1700")];
    Truth::build(&Script { settings, past, ..Script::default() }, Ending::Closed)
}

fn after_a_purge(settings: Settings, indexes: &str) -> Truth {
    let fill = format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size INT); {indexes};
         {THOUSANDS} INSERT INTO t SELECT i, 'name ' || (i * 7919 % 3001), i * 1001 FROM n"
    );
    purged(settings, fill, "t")
}

fn without_freelist(truth: &Truth, pages: &[u32]) -> Files {
    let mut files = zeroed(truth, pages);
    files.main.as_mut().unwrap()[..100].fill(0xaa);
    let trunks = truth.layout.pages_of_kind(PageKind::FreelistTrunk);
    trunks.into_iter().for_each(|trunk| files.main.as_mut().unwrap()[truth.layout.span(trunk)].fill(0xaa));
    files
}

/// How many rows have no note. Each of them is a true one.
fn unnoted(truth: &Truth, files: &Files) -> usize {
    let (output, true_rows) = (salvage(files, |_, _| {}).1, ask(&truth.image, ROWS));
    let has_notes = !ask(&output, "SELECT name FROM sqlite_schema WHERE name = 'salvage_notes'").is_empty();
    let (all, unnoted) = (ask(&output, ROWS), ask(&output, if has_notes { UNNOTED } else { ROWS }));
    assert!(true_rows.iter().all(|row| all.contains(row)), "a live row is missing");
    assert!(unnoted.iter().all(|row| true_rows.contains(row)), "a deleted row has no note");
    unnoted.len()
}

#[test]
fn what_is_left_of_an_index_shows_runs_of_leaves_to_be_live() {
    let truth = after_a_purge(Settings::with_page_size(1024), "CREATE INDEX by_name ON t(name)");
    let mut lost: Vec<_> = truth.layout.pages_of("by_name", PageKind::IndexLeaf).into_iter().step_by(3).collect();
    lost.push(truth.layout.roots["t"]);
    let unnoted = unnoted(&truth, &without_freelist(&truth, &lost));
    assert!(unnoted > 2_100, "only {unnoted} of 2,299 rows have no note");
}

#[test]
fn one_lost_pointer_map_casts_no_doubt_on_the_pages_of_the_others() {
    let truth = after_a_purge(Settings { vacuum: Vacuum::Incremental, ..Settings::with_page_size(512) }, "");
    let mut lost = truth.layout.pages_of("t", PageKind::TableInterior);
    lost.extend(truth.layout.pages_of_kind(PageKind::PointerMap).last());
    assert_eq!(unnoted(&truth, &without_freelist(&truth, &lost)), 2_299);
}

#[test]
fn a_freed_leaf_does_not_go_to_a_table_that_its_values_do_not_suit() {
    let fill = format!(
        "CREATE TABLE t(name TEXT, size TEXT); CREATE TABLE blocks(id INTEGER PRIMARY KEY, block BLOB);
         {THOUSANDS} INSERT INTO t SELECT 'name ' || i, 'size ' || i FROM n LIMIT 300;
         {THOUSANDS} INSERT INTO blocks SELECT i, zeroblob(40) FROM n"
    );
    let truth = purged(Settings::with_page_size(1024), fill, "blocks");
    let (_, output) = salvage(&without_freelist(&truth, &[truth.layout.roots["t"]]), |_, _| {});
    let rows = "SELECT rowid || quote(name) || quote(size) FROM t";
    assert_eq!(ask(&output, rows), ask(&truth.image, rows));
}

#[test]
fn a_trunk_that_leads_to_itself_is_no_sign_of_another_moment() {
    let truth = after_a_purge(Settings::with_page_size(1024), "CREATE INDEX by_name ON t(name)");
    let (leaves, trunk) =
        (truth.layout.pages_of("t", PageKind::TableLeaf), truth.layout.pages_of_kind(PageKind::FreelistTrunk)[0]);
    let mut image = truth.image.clone();
    let words = [trunk, 2, leaves[3], leaves[9]].map(u32::to_be_bytes).concat();
    image[truth.layout.span(trunk)][..words.len()].copy_from_slice(&words);
    let right_child = truth.layout.span(truth.layout.roots["t"]).start + 8;
    image[right_child..][..4].copy_from_slice(&truth.layout.roots["by_name"].to_be_bytes());
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert!(report.assessment.findings.iter().all(|finding| finding.code != Code::MixedAges));
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
}

fn after(settings: Settings, indexes: &str, change: &str) -> Truth {
    let fill = format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size INT); {indexes};
         {THOUSANDS} INSERT INTO t SELECT i, printf('name %050d', i), i FROM n"
    );
    Truth::build(&Script { settings, past: vec![fill, change.to_owned()], ..Script::default() }, Ending::Closed)
}

#[test]
fn pages_that_were_freed_with_their_parent_give_no_row_without_a_note() {
    let changes = [
        "DELETE FROM t WHERE id > 1003",
        "DELETE FROM t WHERE id < 2003",
        "DELETE FROM t WHERE id BETWEEN 403 AND 2503",
        "DELETE FROM t; INSERT INTO t VALUES (5001, printf('%400c', 'a'), 1), (5002, printf('%400c', 'b'), 2)",
    ];
    for (indexes, change) in
        ["", "CREATE INDEX i ON t(name)"].into_iter().flat_map(|it| changes.map(|change| (it, change)))
    {
        let truth = after(Settings::with_page_size(512), indexes, change);
        let roots: Vec<_> = ["t", "i"].iter().filter_map(|name| truth.layout.roots.get(*name).copied()).collect();
        let files = without_freelist(&truth, &roots);
        unnoted(&truth, &files);
        assert!(!salvage(&files, |_, _| {}).0.complete, "{indexes}: {change}");
    }
}

#[test]
fn the_root_of_a_dropped_table_does_not_stand_for_its_successor() {
    let change = "CREATE TABLE new(id INTEGER PRIMARY KEY, name TEXT, size INT);
        INSERT INTO new SELECT id, name, -size FROM t; DROP TABLE t; ALTER TABLE new RENAME TO t";
    let truth = after(Settings::with_page_size(4096), "", change);
    let mut lost = truth.layout.pages_of("t", PageKind::TableLeaf);
    lost.push(truth.layout.roots["t"]);
    let (_, output) = salvage(&without_freelist(&truth, &lost), |_, _| {});
    assert_eq!(ask(&output, UNNOTED), [""; 0]);
}

#[test]
fn a_last_pointer_that_leads_to_a_freed_leaf_gives_no_complete_table() {
    let truth = after(Settings::with_page_size(4096), "", "DELETE FROM t WHERE id > 1003");
    let mut files = without_freelist(&truth, &[]);
    let (image, root) = (files.main.as_mut().unwrap(), truth.layout.span(truth.layout.roots["t"]).start);
    let freed = truth.layout.pages_of_kind(PageKind::FreelistLeaf)[10];
    image[root + 8..][..4].copy_from_slice(&freed.to_be_bytes());
    assert!(unnoted(&truth, &files) > 900);
    assert!(!salvage(&files, |_, _| {}).0.complete);
}

#[test]
fn one_bad_pointer_in_a_file_without_a_header_does_not_cost_its_leaf() {
    let long_row = "CREATE TABLE long(a); INSERT INTO long VALUES (printf('%.9000c', 'a'))";
    let truth = after(Settings::with_page_size(4096), "", long_row);
    let past_the_end = 99;
    for target in [past_the_end, truth.layout.pages_of_kind(PageKind::Overflow)[0]] {
        let (mut image, root) = (truth.image.clone(), truth.layout.span(truth.layout.roots["t"]).start);
        let cell = root + usize::from(u16::from_be_bytes([image[root + 18], image[root + 19]]));
        image[cell..][..4].copy_from_slice(&target.to_be_bytes());
        image[..100].fill(0);
        assert_eq!(unnoted(&truth, &Files::single(&image)), 3_000, "page {target}");
    }
}

#[test]
fn a_table_that_has_only_grown_needs_no_notes_for_a_lost_first_leaf() {
    let truth = after(Settings::with_page_size(4096), "", "SELECT 1");
    let leaf = truth.layout.pages_of("t", PageKind::TableLeaf)[0];
    let (report, _) = salvage(&without_freelist(&truth, &[truth.layout.roots["t"], leaf]), |_, _| {});
    let table = &report.assessment.tables["t"];
    assert_eq!((table.rows, table.noted_rows), (3_000 - truth.layout.page(leaf).cells as u64, 0));
}

#[test]
fn a_whole_index_shows_which_cut_off_parents_are_live() {
    let truth =
        after(Settings::with_page_size(512), "CREATE INDEX i ON t(size)", "DELETE FROM t WHERE id BETWEEN 403 AND 603");
    let mut lost = truth.layout.pages_of_kind(PageKind::FreelistTrunk);
    lost.push(truth.layout.roots["t"]);
    let (report, output) = salvage(&zeroed(&truth, &lost), |_, _| {});
    assert!(report.complete, "{:?}", report.assessment.findings);
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
}

#[test]
fn the_rows_of_a_freed_leaf_stay_out_if_they_alone_lack_their_parents() {
    let fill = format!(
        "CREATE TABLE owner(id INTEGER PRIMARY KEY); INSERT INTO owner VALUES (0), (1), (2);
         CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size INT REFERENCES owner);
         {THOUSANDS} INSERT INTO t SELECT i, 'name number ' || i, (i >= 1000) + (i > 1700) FROM n"
    );
    let past = vec![fill, "DELETE FROM t WHERE size = 1; DELETE FROM owner WHERE id = 1".to_owned()];
    let truth =
        Truth::build(&Script { settings: Settings::with_page_size(512), past, ..Script::default() }, Ending::Closed);
    let parent = truth.layout.page(truth.layout.rows["t"][998].page).parent.unwrap();
    let (report, output) = salvage(&without_freelist(&truth, &[parent]), |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
    assert!(report.assessment.tables["t"].rejected_rows > 300);
}

#[test]
fn doubted_rows_stay_in_if_their_parents_went_with_the_end_of_the_file() {
    let fill = format!(
        "CREATE TABLE owner(id INTEGER PRIMARY KEY, name TEXT); INSERT INTO owner VALUES (0, 'first');
         CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size INT REFERENCES owner);
         {THOUSANDS} INSERT INTO t SELECT i, 'name number ' || i, (i >= 2500) * i FROM n;
         DELETE FROM t WHERE id BETWEEN 2400 AND 2499; INSERT INTO owner SELECT size, name FROM t WHERE size > 0"
    );
    let truth = Truth::from_sql(Settings::with_page_size(512), &format!("PRAGMA foreign_keys = OFF; {fill}"));
    let parent = truth.layout.page(truth.layout.rows["t"].last().unwrap().page).parent.unwrap();
    let mut files = without_freelist(&truth, &[parent]);
    files.main.as_mut().unwrap().truncate(truth.image.len() - 10 * 512);
    let (report, output) = salvage(&files, |_, _| {});
    assert!(report.assessment.tables["t"].noted_rows > 0 && report.assessment.tables["owner"].rows < 502);
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
}

#[test]
fn a_trunk_that_lists_absent_pages_shows_that_a_file_without_a_header_is_cut_short() {
    let truth = after(Settings::with_page_size(4096), "", "DELETE FROM t WHERE id BETWEEN 403 AND 2503");
    let mut image = zeroed(&truth, &[truth.layout.roots["t"]]).main.unwrap();
    image[..100].fill(0);
    image.truncate(truth.image.len() / 2 / 4096 * 4096);
    let (report, _) = salvage(&Files::single(&image), |_, _| {});
    assert!(!report.complete && report.assessment.findings.iter().any(|it| it.code == Code::FileTruncated));
    assert_eq!(report.assessment.tables["t"].skipped_ranges.last().unwrap().last, None);
}

#[test]
fn a_root_at_the_start_of_a_file_that_has_lost_page_1_numbers_the_pages() {
    let truth = after(Settings::with_page_size(4096), "", "DELETE FROM t WHERE id BETWEEN 1003 AND 1503");
    let (_, output) = salvage(&Files::single(&truth.image[4096..]), |scene, options| {
        options.recovery.read.schema = Some(scene.add("schema.sql", truth.contents.schema_sql()));
    });
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
}

#[test]
fn a_free_page_that_looks_like_a_trunk_takes_nothing_from_the_pointer_map() {
    let truth = after_a_purge(Settings { vacuum: Vacuum::Incremental, ..Settings::with_page_size(512) }, "");
    let mut files = zeroed(&truth, &truth.layout.pages_of_kind(PageKind::FreelistTrunk));
    let free = truth.layout.pages_of_kind(PageKind::FreelistLeaf);
    let live = truth.layout.pages_of("t", PageKind::TableLeaf)[0];
    let old_trunk: Vec<_> = [0, 9].iter().chain(&free[10..18]).chain([&live]).flat_map(|it| it.to_be_bytes()).collect();
    files.main.as_mut().unwrap()[truth.layout.span(free[0])][..old_trunk.len()].copy_from_slice(&old_trunk);
    let (report, output) = salvage(&files, |_, _| {});
    assert!(report.complete && ask(&output, ROWS) == ask(&truth.image, ROWS));
}

#[test]
fn a_lone_leaf_does_not_show_that_its_table_has_only_grown() {
    let truth = after(Settings::with_page_size(1024), "", "DELETE FROM t WHERE id > 2500");
    let free = truth.layout.pages_of_kind(PageKind::FreelistLeaf);
    let mut lost = [truth.layout.pages_of("t", PageKind::TableLeaf), vec![truth.layout.roots["t"]]].concat();
    lost.extend(&free[..free.len() - 1]);
    let (report, _) = salvage(&without_freelist(&truth, &lost), |_, _| {});
    let table = &report.assessment.tables["t"];
    assert!(table.rows > 0 && table.noted_rows == table.rows);
}

#[test]
fn a_freed_leaf_before_the_last_that_a_cut_has_left_gets_a_note() {
    let fill = format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size INT);
         {THOUSANDS} INSERT INTO t SELECT i, printf('%.90c', 'n'), i FROM n LIMIT 80;
         CREATE TABLE old(id INTEGER PRIMARY KEY, name TEXT, size INT);
         INSERT INTO old SELECT id + 80, name, size FROM t LIMIT 30;
         INSERT INTO t SELECT id + 120, name, size FROM t; CREATE TABLE trunk(a)"
    );
    let past = vec![fill, "DROP TABLE trunk".into(), "DROP TABLE old".into()];
    let script = Script { settings: Settings::with_page_size(1024), past, ..Script::default() };
    let truth = Truth::build(&script, Ending::Closed);
    let after_the_gap = truth.layout.span(truth.layout.rows["t"][80].page);
    let output = salvage(&Files::single(&truth.image[..after_the_gap.end]), |_, _| {}).1;
    let (unnoted, true_rows) = (ask(&output, UNNOTED), ask(&truth.image, ROWS));
    assert!(unnoted.len() > 80 && unnoted.iter().all(|row| true_rows.contains(row)));
}

#[test]
fn the_rows_of_a_freed_interior_page_whose_children_are_lost_get_a_note() {
    let fill = format!(
        "CREATE TABLE t(id INT PRIMARY KEY, name TEXT, size INT) WITHOUT ROWID;
         {THOUSANDS} INSERT INTO t SELECT i, printf('%.150c', 'n'), i FROM n LIMIT 150"
    );
    let past = vec![fill, "DELETE FROM t WHERE id BETWEEN 30 AND 100".into()];
    let script = Script { settings: Settings::with_page_size(1024), past, ..Script::default() };
    let truth = Truth::build(&script, Ending::Closed);
    let is_interior = |page: u32| truth.image[truth.layout.span(page).start] == 2;
    let is_freed_parent = |page: u32| truth.layout.page(page).kind == PageKind::FreelistLeaf && is_interior(page);
    let lost: Vec<_> = (3..=truth.image.len() as u32 / 1024).filter(|&page| !is_freed_parent(page)).collect();
    let output = salvage(&zeroed(&truth, &lost), |_, _| {}).1;
    let noted = "SELECT id || '' FROM t JOIN salvage_notes ON row_key = id || '' WHERE id BETWEEN 30 AND 100";
    assert_eq!(ask(&output, noted), ["98"]);
}

#[test]
fn a_lost_trunk_that_was_the_only_free_page_casts_no_doubt() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); CREATE TABLE gone(a);
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n; DELETE FROM t WHERE rowid % 3 = 0 AND rowid < 20;
         DROP TABLE gone"
    ));
    let mut image = truth.image.clone();
    for page in [truth.layout.roots["t"], truth.layout.pages_of_kind(PageKind::FreelistTrunk)[0]] {
        image[truth.layout.span(page)].fill(0xff);
    }
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, "SELECT name FROM t"), ask(&truth.image, "SELECT name FROM t"));
    assert!(report.complete);
}

#[test]
fn a_cut_off_leaf_is_live_although_a_free_page_has_the_same_bytes() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); CREATE TABLE a(a); CREATE TABLE b(b);
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n; DROP TABLE a; DROP TABLE b"
    ));
    let (mut wreck, free) =
        (zeroed(&truth, &[truth.layout.roots["t"]]), truth.layout.pages_of_kind(PageKind::FreelistLeaf)[0]);
    let leaf = truth.layout.pages_of("t", PageKind::TableLeaf)[2];
    wreck.main.as_mut().unwrap().copy_within(truth.layout.span(leaf), truth.layout.span(free).start);
    let (report, output) = salvage(&wreck, |_, _| {});
    assert_eq!(ask(&output, "SELECT name FROM t"), ask(&truth.image, "SELECT name FROM t"));
    assert!(report.complete);
}

#[test]
fn a_trunk_that_lists_too_few_pages_brings_back_no_row_in_a_file_without_a_header() {
    let truth = after_a_purge(Settings::with_page_size(1024), "CREATE TABLE small(a, b, c)");
    let mut image = truth.image.clone();
    image[truth.layout.span(truth.layout.pages_of_kind(PageKind::FreelistTrunk)[0])][7] /= 2;
    image[..100].fill(0);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert!(report.complete);
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
}
