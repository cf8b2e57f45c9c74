//! The rows that a table has now, as far as a returning row must give way to them.

use foldhash::{HashMap, HashSet};

use super::candidate::{Candidate, fingerprint, lay_out};
use super::left_out::{LeftOut, Reason};
use super::targets::Target;
use super::unnumbered::SeenValues;
use crate::carve::counter;
use crate::error::Result;
use crate::format::Value;
use crate::plan::{Contents, NoteKind, Plan, Row, key_of};
use crate::survey::{Key, default_of};

pub struct Today<'a> {
    target: &'a Target,
    /// The fingerprint of each live row.
    rows: HashMap<Key, u64>,
    /// The entries of the unique indexes, with those of the rows that have gone back.
    unique: HashSet<(usize, Key)>,
    /// The fingerprints of the rows that backups have under a live key.
    pub earlier_versions: HashSet<u64>,
    pub seen: SeenValues,
    /// The highest rowid that is known to have been in use.
    pub highest: i64,
}

impl<'a> Today<'a> {
    pub fn read(plan: &Plan, target: &'a Target) -> Result<Self> {
        let (rows, unique, earlier_versions) = Default::default();
        let seen = SeenValues::new(target.table.fields.len());
        let mut today = Self { target, rows, unique, earlier_versions, seen, highest: 0 };
        let Some(live) = target.live else { return Ok(today) };
        today.note_rowid(counter(&plan.survey, &target.name));
        plan.rows(live, &mut |row| {
            let value = |field| row.values.get(field).map(Value::borrowed).or_else(|| default_of(&target.table, field));
            let key = key_of(&target.table, &target.settings, row.rowid, row.values);
            today.rows.extend(key.map(|key| (key, fingerprint(&target.table, value))));
            today.unique.extend(target.unique_entries(value));
            today.seen.sample(value);
            today.note_rowid(row.rowid);
            Ok(())
        })?;
        Ok(today)
    }

    pub fn note_rowid(&mut self, rowid: Option<i64>) {
        self.highest = self.highest.max(rowid.unwrap_or(0));
    }

    pub fn has(&self, key: &Key) -> bool {
        self.rows.contains_key(key)
    }

    /// Gives a row its entries in the unique indexes. False if another row has one of them.
    pub fn claim(&mut self, row: &Candidate) -> bool {
        let entries = self.target.unique_entries(|field| row.value(field));
        let is_free = !entries.iter().any(|entry| self.unique.contains(entry));
        self.unique.extend(entries.into_iter().filter(|_| is_free));
        is_free
    }

    /// The rows that a backup has and the table no longer does.
    pub fn lacking(&mut self, backup: &Plan, left_out: &mut LeftOut) -> Result<Vec<Candidate>> {
        let (target, schema) = (self.target, backup.schema());
        let Some((id, table)) = schema.find(&target.name).and_then(|id| Some((id, schema.table(id)?))) else {
            return Ok(Vec::new());
        };
        let (theirs, ours) = (schema.encoding(), target.settings.geometry.encoding);
        let value = |row: &Row<'_>, field: usize| {
            let is_unknown =
                row.note.is_some_and(|it| it.kind == NoteKind::Partial && it.columns.contains(&table.fields[field]));
            let stored = row.values.get(field).map(Value::borrowed).or_else(|| default_of(table, field));
            stored.filter(|_| !is_unknown).map(|value| value.recoded(theirs, ours).into_owned())
        };
        let (mut lacking, mut has_changed) = (Vec::new(), false);
        backup.rows(id, &mut |row| {
            let values = (0..table.fields.len()).map(|field| value(&row, field)).collect();
            let Some(values) = lay_out(target, table, row.rowid, values) else {
                left_out.count(Reason::Misfit);
                return Ok(());
            };
            let candidate = Candidate::of_backup(row.rowid, values);
            let own = fingerprint(&target.table, |field| candidate.value(field));
            match target.key(row.rowid, &candidate.values).and_then(|key| self.rows.get(&key)) {
                None => lacking.push((candidate, own)),
                Some(&live) if live == own => {}
                Some(_) => {
                    has_changed = true;
                    self.earlier_versions.insert(own);
                    left_out.displace(row.rowid, &candidate.values, false);
                    left_out.count(Reason::ChangedSinceBackup);
                }
            }
            self.note_rowid(row.rowid);
            Ok(())
        })?;
        // VACUUM may renumber the rows of a table in which no column names the rowid.
        if has_changed && target.table.rowid_alias.is_none() && target.table.key.is_none() {
            let live: HashSet<_> = self.rows.values().collect();
            lacking.extract_if(.., |(_, own)| live.contains(own)).for_each(|_| left_out.count(Reason::Undetermined));
        }
        Ok(lacking.into_iter().map(|(candidate, _)| candidate).collect())
    }
}
