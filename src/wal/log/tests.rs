use super::Integrity::{DataDamaged, Destroyed, Unverifiable, Verified};
use super::*;
use crate::wal::fixtures::{Store, scramble};

const FRAME: usize = 24 + 1024;

fn at(index: usize) -> usize {
    32 + index * FRAME
}

/// Four transactions of two frames each.
fn store(page_size: u32) -> Store {
    let store = Store::new(page_size, "wal");
    for id in [1, 20, 40, 60] {
        store.run(&format!("UPDATE t SET body = upper(body) WHERE id IN ({id}, {id} + 150)"));
    }
    store
}

fn damaged(damage: impl FnOnce(&mut Vec<u8>)) -> Wal {
    let mut bytes = store(1024).file("-wal");
    damage(&mut bytes);
    Wal::parse(&bytes, None).unwrap()
}

fn flaws(wal: &Wal) -> Vec<(u32, Integrity)> {
    wal.frames.iter().filter(|frame| frame.integrity != Verified).map(|frame| (frame.number, frame.integrity)).collect()
}

fn last_commit(wal: &Wal) -> Option<u32> {
    wal.last_commit().map(|frame| frame.number)
}

#[test]
fn replaying_the_frames_equals_a_checkpoint() {
    for page_size in [512, 4096, 65536] {
        let store = store(page_size);
        let (mut main, log) = (store.file(""), store.file("-wal"));
        let wal = Wal::parse(&log, None).unwrap();
        assert!(wal.header_sound && !wal.doubtful_tail());
        assert_eq!(wal.transactions().map(<[_]>::len).collect::<Vec<_>>(), [2; 4]);
        let size = page_size as usize;
        for frame in &wal.frames {
            assert!(frame.committed && frame.integrity == Verified);
            main[frame.page.unwrap().index() * size..][..size].copy_from_slice(&log.read(frame.data_offset, size));
        }
        assert!(main == store.run("PRAGMA wal_checkpoint").file(""));
    }
}

#[test]
fn a_header_alone_is_a_log_and_noise_is_not() {
    assert!(damaged(|bytes| bytes.truncate(32)).frames.is_empty());
    let mut bytes = vec![0; 50_000];
    assert_eq!(Wal::parse(&bytes, PageSize::new(4096)), None);
    scramble(&mut bytes);
    assert_eq!(Wal::parse(&bytes, PageSize::new(4096)), None);
}

#[test]
fn a_lost_header_costs_no_frame() {
    for page_size in [512, 8192] {
        let mut bytes = store(page_size).file("-wal");
        let sound = Wal::parse(&bytes, None).unwrap();
        scramble(&mut bytes[..32]);
        let wal = Wal::parse(&bytes, PageSize::new(4096)).unwrap();
        assert!(!wal.header_sound);
        assert_eq!((wal.page_size, wal.frames, wal.generations), (sound.page_size, sound.frames, sound.generations));
    }
    assert_eq!(flaws(&damaged(|bytes| bytes[..512].fill(0))), [(1, Destroyed), (2, Unverifiable)]);
}

#[test]
fn big_endian_sums_are_recognised_without_a_header() {
    let layout = Layout { page_size: PageSize::new(1024).unwrap(), order: WordOrder::Big };
    let wal = damaged(|bytes| {
        bytes[3] = 0x83;
        let mut sum = Checksum::default().over(&bytes[..24], WordOrder::Big);
        for frame in bytes[32..].chunks_mut(FRAME) {
            sum = layout.sum(sum, frame);
            frame[16..24].copy_from_slice([sum.0.to_be_bytes(), sum.1.to_be_bytes()].as_flattened());
        }
        bytes[..32].fill(0);
    });
    assert_eq!((wal.word_order, flaws(&wal)), (WordOrder::Big, vec![]));
}

#[test]
fn damage_in_the_middle_keeps_later_commits() {
    let cases: [(_, _, &[_]); 5] = [
        (at(2) + 100, 8, &[(3, DataDamaged)]),
        (at(2) + 16, 8, &[]),
        (at(2) + 8, 16, &[]),
        (at(2), 200, &[(3, Destroyed), (4, Unverifiable)]),
        (at(2) - 50, 58, &[(2, DataDamaged), (3, Destroyed)]),
    ];
    for (offset, len, expected) in cases {
        let wal = damaged(|bytes| scramble(&mut bytes[offset..][..len]));
        assert_eq!(flaws(&wal), expected);
        assert!(wal.frames.iter().all(|frame| frame.committed && frame.generation == 0) && !wal.doubtful_tail());
    }
}

#[test]
fn a_damaged_last_commit_is_doubtful() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes[at(7) + 99] ^= 1, |bytes| bytes[at(7)..][..24].fill(0), |bytes| bytes.truncate(at(7) + 99)];
    for damage in damages {
        let wal = damaged(damage);
        assert_eq!((last_commit(&wal), wal.doubtful_tail()), (Some(6), true));
    }
    let wal = damaged(|bytes| bytes.resize(at(20) + 7, 0));
    assert_eq!((wal.frames.len(), wal.doubtful_tail()), (8, false));
}

#[test]
fn an_open_transaction_that_rewrites_its_frames_is_not_doubtful() {
    let store = store(1024);
    store.run("PRAGMA cache_size = 2; BEGIN; UPDATE t SET body = body || 'x'; UPDATE t SET body = body || body");
    let wal = Wal::parse(&store.file("-wal"), None).unwrap();
    assert!(wal.frames.iter().any(|frame| frame.salts == Salts(0, 0)));
    assert!(flaws(&wal).iter().all(|&(number, integrity)| number > 8 && integrity == DataDamaged));
    assert_eq!((last_commit(&wal), wal.doubtful_tail(), wal.generations.len()), (Some(8), false, 1));
}

#[test]
fn old_generations_stay_apart_even_without_a_header() {
    let store = store(1024);
    store.run("PRAGMA wal_checkpoint; UPDATE t SET body = lower(body) WHERE id IN (1, 20, 40)");
    store.run("PRAGMA wal_checkpoint; UPDATE t SET body = upper(body) WHERE id IN (100, 200)");
    let mut bytes = store.file("-wal");
    for _ in 0..2 {
        let wal = Wal::parse(&bytes, None).unwrap();
        assert_eq!(wal.frames.iter().map(|frame| frame.generation).collect::<Vec<_>>(), [0, 0, 1, 2, 2, 2, 2, 2]);
        assert_eq!(flaws(&wal), [(3, Unverifiable), (4, Unverifiable)]);
        assert_eq!((last_commit(&wal), wal.doubtful_tail()), (Some(2), false));
        bytes[..32].fill(0);
    }
}

#[test]
fn an_old_frame_amid_new_ones_is_a_hole() {
    let store = store(1024);
    let old = store.file("-wal");
    let mut bytes = store.run("PRAGMA wal_checkpoint; UPDATE t SET body = lower(body) WHERE id < 70").file("-wal");
    bytes[at(1)..at(2)].copy_from_slice(&old[at(1)..at(2)]);
    let wal = Wal::parse(&bytes, None).unwrap();
    assert_eq!((wal.frames[1].integrity, wal.frames[1].generation, wal.frames[1].committed), (Destroyed, 0, true));
}

#[test]
fn sums_carry_across_parallel_tasks() {
    let store = Store::new(512, "wal");
    let wal = Wal::parse(&store.run("INSERT INTO t VALUES (999, zeroblob(400000))").file("-wal"), None).unwrap();
    assert!(wal.frames.len() > 700);
    assert_eq!(flaws(&wal), []);
}
