//! What is learned about a source before its free space is read in earnest.

use foldhash::HashMap;
use memchr::memmem::Finder;
use rayon::prelude::*;

use super::cell_layout::Hit;
use super::chains::Chains;
use super::image_refs::{self, ImageRef};
use super::record::Confidence;
use super::scan::{ScanResult, scan};
use super::table_models::{SCHEMA_MODEL, TableModels};
use super::work_budget;
use crate::btree::Field;
use crate::format::{PageNo, Value};
use crate::progress::Progress;
use crate::resolve::Resolved;
use crate::schema::{ObjectId, parse_table};
use crate::survey::{KeyRanges, Survey};

/// How much is read to learn from dead records what live ones cannot teach.
const STUDIED_BYTES: usize = 4 << 20;

pub struct Evidence {
    pub survey: Survey,
    pub models: TableModels,
    pub image_refs: Vec<ImageRef>,
    pub chains: Chains,
    /// For each damaged table, the keys that may have been live.
    pub lost: HashMap<ObjectId, KeyRanges>,
}

impl Evidence {
    pub fn gather(Resolved { survey, pages, .. }: Resolved) -> Self {
        let keys = |id| KeyRanges::new(pages.open_gaps(id).map(|open| open.gap.bounds.clone()).collect());
        let lost = survey.trees.iter().map(|tree| (tree.id, keys(tree.id))).filter(|(_, keys)| !keys.is_empty());
        let (lost, models, image_refs) = (lost.collect(), TableModels::of(&survey), image_refs::list(&survey));
        let mut evidence = Self { survey, models, image_refs, chains: Chains::default(), lost };
        evidence.recover_definitions();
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
            Some(image) => read(fields, &self.chains.record(&self.survey, &image, hit)),
            None => read(vec![Field { serial: 1, start: 0, len: 1 }; hit.layout.width], &[]),
        }
    }

    fn hits_in(&self, wanted: impl Fn(usize, &ImageRef) -> bool + Sync) -> Vec<Hit> {
        let chosen = self.image_refs.par_iter().enumerate().filter(|(at, image_ref)| wanted(*at, image_ref));
        let chosen: Vec<_> = chosen.map(|(at, _)| at).collect();
        self.scan_images(&chosen, &()).into_iter().flat_map(|scanned| scanned.hits).collect()
    }

    /// Reads the page images at these positions.
    pub fn scan_images(&self, chosen: &[usize], progress: &dyn Progress) -> Vec<ScanResult> {
        let read = |at, work| scan(&self.survey, &self.models, &self.image_refs, at, work);
        work_budget::share(chosen, self.survey.pages.pager.geometry.page_size.bytes(), progress, read)
    }

    /// Adds the tables that deleted schema rows define.
    fn recover_definitions(&mut self) {
        let pager = &self.survey.pages.pager;
        let encoding = pager.geometry.encoding;
        let opening = encoding.encode("CREATE TABLE ");
        let finder = Finder::new(&opening);
        let mut hits =
            self.hits_in(|_, image_ref| image_ref.image(pager).is_some_and(|it| finder.find(&it.bytes).is_some()));
        hits.retain(|hit| hit.models.contains(&SCHEMA_MODEL));
        self.chains = Chains::settle(&self.survey, &self.models, &self.image_refs, &hits);
        let definition = |hit: &Hit| {
            self.with_record(hit, |fields, record| {
                let value = |at: usize| fields.get(at)?.value(record);
                let (Value::Text(name), Value::Text(sql)) = (value(1)?, value(4)?) else { return None };
                let root = value(3)?.whole_number().and_then(|root| PageNo::new(root.try_into().ok()?));
                Some((encoding.decode(&name).into_owned(), root, encoding.decode(&sql).into_owned()))
            })
        };
        let mut definitions: Vec<_> = hits.iter().filter_map(definition).collect();
        // The longest first, so that a table's earlier states are known for what they are.
        definitions.sort_by(|a, b| b.2.len().cmp(&a.2.len()).then_with(|| a.cmp(b)));
        definitions.dedup();
        for (name, root, sql) in definitions {
            let live = self.survey.schema.find(&name).map(|id| &self.survey.schema.object(id).entry);
            let is_new = !self.models.is_full() && live.is_none_or(|entry| entry.sql.as_ref() != Some(&sql));
            if let Some(table) = is_new.then(|| parse_table(&sql, encoding)).flatten() {
                self.models.add_definition(&name, root, table);
            }
        }
        self.chains = Chains::default();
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
