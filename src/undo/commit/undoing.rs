//! Reversing one commit, or passing one that stays.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::columns::{Columns, by_name, chained};
use super::lineage::Lineage;
use super::objects::{Objects, describe};
use super::rows::{Change, Reversal, UndoneRows};
use super::sequence;
use super::tables::{Place, Tables};
use crate::error::Result;
use crate::finding::{Code, Finding, Findings};
use crate::format::{FileSettings, Value};
use crate::history::{Commit, Definition, History, SchemaChange, StoredRow, TableChanges};
use crate::plan::{Contents, NewRow, Note, NoteKind, Plan};
use crate::report::Origin;
use crate::rows::bytes_of;
use crate::schema::{Content, ObjectId, Role, Table};
use crate::words::{counted, listed};

const DROPPED_SINCE: &str = "it was dropped since, and today's table of that name may be another";
const RENUMBERED: &str = "its rowids have changed since, as in a VACUUM";
const UNMATCHED_COLUMNS: &str =
    "a later commit made it again with other columns, and values of the old ones stay out; `salvage --as-of` has them";
const REUSED_NAME: &str = "a later commit made it again or renamed columns, and values went by their columns' names";
const OTHER_COLUMNS: &str = "it was made again with another definition";

/// A table before and after a commit.
type Pair = [Option<Arc<Definition>>; 2];

pub struct Undoing<'a> {
    plan: &'a Plan,
    history: &'a History,
    pub objects: Objects,
    pub tables: Tables<'a>,
    pub settings: FileSettings,
    pub findings: Findings,
    /// The output's tables that were created after the commit that has been reached, as they were then.
    created_since: Vec<Arc<Definition>>,
}

fn table_of(definition: &Option<Arc<Definition>>) -> Option<(&str, &Table)> {
    definition.as_ref().and_then(|it| Some((it.entry.name.as_str(), it.table.as_ref()?)))
}

/// The rows that a commit changed in a table that it redefined.
fn rows_of<'c>(commit: &'c Commit, change: &SchemaChange) -> Option<&'c TableChanges> {
    let address = |it: &Option<Arc<Definition>>| it.as_ref().map(Arc::as_ptr);
    commit.tables.iter().find(|it| [&it.before, &it.after].map(address) == [&change.before, &change.after].map(address))
}

impl<'a> Undoing<'a> {
    pub fn new(plan: &'a Plan, history: &'a History) -> Self {
        let (objects, tables) = (Objects::new(plan.schema()), Tables::new(plan));
        Self {
            plan,
            history,
            objects,
            tables,
            settings: plan.settings(),
            findings: Findings::default(),
            created_since: Vec::new(),
        }
    }

    fn conflict(&mut self, name: &str, message: String) {
        self.findings.push(Finding::new(Code::UndoConflict, message).owner(name));
    }

    fn lineage<'c>(&'c self, commit: &'c Commit, pair: &'c Pair, rows: Option<&'c TableChanges>) -> Lineage<'c> {
        let (is_in_place, rows) = (!self.was_copied(&pair[0], &pair[1]), rows.map_or(&[][..], |it| &it.rows));
        Lineage { history: self.history, commit: commit.number, pair, rows, is_in_place }
    }

    fn was_copied(&self, before: &Option<Arc<Definition>>, after: &Option<Arc<Definition>>) -> bool {
        let has_pointer_maps = self.plan.survey.catalog.settings.geometry.pointer_maps;
        before.as_ref().zip(after.as_ref()).is_some_and(|(old, new)| new.is_copy_of(old, has_pointer_maps))
    }

    /// A table that was created since and has every column of this one, or no other, as a migration's copy does.
    fn likely_copy(&self, table: &Table, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let has_its_columns =
            |other: &Table| !(by_name(other, table).contains(&None) && by_name(table, other).contains(&None));
        let mut wanted = self.created_since.iter().filter(|it| is_wanted(&it.entry.name));
        wanted.find(|it| it.table.as_ref().is_some_and(has_its_columns)).map(|it| it.entry.name.clone())
    }

    /// Goes back past these changes of a commit, which stay in the output.
    pub fn pass<'c>(&mut self, commit: &Commit, changes: impl Iterator<Item = &'c SchemaChange>) {
        let mut moves = Vec::new();
        for change in changes {
            self.objects.pass(change);
            let pair = [change.before.clone(), change.after.clone()];
            let lineage = self.lineage(commit, &pair, rows_of(commit, change));
            let (forwards, is_ambiguous) = (lineage.forwards(), lineage.is_ambiguous());
            let may_have_renamed = self.was_copied(&pair[0], &pair[1]) && has_unmatched_columns(&pair, &forwards);
            let place = match (table_of(&change.before), table_of(&change.after)) {
                (Some((name, old)), None) => self.tables.successor(name, old, Some(DROPPED_SINCE)),
                (Some((_, old)), Some((name, new))) => self.tables.place(name).map(|place| Place {
                    columns: chained(&forwards, &place.columns),
                    doubt: (place.doubt)
                        .or((old.key.is_some() != new.key.is_some()).then_some(RENUMBERED))
                        .or(may_have_renamed.then_some(UNMATCHED_COLUMNS))
                        .or(is_ambiguous.then_some(REUSED_NAME)),
                    ..place
                }),
                (None, Some((name, _))) => {
                    self.created_since.extend(self.tables.place(name).and(change.after.clone()));
                    None
                }
                (None, None) => None,
            };
            moves.push((pair, place));
        }
        self.move_places(moves);
        for changes in commit.tables.iter().filter(|it| it.rows.iter().any(|row| row.before.zip(row.after).is_none())) {
            let Some((name, old)) = table_of(&changes.before).filter(|_| changes.after.is_some()) else { continue };
            let was_copied = commit.is_vacuum || self.was_copied(&changes.before, &changes.after);
            if was_copied && old.key.is_none() && old.rowid_alias.is_none() {
                let place = self.tables.place(name).map(|place| Place { doubt: Some(RENUMBERED), ..place });
                self.tables.set_place(name, place);
            }
        }
    }

    /// Takes note of the keys that a commit which stays gave to new rows.
    pub fn note_insertions(&mut self, commit: &Commit) {
        for changes in commit.tables.iter().filter(|it| it.before.is_some()) {
            let Some((name, table)) = table_of(&changes.after) else { continue };
            let Some(place) = self.tables.place(name) else { continue };
            let draft = &mut self.tables.drafts[place.draft];
            for row in changes.rows.iter().filter(|row| row.before.is_none()) {
                let values = row.after.filter(|_| row.rowid.is_none()).and_then(|it| self.history.values(it, table));
                let key = draft.key(row.rowid, &values.unwrap_or_default());
                draft.inserted_since.extend(key);
            }
        }
    }

    /// Frees the name that each table had after a commit, and gives the one before it its place.
    fn move_places(&mut self, moves: Vec<(Pair, Option<Place>)>) {
        moves
            .iter()
            .filter_map(|([_, after], _)| table_of(after))
            .for_each(|(name, _)| self.tables.set_place(name, None));
        for ([before, _], place) in moves {
            table_of(&before).into_iter().for_each(|(name, _)| self.tables.set_place(name, place.clone()));
        }
    }

    pub fn reverse(&mut self, commit: &Commit) -> Result<()> {
        let number = commit.number;
        let (dropped, redefined): (Vec<_>, Vec<_>) = commit.schema.iter().partition(|change| change.after.is_none());
        let mut reversals = Vec::new();
        let unchanged_rows = redefined.iter().filter(|change| rows_of(commit, change).is_none());
        let pairs = commit.tables.iter().map(|it| ([it.before.clone(), it.after.clone()], Some(it)));
        for (pair, rows) in pairs.chain(unchanged_rows.map(|it| ([it.before.clone(), it.after.clone()], None))) {
            if let Some((name, _)) = table_of(&pair[1]) {
                let place = self.tables.place(name);
                reversals.extend(self.prepare(commit, pair, rows, place)?);
            }
        }

        // Its definitions go back together or not at all, as a view or trigger may name what another has added.
        let obstacle = self.obstacle(commit, &redefined, &reversals)?;
        if let Some((name, obstacle)) = &obstacle {
            self.conflict(name, format!("what commit {number} created or altered stays, as {obstacle}"));
        }
        let reverts = obstacle.is_none();
        self.spare_search_tables(number, &mut reversals, reverts)?;
        let (mut counts, mut moves, mut counters) = (Vec::new(), Vec::new(), None);
        for (at, reversal) in reversals {
            let (draft, pair) = (&mut self.tables.drafts[at], [reversal.before.clone(), reversal.after.clone()]);
            if draft.role == Role::Sequence {
                counters = Some((at, reversal));
                continue;
            }
            let is_redefined = reverts && is_redefinition(&pair);
            counts.push((at, reversal.apply(draft, is_redefined)?));
            if is_redefined {
                draft.is_dropped = pair[0].is_none();
                table_of(&pair[0]).into_iter().for_each(|(name, _)| name.clone_into(&mut draft.name));
                moves.push((pair, Some(self.tables.own_place(at))));
            }
        }
        let is_counters = |change: &&SchemaChange| change.object().is_some_and(|it| it.entry.name == "sqlite_sequence");
        let (new_counters, redefined): (Vec<_>, Vec<_>) = redefined.into_iter().partition(is_counters);
        if reverts {
            self.objects.revert(&redefined);
            self.move_places(moves);
            self.revert_settings(commit);
        } else {
            self.pass(commit, redefined.iter().copied());
        }
        let restored = self.restore(commit, &dropped, &mut counts)?;
        if let Some((at, reversal)) = counters {
            let (objects, encoding) = (&self.objects, self.plan.schema().encoding());
            let has_table = |name: &Value<'_>| bytes_of(name).is_some_and(|name| objects.has(&encoding.decode(name)));
            sequence::reverse(&mut self.tables.drafts[at], &reversal, has_table)?;
        }
        if !new_counters.is_empty() && !self.objects.uses_autoincrement() {
            self.objects.revert(&new_counters);
        }
        self.tell(commit, &counts, restored + if reverts { redefined.len() } else { 0 });
        Ok(())
    }

    /// Reads a table's changed rows, and finds out what has become of them.
    fn prepare(
        &mut self,
        commit: &Commit,
        pair: Pair,
        rows: Option<&TableChanges>,
        place: Option<Place>,
    ) -> Result<Option<(usize, Reversal)>> {
        let (number, changed) = (commit.number, rows.map_or(&[][..], |it| &it.rows));
        let name = rows.map_or("", TableChanges::name);
        let place = place.filter(|place| !self.tables.drafts[place.draft].is_dropped);
        // If the table itself is still there, only one that has taken its name is in use in its place.
        let has_replaced_it = |other: &str| {
            place.as_ref().is_none_or(|it| {
                other.eq_ignore_ascii_case(name) && !self.tables.drafts[it.draft].name.eq_ignore_ascii_case(name)
            })
        };
        let table = table_of(&pair[1]).filter(|_| !changed.is_empty() && !name.starts_with("sqlite_"));
        if let Some(copy) = table.and_then(|(_, table)| self.likely_copy(table, has_replaced_it)) {
            let message = format!(
                "check table {copy}: it is newer than commit {number}, and may have copies of the rows of {name} that it changed"
            );
            self.conflict(&copy, message);
        }
        let Some(place) = place else {
            let old_rows = changed.iter().filter(|row| row.before.is_some()).count() as u64;
            if old_rows > 0 && !name.starts_with("sqlite_") {
                let (rows, before) = (counted(old_rows, "row"), number - 1);
                let advice = format!("`salvage --as-of {before}` gives them, or undo the commit that dropped it too");
                self.conflict(
                    name,
                    format!("{rows} from before commit {number} have no table {name} to go to; {advice}"),
                );
            }
            return Ok(None);
        };
        let mut changes = Vec::new();
        let mut is_whole = rows.is_none_or(|it| it.is_whole);
        let is_derived = matches!(self.tables.drafts[place.draft].role, Role::Derived(_));
        for row in changed.iter().filter(|_| !is_derived) {
            let read = |stored: Option<StoredRow>, definition: &Option<Arc<Definition>>| match stored {
                Some(stored) => self.read(commit, row.rowid, stored, table_of(definition)?.1).map(Some),
                None => Some(None),
            };
            let versions = read(row.before, &pair[0]).zip(read(row.after, &pair[1]));
            is_whole &= versions.is_some();
            changes.extend(versions.map(|(before, after)| Change { before, after }));
        }
        if let Some(doubt) = place.doubt.filter(|_| !changes.is_empty() && !name.starts_with("sqlite_")) {
            self.conflict(name, format!("check the rows of {name} that commit {number} changed: {doubt}"));
        }
        let forwards = self.lineage(commit, &pair, rows).forwards();
        let draft = &mut self.tables.drafts[place.draft];
        if !is_derived && (!is_whole || commit.doubt.is_some()) {
            draft.shortfall = Some(format!("not all that commit {number} did to {} is known", draft.name));
        }
        let mut reversal = Reversal::new(number, self.plan.schema().encoding(), pair, &forwards, place.columns);
        reversal.look_up(draft, changes)?;
        Ok(Some((place.draft, reversal)))
    }

    fn read(&self, commit: &Commit, rowid: Option<i64>, stored: StoredRow, table: &Table) -> Option<NewRow> {
        let detail = commit.doubt.filter(|_| !commit.is_schema_known || self.history.log().doubt().is_some());
        let note = detail.map(|it| Note { kind: NoteKind::Suspect, columns: Vec::new(), detail: it.to_owned() });
        let rowid = rowid.filter(|_| table.key.is_none());
        Some(NewRow { rowid, values: self.history.values(stored, table)?, origin: Origin::Log, note })
    }

    /// The first object that keeps a commit's new and altered definitions from being reversed, and why.
    fn obstacle(
        &self,
        commit: &Commit,
        redefined: &[&SchemaChange],
        reversals: &[(usize, Reversal)],
    ) -> Result<Option<(String, String)>> {
        for change in redefined {
            let Some(after) = change.after.as_ref().filter(|it| !it.entry.name.starts_with("sqlite_")) else {
                continue;
            };
            if let Some(obstacle) = self.objects.obstacle(change, &commit.schema) {
                return Ok(Some((after.entry.name.clone(), obstacle)));
            }
        }
        for (at, reversal) in reversals.iter().filter(|(_, it)| is_redefinition(&[it.before.clone(), it.after.clone()]))
        {
            let draft = &self.tables.drafts[*at];
            let name = table_of(&reversal.after).map_or("", |(name, _)| name);
            let obstacle = match draft.role {
                _ if !draft.name.eq_ignore_ascii_case(name) => format!("table {name} was renamed since"),
                Role::User | Role::Shadow(_) if reversal.is_built_on(draft)? => {
                    format!("later commits have written to what it added in table {name}")
                }
                _ => continue,
            };
            return Ok(Some((draft.name.clone(), obstacle)));
        }
        Ok(None)
    }

    /// The nodes of an R-tree, or the index of a full-text table without content, make sense only all together. They
    /// are left as they are today unless nothing has touched them since.
    fn spare_search_tables(&mut self, commit: u32, reversals: &mut [(usize, Reversal)], reverts: bool) -> Result<()> {
        let (schema, mut spared) = (self.plan.schema(), BTreeSet::new());
        let search_of = |tables: &Tables<'_>, at: usize| -> Option<ObjectId> {
            let (Role::Shadow(search), source) = (tables.drafts[at].role, tables.drafts[at].source) else {
                return None;
            };
            let found = schema.virtual_table(search)?;
            let is_text = found.shadows.iter().any(|(suffix, id)| suffix == "content" && Some(*id) == source);
            (!is_text || found.content != Content::Own).then_some(search)
        };
        for (at, reversal) in reversals.iter() {
            let Some(search) = search_of(&self.tables, *at) else { continue };
            let stays = reversal.before.is_none() && !reverts;
            if stays {
                spared.insert(search);
            } else if !reversal.is_clean(&mut self.tables.drafts[*at])? && spared.insert(search) {
                let name = schema.name(search);
                self.conflict(
                    name,
                    format!("what commit {commit} did to {name} stays, as its index has changed again since"),
                );
            }
        }
        for (at, reversal) in reversals {
            if search_of(&self.tables, *at).is_some_and(|search| spared.contains(&search)) {
                reversal.skip_rows();
            }
        }
        Ok(())
    }

    /// Puts back what a commit dropped, and returns how many objects that is.
    fn restore(
        &mut self,
        commit: &Commit,
        dropped: &[&SchemaChange],
        counts: &mut Vec<(usize, UndoneRows)>,
    ) -> Result<usize> {
        let (number, mut restored, mut reversals) = (commit.number, 0, Vec::new());
        for change in dropped {
            let Some(Definition { entry, table, .. }) = change.before.as_deref() else { continue };
            let is_same = self.objects.namesake(entry).map(|today| today.sql == entry.sql);
            let obstacle = match is_same {
                Some(true) => None,
                Some(false) => Some("another object has its name now".to_owned()),
                None => self.objects.lacks_for(entry).filter(|_| entry.kind != "table"),
            };
            match obstacle {
                Some(why) => self.conflict(&entry.name, format!("{} cannot come back, as {why}", describe(entry))),
                None if is_same.is_none() => {
                    self.objects.add(entry);
                    restored += 1;
                }
                None => {}
            }
            let Some(table) = table else { continue };
            let place = match is_same {
                None => Some(self.tables.create(&entry.name, table)),
                Some(is_same) => self.tables.successor(&entry.name, table, (!is_same).then_some(OTHER_COLUMNS)),
            };
            self.tables.set_place(&entry.name, place.clone());
            reversals.extend(self.prepare(commit, [change.before.clone(), None], rows_of(commit, change), place)?);
        }
        self.spare_search_tables(number, &mut reversals, true)?;
        for (at, reversal) in reversals {
            counts.push((at, reversal.apply(&mut self.tables.drafts[at], false)?));
        }
        Ok(restored)
    }

    fn revert_settings(&mut self, commit: &Commit) {
        let Some([before, after]) = commit.headers else { return };
        let FileSettings { user_version, application_id, .. } = &mut self.settings;
        for (name, today, old, new) in [
            ("user_version", user_version, before.user_version(), after.user_version()),
            ("application_id", application_id, before.application_id(), after.application_id()),
        ] {
            if *today == new {
                *today = old;
            } else if old != new && *today != old {
                let message = format!("{name} stays, as it has changed again since commit {}", commit.number);
                self.findings.push(Finding::new(Code::UndoConflict, message));
            }
        }
    }

    fn tell(&mut self, commit: &Commit, counts: &[(usize, UndoneRows)], objects: usize) {
        let (number, mut done) = (commit.number, Vec::new());
        let is_users = |at: &usize| self.tables.drafts[*at].role == Role::User;
        for (at, undone) in counts.iter().filter(|(at, _)| is_users(at) || !counts.iter().any(|(at, _)| is_users(at))) {
            let counts = [
                (undone.put_back, "put back in"),
                (undone.changed_back, "changed back in"),
                (undone.taken_out, "taken out of"),
            ];
            let name = &self.tables.drafts[*at].name;
            done.extend(
                counts
                    .iter()
                    .filter(|it| it.0 > 0)
                    .map(|(rows, how)| format!("{} {how} {name}", counted(*rows, "row"))),
            );
        }
        done.extend((objects > 0).then(|| format!("{} of the schema reversed", counted(objects as u64, "change"))));
        let done = if done.is_empty() { "no row or definition was changed back".to_owned() } else { listed(done) };
        self.findings.push(Finding::new(Code::CommitUndone, format!("commit {number}: {done}")));

        let is_rebuilt = |name: &str| {
            let table = self.plan.schema().find(name).and_then(|id| self.plan.schema().table(id));
            table.is_some_and(|table| matches!(table.role, Role::Derived(_)))
        };
        let lacks_rows = commit.tables.iter().any(|it| !it.is_whole && !is_rebuilt(it.name()));
        if let Some(why) = commit.shortfall().filter(|_| lacks_rows || commit.doubt.is_some()) {
            let advice = "`undo --table` may find deleted rows in free space";
            let message = format!("commit {number} is undone only as far as it is known: {why}; {advice}");
            self.findings.push(Finding::new(Code::StateOverwritten, message).loss_if(true));
        }
    }
}

/// Whether a table has lost some of its columns and got new ones, which may be those very columns.
fn has_unmatched_columns([before, _]: &Pair, forwards: &Columns) -> bool {
    let width = table_of(before).map_or(0, |(_, old)| old.columns.len());
    forwards.contains(&None) && (0..width).any(|at| !forwards.contains(&Some(at)))
}

fn is_redefinition([before, after]: &Pair) -> bool {
    before.as_ref().map(|it| &it.entry.sql) != after.as_ref().map(|it| &it.entry.sql)
}

pub fn is_alteration(before: &Option<Arc<Definition>>, after: &Option<Arc<Definition>>) -> bool {
    before.as_ref().zip(after.as_ref()).is_some_and(|(before, after)| before.entry.sql != after.entry.sql)
}
