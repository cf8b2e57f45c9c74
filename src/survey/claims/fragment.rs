//! A page that was cut off, with whatever hangs from it.

use crate::format::PageNo;
use crate::layout::Summary;
use crate::pager::leading_values;
use crate::survey::leaf_samples::sample_leaves;
use crate::survey::pages::Pages;
use crate::survey::shape::{Fit, Shape};
use crate::survey::tree::Tree;
use crate::thresholds::SAMPLED_PAGES;

pub struct Fragment {
    pub top: PageNo,
    pub shape: Shape,
}

impl Fragment {
    /// `None` if no record can be reached from `top`.
    pub fn at(pages: &Pages, top: PageNo) -> Option<Self> {
        let leaves = sample_leaves(pages, top);
        let mut shape = Shape::new(pages.kind(top)?.tree());
        leaves.iter().for_each(|&leaf| shape.merge(&Self::shape_of(pages, leaf, &shape)));
        (shape.width() > 0).then_some(Self { top, shape })
    }

    /// How well its records fit a table. Short ones fit well, unless the table's older rows show no added column.
    pub fn fit(&self, pages: &Pages, table: &Tree) -> Fit {
        let fit = table.expected.fit_shape(&self.shape);
        if fit != Fit::Short {
            return fit;
        }
        let is_older = |own: Summary| own.has_rowids() && own.first <= pages.summary(self.top).first;
        // Rowids put the old rows first. Under another key they can be anywhere.
        let others = table.units.iter().filter(|it| it.cell().is_none() && it.page != self.top);
        let older: Vec<_> = match table.order {
            None => table.units.first().filter(|it| is_older(pages.summary(it.page))).into_iter().collect(),
            Some(_) => others.step_by(table.units.len().div_ceil(SAMPLED_PAGES).max(1)).collect(),
        };
        let fewest = older.iter().filter_map(|it| Self::at(pages, it.page)).map(|own| own.shape.fewest()).min();
        if fewest.is_none_or(|it| it <= self.shape.width()) { Fit::Good } else { fit }
    }

    /// The shape of one page's records, of the same kind as `like`.
    pub fn shape_of(pages: &Pages, page: PageNo, like: &Shape) -> Shape {
        let (mut shape, mut fields) = (Shape::new(like.kind), Vec::new());
        if let Some((image, cells)) = pages.cells(page) {
            for cell in &cells {
                if leading_values(&pages.pager, &image.bytes, cell, 0, &mut fields).is_some() {
                    shape.add(&fields);
                }
            }
        }
        shape
    }
}

/// The pages that are no other such page's child.
pub fn tops(pages: &Pages, pool: &[PageNo]) -> Vec<PageNo> {
    let mut is_child = vec![false; pages.count() as usize];
    for child in pool.iter().flat_map(|&page| pages.children(page)) {
        if let Some(is_child) = is_child.get_mut(child.index()) {
            *is_child = true;
        }
    }
    let tops: Vec<_> = pool.iter().copied().filter(|page| !is_child[page.index()]).collect();
    // Only a loop of pointers has no top.
    if tops.is_empty() { pool.to_vec() } else { tops }
}
