//! Sharing out work, so that crafted pages cost little and real ones are read to the end.
//!
//! Each sheet gets a small allowance. Those that use it up are read again, from a reserve that all of them share.

use rayon::prelude::*;

use super::scan::Harvest;
use crate::progress::Progress;

/// Work is counted in fields and bytes looked at. These are for each byte of a page.
const FIRST_TRY: usize = 16;
const SECOND_TRY: usize = 2048;
/// The reserve: so much for each byte that is read, and so much more.
const RESERVE_PER_BYTE: usize = 32;
const LEAST_RESERVE: usize = 16 << 20;
/// How many sheets draw on the reserve at once. It is fixed, so that the number of threads changes nothing.
const BATCH: usize = 16;

/// Runs `scan` on each of `sheets`, with the work that it may do.
pub fn share(
    sheets: &[usize],
    page_bytes: usize,
    progress: &dyn Progress,
    scan: impl Fn(usize, usize) -> Harvest + Sync,
) -> Vec<Harvest> {
    let first = FIRST_TRY * page_bytes;
    let mut harvests: Vec<_> =
        sheets.par_iter().map(|&sheet| scan(sheet, first)).inspect(|_| progress.advance(1)).collect();
    let mut reserve = (RESERVE_PER_BYTE * page_bytes).saturating_mul(sheets.len()).saturating_add(LEAST_RESERVE);
    let mut unfinished: Vec<_> = harvests.iter_mut().zip(sheets).filter(|(harvest, _)| harvest.abandoned).collect();
    for batch in unfinished.chunks_mut(BATCH) {
        let work = (SECOND_TRY * page_bytes).min(reserve / batch.len());
        if work <= first {
            break;
        }
        batch.par_iter_mut().for_each(|(harvest, sheet)| **harvest = scan(**sheet, work));
        reserve -= batch.iter().map(|(harvest, _)| harvest.spent).sum::<usize>();
    }
    harvests
}
