//! Doubting short records of numbers that are unlike all others of their table.
//!
//! Such a record has too few bytes to check each other, so a few in a thousand are accidents. Rows that were deleted
//! for being odd come in numbers, or alone, and keep their confidence.

use foldhash::HashMap;
use rayon::prelude::*;

use super::evidence::Evidence;
use super::forms::FormId;
use super::profile::Surprise;
use super::record::Confidence;
use super::sieve::Kept;

/// A record up to this size without text or blobs is short.
const SHORT_BYTES: usize = 32;
/// A surprise is an outlier if fewer than one in so many of a table's dead records have it.
const RARE: usize = 100;

pub fn doubt(evidence: &Evidence, kept: &mut [Kept]) {
    let surprise = |Kept { find, .. }: &Kept| {
        let [id] = find.forms[..] else { return None };
        let is_short = !find.listed && find.spot.cell.payload_len <= SHORT_BYTES;
        let found = is_short
            .then(|| evidence.with_record(find, |fields, record| evidence.forms.get(id).surprise(&fields, record)));
        Some((id, found.flatten()?))
    };
    let surprises: Vec<Option<(FormId, (usize, Surprise))>> = kept.par_iter().map(surprise).collect();
    let (mut of_form, mut of_kind) = (HashMap::<_, usize>::default(), HashMap::<_, usize>::default());
    kept.iter().filter_map(|it| it.find.forms.first()).for_each(|&id| *of_form.entry(id).or_default() += 1);
    surprises.iter().flatten().for_each(|kind| *of_kind.entry(kind).or_default() += 1);
    for (Kept { find, .. }, kind) in kept.iter_mut().zip(&surprises) {
        if kind.as_ref().is_some_and(|kind| of_kind[kind] * RARE < of_form[&kind.0]) {
            find.confidence = Confidence::Low;
        }
    }
}
