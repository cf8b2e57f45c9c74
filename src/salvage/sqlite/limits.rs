//! How much memory and disk the SQL in a file may take.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rusqlite::ffi;

/// What even the smallest file is allowed. Each is far more than SQL written by hand needs.
const LEAST_VALUE_BYTES: u64 = 4 << 20;
const LEAST_INSTRUCTIONS: u64 = 1 << 20;
const LEAST_SCRATCH_BYTES: u64 = 64 << 20;
const LEAST_HEAP_BYTES: u64 = 512 << 20;
/// The bundled SQLite's own limits, on a value or record and on a compiled statement.
pub const MAX_VALUE_BYTES: u64 = 1_000_000_000;
const MAX_INSTRUCTIONS: u64 = 250_000_000;

/// SQLite has one heap for the whole process, so in an application it is not ours to cap.
static MAY_CAP_HEAP: AtomicBool = AtomicBool::new(false);

/// Says that nothing else in this process uses SQLite.
#[cfg(feature = "cli")]
pub fn allow_heap_cap() {
    MAY_CAP_HEAP.store(true, Relaxed);
}

/// For work that runs no SQL from the file.
pub fn lift_heap_cap() {
    set_heap_cap(0);
}

fn set_heap_cap(bytes: u64) {
    if MAY_CAP_HEAP.load(Relaxed) {
        let bytes = i64::try_from(bytes).unwrap_or(0);
        // SAFETY: these calls take any number, at any time. The first also lowers the soft limit, but never raises it.
        unsafe {
            ffi::sqlite3_hard_heap_limit64(bytes);
            ffi::sqlite3_soft_heap_limit64(bytes);
        }
    }
}

pub struct Limits {
    /// Bytes of one value.
    pub value: i32,
    /// Instructions of one statement. Generated columns that each use the one before twice need 2^n.
    pub program: i32,
    /// Bytes of one temporary file.
    pub scratch: u64,
    heap: u64,
}

impl Limits {
    pub fn of(file_bytes: u64) -> Self {
        let times = |factor: u64, more: u64| file_bytes.saturating_mul(factor).saturating_add(more);
        Self {
            // An expression may spell a stored value out, as `hex` does in UTF-16.
            value: times(4, 0).clamp(LEAST_VALUE_BYTES, MAX_VALUE_BYTES) as i32,
            // Plain SQL compiles to a program in proportion to its length.
            program: times(2, LEAST_INSTRUCTIONS).min(MAX_INSTRUCTIONS) as i32,
            // Room for a trigram index, which is several times the size of its text.
            scratch: times(32, LEAST_SCRATCH_BYTES),
            heap: times(64, LEAST_HEAP_BYTES),
        }
    }

    pub fn cap_heap(&self) {
        set_heap_cap(self.heap);
    }
}
