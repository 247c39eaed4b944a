//! Stacks the decoders of a 7z block.

use std::{io::Read, sync::Arc};

use lzma_rust2::filter::{bcj::BcjReader, bcj2::Bcj2Reader, delta::DeltaReader};
use ppmd_rust::Ppmd7Decoder;

use super::{
    aes::{self, Password},
    lzma2,
    streams::{Block, Coder, Input, bad},
};
use crate::{
    archive::{
        inflate::Inflater,
        read::{
            bad_password, codec,
            compression::Compression,
            fields::Fields,
            stream::{Buffered, Checked, Plain, Reader, Witness, drain},
            unsupported,
        },
    },
    entry::Source,
    fault::{Code, Result},
    meter::Meter,
};

pub struct Unpacker<'a> {
    data: Source,
    ask: &'a dyn Fn() -> Result<Vec<String>>,
    /// The one that last fitted comes first.
    passwords: Vec<Password>,
}

impl<'a> Unpacker<'a> {
    pub fn new(data: Source, ask: &'a dyn Fn() -> Result<Vec<String>>) -> Self {
        Self { data, ask, passwords: Vec::new() }
    }

    pub fn meter(&self) -> Arc<Meter> {
        Arc::clone(self.data.meter())
    }

    pub fn open(&mut self, block: &Block) -> Result<Plain> {
        if block.is_encrypted() {
            self.choose_password(block)?;
        }
        self.stack(block)
    }

    /// 7z keeps nothing to check a password with, so each is tried on the block's first file.
    fn choose_password(&mut self, block: &Block) -> Result<()> {
        if self.passwords.is_empty() {
            self.passwords = (self.ask)()?.iter().map(|text| Password::new(text)).collect();
        }
        let first = block.files.iter().find(|file| file.size > 0);
        let Some(first) = first.filter(|_| self.passwords.len() != 1) else { return Ok(()) };
        for _ in 0..self.passwords.len() {
            let trial = self.stack(block).and_then(|plain| drain(&mut Checked::new(plain, *first)));
            match trial.map_err(block.rewording()) {
                Err(fault) if fault.code() == Code::Password => self.passwords.rotate_left(1),
                verdict => return verdict,
            }
        }
        Err(bad_password(self.passwords.len()))
    }

    fn stack(&mut self, block: &Block) -> Result<Plain> {
        let witness = Witness::default();
        let top = self.input(block, &Input::Coder(block.root), &witness, &mut 0);
        let (top, size) = top.map_err(|fault| block.rewording()(witness.explain(fault)))?;
        Ok(witness.output(top, size, self.data.meter()))
    }

    /// Gives a stream and its size. `memory` adds up the dictionaries of the block.
    fn input(
        &mut self,
        block: &Block,
        input: &Input,
        witness: &Witness,
        memory: &mut u64,
    ) -> Result<(Reader, u64)> {
        let coder = match input {
            Input::Coder(index) => &block.coders[*index],
            Input::Packed(range) => {
                let packed =
                    self.data.slice(range.start, range.end - range.start).ok_or_else(bad)?;
                return Ok((Box::new(witness.watch(&packed)), packed.len()));
            }
        };
        *memory += dictionary(coder)?;
        self.data.meter().within_decoder_memory(*memory)?;
        let mut inputs = Vec::new();
        for input in &coder.inputs {
            let (reader, size) = self.input(block, input, witness, memory)?;
            inputs.push(Buffered::packed(reader, size));
        }
        Ok((self.decoder(coder, inputs)?, coder.size))
    }

    fn decoder(&mut self, coder: &Coder, inputs: Vec<Buffered>) -> Result<Reader> {
        let Coder { method, ref properties, size, .. } = *coder;
        if method == BCJ2 {
            return Ok(Box::new(Bcj2Reader::try_new(inputs, size)?));
        }
        let Ok([input]) = <[_; 1]>::try_from(inputs) else { return Err(bad()) };
        let (meter, mut fields) = (self.data.meter(), Fields(properties));
        Ok(match method {
            0x00 => Box::new(input),
            0x03 => Box::new(DeltaReader::new(input, usize::from(fields.u8()?) + 1)),
            LZMA2 => lzma2::decoder(input, fields.u8()?, size, meter)?,
            LZMA => codec::lzma(Box::new(input), properties, size, meter)?,
            PPMD => {
                let decoder = Ppmd7Decoder::new(input, fields.u8()?.into(), fields.u32()?);
                Box::new(decoder.map_err(codec::ppmd_fault)?.take(size))
            }
            0x04_0108 => Box::new(Inflater::new(input)),
            0x04_0109 => Box::new(deflate64::Deflate64Decoder::with_buffer(input)),
            0x04_0202 => Compression::Bz2.decoder(input, meter)?,
            0x04f7_1101 => Compression::Zst.decoder(input, meter)?,
            aes::METHOD => {
                let password = self.passwords.first_mut().ok_or_else(|| bad_password(0))?;
                Box::new(password.decrypt(input, properties, meter)?.take(size))
            }
            _ => {
                let filter = branch_filter(method)
                    .ok_or_else(|| unsupported(format_args!("7z method {method:X}")))?;
                Box::new(filter(input, fields.u32().unwrap_or(0) as usize))
            }
        })
    }
}

const LZMA2: u64 = 0x21;
const LZMA: u64 = 0x03_0101;
const PPMD: u64 = 0x03_0401;
const BCJ2: u64 = 0x0303_011b;

fn dictionary(coder: &Coder) -> Result<u64> {
    let mut fields = Fields(&coder.properties);
    Ok(match coder.method {
        LZMA2 => lzma2::dictionary(fields.u8()?)?.min(coder.size),
        LZMA => u64::from(fields.skip(1)?.u32()?).min(coder.size),
        PPMD => fields.skip(1)?.u32()?.into(),
        _ => 0,
    })
}

/// Most have a long number from 7-Zip and a short one from xz.
fn branch_filter(method: u64) -> Option<fn(Buffered, usize) -> BcjReader<Buffered>> {
    Some(match method {
        0x04 | 0x0303_0103 => BcjReader::new_x86,
        0x05 | 0x0303_0205 => BcjReader::new_ppc,
        0x06 | 0x0303_0401 => BcjReader::new_ia64,
        0x07 | 0x0303_0501 => BcjReader::new_arm,
        0x08 | 0x0303_0701 => BcjReader::new_arm_thumb,
        0x09 | 0x0303_0805 => BcjReader::new_sparc,
        0x0a => BcjReader::new_arm64,
        0x0b => BcjReader::new_riscv,
        _ => return None,
    })
}
