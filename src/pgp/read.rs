//! Decrypts a message and checks its signature, in one pass and in flat memory.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    panic::resume_unwind,
    sync::mpsc,
    thread,
};

use pgp::{
    armor::Dearmor,
    composed::{CleartextSignedMessage, DecryptionOptions, Edata, Esk, Message},
    line_writer::LineBreak,
    normalize_lines::NormalizedReader,
    packet::{DataMode, SignatureVersion},
    types::Seipdv1ReadMode,
};

use super::{
    armor::{self, Form},
    keys::Certificate,
    layer::{Layer, complaint, several_messages},
    session, signature,
};
use crate::{
    entry::{Ahead, Scratch, Source},
    fault::{Blame, Code, Fault, Result, contained},
    meter::Meter,
};

const PIECE: u64 = 256 << 10;
const PIECES_AHEAD: usize = 16;
/// The content is hashed once for each signature.
const MOST_SIGNATURES: usize = 16;
/// The library reads a cleartext message whole.
const LONGEST_CLEARTEXT: u64 = 16 << 20;

/// What is needed to open messages, and what is asked of them.
pub struct Reader<'a> {
    /// Secret keys. With none, `passphrase` is that of the message.
    pub own: Vec<Certificate>,
    pub passphrase: &'a str,
    /// If there are any, one of them must have signed the message.
    pub senders: Vec<Certificate>,
    pub allows_unprotected: bool,
}

/// The layers of one message that have been opened so far.
struct Layers {
    file: Layer,
    /// The binary message: the file, or what its armor holds.
    packets: Layer,
    decrypted: Option<Layer>,
    decompressed: Option<Layer>,
    is_from_passphrase: bool,
}

impl Reader<'_> {
    /// Writes the content of the message to `out`, and gives it once it has passed every check.
    pub fn read(&self, source: &Source, mut out: Scratch) -> Result<Source> {
        let (part, is_armored) = match armor::find(source)? {
            Form::Binary(part) => (part, false),
            Form::Armored(part) => (part, true),
            Form::Cleartext(part) => {
                return self.read_cleartext(&part, &mut out).map(|()| out.into_source());
            }
        };
        let file = Layer::new(part.reader());
        let packets =
            if is_armored { Layer::new(Dearmor::new(file.buffered())) } else { file.clone() };
        let mut layers = Layers {
            file,
            packets,
            decrypted: None,
            decompressed: None,
            is_from_passphrase: false,
        };
        let message =
            self.copy_content(&mut layers, source.meter(), &mut out).map_err(|fault| {
                let fault = layers.explain(fault);
                // Its last line is there, so no more will come.
                if is_armored { fault.settled() } else { fault }
            })?;
        let signatures = match &message {
            Message::Signed { reader, .. } => reader.signatures()?.unwrap_or_default(),
            _ => &[],
        };
        let signatures: Vec<_> = signatures.iter().map(|packet| packet.signature()).collect();
        let content = out.into_source();
        signature::check(&signatures, &self.senders, |index, key| {
            match signatures[index].version() {
                // PGP 6 and 7 make these, and the library does not hash for them while it reads.
                SignatureVersion::V3 => {
                    key.has_signed(signatures[index], BufReader::new(content.reader()))
                }
                _ => Ok(message.verify_nested_explicit(index, key.details()).is_ok()),
            }
        })?;
        Ok(content)
    }

    /// Gives the innermost message, read to its end. Each layer is decoded on a thread of its own.
    fn copy_content(
        &self,
        layers: &mut Layers,
        meter: &Meter,
        out: &mut (dyn Write + Send),
    ) -> Result<Message<'static>> {
        let mut layer = layers.packets.clone();
        let mut message = layer.message()?;
        if let Message::Encrypted { esk, edata, .. } = message {
            layer = self.decrypt(&esk, edata, layers, meter)?;
            message = layer.message()?;
        } else if self.senders.is_empty() {
            return Err(needs_sender());
        }
        if let Message::Compressed { reader, .. } = message {
            layer.allow_all();
            let is_encrypted = layers.decrypted.is_some();
            let mut reader = reader.decompress().map_err(complaint)?;
            let stream = Ending(move |buffer: &mut [u8]| match reader.read(buffer)? {
                0 => {
                    let packet = reader.get_mut()?;
                    // Some senders pad the packet before they encrypt it. In a bare one that runs to
                    // the end of the file, the rest is a second message.
                    if is_encrypted {
                        io::copy(packet, &mut io::sink())?;
                    }
                    expect_end(packet)?;
                    expect_end(packet.get_mut()?)
                }
                count => Ok(count),
            });
            layer = layers.decompressed.insert(Layer::new(Ahead::new(Box::new(stream))?)).clone();
            message = layer.message()?;
        }
        let mut message = message.decompress().map_err(complaint)?;
        copy_literal(&mut message, &layer, meter, out)?;
        // The parser has seen the end of each layer. This makes sure of it, whatever it may skip.
        for layer in
            [Some(&layer), layers.decrypted.as_ref(), Some(&layers.packets)].into_iter().flatten()
        {
            if layer.drain()? > 0 {
                return Err(several_messages());
            }
        }
        Ok(message)
    }

    fn decrypt(
        &self,
        keys: &[Esk],
        mut data: Edata<'static>,
        layers: &mut Layers,
        meter: &Meter,
    ) -> Result<Layer> {
        if matches!(data, Edata::SymEncryptedData { .. }) && !self.allows_unprotected {
            let cause =
                "the message has no integrity check, so a change in it would pass unnoticed";
            let remedy = "ask the sender to use one (MDC), or set `allow-unprotected = true`";
            return Err(Fault::new(Code::Rejected, cause, remedy));
        }
        let session = session::find(keys, &self.own, self.passphrase, meter)?;
        layers.is_from_passphrase = session.is_from_passphrase;
        layers.packets.allow_all();
        let options = DecryptionOptions::new().enable_gnupg_aead().enable_legacy();
        let options = options.set_seipdv1_read_mode(Seipdv1ReadMode::Streaming);
        data.decrypt_with_options(&session.key, options).map_err(complaint)?;
        let stream = Ending(move |buffer: &mut [u8]| match data.read(buffer)? {
            0 => expect_end(data.get_mut()?.get_mut()?),
            count => Ok(count),
        });
        Ok(layers.decrypted.insert(Layer::new(Ahead::new(Box::new(stream))?)).clone())
    }

    fn read_cleartext(&self, part: &Source, out: &mut (dyn Write + Send)) -> Result<()> {
        if self.senders.is_empty() {
            return Err(needs_sender());
        }
        if part.len() > LONGEST_CLEARTEXT {
            let cause = "the message has a cleartext signature, and is larger than 16 MiB";
            return Err(Fault::new(Code::Unsupported, cause, "ask the sender to use `gpg --sign`"));
        }
        let mut bytes = vec![0; part.len() as usize];
        part.read_exact_at(&mut bytes, 0)?;
        let message = CleartextSignedMessage::from_armor(&bytes[..]).map_err(complaint)?.0;
        let (text, signatures) = (message.signed_text(), Vec::from_iter(message.signatures()));
        signature::check(&signatures, &self.senders, |index, key| {
            key.has_signed(signatures[index], text.as_bytes())
        })?;
        let line_end = if message.text().contains("\r\n") { "\r\n" } else { "\n" };
        Ok(out.write_all((text.replace("\r\n", line_end) + line_end).as_bytes())?)
    }
}

impl Layers {
    /// What really went wrong, given the fault that came out at the top.
    ///
    /// The integrity check is finished first. So a changed message always gets the same answer,
    /// and its sender learns nothing from how the garbled content was parsed.
    fn explain(&self, fault: Fault) -> Fault {
        if fault.code() != Code::Damaged {
            return fault;
        }
        let encryption = self.decrypted.as_ref().map(Layer::drain);
        if let Some(below) = self.file.fault().or_else(|| self.packets.fault()) {
            return below;
        }
        match encryption {
            Some(Ok(_)) => fault,
            Some(Err(own)) if own.blame() == Blame::Surroundings => own,
            Some(Err(own)) if own.cause() == several_messages().cause() => own,
            None if let Some(own) = self.decompressed.as_ref().and_then(Layer::fault)
                && own.cause() == several_messages().cause() =>
            {
                own
            }
            _ if self.packets.was_read_past_end() => armor::cut(),
            Some(Err(_)) if self.is_from_passphrase => session::wrong_passphrase(),
            Some(Err(_)) => Fault::damaged("the message was changed: its integrity check fails"),
            None => fault,
        }
    }
}

fn copy_literal(
    message: &mut Message<'_>,
    layer: &Layer,
    meter: &Meter,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let Some(header) = message.literal_data_header().map_err(complaint)? else {
        let cause = "the message is encrypted twice, or was signed after it was encrypted";
        return Err(Fault::new(
            Code::Unsupported,
            cause,
            "ask the sender to sign and encrypt in one go",
        ));
    };
    // Text travels with CRLF, and GnuPG gives it this system's line ends.
    let is_text = matches!(header.mode(), DataMode::Text | DataMode::Utf8);
    if matches!(message, Message::Signed { reader, .. } if reader.num_signatures()? > MOST_SIGNATURES)
    {
        let cause = format!("the message has more than {MOST_SIGNATURES} signatures");
        return Err(Fault::new(Code::Unsupported, cause, "ask the sender to sign it once"));
    }
    let mut content: Box<dyn Read> = if is_text {
        Box::new(NormalizedReader::new(message, LineBreak::Lf))
    } else {
        Box::new(message)
    };
    // Hashing for the signature keeps this thread busy, so another one writes.
    let (sender, pieces) = mpsc::sync_channel::<Vec<u8>>(PIECES_AHEAD);
    thread::scope(|scope| {
        let write =
            move || contained(|| pieces.iter().try_for_each(|piece| Ok(out.write_all(&piece)?)));
        let writer = thread::Builder::new().spawn_scoped(scope, write).map_err(Fault::no_thread)?;
        let mut read = move || loop {
            let mut piece = Vec::with_capacity(PIECE as usize);
            layer.allow_more();
            content.by_ref().take(PIECE).read_to_end(&mut piece).map_err(complaint)?;
            meter.unpacked(piece.len() as u64)?;
            // Only a writer that has failed stops listening.
            if piece.is_empty() || sender.send(piece).is_err() {
                return Ok(());
            }
        };
        let result = read();
        drop(read);
        writer.join().unwrap_or_else(|panic| resume_unwind(panic)).and(result)
    })
}

/// A stream that is a function, which makes its last checks when it comes to its end.
struct Ending<F>(F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for Ending<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (self.0)(buffer).map_err(|error| error.downcast().unwrap_or_else(complaint).into())
    }
}

/// A second message behind the first would be lost without a word.
fn expect_end(rest: &mut dyn BufRead) -> io::Result<usize> {
    if rest.fill_buf()?.is_empty() { Ok(0) } else { Err(several_messages().into()) }
}

fn needs_sender() -> Fault {
    let remedy = "ask the sender to encrypt it, or set `signed-by` to accept signed messages";
    Fault::new(Code::Rejected, "the message is not encrypted", remedy)
}
