//! The command: arguments, progress and printing. The work itself is the library's.

mod args;
mod bars;
mod commands;
mod console;
mod key;
mod output;
mod shell;
mod show;

use std::process::ExitCode;

use clap::Parser;

use crate::error::ErrorKind;
use crate::platform;

const AFTER_HELP: &str = "\
Examples:
  sqlite-rescue inspect state.db
  sqlite-rescue salvage state.db --output recovered.db

Exit status:
  0  Done: the salvage is complete, or there is no damage
  1  The job could not be done; the message says why
  2  Wrong usage
  3  Done, with a finding: a partial output, damage, no whole candidate, a mismatch
  4  The salvage is not complete and --allow-partial was not given: only the report was written";

/// Gets the surviving rows out of a damaged SQLite file, into a fresh, verified database
#[derive(Parser)]
#[command(name = "sqlite-rescue", version, after_help = AFTER_HELP, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// The documented exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// The job was done, and found something wrong.
    Flawed = 3,
    /// A salvage was not complete, so its output was not written.
    Withheld = 4,
}

impl Status {
    fn done_if(sound: bool) -> Self {
        if sound { Self::Done } else { Self::Flawed }
    }
}

/// Runs the command line of this process.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    platform::clean_up_on_signals();
    crate::salvage::allow_heap_cap();
    let status = cli.command.run().unwrap_or_else(|error| {
        if error.is_broken_pipe() {
            return Status::Done;
        }
        console::complain(&error);
        if error.kind() == ErrorKind::Usage { Status::Usage } else { Status::Failed }
    });
    ExitCode::from(status as u8)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  sqlite-rescue ")).collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                let words = example.split_whitespace().take_while(|word| !["|", "||", ">", "#"].contains(word));
                assert!(Cli::try_parse_from(words).is_ok(), "{example}");
            }
        }
    }
}
