//! Walks through an XML document in its declared encoding, and holds one tag or text at a time.

use std::{
    io::{self, BufRead, Read},
    sync::LazyLock,
};

use quick_xml::{
    Error, Reader, XmlVersion,
    errors::IllFormedError,
    escape::{EscapeError, resolve_xml_entity},
    events::{BytesRef, BytesStart, Event},
};
use regex::bytes::Regex;

use crate::{
    entry::{Body, Source},
    fault::{Code, Fault, Result},
    meter::Meter,
    table::{Charset, excerpt, text::Text},
};

const STEP: usize = 64 << 10;
/// Of the names of all open elements together, which also bounds their depth.
const LONGEST_PATH: usize = 4096;

/// What the walk comes by. A `text` is `None` for an element that is marked `nil`.
pub enum Item<'a> {
    /// A record begins. The outermost element has the depth 1.
    Begin { depth: usize },
    /// An attribute or a leaf of a record, by its path below that.
    Inside { path: &'a str, text: Option<&'a str> },
    /// The record that began on `line` ends.
    End { line: u64 },
    /// Any other attribute or leaf, by its whole path, with the depth of its element.
    Outside { path: &'a str, depth: usize, text: Option<&'a str> },
    /// An element outside the records ends.
    Closed { depth: usize },
}

type Take<'a> = &'a mut dyn FnMut(Item<'_>) -> Result<bool>;

pub struct Walk<'a> {
    reader: Reader<Input<'a>>,
    records: &'a str,
    /// Of the innermost open element.
    path: String,
    open: Vec<Open>,
    /// The texts of the open elements, end to end.
    text: String,
    /// The depth of the open record, the length of its path, and its line.
    record: Option<(usize, usize, u64)>,
    has_root: bool,
}

struct Open {
    /// Where its name begins in `path`, and its text in `text`.
    path_start: usize,
    text_start: usize,
    /// Of its name and those around it, with their prefixes.
    name_bytes: usize,
    has_children: bool,
    is_nil: bool,
}

/// The document as UTF-8. It counts lines, and keeps the parser from collecting a text without end.
struct Input<'a> {
    text: Text<'static>,
    at: usize,
    line: u64,
    /// Since the last tag.
    bytes_read: u64,
    meter: &'a Meter,
}

impl<'a> Walk<'a> {
    pub fn open(source: &Source, records: &'a str, meter: &'a Meter) -> Result<Self> {
        let mut body = Body::Source(source.clone()).reader()?;
        let charset = declared_charset(body.fill_buf()?)?;
        let input =
            Input { text: Text::open(body, charset, STEP)?, at: 0, line: 1, bytes_read: 0, meter };
        let mut reader = Reader::from_reader(input);
        reader.config_mut().expand_empty_elements = true;
        let (path, open, text) = Default::default();
        Ok(Self { reader, records, path, open, text, record: None, has_root: false })
    }

    pub fn line(&self) -> u64 {
        self.reader.get_ref().line
    }

    /// Goes on for as long as `take` gives `true`.
    pub fn run(&mut self, take: Take<'_>) -> Result<()> {
        let (mut buffer, mut goes_on) = (Vec::new(), true);
        while goes_on {
            buffer.clear();
            self.reader.get_mut().bytes_read = 0;
            match self.reader.read_event_into(&mut buffer).map_err(|error| self.fault(&error))? {
                Event::Start(tag) => goes_on = self.begin(&tag, take)?,
                Event::End(_) => goes_on = self.end(take)?,
                Event::Text(text) => self.add_text(&text.xml10_content())?,
                Event::CData(text) => self.add_text(&text.xml10_content())?,
                Event::GeneralRef(reference) => self.add_reference(&reference)?,
                Event::Eof if self.open.is_empty() && self.has_root => break,
                Event::Eof => return Err(ends_early()),
                _ => {}
            }
        }
        Ok(())
    }

    fn begin(&mut self, tag: &BytesStart<'_>, take: Take<'_>) -> Result<bool> {
        let mut name_bytes = tag.name().as_ref().len() + 1;
        if let Some(parent) = self.open.last_mut() {
            parent.has_children = true;
            name_bytes += parent.name_bytes;
            // Between elements, white space is only layout.
            self.text.truncate(parent.text_start + self.text[parent.text_start..].trim_end().len());
        }
        if name_bytes > LONGEST_PATH {
            let cause = format!(
                "elements are nested so deeply that their names take more than {LONGEST_PATH} bytes"
            );
            return Err(Fault::new(Code::Limit, cause, "check what was sent"));
        }
        let (path_start, text_start) = (self.path.len(), self.text.len());
        self.open.push(Open {
            path_start,
            text_start,
            name_bytes,
            has_children: false,
            is_nil: false,
        });
        self.path.extend(["/", tag.local_name().as_ref()]);
        self.has_root = true;
        let (depth, length) = (self.open.len(), self.path.len());
        if self.record.is_none() && self.path.ends_with(self.records) {
            self.record = Some((depth, length, self.line()));
            if !take(Item::Begin { depth })? {
                return Ok(false);
            }
        }
        // The parser's search for an attribute that comes twice is not needed: columns find it too.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| not_xml(&error))?;
            let value =
                attribute.normalized_value(XmlVersion::Implicit1_0).map_err(
                    |error| match error {
                        Error::Escape(EscapeError::UnrecognizedEntity(_, name)) => {
                            unknown_entity(&name)
                        }
                        other => not_xml(&other),
                    },
                )?;
            let (name, prefix) = attribute.key.decompose();
            if prefix.is_some() && name.as_ref() == "nil" {
                self.open[depth - 1].is_nil = matches!(&*value, "true" | "1");
            } else if attribute.key.as_namespace_binding().is_none() {
                self.path.extend(["/@", name.as_ref()]);
                take(self.value(depth, Some(&value)))?;
                self.path.truncate(length);
            }
        }
        Ok(true)
    }

    fn end(&mut self, take: Take<'_>) -> Result<bool> {
        let depth = self.open.len();
        let Some(element) = self.open.pop() else { return Ok(true) };
        let text = &self.text[element.text_start..];
        let is_indented = text.trim_start_matches([' ', '\t']).starts_with('\n');
        let text = if element.has_children || is_indented { text.trim() } else { text };
        if !element.has_children || !text.is_empty() {
            take(self.value(depth, Some(text).filter(|_| !element.is_nil)))?;
        }
        self.path.truncate(element.path_start);
        self.text.truncate(element.text_start);
        match self.record {
            None => take(Item::Closed { depth }),
            Some((record_depth, _, line)) if record_depth == depth => {
                self.record = None;
                take(Item::End { line })
            }
            Some(_) => Ok(true),
        }
    }

    /// The value at the present path.
    fn value<'v>(&'v self, depth: usize, text: Option<&'v str>) -> Item<'v> {
        match self.record {
            Some((_, length, _)) => Item::Inside { path: &self.path[length..], text },
            None => Item::Outside { path: &self.path, depth, text },
        }
    }

    fn add_text(&mut self, text: &str) -> Result<()> {
        if self.open.is_empty() && !text.trim().is_empty() {
            return Err(not_xml(&format_args!(
                "`{}` stands outside any element",
                excerpt(text.trim())
            )));
        }
        self.text.push_str(text);
        match self.text.len() as u64 > self.reader.get_ref().meter.limits.max_record_size.0 {
            true => Err(too_long()),
            false => Ok(()),
        }
    }

    fn add_reference(&mut self, reference: &BytesRef<'_>) -> Result<()> {
        match reference.resolve_char_ref().map_err(|error| not_xml(&error))? {
            Some(char) => self.add_text(char.encode_utf8(&mut [0; 4])),
            None => self
                .add_text(resolve_xml_entity(reference).ok_or_else(|| unknown_entity(reference))?),
        }
    }

    fn fault(&self, error: &Error) -> Fault {
        let Input { text, at, .. } = self.reader.get_ref();
        let is_at_end = text.ended && *at == text.buffer.len();
        Fault::inside(error).unwrap_or_else(|| match error {
            Error::Syntax(_)
            | Error::Encoding(_)
            | Error::IllFormed(IllFormedError::UnclosedReference)
                if is_at_end =>
            {
                ends_early()
            }
            Error::Encoding(_) => {
                let cause = format!("there are bytes that are not {}", text.charset.name());
                Fault::new(
                    Code::BadData,
                    cause,
                    "have the sender name the encoding in the XML declaration",
                )
            }
            _ => not_xml(error),
        })
    }
}

/// A byte order mark wins over this.
fn declared_charset(start: &[u8]) -> Result<Charset> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\s*<\?xml[^>]*encoding\s*=\s*["']([^"']+)"#)
            .expect("the expression is valid")
    });
    let declared =
        DECLARATION.captures(start).map(|found| String::from_utf8_lossy(&found[1]).to_lowercase());
    let label = match (start, declared.as_deref()) {
        ([b'<', 0, ..], _) => "utf-16le",
        ([0, b'<', ..], _) => "utf-16be",
        // .NET declares UTF-16 for a text that is then saved otherwise. In UTF-16 it would not have been found.
        (_, None | Some("utf-16")) => "utf-8",
        (_, Some(label)) => label,
    };
    Charset::from_label(label).map_err(|_| {
        Fault::new(
            Code::Unsupported,
            format!("the encoding `{}` is unknown", excerpt(label)),
            "save the file as UTF-8",
        )
    })
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.bytes_read > self.meter.limits.max_record_size.0 {
            return Err(too_long().into());
        }
        if self.at == self.text.buffer.len() {
            self.text.buffer.clear();
            self.at = 0;
            self.text.fill(STEP)?;
        }
        Ok(&self.text.buffer[self.at..])
    }

    fn consume(&mut self, length: usize) {
        self.line +=
            self.text.buffer[self.at..][..length].iter().filter(|byte| **byte == b'\n').count()
                as u64;
        self.at += length;
        self.bytes_read += length as u64;
    }
}

fn ends_early() -> Fault {
    Fault::truncated("the XML ends early")
}

fn too_long() -> Fault {
    Fault::limit("max-record-size", "a text or tag is too long")
}

fn not_xml(why: &dyn std::fmt::Display) -> Fault {
    let why: String = why.to_string().chars().take(200).collect();
    Fault::new(
        Code::BadData,
        format!("this is not XML: {why}"),
        "correct the file, or ask the sender for a new copy",
    )
}

fn unknown_entity(name: &str) -> Fault {
    let cause = format!(
        "the entity `&{};` is not one of XML's own, and those of a DTD are not expanded",
        excerpt(name)
    );
    Fault::new(Code::Unsupported, cause, "have the sender write the text itself")
}
