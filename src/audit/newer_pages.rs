//! Which pages are the newer ones, in a file that is known to mix moments.

use foldhash::HashSet;

use super::JudgedGap;
use crate::format::PageNo;
use crate::survey::{Survey, Tree, Use, may_be_of_chunks, trunk_at};

/// In a file that was copied from its start while it grew, the page from which on all are newer than the header.
///
/// That is the first to name a page past the header's count. Where pages behind it contradict each other, as after two
/// writers, only those past the count are sure.
pub fn start<'a>(survey: &Survey, gaps: impl Iterator<Item = &'a JudgedGap>) -> Option<PageNo> {
    let pages = &survey.pages;
    let stated = pages.stated_count.filter(|&stated| survey.pins.mixes_moments() && stated < pages.count())?;
    let is_new = |number: u32| (stated + 1..=pages.count()).contains(&number);
    let names_new = |page: PageNo| match pages.usage(page) {
        Use::Overflow => is_new(pages.summary(page).link),
        _ => pages.children(page).into_iter().any(|child| is_new(child.get())),
    };
    let start = pages.all().find(|&page| is_new(page.get()) || names_new(page))?;
    // Nothing leads to the old pages that a file of chunks keeps past its end, and they mislead no pointer.
    let mut gaps = gaps.filter(|it| it.is_contradiction(survey)).peekable();
    if is_new(start.get()) && may_be_of_chunks(pages, pages.count()) && gaps.peek().is_none() {
        return None;
    }
    let has_older_parent = |page| pages.ownership(page).parent.is_some_and(|parent| parent < start);
    let mut behind = gaps.filter(|it| it.gap.parent >= Some(start) && it.gap.target >= Some(start));
    let is_in_order = !behind.any(|it| !it.gap.target.is_some_and(has_older_parent));
    if is_in_order { Some(start) } else { PageNo::new(stated + 1) }
}

/// The pages that were free at the moment of the newer pages, going by the trunks among those.
pub fn freed_since(survey: &Survey, newer_from: Option<PageNo>) -> HashSet<PageNo> {
    let pages = &survey.pages;
    let newer = newer_from.into_iter().flat_map(|start| pages.all().skip(start.index()));
    // The old header's freelist can be whole without them, and then nothing has looked for them yet.
    let trunks = newer.filter(|&page| matches!(pages.usage(page), Use::Trunk | Use::Unowned));
    trunks.filter_map(|page| trunk_at(pages, page)).flat_map(|trunk| trunk.leaves).collect()
}

/// The tops of the cut-off pieces of each index whose root leads to all its pages, but for those that are newer.
pub fn older_index_pieces(survey: &Survey, newer_from: Option<PageNo>) -> HashSet<PageNo> {
    let top = |page| survey.pages.top_above(page);
    let is_whole_from_root =
        |tree: &&Tree| tree.gaps.iter().all(|gap| gap.parent.is_some_and(|it| Some(top(it)) != tree.root));
    let indexes = survey.trees.iter().filter(|tree| !tree.is_table && survey.pins.mixes_moments());
    let pieces = |tree: &Tree| {
        let tops = tree.units.iter().map(|unit| top(unit.page));
        tops.filter(|&top| Some(top) != tree.root && newer_from.is_none_or(|start| top < start)).collect::<Vec<_>>()
    };
    indexes.filter(is_whole_from_root).flat_map(pieces).collect()
}
