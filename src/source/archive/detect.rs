//! Telling whether a file holds other files, and listing them.

use super::member::Listing;
use super::{carved, tar, zip};
use crate::error::Result;
use crate::format::{ByteSource, SECTOR};
use crate::source::content::{self, Signature};
use crate::source::file::SourceFile;
use crate::source::image::{self, Image};

/// The extension headers of a tar's first member end before this.
const FIRST_MEMBER_BY: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Tar,
    Zip,
    Image,
}

/// `None` unless `file` starts as a tar or zip does.
pub fn by_start(file: &SourceFile) -> Result<Option<(Format, Listing)>> {
    match Signature::of(file) {
        Some(Signature::Zip) => Ok(Some((Format::Zip, zip::list(file)))),
        // The oldest tar has no mark, only its checksum.
        found if found == Some(Signature::Tar) || (found.is_none() && tar::has_header_at(file, 0)) => {
            let mut listing = tar::list(file);
            if !listing.gaps.is_empty() {
                carved::fill_gaps(&mut listing, &Image::of(file)?, file);
            }
            Ok(Some((Format::Tar, listing)))
        }
        _ => Ok(None),
    }
}

/// Finds an image, or an archive whose start is damaged. `None` if `file` is best read as one database.
///
/// An ordinary database is not searched, and a container that we cannot read is refused.
pub fn by_search(file: &SourceFile) -> Result<Option<(Format, Listing)>> {
    if image::is_one_database(file) {
        return Ok(None);
    }
    let image = Image::of(file)?;
    let first = image.databases.iter().find(|database| database.stands_alone).map(|database| &database.range);
    // A database whose start was overwritten by a piece of a container has its pages in place, and no header.
    if content::is_closed_container(&file.read(0, SECTOR))
        && (first.is_some() || !image::has_page(file, 0..file.size()))
    {
        return Err(content::explain(file.path(), file));
    }
    let is_all_there_is =
        |start: u64| first.is_none_or(|first| first.start > start) && !image::has_page(file, 0..start);
    if zip::start(file).is_some_and(is_all_there_is) {
        return Ok(Some((Format::Zip, zip::list(file))));
    }
    let is_first_member = first.is_some_and(|first| {
        let headers = [first.start.checked_sub(tar::BLOCK), tar::after(first.start, first.end - first.start)];
        (1..FIRST_MEMBER_BY).contains(&first.start)
            && headers.into_iter().flatten().any(|at| tar::has_header_at(file, at))
    });
    let could_be_tar = first.is_none_or(|first| first.start > 0);
    let tar =
        if is_first_member { Some(tar::list(file)) } else { could_be_tar.then(|| tar::list_by_end(file)).flatten() };
    if let Some(mut listing) = tar {
        carved::fill_gaps(&mut listing, &image, file);
        return Ok(Some((Format::Tar, listing)));
    }
    let in_pieces = || Some(carved::list_as_one(file, image::wal_beside_pieces(&image, file)?));
    let listing = image.is_evident().then(|| carved::list(&image, file.path())).or_else(in_pieces);
    Ok(listing.map(|listing| (Format::Image, listing)))
}
