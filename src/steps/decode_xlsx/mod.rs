//! `decode-xlsx`: the sheets of workbooks to records.

mod survey;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Op, Part, Scope,
    decode::{Decoder, Rows, Table, add_note},
    layout_keys::{Extra, Headers, LayoutKeys, Trim},
};
use crate::{
    entry::NewSpool,
    entry::{Head, Source},
    fault::{Code, Fault, Result},
    pattern::EntryGlobs,
    setting::{AtKey, AutoOr, List, Mistake},
    table::{
        excerpt,
        workbook::{Area, Options, Workbook},
    },
};

/// Reads xlsx, xlsm, xlsb, xls and ods as records whose values keep their types.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Globs of sheet names, or a number from 1. By default, the first visible sheet.
    sheet: Option<TypedSheets>,
    /// The cells to read: "B4:F" or "B4:F200". By default, all that are used.
    range: Option<String>,
    /// Column names by position: a list, or "Id,Name,Price". By default, those in the sheet.
    headers: Option<Headers>,
    /// Whether the sheet has a header. By default it has, unless `headers` is given.
    first_line_is_headers: Option<bool>,
    /// How many rows the header has. The cells of each column are joined with a space.
    header_rows: Option<usize>,
    /// Rows above the table: a number, or "auto" to find the header below titles.
    #[schemars(extend("default" = "auto"))]
    skip_lines: Option<AutoOr>,
    /// Rows below the table, such as totals. Empty ones do not count. If it is not set, such rows fail the run.
    skip_last_lines: Option<usize>,
    /// Whether empty rows are left out.
    #[schemars(extend("default" = true))]
    skip_empty_lines: Option<bool>,
    /// Where spaces and tabs are taken off texts.
    trim: Trim,
    /// For a row with values beside the named columns. By default it fails.
    extra_columns: Option<Extra>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected the name of a sheet, a list of names, or a number")]
#[schemars(rename = "Sheets")]
enum TypedSheets {
    Number(usize),
    Globs(List),
}

pub struct Sheets {
    choice: Choice,
    options: Options,
}

enum Choice {
    FirstVisible,
    /// From 0.
    Index(usize),
    Globs(EntryGlobs),
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        let choice = match self.sheet {
            None => Choice::FirstVisible,
            Some(TypedSheets::Number(0)) => {
                return Err(Mistake::new("sheets are counted from 1").key("sheet"));
            }
            Some(TypedSheets::Number(number)) => Choice::Index(number - 1),
            Some(TypedSheets::Globs(globs)) => {
                Choice::Globs(EntryGlobs::on_values(&globs.0, scope.case_sensitive).at("sheet")?)
            }
        };
        let no_range = || {
            Mistake::new("this is no range of cells")
                .hint("write \"B4:F\" or \"B4:F200\"")
                .key("range")
        };
        let layout = LayoutKeys {
            headers: self.headers,
            first_line_is_headers: self.first_line_is_headers,
            header_rows: self.header_rows,
            skip_empty_lines: self.skip_empty_lines.unwrap_or(true),
            skip_lines: self.skip_lines.unwrap_or(AutoOr::Auto),
            skip_last_lines: self.skip_last_lines,
            extra_columns: self.extra_columns,
        };
        let options = Options {
            layout: layout.compile("")?,
            area: self.range.map(|typed| area(&typed).ok_or_else(no_range)).transpose()?,
            trim_start: self.trim.trims_start(),
            trim_end: self.trim.trims_end(),
        };
        scope.reach.has_sheets = true;
        Ok(Part::Decode(Decoder::Workbook(Box::new(Sheets { choice, options }))))
    }
}

fn area(typed: &str) -> Option<Area> {
    // A column and perhaps a row, both from 1.
    let corner = |text: &str| {
        let letters = text.trim_end_matches(|char: char| char.is_ascii_digit());
        let add = |column: u32, letter: char| {
            column.checked_mul(26)?.checked_add(letter.to_digit(36)?.checked_sub(10)? + 1)
        };
        let row = Some(&text[letters.len()..]).filter(|digits| !digits.is_empty());
        Some((letters.chars().try_fold(0, add)?, row.map(str::parse::<u32>).transpose().ok()?))
    };
    let typed = typed.replace(['$', ' '], "");
    let (first, last) = typed.split_once(':')?;
    let ((left, top), (right, bottom)) = (corner(first)?, corner(last)?);
    let rows = top.unwrap_or(1).checked_sub(1)?..bottom.unwrap_or(Area::ALL.rows.end);
    let columns = left.checked_sub(1)?..right;
    let fits = rows.end <= Area::ALL.rows.end && right <= Area::ALL.columns.end;
    (fits && !rows.is_empty() && !columns.is_empty()).then_some(Area { rows, columns })
}

impl Sheets {
    /// Hands over the table of each sheet that is chosen.
    pub fn tables(
        &self,
        head: &Head,
        source: &Source,
        spool: NewSpool<'_>,
        take: &mut dyn FnMut(Table<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut workbook = Workbook::open(source, survey::survey(source, spool)?)?;
        let sheets = workbook.sheets();
        for sheet in self.choose(&sheets)? {
            let subject = format!("{}, sheet `{}`", head.path, excerpt(sheet));
            let mut take_table = |table: crate::table::workbook::Table<'_>| {
                let mut head = Head { sheet: Some(sheet.to_owned()), ..head.clone() };
                add_note(&mut head, table.note.as_deref());
                let rows = Rows::InOrder(Box::new(|take| {
                    let mut summary = (table.rows)(take)?;
                    let which = format!("sheet `{}` of {}", excerpt(sheet), sheets.len());
                    summary.notes.splice(..0, (sheets.len() > 1).then_some(which));
                    Ok(summary)
                }));
                take(Table { head, columns: table.columns, rows })
            };
            let read =
                workbook.table(sheet, &self.options, &subject, source.meter(), &mut take_table);
            read.map_err(|fault| fault.about(subject))?;
        }
        Ok(())
    }

    /// `sheets` are the names, each with whether it is visible.
    fn choose<'a>(&self, sheets: &'a [(String, bool)]) -> Result<Vec<&'a str>> {
        let names = || sheets.iter().map(|(name, _)| name.as_str());
        let chosen: Vec<&str> = match &self.choice {
            Choice::FirstVisible => sheets
                .iter()
                .position(|sheet| sheet.1)
                .and_then(|index| names().nth(index))
                .into_iter()
                .collect(),
            Choice::Index(index) => names().nth(*index).into_iter().collect(),
            Choice::Globs(globs) => names().filter(|name| globs.is_match(name)).collect(),
        };
        if !chosen.is_empty() {
            return Ok(chosen);
        }
        let listed: Vec<String> =
            names().take(30).map(|name| format!("`{}`", excerpt(name))).collect();
        let listed =
            if listed.is_empty() { "none with cells".to_owned() } else { listed.join(", ") };
        Err(Fault::new(
            Code::BadData,
            format!("no sheet fits `sheet`, and the workbook has {listed}"),
            "correct `sheet`",
        ))
    }
}
