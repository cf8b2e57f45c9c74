//! Giving each page its place in the main file: where it passes its check, or else beside its neighbours.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::search::{self, Run};
use super::splice::Splicer;
use crate::codec::Cipher;
use crate::finding::{Code, Finding, Findings};
use crate::format::{ByteSource, PageNo};
use crate::pager::{Flaw, Flaws, Grid, Place, Segment};
use crate::progress::{Progress, Stage};
use crate::words::counted;

/// Pages for each task: enough that handing it to a thread costs little beside it.
const BATCH: usize = 64;

const RIVALLED: Flaw =
    Flaw { reason: "another version of this page lies elsewhere in the file, and may be newer", ..Flaw::FAILED };

struct Placer<'a> {
    main: &'a dyn ByteSource,
    cipher: &'a Cipher,
    size: u64,
    /// For each page's own place, whether it passes there.
    passes: Vec<bool>,
    runs: Vec<Run>,
}

/// Checks every page once.
pub fn place(
    main: &dyn ByteSource,
    cipher: &Cipher,
    findings: &mut Findings,
    progress: &dyn Progress,
) -> (Grid, Flaws) {
    let (page_size, size) = (cipher.geometry.page_size, u64::from(cipher.geometry.page_size.get()));
    let mut passes = vec![false; Grid::regular(page_size, main.size()).page_count() as usize];
    progress.begin(Stage::Scan, passes.len() as u64);
    passes.par_chunks_mut(BATCH).enumerate().for_each(|(batch, passes)| {
        for (index, passes) in (batch * BATCH..).zip(passes.iter_mut()) {
            *passes = cipher.passes(PageNo::from_index(index), &main.read(index as u64 * size, size as usize));
        }
        progress.advance(passes.len() as u64);
    });
    let runs = if cipher.has_mac() { search::moved_pages(main, cipher, &passes) } else { Vec::new() };
    let (placer, mut flaws) = (Placer { main, cipher, size, passes, runs }, Flaws::default());
    let mut offsets = placer.place_passing(&mut flaws, findings);
    placer.place_failing(&mut offsets, &mut flaws);

    let mut segments: Vec<Segment> = Vec::new();
    for (index, offset) in offsets.into_iter().enumerate().filter_map(|(index, offset)| Some((index, offset?))) {
        let goes_on = |it: &&mut Segment| {
            it.first.index() + it.count as usize == index && it.offset + u64::from(it.count) * size == offset
        };
        match segments.last_mut().filter(goes_on) {
            Some(last) => last.count += 1,
            None => segments.push(Segment { first: PageNo::from_index(index), count: 1, offset }),
        }
    }
    (Grid::new(page_size, segments, BTreeMap::new(), BTreeMap::new()), flaws)
}

impl Placer<'_> {
    /// The offset of each page that passes somewhere.
    fn place_passing(&self, flaws: &mut Flaws, findings: &mut Findings) -> Vec<Option<u64>> {
        let mut offsets: Vec<_> =
            (0..).zip(&self.passes).map(|(at, passes)| passes.then_some(at * self.size)).collect();
        let mut shift = 0;
        for run in &self.runs {
            let pages = (run.first.index()..).take(run.count as usize);
            offsets.resize(offsets.len().max(run.first.index() + run.count as usize), None);
            let mut is_copy = true;
            for (index, offset) in pages.zip((run.offset..).step_by(self.size as usize)) {
                let (page, known) = (PageNo::from_index(index), *offsets[index].get_or_insert(offset));
                is_copy &= known != offset;
                if known != offset && self.decrypted(page, known) != self.decrypted(page, offset) {
                    flaws.insert((page, Place::Main), RIVALLED);
                }
            }
            findings.extend(self.finding(run, is_copy, &mut shift));
        }
        offsets
    }

    /// `shift` is that of the pages before.
    fn finding(&self, run: &Run, is_copy: bool, shift: &mut i64) -> Option<Finding> {
        let (first, here) = (run.first, PageNo::from_index((run.offset / self.size) as usize));
        let finding = if is_copy {
            let pages = counted(run.count.into(), "page");
            Finding::new(Code::PageCopy, format!("the HMAC shows a copy here of {pages}, from page {first} on"))
                .page(here)
        } else if run.count == 1 && run.offset.is_multiple_of(self.size) {
            Finding::new(Code::PageMisplaced, format!("the HMAC shows that page {first} lies here")).page(here)
        } else {
            let now = run.offset as i64 - (first.index() as u64 * self.size) as i64;
            let by = Some(now - std::mem::replace(shift, now)).filter(|&by| by != 0)?;
            let (bytes, way) = (counted(by.unsigned_abs(), "byte"), if by > 0 { "inserted" } else { "removed" });
            Finding::new(Code::BytesShifted, format!("the HMACs show {bytes} {way} before this page")).page(first)
        };
        Some(finding.offset(run.offset))
    }

    fn decrypted(&self, page: PageNo, offset: u64) -> Vec<u8> {
        let mut bytes = self.main.read(offset, self.size as usize).into_owned();
        self.cipher.decrypt(page, &mut bytes);
        bytes
    }

    /// Whether the file has this byte, and no page that passes does.
    fn is_unclaimed(&self, offset: u64) -> bool {
        let before = self.runs[..self.runs.partition_point(|run| run.offset <= offset)].last();
        self.passes.get((offset / self.size) as usize) == Some(&false)
            && offset < self.main.size()
            && before.is_none_or(|run| offset >= run.offset + u64::from(run.count) * self.size)
    }

    /// A page whose place another has taken gets none.
    fn place_failing(&self, offsets: &mut Vec<Option<u64>>, flaws: &mut Flaws) {
        let (splicer, mut end_of_previous) = (Splicer::new(self.cipher), Some(0));
        for index in 0.. {
            let start = end_of_previous.filter(|&start| self.is_unclaimed(start));
            if index == offsets.len() {
                let Some(_) = start else { break };
                offsets.push(None);
            }
            if offsets[index].is_none() {
                let page = PageNo::from_index(index);
                let end =
                    offsets.get(index + 1).copied().flatten().filter(|&end| end > 0 && self.is_unclaimed(end - 1));
                let elsewhere = [end.and_then(|end| end.checked_sub(self.size)), Some(index as u64 * self.size)];
                offsets[index] = start.or(elsewhere.into_iter().flatten().find(|&start| self.is_unclaimed(start)));
                let bytes = start.zip(end).map(|(start, end)| start..end);
                let flaw = match bytes.filter(|it| !it.is_empty() && it.end - it.start != self.size) {
                    Some(bytes) => splicer.join(page, self.main, bytes),
                    None => Flaw::FAILED,
                };
                flaws.extend(offsets[index].map(|_| ((page, Place::Main), flaw)));
            }
            end_of_previous = offsets[index].map(|offset| offset + self.size);
        }
    }
}
