//! What the targets do with an input. Those for a single parser are in the library's own `fuzzing` module.

pub mod archive;
#[path = "../../tests/suite/sweep/bases.rs"]
mod bases;
pub mod codec;
#[path = "../../tests/suite/sweep/drive.rs"]
mod drive;
pub mod input;
#[path = "../../tests/suite/sweep/mutate.rs"]
mod mutate;
#[path = "../../tests/suite/sweep/promises.rs"]
mod promises;
pub mod seeds;

use std::sync::LazyLock;

use sqlite_rescue_testkit::{Choices, Conversion, Files, PageKind, Settings, Truth};

use self::drive::Harness;
pub use self::promises::promises;

pub fn salvage(bytes: &[u8]) {
    let (files, mut choices) = input::unpack(bytes);
    Harness::new(&files).salvage(choices.one_in(4));
}

pub fn dump(bytes: &[u8]) {
    let (files, mut choices) = input::unpack(bytes);
    let harness = Harness::new(&files);
    if choices.one_in(8) { harness.postmortem() } else { harness.dump(&mut choices) }
}

pub fn carve(bytes: &[u8]) {
    let (files, mut choices) = input::unpack(bytes);
    Harness::new(&files).carve(&mut choices);
}

/// The main file goes through one or two programs that take it for text.
pub fn text(bytes: &[u8]) {
    let (files, mut choices) = input::unpack(bytes);
    let convert = |main: Vec<u8>, _| choices.among(&Conversion::ALL).apply(&main);
    Harness::new(&Files::single(&(0..=bytes.len() % 2).fold(files.main.unwrap_or_default(), convert))).salvage(false);
}

/// Rewrites the freelist of a database that has lost a root, so that what is free decides what comes back.
pub fn freelist(bytes: &[u8]) {
    const SQL: &str = "CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT);
        WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 60)
        INSERT INTO t SELECT i, printf('%.*c', i * 11, 'x') FROM n;
        DELETE FROM t WHERE id BETWEEN 20 AND 50;";
    static TRUTH: LazyLock<Truth> = LazyLock::new(|| Truth::from_sql(Settings::with_page_size(512), SQL));
    let (layout, mut image, mut choices) = (&TRUTH.layout, TRUTH.image.clone(), Choices::from_bytes(bytes));
    if choices.one_in(2) {
        image[layout.span(layout.roots["t"])].fill(0);
    }
    let trunk = layout.pages_of_kind(PageKind::FreelistTrunk)[0];
    for _ in 0..bytes.len() / 4 {
        let page = if choices.one_in(2) { choices.within(1..=layout.pages.len()) as u32 } else { trunk };
        let at = if page == 1 { 28 + 4 * choices.below(3) } else { layout.span(page).start + 4 * choices.below(32) };
        let number = if choices.one_in(16) { u32::MAX - choices.below(3) as u32 } else { choices.below(128) as u32 };
        image[at..at + 4].copy_from_slice(&number.to_be_bytes());
    }
    let harness = Harness::new(&Files::single(&image));
    harness.salvage(false);
    harness.dump(&mut choices);
}
