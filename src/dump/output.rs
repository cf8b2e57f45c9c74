//! Writing lines of text or JSON. Nothing from a file reaches the terminal as a control character.

use std::io::{self, BufWriter, Write};

use anstyle::Style;
use serde::Serialize;

use super::options::{DUMP_VERSION, DumpFormat};
use crate::finding::{Finding, Severity};
use crate::format::printable;
use crate::terminal::{BAD, DOUBTFUL, PLAIN, STRONG, safe_json};

pub struct Output<'a> {
    out: BufWriter<&'a mut dyn Write>,
    format: DumpFormat,
}

impl<'a> Output<'a> {
    pub fn new(out: &'a mut dyn Write, format: DumpFormat) -> Self {
        Self { out: BufWriter::with_capacity(1 << 16, out), format }
    }

    pub fn format(&self) -> DumpFormat {
        self.format
    }

    pub fn is_json(&self) -> bool {
        self.format == DumpFormat::JsonLines
    }

    /// A line of text. JSON has none.
    pub fn line(&mut self, style: Style, text: impl AsRef<str>) -> io::Result<()> {
        self.spans(&[(style, text.as_ref().trim_end())])
    }

    pub fn spans(&mut self, spans: &[(Style, &str)]) -> io::Result<()> {
        if self.is_json() {
            return Ok(());
        }
        for &(style, text) in spans {
            let style = if self.format == DumpFormat::ColoredText && !text.is_empty() { style } else { PLAIN };
            write!(self.out, "{style}{}{style:#}", printable(text))?;
        }
        self.out.write_all(b"\n")
    }

    pub fn heading(&mut self, title: impl AsRef<str>) -> io::Result<()> {
        self.line(PLAIN, "")?;
        self.line(STRONG, title)
    }

    /// A section of findings, if there are any.
    pub fn findings<'f>(&mut self, findings: impl IntoIterator<Item = &'f Finding>) -> io::Result<()> {
        for (at, finding) in findings.into_iter().enumerate() {
            if at == 0 {
                self.heading("Findings")?;
            }
            let style = match finding.severity {
                Severity::Info => PLAIN,
                Severity::Damage => DOUBTFUL,
                Severity::Loss => BAD,
            };
            self.line(style, format!("  {}: {}", finding.code.name(), finding.message))?;
        }
        Ok(())
    }

    /// A line of JSON. Text has none.
    pub fn object(&mut self, object: &impl Serialize) -> io::Result<()> {
        let mut line = Vec::new();
        if self.is_json() {
            push_json(&mut line, object)?;
        }
        self.bytes(&line)
    }

    /// One item of a list, in whichever form is wanted.
    pub fn item(&mut self, object: &impl Serialize, text: impl FnOnce() -> (Style, String)) -> io::Result<()> {
        if self.is_json() {
            return self.object(object);
        }
        let (style, text) = text();
        self.line(style, text)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    #[serde(flatten)]
    object: &'a T,
    dump_version: u32,
}

/// Appends an object as a line.
pub fn push_json(line: &mut Vec<u8>, object: &impl Serialize) -> io::Result<()> {
    line.extend(safe_json(serde_json::to_string(&Versioned { object, dump_version: DUMP_VERSION })?).as_bytes());
    line.push(b'\n');
    Ok(())
}

/// The value, or a dash.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_escapes_what_a_terminal_acts_on() {
        let mut line = Vec::new();
        push_json(&mut line, &serde_json::json!({"name": "é\u{9b}2J\u{1b}\u{202e}"})).unwrap();
        assert_eq!(line, "{\"name\":\"é\\u009b2J\\u001b\\u202e\",\"dump_version\":1}\n".as_bytes());
    }
}
