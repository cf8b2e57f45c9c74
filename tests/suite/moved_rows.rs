//! Rows that SQLite moved to another page leave a copy behind, which may be all that survives of them.

use std::collections::BTreeSet;

use sqlite_rescue::{Code, Origin, Report};
use sqlite_rescue_testkit::{Ending, Files, PageKind, Script, Settings, Truth};

use crate::redundancy::{SERIES, ask, build, salvage, zeroed};
use crate::verdict::has;

const TABLE: &str = "CREATE TABLE t(id INTEGER PRIMARY KEY, size INT, name TEXT)";
const ROWS: &str = "SELECT id || ' ' || size || ' ' || ifnull(name, '') FROM t";

fn fill(step: usize) -> String {
    format!("{SERIES} INSERT INTO t SELECT i * {step}, i * 1001, 'the name of number ' || i FROM n")
}

fn from_free_space(report: &Report) -> u64 {
    report.assessment.tables["t"].origins.get(&Origin::FreePage).copied().unwrap_or(0)
}

#[test]
fn the_root_still_has_the_rows_of_a_lost_first_leaf_and_an_index_vouches_for_them() {
    let truth = build(&format!("{TABLE}; CREATE INDEX i ON t(size); {}; DELETE FROM t WHERE id = 20", fill(1)));
    let leaf = truth.layout.rows["t"][0].page;
    let (report, output) = salvage(&zeroed(&truth, &[leaf]), |_, _| {});
    let whole = format!("{ROWS} WHERE name NOT NULL");
    let (expected, found) = (ask(&truth.image, ROWS), ask(&output, &whole));
    assert_eq!(found.iter().find(|row| !expected.contains(row)), None);
    // The root's own cells have taken the place of its first few rows.
    assert!(from_free_space(&report) + 4 >= truth.layout.page(leaf).cells as u64, "{}", from_free_space(&report));
    assert_eq!(report.assessment.tables["t"].noted_rows, truth.layout.page(leaf).cells as u64);
}

#[test]
fn without_an_index_such_copies_stay_out() {
    let truth = build(&format!("{TABLE}; {}", fill(1)));
    let (report, _) = salvage(&zeroed(&truth, &[truth.layout.rows["t"][0].page]), |_, _| {});
    assert_eq!(from_free_space(&report), 0);
}

#[test]
fn a_slow_copy_gets_back_rows_that_moved_between_its_two_moments() {
    let build = |past: &[String]| {
        let script = Script { settings: Settings::with_page_size(1024), past: past.to_vec(), ..Script::default() };
        Truth::build(&script, Ending::Closed)
    };
    let table = "CREATE TABLE t(id INT PRIMARY KEY, size INT, name TEXT) WITHOUT ROWID";
    let more = format!("{SERIES} INSERT INTO t SELECT i * 97 % 300 * 10 + 5, i, 'a later name' FROM n LIMIT 60");
    let steps = [format!("{table}; {}", fill(10)), more];
    let (before, after) = (build(&steps[..1]), build(&steps));
    let (ever, mut restored): (BTreeSet<_>, _) = (ask(&after.image, ROWS).into_iter().collect(), 0);
    for page in before.layout.pages_of("t", PageKind::IndexLeaf) {
        let cut = before.layout.span(page).start;
        for (head, tail) in [(&before, &after), (&after, &before)] {
            let copy = Files::single(&[&head.image[..cut], &tail.image[cut..]].concat());
            let (report, output) = salvage(&copy, |_, _| {});
            assert_eq!(ask(&output, ROWS).iter().find(|row| !ever.contains(*row)), None, "page {page}");
            assert!(from_free_space(&report) == 0 || has(&report, Code::MixedAges), "page {page}");
            restored += from_free_space(&report);
        }
    }
    assert!(restored > 0);
}

#[test]
fn a_backup_counts_for_more_than_such_a_copy() {
    let truth = build(&format!("{TABLE}; CREATE INDEX i ON t(size); {}; UPDATE t SET name = upper(name)", fill(1)));
    let (_, output) = salvage(&zeroed(&truth, &[truth.layout.rows["t"][0].page]), |scene, options| {
        options.recovery.backups.push(scene.add("backup.db", &truth.image));
    });
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
}
