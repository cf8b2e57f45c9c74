//! Hands out a file's rows with parents before their children, and says where a cycle has to be cut.

use super::pairs::{Pairs, RowOf};

pub enum Step {
    /// Rows whose parents are all decided, in order.
    Ready(Vec<RowOf>),
    /// A row that is among its own ancestors.
    Cycle(RowOf),
}

/// Rows are numbered across all tables here.
pub struct Order {
    /// The number of each table's first row.
    starts: Vec<usize>,
    /// Each parent and child, in order.
    edges: Vec<(u32, u32)>,
    /// For each row, how many of its parents are undecided.
    waiting: Vec<u32>,
    decided: Vec<bool>,
    ready: Vec<usize>,
    /// A chain of undecided rows, each a parent of the one before. It is kept so that no row is walked twice.
    chain: Vec<usize>,
    chained: Vec<bool>,
    /// No row before this one is undecided.
    first_undecided: usize,
}

impl Order {
    /// Their rows that are paired already count as decided.
    pub fn new(pairs: &Pairs<'_>) -> Self {
        let lengths = || pairs.theirs.tables.iter().map(|rows| rows.len());
        let starts: Vec<_> = lengths().scan(0, |next, len| Some(std::mem::replace(next, *next + len))).collect();
        let rows = || lengths().enumerate().flat_map(|(table, len)| (0..len).map(move |row| (table, row)));
        let decided: Vec<_> = rows().map(|row| pairs.partner(row).is_some()).collect();
        let (mut edges, mut waiting) = (Vec::new(), vec![0; decided.len()]);
        for (child, row) in rows().enumerate().filter(|&(child, _)| !decided[child]) {
            for parent in parents(pairs, row).map(|(table, row)| starts[table] + row).filter(|&it| !decided[it]) {
                edges.push((parent as u32, child as u32));
                waiting[child] += 1;
            }
        }
        edges.sort_unstable();
        let ready = (0..decided.len()).filter(|&row| !decided[row] && waiting[row] == 0).collect();
        let chained = vec![false; decided.len()];
        Self { starts, edges, waiting, decided, ready, chain: Vec::new(), chained, first_undecided: 0 }
    }

    pub fn is_decided(&self, (table, row): RowOf) -> bool {
        self.decided[self.starts[table] + row]
    }

    /// Call [`Self::decide`] for the rows of one step before asking for the next.
    pub fn next(&mut self, pairs: &Pairs<'_>) -> Option<Step> {
        let mut ready = std::mem::take(&mut self.ready);
        ready.retain(|&row| !self.decided[row]);
        ready.sort_unstable();
        if !ready.is_empty() {
            return Some(Step::Ready(ready.into_iter().map(|row| self.row(row)).collect()));
        }
        while self.chain.pop_if(|last| self.decided[*last]).is_some() {}
        if self.chain.is_empty() {
            self.first_undecided += self.decided[self.first_undecided..].iter().position(|&done| !done)?;
            self.extend_chain(self.first_undecided);
        }
        loop {
            let last = self.row(*self.chain.last()?);
            let parent = parents(pairs, last).find(|&parent| !self.is_decided(parent));
            match parent.map(|(table, row)| self.starts[table] + row).filter(|&parent| !self.chained[parent]) {
                Some(parent) => self.extend_chain(parent),
                None => return Some(Step::Cycle(last)),
            }
        }
    }

    pub fn decide(&mut self, (table, row): RowOf) {
        let parent = self.starts[table] + row;
        self.decided[parent] = true;
        let first = self.edges.partition_point(|edge| (edge.0 as usize) < parent);
        for &(_, child) in self.edges[first..].iter().take_while(|edge| edge.0 as usize == parent) {
            self.waiting[child as usize] -= 1;
            self.ready.extend((self.waiting[child as usize] == 0).then_some(child as usize));
        }
    }

    fn extend_chain(&mut self, row: usize) {
        self.chain.push(row);
        self.chained[row] = true;
    }

    fn row(&self, number: usize) -> RowOf {
        let table = self.starts.partition_point(|&start| start <= number) - 1;
        (table, number - self.starts[table])
    }
}

fn parents(pairs: &Pairs<'_>, row: RowOf) -> impl Iterator<Item = RowOf> {
    pairs.model.tables[row.0].references().filter_map(move |(at, _)| pairs.parent(row, at))
}
