//! Damage to WALs and journals.

use std::ops::Range;

use super::Fill;
use super::site::{Home, Site, replace};
use crate::logs::{FRAME_HEADER, Frame, committed_frames};
use crate::{Ending, Role, Script, Settings, Truth};

impl Site<'_> {
    fn frames(&self) -> Vec<Frame> {
        committed_frames(self.truth.files.wal.as_deref().unwrap_or_default(), self.truth.layout.page_size)
    }

    /// The frames before the last transaction.
    fn earlier_frames(&self) -> Vec<Frame> {
        let mut frames = self.frames();
        frames.pop();
        frames.truncate(frames.iter().rposition(|frame| frame.commits).map_or(0, |last| last + 1));
        frames
    }

    fn is_newest(&self, frame: &Frame) -> bool {
        self.homes.get(frame.page as usize - 1) == Some(&Home::Wal(frame.offset + FRAME_HEADER))
    }

    pub fn ruin_wal(&mut self, range: Range<usize>, fill: Fill) -> Option<()> {
        replace(self.wal.as_mut()?, range.start, &fill.bytes(range.len(), self.choices))
    }

    pub fn ruin_wal_checksum(&mut self) -> Option<()> {
        let at = self.choices.pick(self.earlier_frames())?.offset;
        self.ruin_wal(at + 16..at + FRAME_HEADER, Fill::Noise)
    }

    pub fn ruin_superseded_frame(&mut self) -> Option<()> {
        let superseded: Vec<_> = self.earlier_frames().into_iter().filter(|frame| !self.is_newest(frame)).collect();
        let at = self.choices.pick(superseded)?.offset + FRAME_HEADER;
        self.ruin_wal(at + 200..at + 264, Fill::Noise)
    }

    pub fn ruin_frame(&mut self, fill: Fill) -> Option<()> {
        let holds_rows =
            |frame: &Frame| self.is_newest(frame) && self.role(self.truth.layout.page(frame.page)) == Some(Role::Data);
        let candidates: Vec<_> = self.earlier_frames().into_iter().filter(holds_rows).collect();
        let frame = self.choices.pick(candidates)?;
        self.homes[frame.page as usize - 1] = Home::Nowhere;
        self.ruin_wal(frame.offset..frame.offset + FRAME_HEADER + self.truth.layout.page_size, fill)
    }

    pub fn cut_wal(&mut self) -> Option<()> {
        let frames = self.frames();
        self.wal.as_mut()?.truncate(frames.last()?.offset + FRAME_HEADER + 100);
        // Without its commit frame, nothing of the last transaction counts.
        for frame in &frames[self.earlier_frames().len()..] {
            if let Some(home) = self.homes.get_mut(frame.page as usize - 1) {
                *home = Home::Nowhere;
            }
        }
        Some(())
    }

    pub fn ruin_journal(&mut self, range: Range<usize>, fill: Fill) -> Option<()> {
        replace(self.journal.as_mut()?, range.start, &fill.bytes(range.len(), self.choices))
    }

    pub fn ruin_record(&mut self, fill: Fill) -> Option<()> {
        let journaled = self.truth.layout.pages.iter().zip(&self.homes).filter_map(|(page, home)| match home {
            Home::Journal(at) if self.role(page) == Some(Role::Data) => Some((page.number, *at)),
            _ => None,
        });
        let candidates: Vec<_> = journaled.collect();
        let (page, at) = self.choices.pick(candidates)?;
        self.homes[page as usize - 1] = Home::Nowhere;
        self.ruin_journal(at..at + self.truth.layout.page_size, fill)
    }

    /// Puts a log beside a closed database: a WAL if it is in WAL mode, and a journal if not.
    pub fn plant_log(&mut self, log: Option<Vec<u8>>) -> Option<()> {
        let slot = if self.truth.ending == Ending::Checkpointed { &mut self.wal } else { &mut self.journal };
        let log = log?;
        slot.is_none().then(|| *slot = Some(log))
    }

    /// The live log of another application's database with the same page size.
    pub fn foreign_log(&self) -> Option<Vec<u8>> {
        let page_size = self.truth.layout.page_size;
        let readings = |count: usize| {
            format!(
                "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {count})
                 INSERT INTO readings SELECT i * 0.25, i % 9, x'c0ffee', -i, i * i, 'probe', NULL, 1, 0, 2.5 FROM n;"
            )
        };
        let script = Script {
            settings: Settings::with_page_size(page_size),
            past: vec![format!("CREATE TABLE readings (a, b, c, d, e, f, g, h, i, j); {}", readings(page_size / 10))],
            recent: vec![format!("UPDATE readings SET b = b + 100; {}", readings(page_size / 20))],
            unfinished: format!("UPDATE readings SET b = -b; {}", readings(page_size / 20)),
        };
        match self.truth.ending {
            Ending::Checkpointed => Truth::build(&script, Ending::PendingWal).files.wal,
            _ => Truth::build(&script, Ending::HotJournal).files.journal,
        }
    }
}
