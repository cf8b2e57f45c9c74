//! The parts of a file in which sound pages do not fit together.
//!
//! One such part has a harmless explanation: a stale index, a changed pointer, a forgotten freelist. Two are far more
//! likely to have one cause, pages of different moments, than to be two accidents.

use super::JudgedGap;
use crate::format::PageNo;
use crate::pager::looks_like_pointer_map;
use crate::survey::{Look, Pages, Survey, Tree, Use};

#[derive(Clone, Copy, Debug, Default)]
pub struct Misfits {
    /// B-tree or overflow pages lie past the end that it gives, or it counts absent pages that nothing needs.
    header: bool,
    /// It lists a page in use, is of another moment than the header, or leaves out a table's leaf or overflow page that no tree has.
    freelist: bool,
    /// A pointer of a table or of the schema leads to a sound page that belongs elsewhere.
    tables: bool,
    /// The same for an index, or an index differs from its table.
    pub indexes: bool,
    /// A row's overflow chain runs into a page that has another use.
    chains: bool,
    /// The trees have outgrown the header, and a legible pointer map disagrees with them too.
    pointer_map: bool,
}

impl Misfits {
    pub(super) fn find<'a>(survey: &Survey, gaps: impl Fn(&Tree) -> &'a [JudgedGap], wrong_maps: &[PageNo]) -> Self {
        let has_misplaced_page = |tree: &Tree| gaps(tree).iter().any(|gap| gap.suggests_other_moment(survey));
        let freelist = survey.freelist.leads_to_used_page(&survey.pages)
            || survey.freelist.is_unlike_header(&survey.pages)
            || has_forgotten_page(survey);
        // A table and an index that are dropped and made again can get each other's roots.
        let may_be_made_again =
            freelist && survey.catalog.moved_roots.iter().any(|&id| survey.schema.index(id).is_some());
        Self {
            header: has_pages_past_the_end(survey) || counts_needless_pages(survey),
            freelist,
            tables: may_be_made_again || survey.all_trees().filter(|tree| tree.is_table).any(has_misplaced_page),
            indexes: survey.trees.iter().filter(|tree| !tree.is_table).any(has_misplaced_page),
            chains: has_chain_into_used_page(survey),
            pointer_map: has_outdated_pointer_map(survey, wrong_maps),
        }
    }

    pub fn any(self) -> bool {
        self.header || self.freelist || self.tables || self.indexes || self.chains || self.pointer_map
    }

    /// The parts, for a message, if there are several.
    pub fn if_several(self) -> Option<String> {
        let parts = [
            (self.header, "the header"),
            (self.freelist, "the freelist"),
            (self.tables, "a table"),
            (self.indexes, "an index"),
            (self.chains, "an overflow chain"),
            (self.pointer_map, "a pointer map"),
        ];
        let parts: Vec<_> = parts.into_iter().filter_map(|(is_misfit, part)| is_misfit.then_some(part)).collect();
        let (last, others) = parts.split_last().filter(|(_, others)| !others.is_empty())?;
        Some(format!("{} and {last}", others.join(", ")))
    }
}

fn has_pages_past_the_end(survey: &Survey) -> bool {
    let pages = &survey.pages;
    let stated = pages.stated_count.filter(|_| pages.pager.logged_size().is_none());
    let is_written = |page| pages.summary(page).cells > 0 || looks_like_overflow(pages, page);
    stated.is_some_and(|count| pages.all().skip(count as usize).any(is_written))
}

fn looks_like_overflow(pages: &Pages, page: PageNo) -> bool {
    pages.summary(page).look == Look::Other && pages.summary(page).link <= pages.count()
}

pub(super) fn counts_needless_pages(survey: &Survey) -> bool {
    let pages = &survey.pages;
    let is_short = pages.stated_count.is_some_and(|stated| stated > pages.count());
    let lists_absent =
        || survey.freelist.trunks.iter().flat_map(|it| &it.trunk.leaves).any(|it| it.get() > pages.count());
    let are_all_read = survey.all_trees().all(Tree::is_whole) && pages.chains.is_empty();
    is_short && are_all_read && survey.freelist.whole && !lists_absent()
}

fn has_outdated_pointer_map(survey: &Survey, wrong_maps: &[PageNo]) -> bool {
    let pager = &survey.pages.pager;
    let is_legible = |&map: &PageNo| {
        pager.page(map).is_some_and(|image| looks_like_pointer_map(&image.bytes[..pager.geometry.usable()]))
    };
    survey.all_trees().all(Tree::is_whole) && wrong_maps.iter().any(is_legible)
}

fn has_forgotten_page(survey: &Survey) -> bool {
    let pages = &survey.pages;
    // A lost cell leaves its overflow pages behind, and so can an index that is merely stale.
    let index_spills = |tree: &Tree| !tree.is_table && tree.units.iter().any(|unit| pages.may_spill(unit.page));
    let knows_every_chain =
        pages.chains.is_empty() && survey.all_trees().all(|tree| tree.is_whole() && !index_spills(tree));
    let is_forgotten = |page: PageNo| match pages.usage(page) {
        Use::Stale => pages.summary(page).has_rowids() && survey.should_be_live(page),
        Use::Unowned => knows_every_chain && looks_like_overflow(pages, page) && survey.should_be_live(page),
        _ => false,
    };
    let is_counted = |page: &PageNo| pages.stated_count.is_none_or(|stated| page.get() <= stated);
    survey.catalog.is_whole && pages.all().filter(is_counted).any(is_forgotten)
}

fn has_chain_into_used_page(survey: &Survey) -> bool {
    let pages = &survey.pages;
    let is_of_table = |page: PageNo| pages.ownership(page).owner().is_some_and(|tree| survey.holds_data(tree));
    let is_attached = |page: PageNo| pages.ownership(page).parent.is_some() && !pages.damaged.contains_key(&page);
    let is_sound = |page: PageNo| matches!(pages.summary(page).look, Look::Sound(_));
    let mut chains = pages.chains.iter().filter(|((page, _), _)| is_of_table(*page) && is_attached(*page));
    chains.any(|(_, chain)| chain.is_shared || chain.meets_used_page || chain.fault_at.is_some_and(is_sound))
}
