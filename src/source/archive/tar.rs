//! Listing a tar archive. The `tar` crate reads each header; the walk is ours, as the crate's ends at the first fault.

use std::io::{BufRead, Read};
use std::path::PathBuf;

use foldhash::HashMap;
use tar::{GnuExtSparseHeader, GnuSparseHeader, Header};

use super::member::{Listing, Member, Packing};
use super::pax::{Extensions, decimal};
use super::sparse::SparseMap;
use crate::format::ByteSource;
use crate::source::content::{TAR_MARK, TAR_MARK_AT};
use crate::source::window::{Window, is_blank};

pub const BLOCK: u64 = 512;
/// Two blocks of zeros end an archive, and tar then fills up a record of twenty.
const END_MARK: u64 = 2 * BLOCK;
const RECORD: u64 = 20 * BLOCK;
const CHECKSUM: std::ops::Range<usize> = 148..156;
/// The most that is read of an extension header or a sparse file's map.
const EXTENSION_BYTES: u64 = 16 << 20;

/// The block at `offset`, if it is all there.
fn block_at(file: &dyn ByteSource, offset: u64) -> Option<Header> {
    let block = file.read(offset, BLOCK as usize);
    (block.len() == BLOCK as usize).then(|| Header::from_byte_slice(&block).clone())
}

/// Old programs summed signed bytes, and tar accepts both sums.
fn has_right_sum(header: &Header) -> bool {
    let bytes =
        || header.as_bytes().iter().enumerate().map(|(at, &byte)| if CHECKSUM.contains(&at) { b' ' } else { byte });
    let sums: [i64; 2] = [bytes().map(i64::from).sum(), bytes().map(|byte| i64::from(byte as i8)).sum()];
    header.cksum().is_ok_and(|stored| sums.contains(&stored.into()))
}

pub fn has_header_at(file: &dyn ByteSource, offset: u64) -> bool {
    block_at(file, offset).is_some_and(|header| has_right_sum(&header) && header.entry_size().is_ok())
}

pub fn list(file: &dyn ByteSource) -> Listing {
    let mut walk =
        Walk { file, listing: Listing::default(), extensions: Extensions::default(), by_name: HashMap::default() };
    let mut next = Some(0);
    while let Some(offset) = next.filter(|_| !walk.listing.is_overfull()) {
        next = walk.step(offset);
    }
    walk.listing
}

/// The members of a file that ends as a tar does, whatever it starts with.
pub fn list_by_end(file: &dyn ByteSource) -> Option<Listing> {
    is_blank(&file.read(file.size().checked_sub(END_MARK)?, END_MARK as usize)).then_some(())?;
    let listing = list(file);
    // A disk that has a tar among its files goes on after it.
    (file.size().checked_sub(listing.members.last()?.range.end)? < 2 * RECORD).then_some(listing)
}

struct Walk<'a> {
    file: &'a dyn ByteSource,
    listing: Listing,
    /// For the next member.
    extensions: Extensions,
    /// Positions in the listing, for hard links.
    by_name: HashMap<PathBuf, usize>,
}

impl Walk<'_> {
    /// Reads what is at `offset`, where a header should be. Returns where the next one should be.
    fn step(&mut self, offset: u64) -> Option<u64> {
        let Some(header) = block_at(self.file, offset) else {
            self.listing.note_cut(self.file.size());
            return None;
        };
        if is_blank(header.as_bytes()) {
            return self.pass_zeros(offset);
        }
        if !has_right_sum(&header) {
            self.listing.note_damage(offset);
            if !self.leads_on(&header, offset) {
                return self.pass_damage(offset);
            }
        }
        self.entry(&header, offset).or_else(|| self.pass_damage(offset))
    }

    /// Whether a header with a wrong sum still has the size that leads to the next header, or to the end mark.
    fn leads_on(&self, header: &Header, offset: u64) -> bool {
        let next = header.entry_size().ok().and_then(|size| after(offset + BLOCK, size));
        let is_end = |next| block_at(self.file, next).is_some_and(|block| is_blank(block.as_bytes()));
        next.is_some_and(|next| {
            has_header_at(self.file, next) || (is_end(next) && self.file.size() - next < 2 * RECORD)
        })
    }

    /// Zeros are the end, or lie between two archives that were joined. Anywhere else they have replaced a header.
    fn pass_zeros(&mut self, start: u64) -> Option<u64> {
        let mut blocks = (start..self.file.size()).step_by(BLOCK as usize);
        let next = blocks.find(|&offset| !is_blank(&self.file.read(offset, BLOCK as usize)))?;
        let is_end_of_archive = next % RECORD == 0 && (END_MARK..END_MARK + RECORD).contains(&(next - start));
        if is_end_of_archive && has_header_at(self.file, next) { Some(next) } else { self.pass_damage(start) }
    }

    /// Looks for the next header at any offset, as bytes may have been added or lost.
    fn pass_damage(&mut self, start: u64) -> Option<u64> {
        let rest = Window::new(self.file, &(start + 1 + TAR_MARK_AT as u64..u64::MAX));
        let next = rest.find(TAR_MARK).map(|mark| mark - TAR_MARK_AT as u64).find(|&at| has_header_at(self.file, at));
        self.listing.note_damage(start);
        self.listing.gaps.push(start..next.unwrap_or(self.file.size()));
        self.extensions = Extensions::default();
        next
    }

    /// Takes in the entry that `header` starts, and returns where it ends. `None` if it makes no sense.
    fn entry(&mut self, header: &Header, offset: u64) -> Option<u64> {
        let (start, kind) = (offset + BLOCK, header.entry_type().as_byte());
        if !matches!(kind, b'x' | b'X' | b'g' | b'L' | b'K') {
            return self.file_entry(header, start);
        }
        let size = header.entry_size().ok().filter(|&size| size <= EXTENSION_BYTES)?;
        let data = self.file.read(start, size as usize);
        let text = || data.split(|&byte| byte == 0).next().map(<[u8]>::to_vec);
        match kind {
            b'L' => self.extensions.name = text(),
            b'K' => self.extensions.link = text(),
            b'g' => {}
            _ if data.len() as u64 == size && self.extensions.read(&data).is_none() => self.listing.note_damage(start),
            _ => {}
        }
        after(start, size)
    }

    fn file_entry(&mut self, header: &Header, mut start: u64) -> Option<u64> {
        let mut extensions = std::mem::take(&mut self.extensions);
        let size = extensions.size.or_else(|| header.entry_size().ok())?;
        let name =
            extensions.sparse_name.take().or(extensions.name.take()).unwrap_or_else(|| header.path_bytes().into());
        let modified = extensions.modified.or_else(|| header.mtime().ok());
        match header.entry_type().as_byte() {
            b'1' => {
                let target = extensions.link.or_else(|| header.link_name_bytes().map(Into::into)).unwrap_or_default();
                let [link, target] = [name, target].map(|name| Member::new(&name, 0..0, Packing::Plain, modified).name);
                if let Some(&at) = self.by_name.get(&target).filter(|_| link != target) {
                    self.add(Member { name: link, ..self.listing.members[at].clone() });
                }
                return after(start, size);
            }
            // Symbolic links, devices, folders and pipes have no data, whatever size they state.
            b'2'..=b'6' => return Some(start),
            b'S' => start = self.read_old_map(header, start, &mut extensions)?,
            b'M' => {
                self.listing.note(|| "is a later volume of several".into());
                return after(start, size);
            }
            b'D' | b'V' => return after(start, size),
            _ if name.ends_with(b"/") => return after(start, size),
            _ => {}
        }
        let (end, next) = (start.checked_add(size)?, after(start, size)?);
        if extensions.has_map_in_data {
            start = self.read_map_in_data(start..end, &mut extensions)?;
        }
        let packing = match extensions.sparse_size {
            Some(size) => Packing::Sparse(SparseMap::new(&extensions.sparse_map, size)?),
            None => Packing::Plain,
        };
        self.add(Member::new(&name, start..end, packing, modified));
        Some(next)
    }

    fn add(&mut self, member: Member) {
        self.by_name.insert(member.name.clone(), self.listing.members.len());
        self.listing.push(member);
    }

    /// GNU's own format has the map in the header, and in blocks from `start` on. Returns where the data starts.
    fn read_old_map(&self, header: &Header, start: u64, extensions: &mut Extensions) -> Option<u64> {
        let (header, mut next) = (header.as_gnu()?, start);
        let mut add = |pieces: &[GnuSparseHeader]| {
            for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
                extensions.sparse_map.extend([piece.offset().ok()?, piece.length().ok()?]);
            }
            Some(())
        };
        add(&header.sparse)?;
        let mut goes_on = header.is_extended();
        while goes_on {
            let mut more = GnuExtSparseHeader::new();
            *more.as_mut_bytes() = *block_at(self.file, next).filter(|_| next - start < EXTENSION_BYTES)?.as_bytes();
            add(more.sparse())?;
            (goes_on, next) = (more.is_extended(), next + BLOCK);
        }
        extensions.sparse_size = Some(header.real_size().ok()?);
        Some(next)
    }

    /// The newest format has a count and then the numbers, one to a line. Returns where the data starts.
    fn read_map_in_data(&self, data: std::ops::Range<u64>, extensions: &mut Extensions) -> Option<u64> {
        let (mut lines, mut len) = (Window::new(self.file, &data).reader().take(EXTENSION_BYTES).split(b'\n'), 0);
        let mut number = || {
            let line = lines.next()?.ok()?;
            len += line.len() as u64 + 1;
            decimal(&line)
        };
        extensions.sparse_map = (0..number()?.checked_mul(2)?).map(|_| number()).collect::<Option<_>>()?;
        after(data.start, len).filter(|&start| start <= data.end)
    }
}

/// The end of `size` bytes from `start`, with their padding.
pub fn after(start: u64, size: u64) -> Option<u64> {
    start.checked_add(size.checked_next_multiple_of(BLOCK)?)
}
