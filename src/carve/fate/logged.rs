//! What the commits in the logs did to the row that a record is a version of.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use crate::carve::stored::Stored;
use crate::format::Value;
use crate::history::{Commit, Definition, History, StoredRow};
use crate::rows::same_value;
use crate::schema::Table;
use crate::survey::{Key, KeyOrder, Survey, mix};

/// How many of the live rows above a row are tried as witnesses that it was not the highest.
const WITNESSES: usize = 8;
/// A row with more events has its [`Life`] kept, and only so many are compared with a record that has lost a value.
const FEW_EVENTS: usize = 16;

/// A record's table.
pub struct Asked<'a> {
    /// Its last name.
    pub name: &'a str,
    /// The definition that the record was written under.
    pub table: &'a Table,
    /// The columns of its unique keys.
    pub unique: Vec<&'a str>,
    /// Its live rowids, in order.
    pub live: &'a [i64],
}

pub enum Outcome {
    /// `commit` is `None` if an earlier one may have put another row in its place. `is_last` is for this version.
    Deleted { commit: Option<u32>, is_last: bool },
    /// Every commit since has updated the row or left it alone.
    Updated,
}

/// An update or a deletion.
struct Event {
    commit: u32,
    table: Arc<Definition>,
    before: StoredRow,
    after: Option<(Arc<Definition>, StoredRow)>,
}

/// One row's events by their positions, so that a row with thousands of versions costs no more for each.
#[derive(Default)]
struct Life {
    /// The last event before which the row had values with this hash.
    versions: HashMap<u64, usize>,
    deletions: Vec<usize>,
    /// The updates after which it may be another row.
    breaks: Vec<usize>,
}

/// A row's key, and the columns of its table's unique keys.
type LifeKey = (Key, Vec<String>);

#[derive(Default)]
struct TableLog {
    lives: Mutex<HashMap<LifeKey, Arc<Life>>>,
    /// Each in order of their commits.
    events: HashMap<Key, Vec<Event>>,
    /// The last commit that inserted each rowid.
    inserted: HashMap<i64, u32>,
    /// The last commit that may have changed more rows than are known.
    last_doubt: u32,
}

pub struct Log<'a> {
    survey: &'a Survey,
    history: History,
    /// By the last name of each, in lower case.
    tables: BTreeMap<String, TableLog>,
    last_doubt: u32,
    last_vacuum: u32,
}

impl<'a> Log<'a> {
    pub fn read(survey: &'a Survey) -> Self {
        let history = History::of(survey);
        let commits: Vec<_> = history.commits().collect();
        let mut log = Self { survey, history, tables: BTreeMap::new(), last_doubt: 0, last_vacuum: 0 };
        commits.into_iter().for_each(|commit| log.add(commit));
        log
    }

    fn add(&mut self, commit: Commit) {
        let number = commit.number;
        self.last_doubt = self.last_doubt.max(commit.doubt.map_or(0, |_| number));
        self.last_vacuum = self.last_vacuum.max(if commit.is_vacuum { number } else { 0 });
        let name = |it: &Option<Arc<Definition>>| {
            it.as_ref().filter(|it| it.table.is_some()).map(|it| it.entry.name.to_ascii_lowercase())
        };
        for changes in &commit.tables {
            let Some(mut log) = name(&changes.before).map(|name| self.tables.remove(&name).unwrap_or_default()) else {
                continue;
            };
            log.last_doubt = log.last_doubt.max(if changes.is_whole { 0 } else { number });
            let order = changes.before.as_ref().and_then(|it| self.order(it.table.as_ref()?));
            for row in &changes.rows {
                let Some((table, before)) = changes.before.clone().zip(row.before) else {
                    log.inserted.extend(row.rowid.map(|rowid| (rowid, number)));
                    continue;
                };
                let key = match &order {
                    Some(order) => self.values(&table, before).and_then(|values| order.key(&values)),
                    None => row.rowid.map(Key::Rowid),
                };
                if let Some(key) = key {
                    let after = changes.after.clone().zip(row.after);
                    log.events.entry(key).or_default().push(Event { commit: number, table, before, after });
                }
            }
            self.tables.extend(name(&changes.before).map(|name| (name, log)));
        }
        // A table that takes a dropped one's name may have got its rows, as in a migration, so that name starts anew.
        let moves = commit.schema.iter().filter_map(|change| Some((name(&change.before), name(&change.after)?)));
        let moved: Vec<_> = moves.map(|(old, new)| (new, old.and_then(|old| self.tables.remove(&old)))).collect();
        self.tables.extend(moved.into_iter().map(|(name, log)| (name, log.unwrap_or_default())));
    }

    fn order(&self, table: &Table) -> Option<KeyOrder> {
        Some(KeyOrder::new(table.key.as_ref()?, self.survey.schema.encoding(), true))
    }

    /// `None` if the log does not have this version of the row, or does not settle what became of it.
    pub fn outcome(&self, asked: &Asked<'_>, rowid: Option<i64>, stored: &Stored<'_>) -> Option<Outcome> {
        let Asked { name, table, unique, .. } = asked;
        let log = self.tables.get(&name.to_ascii_lowercase())?;
        let key = match self.order(table) {
            Some(order) => order.key(&Vec::from_iter((0..order.width()).map_while(|at| stored.value(at))))?,
            None => Key::Rowid(rowid?),
        };
        let events = log.events.get(&key)?;
        let is_this_version = |event: &Event| {
            let same =
                |(field, value): (usize, &Value<'_>)| stored.value(field).is_none_or(|own| same_value(&own, value));
            let values = self.values(&event.table, event.before).filter(|values| values.len() >= stored.fields.len());
            values.is_some_and(|values| values.iter().enumerate().all(same))
        };
        let life = if events.len() > FEW_EVENTS {
            let mut lives = log.lives.lock().unwrap_or_else(PoisonError::into_inner);
            let known = lives.entry((key, unique.iter().map(|&name| name.to_owned()).collect()));
            known.or_insert_with(|| Arc::new(self.life(asked, log, rowid, events))).clone()
        } else {
            Arc::new(self.life(asked, log, rowid, events))
        };
        let hash = (0..stored.fields.len()).try_fold(0, |hash, field| Some(mix(hash, &stored.value(field)?)));
        let mut tried =
            (0..events.len()).rev().take(FEW_EVENTS).chain(hash.and_then(|it| life.versions.get(&it).copied()));
        let first = tried.find(|&at| is_this_version(&events[at]))?;
        if table.key.is_none() && table.rowid_alias.is_none() && self.last_vacuum >= events[first].commit {
            return None;
        }
        let next = |positions: &[usize]| positions.get(positions.partition_point(|&at| at < first)).copied();
        let (deletion, is_known) = (next(&life.deletions), self.last_doubt.max(log.last_doubt) <= events[first].commit);
        let is_one_row = is_known && next(&life.breaks).is_none_or(|at| deletion.is_some_and(|deletion| deletion < at));
        match deletion {
            Some(at) => {
                let is_last = at == first;
                Some(Outcome::Deleted { commit: (is_last || is_one_row).then_some(events[at].commit), is_last })
            }
            None => is_one_row.then_some(Outcome::Updated),
        }
    }

    fn life(&self, asked: &Asked<'_>, log: &TableLog, rowid: Option<i64>, events: &[Event]) -> Life {
        let above = &asked.live[asked.live.partition_point(|&other| Some(other) <= rowid)..];
        let mut life = Life::default();
        for (at, event) in events.iter().enumerate() {
            if at + FEW_EVENTS < events.len() {
                let values = self.values(&event.table, event.before);
                life.versions.extend(values.map(|values| (values.iter().fold(0, mix), at)));
            }
            // SQLite gives a rowid out again only when no row above it is left.
            let keeps_key =
                || asked.table.key.is_some() || above.iter().take(WITNESSES).any(|&it| log.stayed(it, event.commit));
            if event.after.is_none() {
                life.deletions.push(at);
            } else if self.keeps_identity(event, &asked.unique, keeps_key()) != Some(true) {
                life.breaks.push(at);
            }
        }
        life
    }

    fn values(&self, definition: &Definition, row: StoredRow) -> Option<Vec<Value<'static>>> {
        self.history.values(row, definition.table.as_ref()?)
    }

    /// One commit can delete a row and give its rowid to another, which looks like an update.
    fn keeps_identity(&self, update: &Event, unique: &[&str], keeps_key: bool) -> Option<bool> {
        let (later, after) = update.after.as_ref()?;
        let (old_table, new_table) = (update.table.table.as_ref()?, later.table.as_ref()?);
        let (old, new) = (self.values(&update.table, update.before)?, self.values(later, *after)?);
        let field = |table: &Table, name: &str| table.fields.iter().position(|&at| table.columns[at].name == name);
        let pairs =
            unique.iter().filter_map(|name| Some((&old[field(old_table, name)?], &new[field(new_table, name)?])));
        let kept: Vec<_> = pairs.filter(|(old, _)| !old.is_null()).map(|(old, new)| same_value(old, new)).collect();
        // A column that was dropped rewrites every row, and leaves the others' values.
        let is_narrowed = new.len() < old.len() && {
            let own = |(&at, value): (&usize, &Value<'_>)| {
                field(old_table, &new_table.columns[at].name).is_some_and(|field| same_value(&old[field], value))
            };
            new_table.fields.iter().zip(&new).all(own)
        };
        Some(kept.iter().all(|&is_kept| is_kept) && (!kept.is_empty() || keeps_key || is_narrowed))
    }
}

impl TableLog {
    /// Whether a row that is live today was there before a commit, which left it alone.
    fn stayed(&self, rowid: i64, commit: u32) -> bool {
        let events = self.events.get(&Key::Rowid(rowid)).map_or(&[][..], |events| events);
        self.inserted.get(&rowid).is_none_or(|&inserted| inserted < commit)
            && events.binary_search_by_key(&commit, |event| event.commit).is_err()
    }
}
