//! The pages that may hold other versions of rows, once anything suggests that the file is of several moments.

use foldhash::HashSet;

use crate::format::{Header, PageNo};
use crate::pager::{Pager, Place, Replay, Trunk};
use crate::survey::{Placement, Survey, UNPLACED_TREE};
use crate::thresholds::MOST_EXAMINED;

pub struct Rivals {
    /// Pages with records that are not free, and that no table took, or only by a guess.
    pub left_over: Vec<PageNo>,
    /// Pages that a table has won by the weighing of claims, and not simply by a sound pointer.
    pub weighed: Vec<PageNo>,
    /// Pages that one tree has and a like table's pointer names too, as when two writers have each given them out.
    pub wanted_twice: HashSet<PageNo>,
    /// Pages of which a log has another version, if nothing settles which of the two counts.
    pub undecided: HashSet<PageNo>,
}

impl Rivals {
    pub fn find(survey: &Survey) -> Self {
        let tables = survey.trees.iter().filter(|tree| survey.holds_data(tree.id));
        let named = tables.flat_map(|tree| tree.gaps.iter().filter_map(move |gap| Some((tree, gap.target?))));
        let anothers = named.filter(|&(tree, page)| {
            survey.pages.ownership(page).owner().is_some_and(|it| it != tree.id) && tree.suits(&survey.pages, page)
        });
        let pager = &survey.pages.pager;
        Self {
            left_over: left_over_pages(survey),
            weighed: weighed_pages(survey),
            wanted_twice: anothers.map(|(_, page)| page).collect(),
            undecided: undecided_by_journal(pager).into_iter().chain(undecided_by_wal(pager)).collect(),
        }
    }
}

fn left_over_pages(survey: &Survey) -> Vec<PageNo> {
    let pages = &survey.pages;
    let is_left_over = |&page: &PageNo| {
        let owned = pages.ownership(page);
        let is_named = |id| id != UNPLACED_TREE && !survey.leftovers.unnamed.contains_key(&id);
        !survey.is_free_or_a_copy(page)
            && !owned.owner().is_some_and(is_named)
            && pages.kind(page).is_some_and(|kind| kind.has_records())
    };
    let units = survey.trees.iter().filter(|tree| tree.is_table).flat_map(|tree| &tree.units);
    let is_unsure = |placement, page| {
        placement == Placement::Guessed || (placement != Placement::Attached && pages.damaged.contains_key(&page))
    };
    let guessed = units.filter(|unit| is_unsure(unit.placement, unit.page) && unit.cell().is_none());
    pages.all().filter(is_left_over).chain(guessed.map(|unit| unit.page)).take(MOST_EXAMINED).collect()
}

fn weighed_pages(survey: &Survey) -> Vec<PageNo> {
    let tables = survey.trees.iter().filter(|tree| survey.holds_data(tree.id));
    let units = tables.flat_map(|tree| &tree.units).filter(|unit| unit.cell().is_none());
    let weighed =
        units.filter(|unit| unit.placement != Placement::Attached || survey.weighings.claims.contains_key(&unit.page));
    weighed.map(|unit| unit.page).take(MOST_EXAMINED).collect()
}

fn undecided_by_journal(pager: &Pager) -> Vec<PageNo> {
    let Some(journal) = pager.logs.journal.as_ref().filter(|_| pager.replay().doubts_journal) else {
        return Vec::new();
    };
    let bytes = |page, place| pager.image(page, place).map(|image| image.bytes);
    let records = pager.logs.records(pager.geometry.page_size).filter(|(_, record)| pager.logs.rolls_back(record));
    let changed = records.filter_map(|(at, record)| {
        record.page.filter(|&page| bytes(page, Place::JournalRecord(at)) != bytes(page, Place::Main))
    });
    let added = PageNo::up_to(pager.page_count()).skip(journal.original_pages.unwrap_or(u32::MAX) as usize);
    let reused = free_pages(&pager.replaying(Replay { journal: true, ..pager.replay() }));
    changed.chain(added).chain(reused).collect()
}

/// The leaves on the header's list. A transaction takes those without putting them in its journal.
fn free_pages(pager: &Pager) -> HashSet<PageNo> {
    let first = pager.page(PageNo::FIRST).and_then(|image| PageNo::new(Header::new(&image.bytes).first_trunk()));
    let (mut seen, mut free, mut next) = (HashSet::default(), HashSet::default(), first);
    while let Some(image) = next.filter(|&page| seen.insert(page)).and_then(|page| pager.page(page)) {
        let Some(trunk) = Trunk::parse(&image.bytes, &pager.geometry, pager.page_count()) else { break };
        free.extend(trunk.leaves);
        next = trunk.next;
    }
    free
}

fn undecided_by_wal(pager: &Pager) -> Vec<PageNo> {
    if !pager.replay().doubts_wal {
        return Vec::new();
    }
    let with = pager.replaying(Replay { wal_frames: usize::MAX, ..pager.replay() });
    let is_logged = |&page: &PageNo| matches!(with.place(page), Place::WalFrame(_));
    let differs = |&page: &PageNo| with.page(page).map(|it| it.bytes) != pager.page(page).map(|it| it.bytes);
    PageNo::up_to(pager.page_count()).filter(is_logged).filter(differs).collect()
}
