//! What a table's `complete` rests on, what speaks against it, and rows that only a close reading finds.

use sqlite_rescue::{Code, Evidence, Report, TableStatus};
use sqlite_rescue_testkit::{Ending, Files, PageKind, Script, Settings, Truth};

use crate::file_builder::{Field, row};
use crate::redundancy::{SERIES, ask, build, salvage, zeroed};

pub const ROWS: &str = "SELECT rowid || ' ' || ifnull(name, 'NULL') FROM t ORDER BY rowid";
pub const UNNOTED_ROWS: &str = "SELECT rowid || ' ' || ifnull(name, 'NULL') FROM t
                            WHERE rowid NOT IN (SELECT row_id FROM salvage_notes WHERE table_name = 't')";

pub fn names(more: &str) -> String {
    format!("CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n; {more}")
}

pub fn has(report: &Report, code: Code) -> bool {
    report.assessment.findings.iter().any(|finding| finding.code == code)
}

fn is_skipped(report: &Report, rowid: i64) -> bool {
    let mut ranges = report.assessment.tables["t"].skipped_ranges.iter();
    ranges.any(|range| range.first.is_none_or(|first| first <= rowid) && range.last.is_none_or(|last| rowid <= last))
}

/// Every row is back without a note, or has one, or lies in a skipped range. Returns how many are not back as they were.
pub fn assert_loss_is_named(truth: &Truth, report: &Report, output: &[u8]) -> usize {
    let (expected, found) = (ask(&truth.image, ROWS), ask(output, ROWS));
    let has_notes = report.assessment.tables["t"].noted_rows > 0;
    let unnoted = ask(output, if has_notes { UNNOTED_ROWS } else { ROWS });
    assert_eq!(unnoted.iter().find(|row| !expected.contains(row)), None);
    let rowid = |row: &String| row.split(' ').next().unwrap().parse::<i64>().unwrap();
    let lost: Vec<_> = expected.iter().filter(|row| !found.contains(row)).map(rowid).collect();
    let is_named = |lost: &i64| is_skipped(report, *lost) || found.iter().any(|row| rowid(row) == *lost);
    assert_eq!(lost.iter().find(|rowid| !is_named(rowid)), None);
    lost.len()
}

#[test]
fn a_complete_table_says_on_what_evidence() {
    let (plain, indexed) = (build(&names("")), build(&names("CREATE INDEX i ON t(name)")));
    let cases = [
        (zeroed(&plain, &[]), vec![Evidence::Pointers]),
        (zeroed(&indexed, &[]), vec![Evidence::Pointers, Evidence::Index]),
        (zeroed(&plain, &[plain.layout.roots["t"]]), vec![Evidence::PageAccounting]),
        (zeroed(&plain, &plain.layout.pages_of("t", PageKind::TableLeaf)[1..2]), vec![]),
    ];
    for (files, evidence) in cases {
        let (report, _) = salvage(&files, |_, _| {});
        assert_eq!((report.complete, &report.assessment.tables["t"].evidence), (!evidence.is_empty(), &evidence));
    }
}

#[test]
fn a_lost_root_and_a_lost_sector_are_never_complete() {
    for more in ["", "CREATE INDEX i ON t(name)"] {
        let truth = build(&names(more));
        for leaf in truth.layout.pages_of("t", PageKind::TableLeaf) {
            let mut files = zeroed(&truth, &[truth.layout.roots["t"]]);
            files.main.as_mut().unwrap()[truth.layout.span(leaf)][512..].fill(0);
            let (report, output) = salvage(&files, |_, _| {});
            assert_loss_is_named(&truth, &report, &output);
            assert!(!report.complete && report.assessment.tables["t"].expected_rows.is_none_or(|rows| rows == 300));
        }
    }
}

#[test]
fn the_lowest_rowid_is_no_dispute_with_an_index() {
    let truth =
        build(&names("CREATE INDEX i ON t(name); INSERT INTO t(rowid, name) VALUES (-9223372036854775808, 'a')"));
    let lost = [truth.layout.roots["t"], truth.layout.pages_of("t", PageKind::TableLeaf)[3]];
    let (report, _) = salvage(&zeroed(&truth, &lost), |_, _| {});
    assert!(!has(&report, Code::IndexDisagrees));
    assert_eq!(report.assessment.tables["t"].expected_rows, Some(301));
}

#[test]
fn an_unowned_leaf_whose_first_bytes_are_gone_gives_its_rows() {
    let truth = build(&names(""));
    let mut files = zeroed(&truth, &[truth.layout.roots["t"]]);
    let leaf = truth.layout.pages_of("t", PageKind::TableLeaf)[2];
    files.main.as_mut().unwrap()[truth.layout.span(leaf)][..4].fill(0);
    assert_eq!(ask(&salvage(&files, |_, _| {}).1, ROWS), ask(&truth.image, ROWS));
}

#[test]
fn an_old_cell_in_the_unused_space_of_a_leaf_without_header_or_parent_does_not_cost_its_rows() {
    let truth = build(&names(""));
    let leaf = truth.layout.span(*truth.layout.pages_of("t", PageKind::TableLeaf).last().unwrap());
    let mut image = zeroed(&truth, &[truth.layout.roots["t"]]).main.unwrap();
    let old = row(7, &[Field::Int(1000), Field::Text("of a table with"), Field::Text("three columns")]);
    image[leaf.start + 100..][..old.len()].copy_from_slice(&old);
    image[leaf][..64].fill(0xee);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
}

#[test]
fn a_leaf_that_repeats_an_unlike_tables_is_not_trusted() {
    let truth = build(
        "CREATE TABLE t(name TEXT); INSERT INTO t VALUES ('the one true name of this table');
         CREATE TABLE u(size INTEGER); INSERT INTO u VALUES ('text that an integer column keeps'), ('and more of it');",
    );
    let mut image = truth.image.clone();
    image.copy_within(truth.layout.span(truth.layout.roots["u"]), truth.layout.span(truth.layout.roots["t"]).start);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 1);
    assert!(has(&report, Code::PageCopy) && report.assessment.tables["t"].status != TableStatus::Complete);
}

#[test]
fn a_page_that_repeats_an_unlike_tables_deleted_rows_is_not_trusted() {
    for kept in [0, 1] {
        let truth = build(&format!(
            "PRAGMA secure_delete = OFF;
             CREATE TABLE t(name TEXT); INSERT INTO t VALUES ('the one true name of this table');
             CREATE TABLE u(size INTEGER); INSERT INTO u VALUES ('text'), ('that an integer column keeps, and loses');
             DELETE FROM u WHERE rowid > {kept}"
        ));
        let (mut image, span) = (truth.image.clone(), |table| truth.layout.span(truth.layout.roots[table]));
        image.copy_within(span("u"), span("t").start);
        let (report, output) = salvage(&Files::single(&image), |_, _| {});
        assert_eq!(assert_loss_is_named(&truth, &report, &output), 1);
        assert!(has(&report, Code::PageCopy) && report.assessment.tables["t"].status != TableStatus::Complete);
    }
}

#[test]
fn empty_tables_with_the_same_unused_bytes_are_healthy() {
    let histories = [
        "CREATE TABLE a(name TEXT); INSERT INTO a VALUES ('a name that is long enough to tell');
         CREATE TABLE b AS SELECT * FROM a; DELETE FROM a; DELETE FROM b",
        "CREATE TABLE old(body); INSERT INTO old VALUES (printf('%.20000c', 'x'));
         BEGIN; DELETE FROM old; CREATE TABLE a(name TEXT); CREATE TABLE b(size INT); CREATE TABLE c(part REAL); COMMIT",
        "PRAGMA auto_vacuum = FULL; VACUUM; CREATE TABLE old(body);
         WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 9) INSERT INTO old SELECT printf('%.300c', 'x') FROM n;
         CREATE TABLE a(name TEXT); CREATE TABLE b(size INT); CREATE TABLE c(part REAL); CREATE TABLE d(word TEXT)",
    ];
    for history in histories {
        let (report, _) = salvage(&zeroed(&build(&format!("PRAGMA secure_delete = OFF; {history}")), &[]), |_, _| {});
        assert!(report.complete && !report.assessment.damaged, "{history}");
    }
}

#[test]
fn a_small_table_that_was_copied_with_other_types_is_healthy() {
    let copies = [
        "CREATE TABLE prices_new(id INTEGER PRIMARY KEY, name TEXT, price REAL, zip TEXT); INSERT INTO prices_new SELECT * FROM prices",
        "CREATE TABLE b(id INTEGER PRIMARY KEY, name TEXT, price INT, zip INT); INSERT INTO b SELECT * FROM prices",
        "CREATE TABLE b(name TEXT PRIMARY KEY, id REAL) WITHOUT ROWID; INSERT INTO b SELECT name, id FROM prices",
    ];
    for copy in copies {
        let truth = build(&format!(
            "CREATE TABLE prices(id INTEGER PRIMARY KEY, name TEXT UNIQUE, price INT, zip TEXT);
             {SERIES} INSERT INTO prices SELECT i, 'item ' || (i + 10), i * 5, NULL FROM n WHERE i < 30; {copy}"
        ));
        let (report, _) = salvage(&zeroed(&truth, &[]), |_, _| {});
        assert!(report.complete && !report.assessment.damaged, "{copy}");
    }
}

#[test]
fn a_blob_keeps_its_length_and_the_pages_after_a_lost_one() {
    let truth = build("CREATE TABLE t(content BLOB); INSERT INTO t VALUES (unhex(printf('%.*c', 16000, 'a')))");
    let lost = truth.layout.rows["t"][0].overflow[2];
    let (report, output) = salvage(&zeroed(&truth, &[lost]), |_, _| {});
    assert_eq!(report.assessment.tables["t"].expected_rows, Some(1));
    let hex = ask(&output, "SELECT hex(content) FROM t").remove(0);
    assert_eq!((hex.len(), hex.matches("00").count()), (16000, 1020));
    assert!(hex.starts_with("AA") && hex.ends_with("AA"));
    assert_eq!(ask(&output, "SELECT kind || ' ' || columns FROM salvage_notes"), ["partial content"]);
}

#[test]
fn junk_that_starts_at_a_rowid_is_no_sign_of_two_moments() {
    let truth = build(&names(""));
    let first_row = truth.layout.rows["t"].iter().position(|row| row.page != truth.layout.rows["t"][0].page).unwrap();
    let (leaf, mut image) =
        (truth.layout.rows["t"][first_row].page, zeroed(&truth, &[truth.layout.roots["t"]]).main.unwrap());
    // The first cell ends the page: one byte of size, one of rowid, and the record.
    let page = &mut image[truth.layout.span(leaf)];
    let cell = usize::from(u16::from_be_bytes([page[8], page[9]]));
    page[cell + 1..].fill(0x7f);
    page[cell + 1] = 2;
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 1);
    assert!(!has(&report, Code::MixedAges));
}

#[test]
fn rare_invalid_text_gets_a_warning_or_beside_damage_a_note() {
    let truth = build(&names("UPDATE t SET name = CAST(x'6e61ff6d65' AS TEXT) WHERE rowid = 7"));
    let (report, _) = salvage(&zeroed(&truth, &[]), |_, _| {});
    assert!(report.complete && report.warnings.iter().any(|it| it.contains("cannot be decoded")));
    let (_, output) = salvage(&zeroed(&truth, &[truth.layout.roots["t"]]), |_, _| {});
    assert_eq!(ask(&output, "SELECT row_id || ' ' || kind FROM salvage_notes"), ["7 suspect"]);
    let (_, output) = salvage(&Files::single(&[&[b'x'; 64], &truth.image[..]].concat()), |_, _| {});
    assert_eq!(ask(&output, "SELECT row_id || ' ' || kind FROM salvage_notes"), ["7 suspect"]);
}

#[test]
fn a_broken_chain_or_a_differing_index_is_damage_beside_which_invalid_text_gets_a_note() {
    let truth = build(&names(
        "UPDATE t SET name = CAST(x'6e61ff6d65' AS TEXT) WHERE rowid = 7;
         CREATE TABLE u(word TEXT, body BLOB); CREATE INDEX i ON u(word); INSERT INTO u VALUES ('quince', zeroblob(3000))",
    ));
    let mut relinked = truth.image.clone();
    let chain = truth.layout.pages_of("u", PageKind::Overflow);
    relinked[truth.layout.span(chain[0])][..4].copy_from_slice(&chain[0].to_be_bytes());
    let mut changed = truth.image.clone();
    changed[truth.layout.span(truth.layout.roots["i"]).end - 1] ^= 1;
    for image in [relinked, changed] {
        let (_, output) = salvage(&Files::single(&image), |_, _| {});
        assert_eq!(
            ask(&output, "SELECT row_id || ' ' || kind FROM salvage_notes WHERE table_name = 't'"),
            ["7 suspect"]
        );
    }
}

pub fn with_history(indexes: &str, recent: &str, ending: Ending) -> Truth {
    let script = Script {
        settings: Settings::with_page_size(1024),
        past: vec![names(indexes)],
        recent: vec![recent.to_owned()],
        unfinished: "UPDATE t SET name = upper(name); INSERT INTO t SELECT name FROM t".to_owned(),
    };
    Truth::build(&script, ending)
}

/// The file with one leaf of `t` as it was before the recent transaction.
fn with_old_leaf(truth: &Truth, leaf: usize) -> Files {
    let (mut image, span) =
        (truth.image.clone(), truth.layout.span(truth.layout.pages_of("t", PageKind::TableLeaf)[leaf]));
    image[span.clone()].copy_from_slice(&truth.older[span]);
    Files::single(&image)
}

#[test]
fn an_old_leaf_that_an_index_contradicts_gets_notes() {
    let changes = ["UPDATE t SET name = upper(name) WHERE rowid IN (3, 5)", "DELETE FROM t WHERE rowid IN (3, 5)"];
    for change in changes {
        let truth = with_history("CREATE INDEX i ON t(name)", change, Ending::Closed);
        let (report, output) = salvage(&with_old_leaf(&truth, 0), |_, _| {});
        assert_loss_is_named(&truth, &report, &output);
        assert!(has(&report, Code::MixedAges) && !report.complete);
    }
}

#[test]
fn an_index_that_names_absent_rows_makes_them_a_skipped_range() {
    let truth = with_history("CREATE INDEX i ON t(name)", "INSERT INTO t VALUES ('a'), ('b')", Ending::Closed);
    let last = truth.layout.pages_of("t", PageKind::TableLeaf).len() - 1;
    let (report, _) = salvage(&with_old_leaf(&truth, last), |_, _| {});
    assert!(is_skipped(&report, 301) && is_skipped(&report, 302) && !report.complete);
}

#[test]
fn a_journal_with_a_zeroed_header_is_read_if_it_is_all_there_is() {
    let truth = with_history("", "UPDATE t SET name = name || '.'", Ending::HotJournal);
    let mut files = Files { main: Some(Vec::new()), ..truth.files.clone() };
    files.journal.as_mut().unwrap()[..28].fill(0);
    let (report, _) = salvage(&files, |_, _| {});
    let rows: u64 = report.assessment.tables.values().map(|table| table.rows).sum();
    assert!(rows > 0 && !report.complete);
}

#[test]
fn a_hot_journal_is_rolled_back_over_a_slow_copy_but_not_over_a_backup() {
    let recent = "UPDATE t SET name = upper(name) WHERE rowid = 1";
    let truth = with_history("CREATE INDEX i ON t(name)", recent, Ending::HotJournal);
    let mut files = truth.files.clone();
    files.main.as_mut().unwrap()[..1024].copy_from_slice(&truth.older[..1024]);
    assert_eq!(ask(&salvage(&files, |_, _| {}).1, ROWS), ask(&truth.image, ROWS));

    let (report, output) = salvage(&Files { main: Some(truth.older.clone()), ..files }, |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&truth.older, ROWS));
    assert!(has(&report, Code::JournalStale));
}

#[test]
fn the_rows_that_a_root_held_as_a_leaf_stay_deleted() {
    let truth = build(&names("DELETE FROM t WHERE rowid BETWEEN 3 AND 9"));
    let mut files = zeroed(&truth, &truth.layout.pages_of("t", PageKind::TableLeaf)[..1]);
    files.main.as_mut().unwrap()[truth.layout.span(truth.layout.roots["t"])][..512].fill(0);
    let (report, output) = salvage(&files, |_, _| {});
    assert_loss_is_named(&truth, &report, &output);
}

#[test]
fn a_leaf_written_over_a_like_tables_is_not_trusted_when_its_parent_is_lost() {
    let truth = build(&names(&format!(
        "CREATE TABLE u(name TEXT); {SERIES} INSERT INTO u SELECT 'what others call number ' || i FROM n"
    )));
    let [ours, theirs] = ["t", "u"].map(|table| truth.layout.pages_of(table, PageKind::TableLeaf));
    // Equal first leaves are left out: a table that was copied from the other has those too.
    for (source, target) in [(theirs[1], ours[4]), (ours[4], theirs[1])] {
        for root in ["t", "u"] {
            let mut files = zeroed(&truth, &[truth.layout.roots[root]]);
            files.main.as_mut().unwrap().copy_within(truth.layout.span(source), truth.layout.span(target).start);
            let (report, output) = salvage(&files, |_, _| {});
            assert_loss_is_named(&truth, &report, &output);
            assert!(!report.complete);
        }
    }
}

#[test]
fn a_pages_worth_of_bytes_removed_among_overflow_pages_alters_no_row_in_silence() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); {SERIES}
         INSERT INTO t SELECT replace(printf('%.*c', iif(i % 3, 8, 700), '.'), '.', i || ', ') FROM n WHERE i <= 18"
    ));
    for at in (2 * 1024 + 300..truth.image.len() - 1024).step_by(1024) {
        let (report, output) =
            salvage(&Files::single(&[&truth.image[..at], &truth.image[at + 1024..]].concat()), |_, _| {});
        assert_loss_is_named(&truth, &report, &output);
    }
}

#[test]
fn deleted_cells_at_the_end_of_a_page_without_a_header_are_not_taken_for_live() {
    // In this order the cells join one freeblock and stay whole.
    let deletions: String = (1..=9).rev().map(|rowid| format!("DELETE FROM t WHERE rowid = {rowid};")).collect();
    let truth = build(&names(&deletions));
    let (first, mut files) = (&truth.layout.rows["t"][0], zeroed(&truth, &[truth.layout.roots["t"]]));
    files.main.as_mut().unwrap()[truth.layout.span(first.page).start..first.spans[0].start].fill(0);
    let (report, output) = salvage(&files, |_, _| {});
    assert!(assert_loss_is_named(&truth, &report, &output) > 0);
}

#[test]
fn an_old_freeblock_in_the_unused_space_hides_no_damage() {
    let truth = build(&names("DELETE FROM t WHERE rowid > 20; VACUUM"));
    let (rows, mut image) = (&truth.layout.rows["t"], truth.image.clone());
    let cell = |rowid: usize| rows[rowid - 1].spans[0].clone();
    // Two old cells, and behind them the header of a freeblock that ends where the damage does.
    let (old, gap) = (cell(20).start..cell(19).end, truth.layout.span(rows[0].page).start + 100);
    let block = gap + old.len();
    image.copy_within(old, gap);
    image[block..block + 4].copy_from_slice(&((cell(5).start - block) as u32).to_be_bytes());
    image[cell(8).end - 3..cell(5).start].fill(b'z');
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 3);
}

#[test]
fn a_rowid_that_damage_ends_in_gets_a_note_if_it_is_out_of_order() {
    let truth = build(&names("DELETE FROM t WHERE rowid > 100"));
    let mut image = zeroed(&truth, &[truth.layout.roots["t"]]).main.unwrap();
    let text = |text: &str| image.windows(text.len()).position(|bytes| bytes == text.as_bytes()).unwrap();
    // A cell has its size, its rowid and a header of two before the text.
    let (from, rowid) = (text("the name of number 53") - 4, text("the name of number 50") - 3);
    image[from..rowid - 1].fill(0xff);
    image[rowid] = 120;
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_loss_is_named(&truth, &report, &output);
}

#[test]
fn a_lone_cell_of_the_wrong_types_amid_noise_is_no_row() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT PRIMARY KEY, a INT, b INT, c INT, d INT, e INT) WITHOUT ROWID;
         {SERIES} INSERT INTO t SELECT 'name ' || i, 1, 2, 3, 4, 5 FROM n"
    ));
    let (mut image, leaf) =
        (truth.image.clone(), truth.layout.span(truth.layout.pages_of("t", PageKind::IndexLeaf)[1]));
    image[leaf.clone()].fill(0xee);
    // Four blobs of four bytes.
    image[leaf.start + 500..][..6].copy_from_slice(&[21, 5, 20, 20, 20, 20]);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, "SELECT hex(name) FROM t WHERE typeof(name) = 'blob'"), [""; 0]);
}

#[test]
fn a_cut_off_leaf_that_shares_some_keys_with_another_has_a_note_on_every_row() {
    let truth = build(&names(""));
    let first = truth.layout.pages_of("t", PageKind::TableLeaf)[0];
    let last = truth.layout.rows["t"].iter().filter(|row| row.page == first).count();
    // Its rowids start in the lost first leaf, and run on into the second. It lies last, where the file is cut.
    let other = build(&format!(
        "CREATE TABLE u(name TEXT); {SERIES}
         INSERT INTO u(rowid, name) SELECT i, 'the game of number ' || i FROM n WHERE abs(i - {last}) < 6"
    ));
    let mut image = zeroed(&truth, &[truth.layout.roots["t"], first]).main.unwrap();
    image.truncate(image.len() - 1024);
    image.extend(&other.image[other.layout.span(other.layout.roots["u"])][..1024 - 30]);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert!(report.assessment.tables["t"].noted_rows > 0);
    assert!(!ask(&output, UNNOTED_ROWS).iter().any(|row| row.contains("game")));
}
