//! Writes a plan to a new database.
//!
//! Records go unchanged into bare trees, and the source's schema rows then name those trees. Nothing is enforced on
//! the way in, so a sound plan costs one pass. If the checks then fail, the plan is corrected and written again.

mod added_tables;
mod batch;
mod catalog;
mod exceptions;
mod indexes;
mod load;
mod orphans;
mod pipeline;
mod record_size;
mod table_loader;
mod tree;
mod violations;
mod writeback;
mod written;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use catalog::Catalog;
use load::Loaded;
use violations::Rejections;
pub use writeback::while_syncing;
pub use written::{Rejected, Written};

use super::search::{self, SearchFault, SearchPlans};
use super::sqlite::{Application, Db, Dialect, Failure, Outcome, Target, TimeSpent, header, lift_heap_cap};
use super::verify::{self, Checks, Exceptions};
use crate::codec::Storage;
use crate::error::{Error, Result};
use crate::finding::{Code, Finding, Findings};
use crate::format::Encoding;
use crate::plan::Contents;
use crate::progress::Progress;
use crate::schema::{ObjectId, Schema};

/// Each attempt settles all the faults that it can see, but one fault can hide another.
const MAX_ATTEMPTS: usize = 6;
/// A check can stop at a CHECK and again at an index, before one gets through and a last one confirms it.
const MAX_CHECK_ROUNDS: usize = 4;
/// SQLite's sorter gains little from more threads, as one thread still merges what they sort.
const MOST_SORT_THREADS: usize = 3;
/// Enough for the sorter to work in long runs, and little beside what the plan holds.
const REBUILD_CACHE_KIB: u32 = 16_000;

pub struct WriteOptions<'a> {
    /// The output's name in errors.
    pub shown_as: &'a Path,
    /// Rows for each commit.
    pub chunk_size: Option<u64>,
    /// Where SQLite's temporary files go.
    pub work_dir: &'a Path,
    pub threads: usize,
    /// The user's own SQLite extensions.
    pub extensions: &'a [PathBuf],
    /// Rows whose parent is missing go to `lost_and_found`.
    pub orphans_aside: bool,
}

/// What earlier attempts have shown.
#[derive(Clone, Default)]
struct Corrections {
    /// Tables whose rows are inserted one by one, to find those that repeat a key.
    loaded_singly: BTreeSet<ObjectId>,
    rejections: BTreeMap<ObjectId, Rejections>,
    /// Indexes that must not be copied.
    not_copied: BTreeSet<ObjectId>,
    search_faults: BTreeMap<ObjectId, SearchFault>,
    findings: Findings,
}

/// What went wrong in one attempt.
#[derive(Default)]
struct Faults {
    /// Tables that were given two rows with one key.
    repeated_keys: BTreeSet<ObjectId>,
    /// Tables that may hold rows which they cannot keep.
    tables: BTreeSet<ObjectId>,
    /// Tables with a unique index that no check can judge. Rows with the very same key are still found.
    unverifiable: BTreeSet<ObjectId>,
    /// Virtual tables whose own data may have changed.
    altered: BTreeSet<ObjectId>,
    /// Indexes that disagree with their tables.
    indexes: BTreeSet<ObjectId>,
    search_faults: BTreeMap<ObjectId, SearchFault>,
}

struct Attempt<'a> {
    contents: &'a dyn Contents,
    target: Target<'a>,
    storage: &'a Storage,
    options: &'a WriteOptions<'a>,
    catalog: &'a Catalog,
    corrections: &'a Corrections,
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
    let application =
        Application { extensions: options.extensions.to_vec(), overrides_nocase: contents.schema().overrides_nocase() };
    let (time_spent, storage) = (TimeSpent::default(), &contents.storage()?);
    let target = Target::new(path, options.shown_as, options.work_dir, &time_spent).for_application(&application);
    let target = target.stored_by(storage.codec.as_ref());
    let catalog = Catalog::try_rows(contents.schema(), contents.settings().geometry.encoding, target)?;
    let mut corrections = Corrections::default();
    if options.orphans_aside {
        orphans::find(contents, &mut corrections.rejections)?;
    }
    let mut attempts = 1;
    loop {
        lift_heap_cap();
        let attempt =
            Attempt { contents, target, storage, options, catalog: &catalog, corrections: &corrections, progress };
        let (mut written, faults) = attempt.run()?;
        match attempt.correct(faults, &written.exceptions)? {
            Some(corrected) if attempts < MAX_ATTEMPTS => corrections = corrected,
            _ => {
                written.findings.merge(catalog.findings);
                written.findings.merge(corrections.findings);
                written.warnings.extend(catalog.warnings);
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
        let (shown_as, work_dir) = (self.target.shown_as.to_owned(), self.target.work_dir.to_owned());
        let (application, codec) = (self.target.application.clone(), self.storage.codec.clone());
        let (mut written, mut faults) =
            (Written { application, codec, shown_as, work_dir, ..Written::default() }, Faults::default());
        let search_plans = SearchPlans::decide(
            self.contents,
            &self.corrections.search_faults,
            &|id| self.catalog.is_intact(id),
            &|id| self.corrections.rejections.get(&id).map_or(0, |rejections| rejections.len() as u64),
        );
        let loaded = load::load(self, &search_plans, &mut written)?;
        faults.repeated_keys.clone_from(&loaded.with_repeated_keys);
        indexes::fill(self, &loaded, &mut written, &mut faults)?;
        // A table whose indexes are wrong cannot be read reliably, and is about to be written again.
        if faults.tables.is_empty() {
            self.refresh_searches(&search_plans, &loaded, &mut written, &mut faults)?;
        }
        let settings = self.contents.settings();
        header::set_wal_mode(self.target, settings.wal_mode)
            .and_then(|()| header::set_default_cache_size(self.target, settings.default_cache_size))
            .map_err(|error| Error::io(self.target.shown_as, "write", error))?;

        // A failed rebuild is fault enough. If no correction helps, `verify` will run the checks.
        if faults.tables.is_empty() && faults.search_faults.is_empty() {
            self.check(&loaded, &mut written)?;
            self.collect_faults(&written.checks, &search_plans, &mut faults);
        }
        Ok((written, faults))
    }

    /// Opens the output with its real schema. Statements can fail here, so there is a journal; it stays small,
    /// because they change few of the pages that exist.
    fn reopen(&self, dialect: Dialect) -> Outcome<Db> {
        let db = Db::open(self.target.in_dialect(dialect))?;
        db.run(&format!("PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -{REBUILD_CACHE_KIB}"))?;
        db.run(&format!("PRAGMA threads = {}", self.options.threads.clamp(1, MOST_SORT_THREADS) - 1))?;
        Ok(db)
    }

    /// Runs the checks, and runs them again for as long as some of their complaints turn out to be exceptions.
    fn check(&self, loaded: &Loaded, written: &mut Written) -> Outcome<()> {
        for round in 1..=MAX_CHECK_ROUNDS {
            written.checks = verify::run_checks(self.target, &written.exceptions, self.options.threads, self.progress)?;
            let mut exceptions = written.exceptions.clone();
            if round < MAX_CHECK_ROUNDS {
                exceptions::find(self, loaded, &mut written.checks, &mut exceptions)?;
            }
            if std::mem::replace(&mut written.exceptions, exceptions) == written.exceptions {
                break;
            }
        }
        written.warnings.extend(written.exceptions.broken_checks.values().flatten().cloned());
        Ok(())
    }

    fn refresh_searches(
        &self,
        search_plans: &SearchPlans,
        loaded: &Loaded,
        written: &mut Written,
        faults: &mut Faults,
    ) -> Outcome<()> {
        for (id, plan) in search_plans.iter() {
            if plan.changes_anything() {
                let db = self.reopen(Dialect::default())?;
                let done = search::refresh(&db, self.contents, id, plan, &loaded.noted)?;
                faults.search_faults.extend(done.fault.map(|fault| (id, fault)));
                written.rebuilt.extend(done.rebuilt.then_some(id));
                written.warnings.extend(done.warning);
                done.finding.into_iter().for_each(|finding| written.findings.push(finding));
                written.rows.extend(done.rows);
                if let Some(doubt) = done.doubt {
                    written.leave_to_application(id, self.schema().name(id), &doubt.reason, doubt.statement);
                }
            }
            self.progress.advance(1);
        }
        Ok(())
    }

    /// Reads the checks' complaints.
    fn collect_faults(&self, checks: &Checks, search_plans: &SearchPlans, faults: &mut Faults) {
        let schema = self.schema();
        faults.tables.extend(checks.suspects.iter().filter_map(|name| schema.find(name)));
        faults.indexes.extend(checks.disagreeing.iter().filter_map(|name| schema.find(name)));
        faults.altered.extend(checks.altered.iter().filter_map(|name| schema.find(name)));
        for id in checks.drifted.iter().filter_map(|name| schema.find(name)) {
            faults.search_faults.extend(search_plans.after_failed_check(id).map(|fault| (id, fault)));
        }
    }

    /// The corrections for another attempt, if any would change it.
    fn correct(&self, faults: Faults, exceptions: &Exceptions) -> Outcome<Option<Corrections>> {
        let (schema, old) = (self.schema(), self.corrections);
        let mut new = old.clone();
        new.loaded_singly.extend(&faults.repeated_keys);
        // Of two rows with one key, a test would find the same one twice.
        for &table in faults.tables.union(&faults.unverifiable).filter(|id| !faults.repeated_keys.contains(id)) {
            violations::find(self, table, exceptions, new.rejections.entry(table).or_default())?;
        }
        new.rejections.retain(|_, rejections| !rejections.is_empty());
        if self.options.orphans_aside && new.rejections != old.rejections {
            orphans::find(self.contents, &mut new.rejections)?;
        }
        for index in faults.indexes.into_iter().filter(|&index| new.not_copied.insert(index)) {
            // A sound index that disagrees with rows which came back exactly may be the one that is right.
            let is_exact = schema.index(index).is_some_and(|index| {
                self.contents.table_state(index.table).exact && !new.rejections.contains_key(&index.table)
            });
            let message =
                "it did not agree with its table's rows and was rebuilt; nothing shows which of them was out of date";
            new.findings.push(Finding::new(Code::IndexDisagrees, message).owner(schema.name(index)).loss_if(is_exact));
        }
        for (id, fault) in faults.search_faults {
            if new.search_faults.insert(id, fault.clone()).is_none() && fault == SearchFault::Drifted {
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
        let changed = new.rejections != old.rejections
            || new.loaded_singly != old.loaded_singly
            || new.not_copied != old.not_copied
            || new.search_faults != old.search_faults;
        Ok(changed.then_some(new))
    }
}
