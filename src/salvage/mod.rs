//! From a plan to a verified database and its report. The only module that uses SQLite.

mod after;
mod calculator;
mod destination;
mod expressions;
mod fillers;
mod options;
mod plain;
mod run;
mod search;
mod sqlite;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

pub use calculator::{Calculator, Formula, Workplace};
pub use expressions::bracket;
pub use options::SalvageOptions;
pub use plain::PlainTables;
pub use run::{salvage, salvage_edited};
pub use search::{each_box, tables_of_boxes};
#[cfg(feature = "cli")]
pub use sqlite::allow_heap_cap;
#[cfg(feature = "workloads")]
pub use writer::{WriteOptions, write};
