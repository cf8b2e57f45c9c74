//! Damage to pages where they lie.

use std::ops::Range;

use super::site::Site;
use super::{Fill, HeaderField, Pointer};
use crate::files::number_at;
use crate::{Page, PageKind};

impl<'a> Site<'a> {
    fn put_number(&mut self, at: usize, number: u32) -> Option<()> {
        self.put(at, &number.to_be_bytes())
    }

    pub fn falsify(&mut self, field: HeaderField) -> Option<()> {
        let (truth, _) = (self.truth, self.page(1)?);
        match field {
            HeaderField::PageSize => {
                let others = [512_u16, 1024, 4096, 16384]
                    .into_iter()
                    .filter(|&size| usize::from(size) != truth.layout.page_size);
                let size = self.choices.pick(others)?;
                self.put(16, &size.to_be_bytes())
            }
            HeaderField::PageCount => {
                let count = truth.layout.pages.len() as u32;
                let count = self.choices.among(&[count / 2 + 1, count * 3]);
                self.put_number(28, count)
            }
            HeaderField::Encoding => self.put_number(56, (truth.settings.encoding as u32 + 1) % 3 + 1),
            HeaderField::ReservedBytes => self.put(20, &[if truth.settings.reserved == 0 { 24 } else { 0 }]),
        }
    }

    pub fn ruin_some(&mut self, pages: Vec<&Page>, count: usize, fill: Fill) -> Option<()> {
        let chosen = self.choices.several(count, pages);
        chosen.iter().filter_map(|page| self.ruin_run(page.number, 1, fill)).last()
    }

    pub fn ruin_run(&mut self, first: u32, pages: usize, fill: Fill) -> Option<()> {
        let start = self.truth.layout.span(first).start;
        self.overwrite(start..start + pages * self.truth.layout.page_size, fill)
    }

    pub fn ruin_any_run(&mut self, pages: usize, fill: Fill) -> Option<()> {
        let first = self.choices.within(2..=(self.main.len() / self.truth.layout.page_size).saturating_sub(pages));
        self.ruin_run(first as u32, pages, fill)
    }

    fn interior_pages(&self, table: Option<&str>) -> Vec<&'a Page> {
        self.table_pages(table, |page| page.kind == PageKind::TableInterior)
    }

    pub fn ruin_root(&mut self, table: Option<&str>, fill: Fill) -> Option<()> {
        self.ruin_some(
            self.table_pages(table, |page| page.kind == PageKind::TableInterior && page.parent.is_none()),
            1,
            fill,
        )
    }

    pub fn ruin_interior(&mut self, fill: Fill) -> Option<()> {
        let chosen = self.choices.pick(self.interior_pages(None))?;
        self.ruin_some(self.interior_pages(chosen.owner.as_deref()), usize::MAX, fill)
    }

    pub fn misdirect(&mut self, pointer: Pointer) -> Option<()> {
        let page = self.choices.pick(self.interior_pages(None))?;
        let target = match pointer {
            Pointer::Zero => 0,
            Pointer::PastTheEnd => self.homes.len() as u32 + 1000,
            Pointer::Cycle => page.parent.unwrap_or(page.number),
            Pointer::OtherTree => {
                self.choices.pick(self.leaves(None).into_iter().filter(|leaf| leaf.owner != page.owner))?.number
            }
        };
        let at = self.choices.among(&page.child_pointers);
        self.put_number(at, target)
    }

    pub fn free_a_leaf(&mut self) -> Option<()> {
        let truth = self.truth;
        let lists_pages = |page: &Page| number_at(&truth.image, truth.layout.span(page.number).start + 4, 4) > 0;
        let trunk = self.choices.pick(self.pages(|page| page.kind == PageKind::FreelistTrunk && lists_pages(page)))?;
        let leaf = self.choices.pick(self.leaves(None))?;
        self.put_number(truth.layout.span(trunk.number).start + 8, leaf.number)
    }

    pub fn ruin_in_leaf(&mut self, fill: Fill, part: impl Fn(&Page) -> Range<usize>) -> Option<()> {
        let leaf = self.choices.pick(self.leaves(None))?;
        let (start, part) = (self.truth.layout.span(leaf.number).start, part(leaf));
        self.overwrite(start + part.start..start + part.end, fill)
    }

    pub fn tear_sector(&mut self, fill: Fill) -> Option<()> {
        let len = 512.min(self.truth.layout.page_size / 2);
        let start = len * self.choices.below(self.truth.layout.page_size / len);
        self.ruin_in_leaf(fill, |_| start..start + len)
    }

    pub fn overflow_pages(&self) -> Vec<&'a Page> {
        self.table_pages(None, |page| page.kind == PageKind::Overflow)
    }

    pub fn cut_link(&mut self) -> Option<()> {
        let truth = self.truth;
        let links = self.overflow_pages().into_iter().map(|page| truth.layout.span(page.number).start);
        let link = self.choices.pick(links.filter(|&at| number_at(&truth.image, at, 4) != 0))?;
        self.put_number(link, 0)
    }

    pub fn flip_bit(&mut self) -> Option<()> {
        let leaf = self.choices.pick(self.leaves(None))?;
        let rows = self.truth.layout.rows[leaf.owner.as_ref()?].iter().filter(|row| row.page == leaf.number);
        let at = self.choices.pick(rows)?.local.end - 1;
        self.put(at, &[self.main[at] ^ 1])
    }

    pub fn write_astray(&mut self, offset: Option<usize>, len: usize, fill: Fill) -> Option<()> {
        let at = offset
            .unwrap_or_else(|| self.choices.within(self.truth.layout.page_size..=self.main.len().saturating_sub(len)));
        self.overwrite(at..at + len, fill)
    }

    pub fn copy_leaf_over(&mut self, target: Option<u32>) -> Option<()> {
        let (truth, leaves) = (self.truth, self.choices.several(2, self.leaves(None)));
        let target = target.or(leaves.get(1).map(|leaf| leaf.number))?;
        self.put(truth.layout.span(target).start, &truth.image[truth.layout.span(leaves.first()?.number)])
    }

    pub fn misdirect_write(&mut self) -> Option<()> {
        let (truth, in_use) = (self.truth, self.pages(|page| page.kind != PageKind::FreelistLeaf));
        let [source, target] = self.choices.several(2, in_use)[..] else { return None };
        self.put(truth.layout.span(target.number).start, &truth.image[truth.layout.span(source.number)])
    }

    pub fn swap_roots(&mut self) -> Option<()> {
        let truth = self.truth;
        let width = |page: &Page| page.owner.as_ref().map(|owner| truth.contents.tables[owner].columns.len());
        let roots = self.table_pages(None, |page| page.parent.is_none());
        let first = *self.choices.pick(&roots)?;
        let second = *self.choices.pick(roots.iter().filter(|root| width(root) != width(first)))?;
        let (a, b) = (truth.layout.span(first.number), truth.layout.span(second.number));
        let (bytes_a, bytes_b) = (self.main[a.clone()].to_vec(), self.main[b.clone()].to_vec());
        self.homes.swap(first.number as usize - 1, second.number as usize - 1);
        self.put(a.start, &bytes_b).and(self.put(b.start, &bytes_a))
    }
}
