//! Signs and encrypts, in the form that every OpenPGP program of the last twenty years reads:
//! AES-256 with an integrity check (MDC), and no compression.

use std::{
    cell::OnceCell,
    io::{self, BufWriter, Read, Write},
};

use pgp::{
    composed::{ArmorOptions, Encryption, MessageBuilder},
    crypto::sym::SymmetricKeyAlgorithm,
    types::Password,
};
use rand::rngs::OsRng;

use super::keys::{Certificate, Public, Unlocked};
use crate::fault::{Code, Fault, Result};

const BUFFER: usize = 256 << 10;

/// The keys that messages are written with, each found good for that today.
pub struct Writer {
    recipients: Vec<Public>,
    signers: Vec<Box<dyn Unlocked>>,
    is_armored: bool,
    /// About the keys that expire soon.
    pub warnings: Vec<String>,
}

impl Writer {
    pub fn new(
        recipients: &[Certificate],
        signers: &[Certificate],
        passphrase: &str,
        is_armored: bool,
    ) -> Result<Self> {
        let mut writer =
            Self { recipients: Vec::new(), signers: Vec::new(), is_armored, warnings: Vec::new() };
        for certificate in recipients {
            let key = certificate.encryption_key()?;
            writer.warnings.extend(certificate.expiry_warning(key));
            writer.recipients.push(key.public.clone());
        }
        for certificate in signers {
            let (key, secret) = certificate.signing_key(passphrase)?;
            writer.warnings.extend(certificate.expiry_warning(key));
            writer.signers.push(secret);
        }
        Ok(writer)
    }

    pub fn write(&self, content: &mut dyn Read, out: &mut dyn Write) -> Result<()> {
        let seen = OnceCell::new();
        let mut out = BufWriter::with_capacity(BUFFER, Watched { inner: out, seen: &seen });
        let written = self.build(Watched { inner: content, seen: &seen }, &mut out);
        let written = written.and_then(|()| Ok(out.flush()?));
        if let Some(fault) = seen.get() {
            return Err(fault.clone());
        }
        written.map_err(|error| {
            let cause = format!("cannot write an OpenPGP message with these keys: {error}");
            Fault::new(Code::Unavailable, cause, "use RSA, NIST or Curve25519 keys")
        })
    }

    fn build(&self, content: impl Read, out: impl Write) -> pgp::errors::Result<()> {
        let builder = MessageBuilder::from_reader("", content);
        if self.recipients.is_empty() {
            return self.finish(builder, out);
        }
        let mut builder = builder.seipd_v1(OsRng, SymmetricKeyAlgorithm::AES256);
        for recipient in &self.recipients {
            match recipient {
                Public::Primary(key) => builder.encrypt_to_key(OsRng, key)?,
                Public::Sub(key) => builder.encrypt_to_key(OsRng, key)?,
            };
        }
        self.finish(builder, out)
    }

    fn finish<'a>(
        &'a self,
        mut builder: MessageBuilder<'a, impl Read, impl Encryption>,
        out: impl Write,
    ) -> pgp::errors::Result<()> {
        for signer in &self.signers {
            builder.sign(&**signer, Password::empty(), signer.hash_alg());
        }
        match self.is_armored {
            true => builder.to_armored_writer(OsRng, ArmorOptions::default(), out),
            false => builder.to_writer(OsRng, out),
        }
    }
}

/// Keeps the first fault of a reader or writer, which the library would flatten to text or drop.
struct Watched<'a, T> {
    inner: T,
    seen: &'a OnceCell<Fault>,
}

impl<T> Watched<'_, T> {
    fn note(&self, error: io::Error) -> io::Error {
        self.seen.get_or_init(|| error.into()).clone().into()
    }
}

impl<T: Read> Read for Watched<'_, T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map_err(|error| self.note(error))
    }
}

impl<T: Write> Write for Watched<'_, T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).map_err(|error| self.note(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
