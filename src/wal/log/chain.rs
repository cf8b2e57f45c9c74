//! Which frames the running sum vouches for.

use rayon::prelude::*;

use super::layout::{FrameHeader, Layout, summed_parts};
use super::{Checksum, Salts};
use crate::format::ByteSource;

/// Enough that handing a task to a thread costs little beside it.
const FRAMES_PER_TASK: u32 = 256;
/// The last page of an overflow chain starts with four zeros, and an empty trunk with eight. Hardly any has more.
const ZEROED_START: usize = 12;

/// One frame's place in the chain of sums.
#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    pub header: FrameHeader,
    /// Its page number, commit mark and data are as written, and it was written right after the frame before.
    pub verified: bool,
    /// Nothing but zeros.
    pub blank: bool,
    /// Its page starts with zeros, as it would if they had been written over the end of its header.
    pub starts_with_zeros: bool,
    computed: Checksum,
}

impl Link {
    /// Once a transaction has overwritten one of its own frames, it leaves salts and sums empty until it commits.
    pub fn awaits_its_sum(&self) -> bool {
        self.header.page != 0 && self.header.salts == Salts(0, 0) && self.header.checksum == Checksum(0, 0)
    }
}

/// Checks every whole frame. `seed` is the header's sum.
pub(super) fn check(source: &dyn ByteSource, layout: Layout, seed: Checksum) -> Vec<Link> {
    let count = layout.frame_count(source);
    let mut links: Vec<Link> = (0..count.div_ceil(FRAMES_PER_TASK))
        .into_par_iter()
        .flat_map_iter(|task| {
            let first = task * FRAMES_PER_TASK;
            let stored = |index| FrameHeader::of(&layout.frame(source, index)).checksum;
            // Seeding each frame with the stored sum of the one before confines damage, and frees the tasks of each other.
            let mut seed = first.checked_sub(1).map_or(seed, stored);
            (first..count.min(first.saturating_add(FRAMES_PER_TASK))).map(move |index| {
                let frame = layout.frame(source, index);
                let header = FrameHeader::of(&frame);
                let computed = layout.sum(std::mem::replace(&mut seed, header.checksum), &frame);
                let blank = header.page == 0 && frame.iter().all(|&byte| byte == 0);
                let starts_with_zeros = summed_parts(&frame).1.starts_with(&[0; ZEROED_START]);
                Link {
                    header,
                    computed,
                    blank,
                    starts_with_zeros,
                    verified: header.page != 0 && computed == header.checksum,
                }
            })
        })
        .collect();
    bridge_damaged_sums(source, layout, &mut links);
    links
}

/// Carries the computed sum across frames that fail. If it meets a stored sum again, only stored sums were damaged.
fn bridge_damaged_sums(source: &dyn ByteSource, layout: Layout, links: &mut [Link]) {
    let mut open: Option<(usize, Checksum)> = None;
    for index in 0..links.len() {
        let link = links[index];
        open = match open {
            _ if link.verified || link.header.page == 0 => None,
            None => Some((index, link.computed)),
            Some((start, carried)) => {
                let sum = layout.sum(carried, &layout.frame(source, index as u32));
                let closed = sum == link.header.checksum;
                if closed {
                    links[start..=index].iter_mut().for_each(|link| link.verified = true);
                }
                (!closed).then_some((start, sum))
            }
        };
    }
}
