//! Full-text and R-tree tables: which can be copied, and how the others are made to agree with their content.

mod check;
mod compare;
mod coverage;
mod decide;
mod explain;
mod fts;
mod geopoly;
mod patch;
mod rtree;
mod text;

use std::collections::BTreeMap;

pub use check::check;
pub use compare::CheckResult;
use decide::Action;
pub use decide::{RowAction, SearchFault, SearchPlan, SearchPlans};
pub use rtree::{LostValues, each_box, entries_without_values, tables_of_boxes};
use text::{Feeds, Text};

use super::sqlite::{Db, OVER_BUDGET, Outcome, text_value};
use crate::finding::{Code, Finding};
use crate::format::{Encoding, quote_identifier};
use crate::plan::Contents;
use crate::schema::{Content, Module, ObjectId, Schema, VirtualTable};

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
        matches!(self.table.module, Module::RTree | Module::RTreeI32 | Module::Geopoly)
    }

    fn is_full_text(&self) -> bool {
        matches!(self.table.module, Module::Fts3 | Module::Fts4 | Module::Fts5)
    }

    /// Its tokenizer ignores case beyond ASCII too.
    fn folds_unicode(&self) -> bool {
        let names = |word| self.table.arguments.iter().any(|it| it.contains("tokenize") && it.contains(word));
        if self.is_fts5() { !names("ascii") } else { names("unicode61") }
    }

    fn has_view_as_content(&self) -> bool {
        let Content::External { table, .. } = &self.table.content else { return false };
        self.schema.find(table).is_some_and(|id| self.schema.table(id).is_none())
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

    /// Replaces the table's SQL.
    fn redefine(&self, db: &Db, sql: &str) -> Outcome<()> {
        db.edit_schema(|| {
            let mut update =
                db.prepare("UPDATE main.sqlite_schema SET sql = ? WHERE type = 'table' AND name = ?", Encoding::Utf8)?;
            update.execute(&[sql, self.name].map(|text| text_value(text, Encoding::Utf8))).map(drop)
        })
    }

    /// Runs FTS5's own check. It compares an external content with the index only if asked to.
    fn check_fts5(&self, db: &Db, with_content: bool) -> Outcome<()> {
        let (table, name) = (self.sql(), quote_identifier(self.name));
        db.run(&format!("INSERT INTO {table}({name}, rank) VALUES ('integrity-check', {})", u8::from(with_content)))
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

/// Why an index may be wrong for the application, and the SQL with which that mends it.
pub struct Doubt {
    pub reason: String,
    pub statement: Option<String>,
}

/// What became of one virtual table.
#[derive(Default)]
pub struct Refreshed {
    pub rebuilt: bool,
    /// The action failed, and the output must be written again with this in mind.
    pub fault: Option<SearchFault>,
    pub warning: Option<String>,
    pub doubt: Option<Doubt>,
    pub finding: Option<Finding>,
    /// The rows now in its shadow tables.
    pub rows: Vec<(ObjectId, u64)>,
}

impl Refreshed {
    /// `state` completes "The index of …".
    fn leave_to_application(&mut self, search: Search<'_>, state: &str, reason: &str) {
        let statement = fts::statements_for_application(search);
        let next_step = match &statement {
            Some(statement) => format!("have the application's own SQLite run: {statement}"),
            None => "have the application index every row again.".to_owned(),
        };
        let warning = format!("The index of {} {state} ({reason}). Before you rely on it, {next_step}", search.name);
        self.warning = Some(self.warning.take().map_or(warning.clone(), |first| format!("{first} {warning}")));
        self.doubt = Some(Doubt { reason: reason.to_owned(), statement });
    }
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
            done.leave_to_application(search, "could not be rebuilt here, and may name rows that are lost", reason);
        }
        Action::LeaveEmpty(reason) => {
            done.leave_to_application(search, "is damaged and could not be rebuilt here, so it is empty", reason);
            let message = format!("The index of {name} is empty until the application rebuilds it.");
            // What we gave up on, the application may not be able to do either.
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
        Action::Rebuild if search.table.module == Module::Geopoly => {
            geopoly::rebuild(db, contents, search)?;
            done.rebuilt = true;
        }
        Action::Rebuild if search.is_rtree() => {
            done.finding = rtree::rebuild(db, contents, search)?;
            done.rebuilt = true;
        }
        Action::Rebuild | Action::Patch => {
            coverage::read_content(db, search)?;
            let scope = coverage::choose(db, contents, search, plan)?;
            let feeds = Feeds::of(db, search)?;
            // The triggers will take each row out by the text that they give it, so that is the text to index.
            let text = feeds.texts.into_iter().next().or_else(|| Text::of_content(search));
            let spells_reals = text::spells_reals(db, search, text.as_ref())?;
            db.use_old_digits(spells_reals);
            db.budget(VIEW_STEPS_PER_BYTE)?;
            if plan.action == Action::Rebuild {
                fts::rebuild(db, search, text.as_ref(), scope.rows.as_deref())?;
                (done.warning, done.rebuilt) = (scope.warning, true);
            } else {
                let noted = plan.followed.and_then(|table| noted.get(&table)).map_or(&[][..], Vec::as_slice);
                let changed = [noted, &plan.new_rowids(contents)].concat();
                done.rebuilt = patch::patch(db, search, text.as_ref(), scope.rows.as_deref(), &changed)?;
            }
            let state = "was rebuilt, but may be wrong for the application";
            if done.rebuilt && feeds.has_unknown_text {
                done.leave_to_application(search, state, "a trigger gives it text that cannot be computed again here");
            } else if done.rebuilt && spells_reals {
                done.leave_to_application(
                    search,
                    state,
                    "it indexes reals, which versions of SQLite spell differently",
                );
            } else if done.rebuilt && !feeds.overridden.is_empty() && !search.folds_unicode() && !db.has_extensions() {
                done.leave_to_application(
                    search,
                    state,
                    "the application's lower and upper may change more than ASCII",
                );
            }
        }
    }
    Ok(())
}
