use std::collections::BTreeSet;

use sqlite_rescue_testkit::{
    Choices, Contents, Encoding, Ending, Files, Key, PageKind, Script, Settings, Truth, Vacuum,
};

use crate::{chat, random};

#[test]
fn the_layout_agrees_with_dbstat() {
    for (seed, ending) in (0..36).zip(Ending::ALL.into_iter().cycle()) {
        let truth = random(seed, ending);
        let ((listed, free), _) = Files::single(&truth.image).with_sqlite(|connection| {
            let mut pages =
                connection.prepare("SELECT pageno, name, pagetype, ncell, payload FROM dbstat ORDER BY 1").unwrap();
            let pages = pages.query_map([], |row| <(u32, String, String, u32, u32)>::try_from(row)).unwrap();
            let free: u32 = connection.pragma_query_value(None, "freelist_count", |row| row.get(0)).unwrap();
            (pages.map(Result::unwrap).collect::<Vec<_>>(), free)
        });
        let layout = &truth.layout;
        let mut payload = vec![0; layout.pages.len() + 1];
        for row in layout.rows.values().flatten() {
            payload[row.page as usize] += row.local.len() as u32;
            row.overflow
                .iter()
                .zip(&row.spans[1..])
                .for_each(|(&page, span)| payload[page as usize] += span.len() as u32 - 4);
        }
        let owned = layout.pages.iter().filter_map(|page| {
            let kind = if page.kind == PageKind::Overflow {
                "overflow"
            } else if page.kind.is_leaf() {
                "leaf"
            } else {
                "internal"
            };
            Some((page.number, page.owner.clone()?, kind.to_owned(), page.cells as u32, payload[page.number as usize]))
        });
        assert_eq!(owned.collect::<Vec<_>>(), listed, "seed {seed}");
        let count = |kind| layout.pages_of_kind(kind).len() as u32;
        assert_eq!(count(PageKind::FreelistTrunk) + count(PageKind::FreelistLeaf), free, "seed {seed}");
        assert_eq!(count(PageKind::PointerMap) > 0, truth.settings.vacuum != Vacuum::None, "seed {seed}");
        for (name, table) in truth.contents.data_tables() {
            let rowids = table.rows.iter().map(|row| if let Key::Rowid(rowid) = row.key { Some(rowid) } else { None });
            assert!(rowids.eq(layout.rows[name].iter().map(|row| row.rowid)), "seed {seed}, {name}");
        }
    }
}

#[test]
fn every_ending_holds_the_same_committed_rows_and_is_reproducible() {
    for seed in 0..4 {
        let closed = random(seed, Ending::Closed);
        for ending in Ending::ALL {
            let (truth, again) = (random(seed, ending), random(seed, ending));
            assert!(truth.contents == closed.contents, "seed {seed}, {ending:?}");
            assert!(truth.files == again.files && truth.stale_log == again.stale_log, "seed {seed}, {ending:?}");
            // Without its log, a database that needs one is not the same.
            let alone = Files::single(truth.files.main.as_ref().unwrap()).with_sqlite(Contents::read).0;
            let needs_log = matches!(ending, Ending::PendingWal | Ending::ResetWal | Ending::HotJournal);
            assert_eq!(alone.ok().as_ref() != Some(&truth.contents), needs_log, "seed {seed}, {ending:?}");
        }
    }
}

#[test]
fn settings_reach_the_header() {
    let settings = Settings {
        encoding: Encoding::Utf16be,
        reserved: 31,
        vacuum: Vacuum::Incremental,
        ..Settings::with_page_size(65536)
    };
    let truth = Truth::from_sql(
        settings,
        "CREATE TABLE t(a COLLATE backwards UNIQUE); INSERT INTO t VALUES ('x'), (zeroblob(99999))",
    );
    assert_eq!((truth.layout.page_size, truth.layout.usable, truth.image[59], truth.image[67]), (65536, 65505, 3, 1));
    assert_eq!(truth.layout.pages_of("t", PageKind::Overflow).len(), 1);
}

#[test]
fn deleted_and_unfinished_rows_are_remembered_apart() {
    let truth = chat(Ending::PendingWal);
    let live: BTreeSet<_> = truth.contents.tables["sessions"].rows.iter().cloned().collect();
    assert!(truth.versions.0["sessions"].is_superset(&live) && truth.versions.0["sessions"].len() > 32);
    assert_eq!(truth.uncommitted.0["sessions"].difference(&truth.versions.0["sessions"]).count(), 8);
}

#[test]
fn any_fuzzer_bytes_give_a_database() {
    for len in [0, 1, 7, 40, 400] {
        let bytes = Choices::seeded(len as u64).noise(len);
        let truth = Truth::build(&Script::random(&mut Choices::from_bytes(&bytes)), Ending::Closed);
        assert!(truth.contents.data_tables().count() >= 2);
    }
}
