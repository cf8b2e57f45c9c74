//! Rows from an older copy of the database, matched by key, and by the names or values of tables and columns.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use crate::audit::TableRows;
use crate::error::{Error, ErrorKind, Result};
use crate::finding::Code;
use crate::format::{Value, limits};
use crate::plan::Plan;
use crate::report::Origin;
use crate::resolve::{Resolved, resolve};
use crate::rows::{Data, Reading, RowReader, SingleRow, Unknown, same_value};
use crate::schema::{KeyPart, KeySource, ObjectId, Role, Table};
use crate::source::{ReadOptions, Source};
use crate::survey::{Hints, Key, Sample, Slot, Survey, default_of, is_telling, mix};
use crate::thresholds::{ALIKE_IN_A_BACKUP, SAME_IN_A_BACKUP, SAMPLED_PAGES, SAMPLED_RECORDS, TELLING_ROWS};

pub struct Backup {
    pub path: PathBuf,
    pub plan: Plan,
    origin: Origin,
    /// By the source's tables.
    matches: BTreeMap<ObjectId, Match>,
    /// The positions of the plan's backups that were named before this one, and are seen to be newer.
    newer: Vec<usize>,
    /// Its lost definitions are the source's, which may have changed since.
    is_defined_by_source: bool,
}

struct Match {
    table: ObjectId,
    /// Where the backup keeps each field of the source's table.
    fields: Vec<Option<Slot>>,
}

impl Backup {
    pub fn open(path: &Path, options: &ReadOptions, hints: &Hints) -> Result<Self> {
        let options = options.for_another_file();
        let resolved = resolve(&Arc::new(Source::open_backup(path, &options)?), &options, hints, &())?;
        Ok(Self::of(path, resolved, Origin::Backup))
    }

    /// The same file, with the definitions that it has lost taken from the source.
    pub fn defined_by(&self, source: &Survey, options: &ReadOptions) -> Result<Self> {
        let mut hints = Hints::default();
        hints.add(source);
        Ok(Self { is_defined_by_source: true, ..Self::open(&self.path, options, &hints)? })
    }

    /// The main file by itself, if the WAL over it is of another moment and so may hide rows that it does not repeat.
    pub fn under_wal(plan: &Plan, hints: &Hints) -> Option<Self> {
        let pager = &plan.survey.pages.pager;
        let hides_rows = pager.replay().wal_frames > 0 && plan.findings.count(Code::MixedAges) > 0;
        hides_rows.then(|| Self::of(pager.source.main.path(), Resolved::without_wal(&plan.survey, hints), Origin::Log))
    }

    fn of(path: &Path, resolved: Resolved, origin: Origin) -> Self {
        let mut plan = Plan::of(resolved, &());
        plan.fill(false);
        Self {
            path: path.to_owned(),
            plan,
            origin,
            matches: BTreeMap::new(),
            newer: Vec::new(),
            is_defined_by_source: false,
        }
    }

    /// Whether it is another file than the source.
    pub fn is_a_file(&self) -> bool {
        self.origin == Origin::Backup
    }

    /// A row of the backup, laid out for the source's table. Rows that the backup itself has only in part are left.
    pub fn row(&self, reader: &RowReader<'_>, key: &Key) -> Option<Vec<Value<'static>>> {
        let found = self.matches.get(&reader.tree.id)?;
        let is_whole = self.plan.tables.get(&found.table)?.knows_all_of(key);
        let row = self.plan.row(found.table, key).filter(|_| is_whole)?;
        let theirs = self.plan.survey.catalog.settings.geometry.encoding;
        let value = |(field, slot): (usize, &Option<Slot>)| match slot {
            Some(Slot::Rowid) => key.rowid().map(Value::Integer),
            Some(Slot::Field(at)) => match row.get(*at)? {
                Value::Text(text) if theirs != reader.encoding => {
                    Some(Value::Text(reader.encoding.encode(&theirs.decode(text)).into()))
                }
                value => Some(value.clone()),
            },
            None => default_of(reader.table, field).map(Value::into_owned),
        };
        Some(found.fields.iter().enumerate().map(value).map(Option::unwrap_or_default).collect())
    }

    /// Its rows of one of the source's tables.
    fn rows_of(&self, id: ObjectId) -> Option<&TableRows> {
        self.plan.tables.get(&self.matches.get(&id)?.table)
    }

    /// Whether it has a higher id than `other` in some table, which the source still has, and a lower one in none.
    fn is_newer_than(&self, other: &Self, plan: &Plan) -> bool {
        let last_id = |backup: &Self, id| {
            let (rows, survey) = (backup.rows_of(id).filter(|it| it.proof.is_some())?, &backup.plan.survey);
            survey.schema.table(rows.id())?.rowid_alias.and_then(|_| rows.last_key(survey))
        };
        let mut ids = self.matches.keys().filter_map(|&id| Some((id, last_id(self, id)?, last_id(other, id)?)));
        let is_live = |id, key: &Key| plan.tables.get(&id).is_some_and(|rows| rows.has_row(&plan.survey, key));
        self.is_a_file()
            && ids.clone().all(|(_, own, theirs)| own >= theirs)
            && ids.any(|(id, own, theirs)| own > theirs && is_live(id, &own))
    }

    /// Whether it has all the rows of one of the source's tables, and none with this key.
    fn lacks(&self, id: ObjectId, key: &Key) -> bool {
        let survey = &self.plan.survey;
        // VACUUM gives other rowids to the rows of a table without a key.
        let has_key = |rows: &TableRows| {
            survey.schema.table(rows.id()).is_some_and(|it| it.rowid_alias.is_some() || it.key.is_some())
        };
        self.rows_of(id).is_some_and(|rows| rows.proof.is_some() && has_key(rows) && !rows.has_row(survey, key))
    }

    /// `number` is its position among the plan's backups.
    pub(super) fn fill(&self, plan: &Plan, number: u16, reader: &RowReader<'_>, table: &mut TableRows) {
        let id = table.id();
        let is_deleted = |key: &Key| self.newer.iter().any(|&at| plan.backups[at].lacks(id, key));
        let Some(theirs) = self.rows_of(id) else { return };
        let partial = table.singles.iter().filter(|(_, single)| !single.unknown.is_empty()).map(|(key, _)| key.clone());
        let missing = table
            .holes
            .iter()
            .flat_map(|hole| self.plan.keys_in(theirs, hole))
            .filter(|key| table.lacks(reader.survey, key) && !is_deleted(key));
        for key in partial.chain(missing).collect::<Vec<_>>() {
            let Some(values) = self.row(reader, &key) else { continue };
            let lacking = reader.fields().filter(|&field| !self.has(reader, field)).map(Unknown::entirely).collect();
            table.offer(reader, key.clone(), Reading::new(values.clone(), lacking), self.origin, None);
            // A row that is taken as it is stays in the backup until it is written.
            let as_it_is = |row: &&mut SingleRow| {
                let is_its_own = !row.seen && row.restored.is_empty() && row.origin == self.origin;
                is_its_own && matches!(&row.data, Data::Values(taken) if *taken == values)
            };
            if let Some(row) = table.singles.get_mut(&key).filter(as_it_is) {
                row.data = Data::Backup(number);
            }
        }
    }

    /// Whether the backup's table has this field's column.
    fn has(&self, reader: &RowReader<'_>, field: usize) -> bool {
        self.matches.get(&reader.tree.id).is_some_and(|found| found.fields.get(field).is_some_and(Option::is_some))
    }

    fn refusal(&self, cause: impl Into<String>) -> Error {
        let cause = format!("it is not a backup of this database: {}", cause.into());
        Error::new(ErrorKind::Refused, &self.path, cause, "Name another file with --backup, or leave it out.")
    }

    /// A sample of a table's rows that the backup has under the same key, each with the backup's.
    fn rows_in_common(&self, plan: &Plan, id: ObjectId) -> Option<Vec<(Sample, Vec<Value<'static>>)>> {
        let (reader, table) = (plan.reader(id)?, &plan.tables.get(&id)?.settled);
        let units = table.units.iter().step_by(table.units.len().div_ceil(SAMPLED_PAGES).max(1));
        let samples = units.flat_map(|unit| Sample::spread(&plan.survey.pages, unit.page, SAMPLED_RECORDS));
        Some(samples.filter_map(|own| self.row(&reader, &own.key(table)?).map(|older| (own, older))).collect())
    }

    /// Matches a table with one of the backup's, and keeps each column of another name only if it has the same values.
    fn match_with(&mut self, plan: &Plan, id: ObjectId, other: ObjectId) -> Option<()> {
        let (own, theirs) = (&plan.survey, &self.plan.survey);
        let same_encoding = own.catalog.settings.geometry.encoding == theirs.catalog.settings.geometry.encoding;
        (plan.tables.get(&id)?.settled.is_ordered() && self.plan.tables.get(&other)?.settled.is_ordered())
            .then_some(())?;
        let mut found = match_tables(own.schema.table(id)?, other, theirs.schema.table(other)?, same_encoding)?;
        let width = theirs.schema.table(other)?.fields.len().min(found.fields.len());
        let is_unmatched = |&at: &usize| found.fields[at].is_none() && !found.fields.contains(&Some(Slot::Field(at)));
        let renamed: Vec<_> = (0..width).filter(is_unmatched).collect();
        renamed.iter().for_each(|&at| found.fields[at] = Some(Slot::Field(at)));
        self.matches.insert(id, found);
        let rows = self.rows_in_common(plan, id).filter(|_| !renamed.is_empty()).unwrap_or_default();
        for at in renamed {
            let pairs = rows.iter().filter_map(|(own, older)| own.values.get(at).zip(older.get(at)));
            let same: Vec<_> =
                pairs.filter(|(own, older)| same_value(own, older)).map(|(own, _)| mix(0, own)).collect();
            let is_varied = same.iter().collect::<HashSet<_>>().len() >= TELLING_ROWS;
            if !is_varied || !SAME_IN_A_BACKUP.is_passed(same.len(), rows.len()) {
                self.matches.get_mut(&id)?.fields[at] = None;
            }
        }
        Some(())
    }

    /// Matches each table by its name. An incomplete one whose name the backup lacks is matched by its rows.
    fn match_all(&mut self, plan: &Plan) {
        let (own, theirs) = (&plan.survey, self.plan.survey.schema.clone());
        let tables = own.schema.tables().map(|(id, _)| id);
        let former = theirs.tables().map(|(id, _)| id).filter(|&id| own.schema.find(theirs.name(id)).is_none());
        let former: Vec<_> = former.take(limits::RIVALS).collect();
        for id in tables.filter(|id| own.holds_data(*id) && !own.leftovers.unnamed.contains_key(id)) {
            if let Some(other) = theirs.find(own.schema.name(id)) {
                self.match_with(plan, id, other);
                if self.is_defined_by_source
                    && theirs.object(other).entry.borrowed
                    && !self.is_mostly_unchanged(plan, id)
                {
                    self.matches.remove(&id);
                }
            } else if plan.tables.get(&id).is_some_and(|table| table.proof.is_none()) {
                let has_its_rows =
                    |&other| self.match_with(plan, id, other).is_some() && self.is_mostly_unchanged(plan, id);
                if !former.iter().any(has_its_rows) {
                    self.matches.remove(&id);
                }
            }
        }
    }

    fn is_mostly_unchanged(&self, plan: &Plan, id: ObjectId) -> bool {
        let rows = self.rows_in_common(plan, id).unwrap_or_default();
        let is_unchanged = |(own, older): &&(Sample, Vec<Value<'_>>)| {
            own.values.iter().any(is_telling) && own.values.iter().zip(older).all(|(own, older)| same_value(own, older))
        };
        let unchanged = rows.iter().filter(is_unchanged).count();
        unchanged >= TELLING_ROWS && SAME_IN_A_BACKUP.is_passed(unchanged, rows.len())
    }

    /// Of a sample of a table's rows, how many the backup has under the same key, and how many of those are alike.
    fn compare(&self, plan: &Plan, id: ObjectId) -> Option<(usize, usize)> {
        let (reader, mut common, mut alike) = (plan.reader(id)?, 0, 0);
        for (sample, older) in self.rows_in_common(plan, id)? {
            let telling: Vec<_> = sample
                .values
                .iter()
                .zip(&older)
                .enumerate()
                .filter(|(field, (own, _))| is_telling(own) && self.has(&reader, *field))
                .map(|(_, pair)| pair)
                .collect();
            let same = telling.iter().filter(|(own, older)| same_value(own, older)).count();
            common += usize::from(!telling.is_empty());
            alike += usize::from(!telling.is_empty() && SAME_IN_A_BACKUP.is_reached(same, telling.len()));
        }
        Some((common, alike))
    }
}

/// How the backup's table supplies the source's, if the two are keyed alike and share most columns.
fn match_tables(own: &Table, table: ObjectId, theirs: &Table, same_encoding: bool) -> Option<Match> {
    let key_of = |table: &Table| {
        let name = |part: &KeyPart| {
            if let KeySource::Column(column) = part.source {
                table.columns.get(column).map(|it| it.name.to_ascii_lowercase())
            } else {
                None
            }
        };
        table
            .key
            .as_ref()
            .map(|key| key.iter().map(|part| (name(part), part.collation.clone(), part.descending)).collect::<Vec<_>>())
    };
    let slot = |&column: &usize| {
        let at = theirs.columns.iter().position(|other| other.name.eq_ignore_ascii_case(&own.columns[column].name))?;
        match () {
            () if own.rowid_alias == Some(column) => None,
            () if theirs.rowid_alias == Some(at) => Some(Slot::Rowid),
            () => theirs.fields.iter().position(|&stored| stored == at).map(Slot::Field),
        }
    };
    let fields: Vec<_> = own.fields.iter().map(slot).collect();
    let shared = fields.iter().flatten().count() + usize::from(own.rowid_alias.is_some());
    let keyed_alike = key_of(own) == key_of(theirs) && (own.key.is_none() || same_encoding);
    (keyed_alike && SAME_IN_A_BACKUP.is_reached(shared, fields.len().min(theirs.fields.len())))
        .then_some(Match { table, fields })
}

impl Plan {
    /// The plans of the backups, the newest first, without those in which this table's keys name other rows.
    pub fn backups_of(&self, table: Option<ObjectId>) -> impl Iterator<Item = &Plan> {
        let is_usable = move |it: &&Backup| it.is_a_file() && table.is_none_or(|table| it.matches.contains_key(&table));
        self.backups.iter().filter(is_usable).map(|backup| &backup.plan)
    }

    /// Takes a backup on, or refuses one of another database.
    pub(in crate::plan) fn admit(&mut self, mut backup: Backup) -> Result<()> {
        let (own, theirs) = (&self.survey, &backup.plan.survey);
        let ids = [own, theirs].map(|survey| {
            Some(survey.pages.header).filter(|header| header.has_sound_settings()).map(|it| it.application_id())
        });
        if matches!(ids, [Some(a), Some(b)] if a != b && a != 0 && b != 0) {
            return Err(backup.refusal("its application_id differs"));
        }
        backup.match_all(self);
        let is_users = |id: &ObjectId| own.schema.table(*id).is_some_and(|table| table.role == Role::User);
        // A source whose only table was dropped has none that could be in common.
        let is_bare = !own.schema.tables().any(|(id, _)| is_users(&id)) && own.catalog.tree.is_whole();
        if !is_bare && !backup.matches.keys().any(is_users) {
            if !backup.plan.survey.catalog.is_whole {
                let path = backup.path.display();
                self.warnings.push(format!("The backup {path} has lost its definitions, so no row was taken from it."));
                return Ok(());
            }
            return Err(backup.refusal("they have no table in common"));
        }

        // Definitions that were borrowed from it match it, whatever it is.
        if !own.leftovers.unnamed.is_empty()
            && backup
                .matches
                .keys()
                .all(|id| own.schema.object(*id).entry.borrowed && self.tables.get(id).is_none_or(|it| it.rows() == 0))
        {
            let refusal = backup.refusal("none of its tables fits the records that survive");
            let next_step = "Name another file with --backup, or leave it out. If columns have changed since, give \
                             today's definitions with --schema too.";
            return Err(Error::new(ErrorKind::Refused, &backup.path, refusal.cause(), next_step));
        }

        let compared: Vec<_> = backup
            .matches
            .keys()
            .filter(|id| is_users(id))
            .filter_map(|&id| Some((id, backup.compare(self, id)?)))
            .collect();
        let is_unlike =
            |(common, alike): (usize, usize)| common >= TELLING_ROWS && !ALIKE_IN_A_BACKUP.is_reached(alike, common);
        // VACUUM gives other rowids to the rows of a table without a key, so the other tables can clear a backup.
        let has_key = |id| own.schema.table(id).is_some_and(|it| it.rowid_alias.is_some() || it.key.is_some());
        let sum = |wanted: &dyn Fn(ObjectId) -> bool| {
            let counts = compared.iter().filter(|(id, _)| wanted(*id));
            counts.fold((0, 0), |sum, (_, (common, alike))| (sum.0 + common, sum.1 + alike))
        };
        let ((common, alike), keyed) = (sum(&|_| true), sum(&has_key));
        if is_unlike((common, alike)) && (keyed.0 < TELLING_ROWS || is_unlike(keyed)) {
            let next_step = "Name another file with --backup. If the application has started again on a new file, \
                             join the two with `sqlite-rescue merge CURRENT OTHER`.";
            let cause = format!("of {common} sampled rows that both have, only {alike} are alike");
            return Err(Error::new(ErrorKind::Refused, &backup.path, backup.refusal(cause).cause(), next_step));
        }
        // Two databases of one application can share a table, which then vouches for no other.
        let shown: HashSet<_> = compared.iter().filter(|(_, it)| it.0 >= TELLING_ROWS).map(|&(id, _)| id).collect();
        backup.matches.retain(|id, _| !is_unlike((common, alike)) || shown.contains(id));
        for (id, _) in compared.into_iter().filter(|&(_, counts)| is_unlike(counts)) {
            backup.matches.remove(&id);
            let (name, path) = (own.schema.name(id), backup.path.display());
            self.warnings.push(format!("Table {name} has other rows under the same keys in {path}, as after a VACUUM, so none were taken from there."));
        }
        backup.newer = (0..self.backups.len()).filter(|&at| self.backups[at].is_newer_than(&backup, self)).collect();
        self.backups.push(backup);
        Ok(())
    }
}
