//! What bytes look like, before and after they are decrypted.

use crate::btree::{PageKind, header_offset};
use crate::codec::{BLOCK, Cipher, Salt, is_uniform};
use crate::format::{ByteSource, HEADER_LEN, Header, MAGIC, PageNo, SECTOR, u16_at, u32_at};
use crate::layout::Summary;
use crate::pager::Pager;
use crate::source::{Source, is_another_format, looks_random};

/// Sectors of each file that are tested for randomness.
const SECTORS_TESTED: u64 = 64;
/// What SQLCipher reserves of each page, by its HMAC.
pub const RESERVED_BY_SQLCIPHER: [u8; 3] = [16, 48, 80];
/// A block of noise scores about 22 in [`noisiness`], and less than this once in tens of thousands of times.
pub const LEAST_NOISE: u32 = 15;

/// Of a sample of the source's sectors: how many look random, and how many hold something else than one byte.
fn sample_sectors(source: &Source) -> (usize, usize) {
    let sectors = source.files().flat_map(|file| {
        let stride = (file.size() / SECTOR as u64 / SECTORS_TESTED).max(1) as usize * SECTOR;
        (0..file.size()).step_by(stride).map(|offset| file.read(offset, SECTOR))
    });
    let used = sectors.filter(|sector| !sector.as_chunks().0.iter().all(is_uniform));
    used.fold((0, 0), |(random, all), sector| (random + usize::from(looks_random(&sector)), all + 1))
}

pub fn has_noise(source: &Source) -> bool {
    sample_sectors(source).0 > 0
}

/// For a source without plain pages.
pub fn looks_encrypted(source: &Source) -> bool {
    let (random, all) = sample_sectors(source);
    random > 0 && 2 * random >= all && !is_another_format(&source.main)
}

/// Whether a file passed for plain only because SQLCipher was told to leave its header so, as iOS applications do.
pub fn has_only_a_plain_header(pager: &Pager, summaries: &[Summary]) -> bool {
    let is_sound = |summary: &&Summary| summary.sound_kind().is_some();
    RESERVED_BY_SQLCIPHER.contains(&pager.geometry.reserved())
        && summaries.iter().skip(usize::from(summaries.len() > 1)).find(is_sound).is_none()
        && looks_encrypted(&pager.source)
}

/// The salt, if these are the first bytes of a page 1 that has one.
pub fn salt_in(start: &[u8]) -> Option<Salt> {
    start.first_chunk().copied().filter(|salt| salt != MAGIC && !is_uniform(salt))
}

pub fn lacks_salt(source: &Source) -> bool {
    salt_in(&source.main.read(0, BLOCK)).is_none()
}

pub fn has_plain_header(first_page: &[u8]) -> bool {
    let header = Header::new(first_page);
    header.has_magic() || header.has_sound_layout()
}

/// Whether a stored page decrypts to the header of a b-tree page. It takes one block, and noise seldom passes.
pub fn starts_as_btree(cipher: &Cipher, page: PageNo, stored: &[u8]) -> bool {
    let at = header_offset(page);
    let block = cipher.decrypt_block(page, stored, at - at % BLOCK);
    block.is_some_and(|block| is_btree_header(&block[at % BLOCK..], at, cipher.geometry.usable()))
}

/// The same for any page in use but page 1, in a file of up to `last_page` pages.
pub fn starts_as_a_page(cipher: &Cipher, page: PageNo, stored: &[u8], last_page: u32) -> bool {
    let Some(block) = cipher.decrypt_block(page, stored, 0) else { return false };
    let is_link = |at| u32_at(&block, at).is_some_and(|link| link <= last_page);
    // An entry of a pointer map is a type and a page number.
    let is_map = (0..3).all(|entry| block[5 * entry] <= 5 && is_link(5 * entry + 1));
    is_link(0) || is_map || is_btree_header(&block, 0, cipher.geometry.usable())
}

fn is_btree_header(header: &[u8], at: usize, usable: usize) -> bool {
    debug_assert!(at == 0 || at == HEADER_LEN);
    let Some(kind) = PageKind::from_byte(header[0]) else { return false };
    let [freeblock, cells, content] = [1, 3, 5].map(|at| u16_at(header, at).map_or(0, usize::from));
    (at + kind.header_len() + 2 * cells..=usable).contains(&content)
        && (freeblock == 0 || (content..usable).contains(&freeblock))
}

/// How much a block is like noise, which has many different bytes and the high bit in half of them.
pub fn noisiness(block: &[u8]) -> u32 {
    let mut seen = [false; 256];
    let different = block.iter().filter(|&&byte| !std::mem::replace(&mut seen[usize::from(byte)], true)).count();
    let high = block.iter().filter(|&&byte| byte >= 0x80).count();
    (different + high.min(block.len() - high)) as u32
}
