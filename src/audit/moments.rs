//! Signs that the pointers and the freelist are of another moment than some of the pages.
//!
//! These are a live page that has no place among the pointers, a leaf whose keys have moved out of its pointer's range,
//! pages that are both used and free, and a table and an index that differ in several rows.

use foldhash::HashSet;
use rayon::prelude::*;

use super::free_pages::leaves_of_replaced_roots;
use crate::btree::PageKind;
use crate::format::PageNo;
use crate::pager::MapEntry;
use crate::survey::{
    Fit, Fragment, Gap, IndexView, Key, Look, Placement, Sample, Survey, Tree, UNPLACED_TREE, Use, samples,
};
use crate::thresholds::{COMPARED_RECORDS, MOST_EXAMINED};

/// A live page for which the pointers have no place.
pub fn page_of_another_moment(survey: &Survey) -> Option<PageNo> {
    [overlap, unexplained_orphan, reused_free_page, outgrown_pointer, used_and_free, given_out_twice, leaf_for_a_trunk]
        .into_iter()
        .find_map(|sign| sign(survey))
}

/// Where some pointers are impossible, one that leads to the wrong page needs no other explanation.
fn has_garbled_pointers(survey: &Survey) -> bool {
    survey.trees.iter().flat_map(|tree| &tree.gaps).any(|gap| gap.may_be_garbled)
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
        let mut before = None;
        sure.filter_map(|unit| Some((unit.page, tree.span(&survey.pages, unit)?))).find_map(|(page, (first, last))| {
            let (earlier, reached) = before.replace((page, last))?;
            // Junk that starts inside a cell can change its key and leave the page sound.
            let [a, b] = [earlier, page].map(|page| (first <= reached).then(|| readable_span(survey, tree, page))?);
            a.zip(b).filter(|(a, b)| a.0 <= b.1 && b.0 <= a.1).map(|_| page)
        })
    })
}

/// The keys of the first and the last record on a page that can be read.
fn readable_span(survey: &Survey, tree: &Tree, page: PageNo) -> Option<(Key, Key)> {
    let rows = Sample::spread(&survey.pages, page, usize::MAX);
    rows.first()?.key(tree).zip(rows.last()?.key(tree))
}

/// A sound page whose keys have left its pointer's range, unless the pointer or the key beside it can be the one at fault.
fn outgrown_pointer(survey: &Survey) -> Option<PageNo> {
    let pages = &survey.pages;
    let header = pages.header.page_count().filter(|_| pages.pager.logged_size().is_none());
    let has_grown = header.is_some_and(|count| pages.all().skip(count as usize).any(|it| pages.usage(it) == Use::Tree));
    let is_garbled = has_garbled_pointers(survey);
    let moved_page = |tree: &Tree, gap: &Gap| {
        let page = gap
            .target
            .filter(|_| gap.out_of_order && (has_grown || !is_garbled && is_live_parent(survey, tree, gap)))?;
        // A pointer to a root, or to a page that another pointer has, is simply wrong.
        let is_root = pages.ownership(page).owner().and_then(|id| survey.trees.get(id)?.root) == Some(page);
        let has_no_other_use =
            !is_root && pages.ownership(page).parent.is_none() && !survey.weighings.copies.contains_key(&page);
        let (first, last) = tree.page_span(pages, page)?;
        let has_no_place = pages.usage(page) == Use::Stale && survey.should_be_live(page);
        let is_near = gap.bounds.overlaps(&first, &last)
            && !meets_both_neighbours(survey, tree, gap, (&first, &last))
            && !has_only_a_wrong_key(survey, tree);
        let has_moved = has_no_place || is_near;
        (has_no_other_use && (has_grown || (has_moved && !pages.ownership(page).listed_free))).then_some(page)
    };
    let mut tables = survey.trees.iter().filter(|tree| survey.holds_data(tree.id));
    tables.find_map(|tree| tree.gaps.iter().find_map(|gap| moved_page(tree, gap)))
}

/// Whether a gap's parent is surely in use. One that was freed has outdated pointers in any file.
fn is_live_parent(survey: &Survey, tree: &Tree, gap: &Gap) -> bool {
    let is_root = |top| tree.root == Some(top) && !survey.leftovers.unnamed.contains_key(&tree.id);
    gap.parent
        .map(|parent| survey.pages.top_above(parent))
        .is_some_and(|top| is_root(top) || survey.should_be_live(top))
}

/// Whether the rowids run on from the leaf before to the leaf after, so that only a key in the parent can be wrong.
fn meets_both_neighbours(survey: &Survey, tree: &Tree, gap: &Gap, (first, last): (&Key, &Key)) -> bool {
    let next = tree.units_up_to(&survey.pages, first);
    let span = |at: usize| tree.span(&survey.pages, tree.units.get(at)?);
    next.checked_sub(2).and_then(span).map_or(gap.bounds.low.is_none(), |(_, end)| end.abuts(first))
        && span(next).map_or(gap.bounds.high.is_none(), |(start, _)| last.abuts(&start))
}

/// Whether one key in a parent is all that is wrong with the file: every leaf is there, and they are in order.
fn has_only_a_wrong_key(survey: &Survey, tree: &Tree) -> bool {
    let pages = &survey.pages;
    let is_left_over = |page| {
        matches!(pages.usage(page), Use::Unowned | Use::Stale)
            && !matches!(pages.summary(page).look, Look::PointerMap | Look::LockByte)
    };
    let spans = tree.units.iter().filter_map(|unit| tree.span(pages, unit));
    tree.gaps.len() == 1
        && tree.order.is_none()
        && survey.all_trees().all(|other| other.id == tree.id || other.is_whole())
        && survey.freelist.whole
        && pages.chains.is_empty()
        && pages.stated_count == Some(pages.count())
        && !pages.all().any(is_left_over)
        && spans.is_sorted_by(|before, after| before.1 < after.0)
}

/// A page in use that is on a freelist of the right length. One damaged entry would not be such a sign, and would leave
/// the page that it named unowned.
fn used_and_free(survey: &Survey) -> Option<PageNo> {
    let pages = &survey.pages;
    let trunks = || survey.freelist.trunks.iter().filter(|found| !found.by_shape);
    let listed = || trunks().flat_map(|found| found.trunk.leaves.iter().chain([&found.page]));
    let ends = trunks().next_back().is_some_and(|found| found.trunk.next.is_none());
    let is_counted = ends && listed().count() == pages.header.free_pages() as usize;
    // Once a trunk is disbelieved, the trees take up its other pages, which shows nothing.
    let is_pointed_to = |page: PageNo| {
        let owned = pages.ownership(page);
        let root = owned.owner().and_then(|id| survey.trees.get(id)?.root);
        owned.is_live() && (owned.parent.is_some() || root == Some(page))
    };
    let mut used = listed().filter(|&&page| is_counted && is_pointed_to(page));
    let is_left_over = |page: PageNo| {
        let is_loose = pages.usage(page) == Use::Tree && page != PageNo::FIRST && !is_pointed_to(page);
        !pages.ownership(page).listed_free && (is_loose || matches!(pages.usage(page), Use::Unowned | Use::Stale))
    };
    used.next().copied().filter(|_| used.next().is_some() || !pages.all().any(is_left_over))
}

/// A b-tree page of its own in the place of the first trunk. Had the header's pointer been changed, the trunk would be
/// found elsewhere.
fn leaf_for_a_trunk(survey: &Survey) -> Option<PageNo> {
    let (pages, header) = (&survey.pages, &survey.pages.header);
    let is_counted = header.has_sound_settings() && (1..pages.count()).contains(&header.free_pages());
    let is_left_over = |page: &PageNo| pages.usage(*page) == Use::Stale && !survey.weighings.repeated().contains(page);
    let has_no_trunk = is_counted && survey.freelist.trunks.is_empty() && pages.stated_count == Some(pages.end());
    PageNo::new(header.first_trunk())
        .filter(|page| has_no_trunk && pages.summary(*page).cells > 0 && is_left_over(page))
}

/// A page to which one table points, with records that fit only another, which has some of their keys.
fn given_out_twice(survey: &Survey) -> Option<PageNo> {
    let pages = &survey.pages;
    let is_anothers = |&page: &PageNo| {
        let Some(fragment) = Fragment::at(pages, page) else { return false };
        let mut tables = survey.trees.iter().filter(|tree| survey.holds_data(tree.id) && tree.is_ordered());
        tables.any(|tree| {
            let has_key = |row: &Sample| row.key(tree).is_some_and(|key| tree.find(pages, &key).is_some());
            tree.expected.fit_shape(&fragment.shape) == Fit::Good
                && samples(pages, page, COMPARED_RECORDS).iter().any(has_key)
        })
    };
    let is_live_child = |page: &PageNo| !pages.ownership(*page).listed_free && pages.ownership(*page).parent.is_some();
    let misfits = survey.weighings.unfitting_pages.iter().copied().filter(|_| survey.catalog.is_whole);
    misfits.filter(is_live_child).take(MOST_EXAMINED).find(is_anothers)
}

fn unexplained_orphan(survey: &Survey) -> Option<PageNo> {
    let named: HashSet<_> = survey
        .trees
        .iter()
        .filter(|tree| tree.is_table)
        .flat_map(|tree| &tree.gaps)
        .filter_map(|gap| gap.target.filter(|_| !gap.may_be_garbled))
        .collect();
    let is_left_over = |&page: &PageNo| {
        let owned = survey.pages.ownership(page);
        survey.pages.summary(page).cells > 0 && (owned.usage == Use::Stale || owned.owner() == Some(UNPLACED_TREE))
    };
    let mut suspects: Vec<_> = survey.pages.all().filter(is_left_over).collect();
    // A full-text table's pages are left over when its pointers are lost and another has the same shape.
    let broken = survey.trees.iter().filter(|tree| tree.is_table && !tree.is_whole() && !survey.holds_data(tree.id));
    let broken: Vec<_> = broken.take(MOST_EXAMINED).collect();
    let is_explained =
        |page: &PageNo| survey.is_free_or_a_copy(*page) || broken.iter().any(|tree| tree.suits(&survey.pages, *page));
    let unlisted = suspects.iter().filter(|page| survey.pages.summary(**page).has_rowids() && !is_explained(page));
    let cannot_all_be_free = unlisted.count() > survey.freelist.most_unknown(&survey.pages.header)
        || survey.freelist.is_unlike_header(&survey.pages);
    let beside_their_root = leaves_of_replaced_roots(survey, &suspects);
    suspects.retain(|page| {
        let is_named = named.contains(page) && !survey.weighings.copies.contains_key(page);
        let is_live = survey.should_be_live(*page)
            || (!survey.is_free_or_a_copy(*page) && (cannot_all_be_free || beside_their_root.contains(page)));
        (is_live || is_named) && !survey.weighings.tied.contains(page)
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
    let mut gaps = survey.trees.iter().flat_map(|tree| &tree.gaps);
    let is_disordered = gaps.any(|gap| gap.out_of_order) && !has_garbled_pointers(survey);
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

/// The first fragment with a row that this table does not have as it is. Unless a whole freelist shows the fragment to be
/// in use, that must be a row which the table lacks and its indexes do not rule out.
fn first_with_new_rows(survey: &Survey, tree: &Tree, fragments: &[Fragment]) -> Option<PageNo> {
    let table = survey.schema.table(tree.id).filter(|_| tree.is_ordered())?;
    let highest = tree.units.last().and_then(|unit| tree.span(&survey.pages, unit)).map(|(_, last)| last);
    let is_derived = |fragment: &Fragment| {
        let mut derived =
            survey.trees.iter().filter(|other| !survey.holds_data(other.id) && (!other.is_table || !other.is_whole()));
        let is_mapped_here = matches!(survey.pages.pager.map_entry(fragment.top),
            Some(MapEntry::Child(parent)) if survey.pages.ownership(parent).owner() == Some(tree.id));
        !is_mapped_here
            && derived
                .any(|other| other.expected.fit_shape(&fragment.shape) >= tree.expected.fit_shape(&fragment.shape))
    };
    let is_new = |page: PageNo| survey.pages.stated_count.is_some_and(|stated| page.get() > stated);
    let mut new_rows: Vec<(PageNo, bool, Sample)> = Vec::new();
    for fragment in fragments.iter().filter(|it| tree.expected.fit_shape(&it.shape) > Fit::OddTypes && !is_derived(it))
    {
        let is_in_use = survey.should_be_live(fragment.top) && !is_new(fragment.top);
        for sample in samples(&survey.pages, fragment.top, if is_in_use { usize::MAX } else { COMPARED_RECORDS }) {
            let Some(key) = sample.key(tree) else { continue };
            match tree.sample(&survey.pages, &key) {
                own if is_in_use && own.as_ref().is_none_or(|own| own.values != sample.values) => {
                    return Some(fragment.top);
                }
                None => new_rows.push((fragment.top, Some(key) > highest, sample)),
                Some(_) => {}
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

        new_rows.retain(|(page, is_later, sample)| {
            (*is_later && is_new(*page)) || hash(sample).is_none_or(|hash| listed.contains(&hash))
        });
    }
    new_rows.first().map(|&(page, _, _)| page)
}
