//! Which rows come back, from where, and what is lost.
//!
//! A sound page stays a page number. Only the rows of pages with trouble, and rows from elsewhere, are held one by one,
//! so memory grows with the damage and not with the file.

mod contents;
mod difference;
mod edited;
mod edited_table;
mod edits;
mod fill;
mod options;
mod references;
mod stream;
mod summary;
mod unused;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

pub use contents::{Contents, IndexState, Row, Stray, TableState};
pub use difference::Difference;
pub use edited::Edited;
pub use edits::{AsideRow, Edits, NewRow, TableEdits, key_of};
pub use fill::{FilledRow, is_unique};
pub use options::RecoveryOptions;
pub use references::Reference;

use self::fill::Backup;
use crate::audit::{PageAudit, TableRows};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::Findings;
use crate::progress::Progress;
use crate::resolve::{Resolved, read_hints, resolve};
use crate::rows::TableFillers;
pub use crate::rows::{Note, NoteKind};
use crate::schema::{Content, ObjectId, Role, Schema};
use crate::source::{ReadOptions, Source, SourceFile};
use crate::survey::{Hints, Survey};

pub struct Plan {
    pub survey: Survey,
    pub pages: PageAudit,
    /// Everything that was noticed, the survey's findings included.
    pub findings: Findings,
    pub warnings: Vec<String>,
    backups: Vec<Backup>,
    tables: BTreeMap<ObjectId, TableRows>,
    fillers: BTreeMap<ObjectId, TableFillers>,
    /// Tables whose rows are not wanted.
    excluded: BTreeSet<ObjectId>,
    /// Indexes that have an entry for each planned row, and no other.
    in_step: BTreeSet<ObjectId>,
}

impl Plan {
    pub fn build(source: Arc<Source>, options: &RecoveryOptions, progress: &dyn Progress) -> Result<Self> {
        let plan = Self::attempt(source.clone(), options, progress)?;
        if plan.has_read_everything() {
            return Ok(plan);
        }
        // A bad sector shows only once it is touched, so touch them all, and doubt whatever lies on one.
        source.main.describe();
        Self::attempt(source, options, progress)
    }

    /// The plan of another copy of this database, which takes its lost definitions from this one.
    pub fn of_relative(&self, path: &Path, options: &ReadOptions) -> Result<Self> {
        let mut hints = Hints::default();
        hints.add(&self.survey);
        let mut plan = Backup::open(path, options, &hints)?.plan;
        plan.collect_findings();
        Ok(plan)
    }

    /// False once a read has failed that the plan does not allow for.
    pub fn has_read_everything(&self) -> bool {
        self.survey.pages.pager.is_up_to_date()
    }

    /// A size that the output is unlikely to stay under. Pages that are written afresh are fuller.
    pub fn least_output_bytes(&self) -> u64 {
        let (pages, schema) = (&self.survey.pages, &self.survey.schema);
        let is_written = |tree: ObjectId| {
            self.survey
                .trees
                .get(tree)
                .is_none_or(|_| !self.excluded.contains(&schema.index(tree).map_or(tree, |index| index.table)))
        };
        let live = pages
            .all()
            .filter(|&page| pages.ownership(page).is_live() && pages.ownership(page).owner().is_some_and(is_written));
        live.count() as u64 * u64::from(self.survey.catalog.settings.geometry.page_size.get()) * 3 / 4
    }

    fn attempt(source: Arc<Source>, options: &RecoveryOptions, progress: &dyn Progress) -> Result<Self> {
        let mut hints = read_hints(&options.read)?;
        let mut backups: Vec<_> =
            options.backups.iter().map(|path| Backup::open(path, &options.read, &hints)).collect::<Result<_>>()?;
        backups.iter().for_each(|backup| hints.add(&backup.plan.survey));

        let mut resolved = resolve(&source, &options.read, &hints, progress)?;
        if let Some(path) = options.relative.as_ref().filter(|_| !resolved.survey.catalog.is_whole) {
            hints.add(&Backup::open(path, &options.read, &hints)?.plan.survey);
            resolved = resolve(&source, &options.read, &hints, progress)?;
        }
        // Definitions that the user gave go before those of the source.
        let lacks_definitions =
            |it: &&mut Backup| options.read.schema.is_none() && !it.plan.survey.leftovers.unnamed.is_empty();
        for backup in backups.iter_mut().filter(lacks_definitions) {
            *backup = backup.defined_by(&resolved.survey, &options.read)?;
        }
        let mut plan = Self::of(resolved, progress);
        plan.excluded = excluded_tables(&plan.survey, options)?;
        if let Some(main) = Backup::under_wal(&plan, &hints) {
            // It is refused only if it has nothing to give.
            plan.admit(main).ok();
        }
        backups.into_iter().try_for_each(|backup| plan.admit(backup))?;
        plan.give_fillers(&options.fillers)?;
        plan.fill(options.placeholders);
        plan.note_unused_options(options);
        plan.collect_findings();
        Ok(plan)
    }

    /// The rows that survive on the source's own pages.
    fn of(mut resolved: Resolved, progress: &dyn Progress) -> Self {
        let (tables, Resolved { survey, pages, findings, .. }) = (resolved.read_rows(progress), resolved);
        let (mut warnings, backups) = (survey.catalog.warnings.clone(), Vec::new());
        warnings.extend(survey.pages.pager.checks().into_iter().flat_map(|checks| checks.warnings.clone()));
        let (fillers, excluded, in_step) = Default::default();
        Self { survey, pages, findings, warnings, backups, tables, fillers, excluded, in_step }
    }

    /// Every file that was read for rows: the source's, then the backups'.
    pub fn files(&self) -> impl Iterator<Item = &SourceFile> {
        self.sources().flat_map(Source::files)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let surveys =
            [&self.survey].into_iter().chain(self.backups.iter().filter(|it| it.is_a_file()).map(|it| &it.plan.survey));
        surveys.map(|survey| &*survey.pages.pager.source)
    }
}

/// The tables that `--table` and `--exclude-table` leave out. Shadow tables go with their virtual table.
fn excluded_tables(survey: &Survey, options: &RecoveryOptions) -> Result<BTreeSet<ObjectId>> {
    let schema = &survey.schema;
    let find = |name: &String| {
        schema.find(name).filter(|&id| schema.table(id).is_some() || schema.virtual_table(id).is_some()).ok_or_else(
            || {
                let path = survey.pages.pager.source.main.path();
                Error::new(
                    ErrorKind::Usage,
                    path,
                    format!("it has no table named {name}"),
                    "Run `inspect` to list its tables.",
                )
            },
        )
    };
    let wanted: BTreeSet<_> = options.tables.iter().map(find).collect::<Result<_>>()?;
    let unwanted: BTreeSet<_> = options.exclude_tables.iter().map(find).collect::<Result<_>>()?;
    let named_out = |id| unwanted.contains(&id) || (!wanted.is_empty() && !wanted.contains(&id));
    let virtual_out = |id| match indexed_table(schema, id) {
        Some(table) => unwanted.contains(&id) || (named_out(table) && !wanted.contains(&id)),
        None => named_out(id),
    };
    let is_out = |id| match schema.table(id).map(|table| table.role) {
        Some(Role::User) => named_out(id),
        Some(Role::Shadow(owner) | Role::Derived(owner)) => {
            unwanted.contains(&id) || (virtual_out(owner) && !wanted.contains(&id))
        }
        Some(Role::Sequence | Role::Statistics) => unwanted.contains(&id),
        None => schema.virtual_table(id).is_some() && virtual_out(id),
    };
    Ok(schema.objects().map(|(id, _)| id).filter(|&id| is_out(id)).collect())
}

/// The ordinary table that a search table follows.
fn indexed_table(schema: &Schema, search: ObjectId) -> Option<ObjectId> {
    let search = schema.virtual_table(search)?;
    let external = match &search.content {
        Content::External { table, .. } => schema.find(table).filter(|&id| schema.table(id).is_some()),
        _ => None,
    };
    external.or(search.mirror.as_ref().map(|mirror| mirror.table))
}
