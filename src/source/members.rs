//! Going through the databases of an archive, and taking one out of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::archive::{self, Archive, Kind};
use super::compression::{Codec, MARK_LEN};
use super::file::SourceFile;
use super::locate::Location;
use super::options::ReadOptions;
use super::window::Window;
use crate::error::{Error, ErrorKind, Result};
use crate::format::ByteSource;
use crate::report::FileRole;

/// A database in an archive or image.
pub struct ArchivedDatabase {
    pub path: PathBuf,
    /// When it or its WAL was last written.
    pub modified: Option<SystemTime>,
}

/// Calls `visit` with each database that `path` holds, or with the member that it names. For any other file it does
/// nothing. During a call, the member can be opened without its archive being unpacked again.
pub fn each_archived(path: &Path, options: &ReadOptions, visit: &mut dyn FnMut(ArchivedDatabase)) -> Result<()> {
    let mut visit = |archive: &Arc<Archive>, path: PathBuf| {
        let location = Location::within(archive.clone(), &path);
        let wals = [FileRole::Wal, FileRole::Wal2].into_iter().filter_map(|role| location.find(role));
        let modified = wals.chain([path.clone()]).filter_map(|path| archive.modified(&path)).max();
        visit(ArchivedDatabase { path, modified });
    };
    let location = Location::reach(path, FileRole::Main, options)?;
    let inner = if location.has_main() { archive_at(&location, options)? } else { None };
    match (inner, location.archive()) {
        (Some(inner), _) => {
            let mut found = false;
            archive::each_database(&inner, options, &mut |archive, path| {
                found = true;
                visit(archive, path);
            })?;
            let image = inner.only_member().filter(|_| !found);
            let image = image.map(|path| archive_at(&Location::within(inner.clone(), &path), options)).transpose()?;
            image.flatten().map_or(Ok(()), |image| archive::each_database(&image, options, &mut visit))
        }
        (None, Some(archive)) => {
            visit(archive, location.main.clone());
            Ok(())
        }
        (None, None) => Ok(()),
    }
}

/// The main file as an archive or image. A compressed database is not unpacked to find out.
fn archive_at(location: &Location, options: &ReadOptions) -> Result<Option<Arc<Archive>>> {
    let file = archive::open_stored(&location.main, FileRole::Main, options)?;
    let kind = || archive::kind_of(Box::new(Window::whole(&file).reader()), file.path(), file.allowance());
    if Codec::of(&file.read(0, MARK_LEN)).is_some() && kind()? == Kind::Database {
        return Ok(None);
    }
    location.archive_in(&file.decompressed()?)
}

/// Opens a file or member to be copied as it is. A copy cannot show that its archive was flawed, so that is refused.
pub fn open_to_copy(path: &Path, role: FileRole, options: &ReadOptions) -> Result<SourceFile> {
    let file = archive::open_stored(path, role, options)?;
    let Some(flaw) = file.flaws().first() else { return Ok(file) };
    let cause = format!("a copy of this member would hide a fault ({})", flaw.message.trim_end_matches('.'));
    Err(Error::new(ErrorKind::Refused, path, cause, "Take a snapshot of the whole archive instead."))
}
