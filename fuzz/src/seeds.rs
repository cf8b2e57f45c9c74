//! First inputs, derived from `corpus/` and from the sweep's small databases.

use std::path::Path;
use std::{env, fs};

use sqlite_rescue_testkit::{Choices, Files, Script, Settings, Truth};

use crate::{bases, input};

type Seeds = Vec<Vec<u8>>;

/// Writes seeds into the folder that `RESCUE_SEED_FOLDER` names, if it is set. libFuzzer reads them afterwards.
pub fn plant(seeds: fn() -> Seeds) {
    let Some(folder) = env::var_os("RESCUE_SEED_FOLDER") else { return };
    for (number, seed) in seeds().iter().enumerate() {
        fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
    }
}

/// Calls that go through the gates on SQLite's quadratic functions, which mutation does not come upon.
const EXPRESSIONS: &str = "CREATE TABLE messages(id INTEGER PRIMARY KEY, body TEXT CHECK (body NOT LIKE 'x%'),
        size DEFAULT (CAST('7' AS INT)), word AS (rtrim(body, '0123456789')) NOT NULL);
    CREATE UNIQUE INDEX by_text ON messages(replace(body, ' ', '-'), instr(word, 'd')) WHERE body GLOB '*[1-8]';
    WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 60) INSERT INTO messages(body) SELECT 'a word ' || i FROM n;";

fn all() -> impl Iterator<Item = Files> {
    let expressions = Truth::from_sql(Settings::with_page_size(512), EXPRESSIONS).files;
    let stored = bases::stored(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    bases::small().into_iter().chain(stored).chain([expressions])
}

pub fn databases() -> Seeds {
    all().map(|files| input::pack(&files)).collect()
}

pub fn small_databases() -> Seeds {
    bases::small().iter().filter(|files| files.named().count() == 1).map(input::pack).collect()
}

pub fn file_starts() -> Seeds {
    all().filter_map(|files| files.main).map(|main| main[..main.len().min(8192)].to_vec()).collect()
}

pub fn pages() -> Seeds {
    let split = |start: Vec<u8>| {
        let size = if start.get(16) == Some(&2) { 512 } else { 1024 };
        start.chunks(size).map(<[u8]>::to_vec).collect::<Seeds>()
    };
    file_starts().into_iter().flat_map(split).collect()
}

pub fn records() -> Seeds {
    let truth = Truth::build(&Script::chat(Settings::with_page_size(1024), 4), sqlite_rescue_testkit::Ending::Closed);
    truth.layout.rows.values().flatten().map(|row| truth.image[row.local.clone()].to_vec()).collect()
}

/// Each schema as rows and as a script.
pub fn schemas() -> Seeds {
    let lines = ["concat_ws(char(9), type, name, tbl_name, replace(sql, char(10), ' '))", "sql || ';'"];
    let read = |files: &Files, line| {
        let sql = format!("SELECT group_concat({line}, char(10)) FROM sqlite_schema");
        files.with_sqlite(|sqlite| sqlite.query_row(&sql, [], |row| row.get::<_, String>(0)).ok()).0
    };
    all().flat_map(|files| lines.map(|line| read(&files, line))).flatten().map(String::into_bytes).collect()
}

pub fn wals() -> Seeds {
    all().filter_map(|files| files.wal).collect()
}

pub fn journals() -> Seeds {
    all().filter_map(|files| files.journal).collect()
}

/// For targets that read their input as decisions.
pub fn choices() -> Seeds {
    (0..24).map(|seed| Choices::seeded(seed).noise(4 << (seed % 8))).collect()
}
