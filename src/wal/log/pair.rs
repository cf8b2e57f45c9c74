//! Putting the two logs of a database in wal2 mode in order.
//!
//! Writers fill one file and then turn to the other. At each turn the checkpoint sequence goes up by one, modulo 16,
//! and the checksum of the last commit in the old file becomes the salts of the new one.

use super::{Frame, Salts, Wal};

const SEQUENCES: u32 = 16;

const FILE_MISSING: &str =
    "one of the two WALs of this wal2 database is missing or unreadable, and may have held commits";
const NOT_CONTINUED: &str =
    "the newer of the two WALs does not continue the older one, so commits are lost between them or left out";

impl Wal {
    /// One log with the commits of `-wal` and `-wal2`, the older ones first. `second_is_junk` says that `-wal2` holds
    /// bytes but no log.
    pub fn of_pair(first: Option<Self>, mut second: Option<Self>, second_is_junk: bool) -> Option<Self> {
        second.iter_mut().flat_map(|wal| &mut wal.frames).for_each(|frame| frame.in_wal2 = true);
        match (first, second) {
            (Some(first), Some(second)) if first.page_size != second.page_size => Some(first.doubted(FILE_MISSING)),
            (Some(first), Some(second)) if first.is_newer_than(&second) => Some(Self::joined(second, first)),
            (Some(first), Some(second)) => Some(Self::joined(first, second)),
            // Only the very first log has no other before it.
            (Some(first), None) if second_is_junk || (first.header_sound && first.header.checkpoint_sequence != 0) => {
                Some(first.doubted(FILE_MISSING))
            }
            (first, None) => first,
            (None, Some(second)) => Some(second.doubted(FILE_MISSING)),
        }
    }

    /// The position of the last frame that has a commit mark, sound or not.
    fn last_commit_mark(&self) -> Option<usize> {
        self.frames.iter().rposition(|frame| frame.is_current() && frame.commit_size.is_some())
    }

    fn continues(&self, older: &Self) -> bool {
        let sum = older.last_commit_mark().map(|at| older.frames[at].checksum);
        sum.is_some_and(|sum| self.generations.first() == Some(&Salts(sum.0, sum.1)))
    }

    fn is_newer_than(&self, other: &Self) -> bool {
        let (own, others) = (self.header.checkpoint_sequence, other.header.checkpoint_sequence);
        if self.continues(other) || other.continues(self) {
            self.continues(other)
        } else {
            self.header_sound && other.header_sound && own == others.wrapping_add(1) % SEQUENCES
        }
    }

    fn joined(mut older: Self, mut newer: Self) -> Self {
        let is_continued = newer.continues(&older);
        // SQLite stops at the end of the older file unless the newer continues it. We go on past visible damage.
        let reads_on = is_continued || older.doubtful_tail();
        let doubt = (older.doubt.or(newer.doubt))
            .or((!is_continued && (older.doubtful_tail() || newer.last_commit_mark().is_some()))
                .then_some(NOT_CONTINUED));
        if !reads_on {
            newer.abandon_from(0);
        }
        // That writers turned to the newer file proves the older one's last commit, even if its frame is damaged.
        let last = if is_continued { older.last_commit_mark() } else { older.last_commit_position() };
        let mut leftovers = older.frames.split_off(last.map_or(0, |last| last + 1));
        older.frames.iter_mut().for_each(|frame| frame.committed = true);

        let commits = older.frames.last().map_or(0, |frame| frame.transaction);
        newer.frames.iter_mut().filter(|frame| frame.generation == 0).for_each(|frame| frame.transaction += commits);
        if !leftovers.is_empty() {
            let first_generation = newer.generations.len() as u32;
            leftovers.iter_mut().for_each(|frame| frame.generation += first_generation);
            newer.generations.append(&mut older.generations);
        }
        let all = older.frames.into_iter().chain(newer.frames).chain(leftovers);
        let frames = all.zip(1..).map(|(frame, number)| Frame { number, ..frame }).collect();
        Self { frames, doubt, header_sound: older.header_sound && newer.header_sound, ..newer }
    }
}
