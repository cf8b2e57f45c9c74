//! Freed overflow pages to which no cell leads any more.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::carve::cell_layout::Hit;
use crate::carve::evidence::Evidence;
use crate::carve::image_refs::ImageRef;
use crate::carve::record::{Confidence, FreeSpace, Location, Region, Value};
use crate::format::{Encoding, PageNo, u32_at};
use crate::pager::{Place, Trunk, looks_like_pointer_map};
use crate::survey::Use;

/// The link to the next page.
const LINK: usize = 4;
/// The most bytes that the end of a character can take at the start of a page.
const CHARACTER_REST: usize = 3;
/// On a page that holds other things too, less text than this is not worth a record.
const LEAST_TEXT: usize = 32;

/// Pages that lead one to the next.
pub struct OverflowRun {
    first: Piece,
    rest: Vec<Piece>,
}

#[derive(Clone, Copy)]
struct Piece {
    /// A position in the list of page images.
    image_ref: usize,
    /// Where the value's bytes start: behind the link, or behind a trunk's list.
    start: usize,
    next: Option<PageNo>,
    hash: u64,
}

/// Also takes the bytes of all dead chains, with or without a cell, out of the unexplained `space` of their images.
pub fn overflow_runs(evidence: &Evidence, hits: &[Hit], space: &mut [FreeSpace]) -> Vec<OverflowRun> {
    let (pages, image_refs) = (&evidence.survey.pages, &evidence.image_refs);
    let with_cells: HashSet<_> =
        hits.iter().filter(|hit| hit.confidence > Confidence::Low).map(|hit| hit.image_ref).collect();
    let pieces = image_refs.par_iter().enumerate().filter_map(|(at, image_ref)| piece(evidence, at, image_ref));
    let mut pieces: Vec<_> = pieces.collect();

    // Logs, moves and updates leave copies of pages that are live, or that a carved row has.
    let live = pages.all().filter(|&page| !pieces.is_empty() && pages.usage(page) == Use::Overflow);
    let carved = hits.iter().flat_map(|hit| evidence.chains.links(hit)).copied();
    let known: HashSet<_> = live.map(|page| (page, pages.pager.place(page))).chain(carved).collect();
    let hashes = Vec::from_iter(known).into_par_iter().filter_map(|(page, place)| {
        Some(hash(pages.pager.image(page, place)?.bytes.get(LINK..pages.pager.geometry.usable())?))
    });
    let known: HashSet<_> = hashes.collect::<Vec<_>>().into_iter().collect();
    let mut explain = |piece: &Piece| space[piece.image_ref].unexplained = 0;
    pieces.extract_if(.., |piece| known.contains(&piece.hash)).for_each(|piece| explain(&piece));

    let mut runs = join(
        pieces,
        |piece, next| {
            let own = &image_refs[piece.image_ref];
            (next, if own.is_snapshot() && own.place == Place::Main { Place::Main } else { pages.pager.place(next) })
        },
        image_refs,
    );
    // A page by itself has no link to vouch for it.
    runs.retain(|run| {
        let is_plain = run.first.start == LINK && !with_cells.contains(&(run.first.image_ref as u32));
        !run.rest.is_empty() || is_plain || matches!(run.value(evidence), Value::Text(text) if text.len() >= LEAST_TEXT)
    });
    runs.iter().flat_map(OverflowRun::pieces).for_each(&mut explain);
    let mut seen = HashSet::default();
    runs.retain(|run| run.pieces().filter(|piece| seen.insert(piece.hash)).count() > 0);
    runs
}

fn hash(bytes: &[u8]) -> u64 {
    FixedState::with_seed(0).hash_one(bytes)
}

/// An image as an overflow page, if it can be one.
fn piece(evidence: &Evidence, at: usize, image_ref: &ImageRef) -> Option<Piece> {
    let pages = &evidence.survey.pages;
    image_ref.region.filter(|region| !matches!(region, Region::OverflowTail | Region::DamagedPage))?;
    let image = image_ref.image(&pages.pager)?;
    let page = &image.bytes[..pages.pager.geometry.usable()];
    // The type byte of a b-tree page makes too high a link, unless the file has tens of gigabytes.
    let link =
        u32_at(page, 0).filter(|&link| link <= pages.horizon() && link >> 24 < 2 && !looks_like_pointer_map(page))?;
    let is_trunk = |trunk: &Trunk| image_ref.region == Some(Region::FreelistTrunk) || !trunk.leaves.is_empty();
    let (start, next) = match Trunk::parse(page, &pages.pager.geometry, pages.horizon()).filter(is_trunk) {
        Some(trunk) => (trunk.used_len(), None),
        None => (LINK, PageNo::new(link)),
    };
    page[start..].iter().any(|&byte| byte != 0).then(|| Piece { image_ref: at, start, next, hash: hash(&page[LINK..]) })
}

/// Strings the pieces together. `image_of` says which image of the next page goes with a piece.
fn join(
    pieces: Vec<Piece>,
    image_of: impl Fn(&Piece, PageNo) -> (PageNo, Place),
    image_refs: &[ImageRef],
) -> Vec<OverflowRun> {
    let id = |piece: &Piece| (image_refs[piece.image_ref].number(), image_refs[piece.image_ref].place);
    let mut left: HashMap<_, _> = pieces.iter().map(|piece| (id(piece), *piece)).collect();
    let next_of = |piece: &Piece, left: &HashMap<_, Piece>| {
        // One transaction writes the pages of a chain one after the other.
        let beside = if let (_, Place::WalFrame(at)) = id(piece) {
            piece.next.map(|it| (it, Place::WalFrame(at + 1)))
        } else {
            None
        };
        let mut images = beside.into_iter().chain(piece.next.map(|next| image_of(piece, next)));
        images.find(|image| left.get(image).is_some_and(|next| next.start == LINK))
    };
    let mut links: HashMap<_, usize> = HashMap::default();
    pieces.iter().filter_map(|piece| next_of(piece, &left)).for_each(|next| *links.entry(next).or_default() += 1);
    // A page that two others lead to belongs to the later of them, and nothing says which that is.
    let is_continuation = |image: &(PageNo, Place)| links.get(image) == Some(&1);
    let starts = pieces.iter().filter(|piece| !is_continuation(&id(piece)));
    let mut runs = Vec::new();
    for start in starts.chain(&pieces) {
        let Some(first) = left.remove(&id(start)) else { continue };
        let mut rest = Vec::new();
        while let Some(next) = next_of(rest.last().unwrap_or(&first), &left).filter(is_continuation) {
            rest.extend(left.remove(&next));
        }
        runs.push(OverflowRun { first, rest });
    }
    runs
}

impl OverflowRun {
    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        [&self.first].into_iter().chain(&self.rest)
    }

    pub fn places(&self, evidence: &Evidence) -> (Location, impl Iterator<Item = Location>) {
        let place = |piece: &Piece| {
            let image_ref = &evidence.image_refs[piece.image_ref];
            evidence.locate(
                image_ref.page,
                image_ref.place,
                piece.start,
                image_ref.region.unwrap_or(Region::DetachedPage),
            )
        };
        (place(&self.first), self.rest.iter().map(place))
    }

    /// Text, if that reaches into the last page, where a value may end anywhere. Otherwise all the bytes.
    pub fn value(&self, evidence: &Evidence) -> Value {
        let pager = &evidence.survey.pages.pager;
        let (mut bytes, mut last_start) = (Vec::new(), 0);
        for piece in self.pieces() {
            last_start = bytes.len();
            let image = evidence.image_refs[piece.image_ref].image(pager);
            bytes.extend(image.iter().flat_map(|image| &image.bytes[piece.start..pager.geometry.usable()]));
        }
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let readings = (0..=CHARACTER_REST)
            .filter_map(|skip| Some((skip, leading_text(bytes.get(skip..)?, pager.geometry.encoding))));
        // UTF-16 can be read from any byte, and then has few spaces and letters of ASCII.
        let best = readings.rev().max_by_key(|(_, (text, len))| (text.bytes().filter(u8::is_ascii).count(), *len));
        match best {
            Some((skip, (text, len))) if skip + len >= last_start.max(used.min(LEAST_TEXT)) => Value::Text(text),
            _ => Value::Blob(bytes[..used].to_vec()),
        }
    }
}

/// The text that `bytes` start with, and how many of them it takes.
fn leading_text(bytes: &[u8], encoding: Encoding) -> (String, usize) {
    let is_plain = |&it: &char| !it.is_control() || matches!(it, '\t' | '\n' | '\r' | '\x0c' | '\x1b');
    if encoding == Encoding::Utf8 {
        let text: String =
            bytes.utf8_chunks().take(1).flat_map(|chunk| chunk.valid().chars()).take_while(is_plain).collect();
        let len = text.len();
        return (text, len);
    }
    let text: String =
        char::decode_utf16(encoding.utf16_units(bytes)).map_while(Result::ok).take_while(is_plain).collect();
    let len = 2 * text.encode_utf16().count();
    (text, len)
}
