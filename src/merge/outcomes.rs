//! Decides what becomes of each row, so that the output breaks no unique key and no row loses its parent.

use foldhash::{HashMap, HashSet};

use super::base::Base;
use super::digest::Digest;
use super::pairs::{Pairs, RowOf};
use super::side::Side;

/// What becomes of a row of the other file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The current file has it.
    Shared,
    Added,
    /// Only the other file changed it, so it takes the place of the current file's version.
    Updates,
    /// It supplies the values that damage cost the current file's version.
    Completes,
    /// Only the current file changed it.
    Outdated,
    /// The current file deleted it.
    Deleted,
    Aside(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    TwoVersions,
    ChangedAndDeleted,
    KeyTaken,
    ChangesParentKey,
    ParentLeftOut,
    ParentUnknown,
    Unfit,
}

impl Outcome {
    /// The row is written to its table.
    pub fn comes_in(self) -> bool {
        matches!(self, Self::Added | Self::Updates | Self::Completes)
    }
}

pub struct Outcomes {
    /// For each table, by the other file's rows.
    pub other: Vec<Vec<Outcome>>,
    /// The rows of the current file that go, because the other file deleted them.
    pub removed: HashSet<RowOf>,
    /// For each table, how many rows stay although the other file deleted them.
    pub spared: Vec<u64>,
    /// The rows that only one file has, and whose deletion damage may hide: the current file's, and the other's.
    pub maybe_deleted: [HashMap<RowOf, &'static str>; 2],
}

pub fn decide(pairs: &Pairs<'_>, base: Option<&Base<'_>>) -> Outcomes {
    let of_table = |(table, rows): (usize, usize)| (0..rows).map(|row| first(pairs, base, (table, row))).collect();
    let other = pairs.theirs.tables.iter().map(|rows| rows.len()).enumerate().map(of_table).collect();
    let (spared, maybe_deleted) = (vec![0; pairs.model.tables.len()], base.map(|base| maybe_deleted(pairs, base)));
    let outcomes =
        Outcomes { other, removed: HashSet::default(), spared, maybe_deleted: maybe_deleted.unwrap_or_default() };
    let mut decider = Decider { pairs, outcomes, retractions: 0 };
    if let Some(base) = base {
        decider.remove_deleted(base);
    }
    decider.refuse_unknown_parents(base);
    decider.refuse_changed_parent_keys();
    // Each step only takes changes back, and that can give the others more to do.
    loop {
        let before = decider.retractions;
        decider.refuse_orphans();
        decider.spare_parents();
        (0..pairs.model.tables.len()).for_each(|table| decider.refuse_clashes(table));
        if decider.retractions == before {
            return decider.outcomes;
        }
    }
}

fn maybe_deleted(pairs: &Pairs<'_>, base: &Base<'_>) -> [HashMap<RowOf, &'static str>; 2] {
    let doubts = |side: &Side, descents, is_alone: &dyn Fn(RowOf) -> bool| {
        let rows =
            side.tables.iter().enumerate().flat_map(|(table, rows)| (0..rows.len()).map(move |row| (table, row)));
        rows.filter(|&row| is_alone(row)).filter_map(|row| Some((row, base.hidden_deletion(descents, row)?))).collect()
    };
    [
        doubts(pairs.ours, [&base.current, &base.other], &|own| pairs.claimant(own).is_none()),
        doubts(pairs.theirs, [&base.other, &base.current], &|row| pairs.partner(row).is_none()),
    ]
}

/// What would become of a row if there were no others.
fn first(pairs: &Pairs<'_>, base: Option<&Base<'_>>, row: RowOf) -> Outcome {
    let (ours, theirs) = (&pairs.ours.tables[row.0], &pairs.theirs.tables[row.0]);
    let is_sure = !theirs.noted.contains_key(&row.1);
    let known = base.and_then(|base| Some((base, base.other.pairs.partner(row)?)));
    let outcome = match (pairs.partner(row), known) {
        (Some(own), _) if pairs.are_equal(row, own) => Outcome::Shared,
        (Some(own), _) if pairs.agree(row, own) && is_sure && ours.noted.contains_key(&own) => Outcome::Completes,
        (Some(own), _) if pairs.agree(row, own) => Outcome::Shared,
        (Some(_), Some((base, _))) if !base.other.has_changed(row) => Outcome::Outdated,
        (Some(own), Some((base, _))) if is_sure && !base.current.has_changed((row.0, own)) => Outcome::Updates,
        (Some(_), _) => Outcome::Aside(Reason::TwoVersions),
        (None, Some((base, old))) if base.current.has_deleted((row.0, old)) => match base.other.has_changed(row) {
            true => Outcome::Aside(Reason::ChangedAndDeleted),
            false => Outcome::Deleted,
        },
        (None, _) => Outcome::Added,
    };
    if outcome.comes_in() && theirs.unfit.contains(&row.1) { Outcome::Aside(Reason::Unfit) } else { outcome }
}

struct Decider<'a> {
    pairs: &'a Pairs<'a>,
    outcomes: Outcomes,
    /// How many changes have been taken back.
    retractions: usize,
}

impl Decider<'_> {
    fn incoming(&self, table: usize) -> Vec<RowOf> {
        let rows = self.outcomes.other[table].iter().enumerate();
        rows.filter(|(_, outcome)| outcome.comes_in()).map(|(row, _)| (table, row)).collect()
    }

    /// The current file's rows that are written as they are.
    fn staying(&self, table: usize) -> impl Iterator<Item = RowOf> {
        let is_replaced =
            move |own| self.pairs.claimant(own).is_some_and(|row| self.outcomes.other[table][row].comes_in());
        let rows = (0..self.pairs.ours.tables[table].len()).map(move |own| (table, own));
        rows.filter(move |&own| !is_replaced(own) && !self.outcomes.removed.contains(&own))
    }

    /// Returns whether the row was to come in.
    fn refuse(&mut self, (table, row): RowOf, reason: Reason) -> bool {
        let outcome = &mut self.outcomes.other[table][row];
        let came_in = outcome.comes_in();
        if came_in {
            (*outcome, self.retractions) = (Outcome::Aside(reason), self.retractions + 1);
        }
        came_in
    }

    fn remove_deleted(&mut self, base: &Base<'_>) {
        for (table, rows) in self.pairs.ours.tables.iter().enumerate() {
            for own in (0..rows.len()).map(|own| (table, own)).filter(|&own| self.pairs.claimant(own).is_none()) {
                if !base.current.pairs.partner(own).is_some_and(|old| base.other.has_deleted((table, old))) {
                    continue;
                }
                if base.current.has_changed(own) {
                    self.outcomes.spared[table] += 1;
                } else {
                    self.outcomes.removed.insert(own);
                }
            }
        }
    }

    /// A row whose parent the other file lacks must not join the current file's row that merely has that number.
    fn refuse_unknown_parents(&mut self, base: Option<&Base<'_>>) {
        let (pairs, model) = (self.pairs, self.pairs.model);
        let (mut known, mut doubted) = (HashSet::default(), Vec::new());
        for (table, shape) in model.tables.iter().enumerate() {
            for (at, column) in shape.references().filter(|(_, column)| model.is_counter(column.key)) {
                let parent = model.parent_keys[column.key].table;
                for (row, value) in pairs.theirs.tables[table].keys[at].iter().enumerate() {
                    let Some(number) = value.number().filter(|&it| pairs.theirs.tables[parent].find(it).is_none())
                    else {
                        continue;
                    };
                    match pairs.partner((table, row)) {
                        Some(own) if pairs.ours.tables[table].keys[at][own] == *value => {
                            _ = known.insert((parent, number))
                        }
                        _ => doubted.push(((table, row), parent, number)),
                    }
                }
            }
        }
        for (row, parent, number) in doubted {
            let (ours, history) = (&pairs.ours.tables[parent], &pairs.history[parent]);
            let in_base = ours.find(number).and_then(|own| base?.current.pairs.partner((parent, own)));
            let is_same = in_base.is_some() || history.is_surely_old(number) || known.contains(&(parent, number));
            if pairs.theirs.tables[parent].exists && history.is_taken(ours, number) && !is_same {
                self.refuse(row, Reason::ParentUnknown);
            }
        }
    }

    /// The current file's rows keep their keys, so no update may change a key to which rows refer.
    fn refuse_changed_parent_keys(&mut self) {
        let pairs = self.pairs;
        for relation in &pairs.model.relations {
            let ((child, reference), (table, key)) = (relation.child, relation.parent);
            let (shape, theirs) = (&pairs.model.tables[table], &pairs.theirs.tables[table]);
            let mut changed = HashMap::default();
            for row in self.incoming(table) {
                let Some(own) = pairs.partner(row) else { continue };
                let new = theirs.tuple(shape, key, row.1, |at| match &shape.key_columns[at] {
                    column if column.is_reference || pairs.model.is_counter(column.key) => pairs.mapped(row, at),
                    _ => theirs.keys[at][row.1],
                });
                changed
                    .extend(pairs.our_tuple((table, own), key).filter(|&old| Some(old) != new).map(|old| (old, row)));
            }
            if changed.is_empty() {
                continue;
            }
            let ours = (0..pairs.ours.tables[child].len()).map(|own| pairs.our_tuple((child, own), reference));
            let theirs = self.incoming(child).into_iter().map(|row| pairs.mapped_tuple(row, reference));
            for row in ours.chain(theirs).filter_map(|digest| changed.get(&digest?)) {
                self.refuse(*row, Reason::ChangesParentKey);
            }
        }
    }

    /// The children of a row that is left out are left out too.
    fn refuse_orphans(&mut self) {
        let (pairs, model) = (self.pairs, self.pairs.model);
        let tuple = |(table, row): RowOf, at| pairs.theirs.tables[table].own_tuple(&model.tables[table], at, row);
        let mut left_out = Vec::new();
        for (table, outcomes) in self.outcomes.other.iter().enumerate() {
            let is_left_out = |&row: &RowOf| !outcomes[row.1].comes_in() && pairs.partner(row).is_none();
            left_out.extend((0..outcomes.len()).map(|row| (table, row)).filter(is_left_out));
        }
        if left_out.is_empty() {
            return;
        }
        let mut children: HashMap<(usize, Digest), Vec<RowOf>> = HashMap::default();
        for (at, relation) in model.relations.iter().enumerate() {
            for row in self.incoming(relation.child.0) {
                tuple(row, relation.child.1)
                    .into_iter()
                    .for_each(|key| children.entry((at, key)).or_default().push(row));
            }
        }
        while let Some(parent) = left_out.pop() {
            for (at, relation) in model.relations.iter().enumerate().filter(|(_, it)| it.parent.0 == parent.0) {
                let orphans = tuple(parent, relation.parent.1).and_then(|key| children.remove(&(at, key)));
                for row in orphans.unwrap_or_default() {
                    if self.refuse(row, Reason::ParentLeftOut) && pairs.partner(row).is_none() {
                        left_out.push(row);
                    }
                }
            }
        }
    }

    /// A deleted row stays as long as another refers to it.
    fn spare_parents(&mut self) {
        let (pairs, relations) = (self.pairs, &self.pairs.model.relations);
        let (mut doomed, mut needed) = (HashMap::default(), Vec::new());
        for (at, relation) in relations.iter().enumerate() {
            let before = doomed.len();
            let parents = self.outcomes.removed.iter().filter(|own| own.0 == relation.parent.0);
            doomed.extend(parents.filter_map(|&own| Some(((at, pairs.our_tuple(own, relation.parent.1)?), own))));
            if doomed.len() > before {
                let (table, reference) = relation.child;
                let staying = self.staying(table).map(|own| pairs.our_tuple(own, reference));
                let incoming = self.incoming(table).into_iter().map(|row| pairs.mapped_tuple(row, reference));
                needed.extend(staying.chain(incoming).filter_map(|key| doomed.get(&(at, key?)).copied()));
            }
        }
        while let Some(own) = needed.pop() {
            if self.outcomes.removed.remove(&own) {
                self.outcomes.spared[own.0] += 1;
                self.retractions += 1;
                let references = relations.iter().enumerate().filter(|(_, relation)| relation.child.0 == own.0);
                needed.extend(references.filter_map(|(at, it)| doomed.get(&(at, pairs.our_tuple(own, it.child.1)?))));
            }
        }
    }

    /// Of rows with one unique key, the current file's stays.
    fn refuse_clashes(&mut self, table: usize) {
        let (pairs, incoming) = (self.pairs, self.incoming(table));
        let keys = 0..pairs.model.tables[table].unique_keys;
        if incoming.is_empty() || keys.is_empty() {
            return;
        }
        let mut staying: Vec<_> = self.staying(table).collect();
        let (mut holders, mut refused) = (HashMap::default(), Vec::new());
        for row in incoming {
            let own: Vec<_> = keys.clone().filter_map(|key| Some((key, pairs.mapped_tuple(row, key)?))).collect();
            if own.iter().any(|key| holders.contains_key(key)) {
                refused.push(row);
            } else {
                holders.extend(own.into_iter().map(|key| (key, row)));
            }
        }
        while !(refused.is_empty() && staying.is_empty()) {
            for own in staying.drain(..) {
                refused.extend(keys.clone().filter_map(|key| holders.remove(&(key, pairs.our_tuple(own, key)?))));
            }
            for row in refused.drain(..) {
                // The version that it was to replace keeps its own keys then.
                let was_incoming = self.refuse(row, Reason::KeyTaken);
                staying.extend(pairs.partner(row).filter(|_| was_incoming).map(|own| (table, own)));
            }
        }
    }
}
