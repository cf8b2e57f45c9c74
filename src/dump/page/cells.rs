//! A cell's parts and its columns, named where the page's owner is known.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::region::{Part, Region};
use crate::btree::{Cell, Certainty, Class, Field, parse_fields};
use crate::dump::page_facts::PageFacts;
use crate::format::{Encoding, Image, PageNo, Value, printable, varint};
use crate::schema::{KeySource, ObjectId};
use crate::survey::{Pages, SCHEMA_TREE, Survey, Use};
use crate::words::counted;

/// How far a record is followed onto its overflow pages.
const FOLLOWED_BYTES: usize = 1 << 16;
/// Characters of a value in a label. Its bytes stand beside it.
const LABEL_CHARS: usize = 40;

#[derive(Serialize, JsonSchema)]
pub struct CellView<'a> {
    /// Its place in the pointer array; null if no pointer leads to it.
    pub index: Option<usize>,
    start: usize,
    end: usize,
    left_child: Option<u32>,
    rowid: Option<i64>,
    payload_bytes: usize,
    overflow_page: Option<u32>,
    /// The record's header adds up.
    sound: bool,
    columns: Vec<ColumnView<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct ColumnView<'a> {
    name: Option<&'a str>,
    serial_type: u64,
    bytes: usize,
    value: serde_json::Value,
    /// Only the start of the value is given.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cut: bool,
}

pub struct Reader<'a, 'i> {
    pages: &'a Pages,
    page: PageNo,
    image: &'i Image<'i>,
    /// The survey has settled this image's overflow chains. Those of any other may lead anywhere.
    follows: bool,
    names: Vec<&'a str>,
    /// The field that stands in for the rowid.
    alias: Option<usize>,
}

impl<'a, 'i> Reader<'a, 'i> {
    pub fn new(facts: &PageFacts<'a>, page: PageNo, image: &'i Image<'i>, is_current: bool) -> Self {
        let (survey, pages) = (facts.survey, &facts.survey.pages);
        // The page may have been another tree's when an earlier image was written.
        let owner = pages.ownership(page).owner().filter(|_| is_current);
        let table = owner.and_then(|id| survey.trees.get(id)).and_then(|tree| survey.schema.table(tree.id));
        let alias = table.and_then(|table| table.fields.iter().position(|&column| Some(column) == table.rowid_alias));
        let names = owner.and_then(|id| field_names(survey, id)).unwrap_or_default();
        Self { pages, page, image, follows: is_current && pages.usage(page) == Use::Tree, names, alias }
    }

    /// Describes a cell, and adds the regions that make it up.
    pub fn read(
        &self,
        index: Option<usize>,
        cell: &Cell,
        certainty: Option<Certainty>,
        regions: &mut Vec<Region>,
    ) -> CellView<'a> {
        let mut add = |start: usize, end: usize, part, label: String| regions.push(Region { start, end, part, label });
        let local_end = cell.local_start + cell.local_len;
        let chain: Vec<_> = match self.pages.chains.get(&(self.page, cell.start)) {
            _ if !self.follows => Vec::new(),
            Some(chain) => chain.pages.iter().copied().take(self.followed_pages()).collect(),
            None => self.pages.links(cell).map(Some).take(self.followed_pages()).collect(),
        };
        let chain = chain.into_iter().map(|page| page.map(|page| (page, self.pages.pager.place(page))));
        let payload = self.pages.assemble(self.image, cell, chain);
        let (start, mut fields) = (payload.readable(0..cell.payload_len), Vec::new());
        let sound = cell.payload_len == 0 || parse_fields(start, cell.payload_len, &mut fields);

        add(
            cell.start,
            if cell.payload_len == 0 { cell.end } else { cell.local_start },
            Part::Cell,
            label(index, cell, certainty),
        );
        let header_len = varint(start).map_or(0, |(len, _)| len.min(cell.local_len as u64) as usize);
        let header = format!(
            "  record header: {}{}",
            counted(fields.len() as u64, "field"),
            if sound { "" } else { ", does not add up" }
        );
        add(cell.local_start, cell.local_start + header_len, if sound { Part::Cell } else { Part::Unknown }, header);
        let (encoding, mut columns) = (self.pages.pager.geometry.encoding, Vec::new());
        for (at, field) in fields.iter().enumerate() {
            let (name, bytes) = (self.names.get(at).copied(), payload.readable(field.range()));
            let cut = bytes.len() < field.len;
            let value = (!cut || matches!(field.class(), Class::Text | Class::Blob)).then(|| field.decode(bytes));
            let shown = match &value {
                Some(Value::Null) if self.alias == Some(at) => "the rowid".to_owned(),
                value => literal(value.as_ref(), field, cut, encoding),
            };
            let name_text = name.map_or_else(|| format!("#{at}"), |name| printable(name).into_owned());
            let label = format!("  {name_text} = {shown}");
            let (start, end) = (cell.local_start + field.start, (cell.local_start + field.range().end).min(local_end));
            // A value without bytes in this page is told under the last that has some.
            match regions.last_mut().filter(|_| start >= end) {
                Some(last) => last.label += &format!("\n{label}"),
                None => regions.push(Region { start, end, part: Part::Value, label }),
            }
            let value = value.map_or(json!({"unknown": true}), |value| to_json(&value, encoding));
            columns.push(ColumnView { name, serial_type: field.serial, bytes: field.len, value, cut });
        }
        if let Some(page) = cell.overflow {
            let label = format!(
                "  overflow: {} from page {page} on",
                counted((cell.payload_len - cell.local_len) as u64, "byte")
            );
            regions.push(Region { start: local_end, end: local_end + 4, part: Part::Pointer, label });
        }
        let Cell { start, end, left_child, rowid, payload_len, overflow, .. } = *cell;
        CellView {
            index,
            start,
            end,
            left_child,
            rowid,
            payload_bytes: payload_len,
            overflow_page: overflow,
            sound,
            columns,
        }
    }

    fn followed_pages(&self) -> usize {
        FOLLOWED_BYTES.div_ceil(self.pages.pager.geometry.overflow_capacity())
    }
}

fn label(index: Option<usize>, cell: &Cell, certainty: Option<Certainty>) -> String {
    let parts = [
        cell.left_child.map(|child| format!("child page {child}")),
        cell.rowid.map(|rowid| format!("{} {rowid}", if cell.left_child.is_some() { "rowids up to" } else { "rowid" })),
        (cell.payload_len > 0).then(|| counted(cell.payload_len as u64, "byte")),
        certainty.and_then(|certainty| match certainty {
            Certainty::Listed => None,
            Certainty::Tiled => Some("found amid other cells".to_owned()),
            Certainty::Loose => Some("found alone, perhaps deleted".to_owned()),
        }),
    ];
    let index = index.map(|index| format!(" {index}")).unwrap_or_default();
    format!("cell{index}: {}", Vec::from_iter(parts.into_iter().flatten()).join(", "))
}

fn field_names(survey: &Survey, id: ObjectId) -> Option<Vec<&str>> {
    if id == SCHEMA_TREE {
        return Some(vec!["type", "name", "tbl_name", "rootpage", "sql"]);
    }
    let index = survey.schema.index(survey.trees.get(id)?.id);
    let table = survey.schema.table(index.map_or(id, |index| index.table))?;
    let column = |at: usize| table.columns.get(at).map(|column| column.name.as_str());
    let Some(index) = index else { return table.fields.iter().map(|&at| column(at)).collect() };
    let names = index.parts.iter().map(|part| match &part.source {
        KeySource::Column(at) => column(*at),
        KeySource::Rowid => Some("rowid"),
        KeySource::Expression(sql) => Some(sql.as_str()),
    });
    names.collect()
}

fn literal(value: Option<&Value<'_>>, field: &Field, cut: bool, encoding: Encoding) -> String {
    let (start, more) = match value {
        None => return "unknown".to_owned(),
        Some(Value::Null) => return "NULL".to_owned(),
        Some(Value::Integer(number)) => return number.to_string(),
        Some(Value::Real(number)) => return format!("{number:?}"),
        Some(Value::Text(bytes)) => {
            let text = encoding.decode(bytes);
            let start: String = text.chars().take(LABEL_CHARS).collect();
            (format!("'{}'", printable(&start).replace('\'', "''")), start.len() < text.len())
        }
        Some(Value::Blob(bytes)) => {
            let start = &bytes[..bytes.len().min(LABEL_CHARS / 2)];
            (format!("x'{}'", hex::encode(start)), start.len() < bytes.len())
        }
    };
    if more || cut { format!("{start}… ({})", counted(field.len as u64, "byte")) } else { start }
}

/// JSON has no infinity and no invalid text, so those are tagged like blobs.
fn to_json(value: &Value<'_>, encoding: Encoding) -> serde_json::Value {
    match value {
        Value::Null => serde_json::Value::Null,
        Value::Integer(number) => json!(number),
        Value::Real(number) if number.is_finite() => json!(number),
        Value::Real(number) => json!({"real": number.to_string()}),
        Value::Text(bytes) => match encoding.decode(bytes) {
            text if encoding.encode(&text) == **bytes => json!(text),
            _ => json!({"text": hex::encode(bytes)}),
        },
        Value::Blob(bytes) => json!({"blob": hex::encode(bytes)}),
    }
}
