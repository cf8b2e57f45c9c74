//! Every integration test, in one binary so that it is linked once.

mod carve;
mod cli;
mod common;
mod corpus;
mod damage;
mod definitions;
mod diagnosis;
mod dump;
mod extensions;
mod faults;
mod file_builder;
mod hostile;
mod limits;
mod live;
mod logs;
mod postmortem;
mod property;
mod redundancy;
mod released;
mod runbook;
mod scale;
mod schemas;
mod shifts;
mod source_files;
mod sweep;
mod workdir;
