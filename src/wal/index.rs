//! The `-shm` file. It holds no rows, but it counts the WAL's committed frames and knows the page of each.

use nom::bytes::complete::take;
use nom::number::{Endianness, complete as number};
use nom::{IResult, Parser};

use super::log::{Checksum, WordOrder};
use super::{Integrity, Salts, Wal};
use crate::format::{ByteSource, PageNo, PageSize};

const VERSION: u32 = 3_007_000;
/// The file starts with two copies of the header, which differ only during a commit's last instructions.
const HEADER_LEN: usize = 48;
const SUMMED_LEN: usize = 40;
/// Both headers, and the count of copied frames behind them. Windows refuses to read the lock bytes further on.
pub const WAL_INDEX_START_LEN: usize = 2 * HEADER_LEN + 4;
/// The first half of each block has the page numbers, in the first block from this word on.
const FIRST_PAGE_WORD: u64 = 34;
const BLOCK_LEN: u64 = 1 << 15;
const PAGES_IN_BLOCK: u64 = BLOCK_LEN / 2 / 4;

/// What the `-shm` file says of one generation of the WAL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WalIndex {
    pub page_size: PageSize,
    pub salts: Salts,
    /// The frames up to the end of the last commit.
    pub committed: u32,
    /// The database's size after that commit.
    pub pages: u32,
    /// How many of those frames a checkpoint has dealt with.
    pub copied: u32,
    /// A commit wrote it. Otherwise SQLite rebuilt it from the WAL, and it ends at any damage there.
    is_from_a_writer: bool,
    /// The byte order of the machine that wrote it.
    order: Endianness,
}

/// The index with its version and checksum.
fn start(input: &[u8], order: Endianness) -> IResult<&[u8], (u32, WalIndex, Checksum), ()> {
    let word = || number::u32(order);
    // The size is unset until the first commit.
    let page_size = number::u16(order).map_opt(|size| PageSize::new(if size <= 1 { 1 << 16 } else { size.into() }));
    let salts = (number::be_u32, number::be_u32).map(|(first, second)| Salts(first, second));
    let checksum = (word(), word()).map(|(first, second)| Checksum(first, second));
    let (input, (version, _, commits, _, page_size, committed, pages)) =
        (word(), word(), word(), take(2_u8), page_size, word(), word()).parse(input)?;
    let (input, (_, salts, checksum, _, copied)) =
        (take(8_u8), salts, checksum, take(HEADER_LEN), word()).parse(input)?;
    let index = WalIndex { page_size, salts, committed, pages, copied, is_from_a_writer: commits != 0, order };
    Ok((input, (version, index, checksum)))
}

impl WalIndex {
    /// `None` unless both headers are sound and the same.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (header, second) = bytes.get(..2 * HEADER_LEN)?.split_at(HEADER_LEN);
        let orders = [(Endianness::Little, WordOrder::Little), (Endianness::Big, WordOrder::Big)];
        orders.into_iter().find_map(|(order, words)| {
            let (_, (version, index, checksum)) = start(bytes, order).ok()?;
            let is_sound = header == second && Checksum::default().over(&header[..SUMMED_LEN], words) == checksum;
            (version == VERSION && is_sound && index.copied <= index.committed).then_some(index)
        })
    }

    /// The page of the frame with this number, going by the `-shm` `file`.
    pub fn page_of(&self, file: &dyn ByteSource, frame: u32) -> Option<PageNo> {
        let word = FIRST_PAGE_WORD + u64::from(frame) - 1;
        let bytes = file.read(word / PAGES_IN_BLOCK * BLOCK_LEN + word % PAGES_IN_BLOCK * 4, 4);
        PageNo::new(number::u32::<_, ()>(self.order).parse(&*bytes).ok()?.1)
    }

    /// How many of the committed frames `wal` has. `None` if it is newer than the index, or has nothing to do with it.
    pub fn frames_in(&self, wal: Option<&Wal>) -> Option<u32> {
        let Some((wal, &salts)) = wal.and_then(|wal| Some((wal, wal.generations.first()?))) else { return Some(0) };
        if salts == self.salts {
            Some(wal.last_commit().map_or(0, |frame| frame.number)).filter(|&frames| frames <= self.committed)
        } else {
            (self.committed > 0 && self.salts.follows(salts)).then_some(0)
        }
    }

    /// A writer that is killed in mid-commit leaves frames that look damaged. It had not counted them yet.
    pub fn leave_out_unfinished(&self, wal: &mut Wal) {
        let Some((counted, rest)) = wal.frames.split_at_checked(self.committed as usize) else { return };
        let is_its_end = wal.generations.first() == Some(&self.salts)
            && counted.last().is_some_and(|it| it.is_current() && it.is_good_commit());
        let has_later_commit = rest.iter().any(|it| it.is_current() && it.is_good_commit());
        let is_damaged = wal.is_torn || rest.iter().any(|it| it.is_current() && it.integrity == Integrity::Destroyed);
        if self.is_from_a_writer && is_its_end && !has_later_commit && !is_damaged && wal.doubtful_tail() {
            wal.settle_end(self.committed as usize);
        }
    }

    /// Gives their pages back to the committed frames whose headers are destroyed, if `file` is right about all others.
    pub fn name_pages(&self, file: &dyn ByteSource, wal: &mut Wal) {
        let page_of = |frame| self.page_of(file, frame);
        let is_its_wal = wal.generations.first() == Some(&self.salts);
        let counted = wal.frames.len().min(if is_its_wal { self.committed as usize } else { 0 });
        let frames = &mut wal.frames[..counted];
        let mut verified = frames.iter().filter(|it| it.integrity == Integrity::Verified && it.is_current());
        if frames.iter().any(|it| it.page.is_none()) && verified.all(|it| it.page == page_of(it.number)) {
            frames.iter_mut().filter(|it| it.page.is_none()).for_each(|it| it.page = page_of(it.number));
        }
    }
}
