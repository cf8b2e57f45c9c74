//! Rows whose pages are destroyed come back from the places that hold them twice, each with a note.

use rusqlite::Connection;
use sqlite_rescue::{ErrorKind, Origin, Report, SalvageOptions};
use sqlite_rescue_testkit::{Encoding, Files, PageKind, Settings, Truth};

use crate::common::Scene;

pub const SERIES: &str = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 300)";

pub fn build(sql: &str) -> Truth {
    Truth::from_sql(Settings::with_page_size(1024), sql)
}

pub fn zeroed(truth: &Truth, pages: &[u32]) -> Files {
    let mut image = truth.image.clone();
    pages.iter().for_each(|&page| image[truth.layout.span(page)].fill(0));
    Files::single(&image)
}

/// The answer to a query, one text for each row.
pub fn ask(image: &[u8], sql: &str) -> Vec<String> {
    let run = |db: &Connection| db.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>();
    Files::single(image).with_sqlite(run).0.unwrap()
}

/// The report of a salvage, and its output.
pub fn salvage(files: &Files, adjust: impl FnOnce(&Scene, &mut SalvageOptions)) -> (Report, Vec<u8>) {
    let scene = Scene::new(files);
    let mut options = scene.options();
    adjust(&scene, &mut options);
    let report = scene.salvage(&options).unwrap();
    assert!(report.verified, "{:?}", report.integrity_check);
    let predicted = sqlite_rescue::inspect(&scene.source, &options.recovery, &()).unwrap().assessment;
    for (name, table) in predicted.tables.iter().filter(|(_, table)| !table.derived) {
        assert_eq!(table, &report.assessment.tables[name], "inspect predicts {name}");
    }
    (report, std::fs::read(scene.output()).unwrap())
}

/// The second leaf of a table, and how many rows it has.
fn a_leaf(truth: &Truth, table: &str) -> (u32, u64) {
    let page = truth.layout.pages_of(table, PageKind::TableLeaf)[1];
    (page, truth.layout.page(page).cells as u64)
}

const NOTE_KINDS: &str = "SELECT DISTINCT kind FROM salvage_notes";
const ROWS: &str = "SELECT id || '|' || quote(name) || '|' || quote(size) FROM t ORDER BY id";

fn table_with(indexes: &str) -> String {
    format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size INT NOT NULL); {indexes};
         {SERIES} INSERT INTO t SELECT i, 'name number ' || i, i * 1001 FROM n;"
    )
}

#[test]
fn indexes_that_cover_every_column_give_whole_rows() {
    let truth = build(&table_with("CREATE INDEX a ON t(name); CREATE INDEX b ON t(size DESC)"));
    let (leaf, rows) = a_leaf(&truth, "t");
    let (report, output) = salvage(&zeroed(&truth, &[leaf]), |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
    assert_eq!(ask(&output, NOTE_KINDS), ["rebuilt"]);
    assert_eq!(report.assessment.tables["t"].origins[&Origin::Index], rows);
    assert!(!report.complete);
}

#[test]
fn an_index_on_some_columns_gives_partial_rows_and_names_them() {
    let truth = build(&table_with("CREATE INDEX a ON t(name)"));
    let (leaf, rows) = a_leaf(&truth, "t");
    let (report, output) = salvage(&zeroed(&truth, &[leaf]), |_, _| {});
    let table = &report.assessment.tables["t"];
    assert_eq!((table.rows, table.expected_rows, table.noted_rows), (300, Some(300), rows));
    assert_eq!(ask(&output, "SELECT DISTINCT kind || ' ' || columns FROM salvage_notes"), ["partial size"]);
    let [range] = &table.skipped_ranges[..] else { panic!("{:?}", table.skipped_ranges) };
    assert_eq!(range.lost_keys[0]["name"], format!("'name number {}'", range.first.unwrap()));
    assert_eq!(range.last.unwrap() - range.first.unwrap() + 1, rows as i64);
}

#[test]
fn a_search_table_and_its_table_restore_each_other() {
    let truth = build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT, tag TEXT); CREATE VIRTUAL TABLE f USING fts5(text);
         CREATE TRIGGER added AFTER INSERT ON t BEGIN
           INSERT INTO f(rowid, text) VALUES (new.id, coalesce(new.body, '') || ' ' || coalesce(new.tag, '')); END;
         {SERIES} INSERT INTO t SELECT i, printf('word%d %.*c end', i, iif(i = 7, 5000, 9), 'x'), 'tag' || i FROM n;"
    ));
    let overflow = truth.layout.pages_of("t", PageKind::Overflow)[1];
    let copies = *truth.layout.pages_of("f_content", PageKind::TableLeaf).last().unwrap();
    let (report, output) = salvage(&zeroed(&truth, &[overflow, copies]), |_, _| {});
    for query in ["SELECT body || tag FROM t ORDER BY id", "SELECT text FROM f WHERE f MATCH 'end' ORDER BY rowid"] {
        assert_eq!(ask(&output, query), ask(&truth.image, query));
    }
    assert_eq!(report.assessment.tables["t"].origins[&Origin::Search], 1);
}

#[test]
fn a_backup_of_an_older_schema_fills_only_what_is_lost_and_not_deleted() {
    let older = table_with("CREATE INDEX a ON t(name)");
    let truth = build(&format!(
        "{older} ALTER TABLE t ADD COLUMN shelf DEFAULT 'top'; DELETE FROM t WHERE id % 10 = 0;
         UPDATE t SET size = 5 WHERE id = 299;"
    ));
    let (leaf, rows) = a_leaf(&truth, "t");
    let (report, output) = salvage(&zeroed(&truth, &[leaf]), |scene, options| {
        options.recovery.backups.push(scene.add("older.db", build(&older).image));
    });
    let rows_and_shelves = "SELECT id || name || size || shelf FROM t ORDER BY id";
    assert_eq!(ask(&output, rows_and_shelves), ask(&truth.image, rows_and_shelves));
    assert_eq!(ask(&output, NOTE_KINDS), ["backup"]);
    assert_eq!(report.assessment.tables["t"].origins[&Origin::Backup], rows);
}

#[test]
fn a_backup_of_another_database_is_refused() {
    let truth = build(&table_with(""));
    let scene = Scene::new(&zeroed(&truth, &[a_leaf(&truth, "t").0]));
    let same_schema = format!("{} UPDATE t SET name = 'somebody else ' || id, size = -size;", table_with(""));
    for (sql, reason) in [(same_schema.as_str(), "are alike"), ("CREATE TABLE other(a)", "no table in common")] {
        let mut options = scene.options();
        options.recovery.backups.push(scene.add("other.db", build(sql).image));
        let error = scene.salvage(&options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn placeholders_are_made_only_on_request_and_no_child_is_deleted() {
    let truth = build(&format!(
        "{} CREATE TABLE child(parent INT REFERENCES t); INSERT INTO child SELECT id FROM t;",
        table_with("")
    ));
    let (leaf, rows) = a_leaf(&truth, "t");
    let files = zeroed(&truth, &[leaf]);
    let (plain, _) = salvage(&files, |_, _| {});
    assert_eq!((plain.foreign_key_check[0].rows, plain.assessment.tables["child"].rows), (rows, 300));
    let (report, output) = salvage(&files, |_, options| options.recovery.placeholders = true);
    assert!(report.foreign_key_check.is_empty());
    assert_eq!(report.assessment.tables["t"].origins[&Origin::Placeholder], rows);
    assert_eq!(ask(&output, NOTE_KINDS), ["placeholder"]);
}

#[test]
fn a_checkpointed_frame_stands_in_for_a_lost_leaf() {
    let folder = tempfile::tempdir().unwrap();
    let path = Files::main_path(folder.path());
    let db = Connection::open(&path).unwrap();
    let script = format!(
        "PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; {} UPDATE t SET size = -1 WHERE id < 150;
         PRAGMA wal_checkpoint(RESTART); PRAGMA user_version = 1;",
        table_with("")
    );
    db.execute_batch(&script).unwrap();
    let (mut files, image) = (Files::read(folder.path()), std::fs::read(&path).unwrap());
    files.main.as_mut().unwrap()[3 * 1024..4 * 1024].fill(0);
    let (report, output) = salvage(&files, |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&image, ROWS));
    assert!(report.assessment.tables["t"].origins[&Origin::Log] > 0);
}

#[test]
fn a_row_from_a_backup_is_indexed_if_its_triggers_would_have() {
    let add = "INSERT INTO search(rowid, name) SELECT new.id, new.name WHERE new.size > 0;";
    let remove = "INSERT INTO search(search, rowid, name) SELECT 'delete', old.id, old.name WHERE old.size > 0;";
    let older = table_with(&format!(
        "CREATE VIRTUAL TABLE search USING fts5(name, content = t, content_rowid = id);
         CREATE TRIGGER added AFTER INSERT ON t BEGIN {add} END;
         CREATE TRIGGER removed AFTER DELETE ON t BEGIN {remove} END;
         CREATE TRIGGER changed AFTER UPDATE ON t BEGIN {remove} {add} END"
    ));
    let truth = build(&format!("{older} DELETE FROM t WHERE id = 50"));
    let leaf = truth.layout.rows["t"].iter().find(|row| row.rowid == Some(51)).unwrap().page;
    let (_, output) = salvage(&zeroed(&truth, &[leaf]), |scene, options| {
        options.recovery.backups = vec![scene.add("old.db", build(&older).image)];
    });
    assert_eq!(ask(&output, "SELECT name FROM t WHERE id = 50"), ["name number 50"]);
    assert_eq!(ask(&output, "SELECT name FROM search('50')"), ["name number 50"]);
}

#[test]
fn an_entry_of_an_r_tree_that_has_lost_its_auxiliary_value_gets_a_note() {
    let truth = build(&format!(
        "CREATE VIRTUAL TABLE area USING rtree(id, x0, x1, +label TEXT);
         {SERIES} INSERT INTO area SELECT i, i, i + 1, printf('label %20d', i) FROM n"
    ));
    let leaf = truth.layout.pages_of("area_rowid", PageKind::TableLeaf)[1];
    let scene = Scene::new(&zeroed(&truth, &[leaf]));
    let report = scene.salvage(&scene.options()).unwrap();
    let output = std::fs::read(scene.output()).unwrap();
    let lost = ask(&output, "SELECT 'area label ' || id FROM area WHERE label IS NULL ORDER BY id");
    assert_eq!(ask(&output, "SELECT table_name || ' ' || columns || ' ' || row_id FROM salvage_notes"), lost);
    let area = &report.assessment.tables["area"];
    assert!(!lost.is_empty() && (area.rows, area.noted_rows) == (300, lost.len() as u64));
}

#[test]
fn a_search_index_of_a_view_is_not_complete_if_its_table_is_not() {
    let truth = build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT); CREATE VIEW odd AS SELECT * FROM t WHERE id % 2;
         CREATE VIRTUAL TABLE search USING fts5(body, content=odd, content_rowid=id);
         CREATE TRIGGER added AFTER INSERT ON t BEGIN
             INSERT INTO search(rowid, body) SELECT new.id, new.body WHERE new.id % 2;
         END;
         {SERIES} INSERT INTO t SELECT i, printf('word%d %.30c', i, 'x') FROM n"
    ));
    let (report, output) = salvage(&zeroed(&truth, &[a_leaf(&truth, "t").0]), |_, _| {});
    let search = &report.assessment.tables["search"];
    assert_eq!((search.status, search.expected_rows), (sqlite_rescue::TableStatus::Partial, None));
    assert_eq!(ask(&output, "SELECT count(*) || '' FROM odd"), [search.rows.to_string()]);
}

#[test]
fn a_backup_in_another_encoding_gives_the_same_texts() {
    let sql = table_with("").replace("name number", "größe 東京");
    let (truth, settings) = (build(&sql), Settings { encoding: Encoding::Utf16be, ..Settings::with_page_size(512) });
    let (_, output) = salvage(&zeroed(&truth, &[a_leaf(&truth, "t").0]), |scene, options| {
        options.recovery.backups.push(scene.add("older.db", Truth::from_sql(settings, &sql).image));
    });
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
}

#[test]
fn a_backup_of_another_application_is_refused_although_its_rows_match() {
    let [truth, other] = [1, 2].map(|id| build(&table_with(&format!("PRAGMA application_id = {id}"))));
    let scene = Scene::new(&zeroed(&truth, &[a_leaf(&truth, "t").0]));
    let mut options = scene.options();
    options.recovery.backups.push(scene.add("other.db", other.image));
    let error = scene.salvage(&options).unwrap_err();
    assert!(error.kind() == ErrorKind::Refused && error.to_string().contains("application_id"), "{error}");
}

#[test]
fn a_search_table_gives_back_a_text_that_its_trigger_has_joined_to_others() {
    let truth = build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size INT); CREATE INDEX a ON t(size);
         CREATE VIRTUAL TABLE f USING fts5(text);
         CREATE TRIGGER added AFTER INSERT ON t BEGIN
           INSERT INTO f(rowid, text) VALUES (new.id, new.id || ' ' || new.name || ' ' || coalesce(new.size, '')); END;
         {SERIES} INSERT INTO t SELECT i, 'name number ' || i, nullif(i % 7, 0) FROM n;"
    ));
    let (leaf, rows) = a_leaf(&truth, "t");
    let (report, output) = salvage(&zeroed(&truth, &[leaf]), |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
    assert_eq!(report.assessment.tables["t"].noted_rows, rows);
}
