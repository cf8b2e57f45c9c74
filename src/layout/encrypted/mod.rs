//! Finding the pages of an SQLCipher database.
//!
//! [`unlock`] finds the settings under which the key gives pages. [`placement`] checks each page of the main file and
//! finds those that have moved, [`logs`] checks the logs, and [`mend`] tries to make failed pages pass.

mod logs;
mod looks;
mod mend;
mod placement;
mod samples;
mod search;
mod splice;
mod unlock;

use std::sync::Arc;

pub use self::looks::{has_only_a_plain_header, looks_encrypted};
use self::mend::Mender;
use self::samples::Samples;
use super::{Summary, geometry, scan};
use crate::codec::{Codec, Material};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::Findings;
use crate::pager::{Checks, Pager};
use crate::progress::Progress;
use crate::source::{ReadOptions, Source};
use crate::text_mode;

const DECRYPTED: &str = "The source is encrypted, but the output is not, as --decrypt asks. An application that gives \
    it a key cannot open it.";

/// `None` if the source is not one that the key opens.
pub fn find_pages(
    source: &Arc<Source>,
    key: &[Material],
    options: &ReadOptions,
    copies: &[Pager],
    findings: &mut Findings,
    progress: &dyn Progress,
) -> Result<Option<(Pager, Vec<Summary>)>> {
    if key.is_empty() || !looks::has_noise(source) || geometry::shows_pages(&source.main) {
        return Ok(None);
    }
    let (restored, conversions) =
        text_mode::undo_line_ends(&source.main)?.map(|it| (Arc::new(it.file), it.findings)).unzip();
    let main = restored.as_deref().unwrap_or(&source.main);
    let Some(unlocked) = unlock::unlock(&Samples::new(source, main), key, options, copies)? else { return Ok(None) };
    let (cipher, mut warnings) = (Arc::new(unlocked.cipher), unlocked.warnings);
    findings.extend(unlocked.finding);
    findings.extend(conversions.into_iter().flatten());
    if options.decrypt {
        warnings = vec![DECRYPTED.to_owned()];
    }

    let (grid, mut flaws) = placement::place(main, &cipher, findings, progress);
    let mut logs = logs::read(source, &cipher, findings);
    flaws.extend(logs::failures(source, &logs, &cipher));
    Mender::new(source, main, &grid, &logs, copies, &cipher).mend(&mut flaws);
    logs::judge_records(&mut logs, &flaws);

    let pager = Pager::new(source.clone(), restored, Arc::new(logs), cipher.plain_geometry, grid);
    let pager = pager.checked(Checks { codec: Codec::Cipher(cipher), flaws, decrypts: options.decrypt, warnings });
    let summaries = scan(&pager, progress);
    Ok(Some((pager, summaries)))
}

/// Why a source that looks encrypted cannot be read.
pub fn refusal(source: &Source, options: &ReadOptions) -> Result<Error> {
    let has_key = options.key.as_ref().map(|key| key.readings()).transpose()?.is_some_and(|it| !it.is_empty());
    let (cause, next_step) = match has_key {
        false => (
            "the file looks encrypted, or was overwritten with random bytes: it has no SQLite page",
            "If the application uses SQLCipher, give its key with --key-file FILE or in SQLITE_RESCUE_KEY.",
        ),
        true if looks::lacks_salt(source) && options.cipher.salt().is_none() => (
            "the key decrypts none of its pages: either it is the wrong key, or it is a passphrase, which needs the \
             salt that the file's first 16 bytes do not hold",
            "Give the salt with --cipher salt=HEX, or name an older copy of the file with --backup.",
        ),
        true => (
            "wrong key: it decrypts none of the pages, under the settings of SQLCipher 1 to 4",
            "Check the key. If the application changes kdf_iter or kdf_algorithm, give that with --cipher NAME=VALUE; \
             if the file's start was overwritten, name an older copy with --backup, for its salt.",
        ),
    };
    Ok(Error::new(ErrorKind::NotADatabase, source.main.path(), cause, next_step))
}
