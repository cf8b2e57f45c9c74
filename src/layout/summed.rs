//! Checking the pages of a file that has the sums of cksumvfs.

use rayon::prelude::*;

use super::{Summary, scan};
use crate::codec::{Codec, sums};
use crate::format::{Image, PageNo};
use crate::pager::{Checks, Flaw, Flaws, Pager, Place};

/// Sound pages whose sums decide whether a file has any.
const SUMS_TRIED: usize = 64;

/// The same pages, checked if they have sums. A WAL's frames have a sum of their own, and cksumvfs may give them none.
pub fn check(pager: Pager, summaries: Vec<Summary>, copies: &[Pager]) -> (Pager, Vec<Summary>) {
    if pager.geometry.reserved() != sums::RESERVED || !has_sums(&pager, &summaries) {
        return (pager, summaries);
    }
    let size = pager.geometry.page_size;
    let records = pager.logs.records(size).filter_map(|(at, it)| Some((it.page?, Place::JournalRecord(at))));
    let frames = pager.logs.frames(size).filter_map(|(at, it)| Some((it.page?, Place::WalFrame(at))));
    let in_journal: Vec<_> = records.collect();
    let in_main = (0..summaries.len()).into_par_iter().map(|index| (PageNo::from_index(index), Place::Main));
    let fails = |&(page, place): &(PageNo, Place)| pager.image(page, place).is_some_and(|it| !sums::holds(&it.bytes));
    let mut flaws: Flaws = in_main.chain(in_journal.clone()).filter(fails).map(|image| (image, Flaw::FAILED)).collect();

    let failed: Vec<_> = flaws.keys().filter(|(_, place)| *place == Place::Main).map(|&(page, _)| page).collect();
    let mut try_image = |page: PageNo, holder: &Pager, place: Place| {
        let flaw = flaws.get_mut(&(page, Place::Main)).filter(|flaw| !flaw.is_mended)?;
        let stored = sums::mended(&pager.image(page, Place::Main)?.bytes, &holder.image(page, place)?.bytes)?;
        *flaw = Flaw { stored: Some(stored), is_mended: true, reason: Flaw::COPIED };
        Some(())
    };
    let in_logs = frames.chain(in_journal).map(|(page, place)| (page, &pager, place));
    let in_copies = copies.iter().flat_map(|copy| {
        failed.iter().flat_map(move |&page| [copy.place(page), Place::Main].map(|place| (page, copy, place)))
    });
    for (page, holder, place) in in_logs.chain(in_copies) {
        try_image(page, holder, place);
    }

    let pager = pager.checked(Checks { codec: Codec::Sums(size), flaws, decrypts: false, warnings: Vec::new() });
    let summaries = if failed.is_empty() { summaries } else { scan(&pager, &()) };
    (pager, summaries)
}

/// Other extensions reserve eight bytes too. Where no page can tell, an output with sums suits them all.
fn has_sums(pager: &Pager, summaries: &[Summary]) -> bool {
    let sound = PageNo::up_to(summaries.len() as u32).filter(|page| summaries[page.index()].sound_kind().is_some());
    let holds = |image: Image<'_>| sums::holds(&image.bytes);
    let tried: Vec<_> = sound.take(SUMS_TRIED).map(|page| (page, pager.page(page).is_some_and(holds))).collect();
    // Every commit writes page 1, so its sum is the first to go stale if a writer lacks the VFS.
    tried.first() == Some(&(PageNo::FIRST, true)) || 2 * tried.iter().filter(|(_, holds)| *holds).count() >= tried.len()
}
