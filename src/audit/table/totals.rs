//! Sums of rows and of index entries, by which they are compared without being kept.

use crate::rows::RowReader;
use crate::survey::Mix;

/// Units that one thread takes at a time.
pub const BATCH: usize = 64;

/// A count of rows or entries and the sum of their hashes. Equal ones mean equal sets, in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HashSum {
    pub count: u64,
    pub sum: u64,
}

impl HashSum {
    #[inline]
    pub fn add(&mut self, other: Self) {
        (self.count, self.sum) = (self.count + other.count, self.sum.wrapping_add(other.sum));
    }
}

/// A count of rows, and their hashes' sum for each index.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub rows: u64,
    /// A sum that is the same for two tables with the same rowids.
    pub rowids: u64,
    sums: Vec<u64>,
}

impl Totals {
    pub fn of_index(&self, at: usize) -> HashSum {
        HashSum { count: self.rows, sum: self.sums.get(at).copied().unwrap_or(0) }
    }

    #[inline(always)]
    pub fn add<V: Mix>(
        &mut self,
        reader: &RowReader<'_>,
        rowid: Option<i64>,
        value: impl Fn(usize) -> Option<V> + Copy,
    ) {
        self.rows += 1;
        self.rowids =
            self.rowids.wrapping_add(rowid.map_or(0, |rowid| rowid.wrapping_mul(rowid.wrapping_add(1))) as u64);
        if self.sums.len() < reader.views.len() {
            self.sums.resize(reader.views.len(), 0);
        }
        for (sum, view) in self.sums.iter_mut().zip(&reader.views).filter(|(_, view)| view.is_total) {
            *sum = sum.wrapping_add(view.row_hash(rowid, value).unwrap_or(0));
        }
    }

    fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        self.rowids = with(self.rowids, other.rowids);
        self.sums.resize(self.sums.len().max(other.sums.len()), 0);
        self.sums.iter_mut().zip(&other.sums).for_each(|(sum, other)| *sum = with(*sum, *other));
    }

    pub fn include(&mut self, other: &Self) {
        self.rows += other.rows;
        self.combine(other, u64::wrapping_add);
    }

    /// In a file that is being written to, pages can have more rows now than when they were included.
    pub fn exclude(&mut self, other: &Self) {
        self.rows = self.rows.saturating_sub(other.rows);
        self.combine(other, u64::wrapping_sub);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_that_have_grown_since_they_were_counted_leave_no_rows() {
        let mut totals = Totals { rows: 3, ..Totals::default() };
        totals.exclude(&Totals { rows: 5, ..Totals::default() });
        assert_eq!(totals.rows, 0);
    }
}
