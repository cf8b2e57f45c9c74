//! Joining two copies of a database that each have rows of their own.
//!
//! Each file is read once to be matched, and of a row only digests and keys are kept (`side`). Rows are paired (`matching`,
//! `base`), each gets an outcome (`outcomes`) and a number (`numbering`), and a second reading takes the rows that come in.

mod base;
mod definitions;
mod digest;
mod history;
mod incoming;
mod layout;
mod links;
mod matching;
mod model;
mod numbering;
mod options;
mod order;
mod outcomes;
mod pairs;
mod read;
mod sequences;
mod set_aside;
mod side;
mod summary;

use std::path::Path;

pub use options::{Link, MergeOptions};

use self::base::{Base, Descent, Losses};
use self::definitions::Definitions;
use self::incoming::Incoming;
use self::model::Model;
use self::read::Reader;
use self::side::Scanner;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Contents, Edits, Plan, RecoveryOptions};
use crate::progress::{Progress, Stage};
use crate::report::Report;
use crate::salvage::{Workplace, salvage_edited};
use crate::source::is_same;

/// Writes a database with all of `current`, and the rows that only `other` has. Either file may be damaged. It is
/// verified and reported on as a [`salvage`](crate::salvage()) is, and [`Report::merged`] counts the rows.
///
/// Do not call it on a [file that your process has open](crate#files-that-your-process-has-open) in SQLite.
pub fn merge(current: &Path, other: &Path, options: &MergeOptions, progress: &dyn Progress) -> Result<Report> {
    if is_same(current, other) {
        return Err(Error::new(ErrorKind::Usage, other, "both names lead to this file", "Name two different copies."));
    }
    let mut salvage = options.salvage.clone();
    salvage.recovery.relative = Some(other.to_owned());
    salvage_edited(current, &salvage, progress, |current, recovery| {
        let other = current.of_relative(other, &recovery.read)?;
        let base = options.base.as_ref().map(|path| current.of_relative(path, &recovery.read)).transpose()?;
        for plan in [&other].into_iter().chain(&base) {
            current.survey.pages.pager.admit_values_of(&plan.survey.pages.pager)?;
        }
        edits(&Files { current, other: &other, base: base.as_ref() }, options, recovery, progress)
    })
}

struct Files<'a> {
    current: &'a Plan,
    other: &'a Plan,
    base: Option<&'a Plan>,
}

fn path_of(plan: &Plan) -> &Path {
    plan.survey.pages.pager.source.main.path()
}

fn edits(
    files: &Files<'_>,
    options: &MergeOptions,
    recovery: &RecoveryOptions,
    progress: &dyn Progress,
) -> Result<Edits> {
    let &Files { current, other, base } = files;
    let sources = [other].into_iter().chain(base).map(|plan| plan.survey.pages.pager.source.clone()).collect();
    let mut edits = Edits { sources, ..Edits::default() };
    let Definitions { schema, layouts } = Definitions::of(files, &mut edits)?;
    let links = links::find(&schema, &layouts, &options.links, path_of(current))?;
    let model = Model::new(&schema, layouts, &links, |layout, column| {
        Reader::new(other, current, layout).is_none_or(|reader| reader.columns[column].is_some())
    });

    let work_dir = recovery.read.work_dir.as_deref().unwrap_or(Path::new("."));
    let workplace = Workplace { work_dir, extensions: &options.salvage.extensions, encoding: schema.encoding() };
    let has_doubts = |shape: &model::Shape| {
        let mut readers = [current, other].into_iter().filter_map(|plan| Reader::new(plan, current, &shape.layout));
        readers.any(|reader| !reader.is_exact() || reader.rules.is_some())
    };
    let keeps_fields = model.tables.iter().map(|shape| base.is_some() || has_doubts(shape)).collect();
    let scanner = Scanner { model: &model, current, workplace, keeps_fields, progress };
    progress.begin(Stage::Plan, model.tables.len() as u64 * (2 + u64::from(base.is_some())));
    let (ours, theirs) = (scanner.scan(current)?, scanner.scan(other)?);
    let old = base.map(|base| scanner.scan(base)).transpose()?;
    let descents = old.as_ref().zip(base).map(|(old, base)| Base {
        losses: Losses::of_base(&model, base, current),
        current: Descent::new(&model, old, &ours, current, current),
        other: Descent::new(&model, old, &theirs, other, current),
    });
    if let Some((descents, base)) = descents.as_ref().zip(base) {
        summary::check_base(descents, files, base, &mut edits)?;
    }

    let pairs = base::pair(&model, &ours, &theirs, descents.as_ref());
    let outcomes = outcomes::decide(&pairs, descents.as_ref());
    let numbers = numbering::assign(&pairs, &outcomes, &sequences::given_out(files, &model));
    Incoming::new(files, &schema, &pairs, &outcomes, &numbers, workplace)?.add_to(&mut edits)?;
    sequences::raise(files, &schema, &mut edits)?;
    summary::describe(files, &pairs, &outcomes, &numbers, &mut edits)?;
    edits.warnings.extend((current.settings().user_version < other.settings().user_version).then(|| {
        "The other file has the higher user_version. The output has the current file's version and columns.".to_owned()
    }));
    Ok(edits)
}
