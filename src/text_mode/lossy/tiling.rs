//! The ways in which cells, freeblocks and fragments can fill a page, as its header and pointers describe it.

use std::collections::{BTreeMap, BTreeSet};

use super::byte::{Byte, Number};
use super::cell::{Cells, Ends};
use super::head::Head;
use super::lattice::{Lattice, Spans};
use super::window::Point;

const FREEBLOCK_HEADER: usize = 4;
/// Tilings that are compared. A page that has more is not solved.
const TILINGS: usize = 16;

/// A cell or a freeblock, by its offsets.
#[derive(Clone, Copy, PartialEq)]
struct Tile {
    start: usize,
    end: usize,
    /// A freeblock's link to the next one.
    link: Option<Number>,
}

/// A cell of the best tiling.
pub struct Found {
    pub start: usize,
    pub bytes: Vec<Byte>,
    /// Every tiling that is as good has it too.
    pub is_sure: bool,
}

struct Search<'a> {
    cells: &'a Cells<'a>,
    head: &'a Head,
    fragments: usize,
    usable: usize,
    may_start_cell: Vec<bool>,
    may_start_freeblock: Vec<bool>,
    /// The offsets at which a cell surely starts, and the end of the page.
    fixed: BTreeSet<usize>,
    tiles: BTreeMap<usize, Vec<Tile>>,
    /// For each point at which a cell may start, where it can end and with how many flaws.
    cell_ends: BTreeMap<Point, Vec<(Point, usize)>>,
}

/// The cells of a page with so many fragmented bytes, by offset.
pub fn solve(cells: &Cells<'_>, head: &Head, fragments: usize) -> Option<Vec<Found>> {
    // An open count leaves the last pointers in doubt, and the search without a hold. Those that still descend are
    // nearly always in use.
    let least = head.cell_count.least() as usize;
    let descending =
        head.pointers.windows(2).skip(least.max(1) - 1).take_while(|it| it[1].least() < it[0].most()).count();
    let solve = |used| solve_with(Search::new(cells, head, fragments, used));
    (descending > 0).then(|| solve(least + descending)).flatten().or_else(|| solve(least))
}

fn solve_with(mut search: Search<'_>) -> Option<Vec<Found>> {
    let cells = search.cells;
    search.find_tiles();
    let measure = |tiling: Vec<Tile>| Some((search.spans(&tiling)?, tiling));
    let mut tilings: Vec<_> = search.tilings()?.into_iter().filter_map(measure).collect();
    // A cell that may be a stale one is kept, and noted.
    tilings.sort_by_key(|((flaws, spans), _)| (*flaws, std::cmp::Reverse(spans.len())));
    let (((fewest, spans), best), others) = tilings.split_first()?;
    let rivals = || others.iter().filter(|((flaws, _), _)| flaws == fewest).map(|(_, tiling)| tiling);
    let read = |(tile, spans): (&Tile, &Vec<_>)| {
        let has_it = |tiling: &Vec<Tile>| tiling.get(tiling.partition_point(|it| it.start < tile.start)) == Some(tile);
        Some(Found {
            start: tile.start,
            bytes: cells.read(spans)?,
            is_sure: !cells.assumes_likely_rowids && rivals().all(has_it),
        })
    };
    let found = best.iter().filter(|tile| tile.link.is_none()).zip(spans).map(read).collect();
    // A search that was cut short has proved nothing.
    cells.spend(0).then_some(found)?
}

/// For each pointer, the position of its cell among `starts`. `choose` picks one of several for the pointer after the
/// given cell. Also says whether there was never a choice.
pub fn order(
    pointers: &[Number],
    starts: &[usize],
    mut choose: impl FnMut(Option<usize>, &[usize]) -> usize,
) -> Option<(Vec<usize>, bool)> {
    let (pointers, last) = (pointers.get(..starts.len())?, starts.last().copied().unwrap_or(0));
    let mut is_taken = vec![false; starts.len()];
    let cells_of = |pointer: &Number| pointer.values(0..=last).filter_map(|offset| starts.binary_search(&offset).ok());
    for pointer in pointers.iter().filter(|pointer| pointer.known().is_some()) {
        let cell = cells_of(pointer).find(|&cell| !is_taken[cell])?;
        is_taken[cell] = true;
    }
    let (mut order, mut is_sure) = (Vec::new(), true);
    for pointer in pointers {
        let options: Vec<_> = cells_of(pointer).filter(|&cell| pointer.known().is_some() || !is_taken[cell]).collect();
        let cell = if options.len() > 1 { choose(order.last().copied(), &options) } else { *options.first()? };
        is_sure &= options.len() == 1;
        is_taken[cell] = true;
        order.push(cell);
    }
    Some((order, is_sure))
}

impl<'a> Search<'a> {
    /// The first `used` pointers are taken to be in use.
    fn new(cells: &'a Cells<'a>, head: &'a Head, fragments: usize, used: usize) -> Self {
        let usable = cells.rules.geometry.usable();
        let (mut may_start_cell, mut may_start_freeblock) = (vec![false; usable + 1], vec![false; usable + 1]);
        head.pointers.iter().flat_map(|it| it.values(0..=usable)).for_each(|offset| may_start_cell[offset] = true);
        head.first_freeblock.values(1..=usable).for_each(|offset| may_start_freeblock[offset] = true);
        let surely_used = head.pointers.iter().take(used);
        let fixed = surely_used.filter_map(|it| Some(it.known()? as usize)).chain([usable]).collect();
        let (tiles, cell_ends) = Default::default();
        Self { cells, head, fragments, usable, may_start_cell, may_start_freeblock, fixed, tiles, cell_ends }
    }

    /// The last offset at which the tile that covers `inside` can end.
    fn limit(&self, inside: usize) -> usize {
        self.fixed.range(inside + 1..).next().copied().unwrap_or(self.usable)
    }

    /// Where the next tile can start, if the one that covers `inside` ends at `end`.
    fn next_starts(&self, inside: usize, end: usize) -> impl Iterator<Item = usize> {
        let may_start = |&at: &usize| at == self.usable || self.may_start_cell[at] || self.may_start_freeblock[at];
        (end..=self.limit(inside).min(end + self.fragments)).filter(may_start)
    }

    /// Reads a tile at every point that tiles before it lead to.
    fn find_tiles(&mut self) {
        let (window, head) = (self.cells.window, self.head.start);
        let firsts = self.head.content_starts.iter().flat_map(|&start| self.next_starts(start - 1, start));
        let firsts: BTreeSet<_> = firsts.collect();
        let mut open: BTreeSet<_> = firsts.into_iter().flat_map(|at| window.skip(head, at - head.offset)).collect();
        while let Some(point) = open.pop_first().filter(|it| it.offset < self.usable && self.cells.spend(1)) {
            let (start, mut ends) = (point.offset, Vec::new());
            if self.may_start_cell[start] {
                let includes = &|end| self.next_starts(start, end).next().is_some();
                let found = self.cells.ends(point, Ends { last: self.limit(start), includes });
                ends.extend(found.iter().map(|&(end, _)| (end, None)));
                self.cell_ends.insert(point, found);
            }
            for (header, body) in window
                .take(point, FREEBLOCK_HEADER)
                .into_iter()
                .filter(|_| self.may_start_freeblock[start])
                .collect::<Vec<_>>()
            {
                let (link, size) = (Number::fixed(&header[..2]), Number::fixed(&header[2..]));
                link.values(start + 1..=self.usable).for_each(|offset| self.may_start_freeblock[offset] = true);
                for size in size.values(FREEBLOCK_HEADER..=self.usable - start) {
                    if self.next_starts(start, start + size).next().is_some() {
                        ends.extend(window.skip(body, size - FREEBLOCK_HEADER).into_iter().map(|it| (it, Some(link))));
                    }
                }
            }
            for (end, link) in ends {
                open.extend(self.next_starts(start, end.offset).flat_map(|next| window.skip(end, next - end.offset)));
                let (tile, tiles) = (Tile { start, end: end.offset, link }, self.tiles.entry(start).or_default());
                if self.cells.spend(1 + tiles.len() / 16) && !tiles.contains(&tile) {
                    tiles.push(tile);
                }
            }
        }
        // Only tiles from which the end of the page can be reached are of any use.
        let mut useful = BTreeMap::new();
        while let Some((start, mut tiles)) = self.tiles.pop_last() {
            tiles.retain(|it| self.next_starts(start, it.end).any(|at| at == self.usable || useful.contains_key(&at)));
            useful.extend((!tiles.is_empty()).then_some((start, tiles)));
        }
        self.tiles = useful;
    }

    /// The sequences of tiles that agree with the header and the pointers.
    fn tilings(&self) -> Option<Vec<Vec<Tile>>> {
        // Each entry: the tiles before, the tile just laid, its end, the link to the next freeblock, fragments left.
        let begin = |&start: &usize| (0, None, start, self.head.first_freeblock, self.fragments);
        let mut open: Vec<_> = self.head.content_starts.iter().map(begin).collect();
        let (mut tiling, mut tilings) = (Vec::<Tile>::new(), Vec::new());
        while let Some((before, tile, end, link, fragments)) = open.pop() {
            tiling.truncate(before);
            tiling.extend(tile);
            for next in self.next_starts(tile.map_or(end - 1, |it: Tile| it.start), end) {
                let Some(fragments) = fragments.checked_sub(next - end) else { break };
                if next == self.usable && fragments == 0 && link.can_be(0) && self.suits_pointers(&tiling) {
                    tilings.push(tiling.clone());
                }
                let fits = |it: &&Tile| if it.link.is_some() { link.can_be(next) } else { self.may_follow(tile, it) };
                let fitting = self.tiles.get(&next).into_iter().flatten().filter(fits);
                open.extend(fitting.map(|&it| (tiling.len(), Some(it), it.end, it.link.unwrap_or(link), fragments)));
            }
            (self.cells.spend(1) && tilings.len() <= TILINGS).then_some(())?;
        }
        Some(tilings)
    }

    fn may_follow(&self, before: Option<Tile>, cell: &Tile) -> bool {
        let is_longer = |before: Tile| before.link.is_none() && cell.end - cell.start > before.end - before.start;
        !(self.cells.assumes_likely_rowids && !self.cells.kind.has_records() && before.is_some_and(is_longer))
    }

    fn suits_pointers(&self, tiling: &[Tile]) -> bool {
        let starts: Vec<_> = tiling.iter().filter(|tile| tile.link.is_none()).map(|tile| tile.start).collect();
        self.head.cell_count.can_be(starts.len())
            && self.cells.spend(starts.len())
            && order(&self.head.pointers, &starts, |_, options| options[0]).is_some()
    }

    /// The fewest flaws with which the symbols give this tiling, and the spans that each cell then has.
    fn spans(&self, tiling: &[Tile]) -> Option<(usize, Vec<Spans>)> {
        let (window, mut lattice) = (self.cells.window, Lattice::new(self.head.start));
        let skip_to =
            |offset: usize| move |from: Point| window.skip(from, offset - from.offset).into_iter().map(|to| (to, 0));
        for tile in tiling.iter().filter(|tile| tile.link.is_none()) {
            lattice.extend(skip_to(tile.start));
            let ends = |from| self.cell_ends.get(&from).into_iter().flatten().copied();
            lattice.extend(|from| ends(from).filter(|(end, _)| end.offset == tile.end));
        }
        lattice.extend(skip_to(self.usable));
        let (flaws, pieces) = lattice.cheapest(|_| true)?;
        Some((flaws, pieces.into_iter().skip(1).step_by(2).collect()))
    }
}
