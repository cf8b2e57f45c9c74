//! Telling a damaged WAL frame from the start of frames that SQLite has abandoned.
//!
//! After a torn write SQLite drops the log from the bad frame on, and writes new commits there under the same salts.
//! The first old frame behind the new ones then fails its checksum although it is intact, and those after it pass.
//! A frame with damaged data leaves the very same pattern of checksums, so only the pages can tell the two apart.

use std::borrow::Cow;
use std::ops::Range;

use crate::btree::{BtreePage, header_offset};
use crate::format::{ByteSource, Geometry, HEADER_LEN, Header, PageNo, u32_at};
use crate::pager::looks_like_pointer_map;
use crate::wal::{Correction, FailedFrame, Frame, Integrity, Wal};

/// Each break costs a pass over the list of frames. A log with more of them is plainly damaged.
const EXAMINED_BREAKS: usize = 64;
/// Earlier images that a frame is compared with. The newest may be from after the frames were abandoned.
const EARLIER_IMAGES: usize = 4;
/// Runs of differing bytes that are taken from another image, one at a time, to see if the checksum then holds.
const TRIED_RUNS: usize = 32;
/// One byte of noise in 256 equals what it replaced, so differences this close together are one run.
const RUN_GAP: usize = 2;
/// Damage of up to so many adjacent bytes can be ruled out by the checksum: half of its bits are left as the check.
pub const CHECKABLE_RUN: usize = 4;
/// Bytes that are judged together as noise or filler.
const WINDOW: usize = 48;
/// Of those, noise has 44 different values and 24 with the high bit, give or take 2 and 4. Text has far fewer of both.
const NOISE_VALUES: usize = 36;
const NOISE_HIGH_BYTES: usize = 10;
/// A run of one value that is longer than any number.
const FILLER_RUN: usize = 9;

const UNDECIDED_READ: &str = "a WAL frame fails its checksum, and the commits behind it may be ones that SQLite had \
    abandoned after a torn write; they were applied";
const UNDECIDED_LEFT: &str = "a WAL frame fails its checksum, probably because SQLite had abandoned it after a torn \
    write; the commits behind it were left out, as SQLite leaves them";
pub const MISNUMBERED: &str = "a WAL frame fails its checksum, and would pass with another page number; that page may \
    be out of date";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    Damage,
    ProbablyDamage,
    ProbablyAbandoned,
    Abandoned,
}

/// Ends `wal` where a later transaction has started to write over abandoned frames.
pub fn end_at_overwrite(wal: &mut Wal) {
    if let Some(at) = wal.unfinished_overwrite() {
        wal.add_doubt(UNDECIDED_LEFT);
        wal.abandon_from(at);
    }
}

/// Ends `wal` where its frames were abandoned, and marks it as doubtful where that cannot be told.
pub fn settle(wal: &mut Wal, file: &dyn ByteSource, main: &dyn ByteSource, geometry: &Geometry) {
    for at in wal.breaks().into_iter().take(EXAMINED_BREAKS) {
        let cause = Break::at(wal, at, file, main, geometry).map_or(Cause::Damage, |it| it.cause());
        match cause {
            Cause::Damage | Cause::Abandoned => {}
            Cause::ProbablyDamage => wal.add_doubt(UNDECIDED_READ),
            Cause::ProbablyAbandoned => wal.add_doubt(UNDECIDED_LEFT),
        }
        if matches!(cause, Cause::ProbablyAbandoned | Cause::Abandoned) {
            return wal.abandon_from(at);
        }
    }
}

/// Marks `wal` as doubtful if a frame that fails may be the last image of another page than the one it names.
pub fn doubt_page_numbers(wal: &mut Wal, file: &dyn ByteSource, main: &dyn ByteSource, geometry: &Geometry) {
    let may_be_misnumbered = |at| Break::at(wal, at, file, main, geometry).is_some_and(|it| it.may_be_misnumbered());
    if wal.doubt().is_none() && wal.failed_frames().into_iter().take(EXAMINED_BREAKS).any(may_be_misnumbered) {
        wal.add_doubt(MISNUMBERED);
    }
}

/// A frame that fails, with the other images of its page.
struct Break<'a> {
    frame: FailedFrame,
    page: PageNo,
    before: &'a [Frame],
    /// From the frame that fails on.
    after: &'a [Frame],
    /// The newest first.
    earlier: Vec<Cow<'a, [u8]>>,
    next: Option<Cow<'a, [u8]>>,
    file: &'a dyn ByteSource,
    main_header: Header,
    geometry: &'a Geometry,
}

impl<'a> Break<'a> {
    fn at(
        wal: &'a Wal,
        at: usize,
        file: &'a dyn ByteSource,
        main: &'a dyn ByteSource,
        geometry: &'a Geometry,
    ) -> Option<Self> {
        let (size, (before, after)) = (wal.page_size.bytes(), wal.frames.split_at(at));
        let (page, after) = (after.first()?.page?, &after[..after.partition_point(Frame::is_current)]);
        let is_image = |it: &&Frame| it.page == Some(page) && it.integrity == Integrity::Verified;
        let read = |frame: &Frame| file.read(frame.data_offset, size);
        let in_main = main.read(page.index() as u64 * size as u64, size);
        let earlier = before.iter().rev().filter(is_image).take(EARLIER_IMAGES).map(read).chain([in_main]);
        Some(Self {
            frame: wal.failed_frame(file, at)?,
            earlier: earlier.filter(|image| image.len() == size).collect(),
            next: after.iter().find(is_image).map(read).filter(|image| image.len() == size),
            main_header: Header::new(&main.read(0, HEADER_LEN)),
            page,
            before,
            after,
            file,
            geometry,
        })
    }

    fn cause(&self) -> Cause {
        let follows_commit = self.before.last().is_some_and(|frame| frame.commit_size.is_some());
        let corrections = self.frame.small_corrections(CHECKABLE_RUN);
        if self.is_mended_by_another_image() {
            Cause::Damage
        } else if self.size_jumps() && !corrections.contains(&Correction::Header) {
            Cause::Abandoned
        } else if self.is_malformed() || self.has_foreign_window() {
            Cause::Damage
        } else if !follows_commit || corrections.iter().any(|it| self.is_credible(it)) || self.has_filler() {
            Cause::ProbablyDamage
        } else if self.is_intact() {
            Cause::Abandoned
        } else if self.new_windows().any(|window| is_noise(&self.frame.page[window])) {
            Cause::ProbablyDamage
        } else {
            Cause::ProbablyAbandoned
        }
    }

    fn may_be_misnumbered(&self) -> bool {
        let last_size = self.after.iter().rev().find_map(|frame| frame.commit_size.filter(|_| frame.committed));
        let is_replaced = |page| self.after.iter().any(|it| it.page == Some(page) && it.committed && !it.is_damaged());
        let other = self.frame.other_page().filter(|page| Some(page.get()) <= last_size);
        other.is_some_and(|page| !is_replaced(page)) && !self.is_mended_by_another_image()
    }

    /// The images just after and just before the frame.
    fn neighbours(&self) -> impl Iterator<Item = &[u8]> {
        self.next.iter().chain(self.earlier.first()).map(|image| &image[..])
    }

    /// Whether no other image has this byte.
    fn is_new(&self, at: usize) -> bool {
        self.next.iter().chain(&self.earlier).all(|image| image[at] != self.frame.page[at])
    }

    /// Whether the images before and after agree on this byte, and only the frame differs.
    fn is_exception(&self, at: usize) -> bool {
        let both = self.next.as_ref().zip(self.earlier.first());
        both.is_some_and(|(next, earlier)| next[at] == earlier[at] && next[at] != self.frame.page[at])
    }

    /// Whether the checksum holds once some bytes are taken from a neighbour, which proves that they are damaged.
    fn is_mended_by_another_image(&self) -> bool {
        let page = &self.frame.page;
        self.neighbours().any(|other| {
            let holds = |is_taken: &dyn Fn(usize) -> bool| {
                let mended: Vec<_> =
                    (0..page.len()).map(|at| if is_taken(at) { other[at] } else { page[at] }).collect();
                self.frame.holds_with(&mended)
            };
            let mut differences = runs(page.len(), |at| page[at] != other[at]).into_iter().take(TRIED_RUNS);
            holds(&|at| self.is_exception(at))
                || holds(&|at| self.is_new(at))
                || differences.any(|run| holds(&|at| run.contains(&at)))
        })
    }

    /// Whether the database's size changes across the break as it cannot within one history.
    fn size_jumps(&self) -> bool {
        let is_commit = |frame: &Frame| frame.commit_size.is_some() && frame.integrity == Integrity::Verified;
        let ends = self.before.iter().rposition(is_commit).zip(self.after.iter().position(is_commit));
        let Some((last, next)) = ends else { return false };
        let (old, new) = (self.before[last].commit_size, self.after[next].commit_size);
        // A transaction that changes the size writes the new one to page 1.
        let mut between = self.before[last + 1..].iter().chain(&self.after[..=next]);
        match between.rfind(|frame| frame.page.is_none_or(|page| page == PageNo::FIRST)) {
            None => old != new,
            // Only auto-vacuum and VACUUM, which changes the schema cookie, make a database smaller.
            Some(frame) if frame.integrity == Integrity::Verified && new < old => {
                let header = Header::new(&self.file.read(frame.data_offset, HEADER_LEN));
                header.largest_root() == 0 && header.schema_cookie() == self.main_header.schema_cookie()
            }
            Some(_) => false,
        }
    }

    fn as_btree(&self) -> Option<BtreePage<'_>> {
        BtreePage::parse(&self.frame.page, header_offset(self.page), self.geometry).filter(|page| page.tiles(|_| ()))
    }

    /// Whether it is no page that SQLite writes. Overflow pages and trunks start with a page number, or with 0.
    fn is_malformed(&self) -> bool {
        let last_page = self.after.iter().filter_map(|frame| frame.commit_size).max();
        let starts_with_link = u32_at(&self.frame.page, 0) <= last_page;
        self.as_btree().is_none()
            && !starts_with_link
            && !looks_like_pointer_map(&self.frame.page[..self.geometry.usable()])
    }

    /// The windows of which nearly every byte is in no other image.
    fn new_windows(&self) -> impl Iterator<Item = Range<usize>> {
        let long = runs(self.frame.page.len(), |at| self.is_new(at)).into_iter().filter(|run| run.len() >= WINDOW);
        long.flat_map(|run| (run.start..=run.end - WINDOW).map(|start| start..start + WINDOW))
    }

    /// Whether noise or filler lies where the page holds neither, before or after. A page of zeros may be a freed one.
    fn has_foreign_window(&self) -> bool {
        let is_foreign = |bytes: &[u8]| is_noise(bytes) || is_filler(bytes);
        let (page, nearest) = (&self.frame.page, self.neighbours().next());
        let stands_out = |window: Range<usize>| {
            is_foreign(&page[window.clone()]) && nearest.is_some_and(|other| !is_foreign(&other[window]))
        };
        !is_filler(page) && self.new_windows().any(stands_out)
    }

    /// Whether the used part has zeros or ones that the nearest image lacks. An earlier image's unused space can match
    /// those by chance, so it does not vouch for them.
    fn has_filler(&self) -> bool {
        let (page, from) = (&self.frame.page, self.as_btree().map_or(0, |page| page.header.content_start));
        let differs =
            |window: Range<usize>| self.neighbours().next().is_some_and(|it| it[window.clone()] != page[window]);
        let mut windows = (from..page.len().saturating_sub(FILLER_RUN - 1)).map(|start| start..start + FILLER_RUN);
        windows.any(|window| is_filler(&page[window.clone()]) && differs(window))
    }

    /// A byte that is the same before, in and after the frame is not the damaged one.
    fn is_credible(&self, correction: &Correction) -> bool {
        let may_be_damaged = |&at: &usize| {
            self.neighbours().count() == 0 || self.neighbours().any(|other| other[at] != self.frame.page[at])
        };
        match correction {
            Correction::Header => true,
            Correction::Page(offsets) => offsets.iter().all(may_be_damaged),
        }
    }

    /// Whether other images vouch for every byte, but for runs so short that a correction would have shown them.
    fn is_intact(&self) -> bool {
        let len = self.frame.page.len();
        self.next.is_some()
            && self.after.get(1).is_some_and(|frame| frame.integrity == Integrity::Verified)
            && !(0..len).any(|at| self.is_exception(at))
            && runs(len, |at| self.is_new(at)).iter().all(|run| run.len() <= CHECKABLE_RUN)
    }
}

/// The runs of offsets below `len` that are `wanted`, with small gaps closed.
fn runs(len: usize, wanted: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for at in (0..len).filter(|&at| wanted(at)) {
        match runs.last_mut().filter(|run| at - run.end <= RUN_GAP) {
            Some(run) => run.end = at + 1,
            None => runs.push(at..at + 1),
        }
    }
    runs
}

fn is_noise(window: &[u8]) -> bool {
    let mut seen = [false; 256];
    let values = window.iter().filter(|&&byte| !std::mem::replace(&mut seen[usize::from(byte)], true)).count();
    values >= NOISE_VALUES && window.iter().filter(|&&byte| byte >= 0x80).count() >= NOISE_HIGH_BYTES
}

/// What disks and flash memory give for a block that was never written.
fn is_filler(bytes: &[u8]) -> bool {
    [0, 0xff].iter().any(|fill| bytes.iter().all(|byte| byte == fill))
}
