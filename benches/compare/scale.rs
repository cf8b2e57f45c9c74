//! How time and memory grow with the file.

use std::fs::File;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use crate::process::{Cost, median, salvage};
use crate::shapes::{self, TIMED, Victims, WIDE};
use crate::{Options, Result, print_head, print_row};

pub fn growth(options: &Options) -> Result<()> {
    print_head(&["Shape", "Time at ten times the size", "Heap", "Heap at ten times"]);
    for shape in &TIMED {
        let folder = options.folder()?;
        let build = |times: f64| -> Result<_> {
            let source = folder.path().join(format!("wreck-{times}.db"));
            Ok((shapes::wreck(&source, shape.build(&source, times * options.scale)?)?, source))
        };
        let (files, mut runs) = ([build(1.0)?, build(10.0)?], [Vec::new(), Vec::new()]);
        // In turns, so that a machine whose speed drifts treats both alike.
        for _ in 0..options.runs {
            for ((rows, source), runs) in files.iter().zip(&mut runs) {
                runs.push(salvage(options, source, *rows)?);
            }
        }
        let [small, large] = runs.map(|runs| typical(&runs));
        let time = format!("{:.1} s ({:.1}-fold)", large.seconds, large.seconds / small.seconds);
        print_row(&[shape.name, &time, &small.heap(), &large.heap()]);
    }
    Ok(())
}

/// The median time and the highest peak.
fn typical(runs: &[Cost]) -> Cost {
    let heap_mib = runs.iter().filter_map(|run| run.heap_mib).max();
    Cost { seconds: median(runs.iter().map(|run| run.seconds).collect()), heap_mib }
}

const HEAD: [&str; 4] = ["Source", "Size", "Time", "Heap"];

/// `sized` is the file that makes the case large.
fn measure(options: &Options, case: &str, source: &Path, sized: &Path, rows: u64) -> Result<()> {
    File::options().write(true).open(sized)?.sync_all()?;
    let cost = salvage(options, source, rows)?;
    print_row(&[case, &shapes::size(sized)?, &format!("{:.1} s", cost.seconds), &cost.heap()]);
    Ok(())
}

pub fn large_file(options: &Options) -> Result<()> {
    print_head(&HEAD);
    let folder = options.folder()?;
    let source = folder.path().join("wreck.db");
    let all = WIDE.build(&source, options.scale)?;
    let interior = Victims::interior_pages(&source)?;
    let rows = shapes::wreck(&source, all)?;
    measure(options, &format!("{}, a leaf zeroed", WIDE.name), &source, &source, rows)?;
    interior.zero(&source)?;
    measure(options, "The same, with every interior page zeroed too", &source, &source, rows)
}

pub fn half_destroyed(options: &Options) -> Result<()> {
    print_head(&HEAD);
    /// The roots are pages 2 and 3.
    const AFTER_ROOTS: u32 = 4;
    for shape in [shapes::INDEXED, shapes::LIKE_TABLES] {
        let folder = options.folder()?;
        let source = folder.path().join("wreck.db");
        let rows = shape.build(&source, options.scale)?;
        Victims::half_of_all(&source, AFTER_ROOTS)?.zero(&source)?;
        measure(options, &format!("{}, half of all pages zeroed", shape.name), &source, &source, rows / 4)?;
        // Nothing is left to tell like tables apart, so their rows go to `lost_and_found`.
        Victims { pages: (2..AFTER_ROOTS).collect(), rows: 0 }.zero(&source)?;
        measure(options, "The same, with the roots zeroed too", &source, &source, 0)?;
    }
    Ok(())
}

pub fn large_value(options: &Options) -> Result<()> {
    print_head(&HEAD);
    let folder = options.folder()?;
    let (source, bytes) = (folder.path().join("value.db"), (500e6 * options.scale) as u64);
    let sql = format!("CREATE TABLE t(name TEXT, content BLOB); INSERT INTO t VALUES ('film', randomblob({bytes}))");
    Connection::open(&source)?.execute_batch(&sql)?;
    measure(options, "One blob", &source, &source, 1)
}

pub fn large_wal(options: &Options) -> Result<()> {
    print_head(&HEAD);
    let folder = options.folder()?;
    let source = folder.path().join("logged.db");
    let db = Connection::open(&source)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0")?;
    let rows = WIDE.fill(&db, 0.19 * options.scale)?;
    drop(db);
    measure(options, "A WAL that holds every row", &source, &folder.path().join("logged.db-wal"), rows)
}
