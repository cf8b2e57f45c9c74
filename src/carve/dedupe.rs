//! Sorting out stale copies of live rows, and copies of each other.
//!
//! A record is compared by a fingerprint of what is known of it. Every live row, and every other record, is
//! fingerprinted in each of the ways in which some record is known.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::cell_layout::Hit;
use super::evidence::Evidence;
use super::live_rows::each_in_unit;
use super::table_models::ModelId;
use crate::btree::Field;
use crate::format::Value;
use crate::survey::{Scratch, Tree, Unit, mix};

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
}

/// A record that is neither live nor a repeat.
pub struct Kept {
    pub hit: Hit,
    /// The other cells that say the same, or a part of it.
    pub repeats: Vec<Hit>,
}

impl Kept {
    pub fn hits(&self) -> impl Iterator<Item = &Hit> {
        [&self.hit].into_iter().chain(&self.repeats)
    }
}

struct Signature {
    width: usize,
    parts: KnownParts,
    fingerprint: u64,
}

/// Returns the records that stay, and the copies of live rows.
pub fn dedupe(evidence: &Evidence, hits: Vec<Hit>) -> (Vec<Kept>, Vec<Hit>) {
    let signatures: Vec<_> = hits.par_iter().map(|hit| signature(evidence, hit)).collect();
    let mut parts_by_width: HashMap<usize, BTreeSet<KnownParts>> = HashMap::default();
    for signature in &signatures {
        parts_by_width.entry(signature.width).or_default().insert(signature.parts);
    }
    let wanted =
        Wanted { parts_by_width, fingerprints: signatures.iter().map(|signature| signature.fingerprint).collect() };
    let live = wanted.among_live_rows(evidence);

    let mut order: Vec<_> = (0..hits.len()).filter(|&at| !live.contains(&signatures[at].fingerprint)).collect();
    order.par_sort_by_key(|&at| {
        let (hit, parts) = (&hits[at], signatures[at].parts);
        // Only its own page's pointers show that a row was part of an open transaction.
        let moment = if evidence.image_ref(hit).uncommitted { 2 * u8::from(!hit.listed) } else { 1 };
        std::cmp::Reverse((hit.confidence, parts.end - parts.first, parts.rowid, 2 - moment, parts.table, hit.listed))
    });
    let covers: Vec<Vec<_>> = (order.par_iter())
        .map(|&at| wanted.matches(&fingerprints(evidence, &hits[at], hits[at].sole_model())).collect())
        .collect();
    // The best record that says everything that a fingerprint does.
    let mut best: HashMap<u64, usize> = HashMap::default();
    let mut keepers = vec![None; hits.len()];
    for (&at, covered) in order.iter().zip(covers) {
        let keeper = *best.entry(signatures[at].fingerprint).or_insert(at);
        keepers[at] = Some(keeper);
        for fingerprint in covered {
            best.entry(fingerprint).or_insert(keeper);
        }
    }
    let (mut kept, mut repeats, mut live_copies) = (Vec::new(), HashMap::<_, Vec<_>>::default(), Vec::new());
    for (at, (hit, keeper)) in hits.into_iter().zip(keepers).enumerate() {
        match keeper {
            None => live_copies.push(hit),
            Some(keeper) if keeper == at => kept.push((at, hit)),
            Some(keeper) => repeats.entry(keeper).or_default().push(hit),
        }
    }
    let kept = kept.into_iter().map(|(at, hit)| Kept { hit, repeats: repeats.remove(&at).unwrap_or_default() });
    (kept.collect(), live_copies)
}

fn fingerprints(evidence: &Evidence, hit: &Hit, model: Option<ModelId>) -> Fingerprints {
    evidence.with_record(hit, |fields, record| {
        Fingerprints::new(&fields, record, hit.known(&fields, record.len()), hit.layout.cell.rowid, model)
    })
}

fn signature(evidence: &Evidence, hit: &Hit) -> Signature {
    // Unless its place proves its table, a record that is live in any table is a copy.
    let fingerprints = fingerprints(evidence, hit, hit.sole_model().filter(|_| hit.placed));
    let parts = fingerprints.parts();
    Signature { width: fingerprints.width(), parts, fingerprint: fingerprints.of_parts(parts).unwrap_or_default() }
}

struct Wanted {
    /// By the number of fields.
    parts_by_width: HashMap<usize, BTreeSet<KnownParts>>,
    fingerprints: HashSet<u64>,
}

impl Wanted {
    fn matches(&self, row: &Fingerprints) -> impl Iterator<Item = u64> {
        let parts_by_width = self.parts_by_width.get(&row.width()).into_iter().flatten();
        parts_by_width
            .filter_map(|&parts| row.of_parts(parts))
            .filter(|fingerprint| self.fingerprints.contains(fingerprint))
    }

    /// The wanted fingerprints that live rows have.
    fn among_live_rows(&self, evidence: &Evidence) -> HashSet<u64> {
        let survey = &evidence.survey;
        let loose = survey.leftovers.trees();
        let trees = survey.trees.iter().filter(|tree| tree.is_table).chain([&survey.catalog.tree]).chain(loose);
        let units = trees
            .filter(|_| !self.fingerprints.is_empty())
            .flat_map(|tree| tree.units.iter().map(move |it| (tree, it)));
        let units: Vec<_> = units.collect();
        let search =
            |scratch: &mut Scratch, &(tree, unit): &(&Tree, &Unit)| self.in_unit(evidence, tree, unit, scratch);
        units.par_iter().map_init(Scratch::default, search).flatten_iter().collect::<Vec<_>>().into_iter().collect()
    }

    fn in_unit(&self, evidence: &Evidence, tree: &Tree, unit: &Unit, scratch: &mut Scratch) -> Vec<u64> {
        let (mut hits, model) = (Vec::new(), evidence.models.of_tree(tree.id));
        let is_wanted = |fields: &[Field]| self.parts_by_width.contains_key(&fields.len());
        each_in_unit(&evidence.survey.pages, unit, scratch, is_wanted, |fields, record, cell| {
            let known = 0..fields.partition_point(|field| field.range().end <= record.len());
            hits.extend(self.matches(&Fingerprints::new(fields, record, known, cell.rowid, model)));
        });
        hits.sort_unstable();
        hits.dedup();
        hits
    }
}
