//! The readings of the logs that have been tried, and how well the pages fit together in each.

use std::cell::OnceCell;

use foldhash::HashSet;

use crate::audit::{PageAudit, RowCheck, check_rows};
use crate::format::PageNo;
use crate::pager::{Place, Replay};
use crate::progress::Progress;
use crate::survey::{Fit, Fragment, Gap, Placement, Survey, Tree};
use crate::thresholds::WORSE_READING;

pub struct Attempt {
    pub survey: Survey,
    pub pages: PageAudit,
    rows: OnceCell<RowCheck>,
}

impl Attempt {
    /// Whether both have tables, and none in common. One without a definition is known by the look of its records.
    pub fn shares_no_table_with(&self, other: &Self) -> bool {
        let [a, b] = [self, other].map(Self::tables);
        let names: HashSet<_> = a.iter().filter_map(|table| table.name.as_ref()).collect();
        let resembles_one_of = |ours: &[FoundTable<'_>], theirs: &[FoundTable<'_>]| {
            let mut unnamed = ours.iter().filter(|it| it.name.is_none()).flat_map(|it| &it.records);
            unnamed.any(|records| theirs.iter().any(|table| table.could_hold(records)))
        };
        (self.survey.catalog.is_whole || other.survey.catalog.is_whole)
            && !(a.is_empty() || b.is_empty())
            && !b.iter().flat_map(|table| &table.name).any(|name| names.contains(name))
            && !(resembles_one_of(&a, &b) || resembles_one_of(&b, &a))
    }

    /// The tables that this reading defines or has rows of.
    fn tables(&self) -> Vec<FoundTable<'_>> {
        let Survey { trees, pages, schema, leftovers, .. } = &self.survey;
        let tables = trees.iter().filter(|tree| tree.is_table && !(tree.borrowed && tree.units.is_empty()));
        let found = tables.filter(|tree| !schema.name(tree.id).starts_with("sqlite_")).map(|tree| {
            let pieces = leftovers.unnamed.get(&tree.id);
            let top = pieces.into_iter().flatten().chain([tree]).find_map(|tree| tree.top(pages));
            FoundTable {
                tree,
                name: pieces.is_none().then(|| schema.name(tree.id).to_ascii_lowercase()),
                records: top.and_then(|top| Fragment::at(pages, top)),
            }
        });
        found.collect()
    }

    /// Whether any rows are read from the main file, and not from a log.
    pub fn has_rows_in_main(&self) -> bool {
        let mut units = self.survey.trees.iter().flat_map(|tree| &tree.units);
        units.any(|unit| self.survey.pages.pager.place(unit.page) == Place::Main)
    }

    /// Whether all that contradicts here comes of pages of the main file that are out of place in the other reading too.
    fn shares_misplaced_pages_with(&self, other: &Self) -> bool {
        let mut theirs = other.pages_out_of_place();
        theirs.retain(|&page| self.survey.pages.pager.place(page) == Place::Main);
        let Survey { pages, trees, pins, .. } = &self.survey;
        let root_above = |page| trees.get(pages.ownership(page).owner()?)?.root;
        let has_one_of = |pages: [Option<PageNo>; 2]| pages.iter().flatten().any(|page| theirs.contains(page));
        let their_gaps = other.survey.trees.iter().flat_map(|tree| &tree.gaps);
        let bad_pointers: HashSet<_> = their_gaps.map(|gap| [gap.target, gap.parent]).collect();
        let is_bad_in_both = |gap: &Gap| {
            gap.parent.is_some_and(|parent| pages.pager.place(parent) == Place::Main)
                && bad_pointers.contains(&[gap.target, gap.parent])
        };
        let gaps = self.pages.contradicting_gaps(&self.survey);
        let gaps = gaps.map(|gap| has_one_of([gap.target, gap.parent]) || is_bad_in_both(gap));
        let misplaced = pins.of_another_moment.map(|page| has_one_of([Some(page), root_above(page)]));
        let mut are_shared = gaps.chain(misplaced).peekable();
        are_shared.peek().is_some() && are_shared.all(|is_shared| is_shared)
    }

    /// The pages that do not fit their pointer, the roots that have changed places, and a tree's only cut-off page.
    fn pages_out_of_place(&self) -> HashSet<PageNo> {
        let Survey { pages, trees, catalog, .. } = &self.survey;
        let broken = pages.chains.values().filter_map(|chain| chain.fault_at);
        let moved = catalog.moved_roots.iter().filter_map(|&id| trees.get(id)?.root);
        let lone = trees.iter().filter_map(|tree| {
            let mut cut_off = tree.units.iter().filter(|unit| unit.placement != Placement::Attached);
            cut_off.next().filter(|_| cut_off.next().is_none()).map(|unit| unit.page)
        });
        trees.named_pages().chain(broken).chain(moved).chain(lone).collect()
    }

    /// The pointers that lead to a copy of another page.
    pub fn pointers_to_copies(&self) -> usize {
        let copies = self.survey.weighings.repeated();
        self.survey.trees.named_pages().filter(|page| copies.contains(page)).count()
    }
}

struct FoundTable<'a> {
    tree: &'a Tree,
    /// In lower case. `None` if its definition is lost.
    name: Option<String>,
    records: Option<Fragment>,
}

impl FoundTable<'_> {
    /// A definition without types suits any records, so it is asked only if the table has none of its own.
    fn could_hold(&self, other: &Fragment) -> bool {
        match &self.records {
            Some(own) => own.shape.resembles(&other.shape),
            None => self.tree.expected.fit_shape(&other.shape) >= Fit::Short,
        }
    }
}

pub struct Attempts<'a> {
    made: Vec<Attempt>,
    progress: &'a dyn Progress,
}

impl<'a> Attempts<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self { made: Vec::new(), progress }
    }

    pub fn add(&mut self, (survey, pages): (Survey, PageAudit)) {
        self.made.push(Attempt { survey, pages, rows: OnceCell::new() });
    }

    /// The error asks for this reading to be tried.
    pub fn get(&self, replay: Replay) -> Result<&Attempt, Replay> {
        self.made.iter().find(|it| it.survey.pages.pager.replay() == replay).ok_or(replay)
    }

    /// As [`Self::get`], but with no lost definition taken from a log that is not replayed.
    pub fn get_unaided(&self, replay: Replay) -> Result<&Attempt, Replay> {
        let attempt = self.get(replay)?;
        if attempt.survey.catalog.is_whole { Ok(attempt) } else { self.get(Replay { foreign: true, ..replay }) }
    }

    /// The attempt with this reading, which must have been made.
    pub fn take(mut self, replay: Replay) -> (Survey, PageAudit, Option<RowCheck>) {
        let at = self.made.iter().position(|it| it.survey.pages.pager.replay() == replay).unwrap_or(0);
        let Attempt { survey, pages, rows } = self.made.swap_remove(at);
        (survey, pages, rows.into_inner())
    }

    /// Places where sound pages contradict each other, or an index its table.
    pub fn contradictions(&self, it: &Attempt) -> usize {
        it.pages.contradictions + self.contradicting_indexes(it)
    }

    fn contradicting_indexes(&self, it: &Attempt) -> usize {
        it.rows.get_or_init(|| check_rows(&it.survey, &it.pages, self.progress)).contradictions()
    }

    /// Whether damage that both readings have explains all the contradictions of the first.
    pub fn shares_its_faults(&self, a: &Attempt, b: &Attempt) -> bool {
        // Among pages that seem to be of two moments, freed ones are taken up and contradict any index.
        a.shares_misplaced_pages_with(b)
            && (a.survey.pins.mixes_moments() || self.contradicting_indexes(a) <= self.contradicting_indexes(b))
    }

    /// The contradictions, and the places where a page is absent or left over.
    pub fn flaws(&self, it: &Attempt) -> usize {
        let gaps: usize = it.survey.all_trees().map(|tree| tree.gaps.len()).sum();
        self.contradictions(it)
            + gaps
            + usize::from(it.pages.has_stray_pages)
            + usize::from(it.pages.has_outgrown_header)
    }

    pub fn is_worse(&self, a: &Attempt, b: &Attempt) -> bool {
        WORSE_READING.is_passed(self.contradictions(a), self.contradictions(b))
    }
}
