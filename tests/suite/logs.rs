//! Logs that look damaged and are not, or that come in two files.

use rusqlite::Connection;
use sqlite_rescue::Code;
use sqlite_rescue_testkit::{Ending, Script, Settings, Truth};

use crate::redundancy::{SERIES, ask, salvage};
use crate::verdict::{ROWS, has, names, with_history};
use crate::workdir::Workdir;

pub const PAGE: usize = 1024;
const FRAME: usize = 24 + PAGE;

pub fn frame_at(index: usize) -> usize {
    32 + index * FRAME
}

/// An open database in WAL mode whose log starts after `schema`.
pub fn open(dir: &Workdir, name: &str, schema: &str) -> Connection {
    let connection = Connection::open(dir.path(name)).unwrap();
    let start = format!("PRAGMA page_size = {PAGE}; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0");
    connection.execute_batch(&format!("{start}; {schema}; PRAGMA wal_checkpoint(TRUNCATE)")).unwrap();
    connection
}

pub fn copy_with_wal(dir: &Workdir, from: &str, to: &str) {
    for suffix in ["", "-wal"] {
        dir.write(format!("{to}{suffix}"), dir.read(format!("{from}{suffix}")));
    }
}

pub fn edit(dir: &Workdir, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = dir.read(name);
    change(&mut bytes);
    dir.write(name, bytes);
}

/// Salvages `a.db`, and asks the output.
#[track_caller]
pub fn salvaged(dir: &Workdir, status: i32, query: &str) -> String {
    dir.run("salvage a.db -o out.db --allow-partial --overwrite").exits(status);
    let output = Connection::open(dir.path("out.db")).unwrap();
    output.query_row(&format!("SELECT CAST(({query}) AS TEXT)"), [], |row| row.get(0)).unwrap()
}

/// Commits `old` one by one, tears the fourth frame, and lets SQLite recover and commit `new`.
fn torn_and_continued(schema: &str, old: impl Iterator<Item = String>, new: &str) -> Workdir {
    let dir = Workdir::new();
    let first = open(&dir, "first.db", schema);
    old.for_each(|sql| first.execute_batch(&sql).unwrap());
    copy_with_wal(&dir, "first.db", "second.db");
    edit(&dir, "second.db-wal", |log| log[frame_at(4) - 512..frame_at(4)].fill(0));
    let second = Connection::open(dir.path("second.db")).unwrap();
    second.execute_batch(new).unwrap();
    copy_with_wal(&dir, "second.db", "a.db");
    dir
}

#[test]
fn commits_that_sqlite_abandoned_stay_abandoned() {
    let schema = "CREATE TABLE t(x); INSERT INTO t VALUES (0)";
    let counts = (1..=10).map(|n| format!("UPDATE t SET x = {n}"));
    let dir = torn_and_continued(schema, counts, "UPDATE t SET x = 1000; UPDATE t SET x = 2000");
    assert_eq!(salvaged(&dir, 0, "SELECT x FROM t"), "2000");

    let rows = || (1..=12).map(|n| format!("INSERT INTO t VALUES ('old row {n}')"));
    let dir = torn_and_continued(schema, rows(), "INSERT INTO t VALUES ('new')");
    assert_eq!(salvaged(&dir, 0, "SELECT group_concat(x) FROM t"), "0,old row 1,old row 2,old row 3,new");

    let dir = torn_and_continued(schema, rows(), "INSERT INTO t VALUES (printf('%.3000c', 'x'))");
    assert_eq!(salvaged(&dir, 0, "SELECT sum(length(x)) FROM t"), "3028");
}

#[test]
fn a_break_that_has_two_explanations_is_not_complete() {
    let texts = (b'a'..=b'k').map(|letter| format!("UPDATE t SET x = printf('%.30c', '{}')", letter as char));
    let dir = torn_and_continued("CREATE TABLE t(x); INSERT INTO t VALUES (0)", texts, "UPDATE t SET x = 'new'");
    assert_eq!(salvaged(&dir, 3, "SELECT x FROM t"), "new");
}

#[test]
fn no_flipped_bit_passes_for_the_start_of_abandoned_frames() {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", "CREATE TABLE t(x, y); INSERT INTO t VALUES (2, 'some text')");
    (3..=10).for_each(|n| live.execute_batch(&format!("UPDATE t SET x = {n}")).unwrap());
    // The commit size, unused space, the text, and the one byte that every commit changes.
    for (at, bit, status) in [(6, 0, 3), (500, 3, 0), (FRAME - 1, 0, 0), (FRAME - 10, 0, 3), (FRAME - 10, 6, 3)] {
        copy_with_wal(&dir, "live.db", "a.db");
        edit(&dir, "a.db-wal", |log| log[frame_at(3) + at] ^= 1 << bit);
        assert_eq!(salvaged(&dir, status, "SELECT x || y FROM t"), "10some text", "byte {at}, bit {bit}");
    }
}

fn checksum(seed: [u32; 2], bytes: &[u8]) -> [u32; 2] {
    bytes.chunks(8).fold(seed, |[a, b], pair| {
        let [x, y] = [0, 4].map(|at| u32::from_ne_bytes(pair[at..at + 4].try_into().unwrap()));
        let a = a.wrapping_add(x).wrapping_add(b);
        [a, b.wrapping_add(y).wrapping_add(a)]
    })
}

fn put(bytes: &mut [u8], at: usize, words: [u32; 2]) {
    bytes[at..at + 8].copy_from_slice(words.map(u32::to_be_bytes).as_flattened());
}

/// Sums the frames again from `seed` on, and returns the last sum.
fn sum_frames(frames: &mut [u8], seed: [u32; 2]) -> [u32; 2] {
    frames.chunks_mut(FRAME).fold(seed, |seed, frame| {
        let sum = checksum(checksum(seed, &frame[..8]), &frame[24..]);
        put(frame, 16, sum);
        sum
    })
}

#[test]
fn committed_frames_that_sqlite_never_summed_are_sound() {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", "CREATE TABLE t(x); CREATE TABLE u(x); CREATE TABLE v(x)");
    live.execute_batch("BEGIN; INSERT INTO t VALUES (1); INSERT INTO u VALUES (2); COMMIT; INSERT INTO v VALUES (3)")
        .unwrap();
    // What SQLite before 3.50.2 leaves: the next frame is summed from a blank sum, or from one that is gone.
    for (blank, seed) in [(1, [0, 0]), (2, [7, 9])] {
        copy_with_wal(&dir, "live.db", "a.db");
        edit(&dir, "a.db-wal", |log| {
            (0..blank).for_each(|index| log[frame_at(index) + 8..][..16].fill(0));
            sum_frames(&mut log[frame_at(blank)..], seed);
        });
        assert_eq!(salvaged(&dir, 0, "SELECT t.x || u.x || v.x FROM t, u, v"), "123");
        let findings = sqlite_rescue::inspect(&dir.path("a.db"), &Default::default(), &()).unwrap().assessment.findings;
        assert!(findings.iter().any(|it| it.message.contains("SQLite would stop at frame 1,")), "{findings:?}");
    }
}

#[test]
fn frames_that_a_killed_writer_spilled_over_abandoned_commits_are_not_committed() {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", "CREATE TABLE t(x); CREATE TABLE u(x); CREATE TABLE v(x)");
    live.execute_batch("INSERT INTO t VALUES ('committed')").unwrap();
    (0..5).for_each(|n| live.execute_batch(&format!("INSERT INTO v VALUES ({n})")).unwrap());
    copy_with_wal(&dir, "live.db", "a.db");
    live.execute_batch("BEGIN; UPDATE t SET x = 'unfinished'; INSERT INTO u VALUES (1); COMMIT").unwrap();
    edit(&dir, "a.db-wal", |log| {
        log[frame_at(1)..frame_at(3)].copy_from_slice(&dir.read("live.db-wal")[frame_at(6)..]);
        (1..3).for_each(|index| log[frame_at(index) + 4..][..20].fill(0));
    });
    assert_eq!(salvaged(&dir, 3, "SELECT x || (SELECT count(*) FROM u) FROM t"), "committed0");
}

#[test]
fn a_wal_that_ends_inside_a_frame_says_so() {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", "CREATE TABLE t(x); CREATE TABLE u(x)");
    live.execute_batch("INSERT INTO t VALUES (1); BEGIN; UPDATE t SET x = 2; INSERT INTO u VALUES (3); COMMIT")
        .unwrap();
    for (len, is_said) in [(frame_at(1), false), (frame_at(1) + 500, true)] {
        copy_with_wal(&dir, "live.db", "a.db");
        dir.write("a.db-wal", &dir.read("a.db-wal")[..len]);
        let findings = sqlite_rescue::inspect(&dir.path("a.db"), &Default::default(), &()).unwrap().assessment.findings;
        assert_eq!(findings.iter().any(|it| it.message.contains("ends inside a frame")), is_said);
    }
}

/// Makes `a.db` a wal2 database with row 1 in itself, 2 in the log named `older` and 3 in the other.
/// The bundled SQLite has no wal2 mode, so its logs are given that mode's version, sequence and salts.
fn wal2_database(older: &str, newer: &str, sequence: u32) -> Workdir {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", "CREATE TABLE t(x); CREATE TABLE u(x); INSERT INTO t VALUES (1)");
    dir.write("a.db", dir.read("live.db"));
    edit(&dir, "a.db", |main| main[18..20].fill(3));
    let mut salts = [11, 22];
    for (name, sequence, insert) in [(older, sequence, "u VALUES (2)"), (newer, (sequence + 1) % 16, "t VALUES (3)")] {
        live.execute_batch(&format!(
            "PRAGMA wal_checkpoint(TRUNCATE); INSERT INTO {insert}; UPDATE t SET x = x || '.'"
        ))
        .unwrap();
        let mut log = dir.read("live.db-wal");
        put(&mut log, 4, [3_021_000, PAGE as u32]);
        log[12..16].copy_from_slice(&sequence.to_be_bytes());
        put(&mut log, 16, salts);
        let seed = checksum([0, 0], &log[..24]);
        put(&mut log, 24, seed);
        log[32..].chunks_mut(FRAME).for_each(|frame| put(frame, 8, salts));
        salts = sum_frames(&mut log[32..], seed);
        dir.write(name, log);
    }
    dir
}

const BOTH_TABLES: &str = "SELECT group_concat(x, ' ') FROM (SELECT x FROM t UNION ALL SELECT x FROM u)";

#[test]
fn both_logs_of_a_wal2_database_are_applied_in_order() {
    for (older, newer, sequence) in
        [("a.db-wal", "a.db-wal2", 0), ("a.db-wal2", "a.db-wal", 1), ("a.db-wal2", "a.db-wal", 15)]
    {
        let dir = wal2_database(older, newer, sequence);
        assert_eq!(salvaged(&dir, 0, BOTH_TABLES), "1.. 3. 2");
        assert_eq!(dir.read("out.db")[18..20], [2, 2]);
        dir.run("inspect a.db").exits(0);
        for log in [older, newer] {
            edit(&dir, log, |log| log[..32].fill(0xee));
            assert_eq!(salvaged(&dir, 0, BOTH_TABLES), "1.. 3. 2");
        }
    }
}

#[test]
fn a_gap_between_the_logs_of_a_wal2_database_is_not_complete() {
    let dir = wal2_database("a.db-wal", "a.db-wal2", 0);
    edit(&dir, "a.db-wal", |log| log.truncate(frame_at(1)));
    assert_eq!(salvaged(&dir, 3, BOTH_TABLES), "1 2");
    for (older, newer, sequence) in [("a.db-wal", "a.db-wal2", 0), ("a.db-wal2", "a.db-wal", 1)] {
        let dir = wal2_database(older, newer, sequence);
        dir.rename(older, "elsewhere");
        assert_eq!(salvaged(&dir, 3, BOTH_TABLES), "1.. 3.");
    }
}

#[test]
fn a_second_wal_is_a_sidecar_like_any_other() {
    let dir = wal2_database("a.db-wal", "a.db-wal2", 0);
    let second = dir.read("a.db-wal2");
    dir.run("salvage a.db -o a.db-wal2 --overwrite").exits(1).says("never written");
    let report = dir.run("salvage a.db-wal2 -o out.db --json").exits(0).says("ordinary WAL mode").json();
    let roles: Vec<_> = report["source"]["files"].as_array().unwrap().iter().map(|file| &file["role"]).collect();
    assert_eq!(roles, ["main", "wal", "wal2"]);

    dir.run("snapshot a.db --dest snapshots").exits(0);
    let folder = std::fs::read_dir(dir.path("snapshots")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(dir.read(folder.join("a.db-wal2")), second);

    dir.run("install out.db --over a.db").exits(0);
    let kept: Vec<_> = dir.names().into_iter().filter(|name| name.ends_with("-wal2")).collect();
    assert!(matches!(&kept[..], [name] if name.starts_with("a.db.corrupt-") && dir.read(name) == second), "{kept:?}");
}

#[test]
fn a_vacuum_that_was_changing_the_page_size_is_rolled_back() {
    for (old, new) in [(1024, 8192), (4096, 512)] {
        let dir = Workdir::new();
        let connection = Connection::open(dir.path("live.db")).unwrap();
        let rows = "WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
                    INSERT INTO t SELECT printf('%080d', i) FROM n";
        connection.execute_batch(&format!("PRAGMA page_size = {old}; CREATE TABLE t(x); {rows}")).unwrap();
        let before = dir.read("live.db");
        // A second name keeps the journal when SQLite deletes it, as a crash just before that would.
        dir.write("live.db-journal", "");
        std::fs::hard_link(dir.path("live.db-journal"), dir.path("a.db-journal")).unwrap();
        connection.execute_batch(&format!("PRAGMA page_size = {new}; VACUUM")).unwrap();
        let after = dir.read("live.db");
        // Page 1 is written last.
        for main in [[&before[..old], &after[old..]].concat(), after] {
            dir.write("a.db", main);
            assert_eq!(
                salvaged(&dir, 0, "SELECT sum(x) || ' ' || page_size FROM t, pragma_page_size"),
                format!("2001000 {old}")
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn a_commit_that_replaced_every_table_and_has_not_cut_the_file_yet_is_rolled_back() {
    let (dir, fill) =
        (Workdir::new(), "WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 500) INSERT INTO");
    let connection = Connection::open(dir.path("first.db")).unwrap();
    let script = format!(
        "PRAGMA page_size = {PAGE}; PRAGMA auto_vacuum = FULL; PRAGMA secure_delete = ON; PRAGMA cache_size = 10;
         CREATE TABLE old(id INTEGER PRIMARY KEY, name TEXT); {fill} old SELECT i, printf('%.50c', 'o') FROM n;
         BEGIN; CREATE TABLE new(size INT, name TEXT, more); {fill} new SELECT i, printf('%.200c', 'n'), 1 FROM n;
         DROP TABLE old"
    );
    connection.execute_batch(&script).unwrap();
    // The link keeps the journal as it was when the commit removed it.
    std::fs::hard_link(dir.path("first.db-journal"), dir.path("a.db-journal")).unwrap();
    let spilled = dir.read("first.db");
    connection.execute_batch("COMMIT").unwrap();
    dir.write("a.db", [&dir.read("first.db")[..3 * PAGE], &spilled[3 * PAGE..]].concat());
    assert_eq!(salvaged(&dir, 0, "SELECT count(*) FROM old"), "500");
}

#[test]
fn the_pointer_map_of_free_pages_is_no_index_page() {
    let dir = Workdir::new();
    let rows = "WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 600) INSERT INTO t SELECT zeroblob(400) FROM n";
    dir.sql(
        "a.db",
        &format!("PRAGMA page_size = 512; PRAGMA auto_vacuum = 2; CREATE TABLE t(x); {rows}; DELETE FROM t"),
    );
    dir.run("inspect a.db").exits(0);
    assert_eq!(salvaged(&dir, 0, "SELECT * FROM pragma_auto_vacuum"), "2");
}

#[test]
fn a_file_that_grows_in_chunks_is_healthy_under_its_wal() {
    let dir = Workdir::new();
    drop(open(&dir, "live.db", "CREATE TABLE t(a); INSERT INTO t VALUES (1)"));
    edit(&dir, "live.db", |bytes| bytes.resize(64 * bytes.len(), 0));
    let connection = Connection::open(dir.path("live.db")).unwrap();
    connection.execute_batch("INSERT INTO t VALUES (2)").unwrap();
    copy_with_wal(&dir, "live.db", "chunks.db");
    let inspection = sqlite_rescue::inspect(&dir.path("chunks.db"), &Default::default(), &()).unwrap();
    assert_eq!((inspection.assessment.damaged, inspection.assessment.tables["t"].rows), (false, 2));
}

#[test]
fn a_transaction_that_has_more_than_doubled_a_file_without_a_header_is_rolled_back() {
    let script = Script {
        settings: Settings::with_page_size(1024),
        past: vec![names("")],
        unfinished: format!("{SERIES} INSERT INTO t SELECT printf('%.200c', 'u') FROM n"),
        ..Script::default()
    };
    let truth = Truth::build(&script, Ending::HotJournal);
    let mut files = truth.files.clone();
    let (main, root) = (files.main.as_mut().unwrap(), truth.layout.span(truth.layout.roots["t"]));
    // The root was still in the cache.
    main[root.clone()].copy_from_slice(&truth.image[root]);
    main[..100].fill(0);
    let (report, output) = salvage(&files, |_, _| {});
    assert_eq!(ask(&output, ROWS), ask(&truth.image, ROWS));
    assert!(report.complete, "{:?}", report.assessment.findings);
}

#[test]
fn a_migration_is_not_undone_because_only_the_journal_has_a_schema() {
    let migration = "CREATE TABLE n(name TEXT); INSERT INTO n SELECT name FROM t WHERE rowid % 3 > 0; DROP TABLE t;
        ALTER TABLE n RENAME TO t; CREATE INDEX i ON t(name)";
    let mut files = with_history("CREATE INDEX i ON t(name)", migration, Ending::ColdJournal).files;
    files.main.as_mut().unwrap()[..1024].fill(0);
    let (report, _) = salvage(&files, |_, _| {});
    assert!(has(&report, Code::JournalCold));
    assert_eq!(report.assessment.tables.values().map(|it| it.rows).sum::<u64>(), 200);
}

#[test]
fn a_wal_that_shrinks_a_file_without_a_header_is_applied() {
    let rows = format!(
        "CREATE TABLE kept(a); INSERT INTO kept VALUES ('x'); CREATE TABLE t(a, b); {SERIES} INSERT INTO t SELECT i, printf('%.200c', 'b') FROM n"
    );
    for (mode, commits) in [("FULL", "DELETE FROM t WHERE a > 9"), ("NONE", "DELETE FROM t WHERE a > 9; VACUUM")] {
        let dir = Workdir::new();
        let live = open(&dir, "live.db", &format!("PRAGMA auto_vacuum = {mode}; VACUUM; {rows}"));
        live.execute_batch(commits).unwrap();
        copy_with_wal(&dir, "live.db", "a.db");
        edit(&dir, "a.db", |file| file[..PAGE].fill(0));
        assert_eq!(salvaged(&dir, 0, "SELECT count(*) FROM t"), "9");
    }
}

#[test]
fn a_record_that_is_lost_with_the_header_of_its_journal_is_missed() {
    let dir = Workdir::new();
    let live = Connection::open(dir.path("live.db")).unwrap();
    let rows = format!("CREATE TABLE t(a, b); {SERIES} INSERT INTO t SELECT i, printf('%.2000c', 'b') FROM n");
    live.execute_batch(&format!("{rows}; PRAGMA cache_size = 8; BEGIN; UPDATE t SET b = upper(b)")).unwrap();
    for (zeroed, status, uncommitted) in [(512, 0, "0"), (4096, 3, "2")] {
        for suffix in ["", "-journal"] {
            dir.write(format!("a.db{suffix}"), dir.read(format!("live.db{suffix}")));
        }
        edit(&dir, "a.db-journal", |log| log[..zeroed].fill(0));
        assert_eq!(salvaged(&dir, status, "SELECT count(*) FROM t WHERE b GLOB 'B*'"), uncommitted);
    }
}

#[test]
fn a_frame_with_a_changed_page_number_is_not_taken_for_one_that_was_replaced() {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", "CREATE TABLE a(x); CREATE TABLE b(x); INSERT INTO a VALUES (1)");
    live.execute_batch(
        "UPDATE a SET x = 2; INSERT INTO b VALUES (randomblob(500)); UPDATE a SET x = 3; UPDATE a SET x = 4",
    )
    .unwrap();
    copy_with_wal(&dir, "live.db", "a.db");
    edit(&dir, "a.db-wal", |log| log[frame_at(1) + 3] ^= 1);
    assert_eq!(salvaged(&dir, 3, "SELECT x FROM a"), "4");
    dir.run("inspect a.db").says("another page number");
}

#[test]
fn a_misplaced_page_of_the_main_file_does_not_cost_the_commits_in_the_wal() {
    let dir = Workdir::new();
    let schema = format!(
        "CREATE TABLE few(a, b, c); CREATE TABLE t(name TEXT); CREATE INDEX i ON t(name); INSERT INTO few VALUES (1, 2, 3);
         {SERIES} INSERT INTO t SELECT 'name ' || i FROM n"
    );
    let live = open(&dir, "live.db", &schema);
    live.execute_batch("UPDATE few SET a = 7; UPDATE t SET name = 'gone 5' WHERE rowid = 5").unwrap();
    copy_with_wal(&dir, "live.db", "a.db");
    edit(&dir, "a.db", |file| file.copy_within(PAGE..2 * PAGE, 2 * PAGE));
    assert_eq!(salvaged(&dir, 0, "SELECT a || (SELECT name FROM t WHERE rowid = 5) FROM few"), "7gone 5");
}
