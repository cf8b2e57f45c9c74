//! Turning runs into a grid, by placing the pages between them and saying which bytes are in doubt.

use std::collections::BTreeMap;
use std::ops::Range;

use memchr::memchr_iter;

use super::anchors::{could_start_page, usable_at};
use super::lost_start::first_partial_page;
use super::page_ends::{leading_cells, trailing_cells_start};
use super::runs::Run;
use super::splice::splice;
use super::whole_pages::Numbering;
use crate::btree::{BtreePage, header_offset};
use crate::finding::{Code, Finding, Findings};
use crate::format::{ByteSource, Geometry, PageNo, u32_at};
use crate::pager::{Grid, Patch, Segment, starts_like_pointer_map};
use crate::thresholds::NEARBY_PAGES;

/// Pairs of a page and a base that are tried between two b-tree pages, which bounds time and memory.
const DRIFT_TRIES: usize = 1 << 18;

/// How much the bytes at an offset look like a certain page. The values are added up as scores.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None = 0,
    /// They start with the number of some page.
    Link = 2,
    /// They start with the number of a page close by.
    NearbyLink = 3,
    /// They start with a b-tree header, but its cell pointers make no sense.
    Header = 4,
    /// They start with the link 0, and data follows.
    EndOfChain = 5,
    /// They end with cells.
    LeafEnd = 6,
    /// They start with a link to the very next page.
    NextLink = 7,
    /// They start with a b-tree header and its pointers, or with a pointer map in its place.
    Certain = 8,
}

impl Likeness {
    /// How much bytes look like the start of an overflow page or a trunk, at this zero-based position among `count` pages.
    pub fn of_link(bytes: &[u8], position: i64, count: i64) -> Self {
        match u32_at(bytes, 0).map(i64::from) {
            Some(link) if link == position + 2 => Self::NextLink,
            // Unused space anywhere starts with zeros, but the end of a chain or of the freelist has data after its link.
            Some(0) if u32_at(bytes, size_of::<u32>()).is_none_or(|data| data == 0) => Self::None,
            Some(0) => Self::EndOfChain,
            Some(link) if (link - position).abs() < NEARBY_PAGES.into() => Self::NearbyLink,
            Some(link) if link <= count => Self::Link,
            _ => Self::None,
        }
    }
}

/// Pages at one base, by zero-based position.
struct Stretch {
    base: i64,
    pages: Range<i64>,
}

fn page_no(position: i64) -> PageNo {
    PageNo::from_index(position as usize)
}

/// The grid, and a finding for each shift.
pub fn build(file: &dyn ByteSource, geometry: &Geometry, numbering: &Numbering) -> (Grid, Findings) {
    let mut builder = Builder {
        file,
        geometry,
        size: geometry.page_size.get().into(),
        bases: Vec::new(),
        patches: BTreeMap::new(),
        doubts: BTreeMap::new(),
        findings: Findings::default(),
    };
    builder.choose_bases(&numbering.runs);
    let stretches = builder.stretches();
    builder.patches.extend(stretches.iter().find(|it| !it.pages.is_empty()).and_then(|first| {
        let len = usize::try_from(first.base + first.pages.start * builder.size).ok()?;
        let page = (first.pages.start > 0 && len > 0).then(|| page_no(first.pages.start - 1))?;
        Some((page, first_partial_page(file, geometry, page, len)?))
    }));
    for pair in stretches.windows(2).filter(|pair| !pair[0].pages.is_empty()) {
        builder.join(&pair[0], &pair[1]);
    }
    for pages in &numbering.may_be_cut {
        for stretch in &stretches[stretches.partition_point(|it| it.pages.end <= pages.start).min(stretches.len())..] {
            for page in pages.start.max(stretch.pages.start)..pages.end.min(stretch.pages.end) {
                builder.doubt(page, builder.proven_len(page, stretch.base)..builder.size as usize);
            }
        }
    }
    let segment = |Stretch { base, pages }: &Stretch| {
        let count = u32::try_from(pages.end - pages.start).ok().filter(|&count| count > 0)?;
        Some(Segment { first: page_no(pages.start), count, offset: (base + pages.start * builder.size) as u64 })
    };
    let segments = stretches.iter().filter_map(segment).collect();
    let unsure = numbering.unsure.iter().filter(|it| !it.is_empty()).map(|it| page_no(it.start)..page_no(it.end));
    (Grid::new(geometry.page_size, segments, builder.patches, builder.doubts).with_unsure(unsure), builder.findings)
}

struct Builder<'a> {
    file: &'a dyn ByteSource,
    geometry: &'a Geometry,
    size: i64,
    /// Each page position from which on a base holds.
    bases: Vec<(i64, i64)>,
    patches: BTreeMap<PageNo, Patch>,
    doubts: BTreeMap<PageNo, Range<usize>>,
    findings: Findings,
}

impl Builder<'_> {
    fn choose_bases(&mut self, runs: &[Run]) {
        let end = self.file.size() as i64;
        self.bases.push((0, runs.first().map_or(0, |run| run.base)));
        for (at, run) in runs.iter().enumerate() {
            // After the last run, the end of the file is the only hint of a further shift.
            let base = run.base + (end - run.base + self.size / 2).rem_euclid(self.size) - self.size / 2;
            let next = runs.get(at + 1).map_or((base, (end - base) / self.size), |next| (next.base, next.first));
            if (next.0 - run.base) % self.size != 0 {
                self.bridge(run, next.0, next.1, at + 1 < runs.len());
                self.bases.extend(runs.get(at + 1).map(|next| (next.first, next.base)));
            } else {
                self.bases.extend(runs.get(at + 1).map(|next| (run.last + 1, next.base)));
            }
        }
        self.bases.dedup_by_key(|&mut (_, base)| base);
    }

    /// A page's usable bytes, with zeros for those that lie outside the file.
    fn read(&self, page: i64, base: i64) -> Vec<u8> {
        let offset = u64::try_from(base + page * self.size).unwrap_or(u64::MAX);
        let mut bytes = self.file.read(offset, self.size as usize).into_owned();
        bytes.resize(self.size as usize, 0);
        bytes
    }

    fn likeness_of_start(&self, page: i64, base: i64) -> Likeness {
        let Ok(offset) = u64::try_from(base + page * self.size) else { return Likeness::None };
        let (bytes, number) = (usable_at(self.file, self.geometry, offset), page_no(page));
        let is_map = self.geometry.pointer_map_for(number) == Some(number) && starts_like_pointer_map(&bytes);
        let btree = BtreePage::parse(&bytes, header_offset(number), self.geometry);
        match btree {
            _ if is_map => Likeness::Certain,
            Some(btree) if could_start_page(&btree) || btree.tiles(|_| ()) => Likeness::Certain,
            Some(_) => Likeness::Header,
            None => Likeness::of_link(&bytes, page, self.file.size() as i64 / self.size),
        }
    }

    /// Where the cells that end a page begin, at or after `from`.
    fn tail(&self, page: i64, base: i64, from: usize) -> Option<usize> {
        // A run's numbers come from links, so the pages before it can reach far outside the file.
        let is_in_file = (0..self.file.size() as i64).contains(&(base + page * self.size));
        is_in_file
            .then(|| trailing_cells_start(&self.read(page, base)[..self.geometry.usable()], from, self.geometry))?
    }

    /// Whether a page plainly starts at `base`, and not at `rival`.
    fn starts_at(&self, page: i64, base: i64, rival: i64) -> bool {
        let likeness = self.likeness_of_start(page, base);
        likeness == Likeness::Certain
            || (likeness >= Likeness::NearbyLink && self.likeness_of_start(page, rival) <= Likeness::Link)
    }

    /// Up to where a page is shown to have lost no bytes.
    fn proven_len(&self, page: i64, base: i64) -> usize {
        let bytes = self.read(page, base);
        let btree = BtreePage::parse(&bytes, header_offset(page_no(page)), self.geometry);
        btree.and_then(|btree| leading_cells(&btree, self.file, self.geometry).pop()).map_or(0, |cell| cell.start)
    }

    /// Chooses bases for the pages after `run` and before `until`, drifting towards `target`.
    /// `is_shown` says that pages are known to lie at that base.
    fn bridge(&mut self, run: &Run, target: i64, until: i64, is_shown: bool) {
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
        let may_be_line_ends = fine && drift < 0 && {
            let feeds =
                (run.last..until).take(DRIFT_TRIES).map(|page| memchr_iter(b'\n', &self.read(page, run.base)).count());
            feeds.sum::<usize>() as u64 >= drift.unsigned_abs()
        };
        let mut scores: Vec<u32> = bases.iter().map(|&base| u32::from(base == run.base)).collect();
        let mut came_from = Vec::new();
        for page in pages.clone() {
            let (before, mut best) = (scores.clone(), 0);
            let mut row = Vec::with_capacity(bases.len());
            for (at, &base) in bases.iter().enumerate() {
                // Staying put is worth a point, so a shift needs a reason.
                let from = if before[at] + 1 > before[best] { at } else { best };
                best = if before[at] > before[best] { at } else { best };
                let is_possible = room.contains(&(base + page * self.size));
                let start = if is_possible { self.likeness_of_start(page, base) } else { Likeness::None };
                // Among many bases, one shows something like a link by chance. Only lost CRs make those between likely.
                let is_likely = [run.base, target].contains(&base);
                let start =
                    if is_likely || may_be_line_ends || start >= Likeness::NextLink { start } else { Likeness::None };
                // The search for a page's end is slow, so it is kept to the two likeliest bases. Bytes that the next
                // run has are no earlier page's end.
                let may_end_here = start < Likeness::LeafEnd && is_likely && base + page * self.size < room.end;
                let ends_here = may_end_here && self.tail(page, base, 0).is_some();
                let likeness = if ends_here { Likeness::LeafEnd } else { start };
                // A page that shows nothing, as when it has lost its start, belongs with those behind the shift.
                let fit = 2 * likeness as u32 + u32::from(base == target && is_shown);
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

    /// The pages at each base. Those whose start lies before that of an earlier page, or past the end, are left out.
    fn stretches(&mut self) -> Vec<Stretch> {
        let (size, end) = (self.size, self.file.size() as i64);
        let (mut stretches, mut previous_base, mut floor) = (Vec::new(), 0, 0);
        for (at, &(from, base)) in self.bases.iter().enumerate() {
            let first = from.max((floor - base + size - 1).div_euclid(size));
            let until =
                self.bases.get(at + 1).map_or(i64::MAX, |next| next.0).min((end - base + size - 1).div_euclid(size));
            if base != previous_base {
                let (count, verb) =
                    ((base - previous_base).abs(), if base > previous_base { "inserted" } else { "removed" });
                let bytes = if count == 1 { "byte was" } else { "bytes were" };
                let finding = Finding::new(Code::BytesShifted, format!("{count} {bytes} {verb} before this page"));
                self.findings.push(finding.page(page_no(first)).offset((base + first * size).max(0) as u64));
            }
            previous_base = base;
            if first < until {
                floor = base + (until - 1) * size + 1;
            }
            stretches.push(Stretch { base, pages: first..until.max(first) });
        }
        stretches
    }

    fn doubt(&mut self, page: i64, range: Range<usize>) {
        if !range.is_empty() {
            let known = self.doubts.entry(page_no(page)).or_insert(range.clone());
            *known = known.start.min(range.start)..known.end.max(range.end);
        }
    }

    /// Puts together the pages on both sides of a shift, and doubts every byte that may lie on the wrong side.
    fn join(&mut self, before: &Stretch, after: &Stretch) {
        let (size, last, drift) = (self.size as usize, before.pages.end - 1, after.base - before.base);
        let offset = before.base + last * self.size;
        let mut spliced = splice(self.file, self.geometry, page_no(last), offset as u64, drift);
        if spliced.restored_line_ends {
            let finding = Finding::new(Code::TextMode, "a CRLF had become LF here; that was undone");
            self.findings.push(finding.page(page_no(last)));
        }
        if drift % self.size != 0 {
            // The shift lies behind the start of the last page that is known to be at the earlier base.
            let mut is_confirmed = false;
            for page in before.pages.clone().rev() {
                // One page in some hundreds has something like a link at the wrong base, so it takes two such.
                let starts_here = self.starts_at(page, before.base, after.base);
                let is_known =
                    starts_here && (is_confirmed || self.likeness_of_start(page, before.base) >= Likeness::NextLink);
                is_confirmed |= starts_here;
                if page < last {
                    self.doubt(page, if is_known { self.proven_len(page, before.base) } else { 0 }..size);
                }
                if is_known {
                    break;
                }
            }
        }
        if !spliced.ends_after_shift {
            let own_until = offset + spliced.patch.doubt.start as i64;
            let resumes = self.resume(before, after, own_until);
            // From there on the bytes are another page's, and must not be read twice.
            let foreign = resumes
                .and_then(|at| usize::try_from(at - offset).ok())
                .filter(|_| drift < 0 && !spliced.restored_line_ends);
            if let Some(foreign) = foreign.and_then(|from| spliced.patch.bytes.get_mut(from..)) {
                foreign.fill(0);
            }
            self.spoil_lost_dividers(page_no(last), &mut spliced.patch.bytes);
        }
        self.patches.insert(page_no(last), spliced.patch);
    }

    /// Zeros and text read as the cells of a table's interior page, whose keys would then be believed.
    fn spoil_lost_dividers(&self, page: PageNo, bytes: &mut [u8]) {
        let btree = BtreePage::parse(bytes, header_offset(page), self.geometry).filter(|it| !it.kind.has_records());
        let lost = btree.and_then(|btree| {
            let cells = leading_cells(&btree, self.file, self.geometry);
            let from = cells.last().map_or(btree.header.content_start, |cell| cell.end);
            (cells.len() < btree.header.cell_count).then_some(from..btree.bytes.len())
        });
        bytes[lost.unwrap_or(0..0)].fill(0xff);
    }

    /// The file's first offset that is known to lie behind the shift, which is after `own_until`. Keeps what is left of
    /// a page whose start was removed, and doubts the bytes up to that offset.
    fn resume(&mut self, before: &Stretch, after: &Stretch, own_until: i64) -> Option<i64> {
        let (size, is_whole_pages) = (self.size as usize, (after.base - before.base) % self.size == 0);
        // A root keeps the cells of its time as a leaf in its unused space, just where its first child has them.
        let last = before.pages.end - 1;
        let bytes = self.read(last, before.base);
        let interior =
            BtreePage::parse(&bytes, header_offset(page_no(last)), self.geometry).filter(|it| !it.kind.is_leaf());
        let stale_until = interior.map_or(0, |it| before.base + last * self.size + it.header.content_start as i64);
        for page in (after.pages.start - 1).max(before.pages.end)..after.pages.end {
            let (offset, is_listed) = (after.base + page * self.size, after.pages.contains(&page));
            if is_listed && (is_whole_pages || (offset > own_until && self.starts_at(page, after.base, before.base))) {
                return Some(offset);
            }
            let foreign = usize::try_from(own_until + 1 - offset).unwrap_or(0).min(size);
            let tail = self.tail(page, after.base, foreign);
            let proven =
                tail.map_or(size, |tail| tail.max(usize::try_from(stale_until - offset).unwrap_or(0).min(size)));
            if foreign > 0 && (is_listed || tail.is_some()) {
                let mut bytes = self.read(page, after.base);
                let overlap = usize::try_from(before.base + before.pages.end * self.size - offset).unwrap_or(0);
                bytes[..tail.map_or(foreign, |tail| tail.min(overlap)).max(foreign)].fill(0);
                self.patches.insert(page_no(page), Patch { bytes, doubt: 0..proven });
            } else if is_listed {
                self.doubt(page, 0..proven);
            }
            if let Some(tail) = tail {
                return Some(offset + tail as i64);
            }
        }
        None
    }
}
