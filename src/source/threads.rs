use std::path::Path;

use super::ReadOptions;
use crate::error::{Error, ErrorKind, Result};

/// Runs a job on as many threads as the options ask for.
pub fn with_threads<T: Send>(options: &ReadOptions, job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    // From inside the pool, a parallel step starts without putting this thread to sleep.
    let Some(threads) = options.threads else { return rayon::scope(|_| job()) };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(|error| {
        Error::new(
            ErrorKind::Usage,
            Path::new("--threads"),
            format!("cannot start {threads} threads: {error}"),
            "Ask for fewer.",
        )
    })?;
    pool.install(job)
}
