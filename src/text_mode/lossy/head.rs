//! The readings of a b-tree page's header and cell pointers.

use super::byte::{Byte, Number};
use super::window::{Point, Window};
use crate::btree::PageKind;

/// SQLite tidies a page before it has more fragmented bytes.
const MOST_FRAGMENTED: u8 = 60;
const SMALLEST_CELL: usize = 4;
/// Readings that are followed at a time. A wrong one takes low bytes for high ones, and soon points outside the page.
const READINGS: usize = 8;

#[derive(Clone)]
pub struct Head {
    pub start: Point,
    pub kind: Byte,
    pub first_freeblock: Number,
    pub cell_count: Number,
    /// Where the cells may start.
    pub content_starts: Vec<usize>,
    pub fragments: Byte,
    /// Empty on a leaf.
    pub right_child: Vec<Byte>,
    /// As many as the count allows, and as lead into the page.
    pub pointers: Vec<Number>,
}

impl Head {
    pub fn kinds(&self) -> impl Iterator<Item = PageKind> + use<> {
        self.kind.values().filter_map(PageKind::from_byte)
    }

    /// Every reading at `start` that is not plainly wrong.
    pub fn read(window: &Window<'_>, start: Point, usable: usize) -> Vec<Self> {
        let mut heads = Vec::new();
        for (kind, at) in window.next(start) {
            let Some(example) = kind.values().find_map(PageKind::from_byte) else { continue };
            let is_offset = |it: &(Number, Point)| it.0.least() <= usable as u64;
            for (first_freeblock, at) in window.number(at, 2).filter(is_offset) {
                for (cell_count, at) in window.number(at, 2).filter(is_offset) {
                    for (content, at) in window.number(at, 2).filter(is_offset) {
                        for (rest, at) in window.take(at, example.header_len() - 7) {
                            let Some(fragments) = rest[0].within(0..=MOST_FRAGMENTED) else { continue };
                            let lowest = at.offset + 2 * cell_count.least() as usize;
                            let mut content_starts: Vec<_> = content.values(lowest..=usable).collect();
                            // A zero stands for 65536.
                            content_starts.extend((usable == 1 << 16 && content.can_be(0)).then_some(usable));
                            let (right_child, pointers) = (rest[1..].to_vec(), Vec::new());
                            let head = Self {
                                start,
                                kind,
                                first_freeblock,
                                cell_count,
                                content_starts,
                                fragments,
                                right_child,
                                pointers,
                            };
                            heads.extend(head.with_pointers(window, at, usable));
                        }
                    }
                }
            }
        }
        heads.truncate(READINGS);
        heads
    }

    fn with_pointers(self, window: &Window<'_>, at: Point, usable: usize) -> Vec<Self> {
        let (Some(&lowest), Some(&highest)) = (self.content_starts.first(), self.content_starts.last()) else {
            return Vec::new();
        };
        let most = self.cell_count.at_most((highest.saturating_sub(at.offset) / 2) as u64).unwrap_or(0) as usize;
        let (mut open, mut heads) = (vec![(Vec::new(), at)], Vec::new());
        for _ in 0..READINGS * (most + 1) {
            let Some((mut pointers, at)) = open.pop() else { break };
            let leads_to_cell = |it: &(Number, Point)| it.0.values(lowest..=usable - SMALLEST_CELL).next().is_some();
            let mut next = window.number(at, 2).filter(|it| pointers.len() < most && leads_to_cell(it));
            let Some((pointer, after)) = next.next() else {
                let is_enough = pointers.len() as u64 >= self.cell_count.least();
                heads.extend(is_enough.then(|| Self { pointers, ..self.clone() }.begun(usable)).flatten());
                continue;
            };
            open.extend(next.map(|(other, after)| ([&pointers[..], &[other]].concat(), after)));
            pointers.push(pointer);
            open.push((pointers, after));
        }
        heads
    }

    /// Keeps the starts of the content at which a cell or a freeblock can begin.
    fn begun(mut self, usable: usize) -> Option<Self> {
        let fragments = self.fragments.values().last().map_or(0, usize::from);
        self.content_starts.retain(|&start| {
            let mut offsets = self.pointers.iter().chain([&self.first_freeblock]);
            (start == usable && self.cell_count.can_be(0))
                || offsets.any(|offset| offset.values(start..=start + fragments).next().is_some())
        });
        (!self.content_starts.is_empty()).then_some(self)
    }
}
