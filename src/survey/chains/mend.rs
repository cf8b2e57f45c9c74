//! Mending the chains that are broken.
//!
//! One is linked again where the pointer map, the next page in the file, or the only unowned piece of the right length
//! says how. Where pages are lost amid a chain, the later ones keep their place in the record.

use super::ends::{self, End};
use super::junk::discard_junk;
use super::successors::Successors;
use super::{Linker, Spill, is_unclaimed, link};
use crate::format::PageNo;
use crate::layout::Look;
use crate::survey::pages::{Chain, Pages, Use};

const RELINKED: Option<&str> = Some("its overflow chain was broken and has been linked again");

impl Linker {
    /// Follows the chains that were set aside as far as they go, and links them again where there is one answer.
    /// Unless it `knows_every_row`, an unowned piece may be a lost row's or a free one, and its size proves nothing.
    pub fn mend(&mut self, pages: &mut Pages, knows_every_row: bool) {
        let broken = std::mem::take(&mut self.broken);
        let mut chains: Vec<_> = broken
            .iter()
            .map(|spill| {
                let mut chain = Chain::default();
                extend(pages, spill, &mut chain, spill.first());
                chain
            })
            .collect();
        let successors = Successors::find(self, pages, &broken, &chains, knows_every_row);
        // Each chain may try a long row of pages in vain, so all share one allowance.
        let mut steps = 4 * pages.count() as usize;
        // A link to a page that a cut took is right, and no other page can take its place.
        let cut_off = pages.count().saturating_add(1)..=pages.stated_count.unwrap_or(0);
        let is_cut = |chain: &Chain| chain.fault_at.is_some_and(|page| cut_off.contains(&page.get()));
        for (spill, chain) in broken.iter().zip(&mut chains) {
            let beyond = next_of(pages, spill, chain).filter(|page| cut_off.contains(&page.get()));
            chain.fault_at = beyond.or(chain.pages.last().copied().flatten()).or(spill.first());
            chain.meets_used_page = runs_into_used_page(pages, spill, chain);
            if beyond.is_some() {
                continue;
            }
            // Until `discard_junk`, a chain lists every page that was reached, whatever it holds.
            relink(pages, spill, chain, |chain| successors.after(spill, chain));
            for page in rest_in_a_row(pages, spill, chain, &mut steps).unwrap_or_default() {
                let is_untaken = is_unclaimed(pages, page);
                if is_untaken {
                    pages.assign(page, Use::Overflow, spill.owner, chain.pages.iter().rev().find_map(|page| *page));
                }
                chain.pages.push(is_untaken.then_some(page));
                chain.doubt = RELINKED;
            }
        }
        // A length can match by chance, so it is asked only once every chain has the pages that lie in its way.
        for (spill, chain) in broken.iter().zip(&mut chains) {
            relink(pages, spill, chain, |chain| successors.by_length(spill.lacking(chain)).filter(|_| !is_cut(chain)));
            discard_junk(pages, spill, chain);
        }
        let ends = ends::find(pages, &broken, &chains, &successors, steps);
        for ((spill, mut chain), end) in broken.iter().zip(chains).zip(ends) {
            if let Some(End { first, length }) = end.filter(|_| !is_cut(&chain)) {
                chain.pages.resize(spill.needed - length, None);
                extend(pages, spill, &mut chain, Some(first));
                chain.doubt = RELINKED;
            }
            chain.doubt = chain.doubt.or(Some("its overflow chain does not end where it should"));
            pages.chains.insert(spill.id(), chain);
        }
    }
}

/// Goes on wherever `next` says, until the chain is whole or that leads nowhere.
fn relink(pages: &mut Pages, spill: &Spill, chain: &mut Chain, next: impl Fn(&Chain) -> Option<PageNo>) {
    while spill.lacking(chain) > 0 {
        let before = chain.pages.len();
        extend(pages, spill, chain, next(chain));
        if chain.pages.len() == before {
            break;
        }
        chain.doubt = RELINKED;
    }
}

/// The page to which a chain's last link leads.
fn next_of(pages: &Pages, spill: &Spill, chain: &Chain) -> Option<PageNo> {
    chain.pages.last().map_or(spill.first(), |last| link(pages, (*last)?))
}

/// Whether a broken chain stops at a page that has another use.
fn runs_into_used_page(pages: &Pages, spill: &Spill, chain: &Chain) -> bool {
    next_of(pages, spill, chain)
        .is_some_and(|next| pages.ownership(next).is_live() && !chain.pages.contains(&Some(next)))
}

/// The pages that a chain lacks, if they follow its last one in the file with some destroyed among them. SQLite takes
/// a chain's pages one after the other when the file grows, and the last must end the chain at the right length.
fn rest_in_a_row(pages: &Pages, spill: &Spill, chain: &Chain, steps: &mut usize) -> Option<Vec<PageNo>> {
    let lacking = spill.lacking(chain);
    *steps = steps.checked_sub(lacking)?;
    let start = chain.pages.last().map_or(spill.first().map(PageNo::index), |last| Some((*last)?.get() as usize))?;
    let has_no_fixed_use = |&page: &PageNo| !matches!(pages.summary(page).look, Look::PointerMap | Look::LockByte);
    let rest: Vec<_> =
        (start..pages.count() as usize).map(PageNo::from_index).filter(has_no_fixed_use).take(lacking).collect();
    let last = *rest.last().filter(|_| rest.len() == lacking)?;
    let ends = is_unclaimed(pages, last) && pages.summary(last).look == Look::Other && link(pages, last).is_none();
    let goes_on = |pair: &[PageNo]| {
        let summary = pages.summary(pair[0]);
        let is_destroyed = summary.look != Look::Other || summary.link > pages.horizon();
        pages.usage(pair[0]) == Use::Unowned && (link(pages, pair[0]) == Some(pair[1]) || is_destroyed)
    };
    (ends && rest.windows(2).all(goes_on)).then_some(rest)
}

fn extend(pages: &mut Pages, spill: &Spill, chain: &mut Chain, mut next: Option<PageNo>) {
    while let Some(page) = next.filter(|&page| chain.pages.len() < spill.needed && is_unclaimed(pages, page)) {
        let previous = chain.pages.iter().rev().find_map(|page| *page).unwrap_or(spill.page);
        pages.assign(page, Use::Overflow, spill.owner, Some(previous));
        chain.pages.push(Some(page));
        next = link(pages, page);
    }
}
