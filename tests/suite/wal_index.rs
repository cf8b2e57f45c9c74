//! WALs that have lost frames, with and without the `-shm` file that knows of them.

use rusqlite::Connection;
use sqlite_rescue::Code;

use crate::logs::{PAGE, copy_with_wal, edit, frame_at, open, salvaged};
use crate::redundancy::SERIES;
use crate::workdir::Workdir;

const SCHEMA: &str = "CREATE TABLE first(n); CREATE TABLE log(line); INSERT INTO first VALUES (0)";
const STATE: &str = "SELECT (SELECT n FROM first) || ' ' || count(*) || ' ' || (SELECT count(*) FROM late) FROM log";
const COUNT: &str = "UPDATE first SET n = n + 1";
const LATER: &str = "INSERT INTO log VALUES ('later')";
const LAST_STATE: &str = "1 10 1";

/// Twelve commits of one frame each, then `ending`, copied to `a.db` with these sidecars.
fn crashed(ending: &str, suffixes: &[&str]) -> Workdir {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", &format!("{SCHEMA}; CREATE TABLE late(n)"));
    live.execute_batch("UPDATE first SET n = 1").unwrap();
    (1..=10).for_each(|n| live.execute_batch(&format!("INSERT INTO log VALUES ('line {n}')")).unwrap());
    live.execute_batch(&format!("INSERT INTO late VALUES (1); {ending}")).unwrap();
    for suffix in [""].iter().chain(suffixes) {
        dir.write(format!("a.db{suffix}"), dir.read(format!("live.db{suffix}")));
    }
    dir
}

fn has_finding(dir: &Workdir, code: Code) -> bool {
    String::from_utf8(dir.read("out.db.recovery.json")).unwrap().contains(&format!("\"{}\"", code.name()))
}

#[test]
fn a_deleted_wal_is_missed_unless_it_was_checkpointed() {
    let dir = crashed("CREATE TABLE grown(a)", &["-shm"]);
    assert_eq!(salvaged(&dir, 3, STATE), "0 0 0");
    assert!(has_finding(&dir, Code::WalDeleted));
    dir.run("salvage a.db -o out.db --overwrite --no-wal").exits(0);
    assert_eq!(salvaged(&crashed("PRAGMA wal_checkpoint", &["-shm"]), 0, STATE), LAST_STATE);
}

#[test]
fn an_index_that_an_exclusive_connection_leaves_behind_gets_only_a_warning() {
    let dir = crashed("", &["-wal", "-shm"]);
    dir.sql("a.db", "PRAGMA locking_mode = EXCLUSIVE; UPDATE first SET n = 2");
    assert_eq!(salvaged(&dir, 0, STATE), "2 10 1");
    dir.run("salvage a.db -o out.db --overwrite").says("counts commits of a WAL that is gone");
}

#[test]
fn an_index_that_was_copied_after_a_later_checkpoint_sets_no_commit_aside() {
    let dir = crashed("", &["-wal"]);
    copy_with_wal(&dir, "a.db", "later.db");
    let later = Connection::open(dir.path("later.db")).unwrap();
    later.execute_batch("UPDATE first SET n = 2; PRAGMA wal_checkpoint").unwrap();
    dir.write("a.db-shm", dir.read("later.db-shm"));
    edit(&dir, "a.db-wal", |log| log.extend_from_within(frame_at(0)..frame_at(0) + 100));
    assert_eq!(salvaged(&dir, 3, STATE), LAST_STATE);
}

#[test]
fn a_wal_that_is_cut_between_two_commits_is_not_complete() {
    let dir = crashed("", &["-wal", "-shm"]);
    assert_eq!(salvaged(&dir, 0, STATE), LAST_STATE);
    dir.run("salvage a.db -o out.db --overwrite --as-of 2").exits(0);
    edit(&dir, "a.db-wal", |log| log.truncate(frame_at(5)));
    assert_eq!(salvaged(&dir, 3, STATE), "1 4 0");
}

#[test]
fn a_wal_that_is_cut_after_a_checkpoint_turns_no_page_back() {
    let dir = crashed("PRAGMA wal_checkpoint", &["-wal", "-shm"]);
    edit(&dir, "a.db-wal", |log| log.truncate(4096 + 2 * PAGE));
    assert_eq!(salvaged(&dir, 0, STATE), LAST_STATE);
    dir.run("salvage a.db -o out.db --overwrite --as-of 1").exits(2).says("set aside");
    std::fs::remove_file(dir.path("a.db-shm")).unwrap();
    dir.run("salvage a.db -o out.db --overwrite --allow-partial").exits(3).says("compare with --no-wal");
}

#[test]
fn a_commit_that_its_writer_never_finished_costs_nothing() {
    let dir = crashed("", &["-wal", "-shm"]);
    edit(&dir, "a.db-wal", |log| log.extend_from_within(frame_at(0)..frame_at(1) - PAGE));
    assert_eq!(salvaged(&dir, 0, STATE), LAST_STATE);
    // No writer stops inside a page.
    edit(&dir, "a.db-wal", |log| log.extend([7; 100]));
    assert_eq!(salvaged(&dir, 3, STATE), LAST_STATE);
}

#[test]
fn an_index_that_sqlite_built_from_a_damaged_wal_excuses_nothing() {
    let dir = crashed("", &["-wal"]);
    edit(&dir, "a.db-wal", |log| log[frame_at(12) - 512..].fill(0xaa));
    copy_with_wal(&dir, "a.db", "reopened.db");
    let reopened = Connection::open(dir.path("reopened.db")).unwrap();
    reopened.query_row("SELECT n FROM first", [], |_| Ok(())).unwrap();
    dir.write("a.db-shm", dir.read("reopened.db-shm"));
    assert_eq!(salvaged(&dir, 3, STATE), "1 10 0");
}

#[test]
fn a_power_cut_inside_a_frame_leaves_the_commits_before_it() {
    let dir = crashed("UPDATE first SET n = 0; INSERT INTO late VALUES (2)", &["-wal"]);
    edit(&dir, "a.db-wal", |log| log.truncate(frame_at(13) + 2));
    assert_eq!(salvaged(&dir, 0, STATE), "0 10 1");
}

#[test]
fn the_page_of_a_destroyed_frame_is_known_from_the_index() {
    let dir = crashed("", &["-wal", "-shm"]);
    edit(&dir, "a.db-wal", |log| log[frame_at(3)..frame_at(4)].fill(0));
    assert_eq!(salvaged(&dir, 0, STATE), LAST_STATE);
    edit(&dir, "a.db-wal", |log| log[frame_at(10)..frame_at(11)].fill(0));
    let unnoted =
        "SELECT count(*) FROM log WHERE rowid NOT IN (SELECT row_id FROM salvage_notes WHERE table_name = 'log')";
    assert_eq!(salvaged(&dir, 3, unnoted), "0");
}

#[test]
fn an_index_of_another_moment_or_database_is_ignored() {
    let (dir, other) = (crashed("", &["-wal", "-shm"]), crashed("INSERT INTO late VALUES (2)", &["-shm"]));
    let older = dir.read("a.db-shm");
    for index in [other.read("a.db-shm"), vec![7; 1 << 15], Vec::new()] {
        dir.write("a.db-shm", index);
        assert_eq!(salvaged(&dir, 0, STATE), LAST_STATE);
    }
    let reopened = Connection::open(dir.path("a.db")).unwrap();
    reopened.execute_batch("UPDATE first SET n = 2").unwrap();
    let files = ["a.db", "a.db-wal"].map(|name| (name, dir.read(name)));
    drop(reopened);
    files.into_iter().chain([("a.db-shm", older)]).for_each(|(name, bytes)| dir.write(name, bytes));
    assert_eq!(salvaged(&dir, 0, STATE), "2 10 1");
}

#[test]
fn commits_behind_a_header_that_was_never_rewritten_are_applied() {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", SCHEMA);
    (1..=10).for_each(|n| live.execute_batch(&format!("UPDATE first SET n = {n}")).unwrap());
    live.execute_batch("PRAGMA wal_checkpoint(RESTART)").unwrap();
    let older = dir.read("live.db-wal");
    (11..=18).for_each(|n| live.execute_batch(&format!("UPDATE first SET n = {n}")).unwrap());
    copy_with_wal(&dir, "live.db", "a.db");
    edit(&dir, "a.db-wal", |log| log[..4096].copy_from_slice(&older[..4096]));
    assert_eq!(salvaged(&dir, 3, "SELECT n FROM first"), "18");
}

/// `a.db` with its sidecars after `commits`, in a WAL that has held `earlier`. Returns that WAL as it was then.
fn reused(schema: &str, earlier: &[&str], commits: &[&str]) -> (Workdir, Vec<u8>) {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", schema);
    live.execute_batch(&format!("{}; PRAGMA wal_checkpoint(RESTART)", earlier.join(";"))).unwrap();
    let older = dir.read("live.db-wal");
    live.execute_batch(&commits.join(";")).unwrap();
    ["", "-wal", "-shm"].iter().for_each(|it| dir.write(format!("a.db{it}"), dir.read(format!("live.db{it}"))));
    (dir, older)
}

#[test]
fn a_frame_that_was_never_written_lends_its_page_no_other_pages_rows() {
    let schema = "CREATE TABLE a(n); CREATE TABLE b(n); CREATE TABLE c(n); INSERT INTO a VALUES ('of a')";
    let (into_b, into_c) = ("INSERT INTO b VALUES ('of b')", "INSERT INTO c VALUES ('of c')");
    let (dir, older) = reused(schema, &[into_b; 6], &[into_c, "INSERT INTO a VALUES ('lost')", into_c, into_c, into_c]);
    edit(&dir, "a.db-wal", |log| log[frame_at(1)..frame_at(3)].copy_from_slice(&older[frame_at(1)..frame_at(3)]));
    assert_eq!(salvaged(&dir, 3, "SELECT group_concat(n) FROM a"), "of a");
}

#[test]
fn definitions_in_a_damaged_frame_are_taken_from_the_main_file() {
    let grow = "INSERT INTO log VALUES (zeroblob(2000))";
    let (dir, _) = reused(SCHEMA, &["UPDATE first SET n = 1"], &[grow, "UPDATE first SET n = 2"]);
    edit(&dir, "a.db-wal", |log| log[frame_at(1) - 15..frame_at(1)].fill(0));
    assert_eq!(salvaged(&dir, 3, "SELECT n FROM first"), "2");
}

#[test]
fn a_wal_with_a_lost_frame_is_not_stale_for_a_checkpoint_that_went_past_it() {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", &format!("{SCHEMA}; {SERIES} INSERT INTO log SELECT printf('%.80c', 'x') FROM n"));
    live.execute_batch("INSERT INTO log SELECT line FROM log LIMIT 40").unwrap();
    let second_commit = dir.read("live.db-wal").len();
    live.execute_batch("DELETE FROM log WHERE rowid % 3 > 0").unwrap();
    let reader = Connection::open(dir.path("live.db")).unwrap();
    reader.execute_batch("BEGIN; SELECT * FROM first").unwrap();
    live.execute_batch("PRAGMA wal_checkpoint; UPDATE first SET n = 1").unwrap();
    ["", "-wal", "-shm"].iter().for_each(|it| dir.write(format!("a.db{it}"), dir.read(format!("live.db{it}"))));
    // The root's second frame gets the bytes of its first.
    edit(&dir, "a.db-wal", |log| {
        let root = |from| (from..).step_by(24 + PAGE).find(|&at| log[at..at + 4] == [0, 0, 0, 3]).unwrap() + 24;
        let (first, second) = (root(frame_at(0)), root(second_commit));
        log.copy_within(first..first + PAGE, second);
    });
    assert_eq!(salvaged(&dir, 3, "SELECT n FROM first"), "1");
}

#[test]
fn a_main_file_from_before_the_last_checkpoint_is_not_complete() {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", SCHEMA);
    dir.write("a.db", dir.read("live.db"));
    live.execute_batch(&format!("{}; PRAGMA wal_checkpoint; {LATER}", [COUNT; 6].join(";"))).unwrap();
    dir.write("a.db-wal", dir.read("live.db-wal"));
    assert_eq!(salvaged(&dir, 3, "SELECT group_concat(table_name) FROM salvage_notes"), "first");

    dir.write("a.db", dir.read("live.db"));
    assert_eq!(salvaged(&dir, 0, "SELECT n FROM first"), "6");
}

#[test]
fn a_wal_that_its_size_limit_has_cut_says_nothing_against_the_main_file() {
    let updates: Vec<_> = (1..=60).map(|n| format!("UPDATE first SET n = {n}")).collect();
    for limit in [frame_at(8), frame_at(50), 10_000] {
        let later = format!("PRAGMA journal_size_limit = {limit}; INSERT INTO log VALUES ('later')");
        let (dir, _) = reused(SCHEMA, &[&updates.join(";")], &[&later]);
        assert_eq!(dir.read("a.db-wal").len(), limit);
        assert_eq!(salvaged(&dir, 0, "SELECT n FROM first"), "60");
    }
}

#[test]
fn an_earlier_commit_is_not_held_against_the_wrong_old_frames() {
    let (dir, _) = reused(SCHEMA, &[COUNT; 20], &[LATER, LATER]);
    dir.run("salvage a.db -o out.db --as-of 1").exits(0);
}

#[test]
fn a_commit_that_no_other_process_learned_of_says_nothing_against_the_main_file() {
    let (dir, older) = reused(SCHEMA, &[COUNT; 6], &[LATER]);
    // As a checkpoint leaves it that knows of five commits.
    edit(&dir, "a.db", |main| main[PAGE..2 * PAGE].copy_from_slice(&older[frame_at(5) - PAGE..frame_at(5)]));
    assert_eq!(salvaged(&dir, 0, "SELECT n FROM first"), "5");
}

/// `a.db` after `last`, with the WAL that it had before it.
fn with_earlier_wal(schema: &str, commit: &str, last: &str) -> Workdir {
    let dir = Workdir::new();
    let live = open(&dir, "a.db", schema);
    live.execute_batch(&format!("{}; PRAGMA wal_checkpoint; {commit}", [COUNT; 6].join(";"))).unwrap();
    let wal = dir.read("a.db-wal");
    live.execute_batch(last).unwrap();
    drop(live);
    dir.write("a.db-wal", wal);
    dir
}

#[test]
fn a_main_file_that_has_all_of_its_wal_may_be_newer_than_the_old_frames() {
    assert_eq!(salvaged(&with_earlier_wal(SCHEMA, LATER, COUNT), 0, "SELECT n FROM first"), "7");
}

#[test]
fn old_frames_do_not_hide_an_index_that_shows_the_wal_to_be_stale() {
    let rows = "SELECT printf('%.90c', 'x'), i FROM n LIMIT 40";
    let schema =
        format!("CREATE TABLE first(pad, n); CREATE INDEX by_n ON first(n); {SERIES} INSERT INTO first {rows}");
    let dir = with_earlier_wal(&schema, "UPDATE first SET n = 0 WHERE rowid = 1", "UPDATE first SET n = 1000 + rowid");
    assert_eq!(salvaged(&dir, 3, "SELECT min(n) FROM first"), "1001");
    assert!(has_finding(&dir, Code::WalStale));
}
