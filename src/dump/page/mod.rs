//! Pages in full: their annotated bytes, who claims them, and their other images.

mod cells;
mod claims;
mod hex;
mod images;
mod region;
mod regions;

use std::io;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Serialize;

use self::cells::CellView;
use self::claims::ClaimView;
use self::images::{ImageView, Images};
use self::region::Region;
use self::regions::PageRegions;
use super::map::style_of;
use super::not_there::not_there;
use super::options::{DumpFormat, PageImage};
use super::output::{Output, or_dash};
use super::page_facts::{Entry, PageFacts};
use crate::error::Result;
use crate::finding::Finding;
use crate::format::PageNo;
use crate::pager::Place;
use crate::terminal::{FAINT, PLAIN};
use crate::words::counted;

/// Pages that the source has.
pub struct Selection {
    pages: RangeInclusive<u32>,
    /// Instead of the image that counts.
    place: Option<Place>,
}

impl Selection {
    fn each(self, facts: &PageFacts<'_>) -> impl Iterator<Item = (PageNo, Place)> {
        let place = move |page| self.place.unwrap_or_else(|| facts.survey.pages.pager.place(page));
        self.pages.filter_map(PageNo::new).map(move |page| (page, place(page)))
    }
}

pub fn select(facts: &PageFacts<'_>, range: &RangeInclusive<u32>, image: Option<PageImage>) -> Result<Selection> {
    let (first, last) = (*range.start(), facts.last_page());
    if let Some(image) = image {
        let place = match image {
            PageImage::Main => Place::Main,
            PageImage::WalFrame(frame) => Place::WalFrame(frame.wrapping_sub(1)),
            PageImage::JournalRecord(record) => Place::JournalRecord(record.wrapping_sub(1)),
        };
        let page = PageNo::new(first).filter(|_| first == *range.end());
        if !page.is_some_and(|page| Images::of(facts).places(page).contains(&place)) {
            let next_step = "Name one page, and one of the images that its dump lists.";
            return Err(not_there(facts.survey, format!("that is not an image of page {first}"), next_step));
        }
        return Ok(Selection { pages: first..=first, place: Some(place) });
    }
    if first == 0 || first > last || range.is_empty() {
        let holder = first / facts.survey.catalog.settings.geometry.page_size.get() + 1;
        let hint = if first > last && holder <= last {
            format!(" Byte {first} lies on page {holder}.")
        } else {
            String::new()
        };
        return Err(not_there(
            facts.survey,
            format!("it has no page {first}"),
            format!("Its pages are 1 to {last}.{hint}"),
        ));
    }
    Ok(Selection { pages: first..=last.min(*range.end()), place: None })
}

pub fn write_raw(facts: &PageFacts<'_>, selection: Selection, out: &mut Output<'_>) -> io::Result<()> {
    let pager = &facts.survey.pages.pager;
    let zeros = vec![0; pager.geometry.page_size.bytes()];
    selection
        .each(facts)
        .try_for_each(|(page, place)| out.bytes(pager.image(page, place).as_ref().map_or(&zeros, |it| &it.bytes)))
}

#[derive(Serialize, JsonSchema)]
pub struct PageView<'a> {
    #[serde(flatten)]
    entry: Entry<'a>,
    details: &'a [Finding],
    claims: Vec<ClaimView<'a>>,
    images: Vec<ImageView>,
    regions: &'a [Region],
    records: &'a [CellView<'a>],
}

pub fn write(facts: &PageFacts<'_>, selection: Selection, out: &mut Output<'_>) -> io::Result<()> {
    let images = Images::of(facts);
    for (at, (page, place)) in selection.each(facts).enumerate() {
        let image = facts.survey.pages.pager.image(page, place);
        let page_regions = image.as_ref().map(|image| PageRegions::of(facts, page, place, image)).unwrap_or_default();
        let view = PageView {
            entry: facts.entry_of_image(page, place),
            details: facts.findings_on(page),
            claims: claims::on(facts, page),
            images: images.describe(page, place),
            regions: &page_regions.regions,
            records: &page_regions.cells,
        };
        if out.is_json() {
            out.object(&view)?;
            continue;
        }
        if at > 0 {
            out.line(PLAIN, "")?;
        }
        write_facts(&view, out)?;
        if let Some(image) = image {
            out.heading(format!("Bytes of {}", facts.origin(page, place).text()))?;
            hex::write(&image.bytes, &page_regions.regions, out)?;
        }
    }
    Ok(())
}

/// The annotated bytes of a page, as plain text.
pub fn annotated(facts: &PageFacts<'_>, page: PageNo) -> Option<String> {
    let pager = &facts.survey.pages.pager;
    let (image, mut text) = (pager.page(page)?, Vec::new());
    let mut out = Output::new(&mut text, DumpFormat::Text);
    hex::write(&image.bytes, &PageRegions::of(facts, page, pager.place(page), &image).regions, &mut out).ok()?;
    out.finish().ok()?;
    String::from_utf8(text).ok()
}

fn write_facts(view: &PageView<'_>, out: &mut Output<'_>) -> io::Result<()> {
    let entry = &view.entry;
    let owner = entry.owner.map(|owner| format!(" of {owner}")).unwrap_or_default();
    let title = format!("Page {}: {}{owner}, {}", entry.page, entry.kind.name(), entry.state.name());
    out.line(style_of(entry.state).bold(), title)?;
    let details = [
        entry.parent.map(|parent| format!("parent {parent}")),
        entry.cells.map(|cells| counted(cells as u64, "cell")),
        entry.rowids().map(|rowids| format!("rowids {rowids}")),
        entry.fill.map(|fill| format!("{fill}% full")),
    ];
    let details = Vec::from_iter(details.into_iter().flatten()).join(", ");
    if !details.is_empty() {
        out.line(PLAIN, format!("  {details}"))?;
    }
    out.findings(view.details)?;
    if !view.claims.is_empty() {
        out.heading("Claims")?;
    }
    for claim in &view.claims {
        let score = claim.score.map(|score| format!(" (score {score})")).unwrap_or_default();
        let (style, result) = if claim.won { (PLAIN, "won ") } else { (FAINT, "lost") };
        out.line(style, format!("  {result}  {}{score}: {}", claim.claimant, claim.evidence.join("; ")))?;
    }
    if !view.images.is_empty() {
        out.heading("Images")?;
    }
    view.images.iter().try_for_each(|image| {
        let difference = match image.differing_bytes {
            _ if image.shown => String::new(),
            0 => "; the same bytes".to_owned(),
            bytes => format!("; differs in {}", counted(bytes as u64, "byte")),
        };
        let (origin, offset, standing) =
            (image.origin.text(), or_dash(image.origin.offset), image.standing.replace('_', " "));
        let line = format!("  {origin:12}  crc32 {:08x}  at offset {offset}: {standing}{difference}", image.crc32);
        out.line(if image.shown { PLAIN } else { FAINT }, line)
    })
}
