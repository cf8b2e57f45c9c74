//! A table's last pointer has no key to meet, so it fits any leaf with higher rowids: a freed one, or a like table's.

use foldhash::HashMap;

use crate::btree::PageKind;
use crate::format::PageNo;
use crate::survey::{Look, Placement, Survey, Tree, Use};

/// The last leaves that do not go on from the leaf before them, although a leaf that nothing owns does.
pub fn with_a_rival(survey: &Survey) -> Vec<PageNo> {
    let pages = &survey.pages;
    let is_left_over = |page: &PageNo| {
        let (owned, is_copy) = (pages.ownership(*page), survey.weighings.copies.contains_key(page));
        owned.usage == Use::Stale
            && !owned.listed_free
            && !is_copy
            && pages.summary(*page).look == Look::Sound(PageKind::TableLeaf)
    };
    let left_over: HashMap<_, _> =
        pages.all().filter(is_left_over).map(|page| (pages.summary(page).first, page)).collect();
    let doubted = |tree: &Tree| {
        let [.., before, last] = tree.units[..] else { return None };
        let rival = *left_over.get(&pages.summary(before.page).last.checked_add(1)?)?;
        // A leaf that reaches into the last one is its own earlier state.
        let is_apart = pages.summary(rival).last < pages.summary(last.page).first;
        (last.placement == Placement::Attached && is_apart && tree.suits(pages, rival)).then_some(last.page)
    };
    survey.trees.iter().filter(|tree| tree.order.is_none() && survey.holds_data(tree.id)).filter_map(doubted).collect()
}
