//! Holding the main file against what is left of the WAL's previous generation.
//!
//! SQLite starts a WAL afresh only when a checkpoint has copied all of it. So a page that no current frame replaces must
//! be as that generation last wrote it.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::btree::{BtreePage, header_offset};
use crate::format::PageNo;
use crate::pager::{Commits, Pager, Place};
use crate::survey::{Placement, Survey};
use crate::wal::Frame;

/// The leaves whose rows differ from their last old frame's. Only whole tables count, as damage explains it in others.
pub fn unlike_leaves(survey: &Survey) -> BTreeSet<PageNo> {
    let (pages, pager) = (&survey.pages, &survey.pages.pager);
    let last_images = last_images(pager);
    if last_images.is_empty() || !survey.catalog.moved_roots.is_empty() {
        return BTreeSet::new();
    }
    let cells = |page, place| {
        let image = pager.image(page, place)?;
        let leaf = BtreePage::parse(&image.bytes, header_offset(page), &pager.geometry)?;
        Some(leaf.cells().map(|cell| image.bytes.get(cell.span()).map(<[u8]>::to_vec)).collect::<Vec<_>>())
    };
    let differs =
        |&page: &PageNo| last_images.get(&page).is_some_and(|&last| cells(page, Place::Main) != cells(page, last));
    let tables = survey.trees.iter().filter(|tree| survey.holds_data(tree.id) && tree.is_whole());
    let leaves = tables.flat_map(|tree| {
        let attached = tree.units.iter().filter(|unit| unit.cell().is_none() && unit.placement == Placement::Attached);
        // An empty root is no unit.
        attached.map(|unit| unit.page).chain(tree.root.filter(|&root| pages.summary(root).cells == 0))
    });
    let unlike: BTreeSet<_> = leaves.filter(differs).collect();
    if unlike.is_empty() || is_all_copied(pager) { BTreeSet::new() } else { unlike }
}

/// A main file that has the current frames too is no older than the WAL, and may have been written to since.
fn is_all_copied(pager: &Pager) -> bool {
    let pages = Commits::of(pager).main_pages();
    pages.copied > 0 && pages.older == 0 && pages.others.is_empty()
}

/// Where the previous generation last wrote each page that is now read from the main file.
fn last_images(pager: &Pager) -> HashMap<PageNo, Place> {
    let wal = pager.logs.wal.as_ref().filter(|wal| pager.replay().wal_frames > 0 && !wal.doubtful_tail());
    let frames = wal.map_or(&[][..], |wal| wal.end_of_previous_generation());
    let images = |frames: &[Frame]| -> HashMap<_, _> {
        let all = frames.iter().filter_map(|it| Some((it.page?, Place::WalFrame(it.number - 1))));
        all.filter(|&(page, _)| pager.place(page) == Place::Main).collect()
    };
    // If a writer is killed as it syncs its commit, the other processes never learn of it, and no checkpoint copies it.
    let is_last = |frame: &&Frame| frames.last().is_some_and(|last| last.transaction == frame.transaction);
    let (earlier, last) = frames.split_at(frames.iter().take_while(|frame| !is_last(frame)).count());
    let (mut known, last) = (images(earlier), images(last));
    let bytes = |page, place| pager.image(page, place).map(|it| it.bytes);
    let copied = last.iter().filter(|&(&page, &place)| bytes(page, place) == bytes(page, Place::Main)).count();
    if 2 * copied >= last.len() {
        known.extend(last);
    } else {
        known.retain(|&page, _| last.get(&page).is_none_or(|&place| bytes(page, place) != bytes(page, Place::Main)));
    }
    known
}
