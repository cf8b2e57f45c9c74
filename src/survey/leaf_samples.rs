//! A few leaves that stand for a tree, or for a piece of one.

use super::pages::Pages;
use crate::format::{PageNo, limits};
use crate::pager::leading_values;

/// A few sound pages with records at or below `top`: the first, a middle one and the last.
pub fn sample_leaves(pages: &Pages, top: PageNo) -> Vec<PageNo> {
    leaves_at(pages, top, &[0, 4, 8])
}

/// The same, but three times as many.
pub fn spread_leaves(pages: &Pages, top: PageNo) -> Vec<PageNo> {
    leaves_at(pages, top, &[0, 1, 2, 3, 4, 5, 6, 7, 8])
}

/// Each place is in eighths of the way from the first child to the last.
fn leaves_at(pages: &Pages, top: PageNo, places: &[usize]) -> Vec<PageNo> {
    let Some(kind) = pages.kind(top) else { return Vec::new() };
    let mut samples = Vec::new();
    for eighths in if kind.is_leaf() { &[0][..] } else { places } {
        let mut page = top;
        for _ in 0..limits::TREE_DEPTH {
            let children = likeliest_children(pages, page);
            match children.get(children.len().saturating_sub(1) * eighths / 8) {
                Some(&child) => page = child,
                None => break,
            }
        }
        if pages.kind(page).is_some_and(|kind| kind.has_records()) && !samples.contains(&page) {
            samples.push(page);
        }
    }
    samples
}

/// The sound children of a page that no other has, and of those the ones whose rowids suit their pointers best, or
/// whose records are as wide as its own. A damaged pointer can lead to any table's page, which must not stand for
/// this one. There are none if no child has rowids in its pointer's range.
fn likeliest_children(pages: &Pages, page: PageNo) -> Vec<PageNo> {
    let own_width = width(pages, page);
    let ranked = pages.with_btree(page, |btree| {
        let keys = || btree.cells().map(|cell| cell.rowid);
        let bounds = [None].into_iter().chain(keys()).zip(keys().chain([None]));
        let ranked = btree.children().zip(bounds).filter_map(|(child, (low, high))| {
            let child = PageNo::new(child)?;
            let (summary, owned) = (pages.summary(child), pages.ownership(child));
            summary.sound_kind().filter(|kind| kind.tree() == btree.kind.tree())?;
            let is_within = Some(summary.first) > low && high.is_none_or(|high| summary.last <= high);
            let is_tight = Some(summary.last) == high || (low.is_some() && summary.first.checked_sub(1) == low);
            let is_alike = || own_width.is_some() && width(pages, child) == own_width;
            let rank = if btree.kind.has_records() { (is_alike(), true) } else { (is_within, is_within && is_tight) };
            let reaches_its_range = high.map(|high| Some(summary.last) > low && summary.first <= high);
            (!owned.is_live() || owned.parent == Some(page)).then_some((rank, child, reaches_its_range))
        });
        (!btree.kind.is_leaf()).then(|| ranked.collect::<Vec<_>>())
    });
    let ranked = ranked.unwrap_or_default();
    if ranked.iter().filter_map(|&(_, _, reaches_its_range)| reaches_its_range).max() == Some(false) {
        return Vec::new();
    }
    let best = ranked.iter().map(|&(rank, ..)| rank).max();
    ranked.into_iter().filter(|&(rank, ..)| Some(rank) == best).map(|(_, child, _)| child).collect()
}

/// The fields of the first record on a sound page.
fn width(pages: &Pages, page: PageNo) -> Option<usize> {
    pages.with_btree(page, |btree| {
        let (cell, mut fields) = (btree.cell(0).filter(|_| btree.kind.has_records())?, Vec::new());
        leading_values(&pages.pager, btree.bytes, &cell, 0, &mut fields).map(|_| fields.len())
    })
}
