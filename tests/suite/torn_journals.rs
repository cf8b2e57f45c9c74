//! A hot journal that has lost its end, or part of a record.

use rusqlite::Connection;

use crate::logs::{PAGE, edit, salvaged};
use crate::redundancy::SERIES;
use crate::workdir::Workdir;

const RECORD: usize = PAGE + 8;
const UNCOMMITTED: &str = "SELECT count(*) FROM t WHERE b GLOB 'B*'";

/// `a.db` and its journal as a writer leaves them that is killed after `change`.
fn killed(settings: &str, change: &str) -> Workdir {
    let dir = Workdir::new();
    let live = Connection::open(dir.path("live.db")).unwrap();
    let rows = format!("CREATE TABLE t(a, b); {SERIES} INSERT INTO t SELECT i, printf('%.200c', 'b') FROM n");
    live.execute_batch(&format!("PRAGMA page_size = {PAGE}; {rows}; {settings}; BEGIN; {change}")).unwrap();
    for suffix in ["", "-journal"] {
        dir.write(format!("a.db{suffix}"), dir.read(format!("live.db{suffix}")));
    }
    dir
}

fn without_syncs(damage: impl FnOnce(&mut Vec<u8>)) -> Workdir {
    let dir = killed("PRAGMA synchronous = OFF; PRAGMA cache_size = 8", "UPDATE t SET b = upper(b)");
    edit(&dir, "a.db-journal", damage);
    dir
}

#[test]
fn a_journal_without_a_count_shows_by_its_end_that_records_are_lost() {
    let later = 512 + 20 * RECORD;
    assert_ne!(salvaged(&without_syncs(|log| log[later + 100..].fill(0)), 3, UNCOMMITTED), "0");
    assert_ne!(salvaged(&without_syncs(|log| log.truncate(later + 100)), 3, UNCOMMITTED), "0");
}

#[test]
fn a_writer_that_is_killed_between_the_parts_of_a_record_loses_nothing() {
    for lacking in [0, 4, PAGE + 4] {
        assert_eq!(salvaged(&without_syncs(|log| log.truncate(log.len() - lacking)), 0, UNCOMMITTED), "0");
    }
}

#[test]
fn pages_that_do_not_fit_after_a_rollback_put_the_end_of_the_journal_in_doubt() {
    let change = "UPDATE t SET b = upper(b)";
    let dir = killed("CREATE INDEX i ON t(a, b); PRAGMA cache_size = 8", change);
    let magic = dir.read("a.db-journal")[..8].to_vec();
    edit(&dir, "a.db-journal", |log| {
        let third_segment = memchr::memmem::find_iter(log, &magic).nth(2).unwrap();
        log.truncate(third_segment);
    });
    dir.run("inspect a.db").says("the end of the journal may be lost");
}

#[test]
fn a_torn_record_does_not_replace_a_page_that_was_never_written() {
    let dir = killed("PRAGMA synchronous = OFF", "UPDATE t SET b = upper(b)");
    edit(&dir, "a.db-journal", |log| log[512 + 2 * RECORD..][200..712].fill(0));
    assert_eq!(salvaged(&dir, 3, "SELECT sum(b = printf('%.200c', 'b')) FROM t"), "300");
    assert_eq!(salvaged(&dir, 3, "SELECT count(*) BETWEEN 1 AND 4 FROM salvage_notes"), "1");
}

#[test]
fn a_new_header_does_not_adopt_the_records_of_the_last_transaction() {
    let dir = Workdir::new();
    let live = Connection::open(dir.path("live.db")).unwrap();
    let settings = format!("PRAGMA page_size = {PAGE}; PRAGMA journal_mode = PERSIST; PRAGMA synchronous = OFF");
    let rows = format!("CREATE TABLE t(a, b); {SERIES} INSERT INTO t SELECT i, printf('%.200c', 'B') FROM n");
    live.execute_batch(&format!("{settings}; {rows}; UPDATE t SET b = lower(b)")).unwrap();
    let old = dir.read("live.db-journal");
    live.execute_batch("BEGIN; UPDATE t SET b = upper(b) WHERE a < 9").unwrap();
    let new = dir.read("live.db-journal");
    dir.write("a.db", dir.read("live.db"));
    for records in 0..3 {
        let written = 512 + records * RECORD;
        dir.write("a.db-journal", [&new[..written], &old[written..]].concat());
        assert_eq!(salvaged(&dir, 0, UNCOMMITTED), "0");
    }
}

#[test]
fn a_header_that_has_kept_only_its_magic_does_not_end_the_transaction_after_one_segment() {
    let dir = killed("PRAGMA cache_size = 8", "UPDATE t SET b = upper(b)");
    edit(&dir, "a.db-journal", |log| log[8..28].fill(0x55));
    assert_eq!(salvaged(&dir, 0, UNCOMMITTED), "0");
}

#[test]
fn records_behind_a_damaged_nonce_do_not_pass_for_those_of_a_committed_transaction() {
    let dir = without_syncs(|log| log[12..16].iter_mut().for_each(|byte| *byte ^= 0x55));
    dir.run("salvage a.db -o out.db --allow-partial").exits(3).says("journal records are missing");
}

/// Where each header with its magic starts.
fn headers(log: &[u8]) -> Vec<usize> {
    memchr::memmem::find_iter(log, &log[..8]).collect()
}

#[test]
fn a_changed_size_or_count_in_one_header_loses_nothing() {
    const COUNT: usize = 11;
    const SIZE: usize = 19;
    for (segment, field, bit) in [(0, SIZE, 0x40), (0, SIZE, 0x80), (1, SIZE, 0x01), (1, COUNT, 0x80)] {
        let dir = killed("PRAGMA cache_size = 8", "UPDATE t SET b = upper(b)");
        edit(&dir, "a.db-journal", |log| {
            let at = headers(log)[segment];
            log[at + field] ^= bit;
        });
        assert_eq!(salvaged(&dir, 0, "SELECT sum(b GLOB 'b*') FROM t"), "300");
    }
}

#[test]
fn a_record_with_an_impossible_page_number_is_a_loss() {
    let dir = without_syncs(|log| log[512 + 2 * RECORD + 2] ^= 0x10);
    dir.run("salvage a.db -o out.db --allow-partial").exits(3).says("journal record 3 is damaged");
}

#[test]
fn zeros_that_reach_into_the_records_do_not_pass_for_a_commit() {
    let dir = without_syncs(|log| log[..512 + RECORD].fill(0));
    assert_eq!(salvaged(&dir, 3, "SELECT sum(b GLOB 'B*') BETWEEN 1 AND 4 FROM t"), "1");

    let dir = without_syncs(|log| {
        log.truncate(512 + 20 * RECORD);
        log[..512 + RECORD].fill(0);
    });
    dir.run("salvage a.db -o out.db --allow-partial").exits(3).says("the journal has lost its start");
}

#[test]
fn a_committed_journal_that_has_lost_its_start_undoes_nothing() {
    let change = "CREATE TABLE u(a); UPDATE t SET b = upper(b); COMMIT";
    let dir = killed("PRAGMA journal_mode = PERSIST", change);
    edit(&dir, "a.db-journal", |log| log[..512 + RECORD].fill(0));
    assert_eq!(salvaged(&dir, 3, UNCOMMITTED), "300");
}

#[test]
fn holes_in_a_journal_that_was_never_synced_lose_nothing() {
    let dir = killed("PRAGMA cache_size = 1000", "UPDATE t SET b = upper(b)");
    edit(&dir, "a.db-journal", |log| log[..4096].fill(0));
    assert_eq!(salvaged(&dir, 0, UNCOMMITTED), "0");
}

#[test]
fn zeros_over_the_first_segment_do_not_make_the_others_an_older_transactions() {
    let dir = killed("PRAGMA cache_size = 8", "UPDATE t SET b = upper(b)");
    let magic = dir.read("a.db-journal")[..8].to_vec();
    let second_segment = memchr::memmem::find_iter(&dir.read("a.db-journal"), &magic).nth(1).unwrap();
    edit(&dir, "a.db-journal", |log| log[..second_segment].fill(0));
    let uncommitted: usize = salvaged(&dir, 3, UNCOMMITTED).parse().unwrap();
    assert!(uncommitted <= 4 * second_segment / RECORD, "{uncommitted}");
}

/// `a.db` and its persistent journal after `earlier` and `last`, and the main file as it was between them.
fn committed(earlier: &str, last: &str) -> (Workdir, Vec<u8>) {
    let dir = Workdir::new();
    let live = Connection::open(dir.path("a.db")).unwrap();
    let rows = format!("CREATE TABLE t(a, b); {SERIES} INSERT INTO t SELECT i, printf('%.200c', 'b') FROM n");
    live.execute_batch(&format!("PRAGMA page_size = {PAGE}; PRAGMA journal_mode = PERSIST; {rows}; {earlier}"))
        .unwrap();
    let before = dir.read("a.db");
    live.execute_batch(last).unwrap();
    (dir, before)
}

#[test]
fn a_commit_whose_first_page_was_lost_is_not_undone_in_silence() {
    let (dir, before) = committed("", "DELETE FROM t WHERE a = 7");
    edit(&dir, "a.db", |main| main[..PAGE].copy_from_slice(&before[..PAGE]));
    assert_eq!(salvaged(&dir, 3, "SELECT count(*) FROM t"), "299");
}

#[test]
fn one_lost_write_does_not_undo_a_commit() {
    let (dir, before) = committed("", "DELETE FROM t WHERE a BETWEEN 7 AND 60");
    edit(&dir, "a.db", |main| main[PAGE..2 * PAGE].copy_from_slice(&before[PAGE..2 * PAGE]));
    let unnoted = "SELECT count(*) FROM t WHERE a BETWEEN 7 AND 60 AND rowid NOT IN (SELECT row_id FROM salvage_notes)";
    assert_eq!(salvaged(&dir, 3, unnoted), "0");
}

#[test]
fn a_bad_pointer_on_a_page_of_the_last_commit_does_not_undo_it() {
    for earlier in ["", "PRAGMA cache_size = 10"] {
        let (dir, _) = committed(earlier, "UPDATE t SET b = upper(b) || printf('%.40c', 'b')");
        edit(&dir, "a.db", |main| main[PAGE + 8..][..4].copy_from_slice(&2_u32.to_be_bytes()));
        assert_eq!(salvaged(&dir, 0, "SELECT count(*) FROM t WHERE b GLOB 'B*'"), "300", "{earlier}");
    }
}

#[test]
fn a_short_commit_that_lost_its_first_record_does_not_revive_a_longer_transaction() {
    let earlier = "PRAGMA cache_size = 10; BEGIN; UPDATE t SET b = upper(b); ROLLBACK";
    let (dir, _) = committed(earlier, "UPDATE t SET b = printf('%.200c', 'c') WHERE a = 100");
    edit(&dir, "a.db-journal", |log| log[512..1024].fill(0));
    assert_eq!(salvaged(&dir, 0, "SELECT a FROM t WHERE b GLOB 'c*'"), "100");
}

#[test]
fn a_writer_that_is_killed_in_its_commit_has_not_skipped_the_pages_before_a_spilled_one() {
    let spilled = "UPDATE t SET b = upper(b) WHERE a > 100; DELETE FROM t WHERE a BETWEEN 7 AND 60";
    let (dir, before) = committed("PRAGMA cache_size = 10", &format!("BEGIN; {spilled}; COMMIT"));
    edit(&dir, "a.db", |main| main[PAGE..2 * PAGE].copy_from_slice(&before[PAGE..2 * PAGE]));
    assert_eq!(salvaged(&dir, 3, "SELECT count(*) || ' ' || sum(b GLOB 'B*') FROM t"), "300 0");
}

#[test]
fn a_header_that_no_segment_could_lead_to_is_an_older_transactions() {
    let earlier = "PRAGMA cache_size = 10; UPDATE t SET b = upper(b)";
    let (longer, _) = committed(earlier, "");
    let old = longer.read("a.db-journal");
    let last_header =
        (0..old.len()).step_by(512).rfind(|&at| old[at..].starts_with(&[0xd9, 0xd5, 0x05, 0xf9])).unwrap();
    let (dir, _) = committed(earlier, "UPDATE t SET a = -a WHERE a = 2");
    edit(&dir, "a.db-journal", |log| {
        // As it was before the commit zeroed it, with the old segment one sector past its two records.
        let sum = (1..=PAGE / 200).map(|step| u32::from(log[512 + 4 + PAGE - 200 * step])).sum();
        let nonce = u32::from_be_bytes(log[512 + RECORD - 4..][..4].try_into().unwrap()).wrapping_sub(sum);
        log[..28].copy_from_slice(&old[last_header..][..28]);
        log[8..16].copy_from_slice(&[2u32.to_be_bytes(), nonce.to_be_bytes()].concat());
        log.truncate((512 + 2 * RECORD).next_multiple_of(512) + 512);
        let first = (512..).step_by(512).find(|&at| old[at..].starts_with(&old[last_header..][..8])).unwrap();
        log.extend(&old[first..last_header]);
    });
    assert_eq!(salvaged(&dir, 0, "SELECT min(a) || ' ' || sum(b GLOB 'B*') FROM t"), "1 300");
}

#[test]
fn a_journal_that_a_rollback_has_cut_to_its_size_limit_has_lost_nothing() {
    let settings = "PRAGMA cache_size = 10; PRAGMA journal_size_limit = 16384";
    let (dir, _) = committed(settings, "BEGIN; CREATE TABLE u(a); UPDATE t SET b = upper(b); ROLLBACK");
    assert_eq!(salvaged(&dir, 0, UNCOMMITTED), "0");
}

/// Makes `u`, whose rows cannot be those of `t`, as the file's last page.
const UNLIKE_TABLE: &str = "CREATE TABLE u(a NOT NULL, b NOT NULL, c NOT NULL); INSERT INTO u VALUES (1, 2, 3)";

#[test]
fn a_hot_journal_is_not_blamed_for_a_misdirected_page() {
    let dir = killed(&format!("{UNLIKE_TABLE}; PRAGMA cache_size = 8"), "UPDATE t SET b = upper(b)");
    edit(&dir, "a.db", |main| {
        let last_page = main.len() - PAGE;
        main.copy_within(3 * PAGE..4 * PAGE, last_page);
    });
    assert_eq!(salvaged(&dir, 3, UNCOMMITTED), "0");
}

#[test]
fn rows_on_free_pages_that_a_doubtful_transaction_took_have_a_note() {
    let free_pages = "DELETE FROM t WHERE a > 100";
    let (dir, before) = committed(free_pages, "INSERT INTO t SELECT a, upper(b) FROM t");
    edit(&dir, "a.db", |main| main[..PAGE].copy_from_slice(&before[..PAGE]));
    let unnoted = format!("{UNCOMMITTED} AND rowid NOT IN (SELECT row_id FROM salvage_notes WHERE row_id NOT NULL)");
    assert_eq!(salvaged(&dir, 3, &format!("({UNCOMMITTED}) || ' ' || ({unnoted})")), "100 0");
}

#[test]
fn the_journal_of_a_like_database_with_as_many_commits_is_set_aside() {
    let [dir, like] = [("a + 1000", "ROLLBACK"), ("a", "")].map(|(key, end)| {
        let more = format!("INSERT INTO t SELECT {key}, b FROM t WHERE {key} > 290");
        let change = format!("INSERT INTO t SELECT * FROM t LIMIT 50; {end}");
        killed(
            &format!("CREATE INDEX i ON t(a); {more}; PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = OFF"),
            &change,
        )
    });
    dir.write("a.db-journal", like.read("a.db-journal"));
    assert_eq!(salvaged(&dir, 3, "SELECT count(*) FROM t"), "600");
}
