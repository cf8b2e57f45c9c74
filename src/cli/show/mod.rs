//! The parts of the output for people that several commands share.

mod damage;
mod holders;
mod summary;
mod tables;

pub use damage::damage;
pub use holders::{holders, save_deleted_log};
pub use summary::summary;
pub use tables::{has_named_rows, rows_back, shortfall, tables};

use super::console::Text;
use crate::report::ForeignKeyViolation;
use crate::terminal::DOUBTFUL;
pub use crate::words::{counted, number};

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

/// Statements to copy, so none is left out.
pub fn statements(text: &mut Text, title: &str, statements: &[String]) {
    if !statements.is_empty() {
        text.heading(DOUBTFUL, title);
        statements.iter().for_each(|statement| text.line(format!("  {statement}")));
    }
}

pub fn violations(text: &mut Text, violations: &[ForeignKeyViolation]) {
    let line =
        |it: &ForeignKeyViolation| format!("{}: {} with no parent in {}", it.table, counted(it.rows, "row"), it.parent);
    list(text, "Foreign-key violations", violations.iter().map(line));
}

/// Whether nothing is wrong but that a log is deleted or the file is being written to.
pub fn is_sound_on_disk(found: &crate::Assessment) -> bool {
    use crate::{Code, Severity};
    found
        .findings
        .iter()
        .all(|it| it.severity == Severity::Info || matches!(it.code, Code::WalDeleted | Code::SourceChanged))
}
