//! `decode-fixed`: lines of fixed columns to records.

use std::{collections::BTreeMap, ops::Range};

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::{Op, Part, Scope, decode::Decoder, layout_keys::line_pattern, map::in_typed_order};
use crate::{
    setting::{AtKey, Mistake},
    table::{Charset, fixed::Options},
};

/// Reads text in which each value has its place in the line. Values are trimmed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The characters of each column, from 1 and with both ends: { id = "1-8", flag = "9", rest = "10-" }.
    #[schemars(with = "BTreeMap<String, String>")]
    columns: BTreeMap<String, Spanned<String>>,
    /// A regular expression that chooses the lines that are records. The others are counted.
    lines: Option<String>,
    /// As for `decode-csv`.
    #[schemars(extend("default" = "utf-8"))]
    encoding: Option<String>,
    /// The number of lines above the table.
    #[serde(default)]
    skip_lines: usize,
    /// A regular expression. The table begins at the first line in which it is found.
    starts_at: Option<String>,
    /// A regular expression that finds the line below the table. Its named groups are control totals.
    ends_at: Option<String>,
}

impl Op for Settings {
    fn compile(self, _: &mut Scope<'_>) -> Result<Part, Mistake> {
        let column = |(name, typed): (String, Spanned<String>)| match place(typed.get_ref()) {
            Some(place) => Ok((name, place)),
            None => Err(Mistake::new(format!("\"{}\" is no range of characters", typed.get_ref()))
                .hint("write \"1-8\", \"9\" or \"10-\", counting from 1")
                .bytes(typed.span())),
        };
        let columns: Vec<_> =
            in_typed_order(self.columns).into_iter().map(column).collect::<Result<_, _>>()?;
        if columns.is_empty() {
            return Err(Mistake::new("there are no columns").key("columns"));
        }
        Ok(Part::Decode(Decoder::Fixed(Box::new(Options {
            columns,
            lines: line_pattern(self.lines.as_deref(), "lines")?,
            charset: Charset::from_label(self.encoding.as_deref().unwrap_or("utf-8"))
                .at("encoding")?,
            skip_lines: self.skip_lines,
            starts_at: line_pattern(self.starts_at.as_deref(), "starts-at")?,
            ends_at: line_pattern(self.ends_at.as_deref(), "ends-at")?,
        }))))
    }
}

fn place(typed: &str) -> Option<Range<usize>> {
    let (first, last) = typed.split_once('-').unwrap_or((typed, typed));
    let start = first.trim().parse::<usize>().ok()?.checked_sub(1)?;
    let end = if last.trim().is_empty() { usize::MAX } else { last.trim().parse().ok()? };
    (start < end).then_some(start..end)
}
