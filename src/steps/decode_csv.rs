//! `decode-csv`: CSV files to records.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Op, Part, Scope,
    decode::Decoder,
    layout_keys::{Extra, Headers, LayoutKeys, Trim, line_pattern},
};
use crate::{
    setting::{AtKey, AutoOr, Mistake},
    table::{
        Charset, LineEnd,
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
    /// How many rows the header has. The cells of each column are joined with a space.
    header_rows: Option<usize>,
    /// Any text, or "auto" to detect it.
    column_separator: String,
    /// Any text. By default, any of LF, CRLF and CR.
    line_separator: Option<String>,
    /// A WHATWG label, a DOS code page such as "cp850", "utf-32", "utf-7" or "ascii". A byte order mark wins.
    encoding: String,
    /// Whether quoted values may hold separators, line ends and doubled quotes.
    use_quotes: bool,
    /// The character that quotes a value. By default the double quote, unless the file clearly uses single ones.
    quote_character: Option<String>,
    /// The character that makes the next one text: "" for none, or "auto" for a backslash if the file needs it.
    escape_character: String,
    /// Whether a quote inside a quoted value is text unless a separator or line end follows it.
    loose_quotes: bool,
    /// Lines that begin with this text are skipped.
    comment: Option<String>,
    /// Whether empty lines, and rows of separators only, are left out.
    skip_empty_lines: bool,
    /// Lines above the table: a number, or "auto" to find the header below titles and comments.
    #[schemars(extend("default" = "auto"))]
    skip_lines: AutoOr,
    /// Lines below the table, such as totals. Empty ones do not count. If it is not set, such lines fail the run.
    skip_last_lines: Option<usize>,
    /// A regular expression. The table begins at the first line in which it is found.
    starts_at: Option<String>,
    /// A regular expression that finds the line below the table. Its named groups are control totals.
    ends_at: Option<String>,
    /// Where spaces and tabs are taken off values.
    trim: Trim,
    /// For a row with values beyond the names. By default it fails, unless the first record has as many.
    extra_columns: Option<Extra>,
    /// For a row with fewer values than names. By default they are null, unless the file was cut off there.
    missing_columns: Option<Missing>,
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
            header_rows: None,
            column_separator: "auto".into(),
            line_separator: None,
            encoding: "utf-8".into(),
            use_quotes: true,
            quote_character: None,
            escape_character: "auto".into(),
            loose_quotes: false,
            comment: None,
            skip_empty_lines: true,
            skip_lines: AutoOr::Auto,
            skip_last_lines: None,
            starts_at: None,
            ends_at: None,
            trim: Trim::None,
            extra_columns: None,
            missing_columns: None,
        }
    }
}

impl Op for Settings {
    fn compile(self, _: &mut Scope<'_>) -> Result<Part, Mistake> {
        let dialect = self.dialect()?;
        if self.ends_at.is_some() && self.skip_last_lines.is_some_and(|count| count > 0) {
            let mistake = Mistake::new("`ends-at` already says where the table ends");
            let hint = "let `ends-at` find the first line below the table";
            return Err(mistake.hint(hint).key("skip-last-lines"));
        }
        let layout = LayoutKeys {
            headers: self.headers,
            first_line_is_headers: self.first_line_is_headers,
            header_rows: self.header_rows,
            skip_empty_lines: self.skip_empty_lines,
            skip_lines: self.skip_lines,
            skip_last_lines: self.skip_last_lines,
            extra_columns: self.extra_columns,
        };
        Ok(Part::Decode(Decoder::Csv(Box::new(Options {
            layout: layout.compile(&dialect.separator)?,
            dialect,
            detects_quote: self.use_quotes && self.quote_character.is_none(),
            detects_escape: self.escape_character == "auto",
            charset: Charset::from_label(&self.encoding).at("encoding")?,
            starts_at: line_pattern(self.starts_at.as_deref(), "starts-at")?,
            ends_at: line_pattern(self.ends_at.as_deref(), "ends-at")?,
            refuses_missing: self.missing_columns.map(|missing| missing == Missing::Fail),
            pace: Pace::default(),
        }))))
    }
}

impl Settings {
    fn dialect(&self) -> Result<Dialect, Mistake> {
        let quote = self.quote_character.as_deref().unwrap_or("\"");
        if !is_one_visible_character(quote) {
            let mistake = Mistake::new("a quote is one visible character");
            return Err(mistake.hint("for none, set `use-quotes = false`").key("quote-character"));
        }
        let quote = if self.use_quotes { quote } else { "" };
        let separator = Some(self.column_separator.as_str()).filter(|typed| *typed != "auto");
        let dialect = separators(separator, self.line_separator.as_deref(), quote)?;
        Ok(Dialect {
            escape: self.escape(&dialect).at("escape-character")?,
            comment: self.comment.clone().unwrap_or_default(),
            has_loose_quotes: self.loose_quotes,
            trim_start: self.trim.trims_start(),
            trim_end: self.trim.trims_end(),
            ..dialect
        })
    }

    fn escape(&self, dialect: &Dialect) -> Result<String, Mistake> {
        let escape = self.escape_character.as_str();
        let line_end = dialect.line_end.0.as_deref().unwrap_or("");
        // Other tools call the quote its own escape where it is doubled, which is always understood.
        if ["auto", "", &dialect.quote].contains(&escape) {
            Ok(String::new())
        } else if !is_one_visible_character(escape) {
            let mistake = Mistake::new("an escape is one visible character");
            Err(mistake.hint("write '\\' for a backslash, and \"\" for none"))
        } else if dialect.separator.contains(escape) || line_end.contains(escape) {
            Err(Mistake::new("a separator holds the escape character"))
        } else {
            Ok(escape.to_owned())
        }
    }
}

fn is_one_visible_character(text: &str) -> bool {
    text.chars().count() == 1 && !text.contains([' ', '\t', '\r', '\n'])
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
        line_end: LineEnd(line.map(unescape).transpose().at("line-separator")?),
        quote: quote.to_owned(),
        ..Dialect::default()
    };
    if !quote.is_empty() && dialect.line_end.0.as_ref().is_some_and(|end| end.contains(quote)) {
        return Err(Mistake::new("the line separator holds the quote").key("line-separator"));
    }
    if column.is_some() && !dialect.allows_separator(&dialect.separator) {
        let mistake =
            Mistake::new("the column separator cannot be told from a line end or a quote");
        return Err(mistake.hint("neither may hold the other").key("column-separator"));
    }
    Ok(dialect)
}
