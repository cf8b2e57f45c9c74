//! From a plan to a verified database and its report. The only module that uses SQLite.

mod after;
mod assess;
mod destination;
mod expressions;
mod options;
mod plain;
mod run;
mod search;
mod sqlite;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

#[cfg(feature = "cli")]
pub use assess::inspect_unhashed;
pub use assess::{assess, inspect};
pub use options::SalvageOptions;
pub use plain::PlainTables;
pub use run::salvage;
#[cfg(feature = "workloads")]
pub use writer::{WriteOptions, write};
