//! The findings, in one group for each code.

use super::budget;
use crate::finding::{Code, Finding, Findings};
use crate::words::number;

/// Findings that the page lists, shared among the codes.
const SHOWN: usize = 1_500;

pub struct Group {
    pub code: Code,
    /// Of its gravest finding.
    pub severity: &'static str,
    pub count: String,
    pub rows: Vec<FindingRow>,
    pub more: Option<String>,
}

pub struct FindingRow {
    pub page: Option<u32>,
    pub owner: String,
    pub message: String,
}

/// `sorted` has the gravest first, and so has the result. `all` knows how many were only counted.
pub fn groups(sorted: &[Finding], all: &Findings) -> Vec<Group> {
    let mut by_code: Vec<Vec<&Finding>> = Vec::new();
    for finding in sorted {
        match by_code.iter_mut().find(|group| group[0].code == finding.code) {
            Some(group) => group.push(finding),
            None => by_code.push(vec![finding]),
        }
    }
    let each = SHOWN / by_code.len().max(1);
    let row = |finding: &&Finding| FindingRow {
        page: finding.page,
        owner: budget::name(finding.owner.as_deref().unwrap_or_default()),
        message: budget::clip(&finding.message, 400),
    };
    let group = |findings: Vec<&Finding>| {
        let (first, rows) = (findings[0], Vec::from_iter(findings.iter().take(each).map(row)));
        let count = all.count(first.code).max(findings.len());
        let more = (count > rows.len()).then(|| number((count - rows.len()) as u64));
        Group { code: first.code, severity: first.severity.name(), count: number(count as u64), rows, more }
    };
    by_code.into_iter().map(group).collect()
}
