//! Runs the contenders, and measures them from outside.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use sqlite_rescue::Report;

use crate::{Options, Result};

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// The peak of resident memory that no file backs. `None` without Linux's `/proc`.
    pub heap_mib: Option<u64>,
}

impl Cost {
    pub fn heap(&self) -> String {
        self.heap_mib.map_or("unknown".to_owned(), |mib| format!("{mib} MiB"))
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn seconds(job: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    job().map(|()| start.elapsed().as_secs_f64())
}

fn anonymous_kib(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok())
}

/// Runs the tool on `source`. Damage and loss are answers, not failures.
pub fn tool(options: &Options, source: &Path, arguments: &[&str], output: Option<&Path>) -> Result<Cost> {
    let mut command = Command::new(&options.tool);
    command.args(arguments).arg(source).stdout(Stdio::null()).stderr(Stdio::piped());
    if let Some(output) = output {
        command.arg("--output").arg(output);
    }
    let (start, done) = (Instant::now(), AtomicBool::new(false));
    let child = command.spawn()?;
    let pid = child.id();
    let watch = || {
        let mut peak = None;
        while !done.load(Ordering::Relaxed) {
            peak = peak.max(anonymous_kib(pid));
            std::thread::sleep(Duration::from_millis(10));
        }
        peak
    };
    let (ended, seconds, peak) = std::thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        let (ended, seconds) = (child.wait_with_output(), start.elapsed().as_secs_f64());
        done.store(true, Ordering::Relaxed);
        (ended, seconds, watcher.join().expect("the watcher does not panic"))
    });
    let ended = ended?;
    if !matches!(ended.status.code(), Some(0 | 3)) {
        return Err(format!("{command:?}: {}: {}", ended.status, String::from_utf8_lossy(&ended.stderr)).into());
    }
    Ok(Cost { seconds, heap_mib: peak.map(|kib| kib.div_ceil(1024)) })
}

/// Salvages `source`, and insists on a verified output in which table `t` has at least `rows` rows.
pub fn salvage(options: &Options, source: &Path, rows: u64) -> Result<Cost> {
    let folder = options.folder()?;
    let cost = tool(options, source, &["salvage", "--allow-partial"], Some(&folder.path().join("out.db")))?;
    let report: Report = serde_json::from_slice(&fs::read(folder.path().join("out.db.recovery.json"))?)?;
    let found = report.assessment.tables.get("t").map_or(0, |table| table.rows);
    if !report.verified || found < rows {
        return Err(format!("{found} of {rows} rows came back, and verified is {}", report.verified).into());
    }
    Ok(cost)
}

/// What the peer prints for `sql`.
pub fn shell(options: &Options, database: &Path, sql: &str) -> Result<String> {
    let ended = Command::new(&options.peer).arg(database).arg(sql).output();
    let ended = ended.map_err(|error| format!("cannot run {}: {error}; see --peer", options.peer.display()))?;
    if !ended.status.success() {
        return Err(format!("the peer failed on {sql}: {}", String::from_utf8_lossy(&ended.stderr)).into());
    }
    Ok(String::from_utf8_lossy(&ended.stdout).trim().to_owned())
}

/// Fails unless the peer has `.recover`.
pub fn peer_version(options: &Options) -> Result<String> {
    let memory = Path::new(":memory:");
    shell(options, memory, ".recover --ignore-freelist")?;
    shell(options, memory, "SELECT sqlite_version()")
}

/// Pipes `.recover` into a second shell. Both go on after errors, so only the output tells how they fared.
pub fn recover(options: &Options, source: &Path, output: &Path) -> Result<()> {
    let shell = |database| {
        let mut command = Command::new(&options.peer);
        command.arg(database).stderr(Stdio::null());
        command
    };
    let mut reader = shell(source).arg(".recover --ignore-freelist").stdout(Stdio::piped()).spawn()?;
    shell(output).stdin(reader.stdout.take().expect("it is piped")).stdout(Stdio::null()).status()?;
    reader.wait()?;
    Ok(())
}
