//! The reasons for which a breach is not held against a salvage.

/// Why no tool could have known better.
///
/// The test of each is that another history, with other true rows, could have left the same bytes. None depends on the
/// kind of damage, or on what the report says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// SQLite reads the wreck, with its logs, as a sound database, and the output holds what it reads. An application
    /// could have written exactly that. It does not count if SQLite passes over a broken log, or if a foreign log hides
    /// the whole database: the bytes that it ignores tell.
    ConsistentDatabase,
    /// A stale log lies beside the file, and the surviving pages show no disagreement once it is applied. A pending log
    /// beside a file with the same damage looks no different. The row must pass for sound with the log applied.
    StaleLogFits,
    /// The output has what a cell now holds. The cell is well formed, its page still tiles and is in order, no text in
    /// it is junk, and no surviving index entry contradicts it. The application could have written that value or key.
    ChangedValue,
    /// The row, or the lack of it, is what the page with that number held at another moment. The page is in its proper
    /// place, no surviving index shows otherwise, and no page in use holds the true row. The later write could have
    /// been left unmade.
    OtherMoment,
    /// The row, or the lack of it, is what a page of a like table holds, which lies in this table's tree, fits its
    /// bounds and hangs nowhere else. No surviving index shows otherwise. One table could have been copied from the other.
    LikeTablePage,
    /// A surviving row is in `lost_and_found` or in a like table. Neither a pointer nor an index says whose it is, and
    /// the like table may be missing a page too. It could have been that table's.
    UnknownTable,
    /// A surviving row lies on a page that is not in its tree, and no index entry leads to it. The freelist lists that
    /// page, or is broken while the tree has no hole for the row. A deleted row looks the same.
    OnFreePage,
    /// A surviving row came back with other values, and bytes were inserted or removed after it, before the next
    /// header of a cell or page. Only headers show where a shift begins, so it could have begun inside the row. This
    /// does not excuse the lack of a note.
    BeforeShift,
    /// A surviving row lost to another with the same key, which also lies on a page that may be in use. Pages carry no
    /// dates, so either could be the later. This excuses the choice, but not the lack of a note.
    RivalVersion,
    /// `expected_rows` is the count on which every whole tree of the table agrees, though one is from another moment.
    /// The table could have had that many rows.
    OtherCount,
    /// The one excuse where the bytes could tell: the row would have another, but for an index whose objection shows only
    /// when its expression or WHERE clause is worked out. A salvage does not run a source's SQL to judge its rows.
    OnlySqlTells,
}

impl Excuse {
    pub const ALL: [Self; 11] = [
        Self::ConsistentDatabase,
        Self::StaleLogFits,
        Self::ChangedValue,
        Self::OtherMoment,
        Self::LikeTablePage,
        Self::UnknownTable,
        Self::OnFreePage,
        Self::BeforeShift,
        Self::RivalVersion,
        Self::OtherCount,
        Self::OnlySqlTells,
    ];
}
