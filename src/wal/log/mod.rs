//! The write-ahead log.

mod chain;
mod checksum;
mod generations;
mod layout;
#[cfg(test)]
mod tests;

pub use checksum::{Checksum, WordOrder};
pub use layout::WalHeader;
use layout::{FrameHeader, Layout};

use crate::format::{ByteSource, PageNo, PageSize};

/// The pair of numbers that marks the frames of one generation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Salts(pub u32, pub u32);

/// How far a frame can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integrity {
    /// The sum vouches for its page number, commit mark and data.
    Verified,
    /// It has the right salts, but the seed from the frame before is gone.
    Unverifiable,
    /// Its header fits but its sum does not. That is normal in a transaction that is still open.
    DataDamaged,
    /// Its header is junk.
    Destroyed,
}

impl Integrity {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Unverifiable => "unverifiable",
            Self::DataDamaged => "data_damaged",
            Self::Destroyed => "destroyed",
        }
    }
}

/// One image of one page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// From 1.
    pub number: u32,
    /// Where the page's bytes start in the log.
    pub data_offset: u64,
    /// `None` if the frame's header is destroyed.
    pub page: Option<PageNo>,
    /// The database's page count, in a frame that ends a transaction.
    pub commit_size: Option<u32>,
    /// 0 is the current one, 1 the one before. A destroyed frame has that of the frame before it.
    pub generation: u32,
    /// From 1 within its generation.
    pub transaction: u32,
    /// A trustworthy commit frame of its generation is at or after it.
    pub committed: bool,
    pub integrity: Integrity,
    /// As stored.
    pub salts: Salts,
    /// As stored.
    pub checksum: Checksum,
}

impl Frame {
    fn is_good_commit(&self) -> bool {
        self.commit_size.is_some() && matches!(self.integrity, Integrity::Verified | Integrity::Unverifiable)
    }
}

/// A checked log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wal {
    pub page_size: PageSize,
    pub word_order: WordOrder,
    /// As found, sound or not.
    pub header: WalHeader,
    pub header_sound: bool,
    /// In file order, without the zeros of preallocated space at the end.
    pub frames: Vec<Frame>,
    /// The salts of each generation, the current one first.
    pub generations: Vec<Salts>,
    /// Bytes after the last of `frames`.
    pub trailing_bytes: u64,
    /// The file ends inside a commit frame of the current generation.
    ends_in_commit: bool,
}

impl Wal {
    /// `None` if this is not a WAL at all. `hint` is the database's page size, which is tried first.
    pub fn parse(bytes: &dyn ByteSource, hint: Option<PageSize>) -> Option<Self> {
        let header = WalHeader::read(bytes)?;
        let sound = header.sound_layout();
        let layout = sound.or_else(|| Layout::infer(bytes, &header, hint))?;
        let recovered_seed = if sound.is_some() { None } else { layout.seed_of_first_frame(bytes) };
        let mut links = chain::check(bytes, layout, recovered_seed.unwrap_or(header.checksum));
        links.truncate(links.iter().rposition(|link| !link.blank).map_or(0, |last| last + 1));
        let (frames, generations) = generations::classify(&links, layout, &header, sound.is_some());
        let end = frames.len() as u32;
        let cut = FrameHeader::of(&layout.frame(bytes, end));
        Some(Self {
            page_size: layout.page_size,
            word_order: layout.order,
            header,
            header_sound: sound.is_some(),
            ends_in_commit: cut.commit_size != 0 && generations.first() == Some(&cut.salts),
            trailing_bytes: bytes.size().saturating_sub(layout.offset(end)),
            frames,
            generations,
        })
    }

    /// The frame that ends the newest committed transaction.
    pub fn last_commit(&self) -> Option<&Frame> {
        self.frames.iter().rfind(|frame| frame.generation == 0 && frame.committed)
    }

    /// The frames of each transaction, in file order.
    pub fn transactions(&self) -> impl Iterator<Item = &[Frame]> {
        self.frames.chunk_by(|a, b| (a.generation, a.transaction) == (b.generation, b.transaction))
    }

    /// Whether something after the last good commit may have been a commit too.
    ///
    /// An ordinary uncommitted tail is not doubtful, even with bad sums; nor are old frames, or zeros up to the end.
    pub fn doubtful_tail(&self) -> bool {
        let mut tail = self.frames.iter().filter(|frame| frame.generation == 0 && !frame.committed);
        self.ends_in_commit || tail.any(|frame| frame.commit_size.is_some() || frame.integrity == Integrity::Destroyed)
    }
}
