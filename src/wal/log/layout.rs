//! The WAL's header, and where its frames lie when the header cannot say.

use std::borrow::Cow;

use super::{Checksum, Salts, WordOrder};
use crate::format::{ByteSource, PageSize};
use crate::wal::{sizes_to_try, word};

const HEADER_LEN: usize = 32;
const FRAME_HEADER_LEN: usize = 24;
const VERSION: u32 = 3_007_000;
/// Frames tried at every page size before any size is followed to the end of the file.
const FIRST_LOOK: u32 = 32;

/// The header as found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WalHeader {
    pub magic: u32,
    pub version: u32,
    pub page_size: u32,
    pub checkpoint_sequence: u32,
    pub salts: Salts,
    pub checksum: Checksum,
}

impl WalHeader {
    pub(super) fn read(source: &dyn ByteSource) -> Option<Self> {
        let bytes = source.read(0, HEADER_LEN);
        (bytes.len() == HEADER_LEN).then(|| Self {
            magic: word(&bytes, 0),
            version: word(&bytes, 4),
            page_size: word(&bytes, 8),
            checkpoint_sequence: word(&bytes, 12),
            salts: Salts(word(&bytes, 16), word(&bytes, 20)),
            checksum: Checksum(word(&bytes, 24), word(&bytes, 28)),
        })
    }

    fn order(&self) -> Option<WordOrder> {
        WordOrder::BOTH.into_iter().find(|order| order.magic() == self.magic)
    }

    /// The layout, if the header is one that SQLite would accept.
    pub(super) fn sound_layout(&self) -> Option<Layout> {
        let layout = Layout { page_size: PageSize::new(self.page_size)?, order: self.order()? };
        (self.version == VERSION && layout.header_sum(self.checkpoint_sequence, self.salts) == self.checksum)
            .then_some(layout)
    }
}

/// A frame's header as found.
#[derive(Clone, Copy, Debug)]
pub(super) struct FrameHeader {
    pub page: u32,
    pub commit_size: u32,
    pub salts: Salts,
    pub checksum: Checksum,
}

impl FrameHeader {
    pub fn of(frame: &[u8]) -> Self {
        Self {
            page: word(frame, 0),
            commit_size: word(frame, 4),
            salts: Salts(word(frame, 8), word(frame, 12)),
            checksum: Checksum(word(frame, 16), word(frame, 20)),
        }
    }
}

/// What it takes to find and sum the frames.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub page_size: PageSize,
    pub order: WordOrder,
}

impl Layout {
    /// The layout under which some frame verifies, or else the one that the remains of the header name.
    pub fn infer(source: &dyn ByteSource, header: &WalHeader, hint: Option<PageSize>) -> Option<Self> {
        let claimed = PageSize::new(header.page_size);
        let sizes = sizes_to_try([hint, claimed]);
        let layouts = || sizes.iter().flat_map(|&page_size| WordOrder::BOTH.map(|order| Self { page_size, order }));
        [FIRST_LOOK, u32::MAX]
            .into_iter()
            .find_map(|frames| layouts().find(|layout| layout.verifies_a_frame(source, frames)))
            .or_else(|| Some(Self { page_size: claimed.or(hint)?, order: header.order()? }))
    }

    fn verifies_a_frame(self, source: &dyn ByteSource, limit: u32) -> bool {
        let header = |index| FrameHeader::of(&source.read(self.offset(index), FRAME_HEADER_LEN));
        self.seed_of_first_frame(source).is_some()
            || (1..self.frame_count(source).min(limit)).any(|index| {
                let (before, this) = (header(index - 1), header(index));
                this.page != 0
                    && this.salts == before.salts
                    && self.sum(before.checksum, &self.frame(source, index)) == this.checksum
            })
    }

    /// The sum that a lost header held, if the first frame is sound.
    ///
    /// The sum can be run backwards. Of the header's words only the checkpoint sequence is unknown, and it is small,
    /// which leaves most of the sum to check the frame with.
    pub fn seed_of_first_frame(self, source: &dyn ByteSource) -> Option<Checksum> {
        let frame = self.frame(source, 0);
        let header = FrameHeader::of(&frame);
        let seed =
            header.checksum.before(frame.get(FRAME_HEADER_LEN..)?, self.order).before(frame.get(..8)?, self.order);
        let salts = frame.get(8..16)?;
        let expected = self.header_sum(0, header.salts).before(salts, self.order);
        let found = seed.before(salts, self.order);
        let sequence = found.1.wrapping_sub(expected.1);
        let plausible = sequence.min(sequence.swap_bytes()) < 1 << 20;
        (header.page != 0 && found.0 == expected.0 && plausible).then_some(seed)
    }

    fn header_sum(self, sequence: u32, salts: Salts) -> Checksum {
        let words = [self.order.magic(), VERSION, self.page_size.get(), sequence, salts.0, salts.1];
        Checksum::default().over(words.map(u32::to_be_bytes).as_flattened(), self.order)
    }

    pub fn frame_len(self) -> usize {
        FRAME_HEADER_LEN + self.page_size.bytes()
    }

    /// Whole frames in the file.
    pub fn frame_count(self, source: &dyn ByteSource) -> u32 {
        let count = source.size().saturating_sub(HEADER_LEN as u64) / self.frame_len() as u64;
        u32::try_from(count).unwrap_or(u32::MAX)
    }

    pub fn offset(self, index: u32) -> u64 {
        HEADER_LEN as u64 + u64::from(index) * self.frame_len() as u64
    }

    pub fn data_offset(self, index: u32) -> u64 {
        self.offset(index) + FRAME_HEADER_LEN as u64
    }

    pub fn frame(self, source: &dyn ByteSource, index: u32) -> Cow<'_, [u8]> {
        source.read(self.offset(index), self.frame_len())
    }

    /// What a frame's stored sum should be, after `seed`.
    pub fn sum(self, seed: Checksum, frame: &[u8]) -> Checksum {
        seed.over(frame.get(..8).unwrap_or_default(), self.order)
            .over(frame.get(FRAME_HEADER_LEN..).unwrap_or_default(), self.order)
    }
}
