//! One b-tree from its root down, with its gaps, and then the pieces that were cut off.

use std::io;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::map::style_of;
use super::not_there::not_there;
use super::output::{Output, or_dash};
use super::page_facts::{Entry, PageFacts};
use crate::audit::JudgedGap;
use crate::error::Result;
use crate::finding::Code;
use crate::format::{PageNo, limits, printable};
use crate::survey::{Key, Survey, Tree, Use};
use crate::terminal::{BAD, DOUBTFUL, PLAIN, STRONG};
use crate::words::{counted, listed};

/// The tree of this name, or those of a virtual table's shadow tables.
pub fn select<'a>(survey: &'a Survey, name: &str) -> Result<Vec<&'a Tree>> {
    if ["sqlite_schema", "sqlite_master"].iter().any(|known| known.eq_ignore_ascii_case(name)) {
        return Ok(vec![&survey.catalog.tree]);
    }
    let id = survey.schema.find(name);
    let shadows = id.and_then(|id| survey.schema.virtual_table(id)).into_iter().flat_map(|table| &table.shadows);
    let trees: Vec<_> =
        id.into_iter().chain(shadows.map(|(_, id)| *id)).filter_map(|id| survey.trees.get(id)).collect();
    if !trees.is_empty() {
        return Ok(trees);
    }
    let mut names: Vec<_> =
        survey.trees.iter().map(|tree| survey.schema.name(tree.id)).chain(["sqlite_schema"]).collect();
    let shared_start =
        |known: &str| known.bytes().zip(name.bytes()).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
    names.sort_by_key(|known| std::cmp::Reverse(shared_start(known)));
    let next_step = format!("It has {}.", listed(names.into_iter().map(printable)));
    Err(not_there(survey, format!("it has no table or index named {name}"), next_step))
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Node<'a> {
    Page {
        depth: usize,
        #[serde(flatten)]
        entry: Entry<'a>,
        overflow_pages: usize,
    },
    Gap {
        depth: usize,
        owner: Option<&'a str>,
        parent: Option<u32>,
        target: Option<u32>,
        first_rowid: Option<i64>,
        last_rowid: Option<i64>,
        reason: Code,
        lossy: bool,
    },
}

enum Step<'a> {
    Page(PageNo),
    Gap(&'a JudgedGap),
}

pub fn write(facts: &PageFacts<'_>, trees: &[&Tree], out: &mut Output<'_>) -> io::Result<()> {
    trees.iter().enumerate().try_for_each(|(at, tree)| {
        if at > 0 {
            out.line(PLAIN, "")?;
        }
        write_tree(facts, tree, out)
    })
}

fn write_tree(facts: &PageFacts<'_>, tree: &Tree, out: &mut Output<'_>) -> io::Result<()> {
    let pages = &facts.survey.pages;
    let own =
        |usage| pages.all().filter(move |&it| pages.usage(it) == usage && pages.ownership(it).owner() == Some(tree.id));
    let (kind, name) = (if tree.is_table { "table" } else { "index" }, facts.survey.name(tree.id).unwrap_or_default());
    let [btree, overflow] = [Use::Tree, Use::Overflow].map(|usage| own(usage).count() as u64);
    let counts = [(btree, "b-tree page"), (overflow, "overflow page"), (tree.gaps.len() as u64, "gap")];
    let counts = counts.map(|(count, noun)| counted(count, noun)).join(", ");
    out.line(STRONG, format!("{kind} {name}: root {}, {counts}", or_dash(tree.root)))?;

    let mut walk = Walk { facts, tree, gaps: HashMap::default(), seen: HashSet::default() };
    facts.audit.gaps(tree.id).iter().for_each(|gap| walk.gaps.entry(gap.gap.parent).or_default().push(gap));
    let roots = walk.below(None, tree.root.into_iter().collect());
    walk.write(roots, out)?;
    let is_top = |page: &PageNo| pages.ownership(*page).parent.is_none_or(|it| pages.usage(it) != Use::Tree);
    let mut tops: Vec<_> = own(Use::Tree).filter(|page| !walk.seen.contains(page)).collect();
    tops.sort_by_key(|page| (!is_top(page), pages.summary(*page).first));
    if !tops.is_empty() {
        out.heading("Cut off, and returned to this tree")?;
    }
    walk.write(tops.into_iter().map(Step::Page).collect(), out)
}

struct Walk<'a> {
    facts: &'a PageFacts<'a>,
    tree: &'a Tree,
    gaps: HashMap<Option<PageNo>, Vec<&'a JudgedGap>>,
    seen: HashSet<PageNo>,
}

impl<'a> Walk<'a> {
    /// What the pointers of `parent` to `children` lead to, in their order.
    fn below(&mut self, parent: Option<PageNo>, children: Vec<PageNo>) -> Vec<Step<'a>> {
        let is_own = |&(_, child): &(usize, PageNo)| {
            let owned = self.facts.survey.pages.ownership(child);
            owned.usage == Use::Tree && owned.owner() == Some(self.tree.id) && owned.parent == parent
        };
        let position: HashMap<_, _> = children.iter().copied().zip(0..).collect();
        let gaps = self.gaps.remove(&parent).unwrap_or_default().into_iter();
        let gaps = gaps
            .map(|gap| (gap.gap.target.and_then(|it| position.get(&it)).map_or(usize::MAX, |at| *at), Step::Gap(gap)));
        let own = children.into_iter().enumerate().filter(is_own).map(|(at, child)| (at, Step::Page(child)));
        let mut steps: Vec<_> = gaps.chain(own).collect();
        steps.sort_by_key(|(at, _)| *at);
        steps.into_iter().map(|(_, step)| step).collect()
    }

    fn write(&mut self, tops: Vec<Step<'a>>, out: &mut Output<'_>) -> io::Result<()> {
        let mut stack: Vec<_> = tops.into_iter().rev().map(|step| (0, step)).collect();
        while let Some((depth, step)) = stack.pop() {
            let node = match step {
                Step::Gap(gap) => self.gap(depth, gap),
                Step::Page(page) if self.seen.insert(page) => {
                    let below = self.below(Some(page), self.facts.survey.pages.children(page));
                    stack.extend(below.into_iter().rev().map(|step| (depth + 1, step)));
                    self.page(depth, page)
                }
                Step::Page(_) => continue,
            };
            out.item(&node, || text(&node))?;
        }
        Ok(())
    }

    fn page(&self, depth: usize, page: PageNo) -> Node<'a> {
        let pages = &self.facts.survey.pages;
        let cells = pages.summary(page).spills.then(|| pages.cells(page)).flatten().map(|(_, cells)| cells);
        let overflow_pages = cells.iter().flatten().map(|cell| cell.overflow_pages(&pages.pager.geometry)).sum();
        Node::Page { depth, entry: self.facts.entry(page), overflow_pages }
    }

    fn gap(&self, depth: usize, JudgedGap { gap, reason, is_open, .. }: &JudgedGap) -> Node<'a> {
        Node::Gap {
            depth,
            owner: self.facts.survey.name(self.tree.id),
            parent: gap.parent.map(PageNo::get),
            target: gap.target.map(PageNo::get),
            first_rowid: gap.bounds.low.as_ref().and_then(Key::rowid).map(|low| low.saturating_add(1)),
            last_rowid: gap.bounds.high.as_ref().and_then(Key::rowid),
            reason: *reason,
            lossy: *is_open,
        }
    }
}

fn text(node: &Node<'_>) -> (anstyle::Style, String) {
    let (style, depth, head, parts) = match node {
        Node::Page { depth, entry, overflow_pages } => {
            let parts = vec![
                entry.cells.map(|cells| counted(cells as u64, "cell")),
                entry.rowids().map(|rowids| format!("rowids {rowids}")),
                entry.fill.map(|fill| format!("{fill}% full")),
                (*overflow_pages > 0).then(|| counted(*overflow_pages as u64, "overflow page")),
                Some(entry.remarks()).filter(|remarks| !remarks.is_empty()),
            ];
            (style_of(entry.state), depth, format!("{} {}", entry.page, entry.kind.name()), parts)
        }
        Node::Gap { depth, target, first_rowid, last_rowid, reason, lossy, .. } => {
            let end = |rowid: &Option<i64>| rowid.map(|rowid| rowid.to_string()).unwrap_or_default();
            let parts = vec![
                Some(reason.name().to_owned()),
                first_rowid.or(*last_rowid).map(|_| format!("rowids {}..{}", end(first_rowid), end(last_rowid))),
                Some(if *lossy { "records may be missing" } else { "nothing is missing" }.to_owned()),
            ];
            (if *lossy { BAD } else { DOUBTFUL }, depth, format!("{} gap", or_dash(*target)), parts)
        }
    };
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (style, format!("{:1$}{head}: {2}", "", 2 * depth.min(&limits::TREE_DEPTH), parts.join(", ")))
}
