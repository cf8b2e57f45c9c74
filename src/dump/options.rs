use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::source::ReadOptions;

/// The version of the format of a dump's JSON lines. Each line carries it.
pub const DUMP_VERSION: u32 = 1;

/// What to dump, and how. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DumpOptions {
    /// How the source is read.
    pub read: ReadOptions,
    /// What is shown.
    pub view: View,
    /// How it is written.
    pub format: DumpFormat,
    /// For a view of one page, the image to show instead of the one that counts.
    pub image: Option<PageImage>,
}

/// One way to look at a source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum View {
    /// Each header field as found, beside the value believed.
    #[default]
    Header,
    /// What each page is and whose it is.
    Map,
    /// These pages' bytes, annotated. The range may run past the last page.
    Pages(RangeInclusive<u32>),
    /// These pages' bytes and nothing else, whatever the format. A missing page is zeros.
    RawPages(RangeInclusive<u32>),
    /// The pages of this table or index, with its gaps.
    Tree(String),
    /// The free pages.
    Freelist,
    /// The frames of the WAL.
    WalFrames,
    /// The records of the rollback journal.
    JournalRecords,
    /// The pages and tables that differ from this other copy.
    Diff(PathBuf),
}

/// How a dump is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpFormat {
    /// For people.
    #[default]
    Text,
    /// For people, with a terminal's colours.
    ColoredText,
    /// One JSON object a line.
    JsonLines,
}

/// One of the images that the files hold of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PageImage {
    /// The one in the main file.
    Main,
    /// The one in this WAL frame, counted from 1.
    WalFrame(u32),
    /// The one in this journal record, counted from 1.
    JournalRecord(u32),
}
