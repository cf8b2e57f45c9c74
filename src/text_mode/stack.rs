//! Which conversions a file has been through, one on top of the other.

use std::cmp::Reverse;
use std::ops::Range;

use super::step::Step;
use crate::format::SECTOR;

/// Conversions that are undone, one after the other.
const MOST_STEPS: usize = 8;
/// Stacks that are tried. Only a file with very few characters suits many character sets.
const MOST_STACKS: usize = 48;

/// Steps in the order in which they are undone, and what they make of the start of the file.
#[derive(Clone)]
pub struct Stack {
    pub steps: Vec<Step>,
    pub sample: Vec<u8>,
}

impl Stack {
    /// Every stack for which the start of a file shows signs, the shorter first. A sound file has only the empty one.
    pub fn candidates(sample: &[u8]) -> Vec<Self> {
        let (mut stacks, mut at) = (vec![Self { steps: Vec::new(), sample: sample.to_vec() }], 0);
        while let Some(stack) = stacks.get(at).filter(|it| it.steps.len() < MOST_STEPS && stacks.len() < MOST_STACKS) {
            let longer: Vec<_> = next_steps(&stack.steps, &stack.sample).into_iter().map(|it| stack.with(it)).collect();
            for stack in longer {
                if stacks.iter().all(|other| other.sample != stack.sample) {
                    stacks.push(stack);
                }
            }
            at += 1;
        }
        stacks.retain(|stack| Step::proved_by(&stack.sample).is_none());
        stacks
    }

    fn with(&self, step: Step) -> Self {
        let mut sample = Vec::new();
        // Writing to memory does not fail.
        let _ = step.undo(&self.sample, &mut sample);
        Self { steps: self.steps.iter().cloned().chain([step]).collect(), sample }
    }

    /// The reversible stack that gives the most sound pages, and the bytes on which others that are as good disagree.
    /// On a tie, one that leaves whole sectors wins, and then the shortest.
    pub fn best(stacks: &[Self], sound_pages: impl Fn(&Self) -> u64) -> Option<(&Self, Vec<Range<usize>>)> {
        let stacks: Vec<_> = stacks.iter().filter(|stack| stack.steps.iter().all(Step::is_reversible)).collect();
        if let [only] = stacks[..] {
            return Some((only, Vec::new()));
        }
        let score =
            |stack: &Self| (sound_pages(stack), stack.sample.len().is_multiple_of(SECTOR), Reverse(stack.steps.len()));
        let scored: Vec<_> = stacks.into_iter().map(|stack| (score(stack), stack)).collect();
        let most = scored.iter().map(|(score, _)| *score).max()?;
        let mut equals = scored.into_iter().filter(|(score, _)| *score == most).map(|(_, stack)| stack);
        let best = equals.next()?;
        let rivals: Vec<_> = equals.filter(|it| it.sample.len() == best.sample.len()).collect();
        let is_disputed = |&at: &usize| rivals.iter().any(|rival| rival.sample[at] != best.sample[at]);
        let len = if rivals.is_empty() { 0 } else { best.sample.len() };
        let disputed = (0..len).filter(is_disputed).map(|at| at..at + 1).collect();
        Some((best, disputed))
    }
}

/// Line ends are the same in every character set, so they can always be left for last.
fn next_steps(done: &[Step], sample: &[u8]) -> Vec<Step> {
    if let Some(step) = Step::proved_by(sample) {
        return vec![step];
    }
    let is_decoded = matches!(done.last(), Some(Step::Crlf | Step::Utf8 | Step::Charset(_, Some(_))));
    let encodings = if is_decoded { Vec::new() } else { Step::encodings_of(sample) };
    encodings.into_iter().chain(Step::crlf_if_seen(sample)).collect()
}
