//! The numbers that the other file's rows have in the output.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::digest::KeyValue;
use super::outcomes::{Outcome, Outcomes};
use super::pairs::Pairs;

/// Numbers further apart than this are not from a counter, so their order means nothing.
const LONGEST_STEP: u64 = 1_000;

/// For each table, the numbers that change: the other file's, and the output's.
pub type Numbers = Vec<BTreeMap<i64, i64>>;

/// `given_out` is the highest number that each table's AUTOINCREMENT counter has reached in either file.
pub fn assign(pairs: &Pairs<'_>, outcomes: &Outcomes, given_out: &[i64]) -> Numbers {
    let their_missing_parents = pairs.theirs.missing_parents(pairs.model);
    let of_table = |table: usize| {
        let (shape, history) = (&pairs.model.tables[table], &pairs.history[table]);
        let (ours, theirs) = (&pairs.ours.tables[table], &pairs.theirs.tables[table]);
        let mut numbers = BTreeMap::new();
        if shape.counter.is_none() {
            return numbers;
        }
        // A new number is one that neither file has used, so a reference that nobody declared finds no wrong row.
        let highest = [ours, theirs].into_iter().filter_map(|rows| rows.numbered().next_back());
        let highest = highest.map(|(number, _)| number).fold(given_out[table], i64::max);
        let mut unused = (highest..i64::MAX).map(|number| number + 1).chain(1..highest).filter(|number| {
            let is_wanted =
                history.our_missing_parents.contains(number) || their_missing_parents[table].contains(number);
            !is_wanted && ours.find(*number).is_none() && theirs.find(*number).is_none()
        });
        let (mut moved_parents, mut last_moved) = (HashSet::default(), None::<i64>);
        for (number, row) in theirs.numbered() {
            if let Some(own) = pairs.partner((table, row)) {
                numbers.extend(ours.number(own).filter(|&own| own != number).map(|own| (number, own)));
            }
            if outcomes.other[table][row] != Outcome::Added {
                continue;
            }
            let parents = shape.references().map(|(at, _)| (at, theirs.keys[at][row]));
            let parents: Vec<_> = parents.filter(|&(_, parent)| parent != KeyValue::Null).collect();
            // Applications list a parent's children by number, so those after one that moves have to move too.
            let follows = last_moved.is_some_and(|last| number.abs_diff(last) <= LONGEST_STEP)
                && (shape.declared_counter().is_none() || parents.iter().any(|it| moved_parents.contains(it)))
                && !history.our_missing_parents.contains(&number);
            if follows || history.is_taken(ours, number) {
                numbers.extend(unused.next().map(|new| (number, new)));
                moved_parents.extend(parents);
                last_moved = Some(number);
            }
        }
        numbers
    };
    (0..pairs.model.tables.len()).map(of_table).collect()
}
