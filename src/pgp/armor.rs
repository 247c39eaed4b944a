//! Tells a binary message from an armored one, and finds that in the text around it.

use std::io::BufRead;

use memchr::memmem;

use super::layer::several_messages;
use crate::{
    entry::{Body, Source},
    fault::{Code, Fault, Result},
};

const BEGIN: &[u8] = b"-----BEGIN PGP MESSAGE-----";
const END: &[u8] = b"-----END PGP MESSAGE-----";
const BEGIN_CLEARTEXT: &[u8] = b"-----BEGIN PGP SIGNED MESSAGE-----";
const END_CLEARTEXT: &[u8] = b"-----END PGP SIGNATURE-----";
const MARKERS: [&[u8]; 4] = [BEGIN, END, BEGIN_CLEARTEXT, END_CLEARTEXT];

/// The part of a file that is the message.
pub enum Form {
    Binary(Source),
    Armored(Source),
    /// Readable text with a signature below it, as `gpg --clearsign` writes it.
    Cleartext(Source),
}

pub fn find(source: &Source) -> Result<Form> {
    if source.len() == 0 {
        return Err(Fault::truncated("the file is empty"));
    }
    let mut first = [0];
    source.read_exact_at(&mut first, 0)?;
    if begins_message(first[0]) {
        return Ok(Form::Binary(source.clone()));
    }
    let part = |start: u64, end: u64, marker: &[u8]| {
        source
            .slice(start, end + marker.len() as u64 - start)
            .expect("both markers were read in it")
    };
    match markers(source)?[..] {
        [(start, BEGIN), (end, END)] => Ok(Form::Armored(part(start, end, END))),
        [(start, BEGIN_CLEARTEXT), (end, END_CLEARTEXT)] => {
            Ok(Form::Cleartext(part(start, end, END_CLEARTEXT)))
        }
        [(_, BEGIN | BEGIN_CLEARTEXT)] => Err(cut()),
        [(_, BEGIN | BEGIN_CLEARTEXT), ..] => Err(several_messages()),
        [(_, END_CLEARTEXT)] => Err(not_a_message("a detached OpenPGP signature")),
        _ => Err(not_a_message("not an OpenPGP message")),
    }
}

/// Whether the byte is the header of a packet that a message can begin with: a session key, a
/// signature, or compressed, encrypted or literal data.
fn begins_message(byte: u8) -> bool {
    let tag = if byte & 0x40 == 0 { byte >> 2 & 0x0f } else { byte & 0x3f };
    byte & 0x80 != 0 && matches!(tag, 1..=4 | 8..=11 | 18 | 20)
}

/// The first three markers or more, with their offsets. One that a signed text quotes has `- ` in front.
fn markers(source: &Source) -> Result<Vec<(u64, &'static [u8])>> {
    const QUOTED: &[u8] = b"- ";
    let mut reader = Body::Source(source.clone()).reader()?;
    let (mut found, mut window, mut offset) = (Vec::new(), Vec::new(), 0);
    while found.len() < 3 {
        let (old, chunk) = (window.len(), reader.fill_buf()?);
        if chunk.is_empty() {
            break;
        }
        window.extend_from_slice(chunk);
        reader.consume(window.len() - old);
        for at in memmem::find_iter(&window, b"-----").filter(|at| !window[..*at].ends_with(QUOTED))
        {
            let is_new =
                |marker: &&[u8]| window[at..].starts_with(marker) && at + marker.len() > old;
            found.extend(
                MARKERS.into_iter().find(is_new).map(|marker| (offset + at as u64, marker)),
            );
        }
        let done = window.len().saturating_sub(QUOTED.len() + BEGIN_CLEARTEXT.len());
        window.drain(..done);
        offset += done as u64;
    }
    Ok(found)
}

pub fn cut() -> Fault {
    Fault::truncated("the OpenPGP message is cut off")
}

fn not_a_message(what: &str) -> Fault {
    let remedy = "ask the sender to encrypt or sign the file itself, or give the step a `when`";
    Fault::new(Code::UnknownFormat, format!("this is {what}"), remedy)
}
