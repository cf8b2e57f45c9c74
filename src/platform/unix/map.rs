//! A read-only map of a file in which a page that cannot be read turns into zeros instead of ending the process.

use std::fs::File;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::{mem, ptr};

use libc::{c_int, c_void, siginfo_t};
use memmap2::{Mmap, MmapOptions};

/// Where the signal handler, which may not lock or allocate, finds a map.
struct Slot {
    taken: AtomicBool,
    /// Set last and cleared first; zero while the other fields mean nothing.
    start: AtomicUsize,
    len: AtomicUsize,
    faults: AtomicPtr<AtomicU64>,
}

/// Files beyond this many at once are read without a map.
static SLOTS: [Slot; 256] = [const {
    Slot {
        taken: AtomicBool::new(false),
        start: AtomicUsize::new(0),
        len: AtomicUsize::new(0),
        faults: AtomicPtr::new(ptr::null_mut()),
    }
}; 256];

struct Setup {
    page_size: usize,
    previous: libc::sigaction,
}

static SETUP: OnceLock<Setup> = OnceLock::new();

pub struct Map {
    map: Mmap,
    slot: &'static Slot,
    page_size: usize,
    /// One bit for each page of memory that was replaced by zeros.
    faults: Vec<AtomicU64>,
}

impl Map {
    /// `None` if the file cannot be mapped safely.
    pub fn new(file: &File, len: u64) -> Option<Self> {
        let len = usize::try_from(len).ok().filter(|&len| len > 0)?;
        let page_size = install_handler()?;
        // SAFETY: another process may change the bytes under us. They are only read, with every access checked,
        // and a source that changed is never called verified. If the file shrinks, the handler supplies zeros.
        let map = unsafe { MmapOptions::new().len(len).map(file) }.ok()?;
        let slot = SLOTS.iter().find(|slot| !slot.taken.swap(true, SeqCst))?;
        let faults: Vec<_> = (0..len.div_ceil(page_size).div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        slot.faults.store(faults.as_ptr().cast_mut(), SeqCst);
        slot.len.store(len, SeqCst);
        slot.start.store(map.as_ptr().addr(), SeqCst);
        Some(Self { map, slot, page_size, faults })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// The pages that have turned into zeros so far, in order.
    pub fn faults(&self) -> Vec<Range<u64>> {
        let words = self.faults.iter().map(|word| word.load(SeqCst)).enumerate().filter(|&(_, word)| word != 0);
        let pages =
            words.flat_map(|(at, word)| (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| at * 64 + bit));
        pages
            .map(|page| (page * self.page_size) as u64..((page + 1) * self.page_size).min(self.map.len()) as u64)
            .collect()
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        self.slot.start.store(0, SeqCst);
        self.slot.taken.store(false, SeqCst);
    }
}

/// Returns the size of a page of memory.
fn install_handler() -> Option<usize> {
    static INSTALLED: OnceLock<Option<usize>> = OnceLock::new();
    // SAFETY: `sigaction` is plain data, the pointers are to live locals, and `on_fault` has the signature that
    // SA_SIGINFO asks for. What it needs is stored before it can run.
    *INSTALLED.get_or_init(|| unsafe {
        let page_size = usize::try_from(libc::sysconf(libc::_SC_PAGESIZE)).ok()?;
        let mut previous = mem::zeroed();
        libc::sigaction(libc::SIGBUS, ptr::null(), &mut previous);
        SETUP.set(Setup { page_size, previous }).ok()?;
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_fault as Handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigemptyset(&mut action.sa_mask);
        (libc::sigaction(libc::SIGBUS, &action, ptr::null_mut()) == 0).then_some(page_size)
    })
}

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(Setup { page_size, previous }) = SETUP.get() else { return };
    // SAFETY: with SA_SIGINFO the kernel passes a valid `siginfo_t`.
    let address = unsafe { (*info).si_addr() }.addr();
    if SLOTS.iter().any(|slot| slot.mend(address, *page_size)) {
        return;
    }
    // SAFETY: the previous handler is called with the signature that its flags declare.
    unsafe {
        if [libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction) {
            libc::sigaction(signal, previous, ptr::null_mut());
            libc::raise(signal);
        } else if previous.sa_flags & libc::SA_SIGINFO != 0 {
            mem::transmute::<usize, Handler>(previous.sa_sigaction)(signal, info, context);
        } else {
            mem::transmute::<usize, extern "C" fn(c_int)>(previous.sa_sigaction)(signal);
        }
    }
}

impl Slot {
    /// If `address` is in this map, puts zeros over its page and records that.
    fn mend(&self, address: usize, page_size: usize) -> bool {
        let (start, len) = (self.start.load(SeqCst), self.len.load(SeqCst));
        // The second look at `start` rules out a slot that changed hands between the two loads.
        if start == 0 || address.wrapping_sub(start) >= len || self.start.load(SeqCst) != start {
            return false;
        }
        let zero = |pages: Range<usize>| {
            for page in pages.clone() {
                // SAFETY: the faulting thread borrows the map, so its bits, one for each page, are alive.
                unsafe { &*self.faults.load(SeqCst).add(page / 64) }.fetch_or(1 << (page % 64), SeqCst);
            }
            let at = ptr::without_provenance_mut(start + pages.start * page_size);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED;
            // SAFETY: the pages lie within our own map, which stays readable and is unmapped as a whole later.
            unsafe { libc::mmap(at, pages.len() * page_size, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
        };
        let page = (address - start) / page_size;
        // The kernel allows only so many pieces; past that, the whole file is given up in one.
        zero(page..page + 1) || zero(0..len.div_ceil(page_size))
    }
}
