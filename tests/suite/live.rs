//! `inspect --quiet` on a database that its application is writing to.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rusqlite::Connection;

use crate::workdir::{Workdir, more_messages};

/// Inspects a store several times while this process keeps writing to it, and expects this exit status each time.
/// No write may fail.
fn inspect_under_writes(workdir: &Workdir, pragmas: &str, status: i32) {
    let db = Connection::open(workdir.path("state.db")).unwrap();
    db.busy_timeout(Duration::from_secs(120)).unwrap();
    db.execute_batch(&format!("PRAGMA synchronous = OFF; PRAGMA cache_size = 10; {pragmas}")).unwrap();
    let write = format!(
        "BEGIN; {} DELETE FROM messages WHERE id > 2000 AND id <= (SELECT max(id) - 500 FROM messages); COMMIT",
        more_messages(150)
    );
    db.execute_batch(&write).unwrap();
    let is_done = AtomicBool::new(false);
    let runs = std::thread::scope(|scope| {
        let (is_done, write) = (&is_done, &write);
        scope.spawn(move || {
            while !is_done.load(Relaxed) {
                db.execute_batch(write).unwrap();
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        let runs: Vec<_> = (0..4).map(|_| workdir.run("inspect --quiet state.db")).collect();
        is_done.store(true, Relaxed);
        runs
    });
    for run in runs {
        assert_eq!((run.status, run.out.is_empty()), (Some(status), status == 0), "{pragmas}: {}{}", run.out, run.err);
    }
}

const MODES: [&str; 4] = [
    "PRAGMA journal_mode = DELETE",
    "PRAGMA journal_mode = PERSIST",
    "PRAGMA journal_mode = MEMORY",
    "PRAGMA wal_autocheckpoint = 50",
];

#[test]
fn steady_writes_raise_no_alarm() {
    for pragmas in MODES {
        let workdir = Workdir::new();
        workdir.store("state.db", 2000);
        inspect_under_writes(&workdir, pragmas, 0);
    }
}

#[test]
fn damage_is_reported_under_steady_writes() {
    for pragmas in MODES {
        let workdir = Workdir::new();
        workdir.store("state.db", 2000);
        workdir.zero_messages("state.db");
        inspect_under_writes(&workdir, pragmas, 3);
    }
}

#[test]
fn an_open_transaction_is_no_damage_and_can_still_commit() {
    for pragmas in ["PRAGMA journal_mode = DELETE", "PRAGMA journal_mode = WAL"] {
        let workdir = Workdir::new();
        workdir.store("state.db", 500);
        let mut application = workdir.start_application("state.db");
        assert_eq!(application.ask(&format!("{pragmas}; PRAGMA cache_size = 10; BEGIN; {}", more_messages(900))), "ok");
        workdir.run("inspect --quiet state.db").exits(0);
        assert_eq!(application.ask("COMMIT"), "ok");
    }
}
