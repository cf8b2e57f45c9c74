//! Folding findings into a few incidents, each with its evidence and its likely cause.
//!
//! An incident goes into reports that are shared, so it holds no row values and no page bytes.

mod bad_pages;
mod byte_pattern;
mod cause;
mod fold;
#[cfg(test)]
mod manual;

pub use cause::Cause;

use self::byte_pattern::BytePattern;
use crate::finding::{Code, Findings, Severity};
use crate::report::Incident;
use crate::survey::Survey;

/// Pages and observations that an incident lists.
const PAGES: usize = 32;
const EVIDENCE: usize = 6;

/// An incident with all its pages, in order.
struct Draft {
    cause: Cause,
    summary: String,
    evidence: Vec<String>,
    pages: Vec<u32>,
}

/// What happened to a source, the gravest first. Nothing, if it is healthy.
pub fn incidents(survey: &Survey, findings: &Findings) -> Vec<Incident> {
    if findings.worst() <= Some(Severity::Info) {
        return Vec::new();
    }
    let mut bad_pages = bad_pages::find(survey, findings);
    // A page of another age, or one whose bytes have moved, follows no pattern either.
    if [Code::MixedAges, Code::TextMode, Code::BytesShifted].into_iter().any(|code| findings.count(code) > 0) {
        bad_pages.retain(|bad_page| bad_page.pattern != BytePattern::Unknown);
    }
    // After a lossy conversion, the pages are the ones that were solved for and not the ones that were found.
    if findings.iter().any(|it| it.code == Code::TextMode && it.is_loss()) {
        bad_pages.clear();
    }
    let mut drafts = bad_pages::incidents(survey, &bad_pages);
    drafts.extend(fold::incidents(survey, findings, &bad_pages));
    let losses: Vec<_> = findings.iter().filter(|it| it.severity == Severity::Loss).collect();
    drafts.sort_by_cached_key(|draft| {
        let hit = |page| draft.pages.binary_search(&page).is_ok();
        let costs_rows =
            losses.iter().any(|it| it.page.is_some_and(hit) || fold::cause_of(it.code) == Some(draft.cause));
        // What hit the file as a whole explains more than what hit a page.
        (draft.cause > Cause::ShiftedBytes, !costs_rows, draft.cause)
    });
    drafts.into_iter().map(finish).collect()
}

fn finish(Draft { cause, summary, mut evidence, mut pages }: Draft) -> Incident {
    if evidence.len() > EVIDENCE {
        let more = evidence.len() - EVIDENCE + 1;
        // The last observation sums the others up.
        evidence.splice(
            EVIDENCE - 2..evidence.len() - 1,
            [format!("{} more like these.", crate::words::number(more as u64))],
        );
    }
    pages.truncate(PAGES);
    Incident { cause: cause.name().to_owned(), summary, likely_cause: cause.likely().to_owned(), evidence, pages }
}
