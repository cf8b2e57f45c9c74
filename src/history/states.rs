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

    /// How many cells can be read on a page after a commit.
    pub fn cell_count(&self, page: PageNo, commit: u32) -> usize {
        let Some(image) = self.commits.page(page, commit) else { return 0 };
        BtreePage::parse(&image.bytes, header_offset(page), self.geometry(commit)).map_or(0, |it| it.cells().count())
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
        let mut ends_in_wiped_page = false;
        while record.len() < cell.payload_len {
            let image = self.page(PageNo::new(next?).filter(|&page| seen.insert(page))?, row.state)?;
            let wanted = self.geometry(row.state.commit).overflow_capacity().min(cell.payload_len - record.len());
            record.to_mut().extend_from_slice(image.bytes.get(4..4 + wanted)?);
            ends_in_wiped_page = wanted > size_of::<u32>() && image.bytes.iter().all(|&byte| byte == 0);
            next = u32_at(&image.bytes, 0);
        }
        let mut fields = Vec::new();
        parse_fields(&record, cell.payload_len, &mut fields).then_some(())?;
        let values: Vec<_> =
            fields.iter().map(|field| field.value(&record).map(Value::into_owned)).collect::<Option<_>>()?;
        // A blob may be padded with zeros, but a text is not.
        let is_wiped = |value: &Value<'_>| matches!(value, Value::Text(text) if text.ends_with(&[0; 4]));
        Some(values).filter(|values| !(ends_in_wiped_page && values.iter().any(is_wiped)))
    }
}
