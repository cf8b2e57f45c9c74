use std::io::{self, IsTerminal, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anstream::{AutoStream, ColorChoice};
use clap::Args;

use crate::cli::Status;
use crate::cli::args::{ReadArgs, SourceArg};
use crate::cli::bars::Bars;
use crate::dump::{DumpFormat, DumpOptions, PageImage, View};
use crate::error::{Error, ErrorKind, Result};
use crate::progress::{Progress, Stage};

const VIEWS: &str = "Views (with none, the header)";

/// Show a file's header, pages, trees and logs, however damaged it is
#[derive(Args)]
#[command(after_help = "Examples:
  sqlite-rescue dump state.db
  sqlite-rescue dump state.db --map
  sqlite-rescue dump state.db --page 4071
  sqlite-rescue dump state.db --page 4071 --image wal:12 --raw > page.bin
  sqlite-rescue dump state.db --tree sessions
  sqlite-rescue dump state.db --diff yesterday.db")]
pub struct Dump {
    #[command(flatten)]
    source: SourceArg,
    /// With --page: write the bytes and nothing else
    #[arg(long, requires = "page", conflicts_with = "json")]
    raw: bool,
    /// With --page: show this image of the page: main, wal:FRAME or journal:RECORD
    #[arg(long, value_name = "WHERE", requires = "page", value_parser = image)]
    image: Option<PageImage>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    read: ReadArgs,
}

#[derive(Args)]
#[group(multiple = false)]
struct ViewArgs {
    /// Each page's kind, owner, rowids, fill and origin
    #[arg(long, help_heading = VIEWS)]
    map: bool,
    /// Annotated bytes, claims and other images of page N, pages N-M, or N- to the end
    #[arg(long, value_name = "N", value_parser = pages, help_heading = VIEWS)]
    page: Option<RangeInclusive<u32>>,
    /// The pages and gaps of a table or index
    #[arg(long, value_name = "NAME", help_heading = VIEWS)]
    tree: Option<String>,
    /// The free pages, trunk by trunk
    #[arg(long, help_heading = VIEWS)]
    freelist: bool,
    /// The WAL's generations, transactions and frames
    #[arg(long, help_heading = VIEWS)]
    wal_frames: bool,
    /// The rollback journal's segments and records
    #[arg(long, help_heading = VIEWS)]
    journal_records: bool,
    /// The pages and tables that differ from another copy
    #[arg(long, value_name = "OTHER", help_heading = VIEWS)]
    diff: Option<PathBuf>,
}

impl ViewArgs {
    fn view(self, raw: bool) -> View {
        let views = [
            self.map.then_some(View::Map),
            self.page.map(if raw { View::RawPages } else { View::Pages }),
            self.tree.map(View::Tree),
            self.freelist.then_some(View::Freelist),
            self.wal_frames.then_some(View::WalFrames),
            self.journal_records.then_some(View::JournalRecords),
            self.diff.map(View::Diff),
        ];
        views.into_iter().flatten().next().unwrap_or_default()
    }
}

impl Dump {
    pub(super) fn run(self) -> Result<Status> {
        let on_terminal = io::stdout().is_terminal();
        if self.raw && on_terminal {
            let cause = "raw bytes could upset the terminal";
            return Err(Error::new(
                ErrorKind::Usage,
                Path::new("standard output"),
                cause,
                "Send them to a file or pipe.",
            ));
        }
        let colored = !self.json && !self.raw && AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        let (format, out): (_, Box<dyn Write + Send>) = match (self.json, colored) {
            (true, _) => (DumpFormat::JsonLines, Box::new(io::stdout())),
            (_, true) => (DumpFormat::ColoredText, Box::new(anstream::stdout())),
            _ => (DumpFormat::Text, Box::new(io::stdout())),
        };
        let options =
            DumpOptions { read: self.read.options(), view: self.view.view(self.raw), format, image: self.image };
        let bars = EarlyBars(Mutex::new(Some(Bars::new())));
        crate::dump(&self.source.path(), &options, &mut AfterBars(&bars, out), &bars)?;
        Ok(Status::Done)
    }
}

/// Progress until the dump starts.
struct EarlyBars(Mutex<Option<Bars>>);

impl EarlyBars {
    fn bars(&self) -> MutexGuard<'_, Option<Bars>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress for EarlyBars {
    fn begin(&self, stage: Stage, total: u64) {
        self.bars().iter().for_each(|bars| bars.begin(stage, total));
    }

    fn advance(&self, units: u64) {
        self.bars().iter().for_each(|bars| bars.advance(units));
    }
}

/// Takes the progress bar off the terminal before anything is printed there.
struct AfterBars<'a, W>(&'a EarlyBars, W);

impl<W: Write> Write for AfterBars<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.bars().take();
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

fn pages(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').or_else(|| text.split_once("..")).unwrap_or((text, text));
    let last = if last.is_empty() { Some(u32::MAX) } else { last.parse().ok() };
    match first.parse().ok().zip(last) {
        Some((0, _)) => Err("pages count from 1"),
        Some((first, last)) if first <= last => Ok(first..=last),
        Some(_) => Err("give the lower page first"),
        None => Err("give a page number in decimal, or a range such as 7-9"),
    }
}

fn image(text: &str) -> Result<PageImage, &'static str> {
    let numbered = |prefix| text.strip_prefix(prefix)?.parse().ok();
    let logged = numbered("wal:").map(PageImage::WalFrame).or(numbered("journal:").map(PageImage::JournalRecord));
    logged.or((text == "main").then_some(PageImage::Main)).ok_or("give main, wal:FRAME or journal:RECORD")
}
