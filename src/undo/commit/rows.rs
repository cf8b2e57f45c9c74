//! Reversing what one commit did to the rows of one table.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;

use super::columns::{Columns, Conversion, PartRow, chained};
use super::draft::Draft;
use crate::error::Result;
use crate::format::Encoding;
use crate::history::Definition;
use crate::plan::NewRow;
use crate::report::Origin;
use crate::schema::Table;
use crate::survey::{Key, default_of};

/// A row before and after the commit, each in the layout of its time.
pub struct Change {
    pub before: Option<NewRow>,
    pub after: Option<NewRow>,
}

/// What has become of a row since the commit wrote it.
enum Fate {
    Unchanged(Key, Rc<NewRow>),
    Changed(Key, Rc<NewRow>),
    Gone,
}

/// One table's part of a commit.
pub struct Reversal {
    pub commit: u32,
    pub encoding: Encoding,
    pub before: Option<Arc<Definition>>,
    pub after: Option<Arc<Definition>>,
    /// For each column of the draft, where the definitions before and after the commit have it.
    pub from_before: Columns,
    pub from_after: Columns,
    /// For each column before the commit, where the definition after it has it.
    pub backwards: Columns,
    changes: Vec<(Change, Fate)>,
}

#[derive(Clone, Copy, Default)]
pub struct UndoneRows {
    pub put_back: u64,
    pub changed_back: u64,
    pub taken_out: u64,
}

fn table_of(definition: &Option<Arc<Definition>>) -> Option<&Table> {
    definition.as_ref()?.table.as_ref()
}

impl Reversal {
    /// `forwards` leads from the definition before to the one after. `place` leads on to the draft's, from the one after,
    /// or from the one before if the table was dropped.
    pub fn new(
        commit: u32,
        encoding: Encoding,
        [before, after]: [Option<Arc<Definition>>; 2],
        forwards: &Columns,
        place: Columns,
    ) -> Self {
        let backwards = table_of(&before).map(|table| super::columns::reversed(forwards, table)).unwrap_or_default();
        let from_before = if after.is_some() { chained(forwards, &place) } else { place.clone() };
        Self { commit, encoding, before, after, from_before, from_after: place, backwards, changes: Vec::new() }
    }

    /// Takes in the changed rows, and looks up what has become of each.
    pub fn look_up(&mut self, draft: &mut Draft<'_>, changes: Vec<Change>) -> Result<()> {
        let table = draft.table.clone();
        let conversion = table_of(&self.after).map(|old| Conversion::new(old, &table, &self.from_after, self.encoding));
        for change in changes {
            let mut fate = Fate::Gone;
            if let Some((conversion, after)) = conversion.as_ref().zip(change.after.as_ref()) {
                let written = conversion.apply(after);
                let whole = written.clone().completed(&table, Origin::Log);
                if let Some(key) = draft.key(whole.rowid, &whole.values)
                    && let Some(row) = draft.get(&key)?
                {
                    // An updated row keeps its values in columns that were added since. An inserted one would lose them.
                    let expected = if change.before.is_some() { written } else { PartRow::of(&whole) };
                    let is_unchanged = expected.agrees_with(&table, |field| row.values.get(field));
                    fate = if is_unchanged { Fate::Unchanged(key, row) } else { Fate::Changed(key, row) };
                }
            }
            self.changes.push((change, fate));
        }
        Ok(())
    }

    /// Whether every row can be made exactly what it was, without touching a later change.
    pub fn is_clean(&self, draft: &mut Draft<'_>) -> Result<bool> {
        for (change, fate) in &self.changes {
            let is_clean = match (&change.before, &change.after) {
                (Some(before), None) => match draft.key(before.rowid, &before.values) {
                    Some(key) => draft.get(&key)?.is_none_or(|row| draft.is_same(&row, before)),
                    None => false,
                },
                _ => matches!(fate, Fate::Unchanged(..)),
            };
            if !is_clean {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether later commits have written anything for which the definition from before this one has no room.
    pub fn is_built_on(&self, draft: &Draft<'_>) -> Result<bool> {
        let table = &draft.table;
        let is_new = |&field: &usize| self.from_before.get(table.fields[field]).is_none_or(Option::is_none);
        let is_stored = |&field: &usize| table.columns[table.fields[field]].generated == crate::schema::Generated::No;
        let new_fields: Vec<_> = (0..table.fields.len()).filter(is_new).filter(is_stored).collect();
        let mut is_built_on = false;
        if self.before.is_none() || !new_fields.is_empty() {
            let fates = self.changes.iter().map(|(_, fate)| fate);
            let own: HashSet<_> =
                fates.filter_map(|fate| if let Fate::Unchanged(key, _) = fate { Some(key) } else { None }).collect();
            draft.each_row(|key, row| {
                let is_set = |&field: &usize| row.values.get(field) != default_of(table, field).as_ref();
                is_built_on |= !own.contains(key) && (self.before.is_none() || new_fields.iter().any(is_set));
            })?;
        }
        Ok(is_built_on)
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().map(|(change, _)| change)
    }

    /// Leaves the rows as they are today.
    pub fn skip_rows(&mut self) {
        self.changes.clear();
    }

    /// With `restores_definition` the draft, which then has the definition from after the commit, gets the one before.
    pub fn apply(self, draft: &mut Draft<'_>, restores_definition: bool) -> Result<UndoneRows> {
        let (commit, present, mut undone) = (self.commit, draft.table.clone(), UndoneRows::default());
        let old = table_of(&self.before);
        let [from_before, from_after] = [(old, &self.from_before), (table_of(&self.after), &self.from_after)]
            .map(|(table, columns)| table.map(|table| Conversion::new(table, &present, columns, self.encoding)));
        let restored = old.filter(|_| restores_definition);
        let backwards = restored.map(|old| Conversion::new(&present, old, &self.backwards, self.encoding));

        // Every row leaves before any comes back, as their keys may change with the definition.
        let mut returning = Vec::new();
        for (Change { before, after }, fate) in self.changes {
            let Some((before, from_before)) = before.zip(from_before.as_ref()) else {
                match fate {
                    Fate::Unchanged(key, _) => {
                        draft.set(key, None);
                        undone.taken_out += 1;
                    }
                    Fate::Changed(key, _) => {
                        draft.note(&key, &format!("it has changed again since commit {commit} inserted it"));
                        draft.conflicts += 1;
                    }
                    Fate::Gone => {}
                }
                continue;
            };
            let (was, written) =
                (from_before.apply(&before), after.zip(from_after.as_ref()).map(|(row, it)| it.apply(&row)));
            // The commit changed nothing that the table still has, as when it dropped a column.
            let is_invisible = written.as_ref().is_some_and(|written| {
                let earlier = was.clone().completed(&present, Origin::Log);
                written.rowid == earlier.rowid && written.agrees_with(&present, |field| earlier.values.get(field))
            });
            let note = before.note.clone();
            let row = match (fate, &backwards) {
                (Fate::Gone, _) if is_invisible => continue,
                (Fate::Unchanged(..) | Fate::Changed(..), None) if is_invisible => continue,
                (Fate::Gone, None) if written.is_none() => was,
                (Fate::Gone, Some(_)) if written.is_none() => PartRow::of(&before),
                (Fate::Unchanged(key, _), Some(_)) => {
                    draft.set(key, None);
                    PartRow::of(&before)
                }
                // It is another row, which never had the dropped values.
                (Fate::Changed(key, _), Some(_)) if is_invisible && draft.inserted_since.contains(&key) => continue,
                (Fate::Changed(key, today), Some(backwards)) if is_invisible => {
                    draft.set(key, None);
                    backwards.apply(&today).or(PartRow::of(&before))
                }
                (Fate::Unchanged(key, today), None) => {
                    draft.set(key, None);
                    let mut added_since = PartRow::of(&today);
                    let fields = added_since.fields.iter_mut().zip(written.iter().flat_map(|it| &it.fields));
                    fields.filter(|(_, written)| written.is_some()).for_each(|(value, _)| *value = None);
                    was.or(added_since)
                }
                (Fate::Changed(_, today), None) if was.agrees_with(&present, |field| today.values.get(field)) => {
                    continue;
                }
                (Fate::Changed(key, _), _) => {
                    draft.note(&key, &format!("it has changed again since commit {commit} updated it"));
                    draft.set_aside(
                        before,
                        format!("it is the row before commit {commit}, which has changed again since"),
                    );
                    continue;
                }
                (Fate::Gone, _) => {
                    draft.set_aside(before, format!("it is the row before commit {commit}, which was deleted since"));
                    continue;
                }
            };
            returning.push((row, note, written.is_some()));
        }
        if let Some((table, conversion)) = restored.zip(backwards.as_ref()) {
            draft.redefine(table, conversion, commit)?;
        }
        for (row, note, is_update) in returning {
            let mut row = row.completed(&draft.table, Origin::Log);
            row.note = row.note.or(note);
            *if is_update { &mut undone.changed_back } else { &mut undone.put_back } +=
                u64::from(draft.add(row, commit)?);
        }
        Ok(undone)
    }
}
