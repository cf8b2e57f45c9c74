//! From the header as found to the settings as believed.

use super::pages::Pages;
use crate::btree::PageKind;
use crate::finding::{Code, Finding, Findings};
use crate::format::{AutoVacuum, Encoding, FileSettings, Header, PageNo, Value};
use crate::layout::Look;
use crate::pager::leading_values;
use crate::thresholds::{PAGES_FOR_A_SETTING, ZEROS_IN_UTF16};

/// The encoding that a sample of the tables' text shows, for a file with no schema row to tell.
pub fn encoding_of_text(pages: &Pages) -> Option<Encoding> {
    let (mut zeros, mut bytes) = ([0usize; 2], 0);
    for page in pages
        .all()
        .filter(|&page| pages.summary(page).look == Look::Sound(PageKind::TableLeaf))
        .take(PAGES_FOR_A_SETTING)
    {
        let (image, cells) = pages.cells(page)?;
        let values =
            cells.iter().filter_map(|cell| leading_values(&pages.pager, &image.bytes, cell, 16, &mut Vec::new()));
        for value in values.flatten() {
            let Value::Text(text) = value else { continue };
            // Two zeros in a row are damage or padding in any encoding.
            for unit in text.chunks(2).filter(|unit| unit.iter().any(|&byte| byte != 0)) {
                bytes += unit.len();
                unit.iter().zip(&mut zeros).for_each(|(&byte, zeros)| *zeros += usize::from(byte == 0));
            }
        }
    }
    // Digits, spaces and Latin letters have a zero high byte.
    (bytes > 0).then_some(match zeros {
        [even, odd] if !ZEROS_IN_UTF16.is_reached(even + odd, bytes) => Encoding::Utf8,
        [even, odd] if even > odd => Encoding::Utf16Be,
        _ => Encoding::Utf16Le,
    })
}

/// The settings for an output. What the header has lost is taken from `other`, the header of a related file.
pub fn believe(pages: &Pages, other: Option<&Header>) -> FileSettings {
    let header = &pages.header;
    let geometry = pages.pager.geometry;
    let earlier = pages.pager.earlier_images().remove(&PageNo::FIRST).unwrap_or_default();
    let earlier: Vec<_> = earlier
        .into_iter()
        .filter_map(|place| pages.pager.image(PageNo::FIRST, place))
        .map(|it| Header::new(&it.bytes))
        .collect();
    let headers = || [header].into_iter().chain(&earlier).chain(other);
    let settings = headers().find(|header| header.has_sound_settings());
    let wal_mode = headers().find(|header| header.has_sound_layout()).map(Header::wal_mode);
    let auto_vacuum = match settings {
        _ if !geometry.pointer_maps => AutoVacuum::None,
        Some(header) if header.incremental_vacuum() => AutoVacuum::Incremental,
        // Full auto-vacuum leaves no free page behind.
        None if pages.all().any(|page| pages.ownership(page).listed_free) => AutoVacuum::Incremental,
        _ => AutoVacuum::Full,
    };
    FileSettings {
        geometry,
        auto_vacuum,
        user_version: settings.map_or(0, Header::user_version),
        application_id: settings.map_or(0, Header::application_id),
        default_cache_size: settings.map_or(0, Header::default_cache_size),
        sqlite_version: settings.map_or(0, Header::sqlite_version),
        wal_mode: wal_mode.unwrap_or(pages.pager.source.wal.is_some()),
        ignores_desc: header.has_sound_settings() && (1..4).contains(&header.schema_format()),
    }
}

/// What the operator should set by hand, because no header that has it is left.
pub fn lost_settings(pages: &Pages, other: Option<&Header>, settings: &FileSettings) -> Vec<String> {
    let mut warnings = Vec::new();
    let unknown = |sound: fn(&Header) -> bool| !sound(&pages.header) && !other.is_some_and(sound);
    if unknown(Header::has_sound_settings) && (settings.user_version, settings.application_id) == (0, 0) {
        warnings.push("The header's user_version and application_id are lost, and are 0 in the output. If the application uses them, set them with --after.".to_owned());
    }
    if unknown(Header::has_sound_layout) && pages.pager.source.wal.is_none() {
        warnings.push("The header no longer says whether the file was in WAL mode; the output is not.".to_owned());
    }
    warnings
}

/// Holds the header against what the pages showed.
pub fn header_findings(pages: &Pages, has_schema: bool, findings: &mut Findings) {
    let header = &pages.header;
    let mut push = |code, offset: u64, message: String| {
        findings.push(Finding::new(code, message).page(PageNo::FIRST).offset(offset))
    };
    let geometry = pages.pager.geometry;
    if pages.summary(PageNo::FIRST).look == Look::Missing {
        return;
    }
    if !header.has_sound_layout() || !header.has_sound_settings() {
        push(
            Code::HeaderDamaged,
            0,
            format!("the header is damaged; the pages show a page size of {}", geometry.page_size.get()),
        );
    } else if !header.has_magic() {
        push(Code::HeaderDamaged, 0, "the header starts with another string than SQLite's".to_owned());
    }
    let mut wrong = |offset, field: &str, found: String, believed: String| {
        if found != believed {
            push(Code::HeaderWrong, offset, format!("the header's {field} is {found}, but the pages show {believed}"));
        }
    };
    if let Some(size) = header.page_size().filter(|_| header.has_sound_layout()) {
        wrong(16, "page size", size.get().to_string(), geometry.page_size.get().to_string());
        wrong(20, "count of reserved bytes", header.reserved().to_string(), geometry.reserved().to_string());
    }
    if header.has_sound_settings() {
        let on = |on: bool| if on { "on" } else { "off" }.to_owned();
        wrong(52, "auto-vacuum", on(header.largest_root() != 0), on(geometry.pointer_maps));
        if let Some(encoding) = header.encoding().filter(|_| has_schema) {
            wrong(56, "encoding", encoding.name().to_owned(), geometry.encoding.name().to_owned());
        }
    }
    let last_live = pages.last_live();
    if let Some(stated) = pages.stated_count.filter(|&stated| stated < last_live) {
        wrong(28, "page count", stated.to_string(), format!("{last_live} or more"));
    }
}
