//! An inspection in brief.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::report::{Assessment, TableReport, TableStatus, is_zero};

/// The state of one copy of a database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Health {
    /// Something is wrong with it, whether or not that costs rows.
    pub damaged: bool,
    /// True unless a salvage would return everything.
    pub loss_detected: bool,
    /// Why it could not be inspected at all.
    pub error: Option<String>,
    /// The tables that hold rows of their own: neither SQLite's nor those that can be rebuilt.
    pub tables: BTreeMap<String, TableHealth>,
}

/// What a salvage would return of one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TableHealth {
    /// How much of it comes back.
    pub status: TableStatus,
    /// The rows that come back.
    pub rows: u64,
    /// The rows that it had; null unless something proves it.
    pub expected_rows: Option<u64>,
    /// The rows that come back without one of their values. In JSON it is left out if 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub partial_rows: u64,
}

impl Health {
    pub(super) fn new(assessment: Result<Assessment>) -> Self {
        let found = match assessment {
            Ok(assessment) => assessment,
            Err(error) => {
                let error = Some(error.cause().to_owned());
                return Self { damaged: true, loss_detected: true, error, tables: BTreeMap::new() };
            }
        };
        let own = found.tables.into_iter().filter(|(_, table)| !table.internal && !table.derived);
        let brief = |TableReport { status, rows, expected_rows, partial_rows, .. }| TableHealth {
            status,
            rows,
            expected_rows,
            partial_rows,
        };
        let tables = own.map(|(name, table)| (name, brief(table))).collect();
        Self { damaged: found.damaged, loss_detected: found.loss_detected, error: None, tables }
    }
}
