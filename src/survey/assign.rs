//! Giving out the pages: by pointers first, then by weighing claims, and last the damaged ones and what is left.

use std::sync::Arc;

use foldhash::HashSet;

use super::chains::Linker;
use super::claims::{self, Weighings};
use super::walk::Walker;
use super::{
    Catalog, Leftovers, Placement, Survey, Tree, Trees, Unit, Use, blob_columns, damaged, leftovers, spare_end,
    zero_runs,
};
use crate::format::PageNo;
use crate::schema::ObjectId;

/// What the audit of an earlier assignment has shown, and the next one must allow for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pins {
    /// Pages that must be weighed, whatever points to them.
    pub questioned: HashSet<PageNo>,
    /// Borrowed definitions whose root number leads to another table's rows.
    pub misled: HashSet<ObjectId>,
    /// Borrowed definitions that do not fit the records.
    pub barred: HashSet<ObjectId>,
    /// A live page for which the pointers have no place. Neither they nor the freelist then limit where a page belongs.
    pub of_another_moment: Option<PageNo>,
    /// A checkpoint has taken pages from this state. One that no root reaches may be any like table's, or a free one.
    pub is_overwritten: bool,
    /// Pages contradict each other, so the file's length is no reason to leave out those past the header's count.
    pub doubts_spare_end: bool,
}

impl Pins {
    pub fn mixes_moments(&self) -> bool {
        self.of_another_moment.is_some()
    }
}

pub fn assign(catalog: &Arc<Catalog>, pins: &Pins) -> Survey {
    let (mut survey, mut linker) = (follow_pointers(catalog, pins), Linker::default());
    claim_chains(&mut survey, &mut linker, |tree| tree.is_table);
    survey.freelist.reconcile(&mut survey.pages);

    spare_end::settle(&mut survey, &mut linker, |survey, linker| claim_chains(survey, linker, |_| true));
    return_cut_off_pages(&mut survey);
    claim_chains(&mut survey, &mut linker, |_| true);
    survey.freelist.reconcile(&mut survey.pages);

    add_named_damaged_pages(&mut survey);
    claim_chains(&mut survey, &mut linker, |_| true);
    add_unowned_damaged_pages(&mut survey);

    // Tables first, since they show which of the other pieces are only their indexes.
    for pieces in leftovers::pieces(&mut survey) {
        leftovers::settle(&mut survey, pieces);
        claim_chains(&mut survey, &mut linker, |_| true);
    }
    linker.doubt_moved_pages(&mut survey.pages, survey.trees.iter().any(|tree| tree.is_table && !tree.is_whole()));
    linker.doubt_freed_pages(&mut survey.pages);
    let knows_every_row = survey.trees.iter().all(Tree::is_whole) && survey.freelist.whole;
    linker.mend(&mut survey.pages, knows_every_row);
    zero_runs::doubt_their_start(&mut survey);
    survey
}

/// Walks every tree from its root, along the pointers that nothing questions.
fn follow_pointers(catalog: &Arc<Catalog>, pins: &Pins) -> Survey {
    let (mut pages, freelist) = catalog.pages(pins.doubts_spare_end || pins.mixes_moments());
    let mut trees = Trees::of(&catalog.schema, &catalog.settings);
    let mut walker = Walker { questioned: pins.questioned.clone(), ..Walker::default() };
    for tree in trees.iter_mut() {
        tree.root = tree.root.filter(|_| !(tree.borrowed && pins.misled.contains(&tree.id)));
        walker.take_root(&mut pages, tree);
    }
    trees.iter_mut().for_each(|tree| walker.walk(&mut pages, tree));
    Survey {
        catalog: catalog.clone(),
        schema: catalog.schema.clone(),
        pins: pins.clone(),
        pages,
        trees,
        freelist,
        weighings: Weighings { contested: walker.contested, ..Weighings::default() },
        leftovers: Leftovers::default(),
    }
}

fn return_cut_off_pages(survey: &mut Survey) {
    let is_untaken = |survey: &Survey, page: &PageNo| !survey.pages.ownership(*page).is_live();
    let named: Vec<_> = survey.trees.named_pages().filter(|page| is_untaken(survey, page)).collect();
    if survey.pages.orphans().is_empty() && named.is_empty() && !survey.pins.mixes_moments() {
        return;
    }
    // Beside a whole freelist, a trunk of another moment says nothing about which pages are free now.
    if !survey.pins.mixes_moments() {
        survey.freelist.search(&mut survey.pages);
    }
    let pages = &survey.pages;
    // A pointer that fits outweighs the freelist, even if it has to be weighed against another.
    let questioned = survey.pins.questioned.iter().copied();
    let questioned = questioned.filter(|page| is_untaken(survey, page) && pages.summary(*page).sound_kind().is_some());
    let mut pool: Vec<_> = pages.orphans().into_iter().chain(questioned).collect();
    survey.weighings.copies = claims::misdirected_copies(pages, &named, &pool);
    if survey.pins.mixes_moments() {
        pool.extend(pages.all().filter(|&page| pages.usage(page) == Use::Free && pages.summary(page).cells > 0));
    }
    pool.sort_unstable();
    pool.dedup();
    blob_columns::allow_text(survey, &pool);
    claims::weigh(survey, pool);
}

fn add_named_damaged_pages(survey: &mut Survey) {
    for (id, page, parent, found) in damaged::read_named(survey) {
        survey.pages.assign(page, if found.is_some() { Use::Tree } else { Use::Lost }, id, parent);
        if let Some((found, tree)) = found.zip(survey.trees.get_mut(id)) {
            survey.pages.damaged.insert(page, found);
            tree.units.push(Unit::page(page, Placement::Attached));
        }
    }
    survey.trees.iter_mut().filter(|tree| !tree.is_whole()).for_each(|tree| tree.sort_units(&survey.pages));
}

fn add_unowned_damaged_pages(survey: &mut Survey) {
    let found = damaged::read_unowned(survey);
    let pool: Vec<_> = found.iter().map(|&(page, _)| page).collect();
    survey.pages.damaged.extend(found);
    claims::weigh(survey, pool.clone());
    // With every definition known, cells that no table wants are noise or long deleted, if the file is of one moment.
    let knows_every_place = survey.catalog.is_whole && !survey.pins.mixes_moments();
    let is_unwanted = |page: &PageNo| knows_every_place && !survey.weighings.tied.contains(page);
    for page in pool.into_iter().filter(is_unwanted) {
        if !survey.pages.ownership(page).is_live() {
            survey.pages.damaged.remove(&page);
        }
    }
}

/// Gives out overflow pages, to tables before indexes and to sure pages before doubtful ones.
fn claim_chains(survey: &mut Survey, linker: &mut Linker, wanted: impl Fn(&Tree) -> bool) {
    let mut holders = Vec::new();
    for tree in survey.trees.iter().chain(survey.leftovers.trees()).filter(|tree| wanted(tree)) {
        let spilling = tree.units.iter().filter(|unit| survey.pages.may_spill(unit.page));
        holders.extend(spilling.map(|unit| (!tree.is_table, unit.placement, tree.id, unit.page)));
    }
    holders.sort_unstable();
    linker.claim(&mut survey.pages, holders.into_iter().map(|(_, _, tree, page)| (tree, page)));
}
