//! What the order of a leaf's cells says about the records among them that have lost their rowids.
//!
//! Rows that are added in rowid order lie one below the other from the end of the page. A deleted one stays in that
//! line. A row that is rewritten with another size leaves its old version in the line, and moves out of it.

use std::cmp::{Ordering, Reverse};
use std::ops::Range;

use crate::btree::{BtreePage, Cell, PageKind, header_offset, parse_fields};
use crate::carve::cell_layout::Hit;
use crate::carve::evidence::Evidence;
use crate::format::{Image, Value};

/// With this many cells, a column that rises with the rowid does not do so by chance.
const RISING_CELLS: usize = 3;

/// The rowids of a table that are live.
#[derive(Clone, Copy, Default)]
pub struct Taken<'a> {
    /// In order.
    pub live: &'a [i64],
    /// The highest that was ever given out, if the table counts them.
    pub counter: Option<i64>,
}

impl Taken<'_> {
    /// The next one below, or the one before the first that SQLite gives out.
    fn below(self, rowid: i64) -> i64 {
        self.live[..self.live.partition_point(|&it| it < rowid)].last().copied().unwrap_or(0)
    }

    fn above(self, rowid: i64) -> Option<i64> {
        self.live.get(self.live.partition_point(|&it| it <= rowid)).copied().or(self.counter?.checked_add(1))
    }

    /// How many rowids strictly between two are not live.
    fn vacant(self, low: i64, high: i64) -> i128 {
        let live =
            self.live.partition_point(|&it| it < high).saturating_sub(self.live.partition_point(|&it| it <= low));
        i128::from(high) - i128::from(low) - 1 - live as i128
    }
}

/// A cell in use or a dead one.
struct Slot<'a> {
    span: Range<usize>,
    rowid: Option<i64>,
    hit: Option<&'a Hit>,
}

pub struct PageOrder<'a> {
    evidence: &'a Evidence<'a>,
    image: Image<'a>,
    /// Those that the image's pointers lead to, in rowid order.
    cells: Vec<Cell>,
    /// From the end of the page to its start.
    slots: Vec<Slot<'a>>,
}

impl<'a> PageOrder<'a> {
    /// `hits` are all those of one page image.
    pub fn of(evidence: &'a Evidence<'a>, hits: &[&'a Hit]) -> Option<Self> {
        let (image_ref, pager) = (evidence.image_ref(hits.first()?), &evidence.survey.pages.pager);
        let image = image_ref.image(pager)?;
        let btree = BtreePage::parse(&image.bytes, header_offset(image_ref.number()), &pager.geometry);
        let leaf = btree.filter(|it| it.kind == PageKind::TableLeaf && it.tiles(|_| {}));
        let cells: Vec<_> = leaf.iter().flat_map(BtreePage::cells).collect();
        let slot = |cell: &Cell, hit| Slot { span: cell.span(), rowid: cell.rowid, hit };
        let dead = hits.iter().filter(|hit| !hit.listed).map(|&hit| slot(&hit.layout.cell, Some(hit)));
        let mut slots: Vec<_> = cells.iter().map(|cell| slot(cell, None)).chain(dead).collect();
        slots.sort_by_key(|slot| Reverse(slot.span.start));
        Some(Self { evidence, image, cells, slots })
    }

    /// The rowids of each two cells that lie the wrong way round. One of them was moved.
    pub fn disorder(&self) -> impl Iterator<Item = [i64; 2]> {
        let pairs = self.cells.windows(2).filter(|pair| pair[0].start < pair[1].start);
        pairs.filter_map(|pair| Some([pair[0].rowid?, pair[1].rowid?]))
    }

    /// The rowids of the records that fill the space between two neighbours, and are as many as lie between them.
    pub fn rowids<'t>(&self, taken: impl Fn(&Hit) -> Taken<'t>) -> Vec<(&'a Hit, i64)> {
        let is_lost = |slot: &Slot<'_>| {
            slot.rowid.is_none() && slot.hit.is_some_and(|hit| hit.is_uncut() && hit.sole_model().is_some())
        };
        let same_table = |a: &Slot<'_>, b: &Slot<'_>| a.hit.zip(b.hit).is_none_or(|(a, b)| a.models == b.models);
        let touch = |a: &Slot<'_>, b: &Slot<'_>| a.span.start == b.span.end && same_table(a, b);
        let (mut found, mut end, mut rising) = (Vec::new(), 0, None);
        for run in self.slots.chunk_by(|a, b| is_lost(a) && is_lost(b) && touch(a, b)) {
            let start = end;
            end += run.len();
            let (first, last) = (&run[0], &run[run.len() - 1]);
            let Some(taken) = first.hit.filter(|_| is_lost(first)).map(&taken) else { continue };
            let before = self.slots[..start].last().filter(|slot| touch(slot, first)).and_then(|slot| slot.rowid);
            let after = self.slots.get(end).filter(|slot| touch(last, slot)).and_then(|slot| slot.rowid);
            let starts_page = first.span.end == self.evidence.survey.pages.pager.geometry.usable();
            let low = before.or(starts_page.then(|| after.map_or(0, |after| taken.below(after))));
            let ends_line = self.slots[end..].iter().all(|slot| slot.hit.is_some() && slot.rowid.is_none());
            let Some((low, high)) = low.and_then(|low| Some((low, after.or(taken.above(low).filter(|_| ends_line))?)))
            else {
                continue;
            };
            if high.checked_sub(low) == Some(run.len() as i64 + 1) {
                let rising = rising.get_or_insert_with(|| self.rising_fields());
                let numbered: Vec<_> = run.iter().filter_map(|slot| slot.hit).zip(low + 1..high).collect();
                if numbered.iter().all(|&(hit, rowid)| hit.has_room_for(rowid) && self.rises_with(hit, rowid, rising)) {
                    found.extend(numbered);
                }
            }
        }
        found
    }

    /// Those of the `open` records that can all have been deleted: enough rowids are vacant where they lie.
    pub fn with_room<'t>(&self, is_open: impl Fn(&Hit) -> bool, taken: impl Fn(&Hit) -> Taken<'t>) -> Vec<&'a Hit> {
        let is_in_order = self.disorder().next().is_none();
        let range = self.cells.first().and_then(|it| it.rowid).zip(self.cells.last().and_then(|it| it.rowid));
        let (mut found, mut before) = (Vec::new(), None);
        for run in self.slots.split_inclusive(|slot| slot.hit.is_none()) {
            let after = run.last().filter(|slot| slot.hit.is_none()).and_then(|slot| slot.rowid);
            let open: Vec<_> = run.iter().filter_map(|slot| slot.hit).filter(|hit| is_open(hit)).collect();
            let has_room = |hit: &&Hit| match (after, range) {
                // What lies in the gap may be from any earlier state of the page.
                (None, _) | (_, None) => true,
                (Some(high), _) if is_in_order => {
                    taken(hit).vacant(before.unwrap_or_else(|| taken(hit).below(high)), high) >= open.len() as i128
                }
                (_, Some((low, high))) => taken(hit).vacant(taken(hit).below(low), high.saturating_add(2)) > 0,
            };
            found.extend(open.iter().copied().filter(has_room));
            before = after;
        }
        found
    }

    fn value(&self, cell: &Cell, field: usize) -> Option<Value<'_>> {
        let (record, mut fields) = (cell.local(&self.image.bytes), Vec::new());
        parse_fields(record, cell.payload_len, &mut fields).then(|| fields.get(field)?.value(record))?
    }

    /// The fields whose values rise from each cell to the next, as times do.
    fn rising_fields(&self) -> Vec<usize> {
        let rows = self.cells.iter().map(|cell| {
            let (record, mut fields) = (cell.local(&self.image.bytes), Vec::new());
            parse_fields(record, cell.payload_len, &mut fields);
            fields.iter().map_while(|field| field.value(record)).collect::<Vec<_>>()
        });
        let rows: Vec<_> = rows.collect();
        let width = rows.iter().map(Vec::len).min().filter(|_| rows.len() >= RISING_CELLS).unwrap_or(0);
        let rises =
            |&field: &usize| rows.windows(2).all(|it| compare(&it[0][field], &it[1][field]) == Some(Ordering::Less));
        (0..width).filter(rises).collect()
    }

    /// A later row of the same size can have taken a deleted one's place. Its rising values then do not fit there.
    fn rises_with(&self, hit: &Hit, rowid: i64, rising: &[usize]) -> bool {
        let (lower, higher) = self.cells.split_at(self.cells.partition_point(|cell| cell.rowid < Some(rowid)));
        let higher = higher.iter().find(|cell| cell.rowid > Some(rowid));
        self.evidence.with_stored(hit, |stored| {
            let order = |cell: Option<&Cell>, field| compare(&stored.value(field)?, &self.value(cell?, field)?);
            rising.iter().all(|&at| {
                order(lower.last(), at) != Some(Ordering::Less) && order(higher, at) != Some(Ordering::Greater)
            })
        })
    }
}

/// The order of two numbers, or of two texts of one length.
fn compare(a: &Value<'_>, b: &Value<'_>) -> Option<Ordering> {
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => Some(a.cmp(b)),
        (Value::Real(a), Value::Real(b)) => a.partial_cmp(b),
        (&Value::Integer(a), Value::Real(b)) => (a as f64).partial_cmp(b),
        (Value::Real(a), &Value::Integer(b)) => a.partial_cmp(&(b as f64)),
        (Value::Text(a), Value::Text(b)) if a.len() == b.len() => Some(a.cmp(b)),
        _ => None,
    }
}
