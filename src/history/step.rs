//! Going from one state to the next.

use std::sync::Arc;

use foldhash::HashSet;

use super::definitions::{Definition, Definitions, SchemaChange};
use super::parents::{Parents, Relinking};
use super::rows::changed_rows;
use super::states::{State, States};
use super::walk::{Tree, Walker};
use super::{Commit, TableChanges};
use crate::btree::PageKind;
use crate::format::{Header, PageNo, TreeKind, limits};
use crate::pager::Trunk;

const SCHEMA_LOST: &str = "the schema of that time is lost, as after a checkpoint, so the tables go by a later one";
const SCHEMA_DAMAGED: &str = "part of the schema of that time cannot be read";
const FRAME_LOST: &str = "a frame of the WAL is damaged, and may have held another page or ended a commit";
const PAGES_UNPLACED: &str =
    "it wrote pages whose table is not known, as the pages above them are overwritten or damaged";
const TOO_MUCH_WORK: &str = "the log turns over more pages than a real one can";

pub(super) struct Stepper<'a> {
    states: &'a States,
    parents: Parents,
    definitions: Definitions,
    /// The first state whose own schema survives.
    schema_known_from: u32,
    budget: u64,
}

/// What the walks of one commit found.
struct Walked {
    schema: Vec<SchemaChange>,
    tables: Vec<TableChanges>,
    is_schema_whole: bool,
    relinking: Relinking,
}

impl<'a> Stepper<'a> {
    /// Starts in state 0.
    pub fn new(states: &'a States) -> Self {
        let budget = states.commits.images().saturating_mul(limits::READS_PER_LOGGED_PAGE).max(limits::LOGGED_READS);
        let mut stepper = Self {
            states,
            parents: Parents::default(),
            definitions: Definitions::default(),
            schema_known_from: 0,
            budget,
        };
        stepper.start_in(0);
        stepper
    }

    /// Walks a state as if one commit had made it from nothing.
    fn start_in(&mut self, state: u32) {
        (self.parents, self.definitions) = Default::default();
        let walked = self.walk(None, state);
        self.parents.apply(walked.relinking);
    }

    pub fn step(&mut self, number: u32) -> Commit {
        let Walked { mut schema, tables, is_schema_whole, relinking } = self.walk(Some(number - 1), number);
        schema.retain(SchemaChange::changes_sql);
        let (commits, is_schema_known) = (&self.states.commits, number > self.schema_known_from);
        let doubt = match () {
            () if self.budget == 0 => Some(TOO_MUCH_WORK),
            () if !is_schema_known => Some(SCHEMA_LOST),
            () if !is_schema_whole || self.definitions.has_gaps() => Some(SCHEMA_DAMAGED),
            () if commits.lacks_a_frame_by(number) => Some(FRAME_LOST),
            () if self.has_unplaced_pages(number, &relinking) => Some(PAGES_UNPLACED),
            () => commits.doubt(),
        };
        self.parents.apply(relinking);
        // What was learned so far comes from a schema of several moments, and may miss whole tables.
        if number == self.schema_known_from {
            self.start_in(number);
        }
        let written = commits.pages(number);
        let headers = self.header(number - 1).zip(self.header(number)).filter(|_| written.contains(&PageNo::FIRST));
        let is_vacuum = headers.is_some_and(|(before, after)| {
            // No page is written for the lock bytes, and none in a journal beyond the old end.
            let size = before.page_count().min(after.page_count()).unwrap_or(u32::MAX) as usize;
            schema.is_empty() && before.schema_cookie() != after.schema_cookie() && written.len() + 1 >= size
        });
        Commit { number, schema, tables, headers: headers.map(Into::into), is_vacuum, is_schema_known, doubt }
    }

    fn header(&self, commit: u32) -> Option<Header> {
        Some(Header::new(&self.states.page(PageNo::FIRST, State { commit, looks_ahead: false })?.bytes))
    }

    fn walk(&mut self, earlier: Option<u32>, number: u32) -> Walked {
        let states = self.states;
        let mut walker = Walker::new(states, &self.parents, states.commits.pages(number), self.budget);
        let schema_tree =
            |commit| Tree { root: PageNo::FIRST, kind: TreeKind::Table, state: State { commit, looks_ahead: true } };
        let mut sides = walker.compare(earlier.map(schema_tree), Some(schema_tree(number)));
        // A definition is needed from when it can be read, whether or not it is new.
        let had_hole = std::mem::take(&mut sides[0].has_hole);
        let (rows, is_whole) = changed_rows(states, sides, [None, None]);
        let is_schema_whole = is_whole && !had_hole && !self.definitions.has_gaps();

        let mut roots: Vec<_> = walker.touched.iter().copied().filter(|&page| self.parents.is_root(page)).collect();
        roots.sort_unstable();
        let touched: Vec<_> = roots.into_iter().filter_map(|root| self.definitions.table_at(root).cloned()).collect();
        let schema = self.definitions.update(states, number, &rows);
        let redefined: HashSet<_> =
            schema.iter().filter_map(|change| change.before.as_ref().map(Arc::as_ptr)).collect();
        let unaltered = touched.into_iter().filter(|table| !redefined.contains(&Arc::as_ptr(table)));
        let pairs = unaltered.map(|table| [Some(table.clone()), Some(table)]);
        let pairs = pairs.chain(schema.iter().map(|change| [change.before.clone(), change.after.clone()]));

        walker.keeps_rows = earlier.is_some();
        let tables = pairs.filter_map(|pair| compare_table(&mut walker, states, pair, number)).collect();
        self.schema_known_from = self.schema_known_from.max(walker.looked_ahead_to);
        self.budget = walker.budget;
        Walked { schema, tables, is_schema_whole, relinking: walker.relinking }
    }

    /// Whether the commit wrote a page that may be a table's, although no walk has reached it.
    fn has_unplaced_pages(&self, number: u32, relinking: &Relinking) -> bool {
        if !self.parents.may_hide(None) {
            return false;
        }
        let (geometry, free) = (self.states.geometry(number), self.newly_listed_free(number));
        self.states.commits.pages(number).iter().any(|&page| {
            let is_placed = self.parents.has(page)
                || relinking.linked.contains_key(&page)
                || free.contains(&page)
                || (geometry.pointer_maps && geometry.pointer_map_for(page) == Some(page));
            let image = self.states.commits.page(page, number);
            let kind = image.and_then(|image| PageKind::from_byte(*image.bytes.first()?));
            !is_placed && self.parents.may_hide(kind.map(PageKind::tree))
        })
    }

    /// The trunks at the head of the freelist that the commit wrote, and their leaves.
    fn newly_listed_free(&self, number: u32) -> HashSet<PageNo> {
        let (commits, mut free) = (&self.states.commits, HashSet::default());
        let mut next = self.header(number).and_then(|header| PageNo::new(header.first_trunk()));
        while let Some(page) = next.filter(|page| commits.pages(number).binary_search(page).is_ok())
            && free.insert(page)
            && let Some(image) = commits.page(page, number)
            && let Some(trunk) = Trunk::parse(&image.bytes, self.states.geometry(number), u32::MAX)
        {
            free.extend(trunk.leaves);
            next = trunk.next;
        }
        free
    }
}

/// `None` if it is no table, or no row of it has changed.
fn compare_table(
    walker: &mut Walker<'_>,
    states: &States,
    pair: [Option<Arc<Definition>>; 2],
    number: u32,
) -> Option<TableChanges> {
    let [before, after] = pair.map(|it| it.filter(|it| it.table.is_some()));
    let tree = |it: &Option<Arc<Definition>>, commit| {
        let (root, table) = it.as_ref().and_then(|it| it.entry.root.zip(it.table.as_ref()))?;
        let kind = if table.key.is_some() { TreeKind::Index } else { TreeKind::Table };
        Some(Tree { root, kind, state: State { commit, looks_ahead: false } })
    };
    let sides = walker.compare(tree(&before, number.saturating_sub(1)), tree(&after, number));
    let (rows, is_whole) = changed_rows(states, sides, [&before, &after].map(|it| it.as_ref()?.table.as_ref()));
    (!rows.is_empty() || !is_whole).then_some(TableChanges { before, after, rows, is_whole })
}
