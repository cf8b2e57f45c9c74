//! Logs, roots and pages that belong to another database or table than the one they are found with.

use sqlite_rescue::{Code, Report, TableStatus};
use sqlite_rescue_testkit::{Ending, Files, PageKind, Script, Settings, Truth};

use crate::common::Scene;
use crate::redundancy::{SERIES, ask, build, salvage, zeroed};
use crate::verdict::assert_loss_is_named;

fn has(report: &Report, code: Code) -> bool {
    report.assessment.findings.iter().any(|finding| finding.code == code)
}

pub fn people() -> String {
    format!(
        "CREATE TABLE people(id INTEGER PRIMARY KEY, name TEXT, age INT);
         {SERIES} INSERT INTO people SELECT i, 'name ' || i, i % 90 FROM n;"
    )
}

/// The files of a database whose last transactions have rewritten every page.
fn rewritten(ending: Ending) -> Files {
    let fill = format!("{SERIES} INSERT INTO readings SELECT i * 0.25, i, x'c0ffee', 'probe', -i FROM n;");
    let script = Script {
        settings: Settings::with_page_size(1024),
        past: vec![format!("CREATE TABLE readings(a, b, c, d, e); {fill}")],
        recent: vec![format!("UPDATE readings SET b = b + 1000; {fill}")],
        unfinished: format!("UPDATE readings SET b = -b; {fill}"),
    };
    Truth::build(&script, ending).files
}

#[test]
fn a_foreign_log_does_not_replace_a_file_that_has_lost_its_schema() {
    let truth = build(&people());
    let bare = zeroed(&truth, &[1]);
    let with_wal = Files { wal: rewritten(Ending::PendingWal).wal, ..bare.clone() };
    let with_journal = Files { journal: rewritten(Ending::HotJournal).journal, ..bare };
    for (files, code) in [(with_wal, Code::WalForeign), (with_journal, Code::JournalStale)] {
        let (report, output) = salvage(&files, |_, _| {});
        assert!(has(&report, code) && !report.complete);
        assert_eq!(report.assessment.tables.keys().collect::<Vec<_>>(), ["recovered_1"]);
        assert_eq!(
            ask(&output, "SELECT id || c1 || c2 FROM recovered_1"),
            ask(&truth.image, "SELECT id || name || age FROM people")
        );
    }
}

#[test]
fn its_own_log_restores_a_file_that_has_lost_its_schema() {
    for ending in [Ending::PendingWal, Ending::HotJournal] {
        let mut files = rewritten(ending);
        files.main.as_mut().unwrap()[..1024].fill(0);
        let (report, output) = salvage(&files, |_, _| {});
        assert!(report.complete, "{:?}", report.assessment.findings);
        assert_eq!(ask(&output, "SELECT count(*) || ' ' || sum(b) FROM readings"), ["600 390300"]);
    }
}

#[test]
fn rows_that_may_be_those_of_a_lost_definition_have_a_note() {
    let padding = format!("/* {} */", "-".repeat(700));
    let truth = build(&format!(
        "CREATE TABLE first(x {padding});
         CREATE TABLE tags(id INTEGER PRIMARY KEY, tag TEXT {padding});
         CREATE TABLE people(id INTEGER PRIMARY KEY, name TEXT, age INT {padding});
         INSERT INTO tags VALUES (1, 'red'), (2, 'green'); INSERT INTO people VALUES (1, 'Ann', 30)"
    ));
    let definition = truth.layout.rows["sqlite_schema"][1].page;
    let (_, output) = salvage(&zeroed(&truth, &[definition, truth.layout.roots["people"]]), |_, _| {});
    let unnoted =
        "SELECT name FROM people WHERE id NOT IN (SELECT row_id FROM salvage_notes WHERE table_name = 'people')";
    assert_eq!(ask(&output, unnoted), [""; 0]);
}

#[test]
fn a_damaged_keyword_before_a_name_with_quotes_costs_nothing() {
    let truth = build(
        r#"CREATE TABLE "say ""when""" (id INTEGER PRIMARY KEY, word TEXT UNIQUE); INSERT INTO "say ""when""" VALUES (7, 'now')"#,
    );
    let mut image = truth.image.clone();
    let at = image.windows(6).position(|bytes| bytes == b"CREATE").unwrap();
    image[at] = b'X';
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    let schema = "SELECT name || quote(sql) FROM sqlite_schema";
    assert!(report.complete);
    assert_eq!(ask(&output, schema), ask(&truth.image, schema));
}

#[test]
fn the_end_of_a_shorter_record_is_not_taken_for_a_rows_own() {
    let truth = build(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT, size INT);
         INSERT INTO t VALUES (1, printf('%.1100c', 'a'), 1100), (2, printf('%.1050c', 'b'), 1050)",
    );
    let pages = truth.layout.pages_of("t", PageKind::Overflow);
    let mut image = truth.image.clone();
    image.copy_within(truth.layout.span(pages[1]), truth.layout.span(pages[0]).start);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert!(!report.complete);
    assert_eq!(ask(&output, "SELECT '' || row_id FROM salvage_notes"), ["1"]);
}

/// `towns` could hold the records of `systems`. With 1,500 rows a table has interior pages below its root.
fn systems_and_towns(first_system: u32, rows: [u32; 2]) -> Truth {
    let [systems, towns] = rows.map(|rows| SERIES.replace("300", &rows.to_string()));
    build(&format!(
        "CREATE TABLE systems(id INTEGER PRIMARY KEY, name TEXT NOT NULL, text TEXT NOT NULL);
         CREATE TABLE towns(id INTEGER PRIMARY KEY, name TEXT, people INT, region INT);
         {systems} INSERT INTO systems SELECT {first_system} + i, 'system ' || i, printf('%.200c', 's') FROM n;
         {towns} INSERT INTO towns SELECT i, printf('town %.200c', 't'), i, i FROM n;"
    ))
}

#[test]
fn an_interior_page_goes_to_the_table_that_has_got_some_of_its_leaves_back() {
    let truth = systems_and_towns(5000, [1500, 300]);
    let (layout, mut image) = (&truth.layout, truth.image.clone());
    let last_pointer = |page: u32| *layout.page(page).child_pointers.last().unwrap();
    let last_parent = layout.page(layout.rows["systems"].last().unwrap().page).parent.unwrap();
    // Both tables are open at their ends, and one leaf from the middle of the last piece comes back by itself.
    let inner = layout.page(last_parent).child_pointers[3];
    for pointer in [last_pointer(layout.roots["systems"]), last_pointer(layout.roots["towns"]), inner] {
        image[pointer..][..4].fill(0);
    }
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    let all = "SELECT count(*) || ' ' || (SELECT count(*) FROM towns) FROM systems";
    assert_eq!(ask(&output, all), ["1500 300"]);
    assert!(report.complete, "{:?}", report.assessment.findings);
}

#[test]
fn a_counter_tells_like_tables_apart_when_all_their_roots_are_lost() {
    let create = |name| format!("CREATE TABLE {name}(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT);");
    let truth = build(&format!(
        "{} {} INSERT INTO genre(name) VALUES ('jazz'), ('pop');
         {SERIES} INSERT INTO artist(name) SELECT 'artist number ' || i FROM n;",
        create("genre"),
        create("artist")
    ));
    let (_, output) = salvage(&zeroed(&truth, &["genre", "artist"].map(|it| truth.layout.roots[it])), |_, _| {});
    let all = "SELECT id || name FROM artist";
    assert_eq!(ask(&output, all), ask(&truth.image, all));
}

#[test]
fn a_table_is_not_taken_for_dropped_because_a_damaged_freelist_names_its_root() {
    let tables: String =
        (0..40).map(|n| format!("CREATE TABLE t{n}(a_rather_long_name); INSERT INTO t{n} VALUES ({n});")).collect();
    let truth = build(&format!("{tables} {} DROP TABLE people", people()));
    let mut image = zeroed(&truth, &[1]).main.unwrap();
    let trunk = truth.layout.span(truth.layout.pages_of_kind(PageKind::FreelistTrunk)[0]).start;
    image[trunk + 8..][..4].copy_from_slice(&truth.layout.roots["t7"].to_be_bytes());
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, "SELECT '' || a_rather_long_name FROM t7"), ["7"]);
}

#[test]
fn a_page_that_only_a_counter_places_is_noted_and_so_are_its_neighbours() {
    let truth = build(&format!(
        "CREATE TABLE a(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT); CREATE TABLE b(id INTEGER PRIMARY KEY, name TEXT);
         {SERIES} INSERT INTO a(name) SELECT 'name number ' || i FROM n; UPDATE sqlite_sequence SET seq = 0"
    ));
    let (report, _) = salvage(&zeroed(&truth, &["a", "b"].map(|it| truth.layout.roots[it])), |_, _| {});
    let [a, b] = ["a", "b"].map(|it| &report.assessment.tables[it]);
    assert_eq!(b.noted_rows, b.rows);
    assert_eq!(a.skipped_ranges.last().unwrap().last, None);
}

#[test]
fn a_leaf_is_no_sibling_of_interior_pages() {
    let truth = systems_and_towns(0, [300, 1500]);
    let (layout, mut image) = (&truth.layout, truth.image.clone());
    let first_pointer = |table: &str| layout.page(layout.roots[table]).child_pointers[0];
    image[first_pointer("towns")..][..4].copy_from_slice(&layout.rows["systems"][0].page.to_be_bytes());
    image[first_pointer("systems")..][..4].fill(0);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, "SELECT count(*) || ' ' || sum(people) FROM towns"), ["1500 1125750"]);
    assert_eq!(ask(&output, "SELECT '' || count(*) FROM systems"), ["300"]);
}

#[test]
fn a_damaged_leaf_does_not_close_the_gap_of_its_lost_pointer() {
    let truth = build(&people());
    let (layout, mut image) = (&truth.layout, truth.image.clone());
    let pointer = layout.page(layout.roots["people"]).child_pointers[1];
    let leaf = u32::from_be_bytes(image[pointer..][..4].try_into().unwrap());
    image[pointer..][..4].fill(0);
    image[layout.span(leaf)][512..].fill(0);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    let first = layout.rows["people"].iter().find(|row| row.page == leaf).unwrap().rowid;
    assert_eq!(ask(&output, &format!("SELECT name FROM people WHERE id = {}", first.unwrap())), [""; 0]);
    assert!(report.assessment.tables["people"].skipped_ranges.iter().any(|range| range.first == first));
}

#[test]
fn live_leaves_come_back_from_a_trunk_that_leads_to_itself() {
    let truth = build(&format!("{} CREATE TABLE gone AS SELECT 1; DROP TABLE gone", people()));
    let layout = &truth.layout;
    let mut image = zeroed(&truth, &[layout.roots["people"]]).main.unwrap();
    let trunk = layout.pages_of_kind(PageKind::FreelistTrunk)[0];
    let listing = [trunk, 1, layout.rows["people"][100].page].map(u32::to_be_bytes).concat();
    image[layout.span(trunk)][..listing.len()].copy_from_slice(&listing);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, "SELECT '' || count(*) FROM people"), ["300"]);
}

#[test]
fn a_lost_sequence_table_takes_no_other_records_of_two_fields() {
    let truth = build(&format!(
        "CREATE TABLE counted(id INTEGER PRIMARY KEY AUTOINCREMENT, a, b); INSERT INTO counted VALUES (7, 1, 2);
         CREATE TABLE gone(id INTEGER PRIMARY KEY, size BLOB); {SERIES} INSERT INTO gone SELECT i, x'0708090a' FROM n;
         PRAGMA secure_delete = OFF; DROP TABLE gone"
    ));
    let trunk = truth.layout.pages_of_kind(PageKind::FreelistTrunk)[0];
    let scene = Scene::new(&zeroed(&truth, &[truth.layout.roots["sqlite_sequence"], trunk]));
    scene.salvage(&scene.options()).unwrap();
    let output = std::fs::read(scene.output()).unwrap();
    assert_eq!(ask(&output, "SELECT quote(name) || seq FROM sqlite_sequence"), ["'counted'7"]);
}

#[test]
fn a_freelist_of_the_wrong_length_cannot_explain_a_leaf_away() {
    let truth = build(&format!("{} CREATE TABLE gone AS SELECT 1; DROP TABLE gone", people()));
    let (layout, row) = (&truth.layout, &truth.layout.rows["people"][100]);
    let mut image = zeroed(&truth, &[layout.roots["people"]]).main.unwrap();
    let listing = [0, 1, row.page].map(u32::to_be_bytes).concat();
    image[layout.span(layout.pages_of_kind(PageKind::FreelistTrunk)[0])][..listing.len()].copy_from_slice(&listing);
    let (report, _) = salvage(&Files::single(&image), |_, _| {});
    let mut ranges = report.assessment.tables["people"].skipped_ranges.iter();
    assert!(ranges.any(|range| range.first <= row.rowid && row.rowid <= range.last));
    assert!(!report.complete);
}

#[test]
fn a_freelist_that_leaves_out_one_page_cannot_explain_a_leaf_away() {
    let gone = format!("CREATE TABLE gone(a); {SERIES} INSERT INTO gone SELECT 'gone ' || i FROM n; DROP TABLE gone");
    let truth = build(&format!("{} {gone}", people()));
    let (layout, row) = (&truth.layout, &truth.layout.rows["people"][100]);
    let mut image = zeroed(&truth, &[layout.roots["people"]]).main.unwrap();
    let first_entry = layout.span(layout.pages_of_kind(PageKind::FreelistTrunk)[0]).start + 8;
    image[first_entry..][..4].copy_from_slice(&row.page.to_be_bytes());
    let (report, _) = salvage(&Files::single(&image), |_, _| {});
    let mut ranges = report.assessment.tables["people"].skipped_ranges.iter();
    assert!(ranges.any(|range| range.first <= row.rowid && row.rowid <= range.last));
    assert!(!report.complete);
}

/// Two like tables with the same rowids, whose leaves end at the same keys.
fn twins(rows: u32, pragma: &str) -> Truth {
    let series = SERIES.replace("300", &rows.to_string());
    let table = |name| {
        format!(
            "CREATE TABLE {name}(name TEXT); {series} INSERT INTO {name} SELECT printf('%.200c{name}', '.') FROM n;"
        )
    };
    build(&format!("{pragma} {} {}", table("t"), table("u")))
}

const ROWS_OF_OTHERS: &str = "SELECT (SELECT count(*) FROM t WHERE name LIKE '%u') || ' ' ||
                                     (SELECT count(*) FROM u WHERE name LIKE '%t')";

#[test]
fn the_pointer_map_names_the_table_of_a_lost_parent() {
    let truth = twins(1000, "PRAGMA auto_vacuum = INCREMENTAL; VACUUM;");
    let parent_of_last = |table: &str| truth.layout.page(truth.layout.rows[table][999].page).parent.unwrap();
    let (_, output) = salvage(&zeroed(&truth, &["t", "u"].map(parent_of_last)), |_, _| {});
    assert_eq!(ask(&output, ROWS_OF_OTHERS), ["0 0"]);
    assert_eq!(ask(&output, "SELECT count(*) || ' ' || (SELECT count(*) FROM u) FROM t"), ["1000 1000"]);
}

#[test]
fn a_damaged_leaf_does_not_go_to_a_table_that_has_its_own_for_those_keys() {
    let truth = twins(40, "");
    let mut files = zeroed(&truth, &[truth.layout.roots["t"]]);
    for table in ["t", "u"] {
        let third = &truth.layout.rows[table][2].spans[0];
        files.main.as_mut().unwrap()[third.clone()].fill(0);
    }
    assert_eq!(ask(&salvage(&files, |_, _| {}).1, ROWS_OF_OTHERS), ["0 0"]);
}

#[test]
fn a_garbled_pointer_to_a_dead_page_does_not_send_its_leaf_to_a_like_table() {
    let truth = twins(40, "");
    let (layout, root) = (&truth.layout, truth.layout.roots["u"]);
    let mut files = zeroed(&truth, &[root, layout.rows["u"][20].page]);
    let (image, pointers) = (files.main.as_mut().unwrap(), &layout.page(layout.roots["t"]).child_pointers);
    image[pointers[1]..][..4].fill(0);
    image[pointers[5]..][..4].copy_from_slice(&layout.rows["u"][20].page.to_be_bytes());
    let (_, output) = salvage(&files, |_, _| {});
    assert_eq!(ask(&output, "SELECT count(*) || '' FROM u WHERE name LIKE '%t'"), ["0"]);
}

#[test]
fn a_table_whose_leaves_are_all_destroyed_does_not_get_a_like_tables() {
    let truth = twins(40, "");
    let lost = [truth.layout.pages_of("u", PageKind::TableLeaf), vec![truth.layout.roots["t"]]].concat();
    let (report, output) = salvage(&zeroed(&truth, &lost), |_, _| {});
    assert_eq!(ask(&output, ROWS_OF_OTHERS), ["0 0"]);
    assert_eq!(report.assessment.tables["t"].rows, 40);
}

#[test]
fn a_leaf_that_was_written_over_is_not_replaced_by_a_like_tables() {
    let truth = twins(40, "");
    let leaves = truth.layout.pages_of("u", PageKind::TableLeaf);
    let mut files = zeroed(&truth, &[truth.layout.roots["t"]]);
    files.main.as_mut().unwrap().copy_within(truth.layout.span(leaves[1]), truth.layout.span(leaves[5]).start);
    assert_eq!(ask(&salvage(&files, |_, _| {}).1, "SELECT count(*) || '' FROM u WHERE name LIKE '%t'"), ["0"]);
}

#[test]
fn a_last_leaf_that_was_copied_over_the_first_stays_in_its_table() {
    let truth = twins(40, "");
    let leaves = truth.layout.pages_of("t", PageKind::TableLeaf);
    let mut files = zeroed(&truth, &[truth.layout.roots["u"]]);
    let (last, first) = (truth.layout.span(leaves[leaves.len() - 1]), truth.layout.span(leaves[0]));
    files.main.as_mut().unwrap().copy_within(last, first.start);
    assert_eq!(ask(&salvage(&files, |_, _| {}).1, "SELECT count(*) || '' FROM t WHERE rowid > 36"), ["4"]);
}

#[test]
fn like_tables_with_the_same_page_breaks_do_not_swap_leaves() {
    let truth = build(&format!(
        "CREATE TABLE old(at INT, path TEXT); CREATE TABLE new(at INT, path TEXT); CREATE INDEX by_time ON new(at);
         {SERIES} INSERT INTO old(rowid, at, path) SELECT i, 1000 + i * 37 % 300, printf('%.30c', '/') FROM n;
         {SERIES} INSERT INTO old(rowid, at, path) SELECT i + 5000, 1000 + i * 37 % 300, printf('%.30c', '/') FROM n;
         {SERIES} INSERT INTO new(rowid, at, path) SELECT i, 9000 + i * 37 % 300, printf('%.30c', '/') FROM n;"
    ));
    let mut lost = ["old", "new"].map(|table| truth.layout.roots[table]).to_vec();
    lost.extend(truth.layout.pages_of("by_time", PageKind::IndexLeaf).first());
    let (_, output) = salvage(&zeroed(&truth, &lost), |_, _| {});
    for rows in ["old", "new"].map(|table| format!("SELECT rowid || ' ' || at FROM {table}")) {
        assert_eq!(ask(&output, &rows), ask(&truth.image, &rows));
    }
}

/// Two tables of one shape, with rows of one size and three levels of pages.
fn deep_twins() -> Truth {
    let fill = |table, mark| {
        format!(
            "CREATE TABLE {table}(id INTEGER PRIMARY KEY, name TEXT);
             WITH RECURSIVE n(i) AS (VALUES (1000) UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
             INSERT INTO {table} SELECT i, printf('%050d{mark}', i * 7919 % 3001) FROM n;"
        )
    };
    Truth::from_sql(Settings::with_page_size(512), &(fill("a", 'a') + &fill("b", 'b')))
}

/// The rows that are in the wrong one of [`deep_twins`], and have no note.
fn swapped_rows(files: &Files) -> Vec<String> {
    let (_, output) = salvage(files, |_, _| {});
    let swapped = |table| {
        format!(
            "SELECT name FROM {table} WHERE name NOT LIKE '%{table}'
             AND id NOT IN (SELECT row_id FROM salvage_notes WHERE table_name = '{table}' AND row_id NOT NULL)"
        )
    };
    let has_notes = !ask(&output, "SELECT name FROM sqlite_schema WHERE name = 'salvage_notes'").is_empty();
    let plain = "SELECT name FROM a WHERE name LIKE '%b' UNION ALL SELECT name FROM b WHERE name LIKE '%a'";
    ask(&output, &if has_notes { format!("{} UNION ALL {}", swapped("a"), swapped("b")) } else { plain.to_owned() })
}

#[test]
fn like_tables_that_lose_interior_pages_and_leaves_swap_no_row_without_a_note() {
    let truth = deep_twins();
    let pages = |kind| ["a", "b"].map(|table| truth.layout.pages_of(table, kind));
    let ([a_parents, b_parents], [a_leaves, b_leaves]) = (pages(PageKind::TableInterior), pages(PageKind::TableLeaf));
    for step in 2..12 {
        let parents = a_parents.iter().chain(&b_parents).enumerate().filter(|(at, _)| ((step * 37) >> at) % 2 == 1);
        let leaves = a_leaves.iter().step_by(step + 3).chain(b_leaves.iter().skip(1).step_by(2 * step + 5));
        let lost: Vec<_> = parents.map(|(_, page)| page).chain(leaves).copied().collect();
        assert_eq!(swapped_rows(&zeroed(&truth, &lost)), [""; 0], "step {step}");
    }
}

#[test]
fn a_like_tables_leaves_beside_destroyed_ones_are_no_sign_of_a_shift() {
    let fill: String = (1000..1600)
        .map(|id| format!("INSERT INTO a VALUES ({id}, '{id:030}a'); INSERT INTO b VALUES ({id}, '{id:030}b');"))
        .collect();
    let truth = build(&format!(
        "CREATE TABLE a(id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE b(id INTEGER PRIMARY KEY, name TEXT); {fill}"
    ));
    let leaves = truth.layout.pages_of("b", PageKind::TableLeaf);
    let lost: Vec<_> =
        [6, 7, 9, 12, 15, 16].map(|at| leaves[at]).into_iter().chain([truth.layout.roots["a"]]).collect();
    let files = zeroed(&truth, &lost);
    assert!(!has(&salvage(&files, |_, _| {}).0, Code::BytesShifted));
    assert_eq!(swapped_rows(&files), [""; 0]);
}

#[test]
fn a_root_that_still_ends_with_rows_has_no_claim_on_a_like_tables_leaves() {
    let truth = build(&format!(
        "CREATE TABLE a(id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE b(id INTEGER PRIMARY KEY, name TEXT);
         {SERIES} INSERT INTO a SELECT i, 'name ' || i || 'a' FROM n;
         {SERIES} INSERT INTO b SELECT i, 'name ' || i || 'b' FROM n LIMIT 20"
    ));
    let mut files = zeroed(&truth, &[truth.layout.roots["a"]]);
    files.main.as_mut().unwrap()[truth.layout.span(truth.layout.roots["b"])][..64].fill(0xa3);
    let (report, output) = salvage(&files, |_, _| {});
    assert_eq!(report.assessment.tables["a"].noted_rows, 0);
    for rows in ["a", "b"].map(|table| format!("SELECT id || name FROM {table}")) {
        assert_eq!(ask(&output, &rows), ask(&truth.image, &rows));
    }
}

#[test]
fn a_page_removed_across_two_like_roots_swaps_no_row_without_a_note() {
    let truth = build(&format!(
        "CREATE TABLE a(id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE b(id INTEGER PRIMARY KEY, name TEXT);
         {SERIES} INSERT INTO a SELECT i, printf('%040da', i) FROM n LIMIT 35;
         {SERIES} INSERT INTO b SELECT i, printf('%034db', i) FROM n LIMIT 60"
    ));
    let (mut image, start) = (truth.image.clone(), truth.layout.span(truth.layout.roots["a"]).start + 300);
    image.drain(start..start + 1024);
    assert_eq!(swapped_rows(&Files::single(&image)), [""; 0]);
}

#[test]
fn one_shared_key_does_not_take_a_leaf_from_between_its_neighbours() {
    let truth = build(&format!(
        "CREATE TABLE a(id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE b(id INTEGER PRIMARY KEY, name TEXT);
         CREATE INDEX by_name ON a(name);
         {SERIES} INSERT INTO a SELECT i, printf('%0*da', 30 + i % 7, i) FROM n LIMIT 120;
         {SERIES} INSERT INTO b SELECT i, printf('%0*db', 70 + i % 5, i) FROM n LIMIT 120"
    ));
    let leaves = truth.layout.pages_of("a", PageKind::TableLeaf);
    let key = leaves[..2].iter().map(|&leaf| truth.layout.page(leaf).cells).sum::<usize>() as u8;
    // The nearest key of `b` above the second leaf's last rowid becomes that rowid, and `b` loses its leaves.
    let mut files = zeroed(&truth, &[truth.layout.roots["a"]]);
    let image = files.main.as_mut().unwrap();
    let root = &mut image[truth.layout.span(truth.layout.roots["b"])];
    let cells = usize::from(root[4]);
    let mut keys =
        (0..cells).map(|cell| usize::from(u16::from_be_bytes([root[12 + 2 * cell], root[13 + 2 * cell]])) + 4);
    let at = keys.find(|&at| root[at] >= key).unwrap();
    root[at] = key;
    image.truncate(truth.layout.span(truth.layout.pages_of("b", PageKind::TableLeaf)[0]).start);
    assert_eq!(swapped_rows(&files), [""; 0]);
}

/// `t` and a like table with so many rows, whose schema row has been deleted.
fn beside_a_table_without_definition(rows: usize, zeroed_page: u32) -> (Truth, Files) {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); CREATE TABLE gone(name TEXT); CREATE INDEX i ON gone(name) WHERE name = '';
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n WHERE i <= 200;
         {SERIES} INSERT INTO gone SELECT 'what is left of ' || i FROM n WHERE i <= {rows}"
    ));
    let delete = "PRAGMA writable_schema = ON; DELETE FROM sqlite_schema WHERE name = 'gone'";
    let (_, mut files) = truth.files.with_sqlite(|db| db.execute_batch(delete).unwrap());
    files.main.as_mut().unwrap()[truth.layout.span(zeroed_page)].fill(0);
    (truth, files)
}

#[test]
fn the_rows_of_a_table_without_definition_do_not_pass_for_those_of_one_without_root() {
    let (truth, files) = beside_a_table_without_definition(300, 2);
    let (report, output) = salvage(&files, |_, _| {});
    assert_loss_is_named(&truth, &report, &output);
    assert!(!report.complete);
}

#[test]
fn a_destroyed_page_beside_an_index_without_its_table_counts_as_loss() {
    let (_, files) = beside_a_table_without_definition(5, 3);
    assert!(!salvage(&files, |_, _| {}).0.complete);
}

#[test]
fn a_foreign_key_tells_like_tables_apart_when_all_their_roots_are_lost() {
    let truth = build(&format!(
        "CREATE TABLE settings(key TEXT PRIMARY KEY, value TEXT); CREATE TABLE prompts(hash TEXT PRIMARY KEY, text TEXT);
         CREATE TABLE chats(prompt TEXT REFERENCES prompts, turns INT, cost REAL);
         INSERT INTO settings VALUES ('colour', 'green');
         {SERIES} INSERT INTO prompts SELECT 'hash of ' || i, 'the text of prompt ' || i FROM n;
         INSERT INTO chats SELECT hash, 1, 0.5 FROM prompts WHERE rowid BETWEEN 100 AND 200"
    ));
    let mut lost: Vec<_> =
        truth.layout.roots.iter().filter(|(name, _)| name.contains("settings")).map(|it| *it.1).collect();
    let index = [PageKind::IndexInterior, PageKind::IndexLeaf]
        .map(|it| truth.layout.pages_of("sqlite_autoindex_prompts_1", it));
    lost.extend(index.concat().into_iter().chain([truth.layout.roots["prompts"]]));
    let (report, output) = salvage(&zeroed(&truth, &lost), |_, _| {});
    let all = "SELECT rowid || hash || text FROM prompts";
    assert_eq!(ask(&output, all), ask(&truth.image, all));
    assert_eq!(report.assessment.tables["prompts"].noted_rows, 300, "a copy of the table would be linked too");
}

#[test]
fn a_parent_without_rowids_comes_back_although_its_first_pointer_leads_to_an_index() {
    let series = SERIES.replace("300", "3000");
    let truth = build(&format!(
        "CREATE TABLE t(key TEXT PRIMARY KEY, name TEXT, size INT) WITHOUT ROWID; CREATE TABLE u(a INT); CREATE INDEX i ON u(a);
         {series} INSERT INTO t SELECT printf('key %05d', i), printf('%.40c', 'n'), i FROM n;
         INSERT INTO u SELECT size FROM t"
    ));
    let (layout, mut image) = (&truth.layout, zeroed(&truth, &[truth.layout.roots["i"]]).main.unwrap());
    let parent = layout.pages_of("t", PageKind::IndexInterior)[1];
    let to_parent =
        layout.page(layout.roots["t"]).child_pointers.iter().find(|&&at| image[at..][..4] == parent.to_be_bytes());
    image[*to_parent.unwrap()..][..4].fill(0);
    image[layout.page(parent).child_pointers[0]..][..4]
        .copy_from_slice(&layout.pages_of("i", PageKind::IndexLeaf)[3].to_be_bytes());
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    let all = "SELECT key || name || size FROM t";
    assert_eq!(ask(&output, all), ask(&truth.image, all));
    assert!(report.complete, "{:?}", report.assessment.findings);
}

#[test]
fn a_leaf_that_a_cut_off_parent_names_does_not_stay_with_another_tables_last_pointer() {
    let [long, short] = ["1500", "20"].map(|rows| SERIES.replace("300", rows));
    let truth = build(&format!(
        "CREATE TABLE a(id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE b(id INTEGER PRIMARY KEY, name TEXT);
         {long} INSERT INTO a SELECT i, printf('a %.200c', 'a') FROM n; {short} INSERT INTO b SELECT i, printf('b %.200c', 'b') FROM n"
    ));
    let (layout, mut image) = (&truth.layout, zeroed(&truth, &[truth.layout.roots["a"]]).main.unwrap());
    let last_of_b = *layout.page(layout.roots["b"]).child_pointers.last().unwrap();
    image[last_of_b..][..4].copy_from_slice(&layout.rows["a"][700].page.to_be_bytes());
    image[layout.span(layout.rows["b"].last().unwrap().page)].fill(0);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(ask(&output, "SELECT count(*) || '' FROM a"), ["1500"]);
    assert_eq!(ask(&output, "SELECT count(*) || '' FROM b WHERE name LIKE 'a%'"), ["0"]);
    assert!(!report.complete);
}

#[test]
fn a_garbled_pointer_of_a_cut_off_parent_does_not_take_a_leaf_that_ends_with_its_key() {
    let fill = |table| {
        format!(
            "CREATE TABLE {table}(id INTEGER PRIMARY KEY, name TEXT); CREATE INDEX by_{table} ON {table}(name);
             {} INSERT INTO {table} SELECT i, printf('%0100d{table}', i) FROM n;",
            SERIES.replace("300", "1500")
        )
    };
    let truth = build(&(fill("a") + &fill("b")));
    let layout = &truth.layout;
    let [own, other] = ["a", "b"].map(|table| layout.rows[table][500].page);
    let mut image = zeroed(&truth, &[layout.roots["a"], layout.roots["b"]]).main.unwrap();
    let pointers = &layout.page(layout.page(own).parent.unwrap()).child_pointers;
    let pointer = *pointers.iter().find(|&&at| image[at..][..4] == own.to_be_bytes()).unwrap();
    image[pointer..][..4].copy_from_slice(&other.to_be_bytes());
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    for all in ["SELECT id || name FROM a", "SELECT id || name FROM b"] {
        assert_eq!(ask(&output, all), ask(&truth.image, all));
    }
}

#[test]
fn an_index_does_not_speak_against_a_leaf_for_a_value_on_a_destroyed_overflow_page() {
    let truth = build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, text TEXT, time INT); CREATE INDEX i ON t(time);
         CREATE TABLE twin(id INTEGER PRIMARY KEY, text TEXT, time INT);
         {SERIES} INSERT INTO t SELECT i, printf('%.1800c', 't'), 1000000 + i FROM n"
    ));
    let overflow = truth.layout.rows["t"][150].spans[1].start / 1024 + 1;
    let mut lost = truth.layout.pages_of("t", PageKind::TableInterior);
    lost.push(overflow as u32);
    let (report, _) = salvage(&zeroed(&truth, &lost), |_, _| {});
    let table = &report.assessment.tables["t"];
    assert_eq!((table.rows, table.noted_rows, has(&report, Code::MixedAges)), (300, 1, false));
}

#[test]
fn like_tables_that_lose_both_roots_leave_the_same_bytes_whichever_has_the_rows() {
    let wrecks = [["a", "b"], ["b", "a"]].map(|[first, second]| {
        let truth = build(&format!(
            "CREATE TABLE a(name TEXT); CREATE TABLE b(name TEXT);
             {SERIES} INSERT INTO {first} SELECT 'highway number ' || i FROM n;
             {SERIES} INSERT INTO {second} SELECT 'region number ' || i FROM n"
        ));
        zeroed(&truth, &["a", "b"].map(|it| truth.layout.roots[it]))
    });
    assert!(wrecks[0].main == wrecks[1].main);
    let (report, _) = salvage(&wrecks[0], |_, _| {});
    assert_eq!(["a", "b"].map(|it| report.assessment.tables[it].noted_rows), [300, 300]);
}

#[test]
fn a_lone_row_with_a_damaged_value_does_not_make_its_leaf_a_page_of_another_moment() {
    let truth = build(&format!(
        "CREATE TABLE t(key TEXT PRIMARY KEY, text TEXT); CREATE TABLE twin(key TEXT PRIMARY KEY, text TEXT);
         {SERIES} INSERT INTO t SELECT 'key ' || i, printf('%.900c', 't') FROM n"
    ));
    let mut image = zeroed(&truth, &truth.layout.pages_of("t", PageKind::TableInterior)).main.unwrap();
    let cell = truth.layout.rows["t"][150].spans[0].clone();
    let key = cell.start + image[cell].windows(3).position(|it| it == b"key").unwrap();
    image[key] = b'K';
    let (report, _) = salvage(&Files::single(&image), |_, _| {});
    let table = &report.assessment.tables["t"];
    assert_eq!((table.rows, table.noted_rows, has(&report, Code::MixedAges)), (300, 1, false));
}

#[test]
fn a_like_tables_leaf_that_ends_at_the_key_of_a_lost_subtree_is_only_a_guess() {
    let fill = |name: &str| {
        format!("{SERIES} INSERT INTO {name} SELECT printf('{name}%.*c', 280 + i % 7 * 5, '.') FROM n;").repeat(2)
    };
    let truth = build(&format!("CREATE TABLE t(name TEXT); CREATE TABLE u(name TEXT); {} {}", fill("t"), fill("u")));
    let (layout, root) = (&truth.layout, truth.layout.roots["t"]);
    let parent = layout.page(layout.rows["t"][0].page).parent.filter(|&parent| parent != root).unwrap();
    let subtree = layout.pages.iter().filter(|page| page.parent == Some(parent)).map(|page| page.number);
    let lost: Vec<_> = subtree.chain([parent]).chain(layout.pages_of("u", PageKind::TableInterior)).collect();
    let (report, output) = salvage(&zeroed(&truth, &lost), |_, _| {});
    assert!(assert_loss_is_named(&truth, &report, &output) > 0);
}

#[test]
fn a_garbled_pointer_that_fits_another_tables_leaf_is_no_sign_of_two_moments() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT, more TEXT); CREATE TABLE u(name TEXT);
         {SERIES} INSERT INTO t SELECT printf('%0200dt', i), NULL FROM n WHERE i <= 60;
         {SERIES} INSERT INTO u SELECT printf('%0200du', i) FROM n WHERE i <= 60"
    ));
    let (layout, mut image) = (&truth.layout, truth.image.clone());
    let [of_t, of_u] = ["t", "u"].map(|table| &layout.page(layout.roots[table]).child_pointers);
    image.copy_within(of_u[3]..of_u[3] + 4, of_t[3]);
    [of_t[7], of_u[3]].into_iter().for_each(|pointer| image[pointer..][..4].fill(0));
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    assert!(!has(&report, Code::MixedAges));
    for all in ["SELECT rowid || name FROM t", "SELECT rowid || name FROM u"] {
        assert_eq!(ask(&output, all), ask(&truth.image, all));
    }
}

#[test]
fn a_pointer_to_a_root_is_at_fault_and_not_the_root() {
    let truth = twins(60, "");
    let (mut image, [own, other]) = (truth.image.clone(), ["t", "u"].map(|table| truth.layout.roots[table]));
    image[truth.layout.page(own).child_pointers[3]..][..4].copy_from_slice(&other.to_be_bytes());
    let (report, _) = salvage(&Files::single(&image), |_, _| {});
    assert!(has(&report, Code::PointerInvalid) && !has(&report, Code::PageMisplaced));
}

#[test]
fn old_rows_in_a_damaged_root_do_not_send_its_leaf_to_a_wider_table() {
    let truth = build(&format!(
        "PRAGMA secure_delete = OFF; CREATE TABLE t(name TEXT); CREATE TABLE u(name TEXT, more INT);
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n WHERE i <= 90;
         {SERIES} INSERT INTO u SELECT 'another name of ' || i, i FROM n WHERE i <= 90"
    ));
    let (layout, root) = (&truth.layout, truth.layout.span(truth.layout.roots["t"]));
    let leaf = layout.span(layout.pages_of("t", PageKind::TableLeaf)[0]);
    let mut image = truth.image.clone();
    image[root.end - 20..root.end].fill(0xff);
    let (_, output) = salvage(&Files::single(&image[..leaf.end - 300]), |_, _| {});
    assert_eq!(ask(&output, "SELECT name FROM u"), [""; 0]);
}

#[test]
fn a_damaged_root_that_ends_with_a_like_roots_cells_has_no_claim_on_their_leaves() {
    let truth = build(&format!(
        "CREATE TABLE a(id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE b(id INTEGER PRIMARY KEY, name TEXT);
         CREATE TABLE c(x); INSERT INTO c VALUES (1);
         {SERIES} INSERT INTO b SELECT i, printf('%030db', i) FROM n LIMIT 100;
         {SERIES} INSERT INTO a SELECT i, printf('%020da', i) FROM n LIMIT 120"
    ));
    let (mut image, root) = (truth.image.clone(), truth.layout.span(truth.layout.roots["a"]));
    image.drain(root.start + 300..root.end + 300);
    image[root.end - 5..root.end].fill(0xff);
    assert_eq!(swapped_rows(&Files::single(&image)), [""; 0]);
}

#[test]
fn rowids_that_continue_a_table_do_not_vouch_for_rows_that_lack_its_primary_key() {
    let truth = build(&format!(
        "CREATE TABLE chats(id TEXT PRIMARY KEY, name TEXT, title TEXT);
         CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, more TEXT);
         {SERIES} INSERT INTO chats SELECT 'chat ' || i, 'cli', printf('%.*c', i % 37, 'x') FROM n;
         {SERIES} INSERT INTO t SELECT 300 + i, 'the name of number ' || i, printf('%.*c', i % 29, 'y') FROM n"
    ));
    let index =
        [PageKind::IndexInterior, PageKind::IndexLeaf].map(|it| truth.layout.pages_of("sqlite_autoindex_chats_1", it));
    let lost = [&index.concat()[..], &[truth.layout.roots["t"], truth.layout.roots["chats"]]].concat();
    let (_, output) = salvage(&zeroed(&truth, &lost), |_, _| {});
    let unnoted = "SELECT rowid || ifnull(id, '') || title FROM chats
                   WHERE rowid NOT IN (SELECT row_id FROM salvage_notes WHERE table_name = 'chats')";
    assert_eq!(ask(&output, unnoted), ask(&truth.image, "SELECT rowid || id || title FROM chats"));
}

#[test]
fn a_cut_gives_a_table_with_an_index_of_nulls_no_freed_leaf_of_a_like_table_without_a_note() {
    let fill = |table, rows, width| {
        format!("{SERIES} INSERT INTO {table}(name) SELECT printf('{table} %.{width}c', '.') FROM n WHERE i <= {rows};")
    };
    let tables = ["users", "logs", "other"]
        .map(|it| format!("CREATE TABLE {it}(id INTEGER PRIMARY KEY, name TEXT, parent INT);"));
    // Its leaves end at the keys of the lost ones, or between them.
    for width in [80, 120] {
        let first = "PRAGMA secure_delete = 0;".to_owned() + &tables.concat() + "CREATE INDEX i ON users(parent);";
        let first = first + &fill("logs", 24, width);
        let later = fill("other", 24, 80) + &fill("users", 45, 80) + "DELETE FROM other; DELETE FROM logs";
        let image = build(&format!("{first} {later}")).image;
        let (_, output) = salvage(&Files::single(&image[..build(&first).image.len()]), |_, _| {});
        let noted = "SELECT row_id FROM salvage_notes WHERE table_name = 'users'";
        assert_eq!(ask(&output, &format!("SELECT name FROM users WHERE id NOT IN ({noted})")), [""; 0]);
    }
}

#[test]
fn an_index_on_a_flag_takes_no_leaf_from_a_like_table_that_has_lost_its_root() {
    let table = |name, step| {
        format!(
            "CREATE TABLE {name}(done INT, name TEXT); CREATE INDEX {name}_done ON {name}(done);
             {SERIES} INSERT INTO {name} SELECT i * i * {step} % 101 % 2, printf('{name} %.*c', 40 + i * {step} % 50, '.') FROM n;"
        )
    };
    let truth = build(&(table("t", 7) + &table("u", 13)));
    let mut dead = truth.layout.pages_of("u_done", PageKind::IndexLeaf);
    dead.extend(truth.layout.pages_of("t", PageKind::TableLeaf).into_iter().skip(8).chain([truth.layout.roots["u"]]));
    let (_, output) = salvage(&zeroed(&truth, &dead), |_, _| {});
    let rows = "SELECT rowid || name FROM u ORDER BY rowid";
    assert_eq!(ask(&output, rows), ask(&truth.image, rows));
}

#[test]
fn an_index_does_not_take_the_leaves_of_a_copy_of_its_table_for_destroyed_ones() {
    let truth = build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, body TEXT); CREATE INDEX i ON t(name);
         CREATE TABLE u(id INTEGER PRIMARY KEY, name TEXT, body TEXT);
         {SERIES} INSERT INTO t SELECT i, 'name ' || i, printf('old %.*c', 30 + i % 9, '.') FROM n;
         INSERT INTO u SELECT id, name, 'new and longer ' || body FROM t"
    ));
    let mut dead = truth.layout.pages_of("t", PageKind::TableLeaf).split_off(5);
    dead.push(truth.layout.roots["u"]);
    let (_, output) = salvage(&zeroed(&truth, &dead), |_, _| {});
    assert_eq!(ask(&output, "SELECT name FROM t WHERE body LIKE 'new%'"), [""; 0]);
    let rows = "SELECT id || name || body FROM u";
    assert_eq!(ask(&output, rows), ask(&truth.image, rows));
}

/// Like tables of which only `t` has an index, on a column whose values come in long runs.
fn with_runs_in_an_index() -> Truth {
    build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, kind INT, name TEXT); CREATE INDEX i ON t(kind);
         CREATE TABLE u(id INTEGER PRIMARY KEY, kind INT, name TEXT);
         {SERIES} INSERT INTO t SELECT i, i / 151, printf('t %.*c', 30 + i % 9, '.') FROM n;
         {SERIES} INSERT INTO u SELECT 300 + i, 7, printf('u %.*c', 30 + i % 7, '.') FROM n"
    ))
}

fn assert_both_are_complete(truth: &Truth, files: &Files) {
    let (report, output) = salvage(files, |_, _| {});
    for rows in ["SELECT id || name FROM t", "SELECT id || name FROM u"] {
        assert_eq!(ask(&output, rows), ask(&truth.image, rows));
    }
    assert!(report.complete, "{:?}", report.assessment.findings);
}

#[test]
fn an_index_with_few_values_still_tells_like_tables_apart() {
    let truth = with_runs_in_an_index();
    assert_both_are_complete(&truth, &zeroed(&truth, &[truth.layout.roots["t"], truth.layout.roots["u"]]));
}

#[test]
fn a_pointer_to_a_like_tables_lost_root_does_not_give_that_table_its_leaf() {
    let truth = with_runs_in_an_index();
    let mut files = zeroed(&truth, &[truth.layout.roots["u"]]);
    let right_child = truth.layout.span(truth.layout.roots["t"]).start + 8;
    files.main.as_mut().unwrap()[right_child..][..4].copy_from_slice(&truth.layout.roots["u"].to_be_bytes());
    assert_both_are_complete(&truth, &files);
}

#[test]
fn text_in_a_blob_column_makes_a_like_tables_claim_a_guess() {
    let truth = build(&format!(
        "CREATE TABLE meta(k TEXT, v TEXT); CREATE TABLE items(k TEXT, v BLOB); INSERT INTO meta VALUES ('version', '1');
         {SERIES} INSERT INTO items SELECT 'key ' || i, json_object('size', i) FROM n"
    ));
    let meta = &salvage(&zeroed(&truth, &[2, 3]), |_, _| {}).0.assessment.tables["meta"];
    assert_eq!((meta.rows, meta.noted_rows), (300, 300));
}

#[test]
fn blobs_in_a_blob_column_still_tell_its_table_from_one_with_text() {
    let truth = build(&format!(
        "CREATE TABLE a(v TEXT); CREATE TABLE b(v BLOB); {SERIES} INSERT INTO a SELECT 'the text number ' || i FROM n;
         INSERT INTO b SELECT CAST(v AS BLOB) FROM a"
    ));
    assert!(salvage(&zeroed(&truth, &[2, 3]), |_, _| {}).0.complete);
}

#[test]
fn of_two_rows_with_one_key_on_disordered_pages_one_is_set_aside() {
    let truth = build(&format!(
        "CREATE TABLE words(word TEXT PRIMARY KEY, n INT) WITHOUT ROWID;
         {SERIES} INSERT INTO words SELECT printf('word %03d of many', i), i FROM n"
    ));
    let leaves = truth.layout.pages_of("words", PageKind::IndexLeaf);
    let mut files = zeroed(&truth, &[truth.layout.roots["words"]]);
    for (leaf, word) in [(leaves[1], 70), (leaves[4], 160)] {
        let page = &mut files.main.as_mut().unwrap()[truth.layout.span(leaf)];
        let at = memchr::memmem::find(page, format!("word {word:03}").as_bytes()).unwrap();
        page[at..at + 8].copy_from_slice(b"word 999");
    }
    let (report, output) = salvage(&files, |_, _| {});
    assert_eq!(ask(&output, "SELECT count(*) || '' FROM words WHERE word LIKE 'word 999%'"), ["1"]);
    assert_eq!(report.assessment.tables["words"].rejected_rows, 1);
}

#[test]
fn a_leaf_of_one_row_does_not_go_against_the_types_because_its_rowid_is_the_next() {
    let rows = |table: &str, value: &str, ids: &str| {
        format!("{SERIES} INSERT INTO {table} SELECT i, {value} FROM n WHERE i IN ({ids});")
    };
    let truth = build(&format!(
        "CREATE TABLE chat(id INTEGER PRIMARY KEY, body TEXT); CREATE TABLE image(id INTEGER PRIMARY KEY, data BLOB);
         {} {}",
        rows("chat", "printf('%.*c', 700, 'a')", "1, 2, 5, 7, 10"),
        rows("image", "zeroblob(700)", "3, 4, 6, 8")
    ));
    let (_, output) = salvage(&zeroed(&truth, &[truth.layout.roots["chat"], truth.layout.roots["image"]]), |_, _| {});
    assert_eq!(ask(&output, "SELECT group_concat(id) FROM chat"), ["1,2,5,7,10"]);
    assert_eq!(ask(&output, "SELECT group_concat(id) FROM image"), ["3,4,6,8"]);
}

#[test]
fn like_tables_that_tie_cost_an_unlike_one_nothing() {
    let like = |name: &str| {
        format!("CREATE TABLE {name}(x INT, y INT); {SERIES} INSERT INTO {name} SELECT i, i * 1001 FROM n;")
    };
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n; {} {}",
        like("a"),
        like("b").replace("1001", "1002")
    ));
    let (report, _) = salvage(&zeroed(&truth, &["t", "a", "b"].map(|name| truth.layout.roots[name])), |_, _| {});
    let is_complete = |name: &str| report.assessment.tables[name].status == TableStatus::Complete;
    assert_eq!(["t", "a", "b"].map(is_complete), [true, false, false]);
}
