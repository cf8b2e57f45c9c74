//! Following a path such as `backup.zip/data/app.db` into the archives on its way.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::index::Archive;
use crate::error::{Error, ErrorKind, Result};
use crate::format::ByteSource;
use crate::platform::folder_of;
use crate::report::FileRole;
use crate::source::file::SourceFile;
use crate::source::folder::SnapshotFolder;
use crate::source::options::ReadOptions;

/// The archives that are open, so that one is unpacked once however many of its members a job names.
static OPEN: Mutex<Vec<Weak<Archive>>> = Mutex::new(Vec::new());

fn open_archives() -> MutexGuard<'static, Vec<Weak<Archive>>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets later paths into `archive` find it, for as long as it is held.
pub fn share(archive: Archive) -> Arc<Archive> {
    let (archive, mut open) = (Arc::new(archive), open_archives());
    open.retain(|archive| archive.strong_count() > 0);
    open.push(Arc::downgrade(&archive));
    archive
}

/// The file on disk that `path` leads into, as if it were a folder.
pub fn file_around(path: &Path) -> Option<&Path> {
    let (outer, metadata) = path.ancestors().find_map(|outer| Some((outer, outer.metadata().ok()?)))?;
    (outer != path && !metadata.is_dir()).then_some(outer)
}

/// The innermost archive that `path` leads into. It need not have a member there.
pub fn archive_around(path: &Path, role: FileRole, options: &ReadOptions) -> Result<Option<Arc<Archive>>> {
    let Some(outer) = file_around(path) else { return Ok(None) };
    let open: Vec<_> = open_archives().iter().filter_map(Weak::upgrade).collect();
    let leads_on = |archive: &Archive| path.ancestors().any(|inner| archive.has(inner));
    let known = open.into_iter().filter(|archive| leads_on(archive) && archive.file.unchanged());
    let mut archive = match known.max_by_key(|archive| archive.path().as_os_str().len()) {
        Some(archive) => archive,
        None => enter(open_on_disk(outer, role, options)?, path)?,
    };
    while !archive.has(path)
        && let Some(file) = path.ancestors().find_map(|inner| archive.open(inner, role, options))
    {
        archive = enter(file?, path)?;
    }
    Ok(Some(archive))
}

/// Opens `file` as the archive or image that `path` goes on into.
fn enter(file: SourceFile, path: &Path) -> Result<Arc<Archive>> {
    let (file, rest) = (file.decompressed()?, path.strip_prefix(file.path()).unwrap_or(path));
    let is_offset = rest.as_os_str().as_encoded_bytes().starts_with(b"@");
    let archive = match Archive::of(&file)? {
        Some(archive) => Some(archive),
        None if is_offset => Some(Archive::image(&file, rest)?),
        None => Archive::search(&file)?,
    };
    let not_an_archive = || {
        let cause = format!("it is not a folder, nor a tar or zip archive, so it has no {}", rest.display());
        Error::new(ErrorKind::Io, file.path(), cause, "Check the path.")
    };
    archive.filter(|_| file.size() > 0).map(share).ok_or_else(not_an_archive)
}

/// Opens a file, and knows the ranges that a snapshot could not read when it took it.
fn open_on_disk(path: &Path, role: FileRole, options: &ReadOptions) -> Result<SourceFile> {
    let mut file = SourceFile::open_packed(path, role, options)?;
    SnapshotFolder::read(folder_of(path)).iter().for_each(|snapshot| file.set_zero_filled(snapshot.zero_filled(path)));
    Ok(file)
}

/// Opens a file on disk or a member, and leaves its bytes as they are.
pub fn open_stored(path: &Path, role: FileRole, options: &ReadOptions) -> Result<SourceFile> {
    let Some(archive) = archive_around(path, role, options)? else { return open_on_disk(path, role, options) };
    archive.open(path, role, options).unwrap_or_else(|| {
        Err(Error::new(ErrorKind::Io, path, format!("the {} has no such member", archive.noun()), "Check the path."))
    })
}

/// Opens a log or a script: a file or a member, which may be compressed or alone in an archive.
pub fn open_file(path: &Path, role: FileRole, options: &ReadOptions) -> Result<SourceFile> {
    let mut file = open_stored(path, role, options)?.decompressed()?;
    while let Some(archive) = Archive::of(&file)?
        && let Some(member) = archive.only_member().and_then(|path| archive.open(&path, role, options))
    {
        file = member?.decompressed()?;
    }
    Ok(file)
}
