//! Deleted, superseded and uncommitted records, from every part of a database and its logs that still holds them.
//!
//! ```no_run
//! use std::ops::ControlFlow;
//! use sqlite_rescue::carve;
//!
//! let summary = carve::records("state.db".as_ref(), &carve::Options::default(), &(), |record| {
//!     println!("{:?} {:?}", record.table, record.values);
//!     ControlFlow::Continue(())
//! })?;
//! # Ok::<(), sqlite_rescue::Error>(())
//! ```

mod attribute;
mod carving;
mod cell_layout;
mod chains;
mod dead_rows;
mod dedupe;
mod describe;
mod ending;
mod evidence;
mod fate;
mod former_owners;
mod image_refs;
mod index_cells;
mod live_rows;
mod options;
mod outliers;
mod output;
mod profile;
mod rebuild;
mod record;
mod scan;
mod scanner;
mod stored;
mod table_models;
mod traces;
mod work_budget;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

pub(crate) use dead_rows::{DeadRow, DeadRows, Recency, SchemaRemains};
pub(crate) use fate::{stored_size, unique_keys};
pub(crate) use live_rows::counter;
pub use options::Options;
#[cfg(feature = "cli")]
pub(crate) use output::text::literal;
pub use output::{Destination, Format, export};
pub use record::{
    BlobFile, Confidence, FORMAT_VERSION, FoundRowid, Fragment, FreeSpace, Kind, Location, Record, Region, RowidSource,
    Status, Summary, Trace, Value, WalPosition,
};
pub(crate) use stored::convert;

use self::carving::with_carving;
use crate::error::Result;
use crate::progress::Progress;
use crate::source::Source;

/// Hands each dead record of `source` to `visit`, table by table, until that breaks off.
pub fn records(
    source: &Path,
    options: &Options,
    progress: &dyn Progress,
    visit: impl FnMut(Record) -> ControlFlow<()>,
) -> Result<Summary> {
    records_of(Arc::new(Source::open(source, &options.read)?), options, progress, visit)
}

/// As [`records`], for a source that is open or in memory.
pub(crate) fn records_of(
    source: Arc<Source>,
    options: &Options,
    progress: &dyn Progress,
    mut visit: impl FnMut(Record) -> ControlFlow<()>,
) -> Result<Summary> {
    with_carving(&source, options, progress, |carving| {
        let _ = carving.records().try_for_each(&mut visit);
        Ok(())
    })
}
