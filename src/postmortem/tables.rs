//! What comes back of each table.

use std::cmp::Reverse;

use super::budget;
use crate::report::{Assessment, Origin, SkippedRange, TableReport, TableStatus};
use crate::words::{counted, number};

const TABLES_SHOWN: usize = 200;
const RANGES_SHOWN: usize = 6;
const PAGES_SHOWN: usize = 3;
const SAMPLES_SHOWN: usize = 3;

pub struct TableRow {
    pub name: String,
    pub status: &'static str,
    pub rows: String,
    pub lost: String,
    pub noted: String,
    /// The share of its rows that comes back, in percent, if that is known.
    pub share: Option<u64>,
    pub ranges: Vec<Range>,
    pub remarks: Vec<String>,
}

pub struct Range {
    pub keys: String,
    pub reason: &'static str,
    pub pages: Vec<u32>,
}

pub struct Tables {
    /// The worst first.
    pub rows: Vec<TableRow>,
    pub left_out: Option<String>,
    pub rows_back: u64,
    pub rows_lost: u64,
    pub rows_noted: u64,
    /// Tables of which nothing proves how many rows they had.
    pub uncounted: u64,
}

impl Tables {
    pub fn of(assessment: &Assessment, include_data: bool) -> Self {
        let is_routine =
            |table: &TableReport| table.internal && (table.derived || table.status == TableStatus::Complete);
        let mut shown: Vec<_> = assessment.tables.iter().filter(|(_, table)| !is_routine(table)).collect();
        let internal = (assessment.tables.len() - shown.len()) as u64;
        shown.sort_by_key(|(_, table)| (table.excluded, Reverse(table.status), table.internal, Reverse(table.rows)));
        let notes = [
            (shown.len().saturating_sub(TABLES_SHOWN) as u64, "more table", ""),
            (internal, "internal table", " (complete, or rebuilt by a salvage)"),
        ];
        let notes =
            Vec::from_iter(notes.iter().filter(|it| it.0 > 0).map(|(count, noun, why)| counted(*count, noun) + why));
        let own = || assessment.tables.values().filter(|table| !table.internal && !table.derived && !table.excluded);
        Self {
            rows: shown.iter().take(TABLES_SHOWN).map(|(name, table)| row(name, table, include_data)).collect(),
            left_out: (!notes.is_empty()).then(|| format!("Not shown: {}.", notes.join(" and "))),
            rows_back: own().map(|table| table.rows).sum(),
            rows_lost: own().filter_map(TableReport::rows_lost).fold(0, u64::saturating_add),
            rows_noted: own().map(|table| table.noted_rows).sum(),
            uncounted: own().filter(|table| table.rows_lost().is_none()).count() as u64,
        }
    }
}

fn row(name: &str, table: &TableReport, include_data: bool) -> TableRow {
    let lost = table.rows_lost().filter(|_| !table.excluded);
    let ranges = if table.excluded { &[][..] } else { &table.skipped_ranges };
    let mut remarks = Vec::new();
    if ranges.len() > RANGES_SHOWN {
        remarks.push(format!("and {}", counted((ranges.len() - RANGES_SHOWN) as u64, "more range")));
    }
    for (origin, &rows) in table.origins.iter().filter(|(origin, rows)| **origin != Origin::Table && **rows > 0) {
        remarks.push(format!("{} {}", counted(rows, "row"), provenance(*origin)));
    }
    if table.rejected_rows > 0 {
        remarks.push(format!("{} set aside", counted(table.rejected_rows, "row")));
    }
    let samples = table.sample_rows.iter().filter(|_| include_data).take(SAMPLES_SHOWN);
    remarks.extend(samples.map(|sample| format!("sample: {}", budget::name(&sample.join(", ")))));
    let share = |lost: u64| (u128::from(table.rows) * 100).checked_div(u128::from(table.rows) + u128::from(lost));
    TableRow {
        name: budget::name(name),
        status: if table.excluded { "excluded" } else { table.status.name() },
        rows: number(table.rows),
        lost: lost.map_or("unknown".to_owned(), number),
        noted: number(table.noted_rows),
        share: lost.map(|lost| share(lost).unwrap_or(100) as u64),
        ranges: ranges.iter().take(RANGES_SHOWN).map(|it| range(it, include_data)).collect(),
        remarks,
    }
}

fn provenance(origin: Origin) -> &'static str {
    match origin {
        Origin::Table => "from its own pages",
        Origin::Index => "rebuilt from indexes",
        Origin::Search => "rebuilt from a search table or its content",
        Origin::Log => "from earlier images in a log",
        Origin::FreePage => "from free space",
        Origin::Backup => "from a backup",
        Origin::Other => "from the other file of a merge",
        Origin::Placeholder => "made up as parents",
    }
}

fn range(range: &SkippedRange, include_data: bool) -> Range {
    // The keys of a WITHOUT ROWID table are row values.
    let key = |key: &Option<Vec<String>>| {
        key.as_ref().map_or("the end".to_owned(), |it| format!("({})", budget::name(&it.join(", "))))
    };
    let has_keys = range.first_key.is_some() || range.last_key.is_some();
    let keys = match range.rowids_text() {
        Some(rowids) => rowids,
        _ if has_keys && include_data => format!("keys between {} and {}", key(&range.first_key), key(&range.last_key)),
        _ if has_keys => "a range of keys".to_owned(),
        _ => "anywhere".to_owned(),
    };
    Range { keys, reason: range.reason.name(), pages: range.pages.iter().copied().take(PAGES_SHOWN).collect() }
}
