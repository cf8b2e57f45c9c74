//! Finding pages that are not in their places. The HMAC covers a page's number, so each one says which it is.

use std::ops::Range;

use super::looks::{starts_as_a_page, starts_as_btree};
use crate::codec::{Cipher, is_uniform};
use crate::format::{ByteSource, PageNo};

/// Page numbers that are tried far from the expected one, in the whole file: about two seconds' worth.
const FAR_TRIES: u64 = 4 << 20;
/// So many numbers on either side of the expected one are always tried.
const NEAR: u32 = 64;
/// After so many pages' lengths without a find, one more is skipped between two that are searched.
const MISSES_PER_SKIP: u64 = 8;

/// Pages that follow each other and pass their checks.
#[derive(Clone, Copy)]
pub struct Run {
    pub first: PageNo,
    pub count: u32,
    pub offset: u64,
}

struct Search<'a> {
    main: &'a dyn ByteSource,
    cipher: &'a Cipher,
    size: u64,
    last_page: u32,
    seeks_first_page: bool,
    far_tries: u64,
    /// By how many bytes the last run that was found has moved.
    shift: i64,
}

/// The runs in the parts of the file where no page passes in its own place, in the order of their offsets.
pub fn moved_pages(main: &dyn ByteSource, cipher: &Cipher, passes: &[bool]) -> Vec<Run> {
    let size = u64::from(cipher.geometry.page_size.get());
    let last_page = (passes.len() as u32).saturating_mul(2).saturating_add(NEAR);
    let seeks_first_page = passes.first() != Some(&true);
    let mut search = Search { main, cipher, size, last_page, seeks_first_page, far_tries: FAR_TRIES, shift: 0 };
    let (mut runs, mut start) = (Vec::new(), 0);
    for stretch in passes.chunk_by(|a, b| a == b) {
        let end = start + stretch.len() as u64 * size;
        match stretch[0] {
            true => search.shift = 0,
            false => search.within(start..end.min(main.size()), &mut runs),
        }
        start = end;
    }
    runs
}

impl Search<'_> {
    fn within(&mut self, mut bytes: Range<u64>, runs: &mut Vec<Run>) {
        let (mut at, mut misses) = (bytes.start, 0);
        while at + self.size <= bytes.end {
            let window = self.main.read(at, (bytes.end - at).min(2 * self.size - 1) as usize);
            let mut pages = (at..).zip(window.windows(self.size as usize));
            match pages.find_map(|(offset, stored)| Some((self.identify(offset, stored)?, offset))) {
                Some((page, offset)) => {
                    let run = self.extend(page, offset, &bytes);
                    self.shift = offset as i64 - (page.index() as u64 * self.size) as i64;
                    bytes.start = run.offset + u64::from(run.count) * self.size;
                    (at, misses) = (bytes.start, 0);
                    runs.push(run);
                }
                // What is skipped is not lost, as a run is followed backwards too.
                None => (at, misses) = (at + self.size * (1 + misses / MISSES_PER_SKIP), misses + 1),
            }
        }
    }

    /// The number under which these bytes pass the check.
    fn identify(&mut self, offset: u64, stored: &[u8]) -> Option<PageNo> {
        // Only page 1 is laid out differently, so any other number will do until the right one is known.
        let (cipher, later) = (self.cipher, PageNo::from_index(1));
        if self.seeks_first_page
            && starts_as_btree(cipher, PageNo::FIRST, stored)
            && cipher.passes(PageNo::FIRST, stored)
        {
            return Some(PageNo::FIRST);
        }
        if stored.first_chunk().is_some_and(is_uniform) || !starts_as_a_page(cipher, later, stored, self.last_page) {
            return None;
        }
        let check = cipher.check(later, stored)?;
        let expected = (offset.saturating_add_signed(-self.shift) / self.size + 1).min(self.last_page.into()) as u32;
        let distances = (0..self.last_page).take_while(|&distance| {
            self.far_tries = self.far_tries.saturating_sub(2);
            distance <= NEAR || self.far_tries > 0
        });
        let numbers = distances.flat_map(|far| [expected.checked_sub(far), expected.checked_add(far + 1)]).flatten();
        let mut pages = numbers.filter(|number| (2..=self.last_page).contains(number)).filter_map(PageNo::new);
        pages.find(|&page| check.passes(&[], page, stored))
    }

    fn extend(&self, page: PageNo, offset: u64, bytes: &Range<u64>) -> Run {
        let passes = |number: Option<u32>, offset: u64| {
            let page = number.and_then(PageNo::new);
            page.is_some_and(|page| self.cipher.passes(page, &self.main.read(offset, self.size as usize)))
        };
        let (room_before, room_after) = ((offset - bytes.start) / self.size, (bytes.end - offset) / self.size - 1);
        let before = (1..=room_before)
            .take_while(|&by| passes(page.get().checked_sub(by as u32), offset - by * self.size))
            .count();
        let after = (1..=room_after)
            .take_while(|&by| passes(page.get().checked_add(by as u32), offset + by * self.size))
            .count();
        Run {
            first: PageNo::from_index(page.index() - before),
            count: (before + 1 + after) as u32,
            offset: offset - before as u64 * self.size,
        }
    }
}
