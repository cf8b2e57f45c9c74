//! A page's bytes in hexadecimal, region by region, with the labels beside them.

use std::io;

use anstyle::{AnsiColor, Style};

use super::region::{Part, Region};
use crate::dump::output::Output;
use crate::terminal::{FAINT, PLAIN};
use crate::words::counted;

const ROW: usize = 16;

fn style_of(part: Part) -> Style {
    match part {
        Part::Header => AnsiColor::Magenta.on_default(),
        Part::Pointer => AnsiColor::Cyan.on_default(),
        Part::Cell => AnsiColor::Green.on_default(),
        Part::Value => PLAIN,
        Part::Freeblock => AnsiColor::Yellow.on_default(),
        Part::Gap => FAINT,
        Part::Reserved => AnsiColor::Blue.on_default(),
        Part::Unknown => AnsiColor::Red.on_default(),
    }
}

pub fn write(page: &[u8], regions: &[Region], out: &mut Output<'_>) -> io::Result<()> {
    for region in regions {
        let (mut labels, mut offset) = (region.label.split('\n'), region.start);
        let mut line = |offset: &str, body: &str, label: Option<&str>| {
            let text = format!("{body:0$}  {1}", 4 * ROW + 1, label.unwrap_or_default());
            out.spans(&[(FAINT, offset), (style_of(region.part), text.trim_end())])
        };
        let rows: Vec<_> = page.get(region.start..region.end).unwrap_or_default().chunks(ROW).collect();
        for same in rows.chunk_by(|a, b| a == b) {
            let shown = if same.len() > 2 { 1 } else { same.len() };
            for (at, row) in same.iter().take(shown).enumerate() {
                line(&format!("  {:04x}  ", offset + at * ROW), &bytes_text(row), labels.next())?;
            }
            if shown < same.len() {
                line(
                    "     *  ",
                    &format!("the same for {}", counted((same.len() - 1) as u64, "more row")),
                    labels.next(),
                )?;
            }
            offset += same.len() * ROW;
        }
        labels.try_for_each(|label| line("        ", "", Some(label)))?;
    }
    Ok(())
}

fn bytes_text(row: &[u8]) -> String {
    let digits: String = row.iter().map(|byte| format!("{byte:02x} ")).collect();
    let text: String = row.iter().map(|&byte| if (b' '..=b'~').contains(&byte) { byte.into() } else { '.' }).collect();
    format!("{digits:0$} {text}", 3 * ROW)
}
