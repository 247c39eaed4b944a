//! The keys that several `decode-*` steps share.

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    setting::{AtKey, AutoOr, Mistake},
    table::Layout,
};

/// A header of more rows than this is a mistake, and would not fit the sample for detection.
const MOST_HEADER_ROWS: usize = 20;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of names, or a text such as \"Id,Name,Price\"")]
pub enum Headers {
    List(Vec<String>),
    Line(String),
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Trim {
    #[default]
    None,
    Start,
    End,
    Both,
}

#[derive(PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Extra {
    Fail,
    Ignore,
}

/// The keys of `decode-csv` and `decode-xlsx` that make a [`Layout`], as typed.
pub struct LayoutKeys {
    pub headers: Option<Headers>,
    pub first_line_is_headers: Option<bool>,
    pub header_rows: Option<usize>,
    pub skip_empty_lines: bool,
    pub skip_lines: AutoOr,
    pub skip_last_lines: Option<usize>,
    pub extra_columns: Option<Extra>,
}

impl LayoutKeys {
    /// `separator` is the rule's column separator, or empty.
    pub fn compile(self, separator: &str) -> Result<Layout, Mistake> {
        let names =
            self.headers.map(|headers| headers.names(separator)).transpose().at("headers")?;
        let header_rows = match (self.first_line_is_headers, self.header_rows) {
            (Some(false), Some(_)) => {
                let mistake =
                    Mistake::new("`first-line-is-headers = false` says there is no header");
                return Err(mistake.hint("leave out one of the two keys").key("header-rows"));
            }
            (_, Some(rows @ 1..=MOST_HEADER_ROWS)) => rows,
            (_, Some(_)) => {
                let mistake = Mistake::new(format!("a header has 1 to {MOST_HEADER_ROWS} rows"));
                let hint = "for none, set `first-line-is-headers = false`";
                return Err(mistake.hint(hint).key("header-rows"));
            }
            (has_header, None) => usize::from(has_header.unwrap_or(names.is_none())),
        };
        Ok(Layout {
            names,
            header_rows,
            skip_empty_lines: self.skip_empty_lines,
            skip_lines: self.skip_lines,
            skip_last_lines: self.skip_last_lines,
            refuses_extra: self.extra_columns.map(|extra| extra == Extra::Fail),
        })
    }
}

impl Trim {
    pub fn trims_start(self) -> bool {
        matches!(self, Self::Start | Self::Both)
    }

    pub fn trims_end(self) -> bool {
        matches!(self, Self::End | Self::Both)
    }
}

impl Headers {
    /// A line is split as the file is, if it was copied from there.
    fn names(self, separator: &str) -> Result<Vec<String>, Mistake> {
        let trimmed = |name: &str| name.trim().to_owned();
        let names: Vec<String> = match &self {
            Self::List(names) => names.iter().map(|name| trimmed(name)).collect(),
            Self::Line(line) => {
                let others = [separator, ",", ";", "\t", "|"].into_iter();
                let mut found = others.filter(|mark| !mark.trim_matches(' ').is_empty());
                let mark = found.find(|mark| line.contains(mark)).unwrap_or(",");
                line.split(mark).map(trimmed).collect()
            }
        };
        match names.iter().all(String::is_empty) {
            true => {
                Err(Mistake::new("there are no names").hint("name a column, or leave the key out"))
            }
            false => Ok(names),
        }
    }
}

/// Compiles a regular expression that is looked for in lines, such as `starts-at`.
pub fn line_pattern(typed: Option<&str>, key: &'static str) -> Result<Option<Regex>, Mistake> {
    let bad = |error| Mistake::new(format!("bad regular expression: {error}")).key(key);
    match typed {
        Some("") => Err(Mistake::new("an empty pattern is found in every line").key(key)),
        _ => typed.map(Regex::new).transpose().map_err(bad),
    }
}
