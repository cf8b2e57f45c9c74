#![no_main]

use sqlite_rescue::fuzzing::record;
use sqlite_rescue_fuzz::seeds;

libfuzzer_sys::fuzz_target!(init: seeds::plant(seeds::records), |bytes: &[u8]| record(bytes));
