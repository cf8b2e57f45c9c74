//! Whether each of a table's indexes is sound in itself, and the sum of its entries.

use std::convert::Infallible;

use rayon::prelude::*;

use super::quick;
use super::totals::{BATCH, HashSum};
use crate::audit::{JudgedGap, PageAudit};
use crate::rows::RowReader;
use crate::schema::ObjectId;
use crate::survey::{Ascent, IndexView, Placement, Record, Scratch, Survey, Tree, Unit, whole_record};

#[derive(Clone, Debug)]
pub struct IndexAudit {
    pub id: ObjectId,
    pub is_total: bool,
    pub totals: HashSum,
    /// Every entry that it had could be read, and it lacks none for all the rows of a lost page.
    pub is_whole: bool,
    /// It is whole, and its pages are in order as they stand.
    pub is_pristine: bool,
    /// It contradicts itself or the table's sound pages, so it may be out of date.
    pub is_discredited: bool,
    /// Its own keys are out of order.
    pub is_disordered: bool,
    /// It is one leaf, which may be only the first child of its root.
    has_doubtful_root: bool,
}

impl IndexAudit {
    pub fn of_table(reader: &RowReader<'_>, audit: &PageAudit) -> Vec<Self> {
        reader.views.par_iter().map(|view| Self::of(reader.survey, audit, view)).collect()
    }

    fn of(survey: &Survey, audit: &PageAudit, view: &IndexView) -> Self {
        let (pages, tree) = (&survey.pages, survey.trees.get(view.id));
        let order = tree.and_then(|tree| tree.order.as_ref());
        let batch = |units: &[Unit]| {
            let (mut hashes, mut readable, mut ordered) = (HashSum::default(), true, true);
            let (mut scratch, mut ascent) = (Scratch::default(), Ascent::default());
            for unit in units {
                readable &= is_current(survey, audit, unit)
                    && pages.summary(unit.page).sound_kind().is_some()
                    && pages.pager.is_certain(unit.page);
                if let Some(whole_page) = quick::entries(pages, view, order, unit) {
                    hashes.add(whole_page);
                    continue;
                }
                ascent.restart();
                let Ok(()) = pages.each_record::<Infallible>(unit, &mut scratch, whole_record, |record| {
                    let hash = entry_hash(view, &record);
                    readable &= hash.is_some();
                    ordered &= hash.is_none() || order.is_none_or(|order| ascent.step(order, &record));
                    hashes.add(HashSum { count: 1, sum: hash.unwrap_or(0) });
                    Ok(())
                });
            }
            (hashes, readable, ordered)
        };
        let units = tree.map_or(&[][..], |tree| &tree.units);
        let (totals, readable, ordered) = units.par_chunks(BATCH).map(batch).reduce(
            || (HashSum::default(), true, true),
            |(mut all, a, b), (more, c, d)| {
                all.add(more);
                (all, a && c, b && d)
            },
        );
        let is_in_older_piece =
            |it: &JudgedGap| it.gap.parent.is_some_and(|parent| audit.is_older_index_page(survey, parent));
        let has_doubtful_root = tree.is_none_or(|tree| audit.doubtful_root(survey, tree).is_some());
        let is_whole = readable && audit.open_gaps(view.id).all(is_in_older_piece);
        let is_disordered = !ordered || tree.is_some_and(|tree| tree.gaps.iter().any(|gap| gap.out_of_order));
        let in_one_piece =
            tree.is_some_and(|tree| tree.gaps.is_empty() || (tree.borrowed && in_one_piece(survey, tree)));
        let is_pristine = is_whole && !is_disordered && in_one_piece;
        let (id, is_total) = (view.id, view.is_total);
        Self {
            id,
            is_total,
            totals,
            is_whole,
            is_pristine,
            is_discredited: is_disordered,
            is_disordered,
            has_doubtful_root,
        }
    }

    /// An index whose root is in doubt is whole only if it lists exactly its table's rows. Were both mere first leaves,
    /// they would hardly hold the same ones.
    pub fn settle_its_root(&mut self, of_table: HashSum) {
        let is_cleared = self.is_total && self.totals.count > 0 && self.totals == of_table;
        self.is_whole &= !self.has_doubtful_root || is_cleared;
        self.is_pristine &= self.is_whole;
    }

    /// Whether a row that it lacks is no row.
    pub fn knows_every_row(&self) -> bool {
        self.is_total && self.is_whole && !self.is_discredited
    }
}

fn in_one_piece(survey: &Survey, tree: &Tree) -> bool {
    tree.gaps.len() == 1
        && tree
            .units
            .iter()
            .filter(|unit| unit.cell().is_none() && survey.pages.ownership(unit.page).parent.is_none())
            .count()
            <= 1
        && (tree.units.len() == 1 || tree.units.iter().all(|unit| unit.placement == Placement::Grafted))
}

#[inline(always)]
pub fn entry_hash(view: &IndexView, record: &Record<'_>) -> Option<u64> {
    let hash = view.entry_hash(|field| record.datum(field));
    hash.filter(|_| record.intact && record.fields.len() == view.width)
}

/// Whether an index page is surely not a freed one, whose entries would speak for deleted rows.
pub fn is_current(survey: &Survey, audit: &PageAudit, unit: &Unit) -> bool {
    match unit.placement {
        // No page is sure then, and entries only count in numbers.
        _ if survey.pins.mixes_moments() => true,
        Placement::Attached | Placement::Grafted | Placement::Adopted => audit.is_surely_live(survey, unit.page),
        Placement::Guessed | Placement::Displaced | Placement::Freed => false,
    }
}
