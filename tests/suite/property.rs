//! Two or three random kinds of damage on a random database break no promise, but for a listed few.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `RESCUE_SEEDS`, `RESCUE_FIRST_SEED` | How many seeds run, and where they start. The known seeds run too, unless both are set |
//! | `RESCUE_SEED_LIST` | Seeds to run in place of all those, with spaces between them |
//! | `RESCUE_SHRINK` | How many salvages may go into making a failure smaller; 0 for none |
//! | `RESCUE_KEEP` | A folder that gets the wreck, `truth.db`, the output and the report of each failure |

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use sqlite_rescue::ErrorKind;
use sqlite_rescue_testkit::{Excuse, Promise, Scenario, Truth, Verdict, Wreck};

use crate::common::{Outcome, keep, rescue_with, setting};

const DEFAULT_SEEDS: u64 = 60;
const DEFAULT_SHRINK: u64 = 300;
/// Shrinking costs hundreds of salvages, and a few small cases are enough to start on.
const SHRUNK_FAILURES: usize = 3;
/// This plus N is the seed of `Scenario::basic(N)`.
const BASIC: u64 = 1_000_000_000;
/// Every seed that has broken a promise.
const KNOWN_SEEDS: &str = include_str!("property_seeds.txt");

/// Those of them that still do, each behind the name of its [`Failure`]. They run like the others, and the list must
/// follow when one gets better or worse.
const OPEN_SEEDS: &str = include_str!("property_open_seeds.txt");

/// A case is noisy if more than this share of its untouched rows have a note.
const NOISY: f64 = 0.25;
/// Notes on everything would keep every promise, and tell nobody anything.
const MOST_NOISY_CASES: f64 = 0.10;
const MOST_NOTED_ROWS: f64 = 0.05;

/// The share of cases that may need each excuse, so that none grows unseen. Each is a little above its share of
/// the first 3,000 seeds.
fn most_cases(excuse: Excuse) -> f64 {
    match excuse {
        Excuse::ConsistentDatabase => 0.019,
        Excuse::StaleLogFits => 0.004,
        Excuse::ChangedValue => 0.028,
        Excuse::OtherMoment => 0.18,
        Excuse::LikeTablePage => 0.012,
        Excuse::UnknownTable => 0.011,
        Excuse::OnFreePage => 0.007,
        Excuse::BeforeShift => 0.005,
        Excuse::RivalVersion => 0.047,
        Excuse::OtherCount => 0.002,
        Excuse::OnlySqlTells => 0.018,
    }
}

/// How many of `cases` a share allows. Three standard deviations are added, so that any range of seeds can be run.
fn allowed(share: f64, cases: usize) -> f64 {
    let mean = share * cases as f64;
    (mean + 3.0 * mean.sqrt()).ceil()
}

/// How badly a seed fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Failure {
    /// A surviving row is not back as it was, and the report says so.
    MissedRow,
    /// Something in the report is wrong, but it does not say `complete`.
    UntrueReport,
    FalselyComplete,
}

fn open_seeds() -> BTreeMap<u64, Failure> {
    let of_line = |line: &'static str| {
        let (name, seeds) = line.split_once(' ').unwrap();
        let all = [Failure::MissedRow, Failure::UntrueReport, Failure::FalselyComplete];
        let failure = all.into_iter().find(|it| format!("{it:?}") == name).unwrap();
        seeds.split_whitespace().map(move |seed| (seed.parse().unwrap(), failure))
    };
    OPEN_SEEDS.lines().flat_map(of_line).collect()
}

/// What came of salvaging one wreck.
enum Trial {
    Judged(Box<Outcome>),
    RightlyRefused,
    Failed(String),
}

impl Trial {
    fn run(truth: &Truth, wreck: &Wreck) -> Self {
        let nothing_survives = wreck.survives.values().flatten().all(|survives| !survives);
        match catch_unwind(AssertUnwindSafe(|| rescue_with(truth, wreck, |_, _| {}))) {
            Ok(Ok(outcome)) => Self::Judged(Box::new(outcome)),
            Ok(Err(error)) if error.kind() == ErrorKind::NotADatabase && nothing_survives => Self::RightlyRefused,
            Ok(Err(error)) => Self::Failed(error.to_string()),
            Err(_) => Self::Failed("panicked".to_owned()),
        }
    }

    /// The first broken promise, if it got that far, and one line on what went wrong.
    fn failure(&self) -> Option<(Option<Promise>, String)> {
        match self {
            Self::Judged(outcome) => {
                let first = outcome.verdict.broken.iter().min_by_key(|breach| breach.promise)?;
                let mut counts = BTreeMap::new();
                outcome.verdict.broken.iter().for_each(|breach| *counts.entry(breach.promise).or_insert(0) += 1);
                Some((Some(first.promise), format!("{counts:?}: {}", first.detail)))
            }
            Self::RightlyRefused => None,
            Self::Failed(error) => Some((None, error.clone())),
        }
    }

    fn gravity(&self) -> Failure {
        let is_recall =
            |outcome: &Outcome| outcome.verdict.broken.iter().all(|it| it.promise == Promise::SurvivorsReturn);
        match self {
            Self::Judged(outcome) if outcome.report.complete => Failure::FalselyComplete,
            Self::Judged(outcome) if is_recall(outcome) => Failure::MissedRow,
            _ => Failure::UntrueReport,
        }
    }

    fn write(&self, truth: &Truth, folder: &Path) {
        fs::write(folder.join("truth.db"), &truth.image).unwrap();
        if let Self::Judged(outcome) = self {
            fs::write(folder.join("output.db"), fs::read(outcome.scene.output()).unwrap_or_default()).unwrap();
            fs::write(folder.join("report.json"), serde_json::to_vec_pretty(&outcome.report).unwrap()).unwrap();
            let broken = outcome.verdict.broken.iter().map(|it| format!("{:?}: {}\n", it.promise, it.detail));
            let excused = outcome.verdict.excused.iter().map(|(excuse, it)| format!("({excuse:?}) {}\n", it.detail));
            fs::write(folder.join("breaches.txt"), broken.chain(excused).collect::<String>()).unwrap();
        }
    }
}

/// How the seed failed, if it did, and its verdict.
fn check(seed: u64) -> (Option<Failure>, Verdict) {
    let scenario = seed.checked_sub(BASIC).map_or_else(|| Scenario::seeded(seed), Scenario::basic);
    let truth = scenario.truth().expect("the script is valid");
    let wreck = scenario.wreck(&truth);
    let trial = Trial::run(&truth, &wreck);
    let failure = trial.failure();
    if let Some((promise, line)) = &failure {
        eprintln!("seed {seed}: {:?}, {:?}, {:?}: {line}", trial.gravity(), wreck.applied, scenario.ending);
        let folder = keep(seed, &wreck.files).inspect(|folder| trial.write(&truth, folder));
        shrink(seed, scenario, *promise, folder.as_deref());
    }
    (
        failure.map(|_| trial.gravity()),
        if let Trial::Judged(outcome) = trial { outcome.verdict } else { Verdict::default() },
    )
}

fn shrink(seed: u64, scenario: Scenario, promise: Option<Promise>, kept: Option<&Path>) {
    static SHRUNK: AtomicUsize = AtomicUsize::new(0);
    let budget = setting("RESCUE_SHRINK").unwrap_or(DEFAULT_SHRINK) as usize;
    if budget == 0 || SHRUNK.fetch_add(1, Ordering::Relaxed) >= SHRUNK_FAILURES {
        return;
    }
    let fails = |truth: &Truth, wreck: &Wreck| Trial::run(truth, wreck).failure().is_some_and(|it| it.0 == promise);
    let smallest = scenario.shrink(budget, fails);
    let truth = smallest.truth().expect("the script is valid");
    let wreck = smallest.wreck(&truth);
    let trial = Trial::run(&truth, &wreck);
    eprintln!("seed {seed} shrinks to {}\n{smallest}", trial.failure().unwrap_or_default().1);
    if let Some(folder) = kept.map(|kept| kept.join("shrunk")) {
        fs::create_dir_all(&folder).unwrap();
        wreck.files.write(&folder);
        trial.write(&truth, &folder);
    }
}

fn check_all(seeds: &[u64]) -> BTreeMap<u64, (Option<Failure>, Verdict)> {
    let next = AtomicUsize::new(0);
    let work = || {
        let taken = std::iter::from_fn(|| seeds.get(next.fetch_add(1, Ordering::Relaxed)));
        taken.map(|&seed| (seed, check(seed))).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let workers: Vec<_> =
            (0..thread::available_parallelism().map_or(1, usize::from)).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

/// Prints how often each excuse was needed and how many notes were needless. Returns the figures that are too high.
fn summarise(verdicts: &[(u64, &Verdict)]) -> Vec<String> {
    let mut excesses = Vec::new();
    let mut bound = |line: String, found: f64, most: f64| {
        eprintln!("{line}");
        excesses.extend((found > most).then_some(line));
    };
    for excuse in Excuse::ALL {
        let uses = verdicts.iter().map(|(seed, it)| (*seed, it.excused.iter().filter(|it| it.0 == excuse).count()));
        let (seeds, breaches): (Vec<_>, Vec<_>) = uses.filter(|(_, count)| *count > 0).unzip();
        let (most, breaches) = (allowed(most_cases(excuse), verdicts.len()), breaches.iter().sum::<usize>());
        let (cases, first) = (seeds.len(), &seeds[..seeds.len().min(5)]);
        bound(
            format!("{excuse:?}: {cases} cases (at most {most}), {breaches} breaches, seeds {first:?}"),
            cases as f64,
            most,
        );
    }
    let rows = |verdict: &Verdict| {
        let tables = verdict.recall.values();
        tables.fold((0.0, 0.0), |sum, it| (sum.0 + it.untouched_with_notes as f64, sum.1 + it.untouched as f64))
    };
    let (noted, untouched): (Vec<f64>, Vec<f64>) = verdicts.iter().map(|(_, verdict)| rows(verdict)).unzip();
    let noisy = noted.iter().zip(&untouched).filter(|(noted, all)| **noted > NOISY * **all).count();
    let most = allowed(MOST_NOISY_CASES, verdicts.len());
    bound(format!("noisy: {noisy} cases (at most {most})"), noisy as f64, most);
    // Notes come a case at a time, so the allowance for chance is in cases too.
    let most = allowed(MOST_NOTED_ROWS, verdicts.len()) / verdicts.len().max(1) as f64;
    let share = noted.iter().sum::<f64>() / untouched.iter().sum::<f64>().max(1.0);
    bound(format!("untouched rows with a note: {:.2}% (at most {:.2}%)", 100.0 * share, 100.0 * most), share, most);
    excesses
}

#[test]
fn combined_damage_keeps_the_promises() {
    let (first, count) = (setting("RESCUE_FIRST_SEED"), setting("RESCUE_SEEDS"));
    let (start, list) = (first.unwrap_or(0), std::env::var("RESCUE_SEED_LIST").ok());
    let range = start..start + if list.is_some() { 0 } else { count.unwrap_or(DEFAULT_SEEDS) };
    let known = list.as_deref().unwrap_or(if first.is_some() && count.is_some() { "" } else { KNOWN_SEEDS });
    let known = known.split_whitespace().map(|seed| seed.parse().unwrap());
    let results = check_all(&Vec::from_iter(range.clone().chain(known).collect::<BTreeSet<_>>()));
    // The known seeds are no fair sample, so they stay out of the shares.
    let sample: Vec<_> = results.range(range.clone()).map(|(&seed, (_, verdict))| (seed, verdict)).collect();
    let excesses = summarise(&sample);
    let mut failures = BTreeMap::new();
    results.range(range).filter_map(|(_, (failure, _))| *failure).for_each(|it| *failures.entry(it).or_insert(0) += 1);
    eprintln!("of {} seeds in a row: {failures:?}", sample.len());
    let failed = results.values().filter(|(failure, _)| failure.is_some()).count();
    eprintln!("{failed} of {} seeds fail", results.len());
    let listed = open_seeds();
    let changes = results.iter().map(|(seed, (failure, _))| (seed, listed.get(seed).copied(), *failure));
    let changes: Vec<_> = changes.filter(|(_, listed, found)| listed != found).collect();
    assert!(changes.is_empty(), "not as property_open_seeds.txt says (seed, listed, found): {changes:?}");
    assert!(excesses.is_empty(), "too many: {excesses:#?}");
}

#[test]
fn a_report_names_each_finding_and_each_page_of_a_range_once() {
    fn has_repeats<T: Ord>(items: &[T]) -> bool {
        items.iter().collect::<BTreeSet<_>>().len() < items.len()
    }
    // Two pointers lead to one page in the first, and several doubts fall on one page in the second.
    for seed in [616, 1990] {
        let scenario = Scenario::seeded(seed);
        let truth = scenario.truth().unwrap();
        let report = rescue_with(&truth, &scenario.wreck(&truth), |_, _| {}).unwrap().report;
        assert!(!has_repeats(&report.assessment.findings), "seed {seed}");
        let mut ranges = report.assessment.tables.values().flat_map(|table| &table.skipped_ranges);
        assert!(!ranges.any(|range| has_repeats(&range.pages)), "seed {seed}");
    }
}
