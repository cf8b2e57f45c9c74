//! Reading what is left on damaged pages: those that a gap names, and those that nothing does.
//!
//! An unowned page that looks like part of an overflow chain is not searched, because the cells behind a value's end were
//! deleted long ago. A leaf that has lost its first bytes is told from one by the cell pointers, or the zeros, that follow.

use std::cmp::Reverse;

use foldhash::HashSet;
use rayon::prelude::*;

use super::shape::Shape;
use super::{Fit, Gap, Key, Look, Pages, Survey, Tree, Use, old_cells, trunk_at};
use crate::btree::{
    BtreePage, Cell, Certainty, Field, FoundCell, FoundCells, PageKind, find_cells, header_offset, parse_fields,
    probe_cell,
};
use crate::format::{PageNo, TreeKind, limits, u16_at};
use crate::pager::MapEntry;
use crate::schema::ObjectId;
use crate::thresholds::{CHILDREN_OF_AN_INTERIOR_PAGE, FIELDS_THAT_NOISE_LACKS, LIVE_CELL_WORTH, TELLING_BYTES};

/// A page number and a rowid.
const LONGEST_INTERIOR_CELL: usize = 4 + 9;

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
        let in_a_row = found.cells.windows(2).filter(|pair| pair[0].cell.end == pair[1].cell.start).nth(1).is_some();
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
    let may_be_only_leaf = || survey.may_have_only_freed_pages(tree, gap) && may_be_a_leaf(pages, tree, page);
    let has_children = tree.pages_returned_to(pages, gap).len() >= CHILDREN_OF_AN_INTERIOR_PAGE;
    let was_interior = !gap.was_leaf && has_children && !may_be_only_leaf();
    let kinds: &[_] = match tree.kind() {
        // All that looks like a row there is left from its time as a leaf.
        TreeKind::Table if was_interior => &[],
        TreeKind::Table => &[PageKind::TableLeaf],
        TreeKind::Index if gap.was_leaf => &[PageKind::IndexLeaf],
        TreeKind::Index if was_interior => &[PageKind::IndexInterior],
        TreeKind::Index => &[PageKind::IndexInterior, PageKind::IndexLeaf],
    };
    let fits = |fields: &[Field]| {
        let least = if fields.len() < FIELDS_THAT_NOISE_LACKS { Fit::Short } else { Fit::OddTypes };
        tree.expected.fit_record(fields) >= least
    };
    let is_in_gap = |cell: &Cell| cell.rowid.is_none_or(|rowid| gap.bounds.contains(&Key::Rowid(rowid)));
    let is_old = |cell: &Cell| pages.summary(page).look == Look::Other && old_cells::is_old(survey, tree, page, cell);
    let mut found = read_page(pages, page, kinds, |cell, fields| is_in_gap(cell) && fits(fields) && !is_old(cell))?;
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

/// Whether the page starts as a trunk or as the last page of a chain does. Neither clears the cells behind what it needs.
fn is_reused(pages: &Pages, page: PageNo) -> bool {
    trunk_at(pages, page).is_some_and(|trunk| !trunk.leaves.is_empty()) || ends_chain(pages, page)
}

/// Random bytes can pass for one cell, which then touches nothing and has values of the wrong types.
fn is_made_of_noise(pages: &Pages, tree: &Tree, page: PageNo, found: &FoundCells) -> bool {
    let ([only], Some(image)) = (&found.cells[..], pages.pager.page(page)) else { return false };
    let mut fields = Vec::new();
    parse_fields(only.cell.local(&image.bytes), only.cell.payload_len, &mut fields);
    only.certainty == Certainty::Loose && only.near_damage && tree.expected.fit_record(&fields) == Fit::OddTypes
}

/// Whether a table's damaged root still ends with its own rows, so that no page hung from it.
pub fn was_only_leaf(pages: &Pages, tree: &Tree, root: PageNo) -> bool {
    let may_be_leaf = matches!(pages.summary(root).look, Look::Other | Look::Damaged(PageKind::TableLeaf));
    let suits = |_: &Cell, fields: &[Field]| tree.expected.fit_record(fields) >= Fit::Short;
    let ends_with_rows = |found: FoundCells| match found.cells[..] {
        [.., before, last] => before.cell.end == last.cell.start && last.cell.end == pages.pager.geometry.usable(),
        _ => false,
    };
    may_be_leaf
        && tree.kind() == TreeKind::Table
        && !was_an_interior_page(pages, root)
        && read_page(pages, root, &[PageKind::TableLeaf], suits).is_some_and(ends_with_rows)
}

/// Whether rows end a damaged page as they end a leaf, or nothing on it names a child.
fn may_be_a_leaf(pages: &Pages, tree: &Tree, page: PageNo) -> bool {
    let suits = |_: &Cell, fields: &[Field]| tree.expected.fit_record(fields) >= Fit::Short;
    let ends_as = |kind| {
        let found = read_page(pages, page, &[kind], suits);
        found.is_some_and(|found| found.cells.iter().any(|it| it.certainty != Certainty::Loose))
    };
    match tree.kind() {
        TreeKind::Table if was_an_interior_page(pages, page) => false,
        TreeKind::Table => ends_as(PageKind::TableLeaf) || named_leaves(pages, page).is_empty(),
        TreeKind::Index => ends_as(PageKind::IndexLeaf),
    }
}

/// The leaves that a table's interior page without a header still names, each beside its last rowid.
pub fn named_leaves(pages: &Pages, page: PageNo) -> Vec<PageNo> {
    let (geometry, Some(image)) = (&pages.pager.geometry, pages.pager.page(page)) else { return Vec::new() };
    let usable = &image.bytes[..geometry.usable()];
    let leaf = |cell: Cell| {
        let child = PageNo::new(cell.left_child?)?;
        let summary = pages.summary(child);
        (summary.look == Look::Sound(PageKind::TableLeaf) && cell.rowid == Some(summary.last)).then_some(child)
    };
    let cells = (0..usable.len()).filter_map(|at| Cell::parse(usable, at, PageKind::TableInterior, geometry));
    cells.filter_map(leaf).collect()
}

/// Whether the header or the end of a table's damaged page names a child.
fn was_an_interior_page(pages: &Pages, page: PageNo) -> bool {
    let (geometry, Some(image)) = (&pages.pager.geometry, pages.pager.page(page)) else { return false };
    let usable = &image.bytes[..geometry.usable()];
    let is_page = |child: Option<u32>| child.is_some_and(|child| (2..=pages.horizon()).contains(&child));
    let start = BtreePage::parse(&image.bytes, header_offset(page), geometry);
    let cell_at = |at| Cell::parse(usable, at, PageKind::TableInterior, geometry);
    let mut ends = (usable.len() - LONGEST_INTERIOR_CELL..usable.len()).filter_map(cell_at);
    start.is_some_and(|it| it.kind == PageKind::TableInterior && is_page(it.header.right_child))
        || ends.any(|cell| cell.end == usable.len() && is_page(cell.left_child))
}

fn read_page(
    pages: &Pages,
    page: PageNo,
    kinds: &[PageKind],
    accept: impl Fn(&Cell, &[Field]) -> bool,
) -> Option<FoundCells> {
    let image = pages.pager.page(page).filter(|_| pages.summary(page).look != Look::Zeroed)?;
    let geometry = &pages.pager.geometry;
    // A later page in the place of page 1 has left no room for the file's header.
    let is_later_page = || BtreePage::parse(&image.bytes, 0, geometry).is_some_and(|it| it.tiles(|_| ()));
    let header_at = if page == PageNo::FIRST && is_later_page() { 0 } else { header_offset(page) };
    let found = kinds.iter().map(|&kind| find_cells(&image, header_at, kind, geometry, &accept));
    let worth = |found: &FoundCells| {
        found.cells.iter().map(|it| if it.certainty == Certainty::Loose { 1 } else { LIVE_CELL_WORTH }).sum::<usize>()
    };
    let mut found = found.filter(|found| !found.cells.is_empty()).max_by_key(worth)?;
    if is_reused(pages, page) {
        found.cells.iter_mut().for_each(|it| it.certainty = Certainty::Loose);
    }
    Some(found)
}

/// Those of the `unread` pages that are overflow pages of lost rows. SQLite does not clear the unused end of a chain's
/// last page, so whatever cells lie there were deleted long ago.
fn overflow_pages(pages: &Pages, unread: &[PageNo]) -> HashSet<PageNo> {
    let is_other = |page: &PageNo| pages.summary(*page).look == Look::Other;
    let has_pointer = |page: &PageNo| has_no_link(pages, *page) && has_a_cell_pointer(pages, *page);
    let is_mapped = |page: &PageNo| {
        matches!(pages.pager.map_entry(*page), Some(MapEntry::FirstOverflow(_) | MapEntry::LaterOverflow(_)))
    };
    let linked = unread.iter().copied().filter(is_other).filter_map(|page| PageNo::new(pages.summary(page).link));
    // A freed page keeps its link, to whatever the next page has since become.
    let linked = linked.filter(|page| is_other(page) && !has_pointer(page));
    unread.iter().copied().filter(|page| is_mapped(page) || ends_chain(pages, *page)).chain(linked).collect()
}

fn has_no_link(pages: &Pages, page: PageNo) -> bool {
    pages.summary(page).look == Look::Other && pages.summary(page).link == 0
}

/// The last page of a chain is at least an eighth full, so it has data after its link.
fn ends_chain(pages: &Pages, page: PageNo) -> bool {
    let has_data = || pages.pager.page(page).is_some_and(|image| image.bytes[4..12] != [0; 8]);
    has_no_link(pages, page) && has_data() && !has_a_cell_pointer(pages, page)
}

/// Whether one of a leaf's first two cell pointers would lead to a cell.
fn has_a_cell_pointer(pages: &Pages, page: PageNo) -> bool {
    let (geometry, Some(image)) = (&pages.pager.geometry, pages.pager.page(page)) else { return false };
    let usable = &image.bytes[..geometry.usable()];
    let leads_to_cell = |at: usize, kind| probe_cell(usable, at, kind, geometry, &mut Vec::new()).is_some();
    let mut pointers = [8, 10].into_iter().filter_map(|at| u16_at(usable, at)).map(usize::from);
    pointers.any(|at| [PageKind::TableLeaf, PageKind::IndexLeaf].iter().any(|&kind| leads_to_cell(at, kind)))
}
