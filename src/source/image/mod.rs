//! The databases in a raw image, or in any other file that holds several.

mod log;
mod pages;
mod pairs;
mod scan;

use std::ops::Range;

use foldhash::HashSet;

use self::log::Log;
use self::pages::Database;
pub use self::pages::size_of_page;
pub use self::pairs::Doubt;
use self::scan::Headers;
use super::file::SourceFile;
use crate::error::{Error, ErrorKind, Result};
use crate::format::{ByteSource, HEADER_LEN, Header, MAGIC, SECTOR, limits};

#[derive(Default)]
pub struct Image {
    pub databases: Vec<Found>,
    /// The WALs that no database was given.
    pub other_wals: Vec<Range<u64>>,
}

pub struct Found {
    pub range: Range<u64>,
    pub wal: Option<Range<u64>>,
    pub doubt: Option<Doubt>,
    /// It cannot be a stray header or a blob in a damaged database around it.
    pub stands_alone: bool,
}

impl Image {
    /// Reads all of `file`, but for a sound database that it starts with.
    pub fn of(file: &SourceFile) -> Result<Self> {
        let header = Header::new(&file.read(0, HEADER_LEN));
        let first = Database::at(file, 0).filter(|_| header.has_magic());
        let is_whole = |first: &&Database| first.holds_together && header.page_count().is_some();
        let start = first.as_ref().filter(is_whole).map_or(u64::from(first.is_some()), |first| first.range.end);
        let too_many = || {
            let cause = format!("it holds more than {} databases or logs", limits::IMAGE_DATABASES);
            Error::new(ErrorKind::Limit, file.path(), cause, "Name the bytes of one database, as in IMAGE/@START-END.")
        };
        let Headers { databases, mut wals, mut journals } = Headers::of(file, start).ok_or_else(too_many)?;
        let is_logged = |database: &Database| {
            let before = wals[..wals.partition_point(|wal| wal.0 < database.range.start)].last();
            before.is_some_and(|&(start, size)| log::has_first_page_at(file, start, size, database.range.start))
        };
        let databases = outermost(first.into_iter().chain(databases.into_iter().filter(|it| !is_logged(it))));
        let is_free = |offset: u64| {
            let before = databases.partition_point(|database| database.range.start <= offset);
            databases[..before].last().is_none_or(|database| database.range.end <= offset)
        };
        wals.retain(|(offset, _)| is_free(*offset));
        journals.retain(|offset| is_free(*offset));
        if databases.len().max(wals.len()) > limits::IMAGE_DATABASES {
            return Err(too_many());
        }
        let mut starts: Vec<_> = databases.iter().map(|it| it.range.start).chain(wals.iter().map(|it| it.0)).collect();
        starts.sort_unstable();
        let limit = |start| starts.get(starts.partition_point(|&it| it <= start)).copied().unwrap_or(file.size());
        let logs: Vec<_> = wals.iter().map(|&(at, page_size)| Log::new(file, at, limit(at), page_size)).collect();

        let (mut pairings, standing) = (pairs::pair(file, &databases, &logs), standing(file, &databases, &logs));
        pairs::doubt_hot_journals(file, &databases, &journals, &mut pairings);
        let given: HashSet<_> = pairings.iter().filter_map(|pairing| pairing.log).collect();
        let other_wals = (0..logs.len()).filter(|at| !given.contains(at)).map(|at| logs[at].range.clone()).collect();
        let found =
            databases.into_iter().zip(pairings).zip(standing).map(|((database, pairing), stands_alone)| Found {
                range: database.range,
                wal: pairing.log.map(|at| logs[at].range.clone()),
                doubt: pairing.doubt,
                stands_alone,
            });
        Ok(Self { databases: found.collect(), other_wals })
    }

    /// Whether reading the file as one damaged database would mix several, or leave out a log.
    pub fn is_evident(&self) -> bool {
        let mut standing = self.databases.iter().filter(|database| database.stands_alone);
        standing.next().is_some_and(|first| first.wal.is_some() || first.doubt.is_some() || standing.next().is_some())
    }
}

/// The first WAL of an image in which no database lies in one piece, if one in WAL mode starts there all the same.
pub fn wal_beside_pieces(image: &Image, file: &SourceFile) -> Option<u64> {
    image.databases.iter().all(|database| !database.stands_alone).then_some(())?;
    let wals: Vec<_> = image.databases.iter().filter_map(|it| it.wal.as_ref()).chain(&image.other_wals).collect();
    let first = wals.iter().find(|wal| wal.end - wal.start > SECTOR as u64)?;
    let starts_database = |offset: u64| {
        let header = Header::new(&file.read(offset, HEADER_LEN));
        offset.is_multiple_of(SECTOR as u64) && header.wal_mode() && !wals.iter().any(|wal| wal.contains(&offset))
    };
    (!starts_database(0) && scan::has_mark(file, MAGIC, starts_database)).then_some(first.start)
}

/// Whether `file` starts with a header that states its very size, so that there is nothing to search for.
pub fn is_one_database(file: &SourceFile) -> bool {
    let header = Header::new(&file.read(0, HEADER_LEN));
    header.has_magic() && header.byte_count() == Some(file.size())
}

/// Whether a b-tree page starts at a sector in `range`.
pub fn has_page(file: &SourceFile, range: Range<u64>) -> bool {
    scan::first_page(file, range).is_some()
}

/// Leaves out the headers that lie in another database as its blobs or as damage, and keeps the rest apart.
fn outermost(databases: impl Iterator<Item = Database>) -> Vec<Database> {
    let mut kept: Vec<Database> = Vec::new();
    for database in databases {
        if let Some(outer) = kept.last_mut().filter(|outer| outer.range.end > database.range.start) {
            // A blob is in one piece only if it fits in a page.
            if !database.holds_together || database.size() < u64::from(outer.geometry.page_size.get()) {
                continue;
            }
            outer.range.end = database.range.start;
        }
        kept.push(database);
    }
    kept
}

/// Which databases stand alone. After a page that none of them owns, one may lie in a database whose header is lost.
fn standing(file: &SourceFile, databases: &[Database], logs: &[Log]) -> Vec<bool> {
    let (mut outer_page, mut searched, mut logs) = (None, 0, logs.iter().peekable());
    let stands_alone = |database: &Database| {
        let logs_before = std::iter::from_fn(|| logs.next_if(|log| log.range.start < database.range.start));
        for range in logs_before.map(|log| &log.range).chain([&database.range]) {
            outer_page = outer_page.or_else(|| scan::first_page(file, searched..range.start));
            searched = range.end;
        }
        outer_page.is_none_or(|size| database.holds_together && database.size() >= u64::from(size.get()))
    };
    databases.iter().map(stands_alone).collect()
}
