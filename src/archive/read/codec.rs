//! The raw LZMA decoders that several containers use.

use std::io::{self, BufRead, Read};

use liblzma::stream::{Action, Error, Status, Stream};
use lzma_rust2::LzmaReader;

use super::{fields::Fields, stream::Reader, unsupported};
use crate::{
    fault::{Code, Fault, Result},
    meter::Meter,
};

/// A bare LZMA stream of `size` plain bytes, with or without an end marker. liblzma refuses some
/// properties that 7-Zip writes.
pub fn lzma(input: Reader, properties: &[u8], size: u64, meter: &Meter) -> Result<Reader> {
    let mut fields = Fields(properties);
    let (model, dictionary) = (fields.u8()?, fields.u32()?);
    let dictionary = size.min(dictionary.into());
    meter.within_decoder_memory(dictionary)?;
    Ok(Box::new(LzmaReader::new_with_props(input, size, model, dictionary as u32, None)?))
}

pub fn ppmd_fault(error: ppmd_rust::Error) -> Fault {
    match error {
        ppmd_rust::Error::IoError(error) => error.into(),
        ppmd_rust::Error::MemoryAllocation => out_of_memory(),
        _ => Fault::damaged("the PPMd data has a bad header"),
    }
}

pub fn liblzma_fault(error: Error) -> Fault {
    match error {
        Error::MemLimit => {
            Fault::limit("max-decoder-memory", "its dictionary needs more memory than is allowed")
        }
        Error::Mem => out_of_memory(),
        Error::Options | Error::UnsupportedCheck => unsupported("this kind of LZMA data"),
        _ => Fault::damaged("the LZMA data is bad or fails its checksum"),
    }
}

fn out_of_memory() -> Fault {
    let remedy = "give dropwright more memory, or lower `max-decoder-memory` in `limits`";
    Fault::new(Code::Unavailable, "there is not enough memory for its dictionary", remedy)
}

/// Drives liblzma to the end of one stream. The crate's own reader takes what follows for damage.
pub struct Liblzma<R> {
    stream: Stream,
    input: R,
    ended: bool,
}

impl<R: BufRead> Liblzma<R> {
    pub fn new(stream: Stream, input: R) -> Self {
        Self { stream, input, ended: false }
    }

    pub fn into_input(self) -> R {
        self.input
    }
}

impl<R: BufRead> Read for Liblzma<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.ended && !buffer.is_empty() {
            let (taken, made) = (self.stream.total_in(), self.stream.total_out());
            let status = self.stream.process(self.input.fill_buf()?, buffer, Action::Run);
            let status = status.map_err(liblzma_fault)?;
            self.input.consume((self.stream.total_in() - taken) as usize);
            self.ended = status == Status::StreamEnd;
            match (self.stream.total_out() - made) as usize {
                // This is how the crate reports two calls in a row without progress.
                0 if status == Status::MemNeeded => return Err(io::ErrorKind::UnexpectedEof.into()),
                0 => {}
                count => return Ok(count),
            }
        }
        Ok(0)
    }
}
