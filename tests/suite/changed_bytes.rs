//! One changed byte in the structure of a file, where another part of the file shows it.

use sqlite_rescue::{Code, Report};
use sqlite_rescue_testkit::{Ending, Files, PageKind, Script, Settings, Truth, Vacuum};

use crate::redundancy::{SERIES, ask, build, salvage};

const ROWS: &str = "SELECT id || name FROM t";
const FEW: &str =
    "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT); INSERT INTO t(name) VALUES ('a'), ('b'), ('c'), ('d')";

fn with_byte(truth: &Truth, at: usize, byte: u8) -> (Report, Vec<u8>) {
    let mut image = truth.image.clone();
    image[at] = byte;
    salvage(&Files::single(&image), |_, _| {})
}

fn position(truth: &Truth, bytes: &[u8]) -> usize {
    memchr::memmem::find(&truth.image, bytes).unwrap()
}

/// Where the cell with this position on a page starts.
fn cell(truth: &Truth, page: u32, header_len: usize, index: usize) -> usize {
    let start = truth.layout.span(page).start;
    start + usize::from(u16::from_be_bytes(*truth.image[start + header_len + 2 * index..].first_chunk().unwrap()))
}

/// Deleting in a later transaction leaves whole pages on the freelist.
fn purged(fill: String, purge: &str) -> Truth {
    let past = vec![fill, purge.to_owned()];
    Truth::build(&Script { settings: Settings::with_page_size(1024), past, ..Script::default() }, Ending::Closed)
}

fn many() -> String {
    format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT); {SERIES} INSERT INTO t SELECT i, printf('%60d', i) FROM n"
    )
}

#[test]
fn a_misspelled_key_is_put_right_by_the_automatic_indexes() {
    let truth = build(&format!("{FEW}; CREATE TABLE u(word TEXT PRIMARY KEY, n INT UNIQUE)"));
    let schema = "SELECT name || quote(sql) FROM sqlite_schema";
    for (word, byte) in [
        ("GER PRIMARY", b'F'),
        ("GER PRIMARY", 0xe7),
        ("ARY KEY, name", b'!'),
        ("IMARY KEY, n INT", b'Y'),
        ("QUE)", b'P'),
    ] {
        let (report, output) = with_byte(&truth, position(&truth, word.as_bytes()), byte);
        assert_eq!([ROWS, schema].map(|sql| ask(&output, sql)), [ROWS, schema].map(|sql| ask(&truth.image, sql)));
        assert!(!report.complete, "{word}");
    }
}

#[test]
fn a_key_without_values_or_an_index_without_its_column_is_a_loss() {
    let truth = build(&format!("{FEW}; CREATE INDEX by_name ON t(name)"));
    assert!(!with_byte(&truth, position(&truth, b"name TEXT"), b'l').0.complete);
    assert!(!with_byte(&truth, position(&truth, b" INTEGER"), b'o').0.complete);
}

#[test]
fn a_rowid_that_is_out_of_order_or_that_an_index_lacks_gets_a_note() {
    let indexed = build("CREATE TABLE t(name TEXT UNIQUE); INSERT INTO t VALUES ('a'), ('b'), ('c'), ('d')");
    for (truth, index) in [(build(FEW), 0), (build(FEW), 1), (indexed, 3)] {
        let (report, output) = with_byte(&truth, cell(&truth, truth.layout.roots["t"], 8, index) + 1, 65);
        assert!(!report.complete && ask(&output, "SELECT row_id || '' FROM salvage_notes").contains(&"65".into()));
    }
}

#[test]
fn a_wrong_start_of_the_content_costs_no_cell() {
    let truth = build(FEW);
    let at = truth.layout.span(truth.layout.roots["t"]).start + 5;
    for (at, flipped) in [(at, 0x80), (at + 1, 0x11)] {
        let (report, output) = with_byte(&truth, at, truth.image[at] ^ flipped);
        assert!(report.complete && ask(&output, ROWS) == ask(&truth.image, ROWS));
    }
}

#[test]
fn a_low_count_of_cells_is_not_taken_for_a_wrong_start() {
    let truth = build(FEW);
    let header = truth.layout.span(truth.layout.roots["t"]).start;
    for content_start in [truth.image[header + 5], 0x83] {
        let mut image = truth.image.clone();
        (image[header + 4], image[header + 5]) = (3, content_start);
        let (report, output) = salvage(&Files::single(&image), |_, _| {});
        assert!(ask(&output, ROWS) == ask(&truth.image, ROWS) || (content_start == 0x83 && !report.complete));
    }
}

#[test]
fn a_wrong_key_in_a_parent_brings_no_deleted_row_back() {
    let truth = purged(many(), "DELETE FROM t WHERE id > 100 OR id % 2");
    let key = cell(&truth, truth.layout.roots["t"], 12, 0) + 4;
    let (report, output) = with_byte(&truth, key, truth.image[key] - 3);
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
    assert!(report.assessment.findings.iter().all(|it| it.code != Code::MixedAges));
}

#[test]
fn a_root_number_that_names_a_freed_leaf_does_not_replace_the_table() {
    let truth = purged(many(), "DELETE FROM t WHERE id > 150");
    let freed = *truth.layout.pages_of_kind(PageKind::FreelistLeaf).last().unwrap();
    let (report, output) = with_byte(&truth, position(&truth, b"CREATE TABLE t") - 1, freed as u8);
    let unnoted = format!("{ROWS} WHERE id > 150 AND id NOT IN (SELECT row_id FROM salvage_notes)");
    assert!(!report.complete && ask(&output, &unnoted).is_empty());
    assert_eq!(ask(&output, &format!("{ROWS} WHERE id <= 150")), ask(&truth.image, ROWS));
}

#[test]
fn a_root_that_two_tables_name_goes_to_the_one_that_it_suits() {
    let sql = format!(
        "{FEW}; CREATE TABLE u(id INTEGER PRIMARY KEY, n INT); {SERIES} INSERT INTO u SELECT 900 + i, i FROM n"
    );
    let truth = Truth::from_sql(Settings { vacuum: Vacuum::Full, ..Settings::with_page_size(1024) }, &sql);
    let (_, output) = with_byte(&truth, position(&truth, b"CREATE TABLE u") - 1, truth.layout.roots["t"] as u8);
    let rows = format!("{ROWS} UNION ALL SELECT 'u' || id || n FROM u");
    assert_eq!(ask(&output, &rows), ask(&truth.image, &rows));
}

#[test]
fn an_overflow_pointer_that_names_a_free_page_gets_a_note() {
    let fill = format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT);
         {SERIES} INSERT INTO t SELECT i, printf('%.1100c', char(96 + i)) FROM n LIMIT 6"
    );
    let truth = purged(fill, "DELETE FROM t WHERE id > 1");
    let is_old_overflow = |&page: &u32| truth.image[truth.layout.span(page)][..5] == *b"\0\0\0\0e";
    let freed = truth.layout.pages_of_kind(PageKind::FreelistLeaf).into_iter().find(is_old_overflow).unwrap();
    let (report, _) = with_byte(&truth, truth.layout.span(truth.layout.roots["t"]).end - 1, freed as u8);
    assert_eq!((report.complete, report.assessment.tables["t"].noted_rows), (false, 1));
}

#[test]
fn a_misspelled_type_stays_if_its_key_has_values() {
    let truth = build("CREATE TABLE t(id INTIGER PRIMARY KEY, name TEXT); INSERT INTO t VALUES (500, 'a')");
    let (_, output) = with_byte(&truth, position(&truth, b"indexsqlite_auto") - 6, 0x7f);
    assert_eq!(ask(&output, ROWS), ["500a"]);
}

#[test]
fn a_definition_that_ends_at_its_key_keeps_the_rowids_in_that_column() {
    let truth = build("CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT); INSERT INTO t VALUES (7, 'seven')");
    let mut image = truth.image.clone();
    image[position(&truth, b"INTEGER PRIMARY")..1024].fill(0);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, "SELECT quote(id) FROM t"), ["7"]);
    assert_eq!(ask(&output, "SELECT kind FROM salvage_notes"), ["suspect"]);
}
