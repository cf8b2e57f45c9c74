//! Views of a file's structure, as text for people or as one JSON object a line.

mod commits;
mod diff;
mod freelist;
mod header;
mod journal;
mod json_schema;
mod map;
mod not_there;
mod options;
mod output;
mod page;
mod page_facts;
mod tree;
mod wal;

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

pub(crate) use commits::{Outcome, Transaction, transactions};
pub use json_schema::DumpLine;
pub(crate) use map::in_batches;
pub use options::{DUMP_VERSION, DumpFormat, DumpOptions, PageImage, View};
pub(crate) use page::annotated;
pub(crate) use page_facts::{Entry, Kind, PageFacts, State};

use self::output::Output;
use crate::error::{Error, Result};
use crate::finding::Findings;
use crate::progress::Progress;
use crate::resolve::Resolved;
use crate::source::{ReadOptions, Source, with_threads};

/// Writes one view of `source` to `out`, as it is produced.
///
/// ```no_run
/// use sqlite_rescue::{DumpOptions, View, dump};
///
/// let mut options = DumpOptions::default();
/// options.view = View::Map;
/// dump("state.db".as_ref(), &options, &mut std::io::stdout(), &())?;
/// # Ok::<(), sqlite_rescue::Error>(())
/// ```
pub fn dump(source: &Path, options: &DumpOptions, out: &mut (dyn Write + Send), progress: &dyn Progress) -> Result<()> {
    let source = Arc::new(Source::open(source, &options.read)?);
    with_threads(&options.read, || dump_source(source, options, out, progress))
}

/// [`dump`] for a source that is already open, on the current thread pool.
pub(crate) fn dump_source(
    source: Arc<Source>,
    options: &DumpOptions,
    out: &mut dyn Write,
    progress: &dyn Progress,
) -> Result<()> {
    let mut resolved = Resolved::of(&source, &options.read, progress)?;
    resolved.survey.pages.pager.note_read_errors();
    let (facts, survey) = (PageFacts::of(&resolved), &resolved.survey);
    let mut out = Output::new(out, options.format);
    let written = match &options.view {
        View::Header => header::write(&facts, &mut out),
        View::Map => map::write(&facts, &mut out),
        View::Pages(range) => page::write(&facts, page::select(&facts, range, options.image)?, &mut out),
        View::RawPages(range) => page::write_raw(&facts, page::select(&facts, range, options.image)?, &mut out),
        View::Tree(name) => tree::write(&facts, &tree::select(survey, name)?, &mut out),
        View::Freelist => freelist::write(&facts, &mut out),
        View::WalFrames => wal::write(&facts, &mut out),
        View::JournalRecords => journal::write(&facts, &mut out),
        View::Diff(path) => {
            diff::write(&facts, &PageFacts::of(&resolve_other(path, &options.read, progress)?), &mut out)
        }
    };
    let is_late = !survey.pages.pager.is_up_to_date() && !matches!(options.view, View::RawPages(_));
    let late = is_late.then(|| survey.pages.pager.source.findings());
    let written = written.and_then(|()| out.findings(late.iter().flat_map(Findings::iter)));
    written.and_then(|()| out.finish()).map_err(|error: io::Error| Error::io(Path::new("the output"), "write", error))
}

fn resolve_other(path: &Path, options: &ReadOptions, progress: &dyn Progress) -> Result<Resolved> {
    let plain = options.for_another_file();
    Resolved::of(&Arc::new(Source::open_backup(path, &plain)?), &plain, progress)
}
