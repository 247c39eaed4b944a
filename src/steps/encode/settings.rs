//! The keys of `encode`, and which of them go with which format.

use jiff::{civil::DateTime, fmt::strtime};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Content, Encode};
use crate::{
    pattern::{Level, Reach, Template, Variable},
    setting::{AtKey, Mistake},
    steps::{Op, Part, Scope, decode_csv::separators, map::numbers_rows},
    table::{
        Charset, DecimalMark,
        write::{CsvStyle, Formulas, Style, parquet::Compression, text::TextStyle, xml},
    },
};

/// Writes records to files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The format of the files.
    format: Format,
    /// Records that yield the same name go into the same file. By default, the entry's path with
    /// the format's extension.
    name: Option<String>,
    /// Starts a new `${part}` after this many rows.
    #[schemars(range(min = 1))]
    rows_per_file: Option<u64>,
    /// For json and xml: each file is one bare record.
    #[serde(default)]
    single: bool,
    /// For text: the text of each record, with nothing added.
    template: Option<String>,
    /// For xml: the outermost element, "table" by default. For json: a key to wrap the array in.
    root_name: Option<String>,
    /// For xml: the element of each record, or "" for none.
    #[schemars(extend("default" = "row"))]
    record_name: Option<String>,
    /// For csv and tsv: by default a comma or a tab.
    column_separator: Option<String>,
    /// For csv and tsv.
    #[schemars(extend("default" = "\n"))]
    line_separator: Option<String>,
    /// For csv and tsv: a WHATWG label, "utf-32" or "ascii".
    #[schemars(extend("default" = "utf-8"))]
    encoding: Option<String>,
    /// For csv and tsv: whether each file begins with the column names.
    #[schemars(extend("default" = true))]
    write_header: Option<bool>,
    /// For csv and tsv: whether each file begins with a byte order mark, which Excel needs.
    #[serde(default)]
    bom: bool,
    /// For csv and tsv: whether every value is quoted.
    #[serde(default)]
    quote_all: bool,
    /// For csv and tsv: by default a value that a spreadsheet would run gets a leading `'`. With
    /// `true`, so does all that begins as a formula does; with `false`, nothing.
    escape_formulas: Option<bool>,
    /// For csv and tsv: what stands before the fraction of a typed number.
    #[schemars(extend("default" = "."))]
    decimal_mark: Option<DecimalMark>,
    /// For csv and tsv: the strftime format of typed dates.
    #[schemars(extend("default" = "%Y-%m-%d"))]
    date_format: Option<String>,
    /// For xlsx: records that yield the same name share a sheet.
    #[schemars(extend("default" = "Sheet1"))]
    sheet: Option<String>,
    /// For parquet.
    #[schemars(extend("default" = "zstd"))]
    compression: Option<Compression>,
    /// For text: whether values are escaped in files that end in html, xml, svg, json or sql.
    #[schemars(extend("default" = true))]
    escape: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Format {
    Csv,
    Tsv,
    Json,
    Jsonl,
    Xml,
    Xlsx,
    Parquet,
    Text,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Json => "json",
            Self::Jsonl => "jsonl",
            Self::Xml => "xml",
            Self::Xlsx => "xlsx",
            Self::Parquet => "parquet",
            Self::Text => "text",
        }
    }
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        self.refuse_foreign_keys()?;
        let reach = scope.reach.at(Level::Record);
        let name = self.name(&reach)?;
        Ok(Part::End(Box::new(Encode {
            content: self.content(&scope.final_name(&name)?, &reach)?,
            name,
            sheet: self.sheet(&reach).at("sheet")?,
            rows_per_file: self.rows_per_file,
            collects: scope.collect,
        })))
    }
}

impl Settings {
    fn refuse_foreign_keys(&self) -> Result<(), Mistake> {
        use Format::{Csv, Json, Parquet, Text, Tsv, Xlsx, Xml};
        let keys: [(&str, bool, &[Format]); 16] = [
            ("single", self.single, &[Json, Xml]),
            ("template", self.template.is_some(), &[Text]),
            ("root-name", self.root_name.is_some(), &[Json, Xml]),
            ("record-name", self.record_name.is_some(), &[Xml]),
            ("column-separator", self.column_separator.is_some(), &[Csv, Tsv]),
            ("line-separator", self.line_separator.is_some(), &[Csv, Tsv]),
            ("encoding", self.encoding.is_some(), &[Csv, Tsv]),
            ("write-header", self.write_header.is_some(), &[Csv, Tsv]),
            ("bom", self.bom, &[Csv, Tsv]),
            ("quote-all", self.quote_all, &[Csv, Tsv]),
            ("escape-formulas", self.escape_formulas == Some(true), &[Csv, Tsv]),
            ("decimal-mark", self.decimal_mark.is_some(), &[Csv, Tsv]),
            ("date-format", self.date_format.is_some(), &[Csv, Tsv]),
            ("sheet", self.sheet.is_some(), &[Xlsx]),
            ("compression", self.compression.is_some(), &[Parquet]),
            ("escape", self.escape.is_some(), &[Text]),
        ];
        let mut foreign = keys.iter().filter(|(_, set, with)| *set && !with.contains(&self.format));
        let Some((key, _, formats)) = foreign.next() else { return Ok(()) };
        let formats: Vec<_> = formats.iter().map(|format| format.name()).collect();
        let message = format!("`{key}` means nothing for the format `{}`", self.format.name());
        Err(Mistake::new(message).hint(format!("it is for `{}`", formats.join("` and `"))).key(key))
    }

    fn name(&self, reach: &Reach) -> Result<Template, Mistake> {
        if self.rows_per_file == Some(0) {
            return Err(Mistake::new("a file takes at least 1 row").key("rows-per-file"));
        }
        let part = if self.rows_per_file.is_some() { "-${part}" } else { "" };
        let extension = if self.format == Format::Text { "txt" } else { self.format.name() };
        let usual = format!("${{entry_dir}}/${{entry_stem}}{part}.{extension}");
        let name = Template::parse_path(self.name.as_ref().unwrap_or(&usual), reach).at("name")?;
        let has_part = name.variables().any(|variable| matches!(variable, Variable::Part(_)));
        if self.rows_per_file.is_some() && !has_part {
            let mistake = Mistake::new("with `rows-per-file`, all parts would have one name");
            return Err(mistake.hint("put `${part}` in it").key("name"));
        }
        if self.name.as_ref().is_some_and(|name| name.is_empty() || name.ends_with('/')) {
            return Err(Mistake::new("this names no file")
                .hint("end it in a file name")
                .key("name"));
        }
        Ok(name)
    }

    fn sheet(&self, reach: &Reach) -> Result<Option<Template>, Mistake> {
        let sheet = self.sheet.as_ref().map(|typed| Template::parse(typed, reach)).transpose()?;
        if sheet.as_ref().is_some_and(numbers_rows) {
            return Err(Mistake::new("each row would get a sheet of its own")
                .hint("leave `${row_number}` out"));
        }
        Ok(sheet)
    }

    fn content(&self, name: &Template, reach: &Reach) -> Result<Content, Mistake> {
        let root = self.root_name.clone().filter(|root| !root.is_empty());
        Ok(Content::Table(match self.format {
            Format::Csv => Style::Csv(self.csv(",")?),
            Format::Tsv => Style::Csv(self.csv("\t")?),
            Format::Json => Style::Json { root, single: self.single },
            Format::Jsonl => Style::Jsonl,
            Format::Xml => self.xml()?,
            Format::Xlsx => Style::Xlsx,
            Format::Parquet => Style::Parquet(self.compression.unwrap_or_default()),
            Format::Text => {
                let template =
                    self.template.as_ref().filter(|text| !text.is_empty()).ok_or_else(|| {
                        let mistake = Mistake::new("the format `text` needs a `template`");
                        mistake.hint("such as \"${column:Name}\\n\"").key("format")
                    })?;
                let template = Template::parse(template, reach).at("template")?;
                let escapes = self.escape != Some(false) && !template.is_one_variable();
                let escape_for = escapes.then(|| name.clone());
                return Ok(Content::Text(TextStyle { template, escape_for }));
            }
        }))
    }

    fn csv(&self, separator: &str) -> Result<CsvStyle, Mistake> {
        let separator = self.column_separator.as_deref().unwrap_or(separator);
        let dialect = separators(Some(separator), self.line_separator.as_deref(), "\"")?;
        let label = self.encoding.as_deref().unwrap_or("utf-8");
        let charset = Charset::from_label(label).at("encoding")?;
        if charset == Charset::Utf7 {
            return Err(Mistake::new("UTF-7 is only read, not written").key("encoding"));
        }
        if let Some(Err(error)) =
            self.date_format.as_ref().map(|format| strtime::format(format, DateTime::ZERO))
        {
            let mistake = Mistake::new(format!("bad date format: {error}"));
            return Err(mistake
                .hint("it is a strftime format, such as \"%d.%m.%Y\"")
                .key("date-format"));
        }
        let style = CsvStyle {
            decimal_mark: self.decimal_mark.unwrap_or(DecimalMark::Point),
            date_format: self.date_format.clone(),
            line_end: dialect.line_end.0.unwrap_or_else(|| "\n".to_owned()),
            separator: dialect.separator,
            charset,
            header: self.write_header.unwrap_or(true),
            bom: self.bom,
            quote_all: self.quote_all,
            formulas: match self.escape_formulas {
                None => Formulas::EscapeRunnable,
                Some(true) => Formulas::EscapeAll,
                Some(false) => Formulas::Keep,
            },
        };
        let marks = [
            ("bom", if self.bom { "\u{feff}" } else { "" }, "a byte order mark"),
            ("column-separator", &style.separator, "this separator"),
            ("line-separator", &style.line_end, "this separator"),
        ];
        match marks.iter().find(|(_, text, _)| charset.encode(text, &mut Vec::new()).is_err()) {
            Some((key, _, what)) => {
                Err(Mistake::new(format!("{} cannot hold {what}", charset.name())).key(key))
            }
            None => Ok(style),
        }
    }

    fn xml(&self) -> Result<Style, Mistake> {
        let record = self.record_name.as_deref().unwrap_or(xml::RECORD);
        let is_bare = self.single && !record.is_empty();
        let root = self.root_name.as_deref().unwrap_or(if is_bare { "" } else { xml::ROOT });
        for (key, name) in [("root-name", root), ("record-name", record)] {
            let valid = xml::element_name(name);
            if !name.is_empty() && valid != name {
                let mistake = Mistake::new(format!("`{name}` cannot name an XML element"));
                return Err(mistake.hint(format!("write `{valid}`")).key(key));
            }
        }
        if root.is_empty() && !is_bare {
            let mistake = Mistake::new("an XML file needs one outermost element");
            return Err(mistake.hint("name it, or set `single = true`").key("root-name"));
        }
        Ok(Style::Xml { root: root.to_owned(), record: record.to_owned(), single: self.single })
    }
}
