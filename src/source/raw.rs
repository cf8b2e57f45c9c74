//! An open file whose reads cannot fail: what is unreadable is zeros, and is recorded.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::format::ByteSource;
use crate::platform::{self, Map};

const SECTOR: u64 = crate::format::SECTOR as u64;

pub struct RawFile {
    file: File,
    size: u64,
    map: Option<Map>,
    /// Ranges that plain reads failed on: the end for each start. They neither overlap nor touch.
    failed: Mutex<BTreeMap<u64, u64>>,
    injected: Vec<Range<u64>>,
}

impl RawFile {
    /// Reads that touch the sectors of an `injected` range fail as on a bad disk.
    pub fn new(mut file: File, no_mmap: bool, injected: &[Range<u64>]) -> io::Result<Self> {
        // The metadata of a block device gives no size.
        let size = file.seek(SeekFrom::End(0))?;
        let map = if no_mmap || !injected.is_empty() { None } else { Map::new(&file, size) };
        let sectors = |bad: &Range<u64>| bad.start / SECTOR * SECTOR..bad.end.min(size).next_multiple_of(SECTOR);
        Ok(Self { file, size, map, failed: Mutex::default(), injected: injected.iter().map(sectors).collect() })
    }

    /// What has been read as zeros so far, in order.
    pub fn unreadable(&self) -> Vec<Range<u64>> {
        let failed = || self.failed().iter().map(|(&start, &end)| start..end).collect();
        merged(self.map.as_ref().map_or_else(failed, Map::faults))
    }

    /// As [`ByteSource::read`], but past the map wherever that works.
    pub fn read_once(&self, offset: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; self.size.saturating_sub(offset).min(len as u64) as usize];
        if self.map.is_some() && self.try_read(&mut bytes, offset) { bytes } else { self.read(offset, len).into() }
    }

    fn failed(&self) -> MutexGuard<'_, BTreeMap<u64, u64>> {
        self.failed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A range that failed once is not tried again: a dying disk is slow to fail, and must give one answer.
    fn try_read(&self, buffer: &mut [u8], offset: u64) -> bool {
        let end = offset + buffer.len() as u64;
        let known_bad = self.failed().range(..end).next_back().is_some_and(|(_, &bad_end)| bad_end > offset);
        let injected = self.injected.iter().any(|bad| bad.start < end && offset < bad.end);
        !known_bad && !injected && platform::read_at(&self.file, buffer, offset).is_ok()
    }

    fn read_plainly(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        if bytes.is_empty() || self.try_read(&mut bytes, range.start) {
            return bytes;
        }
        let first = range.start / SECTOR * SECTOR;
        bytes = vec![0; (range.end.next_multiple_of(SECTOR).min(self.size) - first) as usize];
        for (sector, start) in bytes.chunks_mut(SECTOR as usize).zip((first..).step_by(SECTOR as usize)) {
            if !self.try_read(sector, start) {
                sector.fill(0);
                self.record(start..start + sector.len() as u64);
            }
        }
        bytes.truncate((range.end - first) as usize);
        bytes.split_off((range.start - first) as usize)
    }

    fn record(&self, sector: Range<u64>) {
        let mut failed = self.failed();
        let end = failed.remove(&sector.end).unwrap_or(sector.end);
        match failed.range_mut(..=sector.start).next_back() {
            Some((_, before)) if *before >= sector.start => *before = end.max(*before),
            _ => drop(failed.insert(sector.start, end)),
        }
    }
}

impl ByteSource for RawFile {
    fn size(&self) -> u64 {
        self.size
    }

    #[inline]
    fn read(&self, offset: u64, len: usize) -> Cow<'_, [u8]> {
        let range = offset.min(self.size)..offset.saturating_add(len as u64).min(self.size);
        match &self.map {
            Some(map) => Cow::Borrowed(&map.bytes()[range.start as usize..range.end as usize]),
            None => Cow::Owned(self.read_plainly(range)),
        }
    }
}

/// The same bytes as the fewest ranges, in order.
pub fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

/// What `ranges` have in common with `part`, counted from its start.
pub fn ranges_within(ranges: &[Range<u64>], part: &Range<u64>) -> Vec<Range<u64>> {
    let within = |offset: u64| offset.clamp(part.start, part.end) - part.start;
    ranges.iter().map(|range| within(range.start)..within(range.end)).filter(|range| !range.is_empty()).collect()
}

/// All of `source`, a piece at a time.
pub fn pieces(source: &(impl ByteSource + ?Sized)) -> impl Iterator<Item = Cow<'_, [u8]>> {
    const PIECE: usize = 1 << 20;
    (0..source.size()).step_by(PIECE).map(|offset| source.read(offset, PIECE))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn file_of(len: usize) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; len]).unwrap();
        file
    }

    #[test]
    fn a_file_that_shrinks_reads_as_zeros_with_or_without_a_map() {
        const KEPT: usize = 1 << 16;
        for no_mmap in [false, true] {
            let file = file_of(3 * KEPT + 100);
            let raw = RawFile::new(file.try_clone().unwrap(), no_mmap, &[]).unwrap();
            file.set_len(KEPT as u64).unwrap();
            assert!(*raw.read(0, usize::MAX) == [vec![7; KEPT], vec![0; 2 * KEPT + 100]].concat());
            assert_eq!(raw.unreadable(), vec![KEPT as u64..raw.size(); 1]);
        }
    }

    #[test]
    fn a_read_error_costs_only_its_sectors() {
        let raw = RawFile::new(file_of(4000), false, &[600..1100, 3999..4000]).unwrap();
        assert_eq!(*raw.read(1530, 8), [0, 0, 0, 0, 0, 0, 7, 7]);
        assert_eq!(*raw.read(0, 5000), [vec![7; 512], vec![0; 1024], vec![7; 2048], vec![0; 416]].concat());
        assert_eq!(raw.unreadable(), [512..1536, 3584..4000]);
        assert!(raw.read(u64::MAX, 9).is_empty());
    }
}
