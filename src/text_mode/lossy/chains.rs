//! The overflow chains, as far as their links show them.

use std::collections::BTreeMap;

use super::byte::Number;

/// For pages by number.
#[derive(Default)]
pub struct Chains {
    /// The page that follows, and whether no other can.
    links: BTreeMap<usize, (usize, bool)>,
    /// The pages that no link names, by the length of their chain.
    heads: BTreeMap<usize, Vec<usize>>,
}

impl Chains {
    /// From the first four bytes of each page that is no b-tree page.
    pub fn new(links: &BTreeMap<usize, Number>, page_count: usize) -> Self {
        let (mut chains, mut is_named) = (Self::default(), vec![false; page_count + 1]);
        let options = |page: usize| {
            links[&page].values(0..=page_count).filter(move |it| *it == 0 || (links.contains_key(it) && *it != page))
        };
        let (plain, open): (Vec<_>, Vec<_>) = links.keys().partition(|&&page| options(page).nth(1).is_none());
        // A chain is mostly written to consecutive pages, so those links come before the other guesses.
        let (consecutive, other): (Vec<_>, Vec<_>) = open.into_iter().partition(|page| links[page].can_be(page + 1));
        for page in plain.into_iter().chain(consecutive).chain(other) {
            let free = options(page).filter(|&next| next == 0 || !is_named[next]);
            if let Some(next) = free.min_by_key(|&next| (next != page + 1, next != 0, next < page, next.abs_diff(page)))
            {
                is_named[next] = true;
                chains.links.insert(page, (next, options(page).nth(1).is_none()));
            }
        }
        let mut lengths = vec![0; page_count + 1];
        for &head in links.keys().filter(|&&page| !is_named[page]) {
            let mut unmeasured = Vec::new();
            let known = chains.pages(head).find_map(|(page, _)| {
                let known = Some(lengths[page]).filter(|&len| len > 0);
                // A ring ends the count where it closes.
                if known.is_none() {
                    lengths[page] = 1;
                    unmeasured.push(page);
                }
                known
            });
            (known.unwrap_or(0) + 1..).zip(unmeasured.into_iter().rev()).for_each(|(len, page)| lengths[page] = len);
            chains.heads.entry(lengths[head]).or_default().push(head);
        }
        chains
    }

    /// The pages from `head` on, each with whether the links up to it are sure. A ring has no end.
    pub fn pages(&self, head: usize) -> impl Iterator<Item = (usize, bool)> {
        std::iter::successors(Some((head, true)), |&(page, is_sure)| {
            self.links
                .get(&page)
                .filter(|(next, _)| *next > 0)
                .map(|&(next, link_is_sure)| (next, is_sure && link_is_sure))
        })
    }

    pub fn has_length(&self, len: usize) -> bool {
        self.heads.contains_key(&len)
    }

    /// The chains of this length that a pointer can mean.
    pub fn heads(&self, pointer: Number, len: usize) -> impl Iterator<Item = usize> {
        let heads = self.heads.get(&len).map_or(&[][..], Vec::as_slice);
        pointer.values(1..=heads.last().copied().unwrap_or(0)).filter(|page| heads.binary_search(page).is_ok())
    }
}
