//! Finds the complaints of the checks that are no fault of the output's, but come from the bundled SQLite computing
//! otherwise than the application's did. A sound structure outranks that arithmetic.

use super::indexes::{self, Copied};
use super::load::Loaded;
use super::{Attempt, violations};
use crate::salvage::sqlite::Outcome;
use crate::salvage::verify::{Checks, Exceptions};

/// Adds to `exceptions` what explains the complaints, and to the complaints any index that is found to be out of date.
pub fn find(attempt: &Attempt<'_>, loaded: &Loaded, checks: &mut Checks, exceptions: &mut Exceptions) -> Outcome<()> {
    let schema = attempt.schema();
    let copied =
        attempt.catalog.entries().filter(|(id, _)| schema.index(*id).is_some() && !loaded.unfilled.contains(id));
    for (id, entry) in copied {
        if exceptions.indexes.contains_key(&entry.name)
            || !(checks.is_cut_short || checks.disagreeing.contains(&entry.name))
        {
            continue;
        }
        match indexes::judge_copy(attempt, loaded, id)? {
            Copied::Unremarkable => {}
            Copied::Explained(exception) => {
                checks.disagreeing.remove(&entry.name);
                exceptions.indexes.insert(entry.name.clone(), exception);
            }
            Copied::Drifted => drop(checks.disagreeing.insert(entry.name.clone())),
        }
    }

    for id in checks.suspects.iter().filter_map(|name| schema.find(name)) {
        let warnings = violations::checks_broken_by_exact_rows(attempt, id)?;
        if !warnings.is_empty() {
            exceptions.broken_checks.insert(schema.name(id).to_owned(), warnings);
        }
    }
    exceptions.runs_checks_as_queries |= checks.check_uses_clock || !exceptions.broken_checks.is_empty();
    Ok(())
}
