//! How much memory and disk the SQL in a file may take.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rusqlite::ffi;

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

pub struct Room {
    /// Bytes of one value.
    pub value: i32,
    /// Instructions of one statement. Generated columns that each use the one before twice need 2^n.
    pub program: i32,
    /// Bytes of one temporary file.
    pub scratch: u64,
    heap: u64,
}

impl Room {
    pub fn of(file_bytes: u64) -> Self {
        let times = |factor: u64, more: u64| file_bytes.saturating_mul(factor).saturating_add(more);
        Self {
            value: times(4, 0).clamp(4 << 20, 1_000_000_000) as i32,
            program: times(2, 1 << 20).min(250_000_000) as i32,
            scratch: times(32, 64 << 20),
            heap: times(64, 512 << 20),
        }
    }

    pub fn cap_heap(&self) {
        set_heap_cap(self.heap);
    }
}
