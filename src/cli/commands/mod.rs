//! One file for each subcommand: its arguments, its library call and its output.

mod inspect;
mod manual;
mod salvage;

use clap::Subcommand;

use super::Status;
use crate::error::Result;

#[derive(Subcommand)]
pub enum Command {
    Salvage(salvage::Salvage),
    Inspect(inspect::Inspect),
    Completions(manual::Completions),
    Man(manual::Man),
}

impl Command {
    pub(super) fn run(self) -> Result<Status> {
        match self {
            Self::Salvage(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run(),
        }
    }
}
