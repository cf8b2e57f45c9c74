//! Pairs the rows of two files: by unique keys, by content, and by a number from before the files parted.

use foldhash::HashMap;

use super::digest::Digest;
use super::order::{Order, Step};
use super::pairs::{Pairs, RowOf};

/// Rows of ours that are tried for a row on a cycle.
const CANDIDATES_ON_A_CYCLE: usize = 64;
/// Rows of a cycle that are compared. One that is alike for so long is taken to be alike further on.
const COMPARED_ON_A_CYCLE: usize = 32;

/// Says whether a row is known from the base. Two such rows that are not paired yet are different rows.
pub type InBase<'a> = &'a dyn Fn(RowOf) -> bool;

/// Pairs what can be paired of the rows that are not yet.
pub fn complete(pairs: &mut Pairs<'_>, ours_in_base: InBase<'_>, theirs_in_base: InBase<'_>) {
    let mut matcher = Matcher { pairs, ours_in_base, theirs_in_base, queues: HashMap::default() };
    for table in 0..matcher.pairs.model.tables.len() {
        matcher.pair_without_parents(table);
    }
    let mut order = Order::new(matcher.pairs);
    while let Some(step) = order.next(matcher.pairs) {
        let rows = match step {
            Step::Ready(rows) => {
                rows.chunk_by(|a, b| a.0 == b.0).for_each(|rows| matcher.pair_ready(rows));
                rows
            }
            Step::Cycle(row) => {
                matcher.pair_on_cycle(row, &order);
                vec![row]
            }
        };
        rows.into_iter().for_each(|row| order.decide(row));
    }
}

/// What two rows may have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Likeness {
    UniqueKey(usize),
    /// The compared columns and the parents.
    Content,
    /// The compared columns alone.
    Values,
}

struct Matcher<'a, 'b> {
    pairs: &'a mut Pairs<'b>,
    ours_in_base: InBase<'a>,
    theirs_in_base: InBase<'a>,
    /// Our rows of a table that were unpaired when it was first needed.
    queues: HashMap<(usize, Likeness), Queues>,
}

/// Rows in order, in one queue for each digest. Those that the base has are in queues of their own.
struct Queues {
    firsts: HashMap<(Digest, bool), u32>,
    nexts: Vec<Option<u32>>,
}

impl Matcher<'_, '_> {
    /// Applies the rules that need no parent to be decided.
    fn pair_without_parents(&mut self, table: usize) {
        let (shape, rows) = (&self.pairs.model.tables[table], self.pairs.theirs.tables[table].len());
        // An application reads the version of its schema from such a table, and could not do with two rows there.
        let is_version = shape.layout.name.to_ascii_lowercase().contains("version") && shape.key_columns.is_empty();
        if is_version && rows == 1 && self.pairs.ours.tables[table].len() == 1 {
            self.pairs.pair((table, 0), 0);
        }
        let keys = shape.tuples[..shape.unique_keys].iter();
        for key in 0..keys.take_while(|tuple| tuple.keys.is_empty() && tuple.nullable_keys.is_empty()).count() {
            (0..rows).for_each(|row| self.pair_by((table, row), Likeness::UniqueKey(key)));
        }
    }

    /// Each rule goes through all the rows, which are of one table, before a weaker one can take a partner away.
    fn pair_ready(&mut self, rows: &[RowOf]) {
        for &row in rows {
            self.pair_by_number(row, |matcher, own| matcher.pairs.are_equal(row, own));
        }
        let unique_keys = self.pairs.model.tables[rows[0].0].unique_keys;
        for likeness in (0..unique_keys).map(Likeness::UniqueKey).chain([Likeness::Content]) {
            rows.iter().for_each(|&row| self.pair_by(row, likeness));
        }
        for &row in rows {
            self.pair_by_number(row, |matcher, own| matcher.pairs.agree(row, own) || matcher.is_old(row, own));
        }
    }

    fn pair_on_cycle(&mut self, row: RowOf, order: &Order) {
        self.pair_by_number(row, |matcher, own| matcher.closes_cycle(row, own, order));
        if self.pairs.partner(row).is_some() {
            return;
        }
        let candidates = self.candidates(row, Likeness::Values, CANDIDATES_ON_A_CYCLE);
        if let Some(own) = candidates.into_iter().find(|&own| self.closes_cycle(row, own, order)) {
            self.pairs.pair(row, own);
        }
        for key in 0..self.pairs.model.tables[row.0].unique_keys {
            self.pair_by(row, Likeness::UniqueKey(key));
        }
        self.pair_by_number(row, |matcher, own| matcher.is_old(row, own));
    }

    /// Whether their row equals ours, if the undecided rows to which it leads are those to which ours leads.
    fn closes_cycle(&self, row: RowOf, own: usize, order: &Order) -> bool {
        let pairs = &*self.pairs;
        let mut assumed = vec![(row, own)];
        for next in 0..COMPARED_ON_A_CYCLE {
            let Some(&(row, own)) = assumed.get(next) else { break };
            let ours = &pairs.ours.tables[row.0];
            if ours.contents[own] != pairs.theirs.tables[row.0].contents[row.1] {
                return false;
            }
            for (at, column) in pairs.model.tables[row.0].references() {
                let Some(parent) = pairs.parent(row, at).filter(|&parent| !order.is_decided(parent)) else {
                    if ours.keys[at][own] == pairs.mapped(row, at) {
                        continue;
                    }
                    return false;
                };
                let Some(own) = pairs.ours.owner(pairs.model, column.key, ours.keys[at][own]) else { return false };
                match assumed.iter().find(|(row, partner)| *row == parent || (row.0, *partner) == (parent.0, own)) {
                    Some(&known) if known == (parent, own) => {}
                    None if pairs.claimant((parent.0, own)).is_none() => assumed.push((parent, own)),
                    _ => return false,
                }
            }
        }
        true
    }

    /// Whether the number that the two rows share was given out once, and so to one row.
    fn is_old(&self, row: RowOf, own: usize) -> bool {
        let number = self.pairs.model.tables[row.0].counter.and(self.pairs.theirs.tables[row.0].number(row.1));
        let is_in_base = (self.theirs_in_base)(row) || (self.ours_in_base)((row.0, own));
        !is_in_base && number.is_some_and(|number| self.pairs.history[row.0].is_old(number))
    }

    fn pair_by_number(&mut self, row: RowOf, fits: impl Fn(&Self, usize) -> bool) {
        let is_free = |&own: &usize| {
            self.pairs.claimant((row.0, own)).is_none()
                && !((self.theirs_in_base)(row) && (self.ours_in_base)((row.0, own)))
        };
        if self.pairs.partner(row).is_none()
            && let Some(own) = self.pairs.with_same_number(row).filter(is_free)
            && fits(self, own)
        {
            self.pairs.pair(row, own);
        }
    }

    fn pair_by(&mut self, row: RowOf, likeness: Likeness) {
        if self.pairs.partner(row).is_none()
            && let Some(&own) = self.candidates(row, likeness, 1).first()
        {
            self.pairs.pair(row, own);
        }
    }

    /// Some of our first unpaired rows that are like theirs. It looks at no more than `most` in a queue.
    fn candidates(&mut self, (table, row): RowOf, likeness: Likeness, most: usize) -> Vec<usize> {
        let (pairs, mut found) = (&*self.pairs, Vec::new());
        let (shape, ours) = (&pairs.model.tables[table], &pairs.ours.tables[table]);
        let content = pairs.theirs.tables[table].contents[row];
        let digest = match likeness {
            Likeness::UniqueKey(key) => pairs.mapped_tuple((table, row), key),
            Likeness::Content => Some(content.with(shape.references().map(|(at, _)| pairs.mapped((table, row), at)))),
            Likeness::Values => Some(content),
        };
        let Some(digest) = digest else { return found };
        let is_free = |own: u32| pairs.claimant((table, own as usize)).is_none();
        let Queues { firsts, nexts } = self.queues.entry((table, likeness)).or_insert_with(|| {
            let mut queues = Queues { firsts: HashMap::default(), nexts: vec![None; ours.len()] };
            for own in (0..ours.len()).rev().filter(|&own| is_free(own as u32)) {
                let digest = match likeness {
                    Likeness::UniqueKey(key) => pairs.our_tuple((table, own), key),
                    Likeness::Content => {
                        Some(ours.contents[own].with(shape.references().map(|it| ours.keys[it.0][own])))
                    }
                    Likeness::Values => Some(ours.contents[own]),
                };
                let in_base = (self.ours_in_base)((table, own));
                queues.nexts[own] = digest.and_then(|digest| queues.firsts.insert((digest, in_base), own as u32));
            }
            queues
        });
        for in_base in [false, true].into_iter().filter(|&in_base| !(in_base && (self.theirs_in_base)((table, row)))) {
            let Some(first) = firsts.get_mut(&(digest, in_base)) else { continue };
            while let Some(next) = nexts[*first as usize].filter(|_| !is_free(*first)) {
                *first = next;
            }
            let queue = std::iter::successors(Some(*first), |&own| nexts[own as usize]);
            found.extend(queue.take(most).filter(|&own| is_free(own)).map(|own| own as usize));
        }
        found
    }
}
