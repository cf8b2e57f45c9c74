//! What can have been freed unseen, when the header's chain does not give the whole freelist.

use foldhash::HashSet;

use crate::format::PageNo;
use crate::survey::{Fragment, Look, Placement, Survey, Tree, Use};
use crate::thresholds::MOST_EXAMINED;

/// Whether a trunk can be among the pages that the trees seem to account for.
///
/// A freed interior page still names the child that became the trunk, and a trunk without leaves looks like a leaf that
/// has lost its first bytes.
pub fn may_hide_a_trunk(survey: &Survey) -> bool {
    let pages = &survey.pages;
    let is_named_by_cut_off_page = |tree: &Tree| {
        let mut destroyed =
            tree.gaps.iter().filter(|gap| gap.target.is_some_and(|page| pages.usage(page) == Use::Lost));
        destroyed.any(|gap| gap.parent.is_some_and(|parent| Some(pages.top_above(parent)) != tree.root))
    };
    let is_empty_trunk = |page: PageNo| {
        pages.damaged.contains_key(&page)
            && pages.pager.page(page).is_some_and(|image| image.bytes.starts_with(&[0; 8]))
    };
    let mut adopted = survey.trees.iter().flat_map(|tree| &tree.units).filter(|it| it.placement != Placement::Attached);
    survey.trees.iter().any(is_named_by_cut_off_page) || adopted.any(|unit| is_empty_trunk(unit.page))
}

/// Of the pages that are left over in a file without a header, those that no trunk can list and that suit a table of one
/// leaf best. That leaf may have replaced their root. A trunk can be outdated, so nothing follows for a larger table.
pub fn leaves_of_replaced_roots(survey: &Survey, left_over: &[PageNo]) -> HashSet<PageNo> {
    if left_over.is_empty() || !has_no_unknown_trunk(survey) {
        return HashSet::default();
    }
    let tables = survey.trees.iter().filter(|tree| survey.holds_data(tree.id)).take(MOST_EXAMINED);
    let (small, large): (Vec<_>, Vec<_>) = tables.partition(|tree| tree.is_whole() && tree.units.len() <= 1);
    let suits_a_small_one = |records: &Fragment| {
        let best = |trees: &[&Tree]| trees.iter().map(|tree| tree.expected.fit_shape(&records.shape)).max();
        best(&small) > best(&large)
    };
    let records = left_over.iter().take(MOST_EXAMINED).filter_map(|&page| Fragment::at(&survey.pages, page));
    records.filter(suits_a_small_one).map(|records| records.top).collect()
}

/// Whether the header is lost, and no page can be or have been a trunk but those that were found by their shape.
fn has_no_unknown_trunk(survey: &Survey) -> bool {
    let pages = &survey.pages;
    let is_explained = |page: PageNo| match pages.summary(page).look {
        Look::Sound(_) | Look::PointerMap | Look::LockByte => true,
        _ => matches!(pages.usage(page), Use::Overflow | Use::Free | Use::Trunk) || page == PageNo::FIRST,
    };
    !pages.header.has_sound_settings()
        && pages.pager.grid.is_regular()
        && survey.trees.named_pages().all(|page| page.get() <= pages.count())
        && survey.freelist.trunks.iter().all(|it| it.trunk.next.is_none_or(|next| pages.usage(next) == Use::Trunk))
        && pages.all().all(is_explained)
}

/// The tops of the indexes' cut-off pieces, but for the root of an index whose definition does not name it.
pub fn cut_off_index_pieces(survey: &Survey) -> HashSet<PageNo> {
    let pieces = |tree: &Tree| {
        let tops: HashSet<_> = tree.units.iter().map(|unit| survey.pages.top_above(unit.page)).collect();
        let is_whole_index =
            (tree.borrowed || tree.root.is_none()) && tops.len() == 1 && tree.units.len() > 1 && tree.gaps.len() == 1;
        let root = tree.root;
        tops.into_iter().filter(move |&top| !is_whole_index && Some(top) != root)
    };
    survey.trees.iter().filter(|tree| !tree.is_table).flat_map(pieces).collect()
}
