//! Which table a dead record is from.

use std::collections::BTreeMap;

use super::cell_layout::CellLayout;
use super::scanner::Scanner;
use super::table_models::{MANY_SAMPLES, ModelId, TableModel};
use crate::btree::{Class, Field, PageKind};
use crate::format::limits;
use crate::schema::Role;
use crate::survey::{Fit, Sample};

/// How many cells of a dead page are looked up in each table that could own it.
const PROBED_CELLS: usize = 4;

impl Scanner<'_> {
    /// The tables whose root this page is or was.
    fn rooted_here(&self) -> impl Iterator<Item = ModelId> {
        let page = self.image_ref.number();
        let live = self.owner.filter(|&id| self.models.get(id).root == Some(page));
        live.into_iter().chain(self.models.dropped_at(page).iter().copied())
    }

    /// The tables whose tree may have had this image.
    fn former_tables(&self) -> impl Iterator<Item = ModelId> {
        self.former.into_iter().flat_map(|former| former.tables.iter().copied())
    }

    pub fn had_page(&self, id: ModelId) -> bool {
        self.former_tables().any(|former| former == id)
    }

    /// Whether anything ties this page to a table.
    pub fn is_tied_to(&self, id: ModelId) -> bool {
        self.owner == Some(id)
            || self.had_page(id)
            || self.listed_tables.contains(&id)
            || self.rooted_here().any(|rooted| rooted == id)
    }

    /// The tables to try on a cell that has lost its header.
    pub fn tables_to_try(&self, chained: bool) -> Vec<ModelId> {
        if chained && !self.page_layout.kind.is_some_and(PageKind::is_leaf) {
            return Vec::new();
        } else if chained && self.image_ref.region.is_none() {
            return self.owner.into_iter().collect();
        }
        if chained && !self.listed_tables.is_empty() {
            return self.listed_tables.clone();
        }
        let kind = self.page_layout.kind.filter(|_| chained).map(PageKind::tree);
        let all = self.models.iter().take(limits::RIVALS).map(|(id, _)| id);
        let mut ids: Vec<_> =
            all.chain(self.owner).chain(self.rooted_here()).chain(self.listed_tables.clone()).collect();
        ids.retain(|&id| kind.is_none_or(|kind| kind == self.models.get(id).expected.kind));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The tables that a record's types allow.
    pub fn fitting(&self, layout: &CellLayout, fields: &[Field]) -> Vec<ModelId> {
        let rivals = self.models.of_width(layout.kind, fields.len()).iter().copied();
        let rivals = rivals
            .take_while(|_| self.spend(1 + fields.len() / 4))
            .filter(|&id| self.models.get(id).takes_types(fields));
        let mut ids: Vec<_> = rivals.take(limits::RIVALS).collect();
        // The page's own table may hold what its known rows do not: odd types, or fewer fields.
        let lenient = ids.iter().all(|&id| self.models.get(id).name.is_none()) && self.boundaries[layout.cell.end];
        // What another table happens to fit says nothing against the tree that had the page.
        let is_left_over = self.boundaries[layout.cell.end] && !ids.iter().any(|&id| self.had_page(id));
        for id in self.owner.into_iter().chain(self.rooted_here()).chain(self.former_tables()) {
            let model = self.models.get(id);
            let (fit, usual_width) = (model.expected.fit_record(fields), model.widths.contains(&fields.len()));
            let fits = match fit {
                Fit::Good => true,
                Fit::Short | Fit::OddTypes if is_left_over && self.had_page(id) && self.is_within_former(layout) => {
                    true
                }
                Fit::Short => usual_width || (lenient && model.samples > 0 && fields.len() > 1),
                Fit::OddTypes => usual_width && lenient && self.rooted_here().eq([id]),
                Fit::No => false,
            };
            if fits && model.expected.kind == layout.kind && !ids.contains(&id) {
                ids.push(id);
            }
        }
        ids
    }

    /// Whether a cell was in use, or could have been, when the former tree had the page.
    fn is_within_former(&self, layout: &CellLayout) -> bool {
        self.boundaries[layout.cell.start]
            || self.former.zip(layout.cell.rowid).is_some_and(|(former, rowid)| former.covers(rowid))
    }

    /// The listed cells of a page are one table's, so one with an odd type belongs where most others do.
    pub fn admit_odd_types(&self, cells: &mut [(CellLayout, Vec<ModelId>)]) {
        let mut votes = BTreeMap::<ModelId, usize>::new();
        let named = cells.iter().flat_map(|(_, ids)| ids).filter(|&&id| self.models.get(id).name.is_some());
        named.for_each(|&id| *votes.entry(id).or_default() += 1);
        let most = votes.values().copied().max().filter(|&most| most < cells.len() && 2 * most > cells.len());
        for (id, _) in votes.into_iter().filter(|&(_, count)| Some(count) == most) {
            let model = self.models.get(id);
            for (layout, ids) in
                cells.iter_mut().filter(|(it, ids)| model.widths.contains(&it.width) && !ids.contains(&id))
            {
                if self.spend(layout.width) && model.expected.fit_record(&layout.fields(self.page)) == Fit::OddTypes {
                    ids.push(id);
                }
            }
        }
    }

    /// The tables that take every listed cell of a dead page; only one, if that still has a row of them.
    pub fn tables_of_listed(&self, cells: &[(CellLayout, Vec<ModelId>)]) -> Vec<ModelId> {
        let mut ids = cells.first().map(|(_, ids)| ids.clone()).unwrap_or_default();
        ids.retain(|id| cells.iter().all(|(_, fitting)| fitting.contains(id)));
        if ids.iter().any(|&id| self.had_page(id)) {
            ids.retain(|&id| self.had_page(id));
        }
        let pages = &self.survey.pages;
        let has_row = |id: ModelId, layout: &CellLayout| {
            let tree = self.survey.trees.get(self.models.get(id).tree?).filter(|tree| tree.is_ordered())?;
            let (page, cell) = tree.find(pages, &Sample::of(pages, self.page, &layout.cell)?.key(tree)?)?;
            Some(cell.local(&pages.pager.page(page)?.bytes) == layout.cell.local(self.page))
        };
        if ids.len() > 1 {
            let probed = || cells.iter().step_by(cells.len().div_ceil(PROBED_CELLS)).chain(cells.last());
            let holds_one = |id: &ModelId| probed().any(|(layout, _)| has_row(*id, layout) == Some(true));
            let proven: Vec<_> = ids.iter().copied().filter(holds_one).collect();
            if !proven.is_empty() {
                return proven;
            }
        }
        ids
    }

    /// Narrows the tables that fit by where the record lies, and says whether that place proves its table.
    /// `among_cells` says that it lies in the page's content area, which no earlier use of the page reaches into.
    pub fn attribute(&self, layout: &CellLayout, mut ids: Vec<ModelId>, among_cells: bool) -> (Vec<ModelId>, bool) {
        let mut prefer = |liked: &dyn Fn(ModelId) -> bool| {
            let any = ids.iter().any(|&id| liked(id));
            ids.retain(|&id| !any || liked(id));
            any
        };
        let in_live_page = among_cells && self.image_ref.region.is_none() && prefer(&|id| Some(id) == self.owner);
        prefer(&|id| self.models.get(id).name.is_some());
        let was_in_tree = self.former.is_some() && (among_cells || self.is_within_former(layout));
        let in_former_tree = was_in_tree && prefer(&|id| self.had_page(id));
        prefer(&|id| among_cells && self.listed_tables.contains(&id));
        let in_root = prefer(&|id| self.rooted_here().any(|rooted| rooted == id));
        if ids.len() > 1 {
            let (fields, record) = (layout.fields(self.page), layout.cell.local(self.page));
            let known =
                &fields[..fields.partition_point(|field| layout.cell.local_start + field.range().end <= self.limit)];
            self.spend(ids.len() * fields.len());
            self.narrow(&mut ids, |model| !model.lacks_key(known));
            // Only a table with many known rows can say that a record is unlike them.
            let is_like = |model: &TableModel| {
                model.tree.is_none() || model.samples < MANY_SAMPLES || model.finds_typical(known, record)
            };
            let is_index_data =
                |model: &TableModel| model.is_derived() && model.samples > 0 && model.finds_typical(known, record);
            // The content table of a search index declares no types, and so fits the index's own blocks.
            if ids.iter().any(|&id| is_index_data(self.models.get(id))) {
                let holds_text =
                    |model: &TableModel| matches!(model.table.role, Role::Shadow(_)) && !model.has_held_blobs();
                let has_blob = fields.iter().any(|field| field.class() == Class::Blob);
                self.narrow(&mut ids, |model| is_like(model) && !(has_blob && holds_text(model)));
            } else if !among_cells {
                let fitting = ids.clone();
                self.narrow(&mut ids, is_like);
                ids = self.models.with_identical_tables(ids);
                ids.retain(|id| fitting.contains(id));
            }
        }
        ids.sort_unstable();
        ids.dedup();
        let placed = ids.len() == 1 && (in_live_page || in_former_tree || (in_root && among_cells));
        (ids, placed)
    }

    /// Keeps the tables that are liked, if any is.
    fn narrow(&self, ids: &mut Vec<ModelId>, liked: impl Fn(&TableModel) -> bool) {
        if ids.iter().any(|&id| liked(self.models.get(id))) {
            ids.retain(|&id| liked(self.models.get(id)));
        }
    }
}
