//! Pointers that fit their leaf, but may do so by chance, because a leaf that no pointer names fits them too.

use foldhash::{HashMap, HashSet};

use crate::btree::PageKind;
use crate::format::PageNo;
use crate::survey::{Look, Placement, Survey, Tree, Use};
use crate::thresholds::MOST_EXAMINED;

/// The last leaves that do not go on from the leaf before them, although a left-over leaf does. A table's last pointer
/// has no key to meet, so it fits any leaf with higher rowids: a freed one, or a like table's.
pub fn last_leaves(survey: &Survey) -> Vec<PageNo> {
    let pages = &survey.pages;
    let left_over: HashMap<_, _> = left_over_leaves(survey).map(|page| (pages.summary(page).first, page)).collect();
    let doubted = |tree: &Tree| {
        let [.., before, last] = tree.units[..] else { return None };
        let rival = *left_over.get(&pages.summary(before.page).last.checked_add(1)?)?;
        // A leaf that reaches into the last one is its own earlier state.
        let is_apart = pages.summary(rival).last < pages.summary(last.page).first;
        (last.placement == Placement::Attached && is_apart && tree.suits(pages, rival)).then_some(last.page)
    };
    tables(survey).filter_map(doubted).collect()
}

/// The leaves below a page with garbled pointers that end with the same rowid as a leaf that no pointer names.
pub fn below_garbled_pointers(survey: &Survey) -> Vec<PageNo> {
    let (pages, mut doubted) = (&survey.pages, Vec::new());
    let end = |page: PageNo| pages.summary(page).last;
    let left_over: Vec<_> = left_over_leaves(survey).collect();
    for tree in tables(survey).filter(|tree| tree.gaps.iter().any(|gap| gap.may_be_garbled)) {
        let garbled: HashSet<_> = tree.gaps.iter().filter(|gap| gap.may_be_garbled).map(|gap| gap.parent).collect();
        let leaves = || tree.units.iter().map(|unit| unit.page).filter(|&page| pages.summary(page).has_rowids());
        let returned = leaves().filter(|&page| pages.ownership(page).parent.is_none());
        let suited = left_over.iter().copied().take(MOST_EXAMINED).filter(|&page| tree.suits(pages, page));
        let rivals: HashSet<_> = returned.chain(suited).map(end).collect();
        let has_rival = |&page: &PageNo| rivals.contains(&end(page));
        doubted.extend(leaves().filter(|&page| garbled.contains(&pages.ownership(page).parent)).filter(has_rival));
    }
    doubted
}

fn tables(survey: &Survey) -> impl Iterator<Item = &Tree> {
    survey.trees.iter().filter(|tree| tree.order.is_none() && survey.holds_data(tree.id))
}

fn left_over_leaves(survey: &Survey) -> impl Iterator<Item = PageNo> {
    survey.pages.all().filter(|page| {
        let (owned, is_copy) = (survey.pages.ownership(*page), survey.weighings.copies.contains_key(page));
        owned.usage == Use::Stale
            && !owned.listed_free
            && !is_copy
            && survey.pages.summary(*page).look == Look::Sound(PageKind::TableLeaf)
    })
}
