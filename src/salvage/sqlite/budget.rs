//! How much work the SQL in a file may cause.
//!
//! Steps of SQLite's machine are counted, which gives the same answer on every run. But one step can call a function
//! on megabytes, so processor time is counted too, with an allowance that only such calls use up.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::platform::thread_time;

/// Steps between two looks at the budget.
pub const STEPS_PER_TICK: u64 = 1000;
/// What even the smallest file is allowed: far more than SQL written by hand needs on a few rows.
const LEAST_STEPS: u64 = 20_000_000;
/// The same in processor time, with a margin for slow machines.
const LEAST_TIME: Duration = Duration::from_secs(1);
/// A hundred times what SQLite needs to check a file, and tens of times what it needs to index its text.
const MICROS_PER_BYTE: u64 = 5;
/// How far one call's worst case may run over. Honest calls take a tiny part of theirs.
const MOST_OVERRUN: Duration = Duration::from_secs(10);
/// How many whole budgets a salvage may use, however many statements it has.
const BUDGETS: u32 = 4;
/// Asking for the processor time is a system call, so it waits for this much on the clock.
const CLOCK_INTERVAL: Duration = Duration::from_millis(5);

/// The processor time that all connections to one output have spent under a budget.
#[derive(Clone, Debug, Default)]
pub struct TimeSpent {
    micros: Arc<AtomicU64>,
}

impl TimeSpent {
    fn spent(&self) -> Duration {
        Duration::from_micros(self.micros.load(Relaxed))
    }
}

/// One connection's budget. Until one is set, anything goes.
#[derive(Clone)]
pub struct Meter {
    time_spent: TimeSpent,
    budget: Arc<Mutex<Option<Budget>>>,
}

struct Budget {
    steps: u64,
    time: Duration,
    /// The clock and the processor time at the last look.
    looked: (Instant, Duration),
}

impl Meter {
    pub fn new(time_spent: &TimeSpent) -> Self {
        Self { time_spent: time_spent.clone(), budget: Arc::default() }
    }

    fn budget(&self) -> MutexGuard<'_, Option<Budget>> {
        self.budget.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_running(&self) -> bool {
        self.budget().is_some()
    }

    /// Starts a new budget.
    pub fn allow(&self, file_bytes: u64, steps_per_byte: u64) {
        let whole = LEAST_TIME + Duration::from_micros(file_bytes.saturating_mul(MICROS_PER_BYTE));
        // When nothing is left, a statement that ends before the first look still gets its answer.
        let time = whole.min((whole * BUDGETS).saturating_sub(self.time_spent.spent()));
        let steps = file_bytes.saturating_mul(steps_per_byte).saturating_add(LEAST_STEPS);
        *self.budget() = Some(Budget { steps, time, looked: (Instant::now(), thread_time()) });
    }

    /// Counts `steps` that were taken. False if the budget is used up, or a call that takes `needed` would far overrun it.
    pub fn affords(&self, steps: u64, needed: Duration) -> bool {
        let mut budget = self.budget();
        let Some(budget) = budget.as_mut() else { return true };
        budget.steps = budget.steps.saturating_sub(steps);
        if budget.looked.0.elapsed() >= CLOCK_INTERVAL {
            let now = thread_time();
            let spent = now.saturating_sub(budget.looked.1);
            self.time_spent.micros.fetch_add(spent.as_micros() as u64, Relaxed);
            (budget.time, budget.looked) = (budget.time.saturating_sub(spent), (Instant::now(), now));
            budget.steps = if budget.time.is_zero() { 0 } else { budget.steps };
        }
        budget.steps > 0 && needed <= if budget.time.is_zero() { CLOCK_INTERVAL } else { budget.time + MOST_OVERRUN }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_run_out_in_proportion_to_the_file() {
        let meter = Meter::new(&TimeSpent::default());
        assert!(meter.affords(u64::MAX, Duration::MAX));
        meter.allow(1000, 7);
        assert!(meter.affords(LEAST_STEPS + 6999, Duration::ZERO));
        assert!(!meter.affords(1, Duration::ZERO));
    }

    #[test]
    fn all_connections_share_one_allowance_of_time() {
        let (time_spent, half) = (TimeSpent::default(), LEAST_TIME / 2);
        let meter = Meter::new(&time_spent);
        meter.allow(0, 0);
        assert!(meter.affords(0, half) && !meter.affords(0, 3 * half + MOST_OVERRUN));
        time_spent.micros.store((LEAST_TIME * BUDGETS).as_micros() as u64, Relaxed);
        meter.allow(0, 0);
        assert!(!meter.affords(0, half));
    }
}
