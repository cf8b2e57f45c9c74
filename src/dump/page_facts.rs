//! What the survey knows of each page, in the words that the views share.

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Serialize;

use crate::audit::{JudgedGap, PageAudit};
use crate::btree::{BtreePage, PageKind, header_offset};
use crate::finding::{Code, Finding, Findings, Severity};
use crate::format::{Image, PageNo, limits, u32_at};
use crate::named::named;
use crate::pager::{Place, Trunk};
use crate::resolve::Resolved;
use crate::schema::ObjectId;
use crate::survey::{Look, Placement, Survey, Tree, Use};

/// How many missing pages are listed for each that is there. A header can claim any number.
const MISSING_PER_PAGE: u32 = 256;

named! {
    Kind {
        TableLeaf = "table_leaf",
        TableInterior = "table_interior",
        IndexLeaf = "index_leaf",
        IndexInterior = "index_interior",
        Overflow = "overflow",
        FreelistTrunk = "freelist_trunk",
        FreelistLeaf = "freelist_leaf",
        PointerMap = "pointer_map",
        LockByte = "lock_byte",
        Zeroed = "zeroed",
        Garbage = "garbage",
        Missing = "missing",
    }
}

impl From<PageKind> for Kind {
    fn from(kind: PageKind) -> Self {
        match kind {
            PageKind::TableLeaf => Self::TableLeaf,
            PageKind::TableInterior => Self::TableInterior,
            PageKind::IndexLeaf => Self::IndexLeaf,
            PageKind::IndexInterior => Self::IndexInterior,
        }
    }
}

named! {
    /// How a page has fared, the gravest last.
    State {
        /// On the freelist, or past the database's end.
        Unused = "unused",
        Sound = "sound",
        /// Neither in a tree nor free.
        Unowned = "unowned",
        /// Sound, and returned to a tree although no pointer from the root reaches it.
        Detached = "detached",
        Damaged = "damaged",
        /// Nothing is left of what it held.
        Lost = "lost",
    }
}

/// One line of the map.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Entry<'a> {
    pub page: u32,
    pub kind: Kind,
    pub owner: Option<&'a str>,
    #[serde(skip)]
    pub owner_id: Option<ObjectId>,
    pub state: State,
    pub parent: Option<u32>,
    pub cells: Option<usize>,
    pub first_rowid: Option<i64>,
    pub last_rowid: Option<i64>,
    /// Usable bytes that hold nothing.
    pub unused: Option<usize>,
    /// In percent.
    pub fill: Option<usize>,
    #[serde(flatten)]
    pub origin: Origin,
    pub crc32: Option<u32>,
    pub findings: Vec<Code>,
}

/// Where an image lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Origin {
    pub origin: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<u32>,
    pub offset: Option<u64>,
}

impl Origin {
    pub fn text(&self) -> String {
        match (self.frame, self.record) {
            (Some(frame), _) => format!("wal:{frame}"),
            (_, Some(record)) => format!("journal:{record}"),
            _ => self.origin.unwrap_or("-").to_owned(),
        }
    }
}

impl Entry<'_> {
    pub fn rowids(&self) -> Option<String> {
        let (first, last) = self.first_rowid.zip(self.last_rowid)?;
        Some(if first == last { first.to_string() } else { format!("{first}..{last}") })
    }

    /// The state and the findings, where they are news.
    pub fn remarks(&self) -> String {
        let state = (self.state > State::Sound).then(|| self.state.name());
        state.into_iter().chain(self.findings.iter().map(|code| code.name())).collect::<Vec<_>>().join(", ")
    }
}

pub struct PageFacts<'a> {
    pub survey: &'a Survey,
    pub audit: &'a PageAudit,
    /// In page order.
    pub findings: Vec<Finding>,
    /// The gaps whose pointers name each page.
    pointers: HashMap<PageNo, Vec<(ObjectId, &'a JudgedGap)>>,
    detached: HashSet<PageNo>,
    /// The trunk that names each free page.
    trunks: HashMap<PageNo, PageNo>,
}

impl<'a> PageFacts<'a> {
    /// With the findings that need no reading of rows.
    pub fn of(Resolved { survey, pages: audit, findings, .. }: &'a Resolved) -> Self {
        let mut findings = findings.clone();
        findings.merge(survey.pages.pager.source.findings());
        for tree in survey.trees.iter().filter(|tree| tree.is_table) {
            findings.extend(
                audit.gaps(tree.id).iter().filter_map(|gap| gap.finding(survey, tree, survey.holds_data(tree.id))),
            );
        }
        broken_chains(survey).for_each(|finding| findings.push(finding));
        Self::with_findings(survey, audit, &findings)
    }

    pub fn with_findings(survey: &'a Survey, audit: &'a PageAudit, findings: &Findings) -> Self {
        let mut findings: Vec<_> = findings.iter().cloned().collect();
        findings.extend(unreadable_pages(survey));
        findings.sort_by(|a, b| a.page.cmp(&b.page).then_with(|| a.cmp(b)));
        let listed = survey.freelist.trunks.iter().filter(|found| !found.contradicted);
        let trunks =
            listed.flat_map(|it| it.trunk.leaves.iter().chain(&it.trunk.next).map(|&page| (page, it.page))).collect();
        let mut facts =
            Self { survey, audit, findings, trunks, pointers: HashMap::default(), detached: HashSet::default() };
        for tree in facts.trees() {
            // A root number from another file is no pointer of this one.
            for gap in audit.gaps(tree.id).iter().filter(|it| it.gap.parent.is_some() || !tree.borrowed) {
                if let Some(target) = gap.gap.target {
                    facts.pointers.entry(target).or_default().push((tree.id, gap));
                }
            }
            facts.detached.extend(tree.units.iter().filter(|it| it.placement != Placement::Attached).map(|it| it.page));
        }
        facts
    }

    /// The schema's first.
    pub fn trees(&self) -> impl Iterator<Item = &'a Tree> + use<'a> {
        self.survey.all_trees()
    }

    /// The last page that is there or should be.
    pub fn last_page(&self) -> u32 {
        let count = self.survey.pages.count();
        let reach = count.saturating_add(count.saturating_mul(MISSING_PER_PAGE).min(4 * limits::ABSENT_PAGES));
        self.survey.pages.stated_count.unwrap_or(0).min(reach).max(count)
    }

    pub fn findings_on(&self, page: PageNo) -> &[Finding] {
        let later = &self.findings[self.findings.partition_point(|it| it.page < Some(page.get()))..];
        &later[..later.partition_point(|it| it.page == Some(page.get()))]
    }

    pub fn findings_of(&self, codes: &[Code]) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| codes.contains(&finding.code))
    }

    /// The pointers that name this page, but do not lead to what they should.
    pub fn gaps_at(&self, page: PageNo) -> &[(ObjectId, &'a JudgedGap)] {
        self.pointers.get(&page).map_or(&[], Vec::as_slice)
    }

    /// A page's tree and parent. For a page that is gone, those of the pointer to it.
    pub fn owner(&self, page: PageNo) -> Option<(ObjectId, Option<PageNo>)> {
        let owned = self.survey.pages.ownership(page);
        let is_gone = || self.survey.pages.summary(page).look == Look::Missing;
        let named = || self.gaps_at(page).first().filter(|_| is_gone()).map(|(id, gap)| (*id, gap.gap.parent));
        owned.owner().map(|id| (id, owned.parent)).or_else(named)
    }

    pub fn owner_name(&self, page: PageNo) -> Option<&'a str> {
        self.survey.name(self.owner(page)?.0)
    }

    /// The table that a tree is or indexes.
    pub fn table_of(&self, id: ObjectId) -> ObjectId {
        self.survey.trees.get(id).and_then(|_| self.survey.schema.index(id)).map_or(id, |index| index.table)
    }

    pub fn origin(&self, page: PageNo, place: Place) -> Origin {
        let offset = self.survey.pages.pager.locate(page, place).map(|(_, offset)| offset);
        let at = |name| Origin { origin: Some(name), offset, ..Origin::default() };
        match place {
            Place::Main => at("main"),
            Place::WalFrame(frame) => Origin { frame: Some(frame + 1), ..at("wal") },
            Place::JournalRecord(record) => Origin { record: Some(record + 1), ..at("journal") },
        }
    }

    pub fn entry(&self, page: PageNo) -> Entry<'a> {
        let pages = &self.survey.pages;
        let (summary, image, owner) = (pages.summary(page), pages.pager.page(page), self.owner(page));
        let kind = self.kind(page, image.as_ref());
        let damaged = pages.damaged.get(&page);
        let is_btree = kind <= Kind::IndexInterior;
        let rowids = match damaged {
            Some(damaged) => {
                let rowids = damaged.cells.iter().filter_map(|found| found.cell.rowid);
                rowids.clone().min().zip(rowids.max())
            }
            None => (is_btree && summary.has_rowids()).then_some((summary.first, summary.last)),
        };
        let unused = image.as_ref().and_then(|image| self.unused(page, kind, image));
        let usable = pages.pager.geometry.usable();
        let mut findings: Vec<_> = self.findings_on(page).iter().map(|finding| finding.code).collect();
        // The list of findings is capped, and the gaps are not.
        findings.extend(self.gaps_at(page).iter().map(|(_, gap)| gap.reason).filter(|&it| it != Code::PointerInvalid));
        findings.sort_unstable();
        findings.dedup();
        Entry {
            page: page.get(),
            kind,
            owner: owner.and_then(|(id, _)| self.survey.name(id)),
            owner_id: owner.map(|(id, _)| id),
            state: self.state(page, kind, &findings),
            parent: owner.map_or_else(|| self.trunks.get(&page).copied(), |(_, parent)| parent).map(PageNo::get),
            cells: is_btree.then(|| damaged.map_or(summary.cells.into(), |damaged| damaged.cells.len())),
            first_rowid: rowids.map(|(first, _)| first),
            last_rowid: rowids.map(|(_, last)| last),
            unused,
            fill: unused.map(|unused| fill(usable, unused)),
            origin: image.as_ref().map(|_| self.origin(page, pages.pager.place(page))).unwrap_or_default(),
            crc32: image.map(|image| crc32fast::hash(&image.bytes[..image.present])),
            findings,
        }
    }

    /// As [`Self::entry`], but what the bytes say is taken from the image at `place`.
    pub fn entry_of_image(&self, page: PageNo, place: Place) -> Entry<'a> {
        let (entry, pager) = (self.entry(page), &self.survey.pages.pager);
        let Some(image) = pager.image(page, place).filter(|_| place != pager.place(page)) else { return entry };
        let (geometry, horizon) = (&pager.geometry, self.survey.pages.horizon());
        let btree = BtreePage::parse(&image.bytes, header_offset(page), geometry).filter(|it| it.tiles(|_| {}));
        let kind = match btree {
            _ if matches!(entry.kind, Kind::PointerMap | Kind::LockByte) => entry.kind,
            Some(btree) => btree.kind.into(),
            None if image.bytes.iter().all(|&byte| byte == 0) => Kind::Zeroed,
            None if Trunk::parse(&image.bytes, geometry, horizon).is_some() => Kind::FreelistTrunk,
            None if u32_at(&image.bytes, 0).is_some_and(|link| link <= horizon) => Kind::Overflow,
            None => Kind::Garbage,
        };
        let unused = btree.as_ref().map(unused_of_btree);
        Entry {
            kind,
            cells: btree.map(|it| it.header.cell_count),
            first_rowid: btree.and_then(|it| it.cells().next()?.rowid),
            last_rowid: btree.and_then(|it| it.cells().next_back()?.rowid),
            unused,
            fill: unused.map(|unused| fill(geometry.usable(), unused)),
            origin: self.origin(page, place),
            crc32: Some(crc32fast::hash(&image.bytes[..image.present])),
            ..entry
        }
    }

    fn kind(&self, page: PageNo, image: Option<&Image<'_>>) -> Kind {
        let pages = &self.survey.pages;
        let summary = pages.summary(page);
        // With no row to lead to it, an overflow page shows only by its link and by having content.
        let is_linked = || {
            let has_content = image.is_some_and(|image| image.bytes[4..12].iter().any(|&byte| byte != 0));
            summary.link <= pages.horizon() && has_content
        };
        match (summary.look, pages.usage(page), pages.kind(page)) {
            (Look::Missing, ..) => Kind::Missing,
            (Look::LockByte, ..) => Kind::LockByte,
            (Look::PointerMap, ..) => Kind::PointerMap,
            (_, Use::Trunk, _) => Kind::FreelistTrunk,
            (_, Use::Free, _) => Kind::FreelistLeaf,
            // Zeros are a value like any other, unless something is known against them.
            (Look::Zeroed, Use::Overflow, _) if !self.findings_on(page).is_empty() => Kind::Zeroed,
            (_, Use::Overflow, _) => Kind::Overflow,
            (_, _, Some(kind)) => kind.into(),
            (Look::Zeroed, ..) => Kind::Zeroed,
            (Look::Damaged(kind), Use::Tree, _) => kind.into(),
            (Look::Other, Use::Unowned | Use::Stale, _) if is_linked() => Kind::Overflow,
            _ => Kind::Garbage,
        }
    }

    fn state(&self, page: PageNo, kind: Kind, findings: &[Code]) -> State {
        use Code::*;
        let pages = &self.survey.pages;
        let owned = pages.ownership(page);
        let is_flawed = |code: &Code| {
            let is_elsewhere = matches!(code, PagesDetached | PagesUnowned | TableUnnamed | FileTruncated | RowsLost);
            code.severity() > Severity::Info && !is_elsewhere
        };
        let flawed = findings.iter().any(is_flawed) || pages.damaged.contains_key(&page);
        let is_past_end = pages.stated_count.is_some_and(|count| page.get() > count) && owned.owner().is_none();
        let is_cut_off = || {
            let root = owned.owner().and_then(|id| self.survey.trees.get(id)).and_then(|tree| tree.root);
            self.detached.contains(&page) || (owned.parent.is_none() && page != PageNo::FIRST && root != Some(page))
        };
        match (kind, owned.usage) {
            (_, Use::Free) if !flawed => State::Unused,
            (Kind::LockByte, _) => State::Unused,
            _ if is_past_end && !flawed => State::Unused,
            (Kind::Zeroed | Kind::Garbage | Kind::Missing, _) | (_, Use::Lost) => State::Lost,
            (_, Use::Stale) if self.survey.weighings.copies.contains_key(&page) => State::Lost,
            _ if flawed || !pages.pager.is_certain(page) => State::Damaged,
            (Kind::PointerMap, _) => State::Sound,
            (_, Use::Trunk) => State::Unused,
            (_, Use::Unowned | Use::Stale) => State::Unowned,
            (_, Use::Tree) if is_cut_off() => State::Detached,
            _ => State::Sound,
        }
    }

    fn unused(&self, page: PageNo, kind: Kind, image: &Image<'_>) -> Option<usize> {
        let (pages, geometry) = (&self.survey.pages, &self.survey.pages.pager.geometry);
        if kind == Kind::Overflow {
            return self.unused_of_overflow(page);
        }
        pages.summary(page).sound_kind().filter(|_| kind <= Kind::IndexInterior)?;
        BtreePage::parse(&image.bytes, header_offset(page), geometry).as_ref().map(unused_of_btree)
    }

    /// Only the last page of a chain has room, and only its cell knows how much.
    fn unused_of_overflow(&self, page: PageNo) -> Option<usize> {
        let pages = &self.survey.pages;
        if pages.summary(page).link != 0 {
            return Some(0);
        }
        let upward = std::iter::successors(Some(page), |&page| pages.ownership(page).parent);
        let first = upward.take_while(|&it| pages.usage(it) == Use::Overflow).take(pages.count() as usize).last()?;
        let starts_there = |btree: &BtreePage<'_>| btree.cells().find(|cell| cell.overflow == Some(first.get()));
        let cell = pages.with_btree(pages.ownership(first).parent?, starts_there)?;
        let capacity = pages.pager.geometry.overflow_capacity();
        Some((capacity - (cell.payload_len - cell.local_len) % capacity) % capacity)
    }
}

fn unused_of_btree(btree: &BtreePage<'_>) -> usize {
    let freed: usize = btree.freeblocks().map(|block| block.end - block.start).sum();
    btree.header.content_start - btree.pointer_array().end + freed + btree.header.fragments
}

/// In percent.
fn fill(usable: usize, unused: usize) -> usize {
    (usable.saturating_sub(unused) * 100 + usable / 2) / usable
}

/// A finding for each page of the main file whose zeros stand for a read error.
fn unreadable_pages(survey: &Survey) -> impl Iterator<Item = Finding> {
    let pager = &survey.pages.pager;
    let has_errors = !pager.main().unreadable().is_empty();
    PageNo::up_to(survey.pages.count()).take_while(move |_| has_errors).filter_map(|page| {
        let (offset, bytes) = pager.unreadable_bytes(page)?;
        let message = format!(
            "bytes {} to {} of this page could not be read, and are shown as zeros",
            bytes.start,
            bytes.end - 1
        );
        Some(Finding::new(Code::SourceUnreadable, message).page(page).offset(offset))
    })
}

fn broken_chains(survey: &Survey) -> impl Iterator<Item = Finding> {
    let mut faults: Vec<_> = survey.pages.chains.iter().map(|(&(page, _), chain)| (page, chain.fault_at)).collect();
    faults.sort_unstable();
    faults.into_iter().filter_map(|(holder, fault)| {
        let message = format!("the overflow chain of a record on page {holder} goes wrong here");
        let finding = Finding::new(Code::OverflowBroken, message).page(fault.unwrap_or(holder));
        Some(finding.owner(survey.name(survey.pages.ownership(holder).owner()?)?))
    })
}
