#![no_main]

use sqlite_rescue_fuzz::{input, seeds, text};

libfuzzer_sys::fuzz_target!(init: seeds::plant(seeds::small_databases), |bytes: &[u8]| text(bytes));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], len: usize, most: usize, seed: u32| {
    input::mutate(buffer, len, most, seed)
});
