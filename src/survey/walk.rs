//! Following pointers down a tree. Only a pointer that nothing calls into question is followed; every other one
//! becomes a gap, and the page that it names is weighed with the orphans.

use std::cell::OnceCell;

use foldhash::HashSet;

use super::claims::find_copies;
use super::key::Bounds;
use super::leaf_samples::sample_leaves;
use super::pages::{Pages, Use};
use super::pointer_fit::{Edge, PointerFit, Siblings, edges};
use super::tree::{Gap, Tree};
use super::unit::{Placement, Unit};
use crate::format::{PageNo, limits};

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
