//! The dead index entries that say something new: no live entry and no carved row has their values.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::btree::{Cell, Field};
use crate::carve::cell_layout::EntryHit;
use crate::carve::dedupe::Kept;
use crate::carve::evidence::Evidence;
use crate::carve::fate::Fate;
use crate::carve::live_rows::each_in_unit;
use crate::carve::record::{Location, Status};
use crate::carve::stored::Stored;
use crate::format::Value;
use crate::schema::{ObjectId, Role};
use crate::survey::{IndexView, Key, Scratch, Unit, mix};

pub struct Entry {
    pub hit: EntryHit,
    pub rowid: Option<i64>,
    pub status: Status,
    pub place: Location,
    pub repeats: Vec<Location>,
}

/// `is_asked_for` takes a table's name.
pub fn lone_entries(
    evidence: &Evidence,
    mut hits: Vec<EntryHit>,
    rows: &[(Kept, Fate)],
    is_asked_for: impl Fn(&str) -> bool,
) -> Vec<Entry> {
    let schema = &evidence.survey.schema;
    let indexes: HashSet<_> = hits.iter().flat_map(|hit| hit.indexes.iter().copied()).collect();
    let views: BTreeMap<_, _> = indexes.into_iter().filter_map(|id| Some((id, IndexView::new(schema, id)?))).collect();
    let is_wanted = |view: &IndexView| {
        is_asked_for(schema.name(view.table)) && schema.table(view.table).is_some_and(|it| it.role == Role::User)
    };
    hits.retain(|hit| hit.indexes.iter().filter_map(|id| views.get(id)).any(is_wanted));
    hits.sort_by_key(|hit| Reverse(hit.confidence));
    let hashes: Vec<_> =
        hits.par_iter().map(|hit| evidence.with_entry(hit, |values| hash(values.into_iter()))).collect();
    let (live, carved) = (among_live(evidence, &views, &hashes), of_rows(evidence, &views, rows));

    let (mut entries, mut first) = (Vec::<Entry>::new(), HashMap::<_, usize>::default());
    for (hit, hash) in hits.into_iter().zip(hashes).filter(|(_, hash)| !live.contains(hash)) {
        let image_ref = &evidence.image_refs[hit.image_ref as usize];
        let place = evidence.locate(image_ref.page, image_ref.place, hit.span.start, hit.region);
        if let Some(&at) = first.get(&hash) {
            entries[at].repeats.push(place);
            continue;
        }
        let judged = evidence.with_entry(&hit, |values| {
            let (value, own) =
                (|at: usize| values.get(at).map(Value::borrowed), hit.indexes.iter().filter_map(|id| views.get(id)));
            let is_carved = |view: &IndexView| view.entry_hash(value).is_some_and(|it| carved.contains(&(view.id, it)));
            let mut fates = own.clone().map(|view| fate_of_row(evidence, view, &values));
            let agreed = fates.next().filter(|first| fates.all(|other| other == *first));
            (!own.clone().any(is_carved)).then(|| agreed.unwrap_or((None, Status::Undetermined)))
        });
        if let Some((rowid, status)) = judged {
            let status = if image_ref.uncommitted { Status::Uncommitted } else { status };
            first.insert(hash, entries.len());
            entries.push(Entry { hit, rowid, status, place, repeats: Vec::new() });
        }
    }
    entries.sort_by(|a, b| (&a.hit.indexes, a.rowid).cmp(&(&b.hit.indexes, b.rowid)));
    entries
}

fn hash<'v>(values: impl Iterator<Item = Value<'v>>) -> u64 {
    values.fold(0, |hash, value| mix(hash, &value))
}

/// Those of `hashes` that live entries have.
fn among_live(evidence: &Evidence, views: &BTreeMap<ObjectId, IndexView>, hashes: &[u64]) -> HashSet<u64> {
    let wanted: HashSet<_> = hashes.iter().collect();
    let trees = views.keys().filter(|_| !wanted.is_empty()).filter_map(|&id| evidence.survey.trees.get(id));
    let units: Vec<_> = trees.flat_map(|tree| &tree.units).collect();
    let search = |scratch: &mut Scratch, unit: &&Unit| {
        let mut found = Vec::new();
        let compare = |fields: &[Field], record: &[u8], _: &Cell| {
            found.extend(Some(hash(fields.iter().map_while(|it| it.value(record)))).filter(|it| wanted.contains(it)));
        };
        each_in_unit(&evidence.survey.pages, unit, scratch, |_| true, compare);
        found
    };
    units.par_iter().map_init(Scratch::default, search).flatten_iter().collect::<Vec<_>>().into_iter().collect()
}

/// The hashes of the entries that the carved rows had.
fn of_rows(
    evidence: &Evidence,
    views: &BTreeMap<ObjectId, IndexView>,
    rows: &[(Kept, Fate)],
) -> HashSet<(ObjectId, u64)> {
    let of_row = |(kept, fate): &(Kept, Fate)| {
        let table = &evidence.models.get(kept.hit.sole_model()?).table;
        let own: Vec<_> = table.indexes.iter().filter_map(|id| views.get(id)).collect();
        let hashes = |stored: &Stored<'_>| {
            let hash =
                |view: &&IndexView| Some((view.id, view.row_hash(fate.rowid(kept), |at| stored.value_in(table, at))?));
            own.iter().filter_map(hash).collect::<Vec<_>>()
        };
        (!own.is_empty()).then(|| evidence.with_stored(&kept.hit, hashes))
    };
    rows.par_iter().filter_map(of_row).flatten_iter().collect::<Vec<_>>().into_iter().collect()
}

/// The rowid that an entry has, and what became of its row. One that is live may be another by now.
fn fate_of_row(evidence: &Evidence, view: &IndexView, entry: &[Value<'_>]) -> (Option<i64>, Status) {
    let tree = evidence.survey.trees.get(view.table).filter(|tree| tree.is_ordered());
    let Some((tree, key)) =
        tree.and_then(|tree| Some((tree, view.row_key(tree, |at| entry.get(at).map(Value::borrowed))?)))
    else {
        return (None, Status::Undetermined);
    };
    let status = match (tree.find(&evidence.survey.pages, &key), &key) {
        (Some(_), Key::Record(_)) => Status::Superseded,
        (None, _) if !evidence.may_be_lost(tree.id, Some(&key)) => Status::Deleted,
        _ => Status::Undetermined,
    };
    (key.rowid(), status)
}
