//! Whether the application has replaced NOCASE, as many do so that it folds more than ASCII.
//!
//! Its keys are then out of order to us, which must be known before any page is judged by its keys. Damage puts keys
//! out of order too, but not in a way that another collation accounts for.

use foldhash::HashSet;
use rayon::prelude::*;

use super::{KeyOrder, Pages, Sample};
use crate::btree::BtreePage;
use crate::format::{FileSettings, PageNo, TreeKind, Value, limits};
use crate::schema::{Collation, Definition, Index, KeyPart, Schema, Table, TextOrder, step};
use crate::thresholds::{LEAST_LOCALE_PAIRS, LEAST_ORPHAN_PAIRS, PAIRS_PER_UNEXPLAINED};

/// SQLite's own NOCASE, and then its likely replacements.
const ORDERS: [TextOrder; 4] = [TextOrder::AsciiLower, TextOrder::Folded, TextOrder::Lower, TextOrder::Upper];
/// Pages that one thread takes at a time.
const BATCH: usize = 64;

/// A leaf, or one cell of an interior page.
type Place = (PageNo, Option<usize>);

pub fn is_overridden(pages: &Pages, schema: &Schema, settings: &FileSettings) -> bool {
    let trees = schema.objects().filter_map(|(_, object)| match &object.definition {
        Definition::Table(Table { key: Some(parts), .. }) | Definition::Index(Index { parts, .. }) => {
            Some((object.entry.root, parts.as_slice()))
        }
        _ => None,
    });
    let trees: Vec<_> = trees.collect();
    let has = |parts: &[KeyPart], wanted: fn(&Collation) -> bool| parts.iter().any(|part| wanted(&part.collation));
    let is_custom = |collation: &Collation| matches!(collation, Collation::Custom(_));
    let has_custom = trees.iter().any(|(_, parts)| has(parts, is_custom));
    // From a collation of the application's on, the order of a key is not known.
    let trees = trees
        .into_iter()
        .map(|(root, parts)| (root, parts.split(|part| is_custom(&part.collation)).next().unwrap_or(parts)));
    let (nocase, others): (Vec<_>, Vec<_>) = trees.partition(|(_, parts)| has(parts, is_nocase));

    let (mut seen, mut broken) = (HashSet::default(), Vec::new());
    for &(root, parts) in &nocase {
        let (places, is_whole) = in_order(pages, root, &mut seen);
        if OrderVotes::of(pages, &places, parts, settings).is_some_and(|votes| votes.shows_override()) {
            return true;
        }
        broken.extend((!is_whole).then_some(parts));
    }

    // Leaves that no tree reaches may be those of a broken one, unless another collation could have sorted them.
    if broken.is_empty() || has_custom {
        return false;
    }
    others.iter().for_each(|&(root, _)| drop(in_order(pages, root, &mut seen)));
    let is_orphan =
        |page: &PageNo| is_index_page(pages, *page) && !seen.contains(page) && !pages.ownership(*page).listed_free;
    let orphans: Vec<_> = pages.all().filter(is_orphan).collect();
    broken.into_iter().take(limits::RIVALS).any(|parts| {
        let of_pages = orphans.par_iter().filter_map(|&page| OrderVotes::of(pages, &[(page, None)], parts, settings));
        of_pages.map(|votes| votes.explained_by_folding()).sum::<u64>() >= LEAST_ORPHAN_PAIRS
    })
}

fn is_nocase(collation: &Collation) -> bool {
    *collation == Collation::NoCase
}

fn is_index_page(pages: &Pages, page: PageNo) -> bool {
    pages.summary(page).sound_kind().is_some_and(|kind| kind.tree() == TreeKind::Index)
}

/// The places of a tree's records as its pointers order them, and whether all those lead to sound pages.
fn in_order(pages: &Pages, root: Option<PageNo>, seen: &mut HashSet<PageNo>) -> (Vec<Place>, bool) {
    let (mut places, mut is_whole) = (Vec::new(), root.is_some());
    let mut pending = Vec::from_iter(root.map(|root| (root, None)));
    while let Some((page, cell)) = pending.pop() {
        if cell.is_some() {
            places.push((page, cell));
        } else if !is_index_page(pages, page) || !seen.insert(page) {
            is_whole = false;
        } else if pages.summary(page).sound_kind().is_some_and(|kind| kind.is_leaf()) {
            places.push((page, None));
        } else {
            let cells = usize::from(pages.summary(page).cells);
            for (at, child) in pages.children(page).into_iter().enumerate().rev() {
                pending.extend((at < cells).then_some((page, Some(at))));
                pending.push((child, None));
            }
        }
    }
    (places, is_whole)
}

fn records(pages: &Pages, (page, only): Place) -> Vec<Vec<Value<'static>>> {
    let read = |btree: &BtreePage<'_>| {
        let image = pages.pager.page(page)?;
        let cells = only.map_or_else(|| btree.cells().collect(), |at| Vec::from_iter(btree.cell(at)));
        Some(cells.iter().filter_map(|cell| Some(Sample::of(pages, &image.bytes, cell)?.values)).collect())
    };
    pages.with_btree(page, read).unwrap_or_default()
}

/// What the neighbouring records of a tree say of each order.
#[derive(Default)]
struct OrderVotes {
    /// For each of [`ORDERS`], the pairs that it would put the other way round.
    against: [u64; ORDERS.len()],
    /// Of those against SQLite's own, the ones that differ first in an ASCII letter or digit, as no locale would sort
    /// them otherwise.
    against_any: u64,
}

impl OrderVotes {
    /// `None` if the records are in SQLite's own order, which is quicker to tell.
    fn of(pages: &Pages, places: &[Place], parts: &[KeyPart], settings: &FileSettings) -> Option<Self> {
        let (encoding, ignores_desc) = (settings.geometry.encoding, settings.ignores_desc);
        // Each batch starts with the last place of the one before.
        let batch = |start: usize| {
            let places = &places[start.saturating_sub(1)..places.len().min(start + BATCH)];
            let mut all = places.iter().map(|&place| records(pages, place));
            let first = all.next().unwrap_or_default();
            let shared = if start == 0 { 0 } else { first.len().saturating_sub(1) };
            first.into_iter().skip(shared).chain(all.flatten()).filter(|record| record.len() >= parts.len())
        };
        let (starts, own) =
            (|| (0..places.len()).into_par_iter().step_by(BATCH), KeyOrder::new(parts, encoding, ignores_desc));
        if starts().all(|start| batch(start).map(|record| own.key(&record)).is_sorted()) {
            return None;
        }
        let count = |start| {
            let (mut votes, mut before) = (Self::default(), Vec::new());
            for record in batch(start) {
                if let Some(step) = step(parts, (&before, &record), &ORDERS, is_nocase, (encoding, ignores_desc)) {
                    votes.against.iter_mut().zip(&step.agrees).for_each(|(count, agrees)| *count += u64::from(!agrees));
                    let is_universal = |c: &Option<char>| c.is_none_or(|c| c.is_ascii_alphanumeric());
                    let deciding = step.deciding_characters();
                    let is_junk = deciding.contains(&Some(char::REPLACEMENT_CHARACTER));
                    votes.against_any += u64::from(!step.agrees[0] && (is_junk || deciding.iter().all(is_universal)));
                }
                before = record;
            }
            votes
        };
        starts().map(count).reduce_with(|a, b| Self {
            against: std::array::from_fn(|at| a.against[at] + b.against[at]),
            against_any: a.against_any + b.against_any,
        })
    }

    fn shows_override(&self) -> bool {
        let [own, likely @ ..] = self.against;
        let explains = |unexplained: u64| own > unexplained * PAIRS_PER_UNEXPLAINED;
        likely.into_iter().any(explains) || own >= LEAST_LOCALE_PAIRS && explains(self.against_any)
    }

    /// The pairs against SQLite's own order, if Unicode case folding has none against it.
    fn explained_by_folding(&self) -> u64 {
        let [own, folded, lower, _] = self.against;
        if folded.min(lower) == 0 { own } else { 0 }
    }
}
