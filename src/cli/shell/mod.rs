//! Commands that we suggest, written so that they can be pasted into a shell.

mod posix;
mod powershell;

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;

use crate::codec::Key;
use crate::plan::RecoveryOptions;
use crate::platform::HAS_POWERSHELL;
use crate::source::{ReadOptions, Sidecar};

pub struct Invocation(Vec<OsString>);

impl Invocation {
    /// A subcommand of this program, under the name by which it was started.
    pub fn ours(subcommand: &str) -> Self {
        Self(vec![env::args_os().next().unwrap_or_else(|| "sqlite-rescue".into()), subcommand.into()])
    }

    /// The command line of this run, with one more flag.
    pub fn again_with(flag: &str) -> Self {
        let mut words: Vec<_> = env::args_os().collect();
        words.insert(words.iter().position(|word| word == "--").unwrap_or(words.len()), flag.into());
        Self(words)
    }

    pub fn path(mut self, path: impl AsRef<Path>) -> Self {
        self.0.push(unlike_a_flag(path.as_ref()));
        self
    }

    pub fn flag_if(mut self, wanted: bool, flag: &str) -> Self {
        self.0.extend(wanted.then(|| flag.into()));
        self
    }

    /// `flag` with its value, once for each of `values`.
    pub fn option(mut self, flag: &str, values: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for value in values {
            let value = value.as_ref();
            if value.as_encoded_bytes().starts_with(b"-") {
                self.0.push([flag.as_ref(), value].join("=".as_ref()));
            } else {
                self.0.extend([flag.into(), value.into()]);
            }
        }
        self
    }

    /// The flags that choose the same logs.
    pub fn logs(self, read: &ReadOptions) -> Self {
        [("wal", &read.wal), ("journal", &read.journal)].into_iter().fold(self, |line, (name, wish)| match wish {
            Sidecar::Find => line,
            Sidecar::Path(path) => line.option(&format!("--{name}"), [path]),
            Sidecar::Ignore => line.flag_if(true, &format!("--no-{name}")),
        })
    }

    /// The flags that open the same encrypted file. They name the key's file, and never hold the key.
    pub fn key(self, read: &ReadOptions) -> Self {
        self.option("--key-file", read.key.iter().filter_map(Key::file)).option("--cipher", read.cipher.given())
    }

    /// The flags that give the same rows.
    pub fn recovery(self, options: &RecoveryOptions) -> Self {
        self.logs(&options.read)
            .option("--as-of", options.read.as_of.map(|commit| commit.to_string()))
            .key(&options.read)
            .option("--page-size", options.read.page_size.map(|size| size.to_string()))
            .option("--schema", &options.read.schema)
            .option("--work-dir", &options.read.work_dir)
            .option("--backup", &options.backups)
            .option("--table", &options.tables)
            .option("--exclude-table", &options.exclude_tables)
            .option("--fill", options.fillers.iter().map(|(name, value)| format!("{name}={value}")))
            .flag_if(options.placeholders, "--placeholders")
    }
}

impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&if HAS_POWERSHELL { powershell::line(&self.0) } else { posix::line(&self.0) })
    }
}

/// A path as one word of a command.
pub fn path_word(path: &Path) -> String {
    (if HAS_POWERSHELL { powershell::quote } else { posix::quote })(&unlike_a_flag(path))
}

fn unlike_a_flag(path: &Path) -> OsString {
    if path.as_os_str().as_encoded_bytes().starts_with(b"-") { Path::new(".").join(path).into() } else { path.into() }
}

/// Lines that move the installed file to `undone` and the `kept` one back, with their sidecars. They do so only once.
pub fn swap_back(live: &Path, kept: &Path, undone: &Path) -> Vec<String> {
    let paths = [live, kept, undone].map(unlike_a_flag);
    if HAS_POWERSHELL { powershell::swap_back(&paths) } else { posix::swap_back(&paths) }
}

/// A name for a suggested salvage's output that nothing in the current folder has.
pub fn free_output_name() -> String {
    let name = |number: u32| if number == 1 { "recovered.db".to_owned() } else { format!("recovered-{number}.db") };
    (1..).map(name).find(|name| std::fs::symlink_metadata(name).is_err()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powershell_is_told_to_run_a_quoted_program() {
        let words = [r"C:\Program Files\x.exe", r"C:\data\a.db", "Ada\u{2019}s", "@1,2"].map(OsString::from);
        assert_eq!(
            powershell::line(&words),
            "& 'C:\\Program Files\\x.exe' C:\\data\\a.db 'Ada\u{2019}\u{2019}s' '@1,2'"
        );
    }

    #[test]
    fn undoing_an_installation_moves_every_sidecar() {
        let paths = ["a", "b", "c"].map(OsString::from);
        assert!([posix::swap_back, powershell::swap_back].iter().all(|lines| lines(&paths).concat().contains("-wal2")));
    }

    #[test]
    fn words_stay_single_words() {
        let line =
            Invocation(vec!["x".into()]).path("-a.db").path("it's $HOME").path("a\nb").option("--table", ["-t", ""]);
        assert_eq!(powershell::line(&line.0), r#"x ./-a.db 'it''s $HOME' "a$([char]0xa)b" '--table=-t' --table ''"#);
        assert_eq!(posix::line(&line.0), r"x ./-a.db 'it'\''s $HOME' $'a\012b' '--table=-t' --table ''");
    }
}
