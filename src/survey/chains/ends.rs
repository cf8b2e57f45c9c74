//! Finding the end of a chain behind pages that are lost.
//!
//! A record's size says how much of its last page it fills, and SQLite leaves the rest of that page zero. Most records
//! fill it exactly, so this tells pieces apart only if none can be a lost row's or a free one.

use foldhash::HashMap;

use super::successors::Successors;
use super::{Spill, is_unclaimed, link};
use crate::format::PageNo;
use crate::survey::pages::{Chain, Pages};

/// The zeros in which a record can end without hiding its size, as a round number does.
const FINAL_ZEROS: usize = 1;

/// An unowned piece of chain.
#[derive(Clone, Copy)]
pub struct End {
    pub first: PageNo,
    pub length: usize,
}

/// For each chain, the only piece that ends as its record must, unless another chain could have that piece too.
/// `steps` bounds the pages that are visited or counted as lost.
pub fn find(
    pages: &Pages,
    broken: &[Spill],
    chains: &[Chain],
    successors: &Successors,
    mut steps: usize,
) -> Vec<Option<End>> {
    // By the bytes on their last page, the shortest first.
    let mut ends = HashMap::<usize, Vec<End>>::default();
    for (first, length) in successors.possible_ends().filter(|&(first, _)| is_unclaimed(pages, first)) {
        let Some(left) = steps.checked_sub(length) else { return vec![None; broken.len()] };
        steps = left;
        if let Some(filled) = filled_bytes(pages, first) {
            ends.entry(filled).or_default().push(End { first, length });
        }
    }
    ends.values_mut().for_each(|ends| ends.sort_by_key(|end| (end.length, end.first)));
    let mut wanted = HashMap::<PageNo, usize>::default();
    let mut only_fitting = |(spill, chain): (&Spill, &Chain)| {
        let filled = (spill.cell.payload_len - spill.cell.local_len - 1) % pages.pager.geometry.overflow_capacity() + 1;
        let alike = (filled.saturating_sub(FINAL_ZEROS)..=filled).filter_map(|filled| ends.get(&filled));
        let fitting = alike.flat_map(|ends| ends.iter().take(2)).filter(|end| end.length <= spill.lacking(chain));
        let fitting: Vec<_> = fitting.copied().collect();
        fitting.iter().for_each(|end| *wanted.entry(end.first).or_default() += 1);
        steps = steps.checked_sub(spill.lacking(chain)).filter(|_| fitting.len() == 1)?;
        fitting.first().copied()
    };
    let found: Vec<_> = broken.iter().zip(chains).map(&mut only_fitting).collect();
    found.into_iter().map(|end| end.filter(|end| wanted.get(&end.first) == Some(&1))).collect()
}

/// How far the last page of a piece is filled. `None` if it is empty, or part of the piece has another use.
fn filled_bytes(pages: &Pages, first: PageNo) -> Option<usize> {
    let last = std::iter::successors(Some(first), |&page| link(pages, page)).last()?;
    let image = pages.pager.page(last).filter(|_| is_unclaimed(pages, last) && pages.pager.is_certain(last))?;
    let data = image.bytes.get(size_of::<u32>()..pages.pager.geometry.usable())?;
    Some(data.iter().rposition(|&byte| byte != 0)? + 1)
}
