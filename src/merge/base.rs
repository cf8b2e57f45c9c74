//! What each of the two files has done to the rows of a copy from before they parted.

use foldhash::HashSet;

use super::matching;
use super::model::{Model, Shape};
use super::pairs::{Pairs, RowOf};
use super::read::Reader;
use super::side::{Rows, Side};
use crate::plan::{Contents, Plan};
use crate::report::SkippedRange;
use crate::thresholds::ROWS_THAT_SHOW_DESCENT;

/// A file's rows, paired with those of the base.
pub struct Descent<'a> {
    /// The base's rows are `ours`.
    pub pairs: Pairs<'a>,
    losses: Losses,
}

/// For each table, where damage may have cost a file rows; `None` if anywhere.
pub struct Losses(Vec<Option<Vec<SkippedRange>>>);

impl Losses {
    /// An inexact row of the base still pairs with its later self by its rowid.
    pub fn of_base(model: &Model, base: &Plan, current: &Plan) -> Self {
        Self::of(model, base, current, Some)
    }

    /// An inexact row of a later file may pass for a deletion, so damage without a range may be anywhere.
    fn of_later(model: &Model, later: &Plan, current: &Plan) -> Self {
        Self::of(model, later, current, |ranges| Some(ranges).filter(|ranges| !ranges.is_empty()))
    }

    fn of(
        model: &Model,
        plan: &Plan,
        current: &Plan,
        bound: fn(Vec<SkippedRange>) -> Option<Vec<SkippedRange>>,
    ) -> Self {
        let mut reports = plan.table_reports();
        let losses = model.tables.iter().map(|shape| {
            let reader = Reader::new(plan, current, &shape.layout)?;
            if reader.is_exact() {
                return Some(Vec::new());
            }
            let has_stable_rowids = shape.counter.is_some() && shape.counter == shape.layout.table.rowid_alias;
            let ranges = reports.remove(plan.schema().name(reader.own.id))?.skipped_ranges;
            bound(ranges).filter(|_| has_stable_rowids)
        });
        Self(losses.collect())
    }

    fn may_include(&self, table: usize, number: Option<i64>) -> bool {
        let is_lost =
            |range: &SkippedRange| range.first <= number && range.last.is_none_or(|last| number <= Some(last));
        self.0[table].as_ref().is_none_or(|ranges| ranges.iter().any(is_lost))
    }
}

impl<'a> Descent<'a> {
    pub fn new(model: &'a Model, base: &'a Side, side: &'a Side, plan: &Plan, current: &Plan) -> Self {
        let mut pairs = Pairs::new(model, base, side);
        pair_by_number(&mut pairs);
        matching::complete(&mut pairs, &|_| false, &|_| false);
        Self { losses: Losses::of_later(model, plan, current), pairs }
    }

    /// Whether the file's row differs from the base's. A row that the base lacks does.
    pub fn has_changed(&self, row: RowOf) -> bool {
        self.pairs.partner(row).is_none_or(|old| !self.pairs.agree(row, old))
    }

    /// Whether the file lacks a row of the base, and damage cannot be the reason.
    pub fn has_deleted(&self, (table, old): RowOf) -> bool {
        let (number, rows) = (self.pairs.ours.tables[table].number(old), &self.pairs.theirs.tables[table]);
        let is_garbled = number.and_then(|number| rows.find(number)).is_some_and(|row| rows.noted.contains_key(&row));
        self.pairs.claimant((table, old)).is_none() && !is_garbled && !self.losses.may_include(table, number)
    }

    fn base_rows(&self) -> impl Iterator<Item = RowOf> {
        let tables = self.pairs.ours.tables.iter().enumerate();
        tables.flat_map(|(table, rows)| (0..rows.len()).map(move |row| (table, row)))
    }

    /// How many of the base's rows the file has deleted, and how many there are.
    pub fn deletions(&self) -> (usize, usize) {
        (self.base_rows().filter(|&row| self.has_deleted(row)).count(), self.base_rows().count())
    }

    /// Whether the base has enough rows to tell, and the file has nothing like any of them.
    pub fn is_unrelated(&self) -> bool {
        let has_kept = |(table, old): RowOf| {
            let (base, rows) = (&self.pairs.ours.tables[table], &self.pairs.theirs.tables[table]);
            let shape = &self.pairs.model.tables[table];
            self.pairs.claimant((table, old)).is_some_and(|row| {
                let is_same = |&at: &usize| base.fields[at][old] == rows.fields[at][row];
                base.contents[old] == rows.contents[row] || own_columns(shape).any(|at| is_same(&at))
            })
        };
        self.base_rows().count() >= ROWS_THAT_SHOW_DESCENT && !self.base_rows().any(has_kept)
    }
}

/// The positions among the compared columns of all but the counter.
fn own_columns(shape: &Shape) -> impl Iterator<Item = usize> {
    (0..shape.compared.len()).filter(|&at| Some(shape.compared[at]) != shape.counter)
}

/// A row keeps its number, so the number names it, unless the row was the last one and was deleted: then SQLite gives
/// its number out again.
fn pair_by_number(pairs: &mut Pairs<'_>) {
    let (model, base, side) = (pairs.model, pairs.ours, pairs.theirs);
    let common = |table: usize| {
        let rows = side.tables[table].numbered();
        rows.filter_map(move |(number, row)| Some((number, base.tables[table].find(number)?, row)))
    };
    let is_alike = |table: usize, old, row| base.tables[table].contents[old] == side.tables[table].contents[row];
    let mut kept_parents = HashSet::default();
    for (table, shape) in model.tables.iter().enumerate().filter(|(_, shape)| !shape.compared.is_empty()) {
        for (_, old, row) in common(table).filter(|&(_, old, row)| is_alike(table, old, row)) {
            let kept = shape
                .references()
                .filter(|it| base.tables[table].keys[it.0][old] == side.tables[table].keys[it.0][row]);
            kept_parents.extend(kept.filter_map(|(at, _)| pairs.parent((table, row), at)));
        }
    }
    for (table, shape) in model.tables.iter().enumerate().filter(|(_, shape)| shape.declared_counter().is_some()) {
        let columns = Columns::new(shape, &base.tables[table], &side.tables[table]);
        let last_kept = common(table).rfind(|&(_, old, row)| columns.differences(old, row).0 == 0);
        let never_reuses = shape.layout.table.autoincrement;
        for (number, old, row) in common(table) {
            let (differing, telling) = columns.differences(old, row);
            let is_followed = last_kept.is_some_and(|(last, ..)| number <= last);
            if never_reuses || is_followed || kept_parents.contains(&(table, row)) || differing <= telling.max(1) {
                pairs.pair((table, row), old);
            }
        }
    }
}

/// Compares rows of the base with those of a later file, column by column.
struct Columns<'a> {
    shape: &'a Shape,
    base: &'a Rows,
    later: &'a Rows,
    /// For each of its own columns and then each reference, whether the base has more than one value there.
    varies: Vec<bool>,
}

impl<'a> Columns<'a> {
    fn new(shape: &'a Shape, base: &'a Rows, later: &'a Rows) -> Self {
        fn varies<T: PartialEq>(values: &[T]) -> bool {
            values.len() < ROWS_THAT_SHOW_DESCENT || values.iter().any(|value| *value != values[0])
        }
        let own = own_columns(shape).map(|at| varies(&base.fields[at]));
        let varies = own.chain(shape.references().map(|(at, _)| varies(&base.keys[at]))).collect();
        Self { shape, base, later, varies }
    }

    /// In how many columns two rows differ, and in how many of those that vary they do not.
    fn differences(&self, old: usize, row: usize) -> (usize, usize) {
        let own = own_columns(self.shape).map(|at| self.base.fields[at][old] == self.later.fields[at][row]);
        let references = self.shape.references().map(|(at, _)| self.base.keys[at][old] == self.later.keys[at][row]);
        own.chain(references).zip(&self.varies).fold((0, 0), |(differing, telling), (is_same, &varies)| {
            (differing + usize::from(!is_same), telling + usize::from(is_same && varies))
        })
    }
}

/// The descent of the current file and of the other.
pub struct Base<'a> {
    pub current: Descent<'a>,
    pub other: Descent<'a>,
    /// Those of the base itself.
    pub losses: Losses,
}

impl Base<'_> {
    /// Why a row that only one file has may be one that the other has deleted, and is kept all the same.
    pub fn hidden_deletion(&self, [having, lacking]: [&Descent<'_>; 2], row: RowOf) -> Option<&'static str> {
        let (table, rows) = (row.0, &having.pairs.theirs.tables[row.0]);
        let all_have_table = lacking.pairs.ours.tables[table].exists && lacking.pairs.theirs.tables[table].exists;
        match having.pairs.partner(row) {
            _ if !all_have_table => None,
            Some(old) if lacking.has_deleted((table, old)) => None,
            Some(_) => Some("the file that lacks it is damaged there, and may have deleted it"),
            None => (self.losses.may_include(table, rows.number(row.1)))
                .then_some("the base is damaged there, so the file that lacks it may have deleted it"),
        }
    }
}

/// Pairs the other file's rows with the current one's.
pub fn pair<'a>(model: &'a Model, current: &'a Side, other: &'a Side, base: Option<&Base<'_>>) -> Pairs<'a> {
    let mut pairs = Pairs::new(model, current, other);
    let in_current = |row: RowOf| base?.current.pairs.partner(row);
    let in_other = |row: RowOf| base?.other.pairs.partner(row);
    for (table, rows) in other.tables.iter().enumerate() {
        for row in 0..rows.len() {
            if let Some(own) = in_other((table, row)).and_then(|old| base?.current.pairs.claimant((table, old))) {
                pairs.pair((table, row), own);
            }
        }
    }
    matching::complete(&mut pairs, &|row| in_current(row).is_some(), &|row| in_other(row).is_some());
    pairs
}
