//! Putting a table's deleted rows back, from carved records and backups.

mod candidate;
mod choose;
mod left_out;
mod targets;
mod today;
mod unnumbered;

use self::candidate::Candidate;
use self::left_out::LeftOut;
use self::targets::Target;
use self::today::Today;
use super::children;
use crate::carve::{DeadRows, SchemaRemains};
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::plan::{Contents, Edits, NewRow, NoteKind, Plan, RecoveryOptions, TableEdits};
use crate::progress::Progress;
use crate::report::Origin;
use crate::schema::Schema;
use crate::words::{counted, number};

const UNPROVEN: &str = "nothing can show that every deleted row was found";
const WIPED: &str =
    "Nearly all freed space is zeroed, as secure_delete leaves it. Only a --backup can have the rows that lay there.";

pub fn edits(plan: &Plan, names: &[String], options: &RecoveryOptions, progress: &dyn Progress) -> Result<Edits> {
    let supplied = targets::supplied_definitions(plan, names, options)?;
    let remains = SchemaRemains::find(&plan.survey, &plan.pages, &supplied);
    let mut edits = Edits::default();
    let targets = targets::find(plan, names, &remains, &supplied, &mut edits)?;
    let dead = remains.rows_of(targets.iter().map(|target| target.name.clone()).collect(), progress)?;
    edits.warnings.extend(dead.warnings().iter().cloned().chain(dead.is_wiped().then(|| WIPED.to_owned())));
    let mut displaced = Vec::new();
    for target in &targets {
        let (rows, left_out) = restore(plan, target, &dead)?;
        edits.findings.push(Finding::new(Code::RowsUndeleted, put_back(target, &rows)).owner(&target.name));
        edits.findings.extend(left_out.findings(&target.name));
        let shortfall = Some(UNPROVEN.to_owned());
        *edits.table(&target.name) = TableEdits { rows, aside: left_out.aside, shortfall, ..TableEdits::default() };
        displaced.push((&target.name, left_out.displaced));
    }
    let built = edits.schema.clone().map(|entries| Schema::build(entries, plan.schema().encoding()).0);
    let schema = built.as_ref().unwrap_or(plan.schema());
    let displaced: Vec<_> = displaced.into_iter().filter_map(|(name, rows)| Some((schema.find(name)?, rows))).collect();
    children::follow(schema, &displaced, &mut edits);
    Ok(edits)
}

fn restore(plan: &Plan, target: &Target, dead: &DeadRows<'_>) -> Result<(Vec<NewRow>, LeftOut)> {
    let (mut today, mut left_out) = (Today::read(plan, target)?, LeftOut::default());
    let mut candidates = Vec::new();
    for row in dead.of_table(&target.name) {
        today.note_rowid(row.rowid);
        match Candidate::carved(target, row) {
            Ok(candidate) => candidates.push(candidate),
            Err(reason) => left_out.count(reason),
        }
    }
    for backup in plan.backups_of(target.live) {
        candidates.extend(today.lacking(backup, &mut left_out)?);
    }
    Ok((choose::rows(target, today, candidates, &mut left_out), left_out))
}

fn put_back(target: &Target, rows: &[NewRow]) -> String {
    let from_backups = rows.iter().filter(|row| row.origin == Origin::Backup).count() as u64;
    let is_partial = |row: &&NewRow| row.note.as_ref().is_some_and(|note| note.kind == NoteKind::Partial);
    let mut message = format!("{} went back into {}", counted(rows.len() as u64, "deleted row"), target.name);
    for (count, what) in [
        (from_backups, "from a backup"),
        (rows.iter().filter(is_partial).count() as u64, "without a value or under a new rowid"),
    ] {
        if count > 0 {
            message += &format!(", {} of them {what}", number(count));
        }
    }
    message
}
