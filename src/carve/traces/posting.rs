//! What the leaves of every kind of full-text index hold.

/// Longer terms are taken for damage. Each could otherwise repeat most of the one before at no cost.
const LONGEST_TERM: usize = 512;

/// One term of one row.
pub struct Posting<'a> {
    pub term: &'a [u8],
    pub rowid: i64,
    /// The column and position of each occurrence. With none, it marks the term as deleted from the row.
    pub positions: &'a mut dyn Iterator<Item = (usize, u64)>,
}

/// Reads a variable-length number, and gives its size.
pub type Varint = fn(&[u8]) -> Option<(u64, usize)>;

/// Takes a number from the start of `bytes`.
pub fn take(bytes: &mut &[u8], varint: Varint) -> Option<u64> {
    let (number, len) = varint(bytes)?;
    *bytes = bytes.get(len..)?;
    Some(number)
}

/// Takes a term that, unless it is the first, starts as the one before does.
pub fn take_term(bytes: &mut &[u8], term: &mut Vec<u8>, is_first: bool, varint: Varint) -> Option<()> {
    let shared =
        if is_first { 0 } else { usize::try_from(take(bytes, varint)?).ok().filter(|&it| it <= term.len())? };
    let new = usize::try_from(take(bytes, varint)?).ok().filter(|&it| it <= LONGEST_TERM - shared)?;
    term.truncate(shared);
    term.extend_from_slice(bytes.split_off(..new)?);
    Some(())
}

/// A list in which 1 announces a column, and any higher number is a step to the next position, plus two.
pub fn positions(mut list: &[u8], varint: Varint) -> impl Iterator<Item = (usize, u64)> {
    let (mut column, mut position) = (0, 0u64);
    std::iter::from_fn(move || {
        let mut step = take(&mut list, varint)?;
        while step == 1 {
            (column, position) = (usize::try_from(take(&mut list, varint)?).ok()?, 0);
            step = take(&mut list, varint)?;
        }
        position = position.checked_add(step.checked_sub(2)?)?;
        Some((column, position))
    })
}
