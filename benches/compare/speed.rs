//! Times the contenders in turn, on files that are in the page cache.

use std::fs::{self, File};
use std::path::Path;

use crate::process::{self, median, seconds, shell};
use crate::shapes::{self, Shape, TIMED};
use crate::{Options, Result, print_head, print_row};

/// The median of each column, over the runs.
fn medians<const N: usize>(options: &Options, mut run: impl FnMut() -> Result<[f64; N]>) -> Result<[f64; N]> {
    let runs: Vec<_> = (0..options.runs).map(|_| run()).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|at| median(runs.iter().map(|run| run[at]).collect())))
}

fn sync(path: &Path) -> Result<()> {
    Ok(File::options().write(true).open(path)?.sync_all()?)
}

/// Leaves the peer's output as a salvage leaves its own: searchable, checked and on disk.
fn finish(options: &Options, shape: &Shape, output: &Path, rows: u64) -> Result<()> {
    let answer = shell(options, output, &format!("{} PRAGMA integrity_check; SELECT count(*) FROM t", shape.reindex))?;
    match answer.split_whitespace().collect::<Vec<_>>()[..] {
        ["ok", found] if found.parse::<u64>()? >= rows => sync(output),
        _ => Err(format!("the peer's output should be sound and have {rows} rows, but: {answer}").into()),
    }
}

pub fn salvages(options: &Options) -> Result<()> {
    print_head(&["Shape", "Size", "`.recover`", "`salvage`", "`VACUUM INTO`", "Copy"]);
    for shape in &TIMED {
        let folder = options.folder()?;
        let [healthy, wreck, output] = ["healthy.db", "wreck.db", "out.db"].map(|name| folder.path().join(name));
        let all = shape.build(&healthy, options.scale)?;
        sync(&healthy)?;
        fs::copy(&healthy, &wreck)?;
        let rows = shapes::wreck(&wreck, all)?;
        let vacuum = format!("VACUUM INTO '{}'", output.display().to_string().replace('\'', "''"));
        let time = |job: &dyn Fn() -> Result<()>| -> Result<f64> {
            let seconds = seconds(job)?;
            Ok(fs::remove_file(&output).map(|()| seconds)?)
        };
        let times = medians(options, || {
            Ok([
                time(&|| {
                    process::recover(options, &wreck, &output).and_then(|()| finish(options, shape, &output, rows))
                })?,
                process::salvage(options, &wreck, rows)?.seconds,
                time(&|| shell(options, &healthy, &vacuum).and_then(|_| finish(options, shape, &output, rows)))?,
                time(&|| Ok(fs::copy(&healthy, &output)?).and_then(|_| sync(&output)))?,
            ])
        })?;
        let mut row = vec![shape.name.to_owned(), shapes::size(&wreck)?, format!("{:.2} s", times[0])];
        row.extend(times[1..].iter().map(|time| format!("{time:.2} s ({:.1}x)", times[0] / time)));
        print_row(&row);
    }
    Ok(())
}

pub fn scans(options: &Options) -> Result<()> {
    print_head(&["Shape", "`inspect`", "`dump --map`", "`PRAGMA integrity_check`"]);
    for shape in &TIMED {
        let folder = options.folder()?;
        let healthy = folder.path().join("healthy.db");
        shape.build(&healthy, options.scale)?;
        sync(&healthy)?;
        let times = medians(options, || {
            Ok([
                process::tool(options, &healthy, &["inspect"], None)?.seconds,
                process::tool(options, &healthy, &["dump", "--map"], None)?.seconds,
                seconds(|| shell(options, &healthy, "PRAGMA integrity_check").map(drop))?,
            ])
        })?;
        let gigabytes = healthy.metadata()?.len() as f64 / 1e9;
        let cells = times.map(|time| format!("{:.0} ms ({:.2} GB/s)", time * 1e3, gigabytes / time));
        print_row(&[&[shape.name.to_owned()][..], &cells].concat());
    }
    Ok(())
}
