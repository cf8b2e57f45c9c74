//! What survives of rows outside their own cells: in indexes, in full-text segments and on overflow pages.

mod entries;
mod fts3;
mod fts5;
mod overflow;
mod posting;
mod words;

pub use entries::{Entry, lone_entries};
pub use overflow::{OverflowRun, overflow_runs};
pub use words::{Words, searches, words};
