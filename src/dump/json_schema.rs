//! The JSON Schema of a dump's lines.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::diff::{PageLine, TableLine};
use super::freelist::FreePage;
use super::header::HeaderLine;
use super::journal::RecordLine;
use super::options::DUMP_VERSION;
use super::page::PageView;
use super::page_facts::Entry;
use super::tree::Node;
use super::wal::FrameLine;

/// Stands for a line of [`DumpFormat::JsonLines`](crate::DumpFormat::JsonLines), to give its JSON Schema.
#[derive(Debug)]
#[non_exhaustive]
pub struct DumpLine;

impl JsonSchema for DumpLine {
    fn schema_name() -> Cow<'static, str> {
        "DumpLine".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let tagged = |schema: Schema, tag: &str| with_constant(schema.to_value(), "type", json!(tag));
        let nodes = Node::json_schema(generator).to_value();
        let nodes = nodes["oneOf"].as_array().into_iter().flatten().map(|node| ("--tree", node.clone()));
        let lines = [
            ("The header", HeaderLine::json_schema(generator).to_value()),
            ("--map", Entry::json_schema(generator).to_value()),
            ("--page", PageView::json_schema(generator).to_value()),
            ("--freelist", FreePage::json_schema(generator).to_value()),
            ("--wal-frames", FrameLine::json_schema(generator).to_value()),
            ("--journal-records", RecordLine::json_schema(generator).to_value()),
            ("--diff", tagged(PageLine::json_schema(generator), "page")),
            ("--diff", tagged(TableLine::json_schema(generator), "table")),
        ];
        let finish = |(view, mut line): (&str, Value)| {
            line["title"] = json!(view);
            with_constant(line, "dump_version", json!(DUMP_VERSION))
        };
        let lines: Vec<_> = lines.into_iter().chain(nodes).map(finish).collect();
        json_schema!({ "description": "One line of `dump --json`. Each view has its own form.", "anyOf": lines })
    }
}

fn with_constant(mut object: Value, name: &str, value: Value) -> Value {
    object["properties"][name] = json!({ "const": value });
    if let Some(required) = object["required"].as_array_mut() {
        required.push(json!(name));
    }
    object
}
