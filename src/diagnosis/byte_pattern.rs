//! Telling what lies on a damaged page, from its bytes alone.

use std::ops::Range;

use crate::format::{SECTOR, u16_at};
use crate::source::looks_random;

const TLS_HEADER: usize = 5;
/// From an empty record's tag and type to the longest that TLS allows.
const TLS_BODY: Range<usize> = 17..(1 << 14) + 2049;
/// Printable bytes that cannot be a page's header or its link to the next.
const SHORTEST_TEXT: usize = 16;

/// What took the place of SQLite's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BytePattern {
    Tls {
        at: usize,
        len: usize,
    },
    /// `logged` if it has times of day or log levels.
    Text {
        at: usize,
        len: usize,
        logged: bool,
    },
    /// Frames of a WAL, or records of a journal.
    Log,
    /// The whole page, or whole sectors of it.
    Zeros,
    Ones,
    /// The whole page.
    Noise,
    Unknown,
}

impl BytePattern {
    pub fn of_uniform(bytes: &[u8]) -> Option<Self> {
        let fills = [(0, Self::Zeros), (0xff, Self::Ones)];
        fills.into_iter().find_map(|(fill, pattern)| bytes.iter().all(|&byte| byte == fill).then_some(pattern))
    }
}

/// A page that is known to be damaged.
pub struct DamagedBytes<'a> {
    pub bytes: &'a [u8],
    /// Where SQLite writes structure and never text, as far as that is known. Empty if that part is sound.
    pub head: Range<usize>,
    /// From here on SQLite had written something other than zeros.
    pub content_start: usize,
    /// The sound cells, in order. A row can hold anything, so nothing in them counts.
    pub cells: &'a [Range<usize>],
}

impl DamagedBytes<'_> {
    pub fn pattern(&self) -> BytePattern {
        let noise = looks_random(self.bytes);
        let foreign = BytePattern::of_uniform(self.bytes).or_else(|| self.tls(noise)).or_else(|| self.text());
        foreign.or(noise.then_some(BytePattern::Noise)).or_else(|| self.sectors()).unwrap_or(BytePattern::Unknown)
    }

    fn in_cell(&self, at: usize) -> bool {
        self.cells.get(self.cells.partition_point(|cell| cell.end <= at)).is_some_and(|cell| cell.start <= at)
    }

    fn tls(&self, amid_noise: bool) -> Option<BytePattern> {
        memchr::memmem::find_iter(self.bytes, &[0x17, 3, 3]).filter(|&at| !self.in_cell(at)).find_map(|at| {
            let end = at + tls_len(self.bytes, at)?;
            let body = self.bytes.get(at + TLS_HEADER..end.min(self.bytes.len()))?;
            // Enough noise holds any five bytes somewhere.
            let stands_out = !amid_noise || at < SECTOR / 4 || tls_len(self.bytes, end).is_some();
            (stands_out && starts_random(body)).then_some(BytePattern::Tls { at, len: end - at })
        })
    }

    fn text(&self) -> Option<BytePattern> {
        let mut end = 0;
        self.bytes.chunk_by(|a, b| is_text(*a) == is_text(*b)).find_map(|run| {
            let at = end;
            end += run.len();
            if run.len() < SHORTEST_TEXT || !is_text(run[0]) || !run.contains(&b' ') {
                return None;
            }
            let lines = run.split(|&byte| byte == b'\n').filter(|line| is_log_line(line)).count();
            let on_structure = at < self.head.end && self.head.start < end;
            let logged = lines > 0 && run.contains(&b'\n') && !self.in_cell(at + run.len() / 2);
            (on_structure || logged).then_some(BytePattern::Text { at, len: run.len(), logged: lines > 0 })
        })
    }

    fn sectors(&self) -> Option<BytePattern> {
        let size = SECTOR.min(self.bytes.len() / 2).max(1);
        let was_written = |at: usize| at < self.head.end || (at + size > self.content_start && !self.in_cell(at));
        let sectors = self.bytes.chunks(size).enumerate().filter(|(index, _)| was_written(index * size));
        let head = self.bytes.get(self.head.clone()).filter(|head| head.len() >= 8);
        sectors.map(|(_, sector)| sector).chain(head).find_map(BytePattern::of_uniform)
    }
}

/// The whole length of the TLS record of application data at `at`.
fn tls_len(bytes: &[u8], at: usize) -> Option<usize> {
    let body = usize::from(u16_at(bytes, at + 3)?);
    (bytes[at..].starts_with(&[0x17, 3, 3]) && TLS_BODY.contains(&body)).then_some(TLS_HEADER + body)
}

/// Few bytes cannot be proved random, but text and small numbers can be ruled out.
fn starts_random(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(32)];
    let repeats = (0..start.len()).filter(|&at| start[..at].contains(&start[at])).count();
    let high = start.iter().filter(|&&byte| byte >= 0x80).count();
    start.len() >= 12 && repeats * 4 <= start.len() && high * 8 >= start.len()
}

fn is_text(byte: u8) -> bool {
    byte.is_ascii_graphic() || byte.is_ascii_whitespace()
}

fn is_log_line(line: &[u8]) -> bool {
    let is_clock =
        |text: &[u8]| text.iter().zip(b"00:00:00").all(|(a, b)| a == b || (*b == b'0' && a.is_ascii_digit()));
    let levels = ["DEBUG", "INFO", "WARN", "ERROR", "FATAL", "Traceback", "HTTP/1."];
    line.windows(8).take(48).any(is_clock)
        || levels.iter().any(|level| memchr::memmem::find(line, level.as_bytes()).is_some_and(|at| at < 48))
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    fn noise(len: usize) -> Vec<u8> {
        (0..=255u8).flat_map(|n| Sha256::digest([n]).to_vec()).take(len).collect()
    }

    fn pattern_of(mut page: Vec<u8>, at: usize, written: &[u8], cells: &[Range<usize>]) -> BytePattern {
        page[at..at + written.len()].copy_from_slice(written);
        DamagedBytes { bytes: &page, head: 0..8, content_start: 1024, cells }.pattern()
    }

    #[test]
    fn foreign_bytes_are_named_but_not_inside_a_row() {
        let page = || [1, 2, 0, 7].repeat(1024);
        let tls = [&[0x17, 3, 3, 0, 40][..], &noise(40)].concat();
        let log = b"09:15:02 INFO started\n09:15:03 INFO stopped\n";
        let rows = [1900..2000, 2000..2200];
        assert_eq!(pattern_of(page(), 2050, &tls, &[]), BytePattern::Tls { at: 2050, len: 45 });
        assert_eq!(pattern_of(page(), 2050, log, &[]), BytePattern::Text { at: 2050, len: 44, logged: true });
        assert_eq!(pattern_of(page(), 2050, &tls, &rows), BytePattern::Unknown);
        assert_eq!(pattern_of(page(), 2050, log, &rows), BytePattern::Unknown);
    }

    #[test]
    fn chance_proves_nothing() {
        assert_eq!(pattern_of(noise(4096), 2050, &[0x17, 3, 3, 0, 40], &[]), BytePattern::Noise);
        let page = || [1, 2, 0, 7].repeat(1024);
        assert_eq!(pattern_of(page(), 2050, b"plain words of some deleted row", &[]), BytePattern::Unknown);
        assert_eq!(pattern_of(page(), 512, &[0; 512], &[]), BytePattern::Unknown, "the gap is often zeros");
        assert_eq!(pattern_of(page(), 2048, &[0; 512], &[]), BytePattern::Zeros);
    }
}
