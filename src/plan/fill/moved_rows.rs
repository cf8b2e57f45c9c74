//! Rows that SQLite moved to a page which is now lost, from the copies that they left in their old page.
//!
//! A deleted row leaves the same trace. So a copy counts if an index lists it, and otherwise only in a table whose pages
//! are of two moments, where a move between those leaves a row on neither page.

use std::collections::BTreeSet;

use super::images::OldImages;
use crate::audit::{Hole, TableRows};
use crate::btree::{BtreePage, Cell, Field, PageKind, find_old_cells, header_offset};
use crate::format::{Image, PageNo, limits};
use crate::report::Origin;
use crate::rows::RowReader;
use crate::survey::{Fit, Key, Placement, Survey, Tree, Unit};

const MOVED_OR_DELETED: &str = "no page has it now, so it was either deleted or moved while the file was copied";

pub fn fill(images: &mut OldImages, reader: &RowReader<'_>, table: &mut TableRows) {
    let (survey, mixes_moments) = (reader.survey, reader.survey.pins.mixes_moments());
    let is_cut_off = |unit: &Unit| unit.placement != Placement::Attached;
    let has_changed = mixes_moments && (!reader.tree.is_whole() || reader.tree.units.iter().any(is_cut_off));
    let is_wanted = |hole: &&Hole| {
        (has_changed && is_between_rows(hole)) || table.entries.keys_in(hole).any(|key| table.lacks(survey, key))
    };
    let holes = table.holes.iter().filter(|_| table.settled.is_ordered()).filter(is_wanted);
    let pages: BTreeSet<_> = holes.flat_map(|hole| pages_around(survey, reader.tree, hole)).collect();
    for page in pages {
        let Some((image, copies)) = copies_on(survey, &table.settled, page) else { continue };
        let may_have_moved = has_changed && !shows_a_deletion(survey, table, page, &copies);
        for OldCopy { key, cell, has_the_pages_kind } in copies {
            let is_unlisted_but_likely = || {
                may_have_moved
                    && has_the_pages_kind
                    && Hole::around(&table.holes, &key).is_some_and(is_between_rows)
                    && table.entries.all_list(reader, &key)
            };
            if !table.lacks(survey, &key) || !(table.entries.has(&key) || is_unlisted_but_likely()) {
                continue;
            }
            let row = reader.read(&cell, &images.payload(survey, &image, &cell, &[]), true);
            let Some(mut row) = row.filter(|it| it.doubt.is_none() && it.unknown.is_empty()) else { continue };
            match table.entries.values(reader, &key) {
                Some(listed) if !listed.matches(|field| row.known(field)) => continue,
                Some(listed) if !listed.values.is_empty() && !mixes_moments => {}
                Some(_) if !mixes_moments => continue,
                _ => row.doubt = Some(MOVED_OR_DELETED),
            }
            table.offer(reader, key, row, Origin::FreePage, Some(page));
        }
    }
}

/// Before a table's first row and after its last, an old copy is nearly always a deleted row.
fn is_between_rows(hole: &Hole) -> bool {
    hole.after.is_some() && hole.before.is_some()
}

/// The pages on both sides of a hole and all above them. Rows move only to a neighbour or a parent, or from the root.
fn pages_around(survey: &Survey, table: &Tree, hole: &Hole) -> impl Iterator<Item = PageNo> {
    let pages = &survey.pages;
    let first = hole.after.as_ref().map_or(0, |key| table.units_up_to(pages, key));
    let last = hole.before.as_ref().map_or(table.units.len(), |key| table.units_up_to(pages, key));
    // In a table without rowids, every other unit is a single row on an interior page.
    let beside = table.units.iter().take(last + 2).skip(first.saturating_sub(2)).map(|unit| unit.page);
    let upward = |page| std::iter::successors(Some(page), |&it| pages.ownership(it).parent).take(limits::TREE_DEPTH);
    beside.chain(table.root).flat_map(upward)
}

struct OldCopy {
    key: Key,
    cell: Cell,
    /// It is not from an interior page's long-past time as a leaf.
    has_the_pages_kind: bool,
}

fn copies_on<'a>(survey: &'a Survey, table: &Tree, page: PageNo) -> Option<(Image<'a>, Vec<OldCopy>)> {
    let (pages, geometry) = (&survey.pages, &survey.pages.pager.geometry);
    let kind = pages.summary(page).sound_kind().filter(|kind| kind.tree() == table.kind())?;
    let image = pages.pager.page(page).filter(Image::is_certain)?;
    let btree = BtreePage::parse(&image.bytes, header_offset(page), geometry)?;
    let kinds: &[_] = match kind {
        PageKind::TableLeaf | PageKind::TableInterior => &[PageKind::TableLeaf],
        PageKind::IndexLeaf => &[PageKind::IndexLeaf],
        PageKind::IndexInterior => &[PageKind::IndexInterior, PageKind::IndexLeaf],
    };
    let fits = |_: &Cell, fields: &[Field]| table.expected.fit_record(fields) >= Fit::Short;
    let mut copies = Vec::new();
    for &old_kind in kinds {
        for cell in find_old_cells(&btree, old_kind, geometry, fits) {
            let key = table.cell_key(pages, &image.bytes, &cell);
            copies.extend(key.map(|key| OldCopy { key, cell, has_the_pages_kind: old_kind == kind }));
        }
    }
    Some((image, copies))
}

/// Whether a page has lost a row from amid its own. Its other copies are then more likely deleted rows too.
fn shows_a_deletion(survey: &Survey, table: &TableRows, page: PageNo, copies: &[OldCopy]) -> bool {
    let Some((first, last)) = table.settled.page_span(&survey.pages, page) else { return true };
    let is_deleted = |key: &Key| first < *key && *key < last && !table.has_row(survey, key);
    copies.iter().any(|it| it.has_the_pages_kind && is_deleted(&it.key))
}
