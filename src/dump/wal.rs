//! The WAL, frame by frame.

use std::io;

use schemars::JsonSchema;
use serde::Serialize;

use super::commits::{Outcome, Transaction, transactions};
use super::map::name_width;
use super::output::{Output, or_dash};
use super::page_facts::PageFacts;
use crate::finding::Code;
use crate::format::PageNo;
use crate::pager::Place;
use crate::terminal::{BAD, DOUBTFUL, FAINT, PLAIN, STRONG};
use crate::wal::{Frame, Wal};
use crate::words::counted;

/// As found, with what was made of it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "WalHeader")]
pub struct Header {
    sound: bool,
    magic: u32,
    version: u32,
    page_size: u32,
    checkpoint_sequence: u32,
    salts: [u32; 2],
    checksum: [u32; 2],
    frames: usize,
    generations: usize,
    trailing_bytes: u64,
}

impl Header {
    pub fn of(wal: &Wal) -> Self {
        let found = &wal.header;
        Self {
            sound: wal.header_sound,
            magic: found.magic,
            version: found.version,
            page_size: found.page_size,
            checkpoint_sequence: found.checkpoint_sequence,
            salts: [found.salts.0, found.salts.1],
            checksum: [found.checksum.0, found.checksum.1],
            frames: wal.frames.len(),
            generations: wal.generations.len(),
            trailing_bytes: wal.trailing_bytes,
        }
    }
}

pub fn summary(wal: &Wal) -> String {
    let (frames, generations) =
        (counted(wal.frames.len() as u64, "frame"), counted(wal.generations.len() as u64, "generation"));
    let header = match wal.header_sound {
        true => format!("checkpoint sequence {}", wal.header.checkpoint_sequence),
        false => "header damaged".to_owned(),
    };
    let rest =
        if wal.trailing_bytes > 0 { format!(", then {}", counted(wal.trailing_bytes, "byte")) } else { String::new() };
    format!("WAL: {frames} of {} bytes in {generations}{rest}; {header}", wal.page_size.get())
}

#[derive(Serialize, JsonSchema)]
pub struct FrameLine<'a> {
    frame: u32,
    page: Option<u32>,
    owner: Option<&'a str>,
    /// Of the page's bytes.
    offset: u64,
    /// The offset is one in the `-wal2` file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    in_wal2: bool,
    generation: u32,
    transaction: u32,
    commit_size: Option<u32>,
    committed: bool,
    outcome: &'static str,
    /// This image of the page is the one that counts.
    current: bool,
    integrity: &'static str,
    salts: [u32; 2],
    checksum: [u32; 2],
    /// On a transaction's last frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    tables: Option<Vec<&'a str>>,
}

fn describe<'a>(facts: &PageFacts<'a>, transaction: &Transaction<'a>, frame: &Frame) -> FrameLine<'a> {
    let pager = &facts.survey.pages.pager;
    let is_last = transaction.frames.last() == Some(frame);
    FrameLine {
        frame: frame.number,
        page: frame.page.map(PageNo::get),
        owner: frame.page.filter(|_| !pager.replay().foreign).and_then(|page| facts.owner_name(page)),
        offset: frame.data_offset,
        in_wal2: frame.in_wal2,
        generation: frame.generation,
        transaction: frame.transaction,
        commit_size: frame.commit_size,
        committed: frame.committed,
        outcome: transaction.outcome.name(),
        current: frame.page.is_some_and(|page| pager.place(page) == Place::WalFrame(frame.number - 1)),
        integrity: frame.integrity.name(),
        salts: [frame.salts.0, frame.salts.1],
        checksum: [frame.checksum.0, frame.checksum.1],
        tables: is_last.then(|| transaction.tables.iter().copied().collect()),
    }
}

pub fn write(facts: &PageFacts<'_>, out: &mut Output<'_>) -> io::Result<()> {
    match &facts.survey.pages.pager.logs.wal {
        Some(wal) => write_frames(facts, wal, out)?,
        None => out.line(PLAIN, "There is no WAL with frames.")?,
    }
    use Code::*;
    let codes = [
        WalApplied,
        WalUncommitted,
        WalHeaderDamaged,
        WalFrameDamaged,
        WalUnreadable,
        WalStale,
        WalForeign,
        LogIgnored,
    ];
    out.findings(facts.findings_of(&codes))
}

fn write_frames(facts: &PageFacts<'_>, wal: &Wal, out: &mut Output<'_>) -> io::Result<()> {
    out.line(STRONG, summary(wal))?;
    let (names, mut generation) = (name_width(facts), None);
    let row = |frame: &str, page: &str, owner: &str, checksum: &str, integrity: &str, note: &str| {
        format!("{frame:>9}  {page:>7}  {owner:names$}  {checksum:17}  {integrity:12}  {note}")
    };
    for transaction in transactions(facts) {
        if generation.replace(transaction.generation) != Some(transaction.generation) {
            let salts =
                wal.generations.get(transaction.generation as usize).map(|it| format!("{:08x} {:08x}", it.0, it.1));
            let age = if transaction.generation == 0 { "current" } else { "earlier" };
            out.heading(format!("Generation {} ({age}), salts {}", transaction.generation, or_dash(salts)))?;
            out.line(STRONG, row("frame", "page", "owner", "checksum", "integrity", "notes"))?;
        }
        let style = match transaction.outcome {
            Outcome::Applied => PLAIN,
            Outcome::Earlier => FAINT,
            Outcome::Uncommitted | Outcome::SetAside => DOUBTFUL,
        };
        let tables = Vec::from_iter(transaction.tables.iter().copied()).join(", ");
        let touched = if tables.is_empty() { tables } else { format!("; touches {tables}") };
        let outcome = transaction.outcome.name().replace('_', " ");
        out.line(style.bold(), format!("  Transaction {}: {outcome}{touched}", transaction.number))?;
        for frame in transaction.frames {
            let line = describe(facts, &transaction, frame);
            out.item(&line, || {
                let commit = line.commit_size.map(|size| format!("commit at {}", counted(size.into(), "page")));
                let replaced =
                    (transaction.outcome == Outcome::Applied && !line.current).then(|| "superseded".to_owned());
                let file = frame.in_wal2.then(|| "in -wal2".to_owned());
                let notes = Vec::from_iter(commit.into_iter().chain(replaced).chain(file)).join(", ");
                let (number, checksum) =
                    (line.frame.to_string(), format!("{:08x} {:08x}", line.checksum[0], line.checksum[1]));
                let text =
                    row(&number, &or_dash(line.page), line.owner.unwrap_or("-"), &checksum, line.integrity, &notes);
                (if transaction.is_damaged(frame) { BAD } else { style }, text)
            })?;
        }
    }
    Ok(())
}
