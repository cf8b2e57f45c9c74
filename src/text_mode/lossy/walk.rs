//! Following a tree's pointers, where a pointer may mean one of several pages.

use std::ops::{Range, RangeInclusive};

use super::byte::{Byte, Number, doubt, settle};
use super::cell::as_text;
use super::file::{File, Payload, Record};
use super::page::{doubt_key, rowid_bytes};
use crate::btree::{Class, PageKind, header_offset};
use crate::format::{Encoding, PageNo, TreeKind, limits};

/// What the pages of a tree look like.
pub struct Shape {
    pub kind: TreeKind,
    pub fields: RangeInclusive<usize>,
}

/// A rowid on a leaf, or a key on an interior page.
pub struct Key {
    pub page: PageNo,
    pub bytes: Range<usize>,
    pub is_row: bool,
}

pub struct Tree {
    pub pages: Vec<PageNo>,
    /// In key order.
    pub records: Vec<Record>,
    pub keys: Vec<Key>,
    /// Every pointer leads to a solved page, and can mean no other.
    pub is_sure: bool,
    /// The lowest rowid that the next row can have.
    floor: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    None,
    /// A pointer leads to it that can mean no other page, and so do those above.
    Sure,
    Guessed,
}

/// What a page shows of the tree that it is in.
#[derive(Clone, Copy, Default)]
struct Hints {
    fields: Option<usize>,
    /// A leaf's first and last.
    rowids: Option<(Number, Number)>,
    is_empty: bool,
}

pub struct Walker<'a> {
    pub file: &'a mut File,
    uses: Vec<Use>,
    is_walked: Vec<bool>,
    hints: Vec<Hints>,
}

impl<'a> Walker<'a> {
    pub fn new(file: &'a mut File) -> Self {
        let count = file.pages.len();
        let hints = PageNo::up_to(count as u32).map(|page| hints(file, page)).collect();
        Self { file, uses: vec![Use::None; count], is_walked: vec![false; count], hints }
    }

    pub fn is_used(&self, page: PageNo) -> bool {
        self.uses[page.index()] != Use::None
    }

    /// Keeps other pointers off a page, and off all that plain pointers lead to from there.
    pub fn reserve(&mut self, top: PageNo, is_sure: bool) {
        let mut open = vec![top];
        while let Some(page) = open.pop() {
            if !self.is_used(page) {
                self.uses[page.index()] = if is_sure { Use::Sure } else { Use::Guessed };
                open.extend(plain_children(self.file, page));
            }
        }
    }

    /// The likeliest page for a root, and whether it can be no other.
    pub fn choose_root(&mut self, pointer: Number, shape: &Shape, after: usize) -> Option<(PageNo, bool)> {
        let hints = |page: PageNo| (self.file.kind(page).is_some_and(PageKind::is_leaf), page.index() < after, page);
        let choice = self.choose(pointer, |page| self.fits(page, shape), hints)?;
        self.reserve(choice.0, choice.1);
        Some(choice)
    }

    fn choose<K: Ord>(
        &self,
        pointer: Number,
        fits: impl Fn(PageNo) -> bool,
        rank: impl Fn(PageNo) -> K,
    ) -> Option<(PageNo, bool)> {
        if let Some(page) = only_page(self.file, pointer) {
            return Some((page, true));
        }
        let pages = pointer.values(2..=self.uses.len()).filter_map(|number| self.file.page_no(number));
        let possible: Vec<_> = pages.filter(|&page| self.uses[page.index()] != Use::Sure && fits(page)).collect();
        let best = possible.iter().copied().filter(|&page| !self.is_used(page)).min_by_key(|&page| rank(page))?;
        Some((best, possible.len() == 1))
    }

    fn fits(&self, page: PageNo, shape: &Shape) -> bool {
        let hints = self.hints[page.index()];
        let is_right_kind = match self.file.kind(page) {
            Some(kind) if hints.is_empty && kind.is_leaf() => {
                self.file.bytes(page, 0..1)[0].can_be(leaf_byte(shape.kind))
            }
            kind => kind.is_some_and(|kind| kind.tree() == shape.kind),
        };
        is_right_kind && hints.fields.is_none_or(|fields| shape.fields.contains(&fields))
    }

    /// Settles the pointers of a tree. Rows below a guessed one count as guesses themselves.
    pub fn walk(&mut self, root: PageNo, is_sure: bool, shape: &Shape) -> Tree {
        let mut tree = Tree { pages: Vec::new(), records: Vec::new(), keys: Vec::new(), is_sure, floor: 0 };
        if self.hints[root.index()].is_empty && self.file.kind(root).is_some_and(PageKind::is_leaf) {
            let at = header_offset(root);
            self.file.bytes_mut(root, at..at + 1)[0] = Byte::known(leaf_byte(shape.kind));
        }
        self.visit(root, is_sure, shape, &mut tree, 0);
        tree
    }

    fn visit(&mut self, page: PageNo, is_sure: bool, shape: &Shape, tree: &mut Tree, depth: usize) {
        let is_new = !std::mem::replace(&mut self.is_walked[page.index()], true);
        let Some(kind) = self.file.kind(page).filter(|_| is_new && depth < limits::TREE_DEPTH) else {
            tree.is_sure = false;
            return;
        };
        tree.pages.push(page);
        let mut sibling = page;
        for cell in self.file.cells(page).into_iter().map(Some).chain((!kind.is_leaf()).then_some(None)) {
            let key_bytes = cell.filter(|cell| cell.rowid.is_some()).map(|cell| rowid_bytes(&cell));
            let key = key_bytes.clone().map(|bytes| Number::varint(self.file.bytes(page, bytes)));
            if !kind.is_leaf() {
                let at = cell.map_or(header_offset(page) + 8, |cell| cell.start);
                let pointer = Number::fixed(self.file.bytes(page, at..at + 4));
                let child = self.choose_child(pointer, key, sibling, shape, tree.floor);
                let number = child.map_or(0, |(child, _)| child.get().into());
                settle(self.file.bytes_mut(page, at..at + 4), pointer, number, true);
                tree.is_sure &= child.is_some_and(|(_, is_sure)| is_sure);
                if let Some((child, child_is_sure)) = child {
                    self.reserve(child, is_sure && child_is_sure);
                    self.visit(child, is_sure && child_is_sure, shape, tree, depth + 1);
                    sibling = child;
                }
            }
            if let Some((key, bytes)) = key.zip(key_bytes) {
                let least = key.at_least(tree.floor.saturating_sub((!kind.is_leaf()).into()));
                tree.floor = least.unwrap_or(key.least()).saturating_add(1);
                tree.keys.push(Key { page, bytes, is_row: kind.is_leaf() });
            }
            if let Some(cell) = cell.filter(|_| kind.has_records()) {
                if !is_sure {
                    doubt_key(self.file.bytes_mut(page, cell.span()), kind);
                }
                let mut record = Record { page, cell, chain: Vec::new() };
                tree.is_sure &= self.link(&mut record);
                tree.records.push(record);
            }
        }
    }

    /// A leaf's last rowid is nearly always the key beside its pointer, and its first mostly follows the one before.
    fn choose_child(
        &self,
        pointer: Number,
        key: Option<Number>,
        sibling: PageNo,
        shape: &Shape,
        floor: u64,
    ) -> Option<(PageNo, bool)> {
        let rowids = |page: PageNo| self.hints[page.index()].rowids;
        let is_in_range = |(first, last): (Number, Number)| {
            first.at_least(floor).is_some() && key.is_none_or(|key| last.least() <= key.most())
        };
        let fits =
            |page| self.fits(page, shape) && !self.hints[page.index()].is_empty && rowids(page).is_none_or(is_in_range);
        self.choose(pointer, fits, |page| {
            let ends_at_key =
                |(_, last): (Number, Number)| key.is_some_and(|key| key.at_least(floor) == last.at_least(floor));
            let follows = |(first, _): (Number, Number)| first.at_least(floor) == Some(floor);
            let signs = rowids(page).map_or(1, |it| 2 * u8::from(ends_at_key(it)) + 2 * u8::from(follows(it)));
            (std::cmp::Reverse(signs), page < sibling, page.get().abs_diff(sibling.get()))
        })
    }

    /// Gives a record its overflow pages. False if they are missing, or could be others.
    fn link(&mut self, record: &mut Record) -> bool {
        let (cell, rules) = (record.cell, &self.file.rules);
        let len = cell.overflow_pages(&rules.geometry);
        if len == 0 {
            return true;
        }
        let pointer = Number::fixed(self.file.bytes(record.page, cell.end - 4..cell.end));
        let only = only_page(self.file, pointer).map(|page| page.index() + 1);
        let heads: Vec<_> = only.map_or_else(|| rules.chains.heads(pointer, len).collect(), |head| vec![head]);
        let is_free = |&number: &usize| {
            self.file.page_no(number).is_some_and(|it| !self.is_used(it) && self.file.kind(it).is_none())
        };
        let chain = heads.iter().copied().find(is_free).into_iter().flat_map(|head| rules.chains.pages(head));
        let chain: Vec<_> = chain.take(len).take_while(|(number, _)| is_free(number)).collect();
        let (usable, is_utf8) = (rules.geometry.usable(), rules.geometry.encoding == Encoding::Utf8);

        let (mut link, mut is_whole) = ((record.page, cell.end - 4..cell.end), chain.len() == len);
        for (number, is_sure) in chain.into_iter().map(Some).chain([None]).map(|it| it.unwrap_or((0, true))) {
            settle(self.file.bytes_mut(link.0, link.1), pointer, number as u64, true);
            let Some(page) = self.file.page_no(number) else { break };
            if !is_sure || heads.len() > 1 {
                doubt(self.file.bytes_mut(page, 4..usable));
                is_whole = false;
            }
            self.uses[page.index()] = Use::Guessed;
            record.chain.push(page);
            link = (page, 0..4);
        }
        let mut payload = self.file.payload(record);
        for field in payload.fields.clone().into_iter().filter(|field| is_utf8 && field.class() == Class::Text) {
            as_text(payload.value_mut(field));
        }
        self.file.store(record, &payload);
        is_whole
    }
}

fn leaf_byte(kind: TreeKind) -> u8 {
    if kind == TreeKind::Table { 0x0d } else { 0x0a }
}

/// The page that a pointer means, if its bytes allow only one.
pub fn only_page(file: &File, pointer: Number) -> Option<PageNo> {
    let mut numbers = pointer.values(2..=file.pages.len());
    file.page_no(numbers.next().filter(|_| numbers.next().is_none())?)
}

fn plain_children(file: &File, page: PageNo) -> Vec<PageNo> {
    if file.kind(page).is_none_or(PageKind::is_leaf) {
        return Vec::new();
    }
    let pointers = file.cells(page).into_iter().map(|cell| cell.start).chain([header_offset(page) + 8]);
    pointers.filter_map(|at| only_page(file, Number::fixed(file.bytes(page, at..at + 4)))).collect()
}

fn hints(file: &File, page: PageNo) -> Hints {
    let cells = file.cells(page);
    let fields_on = |page: PageNo| {
        let cell = *file.cells(page).last().filter(|_| file.kind(page).is_some_and(PageKind::has_records))?;
        let local = file.bytes(page, cell.local_start..cell.local_start + cell.local_len);
        Some(Payload::new(local.to_vec(), cell.payload_len).fields.len())
    };
    let mut below = std::iter::successors(Some(page), |&page| plain_children(file, page).first().copied());
    let rowid = |cell| Number::varint(file.bytes(page, rowid_bytes(cell)));
    let ends = cells.first().zip(cells.last()).filter(|_| file.kind(page) == Some(PageKind::TableLeaf));
    Hints {
        fields: below.by_ref().take(limits::TREE_DEPTH).find_map(fields_on),
        rowids: ends.map(|(first, last)| (rowid(first), rowid(last))),
        is_empty: cells.is_empty(),
    }
}
