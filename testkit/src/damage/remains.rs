//! The pages of a wreck, as the best reader of its files would put them together.

use std::collections::BTreeSet;

use super::site::Site;
use crate::files::number_at;
use crate::logs::{self, FRAME_HEADER};

/// One image for each page number, with the logs applied and shifted bytes back in their places.
#[derive(Clone)]
pub(crate) struct Remains {
    /// Empty where the page is gone.
    pub pages: Vec<Vec<u8>>,
    /// Pages that gained or lost bytes in the files, so that a reader may not get these images back.
    pub shifted: BTreeSet<u32>,
    /// Where in the healthy file bytes were inserted or removed. A cut at the end is not among them.
    pub shifts: Vec<usize>,
    /// A committed frame is gone from the WAL, with the number of its page.
    pub log_has_gap: bool,
}

impl Remains {
    /// With the database's own logs.
    pub(super) fn of(site: &Site) -> Self {
        let size = site.truth.layout.page_size;
        let pages = site.main.chunks_exact(size).map(<[u8]>::to_vec).collect();
        let mut remains = Self { pages, shifted: BTreeSet::new(), shifts: Vec::new(), log_has_gap: false };
        for range in site.broken_ranges() {
            remains.shifts.extend((range.end < site.main.len()).then_some(range.start));
            let touched = range.start / size..range.end.div_ceil(size).max(range.start / size + 1);
            for index in touched.take_while(|&index| index < site.main.len() / size) {
                remains.shifted.insert(index as u32 + 1);
                let page = &mut remains.pages[index];
                let gone = range.start.saturating_sub(index * size)..(range.end - index * size).min(size);
                match gone.len() {
                    // One byte is a CR before an LF, which can be put back.
                    0 | 1 => {}
                    len if len == size => page.clear(),
                    _ => page.iter_mut().take(gone.end).skip(gone.start).for_each(|byte| *byte = !*byte),
                }
            }
        }
        if let (Some(written), Some(found)) = (&site.truth.files.wal, &site.wal) {
            remains.apply_wal(written, found, size);
        }
        if let (Some(written), Some(found)) = (&site.truth.files.journal, &site.journal) {
            remains.roll_back(written, found, size);
        }
        remains
    }

    /// With a stale log applied as well, if one lies beside the file.
    pub(super) fn under_stale_log(&self, site: &Site) -> Option<Self> {
        let (log, size) = (site.truth.stale_log.as_ref()?, site.truth.layout.page_size);
        let mut remains = self.clone();
        if site.wal.as_ref() == Some(log) {
            remains.apply_wal(log, log, size);
        } else if site.journal.as_ref() == Some(log) {
            remains.roll_back(log, log, size);
        } else {
            return None;
        }
        Some(remains)
    }

    fn apply_wal(&mut self, written: &[u8], found: &[u8], size: usize) {
        for frame in logs::committed_frames(&written[..found.len().min(written.len())], size) {
            let (at, data) = (frame.offset, frame.offset + FRAME_HEADER);
            if found[at..at + 4] == written[at..at + 4] {
                self.put(frame.page, &found[data..data + size]);
            } else {
                self.log_has_gap = true;
            }
            if frame.commits {
                self.pages.resize(number_at(written, at + 4, 4), Vec::new());
            }
        }
    }

    fn roll_back(&mut self, written: &[u8], found: &[u8], size: usize) {
        let records = logs::replayed_pages(written, size);
        for &(page, at) in &records {
            self.put(page, &found[at..at + size]);
        }
        if !records.is_empty() {
            self.pages.resize(number_at(written, 16, 4), Vec::new());
        }
    }

    fn put(&mut self, number: u32, bytes: &[u8]) {
        self.pages.resize(self.pages.len().max(number as usize), Vec::new());
        self.pages[number as usize - 1] = bytes.to_vec();
        self.shifted.remove(&number);
    }

    pub fn page(&self, number: u32) -> Option<&[u8]> {
        self.pages.get((number as usize).checked_sub(1)?).map(Vec::as_slice).filter(|page| !page.is_empty())
    }
}
