//! Mutated databases through `salvage`, `dump` and `carve`: no panic, no hang, and only documented answers.
//!
//! `RESCUE_MUTANTS` sets how many run, and `RESCUE_FIRST_SEED` where they start. The files of those that fail are kept.

mod bases;
pub mod drive;
mod mutate;
mod promises;

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use std::{fs, thread};

use rayon::ThreadPoolBuilder;
use sqlite_rescue_testkit::{Choices, Ending, Files, Script, Truth};

use self::drive::Harness;
use crate::common::setting;

/// Thousands of times what a mutant needs, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);

struct Bases {
    small: Vec<Files>,
    large: Vec<Files>,
}

impl Bases {
    fn new() -> Self {
        let random = |(seed, ending)| Truth::build(&Script::random(&mut Choices::seeded(seed)), ending).files;
        let mut large = bases::stored(Path::new(env!("CARGO_MANIFEST_DIR")));
        large.extend((0..24).zip(Ending::ALL.into_iter().cycle()).map(random));
        Self { small: bases::small(), large }
    }

    fn mutant(&self, seed: u64) -> (Files, Choices) {
        let mut choices = Choices::seeded(seed);
        let bases = if choices.one_in(10) { &self.large } else { &self.small };
        let mut files = choices.among(bases);
        mutate::mutate_files(&mut files, &mut choices);
        (files, choices)
    }

    fn try_mutant(&self, seed: u64) {
        let (files, mut choices) = self.mutant(seed);
        let harness = Harness::new(&files);
        harness.salvage(choices.one_in(4));
        harness.dump(&mut choices);
        harness.carve(&mut choices);
        if choices.one_in(20) {
            harness.postmortem();
        }
    }

    fn keep(&self, seed: u64) -> PathBuf {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mutant-{seed}"));
        fs::create_dir_all(&folder).unwrap();
        self.mutant(seed).0.write(&folder)
    }

    /// Tries the seeds on one thread, and returns those that fail. A hang ends the process, as nothing else can stop it.
    fn sweep(&self, seeds: impl Iterator<Item = u64> + Send) -> Vec<u64> {
        let (started, watched) = channel();
        let fails = move |&seed: &u64| {
            started.send(seed).unwrap();
            let result = catch_unwind(|| self.try_mutant(seed));
            result.inspect_err(|_| eprintln!("seed {seed} fails: {}", self.keep(seed).display())).is_err()
        };
        thread::scope(|scope| {
            let pool = ThreadPoolBuilder::new().num_threads(1).build().unwrap();
            let worker = scope.spawn(move || pool.install(|| seeds.filter(fails).collect()));
            let mut current = 0;
            loop {
                match watched.recv_timeout(PATIENCE) {
                    Ok(seed) => current = seed,
                    Err(RecvTimeoutError::Disconnected) => return worker.join().unwrap(),
                    Err(RecvTimeoutError::Timeout) => {
                        eprintln!("seed {current} hangs: {}", self.keep(current).display());
                        std::process::exit(1);
                    }
                }
            }
        })
    }
}

#[test]
fn mutants_get_documented_answers() {
    let (first, count) = (setting("RESCUE_FIRST_SEED").unwrap_or(0), setting("RESCUE_MUTANTS").unwrap_or(300));
    let (bases, lanes) = (&Bases::new(), thread::available_parallelism().map_or(1, usize::from));
    let failed: Vec<_> = thread::scope(|scope| {
        let lane = |lane| scope.spawn(move || bases.sweep((first..first + count).skip(lane).step_by(lanes)));
        (0..lanes).map(lane).collect::<Vec<_>>().into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "seeds {failed:?} fail; run one with RESCUE_FIRST_SEED=N RESCUE_MUTANTS=1");
}

#[test]
fn mutants_that_once_failed_get_documented_answers() {
    // Two cut keys that collided, a column name that is not UTF-8, and a root that was a copy of a returned leaf.
    assert_eq!(Bases::new().sweep([927, 11853, 84713].into_iter()), [0u64; 0]);
}

#[test]
fn what_the_fuzzer_found_keeps_the_promises() {
    let finds = include_str!("finds.txt").lines().filter(|line| !line.starts_with('#'));
    finds.for_each(|line| promises::promises(&hex::decode(line).unwrap()));
}
