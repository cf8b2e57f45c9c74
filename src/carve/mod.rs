//! Deleted, superseded and uncommitted records, from every part of a database and its logs that still holds them.
//!
//! ```no_run
//! use std::ops::ControlFlow;
//! use sqlite_rescue::carve;
//!
//! let summary = carve::records("state.db".as_ref(), &carve::Options::default(), &(), |record| {
//!     println!("{:?} {:?}", record.table, record.values);
//!     ControlFlow::Continue(())
//! })?;
//! # Ok::<(), sqlite_rescue::Error>(())
//! ```

mod attribute;
mod cell_layout;
mod chains;
mod dedupe;
mod describe;
mod ending;
mod evidence;
mod image_refs;
mod outliers;
mod output;
mod profile;
mod rebuild;
mod record;
mod scan;
mod table_models;
mod work_budget;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

pub(crate) use describe::convert;
#[cfg(feature = "cli")]
pub(crate) use output::text::literal;
pub use output::{Destination, Format, export};
pub use record::{Confidence, FORMAT_VERSION, Fragment, Record, Region, Status, Summary, Value, WalPosition};

use self::cell_layout::Hit;
use self::chains::Chains;
use self::dedupe::Kept;
use self::evidence::Evidence;
use self::table_models::ModelId;
use crate::error::{Error, ErrorKind, Result};
use crate::finding::Code;
use crate::progress::{Progress, Stage};
use crate::resolve::Resolved;
use crate::source::{ReadOptions, Source, with_threads};
use crate::words::counted;

/// Which records are wanted. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How the source is read.
    pub read: ReadOptions,
    /// If not empty, only records that are or could be from these tables. Dropped tables count.
    pub tables: Vec<String>,
    /// Records with less are counted, but not returned.
    pub min_confidence: Confidence,
}

/// Hands each dead record of `source` to `visit`, table by table, until that breaks off.
pub fn records(
    source: &Path,
    options: &Options,
    progress: &dyn Progress,
    visit: impl FnMut(Record) -> ControlFlow<()>,
) -> Result<Summary> {
    records_of(Arc::new(Source::open(source, &options.read)?), options, progress, visit)
}

/// As [`records`], for a source that is open or in memory.
pub(crate) fn records_of(
    source: Arc<Source>,
    options: &Options,
    progress: &dyn Progress,
    mut visit: impl FnMut(Record) -> ControlFlow<()>,
) -> Result<Summary> {
    let carving = Carving::new(source, options, progress)?;
    let _ = carving.records().try_for_each(&mut visit);
    Ok(carving.finish())
}

/// The records of a source: found and sorted, but not yet decoded.
struct Carving {
    evidence: Evidence,
    kept: Vec<Kept>,
    summary: Summary,
}

impl Carving {
    fn new(source: Arc<Source>, options: &Options, progress: &dyn Progress) -> Result<Self> {
        with_threads(&options.read, || {
            let resolved = Resolved::of(&source, &options.read, progress)?;
            let (mut evidence, mut summary) = (Evidence::gather(resolved), Summary::default());
            check_table_names(&evidence, options)?;
            let hits = search(&mut evidence, &mut summary, progress);
            let kept = select(&evidence, hits, options, &mut summary);
            Ok(Self { evidence, kept, summary })
        })
    }

    /// Each is decoded when it is asked for, so memory does not grow with the values.
    fn records(&self) -> impl Iterator<Item = Record> {
        self.kept.iter().map(|kept| self.evidence.describe(kept))
    }

    /// The most values that a record has.
    fn widest(&self) -> usize {
        let columns = |hit: &Hit| hit.models.iter().map(|&id| self.evidence.models.get(id).table.columns.len()).max();
        self.kept.iter().map(|kept| columns(&kept.hit).unwrap_or(0).max(kept.hit.layout.width)).max().unwrap_or(0)
    }

    fn finish(mut self) -> Summary {
        let pager = &self.evidence.survey.pages.pager;
        if pager.replay().foreign {
            self.summary.warnings.push("A log that belongs to another database was left out.".to_owned());
        }
        let flaws = pager.source.findings();
        let mut gaps = flaws.iter().filter(|it| matches!(it.code, Code::SourceUnreadable | Code::ArchiveCut));
        if let Some(first) = gaps.next() {
            let others = match gaps.count() as u64 {
                0 => String::new(),
                more => format!(" So it is with {}.", counted(more, "more range")),
            };
            self.summary.warnings.push(format!("{}{others} Records may be missing.", first.message));
        }
        if !pager.source.unchanged() {
            self.summary.warnings.push("The source changed while it was being read; carve a copy.".to_owned());
        }
        self.summary
    }
}

fn check_table_names(evidence: &Evidence, options: &Options) -> Result<()> {
    let is_known = |name: &str| evidence.models.iter().any(|(_, model)| model.answers_to(name, &evidence.survey));
    let Some(unknown) = options.tables.iter().find(|wanted| !is_known(wanted)) else { return Ok(()) };
    let cause = format!("it stores no rows under the name {unknown}, in a live table or a dropped one");
    let next_step = "Carve without --table to see every record, those of unknown tables too.";
    Err(Error::new(ErrorKind::Usage, evidence.survey.pages.pager.source.main.path(), cause, next_step))
}

/// Reads every page image, and follows the chains of what it finds.
fn search(evidence: &mut Evidence, summary: &mut Summary, progress: &dyn Progress) -> Vec<Hit> {
    let Evidence { survey, models, image_refs, .. } = &*evidence;
    progress.begin(Stage::Scan, image_refs.len() as u64);
    let results = evidence.scan_images(&Vec::from_iter(0..image_refs.len()), progress);
    let (blank, used) = results.iter().fold((0, 0), |(blank, used), it| (blank + it.blank, used + it.used));
    summary.wiped = blank > 9 * used;
    let abandoned: Vec<_> = image_refs.iter().zip(&results).filter(|(_, scanned)| scanned.abandoned).collect();
    if !abandoned.is_empty() {
        let first = abandoned.iter().find_map(|(image_ref, _)| image_ref.page);
        let (count, first) = (abandoned.len(), first.map(|it| format!(", from page {}", it.get())).unwrap_or_default());
        summary
            .warnings
            .push(format!("Pages that allow too many readings were searched only in part: {count}{first}."));
    }
    let mut hits: Vec<_> = results.into_iter().flat_map(|scanned| scanned.hits).collect();
    evidence.chains = Chains::settle(survey, models, image_refs, &hits);
    for hit in hits.iter_mut().filter(|hit| evidence.chains.has(hit)) {
        hit.confidence = hit.confidence.min(Confidence::Medium);
    }
    hits.into_par_iter().filter(|hit| evidence.is_meaningful(hit)).collect()
}

/// Leaves out live rows, repeats and what the options do not ask for.
fn select(evidence: &Evidence, mut hits: Vec<Hit>, options: &Options, summary: &mut Summary) -> Vec<Kept> {
    let models = &evidence.models;
    let is_asked_for =
        |&id: &ModelId| options.tables.iter().any(|name| models.get(id).answers_to(name, &evidence.survey));
    let all = hits.len();
    hits.retain(|hit| match options.tables.is_empty() {
        true => hit.models.is_empty() || hit.models.iter().any(|&id| !models.get(id).is_derived()),
        false => hit.models.iter().any(is_asked_for),
    });
    if options.tables.is_empty() {
        summary.index_workings = (all - hits.len()) as u64;
    }
    let (mut kept, live_copies) = dedupe::dedupe(evidence, hits);
    outliers::doubt(evidence, &mut kept);
    let found = kept.len();
    kept.retain(|it| it.hit.confidence >= options.min_confidence);
    kept.par_sort_by(|Kept { hit: a, .. }, Kept { hit: b, .. }| {
        let place = |hit: &Hit| (hit.layout.cell.rowid, hit.image_ref, std::cmp::Reverse(hit.layout.cell.start));
        (&a.models, place(a)).cmp(&(&b.models, place(b)))
    });
    summary.live_copies = live_copies;
    summary.records = kept.len() as u64;
    summary.below_confidence = (found - kept.len()) as u64;
    kept
}
