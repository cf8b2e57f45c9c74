#![no_main]

use sqlite_rescue_fuzz::{promises, seeds};

libfuzzer_sys::fuzz_target!(init: seeds::plant(seeds::choices), |bytes: &[u8]| promises(bytes));
