//! Reading a source's logs, as far as that needs the main file.

use foldhash::HashSet;

use super::{idle_commit, wal_break};
use crate::error::Result;
use crate::finding::{Code, Finding, Findings};
use crate::format::{ByteSource, Geometry, HEADER_LEN, Header, PageNo, PageSize};
use crate::source::{Source, SourceFile};
use crate::wal::{Frame, Integrity, Journal, JournalState, Realignment, Wal};

/// A WAL's header. A file with nothing but zeros behind it holds no frame.
const WAL_HEADER_LEN: u64 = 32;
/// Bytes of an unreadable WAL that are looked at for that: the first frame's, at any page size.
const FIRST_FRAME_LEN: usize = 1 << 16;

/// The WAL, or in wal2 mode both WALs as one, without the frames that SQLite has abandoned.
/// `geometry` is that of the main file, if it shows one.
pub fn read_wal(
    source: &Source,
    main: &dyn ByteSource,
    geometry: Option<Geometry>,
    hint: Option<PageSize>,
) -> Option<Wal> {
    let parse = |file: &SourceFile| {
        let mut wal = Wal::parse(file, hint)?;
        wal_break::end_at_overwrite(&mut wal);
        idle_commit::leave_out(&mut wal, file, main);
        let own = || super::geometry::from_wal(file, &wal);
        if !wal.breaks().is_empty() || !wal.failed_frames().is_empty() {
            let geometry = geometry.filter(|it| it.page_size == wal.page_size).or_else(own);
            let geometry = geometry.unwrap_or(Geometry::plain(wal.page_size));
            wal_break::settle(&mut wal, file, main, &geometry);
            wal_break::doubt_page_numbers(&mut wal, file, main, &geometry);
        }
        Some(wal)
    };
    let (first, header) = (source.wal.as_ref().and_then(parse), Header::new(&main.read(0, HEADER_LEN)));
    let is_wal2 = match first.as_ref().filter(|wal| wal.header_sound) {
        Some(wal) => wal.header.is_wal2(),
        None => source.wal2.is_some() && (header.wal2_mode() || !header.has_sound_layout()),
    };
    if !is_wal2 {
        return first;
    }
    let second = source.wal2.as_ref().and_then(parse);
    let has_bytes = |file: &SourceFile| file.read(WAL_HEADER_LEN, FIRST_FRAME_LEN).iter().any(|&byte| byte != 0);
    let second_is_junk = second.is_none() && source.wal2.as_ref().is_some_and(has_bytes);
    Wal::of_pair(first, second, second_is_junk)
}

/// The source with the frames of its WAL back in their places, if bytes were inserted into that or removed from it.
pub fn with_wal_realigned(source: &Source, page_size: PageSize, findings: &mut Findings) -> Result<Option<Source>> {
    let wal = source.wal.as_ref().filter(|_| source.wal2.is_none());
    let Some((wal, found)) = wal.and_then(|wal| Some((wal, Realignment::find(wal, page_size)?))) else {
        return Ok(None);
    };
    let message = format!("the WAL has gained or lost bytes before its frame {}", found.first_moved);
    findings.push(Finding::new(Code::BytesShifted, message));
    let mut realigned = source.clone();
    realigned.wal = Some(wal.rewritten(|out| found.write(wal, out))?);
    Ok(Some(realigned))
}

/// The frames of a WAL, or the records of a journal, that pass their checksums.
pub fn sound_parts(log: &SourceFile) -> usize {
    let frames =
        Wal::parse(log, None).map(|wal| wal.frames.iter().filter(|it| it.integrity == Integrity::Verified).count());
    let records = Journal::parse(log, None).map(|journal| journal.records.iter().filter(|it| it.sound).count());
    frames.max(records).unwrap_or(0)
}

/// The geometry that a rollback restores, if the hot journal is that of a VACUUM which was changing it.
pub fn geometry_before_vacuum(file: &dyn ByteSource, journal: &Journal, main: &Header) -> Option<Geometry> {
    let first = journal.records.iter().find(|it| it.page == Some(PageNo::FIRST) && it.current && it.sound)?;
    let old = Header::new(&file.read(first.data_offset, HEADER_LEN));
    // Another database's journal has another page size too, so the main file's page 1 must be this one or its successor.
    let counters = |header: &Header| [header.change_counter(), header.schema_cookie()];
    let is_successor = counters(main) == counters(&old).map(|counter| counter.wrapping_add(1));
    let is_own = *main == old || (is_successor && main.has_sound_layout());
    let restores =
        journal.state == JournalState::Hot && old.has_sound_layout() && old.page_size() == Some(journal.page_size);
    Geometry::new(journal.page_size, old.reserved()).filter(|_| restores && is_own)
}

/// The geometry after a VACUUM in the WAL, if that has reserved more bytes than the main file's pages have.
pub fn geometry_after_vacuum(source: &Source, wal: &Wal, main: &Header, shown: Geometry) -> Option<Geometry> {
    let committed = || wal.frames.iter().filter(|it| it.generation == 0 && it.committed);
    let header =
        |frame: &Frame| Some(Header::new(&source.wal_file(frame.in_wal2)?.read(frame.data_offset, HEADER_LEN)));
    let headers: Vec<_> = committed().filter(|it| it.page == Some(PageNo::FIRST)).filter_map(header).collect();
    let at = headers.iter().position(|it| it.has_sound_layout() && it.reserved() > shown.reserved())?;
    let (before, after) = (headers[..at].last().unwrap_or(main), &headers[at]);
    // Another database's WAL has other reserved bytes too. A checkpoint may have brought the main file's page 1 up to date.
    let is_own = after.schema_cookie() == before.schema_cookie().wrapping_add(1) || headers[at..].contains(main);
    let pages: HashSet<_> = committed().filter_map(|it| it.page).collect();
    // The page with the lock byte is never written.
    let has_every_page = after.page_count().is_some_and(|count| pages.len() + 1 >= count as usize);
    let is_vacuum = is_own && has_every_page && wal.page_size == shown.page_size;
    Geometry::new(wal.page_size, headers.last()?.reserved()).filter(|_| is_vacuum)
}

/// What the user of a database in wal2 mode must know about its output.
pub fn wal2_warning(source: &Source) -> Option<&'static str> {
    let header = Header::new(&source.main.read(0, HEADER_LEN));
    let is_wal2 = if header.has_sound_layout() { header.wal2_mode() } else { source.wal2.is_some() };
    is_wal2.then_some(
        "The source is in wal2 mode, and the output in ordinary WAL mode. To change it back, run \
         PRAGMA journal_mode = delete and then PRAGMA journal_mode = wal2 with the application's SQLite.",
    )
}
