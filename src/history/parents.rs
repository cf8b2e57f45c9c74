//! Which page points to which, in one state. It covers the tables and the schema; indexes hold no rows.

use foldhash::{HashMap, HashSet};

use crate::format::{PageNo, TreeKind, limits};

#[derive(Default)]
pub(super) struct Parents {
    /// A root is its own parent, and an overflow page's is the page before it.
    links: HashMap<PageNo, PageNo>,
    /// Pages that are pointed to but cannot be read, so that the pages below them are not known.
    unread_in_rowid_trees: HashSet<PageNo>,
    unread_in_key_trees: HashSet<PageNo>,
}

/// How a commit changes the [`Parents`]. It is applied after all trees are walked, as pages move between them.
#[derive(Default)]
pub(super) struct Relinking {
    pub unlinked: Vec<PageNo>,
    /// By the child.
    pub linked: HashMap<PageNo, PageNo>,
    pub unread: Vec<(PageNo, TreeKind)>,
}

impl Parents {
    pub fn has(&self, page: PageNo) -> bool {
        self.links.contains_key(&page)
    }

    /// The root above a b-tree page, or above the first page of an overflow chain.
    pub fn root_of(&self, page: PageNo) -> Option<PageNo> {
        let mut path = std::iter::successors(Some(page), |page| self.links.get(page).copied());
        path.by_ref().take(limits::TREE_DEPTH + 2).find(|page| self.links.get(page) == Some(page))
    }

    /// Those of `pages` that are in a tree, and all the pages above them.
    pub fn with_ancestors(&self, pages: &[PageNo]) -> HashSet<PageNo> {
        let mut found = HashSet::default();
        for &(mut page) in pages {
            while let Some(&parent) = self.links.get(&page)
                && found.insert(page)
            {
                page = parent;
            }
        }
        found
    }

    pub fn is_root(&self, page: PageNo) -> bool {
        self.links.get(&page) == Some(&page)
    }

    /// Whether a page that is in no known tree may yet be in one of this kind, or of either kind.
    pub fn may_hide(&self, kind: Option<TreeKind>) -> bool {
        (kind != Some(TreeKind::Index) && !self.unread_in_rowid_trees.is_empty())
            || (kind != Some(TreeKind::Table) && !self.unread_in_key_trees.is_empty())
    }

    pub fn apply(&mut self, relinking: Relinking) {
        for page in &relinking.unlinked {
            self.links.remove(page);
            self.unread_in_rowid_trees.remove(page);
            self.unread_in_key_trees.remove(page);
        }
        self.links.extend(relinking.linked);
        for (page, kind) in relinking.unread {
            match kind {
                TreeKind::Table => self.unread_in_rowid_trees.insert(page),
                TreeKind::Index => self.unread_in_key_trees.insert(page),
            };
        }
    }
}
