//! One Zstandard frame for each file. Common readers stop after the first, and report no error.
//!
//! The blocks of a frame depend on each other, so pieces come here as they are, and libzstd spreads
//! the work over the cores. Its compressor is too large to keep one for each of many archives.

use std::{
    cell::RefCell,
    fs::File,
    io::{self, Read, Write},
    rc::Rc,
};

use zstd::stream::raw::{CParameter, Encoder, InBuffer, Operation, OutBuffer};

use super::{Envelope, codec::Piece};
use crate::{
    entry::Spool,
    fault::{Code, Fault, OnPath, Result},
    pool,
};

/// A stop is noticed between two steps of this size.
const STEP: usize = 128 << 10;
/// What one thread compresses at a time.
const JOB: u32 = 4 << 20;

/// The compressor of a run, while no archive is using it.
pub type Idle = Rc<RefCell<Option<Compressor>>>;

/// An archive that finds the compressor in use keeps its content as it is, and is compressed when
/// the others are finished.
pub struct Zstd {
    idle: Idle,
    compressor: Option<Compressor>,
    is_put_off: bool,
}

impl Zstd {
    pub fn new(idle: &Idle) -> Self {
        Self { idle: Rc::clone(idle), compressor: None, is_put_off: false }
    }
}

impl Envelope for Zstd {
    fn write(&mut self, piece: Piece, out: &mut Spool) -> Result<()> {
        if self.compressor.is_none() && !self.is_put_off {
            self.compressor = self.idle.take();
            match &mut self.compressor {
                Some(compressor) => compressor.begin(piece.last.then_some(piece.size))?,
                None => self.is_put_off = true,
            }
        }
        let Some(compressor) = &mut self.compressor else {
            return Ok(out.write_all(&piece.bytes)?);
        };
        compressor.write(&piece.bytes, out)?;
        if piece.last {
            compressor.end(out)?;
            self.idle.replace(self.compressor.take());
        }
        Ok(())
    }

    fn finish(self: Box<Self>, out: &mut Spool) -> Result<()> {
        if !self.is_put_off {
            return Ok(());
        }
        let mut idle = self.idle.borrow_mut();
        let compressor = idle.as_mut().expect("every archive has had its last piece");
        compressor.begin(Some(out.len()))?;
        let mut plain = File::open(out.path()).on("read", out.path())?;
        out.start_afresh()?;
        let mut buffer = vec![0; STEP];
        loop {
            match plain.read(&mut buffer).on("read", out.path())? {
                0 => return compressor.end(out),
                count => compressor.write(&buffer[..count], out)?,
            }
        }
    }
}

pub struct Compressor {
    encoder: Encoder<'static>,
    buffer: Vec<u8>,
}

impl Compressor {
    pub fn new(level: u32) -> Result<Self> {
        let mut encoder = Encoder::new(level as i32).map_err(fault)?;
        let threads = CParameter::NbWorkers(pool::cores().min(8) as u32);
        // Jobs overlap by an eighth of the window, and the highest levels would take one of 128 MiB.
        let window = CParameter::WindowLog(if level > 19 { 25 } else { 0 });
        let (job, overlap) = (CParameter::JobSize(JOB), CParameter::OverlapSizeLog(6));
        for parameter in [CParameter::ChecksumFlag(true), threads, window, job, overlap] {
            encoder.set_parameter(parameter).map_err(fault)?;
        }
        Ok(Self { encoder, buffer: vec![0; STEP] })
    }

    fn begin(&mut self, size: Option<u64>) -> Result<()> {
        self.encoder.set_pledged_src_size(size).map_err(fault)
    }

    fn write(&mut self, bytes: &[u8], out: &mut Spool) -> Result<()> {
        for step in bytes.chunks(STEP) {
            let mut input = InBuffer::around(step);
            while input.pos() < step.len() {
                out.meter().check()?;
                let mut output = OutBuffer::around(&mut self.buffer[..]);
                self.encoder.run(&mut input, &mut output).map_err(fault)?;
                out.write_all(output.as_slice())?;
            }
        }
        Ok(())
    }

    fn end(&mut self, out: &mut Spool) -> Result<()> {
        loop {
            let mut output = OutBuffer::around(&mut self.buffer[..]);
            let left = self.encoder.finish(&mut output, true).map_err(fault)?;
            out.write_all(output.as_slice())?;
            if left == 0 {
                return Ok(());
            }
        }
    }
}

/// A compressor fails only for want of memory or threads, never because of its input.
fn fault(error: io::Error) -> Fault {
    let remedy =
        "give dropwright more memory, or raise the limit on threads (`ulimit -u`, `TasksMax=`)";
    Fault::new(Code::Unavailable, format!("cannot compress with Zstandard: {error}"), remedy)
}
