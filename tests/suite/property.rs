//! Two or three random kinds of damage on a random database never break a promise.
//!
//! `RESCUE_SEEDS` sets how many seeds run, and `RESCUE_FIRST_SEED` where they start.
//! `RESCUE_KEEP` names a folder that gets the wreck and the healthy file of each seed that fails.

use std::fs;
use std::panic::catch_unwind;

use sqlite_rescue::ErrorKind;
use sqlite_rescue_testkit::{Choices, Damage, Files, Script, Truth, Wreck};

use crate::common::{keep, rescue_with, setting};

/// A stale WAL that leaves a sound database is byte for byte what a pending one could be.
fn is_traceless(truth: &Truth, wreck: &Wreck) -> bool {
    let files = Files { wal: wreck.files.wal.clone(), ..Files::single(&truth.image) };
    let check = |db: &rusqlite::Connection| db.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0));
    files.with_sqlite(check).0.is_ok_and(|answer| answer == "ok")
}

fn check(seed: u64) -> Result<(), String> {
    let mut choices = Choices::seeded(seed);
    let (damage, ending) = Damage::random(choices.within(2..=3), &mut choices);
    let truth = Truth::build(&Script::random(&mut choices), ending);
    let wreck = Wreck::new(&truth, &damage, &mut choices);
    if damage.contains(&Damage::StaleWal) && is_traceless(&truth, &wreck) {
        return Ok(());
    }
    let nothing_survives = wreck.survives.values().flatten().all(|survives| !survives);
    let failure = match rescue_with(&truth, &wreck, |_, _| {}) {
        Ok(outcome) if outcome.verdict.broken.is_empty() => return Ok(()),
        Err(error) if error.kind() == ErrorKind::NotADatabase && nothing_survives => return Ok(()),
        Ok(outcome) => outcome.verdict.to_string(),
        Err(error) => error.to_string(),
    };
    if let Some(folder) = keep(seed, &wreck.files) {
        fs::write(folder.join("truth.db"), &truth.image).unwrap();
    }
    Err(format!("{:?}, {ending:?}: {failure}", wreck.applied))
}

#[test]
fn combined_damage_keeps_the_promises() {
    let (first, count) = (setting("RESCUE_FIRST_SEED").unwrap_or(0), setting("RESCUE_SEEDS").unwrap_or(60));
    let mut failed = Vec::new();
    // These once broke a promise, each for a reason of its own.
    let found_faults = [104, 132, 205];
    for seed in (first..first + count).chain(found_faults.into_iter().filter(|_| first == 0)) {
        if let Err(failure) = catch_unwind(|| check(seed)).unwrap_or_else(|_| Err("panicked".to_owned())) {
            eprintln!("seed {seed}: {failure}");
            failed.push(seed);
        }
    }
    assert!(failed.is_empty(), "seeds {failed:?} fail; run one with RESCUE_FIRST_SEED=N RESCUE_SEEDS=1");
}
