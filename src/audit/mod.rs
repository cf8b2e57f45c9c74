//! Holds a survey against what the file itself says. Only here can a table be proved complete.
//!
//! [`check_pages`] needs no rows: it accounts for every page, and finds the conflicts that call for another survey.
//! [`check_rows`] reads every row and index entry once, and gives each table a [`Proof`] or the ranges of keys in doubt.

mod account;
mod checks;
mod conflicts;
mod copies;
mod free_pages;
mod gaps;
mod garbled;
mod last_checkpoint;
mod misfits;
mod moments;
mod newer_pages;
mod page_notes;
mod pages;
mod proof;
mod removed_pages;
mod rivalled_leaves;
mod rivals;
mod roots;
mod table;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub use gaps::JudgedGap;
pub use pages::{PageAudit, check_pages};
pub use proof::Proof;
pub use table::{Hole, TableRows, Taken};

use self::proof::Reservation;
use self::table::Checked;
use crate::finding::{Code, Finding, Findings, Severity};
use crate::format::ByteSource;
use crate::progress::{Progress, Stage};
use crate::schema::ObjectId;
use crate::survey::{Pins, Placement, SpareEnd, Survey, Tree};

/// Losses that can reach any row of any table.
const OF_THE_WHOLE_FILE: [Code; 15] = [
    Code::MixedAges,
    Code::Unsettled,
    Code::WalFrameDamaged,
    Code::WalUnreadable,
    Code::WalDeleted,
    Code::WalStale,
    Code::WalForeign,
    Code::LogUnpaired,
    Code::JournalDamaged,
    Code::JournalStale,
    Code::JournalRolledBack,
    Code::SnapshotAltered,
    Code::SourceChanged,
    Code::SourceUnreadable,
    Code::ArchiveCut,
];

/// Every table's rows, held against its indexes.
pub struct RowCheck(Vec<Checked>);

impl RowCheck {
    /// Indexes that contradict their table.
    pub fn contradictions(&self) -> usize {
        self.0.iter().map(|table| table.contradictions).sum()
    }

    /// Whether a text got only a warning, because the pages show no damage, and an index shows some after all. One that
    /// has merely missed writes does not count.
    pub fn has_invalid_text_beside_damage(&self) -> bool {
        self.0.iter().any(|it| it.table.is_disputed()) && self.0.iter().any(|table| table.warns_of_invalid_text)
    }

    /// What shows that the file is of several moments, although no single page does.
    pub fn sign_of_other_moments(&self, survey: &Survey, pages: &PageAudit) -> Option<String> {
        let is_contradicted = pages.contradictions + self.contradictions() > 0;
        let mut misfits = pages.misfits;
        misfits.indexes |= self.contradictions() > 0;
        match self.0.iter().find(|table| table.rows_of_another_moment > 0 && survey.holds_data(table.id())) {
            Some(table) => Some(format!(
                "table {} and an index on it were not written at one moment",
                survey.schema.name(table.id())
            )),
            None if pages.has_outgrown_header && (is_contradicted || pages.has_stray_pages) => Some(
                "the file has grown past its header and its pages do not fit together, as in an unfinished transaction"
                    .into(),
            ),
            None => misfits
                .if_several()
                .map(|parts| format!("{parts} each contradict sound pages, as if written at other moments")),
        }
    }

    /// Whether a single row or entry is all that shows another moment. No table is then complete, but the other rows
    /// get no note.
    pub fn has_one_outdated_row(&self, pages: &PageAudit) -> bool {
        let mut outdated = self.0.iter().filter(|table| table.rows_of_another_moment > 0);
        !pages.shows_damage
            && outdated.next().is_some_and(|it| it.rows_of_another_moment == 1)
            && outdated.next().is_none()
    }

    /// What another survey would have to allow for, if only the rows show that the pages are of two moments.
    pub fn pins(&self, survey: &Survey, pages: &PageAudit) -> Option<Pins> {
        let needs_more_pages = survey.pages.spare_end.is_some_and(|end| match end {
            SpareEnd::Assumed => self.contradictions() > 0 || self.0.iter().any(|it| it.lacks_leaves(survey, pages)),
            SpareEnd::Shown => {
                self.0.iter().any(|it| it.shows_lost_write)
                    && survey.pages.has_records_past_the_end()
                    && !survey.pins.doubts_spare_end
            }
        });
        if needs_more_pages {
            return Some(Pins { doubts_spare_end: true, ..survey.pins.clone() });
        }
        // Where indexes alone are seen to have missed writes, what they remember is no reason to take up freed pages.
        let are_tables_whole = survey.all_trees().all(|tree| !tree.is_table || tree.is_whole());
        if pages.misfits.indexes && pages.misfits.if_several().is_none() && are_tables_whole && survey.freelist.whole {
            return None;
        }
        let mut tables =
            self.0.iter().filter(|table| table.rows_of_another_moment > 1 && survey.holds_data(table.id()));
        // Pages that were cut off may differ from an index because they were freed, or have lost cells.
        let is_attached = |tree: &&Tree| tree.units.iter().all(|unit| unit.placement == Placement::Attached);
        let page = tables.find_map(|table| survey.trees.get(table.id()).filter(is_attached)?.top(&survey.pages));
        let is_news = page.is_some() && !survey.pins.mixes_moments();
        is_news.then(|| Pins { of_another_moment: page, ..survey.pins.clone() })
    }
}

pub fn check_rows(survey: &Survey, pages: &PageAudit, progress: &dyn Progress) -> RowCheck {
    let trees: Vec<_> = survey.trees.iter().filter(|tree| tree.is_table).collect();
    progress.begin(Stage::Plan, trees.len() as u64);
    let check = |tree| Checked::new(survey, pages, tree).inspect(|_| progress.advance(1));
    RowCheck(trees.into_par_iter().filter_map(check).collect())
}

/// Gives each table its proof or its holes. `findings` are those about the file as a whole, and may get one more.
pub fn conclude(
    survey: &Survey,
    pages: &PageAudit,
    rows: RowCheck,
    findings: &mut Findings,
) -> BTreeMap<ObjectId, TableRows> {
    let is_contradicted = pages.contradictions + rows.contradictions() > 0;
    let sign = rows.sign_of_other_moments(survey, pages).filter(|_| findings.count(Code::MixedAges) == 0);
    sign.into_iter().for_each(|message| findings.push(Finding::new(Code::MixedAges, message)));

    let pager = &survey.pages.pager;
    let journal = pager.logs.journal.as_ref().zip(pager.source.journal.as_ref()).filter(|_| pager.replay().journal);
    if journal.is_some_and(|(it, file)| it.has_open_end(file.size()) && !it.records_missing) && is_contradicted {
        let message = "pages contradict each other after the rollback, so the end of the journal may be lost";
        findings.push(Finding::new(Code::JournalDamaged, message).loss_if(true));
    }

    let is_lost = |code: &Code| findings.iter().any(|it| it.code == *code && it.severity == Severity::Loss);
    let reason = OF_THE_WHOLE_FILE.into_iter().find(is_lost);
    // What a damaged journal could not undo may have deleted any row.
    let is_torn = is_contradicted || pages.has_stray_pages || is_lost(&Code::JournalDamaged);
    let reservation = reason.map(|reason| Reservation { reason, is_torn });
    let counters = proof::counters(survey, &rows.0);
    let first_garbled = garbled::first_garbled_page(survey);
    let has_stale_index = rows.contradictions() > 0;
    let conclude = |table: Checked| {
        (table.id(), proof::conclude(survey, pages, table, reservation, first_garbled, &counters, has_stale_index))
    };
    rows.0.into_par_iter().map(conclude).collect()
}
