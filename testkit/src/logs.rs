//! Just enough of healthy WALs and journals to find their pages, and to replace their random numbers.

use crate::files::{number_at, put_number};

pub(crate) const FRAME_HEADER: usize = 24;
const WAL_HEADER: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub offset: usize,
    pub page: u32,
    pub commits: bool,
}

/// The frames that SQLite would apply.
pub(crate) fn committed_frames(wal: &[u8], page_size: usize) -> Vec<Frame> {
    let current = frame_offsets(wal, page_size).take_while(|&at| wal[at + 8..at + 16] == wal[16..24]);
    let frame =
        |offset| Frame { offset, page: number_at(wal, offset, 4) as u32, commits: number_at(wal, offset + 4, 4) != 0 };
    let mut frames: Vec<_> = current.map(frame).collect();
    frames.truncate(frames.iter().rposition(|frame| frame.commits).map_or(0, |last| last + 1));
    frames
}

/// What a checkpoint would make of the main file.
pub(crate) fn checkpointed(mut main: Vec<u8>, wal: &[u8], page_size: usize) -> Vec<u8> {
    for frame in committed_frames(wal, page_size) {
        let end = frame.page as usize * page_size;
        main.resize(main.len().max(end), 0);
        main[end - page_size..end].copy_from_slice(&wal[frame.offset + FRAME_HEADER..][..page_size]);
        if frame.commits {
            main.resize(number_at(wal, frame.offset + 4, 4) * page_size, 0);
        }
    }
    main
}

fn frame_offsets(wal: &[u8], page_size: usize) -> impl Iterator<Item = usize> + use<> {
    let len = FRAME_HEADER + page_size;
    (0..wal.len().saturating_sub(WAL_HEADER) / len).map(move |index| WAL_HEADER + index * len)
}

/// Gives a WAL fixed salts, so that the same script gives the same bytes.
pub(crate) fn fix_salts(wal: &mut [u8], page_size: usize) {
    if wal.len() < WAL_HEADER {
        return;
    }
    let found = number_at(wal, 16, 4) as u32;
    let fixed = 0x5a17_0000 + number_at(wal, 12, 4) as u32;
    let salt = |wal: &mut [u8], at: usize| {
        let first = fixed.wrapping_sub(found.wrapping_sub(number_at(wal, at, 4) as u32));
        put_number(wal, at, 4, first as usize);
        put_number(wal, at + 4, 4, first.wrapping_mul(0x9e37_79b1) as usize);
        first
    };
    // Little-endian sums, whatever this machine's order.
    wal[3] = 0x82;
    let mut generation = salt(wal, 16);
    let mut sum = add([0, 0], &wal[..24]);
    wal[24..32].copy_from_slice(sum.map(u32::to_be_bytes).as_flattened());
    for at in frame_offsets(wal, page_size) {
        if wal[at + 8..at + FRAME_HEADER] == [0; 16] {
            continue;
        }
        let own = salt(wal, at + 8);
        if own != generation {
            (generation, sum) = (own, [own, own]);
        }
        sum = add(add(sum, &wal[at..at + 8]), &wal[at + FRAME_HEADER..][..page_size]);
        wal[at + 16..at + FRAME_HEADER].copy_from_slice(sum.map(u32::to_be_bytes).as_flattened());
    }
}

fn add(mut sum: [u32; 2], bytes: &[u8]) -> [u32; 2] {
    for (index, word) in bytes.as_chunks().0.iter().enumerate() {
        sum[index % 2] = sum[0].wrapping_add(sum[1]).wrapping_add(u32::from_le_bytes(*word));
    }
    sum
}

/// A journal's header and the offsets of its records.
struct Segment {
    header: usize,
    synced: bool,
    records: Vec<usize>,
}

fn segments(journal: &[u8], page_size: usize) -> Vec<Segment> {
    let len = page_size + 8;
    let mut segments = Vec::new();
    let mut header = 0;
    while header + 28 <= journal.len() {
        let stated = number_at(journal, header + 20, 4);
        let sector = if stated == 0 { journal.len() % len } else { stated };
        // A cold journal's header is gone. Sectors are 512 or 4096 bytes, and its records fill the rest.
        let sector = [512, 4096].into_iter().find(|size| stated == 0 && size % len == sector).unwrap_or(sector);
        let synced = journal[header] != 0;
        let room = journal.len().saturating_sub(header + sector) / len;
        let count = if synced { number_at(journal, header + 8, 4).min(room) } else { room };
        segments.push(Segment {
            header,
            synced,
            records: (0..count).map(|index| header + sector + index * len).collect(),
        });
        header = (header + sector + count * len).next_multiple_of(sector);
    }
    segments
}

/// The pages that a rollback restores, with the offsets of their bytes.
pub(crate) fn replayed_pages(journal: &[u8], page_size: usize) -> Vec<(u32, usize)> {
    let records =
        segments(journal, page_size).into_iter().filter(|segment| segment.synced).flat_map(|segment| segment.records);
    records.map(|at| (number_at(journal, at, 4) as u32, at + 4)).collect()
}

/// Gives a journal fixed nonces, so that the same script gives the same bytes.
pub(crate) fn fix_nonces(journal: &mut [u8], page_size: usize) {
    for (segment, number) in segments(journal, page_size).into_iter().zip(1_u32..) {
        let nonce = number.wrapping_mul(0x9e37_79b1);
        // A header is repeated where a sector is larger than a page.
        for copy in (segment.header..segment.header + number_at(journal, segment.header + 20, 4)).step_by(page_size) {
            put_number(journal, copy + 12, 4, nonce as usize);
        }
        for at in segment.records {
            let samples = (1..=page_size / 200).map(|step| u32::from(journal[at + 4 + page_size - 200 * step]));
            let sum = samples.fold(nonce, u32::wrapping_add);
            put_number(journal, at + 4 + page_size, 4, sum as usize);
        }
    }
}
