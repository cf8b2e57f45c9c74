//! A labelled run of a page's bytes.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Header,
    Pointer,
    Cell,
    Value,
    Freeblock,
    Gap,
    Reserved,
    Unknown,
}

#[derive(Serialize, JsonSchema)]
pub struct Region {
    pub start: usize,
    pub end: usize,
    pub part: Part,
    pub label: String,
}
