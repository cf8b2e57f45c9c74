//! Which pages are free, and how far that can be trusted. A freed leaf looks exactly like an orphan.

use super::pages::{Pages, Use};
use super::trunk_search;
use crate::finding::{Code, Finding};
use crate::format::{Header, PageNo, u32_at};
use crate::layout::Look;
use crate::pager::{MapEntry, Trunk};

#[derive(Clone, Debug)]
pub struct FoundTrunk {
    pub page: PageNo,
    pub trunk: Trunk,
    /// The header's chain does not reach it; it was recognised by its shape.
    pub by_shape: bool,
    /// It leads to itself or lists a page that is in use, so nothing that it says is believed.
    pub contradicted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Freelist {
    pub trunks: Vec<FoundTrunk>,
    /// Every free page is known, so a b-tree page that is not among them is live.
    pub whole: bool,
    /// What is wrong with the header's chain, unless the header itself is unreadable.
    fault: Option<(Option<PageNo>, String)>,
    searched: bool,
}

impl Freelist {
    /// Follows the header's chain, and marks its pages. If that fails, looks for trunks everywhere.
    pub fn read(pages: &mut Pages) -> Self {
        let (mut list, header) = (Self::default(), &{ pages.header });
        // A header whose middle was overwritten names no trunk; one with zeros there would name none either.
        if header.has_sound_settings() && header.first_trunk() <= pages.horizon() {
            list.fault = list.follow(pages, header).err();
            list.whole = list.fault.is_none() || list.lacks_only_a_trunk(pages);
        }
        if !list.whole {
            list.search(pages);
            list.read_pointer_maps(pages);
        }
        list
    }

    fn follow(&mut self, pages: &mut Pages, header: &Header) -> Result<(), (Option<PageNo>, String)> {
        let (mut next, mut count) = (PageNo::new(header.first_trunk()), 0u64);
        while let Some(page) = next {
            let trunk = trunk_at(pages, page).filter(|_| pages.usage(page) == Use::Unowned);
            let trunk = trunk.ok_or((Some(page), "the chain of trunks breaks or loops here".to_owned()))?;
            count += 1 + trunk.leaves.iter().filter(|&&leaf| !pages.ownership(leaf).listed_free).count() as u64;
            next = trunk.next;
            self.add(pages, page, trunk, false);
        }
        let stated = u64::from(header.free_pages());
        if count == stated {
            Ok(())
        } else {
            Err((None, format!("it has {count} pages, and the header says {stated}")))
        }
    }

    /// Whether the chain breaks at a destroyed page, and the header counts no free page besides. Marks that page.
    fn lacks_only_a_trunk(&self, pages: &mut Pages) -> bool {
        let is_destroyed = |page: &PageNo| {
            let summary = pages.summary(*page);
            matches!(summary.look, Look::Missing | Look::Zeroed)
                || (summary.look == Look::Other && summary.link > pages.horizon())
        };
        let is_last = self.known_pages() + 1 == pages.header.free_pages() as usize;
        let lost = self.fault.as_ref().and_then(|(page, _)| *page).filter(is_destroyed).filter(|_| is_last);
        lost.inspect(|&page| mark(pages, page, Use::Free)).is_some()
    }

    fn add(&mut self, pages: &mut Pages, page: PageNo, trunk: Trunk, by_shape: bool) {
        let contradicted = trunk.next == Some(page);
        for &leaf in trunk.leaves.iter().filter(|_| !(contradicted && by_shape)) {
            mark(pages, leaf, if contradicted { Use::Unowned } else { Use::Free });
        }
        mark(pages, page, Use::Trunk);
        self.trunks.push(FoundTrunk { page, trunk, by_shape, contradicted });
    }

    /// Finds the trunks that the header's chain does not reach.
    pub fn search(&mut self, pages: &mut Pages) {
        if std::mem::replace(&mut self.searched, true) {
            return;
        }
        let found = trunk_search::find(pages);
        let (listing, empty): (Vec<_>, Vec<_>) = found.into_iter().partition(|(_, trunk)| !trunk.leaves.is_empty());
        listing.into_iter().for_each(|(page, trunk)| self.add(pages, page, trunk, true));
        // A trunk without leaves has no shape of its own, and is known only by the trunk after it.
        for (page, trunk) in empty {
            if trunk.next.is_some_and(|next| pages.usage(next) == Use::Trunk) {
                self.add(pages, page, trunk, true);
            }
        }
    }

    /// For when the pages past the header's count turn out to matter.
    pub fn search_again(&mut self, pages: &mut Pages) {
        if std::mem::take(&mut self.searched) {
            self.search(pages);
            self.read_pointer_maps(pages);
        }
    }

    fn read_pointer_maps(&mut self, pages: &mut Pages) {
        if !pages.pager.geometry.pointer_maps {
            return;
        }
        let mut legible = true;
        for page in pages.all().skip(1) {
            match pages.pager.map_entry(page) {
                Some(MapEntry::Free) if pages.usage(page) == Use::Unowned => mark(pages, page, Use::Free),
                None => legible &= pages.summary(page).sound_kind().is_none(),
                Some(_) => {}
            }
        }
        self.whole = legible;
    }

    /// Withdraws belief in each trunk that lists a page which a tree turned out to use.
    pub fn reconcile(&mut self, pages: &mut Pages) {
        let mut has_dropped_a_guess = false;
        for found in self.trunks.iter_mut().filter(|found| !found.contradicted) {
            let listed = found.trunk.leaves.iter().chain([&found.page]);
            let Some(&live) = listed.clone().find(|&&page| pages.ownership(page).is_live()) else { continue };
            found.contradicted = true;
            for &page in &found.trunk.leaves {
                if pages.usage(page) == Use::Free {
                    pages.set_usage(page, Use::Unowned);
                }
                pages.edit(page, |it| it.listed_free &= !found.by_shape);
            }
            if found.by_shape {
                has_dropped_a_guess = true;
            } else {
                self.whole = false;
                self.fault = Some((Some(found.page), format!("this trunk lists page {live}, which is in use")));
            }
        }
        if has_dropped_a_guess {
            self.mark_again(pages);
        }
    }

    /// A page that only looked like a trunk takes nothing from the word of the others, or of the pointer maps.
    fn mark_again(&self, pages: &mut Pages) {
        let listed = self.trunks.iter().filter(|found| !found.contradicted).flat_map(|found| &found.trunk.leaves);
        let is_mapped_as_free = |&page: &PageNo| self.whole && pages.pager.map_entry(page) == Some(MapEntry::Free);
        let free: Vec<_> = listed.copied().chain(pages.all().filter(is_mapped_as_free)).collect();
        for page in free {
            if pages.usage(page) == Use::Unowned {
                mark(pages, page, Use::Free);
            }
        }
    }

    /// Whether no free page can be unknown, given that every page is accounted for. A trunk that is lost would be a
    /// page that nothing explains, unless zeros made an empty trunk of it, which the header's count shows.
    pub fn adds_up(&self, header: &Header) -> bool {
        (self.fault.is_none() || self.known_pages() >= header.free_pages() as usize) && !self.is_contradicted()
    }

    fn known_pages(&self) -> usize {
        self.trunks.iter().filter(|it| !it.contradicted).map(|it| 1 + it.trunk.leaves.len()).sum()
    }

    /// How many free pages can be unknown, going by the header's count.
    pub fn most_unknown(&self, header: &Header) -> usize {
        let counted = Some(header.free_pages() as usize).filter(|&count| header.has_sound_settings() && count > 0);
        counted.and_then(|count| count.checked_sub(self.known_pages())).unwrap_or(usize::MAX)
    }

    /// Whether the header counts more pages than a chain of sound trunks lists, so that the two are of different moments.
    /// If the first trunk's count were only damaged, the entries behind its list would name the others.
    pub fn is_unlike_header(&self, pages: &Pages) -> bool {
        let has_sound_chain = matches!(self.fault, Some((None, _)))
            && self.trunks.iter().all(|it| it.by_shape || !(it.contradicted || it.trunk.leaves.is_empty()));
        let lacking = (pages.header.free_pages() as usize).saturating_sub(self.known_pages());
        let names_the_others = |first: &FoundTrunk| {
            let image = pages.pager.page(first.page)?;
            let entries = (0..lacking).map(|at| u32_at(&image.bytes, first.trunk.used_len() + size_of::<u32>() * at));
            let is_unlisted = |page: PageNo| page.get() <= pages.horizon() && !pages.ownership(page).listed_free;
            Some(entries.map(|entry| entry.and_then(PageNo::new)).all(|page| page.is_some_and(is_unlisted)))
        };
        has_sound_chain
            && lacking > 0
            && self.trunks.first().filter(|it| !it.by_shape).and_then(names_the_others) == Some(false)
    }

    /// The pages that are free only on the word of the header's chain, if that chain is broken or has the wrong length,
    /// or leaves out one page. That page's entry may have been changed, and name a page in use.
    pub fn doubtful_pages(&self, unlisted_pages: usize) -> impl Iterator<Item = PageNo> {
        let is_doubtful = self.fault.is_some() || unlisted_pages == 1;
        let believed = self.trunks.iter().filter(move |it| is_doubtful && !it.by_shape && !it.contradicted);
        believed.flat_map(|it| it.trunk.leaves.iter().copied())
    }

    /// Whether the header's chain lists a page in use, or takes one for a trunk.
    pub fn leads_to_used_page(&self, pages: &Pages) -> bool {
        let at_fault = self.fault.as_ref().and_then(|(page, _)| *page);
        let lists_used = |found: &FoundTrunk| found.trunk.leaves.iter().any(|&leaf| pages.ownership(leaf).is_live());
        // No moment of a file has a trunk that leads to itself.
        let mut written = self.trunks.iter().filter(|found| !found.by_shape && found.trunk.next != Some(found.page));
        at_fault.is_some_and(|page| pages.ownership(page).is_live())
            || written.any(|found| found.contradicted && lists_used(found))
    }

    pub fn is_contradicted(&self) -> bool {
        self.trunks.iter().any(|found| found.contradicted && !found.by_shape)
    }

    pub fn finding(&self, is_whole: bool) -> Option<Finding> {
        let unreached = self.trunks.iter().find(|found| found.by_shape && !found.contradicted && is_whole);
        let unreached =
            unreached.map(|found| (Some(found.page), "the header's chain does not reach this trunk".to_owned()));
        let (page, fault) = self.fault.clone().or(unreached)?;
        Some(Finding::new(Code::FreelistDamaged, format!("the freelist is damaged: {fault}")).page(page))
    }
}

pub fn trunk_at(pages: &Pages, page: PageNo) -> Option<Trunk> {
    let image = pages.summary(page).is_opaque().then(|| pages.pager.page(page))??;
    Trunk::parse(&image.bytes, &pages.pager.geometry, pages.horizon())
}

fn mark(pages: &mut Pages, page: PageNo, usage: Use) {
    pages.edit(page, |it| {
        it.listed_free = true;
        it.usage = if matches!(it.usage, Use::Unowned | Use::Free) { usage } else { it.usage };
    });
}
