//! The WAL's header, and where its frames lie when the header cannot say.

use std::borrow::Cow;

use nom::number::complete::be_u32;
use nom::{IResult, Parser};

use super::{Checksum, Salts, WordOrder};
use crate::format::{ByteSource, PageSize};
use crate::wal::sizes_to_try;

pub const HEADER_LEN: usize = 32;
pub const FRAME_HEADER_LEN: usize = 24;
/// Of a frame's header, the checksum covers only the page number and the commit size.
const SUMMED_HEADER_LEN: usize = 8;
const VERSION: u32 = 3_007_000;
const WAL2_VERSION: u32 = 3_021_000;
/// The checkpoint sequence counts a log's resets since it was opened, so a larger one is a sign of a wrong guess.
const LIKELY_SEQUENCES: u32 = 1 << 20;
/// Frames tried at every page size before any size is followed to the end of the file, which is slow.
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

fn salts(input: &[u8]) -> IResult<&[u8], Salts, ()> {
    (be_u32, be_u32).map(|(first, second)| Salts(first, second)).parse(input)
}

fn checksum(input: &[u8]) -> IResult<&[u8], Checksum, ()> {
    (be_u32, be_u32).map(|(first, second)| Checksum(first, second)).parse(input)
}

fn wal_header(input: &[u8]) -> IResult<&[u8], WalHeader, ()> {
    let (input, (magic, version, page_size, checkpoint_sequence, salts, checksum)) =
        (be_u32, be_u32, be_u32, be_u32, salts, checksum).parse(input)?;
    Ok((input, WalHeader { magic, version, page_size, checkpoint_sequence, salts, checksum }))
}

fn frame_header(input: &[u8]) -> IResult<&[u8], FrameHeader, ()> {
    let (input, (page, commit_size, salts, checksum)) = (be_u32, be_u32, salts, checksum).parse(input)?;
    Ok((input, FrameHeader { page, commit_size, salts, checksum }))
}

impl WalHeader {
    pub(super) fn read(source: &dyn ByteSource) -> Option<Self> {
        wal_header(&source.read(0, HEADER_LEN)).ok().map(|(_, header)| header)
    }

    /// Whether this is one of the two logs of a database in wal2 mode.
    pub fn is_wal2(&self) -> bool {
        self.version == WAL2_VERSION
    }

    fn order(&self) -> Option<WordOrder> {
        WordOrder::BOTH.into_iter().find(|order| order.magic() == self.magic)
    }

    /// The layout, if the header is one that SQLite would accept.
    pub(super) fn sound_layout(&self) -> Option<Layout> {
        let layout = Layout { page_size: PageSize::new(self.page_size)?, order: self.order()? };
        let sum = layout.header_sum(self.version, self.checkpoint_sequence, self.salts);
        (matches!(self.version, VERSION | WAL2_VERSION) && sum == self.checksum).then_some(layout)
    }
}

/// A frame's header as found.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FrameHeader {
    pub page: u32,
    pub commit_size: u32,
    pub salts: Salts,
    pub checksum: Checksum,
}

impl FrameHeader {
    /// The start of `frame`, padded with zeros where the file has ended.
    pub fn of(frame: &[u8]) -> Self {
        let mut padded = [0; FRAME_HEADER_LEN];
        padded.iter_mut().zip(frame).for_each(|(to, from)| *to = *from);
        frame_header(&padded).map(|(_, header)| header).unwrap_or_default()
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
        self.seed_of_first_frame(source).is_some()
            || (1..self.frame_count(source).min(limit)).any(|index| self.verifies_next(source, self.offset(index - 1)))
    }

    /// Whether the frame at `start` is followed by one with the same salts, whose sum follows from its own.
    pub fn verifies_next(self, source: &dyn ByteSource, start: u64) -> bool {
        let next = start + self.frame_len() as u64;
        let [first, second] = [start, next].map(|start| FrameHeader::of(&source.read(start, FRAME_HEADER_LEN)));
        second.page != 0
            && second.salts == first.salts
            && self.sum(first.checksum, &source.read(next, self.frame_len())) == second.checksum
    }

    /// The sum that a lost header held, if the first frame is sound.
    ///
    /// The sum can be run backwards. Of the header's words only the checkpoint sequence is unknown, and it is small,
    /// which leaves most of the sum to check the frame with.
    pub fn seed_of_first_frame(self, source: &dyn ByteSource) -> Option<Checksum> {
        let frame = self.frame(source, 0);
        let header = FrameHeader::of(&frame);
        let (summed, data) = summed_parts(&frame);
        let seed = header.checksum.before(data, self.order).before(summed, self.order);
        let salts = [header.salts.0, header.salts.1].map(u32::to_be_bytes);
        let found = seed.before(salts.as_flattened(), self.order);
        let fits = |version| {
            let expected = self.header_sum(version, 0, header.salts).before(salts.as_flattened(), self.order);
            let sequence = found.1.wrapping_sub(expected.1);
            found.0 == expected.0 && sequence.min(sequence.swap_bytes()) < LIKELY_SEQUENCES
        };
        (header.page != 0 && [VERSION, WAL2_VERSION].into_iter().any(fits)).then_some(seed)
    }

    fn header_sum(self, version: u32, sequence: u32, salts: Salts) -> Checksum {
        let words = [self.order.magic(), version, self.page_size.get(), sequence, salts.0, salts.1];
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
        let (summed, data) = summed_parts(frame);
        seed.over(summed, self.order).over(data, self.order)
    }
}

/// Whether a frame's page starts at `offset` of any file: its sum follows from the frame before, or leads to the next.
pub fn is_in_frame(file: &dyn ByteSource, offset: u64, page_size: PageSize) -> bool {
    let Some(own) = offset.checked_sub(FRAME_HEADER_LEN as u64) else { return false };
    WordOrder::BOTH.map(|order| Layout { page_size, order }).into_iter().any(|layout| {
        let before = own.checked_sub(layout.frame_len() as u64);
        before.into_iter().chain([own]).any(|start| layout.verifies_next(file, start))
    })
}

/// The part of a frame's header that its checksum covers, and its page.
pub(super) fn summed_parts(frame: &[u8]) -> (&[u8], &[u8]) {
    (frame.get(..SUMMED_HEADER_LEN).unwrap_or_default(), frame.get(FRAME_HEADER_LEN..).unwrap_or_default())
}
