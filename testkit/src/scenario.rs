//! A database and what happens to it, drawn from one seed.

use std::fmt;

use crate::{Choices, Damage, Ending, Script, Truth, Wreck};

/// Everything that decides the bytes of a wreck.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub script: Script,
    pub ending: Ending,
    pub damage: Vec<Damage>,
    /// Where the damage lands.
    pub aim: Choices,
}

impl Scenario {
    /// Two or three kinds of damage. One database in three has small tables, and one wreck in four has a kind from
    /// [`Damage::misplaced_pages`].
    pub fn seeded(seed: u64) -> Self {
        let mut scenario = Self::basic(seed);
        let mut choices = scenario.aim.fork();
        if choices.one_in(3) {
            scenario.script = Script::small(&mut choices);
        }
        if choices.one_in(4) {
            // It comes first, as it works on whole pages and would undo other damage.
            scenario.damage[0] = choices.among(&Damage::misplaced_pages());
            scenario.ending = scenario.damage.iter().find_map(Damage::needs).unwrap_or(scenario.ending);
        }
        scenario
    }

    /// The same without small tables and misplaced pages.
    pub fn basic(seed: u64) -> Self {
        let mut choices = Choices::seeded(seed);
        let (damage, ending) = Damage::random(choices.within(2..=3), &mut choices);
        Self { script: Script::random(&mut choices), ending, damage, aim: choices }
    }

    /// `None` if SQLite refuses the script.
    pub fn truth(&self) -> Option<Truth> {
        Truth::try_build(&self.script, self.ending).ok()
    }

    pub fn wreck(&self, truth: &Truth) -> Wreck {
        Wreck::new(truth, &self.damage, &mut self.aim.clone())
    }
}

/// The damage, and the script with long statements cut short.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_CHARACTERS: usize = 160;
        let Script { settings, past, recent, unfinished } = &self.script;
        writeln!(f, "  {:?}, {:?}, {settings:?}", self.damage, self.ending)?;
        for (label, steps) in
            [("past", &past[..]), ("recent", recent), ("unfinished", std::slice::from_ref(unfinished))]
        {
            for step in steps.iter().filter(|step| !step.is_empty()) {
                writeln!(f, "  -- {label}")?;
                for statement in step.split_inclusive(';') {
                    let shown: String = statement.trim().chars().take(SHOWN_CHARACTERS).collect();
                    write!(f, "  {}", shown.replace(['\r', '\n'], " "))?;
                    if shown != statement.trim() {
                        write!(f, "… ({} rows)", statement.matches("), (").count() + 1)?;
                    }
                    writeln!(f)?;
                }
            }
        }
        Ok(())
    }
}
