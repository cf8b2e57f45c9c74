//! The steps of a carving, in order.

use std::sync::Arc;

use rayon::prelude::*;

use super::cell_layout::{EntryHit, Hit};
use super::chains::Chains;
use super::dedupe::{self, Kept};
use super::describe::Describer;
use super::evidence::Evidence;
use super::fate::{self, Fate};
use super::options::Options;
use super::outliers;
use super::record::{Confidence, FreeSpace, Kind, Record, Summary};
use super::table_models::ModelId;
use super::traces::{self, Entry, OverflowRun, Words};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::Code;
use crate::progress::{Progress, Stage};
use crate::resolve::{read_hints, resolve};
use crate::schema;
use crate::source::{Source, SourceFile, with_threads};
use crate::words::counted;

/// Carves `source`, and lets `read` take the records on the calling thread.
pub fn with_carving(
    source: &Arc<Source>,
    options: &Options,
    progress: &dyn Progress,
    read: impl FnOnce(&Carving<'_>) -> Result<()>,
) -> Result<Summary> {
    let hints = with_threads(&options.read, || read_hints(&options.read))?;
    let resolved = with_threads(&options.read, || resolve(source, &options.read, &hints, progress))?;
    let is_gone = |entry: &schema::Entry| resolved.survey.schema.find(&entry.name).is_none();
    let supplied: Vec<_> =
        hints.entries.into_iter().filter(is_gone).map(|it| schema::Entry { root: None, ..it }).collect();
    let carving = with_threads(&options.read, || {
        let carve = || Carving::new(Evidence::gather(&resolved.survey, &resolved.pages, &supplied), options, progress);
        let (carving, files) = rayon::join(carve, || source.files().map(SourceFile::describe).collect());
        let mut carving = carving?;
        carving.summary.files = files;
        Ok(carving)
    })?;
    read(&carving)?;
    Ok(carving.finish())
}

/// The records of a source: found, judged and sorted, but not yet decoded.
pub struct Carving<'a> {
    pub evidence: Evidence<'a>,
    pub rows: Vec<(Kept, Fate)>,
    entries: Vec<Entry>,
    words: Vec<Words>,
    overflow: Vec<OverflowRun>,
    pub summary: Summary,
}

/// What the page images gave.
struct Found {
    hits: Vec<Hit>,
    entries: Vec<EntryHit>,
    /// For each image.
    space: Vec<FreeSpace>,
}

impl<'a> Carving<'a> {
    pub fn new(mut evidence: Evidence<'a>, options: &Options, progress: &dyn Progress) -> Result<Self> {
        check_table_names(&evidence, options)?;
        let mut summary = Summary { tool_version: env!("CARGO_PKG_VERSION").to_owned(), ..Summary::default() };
        let Found { hits, entries, mut space } = search(&mut evidence, &mut summary, progress);
        let overflow = traces::overflow_runs(&evidence, &hits, &mut space);
        summary.free_space = space.into_iter().fold(FreeSpace::default(), |all, one| FreeSpace {
            bytes: all.bytes + one.bytes,
            zeros: all.zeros + one.zeros,
            unexplained: all.unexplained + one.unexplained,
        });
        let is_asked_for = |name: &str| {
            options.tables.is_empty() || options.tables.iter().any(|wanted| wanted.eq_ignore_ascii_case(name))
        };
        let searches = traces::searches(evidence.survey, is_asked_for);
        let wants_words = options.wants(Kind::SearchWords);
        summary.has_unread_words = !wants_words && !searches.is_empty();
        let is_block =
            |hit: &&Hit| wants_words && hit.sole_model().is_some_and(|id| evidence.models.get(id).is_derived());
        let blocks: Vec<_> = hits.iter().filter(is_block).cloned().collect();

        let (kept, live_copies) = select(&evidence, hits, options, &mut summary);
        let fates = fate::judge(&evidence, &kept, &live_copies, &entries);
        let rows: Vec<_> = kept.into_iter().zip(fates).collect();
        let entries = traces::lone_entries(&evidence, entries, &rows, is_asked_for);
        let words = searches.iter().filter(|_| wants_words).flat_map(|it| traces::words(&evidence, it, &blocks, &rows));
        let words = words.collect();
        let overflow = if options.tables.is_empty() { overflow } else { Vec::new() };
        let mut carving = Self { evidence, rows, entries, words, overflow, summary };
        carving.keep_wanted(options);
        Ok(carving)
    }

    fn keep_wanted(&mut self, options: &Options) {
        fn keep<T>(
            all: &mut Vec<T>,
            kind: Kind,
            confidence: fn(&T) -> Confidence,
            options: &Options,
            summary: &mut Summary,
        ) {
            let (found, is_wanted) = (all.len(), options.wants(kind));
            all.retain(|it| is_wanted && confidence(it) >= options.min_confidence);
            summary.records += all.len() as u64;
            if is_wanted {
                summary.below_confidence += (found - all.len()) as u64;
            } else if kind != Kind::Row {
                summary.other_traces += found as u64;
            }
        }
        let summary = &mut self.summary;
        keep(&mut self.rows, Kind::Row, |(kept, _)| kept.hit.confidence, options, summary);
        keep(&mut self.entries, Kind::IndexEntry, |entry| entry.hit.confidence, options, summary);
        keep(&mut self.words, Kind::SearchWords, |words| words.confidence, options, summary);
        keep(&mut self.overflow, Kind::Overflow, |_| Confidence::Medium, options, summary);
    }

    /// Each is decoded when it is asked for, so memory does not grow with the values.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let describer = Describer { evidence: &self.evidence, summary: &self.summary };
        (self.rows.iter().map(move |(kept, fate)| describer.row(kept, fate)))
            .chain(self.entries.iter().map(move |entry| describer.entry(entry)))
            .chain(self.words.iter().map(move |words| describer.words(words)))
            .chain(self.overflow.iter().map(move |run| describer.overflow(run)))
    }

    /// The most values that a record has.
    pub fn widest(&self) -> usize {
        let columns = |hit: &Hit| hit.models.iter().map(|&id| self.evidence.models.get(id).table.columns.len()).max();
        let rows = self.rows.iter().map(|(kept, _)| columns(&kept.hit).unwrap_or(0).max(kept.hit.layout.width));
        let entries = self.entries.iter().map(|entry| entry.hit.fields.len());
        let words = self.words.iter().map(|words| words.texts.len());
        rows.chain(entries).chain(words).chain(self.overflow.first().map(|_| 1)).max().unwrap_or(0)
    }

    fn finish(mut self) -> Summary {
        let pager = &self.evidence.survey.pages.pager;
        if pager.replay().foreign {
            self.summary.warnings.push("A log that belongs to another database was left out.".to_owned());
        }
        let flaws = pager.source.findings();
        let doubts = flaws.iter().filter(|it| it.code == Code::LogUnpaired);
        self.summary.warnings.extend(doubts.map(|it| it.message.clone()));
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
    let is_known = |name: &str| evidence.models.iter().any(|(_, model)| model.answers_to(name, evidence.survey));
    let is_search = |name: &str| {
        options.wants(Kind::SearchWords)
            && !traces::searches(evidence.survey, |it| it.eq_ignore_ascii_case(name)).is_empty()
    };
    let Some(unknown) = options.tables.iter().find(|wanted| !is_known(wanted) && !is_search(wanted)) else {
        return Ok(());
    };
    let cause = format!("it stores no rows under the name {unknown}, in a live table or a dropped one");
    let next_step = "Carve without --table to see every record, those of unknown tables too.";
    Err(Error::new(ErrorKind::Usage, evidence.survey.pages.pager.source.main.path(), cause, next_step))
}

/// Reads every page image, and follows the chains of what it finds.
fn search(evidence: &mut Evidence, summary: &mut Summary, progress: &dyn Progress) -> Found {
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
    let (mut hits, mut entries, mut space) = (Vec::new(), Vec::new(), Vec::new());
    for scanned in results {
        hits.extend(scanned.hits);
        entries.extend(scanned.entries);
        space.push(scanned.space);
    }
    evidence.chains = Chains::settle(survey, models, image_refs, &hits);
    for hit in hits.iter_mut().filter(|hit| evidence.chains.has(hit)) {
        hit.confidence = hit.confidence.min(Confidence::Medium);
    }
    let is_meaningful = |hit: &Hit| {
        let has_alias = hit.models.iter().any(|&id| evidence.models.get(id).table.rowid_alias.is_some());
        evidence.with_stored(hit, |stored| stored.is_meaningful(has_alias))
    };
    Found { hits: hits.into_par_iter().filter(is_meaningful).collect(), entries, space }
}

/// Leaves out repeats and the tables that were not asked for. Returns the copies of live rows apart.
fn select(evidence: &Evidence, mut hits: Vec<Hit>, options: &Options, summary: &mut Summary) -> (Vec<Kept>, Vec<Hit>) {
    let models = &evidence.models;
    let is_asked_for =
        |&id: &ModelId| options.tables.iter().any(|name| models.get(id).answers_to(name, evidence.survey));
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
    kept.par_sort_by(|Kept { hit: a, .. }, Kept { hit: b, .. }| {
        let place = |hit: &Hit| (hit.layout.cell.rowid, hit.image_ref, std::cmp::Reverse(hit.layout.cell.start));
        (&a.models, place(a)).cmp(&(&b.models, place(b)))
    });
    summary.live_copies = live_copies.len() as u64;
    (kept, live_copies)
}
