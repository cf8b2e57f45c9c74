//! Choosing which logs to replay. SQLite's reading is the default. Nothing ties a log to its database, so setting one
//! aside takes a contradiction that SQLite's reading has and ours has not.

use super::objection::Objection;
use super::{Attempts, journal, wal};
use crate::pager::{Pager, Replay};
use crate::source::{ReadOptions, Sidecar};

#[derive(Default)]
pub struct LogChoice {
    pub replay: Replay,
    pub against_wal: Option<Objection>,
    pub against_journal: Option<Objection>,
}

/// The error names a reading that must be tried first.
pub fn choose(main: &Pager, options: &ReadOptions, attempts: &Attempts<'_>) -> Result<LogChoice, Replay> {
    let [wal_is_named, journal_is_named] = [&options.wal, &options.journal].map(|it| matches!(it, Sidecar::Path(_)));
    let (rolls_back, against_journal) = journal::by_its_headers(main, journal_is_named);
    let without_wal = Replay { journal: rolls_back, ..Replay::default() };
    let (replay, against_wal) = wal::choose(main, without_wal, wal_is_named, attempts)?;
    let (replay, against_journal) = match against_journal {
        None if !(rolls_back && journal_is_named) => journal::by_its_fit(main, replay, attempts)?,
        Some(objection) if objection == Objection::CUTS_OFF_TABLES => journal::despite_its_size(replay, attempts)?,
        objection => (replay, objection),
    };
    let foreign = against_wal.iter().chain(&against_journal).any(|objection| objection.is_foreign);
    let doubts_journal = journal::is_in_doubt(main, replay, against_journal, attempts)?;
    let doubts_wal = wal::is_in_doubt(replay, against_wal, attempts)?;
    let replay = Replay { foreign, doubts_journal, doubts_wal, ..replay };
    attempts.get(replay).map(|_| LogChoice { replay, against_wal, against_journal })
}
