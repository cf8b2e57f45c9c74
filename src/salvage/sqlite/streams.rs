//! A plan's streams, for sinks that use SQLite.

use super::{Failure, Outcome};
use crate::format::Value;
use crate::plan::{Contents, Row, Stray};
use crate::schema::ObjectId;

pub trait Streams: Contents {
    fn each_row(&self, table: ObjectId, mut sink: impl FnMut(Row<'_>) -> Outcome<()>) -> Outcome<()> {
        Ok(self.rows(table, &mut |row| sink(row).map_err(Failure::into_error))?)
    }

    fn each_entry(&self, index: ObjectId, mut sink: impl FnMut(&[Value<'_>]) -> Outcome<()>) -> Outcome<()> {
        Ok(self.index_entries(index, &mut |entry| sink(entry).map_err(Failure::into_error))?)
    }

    fn each_stray(&self, mut sink: impl FnMut(Stray<'_>) -> Outcome<()>) -> Outcome<()> {
        Ok(self.strays(&mut |stray| sink(stray).map_err(Failure::into_error))?)
    }
}

impl<T: Contents + ?Sized> Streams for T {}
