//! SQLite's grammar for CREATE statements. Nothing here recurses, and nothing knows what a name refers to.

pub mod cursor;
pub mod expression;
pub mod lexer;
pub mod statement;
pub mod table;
pub mod text;
