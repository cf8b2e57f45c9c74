//! A WAL into which bytes were inserted, or from which some were removed.

use std::ops::Range;

use crate::logs::{PAGE, copy_with_wal, edit, frame_at, open, salvaged};
use crate::workdir::Workdir;

const FILLED: &str = "SELECT group_concat(n, '') FROM (SELECT * FROM a UNION ALL SELECT * FROM b UNION ALL \
                      SELECT * FROM c UNION ALL SELECT * FROM d UNION ALL SELECT * FROM e)";

/// Five commits of one frame, each of which fills another table. Then `bytes` of the WAL give way to `inserted` others.
fn shifted(bytes: Range<usize>, inserted: usize) -> Workdir {
    let (dir, tables) = (Workdir::new(), ["a", "b", "c", "d", "e"]);
    let live = open(&dir, "live.db", &tables.map(|it| format!("CREATE TABLE {it}(n)")).join(";"));
    tables.iter().for_each(|it| live.execute_batch(&format!("INSERT INTO {it} VALUES ('{it}')")).unwrap());
    copy_with_wal(&dir, "live.db", "a.db");
    edit(&dir, "a.db-wal", |log| drop(log.splice(bytes, vec![b'x'; inserted])));
    dir
}

#[test]
fn a_shift_outside_the_frames_costs_nothing() {
    for (bytes, inserted) in [(0..0, 300), (0..1, 0), (0..32, 0), (10..10, 7), (frame_at(2)..frame_at(2), 5)] {
        let dir = shifted(bytes.clone(), inserted);
        assert_eq!(salvaged(&dir, 0, FILLED), "abcde", "{bytes:?}");
        dir.run("inspect a.db").says("the WAL has gained or lost bytes");
    }
}

#[test]
fn the_commits_behind_a_shift_come_back() {
    let (second, third) = (frame_at(1), frame_at(2));
    let later = format!("SELECT substr(({FILLED}), -2)");
    for (bytes, inserted) in [(0..100, 0), (second + 200..second + 203, 0), (second + 200..second + 200, 3 * PAGE)] {
        assert_eq!(salvaged(&shifted(bytes.clone(), inserted), 3, &later), "de", "{bytes:?}");
    }
    assert_eq!(salvaged(&shifted(third..third + 100, 0), 3, FILLED), "abde");
}

#[test]
fn a_frame_that_a_shift_has_taken_whole_is_missed() {
    assert_eq!(salvaged(&shifted(frame_at(2)..frame_at(3), 1), 3, FILLED), "abde");
    assert_eq!(salvaged(&shifted(0..frame_at(1), 0), 3, FILLED), "bcde");
}
