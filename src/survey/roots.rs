//! Roots that have changed places, as two misdirected writes or a bad copy leave them.

use foldhash::HashSet;

use super::claims::{Fragment, find_copies};
use super::leaf_samples::sample_leaves;
use super::{Fit, IndexView, Pages, Tree, Trees};
use crate::format::{PageNo, TreeKind};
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

    /// Odd types or missing columns alone are an application's business.
    fn is_misfit(&self) -> bool {
        self.fit(self.tree) == Fit::No || (self.fit(self.tree) < Fit::Good && self.should_be_empty)
    }
}

/// The pairs of trees each of which has the other's root. No page may have an owner yet, but for the schema's.
///
/// One of a pair has records that SQLite would have refused it, or that suit it badly while it should be empty.
pub fn exchanged(pages: &Pages, schema: &Schema, trees: &Trees) -> Vec<[(ObjectId, PageNo); 2]> {
    let defined = trees.iter().filter(|tree| !tree.borrowed && !schema.object(tree.id).entry.damaged);
    let roots = defined.filter_map(|tree| {
        let page = tree.root?;
        let (kind, records) = (pages.kind(page)?.tree(), Fragment::at(pages, page));
        let should_be_empty = should_be_empty(pages, schema, trees, tree.id);
        (records.is_some() || is_empty_leaf(pages, page)).then_some(Root { tree, page, kind, records, should_be_empty })
    });
    let roots: Vec<_> = roots.collect();
    let misfits: Vec<_> = roots.iter().filter(|it| it.is_misfit()).take(MOST_EXAMINED).collect();
    if misfits.is_empty() {
        return Vec::new();
    }
    // A page that was written twice has replaced a root, and has not changed places with it.
    let copies = find_copies(pages, &roots.iter().map(|it| it.page).collect(), pages.all());
    let mut taken: HashSet<_> = copies.into_iter().flat_map(|(copy, original)| [copy, original]).collect();
    let mut pairs = Vec::new();
    for misfit in misfits {
        let Some(other) = partner(pages, misfit, &roots) else { continue };
        if !taken.contains(&misfit.page) && !taken.contains(&other.page) {
            taken.extend([misfit.page, other.page]);
            pairs.push([(misfit.tree.id, other.page), (other.tree.id, misfit.page)]);
        }
    }
    pairs
}

/// The one tree that the misfit's root suits better, and whose own root suits the misfit's tree better.
fn partner<'a>(pages: &Pages, misfit: &Root<'_>, roots: &'a [Root<'a>]) -> Option<&'a Root<'a>> {
    let takers = || roots.iter().filter(|it| misfit.fit(it.tree) > misfit.fit(misfit.tree));
    let gaining = takers().filter(|it| it.fit(misfit.tree) > it.fit(it.tree));
    // An empty tree gains nothing, so no other may suit as well, and one damaged record is not enough.
    let empty = || {
        let is_foreign = misfit.should_be_empty
            || sample_leaves(pages, misfit.page).iter().all(|&leaf| !misfit.tree.suits(pages, leaf));
        let fitting = takers().filter(|it| misfit.fit(it.tree) == Fit::Good && !it.should_be_empty);
        only(fitting).filter(|it| is_foreign && it.records.is_none() && it.kind == misfit.tree.kind())
    };
    only(gaining).or_else(empty)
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
