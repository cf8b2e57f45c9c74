//! Every image that the files hold of a page, committed or not.

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::dump::page_facts::{Origin, PageFacts};
use crate::format::PageNo;
use crate::pager::Place;

#[derive(Serialize, JsonSchema)]
pub struct ImageView {
    #[serde(flatten)]
    pub origin: Origin,
    pub crc32: u32,
    pub standing: &'static str,
    pub shown: bool,
    /// From the image that is shown.
    pub differing_bytes: usize,
}

pub struct Images<'a> {
    facts: &'a PageFacts<'a>,
    logged: HashMap<PageNo, Vec<Place>>,
}

impl<'a> Images<'a> {
    pub fn of(facts: &'a PageFacts<'a>) -> Self {
        let pager = &facts.survey.pages.pager;
        let size = pager.geometry.page_size;
        let frames = pager.logs.wal.iter().filter(|wal| wal.page_size == size).flat_map(|wal| &wal.frames);
        let records = pager.logs.journal.iter().filter(|it| it.page_size == size).flat_map(|it| &it.records);
        let frames = frames.zip(0..).filter_map(|(frame, at)| Some((frame.page?, Place::WalFrame(at))));
        let records = records.zip(0..).filter_map(|(record, at)| Some((record.page?, Place::JournalRecord(at))));
        let mut logged: HashMap<_, Vec<_>> = HashMap::default();
        frames.chain(records).for_each(|(page, place)| logged.entry(page).or_default().push(place));
        Self { facts, logged }
    }

    pub fn places(&self, page: PageNo) -> Vec<Place> {
        let main = self.facts.survey.pages.pager.image(page, Place::Main).map(|_| Place::Main);
        main.into_iter().chain(self.logged.get(&page).into_iter().flatten().copied()).collect()
    }

    pub fn describe(&self, page: PageNo, shown: Place) -> Vec<ImageView> {
        let pager = &self.facts.survey.pages.pager;
        let reference = pager.image(page, shown).map(|image| image.bytes).unwrap_or_default();
        let describe = |place| {
            let image = pager.image(page, place)?;
            Some(ImageView {
                origin: self.facts.origin(page, place),
                crc32: crc32fast::hash(&image.bytes[..image.present]),
                standing: self.standing(page, place),
                shown: place == shown,
                differing_bytes: image.bytes.iter().zip(reference.iter()).filter(|(a, b)| a != b).count(),
            })
        };
        self.places(page).into_iter().filter_map(describe).collect()
    }

    fn standing(&self, page: PageNo, place: Place) -> &'static str {
        let pager = &self.facts.survey.pages.pager;
        match (place, pager.place(page)) {
            (place, current) if place == current && page.get() <= pager.page_count() => "current",
            (Place::Main, Place::JournalRecord(_)) => "rolled_back",
            (Place::Main, _) => "superseded",
            (Place::JournalRecord(_), _) => "not_replayed",
            (Place::WalFrame(at), _) => match pager.logs.frame(at) {
                Some(frame) if frame.generation > 0 => "earlier_generation",
                Some(frame) if !frame.committed => "uncommitted",
                _ if at as usize >= pager.replay().wal_frames => "set_aside",
                _ => "superseded",
            },
        }
    }
}
