//! Healthy databases, written by real SQLite.

mod chat;
mod moment;
mod prose;
mod random;
mod settings;
mod truth;

pub(crate) use moment::Moment;
pub use settings::{Encoding, Settings, Vacuum};
pub use truth::{Ending, Truth, Versions};

/// The life of a database, as SQL. Each step is one transaction.
///
/// Rows are recorded after each step, so [`Truth::versions`] is whole if no step writes a row twice.
#[derive(Clone, Debug, Default)]
pub struct Script {
    pub settings: Settings,
    /// The steps before the older copy is taken.
    pub past: Vec<String>,
    /// The steps after it, which a pending WAL holds. A reset WAL or a cold journal holds the last one.
    pub recent: Vec<String>,
    /// The transaction that a crash interrupts.
    pub unfinished: String,
}

impl Script {
    /// A database without a history.
    pub fn from_sql(settings: Settings, sql: &str) -> Self {
        Self { settings, past: vec![sql.to_owned()], ..Self::default() }
    }
}
