//! The cheapest ways through pieces that follow each other, where each piece can end at several points.

use super::window::Point;

/// The places where one piece can lie, each by its start and its end.
pub type Spans = Vec<(Point, Point)>;

struct Node {
    point: Point,
    cost: usize,
    /// The nodes of the layer before from which it is reached at that cost.
    from: Vec<usize>,
}

pub struct Lattice {
    /// The points after each piece, behind those before the first.
    layers: Vec<Vec<Node>>,
}

impl Lattice {
    pub fn new(start: Point) -> Self {
        Self { layers: vec![vec![Node { point: start, cost: 0, from: Vec::new() }]] }
    }

    fn last(&self) -> &[Node] {
        self.layers.last().map_or(&[], Vec::as_slice)
    }

    /// Adds a piece, given where it can end from each start, and at what cost.
    pub fn extend<I: IntoIterator<Item = (Point, usize)>>(&mut self, mut ends_from: impl FnMut(Point) -> I) {
        let mut edges = Vec::new();
        for (at, node) in self.last().iter().enumerate() {
            edges.extend(ends_from(node.point).into_iter().map(|(end, cost)| (end, node.cost + cost, at)));
        }
        edges.sort_unstable();
        let node = |edges: &[(Point, usize, usize)]| {
            let (point, cost, _) = edges[0];
            Node { point, cost, from: edges.iter().take_while(|it| it.1 == cost).map(|it| it.2).collect() }
        };
        self.layers.push(edges.chunk_by(|a, b| a.0 == b.0).map(node).collect());
    }

    pub fn ends(&self) -> impl Iterator<Item = (Point, usize)> {
        self.last().iter().map(|node| (node.point, node.cost))
    }

    /// The least cost of reaching a wanted end, and for each piece the spans that it has on the ways of that cost.
    pub fn cheapest(&self, is_wanted: impl Fn(Point) -> bool) -> Option<(usize, Vec<Spans>)> {
        let cost = self.ends().filter(|&(point, _)| is_wanted(point)).map(|(_, cost)| cost).min()?;
        let ends = self.ends().enumerate().filter(|&(_, end)| is_wanted(end.0) && end.1 == cost);
        let (mut nodes, mut pieces) = (ends.map(|(at, _)| at).collect::<Vec<_>>(), Vec::new());
        for pair in self.layers.windows(2).rev() {
            let edges = || nodes.iter().flat_map(|&at| pair[1][at].from.iter().map(move |&from| (from, at)));
            pieces.push(edges().map(|(from, to)| (pair[0][from].point, pair[1][to].point)).collect());
            nodes = edges().map(|(from, _)| from).collect();
            nodes.sort_unstable();
            nodes.dedup();
        }
        pieces.reverse();
        Some((cost, pieces))
    }
}
