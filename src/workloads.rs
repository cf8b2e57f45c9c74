//! Single stages of a salvage, for `benches/parts.rs`. This is not part of the API.

use std::path::Path;
use std::sync::Arc;

use crate::btree::{BtreePage, header_offset, parse_fields};
use crate::error::Result;
use crate::format::{Encoding, Geometry, PageNo, PageSize};
use crate::plan::{Plan, RecoveryOptions};
use crate::resolve::Resolved;
use crate::salvage::{WriteOptions, write};
use crate::schema::{Schema, read_script};
use crate::source::{ReadOptions, Source};
use crate::wal::{Journal, Wal};

/// Checks each b-tree page of a database and decodes its records. Returns the number of values.
pub fn parse_pages(image: &[u8], page_size: u32) -> usize {
    let Some(geometry) = PageSize::new(page_size).map(Geometry::plain) else { return 0 };
    let (mut fields, mut values) = (Vec::new(), 0);
    for (index, bytes) in image.chunks(geometry.page_size.bytes()).enumerate() {
        let Some(page) = BtreePage::parse(bytes, header_offset(PageNo::from_index(index)), &geometry) else { continue };
        page.tiles(|cell| {
            let record = cell.local(page.bytes);
            parse_fields(record, cell.payload_len, &mut fields);
            values += fields.iter().filter_map(|field| std::hint::black_box(field.value(record))).count();
        });
    }
    values
}

/// Returns the number of frames.
pub fn parse_wal(bytes: &Vec<u8>) -> usize {
    Wal::parse(bytes, None).map_or(0, |wal| wal.frames.len())
}

/// Returns the number of records.
pub fn parse_journal(bytes: &Vec<u8>) -> usize {
    Journal::parse(bytes, None).map_or(0, |journal| journal.records.len())
}

/// Returns the number of objects.
pub fn parse_schema(script: &str) -> usize {
    Schema::build(read_script(script).entries, Encoding::Utf8).0.objects().count()
}

/// A database in memory, with its plan.
pub struct Subject {
    source: Arc<Source>,
    plan: Plan,
}

impl Subject {
    pub fn new(image: Vec<u8>) -> Result<Self> {
        let source = Arc::new(Source::from_bytes(image, None, None));
        Ok(Self { plan: Plan::build(source.clone(), &RecoveryOptions::default(), &())?, source })
    }

    /// Returns the number of pages.
    pub fn survey(&self) -> Result<u32> {
        Ok(Resolved::of(&self.source, &ReadOptions::default(), &())?.survey.pages.count())
    }

    /// Surveys it again, and reads every row. Returns the number of cells.
    pub fn plan(&self) -> Result<u64> {
        Ok(Plan::build(self.source.clone(), &RecoveryOptions::default(), &())?.cell_counts().seen)
    }

    /// Writes and checks an output in the empty file at `path`. Returns the number of rows.
    pub fn write(&self, path: &Path) -> Result<u64> {
        let (work_dir, threads) = (crate::platform::folder_of(path), rayon::current_num_threads());
        let options =
            WriteOptions { shown_as: path, chunk_size: None, work_dir, threads, extensions: &[], orphans_aside: false };
        Ok(write(&self.plan, path, &options, &())?.rows.values().sum())
    }
}
