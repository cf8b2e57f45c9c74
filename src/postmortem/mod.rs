//! One self-contained HTML page that says what happened to a file.

mod budget;
mod findings;
mod map;
mod owners;
mod tables;
mod timeline;
mod view;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use crate::assess::assess;
use crate::error::{Error, Result};
use crate::plan::{Plan, RecoveryOptions};
use crate::platform::PendingFile;
use crate::progress::Progress;
use crate::report::Assessment;
use crate::source::{Inputs, Source, with_threads};

/// How a postmortem is made. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PostmortemOptions {
    /// How the source is read, and what fills its gaps.
    pub recovery: RecoveryOptions,
    /// Also show keys, sample rows and the bytes of pages, the damaged ones first.
    pub include_data: bool,
    /// Replace a file that is at the output's path, unless it is an input.
    pub overwrite: bool,
}

/// Writes a page about `source` to `output`, and returns what the page says.
///
/// The page needs no network, and without [`PostmortemOptions::include_data`] it holds no row values or page bytes.
pub fn postmortem(
    source: &Path,
    output: &Path,
    options: &PostmortemOptions,
    progress: &dyn Progress,
) -> Result<Assessment> {
    let source = Arc::new(Source::open(source, &options.recovery.read)?);
    Inputs::of([&*source], options.recovery.files()).check_output(output, "--output", options.overwrite)?;
    let like = Some(source.main.path()).filter(|_| options.include_data);
    let pending = PendingFile::create(output, like)?;
    let mut html = Vec::new();
    let assessment =
        with_threads(&options.recovery.read, || postmortem_of_source(source.clone(), options, &mut html, progress))?;
    let written = File::create(pending.path()).and_then(|mut file| file.write_all(&html));
    written.map_err(|error| Error::io(output, "write", error))?;
    pending.publish(options.overwrite).map(|()| assessment)
}

/// [`postmortem`] for a source that is already open, on the current thread pool.
pub(crate) fn postmortem_of_source(
    source: Arc<Source>,
    options: &PostmortemOptions,
    out: &mut dyn Write,
    progress: &dyn Progress,
) -> Result<Assessment> {
    let plan = Plan::build(source, &options.recovery, progress)?;
    if options.include_data {
        plan.survey.pages.pager.require_plain("a page with --include-data")?;
    }
    let assessment = assess(&plan);
    let html = view::render(&plan, &assessment, options.include_data).map_err(io::Error::other);
    let written = html.and_then(|html| out.write_all(html.as_bytes()));
    written.map(|()| assessment).map_err(|error| Error::io(Path::new("the output"), "write", error))
}
