#![no_main]

use sqlite_rescue::fuzzing::page;
use sqlite_rescue_fuzz::seeds;

libfuzzer_sys::fuzz_target!(init: seeds::plant(seeds::pages), |bytes: &[u8]| page(bytes));
