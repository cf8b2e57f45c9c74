//! Reading what is left on damaged pages: those that a gap names, and those that nothing does.

mod level;
mod old_cells;
mod reused;
mod search;

use std::cmp::Reverse;

use foldhash::HashSet;
use rayon::prelude::*;

pub use level::{named_leaves, was_only_leaf};

use self::level::{possible_kinds, was_an_interior_page};
use self::old_cells::{has_impossible_child, read_without_old_cells};
use self::reused::overflow_pages;
use self::search::read_page;
use super::shape::Shape;
use super::{Fit, Gap, Key, Pages, Survey, Tree, Use};
use crate::btree::{Cell, Certainty, Field, FoundCell, FoundCells, PageKind, parse_fields};
use crate::format::{PageNo, TreeKind, limits};
use crate::schema::ObjectId;
use crate::thresholds::{FIELDS_THAT_NOISE_LACKS, TELLING_BYTES};

/// For each damaged page that a gap names: the tree, the page, its parent, and its cells if it has any.
pub fn read_named(survey: &Survey) -> Vec<(ObjectId, PageNo, Option<PageNo>, Option<FoundCells>)> {
    let pages = &survey.pages;
    let gaps: Vec<_> = survey.trees.iter().flat_map(|tree| tree.gaps.iter().map(move |gap| (tree, gap))).collect();
    let read = |&(tree, gap): &(&Tree, &Gap)| {
        let page = gap.target.filter(|&page| is_unread(pages, page))?;
        Some((tree.id, page, gap.parent, read_target(survey, tree, gap, page)))
    };
    let mut found: Vec<_> = gaps.par_iter().filter_map(read).collect();
    // Of two pointers to one page, the right one finds more there.
    found.sort_by_key(|(_, page, _, found)| (*page, Reverse(found.as_ref().map(|it| it.cells.len()))));
    found.dedup_by_key(|(_, page, _, _)| *page);
    found
}

/// A damaged leaf whose parent is lost as well has nothing but its cells to show for itself.
pub fn read_unowned(survey: &Survey) -> Vec<(PageNo, FoundCells)> {
    let pages = &survey.pages;
    let lacks_pages = |kind: &PageKind| {
        let is_explained = |gap: &Gap| gap.was_leaf && gap.target.is_some_and(|page| pages.summary(page).is_opaque());
        let mut tables = survey.trees.iter().filter(|tree| tree.kind() == kind.tree() && survey.holds_data(tree.id));
        !survey.catalog.is_whole
            || tables.any(|tree| survey.pins.mixes_moments() || !tree.gaps.iter().all(is_explained))
    };
    let kinds = [PageKind::TableLeaf, PageKind::IndexLeaf, PageKind::IndexInterior];
    let kinds: Vec<_> = kinds.into_iter().filter(lacks_pages).collect();
    let unread: Vec<_> = pages.all().filter(|&page| !kinds.is_empty() && is_unread(pages, page)).collect();
    let overflow = overflow_pages(pages, &unread);
    let read = |&page: &PageNo| {
        let found = without_strays(survey, page, read_page(pages, page, &kinds, |_, _| true)?);
        let bytes: usize = found.cells.iter().map(|it| it.cell.local_len).sum();
        let has_live = found.cells.iter().any(|it| it.certainty != Certainty::Loose);
        let touch =
            found.cells.windows(2).filter(|pair| pair[0].cell.end == pair[1].cell.start || !pair[0].near_damage);
        let in_a_row = touch.count() >= 2;
        let ends_page = found.cells.last().is_some_and(|it| it.cell.end == pages.pager.geometry.usable());
        (bytes >= TELLING_BYTES && (has_live || in_a_row || ends_page)).then_some((page, found))
    };
    unread.par_iter().filter(|page| !overflow.contains(page)).filter_map(read).collect()
}

/// A page's unused space can hold lone cells from its time in another tree. With them, it would fit no table.
fn without_strays(survey: &Survey, page: PageNo, mut found: FoundCells) -> FoundCells {
    let edges: HashSet<_> = found.cells.iter().flat_map(|it| [(it.cell.start, true), (it.cell.end, false)]).collect();
    let is_lone = |it: &FoundCell| {
        it.certainty == Certainty::Loose
            && !edges.contains(&(it.cell.start, false))
            && !edges.contains(&(it.cell.end, true))
    };
    let Some(image) = survey.pages.pager.page(page).filter(|_| found.cells.iter().any(is_lone)) else { return found };
    let fields = |it: &FoundCell| {
        let mut fields = Vec::new();
        parse_fields(it.cell.local(&image.bytes), it.cell.payload_len, &mut fields);
        fields
    };
    let mut shape = Shape::new(found.kind.tree());
    found.cells.iter().filter(|it| !is_lone(it)).for_each(|it| shape.add(&fields(it)));
    let is_suited = |tree: &&Tree| shape.width() > 0 && tree.expected.fit_shape(&shape) >= Fit::Short;
    let suited: Vec<_> = survey.trees.iter().filter(is_suited).take(limits::RIVALS).collect();
    let is_unlike = |fields: Vec<Field>| suited.iter().all(|tree| tree.expected.fit_record(&fields) < Fit::Short);
    found.cells.retain(|it| suited.is_empty() || !is_lone(it) || !is_unlike(fields(it)));
    found
}

fn is_unread(pages: &Pages, page: PageNo) -> bool {
    pages.summary(page).is_opaque() && pages.usage(page) == Use::Unowned
}

fn read_target(survey: &Survey, tree: &Tree, gap: &Gap, page: PageNo) -> Option<FoundCells> {
    let pages = &survey.pages;
    let kinds = possible_kinds(survey, tree, gap, page);
    let fits = |fields: &[Field]| {
        let least = if fields.len() < FIELDS_THAT_NOISE_LACKS { Fit::Short } else { Fit::OddTypes };
        tree.expected.fit_record(fields) >= least
    };
    let is_in_gap = |cell: &Cell| cell.rowid.is_none_or(|rowid| gap.bounds.contains(&Key::Rowid(rowid)));
    let read =
        |kinds| read_without_old_cells(survey, tree, page, kinds, |cell, fields| is_in_gap(cell) && fits(fields));
    let as_only_leaf = || {
        let may_be_leaf = kinds == [PageKind::IndexInterior] && survey.may_have_only_freed_pages(tree, gap);
        may_be_leaf.then(|| read(&[PageKind::IndexLeaf]))?
    };
    let has_child = |found: &FoundCells| found.cells.iter().any(|it| !has_impossible_child(pages, page, &it.cell));
    let found = read(kinds);
    let mut found = if found.as_ref().is_some_and(has_child) { found } else { as_only_leaf().or(found) }?;
    // A leaf of another moment than its parent reaches past the gap.
    if !found.whole && tree.kind() == TreeKind::Table {
        let all = read_page(pages, page, kinds, |_, fields| fits(fields));
        found = all.filter(|all| all.whole && all.cells.len() > found.cells.len() + 1).unwrap_or(found);
    }
    if is_made_of_noise(pages, tree, page, &found) {
        return None;
    }
    // A root that became an interior page keeps the rows of its time as a leaf, and its own cells lie over the last.
    let is_unlisted = found.cells.iter().all(|it| it.certainty != Certainty::Listed);
    if tree.kind() == TreeKind::Table && !gap.was_leaf && is_unlisted && was_an_interior_page(pages, page) {
        found.cells.iter_mut().for_each(|it| it.certainty = Certainty::Loose);
        found.cells.last_mut().into_iter().for_each(|it| it.near_damage = true);
    }
    Some(found)
}

/// Random bytes can pass for one cell, which then touches nothing and has values of the wrong types.
fn is_made_of_noise(pages: &Pages, tree: &Tree, page: PageNo, found: &FoundCells) -> bool {
    let ([only], Some(image)) = (&found.cells[..], pages.pager.page(page)) else { return false };
    let mut fields = Vec::new();
    parse_fields(only.cell.local(&image.bytes), only.cell.payload_len, &mut fields);
    only.certainty == Certainty::Loose && only.near_damage && tree.expected.fit_record(&fields) == Fit::OddTypes
}
