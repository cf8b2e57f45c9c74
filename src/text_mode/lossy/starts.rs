//! Where each page starts among the symbols.

use std::ops::RangeInclusive;

use super::head::Head;
use super::marks::Text;
use super::window::{Point, Window};
use crate::format::{Geometry, PageNo};

/// Symbols by which the search is widened after a page that shows no start, in case other damage has moved it.
const WIDENING: usize = 64;

#[derive(Clone)]
pub struct Start {
    /// The likeliest, at offset 0.
    pub point: Point,
    /// Another place in the same symbol, whose first bytes then end the page before.
    pub rival: Option<Point>,
    /// The symbols at which it can be.
    symbols: RangeInclusive<usize>,
    pub is_btree: bool,
    /// It has a b-tree header or a link to the next page. A link to any other page can be chance.
    has_marker: bool,
}

impl Start {
    fn sure(point: Point, is_btree: bool) -> Self {
        Self { point, rival: None, symbols: point.symbol..=point.symbol, is_btree, has_marker: true }
    }

    pub fn is_sure(&self) -> bool {
        self.symbols.start() == self.symbols.end()
    }

    pub fn symbols(&self) -> RangeInclusive<usize> {
        self.symbols.clone()
    }

    /// Keeps the symbols that are among these too. False, and no change, if there are none.
    fn narrow(&mut self, to: RangeInclusive<usize>) -> bool {
        self.set(*to.start().max(self.symbols.start())..=*to.end().min(self.symbols.end()))
    }

    fn set(&mut self, symbols: RangeInclusive<usize>) -> bool {
        if symbols.is_empty() {
            return false;
        }
        if !symbols.contains(&self.point.symbol) {
            self.point = Point::before(*symbols.end());
        }
        self.symbols = symbols;
        true
    }
}

/// The most pages that a text can have had.
pub fn most_pages(text: &Text, geometry: &Geometry) -> usize {
    (0..text.len()).map(|symbol| 1 + text.slack(symbol)).sum::<usize>().div_ceil(geometry.page_size.bytes())
}

/// The start of each page, and last the end of the file.
pub fn find(text: &Text, geometry: &Geometry) -> Vec<Start> {
    let (size, most_pages) = (geometry.page_size.bytes(), most_pages(text, geometry));
    let mut starts = vec![Start::sure(Point::before(0), true)];
    while let Some(last) = starts.last().filter(|last| last.point.symbol < text.len() && starts.len() <= most_pages) {
        let next = match text.length_step {
            0 => Start::sure(Point::before(last.point.symbol + size), false),
            _ => next_start(text, geometry, last, PageNo::from_index(starts.len()), most_pages),
        };
        starts.push(next);
    }
    narrow_by_next(text, size, &mut starts);
    starts
}

/// A page has no more symbols than bytes, and no fewer than its slack allows.
fn narrow_by_next(text: &Text, size: usize, starts: &mut [Start]) {
    for at in (1..starts.len() - 1).rev() {
        let (own, next) = (starts[at].symbols.clone(), starts[at + 1].symbols.clone());
        let slack: usize = (*own.start()..*next.end()).map(|symbol| text.slack(symbol)).sum();
        let by_next = next.start().saturating_sub(size)..=(next.end() + slack).saturating_sub(size);
        if !starts[at].narrow(by_next.clone()) && starts[at + 1].is_btree && !starts[at].has_marker {
            starts[at].set(by_next);
        }
    }
}

/// Narrows the starts by where the b-tree pages before them can end, each given with the position of that start.
pub fn narrow_by_ends(text: &Text, size: usize, starts: &mut [Start], ends: Vec<(usize, RangeInclusive<usize>)>) {
    ends.into_iter().for_each(|(at, symbols)| _ = starts[at].narrow(symbols));
    for at in 1..starts.len() - 1 {
        let before = starts[at - 1].symbols.clone();
        let slack: usize = (*before.start()..*starts[at].symbols.end()).map(|symbol| text.slack(symbol)).sum();
        starts[at].narrow((before.start() + size).saturating_sub(slack)..=before.end() + size);
    }
    narrow_by_next(text, size, starts);
}

/// A b-tree header or a link to the next page is proof. Any other page starts with a page number, unless it is a map.
fn next_start(text: &Text, geometry: &Geometry, last: &Start, page: PageNo, most_pages: usize) -> Start {
    let size = geometry.page_size.bytes();
    let earliest = if last.is_sure() { last.point } else { Point::before(*last.symbols.start()) };
    let mut points = Window::new(text, earliest, size, None).skip(earliest, size);
    let latest = points.first().map_or(text.len(), |point| point.symbol);
    points.splice(0..0, (latest + 1..=text.len().min(last.symbols.end() + size)).rev().map(Point::before));
    let points: Vec<_> = points.into_iter().map(|point| point.at(0)).collect();
    let Some((&latest, &earliest)) = points.first().zip(points.last()).filter(|(it, _)| it.symbol < text.len()) else {
        return Start::sure(Point::before(text.len()), false);
    };

    let window = Window::new(text, earliest, 0, None);
    let later = (latest.symbol + 1..text.len()).take(if last.has_marker { 0 } else { WIDENING }).map(Point::before);
    let is_head = |&point: &Point| !Head::read(&window, point, geometry.usable()).is_empty();
    if let Some(point) = points.iter().copied().chain(later).find(is_head) {
        let rival = points.iter().copied().find(|it| it.symbol == point.symbol && *it != point && is_head(it));
        return Start { rival: rival.filter(|_| text.has_exact_marks()), ..Start::sure(point, true) };
    }
    let links_to = |point: &Point, pages: RangeInclusive<usize>| {
        window.number(*point, 4).any(|(link, _)| link.values(pages.clone()).next().is_some())
    };
    let linked: Vec<_> = points.iter().copied().filter(|point| links_to(point, 0..=most_pages)).collect();
    let following = page.index() + 2;
    if let [point] = linked.iter().filter(|point| links_to(point, following..=following)).collect::<Vec<_>>()[..]
        // The last cell of an interior page starts with the number of a page too.
        && !(last.is_btree && linked.iter().any(|it| it.symbol > point.symbol + size_of::<u32>() && links_to(it, 0..=0)))
    {
        return Start::sure(*point, false);
    }
    let is_map = geometry.pointer_maps && geometry.pointer_map_for(page) == Some(page);
    let (point, symbols) = match linked.first().zip(linked.last()).filter(|_| !is_map) {
        Some((&latest, earliest)) => {
            let ends_chain = linked.iter().copied().find(|point| links_to(point, 0..=0));
            (ends_chain.unwrap_or(latest), earliest.symbol..=latest.symbol)
        }
        None if is_map => (latest, earliest.symbol..=latest.symbol),
        None => {
            let point = Point::before(latest.symbol.min(last.point.symbol + size));
            (point, earliest.symbol.saturating_sub(WIDENING)..=latest.symbol + WIDENING)
        }
    };
    let near =
        point.symbol.saturating_sub(size / 2).max(*symbols.start())..=(point.symbol + size / 2).min(*symbols.end());
    Start { point, rival: None, symbols: near, is_btree: false, has_marker: false }
}
