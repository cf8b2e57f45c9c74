//! What each commit in the logs did to the rows and to the schema.
//!
//! The tables are walked once, in the state before the first commit, to learn each page's parent. After that a commit
//! costs only the pages that it wrote or freed, and the pages above them.

mod definitions;
mod parents;
mod rows;
mod states;
mod step;
mod walk;

use std::sync::Arc;

pub use definitions::{Definition, SchemaChange};
pub use rows::{RowChange, is_same_value};
pub use states::StoredRow;

use self::states::States;
use self::step::Stepper;
use crate::finding::Severity;
use crate::format::{Header, PageNo, Value};
use crate::pager::Commits;
use crate::resolve::worst_in_first_state;
use crate::schema::Table;
use crate::survey::{Survey, default_of};

/// The commits that lead up to a survey's state.
pub struct History {
    states: States,
}

/// What one commit did.
pub struct Commit {
    /// From 1. In a WAL it is the [`Frame::transaction`](crate::wal::Frame) of the current generation.
    pub number: u32,
    pub schema: Vec<SchemaChange>,
    /// The tables whose rows it changed, or may have.
    pub tables: Vec<TableChanges>,
    /// The header before and after, if it wrote page 1 and both are known.
    pub headers: Option<[Header; 2]>,
    /// It wrote the whole file anew.
    pub is_vacuum: bool,
    /// False if the schema of that time is lost, so that the tables go by a later one.
    pub is_schema_known: bool,
    /// Why it may have changed more than is listed, in any table.
    pub doubt: Option<&'static str>,
}

/// The rows that a commit changed in one table.
pub struct TableChanges {
    /// `None` if the commit created the table.
    pub before: Option<Arc<Definition>>,
    /// `None` if the commit dropped the table.
    pub after: Option<Arc<Definition>>,
    /// In key order. Each is sure, even if some are missing.
    pub rows: Vec<RowChange>,
    /// False if pages of the table could not be read, so that more rows may have changed.
    pub is_whole: bool,
}

impl History {
    pub fn of(survey: &Survey) -> Self {
        Self { states: States::new(Commits::of(&survey.pages.pager), survey.catalog.settings) }
    }

    /// For a caller that will act on it. No checksum covers a journal's page numbers, so the state before its commit is
    /// read in full, and must be no worse than the survey's own, whose worst finding is `worst`.
    pub fn checked(survey: &Survey, worst: Option<Severity>) -> Self {
        let commits = Commits::of(&survey.pages.pager);
        let is_unsound = commits.is_of_journal() && worst_in_first_state(&commits) > worst.max(Some(Severity::Info));
        let commits = commits.doubting(is_unsound.then_some("the journal's pages do not fit the rest of the file"));
        Self { states: States::new(commits, survey.catalog.settings) }
    }

    pub fn log(&self) -> &Commits {
        &self.states.commits
    }

    /// Each commit, the oldest first. Its rows are held by their place; [`Self::values`] reads them.
    pub fn commits(&self) -> impl Iterator<Item = Commit> {
        let mut stepper = None;
        (1..=self.log().count())
            .map(move |number| stepper.get_or_insert_with(|| Stepper::new(&self.states)).step(number))
    }

    /// How many cells a page had before a commit. A table has at least as many rows as its root has cells.
    pub fn cells_before(&self, commit: u32, page: PageNo) -> usize {
        self.states.cell_count(page, commit.saturating_sub(1))
    }

    /// How many values its record stores.
    pub fn width(&self, row: StoredRow) -> Option<usize> {
        Some(self.states.values(row)?.len())
    }

    /// One value for each of the table's `fields`, as stored: a rowid alias is NULL. `None` if any of it is lost.
    pub fn values(&self, row: StoredRow, table: &Table) -> Option<Vec<Value<'static>>> {
        let mut values = self.states.values(row).filter(|values| values.len() <= table.fields.len())?;
        for field in values.len()..table.fields.len() {
            values.push(default_of(table, field)?.into_owned());
        }
        Some(values)
    }
}

impl Commit {
    /// Whether it changed nothing but what is listed.
    pub fn is_whole(&self) -> bool {
        self.shortfall().is_none()
    }

    /// Why it may have changed more than is listed.
    pub fn shortfall(&self) -> Option<&'static str> {
        let lacks_pages = self.tables.iter().any(|table| !table.is_whole);
        self.doubt.or(lacks_pages.then_some("pages that it changed are overwritten by a checkpoint, or damaged"))
    }
}

impl TableChanges {
    /// The table's name after the commit, or before it if it was dropped.
    pub fn name(&self) -> &str {
        self.after.as_ref().or(self.before.as_ref()).map_or("", |it| &it.entry.name)
    }
}
