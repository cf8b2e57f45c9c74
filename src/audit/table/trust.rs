//! Which of a table's pages can be taken on trust: surely its own, and surely live.

use foldhash::{HashMap, HashSet};

use super::ages::Ages;
use super::live_leaves::{Liveness, may_be_a_free_page_that_slid};
use super::open_page::{OpenPage, Trust};
use super::other_tables::OtherTables;
use super::{DoubtfulKeys, TableRows, ranges};
use crate::audit::PageAudit;
use crate::finding::{Code, Finding};
use crate::schema::ObjectId;
use crate::survey::{Bounds, Fit, Fragment, IndexValues, IndexView, Key, Placement, Survey, Tree, Unit};
use crate::thresholds::MOST_EXAMINED;

/// Positions of the units whose keys run into another's.
pub fn overlapping(survey: &Survey, tree: &Tree) -> HashSet<usize> {
    let (mut found, mut furthest) = (HashSet::default(), None::<(Key, usize)>);
    for (at, unit) in tree.units.iter().enumerate().filter(|_| tree.is_ordered()) {
        // A damaged interior page reaches across its children without any clash.
        let is_interior = survey.pages.damaged.get(&unit.page).is_some_and(|found| !found.kind.is_leaf());
        let Some((first, last)) = tree.span(&survey.pages, unit).filter(|_| !is_interior) else { continue };
        if let Some((_, other)) = furthest.as_ref().filter(|(reached, _)| first <= *reached) {
            found.extend([at, *other]);
        }
        if furthest.as_ref().is_none_or(|(reached, _)| last > *reached) {
            furthest = Some((last, at));
        }
    }
    found
}

/// By position, the units that may be freed pages, or another table's. `agreeing` are the indexes that list exactly
/// the tree's rows.
pub fn doubtful_pages(
    survey: &Survey,
    audit: &PageAudit,
    tree: &Tree,
    overlapping: &HashSet<usize>,
    agreeing: &[&IndexView],
) -> HashMap<usize, Trust> {
    let is_uniform = |view: &IndexView| {
        survey.trees.get(view.id).is_none_or(|index| IndexValues::sample(&survey.pages, view, index).is_uniform())
    };
    let is_own = agreeing.iter().any(|view| view.repeats_a_column() && !is_uniform(view));
    let other_tables = OtherTables::new(survey, audit, tree, overlapping);
    let ages = Ages::new(survey, audit, tree, !agreeing.is_empty());
    let liveness = Liveness::new(survey, audit, tree, overlapping, !agreeing.is_empty());
    let doubt = |at: usize, unit: &Unit| match () {
        () if !is_own && other_tables.may_own(unit) => Some(Trust::MayBeAnothers),
        () if audit.rivals.as_ref().is_some_and(|it| it.undecided.contains(&unit.page)) => Some(Trust::Undecided),
        () if ages.may_be_older(unit) => Some(Trust::MayBeOlder),
        () => liveness.doubt(at, unit),
    };
    tree.units.iter().enumerate().filter_map(|(at, unit)| Some((at, doubt(at, unit)?))).collect()
}

/// Where a pointer leads to what may be another table's page or a free one, the rows that were there may be lost.
pub fn keys_of_replaced_pages(
    survey: &Survey,
    audit: &PageAudit,
    table: &mut TableRows,
    open: &[OpenPage],
) -> Vec<DoubtfulKeys> {
    let empty_root = table.settled.root.filter(|root| survey.pages.summary(*root).cells == 0);
    let may_be_replaced =
        |page: &&OpenPage| page.trust == Trust::MayBeAnothers || may_be_a_free_page_that_slid(survey, &page.unit);
    let replaced = open.iter().filter(may_be_replaced).map(|page| page.unit);
    for page in replaced.clone().map(|unit| unit.page).chain(empty_root) {
        let Some(twin) = audit.twins.get(&page) else { continue };
        let message = format!("this leaf is the same as page {twin}, which is in another tree");
        let finding = Finding::new(Code::PageCopy, message).owner(survey.schema.name(table.id()));
        table.findings.push(finding.page(page).offset(survey.pages.pager.offset(page)));
    }
    let keys = |unit: Unit| {
        let reason = match () {
            () if audit.twins.contains_key(&unit.page) => Code::PageCopy,
            () if survey.pins.questioned.contains(&unit.page) => Code::PageMisplaced,
            () => Code::BytesShifted,
        };
        DoubtfulKeys::new(ranges::around(survey, &table.settled, &unit), Some(unit.page), reason)
    };
    let is_copy = empty_root.is_some_and(|root| audit.twins.contains_key(&root));
    // With no page that is surely its own, nothing shows which keys the table had.
    let has_own_page = !table.settled.units.is_empty() || open.iter().any(|page| page.trust != Trust::MayBeAnothers);
    let is_misrooted = audit.removed.doubts_roots && !open.is_empty() && !has_own_page;
    let reason = is_copy.then_some(Code::PageCopy).or(is_misrooted.then_some(Code::BytesShifted));
    let every_key = reason.map(|reason| DoubtfulKeys::new(Bounds::default(), table.settled.root, reason));
    replaced.filter(|unit| unit.placement == Placement::Attached).map(keys).chain(every_key).collect()
}

/// Every key, if the table's root may be a leaf that has slid into its parent's place.
pub fn keys_beside_doubtful_root(survey: &Survey, audit: &PageAudit, tree: &Tree) -> Option<DoubtfulKeys> {
    let root = audit.doubtful_root(survey, tree)?;
    Some(DoubtfulKeys::new(Bounds::default(), Some(root), Code::BytesShifted))
}

/// Every key of a table whose root may have changed places with another's.
pub fn keys_of_exchanged_root(audit: &PageAudit, tree: &Tree) -> Option<DoubtfulKeys> {
    let &root = audit.may_be_exchanged.get(&tree.id)?;
    Some(DoubtfulKeys::new(Bounds::default(), Some(root), Code::PageMisplaced))
}

/// Every key of a borrowed table, if records without a definition would suit it too. It may have been renamed and made
/// again since.
pub fn keys_of_unnamed_twin(survey: &Survey, tree: &Tree) -> Option<DoubtfulKeys> {
    let unnamed = survey.leftovers.unnamed.iter().filter(|_| tree.borrowed).take(MOST_EXAMINED);
    let top = |(id, pieces): (&ObjectId, &Vec<Tree>)| pieces.first().or(survey.trees.get(*id))?.top(&survey.pages);
    let mut records = unnamed.filter_map(top).filter_map(|top| Fragment::at(&survey.pages, top));
    let twin = records.find(|it| tree.expected.fit_shape(&it.shape) == Fit::Good)?;
    Some(DoubtfulKeys::new(Bounds::default(), Some(twin.top), Code::TableUnnamed))
}

/// A leaf with the header of the one before it shows only as many of its cells as that one had.
pub fn keys_behind_removed_leaves(survey: &Survey, audit: &PageAudit, tree: &Tree) -> Vec<DoubtfulKeys> {
    let is_behind = |at: &usize| audit.removed.behind_leaves.contains(&tree.units[*at].page);
    let span = |at: usize| tree.span(&survey.pages, tree.units.get(at)?).filter(|_| tree.is_ordered());
    let keys = |at: usize| {
        let (low, high) = (at.checked_sub(1).and_then(span).map(|it| it.1), span(at + 1).map(|it| it.0));
        DoubtfulKeys::new(Bounds { low, high }, Some(tree.units[at].page), Code::BytesShifted)
    };
    (0..tree.units.len()).filter(is_behind).map(keys).collect()
}

/// Bytes that were removed from an interior page can have changed its keys, so a gap below it may reach further.
pub fn keys_below_shifted_parents(survey: &Survey, audit: &PageAudit, tree: &Tree) -> Option<DoubtfulKeys> {
    let mut parents = audit.open_gaps(tree.id).filter_map(|it| it.gap.parent);
    let parent = parents.find(|&parent| !survey.pages.pager.grid.doubt(parent).is_empty())?;
    Some(DoubtfulKeys::new(Bounds::default(), Some(parent), Code::BytesShifted))
}
