//! Every integration test, in one binary so that it is linked once.

mod cli;
mod common;
mod corpus;
mod damage;
mod property;
mod runbook;
mod scene;
mod source_files;
