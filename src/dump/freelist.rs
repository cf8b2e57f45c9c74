//! The free pages, trunk by trunk.

use std::io;

use schemars::JsonSchema;
use serde::Serialize;

use super::output::{Output, or_dash};
use super::page_facts::{Kind, PageFacts};
use crate::finding::Code;
use crate::format::PageNo;
use crate::survey::{Look, Use};
use crate::terminal::{DOUBTFUL, PLAIN, STRONG};
use crate::words::{counted, number, runs, span};

const RUNS_PER_LINE: usize = 10;

#[derive(Serialize, JsonSchema)]
pub struct FreePage<'a> {
    page: u32,
    kind: Kind,
    /// The trunk that lists it; null for a trunk, and for a page that only a pointer map calls free.
    trunk: Option<u32>,
    next_trunk: Option<u32>,
    found_by: &'static str,
    believed: bool,
    /// What its old bytes still look like.
    was: Option<Kind>,
    used_by: Option<&'a str>,
}

pub fn write(facts: &PageFacts<'_>, out: &mut Output<'_>) -> io::Result<()> {
    let (survey, pages) = (facts.survey, &facts.survey.pages);
    let is_free = |page: &PageNo| matches!(pages.usage(*page), Use::Trunk | Use::Free);
    let leaf = |page: PageNo, trunk: Option<PageNo>, found_by| FreePage {
        page: page.get(),
        kind: Kind::FreelistLeaf,
        trunk: trunk.map(PageNo::get),
        next_trunk: None,
        found_by,
        believed: is_free(&page),
        was: match pages.summary(page).look {
            Look::Sound(kind) => Some(kind.into()),
            look => (look == Look::Zeroed).then_some(Kind::Zeroed),
        },
        used_by: pages.ownership(page).owner().and_then(|id| survey.name(id)),
    };
    let (count, stated) = (pages.all().filter(is_free).count() as u64, number(survey.pages.header.free_pages().into()));
    let doubt = if facts.audit.knows_free_pages { "" } else { "; there may be others" };
    out.line(STRONG, format!("{}, and the header says {stated}{doubt}", counted(count, "free page")))?;

    let mut listed = foldhash::HashSet::default();
    for found in &survey.freelist.trunks {
        let (found_by, leaves) = (if found.by_shape { "shape" } else { "header" }, &found.trunk.leaves);
        let next_trunk = found.trunk.next.map(PageNo::get);
        let (kind, believed) = (Kind::FreelistTrunk, !found.contradicted);
        out.object(&FreePage { kind, next_trunk, believed, ..leaf(found.page, None, found_by) })?;
        let notes = [(found.by_shape, ", found by its shape"), (!believed, ", not believed: it lists a page in use")];
        let notes: String = notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| *note).collect();
        let line = format!(
            "trunk {}: lists {}, next {}",
            found.page,
            counted(leaves.len() as u64, "page"),
            or_dash(next_trunk)
        );
        out.line(if notes.is_empty() { PLAIN } else { DOUBTFUL }, line + &notes)?;
        write_leaves(leaves.iter().map(|&page| leaf(page, Some(found.page), found_by)).collect(), out)?;
        listed.extend(leaves.iter().copied());
    }
    let unlisted = pages.all().filter(|page| pages.usage(*page) == Use::Free && !listed.contains(page));
    let unlisted: Vec<_> = unlisted.map(|page| leaf(page, None, "pointer_map")).collect();
    if !unlisted.is_empty() {
        out.line(DOUBTFUL, format!("no trunk: the pointer maps list {}", counted(unlisted.len() as u64, "page")))?;
    }
    write_leaves(unlisted, out)?;
    out.findings(facts.findings_of(&[Code::FreelistDamaged, Code::PagesUnowned]))
}

fn write_leaves(leaves: Vec<FreePage<'_>>, out: &mut Output<'_>) -> io::Result<()> {
    leaves.iter().try_for_each(|leaf| out.object(leaf))?;
    let mut numbers: Vec<_> = leaves.iter().map(|leaf| leaf.page).collect();
    numbers.sort_unstable();
    for line in runs(numbers).chunks(RUNS_PER_LINE) {
        out.line(PLAIN, format!("  {}", line.iter().map(span).collect::<Vec<_>>().join(" ")))?;
    }
    let mut used = leaves.iter().filter_map(|leaf| Some((leaf.page, leaf.used_by?)));
    used.try_for_each(|(page, owner)| out.line(DOUBTFUL, format!("  page {page} is in use by {owner}")))
}
