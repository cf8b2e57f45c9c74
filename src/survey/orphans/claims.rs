//! What speaks for and against a tree's owning a fragment, and how much.

use foldhash::{HashMap, HashSet};

use super::{Fragment, Reach};
use crate::btree::{BtreePage, header_offset};
use crate::format::{PageNo, limits};
use crate::layout::Look;
use crate::pager::MapEntry;
use crate::schema::ObjectId;
use crate::survey::Survey;
use crate::survey::key::{Bounds, Key, KeyRanges};
use crate::survey::pages::Use;
use crate::survey::shape::{Fit, Shape};
use crate::survey::tree::{Gap, Tree};

/// A claim wins outright if it leads every other by this much.
const MARGIN: i32 = 3;

macro_rules! evidence {
    ($($name:ident $weight:literal $text:literal;)*) => {
        /// One reason for or against a claim.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Evidence { $($name),* }

        impl Evidence {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn weight(self) -> i32 {
                match self { $(Self::$name => $weight),* }
            }

            pub fn describe(self) -> &'static str {
                match self { $(Self::$name => $text),* }
            }
        }
    };
}

evidence! {
    PointerMap 16 "the pointer map leads to this tree";
    Confirmed 12 "this table and its index agree on these rows";
    SharesRows 12 "this table has some of these very rows, from another moment";
    SeveralIndexes 4 "more than one index lists these rows";
    Pointer 3 "a pointer of this tree names the page";
    EndsAtKey 3 "its last rowid is the key of the gap";
    Seamless 3 "its rowids continue those of a neighbour";
    CreationOrder 3 "its root lies where the order of the definitions puts it";
    InGap 0 "its keys lie in a gap of this tree";
    Twin 0 "another table has this shape";
    Crowded 0 "too many tables have this shape to weigh them all";
    Resembles 1 "its values resemble this table's";
    ShortRecords -1 "its records lack the last columns";
    OddTypes -2 "its values go against the declared types";
    Copy -2 "another tree has the very same page";
    LeafDestroyed -6 "the leaf that had these keys in this tree is destroyed, not cut off";
    Misfit -10 "its records do not fit the definition";
    Refuted -12 "this table and its index disagree on these rows";
    Overlaps -12 "this table has other rows with these keys";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub tree: ObjectId,
    evidence: u32,
}

impl Claim {
    pub fn has(&self, evidence: Evidence) -> bool {
        self.evidence & 1 << evidence as u32 != 0
    }

    pub(super) fn set(&mut self, evidence: Evidence, holds: bool) {
        self.evidence = self.evidence & !(1 << evidence as u32) | u32::from(holds) << evidence as u32;
    }

    pub fn evidence(&self) -> impl Iterator<Item = Evidence> {
        Evidence::ALL.iter().copied().filter(|&evidence| self.has(evidence))
    }

    pub fn score(&self) -> i32 {
        self.evidence().map(Evidence::weight).sum()
    }

    /// Whether it needs a witness even without a rival.
    pub(super) fn may_be_anothers(&self) -> bool {
        self.has(Evidence::Copy) || (self.has(Evidence::Twin) && !self.has(Evidence::Pointer))
    }

    pub(super) fn is_refuted(&self) -> bool {
        self.has(Evidence::Refuted) && !self.has(Evidence::PointerMap)
    }
}

/// The claim that leads by a clear margin. While definitions are missing, a refuted claim cannot win for want of a rival.
pub fn clear_winner(claims: &[Claim], schema_whole: bool) -> Option<ObjectId> {
    let best = claims.iter().max_by_key(|claim| claim.score())?;
    let unrivalled = claims.iter().all(|other| other.tree == best.tree || other.score() + MARGIN <= best.score());
    let stands = !best.is_refuted() || (!best.may_be_anothers() && (schema_whole || best.has(Evidence::Pointer)));
    (unrivalled && stands).then_some(best.tree)
}

/// The places where trees can take orphans.
pub struct Openings {
    pub reach: Reach,
    gaps: HashMap<ObjectId, KeyRanges>,
    /// The gaps whose pointer, or whose damaged page, names each page.
    pointers: HashMap<PageNo, Vec<(ObjectId, usize)>>,
    /// The gaps whose own leaf is destroyed.
    destroyed: HashMap<ObjectId, KeyRanges>,
    roots: HashMap<PageNo, ObjectId>,
    suited: HashMap<Shape, Vec<(ObjectId, Fit)>>,
    /// The shapes that suit several tables, whether or not those have gaps.
    shared: HashSet<Shape>,
}

impl Openings {
    pub fn new(survey: &Survey, reach: Reach) -> Self {
        let pages = &survey.pages;
        let is_dead = |gap: &Gap| {
            gap.target.is_some_and(|page| page.get() <= pages.horizon() && pages.summary(page).sound_kind().is_none())
        };
        // Where a leaf itself is destroyed, another leaf with its keys can only be an outdated one that was freed.
        let is_open = |gap: &&Gap| !(gap.was_leaf && is_dead(gap)) || survey.freelist.whole;
        let (mut gaps, mut pointers) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        for tree in survey.trees.iter().filter(|tree| !tree.is_whole() && !survey.doubts.barred.contains(&tree.id)) {
            let unclosed = tree.gaps.iter().enumerate().filter(|(_, gap)| gap.lossy);
            gaps.insert(
                tree.id,
                KeyRanges::new(unclosed.clone().map(|it| it.1).filter(is_open).map(|gap| gap.bounds.clone()).collect()),
            );
            for (at, gap) in unclosed {
                for page in gap.target.into_iter().chain(damaged_children(survey, gap)) {
                    pointers.entry(page).or_default().push((tree.id, at));
                }
            }
        }
        let roots =
            survey.trees.iter().filter(|tree| !tree.borrowed).filter_map(|tree| Some((tree.root?, tree.id))).collect();
        let is_destroyed = |gap: &&Gap| {
            gap.was_leaf && is_dead(gap) && gap.target.is_some_and(|page| pages.usage(page) == Use::Unowned)
        };
        let destroyed =
            |tree: &Tree| KeyRanges::new(tree.gaps.iter().filter(is_destroyed).map(|gap| gap.bounds.clone()).collect());
        let destroyed =
            survey.trees.iter().filter(|tree| !tree.is_whole()).map(|tree| (tree.id, destroyed(tree))).collect();
        Self { reach, gaps, destroyed, pointers, roots, suited: HashMap::default(), shared: HashSet::default() }
    }

    /// Works out, once for each shape, which trees it suits.
    pub fn learn(&mut self, survey: &Survey, shape: &Shape) {
        if !self.suited.contains_key(shape) {
            let open =
                survey.trees.iter().filter(|tree| self.reach == Reach::Anywhere || self.gaps.contains_key(&tree.id));
            let open = open.filter(|tree| !survey.doubts.barred.contains(&tree.id));
            let suited =
                open.map(|tree| (tree.id, tree.expected.fit_shape(shape))).filter(|(_, fit)| *fit != Fit::No).collect();
            self.suited.insert(shape.clone(), suited);
            let mut tables = survey
                .trees
                .iter()
                .filter(|tree| survey.holds_data(tree.id) && tree.expected.fit_shape(shape) >= Fit::Short);
            self.shared.extend(tables.nth(1).map(|_| shape.clone()));
        }
    }

    /// The position of the gap of `tree` that names `page`.
    pub fn pointer(&self, page: PageNo, tree: ObjectId) -> Option<usize> {
        self.pointers.get(&page)?.iter().find(|(owner, _)| *owner == tree).map(|&(_, gap)| gap)
    }

    pub fn gap_around(&self, tree: ObjectId, first: &Key, last: &Key) -> Option<&Bounds> {
        self.gaps.get(&tree)?.overlapping(first, last).filter(|gap| gap.contains(first) && gap.contains(last))
    }

    pub fn claims(&self, survey: &Survey, fragment: &Fragment) -> Vec<Claim> {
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
        let pointer = self.pointer(top, tree.id).and_then(|at| tree.gaps.get(at));
        let wide_open = matches!(self.gaps.get(&tree.id).map(KeyRanges::as_slice), Some([only]) if only.is_open());
        let span = (!wide_open && tree.is_ordered()).then(|| tree.page_span(&survey.pages, top)).flatten();
        let gap = span.as_ref().and_then(|(first, last)| self.gap_around(tree.id, first, last));
        let in_gap = wide_open || gap.is_some() || (span.is_none() && self.gaps.contains_key(&tree.id));
        let is_copy = survey.copies.contains_key(&top);
        // A damaged key in the parent leaves the child reaching over its bounds.
        let near =
            pointer.is_some_and(|gap| span.as_ref().is_none_or(|(first, last)| gap.bounds.overlaps(first, last)));
        let admitted = match fit {
            Fit::No => in_gap && near && !is_copy && !tree.borrowed && tree.kind() == fragment.shape.kind,
            Fit::OddTypes | Fit::Short if is_copy => false,
            _ => in_gap || (near && tree.is_table && !is_copy) || (self.reach == Reach::Anywhere && !is_copy),
        };
        let mut claim = Claim { tree: tree.id, evidence: 0 };
        claim.set(Evidence::InGap, in_gap);
        claim.set(Evidence::Pointer, near && (in_gap || self.reach == Reach::Gaps));
        claim.set(Evidence::Twin, self.shared.contains(&fragment.shape) && tree.is_table);
        claim.set(Evidence::PointerMap, mapped == Some(tree.id));
        claim.set(
            Evidence::EndsAtKey,
            gap.zip(span.as_ref()).is_some_and(|(gap, (_, last))| gap.high.as_ref() == Some(last)),
        );
        let destroyed = span.as_ref().zip(self.destroyed.get(&tree.id)).filter(|_| self.reach == Reach::Gaps);
        claim.set(
            Evidence::LeafDestroyed,
            destroyed.is_some_and(|((first, last), ranges)| ranges.overlapping(first, last).is_some()),
        );
        claim.set(Evidence::ShortRecords, fit == Fit::Short);
        claim.set(Evidence::OddTypes, fit == Fit::OddTypes);
        let original = survey.copies.get(&top).and_then(|&page| survey.pages.ownership(page).owner());
        claim.set(Evidence::Copy, original.is_some_and(|owner| owner != tree.id));
        claim.set(Evidence::Misfit, fit == Fit::No);
        admitted.then_some(claim)
    }

    /// Climbs the pointer map from a page to a tree.
    fn mapped_owner(&self, survey: &Survey, mut page: PageNo) -> Option<ObjectId> {
        for _ in 0..limits::TREE_DEPTH {
            page = match survey.pages.pager.map_entry(page)? {
                MapEntry::Child(parent) => parent,
                MapEntry::Root => return self.roots.get(&page).copied(),
                _ => return None,
            };
            if survey.pages.usage(page) == Use::Tree {
                return survey.pages.ownership(page).owner();
            }
        }
        None
    }
}

/// The pages that a gap's damaged interior page still names.
fn damaged_children(survey: &Survey, gap: &Gap) -> Vec<PageNo> {
    let is_interior =
        |&page: &PageNo| matches!(survey.pages.summary(page).look, Look::Damaged(kind) if !kind.is_leaf());
    let children = gap.target.filter(is_interior).and_then(|page| {
        let image = survey.pages.pager.page(page)?;
        let btree = BtreePage::parse(&image.bytes, header_offset(page), &survey.pages.pager.geometry)?;
        Some(btree.children().filter_map(PageNo::new).collect())
    });
    children.unwrap_or_default()
}
