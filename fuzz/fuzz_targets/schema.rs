#![no_main]

use sqlite_rescue::fuzzing::schema;
use sqlite_rescue_fuzz::seeds;

libfuzzer_sys::fuzz_target!(init: seeds::plant(seeds::schemas), |bytes: &[u8]| schema(bytes));
