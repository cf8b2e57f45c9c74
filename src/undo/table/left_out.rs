//! The records that do not go back, and why.

use std::collections::BTreeMap;

use crate::finding::{Code, Finding};
use crate::format::Value;
use crate::plan::AsideRow;
use crate::undo::children::Displaced;
use crate::words::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Superseded,
    Uncommitted,
    Undetermined,
    OtherTable,
    Doubtful,
    Misfit,
    OtherVersion,
    ChangedSinceBackup,
    Incomplete,
    Rivals,
    Unnumbered,
    KeyTaken,
}

impl Reason {
    fn clause(self) -> &'static str {
        match self {
            Self::Superseded => "it is an earlier version of a live row",
            Self::Uncommitted => "it was never committed",
            Self::Undetermined => "nothing shows whether it was deleted or lives on in another version",
            Self::OtherTable => "it could be another table's",
            Self::Doubtful => "its bytes can be read in more than one way",
            Self::Misfit => "it does not fit the columns that the table has now",
            Self::OtherVersion => "it is another version of a deleted row that was found",
            Self::ChangedSinceBackup => "it is a backup's, and a live row has its key with other values",
            Self::Incomplete => "some of its values are lost",
            Self::Rivals => "several versions of it survive, and nothing shows which was the last",
            Self::Unnumbered => "its rowid is lost, and it may be a version of another deleted row",
            Self::KeyTaken => "another row now has its key, or one of its unique values",
        }
    }
}

#[derive(Default)]
pub struct LeftOut {
    /// By reason, and by whether they are set aside.
    counts: BTreeMap<(Reason, bool), u64>,
    pub aside: Vec<AsideRow>,
    pub displaced: Vec<Displaced>,
}

impl LeftOut {
    pub fn count(&mut self, reason: Reason) {
        *self.counts.entry((reason, false)).or_default() += 1;
    }

    /// Counts a row that was deleted, and keeps it for `lost_and_found`.
    pub fn set_aside(&mut self, reason: Reason, rowid: Option<i64>, values: Vec<Option<Value<'static>>>) {
        *self.counts.entry((reason, true)).or_default() += 1;
        let values = values.into_iter().map(Option::unwrap_or_default).collect();
        self.aside.push(AsideRow { rowid, values, reason: reason.clause().to_owned() });
    }

    /// Records that a live row has this one's key.
    pub fn displace(&mut self, rowid: Option<i64>, values: &[Option<Value<'static>>], is_sure: bool) {
        let values = values.iter().map(|value| value.clone().unwrap_or_default()).collect();
        self.displaced.push(Displaced { rowid, values, is_sure });
    }

    pub fn findings(&self, table: &str) -> impl Iterator<Item = Finding> {
        self.counts.iter().map(move |(&(reason, is_aside), &count)| {
            let (records, each) = (counted(count, "record"), if count == 1 { "" } else { "for each, " });
            let fate = if is_aside { "went to lost_and_found" } else { "stayed out" };
            Finding::new(Code::RowsLeftOut, format!("{records} of {table} {fate}: {each}{}", reason.clause()))
                .owner(table)
        })
    }
}
