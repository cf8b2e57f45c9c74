//! Recognising a table's pages by the rows that another copy of the database has under the same keys.

use foldhash::HashMap;

use super::{Pages, Sample, Survey, Tree, mix, samples};
use crate::format::{PageNo, Value};
use crate::thresholds::{COMPARED_RECORDS, SAME_IN_A_BACKUP, TELLING_NUMBER, TELLING_ROWS, TELLING_TEXT};

/// The tables of another copy.
pub struct OlderRows {
    pages: Pages,
    /// By name in lower case, each with whether its keys outlast a VACUUM.
    tables: HashMap<String, (Tree, bool)>,
}

/// How some records compare with the rows that a table had under their keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// They are those rows with values in other places, so the table's columns have changed.
    OtherColumns,
    OtherRows,
}

impl OlderRows {
    pub fn of(survey: &Survey) -> Self {
        let table = |tree: &Tree| {
            let table = survey.schema.table(tree.id).filter(|_| tree.is_ordered() && !tree.units.is_empty())?;
            let has_own_keys = table.rowid_alias.is_some() || table.key.is_some();
            Some((survey.schema.name(tree.id).to_ascii_lowercase(), (tree.clone(), has_own_keys)))
        };
        Self { pages: survey.pages.clone(), tables: survey.trees.iter().filter_map(table).collect() }
    }

    /// `None` if the records at and below `top` have too little in common with the table of this name to tell.
    pub fn compare(&self, name: &str, pages: &Pages, top: PageNo) -> Option<Likeness> {
        let (tree, has_own_keys) = self.tables.get(&name.to_ascii_lowercase())?;
        let is_alike = pages.kind(top)?.tree() == tree.kind()
            && pages.pager.geometry.encoding == self.pages.pager.geometry.encoding;
        // An index has a table's keys too.
        let key_len = tree.order.as_ref().map_or(0, |order| order.width());
        let rest = |row: Sample| row.values.into_iter().skip(key_len).collect::<Vec<_>>();
        let with_older = |own: Sample| Some((rest(tree.sample(&self.pages, &own.key(tree)?)?), rest(own)));
        let rows = is_alike.then(|| samples(pages, top, COMPARED_RECORDS))?.into_iter().filter_map(with_older);
        let rows: Vec<_> = rows.filter(|(older, own)| own.iter().any(is_telling) || is_unchanged(older, own)).collect();
        let same = rows.iter().filter(|(older, own)| is_same_row(older, own)).count();
        let moved = rows.iter().filter(|(older, own)| has_moved_values(older, own)).count();
        match () {
            () if moved >= TELLING_ROWS && SAME_IN_A_BACKUP.is_passed(moved, rows.len()) => {
                Some(Likeness::OtherColumns)
            }
            () if same > 0 => SAME_IN_A_BACKUP.is_reached(same, rows.len()).then_some(Likeness::Same),
            () => (*has_own_keys && rows.len() >= TELLING_ROWS).then_some(Likeness::OtherRows),
        }
    }
}

/// Whether two rows that share this value are likely to be one row.
pub fn is_telling(value: &Value<'_>) -> bool {
    match value {
        Value::Integer(number) => number.unsigned_abs() >= TELLING_NUMBER,
        Value::Text(bytes) | Value::Blob(bytes) => bytes.len() >= TELLING_TEXT,
        value => !value.is_null(),
    }
}

fn is_flag(value: &Value<'_>) -> bool {
    matches!(value, Value::Null | Value::Integer(0 | 1))
}

pub fn same_value(a: &Value<'_>, b: &Value<'_>) -> bool {
    mix(0, a) == mix(0, b)
}

/// Small values say something too, if all are the same and some are more than flags.
fn is_unchanged(older: &[Value<'_>], own: &[Value<'_>]) -> bool {
    older.len() == own.len() && own.iter().zip(older).all(|(a, b)| same_value(a, b)) && !own.iter().all(is_flag)
}

fn is_same_row(older: &[Value<'_>], own: &[Value<'_>]) -> bool {
    let same = own.iter().zip(older).filter(|(own, older)| is_telling(own) && same_value(own, older)).count();
    SAME_IN_A_BACKUP.is_reached(same, own.iter().filter(|it| is_telling(it)).count())
}

/// An update can copy one value to another column. So two values must have moved, or one in a record that is shorter.
fn has_moved_values(older: &[Value<'_>], own: &[Value<'_>]) -> bool {
    let differs_at = |at: usize| own.get(at).zip(older.get(at)).is_none_or(|(a, b)| !same_value(a, b));
    let has_left = |value| older.iter().enumerate().any(|(at, it)| same_value(it, value) && differs_at(at));
    let moved = own.iter().enumerate().filter(|&(at, value)| !is_flag(value) && differs_at(at) && has_left(value));
    let is_known = |value| is_telling(value) && older.iter().any(|it| same_value(it, value));
    own.iter().any(is_known) && moved.count() > usize::from(own.len() >= older.len())
}
