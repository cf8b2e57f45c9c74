//! The unowned pieces of chain, and which of them continues a broken one without a gap.

use foldhash::{HashMap, HashSet};

use super::{ENDLESS, Linker, Spill, is_unclaimed, link};
use crate::format::PageNo;
use crate::layout::Look;
use crate::pager::MapEntry;
use crate::survey::pages::{Chain, Pages};

#[derive(Default)]
pub struct Successors {
    /// From pointer maps: the unowned pages that name each page as their parent.
    mapped: HashMap<PageNo, Vec<PageNo>>,
    /// The unowned starts of sound pieces of chain, with their lengths.
    pieces: HashMap<PageNo, usize>,
    /// The lengths that exactly one piece has and exactly one chain lacks.
    unique: HashMap<usize, PageNo>,
    /// Every piece is one of the broken chains'.
    knows_every_row: bool,
}

impl Successors {
    pub fn find(linker: &mut Linker, pages: &Pages, broken: &[Spill], chains: &[Chain], knows_every_row: bool) -> Self {
        let mut found = Self { knows_every_row, ..Self::default() };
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
        let unique =
            by_length.into_iter().filter(|(_, (wanted, pieces))| knows_every_row && *wanted == 1 && pieces.len() == 1);
        found.unique = unique.map(|(length, (_, pieces))| (length, pieces[0])).collect();
        found
    }

    /// Each with its length.
    pub fn possible_ends(&self) -> impl Iterator<Item = (PageNo, usize)> {
        self.pieces.iter().filter(|_| self.knows_every_row).map(|(&first, &length)| (first, length))
    }

    pub fn by_length(&self, lacking: usize) -> Option<PageNo> {
        self.unique.get(&lacking).copied()
    }

    /// By the pointer map, or as the next page in the file.
    pub fn after(&self, spill: &Spill, chain: &Chain) -> Option<PageNo> {
        let last = chain.pages.last().copied().flatten();
        let lacking = spill.lacking(chain);
        let is_right_length = |page: &PageNo| self.pieces.get(page) == Some(&lacking);
        let mapped = self.mapped.get(&last.unwrap_or(spill.page)).and_then(|children| {
            let mut fitting = children.iter().filter(|child| children.len() == 1 || is_right_length(child));
            fitting.next().filter(|_| fitting.next().is_none()).copied()
        });
        let adjacent = || last.and_then(|last| PageNo::new(last.get().checked_add(1)?)).filter(is_right_length);
        mapped.or_else(adjacent)
    }
}
