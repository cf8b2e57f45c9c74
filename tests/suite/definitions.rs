//! Files whose schema is gone, and files that look damaged and are not.

use sqlite_rescue::Code;
use sqlite_rescue_testkit::{Ending, Files, PageKind, Settings, Truth};

use crate::common::Scene;
use crate::redundancy::{SERIES, ask, build, salvage, zeroed};
use crate::verdict::{ROWS, names, with_history};

const PEOPLE: &str = "CREATE TABLE people(id INTEGER PRIMARY KEY, name TEXT, city TEXT, age INT);
CREATE INDEX by_name ON people(name);";

fn people() -> Truth {
    build(&format!("{PEOPLE} {SERIES} INSERT INTO people SELECT i, 'name ' || i, 'city ' || (i % 7), i % 90 FROM n"))
}

#[test]
fn records_without_a_definition_become_a_typed_table() {
    let truth = people();
    let (report, output) = salvage(&zeroed(&truth, &[1]), |_, _| {});
    assert_eq!(
        ask(&output, "SELECT id || c1 || c2 || c3 FROM recovered_1 ORDER BY id"),
        ask(&truth.image, "SELECT id || name || city || age FROM people ORDER BY id")
    );
    assert_eq!(
        ask(&output, "SELECT type FROM pragma_table_info('recovered_1')"),
        ["INTEGER", "TEXT", "TEXT", "INTEGER"]
    );
    assert_eq!(report.assessment.tables.len(), 1, "the index is no table");
    assert_eq!(report.assessment.tables["recovered_1"].sample_rows[0], ["1", "'name 1'", "'city 1'", "1"]);
}

#[test]
fn sql_saved_on_windows_supplies_the_schema() {
    let truth = people();
    let utf16: Vec<u8> =
        format!("\u{feff}{}", PEOPLE.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (_, output) = salvage(&zeroed(&truth, &[1]), |scene, options| {
        options.recovery.read.schema = Some(scene.add("schema.sql", utf16))
    });
    let rows = "SELECT id || name || city || age FROM people ORDER BY id";
    assert_eq!(ask(&output, rows), ask(&truth.image, rows));
}

#[test]
fn columns_in_another_order_are_not_mapped_by_position() {
    let truth = people();
    for columns in ["age INT, name TEXT, city TEXT", "city TEXT, name TEXT, age INT"] {
        let sql = PEOPLE.replace("name TEXT, city TEXT, age INT", columns);
        let (report, _) = salvage(&zeroed(&truth, &[1]), |scene, options| {
            options.recovery.read.schema = Some(scene.add("schema.sql", sql))
        });
        let (tables, findings) = (&report.assessment.tables, &report.assessment.findings);
        assert_eq!((tables["people"].rows, tables["recovered_1"].rows), (0, 300), "{columns}");
        assert!(findings.iter().any(|finding| finding.code == Code::SchemaMismatch), "{columns}");
    }
}

#[test]
fn a_tiny_file_whose_only_schema_row_overflows_keeps_its_page_size() {
    for name_len in (5000..5300).step_by(16) {
        let sql = format!("CREATE TABLE t({}); INSERT INTO t VALUES (1)", "c".repeat(name_len));
        let (report, _) =
            salvage(&Files::single(&Truth::from_sql(Settings::with_page_size(4096), &sql).image), |_, _| {});
        assert!(report.complete && !report.assessment.damaged, "{name_len}");
    }
}

#[test]
fn a_run_of_leaves_freed_together_stays_out_when_the_freelist_is_lost() {
    let truth = build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT); CREATE INDEX by_name ON t(name);
         {SERIES} INSERT INTO t SELECT i, printf('%40d', i) FROM n; DELETE FROM t WHERE id BETWEEN 60 AND 240;"
    ));
    let lost = [truth.layout.roots["t"], truth.layout.pages_of_kind(PageKind::FreelistTrunk)[0]];
    let (_, output) = salvage(&zeroed(&truth, &lost), |_, _| {});
    let rows = "SELECT id || name FROM t ORDER BY id";
    assert_eq!(ask(&output, rows), ask(&truth.image, rows));
}

#[test]
fn a_twins_orphan_does_not_stand_in_for_a_destroyed_leaf() {
    let table = |name| {
        format!(
            "CREATE TABLE {name}(id INTEGER PRIMARY KEY, v TEXT); {SERIES} INSERT INTO {name} SELECT i, '{name} row ' || i FROM n;"
        )
    };
    let truth = build(&(table("a") + &table("b")));
    let lost = [truth.layout.roots["a"], truth.layout.pages_of("b", PageKind::TableLeaf)[1]];
    let (report, output) = salvage(&zeroed(&truth, &lost), |_, _| {});
    assert_eq!(ask(&output, "SELECT v FROM a"), ask(&truth.image, "SELECT v FROM a"));
    assert_eq!(ask(&output, "SELECT DISTINCT substr(v, 1, 1) FROM b"), ["b"]);
    assert!(!report.complete);
}

#[test]
fn a_backup_from_before_a_new_column_overrules_no_surviving_row() {
    let older = people();
    let mut files = Files::single(&older.image);
    files = files
        .with_sqlite(|db| db.execute_batch("ALTER TABLE people ADD note; UPDATE people SET city = 'moved'").unwrap())
        .1;
    files.main.as_mut().unwrap()[..1024].fill(0);
    let (_, output) =
        salvage(&files, |scene, options| options.recovery.backups.push(scene.add("old.db", &older.image)));
    assert_eq!(ask(&output, "SELECT city || count(*) FROM people GROUP BY city"), ["moved300"]);
}

#[test]
fn a_definition_from_before_the_last_commit_costs_no_new_column_and_gets_a_warning() {
    let truth = with_history("", "ALTER TABLE t ADD size; UPDATE t SET size = rowid", Ending::ColdJournal);
    let mut files = truth.files.clone();
    files.main.as_mut().unwrap()[..1024].fill(0);
    let (report, output) = salvage(&files, |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
    assert_eq!(ask(&output, "SELECT count(*) || '' FROM pragma_table_info('t')"), ["2"]);
    assert!(report.warnings.iter().any(|it| it.contains("If a table was altered since")));
}

#[test]
fn lost_counters_get_a_warning() {
    let counted = "CREATE TABLE u(id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO u VALUES (7); DELETE FROM u";
    let truth = build(&names(counted));
    for (lost, counters) in [("sqlite_sequence", &[][..]), ("t", &["u7"])] {
        let (report, output) = salvage(&zeroed(&truth, &[truth.layout.roots[lost]]), |_, _| {});
        assert_eq!(ask(&output, "SELECT name || seq FROM sqlite_sequence"), counters);
        assert_eq!(report.warnings.iter().any(|it| it.contains("counters may be lost")), counters.is_empty());
    }
}

/// The file with a log line written over this part of a definition.
fn with_line_over(truth: &Truth, part: &str) -> Files {
    let mut image = truth.image.clone();
    let at = memchr::memmem::find(&image, part.as_bytes()).unwrap();
    image[at..at + 6].copy_from_slice(b"Done.\n");
    Files::single(&image)
}

#[test]
fn rows_that_rely_on_a_destroyed_default_get_a_note() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT 'name ' || i FROM n;
         ALTER TABLE t ADD COLUMN size REAL DEFAULT 1.5; UPDATE t SET size = 2 WHERE rowid > 100"
    ));
    let (report, _) = salvage(&with_line_over(&truth, "LT 1.5"), |_, _| {});
    assert_eq!((report.assessment.tables["t"].rows, report.assessment.tables["t"].noted_rows), (300, 100));
}

#[test]
fn a_destroyed_rowid_key_is_guessed_or_doubted() {
    for (key, sum) in [("id", "45150"), ("number", "NULL")] {
        let truth = build(&format!(
            "CREATE TABLE t({key} INTEGER PRIMARY KEY, name TEXT); {SERIES} INSERT INTO t SELECT i, 'name' FROM n"
        ));
        let (report, output) = salvage(&with_line_over(&truth, "TEGER PRIMARY"), |_, _| {});
        assert_eq!(ask(&output, &format!("SELECT quote(sum({key})) FROM t")), [sum]);
        assert_eq!(report.assessment.tables["t"].noted_rows, 300);
    }
}

#[test]
fn a_table_whose_without_rowid_is_destroyed_keeps_its_rows() {
    let truth = build(&format!(
        "CREATE TABLE t(size INT, name TEXT PRIMARY KEY) WITHOUT ROWID; {SERIES} INSERT INTO t SELECT i, 'n' || i FROM n"
    ));
    let (report, output) = salvage(&with_line_over(&truth, "THOUT ROWID"), |_, _| {});
    assert_eq!(
        ask(&output, "SELECT name || ' ' || size FROM t"),
        ask(&truth.image, "SELECT name || ' ' || size FROM t")
    );
    assert!(!report.complete);
}

#[test]
fn a_schema_file_without_a_table_is_refused_with_its_cause() {
    let scene = Scene::new(&zeroed(&build("CREATE TABLE t(a); INSERT INTO t VALUES (1)"), &[1]));
    for (bytes, cause) in [(&b"SELECT 1;"[..], "it defines no table"), (b"\x7fELF\x02\0\0\0\x01\0", "text")] {
        let mut options = scene.options();
        options.recovery.read.schema = Some(scene.add("schema.sql", bytes));
        let error = scene.salvage(&options).unwrap_err().to_string();
        assert!(error.contains("schema.sql") && error.contains(cause), "{error}");
    }
}
