//! The database as it was after an earlier commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Resolved, give_out, log_findings};
use crate::audit::PageAudit;
use crate::error::Result;
use crate::finding::{Code, Finding, Findings, Severity};
use crate::format::PageNo;
use crate::layout::scan;
use crate::pager::{Commits, Pager};
use crate::progress::Progress;
use crate::survey::{Hints, Pins, SCHEMA_TREE, Survey, UNPLACED_TREE, View, catalog};
use crate::words::{counted, page_list};

/// What is said of the WAL anew, since its later frames no longer count.
const OF_THE_WAL: [Code; 4] = [Code::WalApplied, Code::WalUncommitted, Code::WalHeaderDamaged, Code::WalFrameDamaged];

/// Which logs belong to the file is decided on its `last` state, as for every other command.
pub fn rewind(mut last: Resolved, commit: u32, hints: &Hints, progress: &dyn Progress) -> Result<Resolved> {
    let commits = Commits::of(&last.survey.pages.pager);
    // Without a log, state 0 would pass for the one from before the mistake.
    if commit > commits.count() || commits.count() == 0 {
        return Err(commits.no_such_commit(commit.max(1)));
    }
    let left_out = counted((commits.count() - commit).into(), "later commit");
    let state = if commit == 0 { "before commit 1".to_owned() } else { format!("after commit {commit}") };
    let mut findings = Findings::default();
    findings.push(Finding::new(Code::AsOf, format!("this is the state {state}, without {left_out}")));
    if commit == commits.count() {
        last.findings.merge(findings.clone());
        last.file_findings.merge(findings);
        return Ok(last);
    }

    let pager = commits.rewound(commit);
    let outdated = if commits.is_of_journal() { &[Code::JournalCold][..] } else { &OF_THE_WAL };
    findings.extend(last.file_findings.iter().filter(|it| !outdated.contains(&it.code)).cloned());
    if !commits.is_of_journal() {
        log_findings::report_wal(&pager, None, &mut findings);
    }
    let log = if commits.is_of_journal() { Code::JournalDamaged } else { Code::WalFrameDamaged };
    findings.extend(commits.doubt().map(|doubt| Finding::new(log, doubt).loss_if(true)));

    let pages = &last.survey.pages;
    let schema_pages: Vec<_> = pages.all().filter(|&page| pages.ownership(page).owner() == Some(SCHEMA_TREE)).collect();
    drop(last);
    // If the schema of that time is overwritten, the earliest one that survives is the best there is.
    let mut hints = hints.clone();
    if let Some(later) = schema_pages
        .iter()
        .filter(|&&page| commits.is_overwritten(page, commit))
        .filter_map(|&page| commits.first_writer(page))
        .max()
    {
        hints.add(&read(commits.rewound(later), &hints.clone(), progress).0);
    }
    let (mut survey, mut pages) = read(pager, &hints, progress);
    // A checkpoint also cuts the file to its new size.
    let past_the_end = survey.pages.all().skip(survey.pages.pager.grid.page_count() as usize);
    let cut_off = past_the_end.filter(|&page| commits.shows_checkpoint() && survey.pages.pager.page(page).is_none());
    let lost = overwritten(&survey, commits.overwritten_in(commit).chain(cut_off).collect::<BTreeSet<_>>().into_iter());
    if lost.as_ref().is_some_and(|it| it.severity == Severity::Loss) {
        (survey, pages) = give_out(&survey.catalog, Pins { is_overwritten: true, ..Pins::default() });
    }
    findings.extend(lost);
    Ok(Resolved::new(survey, pages, findings, None))
}

/// The worst that the pages and rows from before the first commit show.
pub fn worst_in_first_state(commits: &Commits) -> Option<Severity> {
    let (survey, pages) = read(commits.rewound(0), &Hints::default(), &());
    let mut first = Resolved::new(survey, pages, Findings::default(), None);
    first.read_rows(&());
    // A journal lacks the pages that its commit cut off, which does no harm if they held no rows.
    first.findings.worst().filter(|&worst| worst == Severity::Loss || first.findings.count(Code::FileTruncated) == 0)
}

fn read(pager: Pager, hints: &Hints, progress: &dyn Progress) -> (Survey, PageAudit) {
    let summaries = Arc::new(scan(&pager, progress));
    give_out(&Arc::new(catalog(&View::new(pager, summaries), hints)), Pins::default())
}

/// It is a loss unless each page is known to have held nothing that exists only there.
fn overwritten(survey: &Survey, lost: impl Iterator<Item = PageNo>) -> Option<Finding> {
    let pages = &survey.pages;
    let is_in_use = |page: &PageNo| {
        page.get() <= pages.stated_count.unwrap_or(u32::MAX)
            && !(survey.freelist.whole && pages.ownership(*page).listed_free)
    };
    let lost: Vec<_> = lost.filter(is_in_use).collect();
    let is_derived = |tree| ![SCHEMA_TREE, UNPLACED_TREE].contains(&tree) && !survey.holds_data(tree);
    let costs_no_row = |&page: &PageNo| {
        pages.ownership(page).owner().is_some_and(is_derived)
            || (pages.pager.geometry.pointer_maps && pages.pager.geometry.pointer_map_for(page) == Some(page))
    };
    let numbers: Vec<_> = lost.iter().map(|page| page.get()).collect();
    let message = format!("a checkpoint seems to have overwritten what this state had on {}", page_list(&numbers));
    Some(Finding::new(Code::StateOverwritten, message).page(*lost.first()?).loss_if(!lost.iter().all(costs_no_row)))
}
