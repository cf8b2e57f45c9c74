use std::path::PathBuf;

use clap::Args;

use crate::cli::args::{RecoveryArgs, SourceArg};
use crate::cli::bars::Bars;
use crate::cli::console::{self, Text};
use crate::cli::{Status, show};
use crate::error::Result;
use crate::postmortem::PostmortemOptions;
use crate::report::{Inspection, REPORT_VERSION};
use crate::terminal::{DOUBTFUL, GOOD};

/// Write one HTML page that shows the damage and its likely cause
#[derive(Args)]
#[command(after_help = "Examples:
  sqlite-rescue postmortem state.db --output incident.html

The page needs no network. Without --include-data it holds no row values or page bytes.")]
pub struct Postmortem {
    #[command(flatten)]
    source: SourceArg,
    /// The page to write [default: <source's name>.postmortem.html in the current folder]
    #[arg(long, short, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Also show keys, sample rows and the bytes of pages, the damaged ones first
    #[arg(long)]
    include_data: bool,
    /// Replace an earlier page; never an input
    #[arg(long)]
    overwrite: bool,
    /// Also print the inspection as one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    recovery: RecoveryArgs,
}

impl Postmortem {
    pub(super) fn run(self) -> Result<Status> {
        let Self { source, output, include_data, overwrite, json, recovery } = self;
        let source = source.path();
        let output = output.unwrap_or_else(|| {
            let mut name = source.file_name().unwrap_or("source".as_ref()).to_owned();
            name.push(".postmortem.html");
            name.into()
        });
        let options = PostmortemOptions { recovery: recovery.options(), include_data, overwrite };
        let assessment = crate::postmortem(&source, &output, &options, &Bars::new())?;
        if json {
            let tool_version = env!("CARGO_PKG_VERSION").to_owned();
            console::print_json(&Inspection { report_version: REPORT_VERSION, tool_version, assessment })?;
            return Ok(Status::Done);
        }
        let mut text = Text::default();
        show::damage(&mut text, &assessment);
        text.heading(GOOD, format!("Wrote {}.", output.display()));
        if include_data {
            text.styled(DOUBTFUL, "It holds row values and page bytes, so guard it as you would the database.");
        }
        text.print().map(|()| Status::Done)
    }
}
