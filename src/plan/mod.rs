//! Which rows come back, from where, and what is lost.

mod contents;
mod options;

pub use contents::{Contents, IndexState, Note, NoteKind, Row, Stray, TableState};
pub use options::RecoveryOptions;
