//! Holding each table against its indexes, to catch a root that leads to a like table's rows.

use foldhash::HashSet;

use super::Survey;
use super::entries::{IndexView, Sample, Tally, look_up};
use super::orphans::Fragment;
use super::shape::Fit;
use super::tree::Tree;
use crate::format::PageNo;
use crate::schema::ObjectId;

const SAMPLED_PAGES: usize = 4;
/// Tables at odds with their indexes for which like tables are sought.
const MOST_SUSPECTS: usize = 64;

/// What one attempt at giving out the pages leaves for the next.
#[derive(Default)]
pub struct Doubts {
    /// Pages that must be weighed, whatever points to them.
    pub questioned: HashSet<PageNo>,
    /// Borrowed definitions whose root number led astray.
    pub misled: HashSet<ObjectId>,
    /// Borrowed definitions that do not fit the records.
    pub barred: HashSet<ObjectId>,
    /// A page that shows the file to mix ages.
    pub out_of_age: Option<PageNo>,
    /// Orphans that tables tied for.
    pub tied: HashSet<PageNo>,
}

impl Survey {
    /// True if this raises a new doubt, so that the pages must be given out again.
    pub(super) fn crosscheck(&mut self) -> bool {
        let (mut questioned, mut misled, mut barred) = (Vec::new(), Vec::new(), Vec::new());
        let tables = || self.trees.iter().filter(|tree| tree.is_table && !tree.units.is_empty());
        let suspects = tables()
            .map(|tree| (tree, self.ask_indexes(tree, tree)))
            .filter(|(tree, tally)| tree.borrowed || is_at_odds(tally));
        for (tree, tally) in suspects.take(if self.schema_whole { MOST_SUSPECTS } else { usize::MAX }) {
            let Some(fragment) = tree.top(&self.pages).and_then(|top| Fragment::at(&self.pages, top)) else { continue };
            let holds_its_rows = |other: &&Tree| {
                let alike = other.id != tree.id && other.expected.fit_shape(&fragment.shape) != Fit::No;
                alike && self.ask_indexes(tree, other).confirmed > tally.confirmed
            };
            match is_at_odds(&tally).then(|| tables().find(holds_its_rows)).flatten() {
                Some(other) => {
                    questioned.extend([tree, other].into_iter().filter_map(|tree| tree.root));
                    misled.extend([tree.id, other.id]);
                }
                None if tree.borrowed => {
                    let reordered = is_at_odds(&tally) && tally.different > tally.absent;
                    barred
                        .extend((reordered || tree.expected.fits_better_reordered(&fragment.shape)).then_some(tree.id));
                }
                None => {}
            }
        }
        let known = |doubts: &Doubts| doubts.questioned.len() + doubts.misled.len() + doubts.barred.len();
        let before = known(&self.doubts);
        self.doubts.questioned.extend(questioned);
        self.doubts.misled.extend(misled);
        self.doubts.barred.extend(barred);
        known(&self.doubts) > before
    }

    /// Looks a few entries of one table's indexes up among the rows of `rows`.
    fn ask_indexes(&self, owner: &Tree, rows: &Tree) -> Tally {
        let mut worst = Tally::default();
        let Some(table) = self.schema.table(owner.id) else { return worst };
        for view in IndexView::of_table(&self.schema, owner.id).iter().filter(|view| view.repeats_a_column()) {
            let Some(index) = self.trees.get(view.id) else { continue };
            let units = index.units.iter().step_by(index.units.len().div_ceil(SAMPLED_PAGES).max(1));
            let entries: Vec<_> = units.flat_map(|unit| Sample::spread(&self.pages, unit.page, 3)).collect();
            let mut tally = look_up(&self.pages, view, table, rows, &entries);
            tally.absent *= usize::from(rows.is_whole());
            // One agreeing index clears a root. A column order must satisfy them all.
            let replaces = if owner.borrowed {
                is_at_odds(&tally) || !is_at_odds(&worst)
            } else {
                tally.confirmed >= worst.confirmed
            };
            worst = if replaces { tally } else { worst };
        }
        worst
    }
}

fn is_at_odds(tally: &Tally) -> bool {
    tally.different + tally.absent > 3 * tally.confirmed
}
