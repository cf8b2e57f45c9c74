//! Live leaves that are byte for byte the same, as a write to the wrong place leaves them.

use foldhash::{HashMap, HashSet};

use crate::btree::BtreePage;
use crate::format::{PageNo, TreeKind};
use crate::schema::{Affinity, KeySource, ObjectId, Role};
use crate::survey::{Fragment, Key, Survey, Tree, find_copies};
use crate::thresholds::{LEAVES_OF_A_COPIED_TABLE, MOST_EXAMINED, TELLING_BYTES};

struct IdenticalLeaves {
    copy: PageNo,
    original: PageNo,
    may_be_a_copied_table: bool,
}

impl IdenticalLeaves {
    /// Storage that goes wrong repeats one page, or moves a run of them by one distance.
    fn may_share_a_cause_with(&self, other: [PageNo; 2]) -> bool {
        let distance = |[a, b]: [PageNo; 2]| a.get().abs_diff(b.get());
        other.contains(&self.original)
            || other.contains(&self.copy)
            || distance(other) == distance([self.copy, self.original])
    }
}

/// Each leaf of a table that has such a twin in another tree, and that twin, unless the copying of a table explains it.
pub fn unexplained_twins(survey: &Survey) -> HashMap<PageNo, PageNo> {
    let pages = &survey.pages;
    // A page's summary tells most leaves with rowids apart. The others have to be read, and seldom need to be.
    let has_keyed_table = survey.trees.iter().any(|tree| tree.kind() == TreeKind::Index && survey.holds_data(tree.id));
    let trees = survey.trees.iter().filter(|tree| tree.kind() == TreeKind::Table || has_keyed_table);
    let leaves = trees.flat_map(|tree| &tree.units).filter(|unit| unit.cell().is_none()).map(|unit| unit.page);
    let mut marked: Vec<_> = leaves.map(|page| (mark(survey, page), page)).collect();
    marked.sort_unstable();
    let alike = marked.chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() > 1).flatten().map(|&(_, page)| page);
    let alike: HashSet<_> = alike.collect();

    let owner = |page| survey.trees.get(pages.ownership(page).owner()?);
    let is_cut_off =
        |page| pages.ownership(page).parent.is_none() && owner(page).is_none_or(|it| it.root != Some(page));
    let mut by_trees = HashMap::<(ObjectId, ObjectId, bool), Vec<IdenticalLeaves>>::default();
    for (copy, original) in find_copies(pages, &alike, alike.iter().copied()).into_iter().chain(empty_copies(survey)) {
        let Some((a, b)) = owner(copy).zip(owner(original)).filter(|(a, b)| a.id != b.id) else { continue };
        let in_records = |page: &BtreePage<'_>| page.cells().map(|cell| cell.local_len).sum::<usize>();
        let bytes =
            pages.with_btree(copy, |page| Some(in_records(page) + bytes_of_deleted_cells(survey, page))).unwrap_or(0);
        // Without a pointer to each, both may be one table's, and the other has merely taken the second one.
        let is_wanted_by = |page, tree: &Tree| tree.gaps.iter().any(|gap| gap.target == Some(page));
        let may_have_one_owner =
            (is_cut_off(copy) && is_cut_off(original)) || is_wanted_by(copy, b) || is_wanted_by(original, a);
        let is_root_out_of_place = (a.root == Some(copy) && lacks_rows(survey, b, original))
            || (b.root == Some(original) && lacks_rows(survey, a, copy));
        let is_explained = have_like_columns(survey, a, b, copy) && !may_have_one_owner && !is_root_out_of_place;
        let is_of_one_module = serve_one_module(survey, a, b);
        if bytes >= TELLING_BYTES || is_of_one_module {
            let pair = IdenticalLeaves { copy, original, may_be_a_copied_table: is_explained && !is_of_one_module };
            by_trees.entry((a.id.min(b.id), a.id.max(b.id), pair.may_be_a_copied_table)).or_default().push(pair);
        }
    }
    let mut lone: Vec<_> = by_trees.into_values().filter(|it| it.len() < LEAVES_OF_A_COPIED_TABLE).flatten().collect();
    // Two like tables count as a table and its copy, unless a write that is seen to have gone astray explains them too.
    let is_attached_to_a_table = |page| !is_cut_off(page) && owner(page).is_some_and(|tree| survey.holds_data(tree.id));
    let unexplained = lone.iter().filter(|it| !it.may_be_a_copied_table).map(|it| [it.copy, it.original]);
    let misdirected = unexplained
        .filter(|pair| pair.iter().copied().all(is_attached_to_a_table))
        .chain(copies_in_place_of_leaves(survey));
    let mut misdirected: Vec<_> = misdirected.collect();
    misdirected.sort_unstable();
    misdirected.truncate(MOST_EXAMINED);
    lone.retain(|it| !it.may_be_a_copied_table || misdirected.iter().any(|&other| it.may_share_a_cause_with(other)));
    let mut twins: Vec<_> = lone.iter().flat_map(|it| [(it.copy, it.original), (it.original, it.copy)]).collect();
    twins.retain(|&(page, _)| owner(page).is_some_and(|tree| survey.holds_data(tree.id)));
    twins.sort_unstable();
    twins.into_iter().collect()
}

/// Whether a leaf ends before the key in its parent, and has room for the next row. If it is the same as another table's
/// only leaf, it is then hardly what is left of a copy of that table.
fn lacks_rows(survey: &Survey, tree: &Tree, page: PageNo) -> bool {
    let pages = &survey.pages;
    let last = pages.summary(page).has_rowids().then(|| Key::Rowid(pages.summary(page).last));
    let parent = pages.ownership(page).parent;
    let key = parent
        .and_then(|it| pages.with_btree(it, |it| it.cells().find(|cell| cell.left_child == Some(page.get()))?.rowid));
    let last = last.filter(|last| last.rowid() < key);
    let next = last.and_then(|last| tree.units.get(tree.units_up_to(pages, &last)));
    let needed = next.and_then(|next| pages.with_btree(next.page, |it| Some(it.cell(0)?.span().len())));
    let room = pages.with_btree(page, |it| it.header.content_start.checked_sub(it.pointer_array().end));
    needed.zip(room).is_some_and(|(needed, room)| needed + size_of::<u16>() <= room)
}

/// Each copy that lies where a table has lost a leaf, and its original.
fn copies_in_place_of_leaves(survey: &Survey) -> impl Iterator<Item = [PageNo; 2]> {
    let tables = survey.trees.iter().filter(|tree| survey.holds_data(tree.id));
    let gaps = tables.flat_map(|tree| tree.gaps.iter().filter(|gap| gap.was_leaf || tree.units.is_empty()));
    gaps.filter_map(|gap| Some([gap.target?, *survey.weighings.copies.get(&gap.target?)?]))
}

/// Each empty root that repeats an earlier one, with what deleted rows have left there, and that one.
fn empty_copies(survey: &Survey) -> Vec<(PageNo, PageNo)> {
    let empty = survey.trees.iter().filter(|tree| tree.is_whole() && tree.units.is_empty());
    let checksum =
        |page: &BtreePage<'_>| (bytes_of_deleted_cells(survey, page) > 0).then(|| crc32fast::hash(page.bytes));
    let mut originals = HashMap::default();
    let with_original = |root: PageNo| {
        let original = *originals.entry(survey.pages.with_btree(root, checksum)?).or_insert(root);
        (original != root).then_some((root, original))
    };
    empty.filter_map(|tree| tree.root).filter_map(with_original).collect()
}

/// The bytes other than zero that lie before a page's cells, if a leftover pointer shows that they were cells too.
fn bytes_of_deleted_cells(survey: &Survey, page: &BtreePage<'_>) -> usize {
    // With auto_vacuum, each new root pushes one page a place further on, and keeps that page's bytes.
    if survey.pages.pager.geometry.pointer_maps {
        return 0;
    }
    let start = page.pointer_array().end;
    let unused = page.bytes.get(start..page.header.content_start).unwrap_or_default();
    let is_pointer = |bytes: &[u8; 2]| (start..page.bytes.len()).contains(&usize::from(u16::from_be_bytes(*bytes)));
    if unused.first_chunk().is_some_and(is_pointer) { unused.iter().filter(|&&byte| byte != 0).count() } else { 0 }
}

/// A number that identical pages share, and few others.
fn mark(survey: &Survey, page: PageNo) -> u32 {
    let summary = survey.pages.summary(page);
    if summary.has_rowids() {
        return (summary.first as u32).wrapping_mul(0x9e37_79b1) ^ summary.last as u32 ^ summary.link.rotate_left(16);
    }
    let end = survey.pages.pager.geometry.usable();
    survey.pages.pager.page(page).map_or(0, |image| crc32fast::hash(&image.bytes[end - 2 * TELLING_BYTES..end]))
}

/// Whether both are tables of one virtual table. Each of those holds something else.
fn serve_one_module(survey: &Survey, a: &Tree, b: &Tree) -> bool {
    let [a, b] = [a, b].map(|tree| match survey.schema.table(tree.id)?.role {
        Role::Shadow(module) | Role::Derived(module) => Some(module),
        _ => None,
    });
    a.is_some() && a == b
}

/// Whether one tree could have been filled from the other with the records on `page`, and given more columns since.
fn have_like_columns(survey: &Survey, a: &Tree, b: &Tree, page: PageNo) -> bool {
    use Affinity::{Blob, Integer, Numeric, Real};
    // A whole REAL is stored as an integer. That a migration changed the type shows in names such as `t` and `t_new`.
    let [first, second] = [a, b].map(|tree| survey.schema.name(tree.id).to_ascii_lowercase());
    let may_be_retyped = first.contains(&second) || second.contains(&first) || a.kind() == TreeKind::Index;
    let records = Fragment::at(&survey.pages, page);
    let is_alike = |(field, pair): (usize, (Option<Affinity>, Option<Affinity>))| match pair {
        (Some(Blob), _) | (_, Some(Blob)) | (Some(Numeric), Some(_)) | (Some(_), Some(Numeric)) => true,
        (Some(Integer), Some(Real)) | (Some(Real), Some(Integer)) if may_be_retyped => true,
        (Some(_), Some(_)) if records.as_ref().is_some_and(|it| it.shape.is_always_null(field)) => true,
        (a, b) => a == b,
    };
    let [ours, theirs] = [a, b].map(|tree| affinities(survey, tree));
    // Nobody fills a table with the entries of an index and then widens it.
    (ours.len() == theirs.len() || (a.is_table && b.is_table)) && ours.into_iter().zip(theirs).enumerate().all(is_alike)
}

/// Those of the fields of a tree's records; `None` for a rowid alias, which is stored as NULL.
fn affinities(survey: &Survey, tree: &Tree) -> Vec<Option<Affinity>> {
    let index = survey.schema.index(tree.id);
    let Some(table) = survey.schema.table(index.map_or(tree.id, |index| index.table)) else { return Vec::new() };
    let of_part = |source: &KeySource| match *source {
        KeySource::Column(column) => table.columns[column].affinity,
        KeySource::Rowid => Affinity::Integer,
        KeySource::Expression(_) => Affinity::Blob,
    };
    let of_field = |&column: &usize| (table.rowid_alias != Some(column)).then(|| table.columns[column].affinity);
    match index {
        Some(index) => index.parts.iter().map(|part| Some(of_part(&part.source))).collect(),
        None => table.fields.iter().map(of_field).collect(),
    }
}
