//! A sound index and sound table pages that do not hold the same rows: finding the rows, and who is to blame.
//!
//! The table's rows stand either way. But unless something shows the index to be the stale one, they are noted.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::TablePlan;
use super::audit::field_value;
use super::indexes::{entry_print, whole_record};
use super::read::Rules;
use crate::finding::{Code, Finding};
use crate::format::{PageNo, limits};
use crate::survey::{Bounds, Gap, IndexView, Key, KeyRanges, Placement, Scratch, Unit, find_copies};

/// Neighbouring rowids share a bucket, so that one stale page spoils few.
const ROWS_PER_BUCKET: u64 = 32;

#[derive(Default)]
pub struct Disputed {
    pub pages: HashSet<PageNo>,
    pub keys: HashSet<Key>,
}

#[derive(Default)]
struct Difference {
    /// Rows that the index does not list as they are.
    unlisted: Vec<(Key, PageNo)>,
    /// Entries that match no row.
    surplus: Vec<Key>,
    highest_entry: Option<Key>,
}

pub fn settle(rules: &Rules<'_>, plan: &mut TablePlan, unsettled: &KeyRanges, gaps: &mut Vec<Gap>) -> Disputed {
    let mut disputed = Disputed::default();
    let mut unmatched: Vec<_> = rules
        .views
        .par_iter()
        .zip(&plan.indexes)
        .map(|(view, index)| {
            let is_checkable =
                !view.is_total && index.is_pristine && index.totals.count <= limits::WITNESSED_ROWS as u64;
            is_checkable.then(|| look_up_entries(rules, plan, view, unsettled)).filter(|it| !it.surplus.is_empty())
        })
        .collect();
    plan.indexes.iter_mut().zip(&unmatched).for_each(|(index, unmatched)| index.is_discredited |= unmatched.is_some());
    for ((index, view), unmatched) in
        plan.indexes.iter().zip(&rules.views).zip(&mut unmatched).filter(|((index, _), _)| index.is_discredited)
    {
        let name = rules.survey.schema.name(index.id);
        if index.is_disordered {
            plan.findings.push(Finding::new(Code::IndexDisagrees, "its entries are out of order").owner(name));
            continue;
        }
        let Some(difference) = unmatched.take().or_else(|| compare(rules, plan, view, unsettled)) else {
            let message = "it differs from its table in too many rows to say which of them is out of date";
            plan.findings.push(Finding::new(Code::IndexDisagrees, message).owner(name).loss_if(true));
            continue;
        };
        let changed: HashSet<_> = difference.surplus.iter().collect();
        let has_other_values = difference.unlisted.iter().any(|(key, _)| changed.contains(key));
        let acquits = |(other, theirs): (&super::IndexAudit, &IndexView)| {
            let covers = || view.slots.iter().all(|(_, slot)| theirs.slots.iter().any(|(_, other)| other == slot));
            other.knows_every_row() && (!has_other_values || covers())
        };
        // Rowids grow, so a table that has rows after the index's last is the newer of the two.
        let is_behind = rules.table.key.is_none()
            && !has_other_values
            && difference.unlisted.iter().any(|(key, _)| Some(key) > difference.highest_entry.as_ref());
        let has_copied_page =
            || !find_copies(&rules.survey.pages, difference.unlisted.iter().map(|(_, page)| *page)).is_empty();
        let unlisted_pages: HashSet<_> = difference.unlisted.iter().map(|(_, page)| *page).collect();
        let all_attached = plan
            .settled
            .units
            .iter()
            .all(|unit| unit.placement == Placement::Attached || !unlisted_pages.contains(&unit.page));
        let index_is_stale =
            (is_behind && all_attached && !has_copied_page()) || plan.indexes.iter().zip(&rules.views).any(acquits);
        let (rows, entries) = (difference.unlisted.len(), difference.surplus.len());
        let verdict =
            if index_is_stale { "the table is the sound one" } else { "nothing shows which of them is out of date" };
        let message = format!("rows that it does not list: {rows}; entries that match no row: {entries}; {verdict}");
        plan.findings.push(Finding::new(Code::IndexDisagrees, message).owner(name).loss_if(!index_is_stale));
        if !index_is_stale {
            let absent =
                difference.surplus.into_iter().filter(|key| plan.settled.find(&rules.survey.pages, key).is_none());
            for key in absent {
                let before = plan.settled.units_up_to(&rules.survey.pages, &key).saturating_sub(1);
                let Some(unit) = plan.settled.units.get(before) else {
                    gaps.push(Gap {
                        target: None,
                        ..Gap::lossy(Bounds::default(), PageNo::FIRST, Code::IndexDisagrees)
                    });
                    break;
                };
                disputed.pages.insert(unit.page);
                gaps.push(Gap::lossy(
                    Bounds { low: Some(key.clone().just_below()), high: Some(key) },
                    unit.page,
                    Code::IndexDisagrees,
                ));
            }
            disputed.pages.extend(difference.unlisted.iter().map(|(_, page)| *page));
            disputed.keys.extend(difference.unlisted.into_iter().map(|(key, _)| key));
        }
    }
    disputed
}

/// Looks up the row of each entry of a partial index. Which rows it ought to list takes SQL to say.
fn look_up_entries(rules: &Rules<'_>, plan: &TablePlan, view: &IndexView, unsettled: &KeyRanges) -> Difference {
    let (pages, tree) = (&rules.survey.pages, &plan.settled);
    let (mut entries, mut difference) = (BTreeMap::new(), Difference::default());
    each_entry(rules, plan, view, unsettled, |key, print| entries.extend([(key, print)]));
    let mut scratch = Scratch::default();
    while let Some((key, _)) = entries.first_key_value().filter(|_| tree.is_ordered()) {
        let key = key.clone();
        if let Some(unit) = tree.units_up_to(pages, &key).checked_sub(1).and_then(|at| tree.units.get(at)) {
            each_row(rules, unit, view, &mut scratch, |key, print| {
                if entries.remove(&key).is_some_and(|listed| listed != print) {
                    difference.unlisted.push((key.clone(), unit.page));
                    difference.surplus.push(key);
                }
            });
            // Whatever else lies before the next unit has no row.
            let next = tree.units.get(tree.units_up_to(pages, &key)).and_then(|next| tree.span(pages, next));
            while let Some(entry) =
                entries.first_entry().filter(|it| next.as_ref().is_none_or(|(first, _)| it.key() < first))
            {
                difference.surplus.push(entry.remove_entry().0);
            }
        }
        difference.surplus.extend(entries.remove_entry(&key).map(|(key, _)| key));
    }
    difference
}

/// Sums both sides into buckets, then compares singly only what falls into the buckets that differ.
fn compare(rules: &Rules<'_>, plan: &TablePlan, view: &IndexView, unsettled: &KeyRanges) -> Option<Difference> {
    let mut buckets = vec![0u64; (plan.settled_rows() / ROWS_PER_BUCKET + 1) as usize];
    let count = buckets.len() as u64;
    let bucket = |key: &Key| {
        let spread =
            key.rowid().map_or_else(|| FixedState::with_seed(0).hash_one(key), |rowid| rowid as u64 / ROWS_PER_BUCKET);
        (spread % count) as usize
    };
    let mut difference = Difference::default();
    both_sides(rules, plan, view, unsettled, |key, print, row| {
        let sum = &mut buckets[bucket(&key)];
        *sum = if row.is_some() { sum.wrapping_add(print) } else { sum.wrapping_sub(print) };
        difference.highest_entry = difference.highest_entry.take().max(row.is_none().then_some(key));
    });
    let (mut rows, mut too_many) = (HashMap::default(), false);
    both_sides(rules, plan, view, unsettled, |key, print, row| {
        too_many |= rows.len() + difference.surplus.len() > limits::WITNESSED_ROWS;
        match row {
            _ if too_many || buckets[bucket(&key)] == 0 => {}
            Some(page) => drop(rows.insert(print, (key, page))),
            None => difference.surplus.extend(rows.remove(&print).is_none().then_some(key)),
        }
    });
    difference.unlisted = rows.into_values().collect();
    difference.unlisted.sort_unstable();
    (!too_many).then_some(difference)
}

/// Visits the settled rows, each with its page, and then the entries for them.
fn both_sides(
    rules: &Rules<'_>,
    plan: &TablePlan,
    view: &IndexView,
    unsettled: &KeyRanges,
    mut visit: impl FnMut(Key, u64, Option<PageNo>),
) {
    let mut scratch = Scratch::default();
    for unit in &plan.settled.units {
        each_row(rules, unit, view, &mut scratch, |key, print| visit(key, print, Some(unit.page)));
    }
    each_entry(rules, plan, view, unsettled, |key, print| visit(key, print, None));
}

fn each_row(rules: &Rules<'_>, unit: &Unit, view: &IndexView, scratch: &mut Scratch, mut visit: impl FnMut(Key, u64)) {
    let Ok(()) = rules.survey.pages.each_record::<Infallible>(unit, scratch, whole_record, |record| {
        let key = record.cell.rowid.map(Key::Rowid).or_else(|| rules.key(None, &record.values().collect::<Vec<_>>()));
        if let Some((key, print)) =
            key.zip(view.row_print(record.cell.rowid, |field| field_value(rules, &record, field)))
        {
            visit(key, print);
        }
        Ok(())
    });
}

/// Visits the entries for the settled rows.
fn each_entry(
    rules: &Rules<'_>,
    plan: &TablePlan,
    view: &IndexView,
    unsettled: &KeyRanges,
    mut visit: impl FnMut(Key, u64),
) {
    let mut scratch = Scratch::default();
    for unit in rules.survey.trees.get(view.id).iter().flat_map(|tree| &tree.units) {
        let Ok(()) = rules.survey.pages.each_record::<Infallible>(unit, &mut scratch, whole_record, |record| {
            let key = view.row_key(&plan.settled, |field| record.fields.get(field)?.value(record.bytes));
            if let Some((key, print)) = key.filter(|key| !unsettled.contains(key)).zip(entry_print(view, &record)) {
                visit(key, print);
            }
            Ok(())
        });
    }
}
