//! Every integration test, in one binary so that it is linked once.

mod common;
mod corpus;
mod damage;
mod property;
