//! Giving each overflow page to its cell, and mending the chains that are broken.
//!
//! Chains of exactly the right length are given out first, so that a bad link cannot rob a sound row. A broken one
//! is linked again where the pointer map, the next page in the file, or the only unowned piece of the right length says
//! how. A blob whose chain lay in consecutive pages keeps its length, with zeros for a lost page.

use foldhash::{HashMap, HashSet};

use super::pages::{Chain, Pages, Use};
use crate::btree::{Cell, Class, parse_fields};
use crate::format::PageNo;
use crate::layout::Look;
use crate::pager::MapEntry;
use crate::schema::ObjectId;
use crate::thresholds::{JUNK_STRETCH, NOISE_SAMPLE, NOISE_VARIETY};

const UNMEASURED: u32 = 0;
const ENDLESS: u32 = u32::MAX;
const RELINKED: Option<&str> = Some("its overflow chain was broken and has been linked again");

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

    /// Follows the chains that were set aside as far as they go, and links them again where there is one answer.
    /// `strict` says that unowned pages may belong to rows that are lost, so a matching length proves nothing.
    pub fn mend(&mut self, pages: &mut Pages, strict: bool) {
        let broken = std::mem::take(&mut self.broken);
        let mut chains: Vec<_> = broken
            .iter()
            .map(|spill| {
                let mut chain = Chain::default();
                extend(pages, spill, &mut chain, spill.first());
                chain
            })
            .collect();
        let successors = Successors::find(self, pages, &broken, &chains, strict);
        // Each chain may try a long row of pages in vain, so all share one allowance.
        let mut steps = 4 * pages.count() as usize;
        for (spill, chain) in broken.iter().zip(&mut chains) {
            let beyond = next_of(pages, spill, chain).filter(|&next| is_past_the_end(pages, next));
            chain.fault_at = beyond.or(chain.pages.last().copied().flatten()).or(spill.first());
            chain.meets_used_page = runs_into_used_page(pages, spill, chain);
            // Until the last step a chain lists every page that was reached, whatever it holds.
            relink(pages, spill, chain, |pages, chain| successors.after(pages, spill, chain));
            let rest = if beyond.is_some() { None } else { rest_in_a_row(pages, spill, chain, &mut steps) };
            for page in rest.unwrap_or_default() {
                let is_spare = is_unclaimed(pages, page);
                if is_spare {
                    pages.assign(page, Use::Overflow, spill.owner, chain.pages.iter().rev().find_map(|page| *page));
                }
                chain.pages.push(is_spare.then_some(page));
                chain.doubt = RELINKED;
            }
        }
        for (spill, mut chain) in broken.iter().zip(chains) {
            // A length can match by chance, so it is asked only once every chain has the pages that lie in its way.
            relink(pages, spill, &mut chain, |_, chain| successors.unique.get(&spill.lacking(chain)).copied());
            discard_junk(pages, spill, &mut chain);
            chain.doubt = chain.doubt.or(Some("its overflow chain does not end where it should"));
            pages.chains.insert(spill.id(), chain);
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

/// The end of the record's bytes before the `at`-th page of its chain.
fn bytes_before(pages: &Pages, spill: &Spill, chain: &[Option<PageNo>], at: usize) -> Option<Vec<u8>> {
    let image = pages.pager.page(if at == 0 { spill.page } else { (*chain.get(at - 1)?)? })?;
    let bytes = if at == 0 { spill.cell.local(&image.bytes) } else { &image.bytes[..pages.pager.geometry.usable()] };
    Some(bytes[bytes.len().saturating_sub(NOISE_SAMPLE)..].to_vec())
}

/// A zeroed last page has a valid link. It gives itself away because real zeros hardly start exactly there.
fn ends_in_wiped_page(pages: &Pages, spill: &Spill, chain: &[Option<PageNo>]) -> bool {
    let zeroed = chain.last().copied().flatten().is_some_and(|last| pages.summary(last).look == Look::Zeroed);
    zeroed && bytes_before(pages, spill, chain, chain.len() - 1).is_none_or(|before| !before.ends_with(&[0; 3]))
}

/// The last page of any chain has a valid link too. If its record is shorter, this one ends in unused zeros, and an
/// integer among them gives that away: SQLite never spends two bytes on a zero.
fn ends_in_anothers_page(pages: &Pages, spill: &Spill, chain: &Chain) -> Option<bool> {
    let (cell, last) = (&spill.cell, pages.pager.page((*chain.pages.last()?)?)?);
    let start = cell.local_len + (spill.needed - 1) * pages.pager.geometry.overflow_capacity();
    let end = last.bytes.get(4..4 + cell.payload_len.checked_sub(start)?).filter(|end| end.ends_with(&[0; 2]))?;
    let zeros_from = cell.payload_len - end.iter().rev().take_while(|&&byte| byte == 0).count();
    let mut fields = Vec::new();
    parse_fields(cell.local(&pages.pager.page(spill.page)?.bytes), cell.payload_len, &mut fields).then_some(())?;
    Some(fields.iter().any(|field| field.class() == Class::Integer && field.len > 1 && field.start >= zeros_from))
}

/// Goes on wherever `next` says, until the chain is whole or that leads nowhere.
fn relink(pages: &mut Pages, spill: &Spill, chain: &mut Chain, next: impl Fn(&Pages, &Chain) -> Option<PageNo>) {
    while spill.lacking(chain) > 0 {
        let before = chain.pages.len();
        extend(pages, spill, chain, next(pages, chain));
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

/// A link to such a page is right, and no other page can take its place.
fn is_past_the_end(pages: &Pages, page: PageNo) -> bool {
    page.get() > pages.count() && pages.stated_count.is_some_and(|stated| page.get() <= stated)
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
        let previous = chain.pages.last().copied().flatten().unwrap_or(spill.page);
        pages.assign(page, Use::Overflow, spill.owner, Some(previous));
        chain.pages.push(Some(page));
        next = link(pages, page);
    }
}

fn is_noise(bytes: &[u8]) -> bool {
    let distinct = bytes.iter().collect::<HashSet<_>>().len() as f64;
    distinct >= NOISE_VARIETY * 256.0 * (1.0 - (-(bytes.len() as f64) / 256.0).exp())
}

/// Forgets each page whose link is wrong and whose bytes look overwritten along with it.
fn discard_junk(pages: &Pages, spill: &Spill, chain: &mut Chain) {
    let reached = chain.pages.clone();
    for (at, page) in reached.iter().enumerate().filter_map(|(at, page)| Some((at, (*page)?))) {
        let Some(image) = pages.pager.page(page) else { continue };
        let (number, data) = (pages.summary(page).link, &image.bytes[4..4 + NOISE_SAMPLE]);
        let junk = match number {
            0 if at + 1 == spill.needed => ends_in_wiped_page(pages, spill, &chain.pages),
            0 => data[..JUNK_STRETCH].iter().all(|&byte| byte == 0),
            _ if number <= pages.horizon() => false,
            _ if number.to_be_bytes().iter().all(|&byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) => true,
            // Noise amid noise cannot be told from data, so only a chain that goes on speaks for it.
            _ if is_noise(data) => {
                at + 1 == reached.len()
                    || !bytes_before(pages, spill, &reached, at).is_some_and(|before| is_noise(&before))
            }
            _ => data.iter().all(|&byte| byte == data[0]),
        };
        if junk {
            chain.pages[at] = None;
        }
    }
}

/// Where broken chains go on.
#[derive(Default)]
struct Successors {
    /// From pointer maps: the unowned pages that name each page as their parent.
    mapped: HashMap<PageNo, Vec<PageNo>>,
    /// The unowned starts of sound pieces of chain, with their lengths.
    pieces: HashMap<PageNo, usize>,
    /// The lengths that exactly one piece has and exactly one chain lacks.
    unique: HashMap<usize, PageNo>,
}

impl Successors {
    fn find(linker: &mut Linker, pages: &Pages, broken: &[Spill], chains: &[Chain], strict: bool) -> Self {
        let mut found = Self::default();
        let unowned = pages.all().filter(|&page| !broken.is_empty() && is_unclaimed(pages, page));
        let linked: HashSet<_> = unowned.clone().filter_map(|page| link(pages, page)).collect();
        let mut by_length: HashMap<usize, (usize, Vec<PageNo>)> = HashMap::default();
        for page in unowned {
            if let Some(MapEntry::FirstOverflow(parent) | MapEntry::LaterOverflow(parent)) = pages.pager.map_entry(page)
            {
                found.mapped.entry(parent).or_default().push(page);
            }
            let length = linker.length(pages, page);
            if length != ENDLESS && !linked.contains(&page) && pages.summary(page).look != Look::Zeroed {
                found.pieces.insert(page, length as usize);
                by_length.entry(length as usize).or_default().1.push(page);
            }
        }
        for (spill, chain) in broken.iter().zip(chains) {
            by_length.entry(spill.lacking(chain)).or_default().0 += 1;
        }
        let unique = by_length.into_iter().filter(|(_, (wanted, pieces))| !strict && *wanted == 1 && pieces.len() == 1);
        found.unique = unique.map(|(length, (_, pieces))| (length, pieces[0])).collect();
        found
    }

    fn after(&self, pages: &Pages, spill: &Spill, chain: &Chain) -> Option<PageNo> {
        let last = chain.pages.last().copied().flatten();
        let lacking = spill.lacking(chain);
        let is_right_length = |page: &PageNo| self.pieces.get(page) == Some(&lacking);
        let mapped = self.mapped.get(&last.unwrap_or(spill.page)).and_then(|children| {
            let mut fitting = children.iter().filter(|child| children.len() == 1 || is_right_length(child));
            fitting.next().filter(|_| fitting.next().is_none()).copied()
        });
        let adjacent = || last.and_then(|last| PageNo::new(last.get().checked_add(1)?)).filter(is_right_length);
        let is_cut = next_of(pages, spill, chain).is_some_and(|next| is_past_the_end(pages, next));
        mapped.or_else(adjacent).filter(|_| !is_cut)
    }
}
