//! Recognising text that damage has overwritten, without condemning text that was always odd.

use std::ops::Range;

use crate::format::{Encoding, SECTOR};

/// The shortest stretch that is told from a stray byte.
const STRETCH: usize = 16;

/// The most bytes that one character takes.
const CHARACTER: usize = 4;

/// What is wrong with a text, the least telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Oddity {
    /// A few invalid bytes or NULs, or binary data throughout: things that applications store.
    Quirk,
    /// A stretch of noise or zeros amid good text.
    Stretch,
    /// Such a stretch, which starts or ends where a sector does.
    Sector,
}

#[inline]
pub fn is_clean(text: &[u8], encoding: Encoding) -> bool {
    match encoding {
        Encoding::Utf8 if text.len() <= 32 && text.iter().all(|&byte| byte.wrapping_sub(1) < 0x7f) => true,
        Encoding::Utf8 => memchr::memchr(0, text).is_none() && str::from_utf8(text).is_ok(),
        _ => char::decode_utf16(encoding.utf16_units(text)).all(|unit| unit.is_ok_and(|c| c != '\0')),
    }
}

/// The offsets of the NULs and of whatever is not valid.
fn faults(text: &[u8], encoding: Encoding) -> Vec<usize> {
    let (mut faults, mut at) = (Vec::new(), 0);
    if encoding == Encoding::Utf8 {
        for chunk in text.utf8_chunks() {
            faults.extend(memchr::memchr_iter(0, chunk.valid().as_bytes()).map(|nul| at + nul));
            at += chunk.valid().len();
            faults.extend(at..at + chunk.invalid().len());
            at += chunk.invalid().len();
        }
    } else {
        for unit in char::decode_utf16(encoding.utf16_units(text)) {
            let len = 2 * unit.as_ref().map_or(1, |c| c.len_utf16());
            faults.extend(if unit.is_ok_and(|c| c != '\0') { 0..0 } else { at..at + len });
            at += len;
        }
    }
    faults
}

/// Noise is invalid at every other byte of UTF-8, but only at every thirtieth unit of UTF-16.
fn slack(encoding: Encoding) -> usize {
    if encoding == Encoding::Utf8 { STRETCH } else { SECTOR / 2 }
}

/// The text with each stretch of junk replaced by U+FFFD. Applications fail on text that is not valid.
pub fn blot_out(text: &[u8], encoding: Encoding) -> Vec<u8> {
    let (mut kept, mut from) = (Vec::new(), 0);
    for stretch in faults(text, encoding).chunk_by(|a, b| b - a <= slack(encoding)) {
        kept.extend_from_slice(&text[from..stretch[0]]);
        kept.extend(encoding.encode("\u{fffd}"));
        from = stretch[stretch.len() - 1] + 1;
    }
    kept.extend_from_slice(&text[from..]);
    kept
}

/// Judges a text that is not clean, and says where the trouble starts. `in_page` maps its offsets to their pages'.
pub fn examine(text: &[u8], encoding: Encoding, in_page: impl Fn(usize) -> usize) -> (Oddity, usize) {
    let slack = slack(encoding);
    let faults = faults(&text[..text.len().min(1 << 24)], encoding);
    let stretches = faults.chunk_by(|a, b| b - a <= slack);
    let judge = |faults: &[usize]| {
        let span: Range<usize> = faults[0]..faults[faults.len() - 1] + 1;
        let is_zeros = faults.len() == span.len() && text[span.clone()].iter().all(|&byte| byte == 0);
        // Text in another 8-bit encoding is invalid too, but has no control characters.
        let has_controls = text[span.clone()].iter().any(|&byte| byte < 9 || (14..27).contains(&byte));
        let dense = span.len() >= STRETCH && (is_zeros || (has_controls && faults.len() >= 4));
        let slack = if is_zeros { 4 } else { slack };
        let (good_before, good_after) = (span.start >= STRETCH, text.len() - span.end >= STRETCH);
        // The character that an edge cuts through is invalid too.
        let starts_sector =
            (in_page(span.start) + CHARACTER) % SECTOR < CHARACTER + slack + if good_before { 0 } else { STRETCH };
        let ends_sector = (in_page(span.end - 1) + 1 + slack) % SECTOR <= slack + CHARACTER;
        let on_edge =
            (starts_sector && (good_before || span.len() <= SECTOR)) || (ends_sector && (good_after || starts_sector));
        // Applications do store a few NULs, and binary headers, amid their text.
        let is_unlikely = span.len() >= 4 * STRETCH || faults.iter().filter(|&&at| text[at] != 0).count() >= 4;
        let oddity = match () {
            () if dense && on_edge && span.len() >= 4 * STRETCH => Oddity::Sector,
            () if dense && is_unlikely && (good_after || (good_before && !is_zeros)) => Oddity::Stretch,
            () => Oddity::Quirk,
        };
        (oddity, span.start.saturating_sub(slack))
    };
    let judged: Vec<_> = stretches.map(judge).collect();
    let worst = judged.iter().map(|&(oddity, _)| oddity).max().unwrap_or(Oddity::Quirk);
    (worst, judged.first().map_or(0, |&(_, start)| start))
}

/// The least oddity that counts as damage in a table of `rows` rows, given how many of its texts have each.
pub fn threshold(rows: u64, [quirks, stretches, sectors]: [u64; 3]) -> Option<Oddity> {
    if quirks == 0 && stretches * 20 < rows {
        Some(Oddity::Stretch)
    } else {
        // In a table full of such text, some of it meets a sector's edge by chance.
        (sectors * 4 > quirks + stretches).then_some(Oddity::Sector)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_zeros(range: Range<usize>) -> Vec<u8> {
        let mut text = b"plain words ".repeat(200);
        text[range].fill(0);
        text
    }

    #[test]
    fn a_zeroed_sector_is_told_from_other_zeros() {
        let examine = |text: &[u8]| examine(text, Encoding::Utf8, |at| at).0;
        assert_eq!(examine(&with_zeros(512..1024)), Oddity::Sector);
        assert_eq!(examine(&with_zeros(700..800)), Oddity::Stretch);
        assert_eq!(examine(&with_zeros(700..740)), Oddity::Quirk);
        assert_eq!(examine(&with_zeros(700..702)), Oddity::Quirk);
        assert_eq!(examine(&with_zeros(2300..2400)), Oddity::Quirk);
    }

    #[test]
    fn a_sector_that_cuts_a_character_is_still_a_sector() {
        let mut text = "数据".repeat(173).into_bytes();
        text[512..1024].fill(0);
        assert_eq!(examine(&text, Encoding::Utf8, |at| at).0, Oddity::Sector);
        assert_eq!(
            blot_out(&text, Encoding::Utf8),
            format!("{}\u{fffd}{}", "数据".repeat(85), "数据".repeat(2)).into_bytes()
        );
    }

    #[test]
    fn text_in_another_encoding_is_a_quirk() {
        let text = [b"a long start in plain words ".as_slice(), &[0xcf, 0xf0, 0xe8, 0xe2, 0xe5, 0xf2, b' '].repeat(30)]
            .concat();
        assert_eq!(examine(&text, Encoding::Utf8, |at| at).0, Oddity::Quirk);
    }
}
