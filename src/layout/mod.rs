//! Finding the pages: their size, and where in the file each one lies.

mod anchors;
mod checked;
mod encrypted;
mod geometry;
mod grid_fit;
mod idle_commit;
mod logs;
mod lost_start;
mod page_ends;
mod placement;
mod pointers;
mod regrid;
mod runs;
mod scan;
mod short_file;
mod splice;
mod summed;
#[cfg(test)]
mod tests;
mod wal_break;
mod whole_pages;

use std::sync::Arc;

pub use self::anchors::has_piece_of_a_log;
pub use self::checked::find_checked_pages;
pub use self::logs::wal2_warning;
pub use self::scan::{Look, Summary, rescan_logged, scan};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::Findings;
use crate::format::{ByteSource, HEADER_LEN, Header, PageSize};
use crate::pager::{Grid, Logs, Pager};
use crate::progress::Progress;
use crate::source::Source;
use crate::text_mode;
use crate::wal::Journal;

/// The main file's pages, found and summarised, with the logs parsed but not yet replayed.
fn find_pages(
    source: &Arc<Source>,
    page_size: Option<u32>,
    findings: &mut Findings,
    progress: &dyn Progress,
) -> Result<(Pager, Vec<Summary>)> {
    let forced = page_size.map(|size| forced_size(source, size)).transpose()?;
    let shown = |bytes: &dyn ByteSource| geometry::from_main(bytes, &Header::new(&bytes.read(0, HEADER_LEN)), forced);
    let restored = text_mode::undo(&source.main, |bytes| geometry::sound_pages(bytes, forced), shown)?;
    let converted = restored.as_ref().map(|it| source.with_logs(|log| it.log(log, logs::sound_parts)).map(Arc::new));
    let source = &converted.transpose()?.unwrap_or_else(|| source.clone());
    findings.extend(restored.iter().flat_map(|it| it.findings.iter().cloned()));
    let (restored, unknown) = restored.map_or((None, Vec::new()), |it| (Some(Arc::new(it.file)), it.unknown));
    let main = restored.as_deref().unwrap_or(&source.main);
    let header = Header::new(&main.read(0, HEADER_LEN));
    let from_main = geometry::from_main(main, &header, forced);
    let hint = from_main.map(|geometry| geometry.page_size).or(forced);
    let realigned = hint.map(|size| logs::with_wal_realigned(source, size, findings)).transpose()?.flatten();
    let source = &realigned.map_or_else(|| source.clone(), Arc::new);
    let journal = source.journal.as_ref().and_then(|file| Journal::parse(file, hint));
    let logs = Logs::new(logs::read_wal(source, main, from_main, hint), journal, source.shm.as_ref());
    let journal = source.journal.as_ref().zip(logs.journal.as_ref());
    let before_vacuum = journal
        .and_then(|(file, journal)| logs::geometry_before_vacuum(file, journal, &header))
        .filter(|&it| Some(it) != from_main && forced.is_none_or(|size| size == it.page_size));
    let after_vacuum = || logs::geometry_after_vacuum(source, logs.wal.as_ref()?, &header, from_main?);
    let of_vacuum = before_vacuum.or_else(after_vacuum);
    let from_logs = || geometry::from_logs(source, &logs);
    let instead_of_header = || {
        let shown = from_main.filter(|_| forced.is_none() && !header.has_sound_layout())?;
        from_logs().filter(|&it| geometry::fits_as_well(main, shown, it))
    };
    let geometry = of_vacuum.or_else(instead_of_header).or(from_main).or_else(from_logs);
    let geometry = geometry.or_else(|| geometry::from_header(&header, forced));
    let geometry = geometry.ok_or_else(|| match forced {
        Some(size) if geometry::from_main(main, &header, None).is_some() => {
            let cause = format!("it holds SQLite pages, but none of {} bytes", size.get());
            Error::new(ErrorKind::NotADatabase, source.main.path(), cause, "Leave out --page-size.")
        }
        _ => source.explain_foreign_content(),
    })?;

    let grid = Grid::regular(geometry.page_size, main.size()).with_unknown(&unknown);
    let pager = Pager::new(source.clone(), restored, Arc::new(logs), geometry, grid);
    let summaries = scan(&pager, progress);
    // Pages of two sizes would look like pages that have moved. Unknown bytes have their places on this grid.
    if of_vacuum.is_some() || !unknown.is_empty() {
        return Ok((pager, summaries));
    }
    let (pager, summaries, shifts) = regrid::regrid(pager, summaries);
    findings.merge(shifts);
    Ok((short_file::with_doubts(pager, &summaries), summaries))
}

fn forced_size(source: &Source, size: u32) -> Result<PageSize> {
    PageSize::new(size).ok_or_else(|| {
        let cause = format!("{size} is not a page size");
        Error::new(ErrorKind::Usage, source.main.path(), cause, "Give a power of two from 512 to 65536.")
    })
}
