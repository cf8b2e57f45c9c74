//! What happened to a file.

use std::collections::BTreeSet;

use super::{list, number};
use crate::cli::console::Text;
use crate::finding::{Code, Finding, Severity};
use crate::report::Assessment;
use crate::terminal::DOUBTFUL;

/// The incidents; then one line for each kind of finding, the gravest first.
pub fn damage(text: &mut Text, assessment: &Assessment) {
    if !assessment.incidents.is_empty() {
        text.heading(DOUBTFUL, "What happened");
    }
    for incident in &assessment.incidents {
        text.line(format!("  - {}", incident.summary));
        if !incident.likely_cause.is_empty() {
            text.line(format!("    {}", incident.likely_cause));
        }
    }
    let mut seen = BTreeSet::new();
    let shown = |finding: &&Finding| finding.severity > Severity::Info || decides_rows(finding.code);
    let firsts = assessment.findings.iter().filter(shown).filter(|finding| seen.insert(finding.code));
    let line = |first: &Finding| {
        let owner = first.owner.as_ref().filter(|owner| !first.message.contains(*owner));
        let owner = owner.map(|owner| format!("{owner}: ")).unwrap_or_default();
        let others = assessment.findings.iter().filter(|finding| finding.code == first.code).count() as u64 - 1;
        let more = if others > 0 { format!(", and {} more", number(others)) } else { String::new() };
        format!("{owner}{} ({}{more})", first.message, first.code.name())
    };
    list(text, "Findings", firsts.map(line));
    let unused = assessment.findings.iter().filter(|finding| finding.code == Code::InputUnused);
    list(text, "Given, but of no use", unused.map(|finding| &finding.message));
}

/// No damage, but it tells which state of the database is being read.
fn decides_rows(code: Code) -> bool {
    matches!(code, Code::AsOf | Code::WalApplied | Code::WalUncommitted | Code::JournalRolledBack | Code::LogIgnored)
}
