#![no_main]

use sqlite_rescue::fuzzing::wal;
use sqlite_rescue_fuzz::seeds;

libfuzzer_sys::fuzz_target!(init: seeds::plant(seeds::wals), |bytes: &[u8]| wal(bytes));
