//! The header: each field as found, the value believed, and why.

use std::io;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::output::Output;
use super::page_facts::PageFacts;
use super::{journal, wal};
use crate::finding::{Code, Finding};
use crate::format::{AutoVacuum, ByteSource, MAGIC, PageNo, u32_at};
use crate::survey::{Survey, Use};
use crate::terminal::{DOUBTFUL, FAINT, PLAIN, STRONG};
use crate::words::{counted, number};

#[derive(Serialize, JsonSchema)]
pub struct HeaderLine<'a> {
    path: String,
    bytes: u64,
    page_size: u32,
    pages: u32,
    /// The file that page 1 was read from.
    origin: Option<&'static str>,
    fields: &'a [Field],
    wal: Option<wal::Header>,
    journal: Option<journal::Header>,
    findings: &'a [Finding],
}

#[derive(Serialize, JsonSchema)]
struct Field {
    offset: usize,
    name: &'static str,
    found: Value,
    /// Null where nothing can tell.
    believed: Value,
    why: &'static str,
}

impl Field {
    fn is_disputed(&self) -> bool {
        self.found != self.believed
    }
}

pub fn write(facts: &PageFacts<'_>, out: &mut Output<'_>) -> io::Result<()> {
    let (survey, pager) = (facts.survey, &facts.survey.pages.pager);
    let (fields, origin) = (fields(survey), facts.entry(PageNo::FIRST).origin);
    let page_size = survey.catalog.settings.geometry.page_size.get();
    out.object(&HeaderLine {
        path: pager.source.main.path().to_string_lossy().into_owned(),
        bytes: pager.main().size(),
        page_size,
        pages: survey.pages.count(),
        origin: origin.origin,
        fields: &fields,
        wal: pager.logs.wal.as_ref().map(wal::Header::of),
        journal: pager.logs.journal.as_ref().map(journal::Header::of),
        findings: &facts.findings,
    })?;
    let (path, bytes) = (pager.source.main.path().display(), number(pager.main().size()));
    out.line(
        STRONG,
        format!("{path}: {bytes} bytes, {} of {page_size}", counted(survey.pages.count().into(), "page")),
    )?;
    if origin.origin != Some("main") {
        out.line(
            PLAIN,
            origin.origin.map_or("Page 1 is missing.".into(), |_| format!("Page 1 is from {}.", origin.text())),
        )?;
    }
    let text = |value: &Value| match value {
        Value::Null => "unknown".to_owned(),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    };
    let width = fields.iter().map(|field| text(&field.found).len()).max().unwrap_or(0);
    out.heading(format!("offset  {:18}  {:width$}  {:19}  why", "field", "found", "believed"))?;
    for field in &fields {
        let Field { offset, name, why, .. } = field;
        let (found, believed) = (text(&field.found), text(&field.believed));
        let (style, mark, why_style) =
            if field.is_disputed() { (DOUBTFUL, '!', DOUBTFUL) } else { (PLAIN, ' ', FAINT) };
        let row = format!("{offset:>6}{mark} {name:18}  {found:width$}  {believed:19}  ");
        out.spans(&[(style, &row), (why_style, why)])?;
    }
    for line in pager.logs.wal.iter().map(wal::summary).chain(pager.logs.journal.iter().map(journal::summary)) {
        out.line(PLAIN, "")?;
        out.line(PLAIN, line)?;
    }
    use Code::*;
    out.findings(facts.findings.iter().filter(|it| {
        let of_file = matches!(it.code, HeaderDamaged | HeaderWrong | FileTruncated | TrailingBytes | BytesShifted);
        of_file || (it.page.is_none() && it.owner.is_none())
    }))
}

fn fields(survey: &Survey) -> Vec<Field> {
    let (header, settings, pages) = (&survey.pages.header, &survey.catalog.settings, &survey.pages);
    let (geometry, bytes) = (settings.geometry, &header.0);
    let word = |at| u32_at(bytes, at).unwrap_or(0);
    let field = |offset, name, found: Value, (believed, why): (Value, _)| Field { offset, name, found, believed, why };
    let fixed = |value: Value| (value, "fixed by the format");
    // A field that no page can confirm is as good as its neighbours.
    let on_trust = |offset, name| {
        let sound = header.has_sound_settings();
        let belief =
            if sound { (json!(word(offset)), "as found") } else { (Value::Null, "its neighbours are damaged") };
        field(offset, name, json!(word(offset)), belief)
    };
    let setting = |offset, name, believed: i32| {
        let why = match believed {
            _ if header.has_sound_settings() => "as found",
            0 => "its neighbours are damaged, so the default is taken",
            _ => "from another image of the header",
        };
        field(offset, name, json!(word(offset) as i32), (json!(believed), why))
    };
    let version = |offset, name| {
        let why = match (header.has_sound_layout(), settings.wal_mode) {
            _ if header.wal2_mode() => "as found: wal2 mode",
            (true, true) => "as found: WAL mode",
            (true, false) => "as found: rollback journal",
            (false, true) => "the logs show WAL mode",
            (false, false) => "nothing shows WAL mode",
        };
        field(
            offset,
            name,
            json!(bytes[offset]),
            (json!(1 + u8::from(settings.wal_mode) + u8::from(header.wal2_mode())), why),
        )
    };
    let escaped = |bytes: &[u8]| json!(bytes.escape_ascii().to_string());
    let magic =
        if bytes[..15].is_ascii() && bytes[0] != 0 { escaped(&bytes[..16]) } else { json!(hex::encode(&bytes[..16])) };
    let page_size = header.page_size().map_or(word(16) >> 16, |size| size.get());
    let encoding = header.encoding().map_or(json!(word(56)), |encoding| json!(encoding.name()));
    let believed_encoding = match survey.schema.objects().next() {
        None if word(56) == 0 => (json!(0), "no text has been stored yet"),
        _ => (json!(geometry.encoding.name()), "the stored text reads as this"),
    };
    let free = pages.all().filter(|&page| matches!(pages.usage(page), Use::Trunk | Use::Free)).count();
    let first_trunk = survey.freelist.trunks.iter().find(|found| !found.contradicted);
    let trunk_belief = match first_trunk {
        Some(found) if found.by_shape => (json!(found.page.get()), "the first trunk found by its shape"),
        Some(found) => (json!(found.page.get()), "that page is a trunk"),
        None => (json!(0), "no trunk was found"),
    };
    let roots = survey.trees.iter().filter_map(|tree| tree.root).map(PageNo::get);
    let largest_root = match geometry.pointer_maps {
        true => (json!(roots.max().unwrap_or(1)), "the file has pointer maps, and this is the schema's last root"),
        false => (json!(0), "the file has no pointer maps"),
    };
    let incremental = json!(u8::from(settings.auto_vacuum == AutoVacuum::Incremental));
    let incremental_why = if header.has_sound_settings() { "as found" } else { "from the pointer maps and free pages" };
    vec![
        field(0, "magic", magic, fixed(escaped(MAGIC))),
        field(16, "page_size", json!(page_size), (json!(geometry.page_size.get()), "the pages parse at this size")),
        version(18, "write_version"),
        version(19, "read_version"),
        field(
            20,
            "reserved_bytes",
            json!(bytes[20]),
            (json!(geometry.reserved()), "cells end this far before a page does"),
        ),
        field(21, "max_payload", json!(bytes[21]), fixed(json!(64))),
        field(22, "min_payload", json!(bytes[22]), fixed(json!(32))),
        field(23, "leaf_payload", json!(bytes[23]), fixed(json!(32))),
        counter(survey),
        field(28, "page_count", json!(word(28)), page_count(survey)),
        field(32, "first_trunk", json!(header.first_trunk()), trunk_belief),
        field(36, "free_pages", json!(header.free_pages()), (json!(free), "counted")),
        on_trust(40, "schema_cookie"),
        on_trust(44, "schema_format"),
        setting(48, "default_cache_size", settings.default_cache_size),
        field(52, "largest_root", json!(header.largest_root()), largest_root),
        field(56, "encoding", encoding, believed_encoding),
        setting(60, "user_version", settings.user_version),
        field(64, "incremental_vacuum", json!(word(64)), (incremental, incremental_why)),
        setting(68, "application_id", settings.application_id),
        field(
            72,
            "expansion",
            json!(if bytes[72..92] == [0; 20] { "zeros" } else { "not zeros" }),
            fixed(json!("zeros")),
        ),
        on_trust(92, "version_valid_for"),
        on_trust(96, "sqlite_version"),
    ]
}

fn counter(survey: &Survey) -> Field {
    let found = json!(survey.pages.header.change_counter());
    let sound = survey.pages.header.has_sound_layout() || survey.pages.header.page_count().is_some();
    let (believed, why) = if sound { (found.clone(), "as found") } else { (Value::Null, "its neighbours are damaged") };
    Field { offset: 24, name: "change_counter", found, believed, why }
}

fn page_count(survey: &Survey) -> (Value, &'static str) {
    let pages = &survey.pages;
    match pages.stated_count {
        Some(stated) if stated < pages.last_live() => (json!(pages.count()), "the file's size; later pages are in use"),
        Some(stated) if pages.pager.logged_size().is_some() => (json!(stated), "the log's last commit"),
        Some(stated) if stated > pages.count() => (json!(stated), "as found, although the file ends sooner"),
        Some(stated) => (json!(stated), "as found; no later page is in use"),
        None => (json!(pages.count()), "the file's size; the header's count is not valid"),
    }
}
