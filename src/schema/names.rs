//! Names for what has lost its own.

use foldhash::HashSet;

/// The first of `wanted`, `wanted_2`, `wanted_3`, … that is free.
pub fn with_suffix(wanted: &str, mut is_free: impl FnMut(&str) -> bool) -> String {
    let mut name = wanted.to_owned();
    let mut suffix = 1_usize;
    while !is_free(&name) {
        suffix += 1;
        name = format!("{wanted}_{suffix}");
    }
    name
}

/// A name for the unreadable column at `position`, which is added to the lower-case names in `taken`.
pub fn placeholder_name(position: usize, taken: &mut HashSet<String>) -> String {
    with_suffix(&format!("damaged_column_{}", position + 1), |name| taken.insert(name.to_owned()))
}
