//! Reading what is left on damaged pages: those that a gap names, and those that nothing does.

use foldhash::HashSet;
use rayon::prelude::*;

use super::Survey;
use super::chains::Linker;
use super::orphans::Reach;
use super::pages::Use;
use super::shape::Fit;
use super::tree::{Gap, Placement, Tree, Unit};
use crate::btree::{Cell, Certainty, Field, FoundCells, PageKind, find_cells, header_offset};
use crate::format::{PageNo, TreeKind};
use crate::layout::Look;
use crate::pager::MapEntry;

impl Survey {
    pub(super) fn sift_damaged_pages(&mut self, linker: &mut Linker) {
        let gaps: Vec<_> = self.trees.iter().flat_map(|tree| tree.gaps.iter().map(move |gap| (tree, gap))).collect();
        let sift = |&(tree, gap): &(&Tree, &Gap)| Some((tree.id, gap.target?, gap.parent, self.sift_target(tree, gap)));
        let mut found: Vec<_> = gaps
            .par_iter()
            .filter(|(_, gap)| gap.target.is_some_and(|page| self.is_dead(page)))
            .filter_map(sift)
            .collect();
        // Of two pointers to one page, the right one finds more there.
        found.sort_by_key(|(_, page, _, sifted)| (*page, std::cmp::Reverse(sifted.as_ref().map(|it| it.cells.len()))));
        found.dedup_by_key(|(_, page, _, _)| *page);
        for (id, page, parent, sifted) in found {
            self.pages.assign(page, if sifted.is_some() { Use::Tree } else { Use::Lost }, id, parent);
            if let Some((sifted, tree)) = sifted.zip(self.trees.get_mut(id)) {
                self.pages.damaged.insert(page, sifted);
                tree.units.push(Unit::page(page, Placement::Attached));
            }
        }
        let pages = &self.pages;
        self.trees.iter_mut().filter(|tree| !tree.gaps.is_empty()).for_each(|tree| tree.sort_units(pages));
        self.claim_chains(linker, |_| true);
        self.sift_unowned();
    }

    fn is_dead(&self, page: PageNo) -> bool {
        self.pages.summary(page).is_opaque() && self.pages.usage(page) == Use::Unowned
    }

    fn sift_target(&self, tree: &Tree, gap: &Gap) -> Option<FoundCells> {
        let kinds: &[_] = match tree.kind() {
            // It was an interior page, where all that looks like a row is left from its time as a leaf.
            TreeKind::Table if !gap.was_leaf && self.pages_within(tree, gap) >= 2 => &[],
            TreeKind::Table => &[PageKind::TableLeaf],
            TreeKind::Index if gap.was_leaf => &[PageKind::IndexLeaf],
            TreeKind::Index if self.pages_within(tree, gap) >= 2 => &[PageKind::IndexInterior],
            TreeKind::Index => &[PageKind::IndexInterior, PageKind::IndexLeaf],
        };
        self.sift_page(gap.target?, kinds, |cell, fields| {
            let in_bounds = cell.rowid.is_none_or(|rowid| gap.bounds.contains(&super::Key::Rowid(rowid)));
            // Noise makes a record of one or two odd values too easily.
            in_bounds && tree.expected.fit_record(fields) >= if fields.len() < 3 { Fit::Short } else { Fit::OddTypes }
        })
    }

    fn sift_page(
        &self,
        page: PageNo,
        kinds: &[PageKind],
        accept: impl Fn(&Cell, &[Field]) -> bool,
    ) -> Option<FoundCells> {
        let image = self.pages.pager.page(page).filter(|_| self.pages.summary(page).look != Look::Zeroed)?;
        let sifted = kinds
            .iter()
            .map(|&kind| find_cells(&image, header_offset(page), kind, &self.pages.pager.geometry, &accept));
        let worth = |sifted: &FoundCells| {
            sifted.cells.iter().map(|found| if found.certainty == Certainty::Loose { 1 } else { 3 }).sum::<usize>()
        };
        sifted.filter(|sifted| !sifted.cells.is_empty()).max_by_key(worth)
    }

    /// Those of the `dead` pages that are overflow pages of lost rows. SQLite does not clear the unused end of a
    /// chain's last page, so whatever cells lie there were deleted long ago.
    fn chained(&self, dead: &[PageNo]) -> HashSet<PageNo> {
        let ends_chain = |page: &PageNo| {
            let summary = self.pages.summary(*page);
            // A leaf whose start was wiped has no link either, but it has no data after it.
            let has_data = || self.pages.pager.page(*page).is_some_and(|image| image.bytes[4..12] != [0; 8]);
            summary.look == Look::Other && summary.link == 0 && has_data()
        };
        let is_mapped = |page: &PageNo| {
            matches!(self.pages.pager.map_entry(*page), Some(MapEntry::FirstOverflow(_) | MapEntry::LaterOverflow(_)))
        };
        let links = dead.iter().filter(|&&page| self.pages.summary(page).look == Look::Other);
        let linked = links.filter_map(|&page| PageNo::new(self.pages.summary(page).link));
        let linked = linked.filter(|&page| self.pages.summary(page).look == Look::Other);
        dead.iter().copied().filter(|page| is_mapped(page) || ends_chain(page)).chain(linked).collect()
    }

    /// A damaged leaf whose parent is lost as well has nothing but its cells to show for itself.
    fn sift_unowned(&mut self) {
        let lacks_pages = |kind| {
            let mut open = self
                .trees
                .iter()
                .filter(|tree| tree.kind() == kind && self.holds_data(tree.id))
                .flat_map(|tree| &tree.gaps);
            !self.schema_whole
                || open.any(|gap| {
                    gap.lossy && (!gap.was_leaf || gap.target.is_none_or(|page| !self.pages.summary(page).is_opaque()))
                })
        };
        let kinds = [
            (PageKind::TableLeaf, TreeKind::Table),
            (PageKind::IndexLeaf, TreeKind::Index),
            (PageKind::IndexInterior, TreeKind::Index),
        ];
        let kinds: Vec<_> = kinds.into_iter().filter(|&(_, tree)| lacks_pages(tree)).map(|(kind, _)| kind).collect();
        let dead: Vec<_> = self.pages.all().filter(|&page| !kinds.is_empty() && self.is_dead(page)).collect();
        let chained = self.chained(&dead);
        let dead: Vec<_> = dead.into_iter().filter(|page| !chained.contains(page)).collect();
        let sift = |&page: &PageNo| {
            let sifted = self.sift_page(page, &kinds, |_, _| true)?;
            let bytes: usize = sifted.cells.iter().map(|found| found.cell.local_len).sum();
            let sure = sifted.cells.iter().filter(|found| found.certainty != Certainty::Loose).count();
            let in_a_row = sifted.cells.windows(2).filter(|pair| pair[0].cell.end == pair[1].cell.start).count();
            let ends_page =
                sifted.cells.last().is_some_and(|found| found.cell.end == self.pages.pager.geometry.usable());
            (bytes >= 24 && (sure > 0 || in_a_row >= 2 || ends_page)).then_some((page, sifted))
        };
        let found: Vec<_> = dead.par_iter().filter_map(sift).collect();
        let pool: Vec<_> = found.iter().map(|&(page, _)| page).collect();
        self.pages.damaged.extend(found);
        let tied = self.adopt(pool.clone(), if self.mixed_ages { Reach::Anywhere } else { Reach::Gaps });
        for page in pool.into_iter().filter(|page| self.schema_whole && !tied.contains(page)) {
            if !self.pages.ownership(page).is_live() {
                self.pages.damaged.remove(&page);
            }
        }
        self.doubts.tied.extend(tied);
    }

    /// How many whole pages were returned to a gap. Counts no further than two.
    pub(super) fn pages_within(&self, tree: &Tree, gap: &Gap) -> usize {
        let in_order = tree.is_table && tree.is_ordered();
        let from = gap.bounds.low.as_ref().filter(|_| in_order).map_or(0, |low| tree.units_up_to(&self.pages, low));
        let within = |unit: &&Unit| {
            !in_order || tree.span(&self.pages, unit).is_none_or(|(first, _)| gap.bounds.contains(&first))
        };
        let returned = |unit: &&Unit| {
            unit.cell().is_none() && Some(unit.page) != gap.target && unit.placement != Placement::Attached
        };
        if in_order {
            tree.units[from..].iter().take_while(within).filter(returned).take(2).count()
        } else {
            tree.units.iter().rev().take(4).filter(returned).take(2).count()
        }
    }
}
