//! What speaks for and against a tree's owning a fragment, and how much.

use crate::schema::ObjectId;
use crate::survey::Fit;
use crate::thresholds::WINNING_LEAD;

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
    InOlderCopy 12 "this table has these rows in the copy that defines it";
    SeveralIndexes 4 "more than one index lists these rows";
    Pointer 3 "a pointer of this tree names the page";
    EndsAtKey 3 "its last rowid is the key of the gap";
    Seamless 3 "its rowids continue those of a neighbour";
    CreationOrder 3 "its root lies where the order of the definitions puts it";
    InGap 0 "its keys lie in a gap of this tree";
    Twin 0 "another table has this shape";
    Crowded 0 "too many tables have this shape to weigh them all";
    SuitsAnotherBetter 0 "it may be a freed page of a table that its values suit better";
    MayBeChance 0 "a like table's rows could match that index too";
    AnothersIndex 0 "a like table's index lists these rows";
    MayHoldText 0 "this table may have had text in its columns for blobs";
    Linked 1 "a foreign key links these rows to another table's";
    Resembles 1 "its values resemble this table's";
    ShortRecords -1 "its records lack the last columns";
    UnlikeOlderCopy -1 "this table has other rows with these keys in the copy that defines it";
    OddTypes -2 "its values go against the declared types";
    PastCounter -2 "its rowids are above this table's AUTOINCREMENT counter";
    Copy -2 "another tree has the very same page";
    PartlyListed -4 "some of these rows differ from an index with few values";
    LeafDestroyed -6 "the leaf that had these keys in this tree is destroyed, not cut off";
    OutOfOrder -6 "its records are not in this tree's order";
    Misfit -10 "its records do not fit the definition";
    UnknownRoot -12 "the pointer map leads to a root whose definition is lost";
    Refuted -12 "this table and its index disagree on these rows";
    Overlaps -12 "this table has other rows with these keys";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub tree: ObjectId,
    evidence: u32,
}

impl Claim {
    pub(super) fn new(tree: ObjectId) -> Self {
        Self { tree, evidence: 0 }
    }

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

    pub(super) fn score_without_neighbours(&self) -> i32 {
        // An application can move rowids past a counter, or reset it, so a counter alone makes only a guess.
        let is_own = |it: &Evidence| !matches!(it, Evidence::Seamless | Evidence::Overlaps | Evidence::PastCounter);
        self.evidence().filter(is_own).map(Evidence::weight).sum()
    }

    pub(super) fn fit(&self) -> Fit {
        let worse =
            [(Evidence::Misfit, Fit::No), (Evidence::OddTypes, Fit::OddTypes), (Evidence::ShortRecords, Fit::Short)];
        worse.into_iter().find(|&(evidence, _)| self.has(evidence)).map_or(Fit::Good, |(_, fit)| fit)
    }

    /// Whether it won for want of a rival, with more against it than for it.
    pub(super) fn is_outweighed(&self) -> bool {
        let is_copy = self.has(Evidence::Copy) && !self.has(Evidence::EndsAtKey);
        (is_copy && !self.has(Evidence::Confirmed))
            || (self.replaces_a_destroyed_leaf() && (self.has(Evidence::Twin) || self.score() < 0))
            || self.has(Evidence::AnothersIndex)
            || (self.has(Evidence::PartlyListed) && self.has(Evidence::OddTypes))
    }

    /// Whether the page is an old leaf of this table or another table's, and no index says which.
    pub(super) fn replaces_a_destroyed_leaf(&self) -> bool {
        self.has(Evidence::LeafDestroyed) && (!self.has(Evidence::Confirmed) || self.has(Evidence::MayBeChance))
    }

    /// Whether one index alone takes the page from the tree that points to it. Roots that changed places and indexes
    /// that changed places look the same.
    pub(super) fn overrules_a_pointer(&self, all: &[Self]) -> bool {
        let is_overruled = |it: &Self| it.has(Evidence::Pointer) && it.is_refuted() && !it.has(Evidence::Misfit);
        all.iter().any(is_overruled) && !self.has(Evidence::SeveralIndexes) && !self.has(Evidence::PointerMap)
    }

    /// Whether only its last rowid sets it apart from a like table, whose leaf can end there by chance.
    pub(super) fn wins_by_its_last_rowid(&self, all: &[Self]) -> bool {
        let without = self.score() - Evidence::EndsAtKey.weight();
        self.has(Evidence::EndsAtKey) && all.iter().any(|it| it.tree != self.tree && it.score() >= without)
    }

    /// Whether it rests on the declared type of a BLOB column, its own or a rival's, in which the records have text.
    pub(super) fn wins_by_a_declared_blob(&self, all: &[Self]) -> bool {
        let would_tie = |it: &Self| {
            it.score_without_neighbours() - Evidence::OddTypes.weight() + WINNING_LEAD > self.score_without_neighbours()
        };
        let either_may_hold_text = |it: &Self| it.has(Evidence::MayHoldText) || self.has(Evidence::MayHoldText);
        all.iter().any(|it| it.tree != self.tree && either_may_hold_text(it) && would_tie(it))
    }

    /// Whether it rests on the records' shape alone, which is not even this table's own.
    pub(super) fn is_unsupported(&self) -> bool {
        let is_distinct = self.fit() == Fit::Good && !self.has(Evidence::Twin);
        let counts = |evidence: &Evidence| *evidence != Evidence::Confirmed || !self.has(Evidence::MayBeChance);
        !is_distinct && self.evidence().filter(counts).all(|evidence| evidence.weight() < WINNING_LEAD)
    }

    /// Whether an index must be asked even without a rival.
    pub(super) fn may_be_anothers(&self) -> bool {
        let is_shared = self.has(Evidence::Twin) && !self.has(Evidence::Pointer);
        self.has(Evidence::Copy) || is_shared || self.may_be_anothers_freed_page()
    }

    pub(super) fn may_be_anothers_freed_page(&self) -> bool {
        self.has(Evidence::SuitsAnotherBetter) && self.evidence().all(|evidence| evidence.weight() < WINNING_LEAD)
    }

    /// Whether the page could be this tree's after all, although another won it.
    pub fn is_a_rival(&self) -> bool {
        self.score() >= 0 && self.has(Evidence::InGap)
    }

    pub(super) fn is_refuted(&self) -> bool {
        (self.has(Evidence::Refuted) || self.has(Evidence::UnknownRoot)) && !self.has(Evidence::PointerMap)
    }
}

/// The claim that leads by a clear margin. While definitions are missing, a refuted claim cannot win for want of a rival.
pub fn clear_winner(claims: &[Claim], schema_whole: bool) -> Option<ObjectId> {
    let best = claims.iter().max_by_key(|claim| claim.score())?;
    let unrivalled = claims.iter().all(|other| other.tree == best.tree || other.score() + WINNING_LEAD <= best.score());
    let stands = !best.is_refuted() || (!best.may_be_anothers() && (schema_whole || best.has(Evidence::Pointer)));
    (unrivalled && stands && !best.may_be_anothers_freed_page()).then_some(best.tree)
}
