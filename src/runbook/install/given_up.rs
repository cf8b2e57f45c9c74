//! What the target has and the result lacks.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::{Plan, RecoveryOptions};
use crate::progress::Progress;
use crate::source::{ReadOptions, Source};

/// The rows of one of the target's tables that only the kept copy will have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GivenUp {
    /// The table.
    pub table: String,
    /// Rows that the result lacks.
    pub rows: u64,
    /// Rows that the result has with other values.
    pub changed: u64,
}

#[derive(Default)]
pub struct Comparison {
    pub given_up: Vec<GivenUp>,
    /// Why the result is probably not what the application needs.
    pub alarm: Option<String>,
    /// The result is encrypted, and there is no key for it.
    pub lacks_key: bool,
}

/// A target that cannot be read has no rows to give up.
pub fn compare(recovered: &Path, target: &Path, read: ReadOptions, progress: &dyn Progress) -> Comparison {
    let options = RecoveryOptions { read, ..RecoveryOptions::default() };
    let open = |path| Plan::build(Arc::new(Source::open(path, &options.read).ok()?), &options, progress).ok();
    // A result that has been verified is unreadable only for want of its key.
    let Some(new) = open(recovered) else { return Comparison { lacks_key: true, ..Comparison::default() } };
    let old = open(target);
    let is_ours = |name: &&str| ["salvage_notes", "lost_and_found", "recovered_"].iter().any(|it| name.starts_with(it));
    let [new_tables, old_tables] = [Some(&new), old.as_ref()].map(|plan| {
        let names = plan.into_iter().flat_map(Plan::own_tables).map(|(_, name)| name).filter(|name| !is_ours(name));
        names.map(str::to_ascii_lowercase).collect::<std::collections::BTreeSet<_>>()
    });
    let alarm = match () {
        () if new_tables.is_empty() => Some("The result has none of an application's tables."),
        () if !old_tables.is_empty() && new_tables.is_disjoint(&old_tables) => {
            Some("The result has no table in common with the target.")
        }
        () => None,
    };
    let differences = old.map(|old| old.differences(&new)).unwrap_or_default();
    let given_up =
        differences.into_iter().map(|it| GivenUp { rows: it.unmatched(0), changed: it.changed, table: it.table });
    Comparison {
        given_up: given_up.filter(|it| it.rows + it.changed > 0).collect(),
        alarm: alarm.map(|it| format!("{it} The application will not find its data in it.")),
        lacks_key: false,
    }
}
