//! Reading the rows of a page that cannot simply be taken whole.

use super::open_page::OpenPage;
use super::{DoubtfulKeys, Hole, TableRows, ranges};
use crate::btree::{Cell, Certainty};
use crate::finding::{Code, Finding};
use crate::format::PageNo;
use crate::report::Origin;
use crate::rows::{Data, Reading, Reject, RowReader, SingleRow};
use crate::survey::{Bounds, Key, Placement, Survey, Tree, mix};
use crate::words::counted;

/// A row as one page has it.
pub struct Candidate {
    pub key: Key,
    pub row: SingleRow,
    /// A hash of all its values.
    pub hash: u64,
    pub certainty: Certainty,
    /// Whether the indexes have the same values, if they have its key.
    pub is_listed: Option<bool>,
    /// The indexes have every one of its values.
    pub is_covered: bool,
}

/// What was read of one unit.
pub struct PageRows {
    pub page: OpenPage,
    /// Sound and in order, so that a key between two of its rows is no row's.
    pub is_sound: bool,
    pub has_damage: bool,
    pub candidates: Vec<Candidate>,
    pub rejects: Vec<Reject>,
    /// The keys on both sides of each cell that gave no row.
    pub dropped: Vec<Bounds>,
    pub unreadable: u64,
    pub findings: Vec<Finding>,
}

impl PageRows {
    /// `position` orders the rows of a table whose own order is not known.
    pub fn read(reader: &RowReader<'_>, table: &TableRows, page: OpenPage, position: usize) -> Self {
        let (pages, tree, unit) = (&reader.survey.pages, &table.settled, page.unit);
        let damaged = pages.damaged.get(&unit.page);
        let mut read = Self {
            page,
            is_sound: damaged.is_none_or(|found| found.whole && found.kind.is_leaf()),
            has_damage: damaged.is_some_and(|found| found.cells.iter().any(|it| it.near_damage)),
            candidates: Vec::new(),
            rejects: Vec::new(),
            dropped: Vec::new(),
            unreadable: 0,
            findings: Vec::new(),
        };
        let Some((image, cells)) = pages.cells(unit.page) else { return read };
        // Where the table's other pages suit it, one that does not was written there by mistake.
        let is_foreign = !tree.suits(pages, unit.page) && !tree.units.is_empty();
        for (index, cell) in unit.among(&cells).iter().enumerate() {
            let found = damaged
                .and_then(|it| it.cells.get(it.cells.binary_search_by_key(&cell.start, |it| it.cell.start).ok()?));
            let at_edge = image.is_damaged_at(&cell.span()) || found.is_some_and(|found| found.near_damage);
            let near_damage = at_edge || pages.chains.contains_key(&(unit.page, cell.start));
            let payload = pages.payload(unit.page, &image, cell);
            let reading = reader.read(cell, &payload, near_damage);
            let key = reading.as_ref().and_then(|it| {
                let key_len = tree.order.as_ref().map_or(0, |order| order.width());
                let key =
                    reader.key(cell.rowid, &it.values).filter(|_| it.unknown.iter().all(|it| it.field >= key_len))?;
                Some(if tree.is_ordered() { key } else { Key::Rowid((position << u16::BITS | index) as i64) })
            });
            let previous = read.candidates.last().map(|candidate| candidate.key.clone());
            match (reading, key) {
                (Some(reading), Some(key)) if reading.breach.is_none() && !is_foreign => {
                    read.is_sound &= damaged.is_some() || previous.is_none_or(|previous| previous < key);
                    let waiting = read.dropped.iter_mut().rev().take_while(|bounds| bounds.high.is_none());
                    waiting.for_each(|bounds| bounds.high = Some(key.clone()));
                    let indexed = table.entries.values(reader, &key);
                    let is_listed = indexed.as_ref().map(|it| match it.is_split {
                        true => !reader.survey.pins.mixes_moments() && unit.placement == Placement::Attached,
                        false => it.matches(|field| reading.known(field)),
                    });
                    let is_covered = indexed.is_some_and(|it| reader.fields().all(|field| it.value(field).is_some()));
                    let (hash, certainty) =
                        (reading.values.iter().fold(0, mix), found.map_or(Certainty::Listed, |it| it.certainty));
                    // Whatever left bytes unknown has a finding of its own.
                    read.findings
                        .extend(finding(reader.survey, unit.page, cell, &reading).filter(|_| !payload.has_unknown()));
                    let doubt = doubt(reader.survey, unit.page, cell, &reading, at_edge)
                        .or((table.doubts_overflow && cell.overflow.is_some())
                            .then_some("its overflow pages may be of another moment"));
                    let row = SingleRow::new(
                        Data::Cell { offset: cell.start as u16, near_damage },
                        Some(unit.page),
                        Origin::Table,
                    );
                    let row = SingleRow { unknown: reading.unknown, doubt, ..row };
                    read.candidates.push(Candidate { key, row, hash, certainty, is_listed, is_covered });
                    continue;
                }
                (Some(Reading { values, breach, .. }), _) => {
                    let unfit = if is_foreign { "its page does not fit the table" } else { "its key is not whole" };
                    let reason = breach.unwrap_or_else(|| unfit.to_owned());
                    read.rejects.push(Reject { page: Some(unit.page), rowid: cell.rowid, values, reason, seen: true });
                }
                (None, _) => read.unreadable += 1,
            }
            read.dropped.push(Bounds { low: previous, high: None });
        }
        if let Some((first, last)) = read.span().filter(|_| damaged.is_some()) {
            // An old version of a row can outlast the live one, so it matters whether the page has lost any cell.
            let between = Hole { after: Some(first), before: Some(last), ..Hole::everything(Code::PageDamaged) };
            read.has_damage |= table.entries.keys_in(&between).count() + 2 > read.candidates.len().max(2);
        }
        if read.unreadable > 0 || (damaged.is_none() && !read.is_sound) {
            let message = match read.unreadable {
                0 => "the keys on this page are out of order".to_owned(),
                count => format!("{} on this page cannot be read", counted(count, "record")),
            };
            read.findings.push(Finding::new(Code::PageDamaged, message).page(unit.page));
        }
        read
    }

    pub fn span(&self) -> Option<(Key, Key)> {
        let keys = || self.candidates.iter().map(|candidate| &candidate.key);
        keys().min().cloned().zip(keys().max().cloned())
    }

    /// Where the rows lay that this page has lost, unless a gap already says so.
    pub fn lost_keys(&self, survey: &Survey, settled: &Tree) -> Vec<DoubtfulKeys> {
        let (page, around) = (self.page.unit.page, || ranges::around(survey, settled, &self.page.unit));
        let reason = if self.unreadable > 0 || !self.is_sound { Code::PageDamaged } else { Code::RowsRejected };
        let of_cell = |bounds: &Bounds| {
            let Bounds { low, high } = around();
            Bounds { low: bounds.low.clone().or(low), high: bounds.high.clone().or(high) }
        };
        let bounds = match self.is_sound {
            true => self.dropped.iter().map(of_cell).collect(),
            false => Vec::from_iter((!survey.pages.damaged.contains_key(&page)).then(around)),
        };
        bounds.into_iter().map(|bounds| DoubtfulKeys::new(bounds, Some(page), reason)).collect()
    }
}

fn finding(survey: &Survey, page: PageNo, cell: &Cell, reading: &Reading) -> Option<Finding> {
    let row = || cell.rowid.map_or("a row".to_owned(), |rowid| format!("row {rowid}"));
    let Some(chain) = survey.pages.chains.get(&(page, cell.start)) else {
        return reading.doubt.map(|doubt| Finding::new(Code::ValueJunk, format!("in {}, {doubt}", row())).page(page));
    };
    let message = format!("the overflow chain of {} on page {page} is broken or in doubt here", row());
    let at = chain.fault_at.filter(|at| at.get() <= survey.pages.horizon()).unwrap_or(page);
    Some(Finding::new(Code::OverflowBroken, message).page(at))
}

/// Why the bytes of a row may be wrong. One that is only cut short says so through its unknown fields.
fn doubt(survey: &Survey, page: PageNo, cell: &Cell, reading: &Reading, at_edge: bool) -> Option<&'static str> {
    let is_cut = reading.unknown.iter().any(|unknown| unknown.stored.is_some() && unknown.holes.is_empty());
    let chain = survey.pages.chains.get(&(page, cell.start)).filter(|chain| !is_cut || chain.is_shared);
    (reading.doubt.or(chain.and_then(|chain| chain.doubt)))
        .or(survey.pages.pager.fails_check(page).then_some("no check vouches for its page"))
        .or((at_edge && !is_cut).then_some("it lies at the edge of damage on its page"))
}
