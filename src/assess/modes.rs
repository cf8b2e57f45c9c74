//! The ways to inspect that only the command offers.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::assessment;
use crate::error::{Error, Result};
use crate::finding::{Code, Severity};
use crate::plan::{Plan, RecoveryOptions};
use crate::platform::PendingFile;
use crate::progress::Progress;
use crate::report::{Assessment, Inspection};
use crate::source::{Inputs, Source, with_threads};

/// How often a watchdog reads a file that keeps changing before it goes by what it saw.
const WATCHDOG_TRIES: usize = 3;

/// An inspection without the list of files. Their hashes can take longer than all the rest.
pub fn unhashed(source: &Path, options: &RecoveryOptions, progress: &dyn Progress) -> Result<Assessment> {
    with_threads(&options.read, || {
        let plan = Plan::build(Arc::new(Source::open(source, &options.read)?), options, progress)?;
        Ok(assessment(&plan, &plan.findings, Vec::new()))
    })
}

/// Inspects a live file, in which a write can look like damage. `None` if all is well.
pub fn watch(source: &Path, options: &RecoveryOptions) -> Result<Option<Assessment>> {
    let mut found = unhashed(source, options, &())?;
    for _ in 1..WATCHDOG_TRIES {
        if !found.source.unchanged && shows_damage(&found) {
            found = unhashed(source, options, &())?;
        }
    }
    Ok((shows_damage(&found) || found.holders.iter().any(|holder| holder.deleted)).then_some(found))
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
