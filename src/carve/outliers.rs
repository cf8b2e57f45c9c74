//! Doubting short records of numbers that are unlike all others of their table.
//!
//! Such a record has too few bytes to check each other, so a few in a thousand are accidents. Rows that were deleted
//! for being odd come in numbers, or alone, and keep their confidence.

use foldhash::HashMap;
use rayon::prelude::*;

use super::dedupe::Kept;
use super::evidence::Evidence;
use super::profile::Deviation;
use super::record::Confidence;
use super::table_models::ModelId;

/// A record up to this size without text or blobs is short.
const SHORT_BYTES: usize = 32;
/// A deviation is an outlier if fewer than one in so many of a table's dead records have it.
const RARE: usize = 100;

pub fn doubt(evidence: &Evidence, kept: &mut [Kept]) {
    let deviation = |Kept { hit, .. }: &Kept| {
        let [id] = hit.models[..] else { return None };
        let is_short = !hit.listed && hit.layout.cell.payload_len <= SHORT_BYTES;
        let found = is_short
            .then(|| evidence.with_record(hit, |fields, record| evidence.models.get(id).deviation(&fields, record)));
        Some((id, found.flatten()?))
    };
    let deviations: Vec<Option<(ModelId, (usize, Deviation))>> = kept.par_iter().map(deviation).collect();
    let (mut of_model, mut of_kind) = (HashMap::<_, usize>::default(), HashMap::<_, usize>::default());
    kept.iter().filter_map(|it| it.hit.models.first()).for_each(|&id| *of_model.entry(id).or_default() += 1);
    deviations.iter().flatten().for_each(|kind| *of_kind.entry(kind).or_default() += 1);
    for (Kept { hit, .. }, kind) in kept.iter_mut().zip(&deviations) {
        if kind.as_ref().is_some_and(|kind| of_kind[kind] * RARE < of_model[&kind.0]) {
            hit.confidence = Confidence::Low;
        }
    }
}
