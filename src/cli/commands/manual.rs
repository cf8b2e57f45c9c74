//! The man page and the shell completions, drawn from the same definition as `--help`.

use std::io::{self, Write};

use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;

use crate::cli::args::{READING, ReadArgs};
use crate::cli::{Cli, Status, console};
use crate::error::Result;

/// Print a shell's completion script
#[derive(Args)]
#[command(after_help = "Example:
  mkdir -p ~/.local/share/bash-completion/completions
  sqlite-rescue completions bash > ~/.local/share/bash-completion/completions/sqlite-rescue")]
pub struct Completions {
    /// The shell to write for
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self) -> Result<Status> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sqlite-rescue", &mut script);
        if self.shell == Shell::Bash {
            // The generator spells the name's hyphen in two ways, so that no subcommand's branch would be reached.
            script = String::from_utf8_lossy(&script).replace("sqlite__subcmd__rescue", "sqlite__rescue").into_bytes();
        }
        console::print(&script).map(|()| Status::Done)
    }
}

/// Print the man page
#[derive(Args)]
#[command(after_help = "Example:
  mkdir -p ~/.local/share/man/man1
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
    after_help(&root, ".SH", &mut page)?;
    let shared = ReadArgs::augment_args(Command::new("shared").disable_help_flag(true));
    clap_mangen::Man::new(shared).render_options_section(&mut page)?;
    writeln!(page, ".PP\nEvery command that reads a database takes these.")?;
    for command in root.get_subcommands() {
        let own =
            command.clone().mut_args(|arg| if arg.get_help_heading() == Some(READING) { arg.hide(true) } else { arg });
        let (man, mut section) = (clap_mangen::Man::new(own), Vec::new());
        let usage = command.clone().render_usage().to_string();
        writeln!(section, ".SS SYNOPSIS\n{}", roff(usage.trim_start_matches("Usage: ")))?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        let section = String::from_utf8_lossy(&section).replace("\n.SH ", "\n.SS ");
        write!(page, ".SH {}\n{section}", command.get_name().to_uppercase())?;
        after_help(command, ".SS", &mut page)?;
    }
    Ok(page)
}

/// The end of a command's help. A paragraph that begins with a title becomes a section.
fn after_help(command: &Command, heading: &str, page: &mut Vec<u8>) -> io::Result<()> {
    for paragraph in command.get_after_help().map(ToString::to_string).unwrap_or_default().split("\n\n") {
        let titled =
            paragraph.split_once(':').filter(|(title, _)| title.starts_with("Example") || *title == "Exit status");
        match titled {
            Some((title, _)) => writeln!(page, "{heading} {}", title.to_uppercase())?,
            None => writeln!(page, ".PP")?,
        }
        for line in titled.map_or(paragraph, |(_, text)| text).trim().lines() {
            writeln!(page, "{}\n.br", roff(line.trim()))?;
        }
    }
    Ok(())
}

fn roff(text: &str) -> String {
    format!("\\&{}", text.replace('\\', "\\e").replace('-', "\\-"))
}
