//! Which of a table's pages can be taken on trust: surely its own, and surely live.

use foldhash::{HashMap, HashSet};

use super::live_leaves::{continues, meets, shown_live};
use super::{DoubtfulKeys, TableRows, ranges};
use crate::audit::PageAudit;
use crate::finding::{Code, Finding};
use crate::format::{ByteSource, PageNo};
use crate::pager::Place;
use crate::survey::{Bounds, IndexView, Key, KeyRanges, Placement, Survey, Tree, Unit};
use crate::thresholds::MOST_EXAMINED;
use crate::wal::JournalState;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Own,
    /// `seamless` says that its rowids meet those of both its neighbours exactly. A freed leaf is cut along the lines
    /// of an older tree, so it seldom does, unless its neighbours were freed with it. `continues` says that it fills a
    /// gap and goes on where the leaf before it ends.
    MayBeFreed {
        seamless: bool,
        continues: bool,
    },
    MayBeAnothers,
    /// The pointers have no place for it, and nothing shows that they are the ones out of date.
    MayBeOlder,
    /// The journal has another version of it, and nothing shows which is the committed one.
    Undecided,
}

/// A unit that is not among the settled ones.
#[derive(Clone, Copy)]
pub struct OpenPage {
    pub unit: Unit,
    pub trust: Trust,
    /// Its records are all sound, so it can be settled again if its rows are all judged alike.
    pub is_plain: bool,
}

/// The tree with its units in order, and a warning if that order is a guess.
///
/// Under a collation that only the application has, pages that were cut off have no known place. If the attached
/// pages happen to be in the order of their bytes, the others are put in that order too.
pub fn in_order(survey: &Survey, audit: &PageAudit, tree: &Tree) -> (Tree, Vec<String>) {
    let mut tree = Tree { gaps: Vec::new(), ..tree.clone() };
    let is_placed =
        |unit: &Unit| unit.placement == Placement::Attached && !survey.pages.damaged.contains_key(&unit.page);
    let in_one_piece = tree.borrowed && matches!(audit.gaps(tree.id), [only] if !only.is_open);
    if tree.is_ordered() || in_one_piece || tree.units.iter().all(is_placed) {
        return (tree, Vec::new());
    }
    let spans = tree.units.iter().filter(|unit| is_placed(unit)).filter_map(|unit| tree.span(&survey.pages, unit));
    if spans.flat_map(|(first, last)| [first, last]).is_sorted() {
        tree.order.iter_mut().for_each(|order| order.known = true);
        tree.sort_units(&survey.pages);
    }
    let warning = format!(
        "Table {} is keyed by a collation that only the application has, so the order of its returned pages is a \
         guess. Copy it to a new table from the application.",
        survey.schema.name(tree.id)
    );
    (tree, vec![warning])
}

/// Positions of the units whose keys run into another's.
pub fn overlapping(survey: &Survey, tree: &Tree) -> HashSet<usize> {
    let (mut found, mut furthest) = (HashSet::default(), None::<(Key, usize)>);
    for (at, unit) in tree.units.iter().enumerate().filter(|_| tree.is_ordered()) {
        // A damaged interior page reaches across its children without any clash.
        let is_interior = survey.pages.damaged.get(&unit.page).is_some_and(|found| !found.kind.is_leaf());
        let Some((first, last)) = tree.span(&survey.pages, unit).filter(|_| !is_interior) else { continue };
        if let Some((_, other)) = furthest.as_ref().filter(|(reached, _)| first <= *reached) {
            found.extend([at, *other]);
        }
        if furthest.as_ref().is_none_or(|(reached, _)| last > *reached) {
            furthest = Some((last, at));
        }
    }
    found
}

/// By position, the units that may be freed pages, or another table's. `agreeing` are the indexes that list exactly
/// the tree's rows.
pub fn doubtful_pages(
    survey: &Survey,
    audit: &PageAudit,
    tree: &Tree,
    overlapping: &HashSet<usize>,
    agreeing: &[&IndexView],
) -> HashMap<usize, Trust> {
    let (pages, mixes_moments) = (&survey.pages, survey.pins.mixes_moments());
    let is_own = agreeing.iter().any(|view| view.repeats_a_column());
    let suits_another = |unit: &Unit| {
        let mut others = survey.trees.iter().filter(|it| it.id != tree.id && it.is_table && it.kind() == tree.kind());
        others.any(|other| other.suits(pages, unit.page))
    };
    let is_misnumbered = |root: PageNo| audit.doubts_roots || !pages.pager.is_numbered_surely(root);
    let root_may_be_anothers = tree.root.is_some_and(is_misnumbered) && tree.units.first().is_some_and(suits_another);
    // A like table that holds this one's root by mistake has no gap for its own pages, which then end up here.
    let others = survey
        .trees
        .iter()
        .filter(|it| !audit.gaps(tree.id).is_empty() && it.id != tree.id && it.is_table && it.kind() == tree.kind());
    let misrooted: Vec<_> = others.filter(|it| it.root.is_some_and(is_misnumbered)).take(MOST_EXAMINED).collect();
    let is_wanted_twice = |unit: &Unit| audit.rivals.as_ref().is_some_and(|it| it.wanted_twice.contains(&unit.page));
    let gaps = || audit.gaps(tree.id).iter().map(|it| &it.gap);
    // The gap that it was taken for has since been closed by its own page.
    let in_gaps = KeyRanges::new(gaps().map(|gap| gap.bounds.clone()).collect());
    let has_lost_its_gap = |unit: &Unit| {
        let span = tree.span(pages, unit).filter(|_| tree.is_ordered());
        span.is_some_and(|(first, last)| in_gaps.overlapping(&first, &last).is_none())
    };
    // The last child's keys have no upper bound, so whatever was written there since would fit.
    let is_last_child = |unit: &Unit| {
        let parent = pages.ownership(unit.page).parent.filter(|_| unit.cell().is_none());
        parent.is_some_and(|parent| pages.with_btree(parent, |page| page.header.right_child) == Some(unit.page.get()))
    };
    // Leaves that nothing names fit the last pointer as well as its own does, and it can have led to only one.
    let has_rival = |pair: &&[Unit]| {
        let is_questioned = pair[1].placement == Placement::Attached && survey.pins.questioned.contains(&pair[1].page);
        is_questioned && pair[0].placement == Placement::Adopted && is_last_child(&pair[1])
    };
    let rival_ends = tree.units.windows(2).find(has_rival).map(|pair| pair[1].page);
    let may_be_anothers = |unit: &Unit| match unit.placement {
        _ if is_own => false,
        _ if rival_ends.is_some_and(|named| unit.page == named || unit.placement == Placement::Adopted) => true,
        _ if audit.twins.contains_key(&unit.page) => true,
        // Two writers can each give a page to another table, and then both point to it.
        _ if mixes_moments && survey.pins.questioned.contains(&unit.page) && suits_another(unit) => true,
        _ if is_wanted_twice(unit) => true,
        Placement::Attached => root_may_be_anothers,
        Placement::Guessed => true,
        _ if survey.pins.is_overwritten => true,
        Placement::Adopted if !mixes_moments && has_lost_its_gap(unit) && suits_another(unit) => true,
        _ => misrooted.iter().any(|other| other.suits(pages, unit.page)),
    };
    // A piece that lies among attached pages, and not beyond them, may have been freed whole.
    let is_attached = |unit: &Unit| unit.placement == Placement::Attached;
    let among_attached =
        tree.units.iter().position(is_attached).unwrap_or(0)..tree.units.iter().rposition(is_attached).unwrap_or(0);
    let live = if audit.knows_free_pages { Vec::new() } else { shown_live(survey, audit, tree, overlapping) };
    let is_cold = pages.pager.logs.journal.as_ref().is_some_and(|journal| journal.state == JournalState::Cold);
    let is_before_last_commit = is_cold && pages.pager.replay().journal && pages.pager.main().size() == 0;
    let may_be_freed = |at: usize, unit: &Unit| {
        let has_parent = pages.ownership(unit.page).parent.is_some() || unit.cell().is_some();
        match unit.placement {
            _ if is_before_last_commit => true,
            Placement::Attached if mixes_moments => is_last_child(unit),
            Placement::Freed if mixes_moments => true,
            Placement::Displaced if mixes_moments && among_attached.contains(&at) => true,
            _ if mixes_moments => !has_parent || is_last_child(unit),
            _ if !agreeing.is_empty() => false,
            Placement::Displaced | Placement::Freed if !has_parent => true,
            _ => live.get(at) == Some(&false),
        }
    };
    // Either such a page or the key beside its pointer is wrong, and only an index can say which. If the pointer were,
    // the page that it had led to would have closed the gap.
    let open_gaps = audit.open_gaps(tree.id).map(|it| &it.gap);
    let out_of_bounds: HashSet<_> =
        open_gaps.filter(|gap| gap.out_of_order && agreeing.is_empty()).filter_map(|gap| gap.target).collect();
    let named: HashSet<_> = gaps().filter_map(|gap| gap.target).collect();
    // Below a lost root there is room for any page that was ever freed.
    let lost_parents = gaps().filter(|gap| !gap.was_leaf && (gap.parent.is_some() || audit.knows_free_pages));
    let below_lost_parents = KeyRanges::new(lost_parents.map(|gap| gap.bounds.clone()).collect());
    let has_lost_its_parent = |unit: &Unit| {
        let is_free = pages.ownership(unit.page).listed_free || unit.placement == Placement::Freed;
        let span = tree.span(pages, unit).filter(|_| !is_free && !named.contains(&unit.page) && unit.cell().is_none());
        span.is_some_and(|(first, last)| {
            below_lost_parents.overlapping(&first, &last).is_some_and(|it| it.contains(&first) && it.contains(&last))
        })
    };
    // Nothing ties a WAL to its file, so in one that it does not fit it may be the older part.
    let doubts_wal = mixes_moments && !pages.pager.replay().insists_on_wal && !survey.pins.is_overwritten;
    let newer_from = audit.newer_from.filter(|_| !doubts_wal || pages.pager.replay().wal_frames == 0);
    let is_newer = |unit: &Unit| newer_from.is_some_and(|start| start <= unit.page);
    let is_reached =
        |unit: &Unit| is_attached(unit) && (audit.knows_free_pages || tree.root == Some(pages.top_above(unit.page)));
    let has_a_place = |unit: &Unit| is_reached(unit) || is_newer(unit) || has_lost_its_parent(unit);
    // Where pages have also changed places, their pointers vouch for nothing.
    let has_moved = survey.catalog.moved_roots.contains(&tree.id)
        || tree.root.is_some_and(|root| {
            tree.top(pages).is_some_and(|top| top != root && survey.trees.iter().any(|other| other.root == Some(top)))
        });
    let is_logged = |unit: &Unit| matches!(pages.pager.place(unit.page), Place::WalFrame(_));
    let trust = |(at, unit): (usize, &Unit)| {
        let is_seamless = || meets(pages, tree, at) != Some(false) && meets(pages, tree, at + 1) != Some(false);
        let continues = || !mixes_moments && !is_before_last_commit && continues(pages, tree, overlapping, at);
        let freed =
            || may_be_freed(at, unit).then(|| Trust::MayBeFreed { seamless: is_seamless(), continues: continues() });
        let is_older = (mixes_moments && (has_moved || !has_a_place(unit))) || (doubts_wal && is_logged(unit));
        let older = (is_older || (out_of_bounds.contains(&unit.page) && !is_newer(unit))).then_some(Trust::MayBeOlder);
        let undecided = audit.rivals.as_ref().filter(|it| it.undecided.contains(&unit.page)).map(|_| Trust::Undecided);
        Some((at, may_be_anothers(unit).then_some(Trust::MayBeAnothers).or(undecided).or(older).or_else(freed)?))
    };
    tree.units.iter().enumerate().filter_map(trust).collect()
}

/// Where a pointer leads to what may be another table's page, the rows that were there may be lost.
pub fn keys_of_replaced_pages(
    survey: &Survey,
    audit: &PageAudit,
    table: &mut TableRows,
    open: &[OpenPage],
) -> Vec<DoubtfulKeys> {
    let mut doubtful = Vec::new();
    for unit in open.iter().filter(|page| page.trust == Trust::MayBeAnothers).map(|page| page.unit) {
        let (twin, bounds) = (audit.twins.get(&unit.page), ranges::around(survey, &table.settled, &unit));
        if let Some(twin) = twin {
            let message = format!("this leaf is the same as page {twin}, which is in another tree");
            let finding = Finding::new(Code::PageCopy, message).owner(survey.schema.name(table.id()));
            table.findings.push(finding.page(unit.page).offset(survey.pages.pager.offset(unit.page)));
        }
        if unit.placement == Placement::Attached {
            let reason = match twin {
                Some(_) => Code::PageCopy,
                None if survey.pins.questioned.contains(&unit.page) => Code::PageMisplaced,
                None => Code::BytesShifted,
            };
            doubtful.push(DoubtfulKeys::new(bounds, Some(unit.page), reason));
        }
    }
    doubtful
}

/// A lone leaf whose number is in doubt may have taken the place of its parent, whose other children are then left over.
pub fn keys_beside_doubtful_root(survey: &Survey, audit: &PageAudit, tree: &Tree) -> Option<DoubtfulKeys> {
    let pager = &survey.pages.pager;
    let is_misnumbered = |root: &PageNo| !pager.is_numbered_surely(*root) || !pager.grid.doubt(*root).is_empty();
    let root = tree.root.filter(|root| tree.is_lone_leaf() && audit.has_stray_pages && is_misnumbered(root))?;
    Some(DoubtfulKeys::new(Bounds::default(), Some(root), Code::BytesShifted))
}
