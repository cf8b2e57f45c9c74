//! Every page: a line each in JSON, and folded into runs in text.

use std::io;
use std::ops::RangeInclusive;

use anstyle::Style;
use rayon::prelude::*;

use super::output::{Output, or_dash, push_json};
use super::page_facts::{Entry, Kind, PageFacts, State};
use crate::format::{PageNo, printable};
use crate::terminal::{BAD, DOUBTFUL, FAINT, PLAIN, STRONG};
use crate::words::{counted, number, span};

/// Pages that one thread describes at a time, and how many such batches are held before they are written.
const BATCH: u32 = 512;
const BATCHES: usize = 64;
const SPACES: &str = "                                        ";
const WIDEST_NAME: usize = SPACES.len();
/// The columns that are aligned to the right.
const IS_NUMBER: [bool; 10] = [true, false, false, true, true, false, true, false, false, false];

pub fn write(facts: &PageFacts<'_>, out: &mut Output<'_>) -> io::Result<()> {
    if !out.is_json() {
        return write_runs(facts, out);
    }
    let lines = |pages: RangeInclusive<u32>| {
        let mut lines = Vec::new();
        pages.filter_map(PageNo::new).try_for_each(|page| push_json(&mut lines, &facts.entry(page))).map(|()| lines)
    };
    in_batches(facts.last_page(), lines, |lines| out.bytes(&lines?))
}

/// Makes something of each batch of pages in parallel, and hands the results on in page order.
pub fn in_batches<T: Send, E>(
    last_page: u32,
    make: impl Fn(RangeInclusive<u32>) -> T + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let starts: Vec<_> = (1..=last_page).step_by(BATCH as usize).collect();
    starts.chunks(BATCHES).try_for_each(|starts| {
        let batch = |&start: &u32| make(start..=start.saturating_add(BATCH - 1).min(last_page));
        starts.par_iter().map(batch).collect::<Vec<_>>().into_iter().try_for_each(&mut take)
    })
}

pub fn style_of(state: State) -> Style {
    match state {
        State::Unused => FAINT,
        State::Sound => PLAIN,
        State::Unowned | State::Detached | State::Damaged => DOUBTFUL,
        State::Lost => BAD,
    }
}

/// Neighbouring pages of which the same can be said.
struct Run<'a> {
    /// The first page, widened to what holds for all.
    entry: Entry<'a>,
    count: u32,
    fill: usize,
}

impl<'a> Run<'a> {
    fn new(entry: Entry<'a>) -> Self {
        Self { fill: entry.fill.unwrap_or(0), count: 1, entry }
    }

    fn absorbs(&mut self, Self { entry: next, count, fill }: &Self) -> bool {
        let all = &mut self.entry;
        let alike = (all.kind, all.owner_id, all.state, &all.findings, all.origin.origin)
            == (next.kind, next.owner_id, next.state, &next.findings, next.origin.origin);
        if alike {
            all.parent = all.parent.filter(|_| all.parent == next.parent || all.kind == Kind::Overflow);
            all.cells = all.cells.zip(next.cells).map(|(a, b)| a + b);
            all.first_rowid = all.first_rowid.into_iter().chain(next.first_rowid).min();
            all.last_rowid = all.last_rowid.max(next.last_rowid);
            (all.crc32, all.origin.frame, all.origin.record) = (None, None, None);
            self.fill += fill;
            self.count += count;
        }
        alike
    }

    fn cells(&self) -> [String; 10] {
        let Self { entry, count, fill } = self;
        [
            span(&(entry.page..=entry.page + (count - 1))),
            entry.kind.name().to_owned(),
            printable(entry.owner.unwrap_or("-")).into_owned(),
            or_dash(entry.parent),
            or_dash(entry.cells),
            or_dash(entry.rowids()),
            or_dash(entry.fill.map(|_| format!("{}%", fill / *count as usize))),
            entry.origin.text(),
            or_dash(entry.crc32.map(|sum| format!("{sum:08x}"))),
            entry.remarks(),
        ]
    }
}

/// The width of a column of owners.
pub fn name_width(facts: &PageFacts<'_>) -> usize {
    let names = facts.trees().filter_map(|tree| facts.survey.name(tree.id));
    names.map(|name| name.chars().count()).max().unwrap_or(0).min(WIDEST_NAME)
}

fn write_runs(facts: &PageFacts<'_>, out: &mut Output<'_>) -> io::Result<()> {
    let (digits, names) = (facts.last_page().to_string().len(), name_width(facts));
    let (wide, narrow) = ((2 * digits + 1).max(5), digits.max(6));
    let widths = [wide, 14, names, narrow, 6, 16, 4, 10, 8, 0];
    let row = |cells: [String; 10]| {
        let mut row = String::with_capacity(128);
        for ((cell, width), is_number) in cells.iter().zip(widths).zip(IS_NUMBER) {
            let padding = &SPACES[..width.saturating_sub(cell.chars().count())];
            row.extend(if is_number { [padding, cell, "  "] } else { [cell, padding, "  "] });
        }
        row
    };
    let titles = ["pages", "kind", "owner", "parent", "cells", "rowids", "fill", "origin", "crc32", "notes"];
    out.line(STRONG, row(titles.map(str::to_owned)))?;

    let (mut open, mut kinds) = (None::<Run<'_>>, [0; Kind::ALL.len()]);
    let print = |run: &Run<'_>, out: &mut Output<'_>| out.line(style_of(run.entry.state), row(run.cells()));
    let format = out.format();
    // A batch's first and last run may go on in its neighbours. The others are put into words at once.
    let batch = |pages: RangeInclusive<u32>| {
        let mut runs: Vec<_> = pages.filter_map(PageNo::new).map(|page| Run::new(facts.entry(page))).collect();
        runs.dedup_by(|next, run| run.absorbs(next));
        let mut text = Vec::new();
        let mut inner = Output::new(&mut text, format);
        runs.iter().take(runs.len().saturating_sub(1)).skip(1).try_for_each(|run| print(run, &mut inner))?;
        inner.finish().map(|()| (runs, text))
    };
    in_batches(facts.last_page(), batch, |batch| {
        let (runs, text) = batch?;
        runs.iter().for_each(|run| kinds[run.entry.kind as usize] += u64::from(run.count));
        let mut runs = runs.into_iter();
        if let Some(first) = runs.next().filter(|first| !open.as_mut().is_some_and(|run| run.absorbs(first))) {
            open.replace(first).iter().try_for_each(|run| print(run, out))?;
        }
        runs.next_back().and_then(|last| open.replace(last)).iter().try_for_each(|run| print(run, out))?;
        out.bytes(&text)
    })?;
    open.iter().try_for_each(|run| print(run, out))?;

    let present = Kind::ALL.iter().zip(kinds).filter(|(_, count)| *count > 0);
    let parts: Vec<_> = present.map(|(kind, count)| format!("{} {}", number(count), kind.name())).collect();
    out.line(PLAIN, "")?;
    out.line(PLAIN, format!("{}: {}", counted(facts.last_page().into(), "page"), parts.join(", ")))
}
