//! Damage that only looks like pages of two moments brings back no deleted row, and real doubt gets its notes.

use sqlite_rescue::{Code, TableStatus};
use sqlite_rescue_testkit::{Ending, Files, PageKind, Script, Settings, Truth};

use crate::redundancy::{SERIES, ask, build, salvage, zeroed};
use crate::verdict::{ROWS, assert_loss_is_named, has, names, with_history};

/// The file with every leaf of index `i` as it was before the recent transaction.
fn with_old_index(truth: &Truth) -> Files {
    let mut image = truth.image.clone();
    for span in truth.layout.pages_of("i", PageKind::IndexLeaf).into_iter().map(|page| truth.layout.span(page)) {
        image[span.clone()].copy_from_slice(&truth.older[span]);
    }
    Files::single(&image)
}

#[test]
fn an_index_that_has_missed_deletions_costs_nothing() {
    let recent = "DELETE FROM t WHERE rowid IN (3, 5, 120)";
    let truth = with_history("CREATE UNIQUE INDEX i ON t(name)", recent, Ending::Closed);
    let (report, output) = salvage(&with_old_index(&truth), |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
    assert!(report.complete && has(&report, Code::IndexDisagrees));
}

#[test]
fn deletions_that_an_index_has_missed_do_not_excuse_rows_that_the_table_has() {
    let recent = "DELETE FROM t WHERE rowid IN (10, 120); INSERT INTO t VALUES ('y'), ('z')";
    let truth = with_history("CREATE UNIQUE INDEX i ON t(name)", recent, Ending::Closed);
    let mut image = with_old_index(&truth).main.unwrap();
    let last_of = |name, kind| truth.layout.span(*truth.layout.pages_of(name, kind).last().unwrap());
    let (index, table) = (last_of("i", PageKind::IndexLeaf), last_of("t", PageKind::TableLeaf));
    image[index.clone()].copy_from_slice(&truth.image[index]);
    image[table.clone()].copy_from_slice(&truth.older[table]);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 2);
    assert!(!report.complete);
}

#[test]
fn a_table_that_has_missed_updates_in_place_is_not_complete() {
    let recent = "UPDATE t SET name = upper(name) WHERE rowid % 3 = 0";
    let truth = with_history("CREATE INDEX i ON t(name)", recent, Ending::Closed);
    let leaves = truth.layout.pages_of("t", PageKind::TableLeaf);
    let mut image = truth.image.clone();
    let first_of_index = truth.layout.pages_of("i", PageKind::IndexLeaf)[0];
    for span in leaves.into_iter().chain([first_of_index]).map(|page| truth.layout.span(page)) {
        image[span.clone()].copy_from_slice(&truth.older[span]);
    }
    let (report, _) = salvage(&Files::single(&image), |_, _| {});
    assert!(!report.complete && report.assessment.tables["t"].noted_rows > 0);
}

#[test]
fn garbled_pointers_do_not_make_free_pages_look_reused() {
    let truth =
        build(&names("CREATE TABLE u(name TEXT); INSERT INTO u SELECT name FROM t; DELETE FROM u WHERE rowid > 100"));
    let (layout, mut image) = (&truth.layout, truth.image.clone());
    let pointers = &layout.page(layout.roots["t"]).child_pointers;
    image.copy_within(pointers[4]..pointers[4] + 4, pointers[1]);
    image[pointers[2]..][..4].fill(0);
    // Without the header's count, the freelist is known only by its shape.
    image[24..100].fill(0xff);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 0);
    assert_eq!(ask(&output, "SELECT count(*) || ' ' || max(rowid) FROM u"), ["100 100"]);
    assert!(!has(&report, Code::MixedAges));
}

#[test]
fn a_misdirected_write_does_not_keep_a_hot_journal_from_being_rolled_back() {
    let truth = with_history("", "UPDATE t SET name = name || '.' WHERE rowid = 1", Ending::HotJournal);
    let (leaves, mut files) = (truth.layout.pages_of("t", PageKind::TableLeaf), truth.files.clone());
    let main = files.main.as_mut().unwrap();
    main.copy_within(truth.layout.span(leaves[1]), truth.layout.span(leaves[leaves.len() - 1]).start);
    let (report, output) = salvage(&files, |_, _| {});
    assert_loss_is_named(&truth, &report, &output);
    assert!(has(&report, Code::JournalRolledBack));
}

#[test]
fn a_destroyed_leaf_casts_no_doubt_on_the_commit_of_a_cold_journal() {
    let truth = with_history("", "UPDATE t SET name = upper(name)", Ending::ColdJournal);
    let (leaf, mut files) = (truth.layout.pages_of("t", PageKind::TableLeaf)[2], truth.files.clone());
    files.main.as_mut().unwrap()[truth.layout.span(leaf)].fill(0);
    let (report, output) = salvage(&files, |_, _| {});
    assert_loss_is_named(&truth, &report, &output);
    assert!(report.assessment.tables["t"].noted_rows <= truth.layout.page(leaf).cells as u64);
}

#[test]
fn a_pointer_just_past_the_end_is_a_sign_of_a_slow_copy() {
    let grow = "UPDATE t SET name = name || name WHERE rowid BETWEEN 100 AND 125";
    let truth = with_history("", grow, Ending::Closed);
    let (mut image, root) = (truth.older.clone(), truth.layout.span(truth.layout.roots["t"]));
    image[root.clone()].copy_from_slice(&truth.image[root]);
    let (report, _) = salvage(&Files::single(&image), |_, _| {});
    assert!(has(&report, Code::Unsettled) && !report.complete, "{:?}", report.assessment.findings);
}

#[test]
fn one_row_of_another_length_than_its_entry_shows_two_moments() {
    let indexes = "CREATE INDEX i ON t(name); CREATE TABLE u(x); INSERT INTO u VALUES (1)";
    for (name, is_rewritten) in [("the name of number 5?", false), ("the name of number 5", true)] {
        let truth = with_history(indexes, &format!("UPDATE t SET name = '{name}' WHERE rowid = 50"), Ending::Closed);
        let (mut image, leaf) = (truth.image.clone(), truth.layout.span(truth.layout.rows["t"][49].page));
        image[leaf.clone()].copy_from_slice(&truth.older[leaf]);
        let (report, _) = salvage(&Files::single(&image), |_, _| {});
        assert_eq!(has(&report, Code::MixedAges), is_rewritten, "{name}");
        assert_eq!(report.assessment.tables["u"].status == TableStatus::Complete, !is_rewritten, "{name}");
    }
}

#[test]
fn indexes_that_have_missed_writes_bring_no_row_back_from_a_freed_leaf() {
    let fill = format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size INT); CREATE INDEX i ON t(size);
         CREATE TABLE u(name TEXT); CREATE INDEX j ON u(name);
         {SERIES} INSERT INTO t SELECT i, printf('%.200c', 'n'), i * 7 % 301 FROM n;
         {SERIES} INSERT INTO u SELECT 'name number ' || (i * 7 % 301) FROM n"
    );
    let recent = format!(
        "{SERIES} INSERT INTO u SELECT 'name number ' || i || ' again' FROM n; DELETE FROM t WHERE id BETWEEN 100 AND 130"
    );
    let settings = Settings::with_page_size(1024);
    let truth =
        Truth::build(&Script { settings, past: vec![fill], recent: vec![recent], ..Script::default() }, Ending::Closed);
    let mut image = with_old_index(&truth).main.unwrap();
    let first_of_j = truth.layout.span(truth.layout.pages_of("j", PageKind::IndexLeaf)[0]);
    image[first_of_j.clone()].copy_from_slice(&truth.older[first_of_j]);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    let all = "SELECT id || name || size FROM t";
    assert_eq!(ask(&output, all), ask(&truth.image, all));
    assert!(has(&report, Code::PageMisplaced) && !report.complete);
}

#[test]
fn a_counter_does_not_end_the_range_of_a_leaf_that_is_newer_than_it() {
    let past = vec![format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT);
         {SERIES} INSERT INTO t(name) SELECT 'name number ' || i FROM n"
    )];
    let truth =
        Truth::build(&Script { settings: Settings::with_page_size(1024), past, ..Script::default() }, Ending::Closed);
    let last = truth.layout.rows["t"].last().unwrap().page;
    let (mut image, rows_left) = (zeroed(&truth, &[last]).main.unwrap(), 300 - truth.layout.page(last).cells as u16);
    // The counter is the last value on its page.
    let end = truth.layout.span(truth.layout.roots["sqlite_sequence"]).end;
    image[end - 2..end].copy_from_slice(&rows_left.to_be_bytes());
    let (report, _) = salvage(&Files::single(&image), |_, _| {});
    let ranges = report.assessment.tables["t"].skipped_ranges.iter().map(|it| (it.first, it.last));
    assert_eq!(ranges.collect::<Vec<_>>(), [(Some(i64::from(rows_left) + 1), None)]);
}

#[test]
fn a_new_page_that_was_freed_again_during_a_slow_copy_gives_no_row_without_a_note() {
    let recent = vec![
        format!("{SERIES} INSERT INTO t SELECT printf('new %d %.50c', i, 'n') FROM n"),
        "DELETE FROM t WHERE rowid BETWEEN 400 AND 500".to_owned(),
    ];
    // The old header names a trunk that has since been used for rows.
    let past =
        vec![names("CREATE TABLE u(name TEXT); INSERT INTO u SELECT name FROM t LIMIT 99"), "DROP TABLE u".to_owned()];
    let settings = Settings::with_page_size(1024);
    let truth = Truth::build(&Script { settings, past, recent, ..Script::default() }, Ending::Closed);
    let half = 3 * 1024;
    let image = [&truth.older[..half], &truth.image[half..]].concat();
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    let unnoted = "SELECT name FROM t WHERE rowid BETWEEN 400 AND 500
        AND rowid NOT IN (SELECT row_id FROM salvage_notes WHERE row_id NOT NULL)";
    assert_eq!(ask(&output, unnoted), [""; 0]);
    assert_eq!(ask(&output, "SELECT count(*) || '' FROM t WHERE rowid > 500"), ["100"]);
}

#[test]
fn a_leaf_that_was_freed_during_a_slow_copy_gets_a_note_although_an_old_pointer_names_it() {
    let recent = vec![
        format!("{SERIES} INSERT INTO t SELECT printf('new %d %.50c', i, 'n') FROM n"),
        "UPDATE t SET name = upper(name) WHERE rowid = 170".to_owned(),
        "DELETE FROM t WHERE rowid BETWEEN 400 AND 500".to_owned(),
        "DELETE FROM t WHERE rowid BETWEEN 100 AND 250".to_owned(),
    ];
    let settings = Settings::with_page_size(1024);
    let truth = Truth::build(&Script { settings, past: vec![names("")], recent, ..Script::default() }, Ending::Closed);
    let image = [&truth.older[..2 * 1024], &truth.image[2 * 1024..]].concat();
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    let unnoted = "SELECT name FROM t WHERE rowid = 170
        AND rowid NOT IN (SELECT row_id FROM salvage_notes WHERE row_id NOT NULL)";
    assert_eq!(ask(&output, unnoted), [""; 0]);
}

#[test]
fn cut_off_leaves_past_the_headers_count_prove_no_table_complete() {
    let recent = format!("{SERIES} INSERT INTO t SELECT 'a new name ' || i FROM n");
    let truth = with_history("", &recent, Ending::Closed);
    let mut image = [&truth.older[..1024], &truth.image[1024..]].concat();
    image[truth.layout.span(truth.layout.roots["t"])].fill(0);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
    assert!(!report.complete);
}

#[test]
fn a_chain_that_runs_into_another_shows_that_any_overflow_page_may_have_missed_its_write() {
    let fill = format!(
        "CREATE TABLE t(name TEXT, body TEXT); CREATE INDEX i ON t(name);
         {SERIES} INSERT INTO t SELECT 'name number ' || i, printf('%.*c', iif(i < 4, 5000, 9), 'b') FROM n"
    );
    let truth = build(&fill);
    let (mut image, leaves) = (truth.image.clone(), truth.layout.pages_of("i", PageKind::IndexLeaf));
    for (from, to) in [(0, 1), (1, 0)] {
        image[truth.layout.span(leaves[to])].copy_from_slice(&truth.image[truth.layout.span(leaves[from])]);
    }
    let chain = |row: usize| &truth.layout.rows["t"][row].overflow;
    let start = |page| truth.layout.span(page).start;
    image[start(chain(1)[0])..][..4].copy_from_slice(&chain(2).last().unwrap().to_be_bytes());
    // What a reused page held before can have the right link.
    image[start(chain(0)[1]) + 4..][..1020].fill(b'x');
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, "SELECT DISTINCT row_id || '' FROM salvage_notes ORDER BY 1"), ["1", "2", "3"]);
}

#[test]
fn rows_whose_move_was_never_written_come_back_from_their_freed_pages() {
    let fill = format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, body TEXT); CREATE INDEX i ON t(name);
         {SERIES} INSERT INTO t SELECT i, 'name ' || i, printf('%.80c', 'n') FROM n LIMIT 200"
    );
    let recent = vec!["DELETE FROM t WHERE id BETWEEN 20 AND 80 AND id % 4".into()];
    let script = Script { settings: Settings::with_page_size(1024), past: vec![fill], recent, ..Script::default() };
    let truth = Truth::build(&script, Ending::Closed);
    let index = [PageKind::IndexLeaf, PageKind::IndexInterior].map(|kind| truth.layout.pages_of("i", kind));
    let mut files = zeroed(&truth, &index.concat());
    for span in [5, 7, 10].map(|page| truth.layout.span(page)) {
        files.main.as_mut().unwrap()[span.clone()].copy_from_slice(&truth.older[span]);
    }
    let output = salvage(&files, |_, _| {}).1;
    let live = "SELECT id || '' FROM t WHERE id NOT BETWEEN 20 AND 80 OR id % 4 = 0 ORDER BY id";
    assert_eq!(ask(&output, live), ask(&truth.image, live));
    let unnoted = "SELECT id || '' FROM t WHERE id NOT IN (SELECT row_id FROM salvage_notes WHERE table_name = 't')";
    assert!(ask(&output, unnoted).iter().all(|id| ask(&truth.image, live).contains(id)));
}

#[test]
fn an_index_that_has_lost_its_root_still_speaks_against_an_outdated_leaf() {
    let recent = "UPDATE t SET name = upper(name) WHERE rowid = 7";
    let truth = with_history("CREATE INDEX i ON t(name)", recent, Ending::Closed);
    let mut files = zeroed(&truth, &[truth.layout.roots["i"]]);
    assert!(salvage(&files, |_, _| {}).0.complete);
    let leaf = truth.layout.span(truth.layout.rows["t"][6].page);
    files.main.as_mut().unwrap()[leaf.clone()].copy_from_slice(&truth.older[leaf]);
    let (report, output) = salvage(&files, |_, _| {});
    assert!(!report.complete);
    assert_eq!(ask(&output, "SELECT row_id || '' FROM salvage_notes"), ["7"]);
}
