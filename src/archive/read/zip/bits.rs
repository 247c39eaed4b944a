//! The bit stream of PKZIP's first methods, lowest bit first.

use std::io::{self, Read};

use crate::archive::read::stream::Buffered;

pub struct Bits {
    input: Buffered,
    held: u32,
    count: u32,
}

impl Bits {
    pub fn new(input: Buffered) -> Self {
        Self { input, held: 0, count: 0 }
    }

    /// At most 16 bits.
    pub fn take(&mut self, count: u32) -> io::Result<usize> {
        while self.count < count {
            let mut byte = [0];
            self.input.read_exact(&mut byte)?;
            self.held |= u32::from(byte[0]) << self.count;
            self.count += 8;
        }
        let value = self.held & ((1 << count) - 1);
        self.held >>= count;
        self.count -= count;
        Ok(value as usize)
    }
}
