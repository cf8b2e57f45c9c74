//! Keeping what is left of the page whose first bytes are missing from the start of the file.

use super::page_ends::{has_possible_cells, trailing_cells_start};
use crate::btree::{BtreePage, header_offset};
use crate::format::{ByteSource, Geometry, HEADER_LEN, Header, PageNo};
use crate::pager::Patch;

/// The page whose last `len` bytes start the file. `None` if it has neither cells nor the file's header.
///
/// The bytes may be missing from anywhere before its cells, so only those are moved to the page's end.
pub fn first_partial_page(file: &dyn ByteSource, geometry: &Geometry, page: PageNo, len: usize) -> Option<Patch> {
    let (left, missing) = (file.read(0, len), geometry.page_size.bytes().checked_sub(len)?);
    let mut bytes = [&vec![0; missing], &left[..]].concat();
    let (usable, header_at) = (bytes.get(..geometry.usable())?, header_offset(page));
    let is_whole = |it: BtreePage<'_>| it.tiles(|_| ()) && has_possible_cells(&it, file, geometry);
    let cells = match BtreePage::parse(usable, header_at, geometry).is_some_and(is_whole) {
        true => Some(header_at),
        false => trailing_cells_start(usable, missing.max(header_at), geometry),
    };
    let headers = [&left[..], &bytes[..]].into_iter().filter(|_| page == PageNo::FIRST);
    let header = headers.filter_map(|it| it.get(..HEADER_LEN)).find(|it| is_whole_header(it)).map(<[u8]>::to_vec);
    let proven = cells.or(header.as_ref().map(|_| bytes.len()))?;
    bytes[..proven].fill(0);
    bytes.iter_mut().zip(header.into_iter().flatten()).for_each(|(to, from)| *to = from);
    Some(Patch { bytes, doubt: header_at..proven })
}

/// The page count is valid only if a field near the header's start agrees with one near its end.
fn is_whole_header(bytes: &[u8]) -> bool {
    let header = Header::new(bytes);
    header.has_sound_layout() && header.has_sound_settings() && header.page_count().is_some()
}
