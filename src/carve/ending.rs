//! How much of a dead cell's tail is still its own.

use super::cell_layout::CellLayout;
use super::record::Confidence;
use super::scanner::Scanner;
use super::table_models::ModelId;
use crate::btree::{Cell, Class, Field, Freeblock, serial_len};
use crate::format::{FRAGMENT, TreeKind, limits, varint};

/// A cell that was cut off within this many bytes cannot be recognised.
const UNRECOGNISABLE: usize = 5;
/// How far back from a known boundary the remnant of a cell's header is looked for.
const LONGEST_CUT_HEADER: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The next thing starts exactly where it ends.
    Exact,
    /// A fragment or the remnant of another cell follows it.
    Near,
    /// From this offset on, something was or may have been written over it.
    Cut(usize),
    /// Nothing that follows it confirms its end.
    Unconfirmed,
}

impl Ending {
    /// How many bytes of the record are its own.
    pub fn believed(self, layout: &CellLayout) -> usize {
        match self {
            Self::Cut(at) => at.saturating_sub(layout.cell.local_start).min(layout.cell.local_len.saturating_sub(1)),
            _ => layout.cell.local_len,
        }
    }

    pub fn confidence(self) -> Confidence {
        match self {
            Self::Exact => Confidence::High,
            Self::Near | Self::Cut(_) => Confidence::Medium,
            Self::Unconfirmed => Confidence::Low,
        }
    }
}

impl Scanner<'_> {
    /// The link to a low page number reads as a freeblock's header, and is then no sign of a later write.
    pub fn ends_exactly(&self, cell: &Cell) -> bool {
        let is_link = cell.overflow.is_some_and(|link| link < 1 << 16) && cell.end == self.limit + 4;
        cell.end == self.limit || (is_link && self.boundaries[cell.end] && cell.end <= self.range_end)
    }

    /// `None` if not even the record's header is its own.
    pub fn ending(&self, layout: &CellLayout, fields: &[Field]) -> Option<Ending> {
        let (body, end, limit) = (layout.cell.local_start + fields.first()?.start, layout.cell.end, self.limit);
        if self.ends_exactly(&layout.cell) {
            // A known boundary can be met by chance, where the remnant of a later cell ends.
            let mut tail = body.max(limit.saturating_sub(LONGEST_CUT_HEADER))..limit;
            let ends_in_text = fields.last().is_some_and(|last| last.class() == Class::Text && last.len > 0);
            let is_entry = |at| layout.kind == TreeKind::Index && ends_in_text && self.is_cut_index_cell(at);
            return Some(
                tail.find(|&at| self.is_typed_cut_header(at) || is_entry(at)).map_or(Ending::Exact, Ending::Cut),
            );
        }
        // Without a known boundary to vouch for the cell, whatever could be the start of another counts as one.
        let reach = if end > limit { limit.saturating_sub(UNRECOGNISABLE) } else { end };
        if reach < body || !self.spend(reach - body) {
            return None;
        }
        // A cell that ends a fragment short of the limit is vouched for too, against a block that ends nowhere.
        let is_near = (end..=end + FRAGMENT).contains(&limit);
        let is_block = |block: Freeblock| {
            !is_near || self.boundaries[block.end..].iter().take(1 + FRAGMENT).any(|&is_boundary| is_boundary)
        };
        let starts =
            |at: usize| Freeblock::parse(self.page, at).is_some_and(is_block) || self.is_cut_header(at) == Some(true);
        if let Some(at) = (body..reach).find(|&at| starts(at)).or((end > limit).then_some(reach)) {
            // Cells that were cut short come in runs, and the one before may be too short to be seen.
            let is_cut_header = at < reach && self.is_cut_header(at) == Some(true);
            return Some(Ending::Cut(if is_cut_header { at.saturating_sub(UNRECOGNISABLE).max(body) } else { at }));
        }
        let wiped_after = self.page[end - 1] != 0 && self.page[end..limit].starts_with(&[0; 8]);
        let followed = limit - end <= FRAGMENT || wiped_after || starts(end) || self.is_cut_header(end).is_none();
        Some(if followed { Ending::Near } else { Ending::Unconfirmed })
    }

    /// Whether the start of an index cell like the one at the limit lies here. Text has no such control character.
    fn is_cut_index_cell(&self, at: usize) -> bool {
        let header_size = |cell: &[u8]| varint(cell).and_then(|(_, len)| Some((len, *cell.get(len)?)));
        let own = self.page.get(at..self.limit).and_then(header_size);
        let is_cut = |(len, size): (usize, u8)| (2..9).contains(&size) && at + len + usize::from(size) > self.limit;
        own.is_some_and(is_cut) && own == self.page.get(self.limit..).and_then(header_size)
    }

    /// Whether a remnant starts here that reaches into its serial types, and those are a table's usual ones.
    fn is_typed_cut_header(&self, at: usize) -> bool {
        let typed = || {
            let rest = self.page.get(at..self.limit).filter(|_| self.is_cut_header(at) == Some(true))?;
            let rest = &rest[varint(rest)?.1..];
            let (&header, mut types) = rest[varint(rest)?.1..].split_first()?;
            let mut fields = Vec::new();
            while let Some((serial, len)) = varint(types) {
                fields.push(Field { serial, start: 0, len: serial_len(serial)? });
                types = &types[len..];
            }
            let widths = usize::from(header).saturating_sub(3)..usize::from(header);
            let mut tables = widths.flat_map(|width| self.models.of_width(TreeKind::Table, width)).take(limits::RIVALS);
            let is_usual = |&id: &ModelId| {
                self.spend(1)
                    && fields.iter().zip(&self.models.get(id).profile).all(|(it, profile)| profile.has_serial(it))
            };
            // Half of all bytes are the type of some text, so one of those says little.
            Some((fields.len() > 2 || fields.iter().any(|field| field.serial < 12)) && tables.any(is_usual))
        };
        typed() == Some(true)
    }

    /// Whether a row's cell could start here and have its header cut off by the limit. `None` if too little is left
    /// to tell.
    fn is_cut_header(&self, at: usize) -> Option<bool> {
        let rest = &self.page[at..self.limit];
        let (payload, size_len) = varint(rest)?;
        let (_, rowid_len) = varint(&rest[size_len..])?;
        let record = &rest[size_len + rowid_len..];
        let header = usize::from(*record.first()?);
        // Most serial types take one byte, and those of long values two.
        let has_table =
            |extra: usize| !self.models.of_width(TreeKind::Table, header.saturating_sub(1 + extra)).is_empty();
        Some(header > record.len() && header < 0x80 && header as u64 <= payload && (0..3).any(has_table))
    }
}
