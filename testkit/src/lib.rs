//! Databases with known contents, damage to them, and a judge of what a salvage makes of the result.
//!
//! Nothing here depends on sqlite-rescue: real SQLite writes the databases and says what they hold.
//!
//! ```
//! use sqlite_rescue_testkit::{Choices, Damage, Ending, Fill, Script, Settings, Truth, Wreck};
//!
//! let truth = Truth::build(&Script::chat(Settings::with_page_size(1024), 24), Ending::Closed);
//! let damage = Damage::Root { table: Some("sessions"), fill: Fill::Zeros };
//! let wreck = Wreck::new(&truth, &[damage], &mut Choices::seeded(1));
//! assert_eq!(wreck.surviving_rows("sessions"), truth.contents.tables["sessions"].rows.len());
//! ```

mod build;
mod choices;
mod contents;
mod conversion;
pub mod corpus;
mod damage;
mod files;
mod layout;
mod logs;
mod oracle;
mod scenario;
mod shrink;
mod sqlite;

pub use build::{Encoding, Ending, Script, Settings, Truth, Vacuum, Versions};
pub use choices::Choices;
pub use contents::{Contents, Key, Role, Row, Table, Value};
pub use conversion::{Conversion, replace};
pub use damage::{Damage, Fill, HeaderField, Pointer, Traits, Wreck};
pub use files::Files;
pub use layout::{Layout, Page, PageKind, RowPlace};
pub use oracle::{Breach, Excuse, Promise, Recall, Verdict, judge};
pub use scenario::Scenario;
pub use sqlite::open;
