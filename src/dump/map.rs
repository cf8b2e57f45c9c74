//! Every page: a line each in JSON, and folded into runs in text.

use std::io;
use std::ops::RangeInclusive;

use anstyle::Style;
use rayon::prelude::*;

use super::atlas::{Atlas, Entry, Kind, State};
use super::output::{BAD, DOUBTFUL, FAINT, Output, PLAIN, STRONG, or_dash, push_json};
use crate::format::{PageNo, printable};
use crate::words::{counted, number, span};

/// Pages that one thread describes at a time, and how many such batches are held before they are written.
const BATCH: u32 = 512;
const BATCHES: usize = 64;
const WIDEST_NAME: usize = 40;

pub fn write(atlas: &Atlas<'_>, out: &mut Output<'_>) -> io::Result<()> {
    if !out.is_json() {
        return write_runs(atlas, out);
    }
    let lines = |pages: RangeInclusive<u32>| {
        let mut lines = Vec::new();
        pages.filter_map(PageNo::new).try_for_each(|page| push_json(&mut lines, &atlas.entry(page))).map(|()| lines)
    };
    in_batches(atlas.last_page(), lines, |lines| out.bytes(&lines?))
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

    fn absorbs(&mut self, next: &Entry<'a>) -> bool {
        let all = &mut self.entry;
        let alike = (all.kind, all.owner_id, all.state, &all.findings, all.origin.origin)
            == (next.kind, next.owner_id, next.state, &next.findings, next.origin.origin);
        if alike {
            all.parent = all.parent.filter(|_| all.parent == next.parent || all.kind == Kind::Overflow);
            all.cells = all.cells.zip(next.cells).map(|(a, b)| a + b);
            all.first_rowid = all.first_rowid.into_iter().chain(next.first_rowid).min();
            all.last_rowid = all.last_rowid.max(next.last_rowid);
            (all.crc32, all.origin.frame, all.origin.record) = (None, None, None);
            self.fill += next.fill.unwrap_or(0);
            self.count += 1;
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
pub fn name_width(atlas: &Atlas<'_>) -> usize {
    let names = atlas.trees().filter_map(|tree| atlas.survey.name(tree.id));
    names.map(|name| name.chars().count()).max().unwrap_or(0).min(WIDEST_NAME)
}

fn write_runs(atlas: &Atlas<'_>, out: &mut Output<'_>) -> io::Result<()> {
    let (digits, names) = (atlas.last_page().to_string().len(), name_width(atlas));
    let (wide, narrow) = ((2 * digits + 1).max(5), digits.max(6));
    let row = |[pages, kind, owner, parent, cells, rowids, fill, origin, crc32, remarks]: [String; 10]| {
        format!(
            "{pages:>wide$}  {kind:14}  {owner:names$}  {parent:>narrow$}  {cells:>6}  {rowids:16}  {fill:>4}  \
             {origin:10}  {crc32:8}  {remarks}"
        )
    };
    let titles = ["pages", "kind", "owner", "parent", "cells", "rowids", "fill", "origin", "crc32", "notes"];
    out.line(STRONG, row(titles.map(str::to_owned)))?;

    let (mut open, mut kinds) = (None::<Run<'_>>, [0; Kind::ALL.len()]);
    let mut close = |run: Run<'_>| {
        kinds[run.entry.kind as usize] += u64::from(run.count);
        out.line(style_of(run.entry.state), row(run.cells()))
    };
    let entries = |pages: RangeInclusive<u32>| pages.filter_map(PageNo::new).map(|it| atlas.entry(it)).collect();
    in_batches(atlas.last_page(), entries, |entries: Vec<_>| {
        for entry in entries {
            if !open.as_mut().is_some_and(|run| run.absorbs(&entry)) {
                open.replace(Run::new(entry)).map(&mut close).transpose()?;
            }
        }
        io::Result::Ok(())
    })?;
    open.map(close).transpose()?;

    let present = Kind::ALL.iter().zip(kinds).filter(|(_, count)| *count > 0);
    let parts: Vec<_> = present.map(|(kind, count)| format!("{} {}", number(count), kind.name())).collect();
    out.line(PLAIN, "")?;
    out.line(PLAIN, format!("{}: {}", counted(atlas.last_page().into(), "page"), parts.join(", ")))
}
