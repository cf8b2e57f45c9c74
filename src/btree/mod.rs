//! Parsers for b-tree pages, cells and records. They know no schema.

mod cell;
mod damaged;
mod page;
mod record;

pub use cell::Cell;
pub use damaged::{Certainty, FoundCell, FoundCells, find_cells, find_old_cells, probe_cell};
pub use page::{BtreePage, Freeblock, PageKind, header_offset};
pub use record::{Class, Datum, Field, parse_fields, read_datums, serial_len};
