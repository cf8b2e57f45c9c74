//! The whole command beside `.recover`: `cargo bench --bench compare -- --help`.

mod process;
mod recall;
mod scale;
mod shapes;
mod speed;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Surviving rows that each tool returns, for every kind of damage.
    Recall,
    /// A salvage beside `.recover`, `VACUUM INTO` and a plain copy.
    Speed,
    /// `inspect` and `dump --map` beside `PRAGMA integrity_check`.
    Scan,
    /// The same shapes at ten times the size.
    Growth,
    /// A 10 GB file, with a leaf and then with every interior page gone. Needs 21 GB of disk.
    LargeFile,
    /// Files of 1 GB, with half of their pages gone.
    HalfDestroyed,
    /// One value of 500 MB.
    LargeValue,
    /// A WAL of 2 GB.
    LargeWal,
}

/// Compares sqlite-rescue with an SQLite shell, and prints Markdown tables.
#[derive(Parser)]
struct Options {
    #[arg(default_values = ["recall", "speed", "scan"])]
    parts: Vec<Part>,
    /// An SQLite shell that has `.recover`.
    #[arg(long, default_value = "sqlite3")]
    peer: PathBuf,
    /// The command under test.
    #[arg(long, default_value = env!("CARGO_BIN_EXE_sqlite-rescue"))]
    tool: PathBuf,
    /// Multiplies the size of every timed file.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Timed runs, of which the median counts.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Databases for each kind of damage.
    #[arg(long, default_value_t = 6)]
    seeds: u64,
    /// Where the files go. It should be on a real disk.
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    work_dir: PathBuf,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn folder(&self) -> Result<tempfile::TempDir> {
        std::fs::create_dir_all(&self.work_dir)?;
        Ok(tempfile::tempdir_in(&self.work_dir)?)
    }
}

fn print_row<T: AsRef<str>>(cells: &[T]) {
    println!("| {} |", cells.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(" | "));
}

fn print_head(cells: &[&str]) {
    println!();
    print_row(cells);
    println!("|{}", "---|".repeat(cells.len()));
}

fn main() -> Result<()> {
    let options = Options::parse();
    // `cargo test --benches` runs this too, unoptimised.
    if !options.bench {
        return Ok(());
    }
    if options.parts.iter().any(|part| matches!(part, Part::Recall | Part::Speed | Part::Scan)) {
        println!("Peer: SQLite {}", process::peer_version(&options)?);
    }
    options.parts.iter().try_for_each(|part| match part {
        Part::Recall => recall::compare(&options),
        Part::Speed => speed::salvages(&options),
        Part::Scan => speed::scans(&options),
        Part::Growth => scale::growth(&options),
        Part::LargeFile => scale::large_file(&options),
        Part::HalfDestroyed => scale::half_destroyed(&options),
        Part::LargeValue => scale::large_value(&options),
        Part::LargeWal => scale::large_wal(&options),
    })
}
