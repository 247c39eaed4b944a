//! Tells what kind of workbook a file is, and whether reading it is safe.
//!
//! The library takes whatever memory a workbook asks for, and stops reading a sheet before its
//! checksum. So every part of a zip is first unpacked once, checked and measured, and thrown away.

use std::io::{BufRead, Read};

use jiff::tz::TimeZone;
use memchr::{memchr, memchr_iter, memmem};
use quick_xml::events::{BytesStart, Event};

use crate::{
    archive::read::{self, Member, Visitor},
    entry::NewSpool,
    entry::{Body, Source},
    fault::{Code, Fault, Result},
    meter::Meter,
    steps::file_kind::{COMPOUND_FILE, refuse_wrapped, wrong_step},
    table::workbook::{CELL_BYTES, Format},
};

/// The parts that are held whole, by the start of their file names, each with the memory for a tag in it.
const HELD: [(&str, u64); 4] =
    [("sharedstrings.", 32), ("styles.", 256), ("workbook", 64), ("theme", 0)];

struct Survey<'a> {
    meter: &'a Meter,
    format: Option<Format>,
    /// The file name of the part at hand, in lower case.
    name: String,
    /// The memory for all that is held whole.
    held: u64,
}

pub fn survey(source: &Source, spool: NewSpool<'_>) -> Result<Format> {
    let mut start = Vec::new();
    source.reader().take(4096).read_to_end(&mut start)?;
    if start.starts_with(COMPOUND_FILE) {
        return Ok(Format::Xls);
    }
    if !start.starts_with(b"PK") {
        refuse_wrapped(&start)?;
        return Err(other_kind(&start));
    }
    let options = read::Options {
        format: Some(read::Format::Zip),
        name: "",
        names: read::Names::default(),
        zone: &TimeZone::UTC,
        spool,
        passwords: &|| Ok(Vec::new()),
    };
    let mut survey = Survey { meter: source.meter(), format: None, name: String::new(), held: 0 };
    read::read(source, &options, &mut survey)?;
    survey.format.ok_or_else(not_a_workbook)
}

fn not_a_workbook() -> Fault {
    wrong_step(
        "an archive or a document, and no workbook",
        "if workbooks are in it, put an `unpack` step first",
    )
}

/// Many programs give a `.xls` name to whatever Excel can open.
fn other_kind(start: &[u8]) -> Fault {
    let text = String::from_utf8_lossy(start).replace('\0', "").to_lowercase();
    let save_again = "open it in a spreadsheet and save it as xlsx, or ask the sender for CSV";
    if start.is_empty() {
        Fault::truncated("the file is empty")
    } else if ["<html", "<table", "mime-version:"].iter().any(|mark| text.contains(mark)) {
        wrong_step("an HTML page, and no workbook", save_again)
    } else if text.contains("<?xml") {
        wrong_step(
            "an XML file, and no workbook",
            &format!("read it with `decode-xml`, or {save_again}"),
        )
    } else if !text.contains(|char: char| char.is_control() && !char.is_whitespace()) {
        wrong_step("a text file such as CSV, and no workbook", "read it with `decode-csv`")
    } else {
        Fault::new(
            Code::UnknownFormat,
            "this is no xlsx, xlsb, ods or xls file of Excel 95 or later",
            save_again,
        )
    }
}

fn file_name(member: &Member) -> String {
    member.name.rsplit('/').next().unwrap_or_default().to_lowercase()
}

/// The memory for each tag of a part, if the part is held whole.
fn bytes_per_tag(name: &str) -> Option<u64> {
    let held = HELD.iter().find(|(start, _)| name.starts_with(start)).map(|(_, bytes)| *bytes);
    held.or((name.ends_with(".rels") || name == "content.xml").then_some(64))
}

impl Visitor for Survey<'_> {
    fn list(&mut self, members: &[Member]) -> Result<()> {
        let has = |start: &str, end: &str| {
            members.iter().map(file_name).any(|name| name.starts_with(start) && name.ends_with(end))
        };
        let formats = [
            ("workbook", ".bin", Format::Xlsb),
            ("workbook", ".xml", Format::Xlsx),
            ("mimetype", "", Format::Ods),
        ];
        self.format = Some(
            formats.iter().find(|(start, end, _)| has(start, end)).ok_or_else(not_a_workbook)?.2,
        );
        let size = |sum: u64, member: &Member| sum.saturating_add(member.size.unwrap_or(0));
        let held = members.iter().filter(|member| bytes_per_tag(&file_name(member)).is_some());
        self.meter.within_entries(members.len() as u64)?;
        self.meter.within_decoder_memory(held.fold(0, size))
    }

    fn wants(&mut self, member: &Member) -> Result<bool> {
        self.name = file_name(member);
        Ok(!self.name.is_empty())
    }

    fn take(&mut self, body: Body<'_>) -> Result<()> {
        let mut reader = body.reader()?;
        match bytes_per_tag(&self.name) {
            Some(_) if self.name == "content.xml" => self.measure_ods(reader),
            Some(bytes) => self.measure_held(&mut reader, bytes),
            None => self.measure_rows(&mut reader),
        }
    }
}

impl Survey<'_> {
    fn hold(&mut self, bytes: u64) -> Result<()> {
        self.held = self.held.saturating_add(bytes);
        self.meter.within_decoder_memory(self.held)
    }

    fn measure_held(&mut self, reader: &mut dyn BufRead, bytes_per_tag: u64) -> Result<()> {
        // A binary part has no tags, and a string in it takes as few as 7 bytes.
        let factor = if self.name.ends_with(".bin") { 6 } else { 2 };
        each_chunk(reader, |chunk| {
            self.hold(
                factor * chunk.len() as u64
                    + bytes_per_tag * memchr_iter(b'<', chunk).count() as u64,
            )
        })
    }

    /// A sheet is read a cell at a time, so no more of it is held than lies between two tags of rows.
    /// A tag that a chunk cuts in two is overlooked, which makes one stretch of two rows.
    fn measure_rows(&mut self, reader: &mut dyn BufRead) -> Result<()> {
        let (finder, is_xml) = (memmem::Finder::new("row"), self.name.ends_with(".xml"));
        let (mut stretch, mut is_in_row) = (0, false);
        each_chunk(reader, |chunk| {
            stretch += chunk.len() as u64;
            if let Some((at, opens)) =
                finder.find_iter(chunk).filter_map(|at| Some((at, row_tag(chunk, at)?))).last()
            {
                (stretch, is_in_row) = ((chunk.len() - at) as u64, opens);
            }
            if is_in_row && stretch > self.meter.limits.max_record_size.0 {
                return Err(Fault::limit("max-record-size", "a row of a sheet is too long"));
            }
            self.meter.within_decoder_memory(if is_xml {
                self.held.saturating_add(stretch)
            } else {
                0
            })
        })
    }

    /// An ods file is read whole, and says how often each row and cell repeats.
    fn measure_ods(&mut self, reader: impl BufRead) -> Result<()> {
        let (mut xml, mut buffer) = (quick_xml::Reader::from_reader(reader), Vec::new());
        xml.config_mut().expand_empty_elements = true;
        // Where the row and the cell at hand end, how often each repeats, and where the used cells end.
        let (mut row, mut column, mut rows, mut cells, mut height, mut width) =
            (0u64, 0u64, 1, 1, 0u64, 0u64);
        loop {
            buffer.clear();
            let event = xml.read_event_into(&mut buffer).map_err(|error| {
                Fault::inside(&error)
                    .unwrap_or_else(|| Fault::damaged("the XML in the workbook is not well formed"))
            })?;
            let mut bytes = event.len() as u64;
            match &event {
                Event::Eof => return Ok(()),
                Event::Start(tag) => match tag.local_name().as_ref() {
                    "table" => (row, height, width) = (0, 0, 0),
                    "table-row" => {
                        rows = count(tag, "table:number-rows-repeated").min(1 << 20);
                        (row, column, bytes) = (row + rows, 0, 0);
                    }
                    "table-cell" | "covered-table-cell" => {
                        cells = count(tag, "table:number-columns-repeated").min(1 << 14);
                        column += cells;
                        if !tag.contains("value") && !tag.contains("formula") {
                            continue;
                        }
                        let before = height.saturating_mul(width);
                        (height, width) = (row, width.max(column));
                        self.hold(
                            height
                                .saturating_mul(width)
                                .saturating_sub(before)
                                .saturating_mul(CELL_BYTES),
                        )?;
                    }
                    "s" => bytes = count(tag, "text:c").min(1 << 15),
                    _ => bytes = 0,
                },
                Event::End(tag) => {
                    cells = if tag.ends_with("table-cell") { 1 } else { cells };
                    rows = if tag.ends_with("table-row") { 1 } else { rows };
                    bytes = 0;
                }
                Event::Text(text) if text.trim().is_empty() && cells == 1 => continue,
                _ => {}
            }
            self.hold(bytes.saturating_mul(rows * cells))?;
        }
    }
}

fn each_chunk(reader: &mut dyn BufRead, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    while let chunk @ [_, ..] = reader.fill_buf()? {
        let length = chunk.len();
        take(chunk)?;
        reader.consume(length);
    }
    Ok(())
}

/// If the `row` at this offset is the name in a tag, whether that tag opens a row and leaves it open.
fn row_tag(chunk: &[u8], at: usize) -> Option<bool> {
    let (before, behind) = (&chunk[..at], &chunk[at + "row".len()..]);
    let prefix = before.strip_suffix(b":").map_or(0, |rest| {
        1 + rest.iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count()
    });
    match (&before[..at - prefix], behind.first()?) {
        ([.., b'<', b'/'], b'>') => Some(false),
        ([.., b'<'], b' ' | b'>' | b'/') => Some(!behind[..memchr(b'>', behind)?].ends_with(b"/")),
        _ => None,
    }
}

fn count(tag: &BytesStart<'_>, attribute: &str) -> u64 {
    let found = tag.try_get_attribute(attribute).ok().flatten();
    found.map_or(1, |found| found.value.trim().parse().unwrap_or(u64::MAX))
}
