//! What the pages show before any row is read.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::account::{Account, Gaps};
use super::conflicts::Conflicts;
use super::misfits::{Misfits, counts_needless_pages};
use super::removed_pages::RemovedPages;
use super::rivals::Rivals;
use super::{JudgedGap, checks, free_pages, newer_pages, roots};
use crate::finding::{Code, Finding, Findings, Severity};
use crate::format::PageNo;
use crate::pager::MapEntry;
use crate::schema::ObjectId;
use crate::survey::{Gap, Pages, Pins, Placement, SCHEMA_TREE, Survey, Tree, Use, header_findings};
use crate::words::counted;

pub struct PageAudit {
    /// What another survey would have to allow for. If the survey had these pins, it has nothing to learn.
    pub pins: Pins,
    gaps: Gaps,
    /// Every free page is known, so a b-tree page that is not among them is live.
    pub knows_free_pages: bool,
    /// The tops of the cut-off pieces of indexes, if they may have been freed.
    maybe_freed: HashSet<PageNo>,
    /// In a file that mixes moments, the tops of the cut-off pieces of indexes that lack no page, unless they are newer.
    older_index_pieces: HashSet<PageNo>,
    /// Leaves that are the same as one of another tree, and that one.
    pub twins: HashMap<PageNo, PageNo>,
    /// The leaves of the main file whose rows are not those that the last checkpoint was to write there.
    pub unlike_checkpoint: BTreeSet<PageNo>,
    /// The file is seen to be of several moments, by its pages or later by its rows.
    pub shows_two_moments: bool,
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
    /// Pages are neither in use nor free, although the freelist is sound.
    pub has_unowned_pages: bool,
    /// Some tree has taken pages that no pointer leads to.
    has_cut_off_pages: bool,
    /// Something is wrong with the pages or the header.
    pub shows_damage: bool,
    /// A sound page with other records lies in the place of a table's root, so other roots may be out of place too.
    pub has_foreign_root: bool,
    /// Each table that may have changed roots with another, and the root with the rows in question.
    pub may_be_exchanged: HashMap<ObjectId, PageNo>,
    /// A commit in the WAL has lost a frame, so some page is as it was before.
    pub has_lost_a_frame: bool,
    /// Some write may have gone astray, so a chain that ends where it should can still have another value's page.
    pub doubts_chains: bool,
    /// All but those of the tables' gaps, whose weight depends on what the indexes say.
    pub findings: Findings,
}

impl PageAudit {
    /// For when only the rows show that the file is of several moments.
    pub fn allow_for_other_moments(&mut self, survey: &Survey) {
        self.shows_two_moments = true;
        self.rivals = Some(Rivals::find(survey));
    }

    /// Whether a page of an index cannot have been freed, alone or with a page above it.
    pub fn is_surely_live(&self, survey: &Survey, page: PageNo) -> bool {
        self.maybe_freed.is_empty()
            || !self.maybe_freed.contains(&survey.pages.top_above(page))
            || survey.pages.pager.is_mapped_as_child(page)
    }

    /// Whether a page is another version of part of an index that has all its pages without it.
    pub fn is_older_index_page(&self, survey: &Survey, page: PageNo) -> bool {
        !self.older_index_pieces.is_empty() && self.older_index_pieces.contains(&survey.pages.top_above(page))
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
    let account = Account::of(survey);
    let gaps = account.judge_gaps(survey);
    let gaps_of = |tree: &Tree| gaps.get(&tree.id).map_or(&[][..], Vec::as_slice);
    let conflicts = Conflicts::find(survey, &account, &gaps);
    let wrong_maps = wrong_pointer_maps(pages);
    let misfits = Misfits::find(survey, gaps_of, if account.has_outgrown_header { &wrong_maps } else { &[] });
    let removed = RemovedPages::find(survey, account.is_cut(), &gaps);
    let newer_from = newer_pages::start(survey, gaps.values().flatten());
    let knows_free_pages = account.knows_free_pages;
    let is_foreign_root = |it: &JudgedGap| it.gap.parent.is_none() && it.is_open && it.is_contradiction(survey);

    findings.extend(conflicts.finding(survey));
    findings.extend(account.findings(survey));
    findings.extend(checks::findings(survey, account.last_page));
    header_findings(pages, survey.schema.objects().any(|(_, it)| !it.entry.borrowed), &mut findings);
    findings.extend(survey.all_trees().flat_map(|tree| tree_findings(survey, tree, gaps_of(tree))));
    let wrong_map = || Finding::new(Code::PointerMapDamaged, "this pointer map disagrees with the trees");
    findings.extend(wrong_maps.into_iter().map(|page| wrong_map().page(page).offset(pages.pager.offset(page))));

    PageAudit {
        pins: conflicts.pins(survey, &account, misfits),
        newer_from,
        freed_since: newer_pages::freed_since(survey, newer_from),
        older_index_pieces: newer_pages::older_index_pieces(survey, newer_from),
        shows_damage: findings.worst() >= Some(Severity::Damage) || !gaps.is_empty(),
        has_foreign_root: survey.trees.iter().filter(|tree| tree.is_table).flat_map(gaps_of).any(is_foreign_root),
        may_be_exchanged: roots::maybe_exchanged(survey, account.has_stray_pages()),
        has_lost_a_frame: false,
        doubts_chains: false,
        gaps,
        knows_free_pages,
        maybe_freed: if knows_free_pages { HashSet::default() } else { free_pages::cut_off_index_pieces(survey) },
        shows_two_moments: survey.pins.mixes_moments(),
        rivals: conflicts.may_have_rivals(survey).then(|| Rivals::find(survey)),
        contradictions: conflicts.misplaced
            + removed.contradictions
            + usize::from(survey.freelist.is_contradicted())
            + usize::from(survey.pins.mixes_moments()),
        misfits,
        removed,
        has_outgrown_header: account.has_outgrown_header,
        has_wrong_count: account.has_outgrown_header || counts_needless_pages(survey),
        has_stray_pages: account.has_stray_pages(),
        has_unowned_pages: account.has_stray_pages() && account.freelist.is_none(),
        has_cut_off_pages: (survey.trees.iter().filter(|tree| !tree.is_whole()))
            .any(|tree| tree.units.iter().any(|unit| unit.placement != Placement::Attached)),
        twins: account.twins,
        unlike_checkpoint: conflicts.unlike_checkpoint,
        findings,
    }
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
