//! Giving each overflow page to its cell.
//!
//! Chains of exactly the right length are given out first, so that a bad link cannot rob a sound row.

mod ends;
mod junk;
mod mend;
mod successors;

use foldhash::HashSet;

use self::junk::{ends_in_anothers_page, ends_in_wiped_page};
use super::pages::{Chain, Pages, Use};
use crate::btree::Cell;
use crate::format::PageNo;
use crate::pager::MapEntry;
use crate::schema::ObjectId;

const UNMEASURED: u32 = 0;
const ENDLESS: u32 = u32::MAX;

/// A cell whose record overflows.
#[derive(Clone, Copy)]
struct Spill {
    owner: ObjectId,
    page: PageNo,
    cell: Cell,
    needed: usize,
}

impl Spill {
    fn id(&self) -> (PageNo, usize) {
        (self.page, self.cell.start)
    }

    fn lacking(&self, chain: &Chain) -> usize {
        self.needed.saturating_sub(chain.pages.len())
    }

    fn first(&self) -> Option<PageNo> {
        self.cell.overflow.and_then(PageNo::new)
    }
}

#[derive(Default)]
pub struct Linker {
    /// For each page, how many pages lead from it to a chain's end.
    lengths: Vec<u32>,
    /// Pages at which a second chain was let in. A third is not, which keeps reading linear.
    shared: HashSet<PageNo>,
    broken: Vec<Spill>,
    /// Sound chains with a page whose number is in doubt.
    maybe_moved: Vec<(Spill, Chain)>,
    /// Sound chains with a page that the freelist has too, and that page.
    maybe_freed: Vec<(Spill, Chain, PageNo)>,
    claimed: HashSet<PageNo>,
}

impl Linker {
    /// Gives out the sound chains of the cells on these pages, in this order, and sets the others aside.
    pub fn claim(&mut self, pages: &mut Pages, holders: impl IntoIterator<Item = (ObjectId, PageNo)>) {
        for (owner, page) in holders {
            if !pages.may_spill(page) || !self.claimed.insert(page) {
                continue;
            }
            let cells = pages.cells(page).map(|(_, cells)| cells).unwrap_or_default();
            for cell in cells.into_iter().filter(|cell| cell.overflow.is_some()) {
                let spill = Spill { owner, page, cell, needed: cell.overflow_pages(&pages.pager.geometry) };
                match spill.first().filter(|&first| self.length(pages, first) as usize == spill.needed) {
                    Some(first) => self.take(pages, &spill, first),
                    None => self.broken.push(spill),
                }
            }
        }
    }

    pub fn has_only_sound_chains(&self) -> bool {
        self.broken.is_empty() && self.shared.is_empty()
    }

    fn length(&mut self, pages: &Pages, first: PageNo) -> u32 {
        self.lengths.resize(pages.count() as usize, UNMEASURED);
        let (mut path, mut next) = (Vec::new(), Some(first));
        let mut length = loop {
            let Some(page) = next else { break 0 };
            match self.lengths.get_mut(page.index()).filter(|_| could_overflow(pages, page)) {
                // Marking the way as endless is what ends a loop.
                Some(length @ &mut UNMEASURED) => *length = ENDLESS,
                Some(&mut length) => break length,
                None => break ENDLESS,
            }
            path.push(page);
            next = link(pages, page);
        };
        for page in path.into_iter().rev() {
            length = length.saturating_add(1);
            self.lengths[page.index()] = length;
        }
        length
    }

    fn take(&mut self, pages: &mut Pages, spill: &Spill, first: PageNo) {
        let (mut chain, mut previous) = (Chain::default(), spill.page);
        let mut next = Some(first);
        while let Some(page) = next {
            if !pages.ownership(page).is_live() {
                pages.assign(page, Use::Overflow, spill.owner, Some(previous));
            } else if chain.fault_at.is_none() {
                chain.fault_at = Some(page);
                if !self.shared.insert(page) {
                    break;
                }
                chain.doubt = dispute(pages, spill, page);
                chain.is_shared = chain.doubt.is_some();
            }
            if !pages.pager.is_certain(page) {
                chain.doubt = Some("an overflow page lies where the file is damaged");
            }
            chain.pages.push(Some(page));
            (previous, next) = (page, link(pages, page));
        }
        if chain.pages.len() == spill.needed && ends_in_wiped_page(pages, spill, &chain.pages) {
            chain.fault_at = chain.pages.pop().flatten();
        }
        if chain.pages.len() == spill.needed && ends_in_anothers_page(pages, spill, &chain) == Some(true) {
            chain.fault_at = chain.pages.last().copied().flatten();
            chain.doubt = Some("its last overflow page holds the end of a shorter record");
        }
        if chain.doubt.is_some() || chain.pages.len() < spill.needed {
            pages.chains.insert(spill.id(), chain);
        } else if chain.pages.iter().flatten().any(|&page| !pages.pager.is_numbered_surely(page)) {
            self.maybe_moved.push((*spill, chain));
        } else if let Some(&free) = chain.pages.iter().flatten().find(|&&page| pages.ownership(page).listed_free) {
            self.maybe_freed.push((*spill, chain, free));
        }
    }

    /// Where a chain has a free page and a like one is left over, the link can be at fault as well as the freelist.
    pub fn doubt_freed_pages(&mut self, pages: &mut Pages) {
        let is_left_over = |&page: &PageNo| is_unclaimed(pages, page) && !pages.ownership(page).listed_free;
        let left_over = pages.all().filter(|_| !self.maybe_freed.is_empty()).filter(is_left_over);
        let lengths: HashSet<_> = left_over.collect::<Vec<_>>().into_iter().map(|it| self.length(pages, it)).collect();
        for (spill, chain, free) in std::mem::take(&mut self.maybe_freed) {
            if pages.ownership(free).listed_free && lengths.contains(&self.length(pages, free)) {
                let doubt = Some("an overflow page is on the freelist too, and another is left over");
                pages.chains.entry(spill.id()).or_insert(Chain { doubt, fault_at: Some(free), ..chain });
            }
        }
    }

    /// An overflow page does not say whose it is, so one whose number is in doubt may be another row's. Had pages moved,
    /// though, some chain would be broken or some table would lack a page.
    pub fn doubt_moved_pages(&mut self, pages: &mut Pages, has_gaps: bool) {
        let doubt = Some("an overflow page may have moved, and be another row's");
        let doubted = self.maybe_moved.drain(..).filter(|_| has_gaps || !self.broken.is_empty());
        for (spill, chain) in doubted {
            pages.chains.entry(spill.id()).or_insert(Chain { doubt, ..chain });
        }
    }
}

fn link(pages: &Pages, page: PageNo) -> Option<PageNo> {
    PageNo::new(pages.summary(page).link)
}

fn could_overflow(pages: &Pages, page: PageNo) -> bool {
    page != PageNo::FIRST && pages.summary(page).is_opaque() && pages.usage(page) != Use::Tree
}

fn is_unclaimed(pages: &Pages, page: PageNo) -> bool {
    could_overflow(pages, page) && pages.usage(page) == Use::Unowned
}

/// The page and the cell whose chain has been given this overflow page.
pub fn holder_of(pages: &Pages, page: PageNo) -> Option<(PageNo, Cell)> {
    let head = head_of(pages, page)?;
    let holder = pages.ownership(head).parent?;
    Some((holder, pages.cells(holder)?.1.into_iter().find(|cell| cell.overflow == Some(head.get()))?))
}

fn head_of(pages: &Pages, page: PageNo) -> Option<PageNo> {
    let is_overflow = |page: &PageNo| pages.usage(*page) == Use::Overflow;
    let upward = std::iter::successors(Some(page), |&page| pages.ownership(page).parent.filter(is_overflow));
    upward.take(pages.count() as usize).last()
}

/// Settles whether a chain that runs into `page`, which another cell has, is in doubt, and puts the other in doubt too.
fn dispute(pages: &mut Pages, spill: &Spill, page: PageNo) -> Option<&'static str> {
    const SHARED: Option<&str> = Some("another row claims the same overflow pages");
    let head = head_of(pages, page)?;
    let holder = pages.ownership(head).parent?;
    let (image, cells) = pages.cells(holder)?;
    let Some(rival) = cells.into_iter().find(|cell| cell.overflow == Some(head.get())) else { return SHARED };
    let own = pages.pager.page(spill.page)?;
    if rival.rowid == spill.cell.rowid && rival.local(&image.bytes) == spill.cell.local(&own.bytes) {
        return None;
    }
    // An index entry or an orphan that is out of date says nothing against a table's row.
    let reached = |page: PageNo| pages.ownership(page).parent.is_some() || pages.ownership(holder).parent.is_none();
    let vouched =
        pages.pager.map_entry(head) == Some(MapEntry::FirstOverflow(holder)) && page == head && holder != spill.page;
    if spill.cell.rowid.is_some() == rival.rowid.is_some() && reached(spill.page) && !vouched {
        let followed = std::iter::successors(Some(head), |&page| link(pages, page));
        let chain = followed.take(rival.overflow_pages(&pages.pager.geometry)).map(Some).collect();
        pages.chains.entry((holder, rival.start)).or_insert(Chain {
            pages: chain,
            doubt: SHARED,
            is_shared: true,
            fault_at: Some(page),
            ..Chain::default()
        });
    }
    SHARED
}
