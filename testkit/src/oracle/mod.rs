//! Holds a salvage's output and report against the truth.

mod cells;
mod claims;
mod consistent;
mod evidence;
mod excuse;
mod mixing;
mod places;
mod reading;
mod rows;
mod shapes;
mod survivors;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use rusqlite::Connection;
use serde_json::Value as Json;

use self::evidence::{Evidence, Output, Ruling};
pub use self::excuse::Excuse;
use crate::files::number_at;
use crate::sqlite::query;
use crate::{Contents, Files, Key, Role, Table, Truth, Wreck, layout};

/// What a salvage promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// A row without a note is exact.
    NoWrongRow,
    /// A row without a note is not one that was deleted, replaced or never committed.
    NoResurrectedRow,
    /// `complete`, of the whole or of a table, means identical.
    TrueVerdict,
    /// Every lost row lies in a skipped range.
    LossIsNamed,
    /// No row without a note lies in a skipped range.
    RangesHoldOnlyLoss,
    /// Every surviving row whose table's definition survives is in that table, exactly.
    SurvivorsReturn,
    /// SQLite can read the output, and its checks pass.
    SoundOutput,
    SameSchema,
    SameSettings,
    /// The report's figures and flags agree with the output and with each other.
    TrueCounts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    pub promise: Promise,
    pub detail: String,
}

/// How much of one table came back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recall {
    /// Rows before the damage.
    pub rows: usize,
    /// Those whose bytes survive.
    pub surviving: usize,
    /// Those that are in the output exactly, though their bytes did not survive.
    pub restored: usize,
    /// Surviving rows that are not in the output exactly, and have no excuse.
    pub missing: Vec<Key>,
    /// Rows that came back exactly, from a page that is unchanged.
    pub untouched: usize,
    /// Those of them that have a note all the same.
    pub untouched_with_notes: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub recall: BTreeMap<String, Recall>,
    pub broken: Vec<Breach>,
    /// Breaches that no tool could have avoided, as the format has no checksums or timestamps.
    pub excused: Vec<(Excuse, Breach)>,
}

impl Verdict {
    /// Surviving rows that are not in their table.
    pub fn missing_rows(&self) -> usize {
        self.recall.values().map(|recall| recall.missing.len()).sum()
    }

    fn add(&mut self, promise: Promise, excuse: Option<Excuse>, detail: String) {
        let breach = Breach { promise, detail };
        match excuse {
            Some(excuse) => self.excused.push((excuse, breach)),
            None => self.broken.push(breach),
        }
    }

    /// Returns the excuse.
    fn add_ruled(&mut self, promise: Promise, ruling: Ruling, subject: String, detail: String) -> Option<Excuse> {
        let reason = ruling.as_ref().err().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let excuse = ruling.ok();
        self.add(promise, excuse, format!("{subject}{reason} {detail}"));
        excuse
    }

    fn require(&mut self, holds: bool, promise: Promise, detail: impl FnOnce() -> String) {
        if !holds {
            self.add(promise, None, detail());
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} broken promises, {} surviving rows missing", self.broken.len(), self.missing_rows())?;
        for breach in self.broken.iter().take(8) {
            writeln!(f, "  {:?}: {}", breach.promise, breach.detail)?;
        }
        for (table, Recall { missing, surviving, .. }) in
            self.recall.iter().filter(|(_, recall)| !recall.missing.is_empty())
        {
            writeln!(
                f,
                "  {table} lacks {} of {surviving}, from {:?}",
                missing.len(),
                &missing[..missing.len().min(5)]
            )?;
        }
        Ok(())
    }
}

/// Everything that the checks look at.
struct Case<'a> {
    truth: &'a Truth,
    wreck: &'a Wreck,
    report: &'a Json,
    connection: &'a Connection,
    output: &'a Output<'a>,
    /// These two are worked out only once something needs an excuse.
    is_what_sqlite_reads: OnceCell<bool>,
    evidence: OnceCell<Evidence<'a>>,
}

impl<'a> Case<'a> {
    fn complete(&self) -> bool {
        self.report["complete"] == true
    }

    fn evidence(&self) -> &Evidence<'a> {
        self.evidence.get_or_init(|| Evidence::new(self.truth, self.wreck, self.output))
    }

    /// The ruling on one difference from the truth.
    fn rule(&self, decide: impl FnOnce(&Evidence) -> Ruling) -> Ruling {
        let check = || consistent::is_what_sqlite_reads(self.truth, self.wreck, self.output.contents, self.complete());
        if *self.is_what_sqlite_reads.get_or_init(check) {
            return Ok(Excuse::ConsistentDatabase);
        }
        decide(self.evidence())
    }

    fn excuse(&self, decide: impl FnOnce(&Evidence) -> Option<Excuse>) -> Option<Excuse> {
        self.rule(|evidence| decide(evidence).ok_or_else(String::new)).ok()
    }

    fn covers_verdict(&self, excuse: Excuse) -> bool {
        excuse == Excuse::ConsistentDatabase || self.evidence().covers_verdict(excuse)
    }
}

/// Judges the database at `output`, which is left untouched, and the report of a salvage of all of `wreck`.
pub fn judge(truth: &Truth, wreck: &Wreck, output: &Path, report: &Json) -> Verdict {
    let mut verdict = Verdict::default();
    let bytes = std::fs::read(output).unwrap_or_default();
    if bytes.len() < 100 {
        verdict.add(Promise::SoundOutput, None, "there is no output".to_owned());
        return verdict;
    }
    check_settings(truth, wreck, &bytes, &mut verdict);
    let (checked, _) = Files::single(&bytes).with_sqlite(|connection| {
        let complaints: Vec<String> = query(connection, "PRAGMA integrity_check", |row| row.get(0))?;
        verdict.require(complaints == ["ok"], Promise::SoundOutput, || format!("integrity_check says {complaints:?}"));
        let contents = &Contents::read(connection)?;
        let set_aside = report["lost_and_found_table"].as_str().and_then(|name| contents.tables.get(name));
        let output = &Output {
            bytes: &bytes,
            contents,
            roots: if complaints == ["ok"] { layout::roots(connection) } else { BTreeMap::new() },
            lost_and_found: set_aside.map_or(&[], |table| &table.rows),
        };
        let (is_what_sqlite_reads, evidence) = Default::default();
        let case = Case { truth, wreck, report, connection, output, is_what_sqlite_reads, evidence };
        check_schema(&case, &mut verdict);
        check_report(&case, &mut verdict);
        let mut excused = BTreeMap::new();
        for (name, table) in truth.contents.data_tables() {
            excused.extend(rows::check(&case, name, table, &mut verdict)?.map(|excuse| (name, excuse)));
        }
        check_other_tables(&case, &excused, &mut verdict);
        Ok::<_, rusqlite::Error>(())
    });
    if let Err(error) = checked {
        verdict.add(Promise::SoundOutput, None, format!("SQLite cannot read the output: {error}"));
    }
    verdict
}

fn check_settings(truth: &Truth, wreck: &Wreck, output: &[u8], verdict: &mut Verdict) {
    let any_text = wreck.lost_definitions.len() < truth.contents.schema.len();
    let fields = [
        ("page size", 16, 2, true),
        ("encoding", 56, 4, any_text),
        ("journal mode", 18, 2, wreck.header_survives),
        ("user_version", 60, 4, wreck.header_survives),
        ("incremental vacuum", 64, 4, wreck.header_survives),
        ("application_id", 68, 4, wreck.header_survives),
    ];
    for (name, at, len, knowable) in fields {
        let (expected, found) = (number_at(&truth.image, at, len), number_at(output, at, len));
        verdict.require(!knowable || found == expected, Promise::SameSettings, || {
            format!("{name} is {found}, not {expected}")
        });
    }
    let vacuums = |file| number_at(file, 52, 4) != 0;
    let same = vacuums(output) == vacuums(&truth.image);
    verdict.require(same || !wreck.header_survives, Promise::SameSettings, || "auto-vacuum differs".to_owned());
}

fn check_schema(case: &Case, verdict: &mut Verdict) {
    let (expected, found) = (&case.truth.contents.schema, &case.output.contents.schema);
    let excuse = |name: &str| {
        let sql = found.iter().find(|(other, _)| other == name).and_then(|(_, sql)| sql.as_deref());
        case.excuse(|evidence| {
            evidence.wrong_definition(name, sql).filter(|&it| !case.complete() || evidence.covers_verdict(it))
        })
    };
    // An index or trigger cannot be kept without its table, nor a virtual table without its shadows.
    let all_knowable = case.wreck.lost_definitions.is_empty();
    for (name, sql) in expected {
        let changed = case.wreck.changed_definitions.contains(name);
        let is_plain_table = case.truth.contents.tables.get(name).is_some_and(|table| table.role == Role::Data)
            && !name.ends_with("_content");
        let detail = match found.iter().find(|(other, _)| other == name) {
            Some((_, text)) if text == sql || (changed && !case.complete()) => continue,
            Some((_, text)) => format!("{name} is defined as {text:?}, not {sql:?}"),
            None if !case.complete() && (changed || !(all_knowable || is_plain_table)) => continue,
            None => format!("{name} is missing"),
        };
        verdict.add(Promise::SameSchema, excuse(name), detail);
    }
    let known: BTreeSet<_> = expected.iter().map(|(name, _)| name).collect();
    for (name, _) in found.iter().filter(|(name, _)| case.complete() && !known.contains(name)) {
        verdict.add(Promise::SameSchema, excuse(name), format!("a complete output has the extra object {name}"));
    }
}

fn check_report(case: &Case, verdict: &mut Verdict) {
    let report = case.report;
    let (verified, loss) = (report["verified"] == true, report["loss_detected"] != false);
    verdict.require(verified, Promise::SoundOutput, || {
        format!("the output is not verified: {}", report["integrity_check"])
    });
    verdict.require(case.complete() == (verified && !loss), Promise::TrueCounts, || {
        "complete is not the same as verified without loss".to_owned()
    });
    let cells = |name: &str| report["cells"][name].as_u64().unwrap_or(0);
    let placed: u64 = ["written", "noted", "lost_and_found", "stale", "skipped"].map(cells).iter().sum();
    verdict.require(cells("seen") == placed, Promise::TrueCounts, || {
        format!("the cells do not add up: {}", report["cells"])
    });
}

/// Virtual tables and `sqlite_sequence` have no rows of their own to follow, but a complete output has the same.
///
/// `excused` has the tables whose differences are all excused.
fn check_other_tables(case: &Case, excused: &BTreeMap<&str, Excuse>, verdict: &mut Verdict) {
    let others =
        case.truth.contents.tables.iter().filter(|(_, table)| matches!(table.role, Role::Virtual | Role::Sequence));
    for (name, table) in others.filter(|_| case.complete()) {
        if case.output.contents.tables.get(name).map(Table::values) != Some(table.values()) {
            let excuse = case.excuse(|evidence| {
                let stored = || evidence.wrong_table(name).or_else(|| evidence.wrong_table(&format!("{name}_node")));
                let of_content = excused.get(format!("{name}_content").as_str()).copied();
                of_content.or_else(stored).filter(|&it| evidence.covers_verdict(it))
            });
            verdict.add(Promise::TrueVerdict, excuse, format!("the salvage is called complete, but {name} differs"));
        }
    }
}
