//! A source's files, opened read-only and never by SQLite.

mod options;

pub use options::{ReadOptions, Sidecar};
