//! Applications often keep text in a column that is declared as a BLOB, and SQLite stores it as it is.

use super::claims::Fragment;
use super::shape::Shape;
use super::{Fit, Survey, Tree};
use crate::format::PageNo;
use crate::thresholds::{MOST_EXAMINED, SAMPLED_PAGES};

/// Lets text be usual in each such column in which the table's own pages have some. If a table has no page, and none
/// of the `orphans` suits it as it is declared, nothing shows what it held.
pub fn allow_text(survey: &mut Survey, orphans: &[PageNo]) {
    let pages = &survey.pages;
    let shapes = |all: &mut dyn ExactSizeIterator<Item = PageNo>, most: usize| -> Vec<Shape> {
        let step = all.len().div_ceil(most).max(1);
        all.step_by(step).filter_map(|page| Fragment::at(pages, page)).map(|it| it.shape).collect()
    };
    let is_open = |tree: &&mut Tree| tree.is_table && !tree.is_whole() && tree.expected.has_blob_column();
    let mut of_orphans = None;
    for tree in survey.trees.iter_mut().filter(is_open) {
        let own = shapes(&mut tree.units.iter().map(|unit| unit.page), SAMPLED_PAGES);
        tree.expected = tree.expected.with_text_for_blobs(|field| own.iter().any(|it| it.has_text(field)));
        if own.is_empty() {
            let all = of_orphans.get_or_insert_with(|| shapes(&mut orphans.iter().copied(), MOST_EXAMINED));
            if all.iter().all(|shape| tree.expected.fit_shape(shape) != Fit::Good) {
                survey.weighings.may_hold_text.insert(tree.id, tree.expected.with_text_for_blobs(|_| true));
            }
        }
    }
}
