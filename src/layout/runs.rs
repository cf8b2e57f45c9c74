//! Dividing the b-tree pages that were found into runs, within which no bytes have shifted.
//!
//! A *base* is the offset at which page 1 would lie if a page's neighbours were all in place. B-tree pages show the
//! base modulo the page size; the keys in interior pages, which name their children by number, show the rest.

use foldhash::HashMap;

use super::anchors::Anchor;
use crate::btree::{BtreePage, PageKind};
use crate::format::{ByteSource, Geometry, HEADER_LEN, Header, u32_at};

/// Children that are kept for one key. Many tables can have the same key, and each child is a vote to count.
const CHILDREN_PER_KEY: usize = 16;

// What speaks for a base, and what a change of base costs.
/// A b-tree page starts where the base puts a page.
const ON_GRID: i64 = 4;
/// A pointer or link gives a page the number that the base does.
const VOTE: i64 = 4;
/// To the nearest base that puts a page on the grid: less than that page earns, unless the base must change back.
const SMALL_SHIFT: i64 = 3;
/// To any other base that does: a vote must pay for it.
const LARGE_SHIFT: i64 = 6;
/// With the page on the grid already: more than three votes, which chance or copied pages can give.
const WHOLE_PAGE_SHIFT: i64 = 14;
/// Page 1 is known by its header, so its votes pay for any shift.
const FIRST_PAGE_VOTES: usize = 4;

/// B-tree pages that share a base.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub base: i64,
    /// Zero-based page positions, inclusive.
    pub first: i64,
    pub last: i64,
}

impl Run {
    /// The same pages, each with a number that is lower by `pages`.
    pub fn moved(self, pages: i64, page_size: i64) -> Self {
        Self { base: self.base + pages * page_size, first: self.first - pages, last: self.last - pages }
    }
}

/// For each anchor: its last rowid if it is a table's leaf, and the bases for which interior pages, overflow links and
/// the file's header vote.
fn votes(file: &dyn ByteSource, geometry: &Geometry, anchors: &[Anchor]) -> (Vec<Option<i64>>, Vec<Vec<i64>>) {
    let size = geometry.page_size.bytes();
    let mut children: HashMap<i64, Vec<u32>> = HashMap::default();
    let mut last_rowids = Vec::with_capacity(anchors.len());
    for anchor in anchors {
        let bytes = file.read(anchor.offset, size);
        let page = BtreePage::parse(&bytes, anchor.header_at(), geometry);
        let page = page.filter(|_| anchor.sound);
        for cell in page.iter().filter(|page| page.kind == PageKind::TableInterior).flat_map(BtreePage::cells) {
            let named = children.entry(cell.rowid.unwrap_or(0)).or_default();
            named.extend(cell.left_child.filter(|&child| child > 1 && named.len() < CHILDREN_PER_KEY));
        }
        last_rowids.push(page.filter(|it| it.kind == PageKind::TableLeaf).and_then(|it| it.cells().next_back()?.rowid));
    }
    let header = anchors
        .first()
        .filter(|anchor| anchor.is_first)
        .map(|anchor| Header::new(&file.read(anchor.offset, HEADER_LEN)));
    let by_file_end =
        header.and_then(|header| header.page_count()).map(|count| file.size() as i64 - i64::from(count) * size as i64);
    let votes = anchors.iter().zip(&last_rowids).enumerate().map(|(at, (anchor, last))| {
        let named = last.and_then(|last| children.get(&last)).into_iter().flatten().copied();
        let first = std::iter::repeat_n(1, if anchor.is_first { FIRST_PAGE_VOTES } else { 0 });
        // Overflow pages that follow it and link to consecutive pages give their own numbers away.
        let link = |ahead: u64| u32_at(&file.read(anchor.offset + ahead * size as u64, 4), 0);
        let chained = link(1).filter(|&next| next > 2 && next.checked_add(1) == link(2)).map(|next| next - 2);
        let bases =
            named.chain(first).chain(chained).map(|page| anchor.offset as i64 - i64::from(page - 1) * size as i64);
        let at_end =
            by_file_end.filter(|base| at + 1 == anchors.len() && (anchor.offset as i64 - base) % size as i64 == 0);
        // A like table's keys can vote for a shift that is larger than all that the file lacks.
        let is_possible = |&base: &i64| by_file_end.is_none_or(|surplus| surplus > 0 || base >= surplus - size as i64);
        bases.filter(is_possible).chain(at_end).collect()
    });
    let votes = votes.collect();
    (last_rowids, votes)
}

/// Gives each anchor the base that best explains it and its neighbours.
pub fn find_runs(file: &dyn ByteSource, geometry: &Geometry, anchors: &[Anchor]) -> Vec<Run> {
    struct Step {
        base: i64,
        anchor: usize,
        before: Option<usize>,
    }
    let size = i64::from(geometry.page_size.get());
    let mut steps = vec![Step { base: 0, anchor: 0, before: None }];
    // The explanations that are still open: a score, and the last step.
    let mut open = vec![(0, 0)];
    let (last_rowids, votes) = votes(file, geometry, anchors);
    let last_rowid_at = |offset: i64| last_rowids[anchors.binary_search_by_key(&offset, |it| it.offset as i64).ok()?];
    for (at, (anchor, mut votes)) in anchors.iter().zip(votes).enumerate() {
        let Some(&(lead, leader)) = open.iter().max_by_key(|&&(score, step)| (score, usize::MAX - step)) else { break };
        let (offset, from) = (anchor.offset as i64, steps[leader].base);
        // A freed copy of a leaf gets that leaf's votes, although the pointer has its page where it is.
        let is_copy = |base: i64| last_rowids[at].is_some() && last_rowid_at(offset + from - base) == last_rowids[at];
        votes.retain(|&base| base == from || !is_copy(base));
        let nearest = from + (offset - from + size / 2).rem_euclid(size) - size / 2;
        for &base in votes.iter().chain([&nearest]).filter(|&&base| base != from) {
            let cost = match base {
                _ if nearest == from => WHOLE_PAGE_SHIFT,
                _ if base == nearest => SMALL_SHIFT,
                _ => LARGE_SHIFT,
            };
            if open.iter().all(|&(score, step)| steps[step].base != base || score < lead - cost) {
                open.retain(|&(_, step)| steps[step].base != base);
                open.push((lead - cost, steps.len()));
                steps.push(Step { base, anchor: at, before: Some(leader) });
            }
        }
        for (score, step) in &mut open {
            let base = steps[*step].base;
            *score += if (offset - base) % size == 0 { ON_GRID } else { 0 };
            *score += VOTE * votes.iter().filter(|&&vote| vote == base).count() as i64;
        }
        let lead = open.iter().map(|&(score, _)| score).max().unwrap_or(0);
        open.retain(|&(score, _)| score > lead - WHOLE_PAGE_SHIFT);
    }

    let winner = open.iter().max_by_key(|&&(score, step)| (score, usize::MAX - step)).map(|&(_, step)| step);
    let mut path: Vec<_> = std::iter::successors(winner, |&step| steps[step].before).map(|step| &steps[step]).collect();
    path.reverse();
    let mut runs: Vec<Run> = Vec::new();
    for (at, step) in path.iter().enumerate() {
        let members = &anchors[step.anchor..path.get(at + 1).map_or(anchors.len(), |next| next.anchor)];
        // Only a page with room for the file's header can be the first.
        let floor = runs.last().map_or(i64::from(members.first().is_some_and(|it| !it.is_first)), |run| run.last + 1);
        let on_grid = members.iter().map(|anchor| anchor.offset as i64 - step.base).filter(|offset| offset % size == 0);
        let mut pages = on_grid.map(|offset| offset / size).filter(|page| (floor..i64::from(u32::MAX)).contains(page));
        if let Some(first) = pages.next() {
            runs.push(Run { base: step.base, first, last: pages.next_back().unwrap_or(first) });
        }
    }
    runs
}
