//! The sum that SQLite's checksum VFS keeps in the last eight bytes of each page.

/// The reserved bytes of a file with sums. The VFS sums every file that reserves exactly so many.
pub const RESERVED: u8 = 8;

type Pair = [u8; RESERVED as usize];

/// The WAL's running sum, over little-endian words and stored in that order too.
fn sum(pairs: &[Pair]) -> Pair {
    let (mut first, mut second) = (0_u32, 0_u32);
    for words in pairs.iter().map(|&pair| u64::from_le_bytes(pair)) {
        first = first.wrapping_add(words as u32).wrapping_add(second);
        second = second.wrapping_add((words >> u32::BITS) as u32).wrapping_add(first);
    }
    (u64::from(second) << u32::BITS | u64::from(first)).to_le_bytes()
}

/// Whether a whole page has the right sum. A page of zeros has.
pub fn holds(page: &[u8]) -> bool {
    page.as_chunks().0.split_last().is_some_and(|(stored, pairs)| *stored == sum(pairs))
}

pub fn write(page: &mut [u8]) {
    if let Some((stored, pairs)) = page.as_chunks_mut().0.split_last_mut() {
        *stored = sum(pairs);
    }
}

/// The page as it was written, if `other` is an image of the same write: it has the content that the damaged
/// page's sum stands for, or the same content and a right sum.
pub fn mended(damaged: &[u8], other: &[u8]) -> Option<Vec<u8>> {
    let ((our_sum, ours), (_, theirs)) = (damaged.as_chunks().0.split_last()?, other.as_chunks().0.split_last()?);
    // A sum of zeros may have been wiped, and would fit any other wiped page.
    let fits_sum = *our_sum != Pair::default() && *our_sum == sum(theirs);
    (ours.len() == theirs.len() && (fits_sum || (ours == theirs && holds(other))))
        .then(|| [theirs.as_flattened(), &sum(theirs)].concat())
}
