//! A fragment that waits for a decision. A file without interior pages has one for each leaf, so it is kept small.

use std::sync::Arc;

use foldhash::HashSet;

use super::Claim;
use crate::format::PageNo;
use crate::schema::ObjectId;

#[derive(Clone)]
pub struct Case {
    pub top: PageNo,
    pub claims: Arc<Vec<Claim>>,
}

impl Case {
    pub fn new(top: PageNo, claims: Vec<Claim>) -> Self {
        Self { top, claims: Arc::new(claims) }
    }

    pub fn won_by(self, winner: ObjectId) -> Decision {
        Decision { case: self, winner, is_guess: false }
    }

    /// Gives the case a list of its own, until it is shared again.
    pub fn claims_mut(&mut self) -> &mut [Claim] {
        Arc::make_mut(&mut self.claims).as_mut_slice()
    }
}

pub struct Decision {
    pub case: Case,
    pub winner: ObjectId,
    pub is_guess: bool,
}

/// One copy of each list of claims. The leaves of a table nearly all have the same.
#[derive(Default)]
pub struct ClaimLists(HashSet<Arc<Vec<Claim>>>);

impl ClaimLists {
    pub fn share(&mut self, case: &mut Case) {
        match self.0.get(&case.claims) {
            Some(known) => case.claims = known.clone(),
            None => _ = self.0.insert(case.claims.clone()),
        }
    }
}
