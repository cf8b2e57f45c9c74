//! The pages whose bytes are not what SQLite wrote, and the incidents that they make up.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use rayon::prelude::*;

use super::byte_pattern::{BytePattern, DamagedBytes};
use super::{Cause, Draft};
use crate::btree::{BtreePage, header_offset};
use crate::finding::{Code, Findings};
use crate::format::{HEADER_LEN, PageNo, SECTOR};
use crate::layout::has_piece_of_a_log;
use crate::survey::{Look, Survey, Use};
use crate::words::{counted, listed, number, page_list, runs, size_text};

/// Fewer pages of noise than this are never put down to encryption.
const ENCRYPTED_PAGES: usize = 16;
/// The block of most file systems.
const BLOCK: u64 = 4096;

#[derive(Clone, Copy)]
pub struct BadPage {
    pub page: PageNo,
    pub pattern: BytePattern,
}

/// In page order.
pub fn find(survey: &Survey, findings: &Findings) -> Vec<BadPage> {
    let pages = &survey.pages;
    let has_bad_bytes = |code| {
        use Code::*;
        matches!(code, HeaderDamaged | PageZeroed | PageGarbage | PageDamaged)
    };
    let may_have = |code| matches!(code, Code::OverflowBroken | Code::FreelistDamaged | Code::PointerMapDamaged);
    let named = |wanted: &dyn Fn(Code) -> bool| -> BTreeSet<_> {
        findings.iter().filter(|it| wanted(it.code)).filter_map(|it| PageNo::new(it.page?)).collect()
    };
    let (known, suspects) = (named(&has_bad_bytes), named(&may_have));
    let examine = |index| {
        let page = PageNo::from_index(index);
        let (summary, owned) = (pages.summary(page), pages.ownership(page));
        let is_known = known.contains(&page) || owned.usage == Use::Lost || pages.damaged.contains_key(&page);
        // An overflow page whose row is lost has no owner either, but it starts with a page number.
        let is_stray = matches!(owned.usage, Use::Unowned | Use::Stale)
            && summary.is_opaque()
            && !owned.listed_free
            && pages.stated_count.is_none_or(|count| page.get() <= count)
            && (summary.look == Look::Zeroed || summary.link > pages.horizon());
        // Read errors, truncation and shifts explain their own pages.
        if !(is_known || is_stray || suspects.contains(&page)) || !pages.pager.is_certain(page) {
            return None;
        }
        let pattern = pattern_of(survey, page)?;
        let is_only_renamed = page == PageNo::FIRST
            && summary.sound_kind().is_some()
            && survey.pages.header.has_sound_layout()
            && survey.pages.header.has_sound_settings();
        (pattern != BytePattern::Unknown || ((is_known || is_stray) && !is_only_renamed))
            .then_some(BadPage { page, pattern })
    };
    let mut bad_pages: Vec<_> = (0..pages.count() as usize).into_par_iter().filter_map(examine).collect();
    bad_pages.extend(named(&|code| code == Code::ValueJunk).into_iter().flat_map(|page| within_values(survey, page)));
    bad_pages.sort_by_key(|bad_page| bad_page.page);
    bad_pages.dedup_by_key(|bad_page| bad_page.page);
    bad_pages
}

/// Where a value of a row on `holder` was wiped. Text and TLS records could be the value's own, so they do not count.
fn within_values(survey: &Survey, holder: PageNo) -> Vec<BadPage> {
    let (pages, capacity) = (&survey.pages, survey.catalog.settings.geometry.overflow_capacity());
    let cells = pages.cells(holder).map(|(_, cells)| cells).unwrap_or_default();
    let pieces = cells.iter().flat_map(|cell| {
        let spilled = cell.payload_len - cell.local_len;
        let chain = pages.links(cell).take_while(|&page| pages.usage(page) == Use::Overflow).enumerate();
        let chain = chain.map(move |(at, page)| (page, 4..4 + capacity.min(spilled - at * capacity)));
        [(holder, cell.local_start..cell.local_start + cell.local_len)].into_iter().chain(chain)
    });
    let bad_page = |(page, range): (PageNo, Range<usize>)| {
        let image = pages.pager.page(page)?;
        let mut sectors = image.bytes.get(range.start.next_multiple_of(SECTOR)..range.end)?.chunks_exact(SECTOR);
        sectors.find_map(BytePattern::of_uniform).map(|pattern| BadPage { page, pattern })
    };
    pieces.filter_map(bad_page).collect()
}

fn pattern_of(survey: &Survey, page: PageNo) -> Option<BytePattern> {
    let (pages, geometry) = (&survey.pages, &survey.pages.pager.geometry);
    let (image, summary) = (pages.pager.page(page)?, pages.summary(page));
    if summary.sound_kind().is_none() && has_piece_of_a_log(&pages.pager, page) {
        return Some(BytePattern::Log);
    }
    let btree = BtreePage::parse(&image.bytes, header_offset(page), geometry);
    let cells: Vec<Range<usize>> = match pages.damaged.get(&page) {
        Some(damaged) => damaged.cells.iter().filter(|it| !it.near_damage).map(|it| it.cell.span()).collect(),
        None if summary.sound_kind().is_some() => std::iter::once(header_offset(page)..image.bytes.len()).collect(),
        None if pages.usage(page) == Use::Overflow => std::iter::once(4..image.bytes.len()).collect(),
        None => Vec::new(),
    };
    let head = match btree {
        // The magic string is text, and so may be an application's own.
        _ if page == PageNo::FIRST => 17..HEADER_LEN,
        Some(_) if summary.sound_kind().is_some() => 0..0,
        Some(btree) => 0..btree.pointer_array().end,
        None if (1..=pages.horizon()).contains(&summary.link) => 0..0,
        None if summary.link == 0 && pages.usage(page) != Use::Lost && !pages.damaged.contains_key(&page) => 0..0,
        None => 0..8,
    };
    let content_start = btree.map_or(image.bytes.len(), |btree| btree.header.content_start);
    Some(DamagedBytes { bytes: &image.bytes, head, content_start, cells: &cells }.pattern())
}

pub fn incidents(survey: &Survey, bad_pages: &[BadPage]) -> Vec<Draft> {
    let noise: Vec<_> =
        bad_pages.iter().filter(|it| it.pattern == BytePattern::Noise).map(|it| it.page.get()).collect();
    let encryption = encryption_pattern(survey, &noise);
    let mut groups: Vec<(Cause, Vec<BadPage>)> = Vec::new();
    // What a long record spilled onto the pages after it looks like anything.
    let mut spilled_until = 0;
    for &bad_page in bad_pages {
        let cause = match bad_page.pattern {
            BytePattern::Tls { at, len } | BytePattern::Text { at, len, .. } => {
                let size = survey.catalog.settings.geometry.page_size.bytes();
                spilled_until = bad_page.page.get().saturating_add(((at + len) / size) as u32);
                Cause::StrayWrite
            }
            BytePattern::Log => Cause::StrayWrite,
            BytePattern::Zeros => Cause::ZeroedRun,
            _ if bad_page.page.get() <= spilled_until => Cause::StrayWrite,
            BytePattern::Noise | BytePattern::Unknown if encryption.is_some() => Cause::Encryption,
            _ => Cause::Overwritten,
        };
        match groups.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, group)) => group.push(bad_page),
            None => groups.push((cause, vec![bad_page])),
        }
    }
    let draft = |(cause, bad_pages): (Cause, Vec<BadPage>)| {
        let pages: Vec<_> = bad_pages.iter().map(|it| it.page.get()).collect();
        let (summary, mut evidence) = match cause {
            Cause::StrayWrite => stray_write(survey, &bad_pages, &pages),
            Cause::ZeroedRun => zeroed(survey, &pages),
            Cause::Encryption => {
                (format!("Random-looking bytes replace {}.", page_list(&pages)), Vec::from_iter(encryption.clone()))
            }
            _ => overwritten(&bad_pages, &pages),
        };
        evidence.extend(affected_tables(survey, &pages));
        Draft { cause, summary, evidence, pages }
    };
    groups.into_iter().map(draft).collect()
}

fn stray_write(survey: &Survey, bad_pages: &[BadPage], pages: &[u32]) -> (String, Vec<String>) {
    let mut kinds = BTreeSet::new();
    let describe = |bad_page: &BadPage| {
        let (at, kind, what) = match bad_page.pattern {
            BytePattern::Tls { at, len } => {
                (at, "a TLS record", format!("the header of a {len}-byte TLS record, then random-looking bytes"))
            }
            BytePattern::Text { at, len, logged: true } => {
                (at, "log text", format!("{len} bytes of text with times of day or log levels"))
            }
            BytePattern::Text { at, len, .. } => {
                (at, "text", format!("{len} bytes of text where SQLite keeps structure"))
            }
            BytePattern::Log => (0, "part of a WAL or journal", "pages with the checksums of a log".to_owned()),
            _ => return None,
        };
        kinds.insert(kind);
        let offset = survey.pages.pager.offset(bad_page.page)? + at as u64;
        Some(format!("Page {}, at offset {}: {what}.", bad_page.page, number(offset)))
    };
    let evidence = bad_pages.iter().filter_map(describe).collect();
    let only_header = pages == [1] && survey.pages.summary(PageNo::FIRST).sound_kind().is_some();
    let place = if only_header { "the file's header".to_owned() } else { page_list(pages) };
    (format!("What looks like {} was written over {place}.", listed(kinds)), evidence)
}

fn zeroed(survey: &Survey, pages: &[u32]) -> (String, Vec<String>) {
    let is_blank = |page: &u32| PageNo::new(*page).is_some_and(|it| survey.pages.summary(it).look == Look::Zeroed);
    let (whole, partly): (Vec<_>, Vec<_>) = pages.iter().copied().partition(is_blank);
    // A run takes no notice of which pages were free.
    let mut extents: Vec<RangeInclusive<u32>> = Vec::new();
    for &page in &whole {
        if extents.last().is_none_or(|extent| *extent.end() < page) {
            let first = (1..=page).rev().take_while(is_blank).last().unwrap_or(page);
            extents.push(first..=(page..=u32::MAX).take_while(is_blank).last().unwrap_or(page));
        }
    }
    let size = u64::from(survey.catalog.settings.geometry.page_size.get());
    let describe = |extent: &RangeInclusive<u32>| {
        let offset = survey.pages.pager.offset(PageNo::new(*extent.start())?)?;
        let len = (u64::from(extent.end() - extent.start()) + 1) * size;
        let alignment = 1 << (offset | len).trailing_zeros();
        let aligned = if alignment >= BLOCK { format!(", aligned to {}", size_text(alignment)) } else { String::new() };
        Some(format!("{} of zeros from offset {}{aligned}.", size_text(len), number(offset)))
    };
    let in_part = (!partly.is_empty()).then(|| format!("Only part of {} is zeroed.", page_list(&partly)));
    let summary = format!("Zeros replace {}{}.", if whole.is_empty() { "part of " } else { "" }, page_list(pages));
    (summary, in_part.into_iter().chain(extents.iter().filter_map(describe)).collect())
}

fn overwritten(bad_pages: &[BadPage], pages: &[u32]) -> (String, Vec<String>) {
    let kinds = [
        (BytePattern::Noise, "Random-looking bytes fill"),
        (BytePattern::Ones, "Bytes with every bit set, as erased flash memory reads, lie on"),
        (BytePattern::Unknown, "Bytes that follow no known pattern lie on"),
    ];
    let describe = |(pattern, what): (BytePattern, &str)| {
        let pages: Vec<_> = bad_pages.iter().filter(|it| it.pattern == pattern).map(|it| it.page.get()).collect();
        (!pages.is_empty()).then(|| format!("{what} {}.", page_list(&pages)))
    };
    (
        format!("Something overwrote all or part of {}.", page_list(pages)),
        kinds.into_iter().filter_map(describe).collect(),
    )
}

/// Why so much noise looks deliberate, if it does.
fn encryption_pattern(survey: &Survey, noise: &[u32]) -> Option<String> {
    let runs = runs(noise.iter().copied());
    let mut strides = runs.windows(2).map(|pair| pair[1].start() - pair[0].start());
    let stride = strides.next().filter(|&first| runs.len() >= 4 && strides.all(|stride| stride == first));
    let share = noise.len() as u64 * 100 / u64::from(survey.pages.count().max(1));
    if noise.len() < ENCRYPTED_PAGES {
        None
    } else if let Some(stride) = stride {
        Some(format!(
            "The noise recurs every {}, as encryption of every n-th block leaves it.",
            counted(stride.into(), "page")
        ))
    } else if *runs[0].start() == 1 && *runs[0].end() as usize >= ENCRYPTED_PAGES {
        Some(format!("The file's first {} pages pass a test of randomness.", runs[0].end()))
    } else {
        (share >= 33).then(|| format!("{share}% of the file's pages pass a test of randomness."))
    }
}

/// Whose pages these were.
pub fn affected_tables(survey: &Survey, pages: &[u32]) -> Option<String> {
    let describe = |page: PageNo| {
        let id = survey.pages.ownership(page).owner()?;
        let is_root = survey.trees.get(id).is_some_and(|tree| tree.root == Some(page));
        Some((survey.name(id)?, is_root))
    };
    let owners: BTreeSet<_> = pages.iter().filter_map(|&page| describe(PageNo::new(page)?)).collect();
    let told = owners.iter().filter(|&&(name, is_root)| is_root || !owners.contains(&(name, true)));
    let names = listed(told.map(|&(name, is_root)| format!("{name}{}", if is_root { " (its root page)" } else { "" })));
    (!owners.is_empty()).then(|| format!("It hit {names}."))
}
