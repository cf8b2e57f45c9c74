//! What comes back of each table.

use std::collections::BTreeMap;

use super::{counted, list, number};
use crate::cli::console::Column::{Left, Right};
use crate::cli::console::Text;
use crate::report::{Assessment, Origin, SkippedRange, TableReport, TableStatus};
use crate::terminal::{BAD, DOUBTFUL, PLAIN};
use crate::words::listed;

/// With more tables than this, the complete ones are only counted.
const TABLES_SHOWN: usize = 40;
/// With more tables than this in doubt for one reason, they share a line.
const ALIKE_SHOWN: usize = 5;
const RANGES_SHOWN: usize = 4;
const SAMPLE_WIDTH: usize = 24;
const SAMPLE_COLUMNS: usize = 8;

pub fn tables(text: &mut Text, assessment: &Assessment) {
    let sound = |table: &TableReport| table.status == TableStatus::Complete;
    let mut shown: Vec<_> = assessment.tables.iter().filter(|(_, table)| !(table.internal && sound(table))).collect();
    let (own, internal) = (shown.len(), assessment.tables.len() - shown.len());
    if own > TABLES_SHOWN {
        shown.retain(|(_, table)| !sound(table));
    }
    let hidden = own - shown.len();
    // Tables that show no damage of their own, and are doubted for one reason that concerns them all.
    let reason = |table: &TableReport| match &table.skipped_ranges[..] {
        [first, rest @ ..]
            if table.rows_lost().is_none()
                && table.noted_rows + table.rejected_rows == 0
                && table.sample_rows.is_empty()
                && !table.excluded =>
        {
            rest.iter()
                .chain([first])
                .all(|it| it.reason == first.reason && it.pages.is_empty())
                .then_some(first.reason)
        }
        _ => None,
    };
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    shown
        .iter()
        .filter_map(|it| Some((reason(it.1)?, *it)))
        .for_each(|(reason, table)| alike.entry(reason).or_default().push(table));
    alike.retain(|_, tables| tables.len() > ALIKE_SHOWN);
    shown.retain(|(_, table)| reason(table).is_none_or(|reason| !alike.contains_key(&reason)));
    text.gap();
    if !shown.is_empty() {
        let columns = [
            Left("table"),
            Right("rows back"),
            Right("rows lost"),
            Right("noted"),
            Right("set aside"),
            Left("status"),
            Left("taken from"),
        ];
        text.table(&columns, &shown.iter().map(|(name, table)| row(name, table)).collect::<Vec<_>>());
    }
    for (reason, tables) in &alike {
        let (count, rows) =
            (counted(tables.len() as u64, "table"), counted(tables.iter().map(|it| it.1.rows).sum(), "row"));
        let names = listed(tables.iter().map(|it| it.0));
        text.styled(
            DOUBTFUL,
            format!("  {count} with {rows} may lack some, for one reason ({}): {names}", reason.name()),
        );
    }
    for (count, noun) in [(hidden, "other table"), (internal, "internal table")] {
        if count > 0 {
            text.line(format!("  ({}: complete)", counted(count as u64, noun)));
        }
    }
    let mut gaps = BTreeMap::<_, Vec<_>>::new();
    let may_lack_rows =
        |table: &TableReport| !table.skipped_ranges.is_empty() && !table.excluded && table.rows_lost() != Some(0);
    shown
        .iter()
        .filter(|(_, table)| may_lack_rows(table))
        .for_each(|(name, table)| gaps.entry(ranges(table)).or_default().push(name));
    let mut gaps: Vec<_> = gaps.into_iter().map(|(ranges, names)| format!("{}: {ranges}", listed(names))).collect();
    gaps.sort();
    list(text, "Where rows are or may be missing", gaps);
    for (name, table) in shown.iter().filter(|(_, table)| !table.sample_rows.is_empty()).take(TABLES_SHOWN) {
        text.heading(PLAIN, format!("First rows of {name}, whose definition is lost (--schema can supply it)"));
        table.sample_rows.iter().for_each(|row| text.line(format!("  {}", sample(row))));
    }
}

fn row(name: &str, table: &TableReport) -> (anstyle::Style, Vec<String>) {
    let unless_zero = |count| if count == 0 { String::new() } else { number(count) };
    let (style, status) = match table.status {
        _ if table.excluded => (PLAIN, "left out"),
        TableStatus::Complete => (PLAIN, table.status.name()),
        TableStatus::Partial => (DOUBTFUL, table.status.name()),
        TableStatus::Lost => (BAD, table.status.name()),
    };
    let lost = if table.excluded { "-".into() } else { table.rows_lost().map_or("unknown".into(), number) };
    let mut origins = Vec::new();
    if table.origins.iter().any(|(&origin, &rows)| origin != Origin::Table && rows > 0) {
        let name = |origin: &Origin| origin.name().replace('_', " ");
        origins.extend(table.origins.iter().map(|(origin, &rows)| format!("{} {}", name(origin), number(rows))));
    }
    if table.derived && !table.excluded {
        origins.push("other tables, so not in the total".to_owned());
    }
    let (noted, rejected) = (unless_zero(table.noted_rows), unless_zero(table.rejected_rows));
    (style, vec![name.into(), number(table.rows), lost, noted, rejected, status.into(), origins.join(", ")])
}

fn ranges(table: &TableReport) -> String {
    let mut shown: Vec<_> = table.skipped_ranges.iter().take(RANGES_SHOWN).map(range).collect();
    if table.skipped_ranges.len() > RANGES_SHOWN {
        shown.push(counted((table.skipped_ranges.len() - RANGES_SHOWN) as u64, "more range"));
    }
    shown.join("; ")
}

fn range(range: &SkippedRange) -> String {
    match (range.rowids_text(), range.first_key.as_deref().map(sample), range.last_key.as_deref().map(sample)) {
        (Some(rowids), ..) => rowids,
        (.., Some(first), Some(last)) => format!("keys between ({first}) and ({last})"),
        (.., Some(first), None) => format!("keys after ({first})"),
        (.., None, Some(last)) => format!("keys before ({last})"),
        _ => "anywhere".into(),
    }
}

fn sample(values: &[String]) -> String {
    let cut = |value: &String| match value.char_indices().nth(SAMPLE_WIDTH) {
        Some((end, _)) => format!("{}…", &value[..end]),
        None => value.clone(),
    };
    let more = (values.len() > SAMPLE_COLUMNS).then(|| "…".to_owned());
    values.iter().take(SAMPLE_COLUMNS).map(cut).chain(more).collect::<Vec<_>>().join(", ")
}

/// The tables that hold the user's own rows, each row once.
fn counted_tables(assessment: &Assessment) -> impl Iterator<Item = &TableReport> {
    assessment.tables.values().filter(|table| !table.internal && !table.derived && !table.excluded)
}

/// Whether any row is back in a table that has its own name.
pub fn has_named_rows(assessment: &Assessment) -> bool {
    counted_tables(assessment).any(|table| table.rows > 0 && table.sample_rows.is_empty())
}

/// "1,200 rows in 3 tables".
pub fn rows_back(assessment: &Assessment) -> String {
    let rows = counted_tables(assessment).map(|table| table.rows).sum();
    format!("{} in {}", counted(rows, "row"), counted(counted_tables(assessment).count() as u64, "table"))
}

/// A clause that says why a result is not complete.
pub fn shortfall(assessment: &Assessment) -> String {
    let lost = counted_tables(assessment).filter_map(TableReport::rows_lost).fold(0, u64::saturating_add);
    let unknown = counted_tables(assessment).filter(|table| table.rows_lost().is_none()).count() as u64;
    let partial = counted_tables(assessment).map(|table| table.partial_rows).sum();
    let noted = counted_tables(assessment).map(|table| table.noted_rows).sum::<u64>().saturating_sub(partial);
    let unproven = assessment.findings.iter().filter(|it| it.code == crate::Code::IndexUnproven).count() as u64;
    let indexes = if unproven == 1 { "1 index".to_owned() } else { format!("{} indexes", number(unproven)) };
    let parts = [
        (lost, format!("{} lost", counted(lost, "row"))),
        (unknown, format!("rows possibly missing from {}", counted(unknown, "table"))),
        (partial, format!("values lost from {}", counted(partial, "row"))),
        (noted, format!("{} noted as possibly inexact", counted(noted, "row"))),
        (assessment.cells.lost_and_found, format!("{} set aside", counted(assessment.cells.lost_and_found, "record"))),
        (unproven, format!("{indexes} for the application to rebuild")),
    ];
    let parts: Vec<_> = parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, part)| part).collect();
    let has_rejected = counted_tables(assessment).any(|table| table.rejected_rows > 0);
    if parts.is_empty() && has_rejected {
        "rows set aside".into()
    } else if parts.is_empty() {
        let cause = assessment.findings.iter().find(|it| it.severity == crate::Severity::Loss);
        format!(
            "no proof that nothing is lost{}",
            cause.map(|it| format!(" (see {} above)", it.code.name())).unwrap_or_default()
        )
    } else {
        parts.join(", ")
    }
}
