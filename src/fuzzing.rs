//! Entries to the parsers for the targets in `fuzz/`. Each panics if a parser breaks its contract.

use std::hint::black_box;
use std::sync::Arc;

use crate::btree::{BtreePage, Datum, PageKind, find_cells, parse_fields, read_datums};
use crate::codec::{Cipher, Key, Material, Settings};
use crate::format::{
    ByteSource, Encoding, Geometry, HEADER_LEN, Image, PageNo, PageSize, printable, varint, varint_len,
};
use crate::pager::{Trunk, looks_like_pointer_map};
use crate::resolve::Resolved;
use crate::schema::{Entry, Schema, read_script, tokens};
use crate::source::{ReadOptions, Source};
use crate::survey::Survey;
use crate::wal::{Journal, Wal};

fn survey(main: &[u8], page_size: Option<u32>) -> Option<Survey> {
    let source = Arc::new(Source::from_bytes(main.to_vec(), None, None));
    Resolved::of(&source, &ReadOptions { page_size, ..ReadOptions::default() }, &()).ok().map(|it| it.survey)
}

/// A main file, with its page size inferred and then dictated.
pub fn geometry(main: &[u8]) {
    let dictated = 512 << (main.last().unwrap_or(&0) % 3);
    for wish in [None, Some(dictated)] {
        let Some(survey) = survey(main, wish) else { continue };
        let geometry = survey.catalog.settings.geometry;
        assert!(wish.is_none_or(|size| size == geometry.page_size.get()));
        assert!((480..=geometry.page_size.bytes()).contains(&geometry.usable()));
    }
}

/// One page, padded with zeros to the next page size, as every kind of b-tree page.
pub fn page(bytes: &[u8]) {
    let Some(size) = PageSize::all().find(|size| size.bytes() >= bytes.len()) else { return };
    let mut padded = bytes.to_vec();
    padded.resize(size.bytes(), 0);
    let geometry = Geometry::new(size, bytes.get(7).map_or(0, |byte| byte / 8)).unwrap_or(Geometry::plain(size));
    let header_at = if bytes.starts_with(b"S") { HEADER_LEN } else { 0 };
    let image = Image { bytes: padded.as_slice().into(), doubt: 0..0, unknown: &[], present: bytes.len() };
    for kind in [PageKind::TableLeaf, PageKind::TableInterior, PageKind::IndexLeaf, PageKind::IndexInterior] {
        if let Some(page) = BtreePage::parse_as(kind, &padded, header_at, &geometry) {
            for cell in page.cells() {
                assert!(cell.start < cell.local_start && cell.local_start + cell.local_len <= cell.end);
                assert!(cell.end <= geometry.usable());
                assert_eq!(cell.overflow.is_some(), cell.overflow_pages(&geometry) > 0);
            }
            assert!(page.freeblocks().is_sorted_by(|a, b| a.end <= b.start));
            assert!(!page.tiles(|_| ()) || page.cells().count() == page.header.cell_count);
        }
        if kind.has_records() {
            let cells = find_cells(&image, header_at, kind, &geometry, |_, _| true).cells;
            assert!(cells.is_sorted_by(|a, b| a.cell.start < b.cell.start));
            assert!(cells.iter().all(|found| found.cell.end <= geometry.usable()));
        }
    }
    black_box(looks_like_pointer_map(&padded[..geometry.usable()]));
    if let Some(trunk) = Trunk::parse(&padded, &geometry, u32::MAX) {
        assert!(trunk.used_len() <= geometry.usable());
    }
}

/// One record, whole and as the start of a longer one.
pub fn record(bytes: &[u8]) {
    if let Some((value, len)) = varint(bytes) {
        assert!(varint_len(value) <= len);
    }
    let mut fields = Vec::new();
    for total in [bytes.len(), i32::MAX as usize] {
        let is_sound = parse_fields(bytes, total, &mut fields);
        assert!(fields.is_sorted_by(|a, b| a.range().end == b.start));
        assert!(!is_sound || fields.last().is_some_and(|last| last.range().end == total));
        let mut datums = vec![Datum::Null; fields.len().max(1)];
        if total == bytes.len() && read_datums(bytes, &mut datums).is_some() {
            let values = datums.into_iter().map(|datum| Some(datum.into()));
            assert!(is_sound && values.eq(fields.iter().map(|field| field.value(bytes))));
        }
        for field in &fields {
            assert!(field.value(bytes).is_some() || field.range().end > bytes.len());
            for encoding in Encoding::ALL {
                let text = encoding.decode(bytes.get(field.range()).unwrap_or_default());
                assert!(!printable(&text).contains(char::is_control));
            }
        }
    }
}

/// SQL text, as a `--schema` script and as schema rows: a row to a line, with tabs between its four texts.
pub fn schema(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let spans: Vec<_> = tokens(&text).map(|token| token.span()).collect();
    assert!(spans.is_sorted_by(|a, b| a.end <= b.start));
    assert!(spans.into_iter().all(|span| text.get(span).is_some()));
    let row = |line: &str| {
        let mut texts = line.splitn(4, '\t');
        let [kind, name, table] = [(); 3].map(|()| texts.next().unwrap_or_default());
        Entry { damaged: line.ends_with('?'), ..Entry::new(kind, name, table, texts.next().map(str::to_owned)) }
    };
    for entries in [read_script(&crate::source::script_text(bytes)).entries, text.lines().map(row).collect()] {
        let (mut schema, _) = Schema::build(entries, Encoding::ALL[bytes.len() % 3]);
        for id in schema.tables().map(|(id, _)| id).collect::<Vec<_>>() {
            assert_eq!(schema.find(schema.name(id)), Some(id));
            assert!(schema.table(id).is_some_and(|it| it.indexes.iter().all(|&index| schema.index(index).is_some())));
            if schema.object(id).entry.damaged {
                schema.widen(id, 9);
            }
        }
    }
}

/// A write-ahead log alone.
pub fn wal(bytes: &[u8]) {
    let bytes = bytes.to_vec();
    for wal in [None, PageSize::new(512)].into_iter().filter_map(|hint| Wal::parse(&bytes, hint)) {
        assert!(wal.frames.iter().all(|frame| frame.data_offset + u64::from(wal.page_size.get()) <= bytes.size()));
        assert_eq!(wal.transactions().map(<[_]>::len).sum::<usize>(), wal.frames.len());
        assert!(wal.last_commit().is_none_or(|frame| frame.commit_size.is_some()));
        black_box(wal.doubtful_tail());
    }
}

/// A rollback journal alone.
pub fn journal(bytes: &[u8]) {
    let bytes = bytes.to_vec();
    for journal in [None, PageSize::new(512)].into_iter().filter_map(|hint| Journal::parse(&bytes, hint)) {
        let len = u64::from(journal.page_size.get()) + 4;
        assert!(journal.records.is_sorted_by(|a, b| a.data_offset + len < b.data_offset));
        assert!(journal.records.iter().all(|record| record.data_offset + len <= bytes.size()));
    }
}

/// A database as SQLCipher of this `version` stores it under a raw key. The image must have that version's geometry.
pub fn encrypted(image: &[u8], key: &Key, version: u8) -> Vec<u8> {
    let readings = key.readings().expect("the key is at hand");
    let [Material::Raw { key, .. }] = &*readings else { panic!("the key is raw") };
    let cipher = Settings::of_version(version).and_then(|settings| Cipher::new(settings, key, true));
    let (cipher, mut stored) =
        (cipher.expect("there is such a version").salted(*b"sixteen any byte", None), image.to_vec());
    for (index, page) in stored.chunks_mut(cipher.settings.page_size.bytes()).enumerate() {
        cipher.encrypt(PageNo::from_index(index), page).expect("the system has random numbers");
    }
    stored
}
