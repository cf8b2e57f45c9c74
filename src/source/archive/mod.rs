//! Files that hold other files: tar and zip archives, and raw images.
//!
//! A member's path is that of its archive, as if that were a folder, with the member's name after it.

mod address;
mod carved;
mod databases;
mod detect;
mod index;
mod member;
mod pax;
mod peek;
mod sparse;
mod tar;
mod zip;
mod zip_data;
mod zip_header;

pub use address::{archive_around, file_around, open_file, open_stored, share};
pub use databases::{each_database, no_such_member, only_database};
pub use detect::Format;
pub use index::Archive;
pub use peek::{Kind, kind_of};
