//! Which table a dead record is from.

use super::forms::{Form, FormId, MANY_SAMPLES};
use super::scan::Scanner;
use super::spot::Spot;
use crate::btree::{Class, Field, PageKind};
use crate::format::limits;
use crate::schema::Role;
use crate::survey::{Fit, Sample};

/// How many cells of a dead page are looked up in each table that could own it.
const WITNESSES: usize = 4;

impl Scanner<'_> {
    /// The tables whose root this page is or was.
    fn rooted_here(&self) -> impl Iterator<Item = FormId> {
        let page = self.sheet.number();
        let live = self.owner.filter(|&id| self.forms.get(id).root == Some(page));
        live.into_iter().chain(self.forms.dropped_at(page).iter().copied())
    }

    /// Whether anything ties this page to a table.
    pub fn is_at_home(&self, id: FormId) -> bool {
        self.owner == Some(id) || self.residents.contains(&id) || self.rooted_here().any(|rooted| rooted == id)
    }

    /// The tables to try on a cell that has lost its header.
    pub fn suspects(&self, chained: bool) -> Vec<FormId> {
        if chained && !self.plan.kind.is_some_and(PageKind::is_leaf) {
            return Vec::new();
        } else if chained && self.sheet.region.is_none() {
            return self.owner.into_iter().collect();
        }
        if chained && !self.residents.is_empty() {
            return self.residents.clone();
        }
        let kind = self.plan.kind.filter(|_| chained).map(PageKind::tree);
        let all = self.forms.iter().take(limits::RIVALS).map(|(id, _)| id);
        let mut ids: Vec<_> = all.chain(self.owner).chain(self.rooted_here()).chain(self.residents.clone()).collect();
        ids.retain(|&id| kind.is_none_or(|kind| kind == self.forms.get(id).expected.kind));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The tables that a record's types allow.
    pub fn fitting(&self, spot: &Spot, fields: &[Field]) -> Vec<FormId> {
        let rivals = self.forms.of_width(spot.kind, fields.len()).iter().copied();
        let rivals = rivals
            .take_while(|_| self.spend(1 + fields.len() / 4))
            .filter(|&id| self.forms.get(id).takes_types(fields));
        let mut ids: Vec<_> = rivals.take(limits::RIVALS).collect();
        // The page's own table may hold what its known rows do not: odd types, or fewer fields.
        let lenient = ids.iter().all(|&id| self.forms.get(id).name.is_none()) && self.seams[spot.cell.end];
        for id in self.owner.into_iter().chain(self.rooted_here()) {
            let form = self.forms.get(id);
            let (fit, usual_width) = (form.expected.fit_record(fields), form.widths.contains(&fields.len()));
            let fits = match fit {
                Fit::Good => true,
                Fit::Short => usual_width || (lenient && form.samples > 0 && fields.len() > 1),
                Fit::OddTypes => usual_width && lenient && self.forms.dropped_at(self.sheet.number()) == [id],
                Fit::No => false,
            };
            if fits && form.expected.kind == spot.kind && !ids.contains(&id) {
                ids.push(id);
            }
        }
        ids
    }

    /// The tables that take every listed cell of a dead page; only one, if that still has a row of them.
    pub fn residents_of(&self, cells: &[(Spot, Vec<FormId>)]) -> Vec<FormId> {
        let mut ids = cells.first().map(|(_, ids)| ids.clone()).unwrap_or_default();
        ids.retain(|id| cells.iter().all(|(_, fitting)| fitting.contains(id)));
        let pages = &self.survey.pages;
        let has_row = |id: FormId, spot: &Spot| {
            let tree = self.survey.trees.get(self.forms.get(id).tree?).filter(|tree| tree.is_ordered())?;
            let (page, cell) = tree.find(pages, &Sample::of(pages, self.page, &spot.cell)?.key(tree)?)?;
            Some(cell.local(&pages.pager.page(page)?.bytes) == spot.cell.local(self.page))
        };
        if ids.len() > 1 {
            let witnesses = || cells.iter().step_by(cells.len().div_ceil(WITNESSES)).chain(cells.last());
            let holds_one = |id: &FormId| witnesses().any(|(spot, _)| has_row(*id, spot) == Some(true));
            let proven: Vec<_> = ids.iter().copied().filter(holds_one).collect();
            if !proven.is_empty() {
                return proven;
            }
        }
        ids
    }

    /// Narrows the tables that fit by where the record lies, and says whether that place proves its table.
    /// `among_cells` says that it lies in the page's content area, which no earlier use of the page reaches into.
    pub fn attribute(&self, spot: &Spot, mut ids: Vec<FormId>, among_cells: bool) -> (Vec<FormId>, bool) {
        let mut prefer = |liked: &dyn Fn(FormId) -> bool| {
            let any = ids.iter().any(|&id| liked(id));
            ids.retain(|&id| !any || liked(id));
            any
        };
        let in_live_page = among_cells && self.sheet.region.is_none() && prefer(&|id| Some(id) == self.owner);
        prefer(&|id| self.forms.get(id).name.is_some());
        prefer(&|id| among_cells && self.residents.contains(&id));
        let in_root = prefer(&|id| self.rooted_here().any(|rooted| rooted == id));
        if ids.len() > 1 {
            let (fields, record) = (spot.fields(self.page), spot.cell.local(self.page));
            let known =
                &fields[..fields.partition_point(|field| spot.cell.local_start + field.range().end <= self.limit)];
            self.spend(ids.len() * fields.len());
            self.narrow(&mut ids, |form| !form.lacks_key(known));
            // Only a table with many known rows can say that a record is unlike them.
            let is_like =
                |form: &Form| form.tree.is_none() || form.samples < MANY_SAMPLES || form.finds_typical(known, record);
            let is_workings = |form: &Form| form.is_derived() && form.samples > 0 && form.finds_typical(known, record);
            // The content table of a search index declares no types, and so fits the index's own blocks.
            if ids.iter().any(|&id| is_workings(self.forms.get(id))) {
                let holds_text = |form: &Form| matches!(form.table.role, Role::Shadow(_)) && !form.has_held_blobs();
                let has_blob = fields.iter().any(|field| field.class() == Class::Blob);
                self.narrow(&mut ids, |form| is_like(form) && !(has_blob && holds_text(form)));
            } else if !among_cells {
                let fitting = ids.clone();
                self.narrow(&mut ids, is_like);
                ids = self.forms.with_twins(ids);
                ids.retain(|id| fitting.contains(id));
            }
        }
        ids.sort_unstable();
        ids.dedup();
        let placed = ids.len() == 1 && (in_live_page || (in_root && among_cells));
        (ids, placed)
    }

    /// Keeps the tables that are liked, if any is.
    fn narrow(&self, ids: &mut Vec<FormId>, liked: impl Fn(&Form) -> bool) {
        if ids.iter().any(|&id| liked(self.forms.get(id))) {
            ids.retain(|&id| liked(self.forms.get(id)));
        }
    }
}
