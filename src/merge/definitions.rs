//! The output's schema: the current file's, and the tables that only the other file has.

use std::borrow::Cow;

use super::digest::Digest;
use super::layout::{Layout, Storage};
use super::{Files, path_of};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding};
use crate::plan::{Contents, Edits, NewRow, Plan};
use crate::report::Origin;
use crate::schema::{Content, Entry, Module, ObjectId, Role, Schema, mentions};
use crate::words::listed;

pub struct Definitions<'a> {
    pub schema: Cow<'a, Schema>,
    /// The tables whose rows are merged one by one.
    pub layouts: Vec<Layout>,
}

impl<'a> Definitions<'a> {
    pub fn of(files: &Files<'a>, edits: &mut Edits) -> Result<Self> {
        let (ours, theirs) = (files.current.schema(), files.other.schema());
        let has_tables = |plan: &Plan| plan.own_tables().next().is_some();
        if has_tables(files.current) && files.other.own_tables().all(|(_, name)| ours.find(name).is_none()) {
            let cause = format!("it has no table in common with {}", path_of(files.current).display());
            let next_step = "Check that both are copies of one application's database.";
            return Err(Error::new(ErrorKind::Refused, path_of(files.other), cause, next_step));
        }
        let added = added_entries(files, &mut edits.warnings);
        let mut schema = Cow::Borrowed(ours);
        if !added.is_empty() {
            let entries: Vec<_> = ours.objects().map(|(_, object)| object.entry.clone()).chain(added).collect();
            schema = Cow::Owned(Schema::build(entries.clone(), ours.encoding()).0);
            edits.schema = Some(entries);
        }
        let is_merged = |&id: &ObjectId| !follows_its_table(&schema, id) && unknown_module_of(&schema, id).is_none();
        let ids = schema.objects().map(|(id, _)| id).filter(is_merged);
        let layouts: Vec<_> = ids.filter_map(|id| Layout::of(&schema, id)).collect();

        let mut unmerged = Vec::new();
        for (id, table) in schema.tables() {
            let owner = if let Role::Shadow(owner) = table.role { Some(owner) } else { unknown_module_of(&schema, id) };
            let (name, Some(owner)) = (schema.name(id), owner) else { continue };
            let Some(their_id) = theirs.find(name) else { continue };
            let layout = layouts.iter().find(|layout| layout.id == owner);
            let is_config = name.ends_with("_config");
            let is_rebuilt = layout.is_some_and(|it| [Storage::Boxes, Storage::Tree(id)].contains(&it.storage))
                || (follows_its_table(&schema, owner) && name.ends_with("_content"));
            match ours.find(name) {
                _ if is_rebuilt => {}
                None => edits.table(name).rows = rows_of(files, their_id)?,
                Some(_) if is_config || layout.is_some() || follows_its_table(&schema, owner) => {}
                Some(own) if digest(files.current, own)? != digest(files.other, their_id)? => {
                    unmerged.push(schema.name(owner))
                }
                Some(_) => {}
            }
        }
        unmerged.dedup();
        edits.findings.extend(unmerged.into_iter().map(|name| {
            let message =
                format!("{name} cannot be read row by row, so it stays as it is; have the application rebuild it");
            Finding::new(Code::MergeConflict, message).owner(name)
        }));
        Ok(Self { schema, layouts })
    }
}

/// Whether this is a full-text table that the writer can make from another table's rows.
fn follows_its_table(schema: &Schema, id: ObjectId) -> bool {
    schema.virtual_table(id).is_some_and(|search| match search.content {
        Content::External { .. } => true,
        Content::Own => {
            search.mirror.as_ref().is_some_and(|it| !it.conditional && it.columns.iter().all(Option::is_some))
        }
        Content::None => false,
    })
}

/// The virtual table that this table seems to serve, if we do not know its module.
fn unknown_module_of(schema: &Schema, id: ObjectId) -> Option<ObjectId> {
    let name = schema.name(id);
    let mut owners = name.match_indices('_').filter_map(|(at, _)| schema.find(&name[..at]));
    owners.find(|&owner| schema.virtual_table(owner).is_some_and(|it| matches!(it.module, Module::Other(_))))
}

/// The other file's tables that the current one lacks, with their indexes and triggers.
fn added_entries(files: &Files<'_>, warnings: &mut Vec<String>) -> Vec<Entry> {
    let (ours, theirs) = (files.current.schema(), files.other.schema());
    let was_dropped = |name: &str| {
        files.current.survey.catalog.is_whole && files.base.is_some_and(|it| it.schema().find(name).is_some())
    };
    let only_theirs = |entry: &&Entry| {
        entry.kind == "table" && ours.find(&entry.name).is_none() && !entry.name.starts_with("sqlite_")
    };
    let entries = || theirs.objects().map(|(_, object)| &object.entry);
    let (dropped, added): (Vec<_>, Vec<_>) =
        entries().filter(only_theirs).map(|it| it.name.as_str()).partition(|name| was_dropped(name));
    let shown = |names: &[&str]| {
        let is_own =
            |name: &&&str| theirs.find(name).and_then(|id| theirs.table(id)).is_none_or(|it| it.role == Role::User);
        listed(names.iter().filter(is_own))
    };
    if !dropped.is_empty() {
        warnings
            .push(format!("Left out with all their rows, as the current file has dropped them: {}.", shown(&dropped)));
    }
    if !added.is_empty() {
        warnings.push(format!(
            "Added, as only the other file has them: {}. A migration may have renamed or dropped them.",
            shown(&added)
        ));
    }
    let fills_added = |entry: &Entry| {
        let is_search = |name: &&&str| theirs.find(name).is_some_and(|id| theirs.virtual_table(id).is_some());
        entry.kind == "trigger"
            && added.iter().filter(is_search).any(|name| mentions(entry.sql.as_deref().unwrap_or_default(), name))
    };
    let is_taken = |entry: &Entry| {
        ours.objects().any(|(_, it)| {
            it.entry.name.eq_ignore_ascii_case(&entry.name) && (it.entry.kind == "trigger") == (entry.kind == "trigger")
        })
    };
    let wanted =
        entries().filter(|it| added.iter().any(|name| name.eq_ignore_ascii_case(&it.table_name)) || fills_added(it));
    wanted.filter(|entry| !is_taken(entry)).map(|entry| Entry { root: None, raw: None, ..entry.clone() }).collect()
}

fn rows_of(files: &Files<'_>, id: ObjectId) -> Result<Vec<NewRow>> {
    let (from, to, mut rows) = (files.other.schema().encoding(), files.current.schema().encoding(), Vec::new());
    files.other.rows(id, &mut |row| {
        let values = row.values.iter().map(|value| value.borrowed().recoded(from, to).into_owned()).collect();
        rows.push(NewRow { rowid: row.rowid, values, origin: Origin::Other, note: row.note.cloned() });
        Ok(())
    })?;
    Ok(rows)
}

fn digest(plan: &Plan, id: ObjectId) -> Result<Vec<Digest>> {
    let mut digests = Vec::new();
    plan.rows(id, &mut |row| {
        digests.push(Digest::of_record(row.rowid, row.values));
        Ok(())
    })?;
    Ok(digests)
}
