//! What became of each dead row. It is called deleted or superseded only on evidence for that.
//!
//! A rowid alone does not identify a row, because SQLite gives the highest ones out again. Nor does the lack of a live
//! row that is like a record prove a deletion, because an update can change every value.

mod indexed_rowids;
mod likeness;
mod logged;
mod page_order;
mod subject;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

pub use self::likeness::{stored_size, unique_keys};

use self::indexed_rowids::IndexedRowids;
use self::likeness::LiveTable;
use self::logged::{Asked, Log, Outcome};
use self::page_order::{PageOrder, Taken};
use self::subject::{LiveTables, Subject};
use super::cell_layout::{EntryHit, Hit};
use super::dedupe::Kept;
use super::evidence::Evidence;
use super::live_rows;
use super::record::{Confidence, FoundRowid, Region, RowidSource, Status};
use super::stored::Stored;
use super::table_models::{ModelId, SCHEMA_MODEL};
use crate::format::{TreeKind, Value};
use crate::survey::{Key, Tree, Use};

#[derive(Clone, Copy, Debug)]
pub struct Fate {
    pub status: Status,
    pub found_rowid: Option<FoundRowid>,
    pub deleted_by: Option<u32>,
    /// It has no rowid, but its page shows that it is no earlier version of another row.
    pub stands_alone: bool,
    /// The log shows that this is the version that was deleted.
    pub is_last: bool,
}

impl Fate {
    pub fn rowid(&self, kept: &Kept) -> Option<i64> {
        kept.hit.layout.cell.rowid.or(self.found_rowid.map(|found| found.rowid))
    }
}

/// A hit's page image and offset.
type Spot = (u32, usize);

fn spot(hit: &Hit) -> Spot {
    (hit.image_ref, hit.layout.cell.start)
}

fn lacks_rowid(hit: &Hit) -> bool {
    hit.layout.kind == TreeKind::Table && hit.layout.cell.rowid.is_none()
}

/// The fate of each of `kept`.
pub fn judge(evidence: &Evidence, kept: &[Kept], live_copies: &[Hit], entries: &[EntryHit]) -> Vec<Fate> {
    let (subjects, tables) = subject::compare(evidence, kept);
    let counters = tables.keys().filter_map(|&id| {
        let model = Some(evidence.models.get(id)).filter(|model| model.table.autoincrement)?;
        Some((id, live_rows::counter(evidence.survey, model.name.as_deref()?)?))
    });
    let judge = Judge { evidence, kept, counters: counters.collect(), subjects, tables };
    let pages = judge.pages_with_lost_rowids(live_copies);
    let mut found = judge.find_rowids(&pages, entries);
    let rewritten = judge.rewritten_rows(&found);
    // Where versions of a row have nothing in common, one can pass for the deleted row whose place it took.
    for (found, subjects) in found.iter_mut().zip(&judge.subjects) {
        let is_doubtful = |it: &FoundRowid, live: &ModelId| {
            rewritten.beyond_recognition.contains(live) && it.from == RowidSource::Neighbours
        };
        found.take_if(|it| subjects.iter().flat_map(|it| &it.live).any(|live| is_doubtful(it, live)));
    }
    let alone = judge.standing_alone(&pages, &found, &rewritten);
    let log = (!kept.is_empty()).then(|| Log::read(evidence.survey));
    let has_unsaved_pages = has_unsaved_pages(evidence);
    let fate = |((kept, subjects), found_rowid): ((&Kept, &Vec<Subject>), Option<FoundRowid>)| {
        let stands_alone = alone.contains(&spot(&kept.hit));
        let mut fate =
            Fate { status: Status::Undetermined, found_rowid, deleted_by: None, stands_alone, is_last: false };
        let mut each = subjects.iter().map(|subject| judge.status(kept, subject, &fate));
        let agreed = each.next().filter(|&first| each.all(|status| status == first));
        if evidence.image_ref(&kept.hit).uncommitted {
            fate.status = Status::Uncommitted;
        } else if let Some(outcome) = log.as_ref().and_then(|log| judge.logged(log, kept, subjects, fate.rowid(kept))) {
            match outcome {
                Outcome::Updated => fate.status = Status::Superseded,
                Outcome::Deleted { commit, is_last } => {
                    (fate.status, fate.deleted_by, fate.is_last) = (Status::Deleted, commit, is_last);
                }
            }
        } else if !has_unsaved_pages || kept.hits().any(|hit| hit.region != Region::FreelistLeaf) {
            fate.status = agreed.unwrap_or(Status::Undetermined);
        }
        fate
    };
    kept.par_iter().zip(&judge.subjects).zip(found).map(fate).collect()
}

/// Whether a transaction that is rolled back took free pages. Those are not journaled, and so may have its rows.
fn has_unsaved_pages(evidence: &Evidence) -> bool {
    let (pages, pager) = (&evidence.survey.pages, &evidence.survey.pages.pager);
    let records = pager.logs.journal.iter().filter(|_| pager.replay().journal).flat_map(|journal| &journal.records);
    records.filter_map(|record| record.page).any(|page| pages.usage(page) == Use::Trunk)
}

struct Judge<'a> {
    evidence: &'a Evidence<'a>,
    kept: &'a [Kept],
    /// For each of `kept`.
    subjects: Vec<Vec<Subject>>,
    tables: LiveTables<'a>,
    counters: HashMap<ModelId, i64>,
}

/// What is known of updates.
#[derive(Default)]
struct Rewritten {
    /// The rows of which an earlier version is among the records, each with its table.
    rows: HashSet<(ModelId, i64)>,
    /// The tables in which a rowid has gone to a row that has nothing in common with the one before.
    beyond_recognition: HashSet<ModelId>,
}

impl<'a> Judge<'a> {
    fn taken(&self, hit: &Hit) -> Taken<'_> {
        let table = hit.models.iter().find_map(|id| Some((self.tables.get(id)?, self.counters.get(id).copied())));
        table.map(|(table, counter)| Taken { live: &table.rowids, counter }).unwrap_or_default()
    }

    fn pages_with_lost_rowids(&self, live_copies: &'a [Hit]) -> Vec<PageOrder<'a>> {
        let own = || self.kept.iter().flat_map(Kept::hits);
        let images: HashSet<_> = own().filter(|hit| lacks_rowid(hit)).map(|hit| hit.image_ref).collect();
        let is_wanted = |hit: &&Hit| hit.layout.kind == TreeKind::Table && images.contains(&hit.image_ref);
        let mut hits: Vec<_> = own().chain(live_copies).filter(is_wanted).collect();
        hits.par_sort_unstable_by_key(|hit| spot(hit));
        hits.par_chunk_by(|a, b| a.image_ref == b.image_ref)
            .filter_map(|hits| PageOrder::of(self.evidence, hits))
            .collect()
    }

    fn find_rowids(&self, pages: &[PageOrder<'a>], entries: &[EntryHit]) -> Vec<Option<FoundRowid>> {
        let indexed = IndexedRowids::of(self.evidence, if pages.is_empty() { &[] } else { entries });
        let between = pages.par_iter().flat_map_iter(|page| page.rowids(|hit| self.taken(hit)));
        let between: HashMap<_, _> =
            between.map(|(hit, rowid)| (spot(hit), rowid)).collect::<Vec<_>>().into_iter().collect();
        let find = |(kept, subjects): (&Kept, &Vec<Subject>)| {
            let ([subject], true) = (&subjects[..], lacks_rowid(&kept.hit)) else { return None };
            let mut placed = kept.hits().filter_map(|hit| between.get(&spot(hit)).copied());
            let placed = placed.next().filter(|&first| placed.all(|other| other == first));
            let (rowid, from) = match indexed.find(self.evidence, &kept.hit) {
                Some(rowid) if placed.is_none_or(|placed| placed == rowid) => (rowid, RowidSource::Index),
                Some(_) => return None,
                None => (placed?, RowidSource::Neighbours),
            };
            subject.likeness.resembled().all(|live| live == rowid).then_some(FoundRowid { rowid, from })
        };
        self.kept.par_iter().zip(&self.subjects).map(find).collect()
    }

    fn rewritten_rows(&self, found: &[Option<FoundRowid>]) -> Rewritten {
        let mut rewritten = Rewritten::default();
        for ((Kept { hit, .. }, subjects), found) in self.kept.iter().zip(&self.subjects).zip(found) {
            let ([subject], true) = (&subjects[..], hit.confidence > Confidence::Low) else { continue };
            let Some((id, table)) = subject.live.and_then(|id| self.tables.get_key_value(&id)) else { continue };
            let own = hit.layout.cell.rowid.or(found.map(|it| it.rowid)).filter(|&rowid| table.has(rowid));
            rewritten.rows.extend(subject.likeness.resembled().chain(own).map(|rowid| (*id, rowid)));
            if hit.is_uncut() && own.is_some_and(|own| subject.likeness.resembled().all(|rowid| rowid != own)) {
                rewritten.beyond_recognition.insert(*id);
            }
        }
        rewritten
    }

    /// The records without any rowid that no rewriting of a row can have left.
    fn standing_alone(
        &self,
        pages: &[PageOrder<'a>],
        found: &[Option<FoundRowid>],
        rewritten: &Rewritten,
    ) -> HashSet<Spot> {
        let is_open = |((kept, subjects), found): &((&Kept, &Vec<Subject>), &Option<FoundRowid>)| {
            let is_unlike = |it: &Subject| it.likeness.resembled().next().is_none();
            lacks_rowid(&kept.hit) && found.is_none() && subjects.iter().all(is_unlike)
        };
        let open = self.kept.iter().zip(&self.subjects).zip(found).filter(is_open);
        let open: HashSet<_> = open.map(|((kept, _), _)| spot(&kept.hit)).collect();
        let on_page = |page: &PageOrder<'a>| {
            let mut calm = HashMap::default();
            let mut is_calm = |&id: &ModelId| {
                let is_explained = |pair: [i64; 2]| pair.iter().any(|&rowid| rewritten.rows.contains(&(id, rowid)));
                *calm
                    .entry(id)
                    .or_insert_with(|| !rewritten.beyond_recognition.contains(&id) && page.disorder().all(is_explained))
            };
            let with_room = page.with_room(|hit| open.contains(&spot(hit)), |hit| self.taken(hit)).into_iter();
            with_room.filter(|hit| hit.is_uncut() && hit.models.iter().all(&mut is_calm)).map(spot).collect::<Vec<_>>()
        };
        pages.par_iter().flat_map_iter(on_page).collect::<Vec<_>>().into_iter().collect()
    }

    fn logged(&self, log: &Log<'_>, kept: &Kept, subjects: &[Subject], rowid: Option<i64>) -> Option<Outcome> {
        let [subject] = subjects else { return None };
        let [own, last] = [subject.model, subject.live.unwrap_or(subject.model)].map(|id| self.evidence.models.get(id));
        let live = subject.live.and_then(|id| self.tables.get(&id));
        let unique = live.iter().flat_map(|live| live.unique_fields()).filter_map(|field| last.column(field));
        let asked = Asked {
            name: last.name.as_deref()?,
            table: &own.table,
            unique: unique.map(|column| column.name.as_str()).collect(),
            live: live.map_or(&[], |live| &live.rowids),
        };
        let outcome = self.evidence.with_stored(&kept.hit, |stored| log.outcome(&asked, rowid, stored))?;
        // To the log, a row that REPLACE has given another rowid is deleted.
        (matches!(outcome, Outcome::Updated) || subject.likeness.key_holders.is_empty()).then_some(outcome)
    }

    fn status(&self, kept: &Kept, subject: &Subject, fate: &Fate) -> Status {
        let (survey, model) = (self.evidence.survey, self.evidence.models.get(subject.model));
        if subject.model == SCHEMA_MODEL {
            return self.evidence.with_stored(&kept.hit, |stored| match stored.value(1) {
                Some(Value::Text(name)) => {
                    let name = stored.encoding.decode(&name);
                    let is_live = survey.schema.objects().any(|(id, _)| survey.schema.name(id) == name);
                    if is_live { Status::Superseded } else { Status::Deleted }
                }
                _ => Status::Undetermined,
            });
        }
        let Some(live) = subject.live else {
            // Records without a definition may be a live table's, from before a column was dropped.
            return if model.name.is_some() { Status::Deleted } else { Status::Undetermined };
        };
        let Some(tree) = self.evidence.models.get(live).tree.and_then(|tree| survey.trees.get(tree)) else {
            return Status::Undetermined;
        };
        match self.tables.get(&live) {
            Some(table) if kept.hit.layout.kind == TreeKind::Table => {
                self.by_rowid(table, tree, subject, fate.rowid(kept), fate)
            }
            None if model.table.key == self.evidence.models.get(live).table.key => {
                self.evidence.with_stored(&kept.hit, |stored| self.by_primary_key(tree, stored))
            }
            _ => Status::Undetermined,
        }
    }

    fn by_rowid(
        &self,
        table: &LiveTable<'_>,
        tree: &Tree,
        subject: &Subject,
        rowid: Option<i64>,
        fate: &Fate,
    ) -> Status {
        let (likeness, definition) = (&subject.likeness, &self.evidence.models.get(subject.model).table);
        let (is_later, is_gone) = match rowid {
            Some(rowid) if table.has(rowid) => (likeness.confirms(rowid), false),
            // REPLACE gives a row a new rowid, and so does VACUUM where no column names it.
            Some(_) => {
                let may_have_moved = definition.rowid_alias.is_none() && likeness.identified().is_some();
                (false, likeness.key_holders.is_empty() && !may_have_moved)
            }
            None => {
                // Dropping a column rewrites every row.
                let stands_alone = fate.stands_alone && subject.live == Some(subject.model);
                let has_lost_key =
                    likeness.free_keys > 0 && likeness.free_values > 1 && likeness.resembled().next().is_none();
                (likeness.identified().is_some(), table.rowids.is_empty() || has_lost_key || stands_alone)
            }
        };
        match (is_later, is_gone && !self.evidence.may_be_lost(tree.id, rowid.map(Key::Rowid).as_ref())) {
            (true, _) => Status::Superseded,
            (_, true) => Status::Deleted,
            _ => Status::Undetermined,
        }
    }

    fn by_primary_key(&self, tree: &Tree, stored: &Stored<'_>) -> Status {
        let order = tree.order.as_ref().filter(|order| order.known);
        let key =
            order.and_then(|order| order.key(&Vec::from_iter((0..order.width()).map_while(|at| stored.value(at)))));
        let is_empty = || tree.units.iter().all(|unit| self.evidence.survey.pages.records_in(unit) == 0);
        match &key {
            Some(key) if tree.find(&self.evidence.survey.pages, key).is_some() => Status::Superseded,
            _ if self.evidence.may_be_lost(tree.id, key.as_ref()) || (key.is_none() && !is_empty()) => {
                Status::Undetermined
            }
            _ => Status::Deleted,
        }
    }
}
