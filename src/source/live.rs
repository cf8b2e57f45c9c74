//! One moment of a database that other processes are writing to, caught with the locks that a reader takes.
//!
//! With a rollback journal a reader keeps writers from committing, so the lock is held only while the file is copied to
//! a scratch file. With a WAL it holds up checkpoints and no writer, so the main file is read where it is.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::{Location, ReadOptions, Sidecar, Source, SourceFile, pieces};
use crate::error::Result;
use crate::format::ByteSource;
use crate::platform::locks::{is_in_use, is_locked, try_read_lock, unlock};
use crate::platform::{read_at, resolve, with_suffix};
use crate::wal::{FRAME_HEADER_LEN, Salts, WAL_HEADER_LEN, WAL_INDEX_START_LEN, WalIndex};

/// SQLite's lock bytes in the main file.
const PENDING: Range<u32> = 1 << 30..(1 << 30) + 1;
const RESERVED: Range<u32> = PENDING.end..PENDING.end + 1;
const SHARED: Range<u32> = RESERVED.end..RESERVED.end + 510;
/// In the `-shm` file, the first read mark's lock keeps checkpoints off the main file, and any other's keeps writers
/// from starting the WAL again. Every connection has a lock on the last byte.
const FIRST_READ_MARK: Range<u32> = 123..124;
const LAST_READ_MARK: Range<u32> = 127..128;
const CONNECTED: Range<u32> = 128..129;

const WAL_HEADER: u64 = WAL_HEADER_LEN as u64;
/// Short enough to get in between the commits of a busy writer.
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// A source that no write reaches for as long as this lives.
pub struct Moment {
    pub source: Source,
    /// A lock, and not just luck, kept writers away while it was taken.
    pub was_locked: bool,
    pub lock: Option<ReadLock>,
}

/// The files whose closing ends the locks.
pub struct ReadLock {
    main: File,
    wal_index: Option<File>,
}

/// Whether a process is connected to the database in WAL mode, where a reader holds up no write.
pub fn has_wal_connections(path: &Path) -> bool {
    let index = Location::of(path).ok().and_then(|it| File::open(with_suffix(&resolve(&it.main), "-shm")).ok());
    index.is_some_and(|index| is_in_use(&index, CONNECTED))
}

/// Waits up to `patience` for the lock, and then goes on without. `None` if the files changed while they were copied.
pub fn open(path: &Path, options: &ReadOptions, patience: Duration) -> Result<Option<Moment>> {
    let (main, start) = (resolve(&Location::of(path)?.main), Instant::now());
    let mut lock = ReadLock::try_on(&main);
    while lock.is_none() && start.elapsed() < patience {
        sleep(RETRY_INTERVAL);
        lock = ReadLock::try_on(&main);
    }
    let committed = lock.as_ref().filter(|_| options.wal == Sidecar::Find).and_then(ReadLock::committed_wal);
    // The `-shm` file goes on changing, and to close it would end the lock.
    let mut source = Source::open_without_shm(path, options)?;

    let cut = committed.filter(|it| source.wal2.is_none() && source.wal.as_ref().is_some_and(|wal| it.describes(wal)));
    let main_copy = match cut {
        Some(_) => None,
        // Without room for a copy, the lock has to last as long as any other reader's would.
        None => copy(&source.main, u64::MAX).map(Some).or_else(|error| lock.as_ref().map(|_| None).ok_or(error))?,
    };
    let needs_lock = main_copy.is_none();
    source.main = main_copy.unwrap_or(source.main);
    // Frames past the last commit are being written, and overwritten.
    let wal_bytes = cut.map_or(u64::MAX, |committed| committed.bytes);
    source.wal = source.wal.filter(|_| wal_bytes > WAL_HEADER).map(|wal| copy(&wal, wal_bytes)).transpose()?;
    source.wal2 = source.wal2.map(|wal| copy(&wal, u64::MAX)).transpose()?;
    source.journal = source.journal.map(|journal| copy(&journal, u64::MAX)).transpose()?;
    if let Some(lock) = &lock {
        // A journal whose writer is at work is not hot, and our lock keeps that writer off the main file.
        source.journal.take_if(|journal| is_locked(&lock.main, RESERVED) || !journal.unchanged());
    }

    let growing = source.wal.as_ref().filter(|_| cut.is_some());
    if !source.files().all(|file| file.unchanged() || growing.is_some_and(|wal| std::ptr::eq(wal, file))) {
        return Ok(None);
    }
    let logs = [&mut source.wal, &mut source.wal2, &mut source.journal].into_iter().flatten();
    logs.chain([&mut source.main]).for_each(SourceFile::freeze);
    source.absent.clear();
    Ok(Some(Moment { source, was_locked: lock.is_some(), lock: lock.filter(|_| needs_lock) }))
}

/// The file, read from a scratch copy of its first `most_bytes`.
fn copy(file: &SourceFile, most_bytes: u64) -> Result<SourceFile> {
    file.rewritten(|out| {
        let mut left = most_bytes;
        for piece in pieces(file) {
            let wanted = &piece[..left.min(piece.len() as u64) as usize];
            out.write_all(wanted)?;
            left -= wanted.len() as u64;
            if left == 0 {
                break;
            }
        }
        Ok(())
    })
}

/// The part of a WAL that its readers use.
#[derive(Clone, Copy)]
struct Committed {
    bytes: u64,
    salts: Salts,
}

impl Committed {
    fn describes(&self, wal: &SourceFile) -> bool {
        self.bytes == WAL_HEADER
            || *wal.read(16, 8) == *[self.salts.0, self.salts.1].map(u32::to_be_bytes).as_flattened()
    }
}

impl ReadLock {
    fn try_on(path: &Path) -> Option<Self> {
        let main = File::open(path).ok()?;
        // A writer that is waiting for readers to end holds PENDING, and new readers must let it go first.
        (try_read_lock(&main, PENDING) && try_read_lock(&main, SHARED)).then_some(())?;
        unlock(&main, PENDING);
        let wal_index = File::open(with_suffix(path, "-shm")).ok();
        let has_marks = |index: &File| try_read_lock(index, FIRST_READ_MARK) && try_read_lock(index, LAST_READ_MARK);
        wal_index.as_ref().is_none_or(has_marks).then_some(Self { main, wal_index })
    }

    /// What the `-shm` file says of the WAL. Without a connection to keep it up to date, it says nothing.
    fn committed_wal(&self) -> Option<Committed> {
        /// Its header is unsound only during a commit's last instructions.
        const TRIES: usize = 100;
        let index = self.wal_index.as_ref().filter(|index| is_in_use(index, CONNECTED))?;
        let mut start = [0; WAL_INDEX_START_LEN];
        let index =
            (0..TRIES).find_map(|_| read_at(index, &mut start, 0).ok().and_then(|_| WalIndex::parse(&start)))?;
        let frame_len = (FRAME_HEADER_LEN + index.page_size.bytes()) as u64;
        Some(Committed { bytes: WAL_HEADER + u64::from(index.committed) * frame_len, salts: index.salts })
    }
}
