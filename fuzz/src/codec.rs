//! Encrypted files. Every seed holds the same rows, and no mutation can forge an HMAC.

use std::sync::LazyLock;

use sqlite_rescue::{CheckMethod, ErrorKind, Key, SalvageOptions, salvage};
use sqlite_rescue_testkit::{Contents, Files, Settings, Truth};

use crate::input;

const SQL: &str = "CREATE TABLE t(id INTEGER PRIMARY KEY, day INT, body TEXT); CREATE INDEX by_day ON t(day);
    WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 80)
    INSERT INTO t SELECT i, i % 7, printf('%.*c', iif(i = 40, 5000, i * 2), 'x') FROM n;";

/// The versions of SQLCipher that have an HMAC, with their page size and reserved bytes.
static TRUTHS: LazyLock<[(u8, Truth); 2]> = LazyLock::new(|| {
    [(3, 1024, 48), (4, 4096, 80)].map(|(version, size, reserved)| {
        (version, Truth::from_sql(Settings { reserved, ..Settings::with_page_size(size) }, SQL))
    })
});

fn key() -> Key {
    Key::new(format!("x'{}'", "3c".repeat(32)))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let stored = |(version, truth): &(u8, Truth)| sqlite_rescue::fuzzing::encrypted(&truth.image, &key(), *version);
    TRUTHS.iter().map(|it| input::pack(&Files::single(&stored(it)))).collect()
}

/// Whatever has become of the bytes, a complete result whose pages were checked has the very rows that were encrypted.
pub fn run(bytes: &[u8]) {
    let (folder, (files, _)) = (tempfile::tempdir().unwrap(), input::unpack(bytes));
    let (output, mut options) = (folder.path().join("out.db"), SalvageOptions::default());
    (options.output, options.allow_partial) = (Some(output.clone()), true);
    (options.recovery.read.key, options.recovery.read.decrypt) = (Some(key()), true);
    match salvage(&files.write(folder.path()), &options, &()) {
        Ok(report) if report.complete && report.assessment.source.page_checks.method == CheckMethod::Hmac => {
            let found = Contents::read(&sqlite_rescue_testkit::open(&output).unwrap()).unwrap();
            assert!(found.tables == TRUTHS[0].1.contents.tables, "the result is complete, with other rows");
        }
        Ok(_) => {}
        Err(error) => assert!(matches!(error.kind(), ErrorKind::NotADatabase | ErrorKind::Limit), "{error}"),
    }
}
