//! Tells by its first bytes when a file was given to the wrong `decode-*` step.

use std::io::BufRead;

use super::Context;
use crate::{
    archive::read::Nested,
    entry::{Body, Source},
    fault::{Code, Fault, Result},
};

/// How xls files begin, and workbooks that have a password.
pub const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";

/// The reader of an entry that should hold text.
pub fn text_reader<'a>(body: Body<'a>) -> Result<Box<dyn BufRead + 'a>> {
    let mut reader = body.reader()?;
    refuse_binary(reader.fill_buf()?)?;
    Ok(reader)
}

/// The same for a text that is read twice.
pub fn text_source(body: Body<'_>, run: &dyn Context) -> Result<Source> {
    let source = body.into_source(|| run.spool())?;
    text_reader(Body::Source(source.clone()))?;
    Ok(source)
}

fn refuse_binary(start: &[u8]) -> Result<()> {
    if is_workbook(start) {
        return Err(wrong_step("a workbook", "read it with `decode-xlsx`"));
    }
    refuse_wrapped(start)
}

/// Refuses an archive or an OpenPGP message, which another step has to open first.
pub fn refuse_wrapped(start: &[u8]) -> Result<()> {
    if Nested::by_content(start) {
        Err(wrong_step("an archive or a compressed file", "put an `unpack` step first"))
    } else if is_openpgp(start) {
        Err(wrong_step("an OpenPGP message", "put a `decrypt` step first"))
    } else {
        Ok(())
    }
}

pub fn wrong_step(what: &str, remedy: &str) -> Fault {
    Fault::new(Code::UnknownFormat, format!("this is {what}"), remedy)
}

/// A zip that is no archive is a document.
fn is_workbook(start: &[u8]) -> bool {
    start.starts_with(COMPOUND_FILE)
        || start.starts_with(b"PK\x03\x04") && !Nested::by_content(start)
}

/// An encrypted message begins with a packet that holds a session key. Behind the packet's length
/// stands its version, which is a control character and so never found in text.
fn is_openpgp(start: &[u8]) -> bool {
    match start {
        [0x84 | 0x8c, _, 3..=6, ..] | [0x85 | 0x8d, _, _, 3..=6, ..] => true,
        [0xc1 | 0xc3, 0..192, 3..=6, ..] | [0xc1 | 0xc3, 192..224, _, 3..=6, ..] => true,
        _ => start.trim_ascii_start().starts_with(b"-----BEGIN PGP "),
    }
}
