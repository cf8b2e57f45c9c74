#![no_main]

use sqlite_rescue_fuzz::{dump, input, seeds};

libfuzzer_sys::fuzz_target!(init: seeds::plant(seeds::databases), |bytes: &[u8]| dump(bytes));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], len: usize, most: usize, seed: u32| {
    input::mutate(buffer, len, most, seed)
});
