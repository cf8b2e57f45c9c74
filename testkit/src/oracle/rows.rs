//! Follows every row of one table.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Result;

use super::claims::{Ranges, noted_keys};
use super::evidence::TrueRow;
use super::{Case, Excuse, Promise, Recall, Verdict};
use crate::{Key, Row, Table};

/// One table, in the truth and in the output.
struct Comparison<'a, 'c> {
    case: &'a Case<'c>,
    name: &'a str,
    expected: BTreeMap<&'a Key, TrueRow<'a>>,
    found: BTreeMap<&'a Key, &'a Row>,
    noted: BTreeSet<Key>,
    ranges: Ranges<'a>,
}

/// Returns what excuses the table's differences as a whole, if it has some and they are all excused.
pub(super) fn check(case: &Case, name: &str, table: &Table, verdict: &mut Verdict) -> Result<Option<Excuse>> {
    let reported = &case.report["tables"][name];
    let output = case.output.contents.tables.get(name).map_or(&[][..], |table| &table.rows);
    let places = case.truth.layout.rows[name].iter().zip(&case.wreck.survives[name]);
    let expected = table.rows.iter().zip(places);
    let comparison = Comparison {
        case,
        name,
        expected: expected.map(|(row, (place, &survives))| (&row.key, TrueRow { row, place, survives })).collect(),
        found: output.iter().map(|row| (&row.key, row)).collect(),
        noted: noted_keys(case, name)?,
        ranges: Ranges::new(case, reported, table),
    };
    comparison.check_recall(verdict);
    let mut differences = comparison.check_output_rows(verdict);
    // A table whose very name is lost cannot have ranges.
    if reported.is_null() && case.wreck.changed_definitions.contains(name) && !case.complete() {
        return Ok(None);
    }
    differences.extend(comparison.check_lost_rows(verdict));
    let all_excused = differences.into_iter().map(|it| it.filter(|&it| case.covers_verdict(it))).min().flatten();

    let called_complete = case.complete() || reported["status"] == "complete";
    if called_complete && output != table.rows {
        let reason = |sign: Option<&str>| sign.unwrap_or("a difference has no excuse").to_owned();
        let ruling = case.rule(|evidence| all_excused.ok_or_else(|| reason(evidence.sign_of_mixed_moments)));
        verdict.add_ruled(Promise::TrueVerdict, ruling, name.to_owned(), "is called complete, but differs".to_owned());
    }
    if let Some(count) = reported["expected_rows"].as_u64().filter(|&count| count != table.rows.len() as u64) {
        let follows = all_excused.filter(|_| count == output.len() as u64);
        let excuse = follows.or_else(|| case.evidence().wrong_count(name, count));
        verdict.add(
            Promise::TrueCounts,
            excuse,
            format!("{name} reports expected_rows {count}, but had {}", table.rows.len()),
        );
    }
    let with_notes = output.iter().filter(|row| comparison.noted.contains(&row.key)).count();
    let mut count = |field: &str, holds: bool, actual: usize| {
        verdict.require(holds, Promise::TrueCounts, || {
            format!("{name} reports {field} {}, but has {actual}", reported[field])
        });
    };
    count("rows", reported["rows"] == output.len(), output.len());
    // The note of a rejected row can name the key of the row that won.
    count("noted_rows", reported["noted_rows"] == with_notes || reported["rejected_rows"] != 0, with_notes);
    verdict.require(!called_complete || (comparison.ranges.is_empty() && with_notes == 0), Promise::TrueCounts, || {
        format!("{name} is called complete, but has notes or skipped ranges")
    });
    Ok(all_excused)
}

impl Comparison<'_, '_> {
    /// Returns the excuse, or the lack of one, of each row without a note that is not the true one.
    fn check_output_rows(&self, verdict: &mut Verdict) -> Vec<Option<Excuse>> {
        let Self { case, name, .. } = *self;
        let mut excuses = Vec::new();
        for (&key, &row) in self.found.iter().filter(|(key, _)| !self.noted.contains(key)) {
            verdict.require(!self.ranges.surely_hold(key), Promise::RangesHoldOnlyLoss, || {
                format!("{name} {key:?} came back without a note")
            });
            let original = self.expected.get(key).copied();
            if original.is_some_and(|original| original.row == row) {
                continue;
            }
            let ruling = case.rule(|evidence| evidence.wrong_row(name, row, original));
            let was_written = case.truth.versions.contains(name, row) || case.truth.uncommitted.contains(name, row);
            let promise = if was_written { Promise::NoResurrectedRow } else { Promise::NoWrongRow };
            let detail = format!("is {:?}, not {:?}", row.values, original.map(|it| &it.row.values));
            excuses.push(verdict.add_ruled(promise, ruling, format!("{name} {key:?}"), detail));
        }
        excuses
    }

    /// Returns the excuse, or the lack of one, of each lost row that no range names.
    fn check_lost_rows(&self, verdict: &mut Verdict) -> Vec<Option<Excuse>> {
        let Self { case, name, .. } = *self;
        let unnamed =
            self.expected.iter().filter(|(key, _)| !self.found.contains_key(*key) && !self.ranges.may_hold(key));
        let check = |(key, &lost): (&&Key, &TrueRow)| {
            let ruling = case.rule(|evidence| evidence.unnamed_loss(name, lost));
            let detail = format!("of page {} is lost outside every skipped range", lost.place.page);
            verdict.add_ruled(Promise::LossIsNamed, ruling, format!("{name} {key:?}"), detail)
        };
        unnamed.map(check).collect()
    }

    fn check_recall(&self, verdict: &mut Verdict) {
        let Self { case, name, .. } = *self;
        // The content of a full-text table means nothing without that table.
        let names = [name, name.strip_suffix("_content").unwrap_or(name)];
        let is_defined = names.iter().all(|name| !case.wreck.lost_definitions.contains(*name));
        let mut recall = Recall { rows: self.expected.len(), ..Recall::default() };
        for (&key, &original) in &self.expected {
            let found = self.found.get(key).copied();
            recall.surviving += usize::from(original.survives);
            if found == Some(original.row) {
                recall.restored += usize::from(!original.survives);
                let on_page = case.truth.image.get(case.truth.layout.span(original.place.page));
                if original.survives && case.wreck.remains.page(original.place.page) == on_page {
                    recall.untouched += 1;
                    recall.untouched_with_notes += usize::from(self.noted.contains(key));
                }
            } else if original.survives {
                let excuse = case.excuse(|evidence| evidence.missing_survivor(name, original, found));
                recall.missing.extend(excuse.is_none().then(|| key.clone()));
                if is_defined {
                    let how = if found.is_some() { "differs" } else { "is missing" };
                    let detail = format!("{name} {key:?} survives on page {}, but {how}", original.place.page);
                    verdict.add(Promise::SurvivorsReturn, excuse, detail);
                }
            }
        }
        verdict.recall.insert(name.to_owned(), recall);
    }
}
