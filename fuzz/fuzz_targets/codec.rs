#![no_main]

use sqlite_rescue_fuzz::{codec, input, seeds};

libfuzzer_sys::fuzz_target!(init: seeds::plant(codec::seeds), |bytes: &[u8]| codec::run(bytes));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], len: usize, most: usize, seed: u32| {
    input::mutate(buffer, len, most, seed)
});
