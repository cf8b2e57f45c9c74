//! Roots that have changed places, as two misdirected writes or a bad copy leave them.

use foldhash::HashSet;

use super::claims::{Fragment, find_copies};
use super::leaf_samples::sample_leaves;
use super::{Fit, IndexView, Pages, Tree, Trees};
use crate::format::{PageNo, TreeKind};
use crate::pager::MapEntry;
use crate::schema::{ObjectId, Schema};
use crate::thresholds::MOST_EXAMINED;

/// A table or index, and what lies at the root that its definition names.
struct Root<'a> {
    tree: &'a Tree,
    page: PageNo,
    kind: TreeKind,
    /// `None` for an empty leaf.
    records: Option<Fragment>,
    /// Its indexes are all empty, or its table is, so it should be empty too.
    should_be_empty: bool,
}

impl Root<'_> {
    /// How well it would suit a tree. Any tree may be empty.
    fn fit(&self, tree: &Tree) -> Fit {
        match &self.records {
            Some(records) => tree.expected.fit_shape(&records.shape),
            None if self.kind == tree.kind() => Fit::Good,
            None => Fit::No,
        }
    }

    /// Whether the pointer map has its first child below `page`, if it has a child and the map can be read.
    fn is_mapped_to(&self, pages: &Pages, page: PageNo) -> Option<bool> {
        Some(pages.pager.map_entry(*pages.children(self.page).first()?)? == MapEntry::Child(page))
    }
}

/// The pairs of trees each of which has the other's root. No page may have an owner yet, but for the schema's.
///
/// Odd types alone are an application's business, so one of a pair has records that SQLite would have refused it.
pub fn exchanged(pages: &Pages, schema: &Schema, trees: &Trees) -> Vec<[(ObjectId, PageNo); 2]> {
    let defined = trees.iter().filter(|tree| !tree.borrowed && !schema.object(tree.id).entry.damaged);
    let roots = defined.filter_map(|tree| {
        let page = tree.root?;
        let (kind, records) = (pages.kind(page)?.tree(), Fragment::at(pages, page));
        let should_be_empty = should_be_empty(pages, schema, trees, tree.id);
        (records.is_some() || is_empty_leaf(pages, page)).then_some(Root { tree, page, kind, records, should_be_empty })
    });
    let roots: Vec<_> = roots.collect();
    let misfits: Vec<_> = roots.iter().filter(|it| it.fit(it.tree) == Fit::No).take(MOST_EXAMINED).collect();
    if misfits.is_empty() {
        return Vec::new();
    }
    // A page that was written twice has replaced a root, and has not changed places with it.
    let copies = find_copies(pages, &roots.iter().map(|it| it.page).collect(), pages.all());
    let mut taken: HashSet<_> = copies.into_iter().flat_map(|(copy, original)| [copy, original]).collect();
    let mut pairs = Vec::new();
    for misfit in misfits {
        let other = partner(pages, misfit, &roots).filter(|other| !may_be_half_a_drop(pages, misfit, other));
        let Some(other) = other else { continue };
        if !taken.contains(&misfit.page) && !taken.contains(&other.page) {
            taken.extend([misfit.page, other.page]);
            pairs.push([(misfit.tree.id, other.page), (other.tree.id, misfit.page)]);
        }
    }
    pairs
}

/// The one tree that can have the misfit's root, and whose own root suits the misfit's tree better.
fn partner<'a>(pages: &Pages, misfit: &Root<'_>, roots: &'a [Root<'a>]) -> Option<&'a Root<'a>> {
    let takers = || roots.iter().filter(|it| misfit.fit(it.tree) != Fit::No);
    let gaining = takers().filter(|it| it.fit(misfit.tree) > it.fit(it.tree));
    // An empty tree gains nothing, so no other may suit as well, and one damaged record is not enough.
    let empty = || {
        let is_foreign = sample_leaves(pages, misfit.page).iter().all(|&leaf| !misfit.tree.suits(pages, leaf));
        let fitting = takers().filter(|it| misfit.fit(it.tree) == Fit::Good && !it.should_be_empty);
        only(fitting).filter(|it| is_foreign && it.records.is_none() && it.kind == misfit.tree.kind())
    };
    only(gaining).or_else(empty)
}

/// With `auto_vacuum` a DROP moves the last root into the freed place, so half of that commit looks like an exchange.
fn may_be_half_a_drop(pages: &Pages, a: &Root<'_>, b: &Root<'_>) -> bool {
    let is_borne_out = a.is_mapped_to(pages, b.page).into_iter().chain(b.is_mapped_to(pages, a.page)).min();
    pages.pager.geometry.pointer_maps && !is_borne_out.unwrap_or(a.tree.is_table && b.tree.is_table)
}

fn should_be_empty(pages: &Pages, schema: &Schema, trees: &Trees, id: ObjectId) -> bool {
    let indexes = IndexView::of_table(schema, id).into_iter().filter(|view| view.is_total).map(|view| view.id);
    let others = indexes.chain(schema.index(id).map(|index| index.table));
    let mut roots = others.filter_map(|id| trees.get(id)?.root).peekable();
    roots.peek().is_some() && roots.all(|root| is_empty_leaf(pages, root))
}

fn is_empty_leaf(pages: &Pages, page: PageNo) -> bool {
    pages.kind(page).is_some_and(|kind| kind.is_leaf()) && pages.summary(page).cells == 0
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
