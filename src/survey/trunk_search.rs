//! Recognising freelist trunks by their shape, when the header's chain does not lead to them.
//!
//! A trunk that is used up and freed again is never rewritten, so a free page can still list pages that are live by now.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::free::trunk_at;
use super::pages::{Pages, Use};
use crate::format::PageNo;
use crate::layout::Look;
use crate::pager::{MapEntry, Trunk};

type Found = (PageNo, Trunk);

/// The unowned pages that look like trunks, but for those that are seen to be former ones.
pub fn find(pages: &Pages) -> Vec<Found> {
    let candidate = |index| Some(PageNo::from_index(index)).and_then(|page| Some((page, by_shape(pages, page)?)));
    let mut found: Vec<_> = (1..pages.end().max(1) as usize).into_par_iter().filter_map(candidate).collect();
    let is_full = |trunk: &Trunk| trunk.is_full(&pages.pager.geometry);
    // A full trunk is hardly a former one, so what it lists goes first.
    let full = found.iter().filter(|(_, trunk)| is_full(trunk));
    let listed: HashSet<_> = full.flat_map(|(_, trunk)| trunk.leaves.iter().copied()).collect();
    found.retain(|(page, trunk)| is_full(trunk) || !listed.contains(page));
    let former = former_trunks(pages, &found);
    found.retain(|(page, trunk)| is_full(trunk) || !former.contains(page));
    if has_lost_first_trunk(pages) && !explain_the_header(pages, &found) {
        found.retain(|(_, trunk)| may_follow_another(pages, trunk));
    }
    found
}

/// Those that another one lists. Of two that list each other, one stays if only the other lists children of live pages.
fn former_trunks(pages: &Pages, found: &[Found]) -> HashSet<PageNo> {
    let listed: HashMap<_, _> = found.iter().flat_map(|it| it.1.leaves.iter().map(move |&leaf| (leaf, it))).collect();
    let children = OnceCell::new();
    let lists_a_child = |trunk: &Trunk| {
        let is_unlisted = |page: &PageNo| !listed.contains_key(page) && !pages.ownership(*page).listed_free;
        let find = || pages.all().filter(is_unlisted).flat_map(|page| pages.children(page)).collect::<HashSet<_>>();
        trunk.leaves.iter().any(|leaf| children.get_or_init(find).contains(leaf))
    };
    let is_former = |(page, own): &&Found| {
        listed
            .get(page)
            .is_some_and(|(other, theirs)| !own.leaves.contains(other) || lists_a_child(own) || !lists_a_child(theirs))
    };
    found.iter().filter(is_former).map(|&(page, _)| page).collect()
}

/// Whether these are as many pages as the header counts, and its first trunk is among the leaves: a changed pointer.
fn explain_the_header(pages: &Pages, found: &[Found]) -> bool {
    let count: usize = found.iter().map(|(_, trunk)| 1 + trunk.leaves.len()).sum();
    let mut leaves = found.iter().flat_map(|(_, trunk)| &trunk.leaves);
    count == pages.header.free_pages() as usize && leaves.any(|leaf| leaf.get() == pages.header.first_trunk())
}

fn by_shape(pages: &Pages, page: PageNo) -> Option<Trunk> {
    let is_unclaimed = pages.usage(page) == Use::Unowned && pages.summary(page).look == Look::Other;
    let trunk = is_unclaimed.then(|| trunk_at(pages, page))??;
    let lists_live = trunk.leaves.iter().any(|&leaf| leaf == page || pages.ownership(leaf).is_live());
    // If the pages may have other numbers than they had, its list would free the wrong ones.
    let names_a_sure_page = trunk.leaves.iter().chain(&trunk.next).any(|&it| pages.pager.is_numbered_surely(it));
    (!lists_live && names_a_sure_page).then_some(trunk)
}

/// Whether the page that a sound header names as the first trunk is absent or overwritten.
fn has_lost_first_trunk(pages: &Pages) -> bool {
    let is_lost = |page: PageNo| {
        let summary = pages.summary(page);
        match summary.look {
            Look::Missing | Look::Zeroed => true,
            Look::Other => summary.link > pages.horizon() || trunk_at(pages, page).is_some_and(|it| it.is_blank()),
            _ => false,
        }
    };
    let first = PageNo::new(pages.header.first_trunk()).filter(|first| first.get() <= pages.horizon());
    pages.header.has_sound_settings() && first.is_some_and(is_lost)
}

/// SQLite starts a new trunk when the first is full. Only auto-vacuum takes pages from the later ones.
fn may_follow_another(pages: &Pages, trunk: &Trunk) -> bool {
    let is_mapped_as_used = |&leaf: &PageNo| pages.pager.map_entry(leaf).is_some_and(|entry| entry != MapEntry::Free);
    match pages.pager.geometry.pointer_maps {
        true => !trunk.leaves.iter().any(is_mapped_as_used),
        false => trunk.is_full(&pages.pager.geometry),
    }
}
