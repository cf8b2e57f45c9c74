//! Today's database without what some commits did.
//!
//! The commits are gone through from the newest to the oldest. One that is undone has each of its rows held against the
//! output so far. One that stays only tells how its tables were named and laid out before it.

mod columns;
mod draft;
mod lineage;
mod objects;
mod rows;
mod sequence;
mod tables;
mod undoing;
mod unique;

use std::borrow::Cow;
use std::collections::BTreeSet;

use self::undoing::Undoing;
use super::children;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::history::{Commit, History};
use crate::plan::{Contents, Edits, Plan};
use crate::schema::Schema;
use crate::words::counted;

pub fn edits(plan: &Plan, numbers: &[u32]) -> Result<Edits> {
    let history = History::checked(&plan.survey, plan.findings.worst());
    let undone: BTreeSet<_> = numbers.iter().copied().collect();
    if let Some(&wrong) = undone.iter().find(|&&number| !(1..=history.log().count()).contains(&number)) {
        return Err(history.log().no_such_commit(wrong));
    }
    // The rows of a commit that stays matter only to a column that comes back.
    let mut alters = false;
    let matters = |commit: &Commit| {
        let is_undone = undone.contains(&commit.number);
        alters |= is_undone && commit.tables.iter().any(|it| undoing::is_alteration(&it.before, &it.after));
        let is_later = undone.first() < Some(&commit.number);
        is_undone || (is_later && (alters || commit.is_vacuum || !commit.schema.is_empty()))
    };
    let commits: Vec<_> = history.commits().filter(matters).collect();
    let mut undoing = Undoing::new(plan, &history);
    for commit in commits.into_iter().rev() {
        if undone.contains(&commit.number) {
            undoing.reverse(&commit)?;
        } else {
            undoing.note_insertions(&commit);
            undoing.pass(&commit, commit.schema.iter());
        }
    }
    finish(plan, undoing)
}

fn finish(plan: &Plan, undoing: Undoing<'_>) -> Result<Edits> {
    let Undoing { objects, tables, findings, settings, .. } = undoing;
    let encoding = plan.schema().encoding();
    let entries = objects.is_changed.then_some(objects.entries);
    let schema = entries.clone().map_or(Cow::Borrowed(plan.schema()), |it| Cow::Owned(Schema::build(it, encoding).0));
    let mut edits = Edits { schema: entries, findings, settings: Some(settings), ..Edits::default() };
    let (mut conflicted, mut displaced) = (Vec::new(), Vec::new());
    for mut draft in tables.drafts.into_iter().filter(|draft| !draft.is_dropped) {
        let Some(id) = schema.find(&draft.name) else { continue };
        let indexes = schema.table(id).into_iter().flat_map(|table| &table.indexes);
        draft.house_rows()?;
        unique::settle(&mut draft, indexes.filter_map(|&id| Some((schema.name(id), schema.index(id)?))), encoding)?;
        if draft.told_conflicts() > 0 {
            let rows = counted(draft.told_conflicts(), "row");
            let message =
                format!("{rows} of {} could not be made what they were, because of later changes", draft.name);
            edits.findings.push(Finding::new(Code::UndoConflict, message).owner(&draft.name));
            draft.shortfall.get_or_insert_with(|| "the undo conflicts with later changes".to_owned());
            conflicted.push(id);
        }
        displaced.push((id, std::mem::take(&mut draft.displaced)));
        edits.tables.insert(draft.name.clone(), draft.into_edits());
    }
    conflicted.extend(children::follow(&schema, &displaced, &mut edits));
    // Rows of a full-text table must not be undone where those of the table that it mirrors were not. Without edits of
    // its own, it follows that table.
    for search in schema.objects().filter_map(|(id, _)| schema.virtual_table(id)) {
        let is_conflicted = search.mirror.as_ref().is_some_and(|mirror| conflicted.contains(&mirror.table));
        for (_, content) in search.shadows.iter().filter(|(suffix, _)| is_conflicted && suffix == "content") {
            let name = schema.name(*content);
            let is_todays = |it: &crate::plan::TableEdits| it.renamed_from.as_deref() == Some(name);
            if edits.tables.get(name).is_some_and(is_todays) {
                edits.tables.remove(name);
            }
        }
    }
    Ok(edits)
}
