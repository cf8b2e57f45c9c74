//! Writes a plan to a new database.
//!
//! Records go unchanged into bare trees, and the source's schema rows then name those trees. Nothing is enforced on
//! the way in, so a sound plan costs one pass. If the checks then fail, the plan is amended and written again.

mod annex;
mod batch;
mod catalog;
mod indexes;
mod load;
mod relay;
mod sift;
mod tree;
mod writeback;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use catalog::Catalog;
use load::Loaded;
use sift::Losers;
use tree::Forest;
pub use writeback::while_syncing;

use super::expressions::is_self_contained;
use super::search::{self, Ruling, Treatments};
use super::sqlite::{Db, Effort, Failure, OVER_BUDGET, Outcome, Site, header, lift_heap_cap};
use super::verify::{self, Checks, ROW_STEPS_PER_BYTE};
use crate::error::{Error, Result};
use crate::finding::{Code, Finding, Findings};
use crate::format::{Encoding, quote_identifier};
use crate::plan::{Contents, NoteKind};
use crate::progress::Progress;
use crate::report::Origin;
use crate::schema::{ObjectId, Schema};

/// Each attempt settles all the faults that it can see, but one fault can hide another.
const MAX_ATTEMPTS: usize = 6;

pub struct WriteOptions<'a> {
    /// The output's name in errors.
    pub shown_as: &'a Path,
    /// Rows for each commit.
    pub chunk_size: Option<u64>,
    /// Where SQLite's temporary files go.
    pub work_dir: &'a Path,
    pub threads: usize,
}

/// A planned row that went to `lost_and_found` instead of its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rejected {
    pub table: ObjectId,
    pub rowid: Option<i64>,
    pub origin: Origin,
    pub note: Option<NoteKind>,
}

/// What an output holds.
#[derive(Debug, Default)]
pub struct Written {
    /// The rows now in each table that is not virtual.
    pub rows: BTreeMap<ObjectId, u64>,
    pub rejected: Vec<Rejected>,
    /// The virtual tables whose index was rebuilt, wholly or in part.
    pub rebuilt: Vec<ObjectId>,
    pub findings: Findings,
    pub warnings: Vec<String>,
    pub notes_table: Option<String>,
    pub lost_and_found_table: Option<String>,
    /// What the checks said of the file as it was left, so that they need not run twice.
    pub(super) checks: Checks,
    pub(super) shown_as: PathBuf,
    pub(super) work_dir: PathBuf,
}

/// What earlier attempts have shown.
#[derive(Default)]
struct Amendments {
    losers: BTreeMap<ObjectId, Losers>,
    /// Indexes that must not be copied.
    distrusted: BTreeSet<ObjectId>,
    rulings: BTreeMap<ObjectId, Ruling>,
    findings: Findings,
}

/// What went wrong in one attempt.
#[derive(Default)]
struct Faults {
    /// Tables that may hold rows which they cannot keep.
    tables: BTreeSet<ObjectId>,
    /// Tables with a unique index that no check can judge. Rows with the very same key are still found.
    unverifiable: BTreeSet<ObjectId>,
    /// Virtual tables whose own data may have changed.
    altered: BTreeSet<ObjectId>,
    /// Indexes that disagree with their tables.
    indexes: BTreeSet<ObjectId>,
    rulings: BTreeMap<ObjectId, Ruling>,
}

struct Attempt<'a> {
    contents: &'a dyn Contents,
    site: Site<'a>,
    options: &'a WriteOptions<'a>,
    catalog: &'a Catalog,
    amendments: &'a Amendments,
    progress: &'a dyn Progress,
}

/// Writes `contents` to the empty file at `path`. The file is not synced.
pub fn write(
    contents: &dyn Contents,
    path: &Path,
    options: &WriteOptions<'_>,
    progress: &dyn Progress,
) -> Result<Written> {
    write_until_sound(contents, path, options, progress).map_err(Failure::into_error)
}

fn write_until_sound(
    contents: &dyn Contents,
    path: &Path,
    options: &WriteOptions<'_>,
    progress: &dyn Progress,
) -> Outcome<Written> {
    let site = Site { path, shown_as: options.shown_as, work_dir: options.work_dir, effort: &Effort::default() };
    let catalog = Catalog::prove(contents.schema(), contents.settings().geometry.encoding, site)?;
    let mut amendments = Amendments::default();
    let mut attempts = 1;
    loop {
        lift_heap_cap();
        let attempt = Attempt { contents, site, options, catalog: &catalog, amendments: &amendments, progress };
        let (mut written, faults) = attempt.run()?;
        match attempt.amend(faults)? {
            Some(amended) if attempts < MAX_ATTEMPTS => amendments = amended,
            _ => {
                written.findings.merge(catalog.findings);
                written.findings.merge(amendments.findings);
                return Ok(written);
            }
        }
        attempts += 1;
        let emptied = File::options().write(true).open(path).and_then(|file| file.set_len(0));
        emptied.map_err(|error| Error::io(options.shown_as, "write", error))?;
    }
}

impl<'a> Attempt<'a> {
    fn schema(&self) -> &'a Schema {
        self.contents.schema()
    }

    fn encoding(&self) -> Encoding {
        self.contents.settings().geometry.encoding
    }

    fn run(&self) -> Outcome<(Written, Faults)> {
        let (shown_as, work_dir) = (self.site.shown_as.to_owned(), self.site.work_dir.to_owned());
        let (mut written, mut faults) = (Written { shown_as, work_dir, ..Written::default() }, Faults::default());
        let treatments =
            Treatments::decide(self.contents, &self.amendments.rulings, &|id| self.catalog.is_intact(id), &|id| {
                self.amendments.losers.get(&id).map_or(0, |losers| losers.len() as u64)
            });
        let loaded = load::load(self, &treatments, &mut written)?;
        self.fill_indexes(&loaded, &mut written, &mut faults)?;
        // A table whose indexes are wrong cannot be read reliably, and is about to be written again.
        if faults.tables.is_empty() {
            self.refresh_searches(&treatments, &loaded, &mut written, &mut faults)?;
        }
        let (path, settings) = (self.site.path, self.contents.settings());
        header::set_wal_mode(path, settings.wal_mode)
            .and_then(|()| header::set_default_cache_size(path, settings.default_cache_size))
            .map_err(|error| Error::io(self.site.shown_as, "write", error))?;

        // A failed rebuild is fault enough. If no amendment helps, `verify` will run the checks.
        if faults.tables.is_empty() && faults.rulings.is_empty() {
            written.checks = verify::run_checks(self.site, self.options.threads, self.progress)?;
            self.blame(&written.checks, &treatments, &mut faults);
        }
        Ok((written, faults))
    }

    /// Opens the output with its real schema. Statements can fail here, so there is a journal; it stays small,
    /// because they change few of the pages that exist.
    fn reopen(&self) -> Outcome<Db> {
        let db = Db::open(self.site)?;
        db.run("PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -16000")?;
        db.run(&format!("PRAGMA threads = {}", self.options.threads.clamp(1, 3) - 1))?;
        Ok(db)
    }

    fn fill_indexes(&self, loaded: &Loaded, written: &mut Written, faults: &mut Faults) -> Outcome<()> {
        if loaded.unfilled.is_empty() {
            return Ok(());
        }
        let (schema, plain, stubbed) = (self.schema(), self.reopen()?, self.reopen()?);
        stubbed.stub_collations()?;
        let (mut foreign, mut given_up) = (Vec::new(), Vec::new());
        for (id, index) in loaded.unfilled.iter().filter_map(|&id| Some((id, schema.index(id)?))) {
            let is_self_contained = schema.table(index.table).is_some_and(|table| is_self_contained(table, index));
            let db = if is_self_contained { &stubbed } else { &plain };
            db.budget(ROW_STEPS_PER_BYTE)?;
            match indexes::rebuild(db, &schema.object(id).entry, self.encoding()) {
                Ok(()) => {}
                Err(failure) if failure.is_over_budget() && schema.object(id).entry.sql.is_some() => given_up.push(id),
                Err(failure) if failure.is_unknown_name() => foreign.push((id, index, failure.message)),
                Err(failure) => faults.tables.extend(failure.survive().map(|_| [index.table])?),
            }
            self.progress.advance(1);
        }
        for (id, index, lack) in foreign {
            let db = self.reopen()?;
            db.stub_collations()?;
            db.budget(ROW_STEPS_PER_BYTE)?;
            faults.unverifiable.extend(index.unique.then_some(index.table));
            let forest = Forest::new(&db, &self.contents.settings(), None);
            match indexes::merge(self, &forest, &plain, id, index, loaded.roots[&id]) {
                Ok(Some(0)) => {}
                Ok(_) => written.warnings.push(format!(
                    "Index {} could not be rebuilt exactly ({lack}). Run REINDEX {} from the application before \
                     you rely on it.",
                    schema.name(id),
                    quote_identifier(schema.name(id)),
                )),
                Err(failure) => faults.tables.extend(failure.survive().map(|_| [index.table])?),
            }
        }
        // An empty index would hide its table's rows. It goes last, as dropping one can move other roots.
        for id in given_up {
            indexes::discard(&self.reopen()?, &schema.object(id).entry, self.encoding())?;
            let message = format!("Index {} was left out, because {OVER_BUDGET}. Create it again.", schema.name(id));
            written.findings.push(Finding::new(Code::SchemaRowDropped, message).owner(schema.name(id)).loss_if(true));
        }
        Ok(())
    }

    fn refresh_searches(
        &self,
        treatments: &Treatments,
        loaded: &Loaded,
        written: &mut Written,
        faults: &mut Faults,
    ) -> Outcome<()> {
        for (id, treatment) in treatments.iter() {
            if treatment.changes_anything() {
                let db = self.reopen()?;
                let done = search::refresh(&db, self.contents, id, treatment, &loaded.noted)?;
                faults.rulings.extend(done.ruling.map(|ruling| (id, ruling)));
                written.rebuilt.extend(done.rebuilt.then_some(id));
                written.warnings.extend(done.warning);
                done.finding.into_iter().for_each(|finding| written.findings.push(finding));
                written.rows.extend(done.rows);
            }
            self.progress.advance(1);
        }
        Ok(())
    }

    /// Reads the checks' complaints.
    fn blame(&self, checks: &Checks, treatments: &Treatments, faults: &mut Faults) {
        let schema = self.schema();
        faults.tables.extend(checks.suspects.iter().filter_map(|name| schema.find(name)));
        faults.indexes.extend(checks.disagreeing.iter().filter_map(|name| schema.find(name)));
        faults.altered.extend(checks.altered.iter().filter_map(|name| schema.find(name)));
        for id in checks.drifted.iter().filter_map(|name| schema.find(name)) {
            faults.rulings.extend(treatments.after_failed_check(id).map(|ruling| (id, ruling)));
        }
    }

    /// The amendments for another attempt, if any would change it.
    fn amend(&self, faults: Faults) -> Outcome<Option<Amendments>> {
        let (schema, old) = (self.schema(), self.amendments);
        let (losers, distrusted, findings) = (old.losers.clone(), old.distrusted.clone(), old.findings.clone());
        let mut new = Amendments { losers, distrusted, rulings: old.rulings.clone(), findings };
        for &table in faults.tables.union(&faults.unverifiable) {
            sift::sift(self, table, new.losers.entry(table).or_default())?;
        }
        new.losers.retain(|_, losers| !losers.is_empty());
        for index in faults.indexes.into_iter().filter(|&index| new.distrusted.insert(index)) {
            // A sound index that disagrees with rows which came back exactly may be the one that is right.
            let is_exact = schema.index(index).is_some_and(|index| {
                self.contents.table_state(index.table).exact && !new.losers.contains_key(&index.table)
            });
            let message =
                "it did not agree with its table's rows and was rebuilt; nothing shows which of them was out of date";
            new.findings.push(Finding::new(Code::IndexDisagrees, message).owner(schema.name(index)).loss_if(is_exact));
        }
        for (id, ruling) in faults.rulings {
            if new.rulings.insert(id, ruling.clone()).is_none() && ruling == Ruling::Drifted {
                let (name, altered) = (schema.name(id), faults.altered.contains(&id));
                let message = match altered {
                    true => {
                        format!("The boxes in {name} contradict each other, so some of its coordinates may be wrong.")
                    }
                    false => format!("The index of {name} was out of step with its content."),
                };
                new.findings.push(Finding::new(Code::SearchDrift, message).owner(name).loss_if(altered));
            }
        }
        let changed = new.losers != old.losers || new.distrusted != old.distrusted || new.rulings != old.rulings;
        Ok(changed.then_some(new))
    }
}
