//! Signs that the pointers and the freelist are of another moment than some of the pages.

use foldhash::HashSet;
use rayon::prelude::*;

use crate::btree::PageKind;
use crate::format::PageNo;
use crate::survey::{Fit, Fragment, IndexView, Look, Placement, Sample, Survey, Tree, UNPLACED_TREE, Use, samples};
use crate::thresholds::{COMPARED_RECORDS, MOST_EXAMINED};

/// A live page for which the pointers have no place.
pub fn page_of_another_moment(survey: &Survey) -> Option<PageNo> {
    [overlap, unexplained_orphan, reused_free_page, outgrown_pointer].into_iter().find_map(|sign| sign(survey))
}

/// A page whose keys run into those of the page before it, although both must be live.
fn overlap(survey: &Survey) -> Option<PageNo> {
    let grown = |tree: &&Tree| {
        tree.is_ordered()
            && !tree.is_whole()
            && !survey.leftovers.unnamed.contains_key(&tree.id)
            && survey.holds_data(tree.id)
    };
    survey.trees.iter().filter(grown).find_map(|tree| {
        let is_sure = |placement, page| {
            placement == Placement::Attached || (placement <= Placement::Adopted && survey.should_be_live(page))
        };
        let sound = tree.units.iter().filter(|unit| !survey.pages.damaged.contains_key(&unit.page));
        let sure = sound.filter(|unit| is_sure(unit.placement, unit.page));
        let mut reached = None;
        sure.filter_map(|unit| Some((unit.page, tree.span(&survey.pages, unit)?)))
            .find_map(|(page, (first, last))| reached.replace(last).filter(|reached| first <= *reached).map(|_| page))
    })
}

/// A sound page whose keys have left its pointer's range, in a file whose trees have outgrown its header.
fn outgrown_pointer(survey: &Survey) -> Option<PageNo> {
    let header = survey.pages.header.page_count().filter(|_| survey.pages.pager.logged_size().is_none())?;
    let has_grown = survey.pages.all().skip(header as usize).any(|page| survey.pages.usage(page) == Use::Tree);
    let tables = survey.trees.iter().filter(|tree| has_grown && survey.holds_data(tree.id));
    let mut gaps = tables.flat_map(|tree| &tree.gaps).filter(|gap| gap.out_of_order);
    // A pointer to a root, or to a page that another pointer has, is simply wrong.
    let is_spare = |page: &PageNo| {
        let is_root = survey.pages.ownership(*page).owner().and_then(|id| survey.trees.get(id)?.root) == Some(*page);
        !is_root && survey.pages.ownership(*page).parent.is_none() && !survey.weighings.copies.contains_key(page)
    };
    gaps.find_map(|gap| gap.target.filter(is_spare))
}

fn unexplained_orphan(survey: &Survey) -> Option<PageNo> {
    let named: HashSet<_> = survey
        .trees
        .iter()
        .filter(|tree| tree.is_table)
        .flat_map(|tree| &tree.gaps)
        .filter_map(|gap| gap.target)
        .collect();
    let is_left_over = |&page: &PageNo| {
        let owned = survey.pages.ownership(page);
        survey.pages.summary(page).cells > 0 && (owned.usage == Use::Stale || owned.owner() == Some(UNPLACED_TREE))
    };
    let mut suspects: Vec<_> = survey.pages.all().filter(is_left_over).collect();
    suspects.retain(|page| {
        let is_named = named.contains(page) && !survey.weighings.copies.contains_key(page);
        (survey.should_be_live(*page) || is_named) && !survey.weighings.tied.contains(page)
    });
    // Index pages say nothing here, and would crowd the others out.
    suspects.sort_by_key(|&page| !survey.pages.summary(page).has_rowids());
    suspects.truncate(MOST_EXAMINED);
    let fragments: Vec<_> = suspects.iter().filter_map(|&page| Fragment::at(&survey.pages, page)).collect();
    let tables: Vec<_> = survey
        .trees
        .iter()
        .filter(|tree| survey.holds_data(tree.id) && !survey.pins.barred.contains(&tree.id))
        .collect();
    // Without a whole schema, such a page is more likely a lost table's.
    let new_rows = |tree: &&Tree| first_with_new_rows(survey, tree, &fragments).filter(|_| survey.catalog.is_whole);
    tables.par_iter().filter_map(new_rows).min()
}

/// A page on a damaged freelist, with rows after its table's last that an index lists. Without an index to ask,
/// it takes a misplaced page elsewhere too.
fn reused_free_page(survey: &Survey) -> Option<PageNo> {
    let is_leaf = |&page: &PageNo| {
        survey.pages.usage(page) == Use::Free && survey.pages.summary(page).look == Look::Sound(PageKind::TableLeaf)
    };
    let is_disordered = survey.trees.iter().flat_map(|tree| &tree.gaps).any(|gap| gap.out_of_order);
    let free: Vec<_> = survey.pages.all().filter(|_| is_disordered || !survey.freelist.whole).filter(is_leaf).collect();
    survey.trees.iter().filter(|tree| survey.holds_data(tree.id) && tree.is_whole() && !free.is_empty()).find_map(
        |tree| {
            let (table, highest) = (survey.schema.table(tree.id)?, survey.pages.summary(tree.units.last()?.page).last);
            let later = free
                .iter()
                .filter(|&&page| survey.pages.summary(page).last > highest && tree.order.is_none())
                .take(MOST_EXAMINED);
            let rows: Vec<_> =
                later.filter_map(|&page| Some((page, Sample::spread(&survey.pages, page, 2).pop()?))).collect();
            let views = IndexView::of_table(&survey.schema, tree.id);
            if views.is_empty() && is_disordered && !survey.freelist.whole {
                return rows.iter().map(|&(page, _)| page).find(|&page| tree.suits(&survey.pages, page));
            }
            views.iter().filter(|view| view.repeats_a_column()).find_map(|view| {
                let hashes = rows.iter().filter_map(|(_, row)| row.row_hash(view, table)).collect();
                let listed = view.listed(&survey.pages, &survey.trees.get(view.id)?.units, &hashes);
                rows.iter()
                    .find(|(_, row)| row.row_hash(view, table).is_some_and(|hash| listed.contains(&hash)))
                    .map(|&(page, _)| page)
            })
        },
    )
}

/// The first fragment with a row that this table lacks and that its indexes do not rule out.
fn first_with_new_rows(survey: &Survey, tree: &Tree, fragments: &[Fragment]) -> Option<PageNo> {
    let table = survey.schema.table(tree.id).filter(|_| tree.is_ordered())?;
    let highest = tree.units.last().and_then(|unit| tree.span(&survey.pages, unit)).map(|(_, last)| last);
    let is_derived = |fragment: &Fragment| {
        let mut derived =
            survey.trees.iter().filter(|other| !survey.holds_data(other.id) && (!other.is_table || !other.is_whole()));
        derived.any(|other| other.expected.fit_shape(&fragment.shape) >= tree.expected.fit_shape(&fragment.shape))
    };
    let mut new_rows: Vec<(PageNo, bool, Sample)> = Vec::new();
    for fragment in fragments.iter().filter(|it| tree.expected.fit_shape(&it.shape) > Fit::OddTypes && !is_derived(it))
    {
        for sample in samples(&survey.pages, fragment.top, COMPARED_RECORDS) {
            if let Some(key) = sample.key(tree).filter(|key| tree.find(&survey.pages, key).is_none()) {
                new_rows.push((fragment.top, Some(key) > highest, sample));
            }
        }
    }
    for view in IndexView::of_table(&survey.schema, tree.id).iter().filter(|view| view.is_total) {
        let Some(index) = survey.trees.get(view.id).filter(|index| index.is_whole()) else { continue };
        let hash = |sample: &Sample| sample.row_hash(view, table);
        let listed = view.listed(
            &survey.pages,
            &index.units,
            &new_rows.iter().filter_map(|(_, _, sample)| hash(sample)).collect(),
        );
        // An index as old as the table cannot know the rows that came after its last.
        let grew = |page: PageNo| survey.pages.stated_count.is_some_and(|stated| page.get() > stated);
        new_rows.retain(|(page, is_later, sample)| {
            (*is_later && grew(*page)) || hash(sample).is_none_or(|hash| listed.contains(&hash))
        });
    }
    new_rows.first().map(|&(page, _, _)| page)
}
