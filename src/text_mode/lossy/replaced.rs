//! A search and replace that changed lengths. What was searched for is gone, so texts are kept as they were saved.

use foldhash::HashMap;

use super::byte::{Byte, doubt, guesses, varint_of};
use super::head::Head;
use super::marks::{Mark, Text};
use super::page::rowid_bytes;
use super::window::{Point, Window};
use crate::btree::{Cell, Class, PageKind, parse_fields};
use crate::format::Geometry;

/// The lengths of the words that are tried as the replacement.
const WORD_LENGTHS: std::ops::RangeInclusive<usize> = 3..=24;
/// Pages of the wrong length, and as many of the right one, against which a word is held.
const PAGES_COMPARED: usize = 32;
/// Fewer replacements cannot be told from other bytes that went missing or were put in.
const FEWEST_REPLACEMENTS: usize = 3;
/// The most bytes by which a replacement changes the length.
const LARGEST_CHANGE: usize = 100;

impl Mark {
    /// The word that is in each page as often as that page's length demands.
    pub fn replaced_text(bytes: &[u8], geometry: &Geometry) -> Option<Self> {
        let size = geometry.page_size.bytes();
        let (mut wrong, mut right): (Vec<_>, Vec<_>) = measured_pages(bytes, geometry).partition(|it| it.len() != size);
        let is_shorter = wrong.first()?.len() < size;
        let change = wrong.iter().map(|page| page.len().abs_diff(size)).fold(0, gcd);
        wrong.iter().all(|page| (page.len() < size) == is_shorter).then_some(())?;
        wrong.truncate(PAGES_COMPARED);
        right.truncate(PAGES_COMPARED);
        let mut counts: HashMap<&[u8], Vec<usize>> = words(wrong[0]).map(|word| (word, Vec::new())).collect();
        for (at, page) in wrong.iter().chain(&right).enumerate() {
            counts.values_mut().for_each(|counts| counts.push(0));
            words(page).for_each(|word| counts.get_mut(word).into_iter().for_each(|counts| counts[at] += 1));
            counts.retain(|_, counts| at >= wrong.len() || counts[at] > 0);
        }
        // A word may also have been there before, but then it is the less likely.
        let fit = |(word, counts): (&&[u8], &Vec<usize>), step: usize| {
            let needed = || wrong.iter().map(|page| page.len().abs_diff(size) / step);
            let (replacements, all) = (needed().sum::<usize>(), counts.iter().sum::<usize>());
            let is_enough = needed().zip(counts).all(|(needed, &count)| count >= needed);
            (is_enough && replacements >= FEWEST_REPLACEMENTS && (is_shorter || word.len() > step))
                .then(|| (all - replacements, std::cmp::Reverse(word.len()), word.to_vec(), step))
        };
        let steps = || (1..=change.min(LARGEST_CHANGE)).filter(|&step| change.is_multiple_of(step));
        let (_, _, saved, step) = counts.iter().flat_map(|it| steps().filter_map(move |step| fit(it, step))).min()?;

        let replaced = |len: usize| [vec![Byte::REPLACED_FIRST], vec![Byte::REPLACED_REST; len - 1]].concat();
        let own = |len: usize| saved[..len].iter().map(|&byte| Byte::known(byte)).collect();
        let originals = if is_shorter { vec![own(1), replaced(1 + step)] } else { vec![replaced(1), own(1 + step)] };
        let conversion = format!(
            "a search and replace made a word {} {}, and texts are kept as it left them where their page has room",
            crate::words::counted(step as u64, "byte"),
            if is_shorter { "shorter" } else { "longer" },
        );
        Some(Self { saved, originals, is_rare_in_text: false, conversion: Some(conversion) })
    }

    pub fn is_replaced_text(&self) -> bool {
        self.originals.iter().any(|original| original[0] == Byte::REPLACED_FIRST)
    }

    /// The saved bytes in whose place its symbol stands.
    pub fn stands_in_for(&self) -> &[u8] {
        let own = self.originals.iter().find(|original| original[0] != Byte::REPLACED_FIRST);
        &self.saved[..own.map_or(1, Vec::len).min(self.saved.len())]
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn words(page: &[u8]) -> impl Iterator<Item = &[u8]> {
    let runs = page.split(|byte| !byte.is_ascii_graphic() && *byte != b' ');
    runs.flat_map(|run| WORD_LENGTHS.flat_map(move |len| run.windows(len)))
}

/// The b-tree pages whose end the next header, or the end of the file, shows.
fn measured_pages<'a>(bytes: &'a [u8], geometry: &Geometry) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let (size, usable, text) = (geometry.page_size.bytes(), geometry.usable(), Text::new(bytes, Vec::new()));
    let start_near = move |expected: usize| {
        let window = Window::new(&text, Point::before(0), 0, None);
        let is_start = |&at: &usize| at == bytes.len() || !Head::read(&window, Point::before(at), usable).is_empty();
        (0..size / 4).flat_map(|distance| [expected - distance, expected + distance]).find(is_start)
    };
    let (mut start, mut is_sure) = (0, true);
    let pages = std::iter::from_fn(move || {
        let end = (start < bytes.len()).then(|| start_near(start + size))?;
        let page = end.filter(|_| is_sure).map(|end| &bytes[start..end]);
        (start, is_sure) = (end.unwrap_or(start + size), end.is_some());
        Some(page)
    });
    pages.flatten()
}

/// The cells with their texts as they were saved. `None` if no text was replaced.
pub fn as_saved(text: &Text, cells: &[Vec<Byte>], kind: PageKind, geometry: &Geometry) -> Option<Vec<Vec<Byte>>> {
    let saved = text.marks.iter().find(|mark| mark.is_replaced_text())?.stands_in_for();
    Some(cells.iter().map(|cell| cell_as_saved(cell, saved, kind, geometry).unwrap_or_else(|| cell.clone())).collect())
}

/// `None` for a cell that overflows, before or after: its size decides how much of it lies on other pages.
fn cell_as_saved(bytes: &[Byte], saved: &[u8], kind: PageKind, geometry: &Geometry) -> Option<Vec<Byte>> {
    let plain = Some(guesses(bytes)).filter(|_| bytes.contains(&Byte::REPLACED_FIRST))?;
    let (cell, mut fields) = (Cell::parse(&plain, 0, kind, geometry).filter(|it| it.overflow.is_none())?, Vec::new());
    parse_fields(cell.local(&plain), cell.payload_len, &mut fields).then_some(())?;
    let (record, mut types, mut values) = (&bytes[cell.local_start..], Vec::new(), Vec::new());
    for field in &fields {
        let before = values.len();
        for &byte in &record[field.range()] {
            match byte {
                Byte::REPLACED_FIRST => values.extend(saved.iter().map(|&byte| Byte::known(byte).doubted())),
                Byte::REPLACED_REST => {}
                _ => values.push(byte),
            }
        }
        let len = values.len() - before;
        (len == field.len || matches!(field.class(), Class::Text | Class::Blob)).then_some(())?;
        types.extend(varint_of(field.serial as usize + 2 * len - 2 * field.len));
    }
    if !super::byte::all_known(&record[..fields.first()?.start]) {
        doubt(&mut types);
    }
    let header = types.len() + varint_of(types.len() + varint_of(types.len()).count()).count();
    let size = Some(header + values.len()).filter(|&size| geometry.local_len(kind.tree(), size) == size)?;
    let key = bytes[..kind.header_len() - 8].iter().copied().chain(varint_of(size));
    let rowid = &bytes[if cell.rowid.is_some() { rowid_bytes(&cell) } else { 0..0 }];
    Some(key.chain(rowid.iter().copied()).chain(varint_of(header)).chain(types).chain(values).collect())
}
