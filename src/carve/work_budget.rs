//! Sharing out work, so that crafted pages cost little and real ones are read to the end.
//!
//! Each page image gets a small budget. Those that use it up are read again, from a reserve that all of them share.

use rayon::prelude::*;

use super::scanner::ScanResult;
use crate::progress::Progress;

/// Work is counted in fields and bytes looked at. These are for each byte of a page.
const FIRST_TRY: usize = 16;
const SECOND_TRY: usize = 2048;
/// The reserve: so much for each byte that is read, and so much more.
const RESERVE_PER_BYTE: usize = 32;
const LEAST_RESERVE: usize = 16 << 20;
/// How many page images draw on the reserve at once. It is fixed, so that the number of threads changes nothing.
const BATCH: usize = 16;

/// Runs `scan` on each of `image_refs`, with the work that it may do.
pub fn share(
    image_refs: &[usize],
    page_bytes: usize,
    progress: &dyn Progress,
    scan: impl Fn(usize, usize) -> ScanResult + Sync,
) -> Vec<ScanResult> {
    let first = FIRST_TRY * page_bytes;
    let mut results: Vec<_> =
        image_refs.par_iter().map(|&image_ref| scan(image_ref, first)).inspect(|_| progress.advance(1)).collect();
    let mut reserve = (RESERVE_PER_BYTE * page_bytes).saturating_mul(image_refs.len()).saturating_add(LEAST_RESERVE);
    let mut unfinished: Vec<_> = results.iter_mut().zip(image_refs).filter(|(scanned, _)| scanned.abandoned).collect();
    for batch in unfinished.chunks_mut(BATCH) {
        let work = (SECOND_TRY * page_bytes).min(reserve / batch.len());
        if work <= first {
            break;
        }
        batch.par_iter_mut().for_each(|(scanned, image_ref)| **scanned = scan(**image_ref, work));
        reserve -= batch.iter().map(|(scanned, _)| scanned.spent).sum::<usize>();
    }
    results
}
