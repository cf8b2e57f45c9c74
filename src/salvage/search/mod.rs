//! Full-text and R-tree tables: which can be copied, and how the others are made to agree with their content.

mod check;
mod coverage;
mod decide;
mod fts;
mod patch;
mod rtree;

use std::collections::BTreeMap;

pub use check::{CheckResult, check};
use decide::Action;
pub use decide::{RowAction, SearchFault, SearchPlan, SearchPlans};

use super::sqlite::{Db, OVER_BUDGET, Outcome};
use crate::finding::{Code, Finding};
use crate::format::quote_identifier;
use crate::plan::Contents;
use crate::schema::{Module, ObjectId, Schema, VirtualTable};

/// The work allowed to a statement that may read one of the file's views, for each byte of the file.
pub const VIEW_STEPS_PER_BYTE: u64 = 256;

/// A virtual table and its names in SQL.
#[derive(Clone, Copy)]
struct Search<'a> {
    schema: &'a Schema,
    name: &'a str,
    table: &'a VirtualTable,
}

impl<'a> Search<'a> {
    fn new(schema: &'a Schema, id: ObjectId) -> Option<Self> {
        Some(Self { schema, name: schema.name(id), table: schema.virtual_table(id)? })
    }

    fn is_rtree(&self) -> bool {
        matches!(self.table.module, Module::RTree | Module::RTreeI32)
    }

    fn is_fts5(&self) -> bool {
        self.table.module == Module::Fts5
    }

    fn sql(&self) -> String {
        format!("main.{}", quote_identifier(self.name))
    }

    fn shadow(&self, suffix: &str) -> Option<ObjectId> {
        self.table.shadows.iter().find(|(found, _)| found == suffix).map(|&(_, id)| id)
    }

    fn shadow_sql(&self, suffix: &str) -> String {
        format!("main.{}", quote_identifier(&format!("{}_{suffix}", self.name)))
    }

    /// The value of an argument of the form `key = value`.
    fn option(&self, key: &str) -> Option<String> {
        self.table.arguments.iter().find_map(|argument| option(argument, key))
    }

    /// Runs one of a full-text table's special commands.
    fn command(&self, db: &Db, command: &str) -> Outcome<()> {
        db.run(&format!("INSERT INTO {}({}) VALUES ('{command}')", self.sql(), quote_identifier(self.name)))
    }
}

fn option(argument: &str, key: &str) -> Option<String> {
    let (found, value) = argument.split_once('=')?;
    found.trim().eq_ignore_ascii_case(key).then(|| value.trim().trim_matches(['\'', '"', '`', '[', ']']).to_owned())
}

/// What became of one virtual table.
#[derive(Default)]
pub struct Refreshed {
    pub rebuilt: bool,
    /// The action failed, and the output must be written again with this in mind.
    pub fault: Option<SearchFault>,
    pub warning: Option<String>,
    pub finding: Option<Finding>,
    /// The rows now in its shadow tables.
    pub rows: Vec<(ObjectId, u64)>,
}

/// Carries out its plan for a table, once the shadow tables are loaded. `db` has not used the table yet,
/// for modules cache what they read. `noted` lists the rowids whose text may differ from what was indexed.
pub fn refresh(
    db: &Db,
    contents: &dyn Contents,
    id: ObjectId,
    plan: &SearchPlan,
    noted: &BTreeMap<ObjectId, Vec<i64>>,
) -> Outcome<Refreshed> {
    let mut done = Refreshed::default();
    let Some(search) = Search::new(contents.schema(), id) else { return Ok(done) };
    let name = search.name;
    // An R-tree reads no view, and its work is in proportion to rows that are not in the file yet.
    if !search.is_rtree() {
        db.budget(VIEW_STEPS_PER_BYTE)?;
    }
    if let Err(failure) = apply(db, contents, search, plan, noted, &mut done) {
        done.fault = plan.after_failure(failure.survive()?.message);
    }
    match &plan.action {
        Action::KeepOutdated(reason) => {
            done.warning = Some(format!(
                "The index of {name} could not be rebuilt here ({reason}), and may name rows that are lost. \
                 Run its 'rebuild' command from the application."
            ));
        }
        Action::LeaveEmpty(reason) => {
            done.warning = Some(format!(
                "The index of {name} is damaged and could not be rebuilt here ({reason}), so it is empty. \
                 Run its 'rebuild' command from the application."
            ));
            let message = format!("The index of {name} is empty until the application rebuilds it.");
            // What only the application can do is left to it. What we gave up on is our own shortfall.
            let is_loss = !plan.has_content || reason == OVER_BUDGET;
            done.finding = Some(Finding::new(Code::SearchDrift, message).owner(name).loss_if(is_loss));
        }
        Action::Discard => {
            let message = format!("{name} is damaged and has no content to be rebuilt from, so it is empty.");
            done.finding = Some(Finding::new(Code::SearchDrift, message).owner(name).loss_if(true));
        }
        _ => {}
    }
    db.budget(VIEW_STEPS_PER_BYTE)?;
    for &(_, shadow) in &search.table.shadows {
        match db.count(&format!("SELECT count(*) FROM main.{}", quote_identifier(search.schema.name(shadow)))) {
            Ok(rows) => done.rows.push((shadow, rows)),
            Err(failure) => drop(failure.survive()?),
        }
    }
    Ok(done)
}

fn apply(
    db: &Db,
    contents: &dyn Contents,
    search: Search<'_>,
    plan: &SearchPlan,
    noted: &BTreeMap<ObjectId, Vec<i64>>,
    done: &mut Refreshed,
) -> Outcome<()> {
    if search.is_fts5() {
        fts::mend_version(db, search, !matches!(plan.action, Action::Keep | Action::KeepOutdated(_) | Action::Patch))?;
    }
    match plan.action {
        Action::Keep | Action::KeepOutdated(_) => {}
        Action::Empty | Action::Discard | Action::LeaveEmpty(_) if search.is_rtree() => {
            rtree::clear(db, contents, search)?
        }
        Action::Empty | Action::Discard | Action::LeaveEmpty(_) => fts::clear(db, search)?,
        Action::Rebuild if search.is_rtree() => {
            done.finding = rtree::rebuild(db, contents, search)?;
            done.rebuilt = true;
        }
        Action::Rebuild => {
            let scope = coverage::choose(db, contents, search, plan)?;
            fts::rebuild(db, search, scope.rows.as_deref())?;
            (done.warning, done.rebuilt) = (scope.warning, true);
        }
        Action::Patch => {
            let scope = coverage::choose(db, contents, search, plan)?;
            let noted = plan.followed.and_then(|table| noted.get(&table)).map_or(&[][..], Vec::as_slice);
            done.rebuilt = patch::patch(db, search, scope.rows.as_deref(), noted)?;
        }
    }
    Ok(())
}
