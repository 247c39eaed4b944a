//! The content of one zip entry.

use std::{
    cell::RefCell,
    io::{Read, Write},
    sync::Arc,
};

use libdeflater::Decompressor;
use ppmd_rust::{Ppmd8Decoder, RestoreMethod};

use super::{
    LOCAL, LOCAL_SIZE,
    crypto::{Keyring, ZipCrypto},
    directory::{NamePrint, Record},
    implode::Implode,
    overlap,
    shrink::Shrink,
};
use crate::{
    archive::inflate::Inflater,
    archive::read::{
        bad_password, codec,
        compression::Compression,
        fields::{Fields, bytes_at},
        password_or_damage,
        stream::{Buffered, Checked, Metered, Plain, Reader, Witness, bad_checksum, drain},
        unsupported,
    },
    entry::{Body, Coded, Source},
    fault::{Code, Fault, Result},
};

const STORED: u16 = 0;
const DEFLATE: u16 = 8;
/// Entries up to this size are read with one call and decoded in memory.
const SMALL: u64 = 2 << 20;

pub struct Data {
    pub source: Source,
    pub record: Record,
    /// For an encrypted entry.
    pub keyring: Option<Arc<Keyring>>,
}

/// What only the local header tells.
struct Local {
    length: usize,
    dos_time: u16,
}

impl Coded for Data {
    fn open(&self) -> Result<Plain> {
        let start = self.record.room.start;
        let header = bytes_at(&self.source, start, LOCAL_SIZE)?;
        let name = Fields(&header).skip(26)?.u16()?;
        let local = self.local(&bytes_at(&self.source, start, LOCAL_SIZE + usize::from(name))?)?;
        let packed = self.source.slice(start + local.length as u64, self.record.packed);
        let packed = packed.ok_or_else(overlap)?;
        let witness = Witness::default();
        match (&self.keyring, self.record.aes) {
            (None, _) => self.decode(Box::new(witness.watch(&packed)), witness, Fault::settled),
            (Some(keyring), Some(key_length)) => {
                let input = keyring.open_aes(&packed, key_length.into(), &witness)?;
                self.decode(input, witness, Fault::settled)
            }
            (Some(keyring), None) => self.open_zip_crypto(keyring, &packed, &local),
        }
    }

    fn write_to(&self, out: &mut dyn Write) -> Result<u64> {
        thread_local! {
            static SCRATCH: RefCell<Option<Scratch>> = const { RefCell::new(None) };
        }
        let Record { room, plain, method, .. } = &self.record;
        let is_small = plain.size.max(room.end - room.start) <= SMALL;
        if !is_small || self.keyring.is_some() || !matches!(*method, STORED | DEFLATE) {
            return Body::Stream(&mut self.open()?).write_to(out);
        }
        // Taken out, since `out` may well decode another entry on this thread.
        let mut scratch = SCRATCH.take().unwrap_or_default();
        out.write_all(self.decode_whole(&mut scratch)?)?;
        SCRATCH.set(Some(scratch));
        Ok(plain.size)
    }
}

#[derive(Default)]
struct Scratch {
    inflater: Decompressor,
    packed: Vec<u8>,
    plain: Vec<u8>,
}

impl Data {
    /// `bytes` hold the header at least up to the end of its name.
    fn local(&self, bytes: &[u8]) -> Result<Local> {
        let Some(mut fields) = bytes.strip_prefix(LOCAL).map(Fields) else {
            return Err(Fault::damaged("the entry is not where the zip's directory says"));
        };
        let dos_time = fields.skip(6)?.u16()?;
        let (name, extra) = (usize::from(fields.skip(14)?.u16()?), usize::from(fields.u16()?));
        if !NamePrint::of(fields.bytes(name)?).agrees_with(self.record.name) {
            return Err(Fault::damaged("the entry has another name than the zip's directory says"));
        }
        let (length, room) = (LOCAL_SIZE + name + extra, &self.record.room);
        if length as u64 + self.record.packed > room.end - room.start {
            return Err(overlap());
        }
        Ok(Local { length, dos_time })
    }

    fn decode_whole<'a>(&self, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
        let Record { room, packed, plain, method, .. } = &self.record;
        let whole = first(&mut scratch.packed, room.end - room.start);
        self.source.read_exact_at(whole, room.start)?;
        let data = &whole[self.local(whole)?.length..][..*packed as usize];
        let decoded = if *method == STORED || data.is_empty() {
            data
        } else {
            let out = first(&mut scratch.plain, plain.size);
            let size = scratch.inflater.deflate_decompress(data, out).map_err(|_| {
                Fault::damaged("the Deflate data is bad, or does not fit its size and checksum")
            })?;
            &out[..size]
        };
        self.source.meter().unpacked(decoded.len() as u64)?;
        match decoded.len() as u64 == plain.size && Some(crc32fast::hash(decoded)) == plain.crc {
            true => Ok(decoded),
            false => Err(bad_checksum()),
        }
    }

    fn open_zip_crypto(&self, keyring: &Keyring, packed: &Source, local: &Local) -> Result<Plain> {
        const HAS_DESCRIPTOR: u16 = 1 << 3;
        const STRONG: u16 = 1 << 6;
        if self.record.flags & STRONG != 0 {
            return Err(unsupported("PKWARE's strong encryption"));
        }
        // A writer that streams does not know the checksum yet, and uses the time instead.
        let crc = (self.record.plain.crc.unwrap_or(0) >> 24) as u8;
        let time = (local.dos_time >> 8) as u8;
        let checks = [crc, if self.record.flags & HAS_DESCRIPTOR != 0 { time } else { crc }];
        let open = |cipher: ZipCrypto| {
            let witness = Witness::default();
            self.decode(cipher.decrypt(packed, &witness)?, witness, password_or_damage)
        };
        // One wrong password in 256 passes the check, so only decoding can choose among several.
        let mut ciphers = keyring.zip_crypto(packed, checks)?;
        let last = ciphers.pop().ok_or_else(|| bad_password(keyring.len()))?;
        for cipher in ciphers {
            match open(cipher).and_then(|mut plain| drain(&mut plain)) {
                Ok(()) => return open(cipher),
                Err(fault) if matches!(fault.code(), Code::Password | Code::Limit) => {}
                Err(fault) => return Err(fault),
            }
        }
        open(last)
    }

    fn decode(&self, input: Reader, witness: Witness, reword: fn(Fault) -> Fault) -> Result<Plain> {
        let Record { packed, plain, method, .. } = self.record;
        let meter = self.source.meter();
        let output: Plain = if method == DEFLATE && packed > 0 {
            Box::new(Metered::new(Inflater::new(Buffered::packed(input, packed)), meter))
        } else {
            let decoder = self.decoder(input).map_err(|fault| reword(witness.explain(fault)))?;
            witness.output(decoder, plain.size, meter)
        };
        Ok(Box::new(Checked::new(output, plain).with_its_end().rewording(reword)))
    }

    fn decoder(&self, input: Reader) -> Result<Reader> {
        let Record { packed, plain, flags, method, .. } = self.record;
        let meter = self.source.meter();
        if method == STORED || packed == 0 {
            return Ok(input);
        }
        let mut input = Buffered::packed(input, packed);
        Ok(match method {
            1 => Box::new(Shrink::new(input).take(plain.size)),
            6 => Box::new(Implode::new(input, flags)?.take(plain.size)),
            9 => Box::new(deflate64::Deflate64Decoder::with_buffer(input)),
            12 => Compression::Bz2.decoder(input, meter)?,
            14 => {
                // A version and the length of the properties come first.
                let mut header = [0; 9];
                input.read_exact(&mut header)?;
                codec::lzma(Box::new(input), &header[4..], plain.size, meter)?
            }
            20 | 93 => Compression::Zst.decoder(input, meter)?,
            95 => Compression::Xz.decoder(input, meter)?,
            98 => {
                let mut header = [0; 2];
                input.read_exact(&mut header)?;
                let header = u32::from(u16::from_le_bytes(header));
                let (order, memory) = ((header & 15) + 1, ((header >> 4 & 255) + 1) << 20);
                meter.within_decoder_memory(memory.into())?;
                let restore = RestoreMethod::from((header >> 12) as u16);
                let decoder = Ppmd8Decoder::new(input, order, memory, restore);
                Box::new(decoder.map_err(codec::ppmd_fault)?.take(plain.size))
            }
            _ => return Err(unsupported(format_args!("zip compression method {method}"))),
        })
    }
}

/// The first bytes of a buffer that only ever grows.
fn first(buffer: &mut Vec<u8>, count: u64) -> &mut [u8] {
    buffer.resize(buffer.len().max(count as usize), 0);
    &mut buffer[..count as usize]
}
