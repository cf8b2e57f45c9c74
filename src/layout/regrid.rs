//! Finding the page grid again after bytes were inserted or removed.
//!
//! A *base* is the offset at which page 1 would lie if a page's neighbours were all in place. B-tree pages show the
//! base modulo the page size; the keys in interior pages, which name their children by number, show the rest.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;

use super::anchors::{Anchor, anchors_in};
use super::splice::splice;
use super::{Look, Summary};
use crate::btree::{BtreePage, PageKind, header_offset};
use crate::finding::{Code, Finding, Findings};
use crate::format::{ByteSource, Geometry, HEADER_LEN, Header, PageNo, limits, u32_at};
use crate::pager::{Grid, Pager, Segment, looks_like_pointer_map};

const PROBED_PAGES: usize = 2048;
const CHILDREN_PER_KEY: usize = 16;
/// Pairs of a page and a base that are tried between two b-tree pages.
const DRIFT_TRIES: usize = 1 << 18;

// What speaks for a base, and what a change of base costs. One stray page or one chance vote changes nothing.
const ON_GRID: i64 = 4;
const VOTE: i64 = 4;
const SMALL_SHIFT: i64 = 3;
const LARGE_SHIFT: i64 = 6;
const WHOLE_PAGE_SHIFT: i64 = 14;

/// How well a grid explains the file: its sound pages, and the pointers that lead to the right leaf.
pub fn coherence(pager: &Pager, summaries: &[Summary]) -> usize {
    summaries.iter().filter(|summary| matches!(summary.look, Look::Sound(_))).count() + pointer_fit(pager, summaries).0
}

/// How many table pointers lead to a page that ends at or below their key, and how many to something else.
fn pointer_fit(pager: &Pager, summaries: &[Summary]) -> (usize, usize) {
    let (mut right, mut wrong) = (0, 0);
    for (index, _) in summaries.iter().enumerate().filter(|(_, it)| it.look == Look::Sound(PageKind::TableInterior)) {
        let page = PageNo::from_index(index);
        let Some(image) = pager.page(page) else { continue };
        let mut low = None;
        for cell in
            BtreePage::parse(&image.bytes, header_offset(page), &pager.geometry).iter().flat_map(BtreePage::cells)
        {
            let child = cell.left_child.and_then(PageNo::new).and_then(|child| summaries.get(child.index()));
            let fits = child.is_some_and(|it| it.has_rowids() && Some(it.first) > low && Some(it.last) <= cell.rowid);
            *(if fits { &mut right } else { &mut wrong }) += 1;
            low = cell.rowid;
        }
    }
    (right, wrong)
}

/// Another grid, if the pages suggest one, and findings for its shifts.
pub fn regrid(pager: &Pager, summaries: &[Summary]) -> Option<(Grid, Findings)> {
    let (file, geometry) = (pager.main(), &pager.geometry);
    let size = u64::from(geometry.page_size.get());
    let anchors = if has_pages_off_grid(pager, summaries) {
        anchors_in(file, geometry, 0..file.size())
    } else {
        let (right, wrong) = pointer_fit(pager, summaries);
        if wrong <= right / 16 && matches!(summaries.first()?.look, Look::Sound(_)) {
            return None;
        }
        aligned_anchors(pager, summaries)
    };
    let runs = number(file, geometry, &anchors);
    let grid = Builder::new(file, geometry).build(&runs);
    (!grid.0.is_regular() && grid.0.page_count() as u64 <= file.size() / size * 64 + u64::from(limits::ABSENT_PAGES))
        .then_some(grid)
}

/// Looks for b-tree pages inside what is neither a b-tree page nor like an overflow page.
fn has_pages_off_grid(pager: &Pager, summaries: &[Summary]) -> bool {
    let (file, size) = (pager.main(), u64::from(pager.geometry.page_size.get()));
    let ragged = !file.size().is_multiple_of(size);
    let odd = |it: &Summary| match it.look {
        Look::Other => ragged || it.link as usize > summaries.len(),
        look => matches!(look, Look::Damaged(_)),
    };
    let suspects: Vec<_> =
        (0..).zip(summaries).filter(|(_, summary)| odd(summary)).map(|(index, _)| index * size).collect();
    suspects.par_iter().step_by(suspects.len().div_ceil(PROBED_PAGES).max(1)).any(|&start| {
        anchors_in(file, &pager.geometry, start..start + size).iter().any(|anchor| !anchor.offset.is_multiple_of(size))
    })
}

fn aligned_anchors(pager: &Pager, summaries: &[Summary]) -> Vec<Anchor> {
    let size = u64::from(pager.geometry.page_size.get());
    let anchor = |(index, summary): (u64, &Summary)| {
        let (offset, sound) = (index * size, matches!(summary.look, Look::Sound(_)));
        let moved_first = || {
            let bytes = pager.main().read(offset, size as usize);
            BtreePage::parse(&bytes, HEADER_LEN, &pager.geometry).is_some_and(|page| page.tiles(|_| ()))
        };
        let is_first = if sound { index == 0 } else { summary.look == Look::Other && moved_first() };
        (sound || is_first).then_some(Anchor { offset, is_first, sound: true })
    };
    (0..).zip(summaries).filter_map(anchor).collect()
}

/// B-tree pages that share a base.
#[derive(Clone, Copy, Debug)]
struct Run {
    base: i64,
    /// Zero-based page positions, inclusive.
    first: i64,
    last: i64,
}

/// The bases for which interior pages, overflow links and the file's header vote, for each anchor.
fn votes<'a>(
    file: &'a dyn ByteSource,
    geometry: &'a Geometry,
    anchors: &'a [Anchor],
) -> impl Iterator<Item = Vec<i64>> + 'a {
    let size = geometry.page_size.bytes();
    let mut children: HashMap<i64, Vec<u32>> = HashMap::default();
    let mut last_rowids = Vec::with_capacity(anchors.len());
    for anchor in anchors {
        let bytes = file.read(anchor.offset, size);
        let page = BtreePage::parse(&bytes, if anchor.is_first { HEADER_LEN } else { 0 }, geometry);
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
    anchors.iter().zip(last_rowids).enumerate().map(move |(at, (anchor, last))| {
        let named = last.and_then(|last| children.get(&last)).into_iter().flatten().copied();
        let first = std::iter::repeat_n(1, if anchor.is_first { 4 } else { 0 });
        // Overflow pages that follow it and link to consecutive pages give their own numbers away.
        let link = |ahead: u64| u32_at(&file.read(anchor.offset + ahead * size as u64, 4), 0);
        let chained = link(1).filter(|&next| next > 2 && next.checked_add(1) == link(2)).map(|next| next - 2);
        let bases =
            named.chain(first).chain(chained).map(|page| anchor.offset as i64 - i64::from(page - 1) * size as i64);
        let at_end =
            by_file_end.filter(|base| at + 1 == anchors.len() && (anchor.offset as i64 - base) % size as i64 == 0);
        bases.chain(at_end).collect()
    })
}

/// Gives each anchor the base that best explains it and its neighbours.
fn number(file: &dyn ByteSource, geometry: &Geometry, anchors: &[Anchor]) -> Vec<Run> {
    struct Step {
        base: i64,
        anchor: usize,
        before: Option<usize>,
    }
    let size = i64::from(geometry.page_size.get());
    let mut steps = vec![Step { base: 0, anchor: 0, before: None }];
    // The explanations that are still in the race: a score, and the last step.
    let mut open = vec![(0, 0)];
    for (at, (anchor, votes)) in anchors.iter().zip(votes(file, geometry, anchors)).enumerate() {
        let Some(&(lead, leader)) = open.iter().max_by_key(|&&(score, step)| (score, usize::MAX - step)) else { break };
        let (offset, from) = (anchor.offset as i64, steps[leader].base);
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
        let floor = runs.last().map_or(0, |run| run.last + 1);
        let on_grid = members.iter().map(|anchor| anchor.offset as i64 - step.base).filter(|offset| offset % size == 0);
        let mut pages = on_grid.map(|offset| offset / size).filter(|page| (floor..i64::from(u32::MAX)).contains(page));
        if let Some(first) = pages.next() {
            runs.push(Run { base: step.base, first, last: pages.next_back().unwrap_or(first) });
        }
    }
    runs
}

/// Turns runs into a grid, by placing the pages between them.
struct Builder<'a> {
    file: &'a dyn ByteSource,
    geometry: &'a Geometry,
    size: i64,
    /// Each page position from which on a base holds.
    bases: Vec<(i64, i64)>,
}

impl<'a> Builder<'a> {
    fn new(file: &'a dyn ByteSource, geometry: &'a Geometry) -> Self {
        Self { file, geometry, size: geometry.page_size.get().into(), bases: Vec::new() }
    }

    fn build(mut self, runs: &[Run]) -> (Grid, Findings) {
        let end = self.file.size() as i64;
        self.bases.push((0, runs.first().map_or(0, |run| run.base)));
        for (at, run) in runs.iter().enumerate() {
            // After the last run, the end of the file is the only hint of a further shift.
            let base = run.base + (end - run.base + self.size / 2).rem_euclid(self.size) - self.size / 2;
            let next = runs.get(at + 1).map_or((base, (end - base) / self.size), |next| (next.base, next.first));
            self.bridge(run, next.0, next.1);
            self.bases.extend(runs.get(at + 1).map(|next| (next.first, next.base)));
        }
        self.bases.dedup_by_key(|&mut (_, base)| base);
        self.finish(end)
    }

    /// How much the bytes at a page's offset look like the start of that page.
    fn plausibility(&self, page: i64, base: i64) -> u32 {
        let Ok(offset) = u64::try_from(base + page * self.size) else { return 0 };
        let bytes = self.file.read(offset, self.geometry.usable());
        let is_map = u32::try_from(page + 1)
            .ok()
            .and_then(PageNo::new)
            .is_some_and(|page| self.geometry.pointer_map_for(page) == Some(page) && looks_like_pointer_map(&bytes));
        match u32_at(&bytes, 0).map(i64::from) {
            _ if is_map || BtreePage::parse(&bytes, 0, self.geometry).is_some() => 8,
            Some(link) if link == page + 2 => 8,
            Some(0) => 5,
            Some(link) if (link - page).abs() < 64 => 4,
            Some(link) if link <= self.file.size() as i64 / self.size => 2,
            _ => 0,
        }
    }

    /// Chooses bases for the pages after `run` and before `until`, drifting towards `target`.
    fn bridge(&mut self, run: &Run, target: i64, until: i64) {
        let pages = run.last + 1..until.min(run.last + 1 + DRIFT_TRIES as i64);
        let drift = target - run.base;
        if drift == 0 || pages.is_empty() {
            return;
        }
        let fine = drift.abs() < self.size && (drift.abs() + 1) * (pages.end - pages.start) <= DRIFT_TRIES as i64;
        let bases: Vec<_> = if fine {
            (0..=drift.abs()).map(|n| run.base + n * drift.signum()).collect()
        } else {
            vec![run.base, target]
        };
        let room = run.base + run.last * self.size + 1..target + until * self.size;
        let mut scores: Vec<u32> = bases.iter().map(|&base| u32::from(base == run.base)).collect();
        let mut came_from = Vec::new();
        for page in pages.clone() {
            let (before, mut best) = (scores.clone(), 0);
            let mut row = Vec::with_capacity(bases.len());
            for (at, &base) in bases.iter().enumerate() {
                // Staying put is worth a point, so a shift needs a reason.
                let from = if before[at] + 1 > before[best] { at } else { best };
                best = if before[at] > before[best] { at } else { best };
                let fit = if room.contains(&(base + page * self.size)) { self.plausibility(page, base) } else { 0 };
                scores[at] = before[from] + u32::from(from == at) + fit;
                row.push(from);
            }
            came_from.push(row);
        }
        let arrives = |at: usize| u32::from(at + 1 == bases.len());
        let mut at = (0..bases.len()).rev().max_by_key(|&at| scores[at] + arrives(at)).unwrap_or(0);
        let start = self.bases.len();
        for (page, row) in pages.rev().zip(came_from.iter().rev()) {
            self.bases.push((page, bases[at]));
            at = row[at];
        }
        self.bases[start..].reverse();
    }

    fn finish(self, end: i64) -> (Grid, Findings) {
        let (mut segments, mut patches, mut findings) = (Vec::new(), BTreeMap::new(), Findings::default());
        let (size, mut previous_base, mut floor) = (self.size, 0, 0);
        let page_no = |position: i64| PageNo::from_index(position as usize);
        for (at, &(from, base)) in self.bases.iter().enumerate() {
            let next = self.bases.get(at + 1);
            // Pages whose start was removed are missing, and so are those past the end.
            let first = from.max((floor - base + size - 1).div_euclid(size));
            let until = next.map_or(i64::MAX, |next| next.0).min((end - base + size - 1).div_euclid(size));
            if base != previous_base {
                let (count, verb) =
                    ((base - previous_base).abs(), if base > previous_base { "inserted" } else { "removed" });
                let finding = Finding::new(Code::BytesShifted, format!("{count} bytes were {verb} before this page"));
                findings.push(finding.page(page_no(first)).offset((base + first * size).max(0) as u64));
            }
            previous_base = base;
            let Some(count) = u32::try_from(until - first).ok().filter(|&count| count > 0) else { continue };
            segments.push(Segment { first: page_no(first), count, offset: (base + first * size) as u64 });
            let (last, offset) = (page_no(until - 1), base + (until - 1) * size);
            floor = offset + 1;
            if let Some(&(_, next_base)) = next {
                let patch = splice(self.file, self.geometry, last, offset as u64, next_base - base);
                if patch.restored_line_ends {
                    findings
                        .push(Finding::new(Code::TextMode, "a CRLF had become LF here; that was undone").page(last));
                }
                patches.insert(last, patch.patch);
            }
        }
        (Grid::new(self.geometry.page_size, segments, patches), findings)
    }
}
