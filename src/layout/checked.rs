//! Finding the pages of any file: plain, encrypted, or with the sums of cksumvfs.

use std::sync::Arc;

use super::{Summary, encrypted, find_pages, summed};
use crate::error::{ErrorKind, Result};
use crate::finding::Findings;
use crate::pager::Pager;
use crate::progress::Progress;
use crate::source::{ReadOptions, Source};

/// [`find_pages`], with every page checked if the file has checks. `copies` are other files of the same database.
pub fn find_checked_pages(
    source: &Arc<Source>,
    options: &ReadOptions,
    copies: &[Pager],
    findings: &mut Findings,
    progress: &dyn Progress,
) -> Result<(Pager, Vec<Summary>)> {
    let with_key = |interrupts: bool, findings: &mut Findings| match &options.key {
        Some(key) if key.interrupts() == interrupts => {
            encrypted::find_pages(source, &key.readings()?, options, copies, findings, progress)
        }
        _ => Ok(None),
    };
    // Looking for plain pages in an encrypted file reads all of it.
    if let Some(found) = with_key(false, findings)? {
        return Ok(found);
    }
    let mut of_plain = Findings::default();
    match find_pages(source, options.page_size, &mut of_plain, progress) {
        Ok((pager, summaries)) if !encrypted::has_only_a_plain_header(&pager, &summaries) => {
            findings.merge(of_plain);
            Ok(summed::check(pager, summaries, copies))
        }
        Err(error) if error.kind() != ErrorKind::NotADatabase || !encrypted::looks_encrypted(source) => Err(error),
        _ => match with_key(true, findings)? {
            Some(found) => Ok(found),
            None => Err(encrypted::refusal(source, options)?),
        },
    }
}
