//! Telling whether a file holds pages from different moments, and if so taking in the pages that its older pointers
//! and its older freelist know nothing of.

use foldhash::HashSet;
use rayon::prelude::*;

use super::Survey;
use super::entries::{IndexView, Sample};
use super::orphans::{Fragment, Reach, samples};
use super::pages::Use;
use super::shape::Fit;
use super::tree::{Placement, Tree};
use crate::btree::PageKind;
use crate::finding::{Code, Finding};
use crate::format::PageNo;
use crate::layout::Look;

/// Orphans that are examined for rows which their table lacks.
const MOST_EXAMINED: usize = 256;

impl Survey {
    /// True if the file turns out to mix ages. The gaps were then no guide, and the pages must be given out again.
    pub(super) fn discover_ages(&mut self) -> bool {
        if self.doubts.out_of_age.is_none() {
            self.doubts.out_of_age = (self.overlap())
                .or_else(|| self.unexplained_orphan())
                .or_else(|| self.reused_free_page())
                .or_else(|| self.outgrown_pointer());
        }
        self.doubts.out_of_age.is_some() && !self.mixed_ages
    }

    /// Weighs every page that is not in a tree, those on the freelist too, against every tree.
    pub(super) fn adopt_all_ages(&mut self) {
        let is_candidate = |&page: &PageNo| {
            matches!(self.pages.usage(page), Use::Unowned | Use::Free) && self.pages.summary(page).cells > 0
        };
        let pool = self.pages.all().filter(is_candidate).collect();
        self.doubts.tied = self.adopt(pool, Reach::Anywhere);
    }

    pub(super) fn ages_finding(&self) -> Option<Finding> {
        let page = self.doubts.out_of_age?;
        let message = "the pointers have no place for this page's rows, so the two were not written at one moment";
        Some(Finding::new(Code::MixedAges, message).page(page).offset(self.pages.pager.offset(page)))
    }

    /// Whether everything says that this page is in use, although nothing points to it.
    pub(super) fn should_be_live(&self, page: PageNo) -> bool {
        let is_new = self.pages.stated_count.is_some_and(|stated| page.get() > stated);
        !self.pages.ownership(page).listed_free && !self.copies.contains_key(&page) && (is_new || self.freelist.whole)
    }

    /// A page whose keys run into those of the page before it, although both must be live.
    fn overlap(&self) -> Option<PageNo> {
        let grown =
            |tree: &&Tree| tree.is_table && tree.is_ordered() && !tree.gaps.is_empty() && self.holds_data(tree.id);
        self.trees.iter().filter(grown).find_map(|tree| {
            let is_sure = |placement, page| {
                placement == Placement::Attached || (placement <= Placement::Adopted && self.should_be_live(page))
            };
            let sure = tree.units.iter().filter(|unit| is_sure(unit.placement, unit.page));
            let mut reached = None;
            sure.filter_map(|unit| Some((unit.page, tree.span(&self.pages, unit)?))).find_map(
                |(page, (first, last))| reached.replace(last).filter(|reached| first <= *reached).map(|_| page),
            )
        })
    }

    /// A sound page whose keys have left its pointer's range, in a file whose trees have outgrown its header.
    fn outgrown_pointer(&self) -> Option<PageNo> {
        let header = self.header.page_count().filter(|_| self.pages.pager.logged_size().is_none())?;
        let has_grown = self.pages.all().skip(header as usize).any(|page| self.pages.usage(page) == Use::Tree);
        let tables = self.trees.iter().filter(|tree| has_grown && self.holds_data(tree.id));
        let mut gaps = tables.flat_map(|tree| &tree.gaps).filter(|gap| gap.out_of_order);
        // A pointer to a root, or to a page that another pointer has, is simply wrong.
        let is_spare = |page: &PageNo| {
            let is_root = self.pages.ownership(*page).owner().and_then(|id| self.trees.get(id)?.root) == Some(*page);
            !is_root && self.pages.ownership(*page).parent.is_none() && !self.copies.contains_key(page)
        };
        gaps.find_map(|gap| gap.target.filter(is_spare))
    }

    fn unexplained_orphan(&self) -> Option<PageNo> {
        let named: HashSet<_> = self
            .trees
            .iter()
            .filter(|tree| tree.is_table)
            .flat_map(|tree| &tree.gaps)
            .filter_map(|gap| gap.target)
            .collect();
        let mut suspects = self.orphans();
        suspects.retain(|page| {
            let is_named = named.contains(page) && !self.copies.contains_key(page);
            (self.should_be_live(*page) || is_named) && !self.doubts.tied.contains(page)
        });
        // Index pages say nothing here, and would crowd the others out.
        suspects.sort_by_key(|&page| !self.pages.summary(page).has_rowids());
        suspects.truncate(MOST_EXAMINED);
        let fragments: Vec<_> = suspects.iter().filter_map(|&page| Fragment::at(&self.pages, page)).collect();
        let tables: Vec<_> = self
            .trees
            .iter()
            .filter(|tree| self.holds_data(tree.id) && !self.doubts.barred.contains(&tree.id))
            .collect();
        // Without a whole schema, such a page is more likely a lost table's.
        let news = |tree: &&Tree| self.first_with_news(tree, &fragments).filter(|_| self.schema_whole);
        tables.par_iter().filter_map(news).min()
    }

    /// A page on a damaged freelist, with rows after its table's last that an index lists. Without an index to ask,
    /// it takes a misplaced page elsewhere too.
    fn reused_free_page(&self) -> Option<PageNo> {
        let is_leaf = |&page: &PageNo| {
            self.pages.usage(page) == Use::Free && self.pages.summary(page).look == Look::Sound(PageKind::TableLeaf)
        };
        let is_disordered = self.trees.iter().flat_map(|tree| &tree.gaps).any(|gap| gap.out_of_order);
        let free: Vec<_> = self.pages.all().filter(|_| is_disordered || !self.freelist.whole).filter(is_leaf).collect();
        self.trees.iter().filter(|tree| self.holds_data(tree.id) && tree.is_whole() && !free.is_empty()).find_map(
            |tree| {
                let (table, highest) = (self.schema.table(tree.id)?, self.pages.summary(tree.units.last()?.page).last);
                let later = free
                    .iter()
                    .filter(|&&page| self.pages.summary(page).last > highest && tree.order.is_none())
                    .take(MOST_EXAMINED);
                let rows: Vec<_> =
                    later.filter_map(|&page| Some((page, Sample::spread(&self.pages, page, 2).pop()?))).collect();
                let views = IndexView::of_table(&self.schema, tree.id);
                if views.is_empty() && is_disordered && !self.freelist.whole {
                    return rows.iter().map(|&(page, _)| page).find(|&page| tree.suits(&self.pages, page));
                }
                views.iter().filter(|view| view.repeats_a_column()).find_map(|view| {
                    let prints = rows.iter().filter_map(|(_, row)| row.row_print(view, table)).collect();
                    let listed = view.listed(&self.pages, &self.trees.get(view.id)?.units, &prints);
                    rows.iter()
                        .find(|(_, row)| row.row_print(view, table).is_some_and(|print| listed.contains(&print)))
                        .map(|&(page, _)| page)
                })
            },
        )
    }

    /// The first fragment with a row that this table lacks and that its indexes do not rule out.
    pub(super) fn first_with_news(&self, tree: &Tree, fragments: &[Fragment]) -> Option<PageNo> {
        let table = self.schema.table(tree.id).filter(|_| tree.is_ordered())?;
        let highest = tree.units.last().and_then(|unit| tree.span(&self.pages, unit)).map(|(_, last)| last);
        let is_derived = |fragment: &Fragment| {
            let mut derived =
                self.trees.iter().filter(|other| !self.holds_data(other.id) && (!other.is_table || !other.is_whole()));
            derived.any(|other| other.expected.fit_shape(&fragment.shape) >= tree.expected.fit_shape(&fragment.shape))
        };
        let mut news: Vec<(PageNo, bool, Sample)> = Vec::new();
        for fragment in
            fragments.iter().filter(|it| tree.expected.fit_shape(&it.shape) > Fit::OddTypes && !is_derived(it))
        {
            for sample in samples(&self.pages, fragment.top, 8) {
                if let Some(key) = sample.key(tree).filter(|key| tree.find(&self.pages, key).is_none()) {
                    news.push((fragment.top, Some(key) > highest, sample));
                }
            }
        }
        for view in IndexView::of_table(&self.schema, tree.id).iter().filter(|view| view.is_total) {
            let Some(index) = self.trees.get(view.id).filter(|index| index.is_whole()) else { continue };
            let print = |sample: &Sample| sample.row_print(view, table);
            let listed = view.listed(
                &self.pages,
                &index.units,
                &news.iter().filter_map(|(_, _, sample)| print(sample)).collect(),
            );
            // An index as old as the table cannot know the rows that came after its last.
            let grew = |page: PageNo| self.pages.stated_count.is_some_and(|stated| page.get() > stated);
            news.retain(|(page, is_later, sample)| {
                (*is_later && grew(*page)) || print(sample).is_none_or(|print| listed.contains(&print))
            });
        }
        news.first().map(|&(page, _, _)| page)
    }
}
