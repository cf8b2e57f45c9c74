//! Whether a damaged page was a leaf or an interior page. A root keeps old cells from its time as either.

use super::search::read_page;
use crate::btree::{BtreePage, Cell, Certainty, Field, FoundCells, PageKind, header_offset};
use crate::format::{PageNo, TreeKind};
use crate::survey::{Fit, Gap, Look, Pages, Survey, Tree};
use crate::thresholds::CHILDREN_OF_AN_INTERIOR_PAGE;

/// A page number and a rowid.
const LONGEST_INTERIOR_CELL: usize = 4 + 9;

/// The kinds of page with records that a gap's damaged page can have been.
pub fn possible_kinds(survey: &Survey, tree: &Tree, gap: &Gap, page: PageNo) -> &'static [PageKind] {
    let pages = &survey.pages;
    let may_be_only_leaf = || survey.may_have_only_freed_pages(tree, gap) && may_be_a_leaf(pages, tree, page);
    let has_children = tree.pages_returned_to(pages, gap).len() >= CHILDREN_OF_AN_INTERIOR_PAGE;
    let was_interior = !gap.was_leaf && has_children && !may_be_only_leaf();
    match tree.kind() {
        // All that looks like a row there is left from its time as a leaf.
        TreeKind::Table if was_interior => &[],
        TreeKind::Table => &[PageKind::TableLeaf],
        TreeKind::Index if gap.was_leaf => &[PageKind::IndexLeaf],
        TreeKind::Index if was_interior => &[PageKind::IndexInterior],
        TreeKind::Index => &[PageKind::IndexInterior, PageKind::IndexLeaf],
    }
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
pub fn was_an_interior_page(pages: &Pages, page: PageNo) -> bool {
    let (geometry, Some(image)) = (&pages.pager.geometry, pages.pager.page(page)) else { return false };
    let usable = &image.bytes[..geometry.usable()];
    let is_page = |child: Option<u32>| child.is_some_and(|child| (2..=pages.horizon()).contains(&child));
    let start = BtreePage::parse(&image.bytes, header_offset(page), geometry);
    let cell_at = |at| Cell::parse(usable, at, PageKind::TableInterior, geometry);
    let mut ends = (usable.len() - LONGEST_INTERIOR_CELL..usable.len()).filter_map(cell_at);
    start.is_some_and(|it| it.kind == PageKind::TableInterior && is_page(it.header.right_child))
        || ends.any(|cell| cell.end == usable.len() && is_page(cell.left_child))
}
