//! Finding the frames of a WAL again after bytes were inserted into it or removed.
//!
//! Each frame repeats the salts, and its sum follows from the one before, which shows whether any between them is lost.

use std::io::{self, Read, Write};

use memchr::memmem;

use super::layout::{FRAME_HEADER_LEN, FrameHeader, HEADER_LEN, Layout, WalHeader};
use super::{Salts, WordOrder};
use crate::format::{ByteSource, PageSize};

/// Where in a frame's header the salts lie.
const SALTS_AT: u64 = 8;
/// Bytes that are read at a time, and in which the first frames are sought if the header is not in its place.
const WINDOW: usize = 1 << 18;
/// Pairs of like frame headers whose sum is tried in that search. Each try reads a page.
const TRIES: usize = 64;

/// Bytes of the file that are cut, or filled up with zeros, to `room`.
struct Piece {
    start: u64,
    len: u64,
    room: u64,
}

/// How to put every frame of the current generation in a frame's place. Where some are lost, one place stays empty.
pub struct Realignment {
    pieces: Vec<Piece>,
    /// The first frame, from 1, that was not in its place.
    pub first_moved: u64,
}

impl Realignment {
    /// `None` if no frame has moved. `page_size` is the database's.
    pub fn find(file: &dyn ByteSource, page_size: PageSize) -> Option<Self> {
        let frame_len = (FRAME_HEADER_LEN + page_size.bytes()) as u64;
        if file.size().checked_sub(HEADER_LEN as u64)?.is_multiple_of(frame_len) {
            return None;
        }
        let header = WalHeader::read(file)?;
        let stated = header.sound_layout().map(|layout| (layout, header.salts));
        let (layout, salts) = stated.or_else(|| of_first_frames(file, page_size))?;
        if layout.page_size != page_size || header.is_wal2() || salts == Salts(0, 0) {
            return None;
        }
        let frames = Frames { file, layout, salts };
        let first = frames.next_from(if stated.is_some() { HEADER_LEN as u64 } else { 0 })?;
        let mut pieces = frames.pieces_before(first, stated.is_some());
        let (mut start, mut at) = (first, first);
        while let Some(next) = frames.after(at) {
            if !(next - at).is_multiple_of(frame_len) {
                let places = if frames.follows(at, next) { 1 } else { (next - at).div_ceil(frame_len).max(2) };
                pieces.push(Piece { start, len: next - start, room: at - start + places * frame_len });
                start = next;
            }
            at = next;
        }
        pieces.push(Piece { start, len: file.size() - start, room: file.size() - start });
        let places = pieces.iter().scan(0, |end, piece| Some((piece.start, std::mem::replace(end, *end + piece.room))));
        let (_, place) = places.into_iter().find(|(start, place)| start != place && *place > 0)?;
        let is_of_its_size = pieces.iter().map(|it| it.room).sum::<u64>() <= 2 * (file.size() + frame_len);
        is_of_its_size.then_some(Self { pieces, first_moved: place / frame_len + 1 })
    }

    pub fn write(&self, file: &dyn ByteSource, out: &mut dyn Write) -> io::Result<()> {
        for &Piece { start, len, room } in &self.pieces {
            let end = start + len.min(room);
            for at in (start..end).step_by(WINDOW) {
                out.write_all(&file.read(at, (end - at).min(WINDOW as u64) as usize))?;
            }
            io::copy(&mut io::repeat(0).take(room.saturating_sub(len)), out)?;
        }
        Ok(())
    }
}

/// The layout and salts of the first two frames, at any offset, of which one's sum leads to the other's.
fn of_first_frames(file: &dyn ByteSource, page_size: PageSize) -> Option<(Layout, Salts)> {
    let (start, frame_len) = (file.read(0, WINDOW), FRAME_HEADER_LEN + page_size.bytes());
    let headers = || start.windows(FRAME_HEADER_LEN).map(FrameHeader::of);
    let pairs = (0..).zip(headers().zip(headers().skip(frame_len)));
    let alike = pairs.filter(|(_, (a, b))| a.salts == b.salts && a.salts.0 != 0 && a.checksum != b.checksum);
    alike.take(TRIES).find_map(|(at, (first, _))| {
        let mut layouts = WordOrder::BOTH.map(|order| Layout { page_size, order }).into_iter();
        Some((layouts.find(|layout| layout.verifies_next(file, at))?, first.salts))
    })
}

/// The frames of one generation, known by their offsets.
struct Frames<'a> {
    file: &'a dyn ByteSource,
    layout: Layout,
    salts: Salts,
}

impl Frames<'_> {
    fn header(&self, at: u64) -> FrameHeader {
        FrameHeader::of(&self.file.read(at, FRAME_HEADER_LEN))
    }

    fn after(&self, at: u64) -> Option<u64> {
        let in_place = Some(at + self.layout.frame_len() as u64).filter(|&next| self.header(next).salts == self.salts);
        in_place.or_else(|| self.next_from(at + FRAME_HEADER_LEN as u64))
    }

    fn next_from(&self, from: u64) -> Option<u64> {
        let salts = [self.salts.0, self.salts.1].map(u32::to_be_bytes);
        let is_frame = |&at: &u64| self.header(at).page != 0 && !self.is_wal_header(at);
        (from..self.file.size()).step_by(self.layout.frame_len()).find_map(|start| {
            let bytes = self.file.read(start + SALTS_AT, self.layout.frame_len() + size_of_val(&salts));
            memmem::find_iter(&bytes, salts.as_flattened()).map(|found| start + found as u64).find(is_frame)
        })
    }

    /// Whether the first frame follows these salts at once, as it does those of the WAL's header.
    fn is_wal_header(&self, at: u64) -> bool {
        self.header(at + FRAME_HEADER_LEN as u64).salts == self.salts
    }

    fn follows(&self, at: u64, next: u64) -> bool {
        let frame = self.file.read(next, self.layout.frame_len());
        self.layout.sum(self.header(at).checksum, &frame) == FrameHeader::of(&frame).checksum
    }

    /// The header, and the places of the frames that are lost before the one at `first`.
    fn pieces_before(&self, first: u64, has_header: bool) -> Vec<Piece> {
        let (header_len, frame_len) = (HEADER_LEN as u64, self.layout.frame_len() as u64);
        let alone = [&[0; HEADER_LEN][..], &self.file.read(first, self.layout.frame_len())].concat();
        let behind_header = first.saturating_sub(header_len);
        let lost = match () {
            () if first >= header_len && behind_header.is_multiple_of(frame_len) => {
                return vec![Piece { start: 0, len: first, room: first }];
            }
            () if self.layout.seed_of_first_frame(&alone).is_some() => 0,
            () => behind_header.div_ceil(frame_len).max(1),
        };
        let start = if has_header { 0 } else { behind_header };
        let len = if has_header || (lost == 0 && first >= header_len) { header_len } else { 0 };
        vec![Piece { start, len, room: header_len + lost * frame_len }]
    }
}
