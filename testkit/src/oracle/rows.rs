//! Follows every row of one table.

use std::collections::BTreeMap;

use rusqlite::Result;

use super::claims::{Ranges, noted_keys};
use super::{Case, Promise, Recall, Verdict};
use crate::{Row, Table, Value};

pub(super) fn check(case: &Case, name: &str, table: &Table, verdict: &mut Verdict) -> Result<()> {
    let reported = &case.report["tables"][name];
    let output = case.output.tables.get(name).map_or(&[][..], |table| &table.rows);
    let found: BTreeMap<_, _> = output.iter().map(|row| (&row.key, row)).collect();
    let expected: BTreeMap<_, _> =
        table.rows.iter().zip(&case.wreck.survives[name]).map(|entry| (&entry.0.key, entry)).collect();
    let (noted, ranges) = (noted_keys(case, name)?, Ranges::new(case, reported, table));
    let values_changed = !case.wreck.traits().structure_only && expected.values().any(|(_, survives)| !**survives);
    let broken_before = verdict.broken.len();

    let mut keys_changed = false;
    for row in output.iter().filter(|row| !noted.contains(&row.key)) {
        let key = &row.key;
        verdict.require(!ranges.surely_hold(key), Promise::RangesHoldOnlyLoss, || {
            format!("{name} {key:?} came back without a note")
        });
        let original = expected.get(key);
        if original.is_some_and(|(original, _)| *original == row) {
            continue;
        }
        if case.truth.versions.contains(name, row) || case.truth.uncommitted.contains(name, row) {
            verdict.add(Promise::NoResurrectedRow, case.ages_excuse(), format!("{name} {row:?} is not a current row"));
            continue;
        }
        let unnoticeable =
            values_changed && original.is_none_or(|(original, survives)| !**survives && !turned_to_junk(original, row));
        keys_changed |= unnoticeable && original.is_none();
        let spliced = case.ages_excuse() && original.is_none_or(|(_, survives)| !**survives);
        let detail = format!("{name} {row:?} should be {:?}", original.map(|(original, _)| &original.values));
        // A like table's leaf with the very same rowids fits its place, and no row of it stands out.
        let copied = case.wreck.applied.contains(&crate::Damage::PageCopy)
            && original.is_some_and(|(_, survives)| !**survives)
            && reported["status"] != "complete";
        verdict.add(Promise::NoWrongRow, unnoticeable || spliced || copied, detail);
    }

    let mut recall = Recall { rows: table.rows.len(), surviving: case.wreck.surviving_rows(name), ..Recall::default() };
    // A table whose very name is lost cannot have ranges.
    let is_undefined = case.wreck.lost_definitions.contains(name) || case.wreck.changed_definitions.contains(name);
    let nameless = reported.is_null() && is_undefined && !case.complete();
    for (key, &(row, &survives)) in &expected {
        match (found.get(key) == Some(&row), survives) {
            (false, true) => recall.missing.push(row.key.clone()),
            (true, false) => recall.restored += 1,
            _ => {}
        }
        if !found.contains_key(key) && !ranges.may_hold(key) && !nameless {
            // Between the rows of an older page, nothing marks the place of a newer row.
            let says_mixed = case.ages_excuse()
                && case.report["findings"].as_array().into_iter().flatten().any(|it| it["code"] == "mixed-ages");
            let excused = says_mixed || (!survives && (case.ages_excuse() || keys_changed));
            verdict.add(Promise::LossIsNamed, excused, format!("{name} {key:?} is lost outside every skipped range"));
        }
    }
    verdict.recall.insert(name.to_owned(), recall);

    let called_complete = case.complete() || reported["status"] == "complete";
    if called_complete && output != table.rows {
        let excused = verdict.broken.len() == broken_before && (case.ages_excuse() || values_changed);
        verdict.add(Promise::TrueVerdict, excused, format!("{name} is called complete, but differs"));
    }
    if nameless {
        return Ok(());
    }
    let with_notes = output.iter().filter(|row| noted.contains(&row.key)).count();
    let mut count = |field: &str, holds: bool, actual: usize| {
        verdict.require(holds, Promise::TrueCounts, || {
            format!("{name} reports {field} {}, but has {actual}", reported[field])
        });
    };
    count("rows", reported["rows"] == output.len(), output.len());
    // The note of a rejected row can name the key of the row that won.
    count("noted_rows", reported["noted_rows"] == with_notes || reported["rejected_rows"] != 0, with_notes);
    let proven = &reported["expected_rows"];
    count("expected_rows", proven.is_null() || *proven == table.rows.len() || case.ages_excuse(), table.rows.len());
    verdict.require(!called_complete || (ranges.is_empty() && with_notes == 0), Promise::TrueCounts, || {
        format!("{name} is called complete, but has notes or skipped ranges")
    });
    Ok(())
}

/// Whether a text that was clean has become something that anyone would see is damaged.
fn turned_to_junk(original: &Row, found: &Row) -> bool {
    let junk = |text: &[u8]| {
        let invalid: usize = text.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
        invalid + text.iter().filter(|&&byte| byte == 0).count()
    };
    original
        .values
        .iter()
        .zip(&found.values)
        .any(|pair| matches!(pair, (Value::Text(was), Value::Text(is)) if junk(was) == 0 && junk(is) >= 16))
}
