//! Damage that changes the file's length. It is planned here and done last, so that other damage finds its pages.

use std::ops::Range;

use super::site::{Site, Splice};
use super::{Damage, Fill};

impl Site<'_> {
    pub fn truncate(&mut self, percent: usize, mid_page: bool) -> Option<()> {
        let size = self.truth.layout.page_size;
        let extra = if mid_page { self.choices.within(size / 2..=size - 40) } else { 0 };
        let end = (self.main.len() / size * percent / 100).max(1) * size + extra;
        (end < self.main.len())
            .then(|| self.splices.push(Splice { removed: end..self.main.len(), inserted: Vec::new() }))
    }

    /// Removes and inserts bytes at `offset`, or anywhere after page 1.
    pub fn splice(&mut self, offset: Option<usize>, removed: usize, inserted: usize) -> Option<()> {
        let at = offset.unwrap_or_else(|| {
            self.choices.within(self.truth.layout.page_size..=self.main.len().saturating_sub(removed + 1))
        });
        let inserted = if at == 0 { Fill::LogText } else { Fill::Noise }.bytes(inserted, self.choices);
        (at + removed < self.main.len()).then(|| self.splices.push(Splice { removed: at..at + removed, inserted }))
    }

    pub fn convert(&mut self, direction: Damage) -> Option<()> {
        let matters =
            if direction == Damage::LfToCrlf { self.main.contains(&b'\n') } else { crlfs(&self.main).next().is_some() };
        (matters && self.conversion.is_none()).then(|| self.conversion = Some(direction))
    }

    pub fn remove_main(&mut self, how: Damage) -> Option<()> {
        (self.wal.is_some() || self.journal.is_some()).then(|| self.removal = Some(how))
    }

    /// The ranges of the main file that the moves destroy. An empty one breaks whatever lies across it.
    pub fn broken_ranges(&self) -> Vec<Range<usize>> {
        let mut broken: Vec<_> = self.splices.iter().map(|splice| splice.removed.clone()).collect();
        if self.conversion == Some(Damage::CrlfToLf) {
            broken.extend(crlfs(&self.main).map(|at| at..at + 1));
        }
        broken.extend(self.removal.map(|_| 0..self.main.len()));
        broken
    }

    /// The main file after the moves.
    pub fn moved_main(&self) -> Option<Vec<u8>> {
        if let Some(how) = self.removal {
            return (how == Damage::EmptyMain).then(Vec::new);
        }
        let mut splices: Vec<_> = self.splices.iter().collect();
        splices.sort_by_key(|splice| splice.removed.start);
        let (mut spliced, mut next) = (Vec::with_capacity(self.main.len()), 0);
        for splice in splices {
            if let Some(kept) = self.main.get(next..splice.removed.start) {
                spliced.extend([kept, &splice.inserted].concat());
            }
            next = next.max(splice.removed.end);
        }
        spliced.extend(&self.main[next..]);
        let Some(direction) = self.conversion else { return Some(spliced) };
        let mut converted = Vec::with_capacity(spliced.len());
        for line in spliced.split_inclusive(|&byte| byte == b'\n') {
            let (from, to): (&[u8], &[u8]) =
                if direction == Damage::LfToCrlf { (b"\n", b"\r\n") } else { (b"\r\n", b"\n") };
            converted.extend(line.strip_suffix(from).map_or([line, b""], |text| [text, to]).concat());
        }
        Some(converted)
    }
}

fn crlfs(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.windows(2).enumerate().filter(|(_, pair)| pair == b"\r\n").map(|(at, _)| at)
}
