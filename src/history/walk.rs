//! Walking the parts of a tree in which two neighbouring states differ.

use foldhash::HashSet;

use super::parents::{Parents, Relinking};
use super::states::{State, States, StoredRow};
use crate::btree::{BtreePage, Cell, header_offset};
use crate::format::{PageNo, TreeKind, limits, u32_at};

/// A table's tree in one state.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    pub root: PageNo,
    pub kind: TreeKind,
    pub state: State,
}

/// The rows of one state that lie outside the shared subtrees.
#[derive(Default)]
pub(super) struct Side {
    pub rows: Vec<FoundRow>,
    /// A page could not be read, so more rows may lie there.
    pub has_hole: bool,
}

pub(super) struct FoundRow {
    pub rowid: Option<i64>,
    pub stored: StoredRow,
    /// It has no overflow pages, or the same ones in both states.
    pub shares_overflow: bool,
}

/// The walks of one commit.
pub(super) struct Walker<'a> {
    states: &'a States,
    /// Those of the earlier state.
    parents: &'a Parents,
    /// The pages of the earlier state that the commit wrote, and all above them.
    pub touched: HashSet<PageNo>,
    /// The tops of the subtrees and overflow chains that both states have, unchanged and in the same table.
    shared: HashSet<PageNo>,
    left: HashSet<PageNo>,
    pub relinking: Relinking,
    /// How many more pages may be read. A forged log could have each commit turn over the whole file.
    pub budget: u64,
    pub keeps_rows: bool,
    /// The first commit from which no page was read in a later version.
    pub looked_ahead_to: u32,
}

#[derive(Clone, Copy)]
enum Direction {
    /// Through the later state. The table had this root in the earlier one.
    Entering(Option<PageNo>),
    /// Through the earlier state, once the shared subtrees are known.
    Leaving,
}

impl<'a> Walker<'a> {
    pub fn new(states: &'a States, parents: &'a Parents, written: &[PageNo], budget: u64) -> Self {
        Self {
            states,
            parents,
            touched: parents.with_ancestors(written),
            shared: HashSet::default(),
            left: HashSet::default(),
            relinking: Relinking::default(),
            budget,
            keeps_rows: true,
            looked_ahead_to: 0,
        }
    }

    /// The two sides of one table, the earlier first.
    pub fn compare(&mut self, before: Option<Tree>, after: Option<Tree>) -> [Side; 2] {
        let entering = Direction::Entering(before.map(|tree| tree.root));
        let after = after.map(|tree| self.walk(tree, entering)).unwrap_or_default();
        [before.map(|tree| self.walk(tree, Direction::Leaving)).unwrap_or_default(), after]
    }

    fn walk(&mut self, tree: Tree, direction: Direction) -> Side {
        let (states, geometry, mut side) = (self.states, self.states.geometry(tree.state.commit), Side::default());
        let mut pending = vec![(tree.root, tree.root, 0)];
        while let Some((page, parent, depth)) = pending.pop() {
            if self.is_shared(page, parent, direction) {
                continue;
            }
            let image = self.visit(page, parent, tree, direction).then(|| states.page(page, tree.state)).flatten();
            let btree = image.as_ref().and_then(|it| BtreePage::parse(&it.bytes, header_offset(page), geometry));
            let is_sound = |it: &BtreePage<'_>| it.kind.tree() == tree.kind && it.tiles(|_| ());
            let Some(btree) = btree.filter(|it| depth < limits::TREE_DEPTH && is_sound(it)) else {
                side.has_hole |= self.note_unread(page, tree, direction);
                continue;
            };
            for child in btree.children() {
                pending.extend(PageNo::new(child).map(|child| (child, page, depth + 1)));
                side.has_hole |= child == 0;
            }
            for cell in btree.cells().filter(|_| btree.kind.has_records()) {
                let first = cell.overflow.and_then(PageNo::new);
                let shares_overflow = first.is_none_or(|first| self.is_shared(first, page, direction));
                if !shares_overflow {
                    self.follow_chain(page, &cell, tree, direction);
                }
                let stored = StoredRow { state: tree.state, page, offset: cell.start as u32 };
                side.rows.extend(self.keeps_rows.then_some(FoundRow { rowid: cell.rowid, stored, shares_overflow }));
            }
        }
        side
    }

    /// A break in a chain hides no row. It shows when the row's values are read.
    fn follow_chain(&mut self, holder: PageNo, cell: &Cell, tree: Tree, direction: Direction) {
        let (mut parent, mut next) = (holder, cell.overflow);
        for _ in 0..cell.overflow_pages(self.states.geometry(tree.state.commit)) {
            let Some(page) = next.and_then(PageNo::new) else { return };
            let image = self.visit(page, parent, tree, direction).then(|| self.states.page(page, tree.state)).flatten();
            let Some(image) = image else {
                self.note_unread(page, tree, direction);
                return;
            };
            (parent, next) = (page, u32_at(&image.bytes, 0));
        }
    }

    fn is_shared(&mut self, page: PageNo, parent: PageNo, direction: Direction) -> bool {
        let Direction::Entering(old_root) = direction else { return self.shared.contains(&page) };
        let is_shared = old_root.is_some()
            && !self.touched.contains(&page)
            && self.parents.root_of(page) == old_root
            && !self.relinking.linked.contains_key(&page);
        if is_shared {
            self.shared.insert(page);
            self.relinking.linked.insert(page, parent);
        }
        is_shared
    }

    /// Notes a page as part of its state. False if it must not be read: it has been already, or the budget is spent.
    fn visit(&mut self, page: PageNo, parent: PageNo, tree: Tree, direction: Direction) -> bool {
        let is_new = match direction {
            Direction::Entering(_) => !self.relinking.linked.contains_key(&page),
            Direction::Leaving => self.left.insert(page),
        };
        match direction {
            Direction::Entering(_) if is_new => drop(self.relinking.linked.insert(page, parent)),
            Direction::Entering(_) => {}
            Direction::Leaving => self.relinking.unlinked.push(page),
        }
        let commits = &self.states.commits;
        if tree.state.looks_ahead && commits.page(page, tree.state.commit).is_none() {
            self.looked_ahead_to = self.looked_ahead_to.max(commits.first_writer(page).unwrap_or(0));
        }
        self.budget = self.budget.saturating_sub(1);
        is_new && self.budget > 0
    }

    /// True if the commit can have changed rows there.
    fn note_unread(&mut self, page: PageNo, tree: Tree, direction: Direction) -> bool {
        let Direction::Entering(_) = direction else { return true };
        self.relinking.unread.push((page, tree.kind));
        // No commit so far has written a page that is still overwritten.
        !self.states.commits.is_overwritten(page, tree.state.commit)
    }
}
