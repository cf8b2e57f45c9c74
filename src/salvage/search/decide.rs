//! Decides what to do with each virtual table, before anything is written.

use std::collections::{BTreeMap, BTreeSet};

use super::{Search, coverage, patch};
use crate::plan::Contents;
use crate::schema::{Content, Module, ObjectId, Role, Schema, tokens};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// Copy it.
    Keep,
    /// Copy it, then take out the rows that are lost and index anew those that changed.
    Patch,
    Rebuild,
    /// Its rows are not wanted.
    Empty,
    /// It should be rebuilt but cannot be, for this reason. Its index is sound, so copy that.
    KeepOutdated(String),
    /// It should be rebuilt but cannot be, for this reason. Its index is damaged, so leave that empty.
    LeaveEmpty(String),
    /// It is damaged, and nothing holds its data but itself. What is left goes to `lost_and_found`.
    Discard,
}

/// What an earlier attempt showed about a virtual table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SearchFault {
    /// It looked sound, but failed its check.
    Drifted,
    /// A patch was not enough.
    Unpatchable,
    CannotRebuild {
        reason: String,
        index_is_sound: bool,
    },
}

/// What becomes of a table's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowAction {
    Copy,
    Skip,
    Reject(&'static str),
}

pub struct SearchPlan {
    pub(super) action: Action,
    /// The table whose rowids the index uses.
    pub(super) followed: Option<ObjectId>,
    /// Every row of the content came back exactly.
    pub(super) content_is_exact: bool,
    pub(super) has_content: bool,
    /// Its shadow tables came back exactly, and no check has failed on them.
    pub(super) index_is_sound: bool,
    /// The old index is copied, to learn from it which rows it covered.
    pub(super) consults_index: bool,
    /// Its list of rows came back exactly, and no check has failed on it.
    pub(super) list_is_exact: bool,
    config_is_exact: bool,
}

impl SearchPlan {
    pub fn is_rebuilt(&self) -> bool {
        self.action == Action::Rebuild
    }

    pub fn changes_anything(&self) -> bool {
        self.action != Action::Keep || !self.config_is_exact
    }

    /// The rows of its content that edits have added or replaced.
    pub(super) fn new_rowids(&self, contents: &dyn Contents) -> Vec<i64> {
        self.followed.map(|table| contents.new_rowids(table)).unwrap_or_default()
    }

    pub(super) fn after_failure(&self, reason: String) -> Option<SearchFault> {
        match self.action {
            Action::Patch => Some(SearchFault::Unpatchable),
            Action::Rebuild => Some(SearchFault::CannotRebuild { reason, index_is_sound: self.index_is_sound }),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct SearchPlans {
    tables: BTreeMap<ObjectId, SearchPlan>,
    /// Of shadow tables that are not simply copied.
    row_actions: BTreeMap<ObjectId, RowAction>,
    followed: BTreeSet<ObjectId>,
}

impl SearchPlans {
    /// `is_written` says whether an object keeps its definition, and `rejected` how many rows a table cannot take.
    pub fn decide(
        contents: &dyn Contents,
        search_faults: &BTreeMap<ObjectId, SearchFault>,
        is_written: &dyn Fn(ObjectId) -> bool,
        rejected: &dyn Fn(ObjectId) -> u64,
    ) -> Self {
        let (schema, mut all) = (contents.schema(), Self::default());
        for (id, _) in schema.objects().filter(|&(id, _)| is_written(id)) {
            let is_known = |search: &Search<'_>| !matches!(search.table.module, Module::Other(_));
            let Some(search) = Search::new(schema, id).filter(is_known) else { continue };
            let plan = plan_for(contents, search, search_faults.get(&id), rejected);
            all.row_actions.extend(
                search.table.shadows.iter().map(|(suffix, shadow)| (*shadow, row_action(search, &plan, suffix))),
            );
            all.followed.extend(plan.followed.filter(|_| plan.action == Action::Patch));
            all.tables.insert(id, plan);
        }
        all
    }

    pub fn len(&self) -> usize {
        self.tables.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (ObjectId, &SearchPlan)> {
        self.tables.iter().map(|(&id, plan)| (id, plan))
    }

    pub fn row_action(&self, table: ObjectId) -> RowAction {
        self.row_actions.get(&table).copied().unwrap_or(RowAction::Copy)
    }

    /// A patch needs to know which of this table's rows have notes.
    pub fn follows(&self, table: ObjectId) -> bool {
        self.followed.contains(&table)
    }

    pub fn after_failed_check(&self, id: ObjectId) -> Option<SearchFault> {
        match &self.tables.get(&id)?.action {
            Action::Keep => Some(SearchFault::Drifted),
            Action::Patch => Some(SearchFault::Unpatchable),
            Action::KeepOutdated(reason) => {
                Some(SearchFault::CannotRebuild { reason: reason.clone(), index_is_sound: false })
            }
            _ => None,
        }
    }
}

fn is_index(search: Search<'_>, suffix: &str) -> bool {
    suffix != "config" && (suffix != "content" || search.table.content == Content::None)
}

fn plan_for(
    contents: &dyn Contents,
    search: Search<'_>,
    fault: Option<&SearchFault>,
    rejected: &dyn Fn(ObjectId) -> u64,
) -> SearchPlan {
    let (schema, table) = (search.schema, search.table);
    let state = |id| contents.table_state(id);
    let is_exact = |id| state(id).selected && state(id).exact && rejected(id) == 0;
    let mirrored = table.mirror.as_ref().map(|mirror| mirror.table);
    let (sources, followed, has_content) = match &table.content {
        Content::Own => (Vec::from_iter(search.shadow("content")), search.shadow("content"), true),
        Content::None => (Vec::new(), None, false),
        Content::External { table: name, .. } => match schema.find(name) {
            Some(id) if schema.table(id).is_some() => (vec![id], Some(id), true),
            Some(id) => (tables_behind(schema, id), mirrored, true),
            None => (Vec::new(), None, false),
        },
    };
    let is_primary = |id| schema.table(id).is_some_and(|table| matches!(table.role, Role::Shadow(_)));
    let is_unwanted = !matches!(table.content, Content::External { .. })
        && (mirrored.is_some_and(|id| !state(id).selected)
            || table.shadows.iter().any(|(suffix, id)| suffix != "config" && is_primary(*id) && !state(*id).selected));
    let index_is_exact = table.shadows.iter().all(|(suffix, id)| !is_index(search, suffix) || is_exact(*id));
    let content_is_exact = sources.iter().all(|&id| is_exact(id));
    let cannot_rebuild = table.content == Content::None;

    let action = match fault {
        _ if is_unwanted => Action::Empty,
        Some(_) if cannot_rebuild => Action::Discard,
        Some(SearchFault::CannotRebuild { .. }) if search.is_rtree() => Action::Discard,
        Some(SearchFault::CannotRebuild { reason, index_is_sound: true }) => Action::KeepOutdated(reason.clone()),
        Some(SearchFault::CannotRebuild { reason, .. }) => Action::LeaveEmpty(reason.clone()),
        Some(SearchFault::Drifted | SearchFault::Unpatchable) => Action::Rebuild,
        // Only its check can tell whether the damage to a contentless index matters.
        None if cannot_rebuild || (index_is_exact && content_is_exact) => Action::Keep,
        None if index_is_exact && patch::can_patch(search) && sources.iter().all(|&id| state(id).selected) => {
            Action::Patch
        }
        None => Action::Rebuild,
    };
    let consults_index = search.is_fts5()
        && coverage::may_be_partial(search)
        && !search.shadow("docsize").is_some_and(is_exact)
        && ["data", "idx"].iter().all(|suffix| search.shadow(suffix).is_some_and(is_exact))
        && fault.is_none();
    SearchPlan {
        action,
        followed,
        content_is_exact,
        has_content,
        index_is_sound: index_is_exact && fault != Some(&SearchFault::Drifted),
        consults_index,
        list_is_exact: search.shadow("docsize").is_some_and(is_exact) && fault != Some(&SearchFault::Drifted),
        config_is_exact: search.shadow("config").is_none_or(is_exact),
    }
}

/// The tables that a view names, directly or through other views.
fn tables_behind(schema: &Schema, view: ObjectId) -> Vec<ObjectId> {
    let (mut seen, mut pending) = (BTreeSet::from([view]), vec![view]);
    while let Some(view) = pending.pop() {
        let sql = schema.object(view).entry.sql.as_deref().unwrap_or_default();
        let named = tokens(sql).filter_map(|token| schema.find(&token.unquoted()));
        pending.extend(named.filter(|&id| seen.insert(id) && schema.object(id).entry.kind == "view"));
    }
    seen.into_iter().filter(|&id| schema.table(id).is_some()).collect()
}

fn row_action(search: Search<'_>, plan: &SearchPlan, suffix: &str) -> RowAction {
    match plan.action {
        Action::Keep | Action::Patch | Action::KeepOutdated(_) => RowAction::Copy,
        Action::Empty if suffix != "config" => RowAction::Skip,
        _ if !is_index(search, suffix) => RowAction::Copy,
        Action::Discard => RowAction::Reject("its virtual table is damaged and cannot be rebuilt"),
        Action::Rebuild if plan.consults_index && suffix != "docsize" => RowAction::Copy,
        _ => RowAction::Skip,
    }
}
