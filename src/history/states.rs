//! Reading pages and records as they were after any commit.

use std::borrow::Cow;

use crate::btree::{BtreePage, Cell, header_offset, parse_fields};
use crate::format::{FileSettings, Geometry, Image, PageNo, Value, u32_at};
use crate::pager::Commits;

/// The database after one commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct State {
    pub commit: u32,
    /// A lost page is read as the first commit that wrote it left it. Without this a lost schema would hide every table.
    pub looks_ahead: bool,
}

/// Where a row's cell lies in one state.
#[derive(Clone, Copy, Debug)]
pub struct StoredRow {
    pub(super) state: State,
    pub(super) page: PageNo,
    pub(super) offset: u32,
}

pub(super) struct States {
    pub commits: Commits,
    pub settings: FileSettings,
    /// Those of the states before a VACUUM that reserved more bytes.
    early_geometries: Vec<Geometry>,
}

impl States {
    pub fn new(commits: Commits, settings: FileSettings) -> Self {
        let geometries = (0..commits.count()).map(|state| commits.geometry(state, settings.geometry));
        let early_geometries = geometries.take_while(|it| *it != settings.geometry).collect();
        Self { commits, settings, early_geometries }
    }

    pub fn geometry(&self, commit: u32) -> &Geometry {
        self.early_geometries.get(commit as usize).unwrap_or(&self.settings.geometry)
    }

    /// `None` unless every byte of it is known.
    pub fn page(&self, page: PageNo, state: State) -> Option<Image<'_>> {
        let later = || self.commits.page(page, self.commits.first_writer(page).filter(|_| state.looks_ahead)?);
        self.commits.page(page, state.commit).or_else(later).filter(Image::is_certain)
    }

    pub fn cell(&self, row: StoredRow) -> Option<(Image<'_>, Cell)> {
        let image = self.page(row.page, row.state)?;
        let page = BtreePage::parse(&image.bytes, header_offset(row.page), self.geometry(row.state.commit))?;
        let cell = page.cell_at(row.offset as usize)?;
        Some((image, cell))
    }

    /// The values that a record holds; `None` if any of it is lost.
    pub fn values(&self, row: StoredRow) -> Option<Vec<Value<'static>>> {
        let (image, cell) = self.cell(row)?;
        let mut record = Cow::Borrowed(cell.local(&image.bytes));
        let (mut next, mut seen) = (cell.overflow, foldhash::HashSet::default());
        while record.len() < cell.payload_len {
            let image = self.page(PageNo::new(next?).filter(|&page| seen.insert(page))?, row.state)?;
            let wanted = self.geometry(row.state.commit).overflow_capacity().min(cell.payload_len - record.len());
            // Zeros that a value has of its own hardly ever start just with a page.
            let is_wiped =
                wanted > size_of::<u32>() && record.last() != Some(&0) && image.bytes.iter().all(|&it| it == 0);
            record.to_mut().extend_from_slice(image.bytes.get(4..4 + wanted).filter(|_| !is_wiped)?);
            next = u32_at(&image.bytes, 0);
        }
        let mut fields = Vec::new();
        parse_fields(&record, cell.payload_len, &mut fields).then_some(())?;
        fields.iter().map(|field| field.value(&record).map(Value::into_owned)).collect()
    }
}
