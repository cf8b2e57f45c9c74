//! Writes a plan to a new database.
