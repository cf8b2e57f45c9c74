//! What it costs that a page fails its checksum or its HMAC.
//!
//! The pager doubts every byte of such a page, so its rows get notes and an index on it is rebuilt. A table's interior
//! page has only pointers, which the accounting of all pages bears out or not.

use crate::btree::PageKind;
use crate::finding::{Code, Finding};
use crate::format::PageNo;
use crate::pager::Place;
use crate::survey::{Look, SCHEMA_TREE, Survey};

pub fn findings(survey: &Survey, last_page: u32) -> impl Iterator<Item = Finding> {
    let (pages, pager) = (&survey.pages, &survey.pages.pager);
    let has_flaws = pager.checks().is_some_and(|checks| !checks.flaws.is_empty());
    PageNo::up_to(if has_flaws { last_page } else { 0 }).filter_map(move |page| {
        let (flaw, owned) = (pager.flaw(page)?, pages.ownership(page));
        // SQLite need not write a page that it frees at once, and never writes the one with its locks.
        if matches!(pages.summary(page).look, Look::Zeroed | Look::LockByte) && owned.owner().is_none() {
            return None;
        }
        let has_records = pages.kind(page) != Some(PageKind::TableInterior);
        let is_needed = |owner| owner == SCHEMA_TREE || survey.holds_data(owner);
        let holds_data = page == PageNo::FIRST || (has_records && owned.owner().is_some_and(is_needed));
        // A journal's record may fail because it has the wrong page number, and then some page is not rolled back.
        let is_rolled_back = matches!(pager.place(page), Place::JournalRecord(_));
        let code = if flaw.is_mended { Code::PageMended } else { Code::PageCheckFailed };
        let finding = Finding::new(code, flaw.reason).page(page).offset(pager.offset(page));
        let finding = finding.loss_if(!flaw.is_mended && ((holds_data && owned.is_live()) || is_rolled_back));
        Some(match owned.owner().and_then(|owner| survey.name(owner)) {
            Some(name) => finding.owner(name),
            None => finding,
        })
    })
}
