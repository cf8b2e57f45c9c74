use super::*;
use crate::wal::fixtures::{Store, scramble};

const SPILL: &str = "PRAGMA cache_size = 8; BEGIN; UPDATE t SET body = upper(body)";

/// The committed database, the same with an open transaction spilled into it, and the journal.
fn crash(page_size: u32, setup: &str) -> (Vec<u8>, Vec<u8>, Vec<u8>) {
    let store = Store::new(page_size, "delete");
    let committed = store.run(setup).file("");
    store.run(SPILL);
    assert!(store.file("") != committed);
    (committed, store.file(""), store.file("-journal"))
}

fn rolled_back(main: &[u8], bytes: &Vec<u8>, journal: &Journal) -> Vec<u8> {
    let (mut main, size) = (main.to_vec(), journal.page_size.bytes());
    for record in journal.records.iter().filter(|record| record.current && record.sound) {
        main[record.page.unwrap().index() * size..][..size].copy_from_slice(&bytes.read(record.data_offset, size));
    }
    main
}

#[test]
fn replaying_a_hot_journal_gives_the_committed_file() {
    for (page_size, setup) in [(512, ""), (4096, ""), (65536, ""), (1024, "PRAGMA synchronous = OFF")] {
        let (committed, main, bytes) = crash(page_size, setup);
        let journal = Journal::parse(&bytes, None).unwrap();
        assert_eq!(
            (journal.state, journal.original_pages),
            (JournalState::Hot, Some(committed.len() as u32 / page_size))
        );
        assert!(journal.records.iter().all(|record| record.sound) && !journal.records_missing);
        assert!(rolled_back(&main, &bytes, &journal) == committed);
    }
}

#[test]
fn the_unsynced_last_segment_is_not_replayed() {
    let journal = Journal::parse(&crash(1024, "").2, None).unwrap();
    let last = journal.segments.last().unwrap();
    assert!(last.number > 2 && last.header == SegmentHeader::Unsynced);
    assert!(journal.records.iter().all(|record| record.current == (record.segment != last.number)));
}

#[test]
fn any_one_header_can_be_lost() {
    let (committed, main, sound) = crash(1024, "");
    let expected = Journal::parse(&sound, None).unwrap();
    for segment in &expected.segments {
        let mut bytes = sound.clone();
        scramble(&mut bytes[segment.offset as usize - 512..][..512]);
        let journal = Journal::parse(&bytes, PageSize::new(4096)).unwrap();
        assert_eq!(journal.state == JournalState::HeaderDamaged, segment.number == 1);
        assert_eq!((journal.sector_size, journal.original_pages), (512, expected.original_pages));
        assert!(rolled_back(&main, &bytes, &journal) == committed, "segment {}", segment.number);
    }
}

#[test]
fn a_bad_record_costs_only_itself() {
    for setup in ["", "PRAGMA synchronous = OFF"] {
        let mut bytes = crash(1024, setup).2;
        let mut expected = Journal::parse(&bytes, None).unwrap().records;
        bytes[expected[2].data_offset as usize + 824] ^= 1;
        expected[2].sound = false;
        assert_eq!(Journal::parse(&bytes, None).unwrap().records, expected);
    }
}

#[test]
fn a_dead_run_over_a_header_keeps_the_records_behind_it() {
    let mut bytes = crash(1024, "").2;
    let sound = Journal::parse(&bytes, None).unwrap();
    bytes[sound.segments[1].offset as usize - 512..][..1024].fill(0);
    let journal = Journal::parse(&bytes, None).unwrap();
    let replayed = |journal: &Journal| journal.records.iter().filter(|record| record.current && record.sound).count();
    assert_eq!((replayed(&journal), journal.records.len()), (replayed(&sound) - 1, sound.records.len()));
}

#[test]
fn a_cut_journal_says_so() {
    let mut bytes = crash(1024, "").2;
    bytes.truncate(512 + 1032 + 100);
    let journal = Journal::parse(&bytes, None).unwrap();
    assert_eq!((journal.records.len(), journal.records_missing), (1, true));
}

#[test]
fn a_persisted_journal_is_cold_and_keeps_its_images() {
    let store = Store::new(2048, "persist");
    store.run("UPDATE t SET body = upper(body); UPDATE t SET body = lower(body) WHERE id = 7");
    let journal = Journal::parse(&store.file("-journal"), None).unwrap();
    assert_eq!((journal.state, journal.page_size.get()), (JournalState::Cold, 2048));
    assert_eq!(journal.segments.iter().map(|segment| segment.newest).collect::<Vec<_>>(), [true, false]);
    assert!(journal.records.len() > 30 && journal.records.iter().all(|record| record.sound && !record.current));
}

#[test]
fn leftovers_of_older_transactions_are_not_replayed() {
    for rows in [70, 100, 150] {
        let store = Store::new(1024, "persist");
        let committed = store.run(SPILL).run("COMMIT").file("");
        store.run(&format!("BEGIN; UPDATE t SET body = replace(body, 'A', 'b') WHERE id < {rows}"));
        let bytes = store.file("-journal");
        let journal = Journal::parse(&bytes, None).unwrap();
        assert!(journal.state == JournalState::Hot && journal.segments.iter().any(|segment| !segment.newest));
        assert!(rolled_back(&store.file(""), &bytes, &journal) == committed);
    }
}

#[test]
fn a_super_journal_is_only_noticed() {
    let mut bytes = crash(1024, "").2;
    let records = Journal::parse(&bytes, None).unwrap().records;
    let magic = bytes[..8].to_vec();
    let marker = PageSize::new(1024).unwrap().lock_byte_page().get();
    bytes.extend([&marker.to_be_bytes()[..], b"mj", &2_u32.to_be_bytes(), &215_u32.to_be_bytes(), &magic].concat());
    let journal = Journal::parse(&bytes, None).unwrap();
    assert_eq!((journal.names_super_journal, journal.records), (true, records));
}

#[test]
fn noise_and_zeros_are_no_journal() {
    let mut bytes = vec![0; 50_000];
    assert_eq!(Journal::parse(&bytes, PageSize::new(4096)), None);
    scramble(&mut bytes);
    assert_eq!(Journal::parse(&bytes, PageSize::new(4096)), None);
}
