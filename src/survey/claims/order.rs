//! Telling trees without rowids apart by how they sort, and by whether their keys may repeat.

use rayon::prelude::*;

use super::{Case, ClaimLists, Evidence};
use crate::format::PageNo;
use crate::survey::leaf_samples::sample_leaves;
use crate::survey::{Pages, Survey, Tree};
use crate::thresholds::{NEIGHBOURS_COMPARED, STEPS_OUT_OF_ORDER};

pub fn discount_other_orders(survey: &Survey, open: &mut [Case], lists: &mut ClaimLists) {
    let misordered = |case: &Case| {
        let trees = case.claims.iter().filter(|_| case.claims.len() > 1).map(|claim| survey.trees.get(claim.tree));
        let is_misordered = |(_, tree): &(usize, Option<&Tree>)| {
            tree.is_some_and(|tree| is_out_of_order(&survey.pages, tree, case.top))
        };
        trees.enumerate().filter(is_misordered).map(|(rank, _)| rank).collect::<Vec<_>>()
    };
    let found: Vec<_> = open.par_iter().map(misordered).enumerate().filter(|(_, ranks)| !ranks.is_empty()).collect();
    for (at, ranks) in found {
        ranks.into_iter().for_each(|rank| open[at].claims_mut()[rank].set(Evidence::OutOfOrder, true));
        lists.share(&mut open[at]);
    }
}

fn is_out_of_order(pages: &Pages, tree: &Tree, top: PageNo) -> bool {
    let steps_back = |leaf| {
        pages.with_btree(leaf, |page| {
            let cells = page.cells().take(NEIGHBOURS_COMPARED);
            let keys: Vec<_> = cells.filter_map(|cell| tree.cell_key(pages, page.bytes, &cell)).collect();
            Some(keys.windows(2).filter(|pair| pair[0] >= pair[1]).count())
        })
    };
    let is_sound = |leaf: &PageNo| pages.summary(*leaf).sound_kind().is_some();
    tree.order.as_ref().is_some_and(|order| order.known)
        && sample_leaves(pages, top).into_iter().filter(is_sound).filter_map(steps_back).sum::<usize>()
            >= STEPS_OUT_OF_ORDER
}
