//! Counts the surviving rows that each tool returns, exactly and in their own table, after one kind of damage.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use rusqlite::Connection;
use sqlite_rescue_testkit::{Choices, Damage, Ending, Script, Settings, Table, Truth, Value, Wreck, judge};

use crate::{Options, Result, print_head, print_row, process};

const SESSIONS: usize = 40;

#[derive(Clone, Copy, Default)]
struct Score {
    cases: usize,
    surviving: usize,
    by_tool: usize,
    by_peer: usize,
    /// Promises that the tool broke, such as a wrong row without a note.
    breaches: usize,
}

impl Score {
    fn add(&mut self, other: Self) {
        self.cases += other.cases;
        self.surviving += other.surviving;
        self.by_tool += other.by_tool;
        self.by_peer += other.by_peer;
        self.breaches += other.breaches;
    }

    fn print(&self, name: &str) {
        // Rounded down, so that 100 means all.
        let share = |rows: usize| format!("{:.1}%", (1000 * rows / self.surviving.max(1)) as f64 / 10.0);
        let [cases, surviving, breaches] = [self.cases, self.surviving, self.breaches].map(|count| count.to_string());
        print_row(&[name, &cases, &surviving, &share(self.by_tool), &share(self.by_peer), &breaches]);
    }
}

pub fn compare(options: &Options) -> Result<()> {
    let (mut scores, mut total) = (BTreeMap::<_, Score>::new(), Score::default());
    for seed in 0..options.seeds {
        let mut choices = Choices::seeded(seed);
        // The peer's script is UTF-8, so other encodings would count against it.
        let settings = Settings::with_page_size([4096, 1024][seed as usize % 2]);
        let script = Script::chat(settings, SESSIONS + seed as usize);
        let truths = Ending::ALL.map(|ending| Truth::build(&script, ending));
        for damage in Damage::catalogue(&mut choices) {
            let ending = damage.needs().unwrap_or(Ending::Closed);
            let truth = truths.iter().find(|truth| truth.ending == ending).expect("every ending is built");
            let wreck = Wreck::new(truth, &[damage], &mut choices);
            if !wreck.applied.is_empty() {
                let score = score(options, truth, &wreck)?;
                scores.entry(damage.name()).or_default().add(score);
                total.add(score);
            }
        }
    }
    print_head(&["Damage", "Files", "Surviving rows", "`salvage`", "`.recover`", "Broken promises"]);
    scores.iter().for_each(|(name, score)| score.print(name));
    total.print(&format!("All {} kinds", scores.len()));
    Ok(())
}

/// Neither tool is given a schema or a backup.
fn score(options: &Options, truth: &Truth, wreck: &Wreck) -> Result<Score> {
    let (ours, theirs) = (options.folder()?, options.folder()?);
    let [our_output, their_output] = [&ours, &theirs].map(|folder| folder.path().join("out.db"));
    let source = wreck.files.write(ours.path());
    let breaches = match process::tool(options, &source, &["salvage", "--allow-partial"], Some(&our_output)) {
        Ok(_) => {
            let report = serde_json::from_slice(&fs::read(ours.path().join("out.db.recovery.json"))?)?;
            judge(truth, wreck, &our_output, &report).broken.len()
        }
        Err(error) => {
            eprintln!("{:?}: {error}", wreck.applied);
            0
        }
    };
    process::recover(options, &wreck.files.write(theirs.path()), &their_output)?;
    Ok(Score {
        cases: 1,
        surviving: wreck.survives.values().flatten().filter(|&&survives| survives).count(),
        by_tool: returned(truth, wreck, &our_output)?,
        by_peer: returned(truth, wreck, &their_output)?,
        breaches,
    })
}

/// Each table is read by itself, so that a broken search index in an output costs it no other rows.
fn returned(truth: &Truth, wreck: &Wreck, output: &Path) -> Result<usize> {
    let db = sqlite_rescue_testkit::open(output)?;
    let in_table = |(name, table): (&str, &Table)| {
        let found = rows(&db, name, table).unwrap_or_default();
        table
            .rows
            .iter()
            .zip(&wreck.survives[name])
            .filter(|&(row, &survives)| survives && found.contains(&row.values))
            .count()
    };
    Ok(truth.contents.data_tables().map(in_table).sum())
}

fn rows(db: &Connection, name: &str, table: &Table) -> rusqlite::Result<BTreeSet<Vec<Value>>> {
    let columns: Vec<_> = table.columns.iter().map(|column| format!("[{column}]")).collect();
    let mut query = db.prepare(&format!("SELECT {} FROM [{name}] NOT INDEXED", columns.join(", ")))?;
    query.query_map([], |row| Ok((0..columns.len()).map(|at| row.get_ref_unwrap(at).into()).collect()))?.collect()
}
