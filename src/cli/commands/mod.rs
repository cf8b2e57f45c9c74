//! One file for each subcommand: its arguments, its library call and its output.

mod carve;
mod dump;
mod history;
mod inspect;
mod install;
mod manual;
mod merge;
mod postmortem;
mod rank;
mod salvage;
mod snapshot;
mod undo;

use clap::Subcommand;

use super::Status;
use crate::error::Result;

#[derive(Subcommand)]
pub enum Command {
    Salvage(salvage::Salvage),
    Inspect(inspect::Inspect),
    Carve(carve::Carve),
    History(history::History),
    Undo(undo::Undo),
    Merge(merge::Merge),
    Snapshot(snapshot::Snapshot),
    Rank(rank::Rank),
    Install(install::Install),
    Dump(dump::Dump),
    Postmortem(postmortem::Postmortem),
    Completions(manual::Completions),
    Man(manual::Man),
}

impl Command {
    pub(super) fn run(self) -> Result<Status> {
        match self {
            Self::Salvage(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Carve(command) => command.run(),
            Self::History(command) => command.run(),
            Self::Undo(command) => command.run(),
            Self::Merge(command) => command.run(),
            Self::Snapshot(command) => command.run(),
            Self::Rank(command) => command.run(),
            Self::Install(command) => command.run(),
            Self::Dump(command) => command.run(),
            Self::Postmortem(command) => command.run(),
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run(),
        }
    }
}
