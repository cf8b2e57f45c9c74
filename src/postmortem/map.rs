//! The page map's data, as columns. Those that do not fit are left out, the least useful first.
//!
//! A browser inflates only in the background, so the columns that the map is drawn from are stored as runs instead.

use std::collections::BTreeMap;
use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use rayon::prelude::*;
use serde::Serialize;

use super::owners::{Owner, Owners};
use crate::dump::{Entry, Kind, PageFacts, State, annotated, in_batches};
use crate::format::PageNo;

/// The version of the data in the page.
const VERSION: u32 = 2;
/// Beyond this many pages, one stands for several.
const MOST_SLOTS: u32 = 1 << 21;
/// Larger numbers go as text, so that neither they nor their differences are rounded.
const EXACT: u64 = 1 << 52;
/// An annotated page shrinks at least this much when it is packed.
const DUMP_SHRINKS: usize = 2;

type Read = fn(&Entry<'_>, &Owners) -> Option<i64>;

/// Name, whether it is stored as differences, and its value. The map cannot do without the first `NEEDED`.
const COLUMNS: [(&str, bool, Read); 12] = [
    ("page", true, |it, _| Some(it.page.into())),
    ("state", false, |it, _| Some(it.state as i64)),
    ("kind", false, |it, _| Some(it.kind as i64)),
    ("owner", false, |it, owners| it.owner_id.map(|id| owners.position(id) as i64)),
    ("frame", false, |it, _| it.origin.frame.map(i64::from)),
    ("record", false, |it, _| it.origin.record.map(i64::from)),
    ("parent", true, |it, _| it.parent.map(i64::from)),
    ("fill", false, |it, _| it.fill.map(|fill| fill as i64)),
    ("cells", false, |it, _| it.cells.map(|cells| cells as i64)),
    ("first_rowid", true, |it, _| it.first_rowid),
    ("last_rowid", true, |it, _| it.last_rowid),
    ("crc32", false, |it, _| it.crc32.map(i64::from)),
];
const NEEDED: usize = 4;
/// So many are stored as runs.
const DRAWN: usize = 6;

#[derive(Serialize)]
struct Packed {
    differences: bool,
    runs: bool,
    /// A JSON array. With `runs`, each value is followed by how often it repeats; otherwise it is deflated and in base64.
    data: String,
}

#[derive(Serialize)]
pub struct MapData<'a> {
    postmortem_version: u32,
    pages: u32,
    /// Pages to a slot. A slot shows the one that fared worst.
    stride: u32,
    kinds: Vec<&'static str>,
    states: Vec<&'static str>,
    owners: &'a [Owner],
    columns: BTreeMap<&'static str, Packed>,
    /// A packed JSON object of annotated bytes by page.
    dumps: Option<String>,
}

impl<'a> MapData<'a> {
    /// Takes no more than about `room` bytes.
    pub fn new(facts: &PageFacts<'_>, owners: &'a Owners, include_data: bool, room: usize) -> io::Result<Self> {
        let mut data = Self {
            postmortem_version: VERSION,
            pages: facts.last_page(),
            stride: facts.last_page().div_ceil(MOST_SLOTS).max(1),
            kinds: Kind::ALL.iter().map(|kind| kind.name()).collect(),
            states: State::ALL.iter().map(|state| state.name()).collect(),
            owners: &owners.list,
            columns: BTreeMap::new(),
            dumps: include_data.then(|| dumps(facts, room / 2)).transpose()?,
        };
        let room = room.saturating_sub(data.to_script()?.len());
        loop {
            let mut size = 0;
            let fitting = COLUMNS.iter().zip(columns(facts, owners, data.stride)?).take_while(|(_, data)| {
                size += data.len();
                size <= room
            });
            data.columns = fitting
                .enumerate()
                .map(|(at, (&(name, differences, _), data))| (name, Packed { differences, runs: at < DRAWN, data }))
                .collect();
            if data.columns.len() >= NEEDED || data.stride >= data.pages {
                return Ok(data);
            }
            data.stride = data.stride.saturating_mul(2);
        }
    }

    /// JSON that cannot end the element that holds it.
    pub fn to_script(&self) -> io::Result<String> {
        Ok(serde_json::to_string(self)?.replace('<', "\\u003c"))
    }
}

/// One column as it is being written.
#[derive(Default)]
struct Column {
    json: Vec<u8>,
    previous: i64,
    /// In a column of runs, the last value and how often it has come.
    run: Option<(Option<i64>, u32)>,
}

impl Column {
    fn push(&mut self, value: Option<i64>, differences: bool, runs: bool) -> io::Result<()> {
        let is_text = value.is_some_and(|it| it.unsigned_abs() >= EXACT);
        let value =
            value.map(|it| if differences && !is_text { it - std::mem::replace(&mut self.previous, it) } else { it });
        match &mut self.run {
            Some((last, count)) if *last == value => *count += 1,
            _ if runs => {
                self.end_run()?;
                self.run = Some((value, 1));
            }
            _ => self.write(value, is_text)?,
        }
        Ok(())
    }

    fn end_run(&mut self) -> io::Result<()> {
        self.run
            .take()
            .into_iter()
            .flat_map(|(value, count)| [value, Some(count.into())])
            .try_for_each(|it| self.write(it, false))
    }

    fn write(&mut self, value: Option<i64>, as_text: bool) -> io::Result<()> {
        self.json.push(if self.json.is_empty() { b'[' } else { b',' });
        match value {
            None => self.json.write_all(b"null"),
            Some(value) if as_text => write!(self.json, "\"{value}\""),
            Some(value) => write!(self.json, "{value}"),
        }
    }

    fn finish(mut self, runs: bool) -> io::Result<String> {
        self.end_run()?;
        self.json.extend(if self.json.is_empty() { &b"[]"[..] } else { b"]" });
        if runs { String::from_utf8(self.json).map_err(io::Error::other) } else { pack(&self.json) }
    }
}

fn columns(facts: &PageFacts<'_>, owners: &Owners, stride: u32) -> io::Result<Vec<String>> {
    let mut columns = COLUMNS.map(|_| Column::default());
    let (last, mut worst) = (facts.last_page(), None::<Entry<'_>>);
    let entries =
        |pages: std::ops::RangeInclusive<u32>| pages.filter_map(PageNo::new).map(|it| facts.entry(it)).collect();
    in_batches(last, entries, |entries: Vec<_>| {
        for entry in entries {
            let ends_slot = entry.page % stride == 0 || entry.page == last;
            worst = worst.take().filter(|worst| worst.state >= entry.state).or(Some(entry));
            if let Some(entry) = worst.take_if(|_| ends_slot) {
                for (at, (_, differences, read)) in COLUMNS.into_iter().enumerate() {
                    columns[at].push(read(&entry, owners), differences, at < DRAWN)?;
                }
            }
        }
        io::Result::Ok(())
    })?;
    Vec::from(columns).into_par_iter().enumerate().map(|(at, column)| column.finish(at < DRAWN)).collect()
}

/// The annotated bytes of the damaged pages and then of the others, as far as there is room.
fn dumps(facts: &PageFacts<'_>, room: usize) -> io::Result<String> {
    let pages = &facts.survey.pages;
    let mut order: Vec<_> = (0..pages.count() as usize).into_par_iter().map(PageNo::from_index).collect();
    order.par_sort_by_cached_key(|&page| facts.entry(page).state < State::Damaged);
    let mut size = 0;
    let texts = order.into_iter().filter_map(|page| Some((page.get(), annotated(facts, page)?)));
    let mut texts = Vec::from_iter(texts.take_while(|(_, text)| {
        size += text.len();
        size <= room * DUMP_SHRINKS
    }));
    loop {
        let packed = pack(&serde_json::to_vec(&BTreeMap::from_iter(texts.iter().map(|(page, text)| (page, text))))?)?;
        if packed.len() <= room || texts.is_empty() {
            return Ok(packed);
        }
        texts.truncate(texts.len() / 2);
    }
}

fn pack(json: &[u8]) -> io::Result<String> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(4));
    encoder.write_all(json)?;
    Ok(STANDARD.encode(encoder.finish()?))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use sqlite_rescue_testkit::{Settings, Truth};

    use super::*;
    use crate::resolve::Resolved;
    use crate::source::{ReadOptions, Source};

    #[test]
    fn less_room_costs_details_first_and_then_resolution() {
        let sql = "CREATE TABLE t(a); CREATE INDEX i ON t(a);
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9000)
            INSERT INTO t SELECT printf('%060d', i * i * 7919 % 100003) FROM n";
        let source = Source::from_bytes(Truth::from_sql(Settings::with_page_size(512), sql).image, None, None);
        let resolved = Resolved::of(&Arc::new(source), &ReadOptions::default(), &()).unwrap();
        let facts = PageFacts::of(&resolved);
        let owners = Owners::of(&facts);
        let shape = |room| {
            let data = MapData::new(&facts, &owners, false, room).unwrap();
            assert!(data.to_script().unwrap().len() <= room + 64 * COLUMNS.len());
            (data.stride > 1, data.columns.contains_key("owner"), data.columns.contains_key("crc32"))
        };
        assert_eq!(
            [1 << 20, 20_000, 1_200].map(shape),
            [(false, true, true), (false, true, false), (true, true, false)]
        );
    }
}
