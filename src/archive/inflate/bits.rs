//! Reads bits, and never takes a byte from the input before one of its bits is needed.

use std::io::BufRead;

use super::table::{Code, Table};
use crate::fault::{Fault, Result};

/// Bits that have left the input and are not used yet. All above `count` are zero.
#[derive(Default)]
pub struct Held {
    pub bits: u64,
    pub count: u32,
}

pub struct Bits<R> {
    pub input: R,
    pub held: Held,
}

impl<R: BufRead> Bits<R> {
    /// The input's buffer, which has at least one byte.
    pub fn bytes(&mut self) -> Result<&[u8]> {
        match self.input.fill_buf()? {
            [] => Err(Fault::truncated("the compressed data ends early")),
            bytes => Ok(bytes),
        }
    }

    fn pull(&mut self) -> Result<()> {
        self.held.bits |= u64::from(self.bytes()?[0]) << self.held.count;
        self.held.count += 8;
        self.input.consume(1);
        Ok(())
    }

    /// A number of at most 32 bits.
    pub fn take(&mut self, width: u32) -> Result<usize> {
        while self.held.count < width {
            self.pull()?;
        }
        let number = self.held.bits & ((1 << width) - 1);
        self.held = Held { bits: self.held.bits >> width, count: self.held.count - width };
        Ok(number as usize)
    }

    /// The next code, and the number that it stands for.
    pub fn code(&mut self, table: &Table) -> Result<(Code, usize)> {
        loop {
            // Missing bits read as zeros. If the code that they give is wholly here, it is right.
            let code = table.find(self.held.bits);
            if code.width() <= self.held.count {
                return Ok((code, code.number(self.take(code.width())? as u64)));
            }
            self.pull()?;
        }
    }
}
