//! The kit is held against SQLite, as the product is held against the kit.

mod building;
mod damage;
mod excuses;
mod oracle;
mod scenarios;

use sqlite_rescue_testkit::{Choices, Ending, Script, Settings, Truth};

fn random(seed: u64, ending: Ending) -> Truth {
    Truth::build(&Script::random(&mut Choices::seeded(seed)), ending)
}

fn chat(ending: Ending) -> Truth {
    Truth::build(&Script::chat(Settings::with_page_size(1024), 32), ending)
}
