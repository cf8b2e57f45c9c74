//! How a long job tells its caller where it is.

/// A part of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading pages. Counts pages.
    Scan,
    /// Deciding which rows come back. Counts tables.
    Plan,
    /// Writing rows. Counts rows.
    Write,
    /// Building indexes and search tables. Counts those.
    Index,
    /// Checking the output. Counts checks.
    Verify,
    /// Copying or hashing files. Counts bytes.
    Copy,
}

/// Receives progress, from any thread. `()` ignores it.
pub trait Progress: Sync {
    /// A stage of `total` units begins, and the one before it is over.
    fn begin(&self, _stage: Stage, _total: u64) {}

    /// `units` more of the current stage are done.
    fn advance(&self, _units: u64) {}
}

impl Progress for () {}
