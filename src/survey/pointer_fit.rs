//! How well each pointer of an interior page fits the page that it names.

use rayon::prelude::*;

use super::key::Bounds;
use super::pages::Pages;
use super::tree::Tree;
use crate::format::{PageNo, limits};
use crate::thresholds::MOST_GROWTH;

/// Children of one page that are judged by one thread at a time.
const BATCH: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PointerFit {
    Fits,
    /// It fits, but its keys stop short of the pointer's, so it could be a like page of another tree.
    FitsLoosely,
    OutOfOrder,
    Wrong,
}

pub struct Edge {
    pub child: Option<PageNo>,
    pub bounds: Bounds,
}

pub fn edges(pages: &Pages, tree: &Tree, page: PageNo, bounds: &Bounds) -> Vec<Edge> {
    let edges = pages.with_btree(page, |btree| {
        let (mut edges, mut low) = (Vec::with_capacity(btree.header.cell_count + 1), bounds.low.clone());
        for cell in btree.cells() {
            let key = tree.is_ordered().then(|| tree.cell_key(pages, btree.bytes, &cell)).flatten();
            let high = key.clone().or_else(|| bounds.high.clone());
            edges
                .push(Edge { child: cell.left_child.and_then(PageNo::new), bounds: Bounds { low: low.clone(), high } });
            low = key.or(low);
        }
        let child = btree.header.right_child.and_then(PageNo::new);
        edges.push(Edge { child, bounds: Bounds { low, high: bounds.high.clone() } });
        Some(edges)
    });
    edges.unwrap_or_default()
}

fn judge(pages: &Pages, tree: &Tree, edge: &Edge) -> PointerFit {
    let of_kind = |&child: &PageNo| {
        let summary = pages.summary(child);
        child != PageNo::FIRST
            && summary.cells > 0
            && summary.sound_kind().is_some_and(|kind| kind.tree() == tree.kind())
    };
    let Some(child) = edge.child.filter(of_kind).filter(|&child| tree.suits(pages, child)) else {
        return PointerFit::Wrong;
    };
    match tree.page_span(pages, child).filter(|_| tree.is_ordered()) {
        Some(span) if !tree.admits_child(&edge.bounds, &span) => PointerFit::OutOfOrder,
        Some((_, last)) if tree.order.is_none() && Some(&last) != edge.bounds.high.as_ref() => PointerFit::FitsLoosely,
        _ => PointerFit::Fits,
    }
}

/// The children of one interior page, seen together.
pub struct Siblings {
    pub fits: Vec<PointerFit>,
    pub are_leaves: bool,
    /// Some pointers are wild, so those that only fit loosely may be too.
    pub is_wary: bool,
    pub may_be_garbled: bool,
}

impl Siblings {
    pub fn judge(pages: &Pages, tree: &Tree, edges: &[Edge]) -> Self {
        let mut judged: Vec<_> = edges.par_iter().with_min_len(BATCH).map(|edge| judge(pages, tree, edge)).collect();
        if !tree.is_ordered() {
            reject_other_heights(pages, edges, &mut judged);
        }
        let fits = |fit: &PointerFit| matches!(fit, PointerFit::Fits | PointerFit::FitsLoosely);
        let is_leaf =
            |edge: &Edge| edge.child.and_then(|child| pages.summary(child).sound_kind()).map(|it| it.is_leaf());
        let fitting = || edges.iter().zip(&judged).filter(|(_, fit)| fits(fit)).filter_map(|(edge, _)| is_leaf(edge));
        let (leaves, all) = (fitting().filter(|&is_leaf| is_leaf).count(), fitting().count());
        let was_leaf = if 2 * leaves == all { fitting().next() } else { Some(2 * leaves > all) };
        // The last pointer has no key to meet, so a leaf there counts for no more than a parent with the wrong keys.
        let has_parent_beside =
            edges.iter().zip(&judged).any(|(edge, fit)| *fit == PointerFit::OutOfOrder && is_leaf(edge) == Some(false));
        let was_leaf = was_leaf.map(|was_leaf| was_leaf && !(all == 1 && has_parent_beside));
        // All of a tree's leaves lie at one depth, so a child that is unlike its siblings is some other tree's.
        let has_both_kinds = 0 < leaves && leaves < all;
        for (edge, fit) in edges.iter().zip(&mut judged).filter(|_| has_both_kinds) {
            if *fit == PointerFit::FitsLoosely && is_leaf(edge) != was_leaf {
                *fit = PointerFit::Wrong;
            }
        }
        let is_past = |edge: &Edge, last: u32| edge.child.is_none_or(|child| child.get() > last);
        let is_wild = |edge: &Edge| is_past(edge, pages.horizon()) || is_leaf(edge).is_some();
        let is_wary = edges.iter().zip(&judged).any(|(edge, fit)| !fits(fit) && is_wild(edge));
        let may_be_garbled = edges.iter().any(|edge| is_past(edge, pages.horizon().saturating_mul(MOST_GROWTH)));

        Self { fits: judged, are_leaves: was_leaf == Some(true), is_wary, may_be_garbled }
    }
}

/// Where keys have no known order, only its height tells a child from a page further down.
fn reject_other_heights(pages: &Pages, edges: &[Edge], fits: &mut [PointerFit]) {
    let last_child = |&page: &PageNo| pages.with_btree(page, |it| PageNo::new(it.header.right_child?));
    let height = |(edge, fit): (&Edge, &PointerFit)| {
        let path: Vec<_> = std::iter::successors(edge.child, last_child).take(limits::TREE_DEPTH).collect();
        let ends_in_a_leaf = pages.summary(*path.last()?).sound_kind()?.is_leaf();
        (ends_in_a_leaf && *fit == PointerFit::Fits).then_some(path.len())
    };
    let heights: Vec<_> = edges.iter().zip(&*fits).map(height).collect();
    let usual = (1..=limits::TREE_DEPTH).max_by_key(|&height| heights.iter().filter(|&&it| it == Some(height)).count());
    for (fit, _) in fits.iter_mut().zip(heights).filter(|(_, height)| height.is_some() && *height != usual) {
        *fit = PointerFit::Wrong;
    }
}
