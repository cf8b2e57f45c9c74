//! The rollback journal, record by record.

use std::io;

use schemars::JsonSchema;
use serde::Serialize;

use super::map::name_width;
use super::output::{Output, or_dash};
use super::page_facts::PageFacts;
use crate::finding::Code;
use crate::format::PageNo;
use crate::pager::Place;
use crate::terminal::{BAD, FAINT, PLAIN, STRONG};
use crate::wal::{Journal, JournalRecord, JournalState};
use crate::words::counted;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "JournalHeader")]
pub struct Header {
    state: &'static str,
    page_size: u32,
    sector_size: u32,
    original_pages: Option<u32>,
    segments: usize,
    records: usize,
    records_missing: bool,
    names_super_journal: bool,
}

impl Header {
    pub fn of(journal: &Journal) -> Self {
        Self {
            state: journal.state.name(),
            page_size: journal.page_size.get(),
            sector_size: journal.sector_size,
            original_pages: journal.original_pages,
            segments: journal.segments.len(),
            records: journal.records.len(),
            records_missing: journal.records_missing && journal.state != JournalState::Cold,
            names_super_journal: journal.names_super_journal,
        }
    }
}

pub fn summary(journal: &Journal) -> String {
    let records = counted(journal.records.len() as u64, "record");
    let segments = counted(journal.segments.len() as u64, "segment");
    let before = journal.original_pages.map(|pages| format!("; the database had {}", counted(pages.into(), "page")));
    let state = journal.state.name().replace('_', " ");
    format!(
        "Journal: {state}, {records} of {} bytes in {segments}{}",
        journal.page_size.get(),
        before.unwrap_or_default()
    )
}

#[derive(Serialize, JsonSchema)]
pub struct RecordLine<'a> {
    record: u32,
    page: Option<u32>,
    owner: Option<&'a str>,
    /// Of the page's bytes.
    offset: u64,
    segment: u32,
    checksum: u32,
    sound: bool,
    /// This image of the page is the one that counts.
    current: bool,
    differs_from_main: Option<bool>,
}

fn describe<'a>(facts: &PageFacts<'a>, journal: &Journal, record: &JournalRecord) -> RecordLine<'a> {
    let (pager, place) = (&facts.survey.pages.pager, Place::JournalRecord(record.number - 1));
    let ours = record.page.filter(|_| !pager.replay().foreign && journal.page_size == pager.geometry.page_size);
    RecordLine {
        record: record.number,
        page: record.page.map(PageNo::get),
        owner: ours.and_then(|page| facts.owner_name(page)),
        offset: record.data_offset,
        segment: record.segment,
        checksum: record.checksum,
        sound: record.sound,
        current: record.page.is_some_and(|page| pager.place(page) == place),
        differs_from_main: ours
            .and_then(|page| Some(pager.image(page, place)?.bytes != pager.image(page, Place::Main)?.bytes)),
    }
}

pub fn write(facts: &PageFacts<'_>, out: &mut Output<'_>) -> io::Result<()> {
    match &facts.survey.pages.pager.logs.journal {
        Some(journal) => write_records(facts, journal, out)?,
        None => out.line(PLAIN, "There is no journal with records.")?,
    }
    use Code::*;
    out.findings(facts.findings_of(&[JournalRolledBack, JournalCold, JournalDamaged, JournalStale, LogIgnored]))
}

fn write_records(facts: &PageFacts<'_>, journal: &Journal, out: &mut Output<'_>) -> io::Result<()> {
    out.line(STRONG, summary(journal))?;
    let names = name_width(facts);
    let row = |record: &str, page: &str, owner: &str, checksum: &str, notes: &str| {
        format!("{record:>9}  {page:>7}  {owner:names$}  {checksum:8}  {notes}")
    };
    let mut rest = &journal.records[..];
    for segment in &journal.segments {
        let (nonce, declared) =
            (or_dash(segment.nonce.map(|it| format!("{it:08x}"))), or_dash(segment.declared_records));
        let (number, header) = (segment.number, segment.header.name());
        let age = if segment.newest { "" } else { ", from an earlier transaction" };
        out.heading(format!("Segment {number}{age}: header {header}, nonce {nonce}, records declared {declared}"))?;
        let records;
        (records, rest) = rest.split_at(rest.iter().take_while(|record| record.segment <= number).count());
        if !records.is_empty() {
            out.line(STRONG, row("record", "page", "owner", "checksum", "notes"))?;
        }
        for line in records.iter().map(|record| describe(facts, journal, record)) {
            out.item(&line, || {
                let notes = [
                    (!line.sound, "bad checksum"),
                    (line.current, "rolled back"),
                    (line.differs_from_main == Some(false), "same as in the main file"),
                ];
                let notes = Vec::from_iter(notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| *note)).join(", ");
                let (number, checksum) = (line.record.to_string(), format!("{:08x}", line.checksum));
                let style = match (line.sound, line.current) {
                    (false, _) => BAD,
                    (true, true) => PLAIN,
                    (true, false) => FAINT,
                };
                (style, row(&number, &or_dash(line.page), line.owner.unwrap_or("-"), &checksum, &notes))
            })?;
        }
    }
    Ok(())
}
