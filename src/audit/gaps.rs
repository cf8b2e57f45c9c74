//! Why each gap is there, and whether it can hide rows. It can, unless the file shows otherwise.

use crate::finding::{Code, Finding};
use crate::format::{PageNo, TreeKind};
use crate::survey::{Gap, Look, Placement, Survey, Tree};
use crate::thresholds::CHILDREN_OF_AN_INTERIOR_PAGE;
use crate::words::counted;

#[derive(Clone, Debug)]
pub struct JudgedGap {
    pub gap: Gap,
    pub reason: Code,
    /// Rows may be missing here.
    pub is_open: bool,
    /// As far as [`Tree::pages_returned_to`] counts them.
    pub pages_returned: usize,
    /// Its page is the root that another file names, which is no evidence about this one.
    is_hinted: bool,
}

impl JudgedGap {
    /// `all_explained` says that no page of the file can have held rows that nobody has.
    pub(super) fn new(survey: &Survey, tree: &Tree, gap: &Gap, all_explained: bool, knows_free_pages: bool) -> Self {
        let pages = &survey.pages;
        let target = gap.target.filter(|page| page.get() <= pages.horizon());
        let (look, owned) = target.map_or(Default::default(), |page| (pages.summary(page).look, pages.ownership(page)));
        let found = target.filter(|_| owned.owner() == Some(tree.id)).and_then(|page| pages.damaged.get(&page));
        let owners_root = owned.owner().and_then(|id| survey.trees.get(id)?.root);
        let names_a_root = gap.parent.is_some() && owners_root == target;
        let reason = match look {
            _ if target.is_none() => Code::PointerInvalid,
            _ if found.is_some() => Code::PageDamaged,
            _ if target.is_some_and(|page| survey.weighings.copies.contains_key(&page)) => Code::PageCopy,
            Look::Sound(_) if owned.is_live() && (owned.parent.is_some() || names_a_root) => Code::PointerInvalid,
            Look::Sound(_) => Code::PageMisplaced,
            _ if owned.is_live() => Code::PointerInvalid,
            Look::Missing => Code::PageMissing,
            Look::Zeroed => Code::PageZeroed,
            Look::Damaged(_) => Code::PageDamaged,
            Look::Other => Code::PageGarbage,
            Look::PointerMap | Look::LockByte => Code::PointerInvalid,
        };
        let returned = tree.pages_returned_to(pages, gap);
        let is_whole = |page| pages.damaged.get(page).is_none_or(|found| found.whole);
        let has_lost_rows = reason == Code::PageMisplaced && has_lost_a_page_with_rows(survey, tree, gap);
        let (has_its_leaf, returned) = (matches!(&returned[..], [only] if is_whole(only)), returned.len());
        let is_closed = match (found, reason) {
            (Some(found), _) => found.whole && (found.kind.is_leaf() || all_explained),
            // No page was named, so all there is to go by is that none is left over.
            _ if gap.parent.is_none()
                && (gap.target.is_none() || (tree.borrowed && matches!(look, Look::Sound(_)))) =>
            {
                all_explained
                    && (tree.gaps.len() > 1 || !has_several_tops(survey, tree))
                    && !survey.pins.barred.contains(&tree.id)
            }
            (_, Code::PointerInvalid | Code::PageMisplaced) => {
                (gap.was_leaf && has_its_leaf && knows_free_pages) || (returned > 0 && all_explained && !has_lost_rows)
            }
            // The page is destroyed. Only an interior page of a table with rowids held no record of its own.
            _ => {
                let may_be_freed = !knows_free_pages && survey.may_have_only_freed_pages(tree, gap);
                let was_interior = !gap.was_leaf && returned >= CHILDREN_OF_AN_INTERIOR_PAGE && !may_be_freed;
                was_interior && tree.kind() == TreeKind::Table && all_explained
            }
        };
        Self {
            gap: gap.clone(),
            reason,
            is_open: !is_closed,
            pages_returned: returned,
            is_hinted: tree.borrowed && gap.parent.is_none(),
        }
    }

    /// Whether sound pages contradict each other here, as opposed to being absent.
    pub(super) fn is_contradiction(&self, survey: &Survey) -> bool {
        let is_taken = |page| survey.pages.ownership(page).is_live() && !survey.pages.damaged.contains_key(&page);
        !self.is_hinted
            && (self.gap.out_of_order || self.reason == Code::PageMisplaced || self.gap.target.is_some_and(is_taken))
    }

    /// Whether it is a contradiction that neither a misdirected write nor a garbled pointer explains.
    pub(super) fn suggests_other_moment(&self, survey: &Survey) -> bool {
        self.reason != Code::PageCopy && !self.gap.may_be_garbled && self.is_contradiction(survey)
    }

    pub(super) fn is_destroyed(&self) -> bool {
        matches!(self.reason, Code::PageMissing | Code::PageZeroed | Code::PageGarbage)
    }

    /// The page that is at fault.
    pub fn page(&self) -> Option<PageNo> {
        if self.reason == Code::PointerInvalid { self.gap.parent.or(self.gap.target) } else { self.gap.target }
    }

    /// `None` for a root that was never known.
    pub fn finding(&self, survey: &Survey, tree: &Tree, costs_rows: bool) -> Option<Finding> {
        let (gap, pages) = (&self.gap, &survey.pages);
        if gap.parent.is_none() && (tree.borrowed || gap.target.is_none()) && !pages.damaged.contains_key(&gap.target?)
        {
            return None;
        }
        let part = match gap.parent {
            None => "root page",
            Some(_) if gap.was_leaf => "leaf",
            Some(_) => "page",
        };
        let message = match self.reason {
            Code::PointerInvalid => {
                format!("a pointer names page {}, which is not its {part}", gap.target.map_or(0, PageNo::get))
            }
            Code::PageCopy => format!("this {part} is a copy of page {}", survey.weighings.copies.get(&gap.target?)?),
            Code::PageMisplaced => format!("this {part} is sound, but holds records that belong elsewhere"),
            Code::PageMissing => format!("this {part} is not in the file"),
            Code::PageZeroed => format!("this {part} holds only zeros"),
            Code::PageGarbage => format!("this {part} was overwritten"),
            _ => {
                let kept = pages.damaged.get(&gap.target?).map_or(0, |found| found.cells.len());
                format!("this {part} is damaged; it still gave {}", counted(kept as u64, "record"))
            }
        };
        let finding = Finding::new(self.reason, message).page(self.page());
        let finding = finding.offset(self.page().and_then(|page| pages.pager.offset(page)));
        Some(finding.owner(survey.name(tree.id)?).loss_if(costs_rows && self.is_open))
    }
}

/// Whether a borrowed table has several separate pieces. If no parent page is lost, they cannot all be its own.
fn has_several_tops(survey: &Survey, tree: &Tree) -> bool {
    let mut tops = tree.units.iter().map(|unit| survey.pages.top_above(unit.page));
    tree.borrowed && tree.is_table && tops.next().is_some_and(|first| tops.any(|top| top != first))
}

/// Whether pieces of a table without rowids came back side by side. Their parent had a row between each two of them.
fn has_lost_a_page_with_rows(survey: &Survey, tree: &Tree, gap: &Gap) -> bool {
    if !tree.is_table || tree.kind() != TreeKind::Index || !tree.is_ordered() {
        return false;
    }
    let [low, high] = [&gap.bounds.low, &gap.bounds.high].map(|it| Some(tree.units_up_to(&survey.pages, it.as_ref()?)));
    let within = tree.units.get(low.unwrap_or(0)..high.unwrap_or(tree.units.len())).unwrap_or_default();
    let returned = within.iter().filter(|unit| unit.placement != Placement::Attached);
    let mut tops = returned.map(|unit| survey.pages.top_above(unit.page));
    tops.next().zip(tops.next_back()).is_some_and(|(first, last)| first != last)
}
