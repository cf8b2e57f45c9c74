//! What is learned about a source before its free space is read in earnest.

use std::cmp::Reverse;

use foldhash::HashMap;
use memchr::memmem::Finder;
use rayon::prelude::*;

use super::cell_layout::{EntryHit, Hit};
use super::chains::Chains;
use super::former_owners::FormerOwners;
use super::image_refs::{self, ImageRef};
use super::record::{Confidence, Location, Region, WalPosition};
use super::scan::scan;
use super::scanner::ScanResult;
use super::stored::Stored;
use super::table_models::{SCHEMA_MODEL, TableModels};
use super::work_budget;
use crate::audit::PageAudit;
use crate::btree::Field;
use crate::format::{PageNo, Value};
use crate::pager::Place;
use crate::progress::Progress;
use crate::report::FileRole;
use crate::schema::{Entry, ObjectId, parse_table};
use crate::survey::{Key, KeyRanges, Survey};

/// How much is read to learn from dead records what live ones cannot teach.
const STUDIED_BYTES: usize = 4 << 20;

pub struct Evidence<'a> {
    pub survey: &'a Survey,
    pub models: TableModels,
    pub image_refs: Vec<ImageRef>,
    pub former_owners: FormerOwners,
    pub chains: Chains,
    /// The schema rows in free space, the longest first. Some are copies of live ones.
    pub schema_rows: Vec<Entry>,
    /// For each damaged table, the keys that may have been live.
    lost: HashMap<ObjectId, KeyRanges>,
}

impl<'a> Evidence<'a> {
    /// `supplied` are schema rows from elsewhere, for dropped tables.
    pub fn gather(survey: &'a Survey, pages: &PageAudit, supplied: &[Entry]) -> Self {
        let keys = |id| KeyRanges::new(pages.open_gaps(id).map(|open| open.gap.bounds.clone()).collect());
        let lost = survey.trees.iter().map(|tree| (tree.id, keys(tree.id))).filter(|(_, keys)| !keys.is_empty());
        let (lost, models, image_refs) = (lost.collect(), TableModels::of(survey), image_refs::list(survey));
        let mut evidence = Self {
            survey,
            models,
            image_refs,
            former_owners: FormerOwners::default(),
            chains: Chains::default(),
            schema_rows: Vec::new(),
            lost,
        };
        evidence.recover_definitions(supplied);
        evidence.former_owners = FormerOwners::find(survey, &evidence.models);
        evidence.study_dead_records();
        evidence
    }

    pub fn image_ref(&self, hit: &Hit) -> &ImageRef {
        &self.image_refs[hit.image_ref as usize]
    }

    /// Runs `read` on a hit's fields and on as many of its bytes as are believed.
    pub fn with_record<T>(&self, hit: &Hit, read: impl FnOnce(Vec<Field>, &[u8]) -> T) -> T {
        let image = self.image_ref(hit).image(&self.survey.pages.pager);
        let fields = image.as_ref().map(|image| hit.layout.fields(&image.bytes)).unwrap_or_default();
        // A file that changes while it is read may no longer hold the cell.
        match image.filter(|_| fields.len() == hit.layout.width) {
            Some(image) => read(fields, &self.chains.record(self.survey, &image, hit)),
            None => read(vec![Field { serial: 1, start: 0, len: 1 }; hit.layout.width], &[]),
        }
    }

    /// As [`Self::with_record`], for reading its values.
    pub fn with_stored<T>(&self, hit: &Hit, read: impl FnOnce(&Stored<'_>) -> T) -> T {
        let encoding = self.survey.pages.pager.geometry.encoding;
        self.with_record(hit, |fields, record| read(&Stored { hit, fields: &fields, record, encoding }))
    }

    /// Runs `read` on the values of an index's entry.
    pub fn with_entry<T>(&self, entry: &EntryHit, read: impl FnOnce(Vec<Value<'_>>) -> T) -> T {
        let image = self.image_refs[entry.image_ref as usize].image(&self.survey.pages.pager);
        let page = image.as_ref().map_or(&[][..], |image| &image.bytes);
        read(entry.fields.iter().map(|field| field.value(page).unwrap_or_default()).collect())
    }

    /// Whether damage may have taken the row with this key, or any row if the key is not known.
    pub fn may_be_lost(&self, table: ObjectId, key: Option<&Key>) -> bool {
        self.lost.get(&table).is_some_and(|lost| key.is_none_or(|key| lost.contains(key)))
    }

    /// Where a hit lies.
    pub fn location(&self, hit: &Hit) -> Location {
        let image_ref = self.image_ref(hit);
        self.locate(image_ref.page, image_ref.place, hit.layout.cell.start, hit.region)
    }

    /// Where the byte at `start` of a page image lies.
    pub fn locate(&self, page: Option<PageNo>, place: Place, start: usize, region: Region) -> Location {
        let pager = &self.survey.pages.pager;
        let (file, frame) = match place {
            Place::Main => (FileRole::Main, None),
            Place::WalFrame(at) => {
                let frame = pager.logs.frame(at);
                (if frame.is_some_and(|it| it.in_wal2) { FileRole::Wal2 } else { FileRole::Wal }, frame)
            }
            Place::JournalRecord(_) => (FileRole::Journal, None),
        };
        // Only a logged image can lack its number, and is then found by its place alone.
        let offset = pager.locate(page.unwrap_or(PageNo::FIRST), place).map_or(0, |(_, at)| at) + start as u64;
        let wal = frame.map(|frame| WalPosition {
            frame: frame.number,
            generation: frame.generation,
            commit: frame.committed.then_some(frame.transaction),
        });
        Location { file, page: page.map(PageNo::get), offset, region, wal }
    }

    fn hits_in(&self, wanted: impl Fn(usize, &ImageRef) -> bool + Sync) -> Vec<Hit> {
        let chosen = self.image_refs.par_iter().enumerate().filter(|(at, image_ref)| wanted(*at, image_ref));
        let chosen: Vec<_> = chosen.map(|(at, _)| at).collect();
        self.scan_images(&chosen, &()).into_iter().flat_map(|scanned| scanned.hits).collect()
    }

    /// Reads the page images at these positions.
    pub fn scan_images(&self, chosen: &[usize], progress: &dyn Progress) -> Vec<ScanResult> {
        let read = |at: usize, work| {
            let image_ref = &self.image_refs[at];
            scan(self.survey, &self.models, (at, image_ref), self.former_owners.of(image_ref), work)
        };
        work_budget::share(chosen, self.survey.pages.pager.geometry.page_size.bytes(), progress, read)
    }

    /// The schema rows that lie in free space, the longest first, each with its confidence.
    fn carve_schema_rows(&mut self) -> Vec<(Entry, Confidence)> {
        let pager = &self.survey.pages.pager;
        let encoding = pager.geometry.encoding;
        let opening = encoding.encode("CREATE ");
        let finder = Finder::new(&opening);
        let mut hits =
            self.hits_in(|_, image_ref| image_ref.image(pager).is_some_and(|it| finder.find(&it.bytes).is_some()));
        hits.retain(|hit| hit.models.contains(&SCHEMA_MODEL));
        self.chains = Chains::settle(self.survey, &self.models, &self.image_refs, &hits);
        let entry = |stored: &Stored<'_>| {
            let text = |at| match stored.value(at)? {
                Value::Text(text) => Some(encoding.decode(&text).into_owned()),
                _ => None,
            };
            let root = stored.value(3)?.whole_number().and_then(|root| PageNo::new(root.try_into().ok()?));
            Some(Entry { root, ..Entry::new(&text(0).unwrap_or_default(), &text(1)?, &text(2)?, Some(text(4)?)) })
        };
        let trust = |hit: &Hit| if self.image_ref(hit).uncommitted { Confidence::Low } else { hit.confidence };
        let mut rows: Vec<_> =
            hits.iter().filter_map(|hit| Some((self.with_stored(hit, entry)?, trust(hit)))).collect();
        rows.sort_by_cached_key(|(it, confidence)| {
            (Reverse(it.sql.as_ref().map(String::len)), it.name.clone(), it.root, it.sql.clone(), Reverse(*confidence))
        });
        rows.dedup_by(|a, b| a.0 == b.0);
        self.chains = Chains::default();
        rows
    }

    /// Adds the tables that deleted schema rows define, and then those that only `supplied` rows do.
    fn recover_definitions(&mut self, supplied: &[Entry]) {
        let (schema, carved) = (&self.survey.schema, self.carve_schema_rows());
        // The longest come first, so that a table's earlier states are known for what they are.
        for entry in carved.iter().map(|(entry, _)| entry).chain(supplied) {
            let live = schema.find(&entry.name);
            let is_new = !self.models.is_full() && live.is_none_or(|id| schema.object(id).entry.sql != entry.sql);
            if let Some(table) =
                entry.sql.as_ref().filter(|_| is_new).and_then(|sql| parse_table(sql, schema.encoding()))
            {
                self.models.add_definition(entry, table);
            } else if let Some(id) = live.and_then(|tree| self.models.of_tree(tree)) {
                self.models.moved_roots.extend(entry.root.map(|root| (root, id)));
            }
        }
        let trusted = carved.into_iter().filter(|(_, confidence)| *confidence > Confidence::Low);
        self.schema_rows = trusted.map(|(entry, _)| entry).collect();
    }

    /// Learns from untouched dead cells, which are all that an emptied or dropped table has.
    fn study_dead_records(&mut self) {
        let most = STUDIED_BYTES / self.survey.pages.pager.geometry.page_size.bytes();
        let step = self.image_refs.len().div_ceil(most).max(1);
        let hits =
            self.hits_in(|at, image_ref| at % step == 0 || !self.models.dropped_at(image_ref.number()).is_empty());
        for hit in hits.iter().filter(|hit| hit.confidence == Confidence::High) {
            let (fields, record) = self.with_record(hit, |fields, record| (fields, record.to_vec()));
            let is_unknown = |id: &u32| hit.models.len() == 1 || self.models.get(*id).tree.is_none();
            for id in hit.models.iter().copied().filter(is_unknown).collect::<Vec<_>>() {
                self.models.learn(id, &fields, &record);
            }
            if hit.models.is_empty() && fields.iter().any(|field| field.len > 0) {
                self.models.learn_nameless(&fields, &record);
            }
        }
    }
}
