//! Pages that are byte for byte another page, as a write to the wrong place leaves them.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::format::PageNo;
use crate::pager::Place;
use crate::survey::{Pages, Use};

/// Of the pages that a gap names and those that are cut off, each that repeats another page, and that page.
pub fn misdirected_copies(pages: &Pages, named: &[PageNo], cut_off: &[PageNo]) -> HashMap<PageNo, PageNo> {
    let suspects = named.iter().chain(cut_off).copied().collect();
    let mut copies = find_copies(pages, &suspects, pages.all());
    // SQLite leaves a page's old place as it was, so a free twin is no sign against a page that is only cut off.
    let (named, is_free): (HashSet<_>, _) = (named.iter().collect(), |page: PageNo| pages.usage(page) == Use::Free);
    let moved = copies.extract_if(|copy, original| is_free(*original) && !named.contains(copy));
    let moved = moved.map(|(copy, _)| copy).collect();
    copies.extend(find_copies(pages, &moved, pages.all().filter(|&page| !is_free(page))));
    // A page that does not fit its pointer was written over, so a twin that nothing names is the original.
    let is_reversed = |twin: &PageNo, page: &mut PageNo| named.contains(&*page) && !named.contains(twin);
    let mut written_over: Vec<_> = copies.extract_if(is_reversed).map(|(twin, page)| (page, twin)).collect();
    written_over.sort_unstable();
    copies.extend(written_over);
    find_copies_of_replaced(pages, &suspects).into_iter().chain(copies).collect()
}

/// For each of the `suspects` that repeats one of the pages `among`, that page. Of identical suspects the first counts
/// as the original, unless it lies in the place of page 1.
pub fn find_copies(
    pages: &Pages,
    suspects: &HashSet<PageNo>,
    among: impl Iterator<Item = PageNo>,
) -> HashMap<PageNo, PageNo> {
    let mut alike: Vec<_> = among.filter(|&page| !suspects.is_empty() && pages.summary(page).cells > 0).collect();
    let summary = |page: &PageNo| {
        let summary = pages.summary(*page);
        (summary.first, summary.last, summary.link, summary.cells)
    };
    alike.par_sort_unstable_by_key(|page| (summary(page), suspects.contains(page), *page == PageNo::FIRST, *page));
    let bytes = |page| pages.pager.page(page).map(|image| image.bytes);
    let copies_in = |run: &[PageNo]| {
        let mut originals = HashMap::default();
        let original = |&page: &PageNo| {
            let original = *originals.entry(bytes(page).map(|bytes| crc32fast::hash(&bytes))).or_insert(page);
            (original != page && suspects.contains(&page) && bytes(page) == bytes(original)).then_some((page, original))
        };
        run.iter().filter_map(original).collect::<Vec<_>>()
    };
    let runs = alike.par_chunk_by(|a, b| summary(a) == summary(b));
    let runs = runs.filter(|run| run.len() > 1 && run.last().is_some_and(|page| suspects.contains(page)));
    runs.flat_map_iter(copies_in).collect::<Vec<_>>().into_iter().collect()
}

/// For each of the `suspects` that repeats a page of the main file which the WAL has replaced since, that page.
fn find_copies_of_replaced(pages: &Pages, suspects: &HashSet<PageNo>) -> HashMap<PageNo, PageNo> {
    let pager = &pages.pager;
    let replaced = pages.all().filter(|&page| matches!(pager.place(page), Place::WalFrame(_)));
    let in_main = |page| pager.image(page, Place::Main).map(|image| image.bytes);
    let sum = |page| in_main(page).map(|bytes| crc32fast::hash(&bytes));
    let originals: HashMap<_, _> = replaced.filter_map(|page| Some((sum(page)?, page))).collect();
    let is_wanted =
        |&page: &PageNo| !originals.is_empty() && pager.place(page) == Place::Main && pages.summary(page).cells > 0;
    let original = |page| originals.get(&sum(page)?).copied().filter(|&original| in_main(original) == in_main(page));
    suspects.iter().copied().filter(is_wanted).filter_map(|page| Some((page, original(page)?))).collect()
}
