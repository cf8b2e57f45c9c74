//! Roots that lead to a like table's rows or to freed ones, as the indexes or the freelist show.

use foldhash::{HashMap, HashSet};

use crate::format::PageNo;
use crate::schema::ObjectId;
use crate::survey::{
    Fit, Fragment, IndexView, Likeness, Lookups, Pins, Sample, Survey, Tree, UNPLACED_TREE, Use, look_up,
};
use crate::thresholds::{INDEX_AT_ODDS, SAMPLED_RECORDS};

/// Tables at odds with their indexes for which like tables are sought. Each search asks every table.
const MOST_SUSPECTS: usize = 64;

/// The survey's pins, and those for each root or borrowed definition that its indexes speak against.
pub fn check_against_indexes(survey: &Survey) -> Pins {
    let (mut pins, pages) = (survey.pins.clone(), &survey.pages);
    let tables = || survey.trees.iter().filter(|tree| tree.is_table && (tree.is_whole() || !tree.units.is_empty()));
    let suspects = tables().map(|tree| (tree, ask_indexes(survey, tree, tree)));
    let suspects = suspects.filter(|(tree, lookups)| tree.borrowed || is_at_odds(lookups));
    for (tree, lookups) in suspects.take(if survey.catalog.is_whole { MOST_SUSPECTS } else { usize::MAX }) {
        let fragment = tree.top(pages).and_then(|top| Fragment::at(pages, top));
        let holds_its_rows = |other: &&Tree| {
            let alike = other.id != tree.id && fragment.iter().all(|it| other.expected.fit_shape(&it.shape) != Fit::No);
            alike && ask_indexes(survey, tree, other).confirmed > lookups.confirmed
        };
        // If that table's own root is destroyed, only the shape of the records can show that they are its.
        let lacks_these_rows = |other: &&Tree| {
            let suits_better = |it: &Fragment| other.expected.fit_shape(&it.shape) > tree.expected.fit_shape(&it.shape);
            let is_bare = other.is_table && !other.is_whole() && other.units.is_empty();
            is_bare && !tree.borrowed && fragment.as_ref().is_some_and(suits_better)
        };
        let find_other = || tables().find(holds_its_rows).or_else(|| survey.trees.iter().find(lacks_these_rows));
        let likeness = fragment.as_ref().and_then(|it| survey.likeness(tree, it.top));
        if likeness == Some(Likeness::Same) {
            let indexes = IndexView::of_table(&survey.schema, tree.id).into_iter().map(|view| view.id);
            pins.misled.extend(indexes.filter(|_| is_at_odds(&lookups)));
        } else if let Some(other) = is_at_odds(&lookups).then(find_other).flatten() {
            pins.questioned.extend([tree, other].into_iter().filter_map(|tree| tree.root));
            pins.misled.extend([tree.id, other.id]);
        } else if let Some(fragment) = fragment.filter(|_| tree.borrowed) {
            let reordered = (is_at_odds(&lookups) && lookups.different > lookups.absent)
                || likeness == Some(Likeness::OtherColumns);
            pins.barred.extend((reordered || tree.expected.fits_better_reordered(&fragment.shape)).then_some(tree.id));
        }
    }
    pins
}

/// The roots that the freelist has too, if a page is left over that could be the same table's. The number in the schema
/// can then be at fault as well as the freelist.
pub fn rivalled_free_roots(survey: &Survey) -> Vec<PageNo> {
    let pages = &survey.pages;
    let is_left_over = |page: PageNo| {
        let owned = pages.ownership(page);
        !owned.listed_free && (owned.usage == Use::Stale || owned.owner() == Some(UNPLACED_TREE))
    };
    let tables = survey.trees.iter().filter(|tree| tree.is_table && !tree.borrowed);
    let free = tables.filter_map(|tree| Some((tree, tree.root.filter(|&root| pages.ownership(root).listed_free)?)));
    let is_rivalled = |tree: &Tree| {
        let is_of_its_kind =
            |page| pages.kind(page).is_some_and(|kind| kind.has_records() && kind.tree() == tree.kind());
        pages.all().any(|page| is_left_over(page) && is_of_its_kind(page) && tree.suits(pages, page))
    };
    free.take(MOST_SUSPECTS).filter(|(tree, _)| is_rivalled(tree)).map(|(_, root)| root).collect()
}

/// Each table with a root that may be an empty table's, and those tables, with that root.
///
/// Its records cannot be its own, or they suit it badly and its indexes are empty. An index that has merely missed writes
/// would have left pages over, unless it is small.
pub fn maybe_exchanged(survey: &Survey, has_stray_pages: bool) -> HashMap<ObjectId, PageNo> {
    let is_empty = |tree: &Tree| tree.is_whole() && tree.units.is_empty();
    let has_empty_indexes = |tree: &Tree| {
        let views = IndexView::of_table(&survey.schema, tree.id);
        let mut indexes = views.iter().filter(|it| it.is_total).filter_map(|it| survey.trees.get(it.id)).peekable();
        indexes.peek().is_some() && indexes.all(is_empty)
    };
    let unfitting: HashSet<_> = survey.weighings.unfitting_pages.iter().collect();
    let is_suspect = |tree: &&Tree| {
        let is_unfitting = tree.root.is_some_and(|root| unfitting.contains(&root));
        is_unfitting || (!has_stray_pages && !tree.units.is_empty() && has_empty_indexes(tree))
    };
    let tables = || survey.trees.iter().filter(|tree| tree.is_table);
    let mut found = HashMap::default();
    for tree in tables().filter(is_suspect).take(MOST_SUSPECTS) {
        let Some(records) = tree.root.and_then(|root| Fragment::at(&survey.pages, root)) else { continue };
        let own = tree.expected.fit_shape(&records.shape);
        let suits = |other: &Tree| other.expected.fit_shape(&records.shape) > own.max(Fit::OddTypes);
        for owner in tables().filter(|other| is_empty(other) && suits(other) && !has_empty_indexes(other)) {
            found.extend([(owner.id, records.top), (tree.id, records.top)]);
        }
    }
    found
}

fn is_at_odds(lookups: &Lookups) -> bool {
    INDEX_AT_ODDS.is_passed(lookups.different + lookups.absent, lookups.different + lookups.absent + lookups.confirmed)
}

/// Looks a few entries of one table's indexes up among the rows of `rows`.
fn ask_indexes(survey: &Survey, owner: &Tree, rows: &Tree) -> Lookups {
    let mut worst = Lookups::default();
    let Some(table) = survey.schema.table(owner.id) else { return worst };
    for view in IndexView::of_table(&survey.schema, owner.id).iter().filter(|view| view.repeats_a_column()) {
        let Some(index) = survey.trees.get(view.id) else { continue };
        let units = index.units.iter().step_by(index.units.len().div_ceil(SAMPLED_RECORDS).max(1));
        let entries: Vec<_> =
            units.flat_map(|unit| Sample::spread(&survey.pages, unit.page, SAMPLED_RECORDS)).collect();
        let mut lookups = look_up(&survey.pages, view, table, rows, &entries);
        lookups.absent *= usize::from(rows.is_whole());
        // One agreeing index clears a root. A column order must satisfy them all.
        let replaces = if owner.borrowed {
            is_at_odds(&lookups) || !is_at_odds(&worst)
        } else {
            lookups.confirmed >= worst.confirmed
        };
        worst = if replaces { lookups } else { worst };
    }
    worst
}
