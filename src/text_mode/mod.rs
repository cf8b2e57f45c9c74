//! Undoing what a program did that took a database for text.
//!
//! A [`Stack`] of steps is undone exactly. If that leaves marks in the place of lost bytes, [`lossy`] solves for them.

mod charset;
mod choice;
mod lossy;
mod stack;
mod step;

use std::ops::Range;

use self::choice::Drifted;
use self::lossy::{Mark, Puzzle, Solution};
use self::stack::Stack;
use self::step::Step;
use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding};
use crate::format::{ByteSource, Geometry, PageNo, limits};
use crate::source::SourceFile;
use crate::words::size_text;

/// Bytes on which conversions are tried: dozens of pages even of the largest size.
const SAMPLE_BYTES: usize = 4 << 20;

/// A file as it was before it was converted.
pub struct Restored {
    pub file: SourceFile,
    /// The bytes that are only guesses, in order.
    pub unknown: Vec<Range<usize>>,
    pub findings: Vec<Finding>,
    steps: Vec<Step>,
}

impl Restored {
    /// A log with the same conversions undone, if that gives it more `sound_parts`. It may have been spared them.
    pub fn log(&self, log: &SourceFile, sound_parts: impl Fn(&SourceFile) -> usize) -> Result<SourceFile> {
        let restored = undone(log, &self.steps)?;
        Ok(if sound_parts(&restored) > sound_parts(log) { restored } else { log.clone() })
    }
}

/// `None` if the file was not converted. `sound_pages` counts the pages that tile in some bytes, at any offset, and
/// `geometry` is that which they show.
pub fn undo(
    main: &SourceFile,
    sound_pages: impl Fn(&dyn ByteSource) -> u64,
    geometry: impl Fn(&dyn ByteSource) -> Option<Geometry>,
) -> Result<Option<Restored>> {
    let stacks = Stack::candidates(&main.read(0, SAMPLE_BYTES));
    let reversible = Stack::best(&stacks, |stack| sound_pages(&stack.sample));
    let plain = reversible.as_ref().map(|(stack, _)| *stack);
    if let Some((stack, marks)) = choice::with_marks(&stacks, plain, main.size()) {
        let file = undone(main, &stack.steps)?;
        let bytes = whole(&file).ok_or_else(|| too_large(main))?;
        let puzzle = Puzzle::all(&bytes, &marks).max_by_key(|it| (it.solved_among(0..2), it.geometry().usable()));
        return puzzle.map(|puzzle| solved(main, &stack.steps, &puzzle.solve(), &marks)).transpose();
    }
    let Some((stack, unknown)) = reversible else { return Ok(None) };
    let file = undone(main, &stack.steps)?;
    if let Some(drifted) = Drifted::find(&file, || geometry(&file))
        && let Some((puzzle, marks)) = whole(&file).and_then(|bytes| choice::of_lengths(&bytes, &drifted))
    {
        // Other damage changes lengths too, and is better dealt with as it lies.
        let solution = puzzle.solve();
        // Without a header, the file's start may be gone too, and with it the pages' numbers.
        if solution.btree_pages() as u64 >= sound_pages(&file) && (drifted.has_header || solution.fits_its_pointers()) {
            let mut restored = solved(main, &stack.steps, &solution, &marks)?;
            let prefix = format!("{} bytes were inserted before this page", drifted.origin);
            let prefix = Finding::new(Code::BytesShifted, prefix).page(PageNo::FIRST);
            restored.findings.extend((drifted.origin > 0).then_some(prefix));
            return Ok(Some(restored));
        }
    }
    let findings: Vec<_> = findings(&stack.steps).collect();
    Ok((!findings.is_empty()).then_some(Restored { file, unknown, findings, steps: stack.steps.clone() }))
}

/// The same for ciphertext, which has no pages to try a conversion on, and no CRLF of its own to speak of.
pub fn undo_line_ends(main: &SourceFile) -> Result<Option<Restored>> {
    let Some(step) = Step::crlf_if_seen(&main.read(0, SAMPLE_BYTES)) else { return Ok(None) };
    let steps = [step];
    Ok(Some(Restored {
        file: undone(main, &steps)?,
        unknown: Vec::new(),
        findings: findings(&steps).collect(),
        steps: steps.into(),
    }))
}

fn undone(main: &SourceFile, steps: &[Step]) -> Result<SourceFile> {
    steps.iter().try_fold(main.clone(), |file, step| file.rewritten(|out| step.undo(&file, out)))
}

fn whole(file: &SourceFile) -> Option<std::borrow::Cow<'_, [u8]>> {
    (file.size() <= limits::LOSSY_TEXT_BYTES).then(|| file.read(0, file.size() as usize))
}

fn too_large(main: &SourceFile) -> Error {
    let limit = size_text(limits::LOSSY_TEXT_BYTES);
    let cause = format!("a program saved it as text and lost bytes, and such a file can be solved only up to {limit}");
    Error::new(ErrorKind::Limit, main.path(), cause, "Look for a copy from before that, and copy it as a binary file.")
}

fn findings(steps: &[Step]) -> impl Iterator<Item = Finding> {
    steps.iter().rev().map(|step| match step.is_reversible() {
        true => Finding::new(Code::TextMode, format!("{}; that was undone", step.describe())),
        false => lossy_finding(&step.describe()),
    })
}

fn lossy_finding(conversion: &str) -> Finding {
    Finding::new(Code::TextMode, format!("{conversion}; the pages were solved for as far as they allow")).loss_if(true)
}

fn solved(main: &SourceFile, steps: &[Step], solution: &Solution, marks: &[Mark]) -> Result<Restored> {
    let conversions = marks.iter().filter_map(|mark| mark.conversion.as_deref()).map(lossy_finding);
    let remarks = solution.remarks.iter().map(|remark| Finding::new(Code::TextMode, remark));
    let findings = conversions.chain(findings(steps)).chain(remarks).collect();
    Ok(Restored {
        file: main.rewritten(|out| solution.write(out))?,
        unknown: solution.unknown(),
        findings,
        steps: steps.into(),
    })
}
