//! Writing results to stdout and errors to stderr. Colour follows the terminal and `NO_COLOR`.

use std::io::{self, Write};
use std::path::Path;

use anstyle::Style;
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

use super::shell::{Invocation, path_word};
use crate::error::{Error, Result};
use crate::format::printable;
use crate::terminal::{BAD, PLAIN, STRONG, safe_json};

/// Output for people. Whatever is added is made printable, so text from a file cannot drive the terminal.
#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.styled(PLAIN, line);
    }

    pub fn styled(&mut self, style: Style, line: impl AsRef<str>) {
        self.0 += &format!("{style}{}{style:#}\n", printable(line.as_ref()));
    }

    /// Ends a paragraph.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// Adds the paragraphs of `other`.
    pub fn append(&mut self, other: Self) {
        if !other.0.is_empty() {
            self.gap();
            self.0 += &other.0;
        }
    }

    /// A paragraph that begins with `title`.
    pub fn heading(&mut self, style: Style, title: impl AsRef<str>) {
        self.gap();
        self.styled(style.bold(), title);
    }

    /// A command to paste, under the sentence that introduces it.
    pub fn command(&mut self, purpose: impl AsRef<str>, command: &Invocation) {
        self.line(purpose);
        self.line(format!("  {command}"));
    }

    /// Columns without rules. Those that have no text in any row are left out.
    pub fn table(&mut self, columns: &[Column], rows: &[(Style, Vec<String>)]) {
        let has_text = |at: &usize| rows.iter().any(|(_, row)| row.get(*at).is_some_and(|cell| !cell.is_empty()));
        let used: Vec<_> = (0..columns.len()).filter(has_text).collect();
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(used.iter().map(|&at| printable(columns[at].title())));
        for (_, row) in rows {
            table.add_row(used.iter().map(|&at| printable(row.get(at).map_or("", String::as_str))));
        }
        for (column, &at) in table.column_iter_mut().zip(&used) {
            column.set_padding((2, 0));
            if let Column::Right(_) = columns[at] {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        let styles = [STRONG].into_iter().chain(rows.iter().map(|(style, _)| *style));
        table.lines().zip(styles).for_each(|(line, style)| self.styled(style, line.trim_end()));
    }

    pub fn print(&self) -> Result<()> {
        print(self.0.as_bytes())
    }
}

/// A column's title, and which side its cells keep to.
pub enum Column<'a> {
    Left(&'a str),
    Right(&'a str),
}

impl Column<'_> {
    fn title(&self) -> &str {
        let (Self::Left(title) | Self::Right(title)) = self;
        title
    }
}

/// Prints one JSON document.
pub fn print_json(document: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(document).map_err(|error| stdout_error(error.into()))?;
    print((safe_json(json) + "\n").as_bytes())
}

/// A reader that has gone away is no error, so that the exit status still gives the verdict.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut out = anstream::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(stdout_error(error)),
        _ => Ok(()),
    }
}

pub fn stdout_error(error: io::Error) -> Error {
    Error::io(Path::new("standard output"), "write", error)
}

/// Asks on the terminal. Anything but a yes is a no.
pub fn confirm(question: &str) -> bool {
    let (style, mut answer) = (BAD.bold(), String::new());
    let _ = write!(anstream::stderr(), "{style}{}{style:#} [y/N] ", printable(question));
    io::stdin().read_line(&mut answer).is_ok() && ["y", "yes"].contains(&&*answer.trim().to_lowercase())
}

pub fn complain(error: &Error) {
    let style = BAD.bold();
    let _ = writeln!(anstream::stderr(), "{style}error:{style:#} {}", printable(&error.to_string()));
    let _ = error.choices().iter().try_for_each(|path| writeln!(anstream::stderr(), "  {}", path_word(path)));
}
