//! A database and its logs as one input: the three files one after another, with a mark between them.

use libfuzzer_sys::fuzzer_mutate;
use sqlite_rescue_testkit::{Choices, Files};

use crate::mutate::mutate_files;

const MARK: &[u8] = b"\xf5next file\xf5";

pub fn pack(files: &Files) -> Vec<u8> {
    [&files.main, &files.wal, &files.journal].map(|file| file.as_deref().unwrap_or_default()).join(MARK)
}

/// The files, and choices of options that depend on all their bytes.
pub fn unpack(bytes: &[u8]) -> (Files, Choices) {
    let mut rest = bytes;
    let [main, wal, journal] = [(); 3].map(|()| {
        let (file, after) = rest.split_at(memchr::memmem::find(rest, MARK).unwrap_or(rest.len()));
        rest = after.get(MARK.len()..).unwrap_or_default();
        file.to_vec()
    });
    let [wal, journal] = [wal, journal].map(|log| (!log.is_empty()).then_some(log));
    (Files { main: Some(main), wal, journal }, Choices::seeded(crc32fast::hash(bytes).into()))
}

/// Most of libFuzzer's own mutations would shift every later page, so they are kept within a window.
pub fn mutate(buffer: &mut [u8], len: usize, most: usize, seed: u32) -> usize {
    let mut choices = Choices::seeded(seed.into());
    if len > 0 && choices.one_in(2) {
        let start = choices.below(len);
        let window = (len - start).min(choices.among(&[8, 64, 512]));
        fuzzer_mutate(&mut buffer[start..start + window], window, window);
        return len;
    }
    let (mut files, _) = unpack(&buffer[..len]);
    mutate_files(&mut files, &mut choices);
    let packed = pack(&files);
    let len = packed.len().min(most);
    buffer[..len].copy_from_slice(&packed[..len]);
    len
}
