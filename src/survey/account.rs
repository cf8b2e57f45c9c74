//! The books: why each gap is there, whether it can hide rows, and which pages nothing explains.

use super::Survey;
use super::header;
use super::pages::{SCHEMA_TREE, Use};
use super::tree::{Gap, Placement, Tree};
use crate::finding::{Code, Finding};
use crate::format::{ByteSource, PageNo, TreeKind};
use crate::layout::Look;
use crate::pager::MapEntry;
use crate::words::counted;

impl Survey {
    pub(super) fn account(&mut self) {
        let loose_ends =
            self.report_file_size() | self.report_unowned() | !self.strays.is_empty() | !self.unnamed.is_empty();
        if !loose_ends {
            self.freelist.trust_if_complete(&self.header);
        }

        let settle = |tree: &Tree| {
            tree.gaps.iter().filter(|gap| gap.lossy).map(|gap| self.settle(tree, gap, loose_ends)).collect::<Vec<_>>()
        };
        let settled: Vec<_> = self.trees.iter().chain([&self.schema_tree]).map(settle).collect();
        for (tree, gaps) in self.trees.iter_mut().chain([&mut self.schema_tree]).zip(settled) {
            tree.gaps = gaps;
        }
        let misplaced = |gap: &&Gap| {
            gap.out_of_order
                || gap.reason == Code::PageMisplaced
                || gap
                    .target
                    .is_some_and(|it| self.pages.ownership(it).is_live() && !self.pages.damaged.contains_key(&it))
        };
        let misplaced = self.trees.iter().flat_map(|tree| &tree.gaps).filter(misplaced).count();
        self.contradictions = misplaced + usize::from(self.freelist.is_contradicted()) + usize::from(self.mixed_ages);

        let mut findings = std::mem::take(&mut self.findings);
        header::report(
            &self.pages,
            &self.header,
            self.schema.objects().any(|(_, it)| !it.entry.borrowed),
            &mut findings,
        );
        self.freelist.report(&mut findings);
        for tree in self.trees.iter().chain([&self.schema_tree]) {
            let is_schema = tree.id == SCHEMA_TREE;
            if is_schema || !tree.is_table {
                tree.gaps
                    .iter()
                    .filter_map(|gap| self.gap_finding(tree, gap, is_schema && gap.lossy))
                    .for_each(|it| findings.push(it));
            }
            self.tree_findings(tree).into_iter().for_each(|finding| findings.push(finding));
        }
        self.damaged_maps().into_iter().for_each(|finding| findings.push(finding));
        self.findings = findings;
    }

    fn settle(&self, tree: &Tree, gap: &Gap, loose_ends: bool) -> Gap {
        let target = gap.target.filter(|page| page.get() <= self.pages.horizon());
        let (look, owned) = target.map_or((Look::Missing, Default::default()), |page| {
            (self.pages.summary(page).look, self.pages.ownership(page))
        });
        let sifted = target.filter(|_| owned.owner() == Some(tree.id)).and_then(|page| self.pages.damaged.get(&page));
        let reason = match look {
            _ if target.is_none() => Code::PointerInvalid,
            _ if sifted.is_some() => Code::PageDamaged,
            _ if target.is_some_and(|page| self.copies.contains_key(&page)) => Code::PageCopy,
            Look::Sound(_) if owned.is_live() && owned.parent.is_some() => Code::PointerInvalid,
            Look::Sound(_) => Code::PageMisplaced,
            _ if owned.is_live() => Code::PointerInvalid,
            Look::Missing => Code::PageMissing,
            Look::Zeroed => Code::PageZeroed,
            Look::Damaged(_) => Code::PageDamaged,
            Look::Other => Code::PageGarbage,
            Look::PointerMap | Look::LockByte => Code::PointerInvalid,
        };
        let returned = self.pages_within(tree, gap);
        // The interior pages of an index-like tree hold records of their own.
        let held_records = gap.was_leaf || tree.kind() == TreeKind::Index;
        let lossy = match reason {
            _ if sifted.is_some_and(|it| it.whole) => sifted.is_some_and(|it| !it.kind.is_leaf()) && loose_ends,
            _ if sifted.is_some() => true,
            // No page was named, so all there is to go by is that none is left over.
            _ if gap.parent.is_none() && (tree.borrowed || gap.target.is_none()) => {
                loose_ends || self.doubts.barred.contains(&tree.id)
            }
            Code::PointerInvalid | Code::PageMisplaced if gap.was_leaf && returned == 1 && self.freelist.whole => false,
            Code::PointerInvalid | Code::PageMisplaced => returned == 0 || loose_ends,
            _ => held_records || returned < 2 || loose_ends,
        };
        Gap { reason, lossy, ..gap.clone() }
    }

    /// The finding for a gap; none for a root that was never known.
    pub fn gap_finding(&self, tree: &Tree, gap: &Gap, costs_rows: bool) -> Option<Finding> {
        if gap.parent.is_none()
            && (tree.borrowed || gap.target.is_none())
            && !self.pages.damaged.contains_key(&gap.target?)
        {
            return None;
        }
        let part = match gap.parent {
            None => "root page",
            Some(_) if gap.was_leaf => "leaf",
            Some(_) => "page",
        };
        let (page, message) = match gap.reason {
            Code::PointerInvalid => {
                let target = gap.target.map_or(0, PageNo::get);
                (gap.parent.or(gap.target), format!("a pointer names page {target}, which is not its {part}"))
            }
            Code::PageCopy => (gap.target, format!("this {part} is a copy of page {}", self.copies.get(&gap.target?)?)),
            Code::PageMisplaced => {
                (gap.target, format!("this {part} is sound, but holds records that belong elsewhere"))
            }
            Code::PageMissing => (gap.target, format!("this {part} is not in the file")),
            Code::PageZeroed => (gap.target, format!("this {part} holds only zeros")),
            Code::PageGarbage => (gap.target, format!("this {part} was overwritten")),
            _ => {
                let kept = self.pages.damaged.get(&gap.target?).map_or(0, |sifted| sifted.cells.len());
                (gap.target, format!("this {part} is damaged; it still gave {}", counted(kept as u64, "record")))
            }
        };
        let finding =
            Finding::new(gap.reason, message).page(page).offset(page.and_then(|page| self.pages.pager.offset(page)));
        Some(finding.owner(self.name(tree.id)?).loss_if(costs_rows))
    }

    fn tree_findings(&self, tree: &Tree) -> Vec<Finding> {
        let (mut findings, name) = (Vec::new(), self.name(tree.id).unwrap_or_default());
        let mut returned =
            tree.units.iter().filter(|unit| unit.cell().is_none() && unit.placement != Placement::Attached);
        if tree.id == SCHEMA_TREE && !tree.gaps.is_empty() {
            let (lossy, more) = (!tree.is_whole(), if tree.is_whole() { "" } else { "; some may be missing" });
            findings.push(
                Finding::new(Code::SchemaDamaged, format!("the schema's rows were sought by scanning{more}"))
                    .owner(name)
                    .loss_if(lossy),
            );
        } else if let Some(first) = returned.next().filter(|_| !tree.borrowed && !self.unnamed.contains_key(&tree.id)) {
            let message = format!(
                "{} that no pointer reaches came back to this tree",
                counted(1 + returned.count() as u64, "page")
            );
            findings.push(Finding::new(Code::PagesDetached, message).owner(name).page(first.page));
        }
        if self.fits_no_records(tree) {
            let message =
                "no records fit this definition's columns, in this order; look for them in the recovered_N tables";
            findings.push(Finding::new(Code::SchemaMismatch, message).owner(name));
        }
        findings
    }

    /// Whether this is a borrowed table whose records seem to be among those without a definition.
    pub fn fits_no_records(&self, tree: &Tree) -> bool {
        tree.borrowed && tree.is_table && tree.units.is_empty() && !tree.is_whole() && !self.unnamed.is_empty()
    }

    /// The last page that belongs to the database, as far as the file goes.
    fn last_page(&self) -> u32 {
        let last_live =
            self.pages.all().rev().find(|&page| self.pages.ownership(page).owner().is_some()).map_or(0, PageNo::get);
        self.pages
            .stated_count
            .filter(|&stated| stated >= last_live)
            .map_or(self.pages.count(), |stated| stated.min(self.pages.count()))
    }

    /// True if pages are missing.
    fn report_file_size(&mut self) -> bool {
        let (pager, count) = (&self.pages.pager, self.pages.count());
        let named = self.trees.iter().flat_map(|tree| &tree.gaps).filter_map(|gap| gap.target).map(PageNo::get);
        let needed = self.pages.stated_count.or(named.filter(|&page| page <= self.pages.horizon()).max()).unwrap_or(0);
        let last = PageNo::new(self.last_page());
        let is_cut = last.and_then(|last| pager.page(last)).is_some_and(|image| image.present < image.bytes.len());
        let is_cut = is_cut
            && last.is_some_and(|last| self.pages.stated_count.is_some() || self.pages.usage(last) != Use::Unowned);
        if needed > count || is_cut {
            let message = format!(
                "the file ends {} page {count}, and should have {} pages",
                if is_cut { "inside" } else { "after" },
                needed.max(count)
            );
            self.findings
                .push(Finding::new(Code::FileTruncated, message).page(PageNo::new(count)).offset(pager.main().size()));
            return true;
        }
        if let Some(after) = PageNo::new(self.last_page().saturating_add(1)).filter(|after| after.get() <= count) {
            let message = format!(
                "the last page is followed by bytes enough for {}",
                counted((count - self.last_page()).into(), "page")
            );
            self.findings.push(Finding::new(Code::TrailingBytes, message).page(after).offset(pager.offset(after)));
        }
        false
    }

    /// True if some page is unaccounted for, and so may have held anything.
    fn report_unowned(&mut self) -> bool {
        let named: foldhash::HashSet<_> = self
            .trees
            .iter()
            .chain([&self.schema_tree])
            .flat_map(|tree| &tree.gaps)
            .filter_map(|gap| gap.target)
            .collect();
        let (mut unreadable, mut stale) = (Vec::new(), Vec::new());
        for page in PageNo::up_to(self.last_page()).filter(|&page| !self.pages.ownership(page).listed_free) {
            match (self.pages.usage(page), self.pages.summary(page).look) {
                (Use::Unowned | Use::Stale, _) if named.contains(&page) => {}
                (Use::Unowned, Look::Other | Look::Zeroed | Look::Damaged(_) | Look::Missing) => unreadable.push(page),
                // A copy lies where some other page used to be.
                (Use::Stale, _) if self.copies.contains_key(&page) => unreadable.push(page),
                (Use::Stale | Use::Unowned, Look::Sound(_)) if self.schema_whole => stale.push(page),
                _ => {}
            }
        }
        for (pages, what) in [(&unreadable, "that no tree can read"), (&stale, "of outdated or derived records")] {
            if let Some(&first) = pages.first() {
                let message = format!("neither in use nor free: {} {what}", counted(pages.len() as u64, "page"));
                self.findings
                    .push(Finding::new(Code::PagesUnowned, message).page(first).offset(self.pages.pager.offset(first)));
            }
        }
        !unreadable.is_empty()
    }

    fn damaged_maps(&self) -> Vec<Finding> {
        let geometry = self.pages.pager.geometry;
        let is_wrong = |&page: &PageNo| {
            let owned = self.pages.ownership(page);
            let expected = match (owned.usage, owned.parent) {
                (Use::Tree, Some(parent)) => MapEntry::Child(parent),
                (Use::Overflow, Some(parent)) if self.pages.usage(parent) == Use::Overflow => {
                    MapEntry::LaterOverflow(parent)
                }
                (Use::Overflow, Some(parent)) => MapEntry::FirstOverflow(parent),
                (Use::Free | Use::Trunk, _) => MapEntry::Free,
                _ => return false,
            };
            self.pages.pager.map_entry(page) != Some(expected)
        };
        let mut maps: Vec<_> = self
            .pages
            .all()
            .filter(|_| geometry.pointer_maps)
            .filter(is_wrong)
            .filter_map(|page| geometry.pointer_map_for(page))
            .collect();
        maps.dedup();
        let finding = |map| {
            Finding::new(Code::PointerMapDamaged, "this pointer map disagrees with the trees")
                .page(map)
                .offset(self.pages.pager.offset(map))
        };
        maps.into_iter().map(finding).collect()
    }
}
