//! Finding the databases among an archive's members, and in the archives among them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use super::address::share;
use super::detect::Format;
use super::index::Archive;
use super::peek::Kind;
use crate::error::{Error, ErrorKind, Result};
use crate::report::FileRole;
use crate::source::options::ReadOptions;
use crate::source::{content, names};

/// Calls `visit` with the path of each database, and the archive that has it. A log stands in for a missing database.
pub fn each_database(
    archive: &Arc<Archive>,
    options: &ReadOptions,
    visit: &mut dyn FnMut(&Arc<Archive>, PathBuf),
) -> Result<()> {
    let mut seen = HashSet::default();
    for (path, _) in archive.members() {
        let named = names::main_among(&path, &|path| archive.has(path));
        let database = match (archive.kind_of(&path)?, named) {
            (Kind::Database, _) => path,
            (Kind::Log, Some((_, main))) => main,
            (Kind::Archive, _) => {
                if let Some(file) = archive.open(&path, FileRole::Backup, options)
                    && let Some(nested) = Archive::of(&file?.decompressed()?)?
                {
                    each_database(&share(nested), options, visit)?;
                }
                continue;
            }
            // A log whose header is gone still has pages.
            (_, Some((_, main))) if archive.has(&main) => continue,
            (Kind::LikelyDatabase, _) => path,
            (Kind::Log | Kind::Other, _) => continue,
        };
        if seen.insert(database.clone()) {
            visit(archive, database);
        }
    }
    Ok(())
}

/// The database that is meant where no member is named, and the archive that has it.
///
/// `None` for a damaged archive without any, as that may be a database whose start was overwritten.
pub fn only_database(archive: &Arc<Archive>, options: &ReadOptions) -> Result<Option<(Arc<Archive>, PathBuf)>> {
    let (mut first, mut paths) = (None, Vec::new());
    each_database(archive, options, &mut |holder, path| {
        if !holder.member(&path).is_some_and(|member| member.is_replaced) {
            first.get_or_insert_with(|| holder.clone());
            paths.push(path);
        }
    })?;
    let mut refusals = paths.iter().map(|path| first.as_ref()?.refusal(path));
    if let Some(refusal) = refusals.next().flatten().filter(|_| refusals.all(|other| other.is_some())) {
        return Err(refusal);
    } else if paths.len() > 1 {
        let cause = format!("this {} holds {} databases", archive.noun(), paths.len());
        let next_step = "Name one of them, or compare them with `sqlite-rescue rank`.";
        return Err(Error::new(ErrorKind::Refused, archive.path(), cause, next_step).with_choices(paths));
    } else if let Some(found) = first.zip(paths.pop()) {
        return Ok(Some(found));
    } else if archive.is_damaged() {
        return Ok(None);
    } else if let Some(refusal) = archive.members().find_map(|(path, _)| unread_member(archive, &path)) {
        return Err(refusal);
    }
    // Reading the only member says what it is instead, or finds that it is an image.
    archive.only_member().map(|path| Some((archive.clone(), path))).ok_or_else(|| {
        let cause = format!("this {} holds no SQLite database", archive.noun());
        let next_step = "If a member is a disk image or a ruined database, name it, as in ARCHIVE/inner/path.";
        Error::new(ErrorKind::NotADatabase, archive.path(), cause, next_step)
    })
}

/// Why a member that may hold a database was not looked into.
fn unread_member(archive: &Archive, path: &Path) -> Option<Error> {
    archive.refusal(path).or_else(|| {
        let start = archive.start_of(path)?;
        content::is_closed_container(&start).then(|| content::explain(path, &start))
    })
}

/// The error for a path into `archive` that leads to nothing.
pub fn no_such_member(archive: &Arc<Archive>, path: &Path, options: &ReadOptions) -> Error {
    let mut paths = Vec::new();
    let _those_found_will_do = each_database(archive, options, &mut |_, path| paths.push(path));
    let (cause, otherwise) = match archive.format {
        Format::Image => ("no database was found at this offset".into(), "Name its bytes, as in IMAGE/@START-END."),
        _ if archive.is_damaged() => {
            (format!("the {} is damaged, and has no such member", archive.noun()), "Check the path.")
        }
        _ => (format!("the {} has no such member", archive.noun()), "Check the path."),
    };
    let next_step = if paths.is_empty() { otherwise } else { "Name one of its databases." };
    Error::new(ErrorKind::Io, path, cause, next_step).with_choices(paths)
}
