//! The arguments that several commands share, and the options that they resolve to.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use super::key::KeyArgs;
use crate::format::PageSize;
use crate::plan::RecoveryOptions;
use crate::source::{ReadOptions, Sidecar};

pub const READING: &str = "Reading the source";
const ROWS: &str = "Choosing rows";

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct SourceArg {
    /// The damaged database, an archive or image with it, ARCHIVE/inner/path, or a snapshot folder
    #[arg(value_name = "SOURCE")]
    path: Option<PathBuf>,
    /// The same as SOURCE
    #[arg(long, value_name = "PATH")]
    source: Option<PathBuf>,
}

impl SourceArg {
    pub fn path(self) -> PathBuf {
        self.path.or(self.source).unwrap_or_default()
    }
}

#[derive(Args)]
pub struct ReadArgs {
    /// Use this write-ahead log instead of the one beside the source
    #[arg(long, value_name = "PATH", help_heading = READING)]
    wal: Option<PathBuf>,
    /// Leave the write-ahead log out, with the commits in it
    #[arg(long, conflicts_with = "wal", help_heading = READING)]
    no_wal: bool,
    /// Use this rollback journal instead of the one beside the source
    #[arg(long, value_name = "PATH", help_heading = READING)]
    journal: Option<PathBuf>,
    /// Leave the rollback journal out
    #[arg(long, conflicts_with = "journal", help_heading = READING)]
    no_journal: bool,
    /// Read the state after this commit, as `history` numbers it; 0 is the state before the first
    #[arg(long, value_name = "N", help_heading = READING)]
    as_of: Option<u32>,
    /// The page size, instead of the one inferred
    #[arg(long, value_name = "N", value_parser = page_size, help_heading = READING)]
    page_size: Option<u32>,
    /// SQL text or another database that supplies lost table definitions
    #[arg(long, value_name = "FILE", help_heading = READING)]
    schema: Option<PathBuf>,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N", help_heading = READING)]
    threads: Option<NonZeroUsize>,
    /// Use plain reads instead of mapping the files
    #[arg(long, help_heading = READING)]
    no_mmap: bool,
    /// Where scratch files go, such as an unpacked source [default: beside the output, or the temporary folder]
    #[arg(long, value_name = "DIR", help_heading = READING)]
    work_dir: Option<PathBuf>,
    #[command(flatten)]
    key: KeyArgs,
}

impl ReadArgs {
    pub fn options(self) -> ReadOptions {
        let sidecar = |path: Option<PathBuf>, ignore| match path {
            Some(path) => Sidecar::Path(path),
            None if ignore => Sidecar::Ignore,
            None => Sidecar::Find,
        };
        ReadOptions {
            wal: sidecar(self.wal, self.no_wal),
            journal: sidecar(self.journal, self.no_journal),
            as_of: self.as_of,
            page_size: self.page_size,
            schema: self.schema,
            threads: self.threads.map(NonZeroUsize::get),
            no_mmap: self.no_mmap,
            work_dir: self.work_dir,
            ..self.key.options()
        }
    }
}

#[derive(Args)]
pub struct RecoveryArgs {
    /// An older copy that fills in what is lost; repeat it, newest first
    #[arg(long = "backup", value_name = "FILE", help_heading = ROWS)]
    backups: Vec<PathBuf>,
    /// Recover the rows of this table only; repeatable
    #[arg(long = "table", value_name = "NAME", help_heading = ROWS)]
    tables: Vec<String>,
    /// Leave this table empty; repeatable
    #[arg(long = "exclude-table", value_name = "NAME", help_heading = ROWS)]
    exclude_tables: Vec<String>,
    /// Make up noted parent rows for rows whose parent is lost
    #[arg(long, help_heading = ROWS)]
    placeholders: bool,
    #[command(flatten)]
    fill: FillArgs,
    #[command(flatten)]
    read: ReadArgs,
}

#[derive(Args)]
pub struct FillArgs {
    /// What stands in for this column's lost values: an SQL literal or plain text; repeatable
    #[arg(long = "fill", value_name = "TABLE.COLUMN=VALUE", value_parser = filler, help_heading = ROWS)]
    pub fillers: Vec<(String, String)>,
}

impl RecoveryArgs {
    pub fn options(self) -> RecoveryOptions {
        let Self { backups, tables, exclude_tables, placeholders, fill: FillArgs { fillers }, read } = self;
        RecoveryOptions { read: read.options(), backups, tables, exclude_tables, placeholders, fillers, relative: None }
    }
}

fn filler(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| name.contains('.'));
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("write it as table.column=VALUE")
}

fn page_size(text: &str) -> Result<u32, &'static str> {
    let valid = text.parse().ok().filter(|&size| PageSize::new(size).is_some());
    valid.ok_or("a page size is a power of two from 512 to 65536, most often 4096")
}
