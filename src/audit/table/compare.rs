//! Sound index pages and sound table pages that do not hold the same rows: finding the rows, and who is to blame.
//!
//! The table's rows stand either way. But unless something shows the index to be the stale one, they are in doubt.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::TableRows;
use super::indexes::{IndexAudit, entry_hash};
use super::totals::BATCH;
use crate::audit::PageAudit;
use crate::finding::{Code, Finding};
use crate::format::{Value, limits};
use crate::rows::{RowReader, bytes_of};
use crate::survey::{
    IndexView, Key, KeyRanges, Placement, Record, Sample, Scratch, Slot, Survey, Tree, Unit, find_copies, whole_record,
};
use crate::thresholds::ENTRIES_OF_A_LOST_LEAF;

pub const DISPUTED: &str = "an index does not list it as it is, so the row or the index is out of date";

#[derive(Default)]
pub struct Disputes {
    /// Positions of the settled units that hold a disputed row, or the place of an absent one.
    pub units: HashSet<usize>,
    /// Rows against which an index or another page speaks, and the note for each.
    pub rows: HashMap<Key, &'static str>,
    /// Rows that only an index has, in order.
    pub absent: Vec<Key>,
    pub rows_of_another_moment: usize,
    /// How many indexes differ from the table, stale or not.
    pub differing: usize,
    /// One of them differs by more than a changed byte can bring about.
    pub shows_lost_write: bool,
    pub findings: Vec<Finding>,
}

impl Disputes {
    pub fn add(&mut self, survey: &Survey, settled: &Tree, rows: Vec<Key>, note: &'static str) {
        for key in rows.into_iter().filter(|_| settled.is_ordered()) {
            self.units.extend(settled.position(&survey.pages, &key).map(|(unit, ..)| unit));
            self.rows.entry(key).or_insert(note);
        }
    }
}

/// How one index differs from the settled rows.
#[derive(Default)]
struct Difference {
    absent: Vec<Key>,
    /// Rows that it lists with other values, each with its unit's position.
    changed: Vec<(usize, Key)>,
    /// Rows that it ought to list and does not.
    unlisted: Vec<(usize, Key)>,
    highest_entry: Option<Key>,
    /// A changed row has a value of another length than its entry, which overwritten bytes cannot bring about.
    has_rewritten_row: bool,
    /// The hashes that the entries of the changed rows ought to have.
    expected: Vec<u64>,
    /// A changed row's entry is on a page which is surely this index's.
    is_on_own_page: bool,
}

/// Also discredits each index that differs.
pub fn disputes(
    reader: &RowReader<'_>,
    audit: &PageAudit,
    table: &TableRows,
    indexes: &mut [IndexAudit],
    unsettled: &KeyRanges,
) -> Disputes {
    let (survey, mut disputes) = (reader.survey, Disputes::default());
    let differ = |(index, view): (&IndexAudit, &IndexView)| {
        let is_affordable = index.is_total || index.totals.count <= limits::INDEXED_ROWS as u64;
        let is_wanted = !index.knows_every_row() && is_affordable && table.settled.is_ordered();
        let difference = is_wanted.then(|| compare(reader, audit, table, index, view, unsettled))?;
        Some(difference).filter(|it| !(it.absent.is_empty() && it.changed.is_empty() && it.unlisted.is_empty()))
    };
    let mut differences: Vec<_> = indexes.iter().zip(&reader.views).map(differ).collect();
    for (index, difference) in indexes.iter_mut().zip(&mut differences) {
        let Some(difference) = difference else { continue };
        index.is_discredited = true;
        if survey.pins.mixes_moments() && difference.unlisted.len() >= ENTRIES_OF_A_LOST_LEAF {
            (index.is_whole, index.is_pristine, difference.unlisted) = (false, false, Vec::new());
        }
    }

    for ((index, view), difference) in indexes.iter().zip(&reader.views).zip(differences) {
        let finding = |message: String| Finding::new(Code::IndexDisagrees, message).owner(survey.schema.name(index.id));
        let Some(difference) = difference else {
            disputes.findings.extend(index.is_discredited.then(|| finding("its entries are out of order".into())));
            continue;
        };
        if has_taken_anothers_pages(reader, view, &difference) {
            continue;
        }
        disputes.differing += 1;
        let is_stale = !audit.shows_two_moments && is_stale(reader, table, indexes, view, index, &difference);
        let Difference { absent, changed, unlisted, has_rewritten_row, .. } = difference;
        let (rows, entries) = (unlisted.len() + changed.len(), absent.len() + changed.len());
        let blame = if is_stale { "the table is the sound one" } else { "nothing shows which of them is out of date" };
        let message = format!("rows that it does not list: {rows}; entries that match no row: {entries}; {blame}");
        disputes.findings.push(finding(message).loss_if(!is_stale));
        // A changed byte spoils one row, or moves it to another key.
        let is_lost_write = (rows, entries) != (1, 1) || has_rewritten_row;
        disputes.shows_lost_write |= is_lost_write && rows + entries > 1;
        if !is_stale {
            if is_lost_write {
                disputes.rows_of_another_moment += rows.max(entries);
            }
            let place = |key: &Key| table.settled.units_up_to(&survey.pages, key).checked_sub(1);
            disputes.units.extend(absent.iter().filter(|key| key.rowid().is_none()).filter_map(place));
            disputes.units.extend(changed.iter().chain(&unlisted).map(|&(unit, _)| unit));
            disputes.rows.extend(changed.into_iter().chain(unlisted).map(|(_, key)| (key, DISPUTED)));
            disputes.absent.extend(absent);
        }
    }
    disputes.absent.sort_unstable();
    disputes.absent.dedup();
    disputes
}

/// Whether only pages that may be another index's have other values, and each of those rows has its own entry on some
/// page too. The index is then rebuilt, and the rows stand.
fn has_taken_anothers_pages(reader: &RowReader<'_>, view: &IndexView, difference: &Difference) -> bool {
    if difference.is_on_own_page || difference.changed.is_empty() || !difference.absent.is_empty() {
        return false;
    }
    let (survey, mut lacking) = (reader.survey, difference.expected.iter().copied().collect::<HashSet<_>>());
    for index in reader.views.iter().filter_map(|it| survey.trees.get(it.id)) {
        let listed = view.listed(&survey.pages, &index.units, &lacking);
        lacking.retain(|hash| !listed.contains(hash));
    }
    lacking.is_empty()
}

/// Whether a page was cut off and could be that of an index on an expression, whose values nothing here can check.
fn may_be_of_an_expression_index(survey: &Survey, unit: &Unit) -> bool {
    let claims = || survey.weighings.claims.get(&survey.pages.top_above(unit.page));
    let is_computed = |id| IndexView::new(&survey.schema, id).is_some_and(|view| view.has_expressions());
    unit.placement != Placement::Attached
        && !survey.pins.mixes_moments()
        && claims().is_some_and(|claims| claims.iter().skip(1).any(|it| it.is_a_rival() && is_computed(it.tree)))
}

/// Whether something shows that the index has missed writes, and that the table has not.
fn is_stale(
    reader: &RowReader<'_>,
    table: &TableRows,
    indexes: &[IndexAudit],
    view: &IndexView,
    index: &IndexAudit,
    difference: &Difference,
) -> bool {
    let (pages, tree) = (&reader.survey.pages, &table.settled);
    let has_rowids = reader.table.key.is_none();
    // Rowids grow, so of the two the one with the higher rowids is the newer.
    let last_row = tree.units.last().and_then(|unit| tree.span(pages, unit)).map(|(_, last)| last);
    if has_rowids && difference.absent.iter().max() > last_row.as_ref() {
        return false;
    }
    let is_cleared = indexes.iter().zip(&reader.views).any(|(other, theirs)| {
        let covers = || view.slots.iter().all(|(_, slot)| theirs.slots.iter().any(|(_, other)| other == slot));
        other.knows_every_row() && (difference.changed.is_empty() || covers())
    });
    let may_be_changed_rowid = difference.unlisted.len() == 1 && difference.absent.len() == 1;
    let is_behind = !may_be_changed_rowid
        && difference.unlisted.iter().any(|(_, key)| Some(key) > difference.highest_entry.as_ref());
    let are_own_pages = || {
        let units = || difference.unlisted.iter().map(|&(at, _)| tree.units[at]);
        units().all(|unit| unit.placement == Placement::Attached)
            && find_copies(pages, &units().map(|unit| unit.page).collect(), pages.all()).is_empty()
    };
    let shows_age = || {
        (index.is_disordered && !follow_one_leaf(reader, tree, &difference.absent))
            || (is_behind && are_own_pages())
            || has_missed_deletions(reader, tree, view, difference)
    };
    is_cleared || (has_rowids && difference.changed.is_empty() && shows_age())
}

/// Whether these rows all belong just behind the last row of one leaf, which may have missed their insertion.
fn follow_one_leaf(reader: &RowReader<'_>, tree: &Tree, keys: &[Key]) -> bool {
    let pages = &reader.survey.pages;
    let Some((first, last)) = keys.iter().min().zip(keys.iter().max()) else { return false };
    let before = tree.units_up_to(pages, first);
    let span = before.checked_sub(1).and_then(|at| tree.span(pages, tree.units.get(at)?));
    before == tree.units_up_to(pages, last) && span.is_some_and(|(_, end)| end < *first)
}

/// Whether several leaves have rows on both sides of one that only the index has. SQLite gives out the rowids of a table
/// without an alias in order, so those leaves are newer than that row. Had it been emptied and filled again, a unique
/// index would also differ in its values.
fn has_missed_deletions(reader: &RowReader<'_>, tree: &Tree, view: &IndexView, difference: &Difference) -> bool {
    let pages = &reader.survey.pages;
    let leaf_around = |key: &Key| {
        let unit = tree.units.get(tree.units_up_to(pages, key).checked_sub(1)?)?;
        (unit.placement == Placement::Attached && *key < tree.span(pages, unit)?.1).then_some(unit.page)
    };
    let mut leaves = difference.absent.iter().filter_map(leaf_around);
    reader.table.rowid_alias.is_none()
        && reader.survey.schema.index(view.id).is_some_and(|index| index.unique)
        && difference.unlisted.is_empty()
        && leaves.next().is_some_and(|first| leaves.any(|leaf| leaf != first))
}

fn differs_in_length(view: &IndexView, entry: &Record<'_>, row: &Sample) -> bool {
    let length = |value: Value<'_>| bytes_of(&value).map_or(0, <[u8]>::len);
    view.slots.iter().any(|&(at, slot)| {
        let Slot::Field(field) = slot else { return false };
        let listed = entry.fields.get(at).and_then(|it| it.value(entry.bytes));
        listed.zip(row.value(field)).is_some_and(|(listed, own)| length(listed) != length(own))
    })
}

/// Looks up the row of each entry. Which rows a partial or damaged index ought to list cannot be said.
fn compare(
    reader: &RowReader<'_>,
    audit: &PageAudit,
    table: &TableRows,
    index: &IndexAudit,
    view: &IndexView,
    unsettled: &KeyRanges,
) -> Difference {
    let (pages, tree) = (&reader.survey.pages, &table.settled);
    let mixes_moments = reader.survey.pins.mixes_moments();
    let lists_all = index.is_total && index.is_whole;
    // One bit for each settled row, set once an entry is found for it.
    let counts = tree.units.iter().filter(|_| lists_all).map(|unit| pages.records_in(unit) as usize);
    let starts: Vec<_> = counts.scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect();
    let listed: Vec<_> =
        (0..if lists_all { table.totals.rows.div_ceil(64) } else { 0 }).map(|_| AtomicU64::new(0)).collect();
    let bit = |unit: usize, cell: usize| {
        starts.get(unit).and_then(|at| Some((listed.get((at + cell) / 64)?, 1 << ((at + cell) % 64))))
    };

    let look_up = |units: &[Unit]| {
        let (mut difference, mut scratch) = (Difference::default(), Scratch::default());
        let is_sure = |unit: &&Unit| {
            let is_cut_off_and_live = unit.placement <= Placement::Adopted && reader.survey.freelist.whole;
            let is_in_use = unit.placement == Placement::Attached || is_cut_off_and_live || mixes_moments;
            index.is_whole || (is_in_use && pages.pager.is_certain(unit.page))
        };
        for unit in units.iter().filter(is_sure) {
            let is_older = audit.is_older_index_page(reader.survey, unit.page);
            let before = difference.changed.len();
            let Ok(()) = pages.each_record::<Infallible>(unit, &mut scratch, whole_record, |record| {
                let key = view.row_key(tree, |field| record.fields.get(field)?.value(record.bytes));
                let Some((key, hash)) = key.filter(|key| !unsettled.contains(key)).zip(entry_hash(view, &record))
                else {
                    return Ok(());
                };
                difference.highest_entry = difference.highest_entry.take().max(Some(key.clone()));
                let Some((at, index, cell)) = tree.position(pages, &key) else {
                    difference.absent.push(key);
                    return Ok(());
                };
                bit(at, index).filter(|_| !is_older).inspect(|(word, bit)| _ = word.fetch_or(*bit, Relaxed));
                let row =
                    pages.pager.page(tree.units[at].page).and_then(|image| Sample::of(pages, &image.bytes, &cell));
                let own = row.as_ref().and_then(|row| row.row_hash(view, reader.table));
                if let Some((row, own)) = row.zip(own.filter(|&own| own != hash)) {
                    difference.expected.push(own);
                    difference.has_rewritten_row |= differs_in_length(view, &record, &row);
                    difference.changed.push((at, key));
                }
                Ok(())
            });
            difference.is_on_own_page |=
                difference.changed.len() > before && !may_be_of_an_expression_index(reader.survey, unit);
        }
        difference
    };
    let units = reader.survey.trees.get(view.id).map_or(&[][..], |index| &index.units);
    let mut all = Difference::default();
    for mut more in units.par_chunks(BATCH).map(look_up).collect::<Vec<_>>() {
        all.absent.append(&mut more.absent);
        all.changed.append(&mut more.changed);
        all.expected.append(&mut more.expected);
        all.has_rewritten_row |= more.has_rewritten_row;
        all.is_on_own_page |= more.is_on_own_page;
        all.highest_entry = all.highest_entry.max(more.highest_entry);
    }
    for (at, unit) in tree.units.iter().enumerate().filter(|_| lists_all) {
        let is_unlisted = |&cell: &usize| bit(at, cell).is_some_and(|(word, bit)| word.load(Relaxed) & bit == 0);
        let unlisted: Vec<_> = (0..pages.records_in(unit) as usize).filter(is_unlisted).collect();
        let Some((image, cells)) = (!unlisted.is_empty()).then(|| pages.cells(unit.page)).flatten() else { continue };
        let key = |cell: usize| Some((at, tree.cell_key(pages, &image.bytes, unit.among(&cells).get(cell)?)?));
        all.unlisted.extend(unlisted.into_iter().filter_map(key));
    }
    all
}
