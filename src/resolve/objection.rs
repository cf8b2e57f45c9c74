//! What can speak against a log, be it a WAL or a journal.

use foldhash::HashSet;

use crate::btree::{BtreePage, PageKind};
use crate::format::{HEADER_LEN, Header, Image, PageNo};
use crate::pager::{Pager, Place};
use crate::thresholds::LEFT_BY_ITS_OWN_LOG;

/// Why a log is set aside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Objection {
    pub is_foreign: bool,
    /// It provably holds nothing newer than the main file.
    pub is_proved: bool,
    pub reason: &'static str,
}

impl Objection {
    pub const OTHER_PAGE_SIZE: Self = Self { is_foreign: true, is_proved: true, reason: "its pages have another size" };
    pub const OTHER_SCHEMA: Self = Self { reason: "its page 1 holds another schema", ..Self::OTHER_PAGE_SIZE };
    pub const OTHER_LAYOUT: Self =
        Self { reason: "its pages reserve another number of bytes", ..Self::NO_TABLE_IN_COMMON };
    pub const NO_TABLE_IN_COMMON: Self =
        Self { is_foreign: true, is_proved: false, reason: "its schema has no table in common with the main file's" };
    pub const MISFIT: Self =
        Self { is_foreign: false, is_proved: false, reason: "its pages contradict those of the main file" };
    pub const CUTS_OFF_TABLES: Self = Self {
        reason: "it would cut off most of the main file, whose header can no longer vouch for it",
        ..Self::MISFIT
    };

    pub fn outdated(reason: &'static str) -> Self {
        Self { is_foreign: false, is_proved: true, reason }
    }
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
    cuts_much.then_some(Objection::CUTS_OFF_TABLES)
}
