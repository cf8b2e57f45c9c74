//! Sorting out stale copies of live rows, and copies of each other.
//!
//! A record is compared by a fingerprint of what is known of it. Every live row, and every other record, is
//! fingerprinted in each of the ways in which some record is known.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::evidence::Evidence;
use super::forms::FormId;
use super::spot::Find;
use crate::btree::{Field, parse_fields};
use crate::format::Value;
use crate::survey::{Scratch, Tree, Unit, mix};

/// A record without a key is taken for a live row's earlier version if it differs in one field, and the others have
/// this many values and bytes.
const LIKENESS: (usize, usize) = (2, 12);

/// What is known of a record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct View {
    first: usize,
    end: usize,
    rowid: bool,
    table: bool,
}

/// A row or record, ready to be fingerprinted in any view.
struct Prints {
    /// Running sums of the fields' hashes.
    sums: Vec<u64>,
    known: Range<usize>,
    rowid: Option<i64>,
    form: Option<FormId>,
}

impl Prints {
    fn new(fields: &[Field], record: &[u8], known: Range<usize>, rowid: Option<i64>, form: Option<FormId>) -> Self {
        let mut sums = vec![0u64; fields.len() + 1];
        for (at, field) in fields.iter().enumerate() {
            sums[at + 1] = sums[at].wrapping_add(mix(at as u64, &field.value(record).unwrap_or(Value::Null)));
        }
        Self { sums, known, rowid, form }
    }

    fn width(&self) -> usize {
        self.sums.len() - 1
    }

    fn view(&self) -> View {
        View { first: self.known.start, end: self.known.end, rowid: self.rowid.is_some(), table: self.form.is_some() }
    }

    /// `None` if less is known than the view shows.
    fn in_view(&self, view: View) -> Option<u64> {
        let covered = self.known.start <= view.first && view.end <= self.known.end;
        let rowid = if view.rowid { Some(self.rowid?) } else { None };
        let form = if view.table { Some(self.form?) } else { None };
        let sum = self.sums[view.end].wrapping_sub(self.sums[view.first]);
        covered.then(|| FixedState::with_seed(sum).hash_one((self.width(), view.first, view.end, rowid, form)))
    }

    fn without(&self, field: usize, form: FormId) -> u64 {
        let own = self.sums[field + 1].wrapping_sub(self.sums[field]);
        FixedState::with_seed(self.sums[self.width()].wrapping_sub(own)).hash_one((field, form))
    }
}

/// A record that is neither live nor a repeat.
pub struct Kept {
    pub find: Find,
    pub copies: u32,
    /// Exactly one live row differs from it in a single field.
    pub has_successor: bool,
}

struct Mark {
    width: usize,
    view: View,
    print: u64,
    /// The fingerprints that a later version would share.
    likenesses: Vec<u64>,
}

/// Returns the records that stay, and how many were copies of live rows.
pub fn sieve(evidence: &Evidence, finds: Vec<Find>) -> (Vec<Kept>, u64) {
    let marks: Vec<_> = finds.par_iter().map(|find| mark(evidence, find)).collect();
    let mut views: HashMap<usize, BTreeSet<View>> = HashMap::default();
    for mark in &marks {
        views.entry(mark.width).or_default().insert(mark.view);
    }
    let likenesses = marks.iter().flat_map(|mark| &mark.likenesses).copied().collect();
    let wanted = Wanted { views, prints: marks.iter().map(|mark| mark.print).collect(), likenesses };
    let live = wanted.among_live_rows(evidence);

    let mut order: Vec<_> = (0..finds.len()).filter(|&at| !live.contains_key(&marks[at].print)).collect();
    let live_copies = (finds.len() - order.len()) as u64;
    order.par_sort_by_key(|&at| {
        let (find, view) = (&finds[at], marks[at].view);
        // Only its own page's pointers show that a row was part of an open transaction.
        let moment = if evidence.sheet(find).uncommitted { 2 * u8::from(!find.listed) } else { 1 };
        std::cmp::Reverse((find.confidence, view.end - view.first, view.rowid, 2 - moment, view.table, find.listed))
    });
    let covers: Vec<Vec<_>> = (order.par_iter())
        .map(|&at| wanted.matches(&prints(evidence, &finds[at], sole_form(&finds[at])).0).collect())
        .collect();
    // The best record that says everything that a fingerprint does.
    let mut best: HashMap<u64, usize> = HashMap::default();
    let mut copies = vec![0u32; finds.len()];
    for (&at, covered) in order.iter().zip(covers) {
        let keeper = *best.entry(marks[at].print).or_insert(at);
        copies[keeper] += 1;
        for print in covered {
            best.entry(print).or_insert(keeper);
        }
    }
    let has_successor = |mark: &Mark| mark.likenesses.iter().filter_map(|it| live.get(it)).sum::<u32>() == 1;
    let kept = finds.into_iter().zip(&marks).zip(copies).filter(|&(_, copies)| copies > 0);
    (
        kept.map(|((find, mark), copies)| Kept { find, copies, has_successor: has_successor(mark) }).collect(),
        live_copies,
    )
}

fn sole_form(find: &Find) -> Option<FormId> {
    find.forms.first().copied().filter(|_| find.forms.len() == 1)
}

fn prints(evidence: &Evidence, find: &Find, form: Option<FormId>) -> (Prints, Vec<Field>) {
    evidence.with_record(find, |fields, record| {
        (Prints::new(&fields, record, find.known(&fields, record.len()), find.spot.cell.rowid, form), fields)
    })
}

fn mark(evidence: &Evidence, find: &Find) -> Mark {
    // Unless its place proves its table, a record that is live in any table is a copy.
    let (prints, fields) = prints(evidence, find, sole_form(find).filter(|_| find.placed));
    let mut likenesses = Vec::new();
    if let Some(form) = sole_form(find).filter(|_| prints.rowid.is_none() && prints.known == (0..fields.len())) {
        let (values, bytes) =
            (fields.iter().filter(|it| it.len > 0).count(), fields.iter().map(|it| it.len).sum::<usize>());
        let telling = |it: &Field| values - usize::from(it.len > 0) >= LIKENESS.0 && bytes - it.len >= LIKENESS.1;
        likenesses.extend((0..fields.len()).filter(|&at| telling(&fields[at])).map(|at| prints.without(at, form)));
    }
    let view = prints.view();
    Mark { width: prints.width(), view, print: prints.in_view(view).unwrap_or_default(), likenesses }
}

struct Wanted {
    /// By the number of fields.
    views: HashMap<usize, BTreeSet<View>>,
    prints: HashSet<u64>,
    likenesses: HashSet<u64>,
}

impl Wanted {
    fn matches(&self, row: &Prints) -> impl Iterator<Item = u64> {
        let views = self.views.get(&row.width()).into_iter().flatten();
        views.filter_map(|&view| row.in_view(view)).filter(|print| self.prints.contains(print))
    }

    /// How many live rows have each of the wanted fingerprints.
    fn among_live_rows(&self, evidence: &Evidence) -> HashMap<u64, u32> {
        let survey = &evidence.survey;
        let loose = survey.strays.iter().chain(survey.unnamed.values().flatten());
        let trees = survey.trees.iter().filter(|tree| tree.is_table).chain([&survey.schema_tree]).chain(loose);
        let units =
            trees.filter(|_| !self.prints.is_empty()).flat_map(|tree| tree.units.iter().map(move |it| (tree, it)));
        let units: Vec<_> = units.collect();
        let search =
            |scratch: &mut Scratch, &(tree, unit): &(&Tree, &Unit)| self.in_unit(evidence, tree, unit, scratch);
        let mut counts = HashMap::default();
        for print in units.par_iter().map_init(Scratch::default, search).flatten_iter().collect::<Vec<_>>() {
            counts.entry(print).and_modify(|count: &mut u32| *count = (*count + 1).min(2)).or_insert(1);
        }
        counts
    }

    fn in_unit(&self, evidence: &Evidence, tree: &Tree, unit: &Unit, scratch: &mut Scratch) -> Vec<u64> {
        let (pages, form) = (&evidence.survey.pages, evidence.forms.of_tree(tree.id));
        let mut hits = Vec::new();
        let mut visit = |fields: &[Field], record: &[u8], rowid: Option<i64>| {
            if self.views.contains_key(&fields.len()) {
                let known = 0..fields.partition_point(|field| field.range().end <= record.len());
                let row = Prints::new(fields, record, known, rowid, form);
                hits.extend(self.matches(&row));
                if let Some(form) = form.filter(|_| !self.likenesses.is_empty()) {
                    hits.extend(
                        (0..fields.len()).map(|at| row.without(at, form)).filter(|it| self.likenesses.contains(it)),
                    );
                }
            }
        };
        let reach = |fields: &[Field]| if self.views.contains_key(&fields.len()) { usize::MAX } else { 0 };
        let Ok(()) = pages.each_record::<Infallible>(unit, scratch, reach, |record| {
            let mut fields = Vec::new();
            let broken = !record.intact && parse_fields(record.bytes, record.cell.payload_len, &mut fields);
            visit(if broken { &fields } else { record.fields }, record.bytes, record.cell.rowid);
            Ok(())
        });
        if let Some((image, cells)) = pages.damaged.get(&unit.page).and_then(|_| pages.cells(unit.page)) {
            let mut fields = Vec::new();
            for cell in &cells {
                let payload = pages.payload(unit.page, &image, cell);
                let record = payload.readable(0..cell.payload_len);
                if parse_fields(record, cell.payload_len, &mut fields) {
                    visit(&fields, record, cell.rowid);
                }
            }
        }
        hits.sort_unstable();
        // Two of a kind are enough to show that a likeness is not unique.
        hits.chunk_by(|a, b| a == b).flat_map(|run| run.iter().take(2)).copied().collect()
    }
}
