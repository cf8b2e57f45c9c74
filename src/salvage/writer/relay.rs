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
/// A parcel fits the processor's cache, and is worth waking a thread for.
const PARCEL_BYTES: usize = 256 << 10;
const PARCELS_UNDER_WAY: usize = 8;

pub fn is_worthwhile(table: TableState, threads: usize) -> bool {
    threads > 1 && table.rows >= LEAST_ROWS && table.largest_record <= LARGEST_RECORD
}

/// The second thread's end.
pub struct Packer {
    batch: Batch,
    statement_rows: usize,
    /// `None` once the loader has failed.
    parcels: Option<SyncSender<Batch>>,
}

impl Packer {
    #[inline]
    pub fn push(&mut self, rowid: Option<i64>, values: &[Value<'_>]) {
        if self.parcels.is_none() {
            return;
        }
        self.batch.push(rowid, values);
        let size = self.batch.size();
        // Rows that do not fill a statement are inserted one by one.
        if size >= PARCEL_BYTES && (size >= 4 * PARCEL_BYTES || self.batch.rows().is_multiple_of(self.statement_rows)) {
            self.send();
        }
    }

    fn send(&mut self) {
        let next = self.batch.successor();
        let full = std::mem::replace(&mut self.batch, next);
        self.parcels.take_if(|parcels| parcels.send(full).is_err());
    }
}

/// Loads what `pack` pushes, and tells `loaded` of each parcel's rows. `None` if no thread could start, in which case
/// nothing was loaded.
pub fn relay<T: Send>(
    loader: &mut Loader<'_>,
    pack: impl FnOnce(&mut Packer) -> Result<T> + Send,
    loaded: impl Fn(u64),
) -> Outcome<Option<T>> {
    let (sender, parcels) = sync_channel(PARCELS_UNDER_WAY);
    let mut packer = Packer { batch: loader.new_batch(), statement_rows: loader.statement_rows, parcels: Some(sender) };
    thread::scope(|scope| {
        let work = move || pack(&mut packer).inspect(|_| packer.send());
        let Ok(packing) = thread::Builder::new().spawn_scoped(scope, work) else { return Ok(None) };
        let outcome =
            parcels.into_iter().try_for_each(|batch| loader.insert(&batch).map(|()| loaded(batch.rows() as u64)));
        let packed = packing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.and(Ok(Some(packed?)))
    })
}
