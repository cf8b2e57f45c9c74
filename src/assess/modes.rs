//! The ways to inspect that only the command offers.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::assessment;
use crate::error::{Error, Result};
use crate::finding::{Code, Severity};
use crate::plan::{Plan, RecoveryOptions};
use crate::platform::PendingFile;
use crate::progress::Progress;
use crate::report::{Assessment, Inspection};
use crate::source::{Inputs, Source, live, with_threads};

/// How often a watchdog tries to catch a live file at rest.
const WATCHDOG_TRIES: usize = 4;
/// How long it waits for a reader's lock. An application that keeps the file locked for longer may never let go.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// An inspection without the list of files. Their hashes can take longer than all the rest.
pub fn unhashed(source: &Path, options: &RecoveryOptions, progress: &dyn Progress) -> Result<Assessment> {
    with_threads(&options.read, || {
        let plan = Plan::build(Arc::new(Source::open(source, &options.read)?), options, progress)?;
        Ok(assessment(&plan, &plan.findings, Vec::new()))
    })
}

/// Inspects a live file, in which a write can look like damage. `None` if all is well.
///
/// Where a reader would hold up writes, the first reading takes no lock, and only damage is read again under one.
pub fn watch(source: &Path, options: &RecoveryOptions) -> Result<Option<Assessment>> {
    let (found, is_damaged) = match (!live::has_wal_connections(source)).then(|| unhashed(source, options, &())) {
        Some(Ok(found)) if !shows_damage(&found) => (found, false),
        Some(Ok(found)) if found.source.unchanged && found.holders.is_empty() => (found, true),
        Some(Err(error)) if !source.exists() => return Err(error),
        // Even an error may come from a journal that went away while it was being opened.
        _ => read_at_rest(source, options)?,
    };
    Ok((is_damaged || found.holders.iter().any(|holder| holder.deleted)).then_some(found))
}

/// Reads a file that is in use between two writes, and says whether it is damaged.
fn read_at_rest(source: &Path, options: &RecoveryOptions) -> Result<(Assessment, bool)> {
    let (mut patience, mut steady_readings, mut lasting) = (LOCK_PATIENCE, 0, None::<BTreeSet<u32>>);
    let mut tries = 0;
    loop {
        let last = match live::open(source, &options.read, patience) {
            Ok(Some(moment)) => {
                let was_locked = moment.was_locked;
                let found = of_moment(moment, options)?;
                // A file's times are too coarse for one reading without a lock to be sure that nothing was written.
                steady_readings += 1;
                let is_damaged = shows_damage(&found);
                if was_locked || !is_damaged || steady_readings > 1 {
                    return Ok((found, is_damaged));
                }
                Ok(found)
            }
            _ => unhashed(source, options, &()),
        };
        if let Ok(ruined) = last.as_ref().map(ruined_pages) {
            lasting = Some(lasting.map_or(ruined.clone(), |earlier| &earlier & &ruined));
        }
        // The lock, if it can be had at all, is free between any two transactions.
        (patience, tries) = (patience / 4, tries + 1);
        if tries == WATCHDOG_TRIES {
            let (found, lasts) = (last?, lasting.is_some_and(|pages| !pages.is_empty()));
            let is_damaged = shows_damage(&found) && (found.source.unchanged || lasts);
            return Ok((found, is_damaged));
        }
    }
}

fn of_moment(moment: live::Moment, options: &RecoveryOptions) -> Result<Assessment> {
    let plan = with_threads(&options.read, || Plan::build(Arc::new(moment.source), options, &()))?;
    // Our own lock would count as that of a process which holds the file.
    drop(moment.lock);
    with_threads(&options.read, || Ok(assessment(&plan, &plan.findings, Vec::new())))
}

/// The pages whose own bytes are wrong. Writes can make one look so for a moment, but not at every reading.
fn ruined_pages(found: &Assessment) -> BTreeSet<u32> {
    let codes = [Code::HeaderDamaged, Code::PageZeroed, Code::PageGarbage, Code::PageDamaged];
    found.findings.iter().filter(|it| codes.contains(&it.code)).filter_map(|it| it.page).collect()
}

/// Damage other than that the file is being written to.
fn shows_damage(found: &Assessment) -> bool {
    let other = found.findings.iter().any(|it| it.severity > Severity::Info && it.code != Code::SourceChanged);
    found.damaged && (found.source.unchanged || other)
}

/// Writes the inspection of `source` to `path`.
pub fn save(
    source: &Path,
    options: &RecoveryOptions,
    inspection: &Inspection,
    path: &Path,
    overwrite: bool,
) -> Result<()> {
    let source = Source::open(source, &options.read)?;
    Inputs::of([&source], options.files()).check_output(path, "--report", overwrite)?;
    let file = PendingFile::create(path, Some(source.main.path()))?;
    let json = serde_json::to_vec_pretty(inspection).map_err(Into::into);
    json.and_then(|json| fs::write(file.path(), json)).map_err(|error| Error::io(path, "write the report", error))?;
    file.publish(overwrite)
}
