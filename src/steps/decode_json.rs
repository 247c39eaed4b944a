//! `decode-json`: JSON files to records.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Op, Part, Scope, decode::Decoder};
use crate::setting::Mistake;

/// Reads an array of objects, one object or JSON Lines as records.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The key, in the outermost object, that holds the array of records.
    records: Option<String>,
}

impl Op for Settings {
    fn compile(self, _: &mut Scope<'_>) -> Result<Part, Mistake> {
        Ok(Part::Decode(Decoder::Json { records: self.records }))
    }
}
