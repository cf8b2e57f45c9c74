//! The options for encrypted databases. The key comes from a file, the environment or a prompt, never from an argument,
//! which other users can see and a shell remembers.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::builder::TypedValueParser;
use clap::{Arg, Args, Command};
use zeroize::Zeroizing;

use super::bars;
use crate::codec::{CipherSettings, Key};
use crate::error::{Error, ErrorKind, Result};

use crate::source::ReadOptions;

const ENCRYPTED: &str = "SQLCipher databases";
const VARIABLE: &str = "SQLITE_RESCUE_KEY";
/// Far above any passphrase.
const MOST_KEY_BYTES: usize = 64 << 10;

#[derive(Args)]
pub struct KeyArgs {
    /// The key: a passphrase, or x'…' for a raw key; - is standard input [default: $SQLITE_RESCUE_KEY, or a prompt]
    #[arg(long, value_name = "FILE", help_heading = ENCRYPTED)]
    key_file: Option<PathBuf>,
    /// A setting that differs from SQLCipher's presets, such as kdf_iter=10000 or salt=HEX; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = Setting, help_heading = ENCRYPTED)]
    cipher: Vec<(String, String)>,
    /// Write outputs and reports unencrypted [default: outputs get the source's key, and reports no values]
    #[arg(long, help_heading = ENCRYPTED)]
    decrypt: bool,
}

impl KeyArgs {
    /// The default options, with these.
    pub fn options(self) -> ReadOptions {
        let mut cipher = CipherSettings::default();
        self.cipher.iter().for_each(|(name, value)| cipher.set(name, value).expect("the parser has tried it"));
        let key = match (self.key_file, std::env::var_os(VARIABLE).filter(|text| !text.is_empty())) {
            (Some(path), _) => Some(Key::fetched(Some(path.clone()), false, move || read(&path))),
            (None, Some(text)) => Some(Key::new(text.into_encoded_bytes())),
            (None, None) => {
                (io::stdin().is_terminal() && io::stderr().is_terminal()).then(|| Key::fetched(None, true, ask))
            }
        };
        ReadOptions { key, cipher, decrypt: self.decrypt, ..ReadOptions::default() }
    }
}

/// Unlike clap's own parsers it does not repeat a value that it refuses, which could be the key.
#[derive(Clone)]
struct Setting;

impl TypedValueParser for Setting {
    type Value = (String, String);

    fn parse_ref(&self, command: &Command, _: Option<&Arg>, text: &OsStr) -> Result<Self::Value, clap::Error> {
        let refuse = |message: String| command.clone().error(clap::error::ErrorKind::InvalidValue, message);
        let pair = text.to_str().and_then(|text| text.split_once('='));
        let (name, value) = pair.ok_or_else(|| refuse("--cipher takes NAME=VALUE, as in kdf_iter=10000".into()))?;
        CipherSettings::default().set(name, value).map_err(|error| refuse(error.to_string()))?;
        Ok((name.to_owned(), value.to_owned()))
    }
}

fn read(path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    // With room for all of it, since growing would leave copies behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(2 * MOST_KEY_BYTES));
    let mut fill = |from: &mut dyn Read| from.take(MOST_KEY_BYTES as u64 + 1).read_to_end(&mut bytes);
    let result =
        if path == "-" { fill(&mut io::stdin()) } else { File::open(path).and_then(|mut file| fill(&mut file)) };
    // Someone who gives the key itself in place of its file must not see it again in the message.
    let shown = if path == "-" || path.exists() { path } else { Path::new("--key-file") };
    let len = result.map_err(|error| Error::io(shown, "read the key's file", error))?;
    let (encoding, mark) = encoding_rs::Encoding::for_bom(&bytes).unwrap_or((encoding_rs::UTF_8, 0));
    // Without a byte order mark the bytes are the key, whether they are text or not.
    let text = (mark > 0).then(|| encoding.decode_with_bom_removal(&bytes).0.into_owned().into_bytes());
    let mut key = text.map_or(bytes, Zeroizing::new);
    if key.pop_if(|last| *last == b'\n').is_some() {
        key.pop_if(|last| *last == b'\r');
    }
    if key.is_empty() || len > MOST_KEY_BYTES {
        let cause = if key.is_empty() { "it is empty" } else { "it is too long to be a key" };
        return Err(Error::new(ErrorKind::Usage, shown, cause, "Give --key-file a file that holds only the key."));
    }
    Ok(key)
}

fn ask() -> Result<Zeroizing<Vec<u8>>> {
    let answer = bars::while_hidden(|| rpassword::prompt_password("The file looks encrypted. Its SQLCipher key: "));
    let answer = answer.map_err(|error| Error::io(Path::new("the terminal"), "read the key", error))?;
    Ok(Zeroizing::new(answer.into_bytes()))
}
