//! Solving for the original of a file in which a conversion left some bytes, or their number, unknown.
//!
//! The file becomes a [`Text`] of symbols, each of which stands for one of a few originals. [`starts`] finds where each
//! page begins. [`tiling`] finds the cells that fill a page, and [`cell`] what each holds. [`trees`] then settles the
//! pointers and rowids. A byte counts as known only if every reading that is as good as the best agrees on it.

mod byte;
mod cell;
mod chains;
mod file;
mod head;
mod header;
mod keys;
mod lattice;
mod marks;
mod page;
mod replaced;
mod starts;
mod tiling;
mod trees;
mod walk;
mod window;

use std::io::{self, Write};
use std::ops::Range;

use rayon::prelude::*;

use self::byte::{Number, doubt, guesses};
use self::cell::Rules;
use self::chains::Chains;
use self::file::File;
use self::head::Head;
pub use self::marks::Mark;
use self::marks::Text;
use self::page::Page;
use self::starts::Start;
use self::window::Point;
use crate::btree::{Cell, PageKind};
use crate::format::{Geometry, Header, PageNo};

/// Places at which the end of a b-tree page is tried. Each try solves the page.
const ENDS_TRIED: usize = 8;

/// A converted file whose pages have been found.
pub struct Puzzle {
    text: Text,
    rules: Rules,
    starts: Vec<Start>,
}

/// The original, as far as it can be known.
pub struct Solution {
    file: File,
    /// What else the user should know, as clauses.
    pub remarks: Vec<String>,
}

impl Puzzle {
    /// One for each geometry that the header allows.
    pub fn all(bytes: &[u8], marks: &[Mark]) -> impl Iterator<Item = Self> {
        let start = Text::new(&bytes[..bytes.len().min(crate::format::SECTOR)], marks.to_vec());
        let header = header::first_reading(&start);
        let has_constants = Header::new(&guesses(&header)).schema_format() >= 4;
        header::geometries(&header)
            .into_iter()
            .map(move |it| Self::new(Text::new(bytes, marks.to_vec()), it, has_constants))
    }

    /// For a file whose header is lost, and whose pages show this geometry.
    pub fn without_header(bytes: &[u8], marks: &[Mark], geometry: Geometry) -> Self {
        Self::new(Text::new(bytes, marks.to_vec()), geometry, true)
    }

    fn new(text: Text, geometry: Geometry, has_constants: bool) -> Self {
        let starts = starts::find(&text, &geometry);
        Self::with_starts(text, geometry, has_constants, starts)
    }

    fn with_starts(text: Text, geometry: Geometry, has_constants: bool, mut starts: Vec<Start>) -> Self {
        let count = starts.len() - 1;
        let window = window::Window::new(&text, starts[0].point, 0, None);
        let mut links = std::collections::BTreeMap::new();
        for (index, start) in starts.iter_mut().enumerate().take(count).skip(1) {
            start.is_btree = start.is_btree || !Head::read(&window, start.point, geometry.usable()).is_empty();
            let link = window.number(start.point, 4).next().filter(|_| !start.is_btree);
            links.extend(link.map(|(link, _): (Number, _)| (index + 1, link)));
        }
        let (most_pages, chains) = (starts::most_pages(&text, &geometry), Chains::new(&links, count));
        Self { text, rules: Rules { geometry, most_pages, has_constants, chains }, starts }
    }

    pub fn geometry(&self) -> Geometry {
        self.rules.geometry
    }

    /// The b-tree pages that were saved with another length.
    pub fn pages_of_other_length(&self) -> Vec<usize> {
        let size = self.rules.geometry.page_size.bytes();
        let differs = |pair: &[Start]| {
            let is_measured = pair[0].is_btree && pair.iter().all(Start::is_sure);
            is_measured && self.text.saved_len(pair[0].point.symbol..pair[1].point.symbol) != size
        };
        self.starts.windows(2).enumerate().filter(|(_, pair)| differs(pair)).map(|(index, _)| index).collect()
    }

    /// How many of these pages, by index, are solved as b-tree pages.
    pub fn solved_among(&self, pages: impl IntoParallelIterator<Item = usize>) -> usize {
        pages.into_par_iter().filter(|&index| index + 1 < self.starts.len() && self.btree_page(index).is_some()).count()
    }

    fn btree_page(&self, index: usize) -> Option<Page> {
        let (start, end) = (&self.starts[index], &self.starts[index + 1]);
        let solve = |end| self.page_ending_at(index, end);
        start.is_btree.then_some(())?;
        let may_end_elsewhere = !end.is_btree && self.text.length_step > 0 && index + 2 < self.starts.len();
        let to_end = end.is_sure().then(|| solve(Some(end.point))).flatten();
        let to_end = to_end.map(|page| end.rival.and_then(|rival| solve(Some(rival))).iter().fold(page, Page::or));
        to_end.or_else(|| may_end_elsewhere.then(|| solve(None))?)
    }

    fn page_ending_at(&self, index: usize, end: Option<Point>) -> Option<Page> {
        let window = page::window(&self.text, self.starts[index].point, end, self.rules.geometry.page_size.bytes());
        Page::solve(&self.text, &window, PageNo::from_index(index), &self.rules)
    }

    /// An overflow page hardly shows where it starts, but the cells of a b-tree page before it show where that ends.
    fn with_ends_of_btree_pages(self) -> Self {
        let ends = |at: usize| {
            let (before, symbols) = (&self.starts[at - 1], self.starts[at].symbols());
            let is_open = before.is_btree && before.is_sure() && (2..=ENDS_TRIED).contains(&symbols.clone().count());
            let solves = |&symbol: &usize| self.page_ending_at(at - 1, Some(Point::before(symbol))).is_some();
            let mut ends = symbols.filter(|_| is_open).filter(solves);
            let first = ends.next()?;
            Some((at, first..=ends.next_back().unwrap_or(first)))
        };
        // Where a mark stands for unknown bytes, a page can end inside it.
        if !self.text.has_exact_marks() {
            return self;
        }
        let ends = (1..self.starts.len() - 1).into_par_iter().filter_map(ends).collect();
        let Self { text, rules, mut starts } = self;
        starts::narrow_by_ends(&text, rules.geometry.page_size.bytes(), &mut starts, ends);
        Self::with_starts(text, rules.geometry, rules.has_constants, starts)
    }

    fn other_page(&self, index: usize) -> Page {
        let (start, end, size) = (&self.starts[index], &self.starts[index + 1], self.rules.geometry.page_size.bytes());
        let window = page::window(&self.text, start.point, None, size);
        let mut bytes =
            if end.is_sure() { window.bytes(start.point, end.point.at(size)) } else { window.leading_bytes(size) };
        // A wrong guess in the header of a cell would move its values.
        if !start.is_sure() || (start.is_btree && !self.text.has_exact_marks()) {
            doubt(&mut bytes);
        }
        Page::unsolved(bytes)
    }

    pub fn solve(mut self) -> Solution {
        self = self.with_ends_of_btree_pages();
        let page = |index| self.btree_page(index).unwrap_or_else(|| self.other_page(index));
        let pages = (0..self.starts.len() - 1).into_par_iter().map(page).collect();
        let Self { text, rules, .. } = self;
        let keeps_freelist = text.has_exact_marks();
        drop(text);
        let mut file = File { pages, rules };
        if let Some(unused) = trees::settle_all(&mut file, keeps_freelist) {
            header::write_freelist(&mut file, &unused);
        }
        Solution { remarks: header::finish(&mut file), file }
    }
}

impl Solution {
    pub fn btree_pages(&self) -> usize {
        self.file.pages.iter().filter(|page| page.kind.is_some()).count()
    }

    /// Whether most pointers lead to a page of their kind of tree, which ends with their rowid if they have one.
    pub fn fits_its_pointers(&self) -> bool {
        let file = &self.file;
        let fits = |(parent, cell): &(PageNo, Cell)| {
            let child = cell.left_child.and_then(|child| file.page_no(child as usize));
            child.is_some_and(|child| {
                let last = file.cells(child).last().and_then(|last| last.rowid);
                file.kind(child).map(PageKind::tree) == file.kind(*parent).map(PageKind::tree) && last == cell.rowid
            })
        };
        let parents =
            PageNo::up_to(file.pages.len() as u32).filter(|&it| file.kind(it).is_some_and(|it| !it.is_leaf()));
        let pointers: Vec<_> =
            parents.flat_map(|page| file.cells(page).into_iter().map(move |it| (page, it))).collect();
        2 * pointers.iter().filter(|it| fits(it)).count() > pointers.len()
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.file.pages.iter().try_for_each(|page| out.write_all(&guesses(&page.bytes)))
    }

    /// The bytes that are only guesses, in order.
    pub fn unknown(&self) -> Vec<Range<usize>> {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        let bytes = self.file.pages.iter().flat_map(|page| &page.bytes).enumerate();
        for (at, _) in bytes.filter(|(_, byte)| !byte.is_known()) {
            match ranges.last_mut() {
                Some(last) if last.end == at => last.end += 1,
                _ => ranges.push(at..at + 1),
            }
        }
        ranges
    }
}
