//! Which trees could take a fragment, and on what evidence.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{Claim, Evidence, Fragment};
use crate::btree::{BtreePage, PageKind, header_offset};
use crate::format::{PageNo, TreeKind, limits};
use crate::pager::MapEntry;
use crate::schema::{ObjectId, Role};
use crate::survey::shape::Shape;
use crate::survey::{Bounds, Fit, Gap, Key, KeyRanges, Likeness, Look, Pages, Survey, Tree, Use, damaged};
use crate::thresholds::BYTES_FOR_EACH_CHILD;

/// The places where trees can take orphans.
#[derive(Default)]
pub struct Openings {
    gaps: HashMap<ObjectId, KeyRanges>,
    /// The gaps whose pointer, or whose damaged page, names each page.
    pointers: HashMap<PageNo, Vec<(ObjectId, Gap)>>,
    /// The gaps whose own leaf is destroyed.
    destroyed: HashMap<ObjectId, KeyRanges>,
    /// The gaps whose page is destroyed and may have been an interior one: each last rowid, and the one before its first.
    destroyed_above: HashMap<ObjectId, BTreeMap<i64, i64>>,
    /// The last rowid of each gap whose page may still be somewhere.
    ends: HashSet<(ObjectId, i64)>,
    /// `None` for a root that two trees name.
    roots: HashMap<PageNo, Option<ObjectId>>,
    /// The interior pages that a tree has lost, which the pointer map still gives as parents.
    lost_parents: HashMap<PageNo, ObjectId>,
    counters: HashMap<ObjectId, i64>,
    suited: HashMap<Shape, Vec<(ObjectId, Fit)>>,
    /// The shapes that suit several tables, whether or not those have gaps.
    shared: HashSet<Shape>,
    /// The shapes that suit some table well, if there can be freed pages that are not known.
    well_suited: HashSet<Shape>,
    /// Pages may go to any tree that they suit, since the gaps are those of another moment.
    anywhere: bool,
}

impl Openings {
    pub fn new(survey: &Survey) -> Self {
        let (pages, mut openings) = (&survey.pages, Self { anywhere: survey.pins.mixes_moments(), ..Self::default() });
        let last_page = if is_seen_to_be_cut(survey) { pages.horizon() } else { pages.count() };
        let is_dead = |page: &PageNo| page.get() <= last_page && pages.summary(*page).sound_kind().is_none();
        let own = survey.trees.iter().filter(|tree| !tree.borrowed);
        let mut roots = HashMap::default();
        for (root, id) in own.filter_map(|tree| Some((tree.root?, tree.id))) {
            roots.entry(root).and_modify(|owner| *owner = None).or_insert(Some(id));
        }
        // A pointer to a root, or to a row's overflow page, is simply wrong.
        let is_dead_child =
            |page: &PageNo| is_dead(page) && !roots.contains_key(page) && pages.usage(*page) != Use::Overflow;
        let dead_leaf =
            |gap: &Gap| gap.target.filter(|page| gap.was_leaf && !gap.may_be_garbled && is_dead_child(page));
        let repeated = survey.weighings.repeated();
        for tree in survey.trees.iter().filter(|tree| !tree.is_whole() && !survey.pins.barred.contains(&tree.id)) {
            // Where a leaf itself is destroyed, another leaf with its keys can only be an outdated one that was freed.
            let is_open =
                |gap: &&Gap| dead_leaf(gap).is_none() || gap.is_at_edge.contains(&true) || survey.freelist.whole;
            openings.gaps.insert(
                tree.id,
                KeyRanges::new(tree.gaps.iter().filter(is_open).map(|it| it.bounds.clone()).collect()),
            );
            let is_own = |page| pages.usage(page) == Use::Unowned || pages.ownership(page).owner() == Some(tree.id);
            let is_written_over = |gap: &Gap| {
                // Of two identical pages, the one that fits its pointer was copied from, not written over.
                let is_misfit = |page| gap.out_of_order || !tree.suits(pages, page);
                let copy = gap.target.filter(|page| repeated.contains(page));
                gap.was_leaf && !gap.may_be_garbled && copy.is_some_and(is_misfit)
            };
            let was_only_leaf = |gap: &Gap| {
                let root = gap.target.filter(|&root| gap.parent.is_none() && !tree.borrowed && is_own(root));
                root.is_some_and(|root| damaged::was_only_leaf(pages, tree, root))
            };
            let is_destroyed =
                |gap: &Gap| dead_leaf(gap).is_some_and(is_own) || is_written_over(gap) || was_only_leaf(gap);
            let destroyed =
                tree.gaps.iter().filter(|gap| !gap.is_guessed && is_destroyed(gap)).filter_map(Gap::own_keys);
            openings.destroyed.insert(tree.id, KeyRanges::new(destroyed.collect()));
            for gap in &tree.gaps {
                let [low, high] = [&gap.bounds.low, &gap.bounds.high].map(|key| key.as_ref().and_then(Key::rowid));
                let end = high.filter(|_| !gap.is_guessed && !is_destroyed(gap));
                openings.ends.extend(end.map(|end| (tree.id, end)));
                let lost = gap.target.filter(|page| !gap.was_leaf && gap.parent.is_some() && is_dead(page));
                openings.lost_parents.extend(lost.filter(|_| !gap.is_guessed).map(|page| (page, tree.id)));
                if let Some(high) = high.filter(|_| lost.is_some() && !gap.is_guessed && !gap.may_be_garbled) {
                    openings.destroyed_above.entry(tree.id).or_default().insert(high, low.unwrap_or(0));
                }
                let named = gap.target.into_iter().chain(damaged_children(survey, tree, gap));
                for page in named.filter(|&page| pages.kind(page).is_some()) {
                    openings.pointers.entry(page).or_default().push((tree.id, gap.clone()));
                }
            }
        }
        let sequence = survey.schema.find("sqlite_sequence").and_then(|id| survey.trees.get(id));
        let sequence = sequence.filter(|tree| tree.is_whole() && !openings.anywhere);
        openings.counters = sequence.map(|tree| survey.counters(&tree.units)).unwrap_or_default();
        Self { roots, ..openings }
    }

    /// Works out, once for each shape, which trees it suits.
    pub fn learn(&mut self, survey: &Survey, shape: &Shape) {
        if !self.suited.contains_key(shape) {
            let open = survey.trees.iter().filter(|tree| self.anywhere || self.gaps.contains_key(&tree.id));
            let open = open.filter(|tree| !survey.pins.barred.contains(&tree.id));
            let suited =
                open.map(|tree| (tree.id, tree.expected.fit_shape(shape))).filter(|(_, fit)| *fit != Fit::No).collect();
            self.suited.insert(shape.clone(), suited);
            let mut tables = survey
                .trees
                .iter()
                .filter(|tree| survey.holds_data(tree.id) && tree.expected.fit_shape(shape) >= Fit::Short);
            self.shared.extend(tables.nth(1).map(|_| shape.clone()));
            let is_suited = |tree: &Tree| tree.is_table && tree.expected.fit_shape(shape) == Fit::Good;
            if !survey.freelist.whole && !self.anywhere && survey.trees.iter().any(is_suited) {
                self.well_suited.insert(shape.clone());
            }
        }
    }

    /// The gap of `tree` that names `page`.
    fn pointer(&self, page: PageNo, tree: ObjectId) -> Option<&Gap> {
        self.pointers.get(&page)?.iter().find(|(owner, _)| *owner == tree).map(|(_, gap)| gap)
    }

    /// The gap whose pointer was right after all. Neighbouring gaps count as one, but a pointer is right only for the
    /// keys in its own.
    pub fn own_gap(&self, pages: &Pages, tree: &Tree, top: PageNo) -> Option<&Gap> {
        let gap =
            self.pointer(top, tree.id).filter(|gap| gap.target == Some(top) && !pages.damaged.contains_key(&top))?;
        let span = tree.page_span(pages, top).filter(|_| tree.is_ordered());
        span.is_none_or(|span| tree.admits_child(&gap.bounds, &span)).then_some(gap)
    }

    /// The keys that a fragment's pointers may cover in this tree.
    pub fn bounds(&self, pages: &Pages, tree: &Tree, top: PageNo) -> Bounds {
        let is_leaf = pages.kind(top).is_none_or(|kind| kind.is_leaf());
        let span = (!is_leaf && !self.anywhere).then(|| tree.page_span(pages, top)).flatten();
        span.and_then(|(first, last)| self.gap_around(tree.id, &first, &last).cloned()).unwrap_or_default()
    }

    fn gap_around(&self, tree: ObjectId, first: &Key, last: &Key) -> Option<&Bounds> {
        self.gaps.get(&tree)?.overlapping(first, last).filter(|gap| gap.contains(first) && gap.contains(last))
    }

    pub fn claims(&self, survey: &Survey, fragment: &Fragment) -> Vec<Claim> {
        // The rows of a table whose columns have changed are no other table's.
        let mut barred = survey.pins.barred.iter().filter_map(|&id| survey.trees.get(id));
        if barred.any(|tree| survey.likeness(tree, fragment.top) == Some(Likeness::OtherColumns)) {
            return Vec::new();
        }
        let suited = self.suited.get(&fragment.shape).map_or(&[][..], Vec::as_slice);
        let mapped = self.mapped_owner(survey, fragment.top);
        let pointing =
            self.pointers.get(&fragment.top).into_iter().flatten().take(limits::RIVALS).map(|&(tree, _)| tree);
        let mut named: Vec<_> = pointing.chain(mapped).collect();
        named.sort_unstable();
        named.dedup();
        let claim = |(id, fit)| self.claim(survey, fragment, survey.trees.get(id)?, fit, mapped);
        let fit_of = |id| suited.binary_search_by_key(&id, |&(id, _)| id).map_or(Fit::No, |at| suited[at].1);
        let mut claims: Vec<_> = named.iter().map(|&id| (id, fit_of(id))).filter_map(claim).collect();
        let others = suited.iter().copied().filter(|(id, _)| named.binary_search(id).is_err());
        let mut others: Vec<_> = others.filter_map(claim).take(limits::RIVALS + 1).collect();
        if others.len() > limits::RIVALS {
            // So many like tables are told apart by a pointer or not at all.
            others.truncate(usize::from(claims.is_empty()));
            others.iter_mut().for_each(|claim| claim.set(Evidence::Crowded, true));
        }
        claims.extend(others);
        claims.sort_by_key(|claim| claim.tree);
        claims
    }

    fn claim(
        &self,
        survey: &Survey,
        fragment: &Fragment,
        tree: &Tree,
        fit: Fit,
        mapped: Option<ObjectId>,
    ) -> Option<Claim> {
        let top = fragment.top;
        let pointer = self.pointer(top, tree.id);
        let wide_open = matches!(self.gaps.get(&tree.id).map(KeyRanges::as_slice), Some([only]) if only.is_open());
        let has_bounds = tree.is_ordered() && (!wide_open || pointer.is_some());
        let span = has_bounds.then(|| tree.page_span(&survey.pages, top)).flatten();
        let gap_of = |(first, last): &(Key, Key)| self.gap_around(tree.id, first, last);
        let gap = span.as_ref().and_then(|it| gap_of(it).or_else(|| gap_of(&tree.middle_span(&survey.pages, top)?)));
        let in_gap = wide_open || gap.is_some() || (span.is_none() && self.gaps.contains_key(&tree.id));
        let original = survey.weighings.copies.get(&top);
        let is_copy = original.is_some();
        let original = original.and_then(|&page| survey.trees.get(survey.pages.ownership(page).owner()?));
        // A damaged key in the parent leaves the child reaching over its bounds.
        let near =
            pointer.is_some_and(|gap| span.as_ref().is_none_or(|(first, last)| gap.bounds.overlaps(first, last)));
        let admitted = match fit {
            Fit::No => in_gap && near && !is_copy && !tree.borrowed && tree.kind() == fragment.shape.kind,
            // Any record of two fields could be a counter, but SQLite writes only names and numbers there.
            Fit::OddTypes if survey.schema.table(tree.id).is_some_and(|it| it.role == Role::Sequence) => near,
            // Of identical pages, the one that suits its table better is the original.
            _ if original.is_some_and(|tree| fit < tree.expected.fit_shape(&fragment.shape)) => false,
            _ => in_gap || (near && tree.is_table && !is_copy) || (self.anywhere && !is_copy),
        };
        let mut claim = admitted.then(|| Claim::new(tree.id))?;
        claim.set(Evidence::InGap, in_gap);
        claim.set(Evidence::Pointer, near && (in_gap || !self.anywhere || fit == Fit::Good));
        claim.set(Evidence::Twin, self.shared.contains(&fragment.shape) && tree.is_table);
        let is_unknown = |root| !self.roots.contains_key(&root);
        let is_rooted_elsewhere = !survey.catalog.is_whole && !tree.borrowed && tree.root.is_some() && !near;
        claim
            .set(Evidence::UnknownRoot, is_rooted_elsewhere && mapped_root(&survey.pages, top).is_some_and(is_unknown));
        // The map may be of another moment too, so it cannot keep records from a table that they fit better.
        let is_credible = || !self.anywhere || self.is_best_fit(survey, fragment, tree);
        claim.set(Evidence::PointerMap, mapped == Some(tree.id) && is_credible());
        let summary = survey.pages.summary(top);
        let is_past = |&counter: &i64| summary.has_rowids() && summary.last > counter;
        claim.set(Evidence::PastCounter, self.counters.get(&tree.id).is_some_and(is_past));
        claim.set(
            Evidence::EndsAtKey,
            gap.zip(span.as_ref()).is_some_and(|(gap, (_, last))| gap.high.as_ref() == Some(last)),
        );
        claim.set(Evidence::LeafDestroyed, self.has_destroyed_leaf(&survey.pages, tree, top));
        self.weigh_shape(&mut claim, survey, fragment, fit);
        claim.set(Evidence::Copy, original.is_some_and(|owner| owner.id != tree.id));
        // A borrowed root number that is still there has been held against those rows already.
        let is_a_root = self.pointers.get(&top).is_some_and(|gaps| gaps.iter().any(|(_, gap)| gap.parent.is_none()));
        let likeness =
            survey.likeness(tree, top).filter(|&it| !is_a_root || (it == Likeness::Same && pointer.is_some()));
        claim.set(Evidence::InOlderCopy, matches!(likeness, Some(Likeness::Same | Likeness::OtherColumns)));
        claim.set(Evidence::UnlikeOlderCopy, likeness == Some(Likeness::OtherRows));
        Some(claim)
    }

    fn weigh_shape(&self, claim: &mut Claim, survey: &Survey, fragment: &Fragment, fit: Fit) {
        claim.set(Evidence::Misfit, fit == Fit::No);
        claim.set(Evidence::ShortRecords, fit == Fit::Short);
        claim.set(Evidence::OddTypes, fit == Fit::OddTypes);
        let with_text = survey.weighings.may_hold_text.get(&claim.tree).filter(|_| fit == Fit::OddTypes);
        claim.set(Evidence::MayHoldText, with_text.is_some_and(|it| it.fit_shape(&fragment.shape) == Fit::Good));
        claim.set(Evidence::SuitsAnotherBetter, fit == Fit::OddTypes && self.well_suited.contains(&fragment.shape));
    }

    fn is_best_fit(&self, survey: &Survey, fragment: &Fragment, tree: &Tree) -> bool {
        let mut suited = self.suited.get(&fragment.shape).into_iter().flatten();
        let own = fragment.fit(&survey.pages, tree);
        own != Fit::No && !suited.any(|&(other, theirs)| theirs > own && survey.holds_data(other))
    }

    /// Whether a sound leaf ends with the very rowid that a pointer of this tree lacks.
    pub fn ends_at_a_key(&self, pages: &Pages, tree: &Tree, leaf: PageNo) -> bool {
        pages.summary(leaf).has_rowids() && self.ends.contains(&(tree.id, pages.summary(leaf).last))
    }

    /// Whether the leaf that had some of a page's keys in this tree is destroyed.
    pub fn has_destroyed_leaf(&self, pages: &Pages, tree: &Tree, top: PageNo) -> bool {
        let (leaves, above) =
            (self.destroyed.get(&tree.id).filter(|it| !it.is_empty()), self.destroyed_above.get(&tree.id));
        let is_wanted = (leaves.is_some() || above.is_some()) && !self.anywhere && tree.is_ordered();
        let Some((first, last)) = is_wanted.then(|| tree.page_span(pages, top)).flatten() else { return false };
        // No leaf below a pointer reaches past its key, and an interior page needs keys for many more leaves.
        let siblings = pages.pager.geometry.usable() / BYTES_FOR_EACH_CHILD;
        let least_keys = (usize::from(pages.summary(top).cells) + siblings) as u64;
        let is_too_wide = |(gaps, (first, last)): (&BTreeMap<i64, i64>, (i64, i64))| {
            let gap = gaps.range(first..).next();
            gap.is_some_and(|(&high, &low)| {
                let is_narrow = low < first && high.abs_diff(low) < least_keys;
                high < last || is_narrow || (high == last && low.checked_add(1) == Some(first))
            })
        };
        let above = above.filter(|_| pages.kind(top) == Some(PageKind::TableLeaf));
        leaves.is_some_and(|it| it.overlapping(&first, &last).is_some())
            || above.zip(first.rowid().zip(last.rowid())).is_some_and(is_too_wide)
    }

    /// Climbs the pointer map from a page to a tree.
    fn mapped_owner(&self, survey: &Survey, mut page: PageNo) -> Option<ObjectId> {
        for _ in 0..limits::TREE_DEPTH {
            page = match survey.pages.pager.map_entry(page)? {
                MapEntry::Child(parent) => parent,
                MapEntry::Root => return *self.roots.get(&page)?,
                _ => return None,
            };
            if survey.pages.usage(page) == Use::Tree {
                return survey.pages.ownership(page).owner();
            } else if let Some(&tree) = self.lost_parents.get(&page) {
                return Some(tree);
            }
        }
        None
    }
}

/// Without the header's count, a single pointer that leads some way past the file's end is more likely to be wrong.
fn is_seen_to_be_cut(survey: &Survey) -> bool {
    let pages = &survey.pages;
    let mut absent = survey.trees.named_pages().map(PageNo::get).filter(|&page| page > pages.count());
    pages.stated_count.is_some() || absent.next().is_some_and(|it| it - 1 == pages.count()) || absent.next().is_some()
}

/// The root above a page, according to the pointer map.
fn mapped_root(pages: &Pages, page: PageNo) -> Option<PageNo> {
    let parent = |&page: &PageNo| match pages.pager.map_entry(page)? {
        MapEntry::Child(parent) => Some(parent),
        _ => None,
    };
    let mut upward = std::iter::successors(Some(page), parent).take(limits::TREE_DEPTH);
    upward.find(|&page| pages.pager.map_entry(page) == Some(MapEntry::Root))
}

/// The pages that a gap's damaged interior page still names.
fn damaged_children(survey: &Survey, tree: &Tree, gap: &Gap) -> Vec<PageNo> {
    let pages = &survey.pages;
    let has_lost_its_header = |&page: &PageNo| {
        pages.summary(page).look == Look::Other && pages.usage(page) == Use::Unowned && pages.pager.is_certain(page)
    };
    let may_have_leaves = tree.kind() == TreeKind::Table && !gap.was_leaf && !tree.borrowed;
    if let Some(page) = gap.target.filter(|_| may_have_leaves).filter(has_lost_its_header) {
        return damaged::named_leaves(pages, page);
    }
    let is_interior =
        |&page: &PageNo| matches!(survey.pages.summary(page).look, Look::Damaged(kind) if !kind.is_leaf());
    let children = gap.target.filter(is_interior).and_then(|page| {
        let image = survey.pages.pager.page(page)?;
        let btree = BtreePage::parse(&image.bytes, header_offset(page), &survey.pages.pager.geometry)?;
        // If bytes are gone from it, its cells may be those of a like table's root, and still meet its pointers.
        let cells = btree.cells().filter(|_| image.doubt.is_empty());
        Some(cells.filter_map(|cell| cell.left_child).chain(btree.header.right_child).filter_map(PageNo::new).collect())
    });
    children.unwrap_or_default()
}
