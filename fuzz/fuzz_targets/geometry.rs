#![no_main]

use sqlite_rescue::fuzzing::geometry;
use sqlite_rescue_fuzz::seeds;

libfuzzer_sys::fuzz_target!(init: seeds::plant(seeds::file_starts), |bytes: &[u8]| geometry(bytes));
