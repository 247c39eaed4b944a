//! `decode-csv`: CSV files to records.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Op, Part, Scope, decode::Decoder};
use crate::{
    setting::{AtKey, AutoOr, Mistake},
    table::{
        Charset,
        csv::{Dialect, Options, Pace},
    },
};

/// Reads CSV as records whose values are strings, kept exactly.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Column names by position: a list, or "Id,Name,Price". By default, those in the file.
    headers: Option<Headers>,
    /// Whether the file has a header. By default it has, unless `headers` is given.
    first_line_is_headers: Option<bool>,
    /// Any text, or "auto" to pick among comma, semicolon, tab and bar.
    column_separator: String,
    /// Any text. By default, any of LF, CRLF and CR.
    line_separator: Option<String>,
    /// A WHATWG label, "utf-32", "utf-7" or "ascii". A byte order mark wins.
    encoding: String,
    /// Whether quoted values may hold separators, line ends and doubled quotes.
    use_quotes: bool,
    /// The character that quotes a value.
    quote_character: String,
    /// Whether empty lines, and rows of separators only, are left out.
    skip_empty_lines: bool,
    /// Lines above the table: a number, or "auto" for title lines above a wider header.
    #[schemars(extend("default" = "auto"))]
    skip_lines: AutoOr,
    /// Lines below the table, such as totals. Empty ones do not count.
    skip_last_lines: usize,
    /// Where spaces and tabs are taken off values.
    trim: Trim,
    /// For a row with values beyond the names. By default "fail", or "ignore" if `headers` is given.
    extra_columns: Option<Extra>,
    /// For a row with fewer values than names.
    missing_columns: Missing,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of names, or a text such as \"Id,Name,Price\"")]
enum Headers {
    List(Vec<String>),
    Line(String),
}

#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Trim {
    None,
    Start,
    End,
    Both,
}

#[derive(PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Extra {
    Fail,
    Ignore,
}

#[derive(PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Missing {
    Null,
    Fail,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            headers: None,
            first_line_is_headers: None,
            column_separator: "auto".into(),
            line_separator: None,
            encoding: "utf-8".into(),
            use_quotes: true,
            quote_character: "\"".into(),
            skip_empty_lines: true,
            skip_lines: AutoOr::Auto,
            skip_last_lines: 0,
            trim: Trim::None,
            extra_columns: None,
            missing_columns: Missing::Null,
        }
    }
}

impl Op for Settings {
    fn compile(self, _: &mut Scope<'_>) -> Result<Part, Mistake> {
        let dialect = self.dialect()?;
        let names = self.headers.map(|headers| headers.names(&dialect.separator));
        let names = names.transpose().at("headers")?;
        Ok(Part::Decode(Decoder::Csv(Options {
            dialect,
            charset: Charset::from_label(&self.encoding).at("encoding")?,
            has_header: self.first_line_is_headers.unwrap_or(names.is_none()),
            skip_empty_lines: self.skip_empty_lines,
            skip_lines: self.skip_lines,
            skip_last_lines: self.skip_last_lines,
            refuses_extra: self.extra_columns.map_or(names.is_none(), |extra| extra == Extra::Fail),
            refuses_missing: self.missing_columns == Missing::Fail,
            names,
            pace: Pace::default(),
        })))
    }
}

impl Settings {
    fn dialect(&self) -> Result<Dialect, Mistake> {
        let quote = &self.quote_character;
        if quote.chars().count() != 1 || quote.contains([' ', '\t', '\r', '\n']) {
            let mistake = Mistake::new("a quote is one visible character");
            return Err(mistake.hint("for none, set `use-quotes = false`").key("quote-character"));
        }
        let quote = if self.use_quotes { quote.as_str() } else { "" };
        let separator = Some(self.column_separator.as_str()).filter(|typed| *typed != "auto");
        let mut dialect = separators(separator, self.line_separator.as_deref(), quote)?;
        dialect.trim_start = matches!(self.trim, Trim::Start | Trim::Both);
        dialect.trim_end = matches!(self.trim, Trim::End | Trim::Both);
        Ok(dialect)
    }
}

/// The dialect with these separators, as typed, if they can be told apart.
pub(super) fn separators(
    column: Option<&str>,
    line: Option<&str>,
    quote: &str,
) -> Result<Dialect, Mistake> {
    let unescape = |typed: &str| match typed {
        "" => Err(Mistake::new("a separator cannot be empty")),
        _ => Ok(typed.replace("\\t", "\t").replace("\\r", "\r").replace("\\n", "\n")),
    };
    let dialect = Dialect {
        separator: column.map(unescape).transpose().at("column-separator")?.unwrap_or_default(),
        line_end: line.map(unescape).transpose().at("line-separator")?,
        quote: quote.to_owned(),
        trim_start: false,
        trim_end: false,
    };
    if !quote.is_empty() && dialect.line_end.as_ref().is_some_and(|end| end.contains(quote)) {
        return Err(Mistake::new("the line separator holds the quote").key("line-separator"));
    }
    if column.is_some() && !dialect.allows_separator(&dialect.separator) {
        let mistake =
            Mistake::new("the column separator cannot be told from a line end or a quote");
        return Err(mistake.hint("neither may hold the other").key("column-separator"));
    }
    Ok(dialect)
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
