//! A journal record that zeros have torn, whose page the transaction may not have changed yet.

use std::ops::Range;

use foldhash::HashMap;

use super::{Pager, Place};
use crate::btree::{PageKind, header_offset};
use crate::format::PageNo;

impl Pager {
    /// Takes those torn records out of `overlay` that agree with the main file in all but their zeros. Returns for
    /// each page the bytes that only the main file has, and that may therefore be uncommitted.
    pub(super) fn without_torn_records(&self, overlay: &mut HashMap<PageNo, Place>) -> HashMap<PageNo, Range<usize>> {
        let lost_bytes = |page: PageNo, place: Place| {
            let (record, main) = (self.stored_image(page, place)?.bytes, self.stored_image(page, Place::Main)?.bytes);
            let differs = |at: &usize| record[*at] != main[*at];
            let lost = (0..record.len()).find(differs)?..(0..record.len()).rfind(differs)? + 1;
            // A page whose header is lost too may have had more rows.
            let has_its_header = lost.start >= header_offset(page) + PageKind::TableInterior.header_len();
            (has_its_header && record[lost.clone()].iter().all(|&byte| byte == 0)).then_some((page, lost))
        };
        let damaged = overlay.iter().filter(|&(_, &it)| matches!(it, Place::JournalRecord(_)) && !self.is_sound(it));
        let torn: HashMap<_, _> = damaged.filter_map(|(&page, &place)| lost_bytes(page, place)).collect();
        overlay.retain(|page, _| !torn.contains_key(page));
        torn
    }
}
