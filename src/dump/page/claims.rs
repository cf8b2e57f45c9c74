//! Who wants a page, and who got it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::dump::page_facts::PageFacts;
use crate::format::PageNo;
use crate::pager::MapEntry;
use crate::survey::Use;

#[derive(Serialize, JsonSchema)]
pub struct ClaimView<'a> {
    /// A tree's name, `the freelist` or `the pointer map`.
    pub claimant: &'a str,
    pub won: bool,
    /// Null for a claim that did not have to be weighed.
    pub score: Option<i32>,
    pub evidence: Vec<String>,
}

/// The winner first.
pub fn on<'a>(facts: &PageFacts<'a>, page: PageNo) -> Vec<ClaimView<'a>> {
    let survey = facts.survey;
    let owned = survey.pages.ownership(page);
    let name = |id| survey.name(id).unwrap_or("no known table");
    let plain = |claimant, won, evidence: String| ClaimView { claimant, won, score: None, evidence: vec![evidence] };
    let pointer = |parent: Option<PageNo>| match parent {
        Some(parent) => format!("page {parent} points to it"),
        None => "the schema names it as the root".to_owned(),
    };
    let owner = facts.owner(page);
    let weighed = survey.weighings.claims.get(&page).map_or(&[][..], Vec::as_slice);
    let is_weighed = |id| weighed.iter().any(|claim| claim.tree == id);
    let mut claims = Vec::from_iter(weighed.iter().map(|claim| ClaimView {
        claimant: name(claim.tree),
        won: owned.owner() == Some(claim.tree),
        score: Some(claim.score()),
        evidence: claim.evidence().map(|it| format!("{} ({:+})", it.describe(), it.weight())).collect(),
    }));
    if let Some((id, parent)) = owner.filter(|&(id, _)| !is_weighed(id)) {
        let is_root = page == PageNo::FIRST || survey.trees.get(id).is_some_and(|tree| tree.root == Some(page));
        let evidence = if parent.is_some() || is_root { pointer(parent) } else { "its records fit".to_owned() };
        claims.push(plain(name(id), true, evidence));
    }
    for (id, gap) in
        facts.gaps_at(page).iter().filter(|(id, gap)| owner != Some((*id, gap.gap.parent)) && !is_weighed(*id))
    {
        claims.push(plain(name(*id), false, format!("{}, but it does not fit there", pointer(gap.gap.parent))));
    }
    if owned.listed_free {
        claims.push(plain(
            "the freelist",
            matches!(owned.usage, Use::Free | Use::Trunk),
            "it is listed as free".into(),
        ));
    }
    if let Some(entry) = survey.pages.pager.map_entry(page) {
        let (agrees, what) = match entry {
            MapEntry::Root => (owned.owner().is_some() && owned.parent.is_none(), "a root".to_owned()),
            MapEntry::Free => (matches!(owned.usage, Use::Free | Use::Trunk), "free".to_owned()),
            MapEntry::Child(parent) => {
                (owned.parent.is_none_or(|it| it == parent), format!("a child of page {parent}"))
            }
            MapEntry::FirstOverflow(parent) | MapEntry::LaterOverflow(parent) => {
                (owned.parent == Some(parent), format!("an overflow page after page {parent}"))
            }
        };
        claims.push(plain("the pointer map", agrees, format!("it is {what}")));
    }
    claims.sort_by_key(|claim| !claim.won);
    claims
}
