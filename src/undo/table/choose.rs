//! Which version of each deleted row goes back, and under which rowid.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::candidate::{Candidate, fingerprint};
use super::left_out::{LeftOut, Reason};
use super::targets::Target;
use super::today::Today;
use crate::plan::NewRow;
use crate::survey::Key;

/// Backups must come in `candidates` the newest first.
pub fn rows(target: &Target, mut today: Today<'_>, candidates: Vec<Candidate>, left_out: &mut LeftOut) -> Vec<NewRow> {
    let (mut keyed, mut unnumbered) = (BTreeMap::<Key, Vec<_>>::new(), Vec::new());
    for row in candidates {
        match target.key(row.rowid, &row.values) {
            Some(key) => keyed.entry(key).or_default().push(row),
            None => unnumbered.push(row),
        }
    }
    let mut versions = std::mem::take(&mut today.earlier_versions);
    if !unnumbered.is_empty() {
        keyed.values().for_each(|rows| today.seen.sample(|field| rows[0].value(field)));
        keyed.values().flatten().chain(&unnumbered).for_each(|row| today.seen.add(row));
        versions.extend(keyed.values().flatten().map(|row| fingerprint(&target.table, |field| row.value(field))));
    }
    // The lost rowids may lie above the known ones. A new one must not be among them, or it would adopt children.
    let mut new_rowids = today.highest.saturating_add(unnumbered.len() as i64 + 1)..i64::MAX;

    let chosen = keyed.into_iter().rev().filter_map(|(key, rows)| Some((key, last_version(target, rows, left_out)?)));
    let mut chosen: Vec<_> = chosen.collect();
    chosen.sort_by_key(|(_, row)| Reverse(row.rank));
    let (mut rows, mut to_renumber) = (Vec::new(), Vec::new());
    let may_renumber = target.table.rowid_alias.is_none() && target.table.key.is_none();
    for (key, row) in chosen {
        match today.has(&key) {
            false if today.claim(&row) => rows.push(row.into_row(target)),
            true if may_renumber && today.claim(&row) => to_renumber.push(row),
            _ => {
                left_out.displace(row.rowid, &row.values, true);
                left_out.set_aside(Reason::KeyTaken, row.rowid, row.values);
            }
        }
    }
    for row in unnumbered {
        let has_unique_key = !target.unique_entries(|field| row.value(field)).is_empty();
        if !row.is_whole() {
            left_out.set_aside(Reason::Incomplete, None, row.values);
        } else if versions.contains(&fingerprint(&target.table, |field| row.value(field))) {
            left_out.count(Reason::OtherVersion);
        } else if (row.stands_alone || has_unique_key) && !today.seen.has_twin(&row) && today.claim(&row) {
            to_renumber.push(row);
        } else {
            left_out.set_aside(Reason::Unnumbered, None, row.values);
        }
    }
    for row in to_renumber {
        match new_rowids.next() {
            Some(rowid) => rows.push(row.into_row_with_new(rowid, target)),
            None => left_out.set_aside(Reason::KeyTaken, row.rowid, row.values),
        }
    }
    rows
}

/// Of the records that have one key, a whole one that agrees with the most recent; or else a backup's;
/// or else the most recent itself, if it has its unique keys.
fn last_version(target: &Target, mut versions: Vec<Candidate>, left_out: &mut LeftOut) -> Option<Candidate> {
    versions.sort_by_key(|row| Reverse(row.rank));
    let best = versions.first()?.rank;
    let tied = if best.is_some() { versions.partition_point(|row| row.rank == best) } else { 1 };
    let agrees = |row: &Candidate| row.is_whole() && versions[..tied].iter().all(|best| best.agrees_with(row));
    let at =
        versions.iter().position(agrees).or_else(|| versions.iter().position(|it| it.rank.is_none() && it.is_whole()));
    let at = at.or((tied == 1 && target.knows_keys_of(&versions[0].values)).then_some(0));
    let chosen = at.map(|at| versions.remove(at));
    for (at, row) in versions.into_iter().enumerate() {
        match &chosen {
            Some(chosen) if chosen.agrees_with(&row) => {}
            None if at < tied && row.is_whole() => left_out.set_aside(Reason::Rivals, row.rowid, row.values),
            None if at < tied => left_out.set_aside(Reason::Incomplete, row.rowid, row.values),
            // The key was given out again, and both of its rows were deleted.
            _ if row.is_logged() => left_out.set_aside(Reason::KeyTaken, row.rowid, row.values),
            _ => left_out.count(Reason::OtherVersion),
        }
    }
    chosen
}
