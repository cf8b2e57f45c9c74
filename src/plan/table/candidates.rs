//! The rows of the pages that cannot be taken whole, and the choice among versions of one row.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::TablePlan;
use super::read::{Reading, Rules};
use crate::btree::{Cell, Certainty};
use crate::finding::{Code, Finding};
use crate::format::{PageNo, Value};
use crate::plan::pick::{Data, Pick, Reject};
use crate::report::Origin;
use crate::survey::{Bounds, Gap, Key, KeyRanges, Placement, Slot, Survey, Tree, Unit, mix};

const MAY_BE_FREED: &str = "its page may have been freed, so the row may be deleted or out of date";
const MAY_BE_DELETED: &str = "no cell pointer leads to it, so it may be a deleted row";

struct Candidate {
    key: Key,
    pick: Pick,
    /// The values of the fields that indexes repeat.
    indexed: Vec<(usize, Value<'static>)>,
    /// A fingerprint of all its values.
    print: u64,
    certainty: Certainty,
}

/// How sure a unit's place in its table is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Footing {
    Secure,
    /// It may be a freed page, or another table's.
    Insecure {
        seamless: bool,
    },
}

/// What was read of one unit.
pub struct OpenPage {
    unit: Unit,
    insecure: bool,
    seamless: bool,
    /// Sound and in order, so that a key between two of its rows is no row's.
    is_sound: bool,
    has_damage: bool,
    candidates: Vec<Candidate>,
    rejects: Vec<Reject>,
    /// The keys on both sides of each cell that gave no row.
    dropped: Vec<(Option<Key>, Option<Key>)>,
    unreadable: u64,
    findings: Vec<Finding>,
    pub span: Option<(Key, Key)>,
}

pub fn read(rules: &Rules<'_>, tree: &Tree, units: &[(Unit, Footing)]) -> Vec<OpenPage> {
    let read = |(at, &(unit, footing)): (usize, &(Unit, Footing))| OpenPage::read(rules, tree, unit, footing, at);
    units.par_iter().enumerate().map(read).collect()
}

impl OpenPage {
    fn read(rules: &Rules<'_>, tree: &Tree, unit: Unit, footing: Footing, position: usize) -> Self {
        let pages = &rules.survey.pages;
        let sifted = pages.damaged.get(&unit.page);
        let mut page = Self {
            unit,
            insecure: footing != Footing::Secure,
            seamless: footing == Footing::Insecure { seamless: true },
            is_sound: sifted.is_none_or(|sifted| sifted.whole && sifted.kind.is_leaf()),
            has_damage: sifted.is_some_and(|sifted| sifted.cells.iter().any(|found| found.near_damage)),
            candidates: Vec::new(),
            rejects: Vec::new(),
            dropped: Vec::new(),
            unreadable: 0,
            findings: Vec::new(),
            span: None,
        };
        let Some((image, cells)) = pages.cells(unit.page) else { return page };
        // Where the table's other pages suit it, one that does not was written there by mistake.
        let is_foreign = !tree.suits(pages, unit.page) && !tree.units.is_empty();
        for (index, cell) in unit.among(&cells).iter().enumerate() {
            let found = sifted
                .and_then(|it| it.cells.get(it.cells.binary_search_by_key(&cell.start, |it| it.cell.start).ok()?));
            let near_damage = image.doubts(&cell.span()) || found.is_some_and(|found| found.near_damage);
            let is_exposed = near_damage || pages.chains.contains_key(&(unit.page, cell.start));
            let reading = rules.read(cell, &pages.payload(unit.page, &image, cell), is_exposed);
            let key = reading.as_ref().and_then(|it| {
                let key_len = tree.order.as_ref().map_or(0, |order| order.width());
                let key = rules
                    .key(cell.rowid, &it.values)
                    .filter(|_| it.unknown.iter().all(|unknown| unknown.field >= key_len))?;
                // Without an order, a row keeps the place that it has.
                Some(if tree.is_ordered() { key } else { Key::Rowid((position << 16 | index) as i64) })
            });
            let previous = page.candidates.last().map(|candidate| candidate.key.clone());
            match (reading, key) {
                (Some(reading), Some(key)) if reading.breach.is_none() && !is_foreign => {
                    page.is_sound &= sifted.is_some() || previous.is_none_or(|previous| previous < key);
                    page.dropped
                        .iter_mut()
                        .rev()
                        .take_while(|(_, next)| next.is_none())
                        .for_each(|(_, next)| *next = Some(key.clone()));

                    let certainty = found.map_or(Certainty::Listed, |found| found.certainty);
                    page.add(rules, cell, key, reading, near_damage, certainty);
                    continue;
                }
                (Some(Reading { values, breach, .. }), _) => {
                    let unfit = if is_foreign { "its page does not fit the table" } else { "its key is not whole" };
                    let reason = breach.unwrap_or_else(|| unfit.to_owned());
                    page.rejects.push(Reject { page: Some(unit.page), rowid: cell.rowid, values, reason, seen: true });
                }
                (None, _) => page.unreadable += 1,
            }
            page.dropped.push((previous, None));
        }
        if page.unreadable > 0 || (sifted.is_none() && !page.is_sound) {
            let message =
                format!("{} records on this page cannot be read, or its keys are out of order", page.unreadable);
            page.findings.push(Finding::new(Code::PageDamaged, message).page(unit.page));
        }
        let keys = || page.candidates.iter().map(|candidate| candidate.key.clone());
        page.span = keys().min().zip(keys().max());
        page
    }

    fn add(
        &mut self,
        rules: &Rules<'_>,
        cell: &Cell,
        key: Key,
        reading: Reading,
        near_damage: bool,
        certainty: Certainty,
    ) {
        let Reading { values, unknown, doubt, .. } = reading;
        let (page, survey) = (self.unit.page, rules.survey);
        let chain = survey.pages.chains.get(&(page, cell.start));
        let row = cell.rowid.map_or("a row".to_owned(), |rowid| format!("row {rowid}"));
        if let Some(chain) = chain {
            let at = chain.fault_at.filter(|at| at.get() <= survey.pages.horizon()).unwrap_or(page);
            let message = format!("the overflow chain of {row} on page {page} is broken or in doubt here");
            self.findings.push(Finding::new(Code::OverflowBroken, message).page(at));
        } else if let Some(doubt) = doubt {
            self.findings.push(Finding::new(Code::ValueJunk, format!("in {row}, {doubt}")).page(page));
        }
        let fields = rules
            .views
            .iter()
            .flat_map(|view| &view.slots)
            .filter_map(|(_, slot)| if let Slot::Field(field) = slot { Some(*field) } else { None });
        let known = fields.filter(|&field| unknown.iter().all(|unknown| unknown.field != field));
        let indexed = known.filter_map(|field| Some((field, values.get(field)?.clone()))).collect();
        let print = values.iter().fold(0, mix);
        let is_as_stored = unknown.is_empty() && doubt.is_none();
        let is_cut = unknown.iter().any(|unknown| unknown.stored.is_some()) && doubt.is_none();
        let data = if is_as_stored { Data::Cell(cell.start as u16) } else { Data::Values(values) };
        let doubt = doubt
            .or(chain.and_then(|chain| chain.doubt).filter(|_| !is_cut || chain.is_some_and(|chain| chain.is_shared)))
            .or((near_damage && !is_cut).then_some("it lies at the edge of damage on its page"))
            .or((survey.mixed_ages && cell.overflow.is_some()).then_some("its overflow pages may be of another age"));
        let pick = Pick { unknown, doubt, ..Pick::new(data, Some(page), Origin::Table) };
        self.candidates.push(Candidate { key, pick, indexed, print, certainty });
    }

    /// Where the cells that gave no row lay.
    pub fn gaps(&self, survey: &Survey, settled: &Tree) -> Vec<Gap> {
        let around = || {
            let (first, _) = settled.span(&survey.pages, &self.unit).filter(|_| settled.is_ordered())?;
            let after = settled.units_up_to(&survey.pages, &first);
            let span = |at: usize| settled.span(&survey.pages, settled.units.get(at)?);
            Some(Bounds { low: after.checked_sub(1).and_then(span).map(|it| it.1), high: span(after).map(|it| it.0) })
        };
        let gap = |(low, high): &(Option<Key>, Option<Key>)| {
            let around = around().unwrap_or_default();
            let bounds = Bounds { low: low.clone().or(around.low), high: high.clone().or(around.high) };
            Gap::lossy(bounds, self.unit.page, if self.unreadable > 0 { Code::PageDamaged } else { Code::RowsRejected })
        };
        self.dropped.iter().filter(|_| self.is_sound && !self.insecure).map(gap).collect()
    }
}

/// One version of a row, with what speaks for it.
struct Version {
    candidate: Candidate,
    page: PageNo,
    placement: Placement,
    /// Its page is surely the table's, and a pointer or its place there shows that it was live.
    is_sure: bool,
    is_confirmed: bool,
}

/// Moves one version of each live row into the plan. Returns the key ranges in which nothing can be missing.
pub fn choose(
    rules: &Rules<'_>,
    plan: &mut TablePlan,
    pages: Vec<OpenPage>,
    gaps: &[Gap],
    disputed: &HashSet<Key>,
) -> Vec<(Key, Key)> {
    let (survey, name) = (rules.survey, rules.survey.schema.name(plan.id()));
    let is_trusted = |page: &&OpenPage| {
        page.is_sound
            && page.dropped.is_empty()
            && (!page.insecure || page.unit.placement < Placement::Freed && survey.mixed_ages)
    };
    let covered: Vec<_> = pages.iter().filter(is_trusted).filter_map(|page| page.span.clone()).collect();
    let covering = KeyRanges::new(
        covered.iter().map(|(first, last)| Bounds { low: Some(first.clone()), high: Some(last.clone()) }).collect(),
    );
    let lossy = KeyRanges::new(plan.settled.gaps.iter().chain(gaps).map(|gap| gap.bounds.clone()).collect());
    let unfreed = || pages.iter().filter(|page| page.unit.placement != Placement::Freed);
    let present: HashSet<_> =
        unfreed().flat_map(|page| &page.candidates).map(|candidate| candidate.key.clone()).collect();
    let last_settled = plan.settled.units.last().and_then(|unit| plan.settled.span(&survey.pages, unit));
    let highest = unfreed().filter_map(|page| page.span.clone()).chain(last_settled).map(|(_, last)| last).max();
    let mut copies: HashMap<Key, usize> = HashMap::default();
    pages.iter().flat_map(|page| &page.candidates).for_each(|it| *copies.entry(it.key.clone()).or_default() += 1);
    let is_made_up = survey.unnamed.contains_key(&plan.id());

    let mut versions: BTreeMap<Key, Vec<Version>> = BTreeMap::new();
    for mut page in pages {
        plan.stale += page.unreadable;
        for finding in page.findings.drain(..).filter(|_| !page.insecure) {
            let offset = finding.page.and_then(PageNo::new).and_then(|page| survey.pages.pager.offset(page));
            plan.findings.push(finding.owner(name).offset(offset));
        }
        if page.insecure && !survey.mixed_ages {
            plan.stale += page.rejects.len() as u64
        } else {
            plan.rejects.append(&mut page.rejects)
        }
        let confirms = |candidate: &Candidate| {
            let own = |field| candidate.indexed.iter().find(|(at, _)| *at == field).map(|(_, value)| value.borrowed());
            plan.witnesses.rows.get(&candidate.key).map(|testimony| testimony.matches(own) || testimony.is_split)
        };
        // A page that only an older freelist calls free shows by its rows that it has been reused.
        let is_reused = page.unit.placement != Placement::Freed
            || !survey.mixed_ages
            || rules.views.iter().all(|view| !view.is_total)
            || page.candidates.iter().any(|it| {
                !present.contains(&it.key) && (confirms(it) == Some(true) || Some(&it.key) > highest.as_ref())
            });
        // Stale index pages remember a few deleted rows. Only a live page has many of its rows listed.
        let listed = page.candidates.iter().filter(|it| confirms(it) == Some(true)).count();
        let (is_live, all_listed) = (3 * listed >= page.candidates.len(), listed == page.candidates.len());
        let is_news =
            |it: &Candidate| !present.contains(&it.key) && (confirms(it) == Some(true) || !covering.contains(&it.key));
        let has_news = page.candidates.iter().any(is_news);
        let stands_alone = page.candidates.iter().all(|it| copies.get(&it.key) == Some(&1));
        for mut candidate in page.candidates {
            let (key, heard) = (&candidate.key, confirms(&candidate));
            let is_sure = !page.insecure && candidate.certainty != Certainty::Loose;
            let is_listed = !page.insecure && candidate.certainty == Certainty::Listed;
            let is_outdated = match survey.mixed_ages {
                true => !is_reused || (page.unit.placement == Placement::Freed && !has_news && !present.contains(key)),
                false => {
                    !is_sure
                        && (covering.contains(key)
                            || !(lossy.contains(key) || is_made_up || page.unit.placement <= Placement::Guessed))
                }
            };
            let is_settled = plan.settled.is_ordered() && plan.settled.find(&survey.pages, key).is_some();
            if is_outdated
                || is_settled
                || (!is_listed && plan.witnesses.rule_out(key) && page.unit.placement != Placement::Guessed)
            {
                plan.stale += 1;
                continue;
            }
            let is_confirmed = heard == Some(true);
            let is_covered =
                || rules.fields().all(|field| plan.witnesses.rows.get(key).is_some_and(|it| it.value(field).is_some()));
            let is_vouched = if survey.mixed_ages {
                is_live && (is_confirmed || stands_alone)
            } else {
                is_confirmed && (is_covered() || (all_listed && stands_alone && page.seamless))
            };
            let doubt = match () {
                () if disputed.contains(key) => {
                    Some("an index does not list it as it is, so the row or the index is out of date")
                }
                () if heard == Some(false) && !survey.mixed_ages => Some("an index has other values for it"),
                () if page.unit.placement == Placement::Guessed && !(is_vouched && survey.mixed_ages) => {
                    Some("several tables have this shape, and the row may be another's")
                }
                () if page.insecure && !is_vouched => Some(MAY_BE_FREED),
                () if candidate.certainty == Certainty::Loose && (page.has_damage || !is_confirmed) => {
                    Some(MAY_BE_DELETED)
                }
                () => None,
            };
            candidate.pick.doubt = candidate.pick.doubt.or(doubt);
            let (page, placement) = (page.unit.page, page.unit.placement);
            versions.entry(candidate.key.clone()).or_default().push(Version {
                candidate,
                page,
                placement,
                is_sure,
                is_confirmed,
            });
        }
    }
    versions.into_values().for_each(|versions| keep_best(rules, plan, versions));
    covered
}

fn keep_best(rules: &Rules<'_>, plan: &mut TablePlan, mut versions: Vec<Version>) {
    let mixed = rules.survey.mixed_ages;
    // A file is copied from its start, and SQLite moves rows to new pages at its end, so a later page is the newer one.
    versions.sort_by_key(|it| {
        let surety = if mixed {
            (true, None)
        } else {
            (it.is_sure, Some(std::cmp::Reverse((it.placement, it.candidate.certainty))))
        };
        (surety.0, it.candidate.pick.unknown.is_empty(), it.is_confirmed, surety.1, it.page)
    });
    let Some(mut best) = versions.pop() else { return };
    for loser in versions {
        let differs = loser.candidate.print != best.candidate.print && loser.candidate.pick.unknown.is_empty();
        if !differs && loser.candidate.pick.is_exact() {
            best.candidate.pick.doubt = None;
        }
        let is_rival = differs && (mixed || loser.is_sure || !best.is_sure);
        if is_rival {
            best.candidate.pick.doubt =
                best.candidate.pick.doubt.or(Some("another version of it is in lost_and_found"));
            let Candidate { key, pick, .. } = loser.candidate;
            let (values, reason) = (rules.values_of(&pick), "another version of this row was judged newer".to_owned());
            plan.rejects.push(Reject { page: pick.page, rowid: rules.rowid(&key), values, reason, seen: true });
        } else {
            plan.stale += 1;
        }
    }
    plan.picks.insert(best.candidate.key, best.candidate.pick);
}

impl Rules<'_> {
    /// The values of a pick that is not a backup's.
    pub fn values_of(&self, pick: &Pick) -> Vec<Value<'static>> {
        match (&pick.data, pick.page) {
            (Data::Values(values), _) => values.clone(),
            (&Data::Cell(offset), Some(page)) => self.values_at(page, offset.into()).unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    pub fn values_at(&self, page: PageNo, offset: usize) -> Option<Vec<Value<'static>>> {
        let pages = &self.survey.pages;
        let (image, geometry) = (pages.pager.page(page)?, &pages.pager.geometry);
        let cell = Cell::parse(&image.bytes[..geometry.usable()], offset, pages.kind(page)?, geometry)?;
        Some(self.read(&cell, &pages.payload(page, &image, &cell), false)?.values)
    }
}
