//! Recognising the pages of a chain that do not hold its record.

use foldhash::HashSet;

use super::Spill;
use crate::btree::{Class, parse_fields};
use crate::format::PageNo;
use crate::layout::Look;
use crate::survey::pages::{Chain, Pages};
use crate::thresholds::{JUNK_STRETCH, NOISE_SAMPLE, NOISE_VARIETY};

/// The end of the record's bytes before the `at`-th page of its chain.
fn bytes_before(pages: &Pages, spill: &Spill, chain: &[Option<PageNo>], at: usize) -> Option<Vec<u8>> {
    let image = pages.pager.page(if at == 0 { spill.page } else { (*chain.get(at - 1)?)? })?;
    let bytes = if at == 0 { spill.cell.local(&image.bytes) } else { &image.bytes[..pages.pager.geometry.usable()] };
    Some(bytes[bytes.len().saturating_sub(NOISE_SAMPLE)..].to_vec())
}

/// A zeroed last page has a valid link. It gives itself away because real zeros hardly start exactly there.
pub fn ends_in_wiped_page(pages: &Pages, spill: &Spill, chain: &[Option<PageNo>]) -> bool {
    let zeroed = chain.last().copied().flatten().is_some_and(|last| pages.summary(last).look == Look::Zeroed);
    zeroed && bytes_before(pages, spill, chain, chain.len() - 1).is_none_or(|before| !before.ends_with(&[0; 3]))
}

/// The last page of any chain has a valid link too. If its record is shorter, this one ends in unused zeros, and an
/// integer among them gives that away: SQLite never spends two bytes on a zero.
pub fn ends_in_anothers_page(pages: &Pages, spill: &Spill, chain: &Chain) -> Option<bool> {
    let (cell, last) = (&spill.cell, pages.pager.page((*chain.pages.last()?)?)?);
    let start = cell.local_len + (spill.needed - 1) * pages.pager.geometry.overflow_capacity();
    let end = last.bytes.get(4..4 + cell.payload_len.checked_sub(start)?).filter(|end| end.ends_with(&[0; 2]))?;
    let zeros_from = cell.payload_len - end.iter().rev().take_while(|&&byte| byte == 0).count();
    let mut fields = Vec::new();
    parse_fields(cell.local(&pages.pager.page(spill.page)?.bytes), cell.payload_len, &mut fields).then_some(())?;
    Some(fields.iter().any(|field| field.class() == Class::Integer && field.len > 1 && field.start >= zeros_from))
}

fn is_noise(bytes: &[u8]) -> bool {
    let distinct = bytes.iter().collect::<HashSet<_>>().len() as f64;
    distinct >= NOISE_VARIETY * 256.0 * (1.0 - (-(bytes.len() as f64) / 256.0).exp())
}

/// Forgets each page whose link is wrong and whose bytes look overwritten along with it.
pub fn discard_junk(pages: &Pages, spill: &Spill, chain: &mut Chain) {
    let reached = chain.pages.clone();
    for (at, page) in reached.iter().enumerate().filter_map(|(at, page)| Some((at, (*page)?))) {
        let Some(image) = pages.pager.page(page) else { continue };
        let (number, data) = (pages.summary(page).link, &image.bytes[4..4 + NOISE_SAMPLE]);
        let junk = match number {
            0 if at + 1 == spill.needed => ends_in_wiped_page(pages, spill, &chain.pages),
            0 => data[..JUNK_STRETCH].iter().all(|&byte| byte == 0),
            _ if number <= pages.horizon() => false,
            _ if number.to_be_bytes().iter().all(|&byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) => true,
            // Noise amid noise cannot be told from data, so only a chain that goes on speaks for it.
            _ if is_noise(data) => {
                at + 1 == reached.len()
                    || !bytes_before(pages, spill, &reached, at).is_some_and(|before| is_noise(&before))
            }
            _ => data.iter().all(|&byte| byte == data[0]),
        };
        if junk {
            chain.pages[at] = None;
        }
    }
}
