//! The rowids that a table's search tables list. They show that a row is live, but not that one is deleted: an
//! application need not have all its rows searched.

use crate::schema::lists_of_rowids;
use crate::survey::{Key, Survey, Tree, Unit};

pub struct SearchedRows<'a> {
    survey: &'a Survey,
    table: &'a Tree,
    lists: Vec<&'a Tree>,
}

impl<'a> SearchedRows<'a> {
    pub fn of(survey: &'a Survey, table: &'a Tree) -> Self {
        let lists = lists_of_rowids(&survey.schema, table.id).filter_map(|id| survey.trees.get(id));
        Self { survey, table, lists: lists.collect() }
    }

    /// Whether one list has each of these keys, on sound pages to which its root leads.
    pub fn has_all(&self, keys: &[Key]) -> bool {
        let pages = &self.survey.pages;
        let has = |list: &Tree, key| {
            let page = list.find(pages, key).map(|(page, _)| page);
            page.is_some_and(|page| Some(pages.top_above(page)) == list.root && !pages.damaged.contains_key(&page))
        };
        !keys.is_empty() && self.lists.iter().any(|list| keys.iter().all(|key| has(list, key)))
    }

    /// Whether a whole list has just a leaf's rows between those of the leaves on both sides. A freed leaf is cut along
    /// the lines of an older tree, so it seldom takes a live one's place exactly.
    pub fn meets_its_neighbours(&self, leaf: &Unit) -> bool {
        self.lists.iter().any(|list| list.is_whole() && self.meets_in(list, leaf) == Some(true))
    }

    fn meets_in(&self, list: &Tree, leaf: &Unit) -> Option<bool> {
        let (pages, table) = (&self.survey.pages, self.table);
        let (first, last) = table.span(pages, leaf)?;
        let at = table.units_up_to(pages, &first).checked_sub(1).filter(|&at| table.units[at] == *leaf)?;
        let span = |at: usize| table.span(pages, table.units.get(at)?);
        let (low, high) = (at.checked_sub(1).and_then(span).map(|it| it.1), span(at + 1).map(|it| it.0));
        let is_between = |key: &Key| Some(key) > low.as_ref() && high.as_ref().is_none_or(|high| key < high);
        let from = low.as_ref().map_or(0, |low| list.units_up_to(pages, low).saturating_sub(1));
        let leaves = list.units[from..].iter().filter_map(|unit| pages.cells(unit.page));
        let listed = leaves.flat_map(|(_, cells)| cells).filter_map(|cell| cell.rowid.map(Key::Rowid));
        let between = listed.skip_while(|key| Some(key) <= low.as_ref()).take_while(is_between);
        let rows = pages.records_in(leaf) as usize;
        Some(is_between(&first) && is_between(&last) && between.take(rows + 1).count() == rows)
    }
}
