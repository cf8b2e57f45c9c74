//! Keeps the disk busy while an output is written, so that the last sync has little left to do.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// Short enough that little is left unwritten, and long enough that each sync has a long run to write.
const PAUSE: Duration = Duration::from_millis(50);

/// Runs `write`, and syncs the file from time to time meanwhile. The system reports a failed write only once, so
/// an error in the second result counts even if a later sync succeeds.
pub fn while_syncing<T>(path: &Path, write: impl FnOnce() -> T) -> (T, io::Result<()>) {
    // Closing a file drops the process's locks on it, so this one stays open until SQLite is done.
    let file = match File::options().write(true).open(path) {
        Ok(file) => file,
        Err(error) => return (write(), Err(error)),
    };
    let (working, stopped) = mpsc::channel::<()>();
    let file = &file;
    let sync = move || {
        while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
            file.sync_data()?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        // Without the thread, the last sync does all the work.
        let syncer = std::thread::Builder::new().spawn_scoped(scope, sync);
        let result = write();
        drop(working);
        (result, syncer.map_or(Ok(()), |it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    })
}
