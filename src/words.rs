//! Numbers and lists in sentences.

use std::fmt::Display;
use std::ops::RangeInclusive;

/// Items of a list that are spelled out.
const NAMED: usize = 6;

/// With thousands apart.
pub fn number(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// "1 page", "2,000 pages".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// "a", "a and b", "a, b, c, d, e, f and 9 more".
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut named: Vec<_> = items.by_ref().take(NAMED).map(|item| item.to_string()).collect();
    let last = match items.count() {
        0 => named.pop().unwrap_or_default(),
        more => format!("{} more", number(more as u64)),
    };
    if named.is_empty() { last } else { format!("{} and {last}", named.join(", ")) }
}

/// The runs of consecutive numbers.
pub fn runs(numbers: impl IntoIterator<Item = u32>) -> Vec<RangeInclusive<u32>> {
    let mut runs: Vec<RangeInclusive<u32>> = Vec::new();
    for number in numbers {
        match runs.last_mut() {
            Some(run) if run.end().checked_add(1) == Some(number) => *run = *run.start()..=number,
            _ => runs.push(number..=number),
        }
    }
    runs
}

/// "7", "7-9".
pub fn span(run: &RangeInclusive<u32>) -> String {
    if run.start() == run.end() { run.start().to_string() } else { format!("{}-{}", run.start(), run.end()) }
}

/// "page 7", "pages 7-9 and 12".
pub fn page_list(pages: &[u32]) -> String {
    format!("page{} {}", if pages.len() == 1 { "" } else { "s" }, listed(runs(pages.iter().copied()).iter().map(span)))
}

/// A clause as a sentence. One that starts with a name keeps its case.
pub fn sentence(clause: &str) -> String {
    let first_word = clause.split(' ').next().unwrap_or_default();
    let mut text = clause.trim_end_matches('.').to_owned() + ".";
    if let Some(first) = text.get_mut(..1).filter(|_| first_word.bytes().all(|byte| byte.is_ascii_lowercase())) {
        first.make_ascii_uppercase();
    }
    text
}

/// A number of bytes, for people.
pub fn size_text(bytes: u64) -> String {
    match [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        None => format!("{bytes} bytes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_stay_short() {
        assert_eq!([0, 999, 1_234_567].map(number), ["0", "999", "1,234,567"]);
        assert_eq!(page_list(&[7]), "page 7");
        assert_eq!(page_list(&[7, 8, 9, 12]), "pages 7-9 and 12");
        assert_eq!(listed(1..=9), "1, 2, 3, 4, 5, 6 and 3 more");
        assert_eq!(["it ends", "state.db is empty."].map(sentence), ["It ends.", "state.db is empty."]);
    }
}
