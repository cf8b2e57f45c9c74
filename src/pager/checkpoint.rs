//! Which pages of the main file a checkpoint has overwritten with frames of the current WAL.
//!
//! Only the `-shm` file records a checkpoint. Otherwise it shows in that a page of the main file equals one of its frames.
//! SQLite also logs pages that end up as they were, though, so an equal page is no proof. The pages that were *not* copied
//! decide: a checkpoint that copied one frame would have had to copy certain others as well.

use std::collections::BTreeMap;

use super::{Pager, Place};
use crate::format::{Header, Image, PageNo};
use crate::thresholds::LOGGED_UNCHANGED;

/// Stands for a commit that never comes.
const NEVER: u32 = u32::MAX;

/// The image that a commit gave a page.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub commit: u32,
    pub place: Place,
}

/// A frame that may have been copied into the main file.
struct Match {
    page: PageNo,
    commit: u32,
    /// The next commit that writes its page.
    replaced_by: u32,
}

/// Frames that were never copied. Commit N maps to the commit by which all those of commits 1 to N were written again.
#[derive(Default)]
struct Uncopied(BTreeMap<u32, u32>);

impl Uncopied {
    fn until(&self, commit: u32) -> u32 {
        self.0.range(..=commit).next_back().map_or(0, |(_, &until)| until)
    }

    fn add(&mut self, commit: u32, replaced_by: u32) {
        if self.until(commit) < replaced_by {
            while let Some((&later, _)) = self.0.range(commit..).next().filter(|(_, until)| **until <= replaced_by) {
                self.0.remove(&later);
            }
            self.0.insert(commit, replaced_by);
        }
    }

    /// A reader holds a checkpoint back, which then copies just the pages that no later commit has written. So each
    /// page that was not copied must have been written again before the one that was.
    fn allows(&self, copied: &Match) -> bool {
        self.until(copied.commit) < copied.replaced_by
    }

    fn is_empty_up_to(&self, commit: u32) -> bool {
        self.until(commit) == 0
    }
}

/// For each page that may be overwritten, the last commit whose image of it may lie in the main file.
/// `sizes` has the database's size after each commit.
pub(super) fn overwritten_pages(
    main: &Pager,
    versions: &BTreeMap<PageNo, Vec<Version>>,
    sizes: &[u32],
) -> BTreeMap<PageNo, u32> {
    let mut least_size_from = sizes.to_vec();
    (1..sizes.len()).rev().for_each(|at| least_size_from[at - 1] = least_size_from[at - 1].min(least_size_from[at]));
    // Of the pages seen so far.
    let mut uncopied = Uncopied::default();
    let mut written = vec![0; sizes.len()];
    versions.values().flatten().for_each(|version| written[version.commit as usize - 1] += 1);
    // VACUUM logs many pages as they were.
    let writes_all = |commit: u32| written[commit as usize - 1] + 1 >= sizes[commit as usize - 1];
    // Pages that a checkpoint can have copied if it was both held back and cut short. That is too rare to go by one.
    let mut held_back = 0;
    let (mut matches, mut may_be_interrupted) = (Vec::new(), false);
    for (&page, versions) in versions {
        let in_main = main.page(page);
        let next_commits = versions.iter().skip(1).map(|next| next.commit).chain([NEVER]);
        let frames = versions.iter().zip(next_commits);
        let is_copied = |version: &Version| match (&in_main, main.image(page, version.place)) {
            (Some(ours), Some(logged)) => !logged.is_certain() || ours.bytes == logged.bytes,
            _ => false,
        };
        let known = matches.len();
        matches.extend(frames.clone().filter(|(version, _)| is_copied(version)).map(|(version, replaced_by)| Match {
            page,
            commit: version.commit,
            replaced_by,
        }));
        if let Some(last) = matches[known..].last() {
            // A checkpoint writes in page order. One that was cut short has copied all the pages below this one.
            may_be_interrupted |= match &in_main {
                // Page 1 has none below it and often returns to what it was, so it takes a size that the file lacks.
                Some(image) if page == PageNo::FIRST => {
                    Header::new(&image.bytes).page_count() > Some(main.page_count())
                }
                _ => uncopied.is_empty_up_to(last.commit),
            };
            held_back += usize::from(matches[known..].iter().any(|it| uncopied.allows(it) && !writes_all(it.commit)));
        } else if in_main.as_ref().is_none_or(Image::is_certain) {
            for (version, replaced_by) in frames {
                // A checkpoint leaves out the pages beyond the database's end.
                if page.get() <= least_size_from[version.commit as usize - 1] {
                    uncopied.add(version.commit, replaced_by);
                }
            }
        }
    }
    let may_be_finished = matches.iter().any(|it| uncopied.allows(it));
    let mut pages: BTreeMap<_, _> = matches.iter().map(|it| (it.page, it.commit)).collect();
    let is_recorded = main.logs.indexed_frames().is_some_and(|(index, frames)| frames > 0 && index.copied > 0);
    if !(is_recorded
        || may_be_finished
        || may_be_interrupted
        || held_back > 1
        || LOGGED_UNCHANGED.is_passed(pages.len(), versions.len()))
    {
        pages.clear();
    }
    pages
}

/// The logged pages, by what the main file has in their place.
#[derive(Default)]
pub struct MainPages {
    /// The page's last frame. Page 1 does not count, as it often returns to what it was.
    pub copied: usize,
    /// An earlier frame, or something that is more like its first frame than its last.
    pub older: usize,
    /// Something else, which may be newer than any frame.
    pub others: Vec<PageNo>,
}

impl MainPages {
    /// Whether a checkpoint seems to have gone further than the WAL does.
    pub fn may_be_ahead(&self) -> bool {
        self.copied > 0 && self.older == 0 && !self.others.is_empty()
    }
}

pub(super) fn compare(main: &Pager, versions: &BTreeMap<PageNo, Vec<Version>>) -> MainPages {
    let mut found = MainPages::default();
    for (&page, versions) in versions {
        let Some(ours) = main.page(page) else {
            found.others.push(page);
            continue;
        };
        let distance = |version: &Version| {
            let logged = main.image(page, version.place).filter(Image::is_certain)?;
            Some(ours.bytes.iter().zip(logged.bytes.iter()).filter(|(a, b)| a != b).count())
        };
        let distances: Vec<_> = versions.iter().filter_map(distance).collect();
        match versions.last().and_then(distance) {
            None => {}
            Some(0) => found.copied += usize::from(page != PageNo::FIRST),
            Some(last) if distances.contains(&0) || distances.first() < Some(&last) => found.older += 1,
            Some(_) => found.others.push(page),
        }
    }
    found
}
