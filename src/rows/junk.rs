//! Recognising text that damage has overwritten, without condemning text that was always odd.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::format::{Encoding, SECTOR};
use crate::thresholds::{FAULTS_IN_NOISE, JUNK_STRETCH, ODD_TEXTS, ON_A_SECTOR_BY_CHANCE, PADDED_ALIKE};

/// The most bytes that one character takes.
const CHARACTER: usize = 4;
/// Applications pad with a few NULs, but not with this many in the middle of a text.
const LONG_STRETCH: usize = 4 * JUNK_STRETCH;
/// Where an overflow page's data starts, behind its link.
pub const OVERFLOW_DATA: usize = 4;
/// Each faulty byte takes a word of memory while a text is examined.
const EXAMINED_BYTES: usize = 1 << 24;

/// What is wrong with a text, the least telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Oddity {
    /// A few invalid bytes or NULs, or text in another encoding. Applications store these, and no sector looks like them.
    Quirk,
    /// Padding, or binary data. Applications store these too, and one can meet a sector's edge by chance.
    Filling,
    /// A few zeros that start where an overflow page's data does, or that end the text from where a sector starts.
    Edge,
    /// A stretch of noise or zeros amid good text.
    Stretch,
    /// Such a stretch, which starts or ends where a sector does.
    Sector,
    /// One that starts and ends there, and that more text follows.
    WholeSector,
}

#[inline]
pub fn is_clean(text: &[u8], encoding: Encoding) -> bool {
    match encoding {
        Encoding::Utf8 if text.len() <= 32 && text.iter().all(|&byte| byte.wrapping_sub(1) < 0x7f) => true,
        Encoding::Utf8 => memchr::memchr(0, text).is_none() && str::from_utf8(text).is_ok(),
        _ => char::decode_utf16(encoding.utf16_units(text)).all(|unit| unit.is_ok_and(|c| c != '\0')),
    }
}

/// Whether a text can be decoded. It may hold NULs.
pub fn is_valid(text: &[u8], encoding: Encoding) -> bool {
    match encoding {
        Encoding::Utf8 => str::from_utf8(text).is_ok(),
        _ => char::decode_utf16(encoding.utf16_units(text)).all(|unit| unit.is_ok()),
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

/// Text in another 8-bit encoding is invalid as noise is, but has no control characters.
fn has_controls(text: &[u8]) -> bool {
    text.iter().any(|&byte| byte < 9 || (14..27).contains(&byte))
}

/// Noise is invalid at every other byte of UTF-8, but only at every thirtieth unit of UTF-16.
fn slack(encoding: Encoding) -> usize {
    if encoding == Encoding::Utf8 { JUNK_STRETCH } else { SECTOR / 2 }
}

/// The text with each stretch of junk replaced by U+FFFD. Applications fail on text that is not valid.
pub fn mark_junk(text: &[u8], encoding: Encoding) -> Vec<u8> {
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
    let faults = faults(&text[..text.len().min(EXAMINED_BYTES)], encoding);
    let stretches = faults.chunk_by(|a, b| b - a <= slack);
    let judge = |faults: &[usize]| {
        let span: Range<usize> = faults[0]..faults[faults.len() - 1] + 1;
        let is_zeros = faults.len() == span.len() && text[span.clone()].iter().all(|&byte| byte == 0);
        // NULs between the parts of a text are no noise.
        let is_broken = faults.iter().any(|&at| text[at] != 0)
            || faults.chunk_by(|a, b| b - a == 1).any(|zeros| zeros.len() >= LONG_STRETCH);
        let is_noise = has_controls(&text[span.clone()]) && is_broken && faults.len() >= FAULTS_IN_NOISE;
        let dense = span.len() >= JUNK_STRETCH && (is_zeros || is_noise);
        let slack = if is_zeros { CHARACTER } else { slack };
        let (good_before, good_after) = (span.start >= JUNK_STRETCH, text.len() - span.end >= JUNK_STRETCH);
        // The character that an edge cuts through is invalid too.
        let starts_sector =
            (in_page(span.start) + CHARACTER) % SECTOR < CHARACTER + slack + if good_before { 0 } else { JUNK_STRETCH };
        let ends_sector = (in_page(span.end - 1) + 1 + slack) % SECTOR <= slack + CHARACTER;
        let on_edge =
            (starts_sector && (good_before || span.len() <= SECTOR)) || (ends_sector && (good_after || starts_sector));
        // Applications do store a few NULs, and binary headers, amid their text.
        let is_unlikely =
            span.len() >= LONG_STRETCH || faults.iter().filter(|&&at| text[at] != 0).count() >= FAULTS_IN_NOISE;
        // The last page of a chain starts with zeros anyway, so more of them leave its link whole.
        let starts_at =
            |is_edge: fn(usize) -> bool| is_zeros && span.clone().take(CHARACTER).map(&in_page).any(is_edge);
        let starts_page = starts_at(|at| at == OVERFLOW_DATA);
        let ends_text = span.end == text.len() && starts_at(|at| at.is_multiple_of(SECTOR));
        // Noise in UTF-16 has edges that are too vague for two of them to mean more than one.
        let has_sharp_edges = is_zeros || encoding == Encoding::Utf8;
        let is_whole = (starts_sector || starts_page) && ends_sector && span.len() >= SECTOR - 2 * JUNK_STRETCH;
        let oddity = match () {
            () if dense && is_whole && has_sharp_edges && good_after => Oddity::WholeSector,
            () if dense && (on_edge || (starts_page && good_after)) && span.len() >= LONG_STRETCH => Oddity::Sector,
            () if dense && is_unlikely && (good_after || (good_before && !is_zeros)) => Oddity::Stretch,
            () if (starts_page || ends_text) && span.len() >= CHARACTER => Oddity::Edge,
            () if dense => Oddity::Filling,
            () => Oddity::Quirk,
        };
        (oddity, span.start.saturating_sub(slack))
    };
    let judged: Vec<_> = stretches.map(judge).collect();
    let worst = judged.iter().map(|&(oddity, _)| oddity).max().unwrap_or(Oddity::Quirk);
    (worst, judged.first().map_or(0, |&(_, start)| start))
}

/// Whether a text starts with the rest of a sector of zeros that begins in the record's bytes `before` it.
pub fn ends_zeroed_sector(before: &[u8], text: &[u8], in_page: impl Fn(usize) -> usize) -> bool {
    let is_zero = |byte: &&u8| **byte == 0;
    // Counting no further back than a sector keeps a record of many such texts from taking quadratic time.
    let earlier = before.iter().rev().take(SECTOR).take_while(is_zero).count();
    let own = text.iter().take_while(is_zero).count();
    // A character on either side can have zeros of its own.
    let lead = (SECTOR - in_page(before.len() - earlier) % SECTOR) % SECTOR;
    let ends = || (earlier + own - lead) % SECTOR < CHARACTER || (own == text.len() && earlier + own <= SECTOR);
    lead < CHARACTER && (lead + 1..SECTOR).contains(&earlier) && own >= LONG_STRETCH && ends()
}

/// How many of a table's texts are odd.
#[derive(Clone, Debug, Default)]
pub struct TextCounts {
    /// By [`Oddity`].
    pub odd: [u64; 6],
    /// Those that cannot be decoded, by field.
    pub invalid: BTreeMap<usize, u64>,
    /// Those that can, and have a NUL.
    pub with_nul: BTreeMap<usize, u64>,
}

impl TextCounts {
    pub fn add(&mut self, other: &Self) {
        self.odd.iter_mut().zip(other.odd).for_each(|(all, more)| *all += more);
        other.invalid.iter().for_each(|(&field, count)| *self.invalid.entry(field).or_default() += count);
        other.with_nul.iter().for_each(|(&field, count)| *self.with_nul.entry(field).or_default() += count);
    }

    pub fn worst(&self) -> Option<Oddity> {
        let all = [Oddity::WholeSector, Oddity::Sector, Oddity::Stretch, Oddity::Edge, Oddity::Filling, Oddity::Quirk];
        all.into_iter().find(|&it| self.odd[it as usize] > 0)
    }

    /// For the texts of one page. Among many that are padded, one meets a sector's edge by chance.
    pub fn show_damage(&self) -> bool {
        let [quirks, fillings, _, stretches, sectors, whole_sectors] = self.odd;
        stretches + whole_sectors > 0 || sectors >= quirks + fillings
    }

    /// For a page with damage, on which quirks and fillings say nothing about what the application stores.
    pub fn forget_harmless(&mut self) {
        [Oddity::Quirk, Oddity::Filling].into_iter().for_each(|it| self.odd[it as usize] = 0);
    }

    /// The fields in which invalid text is the exception, each with its count.
    pub fn rarely_invalid(&self, rows: u64) -> impl Iterator<Item = (usize, u64)> {
        self.invalid.iter().map(|(&field, &count)| (field, count)).filter(move |&(_, count)| is_rare(count, rows))
    }

    pub fn rules(&self, rows: u64, file_is_damaged: bool, doubts_chains: bool) -> TextRules {
        let [quirks, fillings, edges, stretches, sectors, whole_sectors] = self.odd;
        // One padded text in a hundred meets an edge by chance, and texts of one length all do or none.
        let doubts_edges = (file_is_damaged || edges > 1)
            && ON_A_SECTOR_BY_CHANCE.is_passed(edges, quirks + fillings)
            && !PADDED_ALIKE.is_passed(edges, rows);
        let fillings = fillings + if doubts_edges { 0 } else { edges };
        let junk_from = if quirks + fillings == 0 && (stretches == 0 || !ODD_TEXTS.is_reached(stretches, rows)) {
            Some(Oddity::Stretch)
        } else if ON_A_SECTOR_BY_CHANCE.is_passed(sectors + whole_sectors, quirks + fillings + stretches) {
            Some(Oddity::Sector)
        } else {
            ON_A_SECTOR_BY_CHANCE.is_passed(whole_sectors, stretches + sectors).then_some(Oddity::WholeSector)
        };
        TextRules {
            junk_from,
            doubts_edges,
            doubts_invalid: file_is_damaged,
            doubts_nuls: doubts_chains,
            often_invalid: common(&self.invalid, rows),
            often_with_nul: common(&self.with_nul, rows),
            has_sound_rows: rows > 0,
        }
    }
}

fn common(counts: &BTreeMap<usize, u64>, rows: u64) -> Vec<usize> {
    counts.iter().filter(|&(_, &count)| !is_rare(count, rows)).map(|(&field, _)| field).collect()
}

fn is_rare(count: u64, rows: u64) -> bool {
    count < rows && !ODD_TEXTS.is_passed(count - 1, rows)
}

/// Which odd texts count as damage in one table.
#[derive(Clone, Debug, Default)]
pub struct TextRules {
    /// The least oddity that does.
    pub junk_from: Option<Oddity>,
    /// [`Oddity::Edge`] does, and so all above it.
    pub doubts_edges: bool,
    /// Invalid text does, and so does a NUL in a text that reaches an overflow page, which may be another value's.
    doubts_invalid: bool,
    doubts_nuls: bool,
    /// The fields in which the application seems to store such texts.
    often_invalid: Vec<usize>,
    often_with_nul: Vec<usize>,
    /// Without rows on sound pages, nothing shows what it stores.
    has_sound_rows: bool,
}

impl TextRules {
    pub fn must_be_valid(&self, field: usize) -> bool {
        self.doubts_invalid && !self.often_invalid.contains(&field)
    }

    pub fn is_invalid_by_damage(&self, field: usize, text: &[u8], encoding: Encoding) -> bool {
        self.must_be_valid(field) && !is_valid(text, encoding) && (self.has_sound_rows || has_controls(text))
    }

    pub fn must_lack_nuls(&self, field: usize) -> bool {
        self.doubts_nuls && !self.often_with_nul.contains(&field)
    }

    pub fn is_damage(&self, oddity: Oddity) -> bool {
        self.junk_from.is_some_and(|from| oddity >= from) || (self.doubts_edges && oddity >= Oddity::Edge)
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
        assert_eq!(examine(&with_zeros(512..1024)), Oddity::WholeSector);
        assert_eq!(examine(&with_zeros(512..700)), Oddity::Sector);
        assert_eq!(examine(&with_zeros(700..800)), Oddity::Stretch);
        assert_eq!(examine(&with_zeros(700..740)), Oddity::Filling);
        assert_eq!(examine(&with_zeros(700..702)), Oddity::Quirk);
        assert_eq!(examine(&with_zeros(2300..2400)), Oddity::Filling);
    }

    #[test]
    fn a_zeroed_sector_is_seen_across_two_fields() {
        let before = with_zeros(512..540);
        assert!(ends_zeroed_sector(&before[..540], &with_zeros(0..484), |at| at));
        assert!(ends_zeroed_sector(&before[..540], &[0; 300], |at| at));
        assert!(!ends_zeroed_sector(&before[..540], &with_zeros(0..300), |at| at));
        assert!(!ends_zeroed_sector(&with_zeros(100..1024)[..1024], &[0; 512], |at| at));
        assert!(!ends_zeroed_sector(&with_zeros(520..540)[..540], &[0; 300], |at| at));
    }

    #[test]
    fn a_sector_that_cuts_a_character_is_still_a_sector() {
        let mut text = "数据".repeat(173).into_bytes();
        text[512..1024].fill(0);
        assert_eq!(examine(&text, Encoding::Utf8, |at| at).0, Oddity::Sector);
        assert_eq!(
            mark_junk(&text, Encoding::Utf8),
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
