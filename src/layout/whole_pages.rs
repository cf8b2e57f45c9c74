//! Where whole pages were removed or inserted.
//!
//! Such a shift leaves every page on the grid, so only the pointers show which pages lie before it and which behind.
//! Every place for it is scored by them, and the pages between equally good places have no sure number.

use std::ops::Range;

use super::anchors::{starts_with_later_page, usable_at};
use super::page_ends::{is_two_pages, leading_cells, trailing_cells_start};
use super::pointers::{MATCHES, Pointers, SUITS};
use super::runs::Run;
use crate::btree::BtreePage;
use crate::format::{ByteSource, Geometry, PageNo};
use crate::pager::ends_unlike_pointer_map;

/// A place that scores so much less than the best ends the search: eight pages in a row speak against it.
const HOPELESS: i64 = 8 * MATCHES;
/// A run starts at a page that votes for it, so the shift lies before that unless a few votes were chance.
const SEARCHED_BEHIND: i64 = 64;
/// A file that is short by more pages than this has nearly always lost its end.
pub const FEW_PAGES: i64 = 8;
/// A page that is made of two. Only a torn write does that too, so it counts for more than one key does.
const TWO_PAGES: i64 = MATCHES + 1;
/// A page that is damaged in another way may hold the shift, or have been hit by something else.
const DAMAGED_PAGE: i64 = SUITS;
/// A shift that merely adds to the one before it is one event instead of two.
const ONE_SHIFT: i64 = MATCHES;
/// What it takes to believe in a shift that the file's length does not suggest.
const SURPRISING: i64 = 2 * MATCHES;

/// Runs whose ends are placed, with what stays open. All ranges are of zero-based page positions.
#[derive(Default)]
pub struct Numbering {
    pub runs: Vec<Run>,
    /// Pages that may have another number.
    pub unsure: Vec<Range<i64>>,
    /// Pages inside which a shift may lie.
    pub may_be_cut: Vec<Range<i64>>,
    /// More than the b-tree pages' places speaks for the last shift.
    pub is_confirmed: bool,
    /// Only the file's length speaks for any shift.
    pub may_be_appended_junk: bool,
}

/// The best places for a shift. A place is the position, at the earlier base, of the first page that is not before it.
struct Places {
    /// `first` and `last` include those that are only a little worse.
    first: i64,
    first_best: i64,
    chosen: i64,
    last: i64,
    /// The first place from `first` to `last` that follows a damaged page, inside which the shift may lie.
    first_after_damage: Option<i64>,
    /// How much better they score than the latest place that was tried.
    gain: i64,
}

pub struct Placer<'a> {
    pub file: &'a dyn ByteSource,
    pub geometry: &'a Geometry,
    pub pointers: Pointers<'a>,
}

impl Placer<'_> {
    fn size(&self) -> i64 {
        self.geometry.page_size.get().into()
    }

    /// `stated_size` is the file's size by its header, if that is binding.
    pub fn place(&self, runs: &[Run], stated_size: Option<i64>) -> Numbering {
        let mut numbering = Numbering::default();
        for (at, &run) in runs.iter().enumerate() {
            let shift = numbering.runs.last().map(|before| run.base - before.base).filter(|it| it % self.size() == 0);
            match shift.map(|shift| shift / self.size()) {
                Some(pages) => {
                    let places =
                        self.best_places(&numbering, pages, run.last.min(run.first + SEARCHED_BEHIND) + pages.min(0));
                    self.shift_at(&mut numbering, &places, pages, run.last);
                }
                None => numbering.runs.push(self.renumbered(run, numbering.runs.last(), runs.get(at + 1))),
            }
        }
        // A run that a chance vote started has vanished again, and with it the shift.
        if numbering.runs.iter().all(|run| run.base == 0) {
            numbering = Numbering { runs: numbering.runs, ..Numbering::default() };
        }
        if let Some(stated_size) = stated_size {
            self.try_shift_near_end(&mut numbering, stated_size);
            self.try_shift_in_last_pages(&mut numbering, stated_size);
            let explains_size = |run: &Run| run.base != 0 && run.base + stated_size == self.file.size() as i64;
            numbering.is_confirmed |= numbering.runs.last().is_some_and(explains_size);
            self.try_insertion_in_last_pages(&mut numbering, stated_size);
        }
        numbering
    }

    /// A shift by part of a page shows nothing of the whole pages that went with it. A run without votes has taken the
    /// nearest base, and any pointer can still speak for another.
    fn renumbered(&self, run: Run, before: Option<&Run>, after: Option<&Run>) -> Run {
        let (size, floor) = (self.size(), before.map_or(1, |it| it.last + 1));
        if run.first == 0 || after.is_some_and(|it| (it.base - run.base) % self.size() == 0) {
            return run;
        }
        let score_of = |it: &Run, counts: &dyn Fn(u64) -> bool| -> i64 {
            let pages =
                (it.first..=it.last.min(it.first + SEARCHED_BEHIND)).map(|at| ((it.base + at * size) as u64, at));
            let counted = pages.filter(|&(offset, _)| counts(offset));
            counted.map(|(offset, at)| self.pointers.score(offset, PageNo::from_index(at as usize))).sum()
        };
        let score = |it: &Run| score_of(it, &|_| true);
        let score_by_keys = |it: &Run| score_of(it, &|offset| self.pointers.is_btree_page(offset));
        let has_room = |it: &Run| it.first >= floor && after.is_none_or(|after| it.last < after.first);
        // One vote pays for a large shift, and a like table's key can give it.
        let nearest = before.map(|it| run.moved((it.base - run.base + size / 2).div_euclid(size), size));
        let run = nearest.filter(|it| has_room(it) && score(it) > score(&run)).unwrap_or(run);
        // A chain that was made of free pages can run backwards, and then looks right under numbers that are lower by two.
        let lower_by_two = Some(run.moved(2, size)).filter(|it| score_by_keys(it) > score_by_keys(&run));
        let others = lower_by_two.into_iter().chain([-2, -1, 1].map(|pages| run.moved(pages, size)));
        let best = others.filter(has_room).max_by_key(score);
        best.filter(|best| score(best) >= score(&run) + SURPRISING).unwrap_or(run)
    }

    /// A shift with only a few pages behind it gets too few votes to start a run, but the file's size hints at it.
    fn try_shift_near_end(&self, numbering: &mut Numbering, stated_size: i64) {
        let Some(&run) = numbering.runs.last() else { return };
        let (size, present) = (self.size(), self.file.size() as i64 - run.base);
        let by_size = Some((present - stated_size) / size).filter(|&pages| pages != 0 && present % size == 0);
        // The file may have lost its end as well.
        let one_page = Some(-1).filter(|&pages| present - stated_size < pages * size);
        for pages in by_size.into_iter().chain(one_page) {
            let end = (present + size - 1) / size - pages.max(0);
            let places = self.best_places(numbering, pages, end);
            let is_suggested = Some(pages) == by_size && pages.abs() <= FEW_PAGES;
            if places.gain >= if is_suggested { MATCHES } else { SURPRISING } {
                let last = present / size - pages - 1;
                numbering.is_confirmed = true;
                // A like table's leaf can have the one key that speaks for the shift.
                let behind = places.chosen - pages.min(0)..last + 1;
                numbering.unsure.extend((places.gain == MATCHES).then_some(behind));
                return self.shift_at(numbering, &places, pages, last);
            } else if (is_suggested && pages < 0) || places.gain >= MATCHES {
                // The last page can end with the bytes of the next, unless all suggests that only free pages are gone.
                let lacks_page = places.first_best < end || self.pointers.lead_to(PageNo::from_index(end as usize));
                numbering.unsure.push(places.first..end);
                numbering.may_be_cut.push(places.first_best - 1..end - i64::from(!lacks_page));
            } else if pages < 0 {
                numbering.unsure.extend(places.first_after_damage.map(|place| place..end));
            }
        }
    }

    /// With no page's start behind a shift, a file that ends as a page does still shows that its end is the true one.
    fn try_shift_in_last_pages(&self, numbering: &mut Numbering, stated_size: i64) {
        let Some(&run) = numbering.runs.last() else { return };
        let (size, usable, base) = (self.size(), self.geometry.usable(), self.file.size() as i64 - stated_size);
        let is_suggested = (base - run.base) % size != 0 && (1..FEW_PAGES * size).contains(&(run.base - base));
        let Some(end_page) = self.file.size().checked_sub(size as u64).filter(|_| is_suggested) else { return };
        let Some(tail) = trailing_cells_start(&self.file.read(end_page, usable), 0, self.geometry) else { return };
        // A file that was cut just behind a cell ends so too, but its cells lie where their pointers say.
        let cut_page = self.file.size() as i64 - (self.file.size() as i64 - run.base) % size;
        let bytes = usable_at(self.file, self.geometry, cut_page.max(0) as u64);
        let within = end_page as i64 + tail as i64 - cut_page;
        let is_cut = BtreePage::parse(&bytes, 0, self.geometry).is_some_and(|page| {
            let mut later = page.pointers().filter(|&pointer| pointer as i64 >= within);
            later.any(|pointer| {
                page.cell_at(pointer).is_some_and(|cell| cut_page + cell.end as i64 == self.file.size() as i64)
            })
        });
        let count = stated_size / size;
        if !is_cut && count > run.last {
            numbering.runs.push(Run { base, first: count, last: count - 1 });
            numbering.is_confirmed = true;
        }
    }

    /// Junk behind the file's end gives it the same length, so this shift must prove itself by the pages that it mends.
    fn try_insertion_in_last_pages(&self, numbering: &mut Numbering, stated_size: i64) {
        let (size, base) = (self.size(), self.file.size() as i64 - stated_size);
        let count = stated_size / size;
        let is_suggested = |run: &Run| {
            (base - run.base) % size != 0 && (1..FEW_PAGES * size).contains(&(base - run.base)) && count > run.last
        };
        let has_more_pages =
            (count..count + FEW_PAGES).any(|at| self.pointers.lead_to(PageNo::from_index(at as usize)));
        if numbering.runs.last().is_some_and(is_suggested) && !has_more_pages {
            numbering.may_be_appended_junk = numbering.runs.iter().all(|run| run.base == 0);
            numbering.runs.push(Run { base, first: count, last: count - 1 });
        }
    }

    /// Scores the places in the last run, from `latest` down, for a shift of so many `pages`.
    fn best_places(&self, numbering: &Numbering, pages: i64, latest: i64) -> Places {
        let Some((run, earlier)) = numbering.runs.split_last() else {
            return Places {
                first: latest,
                first_best: latest,
                chosen: latest,
                last: latest,
                first_after_damage: None,
                gain: 0,
            };
        };
        // A run that began with a shift by part of a page may have had the wrong number from its start.
        let may_vanish = earlier.last().map_or(run.first > pages.max(0), |before| {
            (run.base - before.base) % self.size() != 0 && run.first - pages.min(0) > before.last
        });
        let offset = |position: i64| u64::try_from(run.base + position * self.size()).unwrap_or(0);
        let score = |at: i64, position: i64| self.pointers.score(offset(at), PageNo::from_index(position as usize));
        let signs_of_cut = |place: i64| self.signs_of_cut(offset(place - 1), place - 1, pages);
        let joins_a_shift = !earlier.is_empty() || run.base != 0 || starts_with_later_page(self.file, self.geometry);
        let (mut total, mut best, mut scores) = (0, 0, Vec::new());
        for place in (run.first + i64::from(!may_vanish)..=latest).rev() {
            if place < latest {
                total += score(place + pages.max(0), place - pages.min(0)) - score(place, place);
            }
            let here =
                total + if place == run.first { ONE_SHIFT * i64::from(joins_a_shift) } else { signs_of_cut(place) };
            // What was inserted is no page, and neither is the rest of the page that it went into.
            let here = here + DAMAGED_PAGE * i64::from(pages > 0 && self.pointers.is_junk(offset(place)));
            scores.push((place, here));
            best = best.max(here);
            if here < best - HOPELESS {
                break;
            }
        }
        let within = |margin| scores.iter().filter(move |&&(_, score)| score >= best - margin).map(|&(place, _)| place);
        Places {
            first: within(SUITS).min().unwrap_or(latest),
            first_best: within(0).min().unwrap_or(latest),
            chosen: within(0).max().unwrap_or(latest),
            last: within(SUITS).max().unwrap_or(latest),
            first_after_damage: within(SUITS).filter(|&place| place < latest && signs_of_cut(place) > 0).min(),
            gain: best,
        }
    }

    /// How much speaks for a shift of so many `pages` lying inside the page at `offset`, whose position is given.
    fn signs_of_cut(&self, offset: u64, position: i64, pages: i64) -> i64 {
        let bytes = self.file.read(offset, self.geometry.usable());
        let score_end = || self.pointers.score_end(offset, PageNo::from_index((position - pages) as usize));
        let number = PageNo::from_index(position as usize);
        let page = BtreePage::parse(&bytes, 0, self.geometry);
        // The type of a table's interior page is that of a pointer map's entry too.
        let is_map =
            self.geometry.pointer_map_for(number) == Some(number) && page.as_ref().is_none_or(|it| !it.tiles(|_| ()));
        match page {
            _ if pages < 0 && is_map && ends_unlike_pointer_map(&bytes) => TWO_PAGES + score_end(),
            Some(page) if pages < 0 && is_two_pages(&page, self.file, self.geometry) => TWO_PAGES + score_end(),
            Some(page) if leading_cells(&page, self.file, self.geometry).len() < page.header.cell_count => DAMAGED_PAGE,
            None if pages < 0 && position > 0 => score_end(),
            _ => 0,
        }
    }

    /// Ends the last run at the chosen place, and adds the run behind the shift, whose last page is `last`.
    fn shift_at(&self, numbering: &mut Numbering, places: &Places, pages: i64, last: i64) {
        let Some(before) = numbering.runs.pop() else { return };
        let (removed, place) = (-pages.min(0), places.chosen);
        numbering.runs.extend((place > before.first).then_some(Run { last: place - 1, ..before }));
        let first = if place > before.first {
            place + removed
        } else {
            (place - pages).max(numbering.runs.last().map_or(0, |it| it.last + 1))
        };
        numbering.runs.push(Run { base: before.base + pages * self.size(), first, last: last.max(first - 1) });
        numbering.unsure.extend([places.first..place, place + removed..places.last + removed]);
        numbering.may_be_cut.extend([places.first - 1..place - 1, place + removed..places.last + removed]);
    }
}
