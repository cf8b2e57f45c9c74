//! Roots that have changed places with another page, or have been written over by one.

use sqlite_rescue::{Code, TableStatus};
use sqlite_rescue_testkit::{Ending, Files, PageKind, Script, Settings, Truth, Vacuum};

use crate::owners::people;
use crate::redundancy::{SERIES, ask, build, salvage};
use crate::verdict::has;

const PEOPLE: &str = "SELECT id || name || age FROM people";

fn with_root_replaced(truth: &Truth, table: &str, by: u32) -> Vec<u8> {
    let mut image = truth.image.clone();
    image.copy_within(truth.layout.span(by), truth.layout.span(truth.layout.roots[table]).start);
    image
}

fn with_roots_exchanged(truth: &Truth, tables: [&str; 2]) -> Files {
    let [a, b] = tables.map(|table| truth.layout.span(truth.layout.roots[table]));
    let mut image = truth.image.clone();
    image[a.clone()].copy_from_slice(&truth.image[b.clone()]);
    image[b].copy_from_slice(&truth.image[a]);
    Files::single(&image)
}

#[test]
fn roots_that_changed_places_go_back_although_one_table_could_hold_both() {
    for rows in [0, 5, 300] {
        let truth = build(&format!(
            "{} CREATE TABLE tags(id INTEGER PRIMARY KEY, tag TEXT);
             {SERIES} INSERT INTO tags SELECT i, 'tag ' || i FROM n WHERE i <= {rows}",
            people()
        ));
        let (report, output) = salvage(&with_roots_exchanged(&truth, ["people", "tags"]), |_, _| {});
        assert!(report.complete && has(&report, Code::PageMisplaced), "{rows}");
        for query in ["SELECT id || name || age FROM people", "SELECT id || tag FROM tags"] {
            assert_eq!(ask(&output, query), ask(&truth.image, query), "{rows}");
        }
    }
}

#[test]
fn an_index_finds_its_rows_below_the_root_of_an_empty_table() {
    let truth = build(&format!("{} CREATE INDEX by_name ON people(name); CREATE TABLE spare(a, b, c, d)", people()));
    let (_, output) = salvage(&with_roots_exchanged(&truth, ["people", "spare"]), |_, _| {});
    for query in ["SELECT id || name || age FROM people", "SELECT quote(b) FROM spare"] {
        assert_eq!(ask(&output, query), ask(&truth.image, query));
    }
}

#[test]
fn short_rows_beside_an_empty_index_may_be_those_of_an_empty_table() {
    let truth = build(&format!(
        "{} CREATE TABLE spare(id INTEGER PRIMARY KEY, name TEXT UNIQUE, age INT, town TEXT);
         CREATE TABLE other(id INTEGER PRIMARY KEY, name TEXT UNIQUE, age INT)",
        people()
    ));
    let (report, _) = salvage(&with_roots_exchanged(&truth, ["people", "spare"]), |_, _| {});
    let tables = &report.assessment.tables;
    let is_complete = |name: &str| tables[name].status == TableStatus::Complete;
    assert_eq!(["people", "spare", "other"].map(is_complete), [false, false, true]);
    assert_eq!(tables["spare"].noted_rows, 300);
}

fn in_two_steps(vacuum: Vacuum, past: &str, recent: &str) -> Truth {
    let settings = Settings { vacuum, ..Settings::with_page_size(1024) };
    let script = Script { settings, past: vec![past.to_owned()], recent: vec![recent.to_owned()], ..Script::default() };
    Truth::build(&script, Ending::Closed)
}

#[test]
fn an_index_that_has_missed_all_its_writes_takes_no_rows_from_its_table() {
    let like = "(id INTEGER PRIMARY KEY, name TEXT)";
    let truth = in_two_steps(
        Vacuum::None,
        &format!("CREATE TABLE t{like}; CREATE INDEX i ON t(name); CREATE TABLE spare{like}"),
        &format!("{SERIES} INSERT INTO t SELECT i, 'name ' || i FROM n; ALTER TABLE t ADD COLUMN age"),
    );
    let (mut image, root) = (truth.image.clone(), truth.layout.span(truth.layout.roots["i"]));
    image[root.clone()].copy_from_slice(&truth.older[root]);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert!(report.complete);
    assert_eq!(ask(&output, "SELECT name FROM t").len(), 300);
}

#[test]
fn half_a_commit_that_moves_a_root_is_no_exchange() {
    for rows in [3, 300] {
        let truth = in_two_steps(
            Vacuum::Incremental,
            &format!(
                "{} DELETE FROM people WHERE id > {rows}; PRAGMA incremental_vacuum;
                 CREATE TABLE t(a); CREATE INDEX i ON t(a); INSERT INTO t VALUES (1)",
                people()
            ),
            "DROP TABLE people; CREATE TABLE other(id INTEGER PRIMARY KEY, name TEXT, age INT)",
        );
        let (report, _) = salvage(&Files::single(&[&truth.image[..1024], &truth.older[1024..]].concat()), |_, _| {});
        let other = &report.assessment.tables["other"];
        assert!(!report.complete && other.noted_rows == other.rows, "{rows} rows");
    }
}

#[test]
fn the_roots_of_a_table_and_an_index_go_back_to_their_places() {
    let truth = build(&format!(
        "{} CREATE INDEX by_name ON people(name);
         CREATE TABLE spare(a TEXT, b, c, d); CREATE INDEX of_spare ON spare(a);
         CREATE TABLE pairs(name TEXT PRIMARY KEY, age INT, town TEXT) WITHOUT ROWID;
         INSERT INTO pairs SELECT name, age, 'town' FROM people",
        people()
    ));
    for pair in [["people", "by_name"], ["pairs", "by_name"], ["pairs", "of_spare"], ["people", "of_spare"]] {
        let (report, output) = salvage(&with_roots_exchanged(&truth, pair), |_, _| {});
        assert!(report.complete && has(&report, Code::PageMisplaced), "{pair:?}");
        for query in [PEOPLE, "SELECT name || age || town FROM pairs", "SELECT a FROM spare"] {
            assert_eq!(ask(&output, query), ask(&truth.image, query), "{pair:?}");
        }
    }
}

#[test]
fn no_empty_table_is_complete_if_it_may_own_the_rows_below_anothers_root() {
    let truth = build(&format!(
        "{} CREATE TABLE twin(id INTEGER PRIMARY KEY, name TEXT, age INT); CREATE TABLE narrow(a);
         CREATE TABLE unlike(a NOT NULL, b)",
        people()
    ));
    let (report, _) = salvage(&with_roots_exchanged(&truth, ["people", "narrow"]), |_, _| {});
    let is_complete = |name: &str| report.assessment.tables[name].status == TableStatus::Complete;
    assert_eq!(["people", "twin", "unlike"].map(is_complete), [false, false, true]);
}

#[test]
fn the_entries_of_an_index_do_not_pass_for_short_rows() {
    let truth = build(&format!(
        "CREATE TABLE t(n INT); CREATE INDEX by_n ON t(n); {SERIES} INSERT INTO t SELECT i * 1001 FROM n LIMIT 40;
         CREATE TABLE pairs(k INT PRIMARY KEY, v INT, note TEXT) WITHOUT ROWID; INSERT INTO pairs VALUES (1, 2, 'a')"
    ));
    let image = with_root_replaced(&truth, "pairs", truth.layout.roots["by_n"]);
    let (report, _) = salvage(&Files::single(&image), |_, _| {});
    let pairs = &report.assessment.tables["pairs"];
    assert!(pairs.status != TableStatus::Complete && pairs.noted_rows == pairs.rows);
}

#[test]
fn page_1_in_the_place_of_a_root_gives_no_rows() {
    let truth = build("CREATE TABLE t(a, b, c, d, e); INSERT INTO t VALUES (1, 2, 3, 4, 5); CREATE TABLE u(a)");
    let (report, output) = salvage(&Files::single(&with_root_replaced(&truth, "t", 1)), |_, _| {});
    assert!(!report.complete);
    assert_eq!(ask(&output, "SELECT quote(a) FROM t"), [""; 0]);
}

#[test]
fn a_leaf_in_the_place_of_its_root_is_not_the_whole_table_in_a_file_without_a_header() {
    let truth = build(&people());
    let mut image = with_root_replaced(&truth, "people", truth.layout.rows["people"][100].page);
    image[..100].fill(0);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert!(!report.complete);
    assert_eq!(ask(&output, PEOPLE), ask(&truth.image, PEOPLE));
}

#[test]
fn the_pointer_map_tells_the_leaves_of_a_replaced_root_from_those_of_an_index() {
    let sql = format!(
        "{} CREATE INDEX by_name ON people(name);
         CREATE TABLE pairs(name TEXT PRIMARY KEY, age INT) WITHOUT ROWID;
         INSERT INTO pairs SELECT 'pair ' || id, age FROM people",
        people()
    );
    let truth = Truth::from_sql(Settings { vacuum: Vacuum::Full, ..Settings::with_page_size(1024) }, &sql);
    let image = with_root_replaced(&truth, "pairs", truth.layout.pages_of("pairs", PageKind::IndexLeaf)[1]);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    let in_root = truth.layout.rows["pairs"].iter().filter(|row| row.page == truth.layout.roots["pairs"]).count();
    assert_eq!(ask(&output, "SELECT name FROM pairs").len(), 300 - in_root);
}

#[test]
fn a_wal_is_not_blamed_for_roots_that_changed_places() {
    let tags = "CREATE TABLE tags(tag TEXT); INSERT INTO tags VALUES ('old')";
    let things = format!("CREATE TABLE things(a TEXT, b INT); {SERIES} INSERT INTO things SELECT 'thing', i FROM n");
    let script = Script {
        settings: Settings::with_page_size(1024),
        past: vec![tags.to_owned(), things],
        recent: vec!["UPDATE tags SET tag = 'new'".to_owned()],
        ..Script::default()
    };
    let truth = Truth::build(&script, Ending::PendingWal);
    let mut files = truth.files.clone();
    let ([tags, things], main) =
        (["tags", "things"].map(|it| truth.layout.span(truth.layout.roots[it])), files.main.as_mut().unwrap());
    let (before, after) = main.split_at_mut(things.start);
    before[tags].swap_with_slice(&mut after[..things.len()]);
    let (report, output) = salvage(&files, |_, _| {});
    assert!(!report.complete);
    assert_eq!(ask(&output, "SELECT tag FROM tags"), ["new"]);
}
