//! Telling what a file or member is from its first bytes, without unpacking the rest.

use std::io::{BufReader, Cursor, Read};
use std::path::Path;

use memchr::memmem;

use super::tar;
use crate::error::Result;
use crate::format::{HEADER_LEN, Header, MAGIC, SECTOR};
use crate::source::allowance::Allowance;
use crate::source::compression::{Codec, Input, drain};
use crate::source::content::{self, Signature};
use crate::source::image::size_of_page;

/// What is read where the start says nothing: two pages of the largest size.
const PEEK_BYTES: u64 = 128 << 10;
const EXTENSIONS: [&str; 5] = ["db", "db3", "sqlite", "sqlite3", "sqlitedb"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Database,
    /// No header, but pages or a name that a damaged or encrypted database would have.
    LikelyDatabase,
    Log,
    Archive,
    Other,
}

/// What `content` is under its compression. `path` is its name.
pub fn kind_of(mut content: Input<'_>, path: &Path, allowance: &Allowance) -> Result<Kind> {
    let (mut start, mut allowance) = (Vec::new(), allowance.clone());
    let read = |content: &mut Input<'_>, len, start: &mut Vec<u8>, allowance: &Allowance| {
        let _any_ending = drain(&mut allowance.meter(content.take(len)), start);
        allowance.check(path)
    };
    read(&mut content, SECTOR as u64, &mut start, &allowance)?;
    while let Some(codec) = Codec::of(&start) {
        allowance = allowance.nested(path)?;
        let packed = Cursor::new(std::mem::take(&mut start)).chain(content);
        content = Box::new(BufReader::new(allowance.meter(codec.decode(Box::new(packed)))));
        read(&mut content, SECTOR as u64, &mut start, &allowance)?;
    }
    Ok(match Signature::of(&start) {
        Some(Signature::Database) => Kind::Database,
        Some(Signature::Wal | Signature::Journal) => Kind::Log,
        Some(_) => Kind::Archive,
        None if tar::has_header_at(&start, 0) => Kind::Archive,
        None if start.len() < SECTOR || content::other_format(&start).is_some() => Kind::Other,
        None => {
            read(&mut content, PEEK_BYTES - SECTOR as u64, &mut start, &allowance)?;
            let is_likely = has_pages(&start) || (is_named_as_database(path) && could_be_database(&start));
            if is_likely { Kind::LikelyDatabase } else { Kind::Other }
        }
    })
}

/// What a member that cannot be read may be, by its name and size.
pub fn kind_of_closed(path: &Path, size: Option<u64>) -> Kind {
    let is_whole_pages = size.is_some_and(|size| size > 0 && size.is_multiple_of(SECTOR as u64));
    if is_whole_pages || is_named_as_database(path) { Kind::LikelyDatabase } else { Kind::Other }
}

fn has_pages(start: &[u8]) -> bool {
    // A conversion to text can change all but the letters.
    let (_nul, letters) = MAGIC.split_last().unwrap_or((&0, MAGIC));
    let is_header =
        |at: usize| at < MAGIC.len() || Header::new(&start[at..start.len().min(at + HEADER_LEN)]).has_sound_layout();
    memmem::find_iter(start, letters).any(is_header)
        || (0..start.len()).step_by(SECTOR).any(|at| size_of_page(&start[at..]).is_some())
}

/// An encrypted database is noise, in whole pages.
fn could_be_database(start: &[u8]) -> bool {
    !content::is_text(start) && (start.len().is_multiple_of(SECTOR) || !content::looks_random(start))
}

/// As `state.db` and `state.db.bak` are.
fn is_named_as_database(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.split('.').skip(1).any(|extension| EXTENSIONS.contains(&extension))
}
