//! Files whose pages carry a check: cksumvfs's sums, and SQLCipher's HMAC.

use std::path::Path;
use std::process::Command;

use sqlite_rescue::CheckMethod;
use sqlite_rescue_testkit::{Choices, Files, Settings, Truth};

use crate::common::{Scene, contents};
use crate::workdir::Run;

const PAGE: usize = 1024;

/// A file as the checksum VFS writes it.
fn summed(image: &[u8]) -> Vec<u8> {
    let with_sum = |page: &[u8]| {
        let words: Vec<_> = page[..PAGE - 8].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        let [first, second] = words.chunks(2).fold([0_u32; 2], |[first, second], pair| {
            let first = first.wrapping_add(pair[0]).wrapping_add(second);
            [first, second.wrapping_add(pair[1]).wrapping_add(first)]
        });
        [&page[..PAGE - 8], &first.to_le_bytes(), &second.to_le_bytes()].concat()
    };
    image.chunks(PAGE).flat_map(with_sum).collect()
}

fn ledger() -> Truth {
    let sql = "CREATE TABLE entry(id INTEGER PRIMARY KEY, cents INT, words TEXT);
        WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 200)
        INSERT INTO entry SELECT i, i * 977, printf('%.*c', iif(i = 99, 3000, 30), 'w') FROM n;";
    Truth::from_sql(Settings { reserved: 8, ..Settings::with_page_size(PAGE) }, sql)
}

#[test]
fn the_output_of_a_summed_file_has_sums() {
    let scene = Scene::new(&Files::single(&summed(&ledger().image)));
    let report = scene.salvage(&scene.options()).unwrap();
    assert!(report.complete && !report.assessment.damaged);
    assert_eq!(report.assessment.source.page_checks.method, CheckMethod::Cksumvfs);
    let output = std::fs::read(scene.output()).unwrap();
    assert!(output[20] == 8 && output == summed(&output));
}

#[test]
fn no_flipped_bit_gets_past_the_sums() {
    let (truth, mut choices) = (ledger(), Choices::seeded(1));
    for _ in 0..40 {
        let mut damaged = summed(&truth.image);
        let at = choices.below(damaged.len());
        damaged[at] ^= 1 << choices.below(8);
        let scene = Scene::new(&Files::single(&damaged));
        let report = scene.salvage(&scene.options()).unwrap();
        assert!(report.assessment.damaged, "at {at}");
        assert!(!report.complete || contents(&scene.output()).tables == truth.contents.tables, "at {at}");
    }
}

/// The tests in `tests/sqlcipher`. `scripts/test` installs the library that they need.
#[test]
fn real_sqlcipher_reads_what_is_salvaged_from_its_files() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut python = Command::new("python3");
    python.args(["-B", "test_sqlcipher.py"]).current_dir(root.join("tests/sqlcipher"));
    python
        .env("RESCUE_BINARY", env!("CARGO_BIN_EXE_sqlite-rescue"))
        .env("PYTHONPATH", root.join("target/python-tests"));
    Run::of(&mut python).exits(0).says("OK");
}
