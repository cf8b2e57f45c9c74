//! Making failed pages pass. Nothing here guesses: a page counts as mended only if its HMAC vouches for the result.

use std::cell::Cell;
use std::cmp::Reverse;

use foldhash::HashMap;
use rayon::prelude::*;

use super::logs;
use super::looks::{LEAST_NOISE, noisiness, starts_as_a_page};
use crate::codec::{BLOCK, Cipher, is_uniform};
use crate::format::{ByteSource, PageNo, SECTOR};
use crate::pager::{Flaw, Flaws, Grid, Logs, Pager, Place};
use crate::source::{Source, SourceFile, looks_random};

/// Bytes that one kind of search may hash in a source: a second or two.
const HASHED_BYTES: usize = 1 << 30;
/// What ending an HMAC costs, in bytes hashed.
const HMAC_OVERHEAD: usize = 256;

pub struct Budget(Cell<usize>);

impl Budget {
    pub fn new() -> Self {
        Self(HASHED_BYTES.into())
    }

    pub fn spend(&self, bytes: usize) -> bool {
        self.0.get().checked_sub(bytes).map(|left| self.0.set(left)).is_some()
    }
}

pub struct Mender<'a> {
    cipher: &'a Cipher,
    main: &'a SourceFile,
    grid: &'a Grid,
    copies: &'a [Pager],
    logged: HashMap<PageNo, Vec<logs::Logged<'a>>>,
    for_copies: Budget,
    for_bits: Budget,
}

impl<'a> Mender<'a> {
    pub fn new(
        source: &'a Source,
        main: &'a SourceFile,
        grid: &'a Grid,
        logs: &Logs,
        copies: &'a [Pager],
        cipher: &'a Cipher,
    ) -> Self {
        let mut logged: HashMap<_, Vec<_>> = HashMap::default();
        logs::images(source, logs, cipher).into_iter().for_each(|it| logged.entry(it.page).or_default().push(it));
        Self { cipher, main, grid, copies, logged, for_copies: Budget::new(), for_bits: Budget::new() }
    }

    /// Takes the pages in order, so that the budgets end at the same place on any number of threads.
    pub fn mend(self, flaws: &mut Flaws) {
        let has_failed = |flaw: &Flaw| self.cipher.has_mac() && flaw.reason == Flaw::FAILED.reason;
        let mut failed: Vec<_> = flaws.iter_mut().filter(|(_, flaw)| has_failed(flaw)).collect();
        failed.sort_unstable_by_key(|((page, place), _)| (*place, *page));
        for (&(page, place), flaw) in failed {
            let Some(stored) = flaw.stored.clone().or_else(|| self.stored(page, place)) else { continue };
            if let Some((stored, reason)) = self.mended(page, stored) {
                *flaw = Flaw { stored: Some(stored), is_mended: true, reason };
            }
        }
    }

    fn stored(&self, page: PageNo, place: Place) -> Option<Vec<u8>> {
        let logged = self.logged.get(&page).map_or(&[][..], Vec::as_slice);
        let (file, offset) = match place {
            Place::Main => (self.main, self.grid.offset(page)?),
            _ => logged.get(logged.partition_point(|it| it.place < place)).map(|it| (it.file, it.offset))?,
        };
        let size = self.cipher.geometry.page_size.bytes();
        let mut stored = file.read(offset, size).into_owned();
        stored.resize(size, 0);
        Some(stored)
    }

    fn mended(&self, page: PageNo, stored: Vec<u8>) -> Option<(Vec<u8>, &'static str)> {
        let is_wiped = self.cipher.is_wiped(page, &stored);
        if !is_wiped && self.cipher.check(page, &stored)?.passes_in_part(page, &stored) {
            return Some((
                stored,
                "only the HMAC of this page is damaged, and what is left of it vouches for the page",
            ));
        }
        if let Some(copy) = self.same_write(page, &stored).or_else(|| self.same_content(page, &stored)) {
            return Some((copy, Flaw::COPIED));
        }
        let flipped = if is_wiped { None } else { self.with_one_bit_flipped(page, stored) };
        Some((flipped?, "one bit of this page had flipped; flipped back, it passes its check"))
    }

    /// Another image of the page that passes, and that the damaged one is provably what is left of.
    fn same_write(&self, page: PageNo, stored: &[u8]) -> Option<Vec<u8>> {
        let in_copies = self.copies.iter().flat_map(|it| [it.place(page), Place::Main].map(|at| it.locate(page, at)));
        let (cipher, others) = (self.cipher, in_copies.flatten().chain(self.own_images(page)));
        let mut others =
            others.take_while(|_| self.for_copies.spend(stored.len())).map(|(file, at)| file.read(at, stored.len()));
        others.find(|other| is_left_of(cipher, page, stored, other) && cipher.passes(page, other)).map(Vec::from)
    }

    /// The content of another write of the page, even in a plain backup, if the damaged one's HMAC vouches for it.
    fn same_content(&self, page: PageNo, stored: &[u8]) -> Option<Vec<u8>> {
        let own = self.own_images(page).map(|(file, at)| {
            let mut bytes = file.read(at, stored.len()).into_owned();
            self.cipher.decrypt(page, &mut bytes);
            bytes.into()
        });
        let others = self.copies.iter().filter_map(|copy| Some(copy.page(page)?.bytes)).chain(own);
        let others = others.take_while(|_| self.for_copies.spend(stored.len()));
        let mut candidates = others.filter_map(|plain| self.cipher.with_content(page, stored, &plain));
        candidates.find(|candidate| self.cipher.passes(page, candidate))
    }

    fn own_images(&self, page: PageNo) -> impl Iterator<Item = (&SourceFile, u64)> {
        let logged = self.logged.get(&page).into_iter().flatten().rev().map(|it| (it.file, it.offset));
        self.grid.offset(page).map(|at| (self.main, at)).into_iter().chain(logged)
    }

    /// A flipped bit turns its own block into noise, so the noisiest blocks are tried first.
    fn with_one_bit_flipped(&self, page: PageNo, mut stored: Vec<u8>) -> Option<Vec<u8>> {
        let (cipher, signed, body) = (self.cipher, self.cipher.signed(page), self.cipher.body(page));
        let mut blocks = Vec::new();
        let last_page = self.grid.page_count().saturating_add(self.logged.len() as u32).saturating_mul(2);
        if page == PageNo::FIRST || starts_as_a_page(cipher, page, &stored, last_page) {
            let mut plain = stored.clone();
            cipher.decrypt(page, &mut plain);
            blocks.extend(body.clone().step_by(BLOCK).map(|at| (Reverse(noisiness(&plain[at..][..BLOCK])), at)));
            blocks.retain(|&(Reverse(noise), _)| noise >= LEAST_NOISE);
            blocks.sort_unstable();
        }
        // One in the IV flips the same bit of the first block, and leaves no noise.
        for at in [body.end, body.start].into_iter().chain(blocks.into_iter().map(|(_, at)| at)) {
            let rest = &stored[at..signed.end];
            if !self.for_bits.spend(8 * BLOCK * (rest.len() + HMAC_OVERHEAD)) {
                break;
            }
            let check = cipher.check_from(page, &stored, at - signed.start)?;
            let flipped = (0..8 * BLOCK).into_par_iter().find_any(|bit| {
                let mut rest = rest.to_vec();
                rest[bit / 8] ^= 1 << (bit % 8);
                check.passes(&rest, page, &stored)
            });
            if let Some(bit) = flipped {
                stored[at + bit / 8] ^= 1 << (bit % 8);
                return Some(stored);
            }
        }
        None
    }
}

/// Each write has a new IV, so two images with one block in common are the same write. But a sector of other
/// ciphertext may be part of a newer one that was torn.
fn is_left_of(cipher: &Cipher, page: PageNo, damaged: &[u8], whole: &[u8]) -> bool {
    let shares_a_block = |ours: &[u8], theirs: &[u8]| {
        ours.as_chunks().0.iter().zip(theirs.as_chunks().0).any(|(ours, theirs)| ours == theirs && !is_uniform(ours))
    };
    let from = cipher.body(page).start;
    let sectors = || (0..damaged.len()).step_by(SECTOR).map(|at| (at, at.max(from).min(at + SECTOR)..at + SECTOR));
    let is_shared = |bytes: &std::ops::Range<usize>| shares_a_block(&damaged[bytes.clone()], &whole[bytes.clone()]);
    whole.len() == damaged.len()
        && sectors().any(|(_, bytes)| is_shared(&bytes))
        && sectors().all(|(at, bytes)| is_shared(&bytes) || !looks_random(&damaged[at..at + SECTOR]))
}
