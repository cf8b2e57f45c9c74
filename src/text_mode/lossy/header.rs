//! The file header and the freelist of the original.

use super::byte::{Byte, Number, guesses};
use super::file::File;
use super::marks::Text;
use super::trees::Unused;
use super::window::{Point, Window};
use crate::format::{Geometry, HEADER_LEN, Header, MAGIC, PageNo, PageSize};

const PAGE_SIZE: usize = 16;
const RESERVED: usize = 20;
const PAYLOAD_FRACTIONS: usize = 21;
const CHANGE_COUNTER: usize = 24;
const PAGE_COUNT: usize = 28;
const FIRST_TRUNK: usize = 32;
const FREE_PAGES: usize = 36;
const VERSION_VALID_FOR: usize = 92;
/// The settings that an application may depend on, by offset.
const SETTINGS: [(&str, usize); 2] = [("user_version", 60), ("application_id", 68)];

/// The header, if every symbol in it stands for one byte.
pub fn first_reading(text: &Text) -> Vec<Byte> {
    let window = Window::new(text, Point::before(0), HEADER_LEN, None);
    window.bytes(window.start, Point::before(HEADER_LEN).at(HEADER_LEN))
}

/// The geometries that a header allows, the likeliest first.
pub fn geometries(header: &[Byte]) -> Vec<Geometry> {
    let (stated, plain) = (Number::fixed(&header[PAGE_SIZE..PAGE_SIZE + 2]), Header::new(&guesses(header)));
    // A one stands for 65536.
    let sizes = PageSize::all().filter(|size| stated.can_be(if size.bytes() == 1 << 16 { 1 } else { size.bytes() }));
    let mut all: Vec<_> = sizes
        .flat_map(|size| header[RESERVED].values().take(2).filter_map(move |it| Geometry::new(size, it)))
        .collect();
    for geometry in &mut all {
        (geometry.encoding, geometry.pointer_maps) = (plain.encoding().unwrap_or_default(), plain.largest_root() > 0);
    }
    all
}

fn put(bytes: &mut [Byte], at: usize, new: &[u8]) {
    bytes[at..].iter_mut().zip(new).for_each(|(byte, new)| *byte = Byte::known(*new));
}

fn four(number: usize) -> [u8; 4] {
    (number as u32).to_be_bytes()
}

/// Writes a new freelist, and the header's counts of pages.
pub fn write_freelist(file: &mut File, unused: &Unused) {
    let (geometry, page_count) = (file.rules.geometry, file.pages.len());
    let mut next_trunk = 0;
    for pages in unused.free.chunks(geometry.usable() / 4 - 8) {
        let numbers = [next_trunk, pages.len() - 1].into_iter().chain(pages[1..].iter().map(|page| page.index() + 1));
        put(&mut file.pages[pages[0].index()].bytes, 0, &numbers.flat_map(four).collect::<Vec<_>>());
        next_trunk = pages[0].index() + 1;
    }
    let header = file.bytes_mut(PageNo::FIRST, 0..HEADER_LEN);
    put(header, PAGE_COUNT, &four(page_count));
    put(header, FIRST_TRUNK, &four(next_trunk));
    put(header, FREE_PAGES, &four(unused.free.len() + unused.unexplained));
}

/// Settles the rest of the header. Returns the settings that are only guesses.
pub fn finish(file: &mut File) -> Vec<String> {
    let geometry = file.rules.geometry;
    let header = file.bytes_mut(PageNo::FIRST, 0..HEADER_LEN);
    // Nothing is made up for a header that other damage has destroyed.
    if geometries(header).is_empty() {
        return Vec::new();
    }
    let guessed = |&(name, at): &(&str, usize)| {
        let value = i32::from_be_bytes(*guesses(&header[at..]).first_chunk()?);
        let is_guess = Number::fixed(&header[at..at + 4]).known().is_none() && value != 0;
        is_guess.then(|| format!("{name} is taken to be {value}, but may have been another number"))
    };
    let doubts = SETTINGS.iter().filter_map(guessed).collect();
    let (plain, size) = (guesses(header), geometry.page_size.get());
    put(header, 0, &plain);
    put(header, 0, MAGIC);
    put(header, PAGE_SIZE, &((size | size >> 16) as u16).to_be_bytes());
    put(header, RESERVED, &[geometry.reserved()]);
    put(header, PAYLOAD_FRACTIONS, &[64, 32, 32]);
    put(header, VERSION_VALID_FOR, &plain[CHANGE_COUNTER..CHANGE_COUNTER + 4]);
    doubts
}
