//! Tests of writing and verifying, on plans made from healthy databases.

mod constraints;
mod copies;
mod failures;
mod fixture;
mod scripts;
mod searches;
