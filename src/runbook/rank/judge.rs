//! Which copies are whole, going by their content alone.

use std::cmp::Reverse;
use std::path::PathBuf;

use super::age::Moment;
use super::discover::Found;
use super::marks::Marks;
use super::{Health, Verdict};
use crate::plan::RecoveryOptions;
use crate::report::TableStatus;
use crate::runbook::TableHealth;
use crate::source::ReadOptions;

/// A database that has shrunk to less than this part of an older copy was more likely made anew than cleaned up.
const SHRUNK: u64 = 10;
/// One that has less than this part of a newer copy's rows is no stand-in for it.
const TINY: u64 = 100;

pub struct Probed {
    pub found: Found,
    pub moment: Option<Moment>,
    pub health: Health,
    pub marks: Marks,
    /// The copy that supplies its lost definitions.
    pub schema: Option<PathBuf>,
}

impl Probed {
    pub fn options(&self, read: &ReadOptions) -> RecoveryOptions {
        let read = ReadOptions { schema: self.schema.clone().or_else(|| read.schema.clone()), ..read.clone() };
        RecoveryOptions { read, ..RecoveryOptions::default() }
    }
}

/// The tables that decide: those required, or else all.
#[derive(Clone, Copy)]
pub struct Wanted<'a>(pub &'a [String]);

impl Wanted<'_> {
    fn tables(self, health: &Health) -> impl Iterator<Item = (&String, &TableHealth)> {
        let wanted = move |name: &str| self.0.is_empty() || self.0.iter().any(|it| it.eq_ignore_ascii_case(name));
        health.tables.iter().filter(move |(name, _)| wanted(name))
    }

    pub fn rows(self, health: &Health) -> u64 {
        self.tables(health).map(|(_, table)| table.rows).sum()
    }

    pub fn partial_rows(self, health: &Health) -> u64 {
        self.tables(health).map(|(_, table)| table.partial_rows).sum()
    }

    pub fn missing(self, health: &Health) -> Option<String> {
        self.0.iter().find(|name| !health.tables.keys().any(|it| it.eq_ignore_ascii_case(name))).cloned()
    }
}

/// A verdict for each copy, with the reason.
pub fn judge(copies: &[Probed], wanted: Wanted) -> Vec<(Verdict, String)> {
    let family = family(copies, wanted);
    let relatives: Vec<_> = copies.iter().zip(&family).filter(|(_, related)| **related).map(|(copy, _)| copy).collect();
    copies.iter().zip(family).map(|(copy, related)| verdict(copy, related, &relatives, wanted)).collect()
}

fn verdict(copy: &Probed, related: bool, relatives: &[&Probed], wanted: Wanted) -> (Verdict, String) {
    let (health, rows) = (&copy.health, wanted.rows(&copy.health));
    let flawed: Vec<_> = wanted.tables(health).filter(|(_, table)| table.status != TableStatus::Complete).collect();
    let dwarfs = |other: &&&Probed| {
        rows.saturating_mul(if other.moment < copy.moment { SHRUNK } else { TINY }) < wanted.rows(&other.health)
    };
    if let Some(error) = &health.error {
        (Verdict::Unreadable, error.clone())
    } else if copy.found.is_partial_output {
        (Verdict::Unrelated, "it is the output of a salvage that was not complete".into())
    } else if health.tables.is_empty() && !health.loss_detected {
        (Verdict::Empty, "it has no tables".into())
    } else if !related && !health.loss_detected {
        let lacks = wanted.missing(health).map(|name| format!("it has no table {name}"));
        (Verdict::Unrelated, lacks.unwrap_or_else(|| "its tables are those of another database".into()))
    } else if !related {
        (Verdict::Unrelated, "it is damaged, and the tables wanted are not among those found".into())
    } else if let [(first, _), others @ ..] = flawed.as_slice() {
        let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        (Verdict::Partial, format!("loss in {first}{others}"))
    } else if health.loss_detected && wanted.0.is_empty() {
        (Verdict::Partial, "nothing proves that all of it comes back".into())
    } else if let Some(most) = relatives.iter().filter(dwarfs).map(|other| wanted.rows(&other.health)).max() {
        (Verdict::Empty, format!("rows: {rows}, where another copy has {most}"))
    } else if let Some((name, rows)) = emptied(copy, relatives, wanted) {
        (Verdict::Whole, format!("but {name} is empty or gone, where an older copy has {rows} rows; see --require"))
    } else if health.damaged {
        (Verdict::Whole, "damaged, but every wanted row comes back".into())
    } else {
        (Verdict::Whole, "no damage".into())
    }
}

/// The largest table that an older copy has rows in and this one has not. It may have been emptied on purpose.
fn emptied<'a>(copy: &Probed, relatives: &[&'a Probed], wanted: Wanted) -> Option<(&'a String, u64)> {
    let older = relatives.iter().filter(|other| other.moment < copy.moment).flat_map(|other| &other.health.tables);
    let is_wanted = |name: &String| wanted.0.is_empty() || wanted.0.iter().any(|it| it.eq_ignore_ascii_case(name));
    let gone = older.filter(|(name, table)| {
        table.rows > 0 && is_wanted(name) && copy.health.tables.get(*name).is_none_or(|it| it.rows == 0)
    });
    gone.map(|(name, table)| (name, table.rows)).max_by_key(|&(_, rows)| rows)
}

/// Which copies are of the database in question: those with the required tables, or else those like the first
/// that was named, or else the largest group of like ones.
pub fn family(copies: &[Probed], wanted: Wanted) -> Vec<bool> {
    if !wanted.0.is_empty() {
        return copies.iter().map(|copy| wanted.missing(&copy.health).is_none()).collect();
    }
    let like = |model: &Probed| copies.iter().map(|copy| alike(&model.health, &copy.health)).collect::<Vec<_>>();
    let weight = |&(at, model): &(usize, &Probed)| {
        let kin = like(model).into_iter().filter(|&alike| alike).count();
        // One that is named sets the subject only if its tables are recognised in another.
        let named = (model.found.named && kin > 1).then_some(Reverse(at));
        (wanted.rows(&model.health) > 0, named, kin, wanted.rows(&model.health))
    };
    copies.iter().enumerate().max_by_key(weight).map(|(_, model)| like(model)).unwrap_or_default()
}

/// More than half of the tables of one are in the other, as migrations add and drop a few.
fn alike(a: &Health, b: &Health) -> bool {
    let shared = a.tables.keys().filter(|name| b.tables.contains_key(*name)).count();
    2 * shared > a.tables.len().min(b.tables.len())
}
