//! Which numbers were given out before two files parted.
//!
//! Two rows with one number and different content are two versions of a row if the number is that old, and two rows
//! if it is not. A counter only goes up, so a number is old if the files share many rows with higher ones.

use foldhash::HashSet;

use super::digest::Digest;
use super::model::Model;
use super::side::{Rows, Side};

/// Shared rows that must follow a number for it to be old. Both files may have been given a few alike since.
const SHARED_ROWS: usize = 8;
/// Among how many of the numbers that follow they must be. The others may have been updated.
const AMONG: usize = 2 * SHARED_ROWS;

/// What two files show of the past of one table.
#[derive(Default)]
pub struct History {
    /// This number is old, and so is every lower one.
    old_up_to: Option<i64>,
    /// The same, going only by the numbers below the first row that an earlier merge has renumbered.
    surely_old_up_to: Option<i64>,
    /// Numbers to which an old row refers in both files.
    old_parents: HashSet<i64>,
    /// Numbers that our rows refer to, though we have no such row.
    pub our_missing_parents: HashSet<i64>,
    /// Those of them that were given out after the files parted, so that their row with that number is another.
    reserved: HashSet<i64>,
}

/// A number that both files have.
struct Common {
    number: i64,
    ours: usize,
    theirs: usize,
    is_alike: bool,
}

impl History {
    /// One for each table.
    pub fn of(model: &Model, ours: &Side, theirs: &Side) -> Vec<Self> {
        let new = |our_missing_parents| Self { our_missing_parents, ..Self::default() };
        let mut all: Vec<_> = ours.missing_parents(model).into_iter().map(new).collect();
        let mut suspects = Vec::new();
        for (table, shape) in model.tables.iter().enumerate().filter(|(_, shape)| shape.counter.is_some()) {
            let (ours, theirs) = (&ours.tables[table], &theirs.tables[table]);
            let common = telling_numbers(ours, theirs);
            let old_up_to = last_old(&common);
            all[table].old_up_to = old_up_to;
            all[table].surely_old_up_to = last_old(&common[..first_renumbered(ours, theirs, &common)]);
            for row in common.iter().filter(|it| it.is_alike && Some(it.number) <= old_up_to) {
                for (at, column) in shape.references().filter(|(_, column)| model.is_counter(column.key)) {
                    let parent = Some(ours.keys[at][row.ours]).filter(|&it| it == theirs.keys[at][row.theirs]);
                    all[model.parent_keys[column.key].table].old_parents.extend(parent.and_then(|it| it.number()));
                }
            }
            for &number in &all[table].our_missing_parents {
                let below = common[..common.partition_point(|it| it.number < number)].last();
                suspects.extend(below.filter(|it| !it.is_alike).map(|below| (table, below.number, number)));
            }
        }
        for (table, below, number) in suspects {
            if !all[table].is_old(below) && !all[table].is_old(number) {
                all[table].reserved.insert(number);
            }
        }
        all
    }

    pub fn is_old(&self, number: i64) -> bool {
        Some(number) <= self.old_up_to || self.old_parents.contains(&number)
    }

    /// As [`Self::is_old`], but not misled by the rows that an earlier merge of these files has added.
    pub fn is_surely_old(&self, number: i64) -> bool {
        Some(number) <= self.surely_old_up_to || self.old_parents.contains(&number)
    }

    /// Whether a new row of theirs cannot keep this number among `ours`.
    pub fn is_taken(&self, ours: &Rows, number: i64) -> bool {
        ours.find(number).is_some() || self.reserved.contains(&number)
    }
}

/// The numbers that both have, in order. Rows that are alike count only if their content is not repeated.
fn telling_numbers(ours: &Rows, theirs: &Rows) -> Vec<Common> {
    let mut contents = theirs.contents.clone();
    contents.sort_unstable();
    let repeated: HashSet<Digest> = contents.windows(2).filter(|it| it[0] == it[1]).map(|it| it[0]).collect();
    let common = |(number, row): (i64, usize)| {
        let own = ours.find(number)?;
        let is_alike = ours.contents[own] == theirs.contents[row];
        let is_telling = !is_alike || !repeated.contains(&theirs.contents[row]);
        is_telling.then_some(Common { number, ours: own, theirs: row, is_alike })
    };
    theirs.numbered().filter_map(common).collect()
}

fn last_old(common: &[Common]) -> Option<i64> {
    let shared_after = |at: usize| common[at + 1..].iter().take(AMONG).filter(|it| it.is_alike).count();
    (0..common.len()).rev().find(|&at| shared_after(at) >= SHARED_ROWS).map(|at| common[at].number)
}

/// The place among `common` of their first row that we have under a number which they lack.
fn first_renumbered(ours: &Rows, theirs: &Rows, common: &[Common]) -> usize {
    let only_ours = ours.numbered().filter(|&(number, _)| theirs.find(number).is_none());
    let contents: HashSet<_> = only_ours.map(|(_, row)| ours.contents[row]).collect();
    let is_renumbered = |it: &Common| !it.is_alike && contents.contains(&theirs.contents[it.theirs]);
    common.iter().position(is_renumbered).unwrap_or(common.len())
}
