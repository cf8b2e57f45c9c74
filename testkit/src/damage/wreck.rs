//! A damaged database, with what survives in it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::site::{Home, Site};
use super::{Damage, Remains, Traits};
use crate::build::Moment;
use crate::layout::SCHEMA;
use crate::{Choices, Files, RowPlace, Truth};

#[derive(Clone)]
pub struct Wreck {
    pub files: Files,
    /// The damage that found something to hit.
    pub applied: Vec<Damage>,
    /// For each table that holds data, and each of its rows in order: all its committed bytes are still there.
    pub survives: BTreeMap<String, Vec<bool>>,
    /// Objects whose schema row is destroyed.
    pub lost_definitions: BTreeSet<String>,
    /// Objects whose schema row is changed or destroyed.
    pub changed_definitions: BTreeSet<String>,
    /// The committed header is unchanged.
    pub header_survives: bool,
    pub(crate) remains: Remains,
    /// What a reader gets who takes a stale log for a pending one.
    pub(crate) under_stale_log: Option<Remains>,
    /// The states that a second writer committed.
    pub(crate) second_writer: Vec<Moment>,
}

impl Wreck {
    /// Applies each kind in turn, and skips those that find nothing to hit. With none, the files are healthy.
    pub fn new(truth: &Truth, damage: &[Damage], choices: &mut Choices) -> Self {
        let mut site = Site::new(truth, choices);
        let applied = damage.iter().copied().filter(|&damage| site.apply(damage).is_some()).collect();
        let broken = site.broken_ranges();
        let intact = |row: &RowPlace| row.spans.iter().all(|span| is_intact(&site, &broken, span));
        let tables = truth.contents.data_tables();
        let survives =
            tables.map(|(name, _)| (name.to_owned(), truth.layout.rows[name].iter().map(intact).collect())).collect();
        let changed: Vec<_> =
            (0..truth.contents.schema.len()).filter(|&index| !intact(&truth.layout.rows[SCHEMA][index])).collect();
        let is_mendable = |row: &RowPlace| {
            // Bytes are taken in pairs, so that an insertion between two is seen.
            let mut pairs = row.spans.iter().flat_map(|span| span.start..span.end - 1).map(|at| at..at + 2);
            pairs.all(|pair| {
                let is_spared = site.mendable.iter().any(|it| it.start < pair.end && pair.start < it.end);
                is_spared || is_intact(&site, &broken, &pair)
            })
        };
        let name = |&index: &usize| truth.contents.schema[index].0.clone();
        let remains = Remains::of(&site);
        Self {
            applied,
            under_stale_log: remains.under_stale_log(&site),
            remains,
            survives,
            lost_definitions: changed
                .iter()
                .filter(|index| !is_mendable(&truth.layout.rows[SCHEMA][**index]))
                .map(name)
                .collect(),
            changed_definitions: changed.iter().map(name).collect(),
            header_survives: is_intact(&site, &broken, &(16..100)),
            files: Files { main: site.moved_main(), wal: site.wal, journal: site.journal },
            second_writer: site.second_writer,
        }
    }

    pub fn surviving_rows(&self, table: &str) -> usize {
        self.survives[table].iter().filter(|&&survives| survives).count()
    }

    /// The traits of all the damage together. Two kinds can each destroy the other's proof.
    pub fn traits(&self) -> Traits {
        let all = |has: fn(Traits) -> bool| self.applied.iter().all(|damage| has(damage.traits()));
        Traits {
            lossless: all(|traits| traits.lossless),
            provable: all(|traits| traits.provable) && self.applied.len() <= 1,
        }
    }
}

/// Whether a span of the healthy image, within one page, can still be read in one piece where that page lives.
fn is_intact(site: &Site, broken: &[Range<usize>], span: &Range<usize>) -> bool {
    let size = site.truth.layout.page_size;
    let (file, page_start, broken) = match site.homes[span.start / size] {
        Home::Main(at) => (Some(&site.main), at, broken),
        Home::Wal(at) => (site.wal.as_ref(), at, &[][..]),
        Home::Journal(at) => (site.journal.as_ref(), at, &[][..]),
        Home::Nowhere => return false,
    };
    let start = page_start + span.start % size;
    let end = start + span.len();
    file.and_then(|file| file.get(start..end)) == Some(&site.truth.image[span.clone()])
        && !broken.iter().any(|range| range.start < end && start < range.end)
}
