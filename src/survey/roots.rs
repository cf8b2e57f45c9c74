//! Roots that have changed places, as two misdirected writes or a bad copy leave them.

use foldhash::HashSet;

use super::claims::{Fragment, find_copies};
use super::leaf_samples::sample_leaves;
use super::{Fit, IndexView, Pages, Tree, Trees};
use crate::format::PageNo;
use crate::schema::{ObjectId, Schema};
use crate::thresholds::MOST_EXAMINED;

/// A table, and the records below the root that its definition names.
struct Root<'a> {
    tree: &'a Tree,
    page: PageNo,
    /// `None` for an empty leaf.
    records: Option<Fragment>,
    /// The table has indexes that must list every row, and they are all empty.
    has_empty_indexes: bool,
}

impl Root<'_> {
    /// How well its records would suit a table. Any table may be empty.
    fn fit(&self, table: &Tree) -> Fit {
        self.records.as_ref().map_or(Fit::Good, |records| table.expected.fit_shape(&records.shape))
    }

    /// Odd types or missing columns alone are an application's business.
    fn is_misfit(&self) -> bool {
        self.fit(self.tree) == Fit::No || (self.fit(self.tree) < Fit::Good && self.has_empty_indexes)
    }
}

/// The pairs of tables each of which has the other's root. No page may have an owner yet, but for the schema's.
///
/// One of a pair has records that SQLite would have refused it, or that suit it badly and that none of its indexes lists.
pub fn exchanged(pages: &Pages, schema: &Schema, trees: &Trees) -> Vec<[(ObjectId, PageNo); 2]> {
    let tables = trees.iter().filter(|tree| tree.is_table && !tree.borrowed && !schema.object(tree.id).entry.damaged);
    let roots = tables.filter_map(|tree| {
        let page = tree.root?;
        let records = Fragment::at(pages, page);
        let has_empty_indexes = has_empty_indexes(pages, schema, trees, tree.id);
        (records.is_some() || is_empty_leaf(pages, page)).then_some(Root { tree, page, records, has_empty_indexes })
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

/// The one table that can hold the misfit's records, and whose own suit the misfit's table better.
fn partner<'a>(pages: &Pages, misfit: &Root<'_>, roots: &'a [Root<'a>]) -> Option<&'a Root<'a>> {
    let takers = || roots.iter().filter(|it| misfit.fit(it.tree) > misfit.fit(misfit.tree) && !it.has_empty_indexes);
    let gaining = takers().filter(|it| it.fit(misfit.tree) > it.fit(it.tree));
    // An empty table gains nothing, so no other may suit as well, and one damaged record is not enough.
    let empty = || {
        let is_foreign = misfit.has_empty_indexes
            || sample_leaves(pages, misfit.page).iter().all(|&leaf| !misfit.tree.suits(pages, leaf));
        only(takers().filter(|it| misfit.fit(it.tree) == Fit::Good)).filter(|it| is_foreign && it.records.is_none())
    };
    only(gaining).or_else(empty)
}

fn has_empty_indexes(pages: &Pages, schema: &Schema, trees: &Trees, table: ObjectId) -> bool {
    let views = IndexView::of_table(schema, table);
    let mut roots = views.iter().filter(|view| view.is_total).filter_map(|view| trees.get(view.id)?.root).peekable();
    roots.peek().is_some() && roots.all(|root| is_empty_leaf(pages, root))
}

fn is_empty_leaf(pages: &Pages, page: PageNo) -> bool {
    pages.kind(page).is_some_and(|kind| kind.is_leaf()) && pages.summary(page).cells == 0
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
