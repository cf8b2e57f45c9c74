//! Decodes records on a second thread, while SQLite inserts those before them.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use super::batch::Batch;
use super::tree::Loader;
use crate::error::Result;
use crate::format::Value;
use crate::plan::TableState;
use crate::salvage::sqlite::Outcome;

/// With fewer rows, a thread costs more than it saves.
const LEAST_ROWS: u64 = 20_000;
/// Each record is copied on its way, so a table with a larger one is loaded in place.
const LARGEST_RECORD: usize = 1 << 20;
/// A batch fits the processor's cache, and is worth waking a thread for.
const BATCH_BYTES: usize = 256 << 10;
/// A batch waits for enough rows to fill its last statement, but not past this size.
const MOST_BATCH_BYTES: usize = 4 * BATCH_BYTES;
/// Enough to keep SQLite busy while the second thread waits for the disk.
const BATCHES_UNDER_WAY: usize = 8;

pub fn is_worthwhile(table: TableState, threads: usize) -> bool {
    threads > 1 && table.rows >= LEAST_ROWS && table.largest_record <= LARGEST_RECORD
}

/// The second thread's end.
pub struct Producer {
    batch: Batch,
    statement_rows: usize,
    /// `None` once the loader has failed.
    batches: Option<SyncSender<Batch>>,
}

impl Producer {
    #[inline]
    pub fn push(&mut self, rowid: Option<i64>, values: &[Value<'_>]) {
        if self.batches.is_none() {
            return;
        }
        self.batch.push(rowid, values);
        let size = self.batch.size();
        // Rows that do not fill a statement are inserted one by one.
        if size >= BATCH_BYTES && (size >= MOST_BATCH_BYTES || self.batch.rows().is_multiple_of(self.statement_rows)) {
            self.send();
        }
    }

    fn send(&mut self) {
        let next = self.batch.successor();
        let full = std::mem::replace(&mut self.batch, next);
        self.batches.take_if(|batches| batches.send(full).is_err());
    }
}

/// Loads what `produce` pushes, and tells `loaded` of each batch's rows. `None` if no thread could start, in which case
/// nothing was loaded.
pub fn run<T: Send>(
    loader: &mut Loader<'_>,
    produce: impl FnOnce(&mut Producer) -> Result<T> + Send,
    loaded: impl Fn(u64),
) -> Outcome<Option<T>> {
    let (sender, batches) = sync_channel(BATCHES_UNDER_WAY);
    let mut producer =
        Producer { batch: loader.new_batch(), statement_rows: loader.statement_rows, batches: Some(sender) };
    thread::scope(|scope| {
        let work = move || produce(&mut producer).inspect(|_| producer.send());
        let Ok(producing) = thread::Builder::new().spawn_scoped(scope, work) else { return Ok(None) };
        let outcome =
            batches.into_iter().try_for_each(|batch| loader.insert(&batch).map(|()| loaded(batch.rows() as u64)));
        let produced = producing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.and(Ok(Some(produced?)))
    })
}
