//! Excel workbooks of one sheet, in which every cell is text.
//!
//! Cells hold their strings inline and carry no address, so a sheet grows by appending, as every
//! other format does. Workbook libraries keep the sheet, or a file for it, open until the end.

use std::{borrow::Cow, io::Write, sync::Arc};

use flate2::{Compression, write::DeflateEncoder};
use rawzip::{CompressionMethod, ZipArchiveWriter};

use super::{Capacity, Encoder, RowWriter, xml};
use crate::{
    fault::{Code, Fault, Result},
    table::{Columns, Kind, Record, Row},
};

/// Below the header.
pub const MOST_ROWS: u64 = 1_048_575;
const MOST_COLUMNS: usize = 16_384;
/// In UTF-16 units.
const LONGEST_CELL: usize = 32_767;

const SCHEMAS: &str = "http://schemas.openxmlformats.org";
const MEDIA: &str = "application/vnd.openxmlformats";

struct Sheet;

pub(super) fn encoder(columns: Arc<Columns>) -> Result<Encoder> {
    if columns.len() > MOST_COLUMNS {
        let cause = format!("an xlsx sheet holds {MOST_COLUMNS} columns, not {}", columns.len());
        let remedy = "pick some with `columns` in a `map` step, or choose another `format`";
        return Err(Fault::new(Code::Limit, cause, remedy));
    }
    let start = format!(r#"<worksheet xmlns="{SCHEMAS}/spreadsheetml/2006/main"><sheetData>"#);
    let mut opening = [xml::DECLARATION, &start].concat().into_bytes();
    let mut header = Record::default();
    header.fields = columns.names().iter().map(|name| header.own(name, Kind::Owned)).collect();
    Sheet.write(&columns, &Row::new("", &mut header, 0, 0), &mut opening)?;
    Ok(Encoder {
        opening,
        closing: b"</sheetData></worksheet>".to_vec(),
        capacity: Capacity::Sheet,
        positional: true,
        ..Encoder::new(columns, Sheet)
    })
}

impl RowWriter for Sheet {
    fn write(&self, columns: &Columns, row: &Row<'_>, out: &mut Vec<u8>) -> Result<u64> {
        out.extend_from_slice(b"<row>");
        for (column, field) in row.record.fields.iter().enumerate() {
            let value = row.value(field);
            if value.is_empty() {
                out.extend_from_slice(br#"<c s="1"/>"#);
                continue;
            }
            if is_too_long(value) {
                let column = columns.shown(column);
                let cause = format!(
                    "a value in column {column} is longer than the {LONGEST_CELL} characters \
                     that an xlsx cell holds"
                );
                return Err(Fault::new(Code::Limit, cause, "choose another `format`"));
            }
            out.extend_from_slice(br#"<c s="1" t="inlineStr"><is><t xml:space="preserve">"#);
            xml::push_text(&without_escapes(value), columns, column, out)?;
            out.extend_from_slice(b"</t></is></c>");
        }
        out.extend_from_slice(b"</row>");
        Ok(0)
    }
}

fn is_too_long(value: &str) -> bool {
    value.len() > LONGEST_CELL && value.encode_utf16().count() > LONGEST_CELL
}

/// The text, cut visibly if a cell cannot hold it.
pub fn shortened(mut text: String) -> String {
    if is_too_long(&text) {
        text.truncate(text.floor_char_boundary(LONGEST_CELL - 1));
        text.push('…');
    }
    text
}

/// Excel reads `_x0041_` as `A`, unless the first `_` is itself written that way.
fn without_escapes(value: &str) -> Cow<'_, str> {
    let is_escape = |at: &usize| match value.as_bytes().get(at + 1..at + 7) {
        Some([b'x', digits @ .., b'_']) => digits.iter().all(u8::is_ascii_hexdigit),
        _ => false,
    };
    let mut escaped = String::new();
    let mut start = 0;
    for at in memchr::memchr_iter(b'_', value.as_bytes()).filter(is_escape) {
        escaped.extend([&value[start..at], "_x005F"]);
        start = at;
    }
    if escaped.is_empty() { value.into() } else { (escaped + &value[start..]).into() }
}

/// Writes a workbook around the sheet that `sheet` writes. `out` must tag its own errors.
pub fn package(
    out: &mut dyn Write,
    sheet: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let mut out = std::io::BufWriter::with_capacity(64 << 10, out);
    let mut zip = ZipArchiveWriter::new(&mut out);
    for (name, text) in fixed_parts() {
        add_part(&mut zip, name, |part| Ok(write!(part, "{}{text}", xml::DECLARATION)?))?;
    }
    add_part(&mut zip, "xl/worksheets/sheet1.xml", sheet)?;
    zip.finish().map_err(zip_fault)?;
    Ok(out.flush()?)
}

fn add_part<W: Write>(
    zip: &mut ZipArchiveWriter<W>,
    name: &str,
    content: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let part = zip.new_file(name).compression_method(CompressionMethod::DEFLATE);
    let (mut part, config) = part.start().map_err(zip_fault)?;
    let mut writer = config.wrap(DeflateEncoder::new(&mut part, Compression::new(2)));
    content(&mut writer)?;
    let (deflater, descriptor) = writer.finish().map_err(zip_fault)?;
    deflater.finish()?;
    part.finish(descriptor).map(drop).map_err(zip_fault)
}

fn zip_fault(error: rawzip::Error) -> Fault {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => error.into(),
        other => Fault::new(Code::Limit, other.to_string(), "choose another `format` than xlsx"),
    }
}

/// Style 1 is the number format "text", with which a cell stays text even when it is edited.
fn fixed_parts() -> [(&'static str, String); 5] {
    let main = format!(r#"xmlns="{SCHEMAS}/spreadsheetml/2006/main""#);
    let kinds = format!("{SCHEMAS}/officeDocument/2006/relationships");
    let relations = |targets: &[(&str, &str)]| {
        let one = |(kind, target): &(&str, &str)| {
            format!(r#"<Relationship Id="{kind}" Type="{kinds}/{kind}" Target="{target}"/>"#)
        };
        let all: String = targets.iter().map(one).collect();
        format!(
            r#"<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{all}</Relationships>"#
        )
    };
    let part = |name: &str, kind: &str| {
        let media = format!("{MEDIA}-officedocument.spreadsheetml.{kind}+xml");
        format!(r#"<Override PartName="/xl/{name}.xml" ContentType="{media}"/>"#)
    };
    let types = [
        format!(r#"<Types xmlns="{SCHEMAS}/package/2006/content-types">"#),
        format!(r#"<Default Extension="rels" ContentType="{MEDIA}-package.relationships+xml"/>"#),
        r#"<Default Extension="xml" ContentType="application/xml"/>"#.to_owned(),
        part("workbook", "sheet.main"),
        part("worksheets/sheet1", "worksheet"),
        part("styles", "styles"),
        "</Types>".to_owned(),
    ];
    let sheets = r#"<sheets><sheet name="Sheet1" sheetId="1" r:id="worksheet"/></sheets>"#;
    let styles = concat!(
        r#"<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>"#,
        r#"<fills count="2"><fill><patternFill patternType="none"/></fill>"#,
        r#"<fill><patternFill patternType="gray125"/></fill></fills>"#,
        r#"<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>"#,
        r#"<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>"#,
        r#"<cellXfs count="2"><xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>"#,
        r#"<xf numFmtId="49" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/></cellXfs>"#,
        r#"<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>"#,
    );
    let below_workbook = [("worksheet", "worksheets/sheet1.xml"), ("styles", "styles.xml")];
    [
        ("[Content_Types].xml", types.concat()),
        ("_rels/.rels", relations(&[("officeDocument", "xl/workbook.xml")])),
        ("xl/workbook.xml", format!(r#"<workbook {main} xmlns:r="{kinds}">{sheets}</workbook>"#)),
        ("xl/_rels/workbook.xml.rels", relations(&below_workbook)),
        ("xl/styles.xml", format!("<styleSheet {main}>{styles}</styleSheet>")),
    ]
}
