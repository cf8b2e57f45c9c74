//! The parts of an output that are right for the application, although the bundled SQLite computes otherwise.

use std::collections::BTreeMap;

use crate::salvage::sqlite::Dialect;

/// By the names of indexes and tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exceptions {
    pub indexes: BTreeMap<String, IndexException>,
    /// Tables with rows that came back exactly and break a CHECK here, each with a warning for every such CHECK.
    pub broken_checks: BTreeMap<String, Vec<String>>,
    /// `integrity_check` cannot leave one table's CHECKs out, so all are run as queries instead.
    pub runs_checks_as_queries: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexException {
    /// It is checked in full, as this dialect computes it.
    Dialect(Dialect),
    /// No dialect gives all its entries, but they differ only as versions and overridden functions do.
    Kept,
}

impl Exceptions {
    /// All that the indexes show of the application's dialect.
    pub fn dialect(&self) -> Dialect {
        self.indexes.values().fold(Dialect::default(), |all, exception| match exception {
            IndexException::Dialect(dialect) => all.union(*dialect),
            IndexException::Kept => all,
        })
    }
}
