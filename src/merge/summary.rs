//! What the report says of a merge.

use super::base::Base;
use super::numbering::Numbers;
use super::outcomes::{Outcome, Outcomes};
use super::pairs::Pairs;
use super::read::Reader;
use super::{Files, path_of};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding, Severity};
use crate::plan::{Contents, Edits, Plan};
use crate::report::{KeyRun, MergedTable};
use crate::words::{counted, listed, number};

const MAY_RETURN: &str = "Rows that were deleted from the current file on purpose may have returned. \
                          To prevent that, give --base a copy from before the two files parted.";

/// Refuses a base from which a file cannot descend, as all its rows would count as deleted.
pub fn check_base(descents: &Base<'_>, files: &Files<'_>, base: &Plan, edits: &mut Edits) -> Result<()> {
    for (descent, plan) in [(&descents.current, files.current), (&descents.other, files.other)] {
        let (name, (deleted, all)) = (path_of(plan).display(), descent.deletions());
        if descent.is_unrelated() {
            let next_step = "If the application started afresh on an empty file, merge without --base.";
            return Err(Error::new(
                ErrorKind::Refused,
                path_of(base),
                format!("{name} has none of its rows"),
                next_step,
            ));
        } else if deleted > all / 2 {
            let [deleted, all] = [deleted, all].map(|count| number(count as u64));
            edits
                .warnings
                .push(format!("{name} lacks {deleted} of the {all} rows of the base. They count as deleted."));
        }
    }
    Ok(())
}

pub fn describe(
    files: &Files<'_>,
    pairs: &Pairs<'_>,
    outcomes: &Outcomes,
    numbers: &Numbers,
    edits: &mut Edits,
) -> Result<()> {
    let schema = files.other.schema();
    for (table, shape) in pairs.model.tables.iter().enumerate() {
        let (name, counts) = (&shape.layout.name, count(pairs, outcomes, numbers, table));
        let aside = edits.tables.get(name).map_or(counts.set_aside, |it| it.aside.len() as u64);
        if aside > 0 && (shape.layout.is_virtual || edits.tables.contains_key(name)) {
            let message =
                format!("{} of the other file went to lost_and_found instead of {name}", counted(aside, "row"));
            edits.findings.push(Finding::new(Code::MergeConflict, message).owner(name));
        }
        if outcomes.spared[table] > 0 {
            let rows = counted(outcomes.spared[table], "row");
            edits.warnings.push(format!(
                "The other file deleted {rows} of {name} that the current file has changed or still needs. They stay."
            ));
        }
        if let Some(reader) = Reader::new(files.other, files.current, &shape.layout) {
            let extra = reader.extra_columns();
            if !extra.is_empty() && counts.added + counts.updated > 0 {
                let columns = listed(extra.iter().map(|&at| &reader.own.table.columns[at].name));
                edits.warnings.push(format!(
                    "The current file's {name} has no {columns}, so the other file's values there were left out."
                ));
                // The application wants a column that it has dropped no more, but one that it has renamed it does.
                let is_new = |&at: &usize| reader.columns[at].is_none();
                if shape.layout.table.fields.iter().any(is_new) {
                    let message =
                        format!("the values of {columns} were left out, though it may only have been renamed");
                    edits.findings.push(Finding::new(Code::MergeConflict, message).owner(name));
                }
            }
            if !reader.is_exact() {
                let reason = "the other file is damaged here, so some of its rows may be missing or inexact";
                edits.table(schema.name(reader.own.tree(schema))).shortfall = Some(reason.to_owned());
            }
            let old = files.base.and_then(|base| Reader::new(base, files.current, &shape.layout));
            if old.is_some_and(|old| !old.is_exact()) {
                let reason = "the base is damaged here, so deleted or outdated rows may have stayed";
                edits.table(schema.name(reader.own.tree(schema))).shortfall.get_or_insert(reason.to_owned());
            }
        }
        edits.merged.insert(name.clone(), counts);
    }
    for plan in [files.other].into_iter().chain(files.base).filter(|it| it.findings.worst() == Some(Severity::Loss)) {
        let message =
            format!("{} has lost rows or cannot be shown whole; `inspect` says more", path_of(plan).display());
        edits.findings.push(Finding::new(Code::OtherDamaged, message));
    }
    let mut unplaced = 0;
    files.other.strays(&mut |_| {
        unplaced += 1;
        Ok(())
    })?;
    edits.warnings.extend((unplaced > 0).then(|| {
        format!(
            "{} of the other file fit no table, and are not in the output. Salvage that file to see them.",
            counted(unplaced, "record")
        )
    }));
    let warnings = undeclared_references(pairs, &edits.merged.clone());
    edits.warnings.extend(warnings);
    edits
        .warnings
        .extend((files.base.is_none() && edits.merged.values().any(|it| it.added > 0)).then(|| MAY_RETURN.to_owned()));
    Ok(())
}

fn count(pairs: &Pairs<'_>, outcomes: &Outcomes, numbers: &Numbers, table: usize) -> MergedTable {
    let removed = outcomes.removed.iter().filter(|own| own.0 == table).count() as u64;
    let mut counts = MergedTable { removed, ..MergedTable::default() };
    let has_visible_numbers = pairs.model.tables[table].declared_counter().is_some();
    for (row, outcome) in outcomes.other[table].iter().enumerate() {
        *match outcome {
            Outcome::Shared => &mut counts.shared,
            Outcome::Added => &mut counts.added,
            Outcome::Updates | Outcome::Completes => &mut counts.updated,
            Outcome::Outdated => &mut counts.outdated,
            Outcome::Deleted => &mut counts.deleted,
            Outcome::Aside(_) => &mut counts.set_aside,
        } += 1;
        let has_moved = pairs.theirs.tables[table].number(row).is_some_and(|it| numbers[table].contains_key(&it));
        counts.renumbered += u64::from(has_visible_numbers && has_moved && *outcome == Outcome::Added);
    }
    for (&from, &to) in numbers[table].iter().filter(|_| has_visible_numbers) {
        match counts.new_keys.last_mut() {
            Some(run) if [run.from, run.to].map(|it| it.checked_add(run.count)) == [Some(from), Some(to)] => {
                run.count += 1
            }
            _ => counts.new_keys.push(KeyRun { from, to, count: 1 }),
        }
    }
    counts
}

/// A warning for each column that came in as it was, although its name suggests that it holds keys which have changed.
fn undeclared_references(pairs: &Pairs<'_>, merged: &std::collections::BTreeMap<String, MergedTable>) -> Vec<String> {
    let letters = |name: &str| name.to_ascii_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let renumbered: Vec<_> =
        merged.iter().filter(|(_, counts)| !counts.new_keys.is_empty()).map(|(name, _)| name).collect();
    let mut warnings = Vec::new();
    // A row can also pass for one of ours just because its old key is that of our parent.
    let has_rows = |counts: &MergedTable| counts.added + counts.updated + counts.shared > 0;
    for shape in pairs.model.tables.iter().filter(|it| has_rows(&merged[&it.layout.name])) {
        let (child, layout) = (&shape.layout.name, &shape.layout);
        let is_unlinked = |&&at: &&usize| shape.key_at(at).is_none() && shape.counter != Some(at);
        for column in shape.compared.iter().filter(is_unlinked).map(|&at| &layout.table.columns[at].name) {
            let name = letters(column);
            let stem = ["rowid", "id", "key", "ref", "fk"].iter().find_map(|end| name.strip_suffix(end));
            let names = |parent: &&&String| {
                let table = letters(parent);
                let forms = [Some(table.clone()), table.strip_suffix("ies").map(|it| format!("{it}y"))].into_iter();
                let mut forms =
                    forms.chain(["s", "es"].map(|end| table.strip_suffix(end).map(str::to_owned))).flatten();
                let is_own_parent = **parent == child && stem.unwrap_or(&name) == "parent";
                is_own_parent
                    || forms.any(|form| match stem.filter(|stem| stem.len() > 2) {
                        Some(stem) => form.ends_with(stem) || stem.ends_with(&form),
                        None => form == name && **parent != child,
                    })
            };
            let parent = renumbered.iter().find(names).map(|it| it.as_str());
            if let Some(parent) = parent.or(renumbered.first().filter(|_| name == "objectid").map(|_| "TABLE")) {
                warnings.push(format!(
                    "{child}.{column} looks like a reference to rows that got new keys, and was not changed. \
                     If it is one, merge again with --link {child}.{column}={parent}"
                ));
            }
        }
    }
    warnings
}
