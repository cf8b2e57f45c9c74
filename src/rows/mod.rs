//! From records to rows: what a table can hold, what is known of a damaged row, and the note that says so.

mod filler;
mod guesses;
mod junk;
mod note;
mod read;
mod single;

pub use filler::{Filler, TableFillers, blanked};
pub use junk::{Oddity, TextCounts, TextRules, is_clean, is_valid};
pub use note::{Note, NoteKind};
pub use read::{Reading, RowReader, stored_values};
pub use single::{Data, Reject, SingleRow, Unknown, bytes_of};

pub use crate::survey::same_value;
