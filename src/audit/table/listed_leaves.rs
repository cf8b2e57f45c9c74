//! Leaves that might have been freed, and that the table's indexes show to be live.

use foldhash::HashSet;

use super::entries::Entries;
use super::open_page::{OpenPage, Trust};
use crate::rows::RowReader;
use crate::survey::{Key, Placement, Unit};
use crate::thresholds::{LISTED_ON_A_LIVE_PAGE, OVERLAPS_OF_A_DROPPED_COPY};

/// Trusts the leaves that the indexes show to be live.
pub fn trust_listed(reader: &RowReader<'_>, entries: &Entries, overlapping: usize, open: &mut [OpenPage]) {
    let has_dropped_copy = OVERLAPS_OF_A_DROPPED_COPY.is_passed(overlapping, reader.tree.units.len());
    if !has_dropped_copy && !reader.survey.pins.mixes_moments() {
        trust_listed_pieces(reader, entries, open);
        trust_listed_runs(reader, entries, open);
    }
}

fn keys(reader: &RowReader<'_>, unit: &Unit) -> Vec<Key> {
    let pages = &reader.survey.pages;
    let Some((image, cells)) = pages.cells(unit.page) else { return Vec::new() };
    unit.among(&cells).iter().filter_map(|cell| reader.tree.cell_key(pages, &image.bytes, cell)).collect()
}

/// A page that was freed with its children has deleted rows below it, which a whole index would show.
fn trust_listed_pieces(reader: &RowReader<'_>, entries: &Entries, open: &mut [OpenPage]) {
    let top = |page: &OpenPage| reader.survey.pages.top_above(page.unit.page);
    let is_asked = |page: &OpenPage| {
        let is_in_piece = page.unit.placement <= Placement::Grafted && Some(top(page)) != reader.tree.root;
        entries.is_exhaustive && is_in_piece && matches!(page.trust, Trust::MayBeFreed { .. })
    };
    let has_deleted_row =
        |page: &&OpenPage| is_asked(page) && keys(reader, &page.unit).iter().any(|key| !entries.has(key));
    let freed: HashSet<_> = open.iter().filter(has_deleted_row).map(top).collect();
    let is_live = |page: &&mut OpenPage| is_asked(page) && !freed.contains(&top(page));
    open.iter_mut().filter(is_live).for_each(|page| page.trust = Trust::Own);
}

/// Once the indexes list rows of two neighbouring leaves, trusts the second and the leaves that continue it.
///
/// Neighbours are freed only when most rows of one of them have been deleted.
fn trust_listed_runs(reader: &RowReader<'_>, entries: &Entries, open: &mut [OpenPage]) {
    let (mut follows_live, mut follows_listed) = (false, false);
    for page in open {
        let (Trust::MayBeFreed { continues, .. }, true) = (page.trust, page.unit.placement <= Placement::Adopted)
        else {
            (follows_live, follows_listed) = (false, false);
            continue;
        };
        let keys = keys(reader, &page.unit);
        let listed = keys.iter().filter(|key| entries.has(key)).count();
        let is_refuted = keys.iter().any(|key| entries.rule_out(key));
        let is_listed = !is_refuted && listed > 0 && LISTED_ON_A_LIVE_PAGE.is_reached(listed, keys.len());
        follows_live = continues && !is_refuted && (follows_live || (follows_listed && is_listed));
        follows_listed = is_listed;
        if follows_live {
            page.trust = Trust::Own;
        }
    }
}
