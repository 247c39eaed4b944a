//! `decode-xml`: XML documents to records.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::{Op, Part, Scope, decode::Decoder, map::in_typed_order};
use crate::{
    setting::Mistake,
    table::xml::{Options, Pick},
};

/// Reads the elements of one name as records. Prefixes of namespaces are ignored.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The elements that are records: "Order", or "Orders/Order".
    records: String,
    /// Picks and names the columns: { order = "../@id", city = "Address/City" }. By default they
    /// are all attributes and leaf elements.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    columns: BTreeMap<String, Spanned<String>>,
}

impl Op for Settings {
    fn compile(self, _: &mut Scope<'_>) -> Result<Part, Mistake> {
        let records = path(self.records.trim_start_matches('/')).filter(|path| !path.contains('@'));
        let records = records.ok_or_else(|| {
            Mistake::new("this is no path of elements")
                .hint("write \"Order\" or \"Orders/Order\"")
                .key("records")
        })?;
        let column = |(name, typed): (String, Spanned<String>)| {
            pick(name, typed.get_ref()).ok_or_else(|| {
                Mistake::new(format!("\"{}\" is no path to a value", typed.get_ref()))
                    .hint("write \"Name\", \"Address/City\", \"@id\", \"../@id\", or \".\" for the record's own text")
                    .bytes(typed.span())
            })
        };
        let picks =
            in_typed_order(self.columns).into_iter().map(column).collect::<Result<_, _>>()?;
        Ok(Part::Decode(Decoder::Xml(Options { records, picks })))
    }
}

fn pick(name: String, typed: &str) -> Option<Pick> {
    let below = typed.trim_start_matches("../");
    let ups = (typed.len() - below.len()) / "../".len();
    let path = if typed == "." { String::new() } else { path(below.trim_start_matches("./"))? };
    Some(Pick { name, ups, path })
}

/// The names without their prefixes, each behind a `/`. Only the last may be an attribute.
fn path(typed: &str) -> Option<String> {
    let mut path = String::new();
    for step in typed.split('/') {
        let name = step.strip_prefix('@').unwrap_or(step).rsplit(':').next()?;
        let is_name = name.starts_with(|char: char| char.is_alphabetic() || char == '_')
            && name.chars().all(|char| {
                !char.is_ascii() || char.is_ascii_alphanumeric() || "_-.".contains(char)
            });
        if !is_name || path.contains('@') {
            return None;
        }
        path.extend([if step.starts_with('@') { "/@" } else { "/" }, name]);
    }
    Some(path)
}
