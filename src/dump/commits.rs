//! The WAL's transactions: what became of each, and which tables it touched.

use std::collections::BTreeSet;

use super::page_facts::PageFacts;
use crate::wal::{Frame, Integrity};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Applied,
    Uncommitted,
    /// It was checkpointed, and then the log was started afresh.
    Earlier,
    /// It committed, but the log does not fit the main file.
    SetAside,
}

impl Outcome {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Uncommitted => "uncommitted",
            Self::Earlier => "earlier_generation",
            Self::SetAside => "set_aside",
        }
    }
}

pub struct Transaction<'a> {
    pub generation: u32,
    pub number: u32,
    pub frames: &'a [Frame],
    pub outcome: Outcome,
    /// The tables that own its pages now, themselves or through an index.
    pub tables: BTreeSet<&'a str>,
}

impl Transaction<'_> {
    /// A bad sum is normal until a transaction commits, and in what a later generation has half overwritten.
    pub fn is_damaged(&self, frame: &Frame) -> bool {
        frame.is_current()
            && (frame.integrity == Integrity::Destroyed
                || (frame.integrity == Integrity::DataDamaged && frame.committed))
    }
}

/// In file order.
pub fn transactions<'a>(facts: &PageFacts<'a>) -> impl Iterator<Item = Transaction<'a>> {
    let (survey, pager) = (facts.survey, &facts.survey.pages.pager);
    let replay = pager.replay();
    pager.logs.wal.iter().flat_map(|wal| wal.transactions()).filter_map(move |frames| {
        let first = frames.first()?;
        let outcome = match first {
            Frame { generation: 1.., .. } => Outcome::Earlier,
            Frame { committed: false, .. } => Outcome::Uncommitted,
            _ if first.number as usize <= replay.wal_frames => Outcome::Applied,
            _ => Outcome::SetAside,
        };
        // Page 1 changes whenever the file grows, so it says nothing of the schema.
        let pages = frames.iter().filter_map(|frame| frame.page).filter(|page| page.get() > 1 && !replay.foreign);
        let tables = pages.filter_map(|page| survey.name(facts.table_of(facts.owner(page)?.0))).collect();
        Some(Transaction { generation: first.generation, number: first.transaction, frames, outcome, tables })
    })
}
