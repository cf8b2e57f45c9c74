//! Giving each WAL in an image to its database, where only one pairing is possible.

use foldhash::HashMap;

use super::log::{Fit, Log};
use super::pages::Database;
use super::scan;
use crate::format::{ByteSource, HEADER_LEN, Header};
use crate::source::file::SourceFile;
use crate::wal::JournalOutline;

/// Bytes of pages that are compared in any image, and how many more for each of its own.
const COMPARED_BYTES: u64 = 1 << 30;
const COMPARED_RATIO: u64 = 4;
/// WALs whose further pieces are searched for, which takes a pass each.
const SEARCHES: usize = 16;

/// What is known of one database's WAL.
#[derive(Clone, Default)]
pub struct Pairing {
    /// The position of its WAL.
    pub log: Option<usize>,
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Copy)]
pub enum Doubt {
    /// The WAL at this offset may be its own.
    Unpaired(u64),
    /// Frames of its WAL may lie in another part of the image.
    InPieces,
    /// The journal at this offset may hold a transaction of its own that did not end.
    HotJournal(u64),
}

/// One for each of `databases`.
pub fn pair(file: &SourceFile, databases: &[Database], logs: &[Log]) -> Vec<Pairing> {
    let mut pairings = vec![Pairing::default(); databases.len()];
    let mut budget = Some(file.size().saturating_mul(COMPARED_RATIO).saturating_add(COMPARED_BYTES));
    for (position, log) in logs.iter().enumerate().filter(|(_, log)| log.has_commits()) {
        let possible = databases.iter().enumerate().filter(|(_, database)| log.could_be_of(database));
        let fit = |(at, database): (usize, &Database)| {
            let cost = log.compared_pages() * u64::from(database.geometry.page_size.get());
            budget = budget.and_then(|left| left.checked_sub(cost));
            (at, budget.map_or(Fit::Unproved, |_| log.fit(file, database)))
        };
        let fits: Vec<_> = possible.map(fit).collect();
        let having = |wanted| fits.iter().filter(move |(_, fit)| *fit == wanted).map(|&(at, _)| at);
        let (proved, is_spent) = (having(Fit::Proved).collect::<Vec<_>>(), having(Fit::Checkpointed).next().is_some());
        let doubted = match proved[..] {
            [at] if !is_spent && budget.is_some() => match pairings[at].log {
                None if pairings[at].doubt.is_none() => {
                    pairings[at].log = Some(position);
                    continue;
                }
                _ => proved,
            },
            [] if !is_spent => having(Fit::Unproved).collect(),
            _ if budget.is_none() => proved.into_iter().chain(having(Fit::Unproved)).collect(),
            _ => proved,
        };
        // With two WALs that may be its own, a database gets neither.
        for at in doubted {
            pairings[at] = Pairing { log: None, doubt: Some(Doubt::Unpaired(log.range.start)) };
        }
    }
    let mut searches = 0..SEARCHES;
    let mut is_in_pieces = |log: &Log| {
        let is_elsewhere = |offset| !log.range.contains(&offset) && log.is_frame_with_salts_at(file, offset);
        log.may_go_on && (searches.next().is_none() || scan::has_mark(file, &log.salts, is_elsewhere))
    };
    for pairing in &mut pairings {
        if pairing.log.and_then(|at| logs.get(at)).is_some_and(&mut is_in_pieces) {
            pairing.doubt = Some(Doubt::InPieces);
        }
    }
    // A first piece that ends before the first commit does not show whose it is.
    for log in logs.iter().filter(|log| !log.has_commits()) {
        let is_open = |(database, it): &(&Database, &mut Pairing)| {
            it.log.is_none() && it.doubt.is_none() && log.has_settings_of(database)
        };
        let mut open = databases.iter().zip(&mut pairings).filter(is_open).peekable();
        if open.peek().is_some() && is_in_pieces(log) {
            open.for_each(|(_, pairing)| pairing.doubt = Some(Doubt::InPieces));
        }
    }
    pairings
}

/// A disk keeps the journals of finished transactions too, so none is applied. But those have the first page as it
/// was before their commit, and one that lacks it, or has it as it is now, belongs to a transaction that did not end.
pub fn doubt_hot_journals(file: &SourceFile, databases: &[Database], headers: &[u64], pairings: &mut [Pairing]) {
    let (mut journals, mut covered) = (HashMap::default(), 0);
    for &start in headers {
        let Some(journal) = (start >= covered).then(|| JournalOutline::at(file, start)).flatten() else { continue };
        let counter = journal.first_page.map(|offset| Header::new(&file.read(offset, HEADER_LEN)).change_counter());
        journals.insert((journal.page_size.get(), journal.original_pages, counter), start);
        covered = journal.end;
    }
    for (database, pairing) in databases.iter().zip(pairings).filter(|(database, _)| !database.header.wal_mode()) {
        let (page_size, pages) = (database.geometry.page_size.get(), database.page_count());
        let mut counters = [None, Some(database.header.change_counter())].into_iter();
        pairing.doubt = counters.find_map(|it| journals.get(&(page_size, pages, it)).copied()).map(Doubt::HotJournal);
    }
}
