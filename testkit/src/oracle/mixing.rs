//! Whether a wreck shows that its pages are from different moments.

use super::reading::Reading;

impl Reading<'_> {
    /// Each sign is a disagreement between pages that are sound in themselves, or a gap in the log.
    pub fn sign_of_mixed_moments(&self) -> Option<&'static str> {
        let signs = [
            (self.remains.log_has_gap, "the WAL has a gap"),
            (self.sound_child_misfits(), "a sound page does not fit its parent"),
            (self.page_is_used_twice(), "a page is both in use and free"),
            (self.page_is_unused(), "a page is neither in use nor free"),
            (self.an_index_disagrees(), "an index disagrees with its table"),
        ];
        signs.into_iter().find_map(|(shows, sign)| shows.then_some(sign))
    }

    fn sound_child_misfits(&self) -> bool {
        self.trees.values().flat_map(|tree| &tree.holes).any(|hole| {
            self.nodes.contains_key(&hole.page)
                && self.is_as_written(hole.page)
                && hole.parent.is_some_and(|parent| self.is_as_written(parent))
        })
    }

    fn page_is_used_twice(&self) -> bool {
        let is_free = |page: &u32| self.free.get(page).is_some_and(|&lister| self.is_as_written(lister));
        let mut in_trees = self.trees.values().flat_map(|tree| tree.pages.keys());
        self.freelist_is_whole
            && in_trees.any(|page| {
                is_free(page) || self.rows_on(*page).iter().any(|cell| cell.intact && cell.overflow.iter().any(is_free))
            })
    }

    fn page_is_unused(&self) -> bool {
        let is_unused = |&page: &u32| {
            // An older schema may have tables that were dropped since, whose trees are not walked.
            let is_of_known_tree = self.trees.keys().any(|name| self.was_written_for(name, page));
            is_of_known_tree && !self.free.contains_key(&page) && self.holders(page).is_empty()
        };
        self.freelist_is_whole
            && self.trees.values().all(|tree| tree.is_whole)
            && self.nodes.keys().any(|page| self.is_as_written(*page) && is_unused(page))
    }

    fn an_index_disagrees(&self) -> bool {
        self.shapes.iter().filter(|(_, shape)| shape.is_index).any(|(name, index)| {
            let (entries, rows, table) = (&self.trees[name], &self.trees[&index.table], &self.shapes[&index.table]);
            let entry_is_wrong = |key| match self.cells(&index.table, key).first() {
                Some(&(page, cell)) => {
                    let differs = self.cells(name, key).iter().any(|(_, entry)| !index.agrees(entry, table, cell));
                    differs && cell.intact && self.is_as_written(page)
                }
                None => self.leaf_without(&index.table, key).is_some_and(|page| self.is_as_written(page)),
            };
            let lacks_entries = || rows.cells.keys().any(|key| !entries.cells.contains_key(key));
            entries.cells.keys().any(entry_is_wrong) || (entries.is_whole && !index.is_partial && lacks_entries())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oracle::shapes;
    use crate::{Damage, Files, Fill, Pointer, Scenario};

    /// Whether every tree and the freelist are whole, and whether moments are mixed.
    fn read(seed: u64, damage: &[Damage]) -> (bool, bool) {
        let scenario = Scenario { damage: damage.to_vec(), ..Scenario::seeded(seed) };
        let truth = scenario.truth().unwrap();
        let wreck = scenario.wreck(&truth);
        let shapes = Files::single(&truth.image).with_sqlite(|db| shapes::read(db, &truth)).0.unwrap();
        let reading = Reading::new(&truth, &wreck, &wreck.remains, shapes);
        (
            reading.freelist_is_whole && reading.trees.values().all(|tree| tree.is_whole),
            reading.sign_of_mixed_moments().is_some(),
        )
    }

    #[test]
    fn healthy_files_are_whole_and_of_one_moment() {
        // The last three have an overflow page or a trunk that was a leaf before.
        for seed in (0..60).chain([62, 98, 295]) {
            assert_eq!(read(seed, &[]), (true, false), "seed {seed}");
        }
    }

    #[test]
    fn overwritten_pages_are_no_sign_of_other_moments() {
        let damage = [
            Damage::Leaves { table: None, count: 2, fill: Fill::Noise },
            Damage::ChildPointer(Pointer::Zero),
            Damage::TornSector(Fill::Zeros),
            Damage::FreelistTrunk(Fill::Zeros),
        ];
        for seed in 0..30 {
            assert!(!read(seed, &damage).1, "seed {seed}");
        }
    }
}
