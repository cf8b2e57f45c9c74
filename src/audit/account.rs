//! Accounting for every page. A gap can be shown to hide no rows only if no page is left unexplained.

use foldhash::{HashMap, HashSet};

use super::{JudgedGap, copies, free_pages};
use crate::finding::{Code, Finding};
use crate::format::{ByteSource, PageNo, TreeKind};
use crate::schema::ObjectId;
use crate::survey::{Fit, Fragment, Look, Pages, Placement, Shape, SpareEnd, Survey, Tree, Unit, Use};
use crate::thresholds::MOST_EXAMINED;
use crate::words::counted;

/// Those of each tree that has any.
pub type Gaps = HashMap<ObjectId, Vec<JudgedGap>>;

pub struct Account {
    pub last_page: u32,
    /// If the file ends before the database does, or after it.
    size: Option<Finding>,
    /// If the freelist is at fault.
    pub freelist: Option<Finding>,
    /// Pages that nothing names, and that may have held anything.
    pub unreadable: Vec<PageNo>,
    /// Sound pages that nothing names and no tree needs.
    outdated: Vec<PageNo>,
    pub twins: HashMap<PageNo, PageNo>,
    pub knows_free_pages: bool,
    pub has_outgrown_header: bool,
    /// What the pages look like whose owner is a guess or unknown. `None` if other pages may have held anything.
    undecided: Option<HashSet<Shape>>,
}

impl Account {
    pub fn of(survey: &Survey) -> Self {
        let pages = &survey.pages;
        let last_page = last_page(pages);
        let size = size_finding(survey, last_page);
        let [unreadable, outdated] = unowned_pages(survey, last_page);
        let twins = copies::unexplained_twins(survey);

        let has_leftovers = !survey.leftovers.unplaced.is_empty() || !survey.leftovers.unnamed.is_empty();
        let all_read = !is_truncation(size.as_ref()) && unreadable.is_empty();
        let all_found = all_read && !has_leftovers;
        let knows_free_pages = survey.freelist.whole
            || (all_found && survey.freelist.adds_up(&pages.header) && !free_pages::may_hide_a_trunk(survey));
        // No page of the header's moment lies past its count.
        let has_outgrown_header = pages.stated_count.is_some_and(|stated| stated < last_page);
        let is_all_known = all_read
            && twins.is_empty()
            && !has_outgrown_header
            && !(pages.spare_end == Some(SpareEnd::Assumed) && pages.has_records_past_the_end());
        let undecided = is_all_known.then(|| undecided_shapes(survey)).flatten();
        let freelist = survey.freelist.finding(knows_free_pages);
        Self {
            last_page,
            size,
            freelist,
            unreadable,
            outdated,
            twins,
            knows_free_pages,
            has_outgrown_header,
            undecided,
        }
    }

    pub fn is_cut(&self) -> bool {
        is_truncation(self.size.as_ref())
    }

    pub fn has_stray_pages(&self) -> bool {
        self.freelist.is_some() || !self.unreadable.is_empty() || !self.outdated.is_empty()
    }

    pub fn judge_gaps(&self, survey: &Survey) -> Gaps {
        let pages = &survey.pages;
        let is_dropped = |page| pages.usage(page) == Use::Stale && !pages.ownership(page).listed_free;
        let has_dropped_entries = pages.all().any(|page| is_dropped(page) && !pages.summary(page).has_rowids());
        let has_records = |page: &PageNo| pages.kind(*page).is_some_and(|kind| kind.has_records());
        let doubtfully_free: Vec<_> = survey.freelist.doubtful_pages(self.outdated.len()).filter(has_records).collect();
        let judge = |tree: &Tree| {
            let all_explained =
                self.undecided.as_ref().is_some_and(|shapes| !shapes.iter().any(|it| could_be_its(tree, it)))
                    && (tree.is_table || !has_dropped_entries)
                    && !may_lack_one_of(pages, tree, &doubtfully_free);
            let judge = |gap| JudgedGap::new(survey, tree, gap, all_explained, self.knows_free_pages);
            (tree.id, tree.gaps.iter().map(judge).collect())
        };
        survey.all_trees().filter(|tree| !tree.is_whole()).map(judge).collect()
    }

    pub fn findings(&self, survey: &Survey) -> impl Iterator<Item = Finding> {
        let unowned = |pages: &[PageNo], what| {
            let message = format!("neither in use nor free: {} {what}", counted(pages.len() as u64, "page"));
            let &first = pages.first()?;
            Some(Finding::new(Code::PagesUnowned, message).page(first).offset(survey.pages.pager.offset(first)))
        };
        // A table whose schema row was deleted has no gap that would name its destroyed pages.
        let has_lost_a_table = survey.catalog.lacks_a_table();
        let unreadable = unowned(&self.unreadable, "that no tree can read").map(|it| it.loss_if(has_lost_a_table));
        let outdated = unowned(&self.outdated, "of outdated or derived records");
        [self.size.clone(), self.freelist.clone(), unreadable, outdated].into_iter().flatten()
    }
}

fn is_truncation(size: Option<&Finding>) -> bool {
    size.is_some_and(|finding| finding.code == Code::FileTruncated)
}

/// Whether one of these pages could be this table's, and starts with a row that the table lacks.
fn may_lack_one_of(pages: &Pages, tree: &Tree, candidates: &[PageNo]) -> bool {
    let is_lacking = |&page: &PageNo| {
        let suits = pages.kind(page).is_some_and(|kind| kind.tree() == tree.kind()) && tree.suits(pages, page);
        let first = || tree.page_span(pages, page).map(|(first, _)| first);
        suits && first().is_some_and(|first| !tree.is_ordered() || tree.find(pages, &first).is_none())
    };
    tree.is_table && (candidates.len() > MOST_EXAMINED || candidates.iter().any(is_lacking))
}

/// `None` if they are too many, or if some page has bytes that could have been any table's rows.
fn undecided_shapes(survey: &Survey) -> Option<HashSet<Shape>> {
    let (pages, leftovers) = (&survey.pages, &survey.leftovers);
    let units = || survey.trees.iter().flat_map(|tree| &tree.units);
    let unplaced = || leftovers.unplaced.iter().flat_map(|piece| &piece.units);
    // Rows that no table claimed may be any table's, and damaged.
    let is_unclaimed = |unit: &Unit| {
        pages.summary(unit.page).has_rowids() && !survey.weighings.tied.contains(&pages.top_above(unit.page))
    };
    let is_all_read = units().chain(unplaced()).all(|unit| is_fully_read(survey, unit));
    if !leftovers.unnamed.is_empty() || !is_all_read || unplaced().any(is_unclaimed) {
        return None;
    }
    let undecided: Vec<_> = units().filter(|unit| unit.placement == Placement::Guessed).chain(unplaced()).collect();
    if survey.pins.mixes_moments() && !undecided.is_empty() {
        return None;
    }
    let mut shapes = HashSet::default();
    for unit in undecided.into_iter().filter(|unit| unit.cell().is_none_or(|cell| cell == 0)) {
        shapes.insert(Fragment::shape_of(pages, unit.page, &Shape::new(pages.kind(unit.page)?.tree())));
        (shapes.len() <= MOST_EXAMINED).then_some(())?;
    }
    Some(shapes)
}

/// Whether a tree could own a page of this shape. One without rowids is always taken to, since an index that wrongly
/// counts as whole would rule out live rows.
fn could_be_its(tree: &Tree, shape: &Shape) -> bool {
    tree.kind() == TreeKind::Index || tree.expected.fit_shape(shape) != Fit::No
}

/// Whether a page has no bytes that could have been another table's rows.
fn is_fully_read(survey: &Survey, unit: &Unit) -> bool {
    let pages = &survey.pages;
    let is_read = pages.damaged.get(&unit.page).is_none_or(|found| found.whole) && pages.pager.is_certain(unit.page);
    let is_known = unit.placement == Placement::Attached && pages.pager.is_numbered_surely(unit.page);
    // SQLite leaves a page's old place as it was, so a free page can repeat one that has its parent.
    let has_moved = |from: &PageNo| pages.ownership(*from).listed_free && pages.ownership(unit.page).parent.is_some();
    let is_copy = survey.weighings.copies.get(&unit.page).is_some_and(|original| !has_moved(original));
    is_known || (is_read && !is_copy)
}

/// The last page that belongs to the database, as far as the file goes.
fn last_page(pages: &Pages) -> u32 {
    let last_owned = pages.all().rev().find(|&page| pages.ownership(page).owner().is_some()).map_or(0, PageNo::get);
    pages.stated_count.filter(|&stated| stated >= last_owned).map_or(pages.count(), |stated| stated.min(pages.count()))
}

/// Says so if the file ends before the database does, or after it.
fn size_finding(survey: &Survey, last_page: u32) -> Option<Finding> {
    let (pages, pager, count) = (&survey.pages, &survey.pages.pager, survey.pages.count());
    let believed = survey.freelist.trunks.iter().filter(|found| !found.contradicted);
    let named = survey.trees.named_pages().chain(believed.flat_map(|found| found.trunk.leaves.iter().copied()));
    let named = named.map(PageNo::get).filter(|&page| page <= pages.horizon());
    let needed = pages.stated_count.or(named.max()).unwrap_or(0);
    let is_cut = PageNo::new(last_page).is_some_and(|last| {
        let is_in_use = pages.stated_count.is_some() || pages.usage(last) != Use::Unowned;
        is_in_use && pager.page(last).is_some_and(|image| image.present < image.bytes.len())
    });
    if needed > count || is_cut {
        let place = if is_cut { "inside" } else { "after" };
        let message = format!("the file ends {place} page {count}, and should have {} pages", needed.max(count));
        return Some(Finding::new(Code::FileTruncated, message).page(PageNo::new(count)).offset(pager.main().size()));
    }
    let after = PageNo::new(last_page.saturating_add(1)).filter(|after| after.get() <= count)?;
    let message =
        format!("the last page is followed by bytes enough for {}", counted((count - last_page).into(), "page"));
    Some(Finding::new(Code::TrailingBytes, message).page(after).offset(pager.offset(after)))
}

/// The pages that nothing names: those that may have held anything, and sound ones that no tree needs.
fn unowned_pages(survey: &Survey, last_page: u32) -> [Vec<PageNo>; 2] {
    let pages = &survey.pages;
    let named: HashSet<_> = survey.all_trees().flat_map(|tree| &tree.gaps).filter_map(|gap| gap.target).collect();
    let (mut unreadable, mut outdated) = (Vec::new(), Vec::new());
    for page in PageNo::up_to(last_page).filter(|&page| !pages.ownership(page).listed_free) {
        match (pages.usage(page), pages.summary(page).look) {
            (Use::Unowned | Use::Stale, _) if named.contains(&page) => {}
            (Use::Unowned | Use::Stale, Look::Other | Look::Zeroed | Look::Damaged(_) | Look::Missing) => {
                unreadable.push(page)
            }
            // A copy lies where some other page used to be.
            (Use::Stale, _) if survey.weighings.copies.contains_key(&page) => unreadable.push(page),
            (Use::Stale | Use::Unowned, Look::Sound(_)) if survey.catalog.is_whole => outdated.push(page),
            _ => {}
        }
    }
    [unreadable, outdated]
}
