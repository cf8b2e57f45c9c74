#![no_main]

use sqlite_rescue_fuzz::{archive, seeds};

libfuzzer_sys::fuzz_target!(init: seeds::plant(archive::seeds), |bytes: &[u8]| archive::run(bytes));
