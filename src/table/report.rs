//! Tables that dropwright makes itself, which must be writable whatever they hold.

use std::{io::Write, sync::Arc};

use super::{
    Columns, Field, Kind, Record, Row,
    write::{CsvStyle, Encoder, Formulas, Style, xlsx, xml},
};
use crate::fault::Result;

const WRITE_SIZE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    Tsv,
    Json,
    Jsonl,
    Xml,
    Xlsx,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell {
    Text(String),
    Number(u64),
    Empty,
}

impl Format {
    /// In any letter case.
    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "json" => Self::Json,
            "jsonl" => Self::Jsonl,
            "xml" => Self::Xml,
            "xlsx" => Self::Xlsx,
            _ => return None,
        })
    }

    fn style(self) -> Style {
        let csv =
            |separator| CsvStyle { formulas: Formulas::EscapeAll, ..CsvStyle::new(separator) };
        match self {
            Self::Csv => Style::Csv(csv(",")),
            Self::Tsv => Style::Csv(csv("\t")),
            Self::Json => Style::Json { root: None, single: false },
            Self::Jsonl => Style::Jsonl,
            Self::Xml => {
                Style::Xml { root: xml::ROOT.into(), record: xml::RECORD.into(), single: false }
            }
            Self::Xlsx => Style::Xlsx,
        }
    }

    /// The text without what the format would refuse.
    fn fit(self, text: String) -> String {
        match self {
            Self::Xml => text.replace(xml::is_forbidden, "\u{fffd}"),
            Self::Xlsx => xlsx::shortened(Self::Xml.fit(text)),
            _ => text,
        }
    }
}

/// `out` must tag its own errors.
pub fn write_table(
    format: Format,
    columns: &[&str],
    rows: &mut dyn Iterator<Item = Vec<Cell>>,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    if format != Format::Xlsx {
        return write_rows(
            format,
            &format.style().encoder(Arc::new(Columns::new(columns)))?,
            rows,
            out,
        );
    }
    let write_sheet = |sheet: &mut xlsx::Sheet<'_>| {
        for cells in rows {
            sheet.begin_row();
            for (column, cell) in cells.into_iter().enumerate() {
                let text = match cell {
                    Cell::Text(text) => format.fit(text),
                    Cell::Number(number) => number.to_string(),
                    Cell::Empty => String::new(),
                };
                sheet.write(column, &text, None)?;
            }
        }
        Ok(())
    };
    let header = Columns::new(columns);
    xlsx::Book::write(&std::env::temp_dir(), out, |book| {
        book.add_sheet(xlsx::USUAL_SHEET, header.names(), write_sheet)
    })
}

fn write_rows(
    format: Format,
    encoder: &Encoder,
    rows: &mut dyn Iterator<Item = Vec<Cell>>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut bytes = encoder.opening.clone();
    let mut record = Record::default();
    for (before, cells) in (0..).zip(rows) {
        record.clear();
        for cell in cells {
            let field = match cell {
                Cell::Text(text) => record.own(&format.fit(text), Kind::Owned),
                Cell::Number(number) => record.own(&number.to_string(), Kind::Json),
                Cell::Empty => Field::NULL,
            };
            record.fields.push(field);
        }
        record.fields.resize(encoder.columns.len(), Field::NULL);
        encoder.append(&Row::new("", &mut record, before + 1, 0), before, &mut bytes)?;
        if bytes.len() >= WRITE_SIZE {
            out.write_all(&bytes)?;
            bytes.clear();
        }
    }
    bytes.extend_from_slice(&encoder.closing);
    Ok(out.write_all(&bytes)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(format: Format) -> String {
        let row = vec![Cell::Text("=a\x01<".into()), Cell::Number(5), Cell::Empty];
        let mut out = Vec::new();
        write_table(format, &["a", "b", "c"], &mut [row].into_iter(), &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn any_text_can_be_written() {
        assert_eq!(table(Format::Csv), "a,b,c\n'=a\x01<,5,\n");
        assert_eq!(table(Format::Jsonl), "{\"a\":\"=a\\u0001<\",\"b\":5,\"c\":null}\n");
        assert!(table(Format::Xml).contains("<row><a>=a\u{fffd}&lt;</a><b>5</b><c/></row>"));
    }
}
