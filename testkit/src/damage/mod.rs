//! The kinds of damage, and what each does to a database's promises.

mod ages;
mod fill;
mod logs;
mod moves;
mod pages;
mod remains;
mod schema;
mod second_writer;
mod site;
mod wreck;

pub use fill::Fill;
pub(crate) use remains::Remains;
pub use wreck::Wreck;

use crate::{Choices, Ending};

/// A header field that is given a wrong but legal value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderField {
    PageSize,
    PageCount,
    Encoding,
    ReservedBytes,
}

/// Where a damaged child pointer leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointer {
    Zero,
    PastTheEnd,
    Cycle,
    OtherTree,
}

/// One thing that can happen to a database. Where `table` is `None`, one is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// The first 100 bytes are overwritten.
    Header(Fill),
    HeaderField(HeaderField),
    /// The magic string is an application's own.
    CustomMagic,
    /// The interior root of a rowid table is overwritten.
    Root {
        table: Option<&'static str>,
        fill: Fill,
    },
    /// Every interior page of one rowid table is overwritten.
    InteriorPages(Fill),
    ChildPointer(Pointer),
    Leaves {
        table: Option<&'static str>,
        count: usize,
        fill: Fill,
    },
    IndexPages {
        count: usize,
        fill: Fill,
    },
    /// Pages of a full-text index are overwritten.
    SearchPages {
        count: usize,
        fill: Fill,
    },
    FreelistTrunk(Fill),
    /// The header no longer points to the freelist.
    FreelistForgotten,
    /// The freelist lists a leaf that is in use.
    FreelistClaimsLeaf,
    PointerMap(Fill),
    FirstPage(Fill),
    /// Page 1 holds a copy of a table's leaf.
    FirstPageReplaced,
    FileStart {
        pages: usize,
        fill: Fill,
    },
    /// A leaf of a schema that has several is overwritten.
    SchemaLeaf(Fill),
    DuplicateSchemaRow,
    /// The schema lists an index of a table that does not exist.
    DanglingSchemaRow,
    /// A keyword of a CREATE TABLE is garbled.
    SchemaText,
    /// A table's schema row names the wrong root.
    SchemaRoot,
    /// The header of a leaf is overwritten.
    PageHeader(Fill),
    /// The cell pointers of a leaf are overwritten.
    CellPointers(Fill),
    /// 512 bytes of a leaf, or half of a page that small, are overwritten.
    TornSector(Fill),
    OverflowPage(Fill),
    /// The link from one overflow page to the next is zeroed.
    OverflowLink,
    /// One bit in the last byte of a row is flipped.
    BitFlip,
    /// Neighbouring pages after the first are overwritten.
    DeadRun {
        pages: usize,
        fill: Fill,
    },
    /// Another writer's bytes land at this offset, or at any after page 1.
    StrayWrite {
        offset: Option<usize>,
        len: usize,
        fill: Fill,
    },
    /// A leaf is overwritten by a copy of another.
    PageCopy,
    /// A page in use, of any kind, is also written over another.
    MisdirectedWrite,
    /// The roots of two tables of different shapes change places.
    SwappedRoots,
    /// Leaves keep their bytes from the older copy.
    LostWrites {
        count: usize,
    },
    /// The first part of the file is from the older copy.
    TornCopy,
    /// The last part of the file is from the older copy, and may end where that did.
    NewHead,
    /// A second process goes on from the older copy, and its checkpoint falls among those of the first.
    TwoWriters,
    /// The leaves of an index keep their bytes from the older copy.
    StaleIndex,
    /// The leaves of a full-text index keep their bytes from the older copy.
    StaleSearch,
    /// The file is cut to this share of its pages, and perhaps part of the next.
    Truncation {
        percent: usize,
        mid_page: bool,
    },
    JunkPrefix {
        len: usize,
    },
    InsertedBytes {
        len: usize,
    },
    RemovedBytes {
        len: usize,
    },
    LfToCrlf,
    CrlfToLf,
    /// The whole file is noise.
    Encrypted,
    WalHeader(Fill),
    /// The stored sum of a frame in the middle is overwritten.
    WalChecksum,
    /// The data of a frame that a later one replaces is damaged.
    WalSupersededFrame,
    /// The newest frame of a page, before the last transaction, is overwritten with its header.
    WalFrame(Fill),
    /// The WAL ends inside its last commit frame.
    WalCut,
    /// A WAL that was checkpointed long ago is put back.
    StaleWal,
    ForeignWal,
    /// A hot journal's first header is noise.
    JournalHeader,
    /// One of a hot journal's pages is overwritten.
    JournalRecord(Fill),
    /// The hot journal of a transaction that ended long ago is put back.
    StaleJournal,
    ForeignJournal,
    /// Only the log is left.
    MissingMain,
    EmptyMain,
}

/// What a kind of damage means for a salvage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    /// The bytes of every row survive.
    pub lossless: bool,
    /// On its own, it leaves the evidence that nothing was lost, so a salvage must be complete.
    pub provable: bool,
}

impl Damage {
    pub fn traits(&self) -> Traits {
        use Damage::*;
        let lossy = Traits { lossless: false, provable: false };
        let lossless = Traits { lossless: true, ..lossy };
        match self {
            Header(_)
            | HeaderField(_)
            | CustomMagic
            | Root { .. }
            | InteriorPages(_)
            | ChildPointer(_)
            | IndexPages { .. }
            | SearchPages { .. }
            | FreelistTrunk(_)
            | FreelistForgotten
            | FreelistClaimsLeaf
            | PointerMap(_)
            | DuplicateSchemaRow
            | DanglingSchemaRow
            | JunkPrefix { .. }
            | LfToCrlf
            | WalHeader(_)
            | WalChecksum
            | WalSupersededFrame => Traits { provable: true, ..lossless },
            FirstPage(_) | FirstPageReplaced | SchemaLeaf(_) | SchemaText | SchemaRoot | PageHeader(_)
            | CellPointers(_) | SwappedRoots | ForeignWal | ForeignJournal | JournalHeader => lossless,
            StaleIndex | StaleSearch | StaleWal | StaleJournal => lossless,
            Leaves { .. }
            | OverflowLink
            | PageCopy
            | MisdirectedWrite
            | Truncation { .. }
            | Encrypted
            | MissingMain
            | EmptyMain
            | LostWrites { .. }
            | TornCopy
            | NewHead
            | TwoWriters
            | WalFrame(_)
            | WalCut
            | JournalRecord(_)
            | FileStart { .. }
            | TornSector(_)
            | OverflowPage(_)
            | BitFlip
            | DeadRun { .. }
            | StrayWrite { .. }
            | InsertedBytes { .. }
            | RemovedBytes { .. }
            | CrlfToLf => lossy,
        }
    }

    /// How the application must have left its files for this to happen, if that matters.
    pub fn needs(&self) -> Option<Ending> {
        use Damage::*;
        match self {
            WalHeader(_) | WalChecksum | WalSupersededFrame | WalFrame(_) | WalCut | MissingMain | EmptyMain => {
                Some(Ending::PendingWal)
            }
            StaleWal | ForeignWal | TwoWriters => Some(Ending::Checkpointed),
            JournalHeader | JournalRecord(_) => Some(Ending::HotJournal),
            StaleJournal | ForeignJournal => Some(Ending::Closed),
            _ => None,
        }
    }

    /// The name of the kind, without its parameters.
    pub fn name(&self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphabetic).collect()
    }

    /// One of every kind that leaves something to salvage, with parameters drawn from `choices`.
    pub fn catalogue(choices: &mut Choices) -> Vec<Self> {
        [&Self::basic_kinds(choices)[..], &Self::misplaced_pages()].concat()
    }

    /// Kinds that leave only sound pages, and so are the hardest to notice. [`crate::Scenario`] draws them more often.
    pub fn misplaced_pages() -> [Self; 3] {
        [Self::MisdirectedWrite, Self::NewHead, Self::TwoWriters]
    }

    fn basic_kinds(choices: &mut Choices) -> Vec<Self> {
        use self::{HeaderField as Field, Pointer as To};
        use Damage::*;
        let fill = choices.among(&[Fill::Zeros, Fill::Zeros, Fill::Noise, Fill::Noise, Fill::Ones, Fill::LogText]);
        let (count, len) = (choices.within(1..=3), choices.among(&[1, 3, 64, 512, 777]));
        vec![
            Header(fill),
            HeaderField(choices.among(&[Field::PageSize, Field::PageCount, Field::Encoding, Field::ReservedBytes])),
            CustomMagic,
            Root { table: None, fill },
            InteriorPages(fill),
            ChildPointer(choices.among(&[To::Zero, To::PastTheEnd, To::Cycle, To::OtherTree])),
            Leaves { table: None, count, fill },
            IndexPages { count, fill },
            SearchPages { count, fill },
            FreelistTrunk(fill),
            FreelistForgotten,
            FreelistClaimsLeaf,
            PointerMap(fill),
            FirstPage(fill),
            FirstPageReplaced,
            FileStart { pages: count + 1, fill },
            SchemaLeaf(fill),
            DuplicateSchemaRow,
            DanglingSchemaRow,
            SchemaText,
            SchemaRoot,
            PageHeader(fill),
            CellPointers(fill),
            TornSector(fill),
            OverflowPage(fill),
            OverflowLink,
            BitFlip,
            DeadRun { pages: 3 * count, fill },
            StrayWrite { offset: None, len: 60 * count, fill: choices.among(&[Fill::TlsRecord, Fill::LogText]) },
            PageCopy,
            SwappedRoots,
            LostWrites { count },
            TornCopy,
            StaleIndex,
            StaleSearch,
            Truncation { percent: choices.within(40..=98), mid_page: choices.one_in(2) },
            JunkPrefix { len },
            InsertedBytes { len },
            RemovedBytes { len },
            LfToCrlf,
            CrlfToLf,
            WalHeader(fill),
            WalChecksum,
            WalSupersededFrame,
            WalFrame(fill),
            WalCut,
            StaleWal,
            ForeignWal,
            JournalHeader,
            JournalRecord(fill),
            StaleJournal,
            ForeignJournal,
            MissingMain,
            EmptyMain,
        ]
    }

    /// Up to `count` different kinds other than [`Self::misplaced_pages`], and an ending under which they can all happen.
    pub fn random(count: usize, choices: &mut Choices) -> (Vec<Self>, Ending) {
        let catalogue = Self::basic_kinds(choices);
        let mut kinds = choices.several(count, catalogue);
        let ending = kinds.iter().find_map(Self::needs).unwrap_or_else(|| choices.among(&Ending::ALL));
        kinds.retain(|kind| kind.needs().is_none_or(|needed| needed == ending));
        (kinds, ending)
    }
}
