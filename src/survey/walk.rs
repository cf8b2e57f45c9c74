//! Following pointers down a tree. Only a pointer that nothing calls into question is followed; every other one
//! becomes a gap, and the page that it names is weighed with the orphans.

use std::cell::OnceCell;

use foldhash::HashSet;
use rayon::prelude::*;

use super::claims::find_copies;
use super::key::Bounds;
use super::pages::{Pages, Use};
use super::tree::{Gap, Tree};
use super::unit::{Placement, Unit};
use crate::format::{PageNo, limits};
use crate::pager::leading_values;
use crate::thresholds::MOST_GROWTH;

/// Children of one page that are judged by one thread at a time.
const BATCH: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum PointerFit {
    Fits,
    /// It fits, but its keys stop short of the pointer's, so it could be a like page of another tree.
    FitsLoosely,
    OutOfOrder,
    Wrong,
}

struct Edge {
    child: Option<PageNo>,
    bounds: Bounds,
}

#[derive(Default)]
pub struct Walker {
    /// Pages that no pointer may have without being weighed.
    pub questioned: HashSet<PageNo>,
    /// Pages that a fitting pointer found already taken.
    pub contested: HashSet<PageNo>,
    /// Pages that are the same as another.
    pub repeated: OnceCell<HashSet<PageNo>>,
    /// The bounds of the piece that is being grafted, unless a pointer gives them.
    pub outer: Option<Bounds>,
}

impl Walker {
    /// Takes the root that the schema names, or leaves a gap for the whole tree. Roots go first, so that no stray
    /// pointer can take one.
    pub fn take_root(&mut self, pages: &mut Pages, tree: &mut Tree) {
        let fitting = tree.root.filter(|&root| {
            let of_kind = pages.summary(root).sound_kind().is_some_and(|kind| kind.tree() == tree.kind());
            // Another file's root number is only a hint, to be weighed, unless there is nothing there to weigh.
            let hinted = tree.borrowed && pages.summary(root).cells > 0;
            of_kind && !hinted && !self.questioned.contains(&root) && self.leaves_suit(pages, tree, root)
        });
        match fitting.filter(|&root| self.claim(pages, root)) {
            Some(root) => pages.assign(root, Use::Tree, tree.id, None),
            None => tree.gaps.push(gap(Edge { child: tree.root, bounds: Bounds::default() }, None)),
        }
    }

    /// Whether the records below a root could be this tree's, since roots can end up in each other's place. A leaf
    /// that is in the file twice may have been written there by mistake, and says nothing against the page above it.
    fn leaves_suit(&self, pages: &Pages, tree: &Tree, root: PageNo) -> bool {
        let is_repeated = |page: &PageNo| {
            let find = || find_copies(pages, &pages.all().collect(), pages.all()).into_iter().flat_map(<[_; 2]>::from);
            self.repeated.get_or_init(|| find().collect()).contains(page)
        };
        let samples = sample_leaves(pages, root);
        samples.is_empty()
            || samples.iter().any(|&leaf| tree.suits(pages, leaf))
            || (samples.iter().all(is_repeated) && !is_repeated(&root))
    }

    /// Walks a tree whose root was taken.
    pub fn walk(&mut self, pages: &mut Pages, tree: &mut Tree) {
        if let Some(root) = tree.root.filter(|_| tree.gaps.is_empty()) {
            self.descend(pages, tree, root, &Bounds::default(), Placement::Attached, 0);
        }
    }

    /// Adds a page that was weighed, and what hangs from it, to a tree.
    pub fn graft(&mut self, pages: &mut Pages, tree: &mut Tree, top: PageNo, bounds: &Bounds, placement: Placement) {
        pages.assign(top, Use::Tree, tree.id, None);
        self.outer = (placement != Placement::Attached).then(|| bounds.clone());
        self.descend(pages, tree, top, bounds, placement, 0);
    }

    fn claim(&mut self, pages: &Pages, page: PageNo) -> bool {
        let taken = pages.ownership(page).is_live();
        if taken {
            self.contested.insert(page);
        }
        !taken
    }

    fn descend(
        &mut self,
        pages: &mut Pages,
        tree: &mut Tree,
        page: PageNo,
        bounds: &Bounds,
        placement: Placement,
        depth: usize,
    ) {
        if pages.summary(page).sound_kind().is_none_or(|kind| kind.is_leaf()) {
            let empty = pages.summary(page).cells == 0 && !pages.damaged.contains_key(&page);
            tree.units.extend((!empty).then_some(Unit::page(page, placement)));
            return;
        }
        let placement = if placement == Placement::Adopted { Placement::Grafted } else { placement };
        let edges = edges(pages, tree, page, bounds);
        let Siblings { fits, is_wary, are_leaves, may_be_garbled } = Siblings::judge(pages, tree, &edges);
        let dividers = if tree.order.is_some() { edges.len().saturating_sub(1) } else { 0 };
        for (at, (edge, fit)) in edges.into_iter().zip(fits).enumerate() {
            let trusted = fit == PointerFit::Fits || (fit == PointerFit::FitsLoosely && !is_wary);
            let child =
                edge.child.filter(|child| trusted && depth < limits::TREE_DEPTH && !self.questioned.contains(child));
            let is_root = |child: PageNo| pages.usage(child) == Use::Tree && pages.ownership(child).parent.is_none();
            match child.filter(|&child| !is_root(child) && self.claim(pages, child)) {
                Some(child) => {
                    pages.assign(child, Use::Tree, tree.id, Some(page));
                    self.descend(pages, tree, child, &edge.bounds, placement, depth + 1);
                }
                None => {
                    let is_outer = |outer: &Bounds| [outer.low == edge.bounds.low, outer.high == edge.bounds.high];
                    tree.gaps.push(Gap {
                        is_at_edge: self.outer.as_ref().map(is_outer).unwrap_or_default(),
                        was_leaf: are_leaves,
                        out_of_order: fit == PointerFit::OutOfOrder,
                        may_be_garbled,
                        is_guessed: placement == Placement::Guessed,
                        ..gap(edge, Some(page))
                    });
                }
            }
            tree.units.extend((at < dividers).then_some(Unit::divider(page, at, placement)));
        }
    }
}

fn gap(edge: Edge, parent: Option<PageNo>) -> Gap {
    let Edge { child: target, bounds } = edge;
    Gap {
        bounds,
        target,
        parent,
        was_leaf: false,
        is_at_edge: [false; 2],
        out_of_order: false,
        is_guessed: false,
        may_be_garbled: false,
    }
}

fn edges(pages: &Pages, tree: &Tree, page: PageNo, bounds: &Bounds) -> Vec<Edge> {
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

/// The children of one interior page, seen together.
struct Siblings {
    fits: Vec<PointerFit>,
    are_leaves: bool,
    /// Some pointers are wild, so those that only fit loosely may be too.
    is_wary: bool,
    may_be_garbled: bool,
}

impl Siblings {
    fn judge(pages: &Pages, tree: &Tree, edges: &[Edge]) -> Self {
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
