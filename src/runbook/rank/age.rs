//! How old a copy's content is.

use std::path::Path;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::FileRole;
use crate::runbook::files;
use crate::source::names;

/// The moment that a copy is taken to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Age {
    /// In UTC. A time in a name is read as UTC.
    pub time: String,
    /// How long before the ranking that was.
    pub seconds: i64,
    /// Where it came from.
    pub origin: AgeOrigin,
}

/// Where a copy's age came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgeOrigin {
    /// When the file or its WAL was last written.
    Mtime,
    /// A date in the name of the file or of its folder.
    Name,
    /// Its rows: another copy descends from it, so it is no newer than that one.
    Content,
}

/// Ordered from old to new.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    time: Timestamp,
    modified: Timestamp,
    is_by_content: bool,
}

impl Moment {
    /// Copying can make a file's mtime later than its content, and renaming can do that to its name,
    /// but neither makes them earlier. So the earlier of the two counts.
    pub fn of(main: &Path) -> Option<Self> {
        let wals =
            [FileRole::Wal, FileRole::Wal2].into_iter().filter_map(|role| names::find(main, role)?.metadata().ok());
        let wal = wals.filter(|wal| wal.len() > 0);
        let written = main.metadata().into_iter().chain(wal).filter_map(|file| file.modified().ok()).max()?;
        Self::written_at(written, main)
    }

    pub fn written_at(written: SystemTime, main: &Path) -> Option<Self> {
        let modified = Timestamp::try_from(written).ok()?;
        let named = main.ancestors().take(2).find_map(|path| time_in(&path.file_name()?.to_string_lossy()));
        Some(Self { time: named.map_or(modified, |named| named.min(modified)), modified, is_by_content: false })
    }

    pub fn just_before(self) -> Self {
        let time = self.time.saturating_sub(jiff::SignedDuration::from_nanos(1)).unwrap_or(self.time);
        Self { time, is_by_content: true, ..self }
    }

    pub fn age(self, now: Timestamp) -> Age {
        let origin = match self.time == self.modified {
            _ if self.is_by_content => AgeOrigin::Content,
            true => AgeOrigin::Mtime,
            false => AgeOrigin::Name,
        };
        Age { time: files::time_text(self.time), seconds: now.as_second() - self.time.as_second(), origin }
    }
}

/// The first date in `name`, or seconds since 1970. A date without a time stands for the end of its day.
fn time_in(name: &str) -> Option<Timestamp> {
    let runs: Vec<_> = name.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
    (0..runs.len()).find_map(|at| match runs[at] {
        seconds if seconds.len() == 10 && seconds.starts_with('1') => {
            Timestamp::from_second(seconds.parse().ok()?).ok()
        }
        year if year.len() >= 4 && year.starts_with("20") => {
            civil_time(&runs[at..].iter().copied().take_while(|run| run.len() % 2 == 0).collect::<String>())
        }
        _ => None,
    })
}

/// `digits` begins with YYYYMMDD, and perhaps HHMM and SS.
fn civil_time(digits: &str) -> Option<Timestamp> {
    let pair = |at: usize| digits.get(at..at + 2)?.parse::<i8>().ok();
    let date = Date::new(digits.get(..4)?.parse().ok()?, pair(4)?, pair(6)?).ok()?;
    let time = || jiff::civil::Time::new(pair(8)?, pair(10)?, pair(12).unwrap_or(0), 0).ok();
    Offset::UTC.to_timestamp(time().map_or(date.at(23, 59, 59, 0), |time| date.to_datetime(time))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_as_operators_write_them() {
        for (name, expected) in [
            ("state.db.bak-20260901_075905", Some("2026-09-01T07:59:05Z")),
            ("state.db-20260901T075905Z-2", Some("2026-09-01T07:59:05Z")),
            ("v2 2026-09-01 07:59.sqlite3.gz", Some("2026-09-01T07:59:00Z")),
            ("2026-09-01.sqlite3", Some("2026-09-01T23:59:59Z")),
            ("state.db.1788249545", Some("2026-09-01T07:59:05Z")),
            ("state.db.20261301", None),
            ("state-2026.db.1", None),
        ] {
            assert_eq!(time_in(name).map(files::time_text).as_deref(), expected, "{name}");
        }
    }
}
