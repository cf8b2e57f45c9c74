//! A database while it is being damaged.

use std::ops::Range;

use super::{Damage, Fill};
use crate::build::Moment;
use crate::{Choices, Ending, Page, PageKind, Role, Truth, logs};

/// Where the committed bytes of a page start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    Main(usize),
    Wal(usize),
    Journal(usize),
    Nowhere,
}

/// Bytes to replace once everything else is done. Offsets are those of the healthy file.
pub(super) struct Splice {
    pub removed: Range<usize>,
    pub inserted: Vec<u8>,
}

pub(super) struct Site<'a> {
    pub truth: &'a Truth,
    pub choices: &'a mut Choices,
    pub main: Vec<u8>,
    pub wal: Option<Vec<u8>>,
    pub journal: Option<Vec<u8>>,
    /// For each page.
    pub homes: Vec<Home>,
    pub splices: Vec<Splice>,
    /// `LfToCrlf` or `CrlfToLf`, which comes after the splices.
    pub conversion: Option<Damage>,
    /// `MissingMain` or `EmptyMain`, which comes last.
    pub removal: Option<Damage>,
    /// Bytes of schema rows that are changed, but can be mended from the rest of their row.
    pub mendable: Vec<Range<usize>>,
    pub second_writer: Vec<Moment>,
}

impl<'a> Site<'a> {
    pub fn new(truth: &'a Truth, choices: &'a mut Choices) -> Self {
        let (files, size) = (truth.files.clone(), truth.layout.page_size);
        let mut homes: Vec<_> = (0..truth.layout.pages.len()).map(|index| Home::Main(index * size)).collect();
        let frames = logs::committed_frames(files.wal.as_deref().unwrap_or_default(), size);
        let records = logs::replayed_pages(files.journal.as_deref().unwrap_or_default(), size);
        let in_wal = frames.iter().map(|frame| (frame.page, Home::Wal(frame.offset + logs::FRAME_HEADER)));
        for (page, home) in in_wal.chain(records.into_iter().map(|(page, offset)| (page, Home::Journal(offset)))) {
            if let Some(slot) = homes.get_mut(page as usize - 1) {
                *slot = home;
            }
        }
        Self {
            truth,
            choices,
            main: files.main.unwrap_or_default(),
            wal: files.wal,
            journal: files.journal,
            homes,
            splices: Vec::new(),
            conversion: None,
            removal: None,
            mendable: Vec::new(),
            second_writer: Vec::new(),
        }
    }

    /// `None` if the database has nothing that this damage could hit.
    pub fn apply(&mut self, damage: Damage) -> Option<()> {
        use Damage::*;
        let any_log = matches!(damage, MissingMain | EmptyMain) && self.truth.ending != Ending::Closed;
        let any_wal = damage.needs() == Some(Ending::PendingWal) && self.truth.ending == Ending::ResetWal;
        if !any_log && !any_wal && damage.needs().is_some_and(|needed| needed != self.truth.ending) {
            return None;
        }
        match damage {
            Header(fill) => self.overwrite(0..100, fill),
            HeaderField(field) => self.falsify(field),
            CustomMagic => self.put(0, b"Acme notes v2.0\0"),
            Root { table, fill } => self.ruin_root(table, fill),
            InteriorPages(fill) => self.ruin_interior(fill),
            ChildPointer(pointer) => self.misdirect(pointer),
            Leaves { table, count, fill } => self.ruin_some(self.leaves(table), count, fill),
            IndexPages { count, fill } => self.ruin_some(self.pages(|page| self.is_index(page)), count, fill),
            SearchPages { count, fill } => {
                self.ruin_some(self.pages(|page| self.role(page) == Some(Role::SearchIndex)), count, fill)
            }
            FreelistTrunk(fill) => self.ruin_some(self.pages(|page| page.kind == PageKind::FreelistTrunk), 1, fill),
            FreelistForgotten => self.page(1).and_then(|_| self.overwrite(32..40, Fill::Zeros)),
            FreelistClaimsLeaf => self.free_a_leaf(),
            PointerMap(fill) => self.ruin_some(self.pages(|page| page.kind == PageKind::PointerMap), 1, fill),
            FirstPage(fill) => self.ruin_run(1, 1, fill),
            FirstPageReplaced => self.copy_leaf_over(Some(1)),
            FileStart { pages, fill } => self.ruin_run(1, pages, fill),
            SchemaLeaf(fill) => self.ruin_schema_leaf(fill),
            DuplicateSchemaRow => self.duplicate_schema_row(),
            DanglingSchemaRow => self.add_dangling_index(),
            SchemaText => self.garble_keyword(),
            SchemaRoot => self.falsify_root(),
            PageHeader(fill) => self.ruin_in_leaf(fill, |_| 0..8),
            CellPointers(fill) => self.ruin_in_leaf(fill, |page| 8..8 + 2 * page.cells),
            TornSector(fill) => self.tear_sector(fill),
            OverflowPage(fill) => self.ruin_some(self.overflow_pages(), 1, fill),
            OverflowLink => self.cut_link(),
            BitFlip => self.flip_bit(),
            DeadRun { pages, fill } => self.ruin_any_run(pages, fill),
            StrayWrite { offset, len, fill } => self.write_astray(offset, len, fill),
            PageCopy => self.copy_leaf_over(None),
            MisdirectedWrite => self.misdirect_write(),
            SwappedRoots => self.swap_roots(),
            LostWrites { count } => self.revert(count, |site, page| site.role(page) == Some(Role::Data)),
            TornCopy => self.tear_copy(),
            NewHead => self.tear_tail(),
            TwoWriters => self.interleave_writers(),
            StaleIndex => self.revert(usize::MAX, Self::is_index),
            StaleSearch => self.revert(usize::MAX, |site, page| site.role(page) == Some(Role::SearchIndex)),
            Truncation { percent, mid_page } => self.truncate(percent, mid_page),
            JunkPrefix { len } => self.splice(Some(0), 0, len),
            InsertedBytes { len } => self.splice(None, 0, len),
            RemovedBytes { len } => self.splice(None, len, 0),
            LfToCrlf | CrlfToLf => self.convert(damage),
            Encrypted => self.overwrite(0..self.main.len(), Fill::Noise),
            WalHeader(fill) => self.ruin_wal(0..32, fill),
            WalChecksum => self.ruin_wal_checksum(),
            WalSupersededFrame => self.ruin_superseded_frame(),
            WalFrame(fill) => self.ruin_frame(fill),
            WalCut => self.cut_wal(),
            StaleWal | StaleJournal => self.plant_log(self.truth.stale_log.clone()),
            ForeignWal | ForeignJournal => self.plant_log(self.foreign_log()),
            JournalHeader => self.ruin_journal(0..28, Fill::Noise),
            JournalRecord(fill) => self.ruin_record(fill),
            MissingMain | EmptyMain => self.remove_main(damage),
        }
    }

    /// The page, unless a log holds its committed bytes, so that damage to the main file would miss it.
    pub fn page(&self, number: u32) -> Option<&'a Page> {
        let home = Home::Main(self.truth.layout.span(number).start);
        (self.homes.get(number as usize - 1) == Some(&home)).then(|| self.truth.layout.page(number))
    }

    pub fn pages(&self, wanted: impl Fn(&Page) -> bool) -> Vec<&'a Page> {
        (1..=self.homes.len() as u32).filter_map(|number| self.page(number)).filter(|page| wanted(page)).collect()
    }

    pub fn role(&self, page: &Page) -> Option<Role> {
        Some(self.truth.contents.tables.get(page.owner.as_ref()?)?.role)
    }

    pub fn is_index(&self, page: &Page) -> bool {
        self.role(page).is_none() && page.owner.as_deref().is_some_and(|owner| owner != crate::layout::SCHEMA)
    }

    /// Pages of the named table, or of any that holds data.
    pub fn table_pages(&self, table: Option<&str>, wanted: impl Fn(&Page) -> bool) -> Vec<&'a Page> {
        let owned = |page: &Page| table.map_or(self.role(page) == Some(Role::Data), |_| page.owner.as_deref() == table);
        self.pages(|page| owned(page) && wanted(page))
    }

    pub fn leaves(&self, table: Option<&str>) -> Vec<&'a Page> {
        self.table_pages(table, |page| page.kind.is_leaf() && page.cells > 0)
    }

    /// Writes into the main file. `None` if that changes nothing.
    pub fn put(&mut self, at: usize, bytes: &[u8]) -> Option<()> {
        replace(&mut self.main, at, bytes)
    }

    pub fn overwrite(&mut self, range: Range<usize>, fill: Fill) -> Option<()> {
        let bytes = fill.bytes(range.len(), self.choices);
        self.put(range.start, &bytes)
    }
}

/// Writes as much of `bytes` as fits. `None` if that changes nothing.
pub(super) fn replace(file: &mut [u8], at: usize, bytes: &[u8]) -> Option<()> {
    let rest = file.get_mut(at..)?;
    let len = rest.len().min(bytes.len());
    (rest[..len] != bytes[..len]).then(|| rest[..len].copy_from_slice(&bytes[..len]))
}
