//! The vocabulary of the SQLite file format: page numbers, varints, values, the header and the geometry.

mod bytes;
mod geometry;
mod header;
mod image;
pub mod limits;
mod page_no;
mod text;
mod value;

pub use bytes::{ByteSource, u16_at, u32_at, varint, varint_len};
pub use geometry::{FRAGMENT, Geometry, PageSize, SECTOR, TreeKind};
pub use header::{AutoVacuum, FileSettings, HEADER_LEN, Header, MAGIC};
pub use image::{Image, parts_within};
pub use page_no::PageNo;
pub use text::{Encoding, printable, quote_identifier};
pub use value::Value;
