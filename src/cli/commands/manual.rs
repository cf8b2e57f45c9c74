//! The man page and the shell completions, drawn from the same definition as `--help`.

use std::io::{self, Write};

use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;

use crate::cli::{Cli, Status, console};
use crate::error::Result;

/// Print a shell's completion script
#[derive(Args)]
#[command(after_help = "Example:
  sqlite-rescue completions bash > ~/.local/share/bash-completion/completions/sqlite-rescue")]
pub struct Completions {
    /// The shell to write for
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self) -> Result<Status> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sqlite-rescue", &mut script);
        console::print(&script).map(|()| Status::Done)
    }
}

/// Print the man page
#[derive(Args)]
#[command(after_help = "Example:
  sqlite-rescue man > ~/.local/share/man/man1/sqlite-rescue.1")]
pub struct Man;

impl Man {
    pub(super) fn run(self) -> Result<Status> {
        console::print(&page().map_err(console::stdout_error)?).map(|()| Status::Done)
    }
}

/// One page, with a section for each subcommand.
fn page() -> io::Result<Vec<u8>> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let mut page = Vec::new();
    let man = clap_mangen::Man::new(root.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    examples(&root, &mut page)?;
    for command in root.get_subcommands() {
        let (man, mut section) = (clap_mangen::Man::new(command.clone()), Vec::new());
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        let section = String::from_utf8_lossy(&section).replace("\n.SH ", "\n.SS ");
        write!(page, ".SH {}\n{section}", command.get_name().to_uppercase())?;
        examples(command, &mut page)?;
    }
    Ok(page)
}

/// The end of a command's help, with its lines kept as they are.
fn examples(command: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    writeln!(page, ".PP\n.nf")?;
    for line in command.get_after_help().map(ToString::to_string).unwrap_or_default().lines() {
        writeln!(page, "\\&{}", line.replace('\\', "\\e").replace('-', "\\-"))?;
    }
    writeln!(page, ".fi")
}
