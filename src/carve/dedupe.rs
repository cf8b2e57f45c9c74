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

use super::cell_layout::Hit;
use super::evidence::Evidence;
use super::table_models::ModelId;
use crate::btree::{Field, parse_fields};
use crate::format::Value;
use crate::survey::{Scratch, Tree, Unit, mix};

/// A record without a key is taken for a live row's earlier version if it differs in one field, and the others have
/// this many values and bytes.
const NEAR_MATCH: (usize, usize) = (2, 12);

/// What is known of a record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct KnownParts {
    first: usize,
    end: usize,
    rowid: bool,
    table: bool,
}

/// A row or record, ready to be fingerprinted by any of its parts.
struct Fingerprints {
    /// Running sums of the fields' hashes.
    sums: Vec<u64>,
    known: Range<usize>,
    rowid: Option<i64>,
    model: Option<ModelId>,
}

impl Fingerprints {
    fn new(fields: &[Field], record: &[u8], known: Range<usize>, rowid: Option<i64>, model: Option<ModelId>) -> Self {
        let mut sums = vec![0u64; fields.len() + 1];
        for (at, field) in fields.iter().enumerate() {
            sums[at + 1] = sums[at].wrapping_add(mix(at as u64, &field.value(record).unwrap_or(Value::Null)));
        }
        Self { sums, known, rowid, model }
    }

    fn width(&self) -> usize {
        self.sums.len() - 1
    }

    fn parts(&self) -> KnownParts {
        KnownParts {
            first: self.known.start,
            end: self.known.end,
            rowid: self.rowid.is_some(),
            table: self.model.is_some(),
        }
    }

    /// `None` if less is known than `parts` asks for.
    fn of_parts(&self, parts: KnownParts) -> Option<u64> {
        let covered = self.known.start <= parts.first && parts.end <= self.known.end;
        let rowid = if parts.rowid { Some(self.rowid?) } else { None };
        let model = if parts.table { Some(self.model?) } else { None };
        let sum = self.sums[parts.end].wrapping_sub(self.sums[parts.first]);
        covered.then(|| FixedState::with_seed(sum).hash_one((self.width(), parts.first, parts.end, rowid, model)))
    }

    fn without(&self, field: usize, model: ModelId) -> u64 {
        let own = self.sums[field + 1].wrapping_sub(self.sums[field]);
        FixedState::with_seed(self.sums[self.width()].wrapping_sub(own)).hash_one((field, model))
    }
}

/// A record that is neither live nor a repeat.
pub struct Kept {
    pub hit: Hit,
    pub copies: u32,
    /// Exactly one live row differs from it in a single field.
    pub has_successor: bool,
}

struct Signature {
    width: usize,
    parts: KnownParts,
    fingerprint: u64,
    /// The fingerprints that a later version would share.
    near_matches: Vec<u64>,
}

/// Returns the records that stay, and how many were copies of live rows.
pub fn dedupe(evidence: &Evidence, hits: Vec<Hit>) -> (Vec<Kept>, u64) {
    let signatures: Vec<_> = hits.par_iter().map(|hit| signature(evidence, hit)).collect();
    let mut parts_by_width: HashMap<usize, BTreeSet<KnownParts>> = HashMap::default();
    for signature in &signatures {
        parts_by_width.entry(signature.width).or_default().insert(signature.parts);
    }
    let near_matches = signatures.iter().flat_map(|signature| &signature.near_matches).copied().collect();
    let wanted = Wanted {
        parts_by_width,
        fingerprints: signatures.iter().map(|signature| signature.fingerprint).collect(),
        near_matches,
    };
    let live = wanted.among_live_rows(evidence);

    let mut order: Vec<_> = (0..hits.len()).filter(|&at| !live.contains_key(&signatures[at].fingerprint)).collect();
    let live_copies = (hits.len() - order.len()) as u64;
    order.par_sort_by_key(|&at| {
        let (hit, parts) = (&hits[at], signatures[at].parts);
        // Only its own page's pointers show that a row was part of an open transaction.
        let moment = if evidence.image_ref(hit).uncommitted { 2 * u8::from(!hit.listed) } else { 1 };
        std::cmp::Reverse((hit.confidence, parts.end - parts.first, parts.rowid, 2 - moment, parts.table, hit.listed))
    });
    let covers: Vec<Vec<_>> = (order.par_iter())
        .map(|&at| wanted.matches(&fingerprints(evidence, &hits[at], sole_model(&hits[at])).0).collect())
        .collect();
    // The best record that says everything that a fingerprint does.
    let mut best: HashMap<u64, usize> = HashMap::default();
    let mut copies = vec![0u32; hits.len()];
    for (&at, covered) in order.iter().zip(covers) {
        let keeper = *best.entry(signatures[at].fingerprint).or_insert(at);
        copies[keeper] += 1;
        for fingerprint in covered {
            best.entry(fingerprint).or_insert(keeper);
        }
    }
    let has_successor =
        |signature: &Signature| signature.near_matches.iter().filter_map(|it| live.get(it)).sum::<u32>() == 1;
    let kept = hits.into_iter().zip(&signatures).zip(copies).filter(|&(_, copies)| copies > 0);
    (
        kept.map(|((hit, signature), copies)| Kept { hit, copies, has_successor: has_successor(signature) }).collect(),
        live_copies,
    )
}

fn sole_model(hit: &Hit) -> Option<ModelId> {
    hit.models.first().copied().filter(|_| hit.models.len() == 1)
}

fn fingerprints(evidence: &Evidence, hit: &Hit, model: Option<ModelId>) -> (Fingerprints, Vec<Field>) {
    evidence.with_record(hit, |fields, record| {
        (Fingerprints::new(&fields, record, hit.known(&fields, record.len()), hit.layout.cell.rowid, model), fields)
    })
}

fn signature(evidence: &Evidence, hit: &Hit) -> Signature {
    // Unless its place proves its table, a record that is live in any table is a copy.
    let (fingerprints, fields) = fingerprints(evidence, hit, sole_model(hit).filter(|_| hit.placed));
    let mut near_matches = Vec::new();
    if let Some(model) =
        sole_model(hit).filter(|_| fingerprints.rowid.is_none() && fingerprints.known == (0..fields.len()))
    {
        let (values, bytes) =
            (fields.iter().filter(|it| it.len > 0).count(), fields.iter().map(|it| it.len).sum::<usize>());
        let meaningful =
            |it: &Field| values - usize::from(it.len > 0) >= NEAR_MATCH.0 && bytes - it.len >= NEAR_MATCH.1;
        near_matches
            .extend((0..fields.len()).filter(|&at| meaningful(&fields[at])).map(|at| fingerprints.without(at, model)));
    }
    let parts = fingerprints.parts();
    Signature {
        width: fingerprints.width(),
        parts,
        fingerprint: fingerprints.of_parts(parts).unwrap_or_default(),
        near_matches,
    }
}

struct Wanted {
    /// By the number of fields.
    parts_by_width: HashMap<usize, BTreeSet<KnownParts>>,
    fingerprints: HashSet<u64>,
    near_matches: HashSet<u64>,
}

impl Wanted {
    fn matches(&self, row: &Fingerprints) -> impl Iterator<Item = u64> {
        let parts_by_width = self.parts_by_width.get(&row.width()).into_iter().flatten();
        parts_by_width
            .filter_map(|&parts| row.of_parts(parts))
            .filter(|fingerprint| self.fingerprints.contains(fingerprint))
    }

    /// How many live rows have each of the wanted fingerprints.
    fn among_live_rows(&self, evidence: &Evidence) -> HashMap<u64, u32> {
        let survey = &evidence.survey;
        let loose = survey.leftovers.trees();
        let trees = survey.trees.iter().filter(|tree| tree.is_table).chain([&survey.catalog.tree]).chain(loose);
        let units = trees
            .filter(|_| !self.fingerprints.is_empty())
            .flat_map(|tree| tree.units.iter().map(move |it| (tree, it)));
        let units: Vec<_> = units.collect();
        let search =
            |scratch: &mut Scratch, &(tree, unit): &(&Tree, &Unit)| self.in_unit(evidence, tree, unit, scratch);
        let mut counts = HashMap::default();
        for fingerprint in units.par_iter().map_init(Scratch::default, search).flatten_iter().collect::<Vec<_>>() {
            counts.entry(fingerprint).and_modify(|count: &mut u32| *count = (*count + 1).min(2)).or_insert(1);
        }
        counts
    }

    fn in_unit(&self, evidence: &Evidence, tree: &Tree, unit: &Unit, scratch: &mut Scratch) -> Vec<u64> {
        let (pages, model) = (&evidence.survey.pages, evidence.models.of_tree(tree.id));
        let mut hits = Vec::new();
        let mut visit = |fields: &[Field], record: &[u8], rowid: Option<i64>| {
            if self.parts_by_width.contains_key(&fields.len()) {
                let known = 0..fields.partition_point(|field| field.range().end <= record.len());
                let row = Fingerprints::new(fields, record, known, rowid, model);
                hits.extend(self.matches(&row));
                if let Some(model) = model.filter(|_| !self.near_matches.is_empty()) {
                    hits.extend(
                        (0..fields.len()).map(|at| row.without(at, model)).filter(|it| self.near_matches.contains(it)),
                    );
                }
            }
        };
        let reach = |fields: &[Field]| if self.parts_by_width.contains_key(&fields.len()) { usize::MAX } else { 0 };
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
        // Two of a kind are enough to show that a near match is not unique.
        hits.chunk_by(|a, b| a == b).flat_map(|run| run.iter().take(2)).copied().collect()
    }
}
