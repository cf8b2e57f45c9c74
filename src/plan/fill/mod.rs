//! Filling what is lost from the places that hold it twice. Nothing here overrules a surviving row.
//!
//! The sources, from the most to the least current: indexes and full-text tables, earlier images of a page,
//! stale copies on free pages, backups.

mod backup;
mod from_indexes;
mod images;
mod mirror;
mod placeholders;
mod unique;

pub use backup::Backup;

use self::images::Spares;
use self::mirror::Mirrored;
use super::Plan;
use super::pick::{Data, Pick};
use super::table::{Hole, Reading, Rules, TablePlan};
use crate::finding::{Code, Severity};
use crate::format::{PageNo, Value};
use crate::report::Origin;
use crate::schema::{ObjectId, Role};
use crate::survey::Key;

impl Plan {
    /// Runs `work` on one table's plan, with the rest of the plan at hand.
    fn with_table(&mut self, id: ObjectId, work: impl FnOnce(&Self, &Rules<'_>, &mut TablePlan)) {
        let Some(mut table) = self.tables.remove(&id) else { return };
        if let Some(rules) = self.rules(id) {
            work(self, &rules, &mut table);
        }
        self.tables.insert(id, table);
    }

    pub(super) fn fill(&mut self, placeholders: bool) {
        self.bound_by_sequence();
        let is_hurt =
            |table: &TablePlan| !table.holes.is_empty() || table.picks.values().any(|pick| !pick.unknown.is_empty());
        let hurt: Vec<_> = self
            .tables
            .values()
            .filter(|table| {
                is_hurt(table)
                    && self.survey.holds_data(table.id())
                    && !self.survey.trees.get(table.id()).is_some_and(|tree| self.survey.fits_no_records(tree))
            })
            .map(TablePlan::id)
            .collect();
        let mirrors = if hurt.is_empty() { Vec::new() } else { Mirrored::all(self) };
        let mut spares = Spares::new(&self.survey, !hurt.is_empty());

        for &id in hurt.iter().filter(|&&id| mirrors.iter().all(|mirror| mirror.content != id)) {
            self.with_table(id, |plan, rules, table| {
                let mirrors = || mirrors.iter().filter(|mirror| mirror.table == id);
                from_indexes::complete_rows(table);
                from_indexes::add_rows(rules, table, true);
                mirrors().for_each(|mirror| mirror.restore(plan, rules, table));
                spares.fill(rules, table);
                plan.backups.iter().zip(0..).for_each(|(backup, number)| backup.fill(number, rules, table));
                from_indexes::add_rows(rules, table, false);
                mirrors().for_each(|mirror| mirror.add_rows(plan, rules, table));
                mirrors().for_each(|mirror| mirror.restore(plan, rules, table));
            });
        }
        let ids: Vec<_> = self.tables.keys().copied().collect();
        for &id in ids.iter().filter(|&&id| mirrors.iter().all(|mirror| mirror.content != id)) {
            self.with_table(id, Self::seal);
        }
        for mirror in &mirrors {
            self.with_table(mirror.content, |plan, rules, content| {
                mirror.refill(plan, content);
                plan.seal(rules, content);
            });
        }
        if placeholders {
            self.add_placeholders();
        }
        self.doubt_every_table();
        for id in ids {
            self.with_table(id, |plan, rules, table| {
                table.compare_indexes(rules, |key, pick| plan.pick_values(rules, key, pick))
            });
        }
    }

    /// Words the notes, and leaves as holes only what is still missing.
    fn seal(&self, rules: &Rules<'_>, table: &mut TablePlan) {
        if !self.survey.holds_data(table.id()) {
            // It will be rebuilt, and a doubtful row would only mislead.
            let doubtful = table.picks.extract_if(.., |_, pick| !pick.is_exact()).count()
                + std::mem::take(&mut table.rejects).len();
            table.stale += doubtful as u64;
            table.holes.extend((doubtful > 0 && table.holes.is_empty()).then(|| Hole::everything(Code::PageDamaged)));
            return;
        }
        table.picks.iter_mut().for_each(|(key, pick)| pick.seal(key, rules.table, rules.encoding));
        table.narrow_holes();
        unique::reject_clashes(self, rules, table);
    }

    /// No rowid of an AUTOINCREMENT table is above its counter.
    fn bound_by_sequence(&mut self) {
        let schema = &self.survey.schema;
        let sequence =
            schema.tables().find(|(_, table)| table.role == Role::Sequence).and_then(|(id, _)| self.tables.get(&id));
        let Some(sequence) =
            sequence.filter(|it| it.holes.is_empty() && it.picks.is_empty() && !self.survey.mixed_ages)
        else {
            return;
        };
        let mut counters = Vec::new();
        self.each_row(sequence, |row| {
            if let [Value::Text(name), Value::Integer(counter)] = row.values {
                counters
                    .extend(schema.find(&self.survey.settings.geometry.encoding.decode(name)).map(|id| (id, *counter)));
            }
        });
        for (id, counter) in
            counters.into_iter().filter(|(id, _)| schema.table(*id).is_some_and(|table| table.autoincrement))
        {
            let Some(table) = self.tables.get_mut(&id) else { continue };
            // An application can set the counter back, and then it proves nothing.
            if let Some(last) =
                table.holes.last_mut().filter(|last| last.before.is_none() && last.after <= Some(Key::Rowid(counter)))
            {
                let highest = table.picks.keys().chain(table.witnesses.rows.keys()).max();
                last.before = Key::Rowid(counter).just_above().filter(|end| Some(end) > highest);
            }
            table.holes.retain(|hole| !hole.is_empty());
        }
    }

    /// Where a commit may be missing, no table can be called whole.
    fn doubt_every_table(&mut self) {
        const OF_ALL_TABLES: [Code; 7] = [
            Code::MixedAges,
            Code::WalFrameDamaged,
            Code::WalUnreadable,
            Code::WalStale,
            Code::WalForeign,
            Code::JournalDamaged,
            Code::JournalStale,
        ];
        let mut losses = self
            .survey
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Loss)
            .map(|finding| finding.code);
        let Some(reason) = losses.find(|code| OF_ALL_TABLES.contains(code)) else { return };
        let is_statistics = |id| self.survey.schema.table(id).is_some_and(|table| table.role == Role::Statistics);
        for table in self.tables.values_mut().filter(|table| !is_statistics(table.id())) {
            let after = table.last_key(&self.survey).filter(|_| table.settled.is_ordered());
            table.holes.retain(|hole| hole.after < after || after.is_none());
            if table.holes.last().is_none_or(|last| last.before.is_some()) {
                table.holes.push(Hole { after, ..Hole::everything(reason) });
            }
            table.is_countable = false;
        }
    }
}

impl TablePlan {
    fn last_key(&self, survey: &crate::survey::Survey) -> Option<Key> {
        let settled = self.settled.units.last().and_then(|unit| self.settled.span(&survey.pages, unit));
        settled.map(|(_, last)| last).max(self.picks.keys().next_back().cloned())
    }

    /// Whether a row with this key is missing and may have existed.
    fn lacks(&self, key: &Key) -> bool {
        Hole::around(&self.holes, key).is_some() && !self.picks.contains_key(key) && !self.witnesses.rule_out(key)
    }

    /// Takes an older version of a row: whole if the row is missing, else for what its surviving part lacks.
    fn offer(&mut self, rules: &Rules<'_>, key: Key, mut older: Reading, origin: Origin, page: Option<PageNo>) {
        if let Some(pick) = self.picks.get_mut(&key) {
            if !pick.unknown.is_empty() && pick.agrees_with(&older.values) {
                pick.complete(origin, |field| older.known(field));
            }
            return;
        }
        // A surviving row that the table cannot take is still newer than any copy.
        if key.rowid().is_some_and(|rowid| self.rejected_rowids.contains(&rowid)) {
            return;
        }
        // An index is newer than any older copy.
        for (field, value) in self.witnesses.rows.get(&key).iter().filter(|it| !it.is_split).flat_map(|it| &it.values) {
            older.unknown.retain(|unknown| unknown.field != *field);
            older.values.get_mut(*field).into_iter().for_each(|slot| *slot = value.clone());
        }
        rules.conform(&mut older);
        // A key that its own overflow pages no longer spell out in full could be another row's.
        let has_its_key = rules.key(rules.rowid(&key), &older.values).as_ref() == Some(&key);
        if self.lacks(&key) && has_its_key && older.breach.is_none() {
            let Reading { values, unknown, doubt, .. } = older;
            self.picks.insert(key, Pick { unknown, doubt, ..Pick::new(Data::Values(values), page, origin) });
        }
    }

    /// Takes the rows that came back out of the holes, and with a full list of rows narrows each to those it lacks.
    fn narrow_holes(&mut self) {
        // A row of which only an index's few columns came back is still worth naming, and one in doubt may not be the lost one.
        let fills = |pick: &Pick| {
            pick.doubt.is_none()
                && (pick.seen || pick.unknown.is_empty() || !matches!(pick.origin, Origin::Index | Origin::Search))
        };
        let mut narrowed = Vec::new();
        for hole in std::mem::take(&mut self.holes) {
            let present = self.picks.range(hole.range()).filter(|(_, pick)| fills(pick) && self.settled.is_ordered());
            for mut hole in hole.without(present.map(|(key, _)| (key.clone(), key.clone()))) {
                if self.witnesses.is_exhaustive && hole.reason != Code::IndexDisagrees {
                    let mut lost = self.witnesses.rows.range(hole.range()).map(|(key, _)| key.clone());
                    let Some(first) = lost.next() else { continue };
                    if first.rowid().is_some() {
                        hole.before = lost.next_back().unwrap_or(first.clone()).just_above();
                        hole.after = (first != Key::Rowid(i64::MIN)).then(|| first.just_below());
                    }
                }
                narrowed.push(hole);
            }
        }
        self.holes = narrowed;
    }
}
