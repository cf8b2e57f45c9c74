//! The choice among versions of one row.
//!
//! The one wins that is whole, that an index lists, whose page is neither free nor perhaps another table's, or that was
//! written later.

use std::cmp::Reverse;

use super::cells::Candidate;
use crate::btree::Certainty;
use crate::format::PageNo;
use crate::survey::{Placement, Survey, Unit};

pub const MAY_BE_ANOTHERS: &str = "its page would suit another table as well, so the row may be another's";

/// One version of a row, with what speaks for it.
pub struct Version {
    pub candidate: Candidate,
    pub unit: Unit,
    /// Its page is surely the table's, and a pointer or its place there shows that it was live.
    pub is_sure: bool,
    /// Its page looks freed. It never wins, but it may be a second writer's row under the same key.
    pub is_outdated: bool,
    /// An index, another page or the freelist speaks against it, and so against any copy of it.
    pub is_disputed: bool,
    /// The values on its page go against the declared types.
    pub has_odd_types: bool,
}

/// The best version, unless all are outdated, and the others that differ from it and may be right.
pub fn choose(survey: &Survey, mut versions: Vec<Version>) -> (Option<Candidate>, Vec<Candidate>) {
    let mixes_moments = survey.pins.mixes_moments();
    versions.sort_by_key(|version| version.rank(survey));
    let Some(Version { candidate: mut best, is_sure, is_disputed, .. }) = versions.pop_if(|best| !best.is_outdated)
    else {
        return (None, Vec::new());
    };
    let (mut is_repeated, mut has_rival, mut rivals) = (false, false, Vec::new());
    for Version { candidate: other, is_sure: is_as_sure, is_outdated, is_disputed: is_other_disputed, .. } in versions {
        let differs = other.hash != best.hash && (other.row.unknown.is_empty() || (mixes_moments && !is_outdated));
        is_repeated |=
            other.hash == best.hash && other.row.is_exact() && !is_outdated && !(is_disputed || is_other_disputed);
        if differs && (mixes_moments || is_as_sure || !is_sure) {
            rivals.push(other);
            has_rival |= !is_outdated;
        }
    }
    let rival = has_rival.then_some("another version of it is in lost_and_found");
    best.row.doubt = best.row.doubt.filter(|_| !is_repeated).or(rival);
    best.row.may_be_stale &= !is_repeated;
    (Some(best), rivals)
}

/// What speaks for a version. Higher is better, and each field counts for more than all below it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    may_be_live: bool,
    is_trusted: bool,
    is_whole: bool,
    is_listed: bool,
    /// How surely its page is in the tree and its cell on the page, and whether a pointer names that page. In a file
    /// that mixes moments, the pointers may be the outdated part.
    place: Option<(Reverse<(Placement, Certainty)>, bool)>,
    is_in_use: bool,
    is_own: bool,
    has_usual_types: bool,
    /// A checkpoint writes from the start, and one that was cut off leaves a header that counts more pages.
    written_by_checkpoint: Option<(bool, Reverse<PageNo>)>,
    /// A file is copied from its start, and SQLite moves rows to new pages at its end, so a later page is the newer.
    page: PageNo,
}

impl Version {
    fn rank(&self, survey: &Survey) -> Rank {
        let (pages, mixes_moments) = (&survey.pages, survey.pins.mixes_moments());
        let Self { candidate, unit, .. } = self;
        let (is_listed, is_attached) = (candidate.is_listed == Some(true), unit.placement == Placement::Attached);
        let is_named = survey.weighings.named.contains(&unit.page);
        let has_newer_start = mixes_moments && pages.stated_count > Some(pages.count());
        Rank {
            may_be_live: !self.is_outdated,
            is_trusted: mixes_moments || (self.is_sure && candidate.is_listed != Some(false)),
            is_whole: candidate.row.unknown.is_empty(),
            is_listed,
            place: (!mixes_moments).then_some((Reverse((unit.placement, candidate.certainty)), is_named)),
            is_in_use: is_listed || is_attached || !pages.ownership(unit.page).listed_free,
            is_own: candidate.row.doubt != Some(MAY_BE_ANOTHERS),
            has_usual_types: !self.has_odd_types,
            written_by_checkpoint: has_newer_start.then_some((is_attached, Reverse(unit.page))),
            page: unit.page,
        }
    }
}
