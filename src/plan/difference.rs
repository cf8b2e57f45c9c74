//! Which rows one copy of a database has and another lacks.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{Plan, Row};
use crate::audit::{Hole, TableRows};
use crate::format::{Encoding, Value};
use crate::rows::{RowReader, same_value};
use crate::schema::{ObjectId, Role};
use crate::survey::is_telling;
use crate::survey::{Key, mix};
use crate::thresholds::SAME_IN_A_BACKUP;

/// Rows of one table whose hashes are held at a time. A larger table is read once for each such part.
const ROWS_AT_ONCE: u64 = 1 << 22;

/// How one table differs between two copies. Each pair has the first copy's figure first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Difference {
    pub table: String,
    /// Rows that the other copy does not have, although it is whole at their keys.
    pub only: [u64; 2],
    /// Rows at whose keys the other copy is damaged.
    pub beyond_repair: [u64; 2],
    /// Rows that both have, with other values.
    pub changed: u64,
    /// Each copy went on with rows of its own after the last that they share, so that neither is the other's past.
    pub has_parted: bool,
}

impl Difference {
    /// All the rows of one side that the other lacks.
    pub fn unmatched(&self, side: usize) -> u64 {
        self.only[side] + self.beyond_repair[side]
    }
}

impl Plan {
    /// The tables that hold the application's own rows, under names that it gave them.
    pub fn own_tables(&self) -> impl Iterator<Item = (ObjectId, &str)> {
        let schema = &self.survey.schema;
        let is_own = |id: ObjectId, role| match role {
            Role::User => !self.survey.leftovers.unnamed.contains_key(&id),
            Role::Shadow(owner) => schema.virtual_table(owner).is_some_and(|search| {
                search.mirror.is_none() && search.shadows.iter().any(|(suffix, it)| *it == id && suffix == "content")
            }),
            _ => false,
        };
        schema.tables().filter(move |(id, table)| is_own(*id, table.role)).map(|(id, _)| (id, schema.name(id)))
    }

    pub fn last_rowid(&self, table: ObjectId) -> Option<i64> {
        self.tables.get(&table)?.last_key(&self.survey)?.rowid()
    }

    /// The tables whose rows differ from those of `other`. Columns are matched by name, and those that only one
    /// copy has do not count.
    pub fn differences(&self, other: &Self) -> Vec<Difference> {
        let mut found = Vec::new();
        for (side, (own, theirs)) in [(self, other), (other, self)].into_iter().enumerate() {
            for (id, name) in own.own_tables().filter(|(id, _)| !own.excluded.contains(id)) {
                let mut difference = Difference { table: name.to_owned(), ..Difference::default() };
                let counterpart =
                    theirs.survey.schema.find(name).filter(|id| theirs.survey.schema.table(*id).is_some());
                match counterpart {
                    Some(_) if side == 1 => continue,
                    Some(counterpart) => {
                        Side::pair([(own, id), (theirs, counterpart)]).iter().for_each(|it| difference.count(it))
                    }
                    None => {
                        let is_dropped = theirs.survey.catalog.is_whole;
                        let counts = if is_dropped { &mut difference.only } else { &mut difference.beyond_repair };
                        counts[side] = own.selected(id).map_or(0, TableRows::rows);
                    }
                }
                if difference.unmatched(0) + difference.unmatched(1) + difference.changed > 0 {
                    found.push(difference);
                }
            }
        }
        found
    }
}

/// What tells the rows of a table apart.
#[derive(Clone, PartialEq)]
enum Identity {
    /// An INTEGER PRIMARY KEY, which two copies may each have given to another row.
    Rowid,
    /// The primary key, as positions among the shared columns.
    Key(Vec<usize>),
    /// Nothing but their values: a VACUUM may have changed the rowids.
    Content,
}

/// One copy of a table.
struct Side<'a> {
    plan: &'a Plan,
    rows: &'a TableRows,
    reader: RowReader<'a>,
    /// The field of each column that both copies store.
    fields: Vec<usize>,
    identity: Identity,
    /// Its text must be decoded to be compared with the other's.
    is_recoded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Digest {
    identity: u64,
    content: u64,
    rowid: i64,
    /// Its values may be fillers.
    is_inexact: bool,
    is_in_others_hole: bool,
}

/// The rowids that one copy has used.
#[derive(Clone, Copy, Default)]
struct Extent {
    last_shared: Option<i64>,
    own: Option<(i64, i64)>,
}

impl Extent {
    fn add_own(&mut self, rowid: i64) {
        self.own = Some(self.own.map_or((rowid, rowid), |(first, last)| (first.min(rowid), last.max(rowid))));
    }
}

impl<'a> Side<'a> {
    fn pair(tables: [(&'a Plan, ObjectId); 2]) -> Option<[Self; 2]> {
        let [(a, a_id), (b, b_id)] = tables;
        let (ours, theirs) = (a.reader(a_id)?, b.reader(b_id)?);
        let name = |reader: &RowReader<'a>, field: usize| &reader.table.columns[reader.table.fields[field]].name;
        let counterpart = |own| theirs.fields().find(|&it| name(&theirs, it).eq_ignore_ascii_case(name(&ours, own)));
        let (our_fields, their_fields): (Vec<_>, Vec<_>) =
            ours.fields().filter_map(|own| Some((own, counterpart(own)?))).unzip();
        let position = |column: &usize| our_fields.iter().position(|&field| ours.table.fields[field] == *column);
        let key = ours.table.primary_key.iter().map(position).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
        let identity = match ours.table.rowid_alias.and(theirs.table.rowid_alias) {
            Some(_) => Identity::Rowid,
            None => key.map_or(Identity::Content, Identity::Key),
        };
        let is_recoded = ours.encoding != theirs.encoding;
        let copy = |plan: &'a Plan, id, reader, fields| {
            Some(Self { plan, rows: plan.tables.get(&id)?, reader, fields, identity: identity.clone(), is_recoded })
        };
        Some([copy(a, a_id, ours, our_fields)?, copy(b, b_id, theirs, their_fields)?])
    }

    /// A row's value in one of the shared columns.
    fn value<'v>(&self, values: &'v [Value<'_>], shared: usize) -> Value<'v> {
        match values.get(self.fields[shared]) {
            Some(Value::Text(text)) if self.is_recoded && self.reader.encoding != Encoding::Utf8 => {
                Value::Text(self.reader.encoding.decode(text).into_owned().into_bytes().into())
            }
            value => value.map(Value::borrowed).unwrap_or_default(),
        }
    }

    fn digest(&self, row: &Row<'_>, other: &Self) -> Digest {
        let add = |hash, shared| mix(hash, &self.value(row.values, shared));
        let content = (0..self.fields.len()).fold(0, add);
        let identity = match &self.identity {
            Identity::Rowid => FixedState::with_seed(0).hash_one(row.rowid),
            Identity::Key(columns) => columns.iter().copied().fold(0, add),
            Identity::Content => content,
        };
        let holes = &other.rows.holes;
        let is_in_others_hole = !holes.is_empty()
            && self.reader.key(row.rowid, row.values).is_some_and(|key| Hole::around(holes, &key).is_some());
        let is_inexact = row.note.is_some_and(|note| !note.columns.is_empty());
        Digest { identity, content, rowid: row.rowid.unwrap_or(0), is_inexact, is_in_others_hole }
    }

    /// The digests of one of `parts` parts of the rows, in order.
    fn digests(&self, other: &Self, part: u64, parts: u64) -> Vec<Digest> {
        let mut digests = Vec::new();
        self.plan.each_row(self.rows, |row| {
            digests.extend(Some(self.digest(&row, other)).filter(|digest| digest.identity % parts == part));
        });
        digests.sort_unstable();
        digests
    }

    /// Whether the two rows with this rowid are unlike enough to be two rows, and not two versions of one.
    fn has_another_row(&self, other: &Self, rowid: i64, least_differing: usize) -> bool {
        let row = |copy: &Self| copy.plan.row(copy.rows.id(), &Key::Rowid(rowid));
        let (Some(ours), Some(theirs)) = (row(self), row(other)) else { return false };
        let pairs = (0..self.fields.len()).map(|shared| (self.value(&ours, shared), other.value(&theirs, shared)));
        let mut pairs: Vec<_> = pairs.filter(|(a, b)| !a.is_null() && !b.is_null()).collect();
        let differing = pairs.iter().filter(|(a, b)| !same_value(a, b)).count();
        if pairs.iter().any(|(a, b)| is_telling(a) || is_telling(b)) {
            pairs.retain(|(a, b)| is_telling(a) || is_telling(b));
        }
        let same = pairs.iter().filter(|(a, b)| same_value(a, b)).count();
        differing >= least_differing && !SAME_IN_A_BACKUP.is_passed(same, pairs.len())
    }
}

impl Difference {
    fn count(&mut self, [a, b]: &[Side<'_>; 2]) {
        let (mut extents, mut changed) = ([Extent::default(); 2], Vec::new());
        let parts = a.rows.rows().max(b.rows.rows()).div_ceil(ROWS_AT_ONCE);
        for part in 0..parts {
            let (ours, theirs) = rayon::join(|| a.digests(b, part, parts), || b.digests(a, part, parts));
            let (mut ours, mut theirs) = (ours.into_iter().peekable(), theirs.into_iter().peekable());
            while let Some(identity) = ours.peek().into_iter().chain(theirs.peek()).map(|it| it.identity).min() {
                let is_next = |digest: &Digest| digest.identity == identity;
                match [ours.next_if(is_next), theirs.next_if(is_next)] {
                    [Some(x), Some(y)] => {
                        let differs = x.content != y.content && !x.is_inexact && !y.is_inexact;
                        if differs && a.identity == Identity::Rowid {
                            changed.push(x.rowid);
                            continue;
                        }
                        self.changed += u64::from(differs);
                        for (extent, row) in extents.iter_mut().zip([x, y]) {
                            extent.last_shared = extent.last_shared.max(Some(row.rowid));
                        }
                    }
                    rows => {
                        for (side, row) in rows.into_iter().enumerate().filter_map(|(side, row)| Some((side, row?))) {
                            if row.is_in_others_hole {
                                self.beyond_repair[side] += 1;
                            } else if !(row.is_inexact && a.identity == Identity::Content) {
                                self.only[side] += 1;
                                extents[side].add_own(row.rowid);
                            }
                        }
                    }
                }
            }
        }

        // Two copies that both went on have given the same next keys to other rows.
        let (late, early): (Vec<_>, Vec<_>) = changed.into_iter().partition(|&it| Some(it) > extents[0].last_shared);
        self.changed += early.len() as u64;
        // One value of the last row is more likely an update, unless the row has no other.
        let has_more_values = a.fields.len() > 2 || extents.iter().all(|extent| extent.own.is_none());
        let least_differing = if late.len() == 1 && has_more_values { 2 } else { 1 };
        for rowid in late {
            if a.has_another_row(b, rowid, least_differing) {
                self.only = self.only.map(|count| count + 1);
                extents.iter_mut().for_each(|extent| extent.add_own(rowid));
            } else {
                self.changed += 1;
            }
        }
        // Without a key, an update of one row looks like a new row on each side; without rowids, nothing has an order.
        let can_tell = (a.identity != Identity::Content || self.only.iter().all(|&count| count > 1))
            && [a, b].iter().all(|copy| copy.reader.table.key.is_none());
        let went_on = |extent: Extent| extent.own.filter(|&(_, last)| can_tell && Some(last) > extent.last_shared);
        // A copy whose new rows all come after the other's may simply have deleted those.
        self.has_parted = went_on(extents[0]).zip(went_on(extents[1])).is_some_and(|(x, y)| x.0 <= y.1 && y.0 <= x.1);
    }
}
