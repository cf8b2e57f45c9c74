//! The part of an assessment that is about page checks and encryption.

use std::collections::BTreeMap;

use crate::codec::Codec;
use crate::finding::{Code, Findings};
use crate::format::PageNo;
use crate::pager::{Pager, Place};
use crate::report::{CheckMethod, Encryption, PageChecks, TableReport};

/// Stands for each value of a sample row, which then shows only how wide its table is.
const WITHHELD: &str = "(withheld)";

pub fn page_checks(pager: &Pager, findings: &Findings) -> PageChecks {
    let method = match pager.checks().map(|checks| &checks.codec) {
        Some(Codec::Sums(_)) => CheckMethod::Cksumvfs,
        Some(Codec::Cipher(cipher)) if cipher.has_mac() => CheckMethod::Hmac,
        _ => return PageChecks::default(),
    };
    let is_checked = |&page: &PageNo| {
        pager.offset(page).is_some()
            && (method == CheckMethod::Hmac || !matches!(pager.place(page), Place::WalFrame(_)))
    };
    PageChecks {
        method,
        checked: PageNo::up_to(pager.page_count()).filter(is_checked).count() as u64,
        failed: findings.count(Code::PageCheckFailed) as u64,
        mended: findings.count(Code::PageMended) as u64,
    }
}

pub fn encryption(pager: &Pager) -> Option<Encryption> {
    let (cipher, settings) = pager.cipher().map(|cipher| (cipher, cipher.settings))?;
    Some(Encryption {
        page_size: settings.page_size.get(),
        kdf_iter: Some(settings.iterations).filter(|_| !cipher.has_raw_key),
        kdf_algorithm: format!("PBKDF2_HMAC_{}", settings.kdf.name()),
        hmac_algorithm: settings.hmac.map(|hash| format!("HMAC_{}", hash.name())),
        plaintext_header_size: settings.plaintext_header as u32,
    })
}

/// A report is not encrypted, so that of an encrypted source names rowids but no values.
pub fn withhold_values(pager: &Pager, tables: &mut BTreeMap<String, TableReport>) {
    for table in tables.values_mut().filter(|_| pager.is_secret()) {
        table.sample_rows.iter_mut().flatten().for_each(|value| WITHHELD.clone_into(value));
        for range in &mut table.skipped_ranges {
            (range.first_key, range.last_key, range.lost_keys) = (None, None, Vec::new());
        }
    }
}
