//! The table of ops.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::json;

use super::{Op, Part, Scope, pipeline::Common};
use crate::setting::{Mistake, Table};

pub struct Row {
    pub names: &'static [&'static str],
    pub compile: fn(&Table<'_>, &mut Scope<'_>) -> Result<Part, Mistake>,
    schema: fn(&mut SchemaGenerator) -> Schema,
}

const fn row<T: Op>(names: &'static [&'static str]) -> Row {
    Row {
        names,
        compile: |table, scope| table.read::<T>(&Common::KEYS)?.compile(scope),
        schema: T::json_schema,
    }
}

const OPS: &[Row] = &[
    // files to files
    row::<super::write::Settings>(&["write"]),
    row::<super::exec::Settings>(&["exec"]),
    row::<super::pack::Settings>(&["pack"]),
    row::<super::decrypt::Settings>(&["decrypt"]),
    row::<super::encrypt::Settings>(&["encrypt"]),
    // records
    row::<super::decode_csv::Settings>(&["decode-csv"]),
    row::<super::decode_json::Settings>(&["decode-json"]),
    row::<super::decode_xlsx::Settings>(&["decode-xlsx"]),
    row::<super::decode_fixed::Settings>(&["decode-fixed"]),
    row::<super::decode_xml::Settings>(&["decode-xml"]),
    row::<super::map::Settings>(&["map"]),
    row::<super::validate::Settings>(&["validate"]),
    row::<super::encode::Settings>(&["encode"]),
    row::<super::load::Settings>(&["load"]),
    row::<super::fetch::Settings>(&["fetch"]),
    // archives
    row::<super::unpack::Settings>(&["unpack", "unzip"]),
    row::<super::filter::Settings>(&["filter"]),
    row::<super::discard::Settings>(&["discard"]),
];

pub fn find(name: &str) -> Result<&'static Row, Mistake> {
    OPS.iter().find(|row| row.names.contains(&name)).ok_or_else(|| {
        Mistake::unknown("step", name, OPS.iter().flat_map(|row| row.names).copied()).key("op")
    })
}

/// The JSON Schema of one step of a pipeline.
pub fn schema(generator: &mut SchemaGenerator) -> Schema {
    let common = <Common as schemars::JsonSchema>::json_schema(generator).to_value();
    let one = |row: &Row| {
        let mut schema = (row.schema)(generator).to_value();
        for key in Common::KEYS {
            schema["properties"][key] = common["properties"][key].clone();
        }
        schema["title"] = json!(row.names[0]);
        schema["properties"]["op"] = json!({ "enum": row.names });
        let mut required = schema["required"].as_array().cloned().unwrap_or_default();
        required.push(json!("op"));
        schema["required"] = required.into();
        schema
    };
    json_schema!({ "oneOf": OPS.iter().map(one).collect::<Vec<_>>() })
}
