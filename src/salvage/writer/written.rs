//! What the writer has put into an output.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::codec::Codec;
use crate::error::Result;
use crate::finding::{Code, Finding, Findings};
use crate::plan::NoteKind;
use crate::progress::Progress;
use crate::report::Origin;
use crate::salvage::sqlite::{Application, Target, TimeSpent};
use crate::salvage::verify::{Checks, Exceptions, Verification, verify};
use crate::schema::{ObjectId, Schema};
use crate::survey::Key;

/// A planned row that went to `lost_and_found` instead of its table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejected {
    pub table: ObjectId,
    pub rowid: Option<i64>,
    pub key: Option<Key>,
    pub origin: Origin,
    pub note: Option<NoteKind>,
}

/// What an output holds.
#[derive(Debug, Default)]
pub struct Written {
    /// The rows now in each table that is not virtual.
    pub rows: BTreeMap<ObjectId, u64>,
    pub rejected: Vec<Rejected>,
    /// For each R-tree, how many of its entries have a note because their auxiliary values are lost.
    pub partial_entries: BTreeMap<ObjectId, u64>,
    /// Tables that cannot be called complete, whatever the plan says of them.
    pub unproven: BTreeSet<ObjectId>,
    /// The virtual tables whose index was rebuilt, wholly or in part.
    pub rebuilt: Vec<ObjectId>,
    /// Indexes and virtual tables that could not be shown to be right for the application.
    pub unproven_indexes: BTreeSet<ObjectId>,
    /// The statements with which the application mends those.
    pub reindex: Vec<String>,
    pub findings: Findings,
    pub warnings: Vec<String>,
    pub notes_table: Option<String>,
    pub lost_and_found_table: Option<String>,
    /// What the checks said of the file as it was left, so that they need not run twice.
    pub(in crate::salvage) checks: Checks,
    pub(in crate::salvage) exceptions: Exceptions,
    pub(in crate::salvage) application: Application,
    pub(in crate::salvage) codec: Option<Codec>,
    pub(in crate::salvage) shown_as: PathBuf,
    pub(in crate::salvage) work_dir: PathBuf,
}

impl Written {
    /// The verdict on the output at `path`, as it is now.
    pub fn verify(
        &self,
        path: &Path,
        schema: &Schema,
        threads: usize,
        progress: &dyn Progress,
    ) -> Result<Verification> {
        let time_spent = TimeSpent::default();
        let target = Target::new(path, &self.shown_as, &self.work_dir, &time_spent).for_application(&self.application);
        let rows = self.rows.iter().map(|(&id, &rows)| (schema.name(id), rows));
        verify(target.stored_by(self.codec.as_ref()), &self.checks, &self.exceptions, rows, threads, progress)
    }

    /// Records that only the application can make sure of an index, by running `statement`.
    pub(super) fn leave_to_application(
        &mut self,
        index: ObjectId,
        name: &str,
        reason: &str,
        statement: Option<String>,
    ) {
        self.unproven_indexes.insert(index);
        self.reindex.extend(statement);
        let message = format!("the application must rebuild this index: {reason}");
        self.findings.push(Finding::new(Code::IndexUnproven, message).owner(name));
    }

    /// Records that a table may lack rows.
    pub(super) fn doubt(&mut self, table: ObjectId, name: &str, reason: &str) {
        self.unproven.insert(table);
        self.findings.push(Finding::new(Code::RowsLost, reason).owner(name));
    }
}
