//! Parsers for b-tree pages, cells, records and overflow chains. They know no schema.

mod cell;
mod overflow;
mod page;
mod record;
mod sift;

pub use cell::Cell;
pub use overflow::leading_values;
pub use page::{BtreePage, Freeblock, PageKind, header_offset};
pub use record::{Class, Datum, Field, parse_fields, read_datums, serial_len};
pub use sift::{Certainty, Sifted, probe_cell, sift};
