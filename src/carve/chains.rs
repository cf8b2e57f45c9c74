//! The overflow chains of dead records. A freed page has no owner's mark, so a chain is believed only if it has the
//! right length and nothing else has a claim on its pages.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::cell_layout::Hit;
use super::image_refs::ImageRef;
use super::profile::{TextFlaw, ValueProfile};
use super::table_models::TableModels;
use crate::btree::{BtreePage, Class};
use crate::format::{Image, PageNo, u32_at};
use crate::pager::{Place, Trunk};
use crate::survey::{Look, Survey, Use};

/// How many times the number of page images may be followed in all, which bounds what cells with one long chain cost.
const STEPS_PER_IMAGE: usize = 16;

pub type Link = (PageNo, Place);

/// The believed chains, by the page image and offset of their cell.
#[derive(Default)]
pub struct Chains(HashMap<(u32, usize), Vec<Link>>);

struct Walker<'a> {
    survey: &'a Survey,
    /// Each page's images in the logs, in file order.
    logged: HashMap<PageNo, Vec<Place>>,
    /// The pages that a dead overflow page leads to, which therefore start no chain.
    continued: HashSet<PageNo>,
    steps_left: usize,
}

impl Chains {
    pub fn settle(survey: &Survey, models: &TableModels, image_refs: &[ImageRef], hits: &[Hit]) -> Self {
        let pages = &survey.pages;
        let mut logged: HashMap<_, Vec<_>> = HashMap::default();
        for image_ref in image_refs.iter().filter(|image_ref| image_ref.place != Place::Main) {
            logged.entry(image_ref.number()).or_default().push(image_ref.place);
        }
        // Live overflow pages are not scanned, but their frames date the other images.
        for page in pages.all().filter(|&page| pages.usage(page) == Use::Overflow) {
            if pages.pager.place(page) != Place::Main {
                let places = logged.entry(page).or_default();
                places.push(pages.pager.place(page));
                places.sort_unstable();
            }
        }
        let is_dead = |page: &PageNo| matches!(pages.usage(*page), Use::Free | Use::Unowned);
        let dead = pages.all().filter(is_dead).map(|page| pages.summary(page)).filter(|it| it.look == Look::Other);
        let continued = dead.filter_map(|summary| PageNo::new(summary.link)).collect();
        let mut walker = Walker { survey, logged, continued, steps_left: STEPS_PER_IMAGE * image_refs.len() };

        let mut walks = Vec::new();
        // For each image: the records that claim it, as long as they are fewer than two.
        let mut claims: HashMap<(Link, bool), Option<u64>> = HashMap::default();
        for hit in hits.iter().filter(|hit| hit.layout.cell.overflow.is_some()) {
            let image_ref = &image_refs[hit.image_ref as usize];
            let Some(image) = image_ref.image(&pages.pager).filter(|_| hit.believed == hit.layout.cell.local_len)
            else {
                continue;
            };
            let fields = hit.layout.fields(&image.bytes);
            let body = fields.first().map_or(0, |field| field.start);
            let types: Vec<_> = fields.iter().skip(1).map(|field| field.serial).collect();
            let identity = FixedState::with_seed(0).hash_one((types, hit.layout.cell.local(&image.bytes).get(body..)));
            let dated = hit.listed && image_ref.is_snapshot();
            let Some((links, complete)) = walker.walk(image_ref, hit, dated) else { continue };
            for (&link, class) in links.iter().flat_map(|link| [(link, false), (link, dated)]) {
                claims
                    .entry((link, class))
                    .and_modify(|it| *it = it.filter(|&it| it == identity))
                    .or_insert(Some(identity));
            }
            // An open transaction writes its pages in any order, so only its own rows' chains are known to be there.
            if complete && (hit.listed || !image_ref.uncommitted) && reads_cleanly(survey, models, &image, hit, &links)
            {
                walks.push(((hit.image_ref, hit.layout.cell.start), links, dated));
            }
        }
        // A cell that was live when its image was logged yields only to another such cell.
        walks.retain(|(_, links, dated)| links.iter().all(|&link| claims[&(link, *dated)].is_some()));
        Self(walks.into_iter().map(|(cell, links, _)| (cell, links)).collect())
    }

    pub fn has(&self, hit: &Hit) -> bool {
        hit.layout.cell.overflow.is_some() && self.0.contains_key(&(hit.image_ref, hit.layout.cell.start))
    }

    /// The overflow pages of this record, if its chain is believed.
    pub fn links(&self, hit: &Hit) -> &[Link] {
        self.0.get(&(hit.image_ref, hit.layout.cell.start)).map_or(&[], |links| links)
    }

    /// As much of a record as is believed.
    pub fn record<'a>(&self, survey: &Survey, image: &'a Image<'_>, hit: &Hit) -> Cow<'a, [u8]> {
        let cell = &hit.layout.cell;
        match cell.overflow.and_then(|_| self.0.get(&(hit.image_ref, cell.start))) {
            Some(links) => Cow::Owned(survey.pages.assemble(image, cell, links.iter().copied().map(Some)).bytes),
            None => Cow::Borrowed(cell.local(&image.bytes).get(..hit.believed).unwrap_or_default()),
        }
    }
}

/// Whether each text that leaves the cell goes on as cleanly as it began, or as its column's others are, and each
/// number there makes sense.
fn reads_cleanly(survey: &Survey, models: &TableModels, image: &Image<'_>, hit: &Hit, links: &[Link]) -> bool {
    let (cell, encoding) = (&hit.layout.cell, survey.pages.pager.geometry.encoding);
    let record = survey.pages.assemble(image, cell, links.iter().copied().map(Some)).bytes;
    let fields = hit.layout.fields(&image.bytes);
    let mut spilled = fields.iter().enumerate().filter(|(_, field)| field.range().end > cell.local_len);
    spilled.all(|(at, field)| {
        let profile = || hit.models.iter().filter_map(move |&id| models.get(id).profile.get(at));
        if field.class() != Class::Text {
            let is_sane =
                |it: &ValueProfile| field.value(&record).is_some_and(|value| it.is_sane(field, &value, encoding));
            return is_sane(&ValueProfile::default()) || profile().any(is_sane);
        }
        let start = record.get(field.start..cell.local_len).unwrap_or_default();
        let whole = record.get(field.range()).map_or(TextFlaw::Garbled, |text| TextFlaw::of(text, encoding, false));
        let known = profile().map(|profile| profile.flaw).max();
        // Another record's chain of as many pages ends elsewhere, and so shifts the fields behind the long one.
        let excused =
            if start.is_empty() { known.unwrap_or_default().min(TextFlaw::Controls) } else { TextFlaw::Controls };
        whole <= TextFlaw::of(start, encoding, true).max(excused)
    })
}

impl Walker<'_> {
    /// The images that a cell's links lead to, and whether they are all of them. `None` if they are another's.
    fn walk(&mut self, image_ref: &ImageRef, hit: &Hit, dated: bool) -> Option<(Vec<Link>, bool)> {
        let (pages, cell) = (&self.survey.pages, &hit.layout.cell);
        let geometry = &pages.pager.geometry;
        let (mut links, mut next) = (Vec::new(), cell.overflow.and_then(PageNo::new));
        let starts_chain = dated || !self.continued.contains(&next?);
        for _ in 0..cell.overflow_pages(geometry) {
            self.steps_left = self.steps_left.checked_sub(1)?;
            let page = next?;
            let is_dead = |place: &Place| {
                *place != pages.pager.place(page)
                    || !matches!(pages.usage(page), Use::Tree | Use::Overflow | Use::Trunk)
            };
            let place = self.contemporary(image_ref, page).filter(is_dead);
            let image = place.and_then(|place| pages.pager.image(page, place)).filter(|image| {
                let is_tree = BtreePage::parse(&image.bytes, 0, geometry).is_some_and(|page| page.tiles(|_| {}));
                // A page of zeros has a trunk's shape too, and is more likely wiped than part of a value.
                image.is_certain() && !is_tree && Trunk::parse(&image.bytes, geometry, pages.horizon()).is_none()
            });
            let (Some(place), Some(image)) = (place, image) else { return Some((links, false)) };
            links.push((page, place));
            next = u32_at(&image.bytes, 0).and_then(PageNo::new);
        }
        next.is_none().then_some((links, starts_chain))
    }

    /// The image that `page` had when `image_ref` was written, if that can be told.
    fn contemporary(&self, image_ref: &ImageRef, page: PageNo) -> Option<Place> {
        let pager = &self.survey.pages.pager;
        let logged = self.logged.get(&page).map_or(&[][..], |places| places);
        match image_ref.place {
            _ if !image_ref.is_snapshot() && !image_ref.uncommitted => Some(pager.place(page)),
            Place::Main => Some(Place::Main),
            Place::JournalRecord(at) => {
                let segment = |at| pager.logs.record(at).map(|record| record.segment);
                let after = logged.partition_point(|&place| place < image_ref.place);
                let mut nearest = logged[after.saturating_sub(1)..].iter().take(2).copied();
                let beside = nearest.find(|&it| matches!(it, Place::JournalRecord(it) if segment(it) == segment(at)));
                beside.or(logged.is_empty().then_some(Place::Main))
            }
            Place::WalFrame(_) => {
                let moment = |place: &Place| match *place {
                    Place::WalFrame(at) => pager.logs.frame(at).map(|frame| (frame.generation, frame.transaction)),
                    _ => None,
                };
                let now = moment(&image_ref.place)?;
                let (before, after) =
                    logged.split_at(logged.partition_point(|it| moment(it).is_some_and(|it| it <= now)));
                let same_generation = |place: &&Place| moment(place).is_some_and(|it| it.0 == now.0);
                // Once a generation is checkpointed, the main file has its last image of the page.
                let overwritten = now.0 > 0 && after.first().filter(same_generation).is_some();
                before.last().filter(same_generation).copied().or((!overwritten).then_some(Place::Main))
            }
        }
    }
}
