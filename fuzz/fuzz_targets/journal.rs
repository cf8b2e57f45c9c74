#![no_main]

use sqlite_rescue::fuzzing::journal;
use sqlite_rescue_fuzz::seeds;

libfuzzer_sys::fuzz_target!(init: seeds::plant(seeds::journals), |bytes: &[u8]| journal(bytes));
