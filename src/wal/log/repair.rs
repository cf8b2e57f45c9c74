//! Which changes to a frame would make its checksum hold.

use super::layout::{Layout, summed_parts};
use super::{Checksum, Wal, WordOrder};
use crate::format::{ByteSource, PageNo};

/// A frame whose checksum fails, after one whose checksum holds.
pub struct FailedFrame {
    /// The page number and the commit size.
    summed_header: Vec<u8>,
    pub page: Vec<u8>,
    seed: Checksum,
    stored: Checksum,
    order: WordOrder,
}

/// Bytes that would make a frame's checksum hold if they had other values.
#[derive(Debug, PartialEq, Eq)]
pub enum Correction {
    /// The page number or the commit size, but not both.
    Header,
    /// These offsets, which lie in two adjacent words.
    Page(Vec<usize>),
}

impl Wal {
    /// The frame at position `at` of a log that was parsed from `file`.
    pub fn failed_frame(&self, file: &dyn ByteSource, at: usize) -> Option<FailedFrame> {
        let before = at.checked_sub(1).and_then(|before| self.frames.get(before));
        let (seed, stored) = (before.map_or(self.header.checksum, |it| it.checksum), self.frames.get(at)?.checksum);
        let frame = Layout { page_size: self.page_size, order: self.word_order }.frame(file, at as u32);
        let (summed_header, page) = summed_parts(&frame);
        let (summed_header, page) = (summed_header.to_vec(), page.to_vec());
        (page.len() == self.page_size.bytes()).then_some(FailedFrame {
            summed_header,
            page,
            seed,
            stored,
            order: self.word_order,
        })
    }
}

impl FailedFrame {
    fn sum_with(&self, page: &[u8]) -> Checksum {
        self.seed.over(&self.summed_header, self.order).over(page, self.order)
    }

    /// Whether the checksum would hold with this page in place of the frame's own.
    pub fn holds_with(&self, page: &[u8]) -> bool {
        self.sum_with(page) == self.stored
    }

    /// Another page number with which the checksum would hold. A change to the high bits of a word in the page can
    /// have the same effect on the sum, so it is only a possibility.
    pub fn other_page(&self) -> Option<PageNo> {
        let seeded = self.seed.over(&self.summed_header, self.order);
        let wanted = self.stored.before(&self.page, self.order);
        let (error, rest) = (wanted.0.wrapping_sub(seeded.0), wanted.1.wrapping_sub(seeded.1));
        let number = self.order.added(*self.summed_header.first_chunk()?, error);
        PageNo::new(u32::from_be_bytes(number)).filter(|_| error != 0 && rest == error)
    }

    /// The corrections that change no more than `most` bytes.
    ///
    /// The checksum is linear and has as many bits as two words, so any two adjacent words have exactly one value that
    /// makes it hold. That value is a finding only if it differs from the stored one in few bytes.
    pub fn small_corrections(&self, most: usize) -> Vec<Correction> {
        let bytes = [&self.summed_header[..], &self.page].concat();
        let words = bytes.as_chunks::<4>().0;
        let changed = |word: usize, by: u32| {
            let (old, new) = (words[word], self.order.added(words[word], by));
            (0..4).filter(move |&at| old[at] != new[at]).map(move |at| 4 * word + at)
        };
        let computed = self.sum_with(&self.page);
        let mut error = Checksum(self.stored.0.wrapping_sub(computed.0), self.stored.1.wrapping_sub(computed.1));
        let mut corrections = Vec::new();
        for pair in (0..words.len()).step_by(2).rev() {
            let (first, second) = (error.0, error.1.wrapping_sub(error.0));
            let within: Vec<_> = changed(pair, first).chain(changed(pair + 1, second)).collect();
            let across = pair.checked_sub(1).map(|before| {
                changed(before, second).chain(changed(pair, first.wrapping_sub(second))).collect::<Vec<_>>()
            });
            if pair == 0 {
                corrections.extend((first == 0 || second == 0).then_some(Correction::Header));
            }
            let few = [within].into_iter().chain(across).filter(|offsets| offsets.len() <= most);
            let in_page = few.filter_map(|all| all.iter().map(|at| at.checked_sub(self.summed_header.len())).collect());
            corrections.extend(in_page.map(Correction::Page));
            error = error.before(&[0; 8], self.order);
        }
        corrections
    }
}
