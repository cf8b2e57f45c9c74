//! Tests of writing and verifying, on plans made from healthy databases.

mod application;
mod constraints;
mod copies;
mod edits;
mod failures;
mod fixture;
mod miscounts;
mod scripts;
mod searches;
