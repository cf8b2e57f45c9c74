//! Pages that are byte for byte another page, as a write to the wrong place leaves them.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::format::PageNo;
use crate::survey::pages::Pages;

/// Beyond this many orphans, only those that a pointer names are compared.
const MOST_SUSPECTS: usize = 100_000;

/// For each of the `suspects` that repeats another page, that page. Of identical suspects the first counts as the original.
pub fn find_copies(pages: &Pages, suspects: impl Iterator<Item = PageNo>) -> HashMap<PageNo, PageNo> {
    let suspects: HashSet<_> = suspects.filter(|&page| pages.summary(page).cells > 0).take(MOST_SUSPECTS).collect();
    let summaries: HashSet<_> = suspects.iter().map(|&page| pages.summary(page)).collect();
    let mut alike: Vec<_> =
        pages.all().filter(|&page| !suspects.is_empty() && summaries.contains(&pages.summary(page))).collect();
    alike.sort_by_key(|page| suspects.contains(page));
    let bytes = |page| pages.pager.page(page).map(|image| image.bytes);
    let sums: Vec<_> = alike.par_iter().map(|&page| bytes(page).map(|bytes| crc32fast::hash(&bytes))).collect();

    let (mut originals, mut copies) = (HashMap::default(), HashMap::default());
    for (page, sum) in alike.into_iter().zip(sums) {
        let original = *originals.entry(sum).or_insert(page);
        if original != page && suspects.contains(&page) && bytes(page) == bytes(original) {
            copies.insert(page, original);
        }
    }
    copies
}
