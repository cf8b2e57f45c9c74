//! What is learned about a source before its free space is read in earnest.

use foldhash::HashMap;
use memchr::memmem::Finder;
use rayon::prelude::*;

use super::allowance;
use super::chains::Chains;
use super::forms::{Forms, SCHEMA_FORM};
use super::record::Confidence;
use super::scan::{Harvest, scan};
use super::sheets::{self, Sheet};
use super::spot::Find;
use crate::btree::Field;
use crate::format::{PageNo, Value};
use crate::progress::Progress;
use crate::schema::{ObjectId, parse_table};
use crate::survey::{KeyRanges, Survey};

/// How much is read to learn from dead records what live ones cannot teach.
const STUDIED_BYTES: usize = 4 << 20;

pub struct Evidence {
    pub survey: Survey,
    pub forms: Forms,
    pub sheets: Vec<Sheet>,
    pub chains: Chains,
    /// For each damaged table, the keys that may have been live.
    pub lost: HashMap<ObjectId, KeyRanges>,
}

impl Evidence {
    pub fn gather(survey: Survey) -> Self {
        let damaged = survey.trees.iter().filter(|tree| !tree.is_whole());
        let lost = damaged.map(|tree| {
            (tree.id, KeyRanges::new(tree.gaps.iter().filter(|gap| gap.lossy).map(|gap| gap.bounds.clone()).collect()))
        });
        let (lost, forms, sheets) = (lost.collect(), Forms::of(&survey), sheets::list(&survey));
        let mut evidence = Self { survey, forms, sheets, chains: Chains::default(), lost };
        evidence.recover_definitions();
        evidence.study_dead_records();
        evidence
    }

    pub fn sheet(&self, find: &Find) -> &Sheet {
        &self.sheets[find.sheet as usize]
    }

    /// Runs `read` on a find's fields and on as many of its bytes as are believed.
    pub fn with_record<T>(&self, find: &Find, read: impl FnOnce(Vec<Field>, &[u8]) -> T) -> T {
        let image = self.sheet(find).image(&self.survey.pages.pager);
        let fields = image.as_ref().map(|image| find.spot.fields(&image.bytes)).unwrap_or_default();
        // A file that changes while it is read may no longer hold the cell.
        match image.filter(|_| fields.len() == find.spot.width) {
            Some(image) => read(fields, &self.chains.record(&self.survey, &image, find)),
            None => read(vec![Field { serial: 1, start: 0, len: 1 }; find.spot.width], &[]),
        }
    }

    fn finds_in(&self, wanted: impl Fn(usize, &Sheet) -> bool + Sync) -> Vec<Find> {
        let chosen = self.sheets.par_iter().enumerate().filter(|(at, sheet)| wanted(*at, sheet));
        let chosen: Vec<_> = chosen.map(|(at, _)| at).collect();
        self.harvest(&chosen, &()).into_iter().flat_map(|harvest| harvest.finds).collect()
    }

    /// Reads the sheets at these positions.
    pub fn harvest(&self, chosen: &[usize], progress: &dyn Progress) -> Vec<Harvest> {
        let read = |at, work| scan(&self.survey, &self.forms, &self.sheets, at, work);
        allowance::share(chosen, self.survey.pages.pager.geometry.page_size.bytes(), progress, read)
    }

    /// Adds the tables that deleted schema rows define.
    fn recover_definitions(&mut self) {
        let pager = &self.survey.pages.pager;
        let encoding = pager.geometry.encoding;
        let opening = encoding.encode("CREATE TABLE ");
        let finder = Finder::new(&opening);
        let mut finds = self.finds_in(|_, sheet| sheet.image(pager).is_some_and(|it| finder.find(&it.bytes).is_some()));
        finds.retain(|find| find.forms.contains(&SCHEMA_FORM));
        self.chains = Chains::settle(&self.survey, &self.forms, &self.sheets, &finds);
        let definition = |find: &Find| {
            self.with_record(find, |fields, record| {
                let value = |at: usize| fields.get(at)?.value(record);
                let (Value::Text(name), Value::Text(sql)) = (value(1)?, value(4)?) else { return None };
                let root = value(3)?.whole_number().and_then(|root| PageNo::new(root.try_into().ok()?));
                Some((encoding.decode(&name).into_owned(), root, encoding.decode(&sql).into_owned()))
            })
        };
        let mut definitions: Vec<_> = finds.iter().filter_map(definition).collect();
        // The longest first, so that a table's earlier states are known for what they are.
        definitions.sort_by(|a, b| b.2.len().cmp(&a.2.len()).then_with(|| a.cmp(b)));
        definitions.dedup();
        for (name, root, sql) in definitions {
            let live = self.survey.schema.find(&name).map(|id| &self.survey.schema.object(id).entry);
            let is_new = !self.forms.is_full() && live.is_none_or(|entry| entry.sql.as_ref() != Some(&sql));
            if let Some(table) = is_new.then(|| parse_table(&sql, encoding)).flatten() {
                self.forms.add_definition(&name, root, table);
            }
        }
        self.chains = Chains::default();
    }

    /// Learns from untouched dead cells, which are all that an emptied or dropped table has.
    fn study_dead_records(&mut self) {
        let most = STUDIED_BYTES / self.survey.pages.pager.geometry.page_size.bytes();
        let step = self.sheets.len().div_ceil(most).max(1);
        let finds = self.finds_in(|at, sheet| at % step == 0 || !self.forms.dropped_at(sheet.number()).is_empty());
        for find in finds.iter().filter(|find| find.confidence == Confidence::High) {
            let (fields, record) = self.with_record(find, |fields, record| (fields, record.to_vec()));
            let is_unknown = |id: &u32| find.forms.len() == 1 || self.forms.get(*id).tree.is_none();
            for id in find.forms.iter().copied().filter(is_unknown).collect::<Vec<_>>() {
                self.forms.learn(id, &fields, &record);
            }
            if find.forms.is_empty() && fields.iter().any(|field| field.len > 0) {
                self.forms.learn_nameless(&fields, &record);
            }
        }
    }
}
