//! Rows from other images of pages: earlier ones in the logs, and stale ones on free pages.

use foldhash::{HashMap, HashSet};

use crate::audit::{PageAudit, TableRows};
use crate::btree::{BtreePage, Cell, header_offset};
use crate::format::{Image, PageNo, u32_at};
use crate::pager::Place;
use crate::report::Origin;
use crate::rows::RowReader;
use crate::survey::{Key, Look, Payload, Survey, Use};

type OldImage = (PageNo, Place, Origin);

pub struct OldImages {
    earlier: HashMap<PageNo, Vec<Place>>,
    /// Every old image, those of the logs first and of each page the newest first.
    images: Vec<OldImage>,
    /// Overflow images that an old row has read. Each serves one row, which keeps reading linear.
    taken: HashSet<(PageNo, Place)>,
}

impl OldImages {
    pub fn new(survey: &Survey, needed: bool) -> Self {
        let pages = &survey.pages;
        let earlier = if needed { pages.pager.earlier_images() } else { HashMap::default() };
        let mut logged: Vec<_> = earlier
            .iter()
            .flat_map(|(&page, places)| places.iter().enumerate().map(move |(age, &place)| (age, page, place)))
            .collect();
        logged.sort_unstable();
        let is_free = |&page: &PageNo| {
            needed && matches!(pages.usage(page), Use::Free | Use::Stale) && pages.summary(page).cells > 0
        };
        let free = pages.all().filter(is_free).map(|page| (page, pages.pager.place(page), Origin::FreePage));
        let images = logged.into_iter().map(|(_, page, place)| (page, place, Origin::Log)).chain(free).collect();
        Self { earlier, images, taken: HashSet::default() }
    }

    pub fn fill(&mut self, audit: &PageAudit, reader: &RowReader<'_>, table: &mut TableRows) {
        self.complete_chains(reader, table);
        if table.holes.is_empty() || !table.settled.is_ordered() {
            return;
        }
        // The newest image of a lost page speaks for itself. Any other row may have been deleted, unless an index lists it.
        let pages = &reader.survey.pages;
        let mut lost: Vec<_> = audit.open_gaps(table.id()).filter_map(|open| open.gap.target).collect();
        lost.retain(|&page| !pages.ownership(page).is_live() || pages.damaged.contains_key(&page));
        for page in lost {
            if let Some(&place) = self.earlier.get(&page).and_then(|places| places.first()) {
                self.read(reader, table, (page, place, Origin::Log), false);
            }
        }
        if table.holes.iter().flat_map(|hole| table.entries.keys_in(hole)).any(|key| table.lacks(reader.survey, key)) {
            (0..self.images.len()).for_each(|at| self.read(reader, table, self.images[at], true));
        }
    }

    fn read(
        &mut self,
        reader: &RowReader<'_>,
        table: &mut TableRows,
        (page, place, origin): OldImage,
        must_be_listed: bool,
    ) {
        let pages = &reader.survey.pages;
        let Some(image) = pages.pager.image(page, place).filter(Image::is_certain) else { return };
        let btree = BtreePage::parse(&image.bytes, header_offset(page), &pages.pager.geometry);
        let Some(btree) =
            btree.filter(|it| it.kind.tree() == table.settled.kind() && it.kind.has_records() && it.tiles(|_| ()))
        else {
            return;
        };
        for cell in btree.cells() {
            let key = table.settled.cell_key(pages, &image.bytes, &cell).filter(|key| table.lacks(reader.survey, key));
            let Some(key) = key.filter(|key| !must_be_listed || table.entries.has(key)) else {
                continue;
            };
            let Some(row) = reader.read(&cell, &self.payload(reader.survey, &image, &cell, &[]), false) else {
                continue;
            };
            let is_listed = table
                .entries
                .values(reader, &key)
                .is_some_and(|it| !it.values.is_empty() && it.matches(|field| row.known(field)));
            if row.breach.is_none() && (is_listed || !must_be_listed) {
                table.offer(reader, key, row, origin, Some(page));
            }
        }
    }

    /// Reads surviving cells again, with earlier images in place of the overflow pages that they have lost.
    fn complete_chains(&mut self, reader: &RowReader<'_>, table: &mut TableRows) {
        let pages = &reader.survey.pages;
        let cut = table
            .singles
            .iter()
            .filter(|(_, single)| !self.earlier.is_empty() && single.seen && !single.unknown.is_empty());
        let cut: Vec<(Key, PageNo)> = cut.filter_map(|(key, single)| Some((key.clone(), single.page?))).collect();
        for (key, page) in cut {
            let Some((image, cells)) = pages.cells(page) else { continue };
            let is_its_cell = |cell: &&Cell| {
                cell.overflow.is_some() && table.settled.cell_key(pages, &image.bytes, cell).as_ref() == Some(&key)
            };
            let Some((cell, chain)) =
                cells.iter().find(is_its_cell).and_then(|cell| Some((cell, pages.chains.get(&(page, cell.start))?)))
            else {
                continue;
            };
            if let Some(row) = reader.read(cell, &self.payload(reader.survey, &image, cell, &chain.pages), false) {
                table.offer(reader, key, row, Origin::Log, Some(page));
            }
        }
    }

    /// Follows a chain through the pages that are its `own` or nobody's, and through earlier images of the others.
    pub fn payload(&mut self, survey: &Survey, image: &Image<'_>, cell: &Cell, own: &[Option<PageNo>]) -> Payload {
        let (pages, needed) = (&survey.pages, cell.overflow_pages(&survey.catalog.settings.geometry));
        let (mut chain, mut next) = (Vec::new(), cell.overflow.and_then(PageNo::new));
        let own: HashSet<_> = own.iter().flatten().collect();
        while let Some(page) = next.filter(|_| chain.len() < needed) {
            let is_unused = !pages.ownership(page).is_live()
                && pages.summary(page).look == Look::Other
                && pages.usage(page) != Use::Trunk;
            let current = (is_unused || own.contains(&page)).then(|| pages.pager.place(page));
            let places = current.into_iter().chain(self.earlier.get(&page).into_iter().flatten().copied());
            let goes_on =
                |&(_, link): &(Place, u32)| (link == 0) == (chain.len() + 1 == needed) && link <= pages.horizon();
            let mut linked =
                places.filter_map(|place| Some((place, u32_at(&pages.pager.image(page, place)?.bytes, 0)?)));
            let Some((place, link)) = linked.find(goes_on).filter(|&(place, _)| self.taken.insert((page, place)))
            else {
                break;
            };
            chain.push(Some((page, place)));
            next = PageNo::new(link);
        }
        pages.assemble(image, cell, chain.into_iter())
    }
}
