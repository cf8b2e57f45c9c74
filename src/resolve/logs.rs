//! Choosing which logs to replay. SQLite's reading is the default. Nothing ties a log to its database, so setting one
//! aside takes a contradiction that SQLite's reading has and ours has not.

use foldhash::HashSet;

use super::{Attempts, journal, wal};
use crate::btree::{BtreePage, PageKind};
use crate::format::{HEADER_LEN, Header, PageNo};
use crate::pager::{Image, Pager, Place, Replay};
use crate::source::{ReadOptions, Sidecar};
use crate::thresholds::LEFT_BY_ITS_OWN_LOG;

#[derive(Default)]
pub struct LogChoice {
    pub replay: Replay,
    pub against_wal: Option<Objection>,
    pub against_journal: Option<Objection>,
}

/// Why a log is set aside.
#[derive(Clone, Copy)]
pub struct Objection {
    pub is_foreign: bool,
    /// It provably holds nothing newer than the main file.
    pub is_proved: bool,
    pub reason: &'static str,
}

impl Objection {
    pub const OTHER_PAGE_SIZE: Self = Self { is_foreign: true, is_proved: true, reason: "its pages have another size" };
    pub const OTHER_SCHEMA: Self = Self { reason: "its page 1 holds another schema", ..Self::OTHER_PAGE_SIZE };
    pub const NO_TABLE_IN_COMMON: Self =
        Self { is_foreign: true, is_proved: false, reason: "its schema has no table in common with the main file's" };
    pub const MISFIT: Self =
        Self { is_foreign: false, is_proved: false, reason: "its pages contradict those of the main file" };

    pub fn outdated(reason: &'static str) -> Self {
        Self { is_foreign: false, is_proved: true, reason }
    }
}

/// The error names a reading that must be tried first.
pub fn choose(main: &Pager, options: &ReadOptions, attempts: &Attempts<'_>) -> Result<LogChoice, Replay> {
    let [wal_is_named, journal_is_named] = [&options.wal, &options.journal].map(|it| matches!(it, Sidecar::Path(_)));
    let (rolls_back, against_journal) = journal::by_its_headers(main, journal_is_named);
    let without_wal = Replay { journal: rolls_back, ..Replay::default() };
    let (replay, against_wal) = wal::choose(main, without_wal, wal_is_named, attempts)?;
    let (replay, against_journal) = match against_journal {
        None if !(rolls_back && journal_is_named) => journal::by_its_fit(main, replay, attempts)?,
        objection => (replay, objection),
    };
    let foreign = against_wal.iter().chain(&against_journal).any(|objection| objection.is_foreign);
    let replay = Replay { foreign, ..replay };
    attempts.get(replay).map(|_| LogChoice { replay, against_wal, against_journal })
}

/// The main file's page 1, if its header can be believed.
pub fn sound_first_page(main: &Pager) -> Option<(Image<'_>, Header)> {
    let image = main.image(PageNo::FIRST, Place::Main)?;
    let header = Header::new(&image.bytes);
    let is_sound = header.has_sound_layout() && header.has_sound_settings() && header.page_count().is_some();
    is_sound.then_some((image, header))
}

/// Whether two images of page 1 that claim the same version of the schema hold different ones.
pub fn schemas_differ(main: &Pager, a: &Image<'_>, b: &Image<'_>) -> bool {
    let rows = |image: &Image<'_>| {
        let page = BtreePage::parse(&image.bytes, HEADER_LEN, &main.geometry)
            .filter(|page| page.kind == PageKind::TableLeaf && page.tiles(|_| ()))?;
        Some(page.cells().map(|cell| cell.local(page.bytes).to_vec()).collect::<HashSet<_>>())
    };
    let same_version = Header::new(&a.bytes).schema_cookie() == Header::new(&b.bytes).schema_cookie();
    same_version && rows(a).zip(rows(b)).is_some_and(|(a, b)| !a.is_empty() && a.is_disjoint(&b))
}

/// Another database's log would cut the file down to that one's size. VACUUM does too, but not beside a damaged header.
pub fn cuts_off_tables(main: &Pager, size: u32) -> Option<Objection> {
    let cut_off = (size..main.page_count()).filter_map(|index| main.page(PageNo::from_index(index as usize)));
    let is_sound =
        |image: &Image<'_>| BtreePage::parse(&image.bytes, 0, &main.geometry).is_some_and(|page| page.tiles(|_| ()));
    let cuts_much =
        !LEFT_BY_ITS_OWN_LOG.is_reached(size, main.page_count()) && cut_off.filter(is_sound).nth(1).is_some();
    let reason = "it would cut off most of the main file, whose header can no longer vouch for it";
    cuts_much.then_some(Objection { reason, ..Objection::MISFIT })
}
