//! Files that appear whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempPath;

use super::os;
use super::paths::{SIDECAR_SUFFIXES, folder_of, with_suffix};
use crate::error::{Error, ErrorKind, Result};

/// A run holds a lock on this companion of its pending file, which is how others know that it is alive.
/// The pending file cannot carry the lock itself, as on some systems that would collide with SQLite's.
const LOCK_SUFFIX: &str = "-lock";

static PENDING: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn pending() -> MutexGuard<'static, Vec<PathBuf>> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes an interrupt, a termination or a hang-up remove the pending files before it ends the process, and a
/// file-size limit an ordinary write error. Call it before any thread is started.
pub fn clean_up_on_signals() {
    os::on_termination(|| {
        let pending = pending();
        pending.iter().for_each(|path| remove_with_companions(path));
        // The list stays locked, so nothing is created or published in the moment that is left.
        std::mem::forget(pending);
    });
}

/// An empty file under a hidden name beside its destination. Unless published, it is removed when dropped.
#[derive(Debug)]
pub struct PendingFile {
    path: PathBuf,
    destination: PathBuf,
    _lock: File,
}

impl PendingFile {
    /// The file is no more readable than `like`. What killed runs left for this destination is cleared first.
    pub fn create(destination: &Path, like: Option<&Path>) -> Result<Self> {
        let failed = |error| Error::io(destination, "create a file there", error);
        let name = destination.file_name().ok_or_else(|| failed(io::ErrorKind::IsADirectory.into()))?;
        // Short enough to leave room for the suffixes in a name of 255 bytes.
        let prefix = format!(".{}.unfinished-", name.to_string_lossy().chars().take(48).collect::<String>());
        let folder = std::path::absolute(folder_of(destination)).map_err(failed)?;
        clear_leftovers(&folder, &prefix);

        let mut pending = pending();
        let (lock, path) = claim_name(&folder, &prefix).map_err(failed)?;
        let created = os::create_like(&path, like, &lock);
        pending.push(path.clone());
        drop(pending);
        let file = Self { path, destination: destination.to_owned(), _lock: lock };
        created.map(|()| file).map_err(failed)
    }

    /// Where to write.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Syncs the file and gives it its real name in one step. Whoever wrote it must have closed it.
    pub fn publish(self, overwrite: bool) -> Result<()> {
        self.rename(overwrite).and_then(|()| self.sync_name())
    }

    /// As [`Self::publish`], for a file that can be made again: after an error it is not there.
    pub fn publish_new(self, overwrite: bool) -> Result<()> {
        self.rename(overwrite)?;
        self.sync_name().inspect_err(|_| drop(fs::remove_file(&self.destination)))
    }

    fn sync_name(&self) -> Result<()> {
        os::sync_folder(folder_of(&self.destination))
            .map_err(|error| Error::io(&self.destination, "finish the file", error))
    }

    fn rename(&self, overwrite: bool) -> Result<()> {
        let failed = |error| Error::io(&self.destination, "finish the file", error);
        os::sync_file(&self.path).map_err(failed)?;
        let mut file = TempPath::try_from_path(&self.path).map_err(failed)?;
        file.disable_cleanup(true);
        let renamed = {
            let _signals_wait = pending();
            if overwrite { file.persist(&self.destination) } else { file.persist_noclobber(&self.destination) }
        };
        renamed.map_err(|failure| match failure.error.kind() {
            io::ErrorKind::AlreadyExists => Error::new(
                ErrorKind::Refused,
                &self.destination,
                "a file of this name exists",
                "Move it away or choose another name.",
            ),
            _ => failed(failure.error),
        })
    }
}

impl Drop for PendingFile {
    fn drop(&mut self) {
        let mut pending = pending();
        remove_with_companions(&self.path);
        pending.retain(|path| *path != self.path);
    }
}

/// Creates and locks a lock file. Returns it with the path that it stands for.
fn claim_name(folder: &Path, prefix: &str) -> io::Result<(File, PathBuf)> {
    loop {
        let (lock, lock_path) = tempfile::Builder::new()
            .prefix(prefix)
            .suffix(LOCK_SUFFIX)
            .make_in(folder, |path| File::create_new(path))?
            .keep()?;
        // Where the volume has no locks, nobody can take this one to clear our file either.
        let _ = lock.lock();
        // Another run may have taken it for a leftover before it was locked.
        if let Some(path) = locked_path(&lock_path).filter(|_| lock_path.exists()) {
            return Ok((lock, path));
        }
    }
}

fn locked_path(lock_path: &Path) -> Option<PathBuf> {
    Some(lock_path.with_file_name(lock_path.file_name()?.to_str()?.strip_suffix(LOCK_SUFFIX)?))
}

fn clear_leftovers(folder: &Path, prefix: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Some(path) = locked_path(&entry.path())
            && let Ok(lock) = OpenOptions::new().write(true).open(entry.path())
            && lock.try_lock().is_ok()
        {
            remove_with_companions(&path);
        }
    }
}

/// The lock goes last, and stays if the file does, so that the next run clears whatever is left.
fn remove_with_companions(path: &Path) {
    let is_gone =
        |suffix| fs::remove_file(with_suffix(path, suffix)).err().is_none_or(|it| it.kind() == io::ErrorKind::NotFound);
    for suffix in SIDECAR_SUFFIXES {
        is_gone(suffix);
    }
    if is_gone("") {
        is_gone(LOCK_SUFFIX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    #[test]
    fn publishing_replaces_a_file_only_on_request() {
        let folder = tempfile::tempdir().unwrap();
        let destination = folder.path().join("out.db");
        let publish = |text: &str, overwrite| {
            let file = PendingFile::create(&destination, None).unwrap();
            fs::write(file.path(), text).unwrap();
            fs::write(with_suffix(file.path(), "-journal"), text).unwrap();
            let result = file.publish(overwrite).map_err(|error| error.kind());
            assert_eq!(names(folder.path()), ["out.db"]);
            (result, fs::read_to_string(&destination).unwrap())
        };
        assert_eq!(publish("one", false), (Ok(()), "one".into()));
        assert_eq!(publish("two", false), (Err(ErrorKind::Refused), "one".into()));
        assert_eq!(publish("three", true), (Ok(()), "three".into()));
    }

    #[test]
    fn leftovers_of_dead_runs_go_and_those_of_live_ones_stay() {
        let folder = tempfile::tempdir().unwrap();
        let destination = folder.path().join("out.db");
        let live = PendingFile::create(&destination, None).unwrap();
        for suffix in ["", "-journal", LOCK_SUFFIX] {
            fs::write(folder.path().join(format!(".out.db.unfinished-killed{suffix}")), "x").unwrap();
        }
        drop(PendingFile::create(&destination, None).unwrap());
        assert!(live.path().exists());
        drop(live);
        assert_eq!(names(folder.path()), [""; 0]);
    }

    #[cfg(unix)]
    #[test]
    fn it_is_no_more_readable_than_its_model() {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::tempdir().unwrap();
        let model = folder.path().join("model");
        fs::write(&model, "x").unwrap();
        fs::set_permissions(&model, fs::Permissions::from_mode(0o400)).unwrap();
        let file = PendingFile::create(&folder.path().join("n".repeat(255)), Some(&model)).unwrap();
        assert_eq!(os::mode(&fs::metadata(file.path()).unwrap()), Some(0o600));
    }
}
