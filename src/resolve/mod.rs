//! The driver: it proposes a reading of the logs and pins on pages, until the audit has nothing to add.
//!
//! Every command reads the [`Resolved`] that comes out, so none can disagree with another about a log or an owner.

mod as_of;
mod attempt;
mod hints;
mod journal;
mod journal_signs;
mod log_findings;
mod logs;
mod objection;
mod wal;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use as_of::worst_in_first_state;
pub use hints::read_hints;

use self::attempt::Attempts;
use self::logs::LogChoice;
use crate::audit::{self, PageAudit, RowCheck, TableRows, check_pages, check_rows};
use crate::error::Result;
use crate::finding::{Code, Finding, Findings, Severity};
use crate::layout::{Summary, find_checked_pages, rescan_logged};
use crate::pager::{Pager, Replay};
use crate::progress::Progress;
use crate::schema::ObjectId;
use crate::source::{ReadOptions, Source};
use crate::survey::{Catalog, Hints, Pins, Survey, View, assign, catalog};
use crate::thresholds::MOST_ROUNDS;

/// One reading of a source, with every page given out and accounted for.
pub struct Resolved {
    pub survey: Survey,
    pub pages: PageAudit,
    /// All that needs no reading of rows, but for those of the tables' gaps and of the source's files.
    pub findings: Findings,
    /// Those of them that are about the file's layout and logs, and so hold whoever gets which page.
    file_findings: Findings,
    /// If the choice of logs has needed it.
    rows: Option<RowCheck>,
}

pub fn resolve(
    source: &Arc<Source>,
    options: &ReadOptions,
    hints: &Hints,
    progress: &dyn Progress,
) -> Result<Resolved> {
    let mut findings = Findings::default();
    let (main, summaries) = find_checked_pages(source, options, &hints.copies, &mut findings, progress)?;
    let summaries = Arc::new(summaries);
    let read = |hints: &Hints| {
        settle(&main, &summaries, hints, findings.clone(), |attempts| logs::choose(&main, options, attempts), progress)
    };
    let mut last = read(hints);
    // If the schema has lost only pointers, what another file adds to it has been dropped since.
    if last.survey.catalog.may_need_no_hints() {
        let unaided = read(&Hints { entries: Vec::new(), ..hints.clone() });
        let has_borrowed_rows = last.survey.trees.iter().any(|tree| tree.borrowed && !tree.units.is_empty());
        if unaided.has_every_definition() || (last.has_every_definition() && !has_borrowed_rows) {
            last = unaided;
        }
    }
    match options.as_of {
        Some(commit) => as_of::rewind(last, commit, hints, progress),
        None => Ok(last),
    }
}

/// `choose` either decides about the logs, or names a reading of them that it needs to see first.
fn settle(
    main: &Pager,
    summaries: &Arc<Vec<Summary>>,
    hints: &Hints,
    mut file_findings: Findings,
    choose: impl Fn(&Attempts<'_>) -> Result<LogChoice, Replay>,
    progress: &dyn Progress,
) -> Resolved {
    let mut attempts = Attempts::new(progress);
    let read_schema = |replay| {
        let pager = main.replaying(replay);
        let is_unchanged = replay == Replay::default();
        let summaries =
            if is_unchanged { summaries.clone() } else { Arc::new(rescan_logged(&pager, summaries.to_vec())) };
        Arc::new(catalog(&View::new(pager, summaries), hints))
    };
    let choice = loop {
        match choose(&attempts) {
            Ok(choice) => break choice,
            Err(replay) => attempts.add(give_out(&read_schema(replay), Pins::default())),
        }
    };
    let (survey, pages, rows) = attempts.take(choice.replay);
    log_findings::report(&survey.pages.pager, &choice, &mut file_findings);
    Resolved::new(survey, pages, file_findings, rows)
}

/// Gives out the pages again and again, until the audit asks for no new pin.
fn give_out(catalog: &Arc<Catalog>, mut pins: Pins) -> (Survey, PageAudit) {
    let mut rounds = 1..MOST_ROUNDS;
    loop {
        let survey = assign(catalog, &pins);
        let pages = check_pages(&survey);
        if pages.pins == pins || rounds.next().is_none() {
            return (survey, pages);
        }
        pins = pages.pins;
    }
}

impl Resolved {
    fn new(survey: Survey, mut pages: PageAudit, file_findings: Findings, rows: Option<RowCheck>) -> Self {
        let mut findings = std::mem::take(&mut pages.findings);
        if pages.pins != survey.pins {
            let message = format!("pages were still in conflict after {MOST_ROUNDS} rounds");
            findings.push(Finding::new(Code::Unsettled, message));
        }
        findings.merge(file_findings.clone());
        // Beside damage to the layout or a journal, an odd value may be damage too. A WAL is different, as its
        // checksums show exactly what was hit.
        let is_harmless =
            |it: &Finding| matches!(it.code, Code::WalHeaderDamaged | Code::WalFrameDamaged) && !it.is_loss();
        let is_news =
            !pages.shows_damage && file_findings.iter().any(|it| it.severity >= Severity::Damage && !is_harmless(it));
        pages.shows_damage |= is_news || !survey.pages.chains.is_empty();
        // This comes after the choice of logs, so that it hides no disagreement between a table and an index.
        pages.has_lost_a_frame = file_findings.iter().any(|it| it.code == Code::WalFrameDamaged && it.is_loss());
        pages.doubts_chains = !survey.pages.chains.is_empty()
            || (pages.shows_damage && (pages.has_unowned_pages || pages.has_lost_a_frame));
        let rows = rows.filter(|_| !is_news && !pages.doubts_chains);
        Self { survey, pages, findings, file_findings, rows }
    }

    fn has_every_definition(&self) -> bool {
        let of_schema = [Code::SchemaDamaged, Code::SchemaRowDropped, Code::SchemaRepaired, Code::TableUnnamed];
        !self.findings.iter().any(|it| it.is_loss() && of_schema.contains(&it.code))
    }

    /// For a command that needs no rows, and takes its hints from `--schema` alone.
    pub fn of(source: &Arc<Source>, options: &ReadOptions, progress: &dyn Progress) -> Result<Self> {
        resolve(source, options, &read_hints(options)?, progress)
    }

    /// The main file as it is without its WAL.
    pub fn without_wal(survey: &Survey, hints: &Hints) -> Self {
        let main = survey.pages.pager.replaying(Replay::default());
        let choice =
            || LogChoice { replay: Replay { wal_frames: 0, ..survey.pages.pager.replay() }, ..LogChoice::default() };
        settle(
            &main,
            &Arc::new(crate::layout::scan(&main, &())),
            hints,
            Findings::default(),
            |attempts| attempts.get(choice().replay).map(|_| choice()),
            &(),
        )
    }

    /// Reads every row, and gives each table its proof or its holes. The findings then include those of the files.
    pub fn read_rows(&mut self, progress: &dyn Progress) -> BTreeMap<ObjectId, TableRows> {
        let mut rows = self.rows.take().unwrap_or_else(|| check_rows(&self.survey, &self.pages, progress));
        // Each round sets one of two pins for good.
        while let Some(pins) = rows.pins(&self.survey, &self.pages) {
            drop(rows);
            let (survey, pages) = give_out(&self.survey.catalog, pins);
            *self = Self::new(survey, pages, std::mem::take(&mut self.file_findings), None);
            rows = check_rows(&self.survey, &self.pages, progress);
        }
        if self.allow_for(&rows) {
            drop(rows);
            rows = check_rows(&self.survey, &self.pages, progress);
        }
        self.findings.merge(self.survey.pages.pager.source.findings());
        audit::conclude(&self.survey, &self.pages, rows, &mut self.findings)
    }

    /// Tells the audit of the pages what only the rows show. True if they must then be judged again.
    fn allow_for(&mut self, rows: &RowCheck) -> bool {
        let is_news = !self.pages.shows_two_moments && !rows.has_one_outdated_row(&self.pages);
        let sign = rows.sign_of_other_moments(&self.survey, &self.pages).filter(|_| is_news);
        let doubts_texts = rows.has_invalid_text_beside_damage();
        self.pages.shows_damage |= doubts_texts;
        let Some(sign) = sign else { return doubts_texts };
        self.findings.push(Finding::new(Code::MixedAges, sign));
        self.pages.allow_for_other_moments(&self.survey);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_that_are_still_in_conflict_after_the_last_round_leave_no_table_complete() {
        let folder = tempfile::tempdir().unwrap();
        let (path, options) = (folder.path().join("state.db"), ReadOptions::default());
        let truth =
            sqlite_rescue_testkit::Truth::from_sql(Default::default(), "CREATE TABLE t(a); INSERT INTO t VALUES (1)");
        std::fs::write(&path, truth.image).unwrap();
        let source = Arc::new(Source::open(&path, &options).unwrap());
        for wants_another_round in [false, true] {
            let survey = Resolved::of(&source, &options, &()).unwrap().survey;
            let mut pages = check_pages(&survey);
            pages.pins.doubts_spare_end = wants_another_round;
            let mut resolved = Resolved::new(survey, pages, Findings::default(), None);
            let proofs: Vec<_> = resolved.read_rows(&()).values().map(|table| table.proof.is_some()).collect();
            assert_eq!(proofs, [!wants_another_round]);
            assert_eq!(resolved.findings.count(Code::Unsettled) > 0, wants_another_round);
        }
    }
}
