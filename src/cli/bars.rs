//! Progress on stderr, if that is a terminal.

use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, WeakProgressBar};

use crate::progress::{Progress, Stage};

/// The newest bar.
static SHOWN: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

/// Keeps the bar from drawing over a question.
pub fn while_hidden<T>(ask: impl FnOnce() -> T) -> T {
    let bar = SHOWN.lock().unwrap_or_else(PoisonError::into_inner).as_ref().and_then(WeakProgressBar::upgrade);
    bar.unwrap_or_else(ProgressBar::hidden).suspend(ask)
}

/// One bar that shows each stage in turn, and is gone once dropped.
pub struct Bars(ProgressBar);

impl Bars {
    pub fn new() -> Self {
        Self::shown_if(true)
    }

    pub fn shown_if(shown: bool) -> Self {
        let target = if shown { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let bar = ProgressBar::with_draw_target(None, target);
        *SHOWN.lock().unwrap_or_else(PoisonError::into_inner) = Some(bar.downgrade());
        Self(bar)
    }
}

impl Progress for Bars {
    fn begin(&self, stage: Stage, total: u64) {
        let (name, count) = match stage {
            Stage::Scan => ("Reading", "{human_pos}/{human_len} pages"),
            Stage::Plan => ("Planning", "{pos}/{len} tables"),
            Stage::Write => ("Writing", "{human_pos}/{human_len} rows"),
            Stage::Index => ("Indexing", "{pos}/{len} indexes"),
            Stage::Verify => ("Verifying", "{pos}/{len} checks"),
            Stage::Copy => ("Copying", "{bytes}/{total_bytes}"),
        };
        if let Ok(style) = ProgressStyle::with_template(&format!("{name:>9} [{{bar:30}}] {count} {{elapsed}}")) {
            self.0.set_style(style.progress_chars("=> "));
        }
        self.0.update(|state| {
            state.set_pos(0);
            state.set_len(total);
        });
        if !self.0.is_hidden() {
            // The clock moves through a long step, such as building one large index.
            self.0.enable_steady_tick(std::time::Duration::from_millis(200));
        }
    }

    fn advance(&self, units: u64) {
        self.0.inc(units);
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
