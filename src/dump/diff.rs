//! What differs between two copies of a database, page by page and table by table.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::io;
use std::ops::RangeInclusive;

use foldhash::HashSet;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use super::map::{in_batches, name_width};
use super::output::Output;
use super::page_facts::{Entry, PageFacts};
use crate::format::PageNo;
use crate::survey::{Survey, Use};
use crate::terminal::{PLAIN, STRONG};
use crate::words::{counted, number, span};

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename = "page")]
pub struct PageLine<'a> {
    page: u32,
    /// Null where that copy ends before this page.
    here: Option<Entry<'a>>,
    there: Option<Entry<'a>>,
    differing_bytes: Option<usize>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(tag = "type", rename = "table")]
pub struct TableLine<'a> {
    table: &'a str,
    /// `same`, `changed`, `only_here` or `only_there`.
    definition: &'static str,
    /// Differing pages that it or its indexes own in either copy.
    pages: u64,
    rows_only_here: u64,
    rows_only_there: u64,
    rows_changed: u64,
}

pub fn write(here: &PageFacts<'_>, there: &PageFacts<'_>, out: &mut Output<'_>) -> io::Result<()> {
    let [ours, theirs] = [here, there].map(|facts| &facts.survey.pages.pager);
    let (our_path, their_path) = (ours.source.main.path().display(), theirs.source.main.path().display());
    out.line(STRONG, format!("here: {our_path}, there: {their_path}"))?;
    let last = ours.page_count().max(theirs.page_count());
    let comparable = ours.geometry.page_size == theirs.geometry.page_size;
    let mut differing = Vec::new();
    if comparable {
        let lines =
            |pages: RangeInclusive<u32>| pages.filter_map(|it| compare(here, there, PageNo::new(it)?)).collect();
        let mut runs = Runs { open: None, width: 16 + name_width(here) };
        in_batches(last, lines, |lines: Vec<_>| {
            differing.extend(lines.iter().filter_map(|line: &PageLine<'_>| PageNo::new(line.page)));
            lines.iter().try_for_each(|line| if out.is_json() { out.object(line) } else { runs.push(line, out) })
        })?;
        runs.close(out)?;
    } else {
        out.line(PLAIN, "The page sizes differ, so only rows are compared.")?;
    }

    let tables = compare_tables(here, there, comparable.then_some(&differing));
    let names = tables
        .iter()
        .map(|line| line.table.chars().count())
        .fold(5, usize::max)
        .min(name_width(here).max(name_width(there)));
    let row = |table: &str, [pages, here, there, changed]: [String; 4], definition: &str| {
        format!("{table:names$}  {pages:>7}  {here:>14}  {there:>15}  {changed:>12}  {definition}")
    };
    if !tables.is_empty() {
        let titles = ["pages", "rows only here", "rows only there", "rows changed"];
        out.heading(row("table", titles.map(str::to_owned), "definition"))?;
    }
    for line in &tables {
        let counts = [line.pages, line.rows_only_here, line.rows_only_there, line.rows_changed];
        out.item(line, || (PLAIN, row(line.table, counts.map(number), &line.definition.replace('_', " "))))?;
    }
    let pages = if comparable {
        format!("{} of {} and ", number(differing.len() as u64), counted(last.into(), "page"))
    } else {
        String::new()
    };
    out.heading(format!("Differences in {pages}{}.", counted(tables.len() as u64, "table")))
}

fn compare<'a>(here: &PageFacts<'a>, there: &PageFacts<'a>, page: PageNo) -> Option<PageLine<'a>> {
    let [ours, theirs] = [here, there].map(|facts| facts.survey.pages.pager.page(page).map(|image| image.bytes));
    (ours != theirs).then(|| PageLine {
        page: page.get(),
        here: ours.as_ref().map(|_| here.entry(page)),
        there: theirs.as_ref().map(|_| there.entry(page)),
        differing_bytes: ours.zip(theirs).map(|(a, b)| a.iter().zip(b.iter()).filter(|(a, b)| a != b).count()),
    })
}

/// Folds neighbouring pages that differ in the same way.
struct Runs {
    open: Option<(RangeInclusive<u32>, [String; 2], Option<usize>)>,
    width: usize,
}

impl Runs {
    fn push(&mut self, line: &PageLine<'_>, out: &mut Output<'_>) -> io::Result<()> {
        let side = |entry: &Entry<'_>| format!("{} {}", entry.kind.name(), entry.owner.unwrap_or_default());
        let sides = [&line.here, &line.there].map(|entry| entry.as_ref().map_or("-".to_owned(), side));
        match &mut self.open {
            Some((run, same, bytes)) if *run.end() == line.page - 1 && *same == sides => {
                (*run, *bytes) = (*run.start()..=line.page, bytes.zip(line.differing_bytes).map(|(a, b)| a + b));
                return Ok(());
            }
            Some(_) => self.close(out)?,
            None => out.heading(self.row("pages", "here", "there", "bytes that differ"))?,
        }
        self.open = Some((line.page..=line.page, sides, line.differing_bytes));
        Ok(())
    }

    fn close(&mut self, out: &mut Output<'_>) -> io::Result<()> {
        let Some((run, [here, there], bytes)) = self.open.take() else { return Ok(()) };
        out.line(PLAIN, self.row(&span(&run), &here, &there, &bytes.map(|it| number(it as u64)).unwrap_or_default()))
    }

    fn row(&self, pages: &str, here: &str, there: &str, bytes: &str) -> String {
        format!("{pages:>15}  {here:0$}  {there:0$}  {bytes}", self.width)
    }
}

/// `differing` is `None` if pages cannot be compared.
fn compare_tables<'a>(
    here: &PageFacts<'a>,
    there: &PageFacts<'a>,
    differing: Option<&Vec<PageNo>>,
) -> Vec<TableLine<'a>> {
    let mut lines = BTreeMap::new();
    let definitions = |facts: &PageFacts<'a>| -> BTreeMap<_, _> {
        let tables = facts.survey.schema.tables().map(|(id, _)| &facts.survey.schema.object(id).entry);
        tables.map(|entry| (entry.name.as_str(), entry.sql.as_deref())).chain([("sqlite_schema", None)]).collect()
    };
    let (ours, theirs) = (definitions(here), definitions(there));
    for &table in ours.keys().chain(theirs.keys()) {
        let definition = match (ours.get(table), theirs.get(table)) {
            (Some(ours), Some(theirs)) if ours == theirs => "same",
            (Some(_), Some(_)) => "changed",
            (Some(_), None) => "only_here",
            (None, _) => "only_there",
        };
        lines.insert(table, TableLine { table, definition, ..TableLine::default() });
    }
    for &page in differing.into_iter().flatten() {
        let table = |facts: &PageFacts<'a>| facts.survey.name(facts.table_of(facts.owner(page)?.0));
        for table in BTreeSet::from_iter(table(here).into_iter().chain(table(there))) {
            lines.entry(table).and_modify(|line| line.pages += 1);
        }
    }

    // Rows on a page that is the same in both copies, chains and owner included, cancel out unread.
    let unsettled = differing.map(|pages| &with_holders(here.survey, pages) | &with_holders(there.survey, pages));
    let is_unsettled = |page: PageNo| {
        let [ours, theirs] = [here, there].map(|it| (it.survey.pages.usage(page), it.owner_name(page)));
        ours != theirs || unsettled.as_ref().is_none_or(|pages| pages.contains(&page))
    };
    let [mut ours, mut theirs] = [here, there].map(|facts| rows_by_table(facts, &is_unsettled));
    for (table, line) in &mut lines {
        line.count_rows(&ours.remove(table).unwrap_or_default(), &theirs.remove(table).unwrap_or_default());
    }
    let differs = |it: &TableLine<'_>| {
        it.definition != "same" || it.pages + it.rows_only_here + it.rows_only_there + it.rows_changed > 0
    };
    lines.into_values().filter(differs).collect()
}

/// The pages, and those whose records overflow onto them.
fn with_holders(survey: &Survey, pages: &[PageNo]) -> HashSet<PageNo> {
    let mut found = HashSet::default();
    for &page in pages {
        let mut next = Some(page);
        while let Some(page) = next.filter(|&page| found.insert(page)) {
            next = survey.pages.ownership(page).parent.filter(|_| survey.pages.usage(page) == Use::Overflow);
        }
    }
    found
}

/// Hashes of a row's key and of its record.
type RowHash = (u64, u64);

/// The rows on the wanted pages, sorted.
fn rows_by_table<'a>(
    facts: &PageFacts<'a>,
    wanted: &(impl Fn(PageNo) -> bool + Sync),
) -> BTreeMap<&'a str, Vec<RowHash>> {
    let (pages, hasher) = (&facts.survey.pages, foldhash::quality::FixedState::default());
    let mut tables = BTreeMap::new();
    for tree in facts.trees().filter(|tree| tree.is_table) {
        let holders = BTreeSet::from_iter(tree.units.iter().map(|unit| unit.page).filter(|&page| wanted(page)));
        let rows = |page| {
            let (image, cells) = pages.cells(page)?;
            let print = |cell| {
                let record = hasher.hash_one(pages.payload(page, &image, cell).bytes);
                (tree.cell_key(pages, &image.bytes, cell).map_or(record, |key| hasher.hash_one(key)), record)
            };
            Some(cells.iter().map(print).collect::<Vec<_>>())
        };
        let mut rows: Vec<_> = holders.into_par_iter().filter_map(rows).flatten_iter().collect();
        rows.par_sort_unstable();
        tables.extend(facts.survey.name(tree.id).map(|name| (name, rows)));
    }
    tables
}

impl TableLine<'_> {
    fn count_rows(&mut self, mut ours: &[RowHash], mut theirs: &[RowHash]) {
        while let (Some(a), Some(b)) = (ours.first(), theirs.first()) {
            self.rows_only_here += u64::from(a.0 < b.0);
            self.rows_only_there += u64::from(a.0 > b.0);
            self.rows_changed += u64::from(a.0 == b.0 && a.1 != b.1);
            (ours, theirs) = (&ours[usize::from(a.0 <= b.0)..], &theirs[usize::from(b.0 <= a.0)..]);
        }
        self.rows_only_here += ours.len() as u64;
        self.rows_only_there += theirs.len() as u64;
    }
}
