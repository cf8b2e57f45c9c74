//! Accounting for every page: which ones nothing explains, and where sound ones contradict each other.

use foldhash::{HashMap, HashSet};

use super::misfits::{Misfits, counts_needless_pages};
use super::removed_pages::RemovedPages;
use super::rivals::Rivals;
use super::{JudgedGap, checks, copies, free_pages, moments, rivalled_leaves, roots};
use crate::finding::{Code, Finding, Findings, Severity};
use crate::format::{ByteSource, PageNo};
use crate::pager::MapEntry;
use crate::schema::ObjectId;
use crate::survey::{Gap, Look, Pages, Pins, Placement, SCHEMA_TREE, SpareEnd, Survey, Tree, Use, header_findings};
use crate::thresholds::{GAPS_IN_CONFLICT, MOST_EXAMINED};
use crate::words::counted;

pub struct PageAudit {
    /// What another survey would have to allow for. If the survey had these pins, it has nothing to learn.
    pub pins: Pins,
    gaps: HashMap<ObjectId, Vec<JudgedGap>>,
    /// Every free page is known, so a b-tree page that is not among them is live.
    pub knows_free_pages: bool,
    /// The tops of the cut-off pieces of indexes, if they may have been freed.
    maybe_freed: HashSet<PageNo>,
    /// In a file that mixes moments, the tops of the cut-off pieces of indexes that lack no page, unless they are newer.
    spare_pieces: HashSet<PageNo>,
    /// Leaves that are the same as one of another tree, and that one.
    pub twins: HashMap<PageNo, PageNo>,
    /// If anything suggests that the file is of several moments.
    pub rivals: Option<Rivals>,
    /// Places where sound pages contradict each other, as opposed to being absent.
    pub contradictions: usize,
    /// The pages from this one on are newer than the pointers that lack them.
    pub newer_from: Option<PageNo>,
    /// The pages that a freelist trunk among those newer pages lists as free.
    pub freed_since: HashSet<PageNo>,
    pub misfits: Misfits,
    pub removed: RemovedPages,
    /// Pages are in use past the end that the header gives.
    pub has_outgrown_header: bool,
    /// The header counts fewer pages than are in use, or absent ones that nothing needs.
    pub has_wrong_count: bool,
    /// The freelist is at fault, or pages are neither in use nor free.
    pub has_stray_pages: bool,
    /// Some tree has taken pages that no pointer leads to.
    has_cut_off_pages: bool,
    /// Something is wrong with the pages or the header.
    pub shows_damage: bool,
    /// All but those of the tables' gaps, whose weight depends on what the indexes say.
    pub findings: Findings,
}

impl PageAudit {
    /// For when only the rows show that the file is of several moments.
    pub fn find_rivals(&mut self, survey: &Survey) {
        self.rivals = Some(Rivals::find(survey));
    }

    /// Whether a page of an index cannot have been freed, alone or with a page above it.
    pub fn is_surely_live(&self, survey: &Survey, page: PageNo) -> bool {
        self.maybe_freed.is_empty()
            || !self.maybe_freed.contains(&survey.pages.top_above(page))
            || survey.pages.pager.is_mapped_as_child(page)
    }

    /// Whether a page is another version of part of an index that has all its pages without it.
    pub fn is_spare(&self, survey: &Survey, page: PageNo) -> bool {
        !self.spare_pieces.is_empty() && self.spare_pieces.contains(&survey.pages.top_above(page))
    }

    /// A lone leaf whose number is in doubt may have taken the place of its parent, whose other children are then left
    /// over, or have gone to another tree.
    pub fn doubtful_root(&self, survey: &Survey, tree: &Tree) -> Option<PageNo> {
        let pager = &survey.pages.pager;
        let is_in_doubt = |&root: &PageNo| match pager.is_numbered_surely(root) {
            true => {
                self.has_stray_pages && (!pager.grid.doubt(root).is_empty() || self.removed.may_be_misnumbered(root))
            }
            false => self.has_stray_pages || self.has_cut_off_pages,
        };
        // Among pages of two moments, an index is worth more as a witness against stale rows.
        let may_be_child =
            |root| (tree.is_table || self.contradictions == 0) && self.removed.doubtful_leaves.contains(root);
        tree.root.as_ref().filter(|root| tree.is_lone_leaf() && (is_in_doubt(root) || may_be_child(*root))).copied()
    }

    pub fn gaps(&self, tree: ObjectId) -> &[JudgedGap] {
        self.gaps.get(&tree).map_or(&[], Vec::as_slice)
    }

    /// The gaps at which sound pages contradict each other.
    pub fn contradicting_gaps(&self, survey: &Survey) -> impl Iterator<Item = &Gap> {
        self.gaps.values().flatten().filter(|it| it.is_contradiction(survey)).map(|it| &it.gap)
    }

    /// The gaps below the root to which no page has come back. Each had rows, since only a root can be empty.
    pub fn lost_pages(&self, tree: ObjectId) -> impl Iterator<Item = &JudgedGap> {
        self.open_gaps(tree).filter(|it| it.gap.parent.is_some() && it.pages_returned == 0 && it.is_destroyed())
    }

    pub fn open_gaps(&self, tree: ObjectId) -> impl Iterator<Item = &JudgedGap> {
        self.gaps(tree).iter().filter(|gap| gap.is_open)
    }
}

pub fn check_pages(survey: &Survey) -> PageAudit {
    let (pages, mut findings) = (&survey.pages, survey.catalog.findings.clone());
    let last_page = last_page(pages);
    let size = size_finding(survey, last_page);
    let [unreadable, outdated] = unowned_pages(survey, last_page);
    let twins = copies::unexplained_twins(survey);

    let is_cut = size.as_ref().is_some_and(|finding| finding.code == Code::FileTruncated);
    let has_leftovers = !survey.leftovers.unplaced.is_empty() || !survey.leftovers.unnamed.is_empty();
    let all_found = !is_cut && unreadable.is_empty() && !has_leftovers;
    let knows_free_pages = survey.freelist.whole
        || (all_found && survey.freelist.adds_up(&pages.header) && !free_pages::may_hide_a_trunk(survey));
    // No page of the header's moment lies past its count.
    let has_outgrown_header = pages.stated_count.is_some_and(|stated| stated < last_page);
    let all_explained = all_found
        && twins.is_empty()
        && !has_outgrown_header
        && !(pages.spare_end == Some(SpareEnd::Assumed) && pages.has_records_past_the_end())
        && survey.trees.iter().all(|tree| is_fully_read(survey, tree));

    let is_dropped = |page| pages.usage(page) == Use::Stale && !pages.ownership(page).listed_free;
    let has_dropped_entries = pages.all().any(|page| is_dropped(page) && !pages.summary(page).has_rowids());

    let has_records = |page: &PageNo| pages.kind(*page).is_some_and(|kind| kind.has_records());
    let doubtfully_free: Vec<_> = survey.freelist.doubtful_pages().filter(has_records).collect();

    let judge = |tree: &Tree| {
        let all_explained =
            all_explained && (tree.is_table || !has_dropped_entries) && !may_lack_one_of(pages, tree, &doubtfully_free);
        let gaps = tree.gaps.iter().map(|gap| JudgedGap::new(survey, tree, gap, all_explained, knows_free_pages));
        (tree.id, gaps.collect::<Vec<_>>())
    };
    let gaps: HashMap<_, _> = survey.all_trees().filter(|tree| !tree.is_whole()).map(judge).collect();
    let misplaced = gaps.values().flatten().filter(|gap| gap.is_contradiction(survey)).count();

    let at_page = |finding: Finding, page: PageNo| finding.page(page).offset(pages.pager.offset(page));
    let unowned = |pages: &[PageNo], what| {
        let message = format!("neither in use nor free: {} {what}", counted(pages.len() as u64, "page"));
        Some(at_page(Finding::new(Code::PagesUnowned, message), *pages.first()?))
    };
    let other_moment = survey.pins.of_another_moment.map(|page| {
        let message = "this page and the pointers or index entries for its rows were not written at one moment";
        at_page(Finding::new(Code::MixedAges, message), page)
    });
    let freelist = survey.freelist.finding(knows_free_pages);
    let has_stray_pages = freelist.is_some() || !unreadable.is_empty() || !outdated.is_empty();
    // A table whose schema row was deleted has no gap that would name its destroyed pages.
    let has_lost_a_table = survey.catalog.lacks_a_table();
    let unowned = [
        unowned(&unreadable, "that no tree can read").map(|it| it.loss_if(has_lost_a_table)),
        unowned(&outdated, "of outdated or derived records"),
    ];
    let wrong_maps = wrong_pointer_maps(pages);
    let outgrown_maps = if has_outgrown_header { &wrong_maps[..] } else { &[] };
    let misfits = Misfits::find(survey, |tree| gaps.get(&tree.id).map_or(&[], Vec::as_slice), outgrown_maps);
    let (conflicts, open_gaps) = open_conflicts(survey, &gaps);
    let first_conflict = conflicts.iter().min().copied();
    let conflict = first_conflict.filter(|_| GAPS_IN_CONFLICT.is_reached(conflicts.len(), open_gaps));
    let may_mix_moments = other_moment.is_some() || conflict.is_some() || pages.pager.replay().doubts_journal;
    let conflict = conflict.filter(|_| other_moment.is_none()).map(|page| {
        let message =
            "a pointer here leads to a page that does not fit, and no other page does, so any table may have missed writes";
        at_page(Finding::new(Code::Unsettled, message), page)
    });
    let dropped_child =
        unreadable.iter().rev().take(MOST_EXAMINED).find(|&&page| is_mapped_below_a_table(survey, page));
    let dropped_child = dropped_child.map(|&page| {
        let message = "the pointer map gives this lost page to a table that does not point to it, so writes were lost";
        at_page(Finding::new(Code::Unsettled, message), page)
    });
    let conflict = conflict.or(dropped_child.filter(|_| other_moment.is_none() && freelist.is_none()));
    findings.extend([size, other_moment, conflict, freelist].into_iter().chain(unowned).flatten());
    findings.extend(checks::findings(survey, last_page));
    header_findings(pages, survey.schema.objects().any(|(_, it)| !it.entry.borrowed), &mut findings);
    for tree in survey.all_trees() {
        findings.extend(tree_findings(survey, tree, gaps.get(&tree.id).map_or(&[], Vec::as_slice)));
    }
    let wrong_map = || Finding::new(Code::PointerMapDamaged, "this pointer map disagrees with the trees");
    findings.extend(wrong_maps.into_iter().map(|page| at_page(wrong_map(), page)));

    // Half a checkpoint leaves a file short as well, and a cut alone misleads no pointer. Other damage can mislead one.
    let may_be_half_a_checkpoint = is_cut && pages.pager.grid.is_regular() && conflicts.len() > 1;
    let removed = RemovedPages::find(survey, is_cut, &gaps);
    let newer_from = moments::start_of_newer_pages(survey, gaps.values().flatten());

    let pins = match pages.spare_end == Some(SpareEnd::Assumed) && (misfits.any() || misplaced > 0) {
        true => Pins { doubts_spare_end: true, ..survey.pins.clone() },
        false => pins(survey, first_conflict.filter(|_| misfits.if_several().is_some() || may_be_half_a_checkpoint)),
    };

    PageAudit {
        pins,
        newer_from,
        freed_since: moments::freed_since(survey, newer_from),
        spare_pieces: moments::spare_index_pieces(survey, newer_from),
        shows_damage: findings.worst() >= Some(Severity::Damage) || !gaps.is_empty(),
        gaps,
        knows_free_pages,
        maybe_freed: if knows_free_pages { HashSet::default() } else { free_pages::cut_off_index_pieces(survey) },
        twins,
        rivals: may_mix_moments.then(|| Rivals::find(survey)),
        contradictions: misplaced
            + removed.contradictions
            + usize::from(survey.freelist.is_contradicted())
            + usize::from(survey.pins.mixes_moments()),
        misfits,
        removed,
        has_outgrown_header,
        has_wrong_count: has_outgrown_header || counts_needless_pages(survey),
        has_stray_pages,
        has_cut_off_pages: (survey.trees.iter().filter(|tree| !tree.is_whole()))
            .any(|tree| tree.units.iter().any(|unit| unit.placement != Placement::Attached)),
        findings,
    }
}

/// Each kind of conflict can make the later ones appear, so only the first that has news is pinned.
///
/// `conflict` is a page whose pointer has lost its own page to a sound one, in a file with other misfits.
fn pins(survey: &Survey, conflict: Option<PageNo>) -> Pins {
    let mut pins = survey.pins.clone();
    pins.questioned.extend(&survey.weighings.contested);
    if !pins.mixes_moments() {
        pins.questioned.extend(rivalled_leaves::below_garbled_pointers(survey));
        pins.questioned.extend(roots::rivalled_free_roots(survey));
    }
    if pins == survey.pins && !pins.mixes_moments() {
        pins.of_another_moment = moments::page_of_another_moment(survey);
    }
    if pins == survey.pins && !pins.mixes_moments() {
        pins.questioned.extend(rivalled_leaves::last_leaves(survey));
    }
    if pins == survey.pins {
        pins = roots::check_against_indexes(survey);
    }
    if pins == survey.pins {
        pins.of_another_moment = pins.of_another_moment.or(conflict);
    }
    pins
}

/// The parent of each gap in a table that leads to some other sound page, and how many gaps are open in all.
/// A pointer that is merely damaged leaves its page behind, and that page closes the gap.
fn open_conflicts(survey: &Survey, gaps: &HashMap<ObjectId, Vec<JudgedGap>>) -> (Vec<PageNo>, usize) {
    let of_tables =
        gaps.iter().filter(|(id, _)| **id == SCHEMA_TREE || survey.holds_data(**id)).flat_map(|(_, gaps)| gaps);
    let open: Vec<_> = of_tables.filter(|gap| gap.is_open).collect();
    let is_conflict = |gap: &&&JudgedGap| gap.suggests_other_moment(survey);
    let is_empty = |gap: &&&JudgedGap| gap.pages_returned == 0;
    (open.iter().filter(is_conflict).filter(is_empty).filter_map(|gap| gap.gap.parent).collect(), open.len())
}

/// Whether a page that nothing names is, by the pointer map, a new child in a table that seems whole without it. One
/// that lies among the table's pages is more likely to have been freed.
fn is_mapped_below_a_table(survey: &Survey, page: PageNo) -> bool {
    let Some(MapEntry::Child(parent)) = survey.pages.pager.map_entry(page) else { return false };
    let owner = survey.pages.ownership(parent).owner().filter(|&tree| survey.holds_data(tree));
    let is_past = |tree: &Tree| tree.units.iter().all(|unit| unit.page < page);
    owner.and_then(|tree| survey.trees.get(tree)).is_some_and(|tree| tree.is_table && tree.is_whole() && is_past(tree))
}

/// Whether one of these pages could be this table's, and starts with a row that the table lacks.
fn may_lack_one_of(pages: &Pages, tree: &Tree, candidates: &[PageNo]) -> bool {
    let is_lacking = |&page: &PageNo| {
        let suits = pages.kind(page).is_some_and(|kind| kind.tree() == tree.kind()) && tree.suits(pages, page);
        let first = || tree.page_span(pages, page).map(|(first, _)| first);
        suits && first().is_some_and(|first| !tree.is_ordered() || tree.find(pages, &first).is_none())
    };
    tree.is_table && (candidates.len() > MOST_EXAMINED || candidates.iter().any(is_lacking))
}

/// Whether each page of a tree is surely its own, and has no bytes that could have been another table's rows.
fn is_fully_read(survey: &Survey, tree: &Tree) -> bool {
    let pages = &survey.pages;
    tree.units.iter().all(|unit| {
        let is_read =
            pages.damaged.get(&unit.page).is_none_or(|found| found.whole) && pages.pager.is_certain(unit.page);
        let is_known = unit.placement == Placement::Attached && pages.pager.is_numbered_surely(unit.page);
        // SQLite leaves a page's old place as it was, so a free page can repeat one that has its parent.
        let has_moved =
            |from: &PageNo| pages.ownership(*from).listed_free && pages.ownership(unit.page).parent.is_some();
        let is_copy = survey.weighings.copies.get(&unit.page).is_some_and(|original| !has_moved(original));
        is_known || (is_read && !is_copy && unit.placement != Placement::Guessed)
    })
}

/// The last page that belongs to the database, as far as the file goes.
fn last_page(pages: &Pages) -> u32 {
    let last_live = pages.all().rev().find(|&page| pages.ownership(page).owner().is_some()).map_or(0, PageNo::get);
    pages.stated_count.filter(|&stated| stated >= last_live).map_or(pages.count(), |stated| stated.min(pages.count()))
}

/// Says so if the file ends before the database does, or after it.
fn size_finding(survey: &Survey, last_page: u32) -> Option<Finding> {
    let (pages, pager, count) = (&survey.pages, &survey.pages.pager, survey.pages.count());
    let believed = survey.freelist.trunks.iter().filter(|found| !found.contradicted);
    let named = survey.trees.named_pages().chain(believed.flat_map(|found| found.trunk.leaves.iter().copied()));
    let named = named.map(PageNo::get).filter(|&page| page <= pages.horizon());
    let needed = pages.stated_count.or(named.max()).unwrap_or(0);
    let is_cut = PageNo::new(last_page).is_some_and(|last| {
        let is_in_use = pages.stated_count.is_some() || pages.usage(last) != Use::Unowned;
        is_in_use && pager.page(last).is_some_and(|image| image.present < image.bytes.len())
    });
    if needed > count || is_cut {
        let place = if is_cut { "inside" } else { "after" };
        let message = format!("the file ends {place} page {count}, and should have {} pages", needed.max(count));
        return Some(Finding::new(Code::FileTruncated, message).page(PageNo::new(count)).offset(pager.main().size()));
    }
    let after = PageNo::new(last_page.saturating_add(1)).filter(|after| after.get() <= count)?;
    let message =
        format!("the last page is followed by bytes enough for {}", counted((count - last_page).into(), "page"));
    Some(Finding::new(Code::TrailingBytes, message).page(after).offset(pager.offset(after)))
}

/// The pages that nothing names: those that may have held anything, and sound ones that no tree needs.
fn unowned_pages(survey: &Survey, last_page: u32) -> [Vec<PageNo>; 2] {
    let pages = &survey.pages;
    let named: HashSet<_> = survey.all_trees().flat_map(|tree| &tree.gaps).filter_map(|gap| gap.target).collect();
    let (mut unreadable, mut outdated) = (Vec::new(), Vec::new());
    for page in PageNo::up_to(last_page).filter(|&page| !pages.ownership(page).listed_free) {
        match (pages.usage(page), pages.summary(page).look) {
            (Use::Unowned | Use::Stale, _) if named.contains(&page) => {}
            (Use::Unowned | Use::Stale, Look::Other | Look::Zeroed | Look::Damaged(_) | Look::Missing) => {
                unreadable.push(page)
            }
            // A copy lies where some other page used to be.
            (Use::Stale, _) if survey.weighings.copies.contains_key(&page) => unreadable.push(page),
            (Use::Stale | Use::Unowned, Look::Sound(_)) if survey.catalog.is_whole => outdated.push(page),
            _ => {}
        }
    }
    [unreadable, outdated]
}

fn tree_findings(survey: &Survey, tree: &Tree, gaps: &[JudgedGap]) -> Vec<Finding> {
    let (is_schema, name) = (tree.id == SCHEMA_TREE, survey.name(tree.id).unwrap_or_default());
    let own_gaps = gaps.iter().filter(|_| is_schema || !tree.is_table);
    let mut findings: Vec<_> = own_gaps.filter_map(|gap| gap.finding(survey, tree, is_schema)).collect();
    let mut returned = tree.units.iter().filter(|unit| unit.cell().is_none() && unit.placement != Placement::Attached);
    let finding = if is_schema && !gaps.is_empty() {
        let is_open = gaps.iter().any(|gap| gap.is_open);
        let more = if is_open { "; some may be missing" } else { "" };
        Some(
            Finding::new(Code::SchemaDamaged, format!("the schema's rows were sought by scanning{more}"))
                .loss_if(is_open),
        )
    } else if survey.leftovers.unnamed.contains_key(&tree.id) {
        let width = survey.schema.table(tree.id).map_or(0, |table| table.fields.len());
        let message = format!("records of {width} fields have no definition; give their table's SQL with --schema");
        Some(Finding::new(Code::TableUnnamed, message).page(tree.root))
    } else if survey.fits_no_records(tree) {
        let message =
            "no records fit this definition's columns, in this order; look for them in the recovered_N tables";
        Some(Finding::new(Code::SchemaMismatch, message))
    } else {
        returned.next().filter(|_| !tree.borrowed).map(|first| {
            let count = counted(1 + returned.count() as u64, "page");
            Finding::new(Code::PagesDetached, format!("{count} that no pointer reaches came back to this tree"))
                .page(first.page)
        })
    };
    findings.extend(finding.map(|finding| finding.owner(name)));
    findings
}

fn wrong_pointer_maps(pages: &Pages) -> Vec<PageNo> {
    let geometry = pages.pager.geometry;
    let is_wrong = |&page: &PageNo| {
        let owned = pages.ownership(page);
        let expected = match (owned.usage, owned.parent) {
            (Use::Tree, Some(parent)) => MapEntry::Child(parent),
            (Use::Overflow, Some(parent)) if pages.usage(parent) == Use::Overflow => MapEntry::LaterOverflow(parent),
            (Use::Overflow, Some(parent)) => MapEntry::FirstOverflow(parent),
            (Use::Free | Use::Trunk, _) => MapEntry::Free,
            _ => return false,
        };
        pages.pager.map_entry(page) != Some(expected)
    };
    let wrong = pages.all().filter(|_| geometry.pointer_maps).filter(is_wrong);
    let mut maps: Vec<_> = wrong.filter_map(|page| geometry.pointer_map_for(page)).collect();
    maps.dedup();
    maps
}
