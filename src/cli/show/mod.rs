//! The parts of the output for people that several commands share.

mod damage;
mod holders;
mod tables;

pub use damage::damage;
pub use holders::{holders, save_deleted_log};
pub use tables::{rows_back, shortfall, tables};

use super::console::{DOUBTFUL, Text};
use crate::report::ForeignKeyViolation;

/// Lines of one list on the terminal. The JSON has them all.
const LISTED: usize = 12;

/// A titled list, or nothing if it has no items.
pub fn list(text: &mut Text, title: &str, items: impl IntoIterator<Item = impl AsRef<str>>) {
    let items: Vec<_> = items.into_iter().collect();
    if !items.is_empty() {
        text.heading(DOUBTFUL, title);
        items.iter().take(LISTED).for_each(|item| text.line(format!("  - {}", item.as_ref())));
    }
    if items.len() > LISTED {
        text.line(format!("  … and {} more; --json lists them", number((items.len() - LISTED) as u64)));
    }
}

pub fn violations(text: &mut Text, violations: &[ForeignKeyViolation]) {
    let line =
        |it: &ForeignKeyViolation| format!("{}: {} with no parent in {}", it.table, counted(it.rows, "row"), it.parent);
    list(text, "Foreign-key violations", violations.iter().map(line));
}

/// With thousands apart.
pub fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// "1 row", "2,000 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}
