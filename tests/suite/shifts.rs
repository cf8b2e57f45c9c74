//! Bytes removed from a file cost the rows that lay in them, and no others.

use std::collections::BTreeSet;

use rusqlite::Connection;
use sqlite_rescue::Code;
use sqlite_rescue_testkit::Files;

use crate::redundancy::{SERIES, ask, build, salvage};
use crate::verdict::has;
use crate::workdir::Workdir;

const PAGE: usize = 1024;
/// The bytes before a body: its record's size, its rowid, and a header of two.
const CELL_HEADER: usize = 4;
const TABLES: [&str; 3] = ["inbox", "sent", "trash"];

fn mailboxes(dir: &Workdir) -> Vec<u8> {
    let create = TABLES.map(|name| format!("CREATE TABLE {name}(body TEXT);")).concat();
    let fill = TABLES.iter().zip([90, 60, 75]).map(|(name, rows)| {
        format!(
            "WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
             INSERT INTO {name} SELECT printf('<{name} %d %.*c>', i, 20 + i * 7 % 30, '.') FROM n;"
        )
    });
    dir.sql(
        "good.db",
        &format!("PRAGMA page_size = {PAGE}; PRAGMA secure_delete = ON; {create} {}", fill.collect::<String>()),
    );
    dir.read("good.db")
}

fn rows(connection: &Connection, query: &str) -> BTreeSet<(i64, String)> {
    let Ok(mut statement) = connection.prepare(query) else { return BTreeSet::new() };
    let text = |row: &rusqlite::Row| {
        String::from_utf8_lossy(row.get_ref_unwrap(1).as_bytes().unwrap_or_default()).into_owned()
    };
    statement.query_map([], |row| Ok((row.get(0)?, text(row)))).unwrap().flatten().collect()
}

#[test]
fn removed_bytes_cost_only_their_own_rows() {
    let dir = Workdir::new();
    let good = mailboxes(&dir);
    let truth = Connection::open(dir.path("good.db")).unwrap();
    let last = good.len() / PAGE;
    // Among the roots, in a page's last cell, across two leaves, and with too few pages behind for their keys to vote.
    for (page, within, len) in
        [(3, 500, PAGE), (6, 1000, 512), (6, 1010, PAGE), (8, 500, PAGE), (8, 700, 2 * PAGE), (last - 2, 400, PAGE)]
    {
        let removed = (page - 1) * PAGE + within..(page - 1) * PAGE + within + len;
        dir.write("a.db", [&good[..removed.start], &good[removed.end..]].concat());
        dir.run("salvage a.db -o out.db --allow-partial --overwrite");
        let output = Connection::open(dir.path("out.db")).unwrap();
        let notes = rows(&output, "SELECT row_id, table_name FROM salvage_notes");
        for table in TABLES {
            let [wanted, found] = [&truth, &output].map(|db| rows(db, &format!("SELECT rowid, body FROM {table}")));
            let unnoted = found.difference(&wanted).find(|(rowid, _)| !notes.contains(&(*rowid, table.to_owned())));
            assert_eq!(unnoted, None, "{table}, without {removed:?}");
            let survives = |(_, body): &&(i64, String)| {
                let at = good.windows(body.len()).position(|bytes| bytes == body.as_bytes()).unwrap();
                at + body.len() <= removed.start || at >= removed.end + CELL_HEADER
            };
            // Without two of the roots, nothing says which of the like tables a leaf belongs to.
            let lost = wanted.difference(&found).find(survives).filter(|_| page > TABLES.len() + 1);
            assert_eq!(lost, None, "{table}, without {removed:?}");
        }
    }
}

#[test]
fn a_byte_lost_behind_an_interior_page_is_not_taken_for_one_of_its_line_ends() {
    let dir = Workdir::new();
    // The root keeps the lines of its time as a leaf in its unused space.
    dir.sql(
        "good.db",
        "PRAGMA page_size = 1024; PRAGMA secure_delete = OFF; CREATE TABLE t(body TEXT);
         WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 60)
         INSERT INTO t SELECT printf('line %d%.*c', i, 20 + i * 7 % 30, '.') || char(10) FROM n",
    );
    let (good, all) = (dir.read("good.db"), "SELECT rowid, body FROM t");
    for removed in [0, 3, 8, 13].map(|within| 2 * PAGE + within) {
        dir.write("a.db", [&good[..removed], &good[removed + 1..]].concat());
        let run = dir.run("salvage a.db -o out.db --allow-partial --overwrite");
        assert!(!run.out.contains("text-mode"), "{}", run.out);
        assert_eq!(dir.ask("out.db", all), dir.ask("good.db", all), "without byte {removed}");
    }
}

#[test]
fn deleted_rows_that_slid_under_a_live_header_are_noted() {
    let dir = Workdir::new();
    let fill = |table: &str, length: usize| {
        format!(
            "CREATE TABLE {table}(body TEXT); WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 20)
             INSERT INTO {table} SELECT printf('{table} %02d%.{length}c', i, '.') FROM n;"
        )
    };
    let (live, gone) = (fill("live", 36), fill("gone", 33));
    dir.sql(
        "good.db",
        &format!("PRAGMA page_size = {PAGE}; PRAGMA secure_delete = OFF; {live} {gone} DROP TABLE gone"),
    );
    // Page 2 keeps its header and its first ten pointers, and goes on as the free page 3 did, up to a cut.
    let (good, kept) = (dir.read("good.db"), 8 + 2 * 10);
    dir.write("a.db", [&good[..PAGE + kept], &good[2 * PAGE + kept..3 * PAGE - 100]].concat());
    dir.run("salvage a.db -o out.db --allow-partial").exits(3);
    let noted = "SELECT row_id FROM salvage_notes WHERE table_name = 'live'";
    assert_eq!(dir.ask("out.db", &format!("SELECT count(*) FROM live WHERE rowid NOT IN ({noted})")), "0");
}

#[test]
fn free_copies_of_leaves_are_no_sign_of_a_second_shift() {
    let series = SERIES.replace("300", "900");
    let truth = build(&format!(
        "CREATE TABLE old(name TEXT); CREATE TABLE t(name TEXT); CREATE TABLE pad(a, b);
         {SERIES} INSERT INTO old SELECT printf('%0100d', i) FROM n;
         {series} INSERT INTO pad SELECT i, printf('%0150d', i) FROM n;
         {series} INSERT INTO t SELECT printf('%0100d', i) FROM n;"
    ));
    // With its root emptied, nothing names the leaves of `old`, and they end with the keys of those of `t`.
    let mut image = truth.image.clone();
    let root = truth.layout.span(truth.layout.roots["old"]);
    image[root.clone()].fill(0);
    image[root][..8].copy_from_slice(&[13, 0, 0, 0, 0, 4, 0, 0]);
    image.splice(0..0, [b'x'; 700]);
    let (report, output) = salvage(&Files::single(&image), |_, _| {});
    let shifts = report.assessment.findings.iter().filter(|it| it.code == Code::BytesShifted);
    assert_eq!(shifts.count(), 1);
    let counts = "SELECT count(*) || ' ' || (SELECT count(*) FROM pad) FROM t";
    assert_eq!(ask(&output, counts), ["900 900"]);
}

#[test]
fn a_file_without_its_start_gives_no_row_to_a_like_table_without_a_note() {
    let schema =
        "CREATE TABLE a(id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE b(id INTEGER PRIMARY KEY, name TEXT);";
    let insert = |row: usize| {
        let name = |mark: &str, step| mark.repeat(5 + row * step % 60);
        format!("INSERT INTO a VALUES ({row}, '{}'); INSERT INTO b VALUES ({row}, '{}');", name("a", 7), name("b", 23))
    };
    let truth = build(&format!("{schema} {}", (1..400).map(insert).collect::<String>()));
    for cut in [750, 1300, 3300, 4300, 5400] {
        let (report, output) = salvage(&Files::single(&truth.image[cut..]), |scene, options| {
            options.recovery.read.schema = Some(scene.add("schema.sql", schema));
        });
        let noted = if report.notes_table.is_some() {
            "SELECT table_name, row_id FROM salvage_notes WHERE row_id NOT NULL"
        } else {
            "SELECT 0, 0"
        };
        let swapped =
            |it| format!("SELECT name FROM {it} WHERE name NOT LIKE '{it}%' AND ('{it}', id) NOT IN ({noted})");
        assert_eq!(ask(&output, &format!("{} UNION ALL {}", swapped("a"), swapped("b"))), [""; 0], "{cut} bytes");
        assert!(cut > PAGE || ask(&output, "SELECT count(*) || '' FROM a WHERE name LIKE 'a%'") == ["399"]);
    }
}

#[test]
fn bytes_missing_from_the_start_of_page_1_cost_no_definition() {
    let truth = build(&format!(
        "PRAGMA user_version = 77; CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT);
         {SERIES} INSERT INTO t SELECT i, 'name ' || i FROM n"
    ));
    // Before the header's fields, among them, in the page's own header, and with all of both.
    for (at, len, version) in [(0, 1, "77"), (0, 16, "77"), (61, 1, "0"), (100, 1, "77"), (104, 9, "77"), (0, 700, "0")]
    {
        let files = Files::single(&[&truth.image[..at], &truth.image[at + len..]].concat());
        let (_, output) = salvage(&files, |_, _| {});
        let rows = "SELECT id || name FROM t";
        assert_eq!(ask(&output, rows), ask(&truth.image, rows), "{len} bytes at {at}");
        assert_eq!(ask(&output, "SELECT user_version || '' FROM pragma_user_version"), [version], "{len} at {at}");
    }
}

#[test]
fn a_leaf_that_a_file_starts_inside_gives_its_last_rows() {
    let schema = "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT);";
    let truth = build(&format!("{schema} {SERIES} INSERT INTO t SELECT i, 'name ' || i FROM n"));
    let first_leaf = truth.layout.span(truth.layout.rows["t"][0].page);
    let (_, output) = salvage(&Files::single(&truth.image[first_leaf.start + PAGE / 2..]), |scene, options| {
        options.recovery.read.schema = Some(scene.add("schema.sql", schema));
    });
    let first_rows = "SELECT id || name FROM t WHERE id <= 30";
    assert_eq!(ask(&output, first_rows), ask(&truth.image, first_rows));
}

#[test]
fn a_page_inserted_before_the_last_few_gives_no_table_a_like_tables_leaf() {
    let truth = build(&format!(
        "CREATE TABLE a(name TEXT); CREATE TABLE u(name TEXT);
         {SERIES} INSERT INTO a SELECT printf('%0200d', i) FROM n;
         {SERIES} INSERT INTO u SELECT 'another name ' || i FROM n WHERE i <= 60;
         CREATE TABLE t(name TEXT); INSERT INTO t VALUES ('its only row')"
    ));
    let (before, behind) = truth.image.split_at(truth.image.len() - 2 * PAGE);
    let (_, output) = salvage(&Files::single(&[before, &[0xee; PAGE], behind].concat()), |_, _| {});
    for query in ["SELECT name FROM t", "SELECT name FROM u"] {
        assert_eq!(ask(&output, query), ask(&truth.image, query));
    }
}

#[test]
fn bytes_inserted_into_the_last_pages_cost_only_their_own_row() {
    let rows = "SELECT rowid || hex(body) FROM t";
    let of_size = |size: usize, count: usize| {
        build(&format!(
            "CREATE TABLE t(body TEXT);
             {SERIES} INSERT INTO t SELECT printf('%d %.*c', i, {size}, char(65 + i % 26)) FROM n WHERE i <= {count}"
        ))
    };
    // Behind the insertion lie only the cells of one leaf, or only overflow pages.
    for (truth, behind) in [(of_size(40, 60), 300), (of_size(2_900, 2), 2 * PAGE + 300)] {
        for inserted in [64, 777] {
            let (before, after) = truth.image.split_at(truth.image.len() - behind);
            let (report, output) = salvage(&Files::single(&[before, &vec![0xee; inserted], after].concat()), |_, _| {});
            let found = ask(&output, rows);
            let lost = ask(&truth.image, rows).into_iter().filter(|row| !found.contains(row)).count();
            assert_eq!(lost, 1, "{inserted} bytes before the last {behind}");
            assert!(!report.complete && has(&report, Code::BytesShifted));
        }
    }
}

#[test]
fn bytes_behind_a_sound_file_are_no_insertion() {
    // One byte further on, the start of the last overflow page reads as a link to the page after it.
    let truth = build(&format!(
        "CREATE TABLE t(body BLOB); INSERT INTO t VALUES (CAST(printf('%.*c', {}, char(5)) AS BLOB))",
        2 * PAGE + 500
    ));
    assert_eq!(truth.image.len(), 4 * PAGE);
    for appended in [1, 100, 777] {
        let (report, _) = salvage(&Files::single(&[truth.image.clone(), vec![b'\n'; appended]].concat()), |_, _| {});
        assert!(report.complete && !has(&report, Code::BytesShifted), "{appended} bytes");
    }
}
