use std::path::PathBuf;

use clap::Args;

use crate::cli::args::ReadArgs;
use crate::cli::bars::Bars;
use crate::cli::console::Column::{Left, Right};
use crate::cli::console::{self, Text};
use crate::cli::shell::{Invocation, free_output_name};
use crate::cli::show::{counted, number};
use crate::cli::{Status, show};
use crate::error::Result;
use crate::plan::RecoveryOptions;
use crate::report::TableStatus;
use crate::runbook::{self, Age, AgeOrigin, Candidate, MergeAdvice, RankOptions, Ranking, Verdict};
use crate::source::ReadOptions;
use crate::terminal::{BAD, DOUBTFUL, GOOD, PLAIN};

/// Tables that get a column of their own.
const TABLES_SHOWN: usize = 4;

/// Say which of several copies to recover from, and why
///
/// The choice is the newest copy whose tables all come back whole. Content decides that, never a file's name.
#[derive(Args)]
#[command(after_help = "Examples:
  sqlite-rescue rank state.db backups
  sqlite-rescue rank state.db* --require sessions --require messages

Exit status: 0 a copy is whole, 3 none is, 1 failed")]
pub struct Rank {
    /// Databases, compressed copies, snapshots, or folders of them
    #[arg(value_name = "CANDIDATE", required = true)]
    candidates: Vec<PathBuf>,
    /// Only this table must come back whole; repeatable
    #[arg(long, value_name = "TABLE")]
    require: Vec<String>,
    /// Print the ranking as one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    read: ReadArgs,
}

impl Rank {
    pub(super) fn run(self) -> Result<Status> {
        let options = RankOptions { read: self.read.options(), require: self.require };
        let ranking = runbook::rank(&self.candidates, &options, &Bars::new())?;
        if self.json { console::print_json(&ranking) } else { describe(&ranking, options).print() }?;
        Ok(Status::done_if(ranking.choice.is_some()))
    }
}

fn describe(ranking: &Ranking, options: RankOptions) -> Text {
    let mut text = Text::default();
    let (copies, others): (Vec<_>, Vec<_>) = ranking.candidates.iter().partition(|it| it.verdict < Verdict::Unrelated);
    if !copies.is_empty() {
        let tables = tables_to_show(&copies, &options.require);
        let mut columns = vec![Left("copy"), Right("age"), Left("by"), Right("rows")];
        columns.extend(tables.iter().map(|name| Right(name)).chain([Left("verdict")]));
        text.table(&columns, &copies.iter().map(|copy| row(copy, &tables)).collect::<Vec<_>>());
    }
    show::list(&mut text, "Passed over", others.iter().map(|it| format!("{}: {}", it.path.display(), it.reason)));
    match &ranking.choice {
        Some(choice) => text.heading(GOOD, format!("The newest whole copy is {}.", choice.display())),
        None => text.heading(BAD, "No copy is whole."),
    }
    if let Some(merge) = ranking.merge.as_ref().filter(|merge| merge.parted) {
        let is_partial =
            |copy: &&Candidate| copy.health.loss_detected && [&merge.current, &merge.other].contains(&&copy.path);
        advise_merge(&mut text, merge, &options.read, copies.iter().any(is_partial));
        text.gap();
        text.line("Or keep one copy alone, and give up the other's rows.");
    }
    advise_salvage(&mut text, ranking, &copies, &options);
    if let Some(merge) = ranking.merge.as_ref().filter(|merge| !merge.parted) {
        text.gap();
        advise_merge(&mut text, merge, &options.read, true);
    }
    text
}

fn advise_merge(text: &mut Text, merge: &MergeAdvice, read: &ReadOptions, allow_partial: bool) {
    let (current, other) = (merge.current.display(), merge.other.display());
    text.line(format!(
        "{current} has {} that {other} lacks, and lacks {} of its rows.",
        counted(merge.only_current, "row"),
        number(merge.only_other)
    ));
    let command = Invocation::ours("merge")
        .path(&merge.current)
        .path(&merge.other)
        .key(read)
        .option("--output", [free_output_name()]);
    let purpose = if merge.parted {
        "Each was written to after they parted. To keep the rows of both:"
    } else {
        "Unless those were deleted on purpose, keep the rows of both:"
    };
    text.command(purpose, &command.flag_if(allow_partial, "--allow-partial"));
}

fn advise_salvage(text: &mut Text, ranking: &Ranking, copies: &[&Candidate], options: &RankOptions) {
    let salvage = |source: &PathBuf, backup: &Option<PathBuf>, allow_partial| {
        let backups = backup.iter().cloned().collect();
        let mut recovery = RecoveryOptions { read: options.read.clone(), backups, ..Default::default() };
        let donor = copies.iter().find(|copy| copy.path == *source).and_then(|copy| copy.schema.clone());
        recovery.read.schema = donor.or(recovery.read.schema);
        let command = Invocation::ours("salvage").path(source).recovery(&recovery);
        command.option("--output", [free_output_name()]).flag_if(allow_partial, "--allow-partial")
    };
    let Some(best) = &ranking.recommendation else { return };
    let (source, rows) = (best.source.display(), counted(best.rows, "row"));
    let filled =
        best.backup.as_ref().map(|it| format!(", with its gaps filled from {},", it.display())).unwrap_or_default();
    let command = salvage(&best.source, &best.backup, best.allow_partial);
    match copies.first().filter(|first| first.whole) {
        Some(choice) if choice.path == best.source => {
            let has_parted = ranking.merge.as_ref().is_some_and(|merge| merge.parted);
            text.command(if has_parted { "For that:" } else { "Next:" }, &command);
        }
        Some(choice) => {
            let gain = match best.rows > choice.rows {
                true => format!("more: {rows} against {}", number(choice.rows)),
                false => format!("the same {rows}, with the updates that were made since"),
            };
            text.command(format!("The newer {source}{filled} gives {gain}."), &command);
            let exact = salvage(&choice.path, &None, choice.health.loss_detected);
            text.command("Or, for the exact state at the older time:", &exact);
        }
        None => text.command(format!("{source}{filled} gives the most, {rows}:"), &command),
    }
}

/// The required tables; or else those with loss somewhere, and then the largest.
fn tables_to_show<'a>(copies: &[&'a Candidate], required: &[String]) -> Vec<&'a str> {
    let wanted = |name: &str| required.is_empty() || required.iter().any(|it| it.eq_ignore_ascii_case(name));
    let mut tables: Vec<_> =
        copies.iter().flat_map(|copy| &copy.health.tables).filter(|(name, _)| wanted(name)).collect();
    tables.sort_by_key(|(_, table)| (table.status == TableStatus::Complete, std::cmp::Reverse(table.rows)));
    let mut names = Vec::new();
    for (name, _) in tables {
        if names.len() < TABLES_SHOWN.max(required.len()) && !names.contains(&name.as_str()) {
            names.push(name);
        }
    }
    names
}

fn row(copy: &Candidate, tables: &[&str]) -> (anstyle::Style, Vec<String>) {
    let (style, verdict) = match copy.verdict {
        Verdict::Whole => (PLAIN, "whole"),
        Verdict::Partial => (DOUBTFUL, "partial"),
        Verdict::Empty => (DOUBTFUL, "empty"),
        Verdict::Unrelated | Verdict::Unreadable => (BAD, "unusable"),
    };
    let origin = copy.age.as_ref().map_or("", |age| match age.origin {
        AgeOrigin::Name => "name",
        AgeOrigin::Mtime => "mtime",
        AgeOrigin::Content => "content",
    });
    let age = copy.age.as_ref().map(age).unwrap_or_default();
    let mut cells = vec![copy.path.display().to_string(), age, origin.into(), number(copy.rows)];
    cells.extend(tables.iter().map(|&name| match copy.health.tables.get(name) {
        Some(table) if table.status == TableStatus::Complete => number(table.rows),
        Some(table) => format!("{} {}", table.status.name(), number(table.rows)),
        None => "-".into(),
    }));
    let donor = copy.schema.as_ref().map(|it| format!(", with the schema of {}", it.display())).unwrap_or_default();
    cells.push(format!("{verdict} ({}{donor})", copy.reason));
    (style, cells)
}

fn age(age: &Age) -> String {
    match age.seconds / 60 {
        ..0 => "future".into(),
        minutes @ 0..120 => format!("{minutes} min"),
        minutes @ 120..2880 => format!("{} h", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }
}
