//! Putting a page together that bytes were inserted into or removed from.

use std::ops::Range;

use memchr::memchr_iter;
use rayon::prelude::*;

use super::looks::noisiness;
use super::mend::Budget;
use crate::codec::{BLOCK, Cipher};
use crate::format::{ByteSource, PageNo};
use crate::pager::Flaw;

pub struct Splicer<'a> {
    cipher: &'a Cipher,
    budget: Budget,
}

impl<'a> Splicer<'a> {
    pub fn new(cipher: &'a Cipher) -> Self {
        Self { cipher, budget: Budget::new() }
    }

    /// `bytes` are all that lies between the page's neighbours, which is more or less than a page.
    pub fn join(&self, page: PageNo, main: &dyn ByteSource, bytes: Range<u64>) -> Flaw {
        let size = self.cipher.geometry.page_size.bytes();
        let len = (bytes.end - bytes.start).min(size as u64) as usize;
        let padding = vec![0; size - len];
        let head = [&main.read(bytes.start, len), &padding[..]].concat();
        let tail = [&padding[..], &main.read(bytes.end - len as u64, len)].concat();
        let joined = |cut: usize, between: &[u8]| [&head[..cut], between, &tail[cut + between.len()..]].concat();
        let (cuts, between): (Vec<_>, &[u8]) = match padding.len() {
            0 => ((0..=size).collect(), b""),
            // A transfer that turns CRLF into LF takes one byte from one page in sixteen.
            1 => (memchr_iter(b'\n', &head[..len]).collect(), b"\r"),
            _ => (Vec::new(), b""),
        };
        let cipher = self.cipher;
        let passing = self
            .budget
            .spend(cuts.len() * size)
            .then(|| cuts.par_iter().map(|&cut| joined(cut, between)).find_first(|stored| cipher.passes(page, stored)));
        match passing.flatten() {
            Some(stored) => Flaw {
                stored: Some(stored),
                is_mended: true,
                reason: "bytes had moved within this page; put back, they pass its check",
            },
            None => Flaw { stored: Some(self.least_noisy(page, head, tail, padding.len())), ..Flaw::FAILED },
        }
    }

    /// The start of `head` and the end of `tail`, parted where that decrypts to the least noise.
    fn least_noisy(&self, page: PageNo, mut head: Vec<u8>, mut tail: Vec<u8>, missing: usize) -> Vec<u8> {
        let (body, size) = (self.cipher.body(page), head.len());
        head[body.end..].copy_from_slice(&tail[body.end..]);
        let [of_head, of_tail] = [&head, &tail].map(|stored| {
            let mut plain = stored.clone();
            self.cipher.decrypt(page, &mut plain);
            plain[..body.end].chunks(BLOCK).map(noisiness).collect::<Vec<_>>()
        });
        let gains = of_head.iter().zip(&of_tail).scan(0, |gain, (&head, &tail)| {
            *gain += i64::from(tail) - i64::from(head);
            Some(*gain)
        });
        let blocks = [0].into_iter().chain(gains).enumerate().take((size - missing) / BLOCK + 1).max_by_key(|it| it.1);
        let cut = blocks.map_or(0, |(blocks, _)| blocks * BLOCK);
        tail[..cut].copy_from_slice(&head[..cut]);
        tail
    }
}
