#![no_main]

use sqlite_rescue_fuzz::{freelist, seeds};

libfuzzer_sys::fuzz_target!(init: seeds::plant(seeds::choices), |bytes: &[u8]| freelist(bytes));
