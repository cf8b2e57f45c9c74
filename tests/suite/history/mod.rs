//! `history`, `--as-of` and `undo --commit`.

mod commands;
mod model;
mod property;
mod recording;
