//! Holding the main file against what is left of the WAL's previous generation.
//!
//! SQLite starts a WAL afresh only when a checkpoint has copied all of it. So a page that no current frame replaces must
//! be as that generation last wrote it.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::btree::{BtreePage, header_offset};
use crate::format::PageNo;
use crate::pager::Place;
use crate::survey::{Placement, Survey};

/// The leaves with other rows than that. Only whole tables count, as damage explains the difference in others.
pub fn unlike_leaves(survey: &Survey) -> BTreeSet<PageNo> {
    let (pages, pager) = (&survey.pages, &survey.pages.pager);
    let wal = pager.logs.wal.as_ref().filter(|wal| pager.replay().wal_frames > 0 && !wal.doubtful_tail());
    let frames = wal.map_or(&[][..], |wal| wal.end_of_previous_generation());
    let last_images: HashMap<_, _> = frames.iter().filter_map(|it| Some((it.page?, it.number - 1))).collect();
    if last_images.is_empty() || !survey.catalog.moved_roots.is_empty() {
        return BTreeSet::new();
    }
    let cells = |page, place| {
        let image = pager.image(page, place)?;
        let leaf = BtreePage::parse(&image.bytes, header_offset(page), &pager.geometry)?;
        Some(leaf.cells().map(|cell| image.bytes.get(cell.span()).map(<[u8]>::to_vec)).collect::<Vec<_>>())
    };
    let differs = |&page: &PageNo| {
        let frame = last_images.get(&page).filter(|_| pager.place(page) == Place::Main);
        frame.is_some_and(|&at| cells(page, Place::Main) != cells(page, Place::WalFrame(at)))
    };
    let tables = survey.trees.iter().filter(|tree| survey.holds_data(tree.id) && tree.is_whole());
    let leaves = tables.flat_map(|tree| {
        let attached = tree.units.iter().filter(|unit| unit.cell().is_none() && unit.placement == Placement::Attached);
        // An empty root is no unit.
        attached.map(|unit| unit.page).chain(tree.root.filter(|&root| pages.summary(root).cells == 0))
    });
    leaves.filter(differs).collect()
}
