//! What is in doubt if pages may have been removed from the file, so that later ones lie in their places.

use foldhash::{HashMap, HashSet};

use super::JudgedGap;
use crate::btree::BtreePage;
use crate::finding::Code;
use crate::format::PageNo;
use crate::pager::MapEntry;
use crate::schema::ObjectId;
use crate::survey::{Look, Survey};
use crate::thresholds::FILL_OF_A_CHILD;

/// Pages that must fit their pointers to confirm the numbers before them, where pointers are of several moments.
const CHILDREN_THAT_CONFIRM: usize = 32;

#[derive(Default)]
pub struct RemovedPages {
    /// Bytes may have been removed from this page or any later one.
    unconfirmed_from: Option<PageNo>,
    /// A shift may have put this page, or any later one, in another's place.
    shifted_from: Option<PageNo>,
    /// A root does not fit, so a shift may lie before any of them.
    pub doubts_roots: bool,
    /// Lone leaves that have children according to the pointer map.
    pub contradictions: usize,
    /// Lone leaves that may be a child of their tree's true root.
    pub doubtful_leaves: HashSet<PageNo>,
    /// The pages that follow a table's leaf which was removed. Each may have that leaf's header.
    pub behind_leaves: HashSet<PageNo>,
}

impl RemovedPages {
    pub(super) fn find(survey: &Survey, is_cut: bool, gaps: &HashMap<ObjectId, Vec<JudgedGap>>) -> Self {
        let (pages, grid) = (&survey.pages, &survey.pages.pager.grid);
        if !is_cut && grid.is_regular() {
            return Self::default();
        }
        let lone_leaves = || survey.trees.iter().filter(|tree| tree.is_lone_leaf()).filter_map(|tree| tree.root);
        let mapped_parents = mapped_parents(survey);
        let contradictions = lone_leaves().filter(|root| mapped_parents.contains(root)).count();
        let owner = |page| survey.trees.get(pages.ownership(page).owner()?);
        let is_root = |&page: &PageNo| owner(page).is_some_and(|tree| tree.root == Some(page));
        // A child that fits its pointer shows that no page before it is gone.
        let is_child = |page: &PageNo| pages.ownership(*page).parent.is_some() && pages.summary(*page).cells > 0;
        let may_lie_before_a_root = |shift: PageNo| {
            let roots = survey.trees.iter().filter_map(|tree| tree.root);
            let between = PageNo::up_to(shift.get()).skip(roots.max().map_or(0, |root| root.index()));
            between.filter(is_child).nth(CHILDREN_THAT_CONFIRM).is_none()
        };
        // Half a checkpoint leaves a file short too, and can put a new root over old pages.
        let confirming = pages.all().rev().filter(is_child).nth(CHILDREN_THAT_CONFIRM).filter(|_| grid.is_regular());
        let may_have_slid = |root: &PageNo| confirming.is_none_or(|child| child < *root);
        let is_misplaced_root = |it: &JudgedGap| {
            it.gap.parent.is_none() && it.reason == Code::PageMisplaced && it.gap.target.iter().all(may_have_slid)
        };
        let doubts_roots = !survey.catalog.moved_roots.is_empty()
            || (survey.pins.mixes_moments() && grid.first_large_shift().is_some_and(may_lie_before_a_root))
            || gaps.values().flatten().any(is_misplaced_root)
            || survey.weighings.unfitting_pages.iter().any(|page| is_root(page) && may_have_slid(page))
            || contradictions > 0;

        let last_child = pages.all().rfind(is_child);
        let is_full_enough = |page: &BtreePage<'_>| {
            let used: usize = page.cells().map(|it| it.end - it.start).sum();
            Some(FILL_OF_A_CHILD.is_reached(used, page.bytes.len()))
        };
        let lacks_rows = gaps.iter().any(|(&id, gaps)| survey.holds_data(id) && gaps.iter().any(|gap| gap.is_open));
        let is_unconfirmed = |root: PageNo| {
            is_cut && lacks_rows && last_child < Some(root) && pages.with_btree(root, is_full_enough) == Some(true)
        };
        let doubtful = lone_leaves().filter(|&root| mapped_parents.contains(&root) || is_unconfirmed(root));
        Self {
            unconfirmed_from: last_child.filter(|_| grid.is_regular()).or(Some(PageNo::FIRST)),
            shifted_from: grid.first_large_shift().filter(|&it| it > PageNo::FIRST && last_child < Some(it)),
            doubts_roots,
            contradictions,
            doubtful_leaves: doubtful.collect(),
            behind_leaves: behind_leaves(survey),
        }
    }

    pub fn may_be_misnumbered(&self, page: PageNo) -> bool {
        self.shifted_from.is_some_and(|from| from <= page)
    }

    pub fn may_lack_bytes(&self, page: PageNo) -> bool {
        self.unconfirmed_from.is_some_and(|from| from <= page)
    }
}

/// The pages that have children, according to the pointer map. It knows those past the file's end too.
fn mapped_parents(survey: &Survey) -> HashSet<PageNo> {
    let (pages, pager) = (&survey.pages, &survey.pages.pager);
    let mapped = PageNo::up_to(pages.horizon()).take_while(|&page| {
        pager.geometry.pointer_maps && pager.geometry.pointer_map_for(page).is_none_or(|map| map.get() <= pages.count())
    });
    let parent = |page| match pager.map_entry(page)? {
        MapEntry::Child(parent) => Some(parent),
        _ => None,
    };
    mapped.filter_map(parent).collect()
}

fn behind_leaves(survey: &Survey) -> HashSet<PageNo> {
    let pages = &survey.pages;
    let tables = survey.trees.iter().filter(|tree| tree.is_table && pages.pager.grid.first_large_shift().is_some());
    let named = tables.flat_map(|tree| &tree.gaps).filter_map(|gap| gap.target);
    let next = |page: PageNo| PageNo::from_index(page.index() + 1);
    let is_removed = |&page: &PageNo| {
        pages.summary(page).look == Look::Missing || pages.pager.grid.first_large_shift() == Some(next(page))
    };
    named.filter(|page| page.get() < pages.count()).filter(is_removed).map(next).collect()
}
