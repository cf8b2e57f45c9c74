//! Blind changes to a database's bytes, aimed where the format keeps its numbers. The fuzzer uses them too.

use sqlite_rescue_testkit::{Choices, Files};

/// Every page starts at a multiple of this.
const SECTOR: usize = 512;
const TELLING_BYTES: [u8; 12] = [0, 1, 2, 5, 10, 13, 0x7f, 0x80, 0x81, 0xff, b'\'', b'('];

/// Makes between one and many changes to the files.
pub fn mutate_files(files: &mut Files, choices: &mut Choices) {
    let mut present: Vec<_> = [&mut files.main, &mut files.wal, &mut files.journal].into_iter().flatten().collect();
    for _ in 0..choices.among(&[1, 1, 2, 3, 5, 8, 30]) {
        let which = choices.below(present.len());
        present.get_mut(which).into_iter().for_each(|bytes| mutate(bytes, choices));
    }
}

/// Makes one change.
pub fn mutate(bytes: &mut Vec<u8>, choices: &mut Choices) {
    let (len, sectors) = (bytes.len(), bytes.len() / SECTOR);
    let at = place(len, choices);
    let run = choices.among(&[2, 9, 60, SECTOR, 2 * SECTOR]);
    match choices.below(24) {
        0..=4 => put(bytes, at, &[choices.below(256) as u8]),
        5..=7 => put(bytes, at, &[choices.among(&TELLING_BYTES)]),
        8..=10 => bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= 1 << choices.below(8)),
        11..=13 => put(bytes, at & !3, &(choices.below(sectors + 3) as u32).to_be_bytes()),
        14 => put(bytes, at & !3, &choices.among(&[u32::MAX, u32::MAX - 1, 1 << 31, (1 << 31) - 1]).to_be_bytes()),
        15 => put(bytes, at & !1, &(choices.below(2 * SECTOR) as u16).to_be_bytes()),
        16 => put(bytes, at, &[choices.among(&[0xff, 0xbf, 0xc0]), 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff]),
        17 => put(bytes, at, &choices.noise(run)),
        18 | 19 => put(bytes, at / SECTOR * SECTOR, &vec![0; run]),
        20 | 21 => {
            let from = choices.below(sectors) * SECTOR;
            let copy = bytes[from..len.min(from + run.max(SECTOR))].to_vec();
            put(bytes, at / SECTOR * SECTOR, &copy);
        }
        22 => {
            let from = choices.below(len);
            let copy = bytes[from..len.min(from + run)].to_vec();
            put(bytes, at, &copy);
        }
        _ => match choices.below(3) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..len.min(at + run))),
            _ => drop(bytes.splice(at..at, choices.noise(run))),
        },
    }
}

/// An offset up to `len`, most often in a header or among the last cells of a page.
fn place(len: usize, choices: &mut Choices) -> usize {
    let sector = choices.below(len / SECTOR) * SECTOR;
    len.min(match choices.below(8) {
        0 => choices.below(120),
        1 => choices.below(2 * SECTOR),
        2..=4 => sector + choices.below(20),
        5 => sector + SECTOR - choices.below(40),
        _ => choices.below(len),
    })
}

fn put(bytes: &mut [u8], at: usize, new: &[u8]) {
    bytes.iter_mut().skip(at).zip(new).for_each(|(to, from)| *to = *from);
}
