//! The rows that a damaged or outdated index lacks, in a file of two moments. Such an index cannot say which rows there
//! were, but each of its sound leaves still answers for the entries between its first and its last.

use std::convert::Infallible;

use rayon::prelude::*;

use super::indexes::{IndexAudit, entry_hash};
use crate::audit::PageAudit;
use crate::format::limits;
use crate::rows::RowReader;
use crate::survey::{Bounds, IndexView, Key, KeyRanges, Placement, Sample, Scratch, Tree, Unit, whole_record};
use crate::thresholds::ENTRIES_OF_A_LOST_LEAF;

pub fn find(reader: &RowReader<'_>, audit: &PageAudit, indexes: &[IndexAudit]) -> Vec<Key> {
    let can_tell = |(index, view): &(&IndexAudit, &IndexView)| {
        let is_affordable = index.totals.count <= limits::INDEXED_ROWS as u64;
        index.is_total && !index.knows_every_row() && !view.has_expressions() && is_affordable
    };
    let asked = indexes.iter().zip(&reader.views).filter(|_| audit.shows_two_moments).filter(can_tell);
    let lacking = asked.filter_map(|(index, view)| lacking(reader, view, index.is_whole));
    lacking.filter(|keys| keys.len() < ENTRIES_OF_A_LOST_LEAF).flatten().collect()
}

fn lacking(reader: &RowReader<'_>, view: &IndexView, is_whole: bool) -> Option<Vec<Key>> {
    let index = reader.survey.trees.get(view.id)?;
    let (pages, order) = (&reader.survey.pages, index.order.as_ref().filter(|order| order.known)?);
    let is_witness = |unit: &&Unit| {
        unit.placement != Placement::Freed && pages.summary(unit.page).sound_kind().is_some_and(|it| it.is_leaf())
    };
    let spans = index.units.iter().filter(is_witness).filter_map(|unit| index.span(pages, unit));
    let spans = spans.map(|(low, high)| Bounds { low: Some(low), high: Some(high) });
    let answered = KeyRanges::new(if is_whole { vec![Bounds::default()] } else { spans.collect() });
    let listed = (!answered.is_empty()).then(|| sorted_hashes(reader, view, index))?;
    let is_lacking = |row: &Sample| {
        row.row_hash(view, reader.table).is_some_and(|hash| listed.binary_search(&hash).is_err())
            && row.entry(view, reader.table).and_then(|it| order.key(&it)).is_some_and(|key| answered.contains(&key))
    };
    let of_unit = |unit: &Unit| {
        let rows = Sample::of_unit(pages, unit).into_iter();
        rows.filter(is_lacking).filter_map(|row| row.key(reader.tree))
    };
    Some(reader.tree.units.par_iter().filter(|it| it.placement != Placement::Freed).flat_map_iter(of_unit).collect())
}

fn sorted_hashes(reader: &RowReader<'_>, view: &IndexView, index: &Tree) -> Vec<u64> {
    let (mut hashes, mut scratch) = (Vec::new(), Scratch::default());
    for unit in &index.units {
        let Ok(()) = reader.survey.pages.each_record::<Infallible>(unit, &mut scratch, whole_record, |record| {
            hashes.extend(entry_hash(view, &record));
            Ok(())
        });
    }
    hashes.sort_unstable();
    hashes
}
