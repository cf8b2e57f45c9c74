//! Notes for whole pages of rows that look sound, but whose values may be wrong.

use super::TableRows;
use crate::format::PageNo;
use crate::pager::Place;
use crate::survey::Survey;

const UNPACKED: &str = "it was unpacked from a damaged archive, which can change any value";
const GUESSED_KEY: &str = "its definition is damaged, so whether its first column is the rowid is a guess";
const DAMAGED: &str = "its page or an overflow chain of that page is damaged";

/// `first_garbled` is the first page that a damaged archive may have changed.
pub fn add(survey: &Survey, table: &mut TableRows, first_garbled: Option<PageNo>) {
    let pages = &survey.pages;
    let has_broken_chain = |page| {
        let cells = pages.cells(page).map(|(_, cells)| cells).unwrap_or_default();
        cells.iter().any(|cell| pages.chains.contains_key(&(page, cell.start)))
    };
    // The pieces of a made-up table are copied whole, so no single row of them has a note.
    let is_damaged =
        |&page: &PageNo| pages.damaged.contains_key(&page) || (pages.may_spill(page) && has_broken_chain(page));
    let damaged = pieces(survey, table).filter(is_damaged);
    table.doubts.extend(damaged.map(|page| (page, DAMAGED)));

    if survey.schema.has_guessed_key(table.id()) {
        note(survey, table, GUESSED_KEY, |_| true);
    } else if let Some(first) = first_garbled.filter(|_| survey.holds_data(table.id())) {
        let is_garbled = |page| (page >= first && pages.pager.place(page) == Place::Main) || pages.may_spill(page);
        note(survey, table, UNPACKED, is_garbled);
    }
}

/// Gives this doubt to the rows of these pages that have none.
fn note(survey: &Survey, table: &mut TableRows, doubt: &'static str, is_doubted: impl Fn(PageNo) -> bool) {
    let pages = table.settled.units.iter().map(|unit| unit.page).chain(pieces(survey, table));
    for page in pages.filter(|&page| is_doubted(page)) {
        table.doubts.entry(page).or_insert(doubt);
    }
    for row in table.singles.values_mut().filter(|row| row.page.is_some_and(&is_doubted)) {
        row.doubt = row.doubt.or(Some(doubt));
    }
}

fn pieces<'a>(survey: &'a Survey, table: &TableRows) -> impl Iterator<Item = PageNo> + use<'a> {
    survey.leftovers.unnamed.get(&table.id()).into_iter().flatten().flat_map(|piece| &piece.units).map(|unit| unit.page)
}
